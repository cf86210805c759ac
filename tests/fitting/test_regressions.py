import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import admg2pymc as ap
from admg2pymc.runtime import clock
from tests.fitting.test_beliefs import error_of
from tests.oracles import two_arms
from tests.oracles.two_arms import AVERAGE, TRIAL
from tests.storage.test_round_trip import assert_same

ADDITIVE = ap.LatentClass(mechanisms="additive")
CLASSES = "U [latent]; G -> U -> {A B C D}"


def coin(rng, chance):
    return (rng.random(len(chance)) < chance).astype(int)


def confounded(n=300):
    """And the true effect in these rows. The link is a probit, which the model does not have."""
    rng = np.random.default_rng(2)
    age, noise = rng.gamma(9, 5, n), rng.normal(size=n)
    x = coin(rng, expit((age - 45) / 10))
    untreated, treated = ((age - 45) / 15 + 0.6 * arm + noise > 0 for arm in (0, 1))
    rows = pd.DataFrame({"age": age, "X": x, "Y": np.where(x, treated, untreated).astype(int)})
    return rows.assign(site=rng.choice(["north", "south", "west"], n)), treated.mean() - untreated.mean()


def classes(n=1500):
    rng = np.random.default_rng(3)
    g = rng.integers(2, size=n)
    state = coin(rng, 0.15 + 0.6 * g)
    return pd.DataFrame({name: coin(rng, 0.1 + 0.8 * state) for name in "ABCD"}).assign(G=g), state


@pytest.mark.parametrize("counts", [two_arms.COUNTS, (12, 0, 0, 9)], ids=["overlapping", "separated"])
def test_a_regression_has_the_posterior_wbic_and_evidence_of_quadrature(counts):
    exact = two_arms.regression(np.zeros_like, counts)
    run = {"data": TRIAL.assign(count=counts), "counts": "count", "prior": ADDITIVE, "random_seed": 1}
    draws = ap.fit("X -> Y", **run).query(AVERAGE)
    assert abs(draws.mean() - exact.mean) < 4 * error_of(draws) < 0.02
    score, evidence = ap.score("X -> Y", **run).components["Y"], ap.evidence("X -> Y", **run).components["Y"]
    assert abs(score.wbic - exact.wbic) < 4 * score.mcse < 0.4
    assert abs(evidence.log_evidence - exact.log_evidence) < 4 * evidence.mcse < 0.1


def test_a_covariate_and_a_continuous_cause_are_one_model_in_any_units(tmp_path):
    rows, truth = confounded()
    fit = ap.fit("X -> Y", rows, covariates="age", random_seed=1)
    draws = fit.query(AVERAGE)
    naive = rows.groupby("X")["Y"].mean().diff().iloc[-1]
    assert abs(draws.mean() - truth) < 2.5 * draws.std() < naive - truth
    drawn = ap.fit("age -> {X Y}; X -> Y", rows.assign(age=1e6 - 365 * rows["age"]), random_seed=1).query(
        AVERAGE
    )
    assert abs(draws.mean() - drawn.mean()) < 6 * error_of(draws)
    assert fit.idata.posterior["beta(Y)"]["term(Y)"].to_numpy().tolist() == ["X", "age"]
    assert fit.cells()["probability"].to_numpy() == pytest.approx(
        rows.value_counts(["X", "Y"]).sort_index() / 300, abs=0.01
    )
    ap.save(fit, tmp_path / "fit.json")
    assert_same(loaded := ap.load(tmp_path / "fit.json"), fit)
    assert loaded.query(AVERAGE).equals(draws)


def test_constant_collinear_and_separating_covariates_give_a_proper_posterior():
    rows = confounded(120)[0].assign(
        wave=1, months=lambda r: 12 * r["age"], tells=lambda r: r["X"] + r["age"] / 1000
    )
    fit = ap.fit("X -> Y", rows, covariates=["age", "months", "site", "tells", "wave"], random_seed=1)
    assert fit.converged and "given age, months, site, tells" in repr(fit)
    assert np.abs(fit._model.tables["X"]).max() < 20


def test_compare_finds_an_arrow_that_only_a_covariate_made():
    rows = confounded(800)[0]
    rows["Y"] = coin(np.random.default_rng(0), expit((rows["age"] - 45) / 8))
    graphs = {"arrow": "X -> Y", "none": "X; Y"}
    ranking = ap.compare(graphs, rows, covariates="age", criterion="bic", random_seed=1)
    assert ranking.index[0] == "none" and not ranking["refuted"].any()
    assert ap.compare(graphs, rows, criterion="bic", random_seed=1).loc["none", "verdict"] == "worse"


def test_the_second_witness_sees_what_a_regression_cannot_fit():
    cells = list(itertools.product([0, 1], repeat=3))
    rows = pd.DataFrame(cells, columns=list("ABY")).assign(
        count=[90 if a ^ b == y else 10 for a, b, y in cells]
    )
    scores = {
        "additive": ap.score("{A B} -> Y", rows, counts="count", prior=ADDITIVE, random_seed=1),
        "table": ap.score("{A Y} -> B", rows, counts="count", prior=ap.LatentClass(), random_seed=1),
    }
    assert ap.compare(scores).loc["additive", "reason"].startswith("fits worse, by 147")


