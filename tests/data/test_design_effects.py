import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from admg2pymc.data.design_effects import DesignEffect, interaction_effect, sum_effect
from admg2pymc.data.frames import tabulate


def villages(seed, number=24, size=30):
    rng, village = np.random.default_rng(seed), np.repeat(np.arange(number), size)
    rows = {name: 1 * (rng.normal(size=number)[village] + rng.normal(size=len(village)) > 0) for name in "XY"}
    return pd.DataFrame(rows).assign(village=village, region=village % 3)


def of_pair(table):
    return interaction_effect(table, [table.column("X"), table.column("Y")], table.groups(()))[0]


@pytest.mark.parametrize("strata", [None, "region"])
def test_an_association_has_the_design_effect_of_its_covariance(strata):
    rows = villages(0)
    products = (rows["X"] - rows["X"].mean()) * (rows["Y"] - rows["Y"].mean())
    totals = products.groupby([rows["region"] * bool(strata), rows["village"]]).sum().groupby(level=0)
    fitted_means = (1 - 1 / len(rows)) / (1 - 1 / 24)
    effect = of_pair(tabulate(rows, ["X", "Y"], clusters="village", strata=strata))
    assert effect.mean == pytest.approx(
        (totals.var() * totals.size()).sum() / (products**2).sum() * fitted_means
    )
    assert effect.freedom == (21 if strata else 23)


@given(st.integers(0, 1000), st.integers(2, 9))
@settings(max_examples=10, deadline=None, derandomize=True)
def test_copies_of_a_row_multiply_the_design_effect(seed, copies):
    rows = villages(seed, 200, 1).assign(count=copies)
    table = tabulate(rows, ["X", "Y"], "count", clusters="village")
    assert of_pair(table).mean == pytest.approx(copies, rel=0.05)
    assert sum_effect(table, table.column("Y") * 1.0, table.column("X")).mean == pytest.approx(
        copies, rel=0.03
    )


def test_a_heavy_stratum_is_one_direction_with_its_own_weight():
    rng, s = np.random.default_rng(0), np.repeat([0, 1], [4500, 50])
    rows = pd.DataFrame({"S": s, "X": rng.integers(2, size=len(s)), "Y": rng.integers(2, size=len(s))})
    table = tabulate(rows.assign(w=1 + 9 * s), ["S", "X", "Y"], weights="w")
    effect, df = interaction_effect(table, [table.column("X"), table.column("Y")], table.column("S"))
    weights = np.array([1, 10]) * 5000 / 9500
    assert df == 2 and effect.mean == pytest.approx(weights.mean(), rel=0.05)
    assert effect.at_worst().mean == pytest.approx(weights @ weights / weights.sum(), rel=0.02)


def test_a_statistic_is_referred_to_f():
    effect = DesignEffect(mean=3, evenness=0.5, freedom=20)
    assert stats.chi2.sf(effect.deflated(50, 4), 4) == pytest.approx(stats.f.sf(50 / 3 / 4, 2, 20))
    assert effect.deflated(effect.inflation(4, 0.01) * stats.chi2.isf(0.01, 4), 4) == pytest.approx(13.2767)


def test_strata_alone_and_clusters_of_one_row_are_not_clusters():
    rows = villages(0).assign(person=range(720))
    assert not tabulate(rows, ["X"], strata="region").is_clustered
    assert not tabulate(rows, ["X"], clusters="person").is_clustered
    assert tabulate(rows.assign(X=rows["village"] % 2), ["X"], clusters="village").is_clustered
