"""Uses an installed copy once through each of its dependencies."""

import json
import subprocess
from importlib.resources import files

import arviz as az
import pandas as pd

import admg2pymc as ap

GRAPH = "Z -> X -> Y; X <-> Y"

assert "site-packages" in ap.__file__
assert files("admg2pymc").joinpath("py.typed").is_file()

data = pd.read_csv("vitamin_a.csv")
score = ap.score(GRAPH, data, counts="count", random_seed=1)
assert score.converged
assert abs(score.wbic - 23209.8) < 2

command = [
    "admg2pymc",
    "score",
    "vitamin_a.csv",
    "--graph",
    GRAPH,
    "--counts",
    "count",
    "--seed",
    "1",
    "--json",
]
assert json.loads(subprocess.check_output(command))["wbic"] == score.wbic

ap.save(score, "score.json")
trace = ap.load("score.json").components["X", "Y"].idata
trace.to_netcdf("trace.nc")
assert len(az.summary(az.from_netcdf("trace.nc"), var_names=["loglik"])) == 1
assert ap.ADMG.parse(score.graph.to_text("dot")) == score.graph
assert len(ap.compile(GRAPH, data, counts="count")["X", "Y"].free_RVs) == 3
ap.plots.fitted(score).figure.savefig("fitted.png")
print(score)
