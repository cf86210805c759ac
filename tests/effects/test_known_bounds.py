"""Bounds that are published, or follow from a formula."""

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from tests.effects.tables import AVERAGE, COMPLIERS, INSTRUMENT, NO_DEFIERS, VITAMIN_A, binary, bounded


def close(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("query", "assume", "bounds", "identified"),
    [
        (AVERAGE, None, (-0.194623, 0.005394), False),
        (COMPLIERS, NO_DEFIERS, (0.003228, 0.003228), True),
        ("P(Y(X=1) = 1, Y(X=0) = 0)", None, (0.002582, 0.006386), False),
        ("E(Y(X=1) | X = 1) - E(Y(X=0) | X = 1)", "X(Z=0) = 0", (0.003228, 0.003228), True),
        ("E(Y(X=1) | X = 1) - E(Y(X=0) | X = 1)", None, (0.003228, 0.003228), False),
    ],
)
def test_vitamin_a(query, assume, bounds, identified):
    effect = bounded(INSTRUMENT, VITAMIN_A, query, assume=assume)
    assert (effect.bounds, effect.inner) == (close(bounds), close(bounds))
    assert effect.sharp and effect.identified == identified


@pytest.mark.parametrize(
    ("file", "bounds"), [("iv_meleady.csv", (-0.310064, 0.462177)), ("card.csv", (-0.290890, 0.545543))]
)
def test_published_instruments(shared_data, file, bounds):
    table = pd.read_csv(shared_data / "tables" / file)
    effect = ap.effect(INSTRUMENT, table, treatment="X", outcome="Y", counts="count", draws=0)
    assert effect.bounds == close(bounds) and effect.sharp


def test_strata_are_averaged_and_an_arm_that_one_lacks_stays_free(shared_data):
    """Five people have black = 1 and south = smsa = 0, and all have Z = 1. Their bounds are Manski's."""
    table = pd.read_csv(shared_data / "tables" / "card.csv").astype(dict.fromkeys("ZXY", "category"))
    strata = table.groupby(["black", "south", "smsa"])
    each = {key: bounded(INSTRUMENT, own).bounds for key, own in strata}
    assert each[1, 0, 0] == close((-0.8, 0.2))
    effect = bounded(
        f"{INSTRUMENT}; {{black south smsa}} -> {{Z X Y}}; black -> {{south smsa}}; south -> smsa", table
    )
    assert effect.bounds == close(tuple(np.average(list(each.values()), 0, strata["count"].sum())))
    assert effect.bounds == close((-0.359373, 0.547287)) and effect.sharp


def test_an_experiment_and_a_survey_bound_the_probabilities_of_causation():
    """Tian and Pearl (2000)."""
    table = pd.concat(
        [binary("XY", [986, 14, 984, 16]).assign(set="X"), binary("XY", [972, 28, 998, 2]).assign(set="")]
    )
    necessity, both, average = (
        bounded("X -> Y; X <-> Y", table, query, intervened="set")
        for query in ("P(Y(X=0) = 0 | X = 1, Y = 1)", "P(Y(X=1) = 1, Y(X=0) = 0)", AVERAGE)
    )
    assert necessity.bounds == close((1, 1)) and not necessity.identified
    assert both.bounds == close((0.002, 0.016))
    assert average.bounds == close((0.002, 0.002)) and average.identified


def test_an_answer_that_may_be_missing_for_any_reason_has_manskis_bounds():
    """Kadane (1985)."""
    table = pd.DataFrame(
        {"V1": ["no", "yes", None], "answered": [True, True, False], "count": [480, 123, 153]}
    )
    effect = bounded("V1 -> answered; V1 <-> answered", table, "P(V1 = yes)", missing="model")
    assert effect.bounds == close((0.162698, 0.365079))
    assert effect.sharp and not effect.identified


@pytest.mark.parametrize("graph", ["X -> Y", "Y -> X", "X <-> Y"])
def test_an_answer_that_is_missing_at_random_is_reweighted(graph):
    table = pd.DataFrame({"X": [0, 0, 0, 1, 1, 1], "Y": [0, 1, None] * 2, "count": [90, 10, 100, 40, 160, 0]})
    effect = bounded(graph, table, "P(Y = 1)", missing="model")
    assert effect.bounds == close((0.45, 0.45)) and effect.identified and effect.sharp


def test_weights_count_as_shares_and_their_scale_does_not():
    table = binary("XY", [10, 10, 10, 10]).assign(w=[3.0, 1, 1, 3])
    for scale in (1, 1000):
        assert bounded("X -> Y", table.assign(w=scale * table.w), weights="w").bounds == close((0.5, 0.5))


def test_private_noise_leaves_a_counterfactual_open():
    """X -> M -> Y: the chance of benefit is P(M rises) P(Y rises) + P(M falls) P(Y falls)."""
    cells = [
        (m if b else 1 - m) * (y if c else 1 - y)
        for m in (0.2, 0.7)
        for b, y in enumerate((0.3, 0.6))
        for c in (0, 1)
    ]
    effect = bounded(
        "X -> M -> Y", binary("XMY", np.rint(1000 * np.array(cells))), "P(Y(X=1) = 1, Y(X=0) = 0)"
    )
    assert effect.bounds == close((0.5 * 0.3, 0.7 * 0.6 + 0.2 * 0.3))
    assert effect.sharp and not effect.identified


def test_a_stratum_with_no_treated_unit_widens_the_bounds_of_an_identified_effect():
    effect = bounded("C -> {X Y}; X -> Y", binary("CXY", [30, 10, 10, 30, 15, 5, 0, 0]))
    assert effect.bounds == close((0.8 * 0.5 - 0.2 * 0.25, 0.8 * 0.5 + 0.2 * 0.75))
    assert effect.identified and effect.sharp and "not on this table" in repr(effect)


def test_a_risk_ratio_whose_denominator_can_vanish_has_no_upper_bound():
    effect = bounded("X -> Y; X <-> Y", binary("XY", [50, 0, 30, 20]), "P(Y(X=1) = 1) / P(Y(X=0) = 1)")
    assert effect.bounds == (close(0.4), np.inf) and effect.sharp


def test_levels_keep_their_own_values():
    table = binary("XY", [30, 10, 10, 30]).replace({"X": {0: "low dose", 1: "top"}, "Y": {0: -5, 1: 15}})
    effect = ap.effect(
        "X -> Y", table, treatment="X", outcome="Y", control="low dose", counts="count", draws=0
    )
    assert effect.query == 'E(Y(X=top)) - E(Y(X="low dose"))' and effect.bounds == close((10, 10))
