"""Whether regressions and causes with parents are drawn rightly, and what they find in NHEFS."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import chisquare

import admg2pymc as ap
from examples.harness import parser, show

ROWS, RANKED = 150, 99
CONFOUNDERS = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]


def levels(values, count):
    return pd.Categorical(values, range(count), ordered=True)


def additive(rng):
    """Three ordered levels on a treatment and a continuous covariate, drawn from the prior without the library."""
    x, age = rng.permutation(np.arange(ROWS) % 2), rng.gamma(9, 5, ROWS)
    cuts, slopes = np.sort(rng.normal(0, 2.5, 2)), rng.normal(0, 2.5, 2)
    of_age = slopes[1] * (age - age.mean()) / (2 * age.std())
    y = np.digitize(slopes[0] * (x - 0.5) + of_age + rng.logistic(size=ROWS), cuts)
    untreated, treated = (
        expit((slopes[0] * arm + of_age)[:, None] - cuts).sum(axis=1).mean() for arm in (-0.5, 0.5)
    )
    fit = fitted("X -> Y; age -> Y", pd.DataFrame({"X": x, "Y": levels(y, 3), "age": age}), None, rng)
    drawn = fit._model.tables["Y"]
    return fit, {
        "the first intercept": (cuts[0], drawn[:, 0]),
        "the treatment's slope": (slopes[0], drawn[:, 2]),
        "the covariate's slope": (slopes[1], drawn[:, 3]),
        "the average effect": (treated - untreated, fit.query("E(Y(X=1)) - E(Y(X=0))")),
    }


def cause(rng, mechanism):
    """Two classes of four items, whose share depends on G."""
    g, items = rng.permutation(np.arange(ROWS) % 2), rng.beta(0.5, 0.5, (4, 2))
    shares = rng.random(2) if mechanism == "table" else expit(rng.normal(0, 2.5, 2) @ [[1, 1], [-0.5, 0.5]])
    state = (rng.random(ROWS) < shares[g]).astype(int)
    rows = {
        name: levels((rng.random(ROWS) < item[state]).astype(int), 2)
        for name, item in zip("ABCD", items, strict=True)
    }
    prior = ap.LatentClass(2, mechanisms={"U": mechanism})
    fit = fitted("U [latent]; G -> U -> {A B C D}", pd.DataFrame(rows).assign(G=g), prior, rng)
    mixed = np.column_stack([1 - shares, shares])
    truths = {
        "E(A(G=1)) - E(A(G=0))": (mixed[1] - mixed[0]) @ items[0],
        "P(B = 1, C = 1 | G = 0)": mixed[0] @ (items[1] * items[2]),
        "P(D = 1 | A = 1, G = 1)": mixed[1] @ (items[0] * items[3]) / (mixed[1] @ items[0]),
    }
    return fit, {query: (truth, fit.query(query)) for query, truth in truths.items()}


def fitted(graph, rows, prior, rng):
    return ap.fit(
        graph,
        rows,
        prior=prior,
        draws=500,
        temperatures=1,
        random_seed=int(rng.integers(2**31)),
        progressbar=False,
    )


def calibration(name, simulate, runs):
    rng, ranks, converged = np.random.default_rng(1), [], 0
    for _ in range(runs):
        fit, statistics = simulate(rng)
        converged += fit.converged
        ranks.append(
            {
                key: (np.ravel(draws)[::20][:RANKED] < truth).sum()
                for key, (truth, draws) in statistics.items()
            }
        )
    for statistic, each in pd.DataFrame(ranks).items():
        uniform = chisquare(np.bincount(each // 10, minlength=10)).pvalue
        held = each.between(5, 94).mean()
        yield {
            "model": name,
            "statistic": statistic,
            "p": uniform,
            "in 90% interval": held,
            "converged": converged / runs,
        }


def nhefs(path, shuffles):
    rows, rng = pd.read_csv(path).dropna(subset="wt82_71"), np.random.default_rng(1)
    for run in range(shuffles + 1):
        data = rows.assign(qsmk=rng.permutation(rows["qsmk"])) if run else rows
        prior = ap.LatentClass(mechanisms="additive")
        fit = ap.fit(
            "qsmk -> death", data, covariates=CONFOUNDERS, prior=prior, random_seed=run, progressbar=False
        )
        draws = fit.query("E(death(qsmk=1)) - E(death(qsmk=0))")
        low, high = np.quantile(draws, [0.025, 0.975])
        yield {
            "shuffled": bool(run),
            "mean": float(draws.mean()),
            "low": low,
            "high": high,
            "converged": fit.converged,
        }


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--nhefs", type=Path, metavar="FILE", help="Hernan and Robins's NHEFS table, as a CSV")
    arguments = flags.parse_args()
    warnings.simplefilter("ignore", ap.ConvergenceWarning)
    if arguments.nhefs:
        found = pd.DataFrame(nhefs(arguments.nhefs, 20))
        holds = (found["low"] * found["high"] <= 0)[1:].sum()
        show(
            f"NHEFS: {holds} of 20 shuffled intervals hold 0, and {found['converged'].sum()} of 21 fits converged",
            found.head(1),
            4,
        )
    models = {
        "an ordered outcome": additive,
        "a cause with a table": lambda rng: cause(rng, "table"),
        "a cause with a slope": lambda rng: cause(rng, "additive"),
    }
    rows = [
        row
        for name, simulate in models.items()
        for row in calibration(name, simulate, 1 if arguments.quick else 100)
    ]
    show("simulation-based calibration", pd.DataFrame(rows).set_index(["model", "statistic"]), 2)
