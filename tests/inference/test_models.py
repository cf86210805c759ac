"""The PyMC models, and their agreement with the kernels."""

import itertools

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import gammaln, softmax

import admg2pymc as ap
from admg2pymc.inference.mcmc.kernel import build_kernel, unflatten_tables
from admg2pymc.inference.mcmc.start import start
from admg2pymc.inference.mcmc.tempering import Replicas
from admg2pymc.inference.pymc.names import name_of
from admg2pymc.runtime.arviz_compat import dataset
from admg2pymc.runtime.diagnostics import effective_draws, standard_error
from examples.published import INSTRUMENT, VITAMIN_A, count_table
from tests.oracles import designs, exact

QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "cores": 1}
PAIRS = list(itertools.combinations("ABCD", 2))
graphs = st.builds(
    ap.ADMG,
    st.sets(st.sampled_from(PAIRS), max_size=4),
    st.sets(st.sampled_from([*PAIRS, tuple("ABC"), tuple("BCD")]), min_size=1, max_size=3),
    st.just(list("ABCD")),
)


def log_dirichlet(logs, concentration):
    return np.sum(gammaln(concentration.sum()) - gammaln(concentration).sum() + logs @ (concentration - 1))


def kernel_point(plan, rng):
    """A state that the kernel reached, with the log density that it works from."""
    replicas = Replicas.of(*(part[None] for part in start(plan, rng)))
    trace, _ = build_kernel(plan).scan(replicas, np.array([[[plan.beta, np.inf]]]), 5, rng)
    values, density = {}, plan.beta * trace.loglik[-1, 0]
    for latent, logs in zip(
        plan.latents, np.split(replicas.log_weights[0], np.cumsum(plan.sizes)), strict=False
    ):
        values[name_of("theta", *latent.members)] = np.exp(logs)
        density += log_dirichlet(logs, latent.alpha)
    for table, entries in zip(plan.mechanisms, unflatten_tables(plan, replicas.tables[0]), strict=True):
        if table.role == "xi":
            values[name_of("xi", table.name)] = entries.astype(int)
            choices = table.responses.highest - table.responses.lowest + 1
            density -= entries[0].size * np.log(choices).sum()
        else:
            values[name_of("p", table.name)] = np.exp(entries)
            density += log_dirichlet(entries, table.concentration)
    return values, density


def assert_same_density(models, seed):
    members = max(models, key=len)
    values, density = kernel_point(models.plans[members], np.random.default_rng(seed))
    model = pm.model.transform.conditioning.remove_value_transforms(models[members])
    assert model.compile_logp(mode="FAST_COMPILE")(values) == pytest.approx(density, rel=1e-9)


@pytest.mark.parametrize(
    "prior", [ap.Canonical(), ap.LatentClass(states=3)], ids=["Canonical", "LatentClass"]
)
@settings(max_examples=8)
@given(graph=graphs, seed=st.integers(0, 1000))
@pytest.mark.slow
def test_the_kernels_log_density_is_the_pymc_models(prior, graph, seed):
    data = ap.simulate(graph, 60, levels={"B": 3}, random_seed=seed)
    assert_same_density(ap.compile(graph, data, prior=prior), seed)


@pytest.mark.parametrize("name", designs.CASES)
@pytest.mark.slow
def test_the_densities_agree_under_experiments_gaps_weights_and_assumptions(name):
    case = designs.CASES[name]
    data = case.data.assign(w=np.linspace(1, 2, len(case.data)))
    assert_same_density(ap.compile(case.graph, data, weights="w", **case.options), 1)


def test_a_table_that_breaks_an_assumption_has_no_density():
    assume = ["X(Z=1) >= X(Z=0)", "Y(X=1) = Y(X=0)"]
    model = ap.compile(INSTRUMENT, count_table("ZXY", 5), counts="count", assume=assume)["X", "Y"]
    assert model.coords["row(Y)"] == ("X=0 or X=1",)
    takes = np.tile([[0], [1]], 8)
    assert model["assumed(X)"].eval({"xi(X)": takes}, mode="FAST_COMPILE") == 0
    takes[:, 3] = 1, 0
    assert model["assumed(X)"].eval({"xi(X)": takes}, mode="FAST_COMPILE") == -np.inf


@pytest.fixture
def instrument():
    return ap.compile(INSTRUMENT, VITAMIN_A, counts="count")


@pytest.mark.slow
def test_a_bare_sample_starts_valid_and_moves(instrument):
    with instrument["X", "Y"]:
        posterior = pm.sample(20, tune=20, chains=1, **QUIET).posterior
    assert np.isfinite(posterior["loglik"]).all()
    assert len(np.unique(posterior["xi(Y)"].to_numpy()[0], axis=0)) > 1


