"""Calls every public function of an installed copy, which takes it through each of its dependencies."""

import json
import subprocess
from importlib.resources import files
from inspect import isfunction
from pathlib import Path
from unittest.mock import patch

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import admg2pymc as ap

GRAPH = "Z -> X -> Y; X <-> Y"

assert "site-packages" in ap.__file__
assert files("admg2pymc").joinpath("py.typed").is_file()

spies = {
    f"{module.__name__}.{name}": patch.object(module, name, wraps=function).start()
    for module in (ap, ap.plots)
    for name in module.__all__
    if isfunction(function := getattr(module, name))
}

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

OPTIONS = {"counts": "count", "random_seed": 1}
Path("graph.txt").write_text(GRAPH)
assert ap.equivalent(ap.read_graph("graph.txt"), "Z <-> X; X -> Y; X <-> Y")
ranking = ap.compare({"instrument": GRAPH, "chance": "Z -> X; Y"}, data, **OPTIONS)
assert ranking["refuted"].tolist() == [False, True]
check = ap.check("Z -> X; Y", data, **OPTIONS)
assert check.refuted and len(check.constraints())
effect = ap.effect(GRAPH, data, treatment="X", outcome="Y", **OPTIONS)
assert abs(effect.bounds[0] + 0.1946) < 1e-4 and len(effect.by_graph()) == 1
with ap.compile(GRAPH, data, counts="count")["X", "Y"] as model:
    assert ap.safe_name("X") == "X"
    pm.sample(20, tune=20, chains=1, step=ap.TableGibbs(model=model), compute_convergence_checks=False)

rng = np.random.default_rng(1)
rows = pd.DataFrame(rng.random((1000, 4)) < rng.choice([0.15, 0.85], (1000, 1)), columns=list("ABCD"))
classes = {"prior": ap.LatentClass(2), "random_seed": 1}
fit = ap.fit("U [latent]; U -> {A B C D}", rows, **classes)
assert (
    len(fit.cells()) == 16 and len(fit.causes()) and len(fit.membership(rows)) == 1000 and len(fit.summary())
)
apart = ap.fit("A; B; C; D", rows, **classes)
for results in ((fit.loo(), apart.loo()), (fit.idata, apart.idata)):
    assert az.compare(dict(zip(("classes", "apart"), results, strict=True))).index[0] == "classes"
assert ap.evidence("A -> B", rows, **classes).log_evidence > ap.evidence("A; B", rows, **classes).log_evidence
found = ap.discover(rows, knowledge=ap.Knowledge(forbidden="A -> B"), prior=ap.LatentClass(), random_seed=1)
assert len(found.causes) == 1 and len(found.edges())
assert ap.effect(found, rows, treatment="A", outcome="B", random_seed=1).interval[0] < 0
posterior = ap.graph_posterior(ap.simulate("A -> B", 200, random_seed=1), random_seed=1)
assert 0 <= posterior.probability("A -> B") <= 1
sensitivity = ap.sensitivity(GRAPH, data, treatment="X", outcome="Y", relax="Z -> Y", **OPTIONS)
assert len(sensitivity.curve()) and len(sensitivity.summary())
selected = ap.effect("A -> B -> S; S [selected]", rows, treatment="A", outcome="B", draws=0)  # by SCIP
assert selected.bounds[0] < selected.bounds[1]
adjusted = ap.effect("A -> B", rows, treatment="A", outcome="B", covariates=["C", "D"], random_seed=1)
assert adjusted.estimate > 0 and len(adjusted.overlap()) == 1000
believed = ap.Canonical(beliefs={"E(B(A=1)) - E(B(A=0))": pm.Normal.dist(0.4, 0.1)})
assert len(ap.fit("A -> B", rows, prior=believed, random_seed=1).model(rows=10).free_RVs)
assert ap.fit("{A B} -> C", rows, prior=ap.LatentClass(mechanisms="additive"), random_seed=1).converged

for draw, result in (
    (ap.plots.graph, GRAPH),
    (ap.plots.comparison, ranking),
    (ap.plots.constraints, check),
    (ap.plots.effect, effect),
    (ap.plots.overlap, adjusted),
    (ap.plots.sensitivity, sensitivity),
    (ap.plots.causes, fit),
    (ap.plots.stability, found.stability(2)),
    (ap.plots.edge_probabilities, posterior),
):
    draw(result).figure.savefig("picture.png")
for result in (check, effect, adjusted, sensitivity, fit, found, posterior):
    ap.save(result, "result.json")
    assert repr(ap.load("result.json")) == repr(result)

missed = [name for name, spy in spies.items() if not spy.called]
assert not missed, f"this script does not call {missed}"
print(score)
