"""Continuous variables, and the grids that stand for them.

A row that is split between its two neighbours on a grid, in the proportions that keep its value, is a noisy child of
the variable with the same mean. So the graph still holds, identified means are exact, and bounds on means are valid.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from admg2pymc.data.columns import Column, check_discrete, encode
from admg2pymc.errors import DataError
from admg2pymc.learning.covariates import numbers_in

Cut = tuple[str, float]  # an event, such as (">", 0)

_TILTS = 8


def is_continuous(column: pd.Series, n: int, encoded: Column | str | None = None) -> bool:
    """Whether a column is numeric, and has more levels than a discrete variable of n observations may."""
    try:
        check_discrete({"": encoded or encode(column, "")}, n)
    except DataError:
        return numbers_in(column) is not None
    return False


def cut_points(cuts: Collection[Cut]) -> np.ndarray:
    """Each threshold and a point just across it, so that no row is split between the sides of an event."""
    across = {">": [1], "<=": [1], "<": [-1], ">=": [-1], "=": [-1, 1], "!=": [-1, 1]}
    beside = [np.nextafter(value, side * np.inf) for how, value in cuts for side in across[how]]
    return np.unique([*(value for _, value in cuts), *beside])


def grid_for(
    values: np.ndarray, support: tuple[float, float], cuts: Collection[Cut], size: int
) -> np.ndarray:
    """About `size` points, half at quantiles and half evenly spaced, and those that the events need."""
    distinct = np.unique(seen := values[~np.isnan(values)])
    inner = np.linspace(0, 1, size // 2 + 1)[1:-1]
    quantiles = np.quantile(seen, inner, method="nearest")
    spread = [*quantiles, *np.interp(inner, [0, 1], distinct[[0, -1]])] if len(distinct) > size else distinct
    return np.unique([*support, *spread, *cut_points(cuts)])


def shares_of(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(rows, points), and 0 throughout where a value is missing.

    >>> shares_of(np.array([2.5, np.nan]), np.array([0.0, 2.0, 4.0]))
    array([[0.  , 0.75, 0.25],
           [0.  , 0.  , 0.  ]])
    """
    rows, shares = np.flatnonzero(~np.isnan(values)), np.zeros((len(values), len(grid)))
    above = np.clip(np.searchsorted(grid, values[rows]), 1, len(grid) - 1)
    shares[rows, above] = (values[rows] - grid[above - 1]) / (grid[above] - grid[above - 1])
    shares[rows, above - 1] = 1 - shares[rows, above]
    return shares


def tilted(shares: np.ndarray, grid: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The nearest shares that have these means, as far as a few Newton steps on an exponential tilt reach them."""
    for _ in range(_TILTS):
        deviations = (grid - (shares @ grid)[:, None]) / np.ptp(grid)
        spread = np.sqrt((shares * deviations**2).sum(axis=1) + 1e-12)
        step = np.clip((means - shares @ grid) / np.ptp(grid) / spread, -0.5, 0.5) / spread
        shares = shares * np.exp(np.clip(step[:, None] * deviations, -2, 2))
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def sides_of(values: np.ndarray, cuts: Collection[Cut]) -> pd.Categorical:
    """A variable of which only events are asked. Each row takes the first cut point at or above it, or the last."""
    points = cut_points(cuts)
    codes = np.minimum(np.searchsorted(points, values), len(points) - 1)
    return pd.Categorical.from_codes(np.where(np.isnan(values), -1, codes), points, ordered=True)