def test_a_model_can_be_drawn_and_sampled_from_its_prior(instrument):
    assert "theta(X,Y)" in pm.model_to_graphviz(instrument["X", "Y"]).source
    with instrument["X", "Y"], pytest.warns(UserWarning, match="Potentials"):
        prior = pm.sample_prior_predictive(5, random_seed=1).prior
    np.testing.assert_allclose(prior["probability"].sum("cell"), 2)  # one for each value of Z


def test_the_start_survives_an_intervention(instrument):
    fixed = pm.do(instrument["X", "Y"], {"theta(X,Y)": np.full(8, 1 / 8)})
    assert np.isfinite(fixed.compile_logp(mode="FAST_COMPILE")(fixed.initial_point()))


@pytest.mark.parametrize(
    "prior", [ap.Canonical(states=8), ap.LatentClass(1)], ids=["Canonical", "LatentClass"]
)
@pytest.mark.slow
def test_table_gibbs_gives_the_exact_wbic(prior):
    counts = [40, 9, 3, 28]
    data = count_table("XY", counts)
    truth = exact.without_parents(counts, 8, 0.5).wbic
    if isinstance(prior, ap.LatentClass):
        truth = ap.score("X; Y", data, counts="count", prior=ap.LatentClass()).wbic
    with ap.compile("X <-> Y", data, counts="count", prior=prior)["X", "Y"]:
        idata = pm.sample(1500, tune=50, chains=2, step=ap.TableGibbs(), **QUIET)
    series = -dataset(idata, "posterior")["loglik"].to_numpy()
    assert abs(series.mean() - truth) < 4 * standard_error(series, effective_draws(series)) < 0.6


@pytest.mark.slow
def test_table_gibbs_samples_the_posterior_itself_under_an_assumption_with_its_progress_bar():
    case = designs.CASES["no defiers, with gaps"]
    with ap.compile(case.graph, case.data, beta=1, **case.options)["X", "Z"]:
        idata = pm.sample(600, tune=50, chains=2, step=ap.TableGibbs(), **QUIET | {"progressbar": True})
    takes, series = (idata.posterior[name].to_numpy() for name in ("xi(X)", "loglik"))
    assert (takes[:, :, 1] >= takes[:, :, 0]).all()
    _, loglik, log_mass = designs.points(case)
    error = standard_error(series, effective_draws(series))
    assert abs(series.mean() - softmax(log_mass + loglik) @ loglik) < 4 * error < 0.4
    assert "sum_squared_weights" in az.summary(idata, group="sample_stats").index


@pytest.mark.slow
def test_table_gibbs_repeats_with_its_seed_in_any_number_of_processes(instrument):
    def draws(cores):
        with instrument["X", "Y"]:
            idata = pm.sample(10, tune=5, chains=2, step=ap.TableGibbs(), **QUIET | {"cores": cores})
        return idata.posterior["loglik"].to_numpy()

    serial = draws(1)
    np.testing.assert_array_equal(serial, draws(2))
    assert (serial[0] != serial[1]).all()


def test_the_compiled_sampler_refuses_an_edited_model(instrument):
    with instrument["X", "Y"] as model:
        pm.Potential("edit", model["theta(X,Y)"][0])
        with pytest.raises(ValueError, match="not edited"):
            ap.TableGibbs()
    with pytest.raises(ValueError, match=r"would not see the edits to \('X', 'Y'\)"):
        ap.score(instrument, sampler="compiled")


@pytest.mark.slow
def test_awkward_names_constant_columns_and_isolated_nodes_change_nothing():
    plain = count_table("ZXYW", np.arange(16) + 5)
    options = {"counts": "count", "random_seed": 1, "target_mcse": 0.1}
    expected = ap.score(f"{INSTRUMENT}; W", plain, **options)
    odd = plain.set_axis(["mg/dL", "chain", "größe", 7, "count"], axis=1).assign(draw="same")
    graph = ap.ADMG([("mg/dL", "chain"), ("chain", "größe"), ("draw", "chain")], [("chain", "größe")], [7])
    result = ap.score(graph, odd, **options)
    assert abs(result.wbic - expected.wbic) < 4 * np.hypot(result.mcse, expected.mcse)
    assert result.components["draw"].wbic == 0

    models = ap.compile(graph, odd, counts="count")
    assert list(models) == [("7",), ("chain", "größe"), ("mg/dL",)]
    for model in (models["chain", "größe"], models["mg/dL"]):
        with model:
            idata = pm.sample(3, tune=0, chains=1, step=ap.TableGibbs(), **QUIET)
        assert set(idata.posterior.data_vars) >= {variable.name for variable in model.free_RVs}


@given(st.lists(st.text("ab/%:_(), ", max_size=4) | st.sampled_from(["chain", "chain%"]), unique=True))
def test_safe_names_stay_distinct(names):
    safe = pd.Index([ap.safe_name(name) for name in names], dtype=object)
    assert safe.is_unique
    assert not any("/" in name or name.endswith("__") or name in ("", "chain") for name in safe)
