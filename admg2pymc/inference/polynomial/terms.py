"""Polynomials of any degree in the probabilities of events, to build a program with and to evaluate it."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.compiler.expansion import MAX_TERMS
from admg2pymc.compiler.expressions import Polynomial, products_of_others
from admg2pymc.errors import SizeError

Terms = dict[tuple[int, ...], float]  # the sorted positions of the events that each multiplies

ONE: Terms = {(): 1.0}


def collected(terms: Iterable[tuple[Iterable[int], float]]) -> Terms:
    """Position 0 is the constant 1."""
    sums: defaultdict[tuple[int, ...], float] = defaultdict(float)
    for positions, coefficient in terms:
        sums[tuple(sorted(filter(None, positions)))] += coefficient
    return {positions: total for positions, total in sums.items() if abs(total) > 1e-14}


def terms_of(polynomial: Polynomial) -> Terms:
    return collected(zip(polynomial.factors.tolist(), polynomial.coefficients.tolist(), strict=True))


def plus(left: Terms, right: Terms, times: float = 1.0) -> Terms:
    return collected([*left.items(), *((positions, times * value) for positions, value in right.items())])


def product(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > MAX_TERMS:
        raise SizeError(f"an assumption multiplies out to more than {MAX_TERMS:,} terms, which is the limit")
    return collected((a + b, x * y) for (a, x), (b, y) in itertools.product(left.items(), right.items()))


def common_events(*each: Terms) -> Counter[int]:
    """Those that every term multiplies."""
    return reduce(and_, [Counter(positions) for terms in each for positions in terms] or [Counter()])


def cancelled(*each: Terms) -> list[Terms]:
    common = common_events(*each)
    return [{tuple((Counter(key) - common).elements()): c for key, c in terms.items()} for terms in each]


class System:
    """Several polynomials, evaluated together."""

    def __init__(self, rows: Sequence[Terms]) -> None:
        self.rows, keys = rows, [positions for row in rows for positions in row]
        degree = max([1, *map(len, keys)])
        self._factors = np.array([key + (0,) * (degree - len(key)) for key in keys], int).reshape(-1, degree)
        self._coefficients = np.array([value for row in rows for value in row.values()], float)
        self._row = np.repeat(np.arange(len(rows)), [len(row) for row in rows])

    def at(self, point: np.ndarray) -> np.ndarray:
        values = self._coefficients * point[self._factors].prod(axis=1)
        return np.bincount(self._row, values, len(self.rows)).astype(float)

    def jacobian(self, point: np.ndarray) -> csr_array:
        slopes = self._coefficients[:, None] * products_of_others(point[self._factors])
        term, slot = np.nonzero(self._factors)
        places = self._row[term], self._factors[term, slot]
        return csr_array((slopes[term, slot], places), shape=(len(self.rows), len(point)))

    def curvature(self, is_free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows multiply free events together, and which events those are."""
        curved = is_free[self._factors].sum(axis=1) > 1
        events = np.bincount(self._factors[curved].ravel(), minlength=len(is_free)) > 0
        return np.bincount(self._row, curved, len(self.rows)) > 0, events & is_free
