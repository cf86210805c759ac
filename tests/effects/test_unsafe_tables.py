"""Tables that break their graph, and conditions that are very rare."""

import warnings

import pytest

import admg2pymc as ap
from admg2pymc.constraints.examination import Examination
from tests.effects.tables import binary, bounded, whole

PAIR = binary("XY", [400, 100, 150, 350])
TEN_IN_400_BILLION = binary("CXY", [10**11] * 4 + [4, 1, 2, 3])


def test_the_interval_of_a_refuted_graph_is_not_recommended():
    with pytest.warns(ap.InputWarning, match="check refutes"):
        assert "to report" not in " ".join(repr(whole("X; Y", PAIR)).split())


def test_the_filters_of_warnings_are_not_touched_while_checking(monkeypatch):
    """Another thread would see a change, and might make it last."""
    seen, run = [], Examination.run
    monkeypatch.setattr(Examination, "run", lambda self: (seen.append(list(warnings.filters)), run(self)))
    whole("X -> Y", PAIR.assign(w=[1, 2, 3, 4]), weights="w")
    assert seen == [warnings.filters]


def test_a_condition_too_rare_for_a_program_is_not_called_impossible():
    with pytest.raises(ap.InputError, match="too small for the linear programs"):
        bounded("C <-> Y", TEN_IN_400_BILLION, "P(Y = 1 | C = 1)")


def test_bounds_alone_are_checked_too():
    assert bounded("X -> Y", PAIR).refuted is False
    with pytest.warns(ap.InputWarning, match="check refutes"):
        effect = bounded("Z -> X -> Y; X <-> Y", binary("ZXY", [700, 100, 100, 100, 100, 700, 100, 100]))
    assert effect.refuted and "REFUTE" in repr(effect)
    assert effect.interval is None and effect.idata is None


@pytest.mark.parametrize(
    ("graph", "query", "bounds"),
    [
        ("C -> {X Y}; X -> Y", "E(Y(X=1) | C = 1)", (0.6, 0.6)),
        ("C -> {X Y}; X -> Y; X <-> Y", "E(Y(X=1) | C = 1)", (0.3, 0.8)),
        ("Y -> C", "P(Y = 1 | C = 1)", (0.4, 0.4)),
    ],
)
def test_a_condition_of_ten_rows_can_happen_among_any_number(graph, query, bounds):
    assert bounded(graph, TEN_IN_400_BILLION, query).bounds == pytest.approx(bounds)
