"""How often the interval of an effect covers when its graph came from a search on the same rows."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.effects.analysis import Analysis
from admg2pymc.effects.ranges import united
from examples.harness import long_run_parser, run_cases, show


def trial(rng, treat=None, n=500):
    """X is randomised, and its effect of 0.08 is often too weak to earn an arrow."""
    x, a, b, c = rng.random((4, n)) < 0.5
    x = x if treat is None else treat
    return {"X": x, "Y": rng.random(n) < 0.1 + 0.08 * x + 0.3 * a + 0.3 * b, "A": a, "B": b, "C": c}


def instruments(rng, treat=None, n=3000):
    """`{A B} -> X -> Y; X <-> Y`, and noise. The hidden cause works against the effect."""
    a, b, hidden, noise = rng.random((4, n)) < 0.5
    x = rng.random(n) < 0.1 + 0.2 * a + 0.2 * b + 0.4 * hidden
    x = x if treat is None else treat
    return {"X": x, "Y": rng.random(n) < 0.45 + 0.15 * x - 0.35 * hidden, "A": a, "B": b, "N": noise}


def cohort(rng, treat=None, n=1500):
    """Three weak confounders, all measured, and a logistic outcome."""
    age, sex, poor = rng.integers(3, size=n), rng.random(n) < 0.5, rng.random(n) < 0.3
    x = rng.random(n) < expit(-0.6 + 0.25 * age + 0.3 * sex + 0.4 * poor)
    x = x if treat is None else treat
    y = rng.random(n) < expit(-1.2 + 0.25 * x + 0.3 * age + 0.3 * sex + 0.5 * poor)
    return {"X": x, "Y": y, "age": age, "sex": sex, "poor": poor}


DESIGNS = {
    "trial, no knowledge": (trial, None, "{X A B} -> Y"),
    "trial, X randomized": (trial, ap.Knowledge(randomized="X"), "{X A B} -> Y"),
    "instruments, no knowledge": (instruments, None, "{A B} -> X -> Y; X <-> Y"),
    "cohort, tiers and nothing hidden": (
        cohort,
        ap.Knowledge(tiers=[["age", "sex", "poor"], ["X"], ["Y"]], forbidden="* <-> *"),
        "{age sex poor} -> {X Y}; X -> Y",
    ),
}
SEARCHES = {"discover": ap.discover, "graph_posterior": ap.graph_posterior}


@cache
def true_effect(design):
    """The same two million units, treated and untreated."""
    treated, untreated = (design(np.random.default_rng(0), x, 2_000_000)["Y"].mean() for x in (1, 0))
    return treated - untreated


def intervals(source, rows):
    """As `effect` finds them, without its draws: the whole interval, and that of the graphs found."""
    sample = tabulate(rows, list(rows), None, "raise", None, None)
    analysis = Analysis(source, sample, "E(Y(X=1)) - E(Y(X=0))", (), ap.Canonical(), 0.95)
    analysis.find_ranges()
    graphs = analysis.by_graph()
    return [united([g.ranges for g in some]).interval for some in (graphs, [g for g in graphs if g.found])]


def measure(search, name, first, last):
    design, knowledge, graph = DESIGNS[name]
    truth = true_effect(design)
    for seed in range(first, last):
        rows = pd.DataFrame(design(np.random.default_rng([seed, *name.encode()]))).astype(int)
        with warnings.catch_warnings(action="ignore", category=ap.ConvergenceWarning):
            source = SEARCHES[search](rows, knowledge=knowledge, random_seed=seed, progressbar=False)
        (low, high), found = intervals(source, rows)
        yield {
            "search": search,
            "design": name,
            "% covered": 100.0 * (low <= truth <= high),
            "% by the graphs found": 100.0 * (found[0] <= truth <= found[1]),
            "width": high - low,
            "true graph's width": float(np.ptp(intervals(ap.ADMG.parse(graph), rows)[0])),
        }


def main():
    flags = long_run_parser(__doc__)
    flags.add_argument("--search", choices=SEARCHES, default="discover")
    flags.add_argument("--cases", type=int, default=200, help="of each design")
    given = flags.parse_args()
    names, seeds = (list(DESIGNS)[1:2], range(1)) if given.quick else (DESIGNS, range(given.cases))
    cases = [(given.search, name, seed, seed + 1) for seed in seeds for name in names]
    rows = run_cases(measure, cases, given.record)
    show("intervals after a search", rows.groupby(["search", "design"], sort=False).mean(), 3)


if __name__ == "__main__":
    main()
