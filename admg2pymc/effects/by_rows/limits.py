"""Assumptions on the population, by rows. Each binds the whole population, through one multiplier for all rows.

If the mean of an excess is at most 0, the query is at least the query plus any positive multiple of that excess. So
every multiplier gives a valid bound, and the best of a few is taken.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from admg2pymc.compiler import queries
from admg2pymc.compiler.assumptions import on_units, restrictions_of
from admg2pymc.compiler.expansion import Expansion, expand
from admg2pymc.compiler.expressions import Operation, Polynomial
from admg2pymc.compiler.language import Arithmetic, Event, Levels, Probability, Query, parse_comparisons
from admg2pymc.data.table import CountTable
from admg2pymc.effects.by_rows.inversion import Inverter
from admg2pymc.effects.by_rows.polynomials import Polynomials, as_ratio
from admg2pymc.errors import InputError
from admg2pymc.graph.admg import ADMG
from admg2pymc.learning.conditionals import LearntTable, Linearised, standard_error
from admg2pymc.runtime.clock import tick

_MULTIPLIERS = (0.0, *2.0 ** np.arange(-5, 4))  # in units of the query's largest coefficient
_FIRST = _MULTIPLIERS.index(1.0)


def excesses(assumptions: Sequence[str], levels: Levels) -> list[Query]:
    """What the assumptions on the population hold to 0 or less."""
    return [
        Arithmetic("-", *sides)
        for text in assumptions
        for left, right, is_equality in parse_comparisons(text, levels)
        for sides in ((left, right), (right, left))[: 1 + is_equality]
    ]


def with_excesses(query: Query, assumptions: Sequence[str], levels: Levels, spread: bool = True) -> Query:
    """One query that reads all that the query and those assumptions do."""
    terms = list(queries.terms_of(query)) if spread else []
    each = [_beside(excess, terms) for excess in excesses(assumptions, levels)]
    return reduce(lambda total, excess: Arithmetic("+", total, excess), each, query)


def expansion_under(query: Query, graph: ADMG, table: CountTable, assumptions: Sequence[str]) -> Expansion:
    restrictions = restrictions_of(on_units(assumptions, table.levels), graph, table.levels)
    return expand(with_excesses(query, assumptions, table.levels), graph, table, restrictions)


def polynomials_under(expansion: Expansion, assumptions: Sequence[str], levels: Levels) -> Polynomials:
    """Of an expansion from `expansion_under`."""
    count = len(excesses(assumptions, levels))
    return Limited(expansion, count) if count else Polynomials(expansion)


class Limited(Polynomials):
    """The last excess may be as large as `amount`."""

    def __init__(self, expansion: Expansion, count: int) -> None:
        super().__init__(expansion)
        self.excesses, self.amount = list[Polynomial](), 0.0
        for _ in range(count):
            assert isinstance(self.expression, Operation)
            ratio, self.expression = as_ratio(self.expression.right), self.expression.left
            if ratio is None or ratio[1].factors.any():
                raise InputError(
                    "with covariates or a continuous outcome, an assumption on the population can only compare sums "
                    "of probabilities and means that have no condition, such as 'P(X(Z=1) < X(Z=0)) <= 0.02'"
                )
            self.excesses.insert(0, ratio[0].times(1 / ratio[1].coefficients.sum()))
        self._known: dict[bytes, Polynomial] = {}
        self._best: dict[bytes, tuple[int, ...]] = {}
        self._tried = lru_cache(64)(self._try)

    def loosened(self, amount: float) -> Limited:
        """It shares all that has been worked out."""
        loosened = copy.copy(self)
        loosened.amount = amount
        return loosened

    def least(self, excess: Polynomial, learnt: LearntTable, level: float) -> tuple[float, float]:
        """The lower bound on an excess, and its confidence limit."""
        scores, inverter = learnt.scores(self.unlimited(excess, learnt)), Inverter(self, learnt, level)
        return inverter.mean(scores.values), inverter.limit(scores)

    def unlimited(self, polynomial: Polynomial, learnt: LearntTable) -> Linearised:
        return super().lower(polynomial, learnt)

    def lower(self, polynomial: Polynomial, learnt: LearntTable) -> Linearised:
        """The bound is concave in the multipliers, so they climb from where they last were."""
        if self.is_identified(polynomial):
            return self.unlimited(polynomial, learnt)
        key = polynomial.coefficients.tobytes() + polynomial.factors.tobytes()
        self._known[key] = polynomial

        def worth(places: tuple[int, ...]) -> tuple[float, int]:
            _, height, multiplier = self._tried(key, places, learnt)
            return round(height - multiplier * self.amount, 9), -sum(places)

        best, last = self._best.get(key, (_FIRST,) * len(self.excesses)), None
        while best != last:
            near = [
                (*best[:k], place, *best[k + 1 :])
                for k in range(len(best))
                for place in (best[k] - 1, best[k] + 1)
                if 0 <= place < len(_MULTIPLIERS)
            ]
            best, last = max([best, *near, *[(0,) * len(best)] * (self.amount > 0)], key=worth), best
        self._best[key] = best if any(best) else (_FIRST,) * len(best)
        function, _, multiplier = self._tried(key, best, learnt)
        return Linearised(function.value - multiplier * self.amount, function.gradients)

    def _try(
        self, key: bytes, places: tuple[int, ...], learnt: LearntTable
    ) -> tuple[Linearised, float, float]:
        """The bound, its estimate less one standard error so that noise wins nothing, and the last multiplier."""
        tick("bounding the effect")
        polynomial, multiplier = self._known[key], math.nan
        unit = np.abs(polynomial.coefficients[polynomial.factors.any(axis=1)]).max()
        for excess, place in zip(self.excesses, places, strict=True):
            multiplier = _MULTIPLIERS[place] * unit / np.abs(excess.coefficients).max(initial=1)
            polynomial = polynomial.plus(excess, multiplier)
        scores = learnt.scores(function := self.unlimited(polynomial, learnt)).values
        height = np.average(scores, weights=learnt.rows.counts) - standard_error(learnt.rows, scores)
        return function, float(height), multiplier


def _beside(excess: Query, terms: list) -> Query:
    """Terms are bounded together only if they share factors, so each probability is summed over the query's."""
    if isinstance(excess, Arithmetic):
        return Arithmetic(excess.sign, _beside(excess.left, terms), _beside(excess.right, terms))
    if not isinstance(excess, Probability) or not terms:
        return excess
    each: list[Query] = [
        excess._replace(events=(*excess.events, *(Event(r, "=", r) for r in queries.responses_of(term))))
        for term in terms
    ]
    return Arithmetic("/", reduce(lambda a, b: Arithmetic("+", a, b), each), float(len(each)))
