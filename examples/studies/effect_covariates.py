"""How often `effect`'s 95% interval holds the true value with covariates, clusters and weights."""

import time
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import zscore
from sklearn.dummy import DummyClassifier, DummyRegressor

import admg2pymc as ap
from admg2pymc.runtime.seeds import stream
from examples import harness
from examples.benchmarks.effect_covariates import double_ml

IV, MONOTONE = "Z -> X -> Y; X <-> Y", "X(Z=1) >= X(Z=0)"
AVERAGE = {"treatment": "X", "outcome": "Y"}
COMPLIERS = "E(Y(X=1) | X(Z=1) > X(Z=0)) - E(Y(X=0) | X(Z=1) > X(Z=0))"
POPULATION = 1_000_000

# A family gives the rows, the mean effect of those very units, and the arguments of `effect`.


def coin(rng, chance):
    return 1 * (rng.random(len(chance)) < chance)


def covariates(rng, n, count):
    values = rng.normal(size=(count, n))
    return values, pd.DataFrame(values.T).add_prefix("C")


def nonlinear(rng, n):
    c, rows = covariates(rng, n, 10)
    x = coin(
        rng, expit(np.sin(2 * c[0]) + 0.6 * np.abs(c[1]) - 0.5 + 0.5 * np.tanh(c[2] * c[3]) + 0.3 * c[4])
    )
    gain = 1 + 0.5 * c[0] + 0.5 * (c[5] > 0)
    base = np.sin(2 * c[0]) + 0.5 * c[1] ** 2 + 0.5 * c[2] * c[3] + np.exp(c[4] / 2) + 0.3 * c[6:].sum(axis=0)
    y = base + gain * x + rng.normal(size=n)
    return rows.assign(X=x, Y=y), gain.mean(), {"graph": "X -> Y", "covariates": list(rows), **AVERAGE}


def thresholds(rng, n):
    """One covariate acts only above a threshold in another, which is hard to learn from 1,000 rows."""
    c, rows = covariates(rng, n, 10)
    x = coin(rng, expit(0.8 * (c[0] > 0.3) * c[1] + 0.4 * c[2] ** 2 - 0.6 + 0.3 * c[3:7].sum(axis=0)))
    y = 1.5 * (c[0] > 0.3) * c[1] + np.log1p(c[2] ** 2) + 0.4 * c[3:].sum(axis=0) + x + rng.normal(size=n)
    return rows.assign(X=x, Y=y), 1.0, {"graph": "X -> Y", "covariates": list(rows), **AVERAGE}


def random_shapes(rng, n):
    """Each sample has its own confounding: four curves and two products of curves, all of which bias the same way."""
    c = 0.4 * rng.normal(size=n) + 0.9 * rng.normal(size=(10, n))

    def curve(column):
        shifted = column - rng.uniform(-0.9, 0.9)
        shapes = column, 1.0 * (shifted > 0), np.tanh(2 * shifted), np.abs(shifted), np.maximum(shifted, 0)
        return [*shapes, np.sin(rng.uniform(1, 2) * shifted)][rng.integers(6)]

    pairs = [rng.choice(10, 2, replace=False) for _ in range(2)]
    parts = np.clip(
        zscore([*map(curve, c[:4]), *(curve(c[i]) * curve(c[j]) for i, j in pairs)], axis=1), -4, 4
    )
    x = coin(rng, expit(rng.uniform(0.2, 0.5, 6) @ parts))
    rows = pd.DataFrame(c.T).add_prefix("C")
    y = rng.uniform(0.3, 0.9, 6) @ parts + x + rng.normal(size=n)
    return rows.assign(X=x, Y=y), 1.0, {"graph": "X -> Y", "covariates": list(rows), **AVERAGE}


