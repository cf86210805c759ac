"""`check` on published tables, and on small ones whose answer is known."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import admg2pymc as ap
from admg2pymc.cli import main
from examples.published import BELL, BELL_MUNICH, BELL_VIENNA, CORONARY, INSTRUMENT, VITAMIN_A, WISCONSIN
from examples.published import count_table as cells
from examples.studies.check_calibration import TRIANGLE, VERMA, drawn, frame, random_model
from tests.storage.results import a_check

WORK = '"M. Work" -> Family -> "P. Work"; Family <-> "P. Work"'
# Meleady et al. (2003), and Kadane (1985) without the households that answered neither time.
MELEADY = frame("ZXY", np.reshape([341, 272, 47, 41, 297, 269, 17, 38, 63, 56, 18, 35], (3, 2, 2)))
CRIME = cells(["V1", "V2"], [392, 55, 33, 76, 38, 9, 31, 7, 0], ["no", "yes", None])


def check(graph, data, **options):
    return ap.check(graph, data, counts="count", random_seed=1, **options)


def first(result):
    return result.constraints().iloc[0]


def evaluated(statement, data):
    """The left side of an inequality, from its text and the raw frequencies."""

    def count(events):
        pairs = (event.split("=") for event in events.split(", ") if event)
        return data["count"][np.all([data[name] == int(level) for name, level in pairs], axis=0)].sum()

    terms = re.findall(r"(-)? ?(\d+)? ?P\((.*?) \| (.*?)\)", statement)
    return sum(int(f"{sign}{times or 1}") * count(f"{a}, {b}") / count(b) for sign, times, a, b in terms)


def test_coronary_breaks_the_instrumental_inequality():
    result = check(WORK, CORONARY)
    assert (result.refuted, result.converged, result.left_out) == (True, True, ())
    assert result.misfit == pytest.approx(82.64, abs=0.005)
    assert list(result.constraints()) == ["kind", "statement", "variables", "value", "bound", "p_value"]
    kind, statement, variables, value, bound, _ = first(result)
    assert (kind, variables, bound) == ("inequality", ("Family", "M. Work", "P. Work"), 1)
    assert value == pytest.approx(694 / 1130 + 491 / 711) == evaluated(statement, CORONARY)


@pytest.mark.parametrize(("data", "misfit"), [(BELL_MUNICH, 26.56), (BELL_VIENNA, 154.33)])
def test_bell_tests_break_chsh_and_nothing_else(data, misfit):
    result = check(BELL, data)
    assert result.refuted and result.converged and result.misfit == pytest.approx(misfit, abs=0.005)
    shares = data["count"].to_numpy().reshape(4, 4) / data["count"].to_numpy().reshape(4, 4).sum(1)[:, None]
    chsh = [1, 1, 1, -1] @ shares @ [1, -1, -1, 1]
    assert (first(result)["value"], first(result)["bound"]) == (pytest.approx(2 + chsh / 2, abs=1e-12), 3)
    assert first(result)["value"] == pytest.approx(evaluated(first(result)["statement"], data))
    assert (result.constraints()["p_value"] <= 0.05).tolist() == [True, False, False, False]


def test_wisconsin_breaks_a_verma_constraint():
    result = check(VERMA, WISCONSIN)
    assert result.refuted and result.constraints()["kind"].tolist() == ["verma", "independence"]
    assert first(result)["statement"] == "Y is independent of X once M is set"
    other = check("X -> E -> M; X -> Y; E <-> Y", WISCONSIN)
    assert not other.refuted and other.misfit == pytest.approx(2.79, abs=0.005)
    assert other.p_value == pytest.approx(chi2.sf(2 * other.misfit, 6), abs=0.02)


def test_valid_instruments_stand():
    result = check(INSTRUMENT, VITAMIN_A)
    assert (result.refuted, result.misfit, result.p_value) == (False, 0, 1)
    assert first(result)["value"] == pytest.approx(11514 / 11588 + 34 / 12094)
    assert not check(INSTRUMENT, VITAMIN_A, assume="X(Z=0) = 0").refuted


def test_the_instrument_stands_on_card_with_its_covariates(shared_data):
    graph = INSTRUMENT + "; {black south smsa} -> {Z X Y}; black -> {south smsa}; south -> smsa"
    assert not check(graph, pd.read_csv(shared_data / "tables" / "card.csv")).refuted


def test_monotonicity_is_refuted_where_the_graph_alone_stands():
    assert check(INSTRUMENT, MELEADY).misfit == 0
    result = check(INSTRUMENT, MELEADY, assume=["X(Z=1) >= X(Z=0)", "X(Z=2) >= X(Z=1)"])
    assert result.refuted and result.misfit == pytest.approx(6.44, abs=0.005)
    assert first(result)["statement"].startswith("P(X=1, Y=0 | Z=0) - P(X=1, Y=0 | Z=1) <= 0")
    assert first(result)["value"] == pytest.approx(47 / 701 - 17 / 621)


def test_an_assumption_that_rules_out_a_cell_is_refuted():
    result = check(INSTRUMENT, VITAMIN_A, assume="X(Z=1) = 0")
    assert (result.refuted, result.p_value, result.misfit) == (True, 0, np.inf)
    assert first(result)["statement"].startswith("P(X=1, Y=1 | Z=1) <= 0")


def test_an_assumption_of_no_effect_misfits_as_a_missing_arrow_does():
    assumed, drawn_so = check("Z -> Y", VITAMIN_A, assume="Y(Z=1) = Y(Z=0)"), check("Z; Y", VITAMIN_A)
    assert assumed.misfit == pytest.approx(drawn_so.misfit)
    assert assumed.refuted and first(assumed)["value"] > first(assumed)["bound"]


def test_an_inequality_beyond_pearls_is_found():
    """Bonet's, which needs a third level of the instrument."""
    counts = np.reshape([0, 500, 500, 0, 0, 500, 0, 500, 500, 0, 500, 0], (3, 2, 2)) + 10
    result = check(INSTRUMENT, data := frame("ZXY", counts))
    rows = result.constraints()
    assert result.refuted and (rows["value"] > rows["bound"]).tolist() == [True, False, False]
    assert first(result)["value"] == pytest.approx(evaluated(first(result)["statement"], data))


