"""The values that a query's factors can take over the models that fit best."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import SizeError, listed
from admg2pymc.inference.linear_program import GAP, Mixed, minimise, misses
from admg2pymc.inference.response_types import Pool, Types

MAX_CELLS = 1000  # in one stratum
MAX_EVENTS = 8000
_PENALTY = 1e4  # on missing a target, which keeps a program feasible while it lacks columns
_MISSED = 1e-7
_ALL_COLUMNS = 1500


class Solution(NamedTuple):
    bound: float  # no model has a lower cost
    point: np.ndarray  # the program's own factors
    is_feasible: bool = True  # whether the point meets the conditions
    mixture: tuple[np.ndarray, np.ndarray] | None = None  # its types and their weights
    duals: np.ndarray | None = None  # the slope of `bound` in each condition's limit


class Conditions(NamedTuple):
    """`rows @ events` is from `low` to `high`. Either may be infinite."""

    rows: csr_array
    low: np.ndarray
    high: np.ndarray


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
            self.fixed = low.point if -high.bound - low.bound < 10 * GAP else None
        return self.fixed is not None

    def realised(self, point: np.ndarray, cost: np.ndarray) -> np.ndarray | None:
        """The factors of a model of the graph that fits best, near in cost to `point`, if one is at hand."""
        return point

    def minimise(self, cost: np.ndarray) -> Solution:
        if self.fixed is None:
            return self._minimise(cost)
        return Solution(float(cost @ self.fixed), self.fixed)

    def _minimise(self, cost: np.ndarray) -> Solution:
        raise NotImplementedError


class Mixtures(Program):
    """The mixtures of types that meet linear conditions.

    Args:
        reads: (factors, events) each factor as a multiple of an event.
        support: The types to start from.
    """

    def __init__(
        self,
        positions: np.ndarray,
        types: Types,
        reads: csr_array,
        conditions: Conditions,
        support: np.ndarray,
    ) -> None:
        super().__init__(positions, None)
        if len(conditions.low) and types.listed is not None and len(types.listed[0]) <= _ALL_COLUMNS:
            support = types.listed[0]
        self.types, self.reads, self.conditions, self.pool = types, reads, conditions, Pool(types, support)

    def _minimise(self, cost: np.ndarray) -> Solution:
        scale = np.abs(cost).max(initial=0) or 1.0
        prices, (_, low, high) = self.reads.T @ (cost / scale), self.conditions
        worth, best = self.types.best(-prices)
        if not (size := len(low)):
            point = self.reads @ self.types.holds(best)[:, 0].astype(float)
            return Solution(-scale * worth, point, True, (best, np.ones(1)), np.zeros(0))
        every = np.arange(size + 1)
        mixed = Mixed(self.pool, every, self._with_total, (every == size) * 1.0, prices, spare=6 * size)
        slack = misses(every[:-1], size + 1, _PENALTY)
        optimum = minimise([mixed], slack, np.append(low, 1), np.append(high, 1), "bounding the effect")
        (support,), (weights, missed) = optimum.types, optimum.weights
        support, weights = support[weights > 0], weights[weights > 0]
        point = self.reads @ (self.types.holds(support) @ weights)
        if missed.sum() > _MISSED:
            return Solution(-scale * worth, point, False)
        # Weak duality: this holds for any multipliers, so no tolerance of the solver's can spoil it.
        bound = max(-worth, optimum.dual_value + float(optimum.least_reduced[0]))
        return Solution(scale * bound, point, True, (support, weights), scale * optimum.duals[:-1])

    @cached_property
    def _with_total(self) -> csr_array:
        """The rows, and an empty one for the sum of the weights."""
        rows = self.conditions.rows
        return csr_array(
            (rows.data, rows.indices, np.append(rows.indptr, rows.nnz)), (rows.shape[0] + 1, rows.shape[1])
        )


def summing(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


def check_size(plan: Plan, cells: int, events: int) -> None:
    for size, limit, unit in ((cells, MAX_CELLS, "cells"), (events, MAX_EVENTS, "cells and factors")):
        if size > limit:
            raise SizeError(
                f"the program for {listed(plan.members)} has {size:,} {unit} in one stratum, past the limit of "
                f"{limit:,}; merge levels, or make each covariate a parent of all these variables"
            )
