"""The best fit of a polynomial program, and the test of the assumptions that it holds."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.special import chdtrc, fdtrc

from admg2pymc.compiler.expressions import Polynomial
from admg2pymc.inference.linear_program import Listed
from admg2pymc.inference.polynomial.program import AMOUNT, PolynomialProgram
from admg2pymc.inference.polynomial.scip import branch_and_bound
from admg2pymc.inference.polynomial.steps import MET, LinearStep, Stepper, StepRows

_ATTEMPTS = 4
_SAME_FIT_NATS = 1e-3
_RATIOS = np.append(0, 0.9 * 2.5 ** np.arange(-15, 1))  # by which a step may change a probability


class CannotHold(Exception):
    """No model meets the conditions and gives every observation a chance."""


class ProgramFit:
    """A point of the highest likelihood, at one amount."""

    def __init__(
        self, stepper: Stepper, point: np.ndarray, is_settled: bool, fitted: np.ndarray | None = None
    ) -> None:
        self.stepper, self.program, self.point = stepper, stepper.program, point
        self.is_settled = is_settled  # whether it is known to be the best, or several starts agree on it
        self.fitted = self.program.observed(point) if fitted is None else fitted
        self.loglik = float(self.program.counts @ np.log(self.fitted))

    @cached_property
    def dimension(self) -> int:
        """Of the face of the model on which it lies."""
        stepper, point = self.stepper, self.point
        reach = np.where(stepper.curved, 1e-2, np.where(stepper.is_event, np.inf, 0))
        return self.face(stepper.step(point, 0 * point, reach, _loss(self.program, point)))

    def moved(self, point: np.ndarray, amount: float) -> ProgramFit:
        """Another point that fits as well, at an amount that allows it."""
        moved = ProgramFit(self.stepper, point.copy(), self.is_settled, self.fitted)
        moved.point[AMOUNT], moved.dimension = amount, self.dimension
        return moved

    def face(self, step: LinearStep) -> int:
        return self.stepper.face(step, self.program.observed_slopes(step.point).toarray())


class Misfit(NamedTuple):
    nats: float
    p_value: float


def best_point(stepper: Stepper, amount: float = 0.0, target: np.ndarray | None = None) -> ProgramFit:
    """`target` holds probabilities of the observations that no model improves on.

    Raises:
        CannotHold: if no point was found.
    """
    program = stepper.program
    if target is None:
        target = np.concatenate([[], *(margin.saturated() for margin in program.margins)])
    nearest = stepper.restored(program.start(amount), target, stepper.is_event)
    if stepper.missed(nearest, target) < MET:
        return ProgramFit(stepper, nearest, True, target)
    fits: list[ProgramFit] = []
    for attempt in range(_ATTEMPTS if stepper.curved.any() else 1):
        start = program.start(amount, attempt)
        if (point := _climbed(stepper, 0.1 * start + 0.9 * nearest if not attempt else start)) is None:
            continue
        fits = sorted(
            [*fits, ProgramFit(stepper, point, not stepper.curved.any())], key=lambda fit: -fit.loglik
        )
        if fits[0].loglik > program.counts @ np.log(target) - _SAME_FIT_NATS or (
            len(fits) > 1
            and fits[1].loglik > fits[0].loglik - _SAME_FIT_NATS * max(1, program.counts.max() / 1e6)
        ):
            fits[0].is_settled = True
            break
    if not fits:
        raise CannotHold
    return fits[0]


def has_point(program: PolynomialProgram) -> bool:
    """Whether the conditions can hold, whatever the data. False is proven."""
    stepper = Stepper(program)
    if stepper.missed(point := stepper.restored(program.start(0), None, stepper.is_event)) < MET:
        return True
    if not program.conditions.curvature(stepper.is_event)[1].any():
        return False
    zero = Polynomial(np.zeros(0), np.zeros((0, 1), np.int64))
    steps = branch_and_bound(program, zero, None, np.where(stepper.is_event, np.nan, point), (0, 0))
    return all(progress.bound < math.inf for progress in steps)


def misfit(held: ProgramFit, free: ProgramFit) -> Misfit:
    """Of a fit against one with fewer conditions. Each that binds is a degree of freedom (Cox and Shi 2023)."""
    if (nats := free.loglik - held.loglik) < 1e-6:
        return Misfit(0.0, 1.0)
    freedom, survey = max(1, free.dimension - held.dimension), held.program.problem.table.survey
    deviance = 2 * nats / held.program.design_effect(free.fitted / held.fitted - 1, nats)
    if survey is None:
        return Misfit(nats, float(chdtrc(freedom, deviance)))
    return Misfit(nats, float(fdtrc(freedom, survey.degrees_of_freedom, deviance / freedom)))


def _climbed(stepper: Stepper, point: np.ndarray) -> np.ndarray | None:
    program, amount = stepper.program, point[AMOUNT]
    if not (program.observed(point) > 0).all():
        return None

    def is_settled(before: np.ndarray, after: np.ndarray) -> bool:
        change = np.abs(program.observed(after) / program.observed(before) - 1).max(initial=0)
        return bool(change < 2e-6 and stepper.missed(after) < MET)

    def is_defined(at: np.ndarray) -> bool:
        return bool((program.observed(at) > 0).all())

    free = stepper.is_event
    point = stepper.walk(
        point, free, stepper.curved, lambda at: (0 * at, _loss(program, at)), is_settled, is_defined
    ).point
    point = stepper.restored(point, None, free)
    point[AMOUNT] = amount
    expected = program.observed(point) * program.problem.table.n / program.counts
    return point if stepper.missed(point) < MET and expected.min(initial=1) > 1e-6 else None


def _loss(program: PolynomialProgram, point: np.ndarray) -> StepRows:
    """Minus the mean log-likelihood, by its chords at ever larger changes of each probability."""
    share, sign = program.counts / program.problem.table.n, np.array([[1.0], [-1.0]])
    lengths = np.diff(_RATIOS)
    costs = share[:, None, None] * -np.diff(np.log1p(sign * _RATIOS)) / lengths
    row = np.repeat(np.arange(len(share)), 2 * len(lengths))
    matrix = coo_array(
        (np.broadcast_to(-sign, costs.shape).ravel(), (row, np.arange(len(row)))), (len(share), len(row))
    )
    slopes = csr_array(program.observed_slopes(point).multiply(1 / program.observed(point)[:, None]))
    return StepRows(slopes, 0 * share, 0 * share, Listed(matrix, costs.ravel(), np.resize(lengths, len(row))))
