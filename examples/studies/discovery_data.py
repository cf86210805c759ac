"""`discover` on noise, experiments, incomplete rows, survey weights and resampled rows.

Run as `python -m examples.studies.discovery_data`. All but the noise and the weights need the `benchmarks` extra.
"""

import time
import warnings
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import harness
from examples.benchmarks.discovery_networks import accuracy, ancestral_skeleton, network, published, sample

LATENT = {"prior": ap.LatentClass(), "progressbar": False}
NETWORKS = ("sachs", "child", "alarm", "insurance")
WITH_GAPS = [("child", ""), ("child", "Disease"), ("alarm", ""), ("alarm", "LVFAILURE")]
RESAMPLED = [("sachs", "PKC"), ("child", "LungParench"), ("alarm", "LVFAILURE"), ("insurance", "")]


def independent(columns, levels, n, even, seed):
    rng = np.random.default_rng([columns, levels, n, seed])
    shares = np.full((columns, levels), 1 / levels) if even else rng.dirichlet(np.ones(levels), columns)
    values = {f"V{place:02}": rng.choice(levels, n, p=own) for place, own in enumerate(shares)}
    return pd.DataFrame(values, dtype="category")


def surveyed(seed, population=20_000):
    """A is independent of B -> C, but people in whom A and B agree are sampled five times as often."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, population))
    chance = np.where(a == b, 0.25, 0.05)
    people = pd.DataFrame({"A": a, "B": b, "C": b ^ (rng.random(population) < 0.2), "w": 1 / chance})
    return people[rng.random(population) < chance]


def noise(columns, levels, n, even, seed):
    edges = ap.discover(independent(columns, levels, n, even, seed), random_seed=seed, **LATENT).edges()
    family = {"columns": columns, "levels": levels, "n": n, "even": even}
    yield family | {"edges": len(edges), "shared": int(edges["shared"].sum())}


def weights(seed):
    data = surveyed(seed)
    for weighted in (False, True):
        rows, column = (data, "w") if weighted else (data.drop(columns="w"), None)
        edges = ap.discover(rows, weights=column, random_seed=seed, **LATENT).edges()
        yield {"weighted": weighted, "false edge": "A" in {*edges["source"], *edges["target"]}}


def experiments(name, n, seed):
    """n observations, and a third of the variables each set at random in a tenth as many rows."""
    dag, rng = nx.DiGraph(network(name).edges), np.random.default_rng(seed)
    targets = rng.choice(sorted(dag), len(dag) // 3, replace=False).tolist()
    parts = [
        sample(name, (), n // 10, [seed, place], own).assign(set=own) for place, own in enumerate(targets, 1)
    ]
    data = pd.concat([sample(name, (), n, seed).assign(set=""), *parts])
    found = ap.discover(data, intervened="set", random_seed=seed, **LATENT).graph
    arrows = [arrow for arrow in found.directed if set(arrow) & set(targets)]
    right, reverse = (sum(nx.has_path(dag, *arrow[::way]) for arrow in arrows) for way in (1, -1))
    yield {"network": name, "arrows": len(arrows), "right": right, "reversed": reverse}


def gaps(name, hidden, n, seed):
    truth = published(name, hidden.split(), n, seed)
    holed = truth.data.mask(np.random.default_rng([seed, 1]).random(truth.data.shape) < 0.1)
    for rows, data in (("complete", truth.data), ("a tenth missing", holed)):
        measured = accuracy("discover", truth._replace(data=data), seed, missing="model")
        yield {"network": name, "hidden": hidden, "rows": rows} | measured


def stability(name, hidden, n, resamples):
    truth = published(name, hidden.split(), n, 1)
    found, start = ap.discover(truth.data, random_seed=1, **LATENT), time.process_time()
    table = found.stability(resamples, progressbar=False)
    seconds, pairs = time.process_time() - start, ancestral_skeleton(truth.edges, truth.data.columns)
    stable = table[(table["kind"] == "--") & (table["frequency"] >= 0.9)]
    true = sum(frozenset(pair) in pairs for pair in zip(stable["source"], stable["target"], strict=True))
    yield {"network": name, "stable": len(stable), "true": true, "all true": len(pairs), "CPU s": seconds}


def studies(quick):
    """Each part's cases, and the table to make of its rows."""
    n, seeds, names = (300, [1], NETWORKS[:1]) if quick else (5000, [1, 2], NETWORKS)
    sizes = product((8, 30), (2, 7, 25, 100), (50, 500, 5000), (True, False), range(10, 15))
    largest = product((30,), (2, 7, 100), (50_000,), (True, False), range(10, 11))
    small = [("sachs", "PKC")]
    return {
        noise: (
            [(8, 3, 50, True, 1)] if quick else [*sizes, *largest],
            lambda rows: rows.pivot_table(["edges", "shared"], ["columns", "levels", "even"], "n"),
        ),
        weights: (
            [(seed,) for seed in range(1 if quick else 100)],
            lambda rows: rows.groupby("weighted").mean(),
        ),
        experiments: (list(product(names, [n], seeds)), lambda rows: rows.groupby("network").sum()),
        gaps: (
            [(*case, n, seed) for seed in seeds[:1] for case in (small if quick else WITH_GAPS)],
            lambda rows: rows.pivot_table(["F1", "CPU s"], ["network", "hidden"], "rows"),
        ),
        stability: (
            [(*case, n, 2 if quick else 10) for case in (small if quick else RESAMPLED)],
            lambda rows: rows.set_index("network"),
        ),
    }


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--parts", nargs="+", choices=[part.__name__ for part in studies(True)])
    options = flags.parse_args()
    with warnings.catch_warnings(action="ignore", category=ap.InputWarning):
        for part, (cases, tabulated) in studies(options.quick).items():
            if options.parts is None or part.__name__ in options.parts:
                rows = harness.run_cases(part, cases, options.record)
                harness.show(part.__name__, tabulated(rows), 2)


if __name__ == "__main__":
    main()
