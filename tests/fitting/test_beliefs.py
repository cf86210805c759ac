import numpy as np
import pymc as pm
import pytest
from scipy import stats

import admg2pymc as ap
from admg2pymc.beliefs import FAMILIES, as_belief
from admg2pymc.inference.pymc.beliefs import distribution
from admg2pymc.runtime.diagnostics import effective_draws
from examples.published import INSTRUMENT, count_table
from tests.oracles import two_arms
from tests.oracles.two_arms import AVERAGE, TRIAL

RUN = {"counts": "count", "random_seed": 1}
# The trial alone gives 0.10 ± 0.11.
BELIEFS = {
    "near": ("Normal(0.3, 0.05)", stats.norm(0.3, 0.05)),
    "six deviations away": ("Normal(0.8, 0.04)", stats.norm(0.8, 0.04)),
    "zero at every draw": ("Uniform(0.6, 0.9)", stats.uniform(0.6, 0.3)),
}


def error_of(draws):
    return float(draws.std()) / np.sqrt(effective_draws(np.asarray(draws)))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("near", "table"),
        ("near", "additive"),
        ("six deviations away", "table"),
        pytest.param("six deviations away", "additive", marks=pytest.mark.slow),
        pytest.param("zero at every draw", "table", marks=pytest.mark.slow),
    ],
)
def test_the_posterior_and_the_wbic_are_those_of_quadrature(name, kind):
    text, law = BELIEFS[name]
    exact = (two_arms.tables if kind == "table" else two_arms.regression)(law.logpdf)
    prior = ap.LatentClass(mechanisms=kind, beliefs={AVERAGE: text})
    draws = ap.fit("X -> Y", TRIAL, prior=prior, **RUN).query(AVERAGE)
    assert abs(draws.mean() - exact.mean) < 4 * error_of(draws) < 0.01
    assert draws.std() == pytest.approx(exact.sd, rel=0.12)
    score = ap.score("X -> Y", TRIAL, prior=prior, **RUN).components["Y"]
    assert abs(score.wbic - exact.wbic) < 4 * score.mcse < 2


@pytest.mark.parametrize("name", ["near", "six deviations away"])
def test_the_evidence_is_that_of_the_normalised_prior(name):
    text, law = BELIEFS[name]
    found = ap.evidence("X -> Y", TRIAL, prior=ap.LatentClass(beliefs={AVERAGE: text}), **RUN).components["Y"]
    assert abs(found.log_evidence - two_arms.tables(law.logpdf).log_evidence) < 4 * found.mcse < 0.8


@pytest.mark.parametrize("centre", [0.3, -0.6])
def test_response_functions_under_a_belief_are_those_of_a_weighted_prior(centre):
    rng, counts = np.random.default_rng(0), (6, 2, 3, 5)
    weights, responses = rng.dirichlet(np.ones(4), 400_000), rng.integers(2, size=(2, 400_000, 4))
    untreated, treated = (weights * responses).sum(axis=2).clip(0, 1)
    harmed = (weights * (responses[0] > responses[1])).sum(axis=1)
    density = stats.binom.pmf(2, 8, untreated) * stats.binom.pmf(5, 8, treated)
    density *= stats.norm.pdf(treated - untreated, centre, 0.1)
    prior = ap.Canonical(beliefs={AVERAGE: pm.Normal.dist(centre, 0.1)})
    fit = ap.fit("X -> Y", TRIAL.assign(count=counts), prior=prior, **RUN)
    for query, values in ((AVERAGE, treated - untreated), ("P(Y(X=0) > Y(X=1))", harmed)):
        draws = fit.query(query)
        assert abs(draws.mean() - np.average(values, weights=density)) < 4 * error_of(draws) + 0.003


@pytest.mark.slow
@pytest.mark.parametrize("name", ["near", "six deviations away"])
def test_pymcs_own_steppers_find_the_same_in_the_emitted_model(name):
    text, law = BELIEFS[name]
    exact, prior = two_arms.tables(law.logpdf), ap.LatentClass(beliefs={AVERAGE: text})
    results = []
    for run, beta in ((ap.fit, 1), (ap.score, None)):
        models = ap.compile("X -> Y", TRIAL, counts="count", prior=prior, beta=beta)
        models["Y"] = models["Y"].copy()  # which counts as an edit
        results.append(run(models, random_seed=1))
    draws, score = results[0].query(AVERAGE), results[1].components["Y"]
    assert score.sampler == "pymc"
    assert abs(draws.mean() - exact.mean) < 4 * error_of(draws) < 0.01
    assert abs(score.wbic - exact.wbic) < 4 * score.mcse < 2


def test_a_belief_across_components_is_fitted_but_not_scored():
    data, graph = count_table("CXY", [30, 10, 10, 10, 5, 15, 5, 35]), "C -> X -> Y; C -> Y"
    plain = ap.fit(graph, data, prior=ap.LatentClass(), draws=10_000, **RUN).query(AVERAGE).to_numpy()
    prior = ap.LatentClass(beliefs={AVERAGE: "Normal(0, 0.1)"})
    draws = ap.fit(graph, data, prior=prior, **RUN).query(AVERAGE)
    assert abs(draws.mean() - np.average(plain, weights=stats.norm.pdf(plain, 0, 0.1))) < 5 * error_of(draws)
    for run in (ap.score, ap.evidence, ap.compile):
        with pytest.raises(
            ap.InputError, match=r"belief about 'E\(Y.* reads the components \('C',\), \('Y',\)"
        ):
            run(graph, data, prior=prior, counts="count")


