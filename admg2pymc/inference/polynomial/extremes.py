"""The least value of an expression over the best fits of a polynomial program."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.expressions import Expression, Polynomial, Span, evaluate
from admg2pymc.inference.polynomial.fits import ProgramFit
from admg2pymc.inference.polynomial.program import AMOUNT, leaves_of
from admg2pymc.inference.polynomial.scip import branch_and_bound
from admg2pymc.inference.polynomial.steps import LinearStep
from admg2pymc.inference.polynomial.terms import System, terms_of

GAP = 2e-5  # within which SCIP proves a bound
_STILL = 1e-8


class Extreme(NamedTuple):
    bound: float  # no point is lower
    point: np.ndarray  # the lowest that was found


class Fibre:
    """The points that fit as well as the best. They have its amount or, with `any_amount`, any."""

    def __init__(self, fit: ProgramFit, any_amount: bool = False, is_free: np.ndarray | None = None) -> None:
        self.fit, self.start, self._stepper, self._program = fit, fit.point, fit.stepper, fit.program
        self.is_free = self._stepper.is_event.copy() if is_free is None else is_free.copy()
        self.is_free[AMOUNT] = any_amount
        if is_free is None:
            while self._fix_more():
                pass

    @cached_property
    def _linear_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Among the observations, and among the conditions."""
        program = self._program
        return (
            ~program.cells.curvature(self.is_free)[0] & ~program.is_selected,
            ~program.conditions.curvature(self.is_free)[0],
        )

    def is_linear(self, expression: Expression) -> bool:
        """Whether `least` is exact for each polynomial of the expression."""
        polynomials = System([terms_of(each) for each in leaves_of(expression)])
        return all(map(np.all, self._linear_rows)) and not polynomials.curvature(self.is_free)[0].any()

    def least(self, polynomial: Polynomial) -> Extreme:
        """By one linear program."""
        slopes = polynomial.gradient(self.start) * self.is_free
        step = self._step(slopes / (scale := np.abs(slopes).max() or 1))
        return Extreme(float(polynomial.at(step.point)) - scale * step.gain, step.point)

    def without_fixed(self, polynomial: Polynomial) -> Polynomial:
        return polynomial.given(self.start, ~self.is_free)

    def search(
        self, expression: Expression, span: Span, start: np.ndarray | None = None
    ) -> Iterator[Extreme]:
        """Ever better answers: a local minimum first, and then what SCIP proves and finds."""
        fit, best = self.fit, Extreme(span[0], self.start if start is None else start)
        gap = GAP * max(1.0, *(np.abs(each.coefficients).max(initial=0) for each in leaves_of(expression)))

        def value(point: np.ndarray) -> float:
            return float(
                np.nan_to_num(evaluate(expression, point), nan=math.inf, posinf=math.inf, neginf=-math.inf)
            )

        def improved(start: np.ndarray) -> Extreme:
            point = self._stepper.descended(expression, start, fit.fitted, self.is_free, best.bound)
            return (
                best._replace(point=point) if point is not None and value(point) < value(best.point) else best
            )

        if not value(best.point) <= best.bound + gap:
            yield (best := improved(best.point))
        if value(best.point) <= best.bound + gap:
            return
        known, tried = np.where(self.is_free, np.nan, self.start), value(best.point)
        for bound, point in branch_and_bound(self._program, expression, fit.fitted, known, span, tried, gap):
            yield (best := best._replace(bound=max(best.bound, bound)))
            if point is not None and value(point) < tried - gap:
                # SCIP's point may select no one, or miss the conditions by its tolerance.
                tried = value(point)
                yield (best := improved(0.999 * point + 0.001 * self.start))
            if value(best.point) <= best.bound + 2 * gap:
                return

    def _step(self, cost: np.ndarray, with_assumed: bool = True) -> LinearStep:
        """Under the rows that are linear."""
        (observations, conditions), pinned = (
            self._linear_rows,
            self._stepper.pinned(self.start, self.fit.fitted),
        )
        assert pinned is not None
        pinned = pinned._replace(
            slopes=pinned.slopes[observations], low=pinned.low[observations], high=pinned.high[observations]
        )
        kept = conditions & (with_assumed | self._program.is_equality)
        return self._stepper.step(self.start, cost, np.where(self.is_free, np.inf, 0), pinned, kept)

    def _fix_more(self) -> bool:
        """Finds multiplied events that the linear equalities leave one value, whatever the amount.

        A set that has no width in a random direction is a point.
        """
        self.__dict__.pop("_linear_rows", None)
        with_amount = self.is_free | (np.arange(len(self.start)) == AMOUNT)
        still = self._stepper.curved_in(with_amount, self._program.expression) & self._stepper.is_event
        if (
            self._program.is_selected.all()
            and len(self._program.counts)
            and not self._program.is_equality.any()
        ):
            return False
        rng = np.random.default_rng(0)
        while still.any():
            direction = still * rng.uniform(-1, 1, len(still))
            ends = np.array([self._step(sign * direction, False).point for sign in (1, -1)])
            if not (moved := still & (np.abs(ends - self.start).max(axis=0) > _STILL)).any():
                break
            still &= ~moved
        self.is_free &= ~still
        self.__dict__.pop("_linear_rows", None)
        return bool(still.any())