def survey_like(rng, n):
    """A binary outcome, and ten correlated covariates: skewed, counted, binary and text."""
    c = 0.5 * rng.normal(size=n) + 0.85 * rng.normal(size=(10, n))
    income, children, region = np.exp(c[0]), np.floor(np.exp(c[1] / 2)), np.digitize(c[2], [-0.8, 0, 0.8])
    rows = pd.DataFrame(c[6:].T).add_prefix("C").assign(income=income, children=children, age=45 + 12 * c[3])
    rows = rows.assign(region=np.array(list("NSEW"))[region], married=c[4] > 0, owner=c[5] > 0.5)
    need = np.sqrt(income) - 1 + 0.6 * (region % 2) - 0.3 * c[3] ** 2 + 0.4 * (c[4] > 0) * children
    x = coin(rng, expit(0.7 * need + 0.4 * np.tanh(2 * c[6]) - 0.5))
    level = need + np.maximum(c[6], 0) - 0.4 * c[7] + 0.5 * (c[5] > 0.5) - 1 + rng.logistic(size=n)
    asked = {"graph": "X -> Y", "covariates": list(rows), **AVERAGE}
    return rows.assign(X=x, Y=1 * (level + 0.6 * x > 0)), np.mean((level > -0.6) & (level <= 0)), asked


def on_a_bound(rng, n):
    """Treatment would fail all who never take it, and those who always do would have done well without it."""
    c, rows = covariates(rng, n, 3)
    u, chance = rng.logistic(size=n), expit(0.7 * c[0])
    z, never, always = coin(rng, chance), u + c[1] < -1.5, u + c[1] > 2
    y0 = np.where(always, 1, coin(rng, expit(c[0] + np.cos(2 * c[2]) + u / 2 - 1)))
    y1 = np.where(never, 0, coin(rng, expit(c[0] + c[1] ** 2 / 2 + u / 2)))
    x = 1 * (always | (z & ~never))
    asked = {"graph": IV, "covariates": list(rows), **AVERAGE}
    return rows.assign(Z=z, X=x, Y=np.where(x, y1, y0), chance=chance), (y1 - y0).mean(), asked


def useless_learner(rng, n):
    rows, truth, asked = on_a_bound(rng, n)
    guesses = DummyClassifier(strategy="stratified"), DummyRegressor()
    return rows, truth, asked | {"chances": {"Z": "chance"}, "learner": guesses}


def weak_instrument(rng, n):
    """It moves 8% of the units, which is some three standard errors."""
    c, rows = covariates(rng, n, 3)
    u, z = rng.normal(size=n), coin(rng, expit(0.6 * c[0]))
    x0, x1 = u + 0.5 * c[0] > 0.12, u + 0.5 * c[0] > -0.12
    x, gain = 1 * np.where(z, x1, x0), 1 + 0.5 * u
    y = np.sin(c[0]) + c[1] + 1.5 * u + gain * x + 0.5 * rng.normal(size=n)
    asked = {"graph": IV, "query": COMPLIERS, "assume": MONOTONE, "covariates": list(rows)}
    return rows.assign(Z=z, X=x, Y=y), gain[x1 > x0].mean(), asked


def mediation(rng, n):
    c, rows = covariates(rng, n, 3)
    x, noise = coin(rng, expit(0.6 * c[0] - 0.3 * c[1])), rng.logistic(size=n)
    m0, m1 = (1 * (noise + 0.5 * np.abs(c[1]) + 0.4 * c[0] + arm > 0.9) for arm in (0, 1))
    m = np.where(x, m1, m0)
    y = c[0] + np.cos(c[1]) + m + x * (0.5 + m + 0.3 * c[2]) + rng.normal(size=n)
    asked = {
        "graph": "X -> M -> Y; X -> Y",
        "query": "E(Y(X=1, M=M(X=0))) - E(Y(X=0))",
        "covariates": list(rows),
    }
    return rows.assign(X=x, M=m, Y=y), (0.5 + m0 + 0.3 * c[2]).mean(), asked


