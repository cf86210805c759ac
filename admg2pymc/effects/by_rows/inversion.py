"""From the rows' scores to a query's bounds and interval.

A ratio is at least t exactly if its numerator less t times its denominator is at least 0. Inverting that test gives
an honest interval however weak the denominator (Fieller 1954). Other arithmetic follows the delta method.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

from admg2pymc.compiler.expressions import UNBOUNDED, ZERO, Expression, Polynomial, Span, combined
from admg2pymc.effects.by_rows.polynomials import Polynomials, as_ratio
from admg2pymc.effects.profile import unseen_count
from admg2pymc.errors import InputError
from admg2pymc.learning.conditionals import LearntTable, Scores, degrees_of_freedom, standard_error

_DOUBLINGS = 14


class End(NamedTuple):
    """One end of the bounds."""

    value: float
    limit: float  # the interval's end on that side
    influence: np.ndarray  # (rows,) whose mean varies as the value does
    allowance: float  # the part of the way to the limit that the influence does not account for

    def negated(self) -> End:
        return End(-self.value, -self.limit, -self.influence, self.allowance)


class Inverter:
    def __init__(self, polynomials: Polynomials, learnt: LearntTable, level: float) -> None:
        self._polynomials, self._learnt, self._level, self._rows = polynomials, learnt, level, learnt.rows
        self.quantile = float(stdtrit(degrees_of_freedom(self._rows), (1 + level) / 2))
        self.is_thin = np.zeros(len(self._rows.cell), bool)  # the rows for which the interval was widened

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self._rows.counts))

    def limit(self, scores: Scores) -> float:
        """The least mean that the scores allow at this level."""
        worst = scores.values - scores.shortfall
        error = math.sqrt(standard_error(self._rows, worst) ** 2 + scores.unseen_variance)
        lowest = self.mean(worst) - math.hypot(self.quantile * error, unseen_count(self._level) * scores.step)
        return min(
            lowest, self.mean(scores.values) - self.quantile * standard_error(self._rows, scores.values)
        )

    def ends(self, expression: Expression, widest: Span = UNBOUNDED) -> tuple[End, End]:
        if (ratio := as_ratio(expression)) is not None:
            numerator, denominator = ratio
            if self._polynomials.is_identified(denominator) or (denominator.coefficients > 0).all():
                if not len(denominator.coefficients):
                    raise InputError(_if_zero(expression))
                low = self._least(numerator, denominator, widest, _if_zero(expression))
                return low, self._least(
                    numerator.times(-1), denominator, (-widest[1], -widest[0]), ""
                ).negated()
        assert not isinstance(expression, Polynomial)
        return self._combined(expression.sign, self.ends(expression.left), self.ends(expression.right))

    def _least(self, numerator: Polynomial, denominator: Polynomial, widest: Span, if_zero: str) -> End:
        polynomials, learnt = self._polynomials, self._learnt
        if not denominator.factors.any():
            scores = learnt.scores(
                polynomials.lower(numerator.times(1 / denominator.coefficients.sum()), learnt)
            )
            return self._end(self.mean(scores.values), self.limit(scores), scores, 1.0)
        below = polynomials.lower(denominator, learnt)
        size, is_linear = self.mean(learnt.scores(below).values), polynomials.is_identified(denominator)
        if is_linear and abs(size) < 10 * ZERO * np.abs(denominator.coefficients).max() and if_zero:
            raise InputError(if_zero)
        if is_linear and size < 0:
            numerator, below, size = numerator.times(-1), below.times(-1), -size
        above = polynomials.lower(numerator, learnt)

        @cache
        def scores_at(t: float) -> Scores:
            lower = (
                above.plus(below, -t)
                if is_linear
                else polynomials.lower(numerator.plus(denominator, -t), learnt)
            )
            return learnt.scores(lower)

        if size <= 10 * ZERO:
            return End(widest[0], widest[0], 0 * above.value, math.inf)
        value = self.mean(scores_at(0.0).values) / size
        unit = standard_error(self._rows, scores_at(value).values) / size + 1e-9 * (1 + abs(value))
        if not is_linear:
            value = _last_positive(lambda t: self.mean(scores_at(t).values), value, unit, widest)
        if not math.isfinite(value) or (is_linear and self.limit(learnt.scores(below)) <= 0):
            return End(
                value, min(value, widest[0]), scores_at(value if is_linear else 0.0).values / size, math.inf
            )
        limit = _last_positive(lambda t: self.limit(scores_at(t)), value, 2 * unit, (widest[0], value))
        return self._end(value, limit, scores_at(value), size)

    def _end(self, value: float, limit: float, scores: Scores, size: float) -> End:
        self.is_thin |= scores.is_thin
        margin = self.quantile * standard_error(self._rows, scores.values) / size
        return End(value, limit, scores.values / size, max(value - limit - margin, 0))

    def _combined(self, sign: str, left: tuple[End, End], right: tuple[End, End]) -> tuple[End, End]:
        """Each end comes from the corner that gives it."""
        values = combined(sign, *(_sorted(side[0].value, side[1].value) for side in (left, right)))
        limits = combined(sign, *((side[0].limit, side[1].limit) for side in (left, right)))
        if not np.isfinite(limits).all():
            low, high = (
                End(*pair, 0 * left[0].influence, math.inf) for pair in zip(values, limits, strict=True)
            )
            return low, high
        corners = sorted((_corner(sign, a, b) for a in left for b in right), key=lambda corner: corner[0])
        allowance = max(corner[2] for corner in corners)
        low, high = (
            End(
                value,
                value + side * (self.quantile * standard_error(self._rows, influence) + allowance),
                influence,
                allowance,
            )
            for side, (value, influence, _) in ((-1, corners[0]), (1, corners[-1]))
        )
        return low, high


def _corner(sign: str, left: End, right: End) -> tuple[float, np.ndarray, float]:
    a, b = left.value, right.value
    if sign == "/":
        value, of_left, of_right = a / b, 1 / b, -a / b**2
    else:
        value, of_left, of_right = {"+": (a + b, 1, 1), "-": (a - b, 1, -1), "*": (a * b, b, a)}[sign]
    allowance = abs(of_left) * left.allowance + abs(of_right) * right.allowance
    return value, of_left * left.influence + of_right * right.influence, allowance


def _last_positive(falling: Callable[[float], float], start: float, unit: float, within: Span) -> float:
    """Where a falling function crosses 0, or the end of `within` that it lies beyond."""
    start = float(np.clip(start, *within))
    side, near = 1 if falling(start) > 0 else -1, start
    for doubling in range(_DOUBLINGS):
        far = float(np.clip(start + side * unit * 2**doubling, *within))
        if (falling(far) > 0) != (side > 0):
            return brentq(falling, near, far, xtol=unit / 100)
        if (near := far) in within:
            break
    return within[1] if side > 0 and math.isfinite(within[1]) else near if side > 0 else within[0]


def _sorted(first: float, second: float) -> Span:
    return min(first, second), max(first, second)


def _if_zero(expression: Expression) -> str:
    if isinstance(expression, Polynomial):
        return ""
    return (
        expression.if_zero
        if expression.sign == "/"
        else _if_zero(expression.left) or _if_zero(expression.right)
    )
