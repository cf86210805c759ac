"""The range of an expression over the models that fit best.

One ratio of polynomials is minimised exactly, by Dinkelbach's (1967) method. Anything else is bounded from
outside by interval arithmetic on its parts, and is left to the polynomial program.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from admg2pymc.compiler.expressions import (
    ZERO,
    Expression,
    Operation,
    Polynomial,
    Span,
    combined,
    evaluate,
)
from admg2pymc.errors import InputError, SizeError
from admg2pymc.inference.polynomial.extremes import Extreme

_POINT = 1e-8  # a narrower range, for its size, is one value
_DINKELBACH_STEPS = 50
_RARE = 1e-4  # a probability
_DUST = 1e-13  # under one row of the largest table


class _Ratio(NamedTuple):
    numerator: Polynomial
    denominator: Polynomial  # never negative


class Points(Protocol):
    """Those that fit best."""

    start: np.ndarray

    def least(self, polynomial: Polynomial) -> Extreme: ...

    def without_fixed(self, polynomial: Polynomial) -> Polynomial: ...


class Bounder:
    def __init__(self, region: Points) -> None:
        self._region = region
        self.extreme, self._ratio = cache(self._extreme), cache(self._as_ratio)

    def span(self, expression: Expression) -> Span:
        return self.extreme(expression, 1).bound, -self.extreme(expression, -1).bound

    def _extreme(self, expression: Expression, sign: int) -> Extreme:
        """The least of the expression times a sign."""
        if isinstance(expression, Polynomial):
            return self._region.least(expression.times(sign))
        if (ratio := self._ratio(expression)) is not None:
            return self._least_ratio(ratio.numerator.times(sign), ratio.denominator)
        parts = expression.left, expression.right
        low, high = combined(expression.sign, *map(self.span, parts))
        starts = [self.extreme(part, side).point for part in parts for side in (1, -1)]
        best = min(starts, key=lambda start: np.nan_to_num(sign * evaluate(expression, start), nan=np.inf))
        return Extreme(low if sign > 0 else -high, best)

    def _least_ratio(self, numerator: Polynomial, denominator: Polynomial) -> Extreme:
        if not denominator.factors.any():
            return self._region.least(numerator.times(1 / denominator.coefficients.sum()))
        ratio, point = Operation("/", numerator, denominator), self.extreme(denominator, -1).point
        if not np.isfinite(value := float(evaluate(ratio, point))):
            return Extreme(-math.inf, point)
        for _ in range(_DINKELBACH_STEPS):
            # The ratio is at least t exactly if the numerator is at least t times the denominator.
            tested, shortfall = value, self._region.least(numerator.plus(denominator, -value))
            if not (lower := float(evaluate(ratio, shortfall.point))) < value - 1e-10:
                break
            value, point = lower, shortfall.point
            if value == -math.inf:
                return Extreme(value, point)
        least = self.extreme(denominator, 1).bound
        if least > ZERO:
            return Extreme(tested + min(shortfall.bound, 0) / least, point)
        return Extreme(tested if shortfall.bound > -ZERO * (1 + abs(tested)) else -math.inf, point)

    def _as_ratio(self, expression: Expression) -> _Ratio | None:
        if isinstance(expression, Polynomial):
            return _Ratio(expression, expression.constant(1))
        sign, left, right = expression.sign, self._ratio(expression.left), self._ratio(expression.right)
        if sign == "/" and max(map(abs, self.span(expression.right))) < ZERO:
            if abs(evaluate(expression.right, self._region.start)) > _DUST:
                raise SizeError(
                    f"the query divides by a probability that is under {ZERO:g}, too small for the linear programs "
                    "to tell from 0; ask for a difference, or for a commoner condition"
                )
            raise InputError(expression.if_zero)
        if left is None or right is None:
            return None
        if sign in "+-" and left.denominator.equals(right.denominator):
            return _Ratio(left.numerator.plus(right.numerator, 1 if sign == "+" else -1), left.denominator)
        if (number := self._constant(expression.right)) is not None:
            if sign in "+-":
                return left._replace(numerator=left[0].plus(left[1], number if sign == "+" else -number))
            return left._replace(numerator=left.numerator.times(number if sign == "*" else 1 / number))
        if sign == "/" and left.denominator.equals(right.denominator):
            return self._signed(left.numerator, right.numerator)
        if (number := self._constant(expression.left)) is None:
            return None
        if sign == "/":
            return self._signed(right.denominator.times(number), right.numerator)
        if sign == "*":
            return right._replace(numerator=right.numerator.times(number))
        return right._replace(numerator=right[1].times(number).plus(right[0], 1 if sign == "+" else -1))

    def _signed(self, numerator: Polynomial, denominator: Polynomial) -> _Ratio | None:
        low, high = self.span(denominator)
        if low > -ZERO:
            return _Ratio(numerator, denominator)
        return _Ratio(numerator.times(-1), denominator.times(-1)) if high < ZERO else None

    def _constant(self, expression: Expression) -> float | None:
        low, high = self.span(expression)
        return (
            (low + high) / 2 if high - low <= _POINT * min(abs(low), abs(high)) + 1e-14 < math.inf else None
        )


def rescaled(expression: Expression, region: Points) -> Expression:
    """With both sides of a ratio multiplied up where frequencies make its denominator rare.

    Frequencies are exact however small they are, so what is then under `ZERO` is rounding.
    """
    if isinstance(expression, Polynomial):
        return expression
    left, right = rescaled(expression.left, region), rescaled(expression.right, region)
    if expression.sign == "/" and isinstance(left, Polynomial) and isinstance(right, Polynomial):
        size = np.abs(region.without_fixed(right).coefficients).sum()
        if 0 < size < _RARE:
            left, right = left.times(1 / size), right.times(1 / size)
    return replace(expression, left=left, right=right)
