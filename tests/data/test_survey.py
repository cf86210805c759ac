import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.data.frames import tabulate

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "X": RNG.integers(2, size=300),
        "Y": RNG.integers(3, size=300),
        "village": RNG.integers(6, size=300),
        "region": RNG.choice(["north", "south"], 300),
        "w": RNG.uniform(1, 4, 300),
        "age": RNG.normal(size=300),
    },
    index=np.arange(300) + 1000,
)


def variance_of_the_mean(rows, clusters, strata):
    """By the textbook's linearisation."""
    residual = rows["w"] * (rows["Y"] - np.average(rows["Y"], weights=rows["w"])) / rows["w"].sum()
    totals = residual.groupby(
        [rows[strata] if strata else 0 * rows["X"], rows[clusters] if clusters else rows.index]
    ).sum()
    return (totals.groupby(level=0).var() * totals.groupby(level=0).size()).sum()


def from_cells(table):
    values = table.column("Y")[:, None]
    return table.covariance((values - table.counts @ values / table.n) / table.n).item()


@pytest.mark.parametrize(
    ("clusters", "strata"), [("village", None), (None, "region"), ("village", "region"), (None, None)]
)
def test_cells_margins_and_rows_give_the_variance_of_a_mean(clusters, strata):
    table = tabulate(ROWS, ["X", "Y"], weights="w", clusters=clusters, strata=strata, keep=["age"])
    expected = pytest.approx(
        variance_of_the_mean(ROWS, clusters, strata), rel=1e-5 if clusters or strata else 0.005
    )
    assert from_cells(table) == expected
    assert from_cells(table.margin(["Y"])) == expected
    assert from_cells(table.scaled(np.full(len(table.counts), 3.0)).select(np.arange(6)[::-1])) == expected
    values = table.column("Y")[table.rows.cell, None]
    assert table.rows.covariance((values - table.rows.counts @ values / table.n) / table.n).item() == expected
    assert table.rows.columns.equals(ROWS[["age"]]) and table.margin(["Y"]).rows is None


@pytest.mark.parametrize("design", [{"strata": "region"}, {"clusters": "village"}])
def test_counted_rows_have_the_variance_of_the_rows(design):
    counted = ROWS[["Y", "village", "region"]].value_counts().reset_index()
    assert from_cells(tabulate(counted, ["Y"], "count", **design)) == pytest.approx(
        from_cells(tabulate(ROWS, ["Y"], **design))
    )


@pytest.mark.parametrize(
    ("changes", "design", "message"),
    [
        ({}, {"clusters": "region"}, "'region' has 2 clusters"),
        ({"region": ["lone"] + ["rest"] * 299}, {"strata": "region"}, "'lone' of 'region' has one row"),
        ({"village": [None, *range(299)]}, {"clusters": "village"}, "'village' is missing in row 1000"),
    ],
)
def test_a_design_that_shows_no_spread_is_refused(changes, design, message):
    with pytest.raises(ap.InputError, match=message):
        tabulate(ROWS.assign(**changes), ["Y"], **design)
