"""The longest waits for a score, each in a new process, beside those of another checkout."""

import os
import subprocess
import sys
import tempfile

from examples import harness

SETTING = """
import time, warnings
import admg2pymc as ap
warnings.simplefilter("ignore")
RUN = dict(random_seed=1, progressbar=False)
IV, PAIR = "Z -> X -> Y; X <-> Y", "{A B} -> X; {C D} -> Y; X <-> Y"
TRIANGLE = ap.ADMG([], [tuple("ABC"), tuple("CDE"), tuple("EFA")])
TEN = ap.ADMG([], [tuple("ABCDEFGHIJ")])
def rows(graph, n, levels=2): return ap.simulate(graph, n, levels=levels, random_seed=1)
def score(graph, n, levels=2, **options): return ap.score(graph, rows(graph, n, levels), **options, **RUN).converged
def rank(criterion): return ap.compare({"ten": TEN}, rows(TEN, 5000), criterion=criterion, **RUN).converged.all()
def rivals(graph, n, *others, **options):
    graphs = {g: g for g in (graph, *others)}
    return ap.compare(graphs, rows(graph, n), saturated=True, **options, **RUN).converged.all()
def every_kernel():
    short = dict(draws=10, tune=10)
    score(IV, 100, **short), score("A <-> B <-> C", 100, **short), score(IV, 100, prior=ap.LatentClass(), **short)
    ap.discover(rows("U [latent]; U -> {A B C D}", 500, 3), prior=ap.LatentClass(), **RUN)
    ap.graph_posterior(rows("A <-> B", 100), method="mcmc", **short, **RUN)
    return True
"""
WARM_UP = 'score("A <-> B <-> C; D <-> E", 100, draws=10, tune=10); ap.compare({1: IV}, rows(IV, 100), criterion="bic")'
COLD = {"the first score after installing": "score(IV, 1000)", "first use of every kernel": "every_kernel()"}
WARM = {
    "a default score of an instrument": "score(IV, 1000)",
    "a ternary pair of 729 states": "score(PAIR, 10_000, 3, target_mcse=1.0)",
    "a ternary pair of 2,187 states": "score(PAIR + '; E -> X', 10_000, 3, target_mcse=1.0)",
    "three overlapping causes": "score(TRIANGLE, 2000)",
    "compare: an instrument": "rivals(IV, 2000, IV + '; Z -> Y', 'Z -> X; Y', 'Z -> Y -> X; X <-> Y')",
    "compare: covariates": "rivals('{A B} -> {X Y}; ' + IV, 2000, '{A B} -> {X Y}; Z -> X -> Y', "
    "'A -> X; B -> Y; ' + IV)",
    "compare: two causes": "rivals('A -> B <-> C; C <-> D', 2000, 'A <-> B <-> C; D', 'A -> B -> C -> D')",
    "compare: LatentClass": "rivals('U [latent]; U -> {A B C D E}', 2000, 'A <-> B <-> C; D <-> E', "
    "'A -> {B C D E}', prior=ap.LatentClass())",
    "BIC of one cause of ten": "rank('bic')",
    "WBIC of one cause of ten": "rank('wbic')",
}


def printed_by(code, checkout, **environment):
    command = [sys.executable, "-c", SETTING + code]
    return subprocess.check_output(command, cwd=checkout, env=os.environ | environment, text=True)


def checkouts_parser(description):
    flags = harness.long_run_parser(description)
    flags.add_argument("--beside", nargs=1, default=[], metavar="FOLDER", help="another checkout to measure")
    flags.add_argument("--only", default="", metavar="TEXT", help="just the rows that hold this")
    return flags


def measure(work, checkout):
    timed = f"start = time.process_time(); ok = {(COLD | WARM)[work]}; print(ok, time.process_time() - start)"
    with tempfile.TemporaryDirectory() as empty:
        cache = {"NUMBA_CACHE_DIR": empty} if work in COLD else {}
        output = printed_by(timed if work in COLD else f"{WARM_UP}\n{timed}", checkout, **cache)
    converged, seconds = output.split()
    yield {"work": work, "checkout": checkout, "CPU s": float(seconds), "converged": converged}


def main():
    options = checkouts_parser(__doc__).parse_args()
    works = list(WARM)[:1] if options.quick else [work for work in COLD | WARM if options.only in work]
    checkouts = [".", *options.beside]
    rows = harness.run_cases(measure, [(work, own) for work in works for own in checkouts], options.record)
    harness.show("waits", rows.set_index(["work", "checkout"]))


if __name__ == "__main__":
    main()
