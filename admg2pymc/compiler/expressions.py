"""A query as arithmetic on polynomials in the probabilities of factors.

A factor says that some entries of one component's tables have some values. A point is a vector of the
factors' probabilities, and factor 0 is the constant 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from admg2pymc.data.table import number_rows

Span = tuple[float, float]

ZERO = 1e-9  # a smaller probability is rounding, and divides nothing
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Each term takes one factor from each component, so it is linear in any one component's."""

    coefficients: np.ndarray  # (terms,)
    factors: np.ndarray  # (terms, components)

    @classmethod
    def collected(cls, coefficients: np.ndarray, factors: np.ndarray) -> Polynomial:
        """With like terms added up, in a fixed order."""
        like = number_rows(list(factors.T), len(factors))
        sums = np.bincount(like, coefficients)
        kept = np.abs(sums) > 1e-14 * np.bincount(like, np.abs(coefficients))
        return cls(sums[kept], factors[np.unique(like, return_index=True)[1][kept]])

    def constant(self, value: float) -> Polynomial:
        """A constant over the same components."""
        return Polynomial(np.array([value]), np.zeros((1, self.factors.shape[1]), np.int64))

    def times(self, number: float) -> Polynomial:
        return Polynomial(number * self.coefficients, self.factors)

    def plus(self, other: Polynomial, times: float = 1.0) -> Polynomial:
        return self.collected(
            np.append(self.coefficients, times * other.coefficients), np.vstack([self.factors, other.factors])
        )

    def equals(self, other: Polynomial) -> bool:
        return not len(self.plus(other, -1).coefficients)

    def given(self, point: np.ndarray, fixed: np.ndarray) -> Polynomial:
        """With the factors that `fixed` marks replaced by their values."""
        values = np.where(fixed, point, 1)[self.factors].prod(axis=1)
        return self.collected(self.coefficients * values, np.where(fixed[self.factors], 0, self.factors))

    def at(self, point: np.ndarray) -> np.ndarray:
        """`point` may have a second axis, of draws."""
        return self.coefficients @ point[self.factors].prod(axis=1)

    def gradient(self, point: np.ndarray) -> np.ndarray:
        slopes = self.coefficients[:, None] * products_of_others(point[self.factors])
        return np.bincount(self.factors.ravel(), slopes.ravel(), len(point))


@dataclass(frozen=True, eq=False)
class Operation:
    sign: str
    left: Expression
    right: Expression
    if_zero: str = ""  # the refusal of a division whose right side can only be zero


Expression = Polynomial | Operation


def products_of_others(values: np.ndarray) -> np.ndarray:
    """Along the last axis, and with no division, since values may be 0."""
    others = np.ones_like(values)
    others[..., 1:] = np.cumprod(values[..., :-1], axis=-1)
    others[..., :-1] *= np.cumprod(values[..., :0:-1], axis=-1)[..., ::-1]
    return others


def negated(expression: Expression) -> Expression:
    if isinstance(expression, Polynomial):
        return expression.times(-1)
    right = negated(expression.right) if expression.sign in "+-" else expression.right
    return Operation(expression.sign, negated(expression.left), right, expression.if_zero)


def evaluate(expression: Expression, point: np.ndarray, zero: float = ZERO) -> np.ndarray:
    """NaN where it is 0 / 0."""
    if isinstance(expression, Polynomial):
        return expression.at(point)
    left, right = evaluate(expression.left, point, zero), evaluate(expression.right, point, zero)
    if expression.sign == "/":
        vanishes = np.abs(right) < zero
        left, right = np.where(vanishes & (np.abs(left) < 100 * zero), 0, left), np.where(vanishes, 0, right)
    with np.errstate(divide="ignore", invalid="ignore"):
        return {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[expression.sign](left, right)


def gradient(expression: Expression, point: np.ndarray, zero: float = ZERO) -> np.ndarray:
    """At a point where the value is finite."""
    if isinstance(expression, Polynomial):
        return expression.gradient(point)
    of_left, of_right = gradient(expression.left, point, zero), gradient(expression.right, point, zero)
    if expression.sign in "+-":
        return of_left + of_right if expression.sign == "+" else of_left - of_right
    left, right = evaluate(expression.left, point, zero), evaluate(expression.right, point, zero)
    if expression.sign == "*":
        return right * of_left + left * of_right
    with np.errstate(divide="ignore", invalid="ignore"):
        return (of_left - left / right * of_right) / right


def combined(sign: str, left: Span, right: Span) -> Span:
    """Interval arithmetic."""
    low, high = right
    if sign in "+-":
        return (left[0] + low, left[1] + high) if sign == "+" else (left[0] - high, left[1] - low)
    if sign == "/":
        if low < -ZERO and high > ZERO:
            return UNBOUNDED
        right = (1 / high if abs(high) > ZERO else -math.inf, 1 / low if abs(low) > ZERO else math.inf)
    corners = [a * b if a and b else 0.0 for a in left for b in right]
    return min(corners), max(corners)
