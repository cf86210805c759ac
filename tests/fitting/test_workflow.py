"""A fit among PyMC's and ArviZ's own tools."""

import json

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.runtime.arviz_compat import dataset, inference_data
from examples.published import INSTRUMENT, count_table
from tests.fitting.test_beliefs import error_of
from tests.fitting.test_regressions import CLASSES, classes, confounded
from tests.oracles import two_arms
from tests.oracles.two_arms import AVERAGE, TRIAL

RUN = {"counts": "count", "random_seed": 1}
FEW = {"draws": 100, "chains": 2, "random_seed": 1}
unconverged = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def instrument(**options):
    return ap.fit(
        INSTRUMENT, count_table("ZXY", [40, 20, 5, 5, 10, 5, 15, 40]), counts="count", **FEW, **options
    )


FITS = {
    "responses": instrument,
    "assumed": lambda: instrument(
        assume="X(Z=1) >= X(Z=0)", prior=ap.Canonical(beliefs={AVERAGE: "Normal(0.3, 0.3)"})
    ),
    "classes": lambda: instrument(prior=ap.LatentClass(2), temperatures=1),
    "covariates": lambda: ap.fit("X -> Y", confounded(100)[0], covariates=["age", "site"], **FEW),
    "a cause with a parent": lambda: ap.fit(
        CLASSES.replace("G", "X").replace("A", "Y"),
        classes()[0].rename(columns={"G": "X", "A": "Y"}),
        prior=ap.LatentClass(3, mechanisms="additive"),
        **FEW,
    ),
}


@unconverged
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.slow
@pytest.mark.parametrize("name", FITS)
def test_an_intervention_on_the_generative_model_gives_each_draws_query(name):
    fit, rows = FITS[name](), 1000
    model = fit.model(rows=rows)
    parameters = {each.name for each in model.free_RVs if model.named_vars_to_dims[each.name] != ("(row)",)}
    assert parameters and parameters <= set(fit.idata.posterior.data_vars)
    for arm in (0, 1):
        with pm.do(model, {"X": np.full(rows, arm)}):
            drawn = pm.sample_posterior_predictive(
                fit.idata, var_names=["Y"], random_seed=arm, progressbar=False
            )
        gaps = drawn.posterior_predictive["Y"].mean("(row)") - fit.query(f"E(Y(X={arm}))")
        assert abs(gaps.mean()) < 4 * 0.5 / np.sqrt(rows * gaps.size)
        assert gaps.std() < 1.2 * 0.5 / np.sqrt(rows)


def test_the_generative_model_has_the_prior_and_the_likelihood():
    fit = ap.fit("X -> Y", TRIAL, prior=ap.LatentClass(), **RUN)
    model, rows = fit.model(rows=80), TRIAL.loc[TRIAL.index.repeat(TRIAL["count"])]
    shares = pm.sample_prior_predictive(300, model=model, random_seed=1).prior["X"].mean("(row)")
    assert shares.std() == pytest.approx(stats.beta(0.5, 0.5).std(), abs=0.04)
    observed = pm.observe(model, {name: rows[name] for name in "XY"})
    pm.compute_log_likelihood(
        few := inference_data(dataset(fit.idata, "posterior").isel(draw=slice(5))),
        model=observed,
        progressbar=False,
    )
    np.testing.assert_allclose(
        sum(few.log_likelihood[name].sum("(row)") for name in "XY"), few.posterior["loglik"]
    )


@unconverged
@pytest.mark.parametrize("name", ["responses", "covariates"])
def test_the_model_of_one_unit_takes_one_value(name):
    fit = FITS[name]()
    with pm.do(fit.model(), {"X": 1}):
        drawn = pm.sample_posterior_predictive(fit.idata, var_names=["Y"], random_seed=1, progressbar=False)
    assert abs(drawn.posterior_predictive["Y"].mean() - fit.query("E(Y(X=1))").mean()) < 4 * 0.5 / np.sqrt(
        200
    )


