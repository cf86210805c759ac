"""Published studies, from their raw rows, over several seeds."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from causaldata import nhefs

import admg2pymc as ap
from examples import harness
from examples.benchmarks.effect_covariates import COVARIATES

CONFOUNDERS = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]
INSTRUMENT = "Z -> X -> Y; X <-> Y"


def contrast(term):
    return f"{term.format(1)} - {term.format(0)}"


def questions(folder):
    """Each is a name, the arguments of `effect` and its keywords."""
    smokers = nhefs.load_pandas().data.dropna(subset="wt82_71")
    for outcome in ("wt82_71", "death"):
        query = contrast(f"E({outcome}(qsmk={{}}))")
        yield f"NHEFS, {outcome}", (f"qsmk -> {outcome}", smokers, query), {"covariates": CONFOUNDERS}
    if folder is None:
        return
    savers = pd.read_csv(folder / "pension.csv").rename(columns={"e401": "Z", "p401": "X", "net_tfa": "Y"})
    given, compliers = {"covariates": COVARIATES}, contrast("E(Y(X={}) | X(Z=1) > X(Z=0))")
    yield "401(k), eligibility", ("Z -> Y", savers, contrast("E(Y(Z={}))")), given
    yield "401(k), compliers", (INSTRUMENT, savers, compliers), given | {"assume": "X(Z=0) = 0"}
    yield "401(k), any assets", (INSTRUMENT, savers, contrast("P(Y(X={}) > 0)")), given
    youths = pd.read_csv(folder / "jobcorps.csv")
    works = youths["earny4"] > 0
    youths = pd.DataFrame(
        {"Z": youths["assignment"], "S": 1 * works, "Y": np.log(youths["earny4"].where(works, 1))}
    )
    lee = contrast("E(Y(Z={}) | S(Z=0) = 1, S(Z=1) = 1)")
    yield "Job Corps", ("Z -> {S Y}; S <-> Y", youths, lee), {"assume": "S(Z=1) >= S(Z=0)"}
    villagers = pd.read_csv(folder / "thornton.csv")
    yield "Thornton", ("far -> got", villagers, contrast("E(got(far={}))")), {"clusters": "villnum"}


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--tables", type=Path, help="the folder of pension.csv, jobcorps.csv and thornton.csv"
    )
    flags, summaries = parser.parse_args(), {}
    for name, arguments, keywords in questions(flags.tables):
        for seed in range(1 if flags.quick else 5):
            with warnings.catch_warnings(action="ignore", category=ap.InputWarning):  # `refuted` says it
                summaries[name, seed] = ap.effect(*arguments, **keywords, random_seed=seed).summary()
    table = pd.concat(summaries).drop(columns=["estimate", "level", "identified", "n"]).astype(float)
    harness.show(
        "the least and the most over the seeds", table.groupby(level=0, sort=False).agg(["min", "max"]), 4
    )
