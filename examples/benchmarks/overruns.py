"""By how much each function overruns `max_time`, at about the largest sizes that the limits allow."""

import time
import warnings
from itertools import pairwise

import admg2pymc as ap
from examples import harness

SECONDS = 2
CLASSES = {"prior": ap.LatentClass()}


def names(count):
    return [f"V{number:03}" for number in range(count)]


def chain(count):
    return ap.ADMG(pairwise(names(count)))


CAUSES, TEN = ap.ADMG([], pairwise(names(64))), ap.ADMG([], [names(10)])
FIVE, INSTRUMENT = ap.ADMG([], [names(5)]), "V002 -> V000 -> V001; V000 <-> V001"
QUERY = {"query": "E(V001(V000=1)) - E(V001(V000=0))"}
# The function, its graph, the rows and their levels, and its further arguments.
CASES = {
    "score: an instrument": ("score", INSTRUMENT, 1000, 2, {}),
    "score: 64 variables chained by causes": ("score", CAUSES, 5000, 2, CLASSES),
    "score: one cause of ten": ("score", TEN, 100_000, 2, {}),
    "evidence: one cause of ten": ("evidence", TEN, 100_000, 2, {}),
    "compare: one cause of ten": ("compare", TEN, 100_000, 2, {"saturated": True}),
    "fit: a chain of five, 100 levels": ("fit", chain(5), 100_000, 100, CLASSES),
    "fit: one cause of five, 100 levels": ("fit", FIVE, 100_000, 100, CLASSES),
    "check: a chain of four, 100 levels": ("check", chain(4), 1_000_000, 100, {}),
    "effect: an instrument, 6 levels": ("effect", INSTRUMENT, 100_000, 6, QUERY),
    "discover: 500 variables": ("discover", chain(500), 100_000, 2, {}),
    "graph_posterior: 12 variables": ("graph_posterior", chain(12), 100_000, 3, {}),
}


def cpu_seconds(name, graph, rows, options):
    arguments = {"compare": [{"graph": graph}], "discover": [], "graph_posterior": []}.get(name, [graph])
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        getattr(ap, name)(*arguments, rows, max_time=SECONDS, random_seed=1, progressbar=False, **options)
    return time.process_time() - start


def measure(case):
    name, graph, n, levels, options = CASES[case]
    rows = ap.simulate(graph, n, levels=levels, random_seed=1)
    cpu_seconds(name, graph, rows, options)  # compiles and imports
    start = time.monotonic()
    cpu = cpu_seconds(name, graph, rows, options)
    yield {"call": case, "overrun": max(time.monotonic() - start - SECONDS, 0), "CPU s": cpu}


def main():
    options = harness.long_run_parser(__doc__).parse_args()
    cases = list(CASES)[:1] if options.quick else list(CASES)[1:]
    rows = harness.run_cases(measure, [(case,) for case in cases], options.record)
    harness.show(f"seconds past max_time={SECONDS}", rows.set_index("call"))


if __name__ == "__main__":
    main()
