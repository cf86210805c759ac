import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.constraints.api import p_value_by_rows
from examples.published import INSTRUMENT
from examples.studies import check_covariates as study
from examples.studies.check_covariates import coin

RUN = {"learner": "linear", "random_seed": 1, "progressbar": False}
AGE = {"covariates": "age", **RUN}
USELESS = DummyClassifier(), DummyRegressor()


def confounded(seed=0, n=800, arrow=0.0):
    rng = np.random.default_rng(seed)
    a = coin(rng, 2 * (age := rng.normal(size=n)))
    return pd.DataFrame({"age": age, "A": a, "B": coin(rng, 2 * age + arrow * a)})


def first(check):
    return check.constraints().iloc[0]


def test_a_covariate_explains_a_dependence_and_hides_no_arrow():
    assert ap.check("A; B", confounded()).refuted
    check = ap.check("A; B", confounded(), **AGE)
    assert (
        not check.refuted and check.covariates == ("age",) and math.isnan(check.misfit) and not check.left_out
    )
    check = ap.check("A; B", confounded(arrow=1.5), **AGE)
    assert check.refuted and first(check)["statement"] == "A is independent of B given the covariates"


@pytest.mark.parametrize("family", list(study.FAMILIES)[1:])
def test_a_true_graph_stands_and_a_false_one_has_its_fault_named(family):
    assert not study.checked(family, False, 1, learner="linear")["% refuted"]
    assert study.checked(family, True, 1, learner="linear")["% named first"]


def test_the_test_of_residuals_keeps_its_level_with_rare_levels_and_with_clusters():
    def refutes(seed, clusters):
        rng, village = np.random.default_rng(seed), np.repeat(np.arange(30), 20)
        rows = {
            name: coin(rng, 2 * rng.normal(size=30)[village]) if clusters else 1 * (rng.random(600) < 0.025)
            for name in "AB"
        }
        rows = pd.DataFrame(rows).assign(age=rng.normal(size=600), village=village)
        return ap.check("A; B", rows, clusters=clusters, **AGE | {"learner": USELESS}).refuted

    assert sum(refutes(seed, None) for seed in range(30)) <= 4
    assert sum(refutes(seed, "village") for seed in range(30)) <= 4


def test_a_dependence_that_changes_sign_is_found():
    rng, rows = np.random.default_rng(0), confounded()
    rows["B"] = rng.integers(2, size=len(rows))
    rows["C"] = coin(rng, 3 * (rows["A"] ^ rows["B"]) - 1.5)
    assert (
        set(first(check := ap.check("A; B -> C", rows, **AGE))["variables"][:2]) == {"A", "C"}
        and check.refuted
    )


def test_bells_inequality_is_found_among_the_young():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(3000, 3)), columns=list("STA")).assign(
        age=rng.normal(size=3000)
    )
    wins = rng.random(3000) < np.where(rows["age"] < 0, 0.95, 0.5)
    rows["B"] = rows["A"] ^ (rows["S"] & rows["T"]) ^ ~wins
    assert not ap.check("S -> A; T -> B; A <-> B", rows).refuted
    check = ap.check("S -> A; T -> B; A <-> B", rows, **AGE)
    assert check.refuted and "rows whose covariates predict" in first(check)["statement"]
    assert first(check)["value"] - first(check)["bound"] == pytest.approx(4 * 0.95 - 3, abs=0.25)


def test_an_instrument_is_tested_where_drawn_covariates_leave_one_row_a_stratum():
    rng, names = np.random.default_rng(0), [f"W{k}" for k in range(16)]
    rows = pd.DataFrame(rng.integers(2, size=(600, 17)), columns=[*names, "Z"])
    rows = rows.assign(X=1 * (rng.random(600) < 0.1), Y=coin(rng, 4 * rows["Z"] - 2))
    check = ap.check(f"{INSTRUMENT}; {{{' '.join(names)}}} -> {{Z X Y}}", rows, **RUN)
    assert check.refuted and first(check)["kind"] == "inequality" and set(check.covariates) == set(names)


def test_a_wrong_chance_is_named():
    rows = confounded().assign(Z=np.random.default_rng(1).integers(2, size=800))
    assert not ap.check("Z -> A", rows, chances={"Z": 0.5}, **RUN).refuted
    check = ap.check("Z -> A", rows, chances={"Z": 0.3}, **RUN)
    assert check.refuted and first(check)["statement"] == "Z has the chance that was given for it"