@pytest.mark.parametrize("mechanisms", [None, {"U": "additive"}, "additive"])
def test_a_cause_keeps_its_parent(mechanisms):
    rows, state = classes()
    fit = ap.fit(
        CLASSES,
        rows,
        prior=ap.LatentClass(mechanisms=mechanisms, max_states=2),
        temperatures=1,
        random_seed=1,
    )
    assert fit.components["A", "B", "C", "D"].states == {tuple("ABCD"): 2}
    assert np.mean((fit.membership(rows).iloc[:, 1] > 0.5) == state) > 0.96
    assert fit.causes().groupby("state")["share"].first()[1] == pytest.approx(state.mean(), abs=0.03)
    unanswered = fit.membership(pd.DataFrame({"G": [0, 1]}).assign(**dict.fromkeys("ABCD")))
    assert unanswered.iloc[:, 1].to_numpy() == pytest.approx([0.15, 0.75], abs=0.05)


def test_items_that_are_even_overall_are_not_taken_for_even_in_each_class():
    rng = np.random.default_rng(5)
    rows = pd.DataFrame({name: coin(rng, np.resize([0.1, 0.9], 600)) for name in "ABCD"})
    run = {"graph": "U [latent]; U -> {A B C D}", "data": rows, "temperatures": 1, "random_seed": 1}
    plain, several = (
        ap.score(prior=ap.LatentClass(2, table_concentration=each), **run) for each in (0.5, (0.5, 1e6))
    )
    assert several.wbic == plain.wbic


def test_graphs_with_one_projection_are_different_models():
    graphs = {"through": CLASSES, "beside": "U [latent]; {G U} -> {A B C D}"}
    assert ap.ADMG.parse(graphs["through"]) == ap.ADMG.parse(graphs["beside"])
    ranking = ap.compare(graphs, classes()[0], criterion="bic", prior=ap.LatentClass({"U": 2}), random_seed=1)
    assert ranking.index[0] == "through" and ranking.loc["beside", "delta"] > 10


def test_simulated_rows_pass_through_a_cause_that_has_a_parent():
    rows = ap.simulate(
        CLASSES, 100_000, prior=ap.LatentClass(2, mechanisms="additive"), random_seed=4
    ).astype(int)
    joint = pd.crosstab([rows["G"], rows["A"]], [rows["B"], rows["C"]], normalize=True).to_numpy()
    assert np.linalg.svd(joint, compute_uv=False)[2] < 0.003  # two states give rank 2


def test_the_time_limit_flags_a_regression_at_any_stage(monkeypatch):
    for ticks in (1, 30, 300):
        monkeypatch.setattr(clock, "monotonic", itertools.count().__next__)
        with pytest.warns(ap.ConvergenceWarning, match="max_time stopped the run"):
            prior = ap.LatentClass(mechanisms="additive", beliefs={AVERAGE: "Normal(0.8, 0.04)"})
            assert not ap.fit(
                "X -> Y", TRIAL, counts="count", prior=prior, max_time=ticks, random_seed=1
            ).converged


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("X -> Y", {"covariates": "age", "prior": ap.Canonical()}, r"Canonical has no regressions.*'age'"),
        ("age -> Y", {"prior": ap.Canonical()}, "'age' looks continuous, and Canonical has no regressions"),
        (
            "age -> Y",
            {"prior": ap.LatentClass(mechanisms={"Y": "table"})},
            "'Y' has the continuous parent 'age'",
        ),
        ("X -> Y", {"prior": ap.LatentClass(mechanisms={"y": "additive"})}, "did you mean 'Y'"),
        ("X -> Y", {"covariates": ["site", "decade"]}, "strata of 60 rows, too thin for tables"),
        ("X <-> Y", {"prior": ap.LatentClass(10**9, mechanisms="additive")}, "past the limit of 4,096"),
        ("X <-> Y", {"covariates": "age", "prior": ap.LatentClass(10**9)}, "past the limit of 4,096"),
        ("X -> Y", {"covariates": "Y"}, "'Y' cannot be a covariate"),
        (
            "X -> Y",
            {"covariates": "gappy", "missing": "model"},
            "'gappy' has missing values, and fit has no model",
        ),
        (
            "X -> Y",
            {"covariates": "age", "prior": ap.LatentClass(beliefs={"E(age)": "Normal(0, 1)"})},
            "cannot name it",
        ),
    ],
)
def test_bad_input_is_refused_by_name(graph, options, message):
    rows = confounded(60)[0].assign(
        gappy=lambda r: r["age"].where(r["X"] == 1), decade=lambda r: r["age"] // 10
    )
    with pytest.raises(ap.InputError, match=message):
        ap.fit(graph, rows, **options)
