"""Assumptions on the population, selected samples, mismeasured variables, and the bounds that need SCIP."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.inference.polynomial import extremes
from tests.effects.tables import AVERAGE, INSTRUMENT, NO_DEFIERS, binary, bounded
from tests.oracles.structural import random_model

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
CASE_CONTROL = "X -> Y -> S; S [selected]"
MISMEASURED = "X -> Y -> T; Y [latent, levels=2]"
DEFIERS = "P(X(Z=1) < X(Z=0))"
MELEADY = binary("XY", [701, 597, 82, 114])  # Meleady et al. (2003)
DEFIED = binary("ZXY", [100, 100, 250, 50, 100, 100, 50, 250])  # P(X=1, Y=0 | Z) falls by 0.4
DROPOUT = pd.concat(
    [binary("XY", [124, 84, 66, 75]).assign(S=1), pd.DataFrame({"S": [0], "count": [151]})], ignore_index=True
)


def near(*values):
    return pytest.approx(values, abs=1e-3)


def with_interval(graph, table, query=AVERAGE, **options):
    return ap.effect(graph, table, query, counts="count", posterior=False, **options)


def test_a_known_prevalence_identifies_the_effect_in_a_case_control_study():
    effect = ap.effect(CASE_CONTROL, MELEADY, AVERAGE, assume="P(Y = 1) = 0.065", counts="count")
    assert effect.bounds == near(0.0350, 0.0350) and effect.identified and effect.sharp
    assert effect.interval[0] < effect.estimate < effect.interval[1]
    assert effect.idata is None and "no posterior" in repr(effect)


def test_without_a_prevalence_the_odds_ratio_bounds_the_effect():
    root = np.sqrt(701 * 114 / (597 * 82))
    effect = bounded(CASE_CONTROL, MELEADY)
    assert effect.bounds == near(0, (root - 1) / (root + 1)) and effect.sharp and not effect.identified


def test_an_odds_ratio_that_may_be_under_one_leaves_the_sign_open():
    effect = with_interval(CASE_CONTROL, binary("XY", [50, 45, 45, 50]))
    assert effect.bounds[0] == pytest.approx(0, abs=1e-4) and effect.interval[0] < -0.08


def test_selection_that_rises_with_the_outcome_caps_the_prevalence():
    effect = bounded(CASE_CONTROL, MELEADY, "P(Y = 1)", assume="S(Y=1) >= S(Y=0)")
    assert effect.bounds == near(0, 711 / 1494) and effect.sharp


@pytest.mark.parametrize(("more", "bounds"), [("", (0.114, 0.129)), ("; X <-> Y", (-0.460, 0.595))])
def test_dropout_by_the_outcome_has_sharp_bounds(more, bounds):
    effect = bounded(f"X -> Y -> S{more}", DROPOUT, missing="model")
    assert effect.bounds == near(*bounds) and effect.sharp


def test_a_test_of_known_accuracy_gives_rogan_and_gladens_estimate():
    known = ["P(T = 1 | Y = 1) = 0.9", "P(T(Y=0) = 0) = 0.8"]
    effect = bounded(MISMEASURED, binary("XT", [120, 80, 90, 110]), assume=known)
    assert effect.bounds == near(0.15 / 0.7, 0.15 / 0.7) and effect.identified


def test_monotone_selection_into_treatment_gives_manski_and_peppers_bound():
    assume = [f"E(Y(X={x}) | X = 1) >= E(Y(X={x}) | X = 0)" for x in (0, 1)]
    effect = bounded("X -> Y; X <-> Y", binary("XY", [30, 10, 20, 40]), assume=assume)
    assert effect.bounds == near(-0.3, 40 / 60 - 10 / 40) and effect.sharp


def test_a_share_of_none_is_the_assumption_on_units():
    table = binary("ZXY", [200, 150, 50, 100, 100, 100, 100, 200])
    units, share = (with_interval(INSTRUMENT, table, assume=text) for text in (NO_DEFIERS, f"{DEFIERS} <= 0"))
    assert (*share.bounds, *share.interval) == near(*units.bounds, *units.interval)


@settings(max_examples=4)
@given(SEEDS, st.sampled_from(["X -> Y -> S", "X -> Y; {X Y} -> S", "X -> Y -> S; X <-> Y"]))
def test_the_true_value_is_inside_the_bounds_under_selection(rng, graph):
    model = random_model(graph, rng)
    table = model.table().query("S == 1").drop(columns="S")
    assume = f"P(S = 1) >= {0.8 * model.value('P(S = 1)')}"
    effect = bounded(f"{graph}; S [selected]", table, assume=assume)
    assert effect.bounds[0] - 1e-6 <= model.value(AVERAGE) <= effect.bounds[1] + 1e-6
    assert np.ptp(effect.bounds) < 1.9


@settings(max_examples=4)
@given(SEEDS, st.sampled_from(["X -> Y -> T", "X -> Y -> T; X <-> Y", "X -> Y; X -> T; Y -> T"]))
def test_the_true_value_is_inside_the_bounds_under_mismeasurement(rng, graph):
    model = random_model(graph, rng)
    assume = f"P(T != Y) <= {model.value('P(T != Y)')}"
    effect = bounded(f"{graph}; Y [latent, levels=2]", model.table().drop(columns="Y"), assume=assume)
    assert effect.bounds[0] - 1e-6 <= model.value(AVERAGE) <= effect.bounds[1] + 1e-6


def test_the_fewest_assumptions_that_contradict_each_other_are_named():
    assume = ["P(Y = 1) <= 0.9", f"{DEFIERS} >= 0.1", "P(X = 1) >= 0.1", NO_DEFIERS]
    with pytest.raises(ap.InputError, match="contradict each other") as refusal:
        bounded(INSTRUMENT, DEFIED, assume=assume)
    assert [text in str(refusal.value) for text in assume] == [False, True, False, True]
    with pytest.raises(ap.InputError, match=r"'P\(Y = 1\) >= 2' would contradict itself"):
        bounded(INSTRUMENT, DEFIED, assume=["P(X = 1) <= 0.9", "P(Y = 1) >= 2"])


@pytest.mark.parametrize(
    ("assume", "remedy"), [(f"{DEFIERS} <= 0.02", "to 0.4000"), (NO_DEFIERS, "least 0.4000")]
)
def test_an_assumption_that_the_table_contradicts_is_refuted_with_what_would_fit(assume, remedy):
    with pytest.warns(ap.InputWarning, match=remedy):
        assert bounded(INSTRUMENT, DEFIED, assume=assume).refuted


def test_check_tests_an_assumption_on_the_population():
    wrong, near_enough = (
        ap.check(INSTRUMENT, DEFIED, assume=f"{DEFIERS} <= {x}", counts="count") for x in (0.3, 0.39)
    )
    assert wrong.refuted and not near_enough.refuted and 0 < near_enough.misfit < wrong.misfit
    assert wrong.constraints().loc[0, ["kind", "value"]].tolist() == ["assumption", pytest.approx(0.1)]


def test_check_tests_the_independences_that_survive_selection():
    collider = binary("AB", [400, 100, 100, 400])
    with pytest.warns(ap.InputWarning, match="nothing could be tested"):
        assert not ap.check("{A B} -> S; S [selected]", collider, counts="count").refuted
    found = ap.check("A -> S; B; S [selected]", collider, counts="count")
    assert found.refuted and found.constraints()["statement"][0] == "A is independent of B"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounded(CASE_CONTROL, binary("XYS", range(1, 9))), "its column has several values"),
        (lambda: bounded(CASE_CONTROL, MELEADY, prior=ap.LatentClass()), "no posterior"),
        (lambda: bounded(CASE_CONTROL, MELEADY.assign(age=range(4)), covariates=["age"]), "selection node"),
        (lambda: bounded(INSTRUMENT, DEFIED, assume=f"{DEFIERS} < 0.1"), "expected one of = <= >="),
        (
            lambda: ap.score(INSTRUMENT, DEFIED, assume=f"{DEFIERS} <= 0.1", counts="count"),
            "on the population",
        ),
        (lambda: ap.check(MISMEASURED, binary("XT", [1, 2, 3, 4]), counts="count"), "'Y' is a latent"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ap.InputError, match=message):
        call()


def test_a_stop_inside_scip_keeps_its_proven_bound(monkeypatch):
    model = random_model(graph := "Z -> X -> Y; Z <-> X; Z <-> Y", np.random.default_rng(0))
    branch_and_bound = extremes.branch_and_bound

    def interrupted(*arguments):
        for done, progress in enumerate(branch_and_bound(*arguments)):
            if done == 3:
                raise KeyboardInterrupt
            yield progress

    monkeypatch.setattr(extremes, "branch_and_bound", interrupted)
    with pytest.warns(ap.ConvergenceWarning, match="Ctrl-C"):
        effect = bounded(graph, model.table())
    assert effect.inner[1] + 1e-4 < effect.bounds[1] < 0.42  # one merged cause gives 0.48