def test_three_equal_bits_break_finners_inequality():
    result = check(TRIANGLE, cells("ABC", [100, 0, 0, 0, 0, 0, 0, 100]))
    assert result.refuted and first(result)["value"] == pytest.approx(2**0.5)


def test_a_dependence_that_no_pair_shows_is_named():
    result = check("A; B; C", cells("ABC", [50, 0, 0, 50, 0, 50, 50, 0]))
    assert result.misfit == pytest.approx(200 * np.log(2))
    assert first(result)["statement"] == "C is independent of A and B jointly"


def test_a_copy_of_many_levels_is_seen_in_few_rows():
    column = np.random.default_rng(0).integers(80, size=200)
    assert ap.check("A; B", pd.DataFrame({"A": column, "B": column})).p_value < 1e-10


def test_an_invalid_instrument_is_found_in_strata_too_small_to_test():
    rng, names = np.random.default_rng(0), [f"C{number}" for number in range(8)]
    data = pd.DataFrame(rng.integers(2, size=(600, 9)), columns=[*names, "Z"])
    data = data.assign(X=rng.random(600) < 0.2, Y=data["Z"] ^ (rng.random(600) < 0.15))
    result = ap.check(INSTRUMENT + "".join(f"; {name} -> {{Z X Y}}" for name in names), data)
    violated = result.constraints().query("p_value < 0.05")["statement"]
    assert result.refuted and violated.str.contains("on average within the strata of C0, C1").any()
    assert first(result)["statement"].endswith("on average over the covariates")
    assert "under 3 rows a cell" in result.left_out[0]


