"""The test of a conditional independence, in tables of any sparsity.

Given the margins of each stratum, the deviance has a known mean, and Pearson's statistic a known mean and
variance. Each errs in the tail where the other does not, so the larger of their p-values stands.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc, xlogy

from admg2pymc.data.design_effects import DesignEffect, interaction_effect
from admg2pymc.data.table import CHUNK_ROWS, CountTable

_SMALL_COUNT, _TERMS = 5, 26  # below this expected count, the deviance's mean is a sum of so many terms
_DENSE = 4  # labels a cell, up to which counting them all is quicker than sorting


class Discrepancy(NamedTuple):
    """Two statistics, and their moments if the graph is true. Those of independent tests add up."""

    deviance: float = 0.0
    df: float = 0.0  # the mean of the deviance
    pearson: float = 0.0
    mean: float = 0.0
    variance: float = 0.0

    @classmethod
    def chi_squared(cls, deviance: float, df: float) -> Discrepancy:
        return cls(deviance, df, deviance, df, 2 * df)

    @classmethod
    def total(cls, parts: Iterable[Discrepancy]) -> Discrepancy:
        return cls(*map(math.fsum, zip(*parts, strict=True)))

    def deflated(self, effect: DesignEffect) -> Discrepancy:
        """As independent rows would have given it."""
        return self._replace(
            deviance=effect.deflated(self.deviance, self.df), pearson=effect.deflated(self.pearson, self.mean)
        )

    @property
    def is_informative(self) -> bool:
        """Whether the margins allow more than one value."""
        return self.variance > 1e-6

    @property
    def p_value(self) -> float:
        if not self.is_informative:
            return 1.0
        scale = self.variance / self.mean
        by_pearson = gammaincc(self.mean / scale, max(self.pearson, 0) / scale)
        return float(max(by_pearson, gammaincc(self.df / 2, max(self.deviance, 0) / 2)))

    @property
    def nats(self) -> float:
        """Chernoff's exponent of the deviance's tail, which orders p-values that are too small for a float."""
        ratio = max(self.deviance / self.df, 1) if self.df else 1
        return self.df * (ratio - 1 - math.log(ratio)) / 2


class _Crossed(NamedTuple):
    """The occupied cells of a two-way table in each stratum. Rows and columns are numbered through all the strata."""

    counts: np.ndarray  # (cells,)
    row: np.ndarray  # (cells,)
    column: np.ndarray  # (cells,)
    row_stratum: np.ndarray  # (rows,) ascending
    column_stratum: np.ndarray  # (columns,) ascending
    test: np.ndarray  # (strata,) the test that each belongs to

    @classmethod
    def of(
        cls, counts: np.ndarray, row: np.ndarray, level: np.ndarray, stratum: np.ndarray, test: np.ndarray
    ) -> _Crossed:
        """From labels for each cell, which may skip numbers. Those of the rows ascend with those of the strata."""
        row, stratum = _renumbered(row), _renumbered(stratum)
        column = _renumbered(stratum * (level.max() + 1) + level)
        return cls(
            counts, row, column, _of_each(row, stratum), _of_each(column, stratum), _of_each(stratum, test)
        )

    @property
    def stratum(self) -> np.ndarray:
        return self.row_stratum[self.row]

    def margins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The totals of the rows, of the columns and of the strata."""
        rows = np.bincount(self.row, self.counts)
        return rows, np.bincount(self.column, self.counts), np.bincount(self.row_stratum, rows)

    def expected(self) -> np.ndarray:
        rows, columns, n = self.margins()
        return rows[self.row] * (columns / n[self.column_stratum])[self.column]