def test_assumptions_hold_in_every_draw_that_a_belief_moves():
    prior = ap.Canonical(beliefs={AVERAGE: "Normal(0.8, 0.05)"})
    fit = ap.fit("X -> Y", TRIAL, prior=prior, assume="Y(X=1) >= Y(X=0)", **RUN)
    for group in ("posterior", "prior"):
        responses = fit.idata[group]["xi(Y)"].to_numpy()
        assert (responses[:, :, 1] >= responses[:, :, 0]).all()
        assert fit.query(AVERAGE, group=group).mean() > 0.6


EXAMPLES = [
    *(getattr(pm, name).dist(3, 2) for name in ("Beta", "Gamma", "InverseGamma", "Kumaraswamy", "Weibull")),
    *(
        getattr(pm, name).dist(1, 2)
        for name in ("Cauchy", "Gumbel", "Laplace", "Logistic", "LogitNormal", "LogNormal")
    ),
    *(getattr(pm, name).dist(2) for name in ("Exponential", "HalfCauchy", "HalfNormal")),
    pm.Normal.dist(1, tau=4),
    pm.Uniform.dist(0, 3),
    pm.Pareto.dist(3, 0.1),
    pm.HalfStudentT.dist(3, sigma=2),
    pm.StudentT.dist(3, mu=1, sigma=2),
    pm.SkewNormal.dist(3, 1, 2),
    pm.Triangular.dist(0, 3, 0.5),
    pm.TruncatedNormal.dist(1, 2, lower=0),
    pm.Truncated.dist(pm.Laplace.dist(1, 2), upper=1),
    pm.Truncated.dist(pm.Gamma.dist(3, 2), upper=1),
    pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(), pm.Cauchy.dist(1, 2)]),
    pm.NormalMixture.dist([0.3, 0.7], [0, 1], 2),
]


def test_every_family_keeps_its_density_as_text():
    values = np.array([0.3, 0.8])
    for given in EXAMPLES:
        rebuilt = distribution(as_belief(str(as_belief(given))))
        expected, found = (pm.logp(each, values).eval(mode="FAST_COMPILE") for each in (given, rebuilt))
        np.testing.assert_allclose(found, expected, rtol=1e-6, err_msg=str(as_belief(given)))
    assert {as_belief(given).family for given in EXAMPLES} == set(FAMILIES)


@pytest.mark.parametrize(
    ("query", "belief", "message"),
    [
        ("E(Y(X=1)", "Normal(0, 1)", r"in the belief about 'E\(Y\(X=1\)'"),
        ("E(W)", "Normal(0, 1)", "in the belief about 'E.W.'.*'W'"),
        (AVERAGE, "Uniform(1, 2)", "zero or undefined at every value that the query can take, from -1 to 1"),
        (
            "E(Z(X=1)) - E(Z(X=0))",
            "Uniform(0.2, 0.4)",
            "zero at every value that the query takes under this graph",
        ),
        ("P(X(Z=1) < X(Z=0))", "Beta(0.5, 2)", "infinite at 0, and the prior gives that very value"),
        (AVERAGE, "Normal(0, -1)", "which is no distribution"),
        (AVERAGE, "Normal(0)", r"must be written Normal\(mu, sigma\)"),
        (AVERAGE, "Normel(0, 1)", "did you mean 'Normal'"),
        (AVERAGE, "Normal(0, 1 + x)", "where a number belongs"),
        (AVERAGE, "print('ran')", "must be one of"),
        (AVERAGE, 0.3, "must be a distribution such as"),
        (AVERAGE, pm.Normal.dist(pm.Normal.dist(), 1), "itself random"),
        (AVERAGE, pm.Normal.dist([0, 1], 1), "of one number"),
    ],
)
def test_a_belief_that_makes_no_prior_is_refused_by_name(query, belief, message):
    with pytest.raises(ap.InputError, match=message):
        ap.fit(INSTRUMENT, count_table("ZXY", 10), prior=ap.Canonical(beliefs={query: belief}), **RUN)


def test_searches_and_bic_refuse_beliefs():
    prior = ap.LatentClass(beliefs={AVERAGE: "Normal(0, 1)"})
    for search in (ap.discover, ap.graph_posterior):
        with pytest.raises(ap.InputError, match="cannot take beliefs"):
            search(TRIAL, prior=prior, **RUN)
    with pytest.raises(ap.InputError, match="cannot take beliefs"):
        ap.compare({"a": "X -> Y", "b": "X; Y"}, TRIAL, criterion="bic", prior=prior, **RUN)


def test_a_file_keeps_a_belief_and_its_prior_draws(tmp_path):
    prior = ap.LatentClass(beliefs={AVERAGE: pm.TruncatedNormal.dist(0.3, 0.2, lower=0)})
    fit = ap.fit("X -> Y", TRIAL, prior=prior, **RUN)
    ap.save(fit, tmp_path / "fit.json")
    loaded = ap.load(tmp_path / "fit.json")
    assert loaded.prior == prior and "believing E(Y(X=1))" in repr(loaded)
    draws = loaded.query(AVERAGE, group="prior")
    assert draws.equals(fit.query(AVERAGE, group="prior"))
    exact = two_arms.tables(stats.truncnorm(-1.5, np.inf, 0.3, 0.2).logpdf)
    assert abs(draws.mean() - exact.prior_mean) < 4 * error_of(draws) + 0.002
