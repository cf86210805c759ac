"""The interval under clusters, strata and weights, against the linearised variance written out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

import admg2pymc as ap

AVERAGE = {"treatment": "X", "outcome": "Y", "random_seed": 0}


def villages():
    rng, village = np.random.default_rng(0), np.repeat(np.arange(40), 50)
    region, x = village // 10, village % 2
    chance = 0.2 + 0.1 * x + 0.1 * region + rng.uniform(-0.15, 0.15, 40)[village]
    return pd.DataFrame({"village": village, "region": region, "X": x, "Y": 1 * (rng.random(2000) < chance)})


@pytest.mark.parametrize("strata", [None, "region"])
@pytest.mark.parametrize("support", [None, {"Y": (0, 1)}], ids=["counted", "by rows"])
def test_clusters_and_strata_set_the_error(strata, support):
    rows = villages()
    residuals = (rows["Y"] - rows.groupby("X")["Y"].transform("mean")) * (2 * rows["X"] - 1) / 1000
    totals = residuals.groupby(rows["village"]).sum().to_numpy().reshape(4 if strata else 1, -1)
    error = np.sqrt(totals.var(axis=1, ddof=1).sum() * totals.shape[1])
    result = ap.effect("X -> Y", rows, **AVERAGE, clusters="village", strata=strata, support=support)
    assert result.standard_error == pytest.approx(error, rel=0.04) and result.idata is None
    assert np.ptp(result.interval) == pytest.approx(2 * t.ppf(0.975, 40 - len(totals)) * error, rel=0.04)


def test_an_oversampled_group_keeps_its_precision():
    rng, group = np.random.default_rng(1), np.repeat([0, 1], [500, 2000])
    rows = pd.DataFrame({"G": group, "X": rng.integers(2, size=2500), "Y": rng.integers(2, size=2500)})
    query, keywords = "E(Y(X=1) | G = 1) - E(Y(X=0) | G = 1)", {"posterior": False, "random_seed": 0}
    weighted = ap.effect(
        "G -> Y; X -> Y", rows.assign(w=np.where(group, 1, 40)), query, weights="w", **keywords
    )
    alone = ap.effect("X -> Y", rows[group == 1], **AVERAGE, posterior=False)
    assert weighted.interval == pytest.approx(alone.interval, abs=0.003)


def test_copies_of_a_row_in_one_cluster_add_nothing_with_several_causes():
    graph = "X -> M -> Y; X <-> M; M <-> Y"
    rows = ap.simulate(graph, 400, prior=ap.LatentClass(4), random_seed=2).assign(unit=np.arange(400))
    once = ap.effect(graph, rows, **AVERAGE, posterior=False)
    copied = ap.effect(graph, pd.concat([rows] * 9), **AVERAGE, clusters="unit")
    assert np.subtract(copied.interval, copied.bounds) == pytest.approx(
        np.subtract(once.interval, once.bounds), rel=0.3
    )


def test_too_few_clusters_are_refused():
    with pytest.raises(ValueError, match="'region' has 4 clusters"):
        ap.effect("X -> Y", villages(), **AVERAGE, clusters="region", covariates="village")