def associations(
    sample: CountTable, variable: int, others: Sequence[np.ndarray], stratum: np.ndarray
) -> list[tuple[Discrepancy, float]]:
    """Between a variable and each other numbering of the cells, within strata. Their tables are stacked, for speed.

    With each comes the share of the rows that would have to move for the two to be independent.
    """
    value, strata = sample.codes[:, variable], int(stratum.max()) + 1
    levels, width = int(value.max()) + 1, max(int(other.max()) for other in others) + 1
    amounts = [sample.counts.astype(float)] + [sample.variance] * sample.is_weighted
    start = stratum * (width * levels) + value
    tables = [_summed(start + other * np.int64(levels), amounts) for other in others]
    test = np.repeat(np.arange(len(others)), [len(keys) for keys, *_ in tables])
    keys, counts, *variances = map(np.concatenate, zip(*tables, strict=True))
    row, level = np.divmod(keys + test * (strata * width * levels), levels)
    crossed = _Crossed.of(counts, row, level, row // width, test)
    # What must leave the cells that are too full is what the others, the empty ones too, lack.
    distances = np.bincount(test, np.maximum(counts - crossed.expected(), 0)) / sample.n
    if sample.is_weighted:
        counts = np.rint(counts / _design_effects(crossed, *variances)[crossed.row])
        if not (seen := counts > 0).any():
            return [(Discrepancy(), distance) for distance in distances.tolist()]
        crossed = _Crossed.of(counts[seen], row[seen], level[seen], row[seen] // width, test[seen])
    found = _discrepancies(crossed, len(others))
    for place, other in enumerate(others if sample.is_clustered else ()):
        effect, _ = interaction_effect(sample, [value, other], stratum, beyond_weights=True)
        found[place] = found[place].deflated(effect)
    return list(zip(found, distances.tolist(), strict=True))


def _summed(keys: np.ndarray, amounts: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The keys that have any of the first amount, ascending, and their totals of each."""
    if keys.max() < _DENSE * len(keys):
        names = np.arange(keys.max() + 1)
    else:
        names, keys = np.unique(keys, return_inverse=True)
    totals = [np.bincount(keys, amount) for amount in amounts]
    return tuple(each[totals[0] > 0] for each in (names, *totals))


def _renumbered(labels: np.ndarray) -> np.ndarray:
    if labels.max() < _DENSE * len(labels):
        return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    return np.unique(labels, return_inverse=True)[1]


def _of_each(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value that the cells of each group share."""
    shared = np.empty(group.max() + 1, values.dtype)
    shared[group] = values
    return shared


def _design_effects(crossed: _Crossed, variances: np.ndarray) -> np.ndarray:
    """Of each row: Kish's, or that of its shares under independence (Rao and Scott 1981) if that is larger.

    An empty cell hides its weights, which are taken to be those of its level in the rest of the stratum.
    """
    (rows, columns, n), row, column, stratum = (
        crossed.margins(),
        crossed.row,
        crossed.column,
        crossed.column_stratum,
    )
    of_levels, shares = np.bincount(column, variances) / columns, columns / n[stratum]
    influence = shares * (1 - 2 * shares + np.bincount(stratum, shares**2)[stratum] + 1e-12)
    if_empty, whole = (np.bincount(stratum, influence * each)[crossed.row_stratum] for each in (of_levels, 1))
    beyond = np.bincount(row, (variances / crossed.counts - of_levels[column]) * influence[column])
    return np.maximum(np.bincount(row, variances) / rows, (if_empty + beyond) / whole)


def _discrepancies(crossed: _Crossed, tests: int) -> list[Discrepancy]:
    varying = (np.bincount(crossed.row_stratum) > 1) & (np.bincount(crossed.column_stratum) > 1)
    if not (useful := varying[crossed.stratum]).any():
        return [Discrepancy()] * tests
    if not varying.all():
        row, column = _renumbered(crossed.row[useful]), _renumbered(crossed.column[useful])
        stratum = _renumbered(crossed.stratum[useful])
        labels = _of_each(row, stratum), _of_each(column, stratum), crossed.test[varying]
        crossed = _Crossed(crossed.counts[useful], row, column, *labels)
    counts, stratum, expected = crossed.counts, crossed.stratum, crossed.expected()
    in_empty_cells = np.maximum(np.bincount(stratum, counts - expected), 0)
    of_strata = (
        np.bincount(stratum, 2 * xlogy(counts, counts / expected)),
        _mean_deviance(crossed),
        np.bincount(stratum, (counts - expected) ** 2 / expected) + in_empty_cells,
        *_pearson_moments(crossed),
    )
    return list(map(Discrepancy, *(np.bincount(crossed.test, each, tests).tolist() for each in of_strata)))


def _pearson_moments(crossed: _Crossed) -> tuple[np.ndarray, np.ndarray]:
    """Haldane's (1940) mean and variance, in the form of Dawson (1954)."""
    rows, columns, n = crossed.margins()
    r, c = np.bincount(crossed.row_stratum), np.bincount(crossed.column_stratum)
    row_spread = (n * np.bincount(crossed.row_stratum, 1 / rows) - r**2) / np.maximum(n - 2, 1)
    column_spread = (n * np.bincount(crossed.column_stratum, 1 / columns) - c**2) / np.maximum(n - 2, 1)
    even = ((r - 1) * (n - r) / (n - 1) - row_spread) * ((c - 1) * (n - c) / (n - 1) - column_spread)
    variance = 2 * n / np.maximum(n - 3, 1) * even + n**2 / (n - 1) * row_spread * column_spread
    return (r - 1) * (c - 1) * n / (n - 1), variance


def _mean_deviance(crossed: _Crossed) -> np.ndarray:
    """Each count is hypergeometric. Rows of one stratum and one total are worked out once.

    The empty cells count too, so the rows are taken a few at a time.
    """
    rows, columns, totals = crossed.margins()
    distinct, repeats = np.unique(crossed.row_stratum + 1j * rows, return_counts=True)
    strata, rows = distinct.real.astype(int), distinct.imag
    widths, of_rows = np.bincount(crossed.column_stratum), np.empty(len(rows))
    first_column, step = np.cumsum(widths) - widths, max(CHUNK_ROWS // int(widths.max()), 1)
    for start in range(0, len(rows), step):
        stratum = strata[chunk := slice(start, start + step)]
        row, place = np.nonzero(np.arange(widths.max()) < widths[stratum, None])
        a, b, n = rows[chunk][row], columns[first_column[stratum][row] + place], totals[stratum][row]
        mean, spread = a * b / n, (1 - a / n) * (1 - b / n) * n / (n - 1)
        each = spread * (1 + (3 * spread - 2 * (1 - 2 * a / n) * (1 - 2 * b / n)) / (6 * mean))
        small = mean < _SMALL_COUNT
        each[small] = _summed_deviance(a[small], b[small], n[small])
        of_rows[chunk] = np.bincount(row, each)
    return np.bincount(strata, of_rows * repeats)


def _summed_deviance(a: np.ndarray, b: np.ndarray, n: np.ndarray) -> np.ndarray:
    least, most, mean = np.maximum(a + b - n, 0), np.minimum(a, b), a * b / n
    k, chance = least, np.ones(len(a))
    total, weighted = np.zeros(len(a)), np.zeros(len(a))
    for _ in range(min(_TERMS, int((most - least).max(initial=0)) + 1)):
        total, weighted = total + chance, weighted + chance * xlogy(k, k / mean)
        k, chance = k + 1, chance * (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
    return 2 * weighted / total
