"""PyMC's own samplers on the emitted models. Tests share their few models, since each takes long to compile."""

import numpy as np
import pymc as pm
import pytest
from scipy.stats import binom

import admg2pymc as ap
from admg2pymc.inference.pymc import steppers
from admg2pymc.runtime import clock
from examples.published import INSTRUMENT, count_table
from tests.oracles import designs

pytestmark = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")
RUN = {"draws": 300, "tune": 150, "chains": 2, "random_seed": 1}
COIN = count_table("X", [9, 3])


@pytest.mark.parametrize("name", ["latent classes under regimes", "probability tables with gaps"])
@pytest.mark.slow
def test_the_wbic_under_experiments_and_gaps_is_exact(name):
    case = designs.CASES[name]
    score = ap.score(case.graph, case.data, sampler="pymc", **RUN | {"draws": 600}, **case.options)
    assert score.components["X", "Y"].sampler == "pymc"
    assert abs(score.wbic - designs.exact(case)[0]) < 4 * score.mcse < 1.5


@pytest.mark.slow
def test_a_bare_sample_of_latent_classes_runs_with_whichever_nuts_is_installed():
    case = designs.CASES["latent classes under regimes"]
    with ap.compile(case.graph, case.data, **case.options)["X", "Y"]:
        idata = pm.sample(10, tune=10, chains=1, progressbar=False, compute_convergence_checks=False)
    np.testing.assert_allclose(idata.posterior["theta(X,Y)"].sum("state(X:Y)"), 1)


def with_even_weights(**options):
    models = ap.compile("X", COIN, counts="count", prior=ap.Canonical(states=4), **options)
    models["X"] = pm.do(models["X"], {"theta(X)": np.full(4, 0.25)})
    return models


@pytest.mark.slow
def test_weights_that_were_fixed_are_scored_and_fitted():
    chances = np.array([1, 2, 3]) / 4
    loglik, prior = 9 * np.log(1 - chances) + 3 * np.log(chances), binom.pmf([1, 2, 3], 4, 0.5)
    score = ap.score(with_even_weights(), **RUN)
    tempered = np.average(loglik, weights=prior * np.exp(loglik / np.log(12)))
    assert abs(score.wbic + tempered) < 4 * score.mcse < 0.6
    cells = ap.fit(with_even_weights(beta=1), **RUN).cells()["probability"]
    assert cells.iloc[1] == pytest.approx(np.average(chances, weights=prior * np.exp(loglik)), abs=0.03)


@pytest.mark.slow
def test_the_time_limit_shortens_the_run_and_flags_it(monkeypatch):
    now = [0.0]  # a clock that only draws advance, so that compiling takes no time

    def a_step_later(*_):
        now[0] += 1

    monkeypatch.setattr(clock, "monotonic", lambda: now[0])
    monkeypatch.setattr(steppers, "tick", a_step_later)
    with pytest.warns(ap.ConvergenceWarning, match="max_time stopped the run"):
        score = ap.score(with_even_weights(), max_time=400, chains=2, random_seed=1)
    assert not score.converged
    assert score.components["X"].idata.posterior.sizes["draw"] == 100  # the later half of 200 steps
    assert now[0] <= 400


def test_models_go_only_to_the_function_whose_temperature_they_have():
    options = {"counts": "count", "prior": ap.LatentClass()}
    with pytest.raises(ap.InputError, match="set beta=1"):
        ap.fit(ap.compile("X", COIN, **options))
    with pytest.raises(ap.InputError, match="leave beta unset"):
        ap.score(untempered := ap.compile("X", COIN, beta=1, **options))
    with pytest.raises(ap.InputError, match="beta must be a positive number"):
        ap.compile("X", COIN, beta=0, **options)
    assert ap.fit(untempered, random_seed=1).loglik == ap.fit("X", COIN, random_seed=1, **options).loglik


def test_a_mechanism_and_an_assumption_cannot_both_speak_of_a_variable():
    prior = ap.Canonical(mechanism=lambda name, *_: np.zeros((2, 8), int) if name == "X" else None)
    with pytest.raises(ap.InputError, match="give one of the two"):
        ap.compile(INSTRUMENT, count_table("ZXY", 5), counts="count", prior=prior, assume="X(Z=1) >= X(Z=0)")
