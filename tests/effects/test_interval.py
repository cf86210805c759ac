"""The interval, against those of the textbook. examples/studies/effect_coverage.py measures its coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, chi2

from examples.studies.effect_coverage import ranges_of
from tests.effects.tables import AVERAGE, COMPLIERS, INSTRUMENT, NO_DEFIERS, VITAMIN_A, binary
from tests.oracles.structural import random_model


def margins(graph, table, query=AVERAGE, **options):
    ranges = ranges_of(graph, table, query, **options)
    return np.subtract(ranges.interval, ranges.bounds) * [-1, 1]


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
@pytest.mark.parametrize("events", [3, 40, 197])
def test_a_proportion_gets_the_likelihood_ratio_interval(events, level):
    def excess(p):
        return 2 * (binom.logpmf(events, 200, events / 200) - binom.logpmf(events, 200, p)) - chi2.ppf(
            level, 1
        )

    exact = np.abs(np.array([brentq(excess, events / 200, end) for end in (1e-9, 1 - 1e-9)]) - events / 200)
    ratio = margins("Y", binary("Y", [200 - events, events]), "P(Y = 1)", level=level) / exact
    assert (ratio >= 1).all() and (ratio < 1.06).all()


def test_an_event_that_was_never_seen_gets_the_exact_limit():
    table = binary("Y", [1000, 0]).astype({"Y": "category"})
    assert ranges_of("Y", table, "P(Y = 1)").interval == pytest.approx((0, 1 - 0.025**0.001), rel=0.02)


def test_the_effect_on_compliers_gets_walds_interval():
    rows = VITAMIN_A.loc[VITAMIN_A.index.repeat(VITAMIN_A["count"])]
    residual = (rows.Y - 0.003228 * rows.X).groupby(rows.Z)
    error = np.sqrt((residual.var() / residual.size()).sum()) / rows.X[rows.Z == 1].mean()
    assert margins(INSTRUMENT, VITAMIN_A, COMPLIERS, assume=NO_DEFIERS) == pytest.approx(
        [1.96 * error] * 2, rel=0.05
    )


def test_many_small_strata_show_their_whole_spread():
    """Two treated and two controls in each, and Neyman's variance."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"C": np.repeat(np.arange(60), 4), "X": [0, 0, 1, 1] * 60, "Y": rng.integers(2, size=240)}
    )
    assert margins("C -> {X Y}; X -> Y", rows.assign(count=1)).min() > 1.96 * np.sqrt(0.25 / 120 * 2)


def test_terms_that_tie_widen_the_interval():
    """An instrument that does nothing gives Manski's bounds, but from the best of several estimates of them."""
    counts = [3000, 2000, 1000, 4000]
    alone, useless = (
        margins("X -> Y; X <-> Y", binary("XY", counts)),
        margins(INSTRUMENT, binary("ZXY", counts * 2)),
    )
    assert (useless > alone).all()  # though it has twice the rows


def test_the_margin_shrinks_with_the_root_of_n():
    model = random_model(INSTRUMENT, np.random.default_rng(3))
    small, large = (margins(INSTRUMENT, model.table(n)) for n in (10**7, 10**11))
    assert small / large == pytest.approx([100, 100], rel=0.05)


def test_several_causes_get_the_usual_interval_of_an_identified_effect():
    """Nothing confounds X and Y here, so the effect is a difference of two proportions."""
    graph = "X -> Y; X <-> M; M <-> Y"
    table = random_model(graph, np.random.default_rng(0)).table(5000)
    arms = table.groupby(["X", "Y"], observed=False)["count"].sum().unstack()
    error = np.sqrt((arms[0] * arms[1] / (arms[0] + arms[1]) ** 3).sum())
    assert margins(graph, table) == pytest.approx([1.96 * error] * 2, rel=0.1)


def test_several_causes_allow_for_an_event_that_was_never_seen():
    table = binary("XMY", [200, 0, 300, 0, 250, 0, 250, 0]).astype({"Y": "category"})
    assert ranges_of("X -> Y; X <-> M; M <-> Y", table, "P(Y(X=1) = 1)").interval[1] > 3 / 500


def test_a_weak_instrument_says_nothing_of_the_compliers():
    table = binary("ZXY", [25, 25, 25, 25, 24, 24, 26, 26])
    assert ranges_of(INSTRUMENT, table, COMPLIERS, assume=NO_DEFIERS).interval == pytest.approx(
        (-1, 1), abs=1e-3
    )


@pytest.mark.parametrize("graph", ["X -> Y", "X -> Y; X <-> M; M <-> Y"])
def test_weights_that_fall_on_the_outcome_get_the_sandwich_interval(graph):
    """Kish's effective n alone would give too narrow a margin."""
    table = binary("XMY", [5000, 5000, 5000, 5000, 5000, 100, 5000, 100]).assign(w=[1, 1, 1, 1, 1, 10, 1, 10])
    share, total = 2000 / 12000, 12000
    error = np.sqrt(10000 * share**2 + 200 * 100 * (1 - share) ** 2) / total
    assert margins(graph, table, "P(Y(X=1) = 1)", weights="w") == pytest.approx([1.96 * error] * 2, rel=0.1)