def test_the_prior_and_its_density_are_in_the_trace():
    fit = ap.fit("X -> Y", TRIAL, prior=ap.LatentClass(beliefs={AVERAGE: "Normal(0.3, 0.2)"}), **RUN)
    idata, chances = fit.idata, fit.idata.posterior["p(Y)"].to_numpy()
    density = sum(each for name, each in idata.log_prior.data_vars.items() if name != "p(X)")
    expected = stats.beta(0.5, 0.5).logpdf(chances[..., 1]).sum(axis=-1) + stats.norm(0.3, 0.2).logpdf(
        fit.query(AVERAGE)
    )
    np.testing.assert_allclose(density, expected)
    assert (idata.prior_predictive["count"].sum("cell") == 80).all()
    if az.__version__.startswith("0."):
        az.plot_dist_comparison(idata, var_names=["p(X)"])
        assert az.psens(idata, component="prior", var_names=["p(Y)"]).max() > 0.02
    else:
        az.plot_prior_posterior(idata, var_names=["p(X)"])
        assert az.psense(idata, group="prior", var_names=["p(Y)"])["p(Y)"].max() > 0.02


@pytest.mark.parametrize(("graph", "fits"), [("X -> Y", True), ("X; Y", False)])
def test_loo_pit_is_uniform_only_under_a_graph_that_fits(graph, fits):
    idata = ap.fit(graph, TRIAL.assign(count=[130, 20, 20, 130]), prior=ap.LatentClass(), **RUN).idata
    pit = (
        az.loo_pit(idata, y="rows")
        if az.__version__.startswith("0.")
        else az.loo_pit(idata, var_names="rows")["rows"]
    )
    assert (stats.kstest(np.ravel(pit), "uniform").pvalue > 0.01) == fits


def test_the_default_prior_has_mass_at_no_effect():
    draws = ap.fit("X -> Y", TRIAL, **RUN).query(AVERAGE, group="prior")
    assert float((abs(draws) < 1e-12).mean()) == pytest.approx(
        1 / 16, abs=0.015
    )  # each of 4 states ignores X


def with_gain(beta, prior=None):
    models = ap.compile("X -> Y", TRIAL, counts="count", prior=ap.LatentClass(), beta=beta)
    with models["Y"] as model:
        gain = pm.Deterministic("gain", model["p(Y)"][1, 1] - model["p(Y)"][0, 1])
        if prior is not None:
            pm.Potential("earlier trial", pm.logp(prior, gain))
    return models


def test_a_deterministic_alone_is_kept_and_needs_no_stepper():
    fit = ap.fit(with_gain(1), random_seed=1)
    assert fit.components["Y"].sampler == "exact" and not fit.prior.edited
    np.testing.assert_allclose(fit.idata.posterior["gain"], fit.query(AVERAGE), atol=1e-12)
    score = ap.score(with_gain(None), sampler="compiled", random_seed=1).components["Y"]
    assert score.wbic == pytest.approx(two_arms.tables(np.zeros_like).wbic, abs=1e-3)
    assert score.idata.posterior["gain"].std() > 0.15


@unconverged
@pytest.mark.slow
def test_an_edited_fit_says_so_and_keeps_the_users_variables(tmp_path):
    ap.save(ap.fit(with_gain(1, pm.Normal.dist(0.3, 0.05)), tune=100, **FEW), tmp_path / "fit.json")
    fit = ap.load(tmp_path / "fit.json")
    draws = fit.query(AVERAGE)
    assert abs(draws.mean() - two_arms.tables(stats.norm(0.3, 0.05).logpdf).mean) < 4 * error_of(draws)
    np.testing.assert_allclose(fit.idata.posterior["gain"], draws, atol=1e-12)
    assert "edited models" in repr(fit) and "prior" not in list(fit.idata)
    with pytest.raises(ap.InputError, match="does not hold the edits"):
        ap.fit("X -> Y", TRIAL, prior=fit.prior, **RUN)
    with pytest.raises(NotImplementedError, match="flat"):
        pm.sample_prior_predictive(1, model=fit.model())


