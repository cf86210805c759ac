"""The time of `check`: against `score` and `discover`, and as the variables, levels and rows grow."""

import itertools
import statistics
import time
import warnings

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import published
from examples.benchmarks.random_networks import random_network
from examples.harness import long_run_parser, run_cases, show
from examples.published import BELL, INSTRUMENT
from examples.studies.check_calibration import VERMA, drawn, random_model

TABLES = {
    "coronary": ('"M. Work" -> Family -> "P. Work"; Family <-> "P. Work"', published.CORONARY),
    "Munich": (BELL, published.BELL_MUNICH),
    "Vienna": (BELL, published.BELL_VIENNA),
    "Wisconsin, Verma": (VERMA, published.WISCONSIN),
    "Wisconsin, no draft effect": ("X -> E -> M; X -> Y; E <-> Y", published.WISCONSIN),
    "vitamin A": (INSTRUMENT, published.VITAMIN_A),
}
# A shape, its variables or covariates, their levels, and the rows.
SIZES = [
    *(("DAG", *size) for size in ((10, 3, 10**4), (100, 3, 10**4), (10, 30, 10**4), (10, 3, 10**5))),
    *(("instrument", *size) for size in ((0, 2, 10**4), (0, 2, 10**9), (10, 2, 10**4), (10, 2, 10**5))),
    *(("instrument", 0, levels, 10**5) for levels in (4, 6, 20)),
    *(("Bell", 0, levels, 10**4) for levels in (3, 4, 5)),
    *(("causes in a row", *size) for size in ((3, 2, 10**4), (3, 2, 10**5), (8, 2, 10**4), (30, 2, 10**4))),
]
QUIET = {"random_seed": 1, "progressbar": False}


def timed(function, *arguments, repeats=1, **options):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            result = function(*arguments, **options, **QUIET)
        times.append(time.process_time() - start)
    return result, statistics.median(times)


def against_score(name):
    check, seconds = timed(ap.check, *TABLES[name], counts="count", repeats=3)
    score = timed(ap.score, *TABLES[name], counts="count", repeats=3)[1]
    first = check.constraints().iloc[0]
    row = {"table": name, "misfit": check.misfit, "p": f"{check.p_value:.2g}", "first row": first["kind"]}
    yield row | {"value": first["value"], "CPU s": seconds, "scores": seconds / score}


def against_discover(variables, n, seed):
    """The dropped arrow is drawn among those whose loss costs 100 nats or more."""
    network = random_network(seed, variables, n, hidden=0)

    def check_without(*dropped):
        graph = ap.ADMG(set(network.edges) - set(dropped), nodes=network.data)
        return timed(ap.check, graph, network.data)

    true, seconds = check_without()
    for edge in map(tuple, np.random.default_rng(seed).permutation(network.edges).tolist()):
        if (check := check_without(edge)[0]).misfit > true.misfit + 100:
            break
    named = set(check.constraints()["variables"][0][:2]) == set(edge)
    row = {"true refuted": true.refuted, "dropped refuted": check.refuted, "named first": named}
    yield row | {"CPU s": seconds, "discover": timed(ap.discover, network.data)[1] if seed < 3 else np.nan}


def true_case(shape, variables, levels, n):
    if shape == "DAG":
        network = random_network(0, variables, n, hidden=0, levels=levels)
        return ap.ADMG(network.edges, nodes=network.data), network.data.assign(count=1)
    names = [f"V{number:02}" for number in range(variables)]
    if shape == "causes in a row":
        graph = ap.ADMG(confounded=list(itertools.pairwise(names)))
        return graph, ap.simulate(graph, n, prior=ap.LatentClass(2), random_seed=1).assign(count=1)
    text = BELL if shape == "Bell" else INSTRUMENT + "".join(f"; {name} -> {{Z X Y}}" for name in names)
    graph, rng = ap.ADMG.parse(text), np.random.default_rng(1)
    return graph, drawn(graph.nodes, random_model(graph, rng, (levels,))(), n, rng)


def growth(shape, variables, levels, n):
    check, seconds = timed(ap.check, *true_case(shape, variables, levels, n), counts="count", max_time=300)
    row = {"shape": shape, "variables": len(check.graph.nodes), "levels": levels, "n": n, "CPU s": seconds}
    yield row | {
        "rows": len(check.constraints()),
        "converged": check.converged,
        "left out": len(check.left_out),
    }


def main():
    given = long_run_parser(__doc__).parse_args()
    timed(
        ap.check, *true_case("causes in a row", 3, 2, 100), counts="count"
    )  # imports, and loads the kernels
    tables = [(name,) for name in TABLES][: 1 if given.quick else None]
    show("published tables", run_cases(against_score, tables, given.record).set_index("table"), 3)
    networks = [(5, 1000, 3)] if given.quick else [(30, 10_000, seed) for seed in range(20)]
    rows = run_cases(against_discover, networks, given.record)
    show("random DAGs", pd.concat([rows.iloc[:, :3].sum(), rows.iloc[:, 3:].median()]), 2)
    sizes = SIZES[:1] if given.quick else SIZES
    show("growth", run_cases(growth, sizes, given.record).set_index("shape"), 2)


if __name__ == "__main__":
    main()
