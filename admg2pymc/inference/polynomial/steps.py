"""Linear programs about a point of a polynomial program, and sequences of them (Griffith and Stewart 1961).

Where the program is linear, one step is exact. Elsewhere the steps end at a local optimum.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array

from admg2pymc.compiler.expressions import Expression, Polynomial, evaluate, gradient
from admg2pymc.inference.linear_program import Listed, Mixed, minimise
from admg2pymc.inference.polynomial.program import AMOUNT, PolynomialProgram, leaves_of
from admg2pymc.inference.polynomial.terms import System, terms_of

MET = 1e-7  # a condition that is missed by less
_PENALTY = 1e3  # on missing a condition, against a cost of at most 1
_FRICTION = 1e-7  # on moving an event that is multiplied, so that none moves for nothing
_FREE = 1e-5  # a smaller reduced cost or dual is none
_MOST_STEPS, _FULL_STEPS, _NEWTON_STEPS = 60, 30, 8
_FIRST_REACH, _RAREST = 0.25, 1e-3


class StepRows(NamedTuple):
    """What a step must meet besides the conditions: `low <= slopes @ move + columns @ weights <= high`."""

    slopes: csr_array  # (rows, events)
    low: np.ndarray
    high: np.ndarray
    columns: Listed | None = None


class LinearStep(NamedTuple):
    point: np.ndarray
    gain: float  # the most that types which were not in hand could have lowered the cost
    at_no_cost: list[np.ndarray]  # for each part, the events of the types whose reduced cost is 0
    binding: np.ndarray  # the slopes of the conditions that hold the step back


class Stepper:
    def __init__(self, program: PolynomialProgram) -> None:
        self.program, size = program, program.size
        self._whole = [part for part in program.parts if part.is_whole]
        self._others = [part for part in program.parts if not part.is_whole]
        self.parts = self._whole + self._others
        # The rows: one for each event, which ties it to its part's types, and one for each part's weights.
        self._first_row = size + len(program.parts)
        self._firsts = np.cumsum([0, *(len(part.pool.support) for part in self._whole)])
        self._types = []
        for number, (positions, pool, _) in enumerate(self._whole):
            row, column = np.nonzero(np.vstack([pool.holds, np.ones(len(pool.support))]))
            rows = np.append(positions, size + number)[row]
            self._types.append((np.ones(len(row)), rows, self._firsts[number] + column))
        self._mixed = [
            Mixed(
                pool,
                np.append(positions, size + len(self._whole) + number),
                eye_array(len(positions) + 1, len(positions), format="csr"),
                np.append(np.zeros(len(positions)), 1),
                np.zeros(len(positions)),
            )
            for number, (positions, pool, _) in enumerate(self._others)
        ]
        self.is_event = np.arange(size) > AMOUNT

    @cached_property
    def curved(self) -> np.ndarray:
        """The events that an observation or a condition multiplies by another."""
        return self.curved_in(self.is_event)

    def curved_in(self, is_free: np.ndarray, expression: Expression | None = None) -> np.ndarray:
        program, curved = self.program, np.zeros(len(is_free), bool)
        systems = [program.cells, program.conditions]
        if expression is not None:
            systems.append(System([terms_of(each) for each in leaves_of(expression)]))
            for each in () if isinstance(expression, Polynomial) else leaves_of(expression):
                curved[each.factors] = True
        if program.is_selected.any():
            curved |= program.needed
            curved[[place for key in program.selection.rows[0] for place in key]] = True
        return np.any([curved & is_free, *(system.curvature(is_free)[1] for system in systems)], axis=0)

    def pinned(self, point: np.ndarray, fitted: np.ndarray | None) -> StepRows | None:
        """The rows that give the observations these probabilities."""
        if fitted is None:
            return None
        scale = 1 / np.maximum(fitted, _RAREST)
        lacking = scale * (fitted - self.program.observed(point))
        return StepRows(
            csr_array(self.program.observed_slopes(point, fitted).multiply(scale[:, None])), lacking, lacking
        )

    def missed(self, point: np.ndarray, fitted: np.ndarray | None = None) -> float:
        """The most by which a condition, or an observation's probability, is missed."""
        values = self.program.conditions.at(point)
        worst = np.where(self.program.is_equality, np.abs(values), values).max(initial=0)
        if fitted is None:
            return float(worst)
        return float(
            (np.abs(self.program.observed(point) - fitted) / np.maximum(fitted, _RAREST)).max(initial=worst)
        )

    def step(
        self,
        point: np.ndarray,
        cost: np.ndarray,
        reach: np.ndarray,
        rows: StepRows | None,
        kept: np.ndarray | None = None,
    ) -> LinearStep:
        """The cheapest move of each event by at most its reach, under the conditions that are `kept`, or all."""
        program, size, first = self.program, self.program.size, self._first_row
        values, slopes = program.conditions.at(point), program.conditions.jacobian(point)
        high = -values if kept is None else np.where(kept, -values, np.inf)
        low = np.where(program.is_equality & np.isfinite(high), high, -np.inf)
        rows = rows or StepRows(csr_array((0, size)), np.zeros(0), np.zeros(0))
        count, events = len(values) + len(rows.low), np.arange(AMOUNT + 1, size)
        moves = [(np.full(len(events), -1.0), events, events)]
        for block, start in ((slopes.tocoo(), first), (rows.slopes.tocoo(), first + len(values))):
            moves.append((block.data, start + block.row, block.col))
        # The columns: the types, each event's move up and then down, each row's misses, and those of `rows`.
        up, soft = self._firsts[-1], np.arange(count)
        entries = self._types + [(s * v, r, up + size * (s < 0) + c) for s in (1, -1) for v, r, c in moves]
        entries += [
            (np.full(count, s), first + soft, up + 2 * size + count * (s < 0) + soft) for s in (1.0, -1.0)
        ]
        friction = _FRICTION * np.isfinite(reach)
        costs = [np.zeros(up), friction + cost, friction - cost, np.full(2 * count, _PENALTY)]
        room = np.where(self.is_event, np.inf, 1 - point), np.where(self.is_event, np.inf, point)
        down = np.where(program.needed, np.minimum(point / 2, reach), reach)
        upper = [
            np.full(up, np.inf),
            np.minimum(reach, room[0]),
            np.minimum(down, room[1]),
            np.full(2 * count, np.inf),
        ]
        if (more := rows.columns) is not None:
            start = up + 2 * size + 2 * count
            entries.append((more.matrix.data, first + len(values) + more.matrix.row, start + more.matrix.col))
            costs, upper = [*costs, more.cost], [*upper, more.upper]
        data, *places = map(np.concatenate, zip(*entries, strict=True))
        matrix = coo_array((data, tuple(places)), shape=(first + count, sum(map(len, costs))))
        ties = np.append(point * self.is_event, np.ones(len(program.parts)))
        optimum = minimise(
            self._mixed,
            Listed(matrix, np.concatenate(costs), np.maximum(np.concatenate(upper), 0)),
            np.concatenate([ties, low, rows.low]),
            np.concatenate([ties, high, rows.high]),
            "bounding the effect",
        )
        rise, fall = optimum.weights[-1][up : up + 2 * size].reshape(2, size)
        reduced = np.split(optimum.reduced[-1], self._firsts[1:])[:-1] + optimum.reduced[:-1]
        holds = [part.pool.holds for part in self._whole]
        holds += [
            part.pool.types.holds(types) for part, types in zip(self._others, optimum.types, strict=True)
        ]
        binds = program.is_equality | (np.abs(optimum.duals[first : first + len(values)]) > _FREE)
        return LinearStep(
            np.clip(point + rise - fall, 0, 1),
            optimum.gain,
            [each[:, price < _FREE] for each, price in zip(holds, reduced, strict=True)],
            slopes[binds].toarray(),
        )

    def walk(
        self,
        point: np.ndarray,
        is_free: np.ndarray,
        curved: np.ndarray,
        aim: Callable[[np.ndarray], tuple[np.ndarray, StepRows | None]],
        is_settled: Callable[[np.ndarray, np.ndarray], bool],
        is_defined: Callable[[np.ndarray], bool] = lambda point: True,
        most: int = _MOST_STEPS,
    ) -> LinearStep:
        """Steps by the cost and the rows that `aim` gives. A multiplied event's reach halves when it turns back.

        Where HiGHS cannot solve a step, the walk ends with an infinite `gain`.
        """
        reach, last = np.where(curved, _FIRST_REACH, np.where(is_free, np.inf, 0)), np.zeros(len(point))
        for done in range(most):
            cost, rows = aim(point)
            try:
                step = self.step(point, cost, reach, rows)
            except ArithmeticError:  # as where almost no one is selected
                if not curved.any():
                    raise
                return LinearStep(
                    point,
                    math.inf,
                    [np.zeros((len(p.positions), 1)) for p in self.parts],
                    np.zeros((0, len(point))),
                )
            move = step.point - point
            for _ in range(40):
                if is_defined(point + move) and self._is_selecting(point + move):
                    break
                move = move / 2
            before, point = point, point + move
            if np.abs(move).max() < 1e-12 or is_settled(before, point):
                break
            shrunk, limited = np.minimum(reach, np.abs(move)) / 2, np.abs(move) > 0.99 * reach
            turned = (move * last < 0) & (np.abs(move) > 0.1 * reach)
            changed = np.where(turned, shrunk, np.where(limited, 1.3 * reach, reach))
            reach = np.where(
                curved, changed if done < _FULL_STEPS else np.minimum(changed, 0.75 * reach), reach
            )
            last = np.where(move == 0, last, move)
        return step._replace(point=point)

    def restored(
        self, point: np.ndarray, fitted: np.ndarray | None, is_free: np.ndarray, most: int = _MOST_STEPS
    ) -> np.ndarray:
        """A point nearby that meets the conditions and has these probabilities, or else the nearest to doing so."""
        if self.missed(point, fitted) < MET / 100:
            return point
        curved = self.curved_in(is_free)

        def is_settled(before: np.ndarray, after: np.ndarray) -> bool:
            was, missed = self.missed(before, fitted), self.missed(after, fitted)
            return not curved.any() or missed < MET / 100 or abs(was - missed) < 1e-4 * missed

        return self.walk(
            point, is_free, curved, lambda at: (0 * at, self.pinned(at, fitted)), is_settled, most=most
        ).point

    def descended(
        self, expression: Expression, point: np.ndarray, fitted: np.ndarray, is_free: np.ndarray, bound: float
    ) -> np.ndarray | None:
        """A local minimum among the points that have these probabilities, or None if none of those was found."""

        def aim(at: np.ndarray) -> tuple[np.ndarray, StepRows | None]:
            return unit_cost(expression, at), self.pinned(at, fitted)

        def is_settled(before: np.ndarray, after: np.ndarray) -> bool:
            was, value = (float(evaluate(expression, at)) for at in (before, after))
            is_near = min(abs(was - value), abs(value - bound) / 10) < 1e-6 * (1 + abs(value))
            return value == -math.inf or (is_near and self.missed(after, fitted) < 1e-5)

        def is_defined(at: np.ndarray) -> bool:
            return bool(evaluate(expression, at) < math.inf)

        point = self.walk(
            point, is_free, self.curved_in(is_free, expression), aim, is_settled, is_defined
        ).point
        point = self.restored(point, fitted, is_free, _NEWTON_STEPS)
        return point if self.missed(point, fitted) < MET else None

    def face(self, step: LinearStep, slopes: np.ndarray) -> int:
        """In how many directions these sums of events can move at no cost to the step's optimum."""
        columns, binding = [], step.binding / (np.abs(step.binding).max(axis=1, initial=1e-12)[:, None])
        every = np.vstack([binding, slopes / np.abs(slopes).max(axis=1, initial=1e-12)[:, None]])
        for part, holds in zip(self.parts, step.at_no_cost, strict=True):
            columns.append(every[:, part.positions] @ (holds[:, 1:] * 1.0 - holds[:, :1]))
        moves = np.hstack([np.zeros((len(every), 1)), *columns])
        ranks = [np.linalg.matrix_rank(m, 1e-7) if len(m) else 0 for m in (moves, moves[: len(binding)])]
        return int(ranks[0] - ranks[1])

    def _is_selecting(self, point: np.ndarray) -> bool:
        return bool(self.program.selection.at(point)[0] > 0)


def unit_cost(expression: Expression, point: np.ndarray) -> np.ndarray:
    """The expression's slopes, scaled to at most 1. A pinch of each event gives one to those multiplied by 0."""
    slopes = np.nan_to_num(gradient(expression, point + 1e-9), posinf=0, neginf=0)
    slopes[0] = 0
    return slopes / (np.abs(slopes).max() or 1)