@unconverged
@pytest.mark.slow
def test_exogenous_may_keep_the_default_and_is_judged_by_its_own_concentration():
    def flat(name, size):
        return pm.Dirichlet(name, np.ones(size)) if name == "theta(Y)" else None

    prior = ap.Canonical(exogenous=flat, states={"Y": 256})
    parts = ap.score("X -> Y", TRIAL, prior=prior, draws=4, tune=0, chains=1, **RUN).components
    assert (parts["X"].sampler, parts["Y"].sampler) == ("compiled", "pymc")
    assert not any("underflow" in problem for problem in parts["Y"].problems)


def test_effect_has_the_posterior_of_a_belief_or_of_a_fit_and_the_same_interval():
    prior = ap.LatentClass(beliefs={AVERAGE: "Normal(0.3, 0.05)"})
    plain, believed = (ap.effect("X -> Y", TRIAL, AVERAGE, prior=each, **RUN) for each in (None, prior))
    draws = believed.idata.posterior["effect"]
    assert abs(draws.mean() - two_arms.tables(stats.norm(0.3, 0.05).logpdf).mean) < 4 * error_of(draws)
    fit = ap.fit("X -> Y", TRIAL, prior=prior, **RUN)
    of_fit = ap.effect(fit, TRIAL, AVERAGE, **RUN)
    np.testing.assert_array_equal(of_fit.idata.posterior["effect"], fit.query(AVERAGE))
    assert plain.interval == believed.interval == of_fit.interval
    with pytest.raises(ap.InputError, match="are not those of the fit"):
        ap.effect(fit, TRIAL.assign(count=TRIAL["count"] + 1), AVERAGE, **RUN)
    with pytest.raises(ap.InputError, match="pass 'prior' to fit"):
        ap.effect(fit, TRIAL, AVERAGE, prior=prior, **RUN)


@pytest.mark.slow
def test_effect_with_covariates_takes_a_regressions_draws():
    rows, asked = confounded()[0], {"query": AVERAGE, "learner": "linear", "random_seed": 1}
    of_fit = ap.effect(ap.fit("X -> Y", rows, covariates="age", random_seed=1), rows, **asked)
    direct = ap.effect("X -> Y", rows, covariates="age", prior=ap.LatentClass(mechanisms="additive"), **asked)
    assert of_fit.covariates == ("age",) and of_fit.interval == direct.interval
    for each in (of_fit, direct):
        assert each.idata.posterior["effect"].mean() == pytest.approx(each.estimate, abs=each.standard_error)


def test_the_command_takes_beliefs_mechanisms_and_covariates(tmp_path, capsys):
    (rows := confounded(100)[0].round(2)).to_csv(tmp_path / "rows.csv", index=False)
    flags = [
        "--covariates",
        "age",
        "site",
        "--mechanisms",
        "Y=additive",
        "--belief",
        AVERAGE,
        "Normal(0.2, 0.2)",
    ]
    assert (
        main(
            [
                "fit",
                str(tmp_path / "rows.csv"),
                "--graph",
                "X -> Y",
                *flags,
                "--query",
                AVERAGE,
                "--seed",
                "1",
                "--json",
            ]
        )
        == 0
    )
    printed = json.loads(capsys.readouterr().out)
    prior = ap.LatentClass(mechanisms={"Y": "additive"}, beliefs=printed["prior"]["beliefs"])
    draws = ap.fit("X -> Y", rows, covariates=["age", "site"], prior=prior, random_seed=1).query(AVERAGE)
    assert printed["queries"][0]["median"] == pytest.approx(float(draws.median()), abs=1e-3)
