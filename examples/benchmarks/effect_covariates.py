"""The time and memory of an average effect with covariates, beside DoubleML's forests."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import harness

COVARIATES = ["age", "inc", "fsize", "educ", "db", "marr", "twoearn", "pira", "hown"]


def double_ml(rows, treatment, outcome, covariates, instrument=None, seed=0):
    """Its 95% interval, from one split into five folds and forests of 100 trees."""
    import doubleml
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    from sklearn.model_selection import KFold

    forest = {"max_depth": 7, "max_features": 3, "min_samples_leaf": 5, "random_state": seed}
    means, chances = RandomForestRegressor(**forest), RandomForestClassifier(**forest)
    data = doubleml.DoubleMLData(rows, outcome, treatment, list(covariates), instrument)
    if instrument is None:
        model = doubleml.DoubleMLIRM(data, means, chances)
    else:
        model = doubleml.DoubleMLIIVM(data, means, chances, chances)
    model.set_sample_splitting(list(KFold(5, shuffle=True, random_state=seed).split(rows)))
    return tuple(model.fit().confint().iloc[0])


def ours(rows, treatment, outcome, covariates):
    asked = {"treatment": treatment, "outcome": outcome, "covariates": covariates}
    return ap.effect(f"{treatment} -> {outcome}", rows, **asked, random_seed=0, progressbar=False).interval


def made_up(n):
    """Stands in for the 401(k) table."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(n, len(COVARIATES))), columns=COVARIATES)
    eligible = 1 * (rows["inc"] / 2 + rng.logistic(size=n) > 0.5)
    return rows.assign(e401=eligible, net_tfa=np.exp(rows["inc"]) + eligible + rng.normal(size=n))


def grown(rows, times_the_rows, times_the_covariates):
    """More rows are jittered copies, and more covariates are shuffled ones."""
    rng = np.random.default_rng(0)
    rows = pd.concat([rows] * times_the_rows, ignore_index=True)
    if times_the_rows > 1:
        rows["inc"] = rows["inc"] * rng.uniform(0.9, 1.1, len(rows))
    more = {
        f"{name}{k}": rng.permutation(rows[name])
        for k in range(1, times_the_covariates)
        for name in COVARIATES
    }
    return rows.assign(**more), [*COVARIATES, *more]


def measured(method, rows, covariates):
    """In a process of its own, after a small run that loads the libraries."""
    method(made_up(300), "e401", "net_tfa", COVARIATES)
    start = time.process_time()
    method(rows, "e401", "net_tfa", covariates)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"CPU s": time.process_time() - start, "peak MB": peak}


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("--table", type=Path, help="`pension` of R's hdm, as a CSV; by default made-up rows")
    flags = parser.parse_args()
    table = pd.read_csv(flags.table) if flags.table else made_up(300 if flags.quick else 9915)
    results = {}
    if flags.quick:
        results["quick"] = measured(ours, table, COVARIATES)
    for growth, method in (
        [] if flags.quick else [((1, 1), double_ml), ((1, 1), ours), ((10, 1), ours), ((1, 10), ours)]
    ):
        rows, covariates = grown(table, *growth)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            case = f"{method.__name__}, {len(rows):,} rows, {len(covariates)} covariates"
            results[case] = pool.submit(measured, method, rows, covariates).result()
    harness.show("the average effect of eligibility", pd.DataFrame(results).T)
