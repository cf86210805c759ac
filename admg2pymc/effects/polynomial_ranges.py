"""The bounds and the interval of a query in a polynomial program."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.special import chdtri, fdtri

from admg2pymc.compiler.expressions import Expression, Span, evaluate, negated
from admg2pymc.effects.bounds import Bounder
from admg2pymc.effects.profile import tangents, unseen_count
from admg2pymc.errors import SizeError
from admg2pymc.inference.linear_program import Listed
from admg2pymc.inference.polynomial.extremes import Extreme, Fibre
from admg2pymc.inference.polynomial.fits import ProgramFit
from admg2pymc.inference.polynomial.program import AMOUNT, PolynomialProgram
from admg2pymc.inference.polynomial.steps import MET, LinearStep, Stepper, StepRows, unit_cost
from admg2pymc.runtime.clock import tick

_STATES = (4, 3, 5)  # of each hidden cause, in each attempt to reach a bound
_MOST_ROWS = 1e8  # more would leave the linear programs no room, and count as this many
_SETTLED = 0.005  # of the margin
_MOST_STEPS = 25


class ProgramEnd:
    """The lower bound of the query times a sign. It is valid wherever its work is stopped."""

    def __init__(self, fibre: Fibre, sign: int, span: Span) -> None:
        self._fibre, self._fit, self._sign = fibre, fibre.fit, sign
        self._program, self._span = fibre.fit.program, span if sign > 0 else (-span[1], -span[0])
        self._expression = self._signed(self._program)
        self._extreme = Extreme(self._span[0], fibre.start)
        self._value = math.nan  # at the extreme's point
        self._modelled = math.nan  # in a model of the graph

    @property
    def bound(self) -> float:
        return self._sign * float(np.fmin(self._extreme.bound, self._value))

    @property
    def reached(self) -> float:
        """By a model of the graph that fits best, or NaN."""
        return self._sign * self._modelled if self._fit.is_settled else math.nan

    def solve(self) -> ProgramEnd:
        tick("bounding the effect")
        for extreme in self._extremes():
            self._extreme, self._value = extreme, float(evaluate(self._expression, extreme.point))
            self._modelled = self._value if self._program.is_exact else math.nan
        return self

    def reach(self) -> None:
        """Where the program only relaxes the graph, by hidden causes of a few states."""
        for states in () if self._program.is_exact else _STATES:
            with suppress(SizeError):
                if not self._modelled < self._extreme.bound + 5e-5:
                    self._modelled = float(np.fmin(self._modelled, self._least_with(states)))

    def limit(self, level: float, opposite: Callable[[], ProgramEnd]) -> float:
        """The interval's end.

        Where the observations are polynomials, an extreme may lie where the table has no hold on the query, as at a
        prevalence of 0. Sampling error can then carry the other extreme past it.
        """
        if self._extreme.bound == -math.inf or not math.isfinite(self._value):
            return self._sign * self._span[0]
        profile, unproven = (
            _Profile(self._fit, self._expression, level),
            max(self._value - self._extreme.bound, 0),
        )
        lowest = profile.least(self._extreme.point)
        if self._program.is_selected.any() or self._program.cells.curvature(self._fibre.is_free)[0].any():
            lowest = min(lowest, profile.least(opposite()._extreme.point))
        return self._sign * (min(lowest, self._value) - unproven)

    def _extremes(self) -> Iterator[Extreme]:
        extreme = self._extreme
        if self._fibre.is_linear(self._expression):
            extreme = Bounder(self._fibre).extreme(self._expression, 1)
            extreme = extreme._replace(bound=max(extreme.bound, self._span[0]))
        yield extreme
        yield from self._fibre.search(self._expression, (extreme.bound, self._span[1]), extreme.point)

    def _least_with(self, states: int) -> float:
        tick("looking for models that reach the bounds")
        stepper = Stepper(program := PolynomialProgram(self._program.problem, states))
        expression, start = self._signed(program), program.start(self._fit.point[AMOUNT], states)
        point = stepper.descended(expression, start, self._fit.fitted, stepper.is_event, self._extreme.bound)
        return math.nan if point is None else float(evaluate(expression, point))

    def _signed(self, program: PolynomialProgram) -> Expression:
        return program.expression if self._sign > 0 else negated(program.expression)


def is_locally_identified(fit: ProgramFit) -> bool:
    """Whether, at a random model, no change that leaves the observations and the equalities alone moves the query."""
    stepper, program = fit.stepper, fit.program
    point = stepper.restored(program.start(fit.point[AMOUNT], 1), None, stepper.is_event)
    held = [program.observed_slopes(point), program.conditions.jacobian(point)[program.is_equality]]
    every = LinearStep(
        point, 0.0, [part.pool.holds for part in stepper.parts], np.vstack([m.toarray() for m in held])
    )
    return stepper.missed(point) < MET and not stepper.face(every, unit_cost(program.expression, point)[None])


class _Profile:
    """The region of `profile.profile_margin`, where the observations are polynomials and conditions may bind."""

    def __init__(self, fit: ProgramFit, expression: Expression, level: float) -> None:
        self._fit, self._program, self._expression, self._level = fit, fit.program, expression, level
        self._counts = self._program.counts * min(1, _MOST_ROWS / self._program.problem.table.n)

    def least(self, extreme: np.ndarray) -> float:
        stepper, first = self._fit.stepper, float(evaluate(self._expression, extreme))
        curved, point, nats = stepper.curved_in(stepper.is_event, self._expression), extreme, 0.0
        wanted, value = self._nats(1), first
        if not len(self._counts) or not math.isfinite(first):
            return first

        def is_settled(before: np.ndarray, after: np.ndarray) -> bool:
            was, value = (float(evaluate(self._expression, at)) for at in (before, after))
            is_still = abs(was - value) < _SETTLED * abs(first - value) + 1e-7
            return not curved.any() or value == -math.inf or (is_still and stepper.missed(after) < 1e-4)

        def is_defined(at: np.ndarray) -> bool:
            return bool(evaluate(self._expression, at) < math.inf)

        for attempt in range(4):
            nats = wanted

            def aim(at: np.ndarray, nats: float = nats) -> tuple[np.ndarray, StepRows]:
                return unit_cost(self._expression, at), self._rows(at, nats)

            tick("finding the interval")
            step = stepper.walk(point, stepper.is_event, curved, aim, is_settled, is_defined, _MOST_STEPS)
            point, value = step.point, float(evaluate(self._expression, step.point))
            if value == -math.inf or step.gain == math.inf:
                return -math.inf
            freedom = 1 + max(0, self._fit.dimension - self._fit.face(step))
            ratios = self._program.observed(point) / self._fit.fitted - 1
            wanted = self._nats(freedom) * self._program.design_effect(ratios, nats)
            if wanted < 1.01 * nats and (attempt or wanted > 0.9 * nats):
                break
        return value

    def _nats(self, freedom: int) -> float:
        if (survey := self._program.problem.table.survey) is None:
            return chdtri(freedom, 1 - self._level) / 2
        return freedom * fdtri(freedom, survey.degrees_of_freedom, self._level) / 2

    def _rows(self, point: np.ndarray, nats: float) -> StepRows:
        """A row for each observation, in standard errors, and one for the loss."""
        scale = np.sqrt(self._counts) / self._fit.fitted
        slopes = csr_array(self._program.observed_slopes(point).multiply(scale[:, None]))
        slopes.resize((len(scale) + 1, len(point)))
        lacking = scale * (self._fit.fitted - self._program.observed(point))
        return StepRows(slopes, np.append(lacking, -np.inf), np.append(lacking, nats), self._columns)

    @cached_property
    def _columns(self) -> Listed:
        """The loss has a linear part, which is the price of leaving the model's edge."""
        steps, slopes, lengths = tangents(self._counts, np.ones(len(self._counts)))
        edge = chdtri(1, 1 - self._level) / 2 / unseen_count(self._level)
        loss = slopes - edge * self._counts[steps.row] * steps.data
        places = np.append(steps.row, 0 * steps.row + len(self._counts)), np.tile(steps.col, 2)
        matrix = coo_array((np.append(-np.sign(steps.data), loss), places))
        return Listed(matrix, np.zeros(len(lengths)), lengths)