def shuffled_instrument(rng, n):
    """Card's men, in strata that are drawn in the graph. No one complies with a shuffled instrument."""
    from causaldata import close_college

    card = close_college.load_pandas().data.dropna()
    rows = card[["black", "smsa", "south", "married"]].assign(age=(card["exper"] + card["educ"]) // 2)
    graph = f"{{{' '.join(rows)}}} -> {{Z X Y}}; {IV}"
    rows = rows.assign(
        Z=rng.permutation(card["nearc4"]), X=1 * (card["educ"] >= 16), Y=1 * (card["lwage"] > 6.3)
    )
    return rows, 0.0, {"graph": graph, "query": "P(X(Z=1) > X(Z=0))", "assume": MONOTONE}


def clusters(rng, n):
    """Thirty villages of unequal size, each treated as a whole."""
    village = rng.choice(30, n, p=rng.dirichlet(np.full(30, 4))) if n < POPULATION else np.arange(n)
    x, shared = rng.permutation(village.max() + 1)[village] % 2, rng.normal(size=village.max() + 1)[village]
    c, rows = covariates(rng, n, 1)
    level = 0.7 * shared + c[0] + rng.logistic(size=n)
    rows = rows.assign(X=x, Y=1 * (level + 0.5 * x > 0), village=village)
    return (
        rows,
        np.mean(level > -0.5) - np.mean(level > 0),
        {"graph": "X -> Y", "clusters": "village", **AVERAGE},
    )


def clusters_with_covariates(rng, n):
    rows, truth, asked = clusters(rng, n)
    return rows, truth, asked | {"covariates": ["C0"]}


def weights(rng, n):
    """A tenth of the rows stand for half of the population, in which the effect is larger."""
    c, rows = covariates(rng, n, 1)
    stratum, level = 1 * (np.arange(n) < n / 10), c[0] + rng.logistic(size=n)
    x, push, weight = coin(rng, expit(stratum - 0.5)), 0.3 + 1.2 * stratum, 1 + 8 * stratum
    rows = rows.assign(S=stratum, stratum=stratum, X=x, Y=1 * (level + push * x > 0), weight=weight)
    asked = {"graph": "S -> {X Y}; X -> Y", "weights": "weight", "strata": "stratum", **AVERAGE}
    return rows, np.average((level > -push) & (level <= 0), weights=weight), asked


def weights_with_covariates(rng, n):
    rows, truth, asked = weights(rng, n)
    return rows, truth, asked | {"covariates": ["C0"]}


FAMILIES = {
    family.__name__: family
    for family in (
        *(nonlinear, thresholds, random_shapes, survey_like),
        *(on_a_bound, useless_learner, weak_instrument, mediation, shuffled_instrument),
        *(clusters, clusters_with_covariates, weights, weights_with_covariates),
    )
}
BESIDE_DOUBLE_ML = ("nonlinear", "thresholds", "random_shapes", "survey_like", "weak_instrument")


@cache
def truth_of(family):
    return float(FAMILIES[family](stream(0, "population"), POPULATION)[1])


def measure(family, n, seed, with_peer):
    rows, _, asked = FAMILIES[family](stream(seed, "sample", family), n)
    truth, start = truth_of(family), time.process_time()
    # The check would double the wait, and the interval does not rest on it.
    with patch("admg2pymc.effects.by_rows.analysis.p_value_by_rows", return_value=None):
        effect = ap.effect(data=rows, **asked, posterior=False, random_seed=seed, progressbar=False)
    (low, high), seconds = effect.interval, time.process_time() - start
    row = {"family": family, "% covered": 100 * (low <= truth <= high), "width": high - low, "CPU s": seconds}
    if with_peer and family in BESIDE_DOUBLE_ML:
        rows = pd.get_dummies(rows).astype(float)
        peer = double_ml(
            rows, "X", "Y", rows.columns.difference(["X", "Y", "Z"]), "Z" if "Z" in rows else None, seed
        )
        row["% by DoubleML"] = 100 * (peer[0] <= truth <= peer[1])
        row["over DoubleML's"] = (high - low) / (peer[1] - peer[0])
    yield row


if __name__ == "__main__":
    parser = harness.long_run_parser(__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--beside", type=int, default=0, metavar="N", help="samples to give DoubleML too")
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    flags = parser.parse_args()
    names, samples, n = (
        (["mediation", "clusters"], 1, 300) if flags.quick else (flags.only, flags.samples, 1000)
    )
    cases = [(name, n, seed, seed < flags.beside) for seed in range(samples) for name in names]
    groups = harness.run_cases(measure, cases, flags.record).groupby("family", sort=False)
    table = groups.median().assign(**groups.mean().filter(like="%"))
    harness.show(f"{samples} samples of each family; the other columns are medians", table, 3)
