import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import admg2pymc as ap
from examples.published import INSTRUMENT, count_table
from tests.oracles import exact

pytestmark = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")
TRIAL = count_table("ZXY", [30, 25, 4, 6, 8, 7, 15, 40])
SHORT = {"draws": 60, "tune": 40, "chains": 2, "random_seed": 1}


def no_defiers(name, parent_levels, levels, latent_sizes):
    if name != "X":
        return None
    assert (parent_levels, levels) == ({"Z": (0, 1)}, (0, 1))
    kind = pm.Categorical("kind", np.ones(3) / 3, shape=latent_sizes)
    return pm.Deterministic("takes", pt.as_tensor([[0, 0, 1], [0, 1, 1]])[:, kind])


@pytest.mark.slow
def test_a_mechanism_holds_in_every_draw_and_sends_only_its_own_component_to_pymc():
    fit = ap.fit(INSTRUMENT, TRIAL, counts="count", prior=ap.Canonical(mechanism=no_defiers), **SHORT)
    assert fit.summary()["sampler"].to_dict() == {"X, Y": "pymc", "Z": "compiled"}
    takes = fit.idata.unaligned["xi(X)"].to_numpy()
    np.testing.assert_array_equal(takes, fit.components["X", "Y"].idata.posterior["takes"])
    assert (takes[..., 1, :] >= takes[..., 0, :]).all()
    assert len(np.unique(takes.reshape(-1, 16), axis=0)) > 10
    np.testing.assert_allclose(fit.idata.log_likelihood["rows"].sum("row"), fit.idata.posterior["loglik"])


@pytest.mark.slow
def test_a_hierarchical_exogenous_prior_gives_the_mixture_of_exact_values():
    def hierarchical(name, size):
        return pm.Dirichlet(name, pm.Gamma(f"{name} concentration", 400, 200) * np.ones(size))

    data, prior = count_table("X", [9, 3]), ap.Canonical(states=4, exogenous=hierarchical)
    result = ap.score("X", data, counts="count", prior=prior, draws=500, tune=200, chains=2, random_seed=1)
    # The concentration is 2 +- 0.1, over which the exact score is linear to 0.001.
    assert abs(result.wbic - exact.without_parents([9, 3], 4, 2.0).wbic) < 4 * result.mcse < 0.5
    assert result.components["X"].sampler == "pymc"
    assert result.components["X"].idata.posterior["theta(X) concentration"].std() > 0.05


@pytest.mark.slow
def test_edited_models_are_scored_as_edited():
    data = count_table("X", [30, 10])
    models = ap.compile("X", data, counts="count", prior=ap.LatentClass())
    with models["X"] as model:
        pm.Potential("ten of each", 10 * pt.log(model["p(X)"]).sum())
    result = ap.score(models, draws=1000, tune=200, chains=2, random_seed=1)
    expected = ap.score("X", data, counts="count", prior=ap.LatentClass(table_concentration=10.5))
    assert abs(result.wbic - expected.wbic) < 4 * result.mcse < 0.5


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (ap.Canonical(exogenous=lambda name, size: pm.Dirichlet(name, np.ones(size + 1))), r"shape \(size,\)"),
        (ap.Canonical(exogenous=lambda name, size: pm.Beta(name, 1, 1, shape=size)), "sum to 1"),
        (ap.Canonical(exogenous=lambda name, size: "even"), "must return a tensor"),
        (ap.Canonical(mechanism=lambda *_: np.zeros(3, int)), r"mechanism for 'X' must have the shape .* \(2, 8\)"),
        (ap.Canonical(mechanism=lambda *_: np.zeros((2, 8))), "must return integers"),
        (ap.Canonical(mechanism=lambda *_: np.full((2, 8), 2)), "from 0 to 1"),
        (ap.Canonical(mechanism=lambda *_: np.zeros((2, 8), int)), "the data contradicts the prior"),
    ],
)  # fmt: skip
def test_a_function_that_returns_the_wrong_thing_is_refused(prior, message):
    with pytest.raises(ValueError, match=message):
        ap.compile(INSTRUMENT, TRIAL, counts="count", prior=prior)


def test_the_compiled_sampler_refuses_functions():
    with pytest.raises(ValueError, match="cannot read exogenous or mechanism"):
        ap.score(
            INSTRUMENT, TRIAL, counts="count", prior=ap.Canonical(mechanism=no_defiers), sampler="compiled"
        )
