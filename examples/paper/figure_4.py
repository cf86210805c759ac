"""Figure 4: the search against the best DAG on small graphs, and beside GES and FCI on two networks."""

import time
import warnings
from importlib.util import find_spec
from itertools import combinations, product

import pandas as pd

import admg2pymc as ap
from examples.benchmarks.discovery_networks import f1, network, sample, skeleton_of
from examples.harness import long_run_parser, measured_score, run_cases, show
from examples.paper import peers
from examples.paper.figure_8 import VERMA
from examples.published import INSTRUMENT

SMALL = {"instrument": INSTRUMENT, "Verma": VERMA, "front door": "X -> M -> Y; X <-> Y"}
SMALL_N = 1000
# The paper does not say which variables it left out.
HIDDEN = {"sachs": ("PKC",), "asia": ("smoke",)}
SIZES = (200, 500, 1000)
# Graphs are scored afresh, since a search favours those on which its own sampling was lucky.
FRESH_SEED = 1000


def search(data, seed, **options):
    return ap.discover(data, random_seed=seed, progressbar=False, **options).graph


def against_best_dag(name, seed, prior=None):
    """Log Bayes factors over the best DAG: by WBIC as in the paper, and by the evidence under `LatentClass`."""
    data = ap.simulate(SMALL[name], SMALL_N, generator="paper", random_seed=seed)
    unconfounded = ap.Knowledge(forbidden=[(a, "<->", b) for a, b in combinations(data, 2)])
    graphs = {
        "found": search(data, seed, prior=prior),
        "DAG": search(data, seed, prior=prior, knowledge=unconfounded),
        "true": ap.ADMG.parse(SMALL[name]),
    }
    fresh = FRESH_SEED + seed
    wbic = {key: measured_score(graph, data, fresh) for key, graph in graphs.items()}
    options = {"prior": ap.LatentClass(), "target_mcse": 0.3, "random_seed": fresh, "progressbar": False}
    evidence = {key: ap.evidence(graphs[key], data, **options) for key in ("found", "DAG")}
    yield {
        "data": name,
        "graph": str(graphs["found"]),
        "found, by WBIC": wbic["DAG"]["WBIC"] - wbic["found"]["WBIC"],
        "true, by WBIC": wbic["DAG"]["WBIC"] - wbic["true"]["WBIC"],
        "found, by evidence": evidence["found"].log_evidence - evidence["DAG"].log_evidence,
        "equivalent to the truth": ap.equivalent(graphs["found"], graphs["true"]) is True,
        "converged": all(row["converged"] for row in wbic.values())
        and all(e.converged for e in evidence.values()),
    }


def beside_peers(name, n, seed):
    """Every method's graph by WBIC under `LatentClass`; under `Canonical` most of Sachs's are too large."""
    data, truth = sample(name, HIDDEN[name], n, seed), true_graph(name)
    methods = {
        "discover": lambda rows: search(rows, seed, prior=ap.LatentClass(mechanisms="table")),
        "GES": peers.ges,
        "FCI": peers.fci,
        "true graph": lambda _: truth,
    }
    for method, find in methods.items():
        start = time.process_time()
        graph = find(data)
        seconds = time.process_time() - start
        score = measured_score(graph, data, FRESH_SEED + seed, prior=ap.LatentClass(), target_mcse=1.0)
        accuracy = f1(skeleton_of(graph), skeleton_of(truth))
        yield {
            "data": name,
            "n": n,
            "method": method,
            "graph": str(graph),
            "F1": accuracy,
            "search s": seconds,
        } | score


def true_graph(name):
    edges = [f"{parent} -> {child}" for parent, child in network(name).edges()]
    return ap.ADMG.parse("; ".join([*edges, *(f"{hidden} [latent]" for hidden in HIDDEN[name])]))


def show_small(rows):
    factors = rows.melt(
        "data", ["found, by WBIC", "true, by WBIC", "found, by evidence"], "graph and measure"
    )
    spread = factors.groupby(["data", "graph and measure"], sort=False)["value"].agg(
        ["min", "median", "mean", "max"]
    )
    show(f"log Bayes factor over the best DAG, n = {SMALL_N}", spread.sort_index())
    counts = rows.groupby("data")[["equivalent to the truth", "converged"]].sum()
    show("data sets", counts.assign(of=rows.groupby("data").size()))


def show_networks(rows):
    def by_method(column, statistic):
        return rows.pivot_table(column, ["data", "n"], "method", statistic, sort=False)

    show("WBIC: mean (standard deviation)", by_method("WBIC", lambda x: f"{x.mean():.0f} ({x.std():.0f})"))
    show("F1 of the adjacencies", by_method("F1", "mean"), 2)
    show("CPU seconds of search", by_method("search s", "mean").drop(columns="true graph"))
    print(
        f"{rows['converged'].sum()} of {len(rows)} scores converged; largest error {rows['mcse'].max():.1f}"
    )


def main():
    flags = long_run_parser(__doc__)
    flags.add_argument("--models", type=int, default=10, help="data sets of each small graph")
    flags.add_argument("--draws", type=int, default=5, help="data sets of each network and size")
    given = flags.parse_args()
    warnings.simplefilter("ignore", ap.ConvergenceWarning)  # counted in the tables instead
    warnings.simplefilter("ignore", ap.InputWarning)  # small samples of Asia have constant columns
    if given.quick:
        show_small(pd.DataFrame(against_best_dag("instrument", 0, ap.LatentClass())))
        print("--quick searches under LatentClass, and leaves out the networks")
        return
    if absent := [package for package in ("pgmpy", "causallearn") if not find_spec(package)]:
        flags.error(f"{' and '.join(absent)} not found: pip install '.[benchmarks]'")
    show_networks(run_cases(beside_peers, list(product(HIDDEN, SIZES, range(given.draws))), given.record))
    small = [(name, seed) for seed in range(given.models) for name in SMALL]
    show_small(run_cases(against_best_dag, small, given.record))


if __name__ == "__main__":
    main()
