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

from admg2pymc.constraints.sample import Sample

_SMALL_COUNT, _TERMS = 5, 26  # below this expected count, the deviance's mean is a sum of so many terms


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


def associations(
    sample: Sample, variable: int, others: Sequence[np.ndarray], stratum: np.ndarray
) -> list[tuple[Discrepancy, float]]:
    """Between a variable and each other numbering of the cells, within strata. Their tables are stacked, for speed.

    With each comes the share of the rows that would have to move for the two to be independent.
    """
    value, strata = sample.table.codes[:, variable], int(stratum.max()) + 1
    levels, amounts = (
        int(value.max()) + 1,
        [sample.mass.astype(float)] + [sample.variance] * sample.is_weighted,
    )
    tables, labels = [], []
    for test, other in enumerate(others):
        group = stratum * (width := int(other.max()) + 1) + other
        if strata * width > len(group):
            names, group = np.unique(group, return_inverse=True)
        else:
            names = np.arange(strata * width)
        tables.append([np.bincount(group * levels + value, own, len(names) * levels) for own in amounts])
        labels.append(test * strata + names // width)
    crossed = np.hstack(tables).reshape(len(amounts), -1, levels)
    seen = crossed[0].any(axis=1)
    counts, label = crossed[0, seen], np.concatenate(labels)[seen]
    test, stratum = label // strata, np.unique(label, return_inverse=True)[1]
    distances = np.bincount(test, np.abs(counts - _expected(counts, stratum)).sum(axis=1)) / (
        2 * sample.table.n
    )
    if sample.is_weighted:
        counts = np.rint(counts / _design_effects(counts, crossed[1, seen], stratum)[:, None])
    return list(zip(_discrepancies(counts, stratum, test), distances.tolist(), strict=True))


def _margins(counts: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    return np.add.reduceat(counts, np.flatnonzero(np.diff(stratum, prepend=-1)))


def _expected(counts: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    margins = _margins(counts, stratum)
    return counts.sum(axis=1, keepdims=True) * (margins / margins.sum(axis=1, keepdims=True))[stratum]


def _design_effects(counts: np.ndarray, variances: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Of each row: Kish's, or that of its shares under independence (Rao and Scott 1981) if that is larger.

    An empty cell hides its weights, which are taken to be those of its level in the rest of the stratum.
    """
    margins = _margins(counts, stratum)
    of_levels = np.divide(_margins(variances, stratum), margins, out=0 * margins, where=margins > 0)
    of_cells = np.divide(variances, counts, out=of_levels[stratum], where=counts > 0)
    shares = (margins / margins.sum(axis=1, keepdims=True))[stratum]
    influence = shares * (1 - 2 * shares + (shares**2).sum(axis=1, keepdims=True) + 1e-12)
    of_shares = (of_cells * influence).sum(axis=1) / influence.sum(axis=1)
    return np.maximum(variances.sum(axis=1) / counts.sum(axis=1), of_shares)


def _discrepancies(counts: np.ndarray, stratum: np.ndarray, test: np.ndarray) -> list[Discrepancy]:
    """`counts` has a row for each group. `stratum` and `test` ascend, and say to which each row belongs."""
    rows, varying = counts.sum(axis=1), (_margins(counts, stratum) > 0).sum(axis=1) > 1
    useful, tests = (rows > 0) & (varying & (np.bincount(stratum, rows > 0) > 1))[stratum], test[-1] + 1
    if not useful.any():
        return [Discrepancy()] * tests
    _, first, stratum = np.unique(stratum[useful], return_index=True, return_inverse=True)
    counts, rows, test = counts[useful], rows[useful], test[useful][first]
    columns, expected = _margins(counts, stratum), _expected(counts, stratum)
    ratio = np.divide(counts, expected, out=np.ones_like(counts), where=expected > 0)
    of_strata = (
        np.bincount(stratum, 2 * xlogy(counts, ratio).sum(axis=1)),
        _mean_deviance(rows, columns, stratum),
        np.bincount(stratum, (expected * (ratio - 1) ** 2).sum(axis=1)),
        *_pearson_moments(rows, columns, stratum),
    )
    return list(map(Discrepancy, *(np.bincount(test, own, tests).tolist() for own in of_strata)))


def _pearson_moments(
    rows: np.ndarray, columns: np.ndarray, stratum: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Haldane's (1940) mean and variance, in the form of Dawson (1954)."""
    n, r, c = columns.sum(axis=1), np.bincount(stratum), (columns > 0).sum(axis=1)
    row_spread = (n * np.bincount(stratum, 1 / rows) - r**2) / np.maximum(n - 2, 1)
    column_spread = (n * ((columns > 0) / np.maximum(columns, 1)).sum(axis=1) - c**2) / np.maximum(n - 2, 1)
    even = ((r - 1) * (n - r) / (n - 1) - row_spread) * ((c - 1) * (n - c) / (n - 1) - column_spread)
    variance = 2 * n / np.maximum(n - 3, 1) * even + n**2 / (n - 1) * row_spread * column_spread
    return (r - 1) * (c - 1) * n / (n - 1), variance


def _mean_deviance(rows: np.ndarray, columns: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Each count is hypergeometric. Rows of one stratum and one total are worked out once."""
    distinct, repeats = np.unique(stratum + 1j * rows, return_counts=True)
    stratum, rows = distinct.real.astype(int), distinct.imag
    row, level = np.nonzero(columns[stratum])
    a, b, n = rows[row], columns[stratum[row], level], columns.sum(axis=1)[stratum[row]]
    mean, spread = a * b / n, (1 - a / n) * (1 - b / n) * n / (n - 1)
    each = spread * (1 + (3 * spread - 2 * (1 - 2 * a / n) * (1 - 2 * b / n)) / (6 * mean))
    small = mean < _SMALL_COUNT
    each[small] = _summed_deviance(a[small], b[small], n[small])
    return np.bincount(stratum[row], each * repeats[row])


def _summed_deviance(a: np.ndarray, b: np.ndarray, n: np.ndarray) -> np.ndarray:
    least, most, mean = np.maximum(a + b - n, 0), np.minimum(a, b), a * b / n
    k, chance = least, np.ones(len(a))
    total, weighted = np.zeros(len(a)), np.zeros(len(a))
    for _ in range(min(_TERMS, int((most - least).max(initial=0)) + 1)):
        total, weighted = total + chance, weighted + chance * xlogy(k, k / mean)
        k, chance = k + 1, chance * (a - k) * (b - k) / ((k + 1) * (n - a - b + k + 1))
    return 2 * weighted / total
