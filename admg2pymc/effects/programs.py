"""Linear programs over response types (Balke and Pearl 1997), solved by HiGHS with column generation."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, linprog
from scipy.sparse import csc_array, csr_array

from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import SizeError, listed
from admg2pymc.inference.response_types import Types, distinct
from admg2pymc.runtime.clock import seconds_left, tick

MAX_CELLS = 1000  # in one stratum
MAX_EVENTS = 8000
_PENALTY = 1e4  # on missing a target, which keeps a program feasible while it lacks columns
_GAP = 1e-9
_MISSED = 1e-7
_MOST_ROUNDS = 400
_ALL_COLUMNS = 1500
_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-9, "presolve": False}


class Solution(NamedTuple):
    bound: float  # no model has a lower cost
    point: np.ndarray  # the program's own factors
    is_feasible: bool = True  # whether the point meets the constraints
    mixture: tuple[np.ndarray, np.ndarray] | None = None  # its types and their weights


class Constraints(NamedTuple):
    """`rows @ events` is within `tolerance` of `targets`."""

    rows: csr_array
    targets: np.ndarray
    tolerance: np.ndarray


class Program:
    """The values that some factors take together over the models that fit best. Here they have just one."""

    is_relaxed = False  # whether some of its points may belong to no model of the graph
    is_settled = True  # whether the fit that it holds to is known to be the best

    def __init__(self, positions: np.ndarray, fixed: np.ndarray | None) -> None:
        self.positions = positions  # the factors' places in a point, ascending
        self.fixed = fixed  # the factors' one value, once they are known to have one

    @cached_property
    def start(self) -> np.ndarray:
        return self.minimise(np.zeros(len(self.positions))).point

    @cached_property
    def is_fixed(self) -> bool:
        """A set that has no width in a random direction is a point."""
        if self.fixed is None:
            direction = np.random.default_rng(0).normal(size=len(self.positions))
            low, high = self.minimise(direction), self.minimise(-direction)
            self.fixed = low.point if -high.bound - low.bound < 10 * _GAP else None
        return self.fixed is not None

    def realised(self, point: np.ndarray, cost: np.ndarray, search: bool) -> np.ndarray | None:
        """The factors of a model of the graph that fits best, as near in cost to `point` as can be found."""
        return point

    def minimise(self, cost: np.ndarray) -> Solution:
        if self.fixed is None:
            return self._minimise(cost)
        return Solution(float(cost @ self.fixed), self.fixed)

    def _minimise(self, cost: np.ndarray) -> Solution:
        raise NotImplementedError


class Mixtures(Program):
    """The mixtures of types that meet linear constraints.

    Args:
        reads: (factors, events) each factor as a multiple of an event.
        support: The types to start from.
    """

    def __init__(
        self,
        positions: np.ndarray,
        types: Types,
        reads: csr_array,
        constraints: Constraints,
        support: np.ndarray,
    ) -> None:
        super().__init__(positions, None)
        self.types, self.reads, self.constraints, self.support = types, reads, constraints, support

    def _minimise(self, cost: np.ndarray) -> Solution:
        scale = np.abs(cost).max(initial=0) or 1.0
        prices, (rows, targets, tolerance) = self.reads.T @ (cost / scale), self.constraints
        worth, best = self.types.best(-prices)
        bound, support, weights = -worth, best, np.ones(1)
        if len(targets) and self.types.listed is not None and len(self.types.listed[0]) <= _ALL_COLUMNS:
            self.support = self.types.listed[0]
        for _ in range(_MOST_ROUNDS if len(targets) else 0):
            tick("bounding the effect")
            holds = self.types.holds(support := self.support).astype(float)
            value, weights, duals, missed = _solve(prices @ holds, rows @ holds, targets, tolerance)
            worth, entering = self.types.best(rows.T @ duals - prices, 2 * len(targets))
            # Weak duality: this holds for any multipliers, so no tolerance of the solver's can spoil it.
            bound = max(bound, float(duals @ targets - np.abs(duals) @ tolerance - worth))
            if value - bound < _GAP:
                break
            kept = (weights > 0) | (np.arange(len(support)) >= len(support) - 6 * len(targets))
            self.support = distinct(np.vstack([support[kept], entering]))
            if np.array_equal(self.support, support[kept]):
                break
        support, weights = support[weights > 0], weights[weights > 0]
        point = self.reads @ (self.types.holds(support) @ weights)
        if len(targets) and missed > _MISSED:
            return Solution(-scale * self.types.best(-prices)[0], point, False)
        return Solution(scale * bound, point, True, (support, weights))


def summing(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


def check_size(plan: Plan, cells: int, events: int) -> None:
    for size, limit, unit in ((cells, MAX_CELLS, "cells"), (events, MAX_EVENTS, "cells and factors")):
        if size > limit:
            raise SizeError(
                f"the program for {listed(plan.members)} has {size:,} {unit} in one stratum, past the limit of "
                f"{limit:,}; merge levels, or make each covariate a parent of all these variables"
            )


def _solve(
    costs: np.ndarray, columns: np.ndarray, targets: np.ndarray, tolerance: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, float]:
    """The least cost, its weights, the targets' multipliers and by how much the targets are missed."""
    size, count = columns.shape
    slack, loose = np.eye(size + 1, size), np.flatnonzero(tolerance)
    matrix = csc_array(np.hstack([np.vstack([columns, np.ones(count)]), slack, -slack, slack[:, loose]]))
    limits = np.tile([0, np.inf], (matrix.shape[1], 1))
    limits[count + 2 * size :] = np.outer(tolerance[loose], [-1, 1])
    objective = np.concatenate([costs, np.full(2 * size, _PENALTY), np.zeros(len(loose))])
    result = solved(objective, matrix, np.append(targets, 1), limits)
    return result.fun, result.x[:count], result.eqlin.marginals[:-1], result.x[count : count + 2 * size].sum()


def solved(
    objective: np.ndarray, matrix: csc_array, targets: np.ndarray, limits: np.ndarray
) -> OptimizeResult:
    """A feasible program of equalities, at tight tolerances if HiGHS can meet them."""
    for options in (_OPTIONS, {}):
        timed = options | {"time_limit": max(seconds_left(), 0)}
        result = linprog(objective, A_eq=matrix, b_eq=targets, bounds=limits, options=timed)
        if result.success:
            return result
        tick()
    raise ArithmeticError(f"HiGHS could not solve a feasible program: {result.message}")