def test_a_verma_constraint_is_left_out_where_the_data_cannot_show_it():
    with pytest.warns(ap.InputWarning, match="nothing could be tested"):
        result = check(VERMA, WISCONSIN.assign(M=WISCONSIN["E"]))
    assert not result.refuted and "combinations that never occur" in result.left_out[0]
    assert "only partly tested" in repr(result)


def test_experiments_tell_a_cause_from_a_confounder():
    seen = cells("XY", [400, 100, 100, 400]).assign(set="")
    for done, standing in (([400, 100, 100, 400], "X -> Y"), ([250] * 4, "X <-> Y")):
        data = pd.concat([seen, cells("XY", done).assign(set="X")])
        for graph in ("X -> Y", "X <-> Y"):
            assert check(graph, data, intervened="set").refuted == (graph != standing)
    assert first(check("X -> Y", data, intervened="set"))["statement"].endswith("in every regime")
    data = pd.concat([seen, cells("XY", [100, 400, 250, 250]).assign(set="X")])
    row = first(check("X -> Y; X <-> Y", data, intervened="set"))
    assert sorted(row["statement"].removesuffix(" <= 1").split(" + ")) == ["P(X=0, Y=0)", "P(Y=1 | do(X=0))"]
    assert row["value"] == pytest.approx(1.2)


def test_incomplete_rows_count():
    result = check("V1; V2", CRIME, missing="model")
    assert result.refuted and 2 * result.misfit == pytest.approx(25.382, abs=0.001)
    assert (result.n, result.incomplete) == (641, 80)
    assert check("V1 -> V2", CRIME, missing="model").misfit == 0


def test_gaps_that_depend_on_a_collider_refute_no_independence():
    whole = cells("ABC", [1800, 200, 200, 1800, 200, 1800, 200, 1800])
    lost = whole["count"] * (whole["C"] * 0.9)
    data = pd.concat([whole.assign(count=whole["count"] - lost), whole.assign(count=lost, A=None)])
    assert check("{A B} -> C", data, missing="model").misfit == pytest.approx(0, abs=1e-4)
    with pytest.warns(ap.InputWarning, match="dropped"):
        assert check("{A B} -> C", data, missing="drop").refuted


def test_a_cell_that_its_gaps_have_emptied_refutes_nothing():
    """A true chain. Where its ends agree, one row in ten is complete, so that two rare cells expect a row each."""
    complete = cells("ABC", [32, 40, 0, 40, 40, 0, 40, 32])
    gaps = pd.DataFrame({"A": [0, 1], "B": None, "C": [0, 1], "count": 298})
    result = check("A -> B -> C", pd.concat([complete, gaps]), missing="model")
    assert result.p_value > 0.1 and not result.left_out
    assert check("A -> B; C", pd.concat([complete, gaps]), missing="model").p_value < 1e-10


def test_a_sparse_table_with_gaps_is_tested_around_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(300, 9)), columns=list("ABCDEFGHY"))
    data["Y"] = data["A"].where(rng.random(300) < 0.8)
    result = ap.check("; ".join(data), data, missing="model")
    assert result.refuted and first(result)["variables"] == ("Y", "A")
    assert "most constraints on 'Y'" in result.left_out[0]


def test_too_many_gaps_are_refused_by_name():
    values = np.random.default_rng(0).choice([0, 1, np.nan], (100, 40))
    data = pd.DataFrame(values).add_prefix("V")
    with pytest.raises(ap.InputError, match=r"'V\d+'.*completions"):
        ap.check("; ".join(data), data, missing="model")


def test_weights_remove_the_designs_edge_at_any_scale():
    data = cells("XY", [500, 500, 500, 2000]).assign(w=[4, 4, 4, 1])
    assert check("X; Y", data).refuted and check("X; Y", data, weights="w").misfit == 0
    data["count"] += [60, 0, 0, 0]
    small, large = (check("X; Y", data.assign(w=data["w"] * k), weights="w") for k in (1e-3, 1e9))
    assert small.p_value == pytest.approx(large.p_value) and small.n < 3560
    assert check("X; Y", data.assign(w=7), weights="w").p_value == check("X; Y", data).p_value