def test_what_covariates_leave_untested_is_listed():
    rows = confounded().assign(
        **dict(zip("XEMY", np.random.default_rng(1).integers(2, size=(4, 800)), strict=True))
    )
    check = ap.check("X -> E -> M -> Y; E <-> Y", rows, **AGE)
    assert not check.refuted and any("Verma" in what for what in check.left_out)
    with pytest.warns(ap.InputWarning, match="nothing could be tested.*compare the values of 'age'"):
        ap.check("age -> A -> B; A <-> B", rows, **RUN)
    with pytest.warns(ap.InputWarning, match="nothing could be tested.*covariates that have no parents"):
        assert not ap.check("{age double} -> A", rows.assign(double=2 * rows["age"]), **RUN).refuted
    with pytest.warns(ap.InputWarning, match="nothing could be tested.*hardly varies"):
        ap.check("A; B", rows.assign(A=1 * (rows["age"] > 0)), **AGE | {"learner": "boosting"})


def test_gaps_in_covariates_follow_missing():
    rows = confounded(arrow=2.0)
    rows["age"] = rows["age"].mask(rows.index % 5 == 0)
    with pytest.raises(ap.InputError, match="160 in 'age'"):
        ap.check("A; B", rows, **AGE)
    with pytest.warns(ap.InputWarning, match="dropped 160 rows"):
        assert ap.check("A; B", rows, missing="drop", **AGE).n == 640
    check = ap.check("A; B", rows, missing="model", **AGE)
    assert check.refuted and check.n == 800


def test_counts_executors_files_and_the_quiet_entry_give_one_result(tmp_path, capsys):
    counted = confounded(arrow=0.5).round(1).value_counts().reset_index()
    rows = counted.loc[counted.index.repeat(counted["count"]), ["age", "A", "B"]]
    check = ap.check("A; B", rows, **AGE)
    with ThreadPoolExecutor(2) as executor:
        assert ap.check("A; B", counted, counts="count", executor=executor, **AGE).p_value == check.p_value
    assert (
        p_value_by_rows(ap.ADMG.parse("A; B"), rows, (), 1, covariates="age", learner="linear")
        == check.p_value
    )
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = ["--graph", "A; B", "--covariates", "age", "--learner", "linear", "--seed", "1", "--json"]
    assert main(["check", str(path), *flags, "--save", str(tmp_path / "check.json")]) == 0
    assert json.loads(capsys.readouterr().out)["p_value"] == pytest.approx(check.p_value)
    assert repr(ap.load(tmp_path / "check.json")) == repr(check)


def test_time_that_runs_out_is_no_verdict():
    with pytest.warns(ap.ConvergenceWarning, match="ran out"):
        check = ap.check("A; B", confounded(arrow=2.0), max_time=1e-9, **AGE)
    assert not check.converged and not check.refuted


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("A -> age; A -> B", {"covariates": "age"}, "'age' cannot be a covariate, since it is caused by 'A'"),
        ("A; B", {"covariates": "id"}, "'id' .* looks like an ID"),
        ("A -> id", {}, "'id' .* like an ID"),
        ("A -> age -> B; age <-> B", {}, r"'age' is continuous and has children.*age \[latent\]"),
        ("A; B", {"covariates": "age", "intervened": "set"}, "intervened cannot be used with covariates"),
        ("A; typo", {"covariates": "age"}, "no column 'typo'"),
        ("A; B", {"chances": {"Z": 0.5}}, "names 'Z'"),
        ("A; B", {"learner": "forest"}, "learner must be"),
    ],
)
def test_what_cannot_be_adjusted_for_is_refused_by_name(graph, options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.check(graph, confounded().assign(id=range(800), set=""), **options)


def test_a_childless_continuous_variable_is_binned():
    rows = confounded()
    with pytest.warns(ap.InputWarning, match="'age' is continuous, so it was cut into the bins"):
        check = ap.check("A -> B; age", rows)
    assert check.refuted
    assert (
        check.p_value
        == ap.check("A -> B; age", rows.assign(age=pd.qcut(rows["age"], 4, labels=False))).p_value
    )


def test_score_and_compare_bin_it_too_and_refuse_one_between_others():
    rows, options = confounded(), {"prior": ap.LatentClass(), "random_seed": 1}
    by_hand = rows.assign(age=pd.qcut(rows["age"], 4, labels=False))
    with pytest.warns(ap.InputWarning, match="'age' is continuous"):
        assert ap.score("A -> age", rows, **options).wbic == pytest.approx(
            ap.score("A -> age", by_hand, **options).wbic
        )
    with pytest.warns(ap.InputWarning, match="'age' is continuous"):
        ranking = ap.compare({"joined": "A -> age", "apart": "A; age"}, rows, **options)
    assert ranking["refuted"].to_dict() == {"joined": False, "apart": True}
    with pytest.raises(ap.InputError, match=r"'age' is continuous and has children.*age \[latent\]"):
        ap.score("A -> age -> B", rows)
