"""The bounds and the interval as a claim fails by more and more, and where they first hold a value."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache

from scipy.optimize import brentq

from admg2pymc.compiler.expressions import Span
from admg2pymc.compiler.language import Query
from admg2pymc.compiler.queries import widest_span
from admg2pymc.data.table import CountTable
from admg2pymc.effects.polynomial_ranges import ProgramEnd
from admg2pymc.effects.sensitivity.amounts import conditions_of
from admg2pymc.effects.sensitivity.claims import GraphClaim
from admg2pymc.inference.polynomial.assumed import fit_assuming, least_amount, problem_of
from admg2pymc.inference.polynomial.extremes import Fibre
from admg2pymc.inference.polynomial.fits import CannotHold, ProgramFit, best_point, misfit
from admg2pymc.inference.polynomial.program import AMOUNT
from admg2pymc.inference.polynomial.steps import MET

UNKNOWN = (math.nan, math.nan)
_TOUCHING = 1e-7
_HUGE = 1e12


class Curve(ABC):
    """Amounts run from 0 to 1. A sign of 1 asks for a lower end, and -1 for an upper one."""

    least: float  # that the table requires

    @abstractmethod
    def bound(self, amount: float, sign: int) -> float:
        """At `least` or more."""

    @abstractmethod
    def limit(self, amount: float, sign: int) -> float:
        """An end of the interval, at an amount that is not refuted."""

    @abstractmethod
    def is_refuted(self, amount: float) -> bool: ...

    def bounds(self, amount: float) -> Span:
        if amount < self.least:
            return UNKNOWN
        low, high = sorted([self.bound(amount, 1), self.bound(amount, -1)])
        return low, high

    def interval(self, amount: float) -> Span:
        return UNKNOWN if self.is_refuted(amount) else (self.limit(amount, 1), self.limit(amount, -1))

    def breakdown(self, null: float) -> float:
        return _first_holding(self.bound, null, self.least, 1.0, 1e-6)

    def robust_to(self, null: float, breakdown: float) -> float:
        """The interval holds the bounds, so it gets there no later."""
        if not self.is_refuted(0.0) and self.limit(0.0, 1) <= null <= self.limit(0.0, -1):
            return 0.0
        return min(_first_holding(self.limit, null, self.least, min(breakdown, 1.0), 1e-4), breakdown)


def _first_holding(
    end: Callable[[float, int], float], null: float, first: float, last: float, within: float
) -> float:
    for sign in (1, -1):

        def distance(amount: float, sign: int = sign) -> float:
            return min(max(sign * (end(amount, sign) - null) - _TOUCHING, -_HUGE), _HUGE)

        if distance(first) > 0:
            return math.inf if distance(last) > 0 else brentq(distance, first, last, xtol=within)
    return first


class TableCurve(Curve):
    """From a count table, by one polynomial program in which the amount is an event like any other."""

    def __init__(self, claim: GraphClaim, table: CountTable, query: Query, level: float) -> None:
        problem = problem_of(claim.graph, table, claim.assume, query)
        conditions: Sequence = [*problem.conditions, *conditions_of(claim, query, table.levels)]
        self._level, self._widest = level, widest_span(query, table.levels)
        self._free = free = fit_assuming(problem._replace(conditions=conditions), claim.assume, 1.0)
        self._fibre, stepper, none = Fibre(free, any_amount=True), free.stepper, free.point.copy()
        none[AMOUNT] = 0
        self._start = stepper.restored(none, free.fitted, Fibre(free, is_free=self._fibre.is_free).is_free)
        if stepper.missed(self._start, free.fitted) > MET:
            self._start = least_amount(self._fibre).point
        self.least = float(self._start[AMOUNT])
        self._fit, self._end, self._limit = cache(self._fit_at), cache(self._end_at), cache(self._limit_at)

    def bound(self, amount: float, sign: int) -> float:
        return self._clipped(self._end(amount, sign).bound)

    def limit(self, amount: float, sign: int) -> float:
        return self._limit(amount, sign)

    def is_refuted(self, amount: float) -> bool:
        if amount >= self.least:
            return False
        return (fit := self._fit(amount)) is None or misfit(fit, self._free).p_value <= 1 - self._level

    def _fit_at(self, amount: float) -> ProgramFit | None:
        if amount >= self.least:
            return self._free.moved(self._start, amount)
        try:
            return best_point(self._free.stepper, amount, self._free.fitted)
        except CannotHold:
            return None

    def _end_at(self, amount: float, sign: int) -> ProgramEnd:
        fit = self._fit(amount)
        assert fit is not None
        return ProgramEnd(Fibre(fit, is_free=self._fibre.is_free), sign, self._widest).solve()

    def _limit_at(self, amount: float, sign: int) -> float:
        return self._clipped(self._end(amount, sign).limit(self._level, lambda: self._end(amount, -sign)))

    def _clipped(self, value: float) -> float:
        return round(min(max(value, self._widest[0]), self._widest[1]), 13) + 0.0