def test_one_heavy_weight_refutes_nothing():
    data = pd.concat([cells("XY", [200] * 4).assign(w=1), cells("XY", [0, 0, 0, 1]).assign(w=150)])
    assert not check("X; Y", data, weights="w").refuted


def test_a_large_component_is_fitted_and_its_active_constraints_counted():
    graph, rng = ap.ADMG.parse(BELL), np.random.default_rng(0)
    result = check(graph, drawn(graph.nodes, random_model(graph, rng, (3,), 5)(), 10**6, rng))
    # The settings' independence has 4 degrees of freedom, and each outcome's from the far setting has 12.
    assert result.converged and chi2.sf(2 * result.misfit, 28) / 2 < result.p_value


def test_a_component_too_large_to_fit_is_tested_by_pearls_inequality():
    values = np.random.default_rng(0).integers(12, size=(20_000, 3))
    data = pd.DataFrame(values, columns=list("ZXY"))
    data.loc[:10_000, "Y"], data.loc[:10_000, "X"] = data["Z"], 0
    result = ap.check(INSTRUMENT, data)
    assert result.refuted and first(result)["kind"] == "inequality"
    assert not result.converged and "the best fit of X, Y" in result.left_out[0]


@pytest.mark.parametrize("level", [0, 1, -0.1, 5, float("nan"), "0.05", None])
def test_a_level_outside_0_and_1_is_refused(level):
    with pytest.raises(ap.InputError, match="level must be a number between 0 and 1"):
        check(INSTRUMENT, VITAMIN_A, level=level)


def test_the_level_decides_only_the_verdict():
    usual, strict = check("Z; Y", VITAMIN_A), check("Z; Y", VITAMIN_A, level=0.001)
    assert (usual.refuted, strict.refuted, usual.p_value) == (True, False, strict.p_value)


def test_a_check_out_of_time_is_flagged():
    with pytest.warns(ap.ConvergenceWarning, match="max_time"):
        result = check(BELL, BELL_MUNICH, max_time=1e-9)
    assert not result.converged and result.misfit < 26.56 and "misfit at least" in repr(result)


def test_a_check_reloads_equal(tmp_path):
    for result in (a_check(), check(INSTRUMENT, VITAMIN_A, assume="X(Z=1) = 0")):
        ap.save(result, tmp_path / "check.json")
        loaded = ap.load(tmp_path / "check.json")
        assert vars(loaded) | {"_data": 0} == vars(result) | {"_data": 0} and repr(loaded) == repr(result)


def test_names_stay_text_in_html_and_plots():
    result = a_check()
    assert "<$y$>" not in result._repr_html_() and "&lt;$y$&gt;" in result._repr_html_()
    ax = ap.plots.constraints(result, top=2)
    ax.figure.canvas.draw()
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())
    drawn_values = [
        x for dots in ax.collections if "value" in dots.get_label() for x, _ in dots.get_offsets()
    ]
    assert drawn_values == result.constraints()["value"][:2].tolist()
    assert ap.plots.constraints(check("Z -> X", VITAMIN_A)).texts[0].get_text() == "no constraint to show"


def test_the_command_prints_text_and_json(tmp_path, capsys):
    CORONARY.to_csv(path := tmp_path / "coronary.csv", index=False)
    command = ["check", str(path), "--counts", "count", "--graph", WORK, "--level", "0.01"]
    main(command)
    assert "refuted at level 0.01" in (text := capsys.readouterr().out) and "1.304736" in text
    main([*command, "--json"])
    values = json.loads(capsys.readouterr().out)
    assert values["refuted"] is True and values["misfit"] == pytest.approx(82.64, abs=0.005)
    assert values["constraints"][0]["variables"] == ["Family", "M. Work", "P. Work"]
