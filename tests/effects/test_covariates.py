"""Effects by rows. The truth comes from each simulated unit's own potential outcomes."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.learning.continuous import grid_for, shares_of

IV = "Z -> X -> Y; X <-> Y"
MONOTONE = "X(Z=1) >= X(Z=0)"
AVERAGE = {"treatment": "X", "outcome": "Y"}
COMPLIERS = "E(Y(X=1) | X(Z=1) > X(Z=0)) - E(Y(X=0) | X(Z=1) > X(Z=0))"


def effect(*arguments, **keywords):
    return ap.effect(*arguments, **{"random_seed": 0, "learner": "linear", "posterior": False} | keywords)


def is_near(result, truth):
    return abs(result.estimate - truth) < 3 * result.standard_error


@cache
def confounded(n=1500):
    """The effect is 1, and 3 where age is over 50."""
    rng = np.random.default_rng(0)
    age, town = rng.uniform(20, 80, n), rng.choice(["a", "b", "c"], n)
    risk = ((age - 50) / 20) ** 2 + (town == "b")
    x = 1 * (rng.random(n) < expit(risk - 1.2))
    y = 3 * risk + x * (1 + 2 * (age > 50)) + rng.normal(size=n)
    return pd.DataFrame({"age": age, "town": town, "X": x, "Y": y}, index=np.arange(n) + 100)


@cache
def instrumented(n=3000):
    rng = np.random.default_rng(1)
    c, u, noise = rng.normal(size=(3, n))
    z = 1 * (rng.random(n) < expit(c))
    x0, x1 = 1 * (u + c > 1), 1 * (u + c > -1)
    y0, y1 = c + u + noise, c + 2 * u + noise + 1
    x = np.where(z, x1, x0)
    rows = pd.DataFrame({"C": c, "Z": z, "X": x, "Y": np.where(x, y1, y0), "chance": expit(c)})
    return rows, y0, y1, x1 > x0


def test_a_back_door_is_closed_whether_covariates_are_named_or_drawn():
    named = effect("X -> Y", confounded(), **AVERAGE, covariates=["age", "town"])
    drawn = effect("town -> age; {age town} -> {X Y}; X -> Y", confounded(), **AVERAGE)
    assert is_near(named, 2) and named.standard_error < 0.1
    assert (drawn.estimate, drawn.covariates, drawn.idata) == (named.estimate, ("age", "town"), None)
    row = named.summary().iloc[0]
    assert (row["estimate"], row["interval_high"], row["n"]) == (named.estimate, named.interval[1], 1500)
    overlap = named.overlap()
    assert overlap.index.equals(confounded().index) and not overlap["thin"].any()
    truth = expit(((confounded()["age"] - 50) / 20) ** 2 + (confounded()["town"] == "b") - 1.2)
    assert (overlap["P(X=1)"] - truth).abs().mean() < 0.05


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        ("E(Y(X=1) | age > 50) - E(Y(X=0) | age > 50)", 3),
        ("E(Y(X=1) | town = a, age <= 50) - E(Y(X=0) | town = a, age <= 50)", 1),
        ("E(Y(X=1) | X = 1) - E(Y(X=0) | X = 1)", 2),
        ("E(Y(X=1) | age > 50) - E(Y(X=1) | age <= 50)", 2),
        ("E(Y(X=1)) / E(Y(X=0))", 5.25 / 3.25),
        ("E(age | town = b)", 50),
    ],
)
def test_conditions_and_ratios(query, truth):
    result = effect("X -> Y", confounded(), query, covariates=["age", "town"])
    assert is_near(result, truth) and result.standard_error < 0.2 * truth


def test_without_covariates_a_continuous_mean_is_the_textbook_one():
    rows = confounded()
    arms = rows.groupby("X")["Y"]
    result = effect("X -> Y", rows, **AVERAGE)
    assert result.estimate == pytest.approx(arms.mean().diff()[1])
    assert result.standard_error == pytest.approx(np.sqrt((arms.var() / arms.size()).sum()), rel=0.01)
    event = effect("X -> Y", rows.assign(Y=rows["Y"].clip(2)), "P(Y(X=1) > 2) - P(Y(X=0) = 2)")
    assert event.estimate == pytest.approx(
        (rows.query("X == 1")["Y"] > 2).mean() - (rows.query("X == 0")["Y"] <= 2).mean()
    )


def test_a_front_door_and_a_natural_direct_effect():
    rng, n = np.random.default_rng(2), 3000
    c, u, noise, draw = rng.normal(size=(4, n))
    x, m0, m1 = 1 * (rng.random(n) < expit(c / 2 + u)), 1 * (draw + c / 3 > 0.5), 1 * (draw + c / 3 > -0.5)
    rows = pd.DataFrame({"C": c, "X": x, "M": np.where(x, m1, m0)})
    door = effect(
        "X -> M -> Y; X <-> Y", rows.assign(Y=2 * rows["M"] + c + u + noise), **AVERAGE, covariates="C"
    )
    assert is_near(door, 2 * (m1 - m0).mean()) and door.standard_error < 0.08
    direct = "E(Y(X=1, M=M(X=0))) - E(Y(X=0))"
    result = effect(
        "X -> M -> Y; X -> Y", rows.assign(Y=x * (1 + 2 * rows["M"]) + c + noise), direct, covariates="C"
    )
    assert is_near(result, 1 + 2 * m0.mean()) and result.standard_error < 0.08


def test_a_drawn_instrument_stays_an_instrument():
    rows, y0, y1, complies = instrumented()
    graph = f"{IV}; C -> {{Z X Y}}"
    result = effect(graph, rows, COMPLIERS, assume=MONOTONE)
    assert result.covariates == ("C",) and is_near(result, (y1 - y0)[complies].mean())
    binary = rows.assign(Y=1 * (rows["Y"] > 0))
    low, high = effect(graph, binary, **AVERAGE).bounds
    assert low < (y1 > 0).mean() - (y0 > 0).mean() < high and high - low < 0.6


def test_a_useless_instrument_gives_every_value():
    rows = instrumented()[0].assign(Z=np.arange(3000) % 2)
    result = effect(IV, rows, COMPLIERS, assume=MONOTONE, covariates="C", support={"Y": (-20, 20)})
    assert result.interval == (-40, 40)


def test_known_chances_keep_a_useless_learner_valid():
    rows, y0, y1, complies = instrumented()
    useless = {"learner": (DummyClassifier(), DummyRegressor()), "assume": MONOTONE}
    truth = (y1 - y0)[complies].mean()
    assert is_near(effect(IV, rows, COMPLIERS, chances={"Z": "chance"}, **useless), truth)
    assert not is_near(effect(IV, rows, COMPLIERS, covariates="C", **useless), truth)
    with pytest.warns(ap.InputWarning, match="check refutes"):
        effect("Z -> X", rows, treatment="Z", outcome="X", chances={"Z": 0.3})


@pytest.mark.parametrize(
    "query", ["P(Y(X=1) = 1, Y(X=0) = 0)", "P(Y(X=1) = 1) / P(Y(X=0) = 1)", "P(Y(X=0) = 0 | X = 1, Y = 1)"]
)
def test_a_covariate_that_never_varies_gives_the_bounds_of_the_table(query):
    rows = instrumented()[0]
    rows = rows.assign(
        Y=1 * (rows["Y"] > 0), Z=np.where(np.arange(3000) % 3, rows["Z"], 1 - rows["Z"]), same=1
    )
    counted, by_rows = effect(IV, rows, query), effect(IV, rows, query, covariates="same")
    assert by_rows.bounds == pytest.approx(counted.bounds, abs=2e-3)
    assert by_rows.interval == pytest.approx(counted.interval, rel=0.1, abs=0.03)


def test_lees_bounds_are_those_of_trimming():
    rng, n = np.random.default_rng(3), 2000
    z, u = np.arange(n) % 2, rng.normal(size=n)
    works = u + 0.4 * z > 0
    rows = pd.DataFrame({"Z": z, "S": 1 * works, "Y": np.where(works, u + rng.normal(size=n), np.nan)})
    control, treated = (np.sort(rows["Y"][works & (z == arm)]) for arm in (0, 1))
    trimmed = np.array([treated[: len(control)].mean(), treated[-len(control) :].mean()]) - control.mean()
    query = "E(Y(Z=1) | S(Z=0) = 1, S(Z=1) = 1) - E(Y(Z=0) | S(Z=0) = 1, S(Z=1) = 1)"
    result = effect("Z -> {S Y}; S <-> Y", rows, query, assume="S(Z=1) >= S(Z=0)", missing="model")
    assert (
        trimmed[0] - 0.01 < result.bounds[0] <= trimmed[0]
        and trimmed[1] <= result.bounds[1] < trimmed[1] + 0.01
    )
    assert "observed range" in repr(result)


def test_variables_that_need_no_adjustment_cost_no_precision():
    rng, n = np.random.default_rng(4), 1000
    causes = pd.DataFrame(rng.integers(2, size=(n, 12))).add_prefix("C")
    push = rng.normal(size=n)
    x = 1 * (3 * push + rng.normal(size=n) > 0)
    rows = causes.assign(push=push, X=x, Y=1 * (rng.random(n) < 0.05 + 0.3 * x + causes.mean(axis=1) / 2))
    result = effect(f"push -> X -> Y; {{{' '.join(causes)}}} -> Y", rows, **AVERAGE, posterior=True)
    assert set(result.covariates) == set(causes) and result.idata is None
    assert (
        is_near(result, 0.3)
        and result.standard_error < 1.02 * effect("X -> Y", rows, **AVERAGE).standard_error
    )


def test_a_collider_is_never_adjusted_for():
    rng, n = np.random.default_rng(5), 2000
    u, v, noise = rng.normal(size=(3, n))
    rows = pd.DataFrame({"X": 1 * (u > 0), "A": u + v, "Y": v + noise})
    result = effect("X -> Y; X <-> A <-> Y", rows, **AVERAGE)
    assert result.covariates == () and is_near(result, 0)
    with pytest.raises(ValueError, match="'A' cannot be a covariate"):
        effect("X -> Y; X <-> A <-> Y", rows, **AVERAGE, covariates="A")


def test_sparse_strata_make_up_no_compliers():
    rng, n = np.random.default_rng(6), 2000
    rows = pd.DataFrame(rng.integers(2, size=(n, 9)), columns=[*"ABCDEF", "Z", "X", "Y"])
    result = effect(f"{IV}; {{A B C D E F}} -> {{Z X Y}}", rows, "P(X(Z=1) > X(Z=0))")
    assert result.interval[0] == 0 and result.bounds[0] < 0.03
    counts = rows.value_counts().reset_index()
    counted = effect(f"{IV}; {{A B C D E F}} -> {{Z X Y}}", counts, "P(X(Z=1) > X(Z=0))", counts="count")
    assert counted.n == n and counted.interval == pytest.approx(result.interval, abs=0.02)


def test_units_that_are_never_treated_widen_the_interval():
    rng, n = np.random.default_rng(7), 2000
    age = rng.uniform(20, 80, n)
    x = 1 * ((rng.random(n) < 0.5) & (age < 65))
    rows = pd.DataFrame({"age": age, "X": x, "Y": 1 * (rng.random(n) < 0.2 + 0.3 * x)})
    result = effect("X -> Y", rows, **AVERAGE, covariates="age", learner=None)
    thin = result.overlap()["thin"]
    assert (thin == (age >= 65)).mean() > 0.95 and f"{thin.sum()} units of 2,000" in repr(result)
    # The old might all have had either outcome if treated.
    assert result.interval[0] < 0.75 * 0.3 - 0.25 * 0.2 and result.interval[1] > 0.75 * 0.3 + 0.25 * 0.8
    young = effect(
        "X -> Y", rows, "E(Y(X=1) | age < 60) - E(Y(X=0) | age < 60)", covariates="age", learner=None
    )
    assert is_near(young, 0.3) and np.ptp(young.interval) < 0.12


def test_gaps_that_the_graph_explains_are_not_taken_as_random():
    rows = confounded().assign(
        answered=lambda rows: rows["Y"] < 6, Y=lambda rows: rows["Y"].where(rows["answered"])
    )
    with pytest.raises(ValueError, match="cannot use 'answered'"):
        effect("X -> Y -> answered", rows, **AVERAGE, missing="model")


def test_only_the_claims_that_the_effect_rests_on_are_checked():
    rng, n = np.random.default_rng(9), 600
    causes = pd.DataFrame(1 * (rng.normal(size=(n, 6)) + rng.normal(size=(n, 1)) > 0), columns=list("ABCDEF"))
    rows, graph = causes.assign(X=rng.integers(2, size=n), Y=rng.integers(2, size=n)), "{A B C D E F X} -> Y"
    assert effect(graph, rows, **AVERAGE).refuted is False
    with pytest.warns(ap.InputWarning, match="check refutes"):
        assert effect(
            IV, rows.assign(Z=rows["Y"], X=rows["X"] * rows["A"] * rows["B"]), **AVERAGE, covariates="C"
        ).refuted


def test_a_product_of_two_confounders_is_adjusted_for():
    rng, n = np.random.default_rng(10), 1000
    rows = pd.DataFrame(rng.normal(size=(n, 8)), columns=list("ABCDEFGH"))
    product = rows["C"] * rows["F"]
    rows = rows.assign(X=1 * (rng.random(n) < expit(np.tanh(product))), Y=product + rng.normal(size=n))
    assert is_near(effect("X -> Y", rows, **AVERAGE, covariates=list("ABCDEFGH")), 0)


def test_an_event_that_was_never_seen_leaves_an_interval():
    rows = confounded().assign(Y=pd.Categorical([0] * 1500, [0, 1]))
    low, high = effect("X -> Y", rows, **AVERAGE, covariates="age").interval
    assert -0.01 < low < -0.003 and 0.003 < high < 0.01


@pytest.mark.parametrize("column", ["Y", "age"])
def test_gaps_are_modelled_as_missing_at_random(column):
    rows, rng = confounded().copy(), np.random.default_rng(8)
    cause = rows["age"] > 50 if column == "Y" else (rows["Y"] > 5) & (rows["X"] == 1)
    rows.loc[cause & (rng.random(1500) < 0.7), column] = np.nan
    keywords = {**AVERAGE, "covariates": ["age", "town"]}
    with pytest.raises(ValueError, match=f"missing values .*'{column}'"):
        effect("X -> Y", rows, **keywords)
    assert is_near(effect("X -> Y", rows, **keywords, missing="model"), 2)
    with pytest.warns(ap.InputWarning, match="dropped"):
        assert not is_near(effect("X -> Y", rows, **keywords, missing="drop"), 2)


@pytest.mark.parametrize(
    ("graph", "keywords", "words"),
    [
        ("X -> Y", {"query": "P(Y(X=1) > Y(X=0))"}, "compares two values of 'Y'"),
        ("X -> age -> Y", AVERAGE, r"'age' is continuous and has children.*age \[latent\]"),
        ("age -> Y", {"query": "E(Y(age=50))"}, "only a discrete variable can be set"),
        ("age -> Y", {"treatment": "age", "outcome": "Y"}, "only a discrete variable can be set"),
        ("X -> Y", {"query": "E(Y(town=a))", "covariates": "town"}, "'town' is a covariate"),
        ("X -> Y", {**AVERAGE, "covariates": "X"}, "'X' is set by the query"),
        ("X -> Y", {**AVERAGE, "covariates": "Y"}, "'Y' cannot be a covariate"),
        ("X -> Y", {**AVERAGE, "covariates": "agee"}, "did you mean 'age'"),
        ("X -> Y", {**AVERAGE, "covariates": "id"}, "'id' .* looks like an ID"),
        ("X -> Y", {**AVERAGE, "covariates": "age", "intervened": "town"}, "cannot be used with intervened"),
        ("X -> Y", {**AVERAGE, "support": {"Y": (0, 1)}}, "outside its support"),
        ("X -> Y", {**AVERAGE, "support": {"Y": 3}}, "two finite numbers"),
        ("X -> Y", {**AVERAGE, "chances": {"X": 1.5}}, "between 0 and 1"),
        ("X -> Y", {**AVERAGE, "chances": {"X": "age"}}, "'age' must hold chances"),
        ("X -> Y; X <-> Y", {**AVERAGE, "chances": {"X": 0.5}}, "can have no cause"),
        ("X -> Y", {**AVERAGE, "learner": "forest"}, "learner must be"),
    ],
)
def test_refusals_name_the_cause(graph, keywords, words):
    with pytest.raises(ValueError, match=words):
        effect(graph, confounded().assign(id=np.arange(1500)), **keywords)


def test_an_executor_changes_nothing_and_a_saved_result_is_whole(tmp_path):
    here = effect("X -> Y", confounded(), **AVERAGE, covariates=["age", "town"])
    with ThreadPoolExecutor(2) as executor:
        there = effect("X -> Y", confounded(), **AVERAGE, covariates=["age", "town"], executor=executor)
    ap.save(there, tmp_path / "effect.json")
    loaded = ap.load(tmp_path / "effect.json")
    assert repr(loaded) == repr(here)
    pd.testing.assert_frame_equal(loaded.summary(), here.summary())
    pd.testing.assert_frame_equal(loaded.overlap(), here.overlap())


def test_running_out_of_time_leaves_valid_ranges():
    with pytest.warns(ap.ConvergenceWarning, match="max_time"):
        result = effect("X -> Y", confounded(), **AVERAGE, covariates="age", max_time=1e-9)
    assert result.estimate is None and result.interval[0] < -10 < 10 < result.interval[1]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.floats(-100, 100), min_size=2, max_size=60, unique=True),
    st.integers(-100, 100),
    st.integers(2, 24),
)
def test_a_grid_keeps_each_value_and_its_side_of_a_threshold(values, threshold, size):
    values = np.array(values)
    grid = grid_for(values, (values.min(), values.max()), {(">", threshold)}, size)
    shares = shares_of(values, grid)
    assert shares.min() >= 0 and np.allclose(shares @ grid, values)
    assert np.allclose(shares @ (grid > threshold), values > threshold)


def test_the_flags_are_the_keywords(tmp_path, capsys):
    rows = instrumented()[0].head(300).assign(town=["a", "b", "c"] * 100, village=np.arange(300) // 10)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    flags = (
        "--treatment Z --outcome Y --covariates C town --chances Z chance --support Y -20 20 --learner linear"
    )
    rest = "--clusters village --no-posterior --seed 0 --json"
    assert (
        main(["effect", str(tmp_path / "rows.csv"), "--graph", "Z -> Y", *flags.split(), *rest.split()]) == 0
    )
    printed = json.loads(capsys.readouterr().out)
    keywords = {"covariates": ["C", "town"], "chances": {"Z": "chance"}, "support": {"Y": (-20, 20)}}
    result = effect("Z -> Y", rows, treatment="Z", outcome="Y", **keywords, clusters="village")
    assert printed["interval"] == pytest.approx(result.interval, rel=0.01)
    assert (printed["covariates"], printed["estimate"]) == (
        ["C", "town", "chance"],
        pytest.approx(result.estimate),
    )


def test_the_forest_and_the_overlap_show_the_results():
    rows = confounded()
    results = {
        "$all$": effect("X -> Y", rows, **AVERAGE, covariates="age"),
        "hidden": effect("X -> Y; X <-> Y", rows, **AVERAGE),
    }
    ax = ap.plots.effect(results, ax=Figure().subplots())
    drawn = [tuple(line.get_xdata()) for line in ax.lines]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(results)
    assert {(results["$all$"].estimate,), results["$all$"].interval, results["hidden"].bounds} <= set(drawn)
    ax = ap.plots.overlap(results["$all$"], ax=Figure().subplots())
    assert [patch.get_data().values.sum() for patch in ax.patches] == [1500, 1500]


@pytest.mark.slow
def test_the_folds_run_on_dask():
    distributed = pytest.importorskip("distributed")
    arguments, keywords = ("X -> Y", confounded().head(200)), {**AVERAGE, "covariates": "age"}
    with distributed.Client(processes=False, dashboard_address=None) as client:
        there = effect(*arguments, **keywords, executor=client.get_executor())
    assert there.interval == effect(*arguments, **keywords).interval
