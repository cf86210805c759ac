"""Linear programs over mixtures of response types (Balke and Pearl 1997), by HiGHS with column generation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, linprog
from scipy.sparse import coo_array, csc_array, csr_array

from admg2pymc.inference.response_types import Pool
from admg2pymc.runtime.clock import seconds_left, tick

GAP = 1e-9
_MOST_ROUNDS = 400
_TIGHT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-9, "presolve": False}


class Mixed(NamedTuple):
    """A column for each type: `matrix` times the events that are true of it, plus `offset`. Weights are from 0 up."""

    pool: Pool
    rows: np.ndarray  # those of the program that it has a part in
    matrix: np.ndarray | csr_array  # (rows, events)
    offset: np.ndarray  # (rows,) a 1 here, in a row that must equal 1, makes the weights a distribution
    cost: np.ndarray  # (events,)
    fee: float = 0.0  # the cost that every type has
    spare: int | None = None  # unused types that stay in the pool; all by default


class Listed(NamedTuple):
    """Columns that are written out, with weights from 0 to `upper`."""

    matrix: coo_array  # (rows, columns)
    cost: np.ndarray
    upper: np.ndarray


class Optimum(NamedTuple):
    value: float
    duals: np.ndarray  # (rows,) the slope of the value in each row's limit
    dual_value: float  # the duals times the limits that they press on
    least_reduced: np.ndarray  # for each `Mixed`, the least reduced cost of any type, in its pool or not
    types: list[np.ndarray]  # for each `Mixed`, those that the last round had
    weights: list[np.ndarray]  # of those types, and last of the listed columns
    reduced: list[np.ndarray]  # their reduced costs

    @property
    def gain(self) -> float:
        """The most that more types could take off the value, where each `Mixed` is a distribution."""
        return -float(np.minimum(self.least_reduced, 0).sum())


def misses(rows: np.ndarray, size: int, penalty: float, signs: Sequence[int] = (1, -1)) -> Listed:
    """Columns by which some rows may miss their limits, at a price. They keep a program that lacks types feasible."""
    count = len(rows) * len(signs)
    entries = np.repeat(np.array(signs, float), len(rows)), (np.tile(rows, len(signs)), np.arange(count))
    return Listed(coo_array(entries, shape=(size, count)), np.full(count, penalty), np.full(count, np.inf))


def minimise(
    mixed: Sequence[Mixed],
    listed: Listed,
    low: np.ndarray,
    high: np.ndarray,
    activity: str,
    gap: Callable[[Optimum], float] = lambda optimum: GAP,
    row_units: np.ndarray | None = None,
) -> Optimum:
    """The least cost with each row from `low` to `high`, to within `gap`. The pools keep the types that helped.

    HiGHS takes an entry under 1e-9 for 0, which would leave a rare cell of a large table no room to move. Given
    `row_units`, the rows are solved in those, and each column in that of its largest entry.
    """
    for _ in range(_MOST_ROUNDS):
        tick(activity)
        optimum, entering = _restricted_optimum(mixed, listed, low, high, row_units)
        if optimum.gain < gap(optimum):
            break
        each = zip(mixed, optimum.weights, entering, strict=False)
        if not sum(
            part.pool.renew(weights > 0, types, part.spare or len(weights)) for part, weights, types in each
        ):
            break
    return optimum


def _restricted_optimum(
    mixed: Sequence[Mixed], listed: Listed, low: np.ndarray, high: np.ndarray, row_units: np.ndarray | None
) -> tuple[Optimum, list[np.ndarray]]:
    """With the types in the pools; and the types that its duals favour."""
    costs, entries, width = [], [], 0
    for part in mixed:
        holds = part.pool.holds
        columns = part.matrix @ holds + part.offset[:, None]
        row, column = np.nonzero(columns)
        entries.append((columns[row, column], part.rows[row], width + column))
        costs.append(part.cost @ holds + part.fee)
        width += holds.shape[1]
    entries.append((listed.matrix.data, listed.matrix.row, width + listed.matrix.col))
    costs.append(listed.cost)
    ends, ranged = np.cumsum(list(map(len, costs))), np.flatnonzero(low < high)
    # A row with room is an equality with a column that takes up its value.
    entries.append((np.full(len(ranged), -1.0), ranged, ends[-1] + np.arange(len(ranged))))
    values, row, column = map(np.concatenate, zip(*entries, strict=True))
    lower = np.append(np.zeros(ends[-1]), low[ranged])
    upper = np.concatenate([np.full(width, np.inf), listed.upper, high[ranged]])
    objective, units, largest, size = (
        np.concatenate([*costs, 0 * ranged]),
        np.ones(len(low)),
        np.ones(len(lower)),
        1.0,
    )
    if row_units is not None:
        units, largest = row_units, 0 * largest
        np.maximum.at(largest, column, np.abs(values / units[row]))
        largest[largest == 0] = 1
        size = np.abs(objective / largest).max() or 1.0
    result = solved(
        objective / largest / size,
        csc_array((values / units[row] / largest[column], (row, column)), shape=(len(low), len(lower))),
        np.where(low < high, 0, low) / units,
        np.column_stack([lower, upper]) * largest[:, None],
    )
    side = np.where(result.eqlin.marginals > 0, low, high)
    duals = np.where(np.isfinite(side), result.eqlin.marginals * size / units, 0)
    least, entering = [], []
    for part in mixed:
        prices = duals[part.rows]
        worth, types = part.pool.types.best(prices @ part.matrix - part.cost, 2 * len(part.rows))
        least.append(part.fee - prices @ part.offset - worth)
        entering.append(types)
    optimum = Optimum(
        result.fun * size,
        duals,
        float(duals @ np.where(np.isfinite(side), side, 0)),
        np.array(least),
        [part.pool.support for part in mixed],
        np.split(result.x / largest, ends)[:-1],
        np.split(result.lower.marginals * size * largest, ends)[:-1],
    )
    return optimum, entering


def solved(
    objective: np.ndarray, matrix: csc_array, targets: np.ndarray, limits: np.ndarray
) -> OptimizeResult:
    """A feasible program of equalities, at tight tolerances if HiGHS can meet them."""
    for options in (_TIGHT, {}):
        timed = options | {"time_limit": max(seconds_left(), 0)}
        result = linprog(objective, A_eq=matrix, b_eq=targets, bounds=limits, options=timed)
        if result.success:
            return result
        tick()
    raise ArithmeticError(f"HiGHS could not solve a feasible program: {result.message}")
