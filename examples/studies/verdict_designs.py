"""Verdicts on experiments and survey weights, and what the `Canonical` search makes of a recoded column."""

import itertools
import warnings

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import harness

PAIRS = {"cause": "X -> Y", "confounder": "X <-> Y", "both": "X -> Y; X <-> Y"}
ROWS, STRONG = 1000, 0.2


def experiment(truth, rng):
    """Rows of observation and of setting X. What is present moves a probability of Y by `STRONG` or more."""
    while True:
        hidden, x = rng.dirichlet(np.ones(4)), rng.dirichlet([0.5, 0.5], 4)
        y = rng.dirichlet([0.5, 0.5], (1 if truth == "cause" else 4, 1 if truth == "confounder" else 2))
        y = np.broadcast_to(y, (4, 2, 2))
        seen, done = np.einsum("u,ux,uxy->xy", hidden, x, y), np.einsum("u,uxy->xy", hidden, y)
        effect, bias = np.ptp(done[:, 1]), np.abs(seen[:, 1] / seen.sum(axis=1) - done[:, 1]).max()
        if (effect >= STRONG or truth == "confounder") and (bias >= STRONG or truth == "cause"):
            break
    cells = pd.DataFrame(itertools.product(["", "X"], (0, 1), (0, 1)), columns=["set", "X", "Y"])
    return cells.assign(count=np.concatenate([rng.multinomial(ROWS, p.ravel()) for p in (seen, done / 2)]))


def on_experiments(truth, seed):
    data = experiment(truth, np.random.default_rng([seed, list(PAIRS).index(truth)]))
    options = {"counts": "count", "intervened": "set", "random_seed": seed, "progressbar": False}
    verdicts, found = ap.compare(PAIRS, data, **options).verdict, ap.discover(data, **options)
    false = verdicts.drop(list({truth, "both"}))
    yield {
        "first or tied": verdicts[truth] in ("best", "tied"),
        "false graphs": len(false),
        "called worse": int((false == "worse").sum()),
        "found or listed": ap.ADMG.parse(PAIRS[truth]) in (found.graph, *found.alternatives),
    }


def on_weights(most, seed):
    """X and Y are independent, and people with both were `most` times as likely to be drawn."""
    rng = np.random.default_rng(seed)
    chance, share = np.array([1, 1, 1, most]), np.outer(*rng.dirichlet([3, 3], 2)).ravel()
    data = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "weight": 1 / chance})
    data["count"] = rng.multinomial(2 * ROWS, share * chance / (share @ chance))
    options = {"counts": "count", "prior": ap.LatentClass(), "random_seed": seed}
    yield {
        name: ap.compare({"true": "X; Y", "edge": "X -> Y"}, data, weights=weights, **options).verdict["true"]
        == "worse"
        for name, weights in (("worse, unweighted", None), ("worse, weighted", "weight"))
    }


def on_a_recoded_column(n, seed):
    """Z acts on X, and Y is X cut in two. Nothing is hidden."""
    rng = np.random.default_rng([seed, n])
    counts = rng.multinomial(n, (rng.dirichlet(np.ones(4), 2) / 2).ravel())
    data = pd.DataFrame(itertools.product(range(2), range(4)), columns=["Z", "X"]).assign(count=counts)
    found = ap.discover(data.assign(Y=data["X"] >= 2), counts="count", random_seed=seed, progressbar=False)
    yield {"a hidden cause": bool(found.graph.confounded)}


def main():
    options = harness.long_run_parser(__doc__).parse_args()
    parts = {
        "experiments": (on_experiments, PAIRS, 40),
        "oversampling": (on_weights, (3, 10), 200),
        "a recoded column": (on_a_recoded_column, (500, 5000), 10),
    }
    for title, (measure, kinds, models) in list(parts.items())[: 2 if options.quick else None]:
        cases = list(itertools.product(kinds, range(101, 102 if options.quick else 101 + models)))
        with warnings.catch_warnings(action="ignore"):
            rows = harness.run_cases(measure, cases, options.record)
        harness.show(title, rows.assign(models=1).groupby(np.array([kind for kind, _ in cases])).sum())


if __name__ == "__main__":
    main()
