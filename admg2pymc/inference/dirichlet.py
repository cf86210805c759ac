"""Negative log evidence of one variable given its parents, from counts that may be fractional."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.runtime.jit import entry_point, step
from admg2pymc.runtime.special import log_rising_sum

MAX_TABLE_CELLS = 1 << 21


class Tally(NamedTuple):
    """Room to count a table in."""

    entries: np.ndarray  # (cells,): where in the family's table each cell of the data falls
    counts: np.ndarray
    totals: np.ndarray

    @staticmethod
    def of(cells: int, room: int) -> Tally:
        return Tally(np.empty(cells, np.uint32), np.empty(room), np.empty(room))


@entry_point
def family_costs(
    columns: np.ndarray,
    sizes: np.ndarray,
    family: np.ndarray,
    extras: np.ndarray,
    weights: np.ndarray,
    concentrations: np.ndarray,
    tally: Tally,
) -> np.ndarray:
    """The cost of `family` (parents, then the child) with each of `extras` as a further parent; -1 is none.

    `weights[cell, state]` shares each cell's count among the states of the child's hidden parents. A table
    that the tally has no room for costs infinity. The table's prior has any one of `concentrations`, with equal chance.
    """
    size = index_cells(columns, sizes, family, len(family), tally)
    states, levels = weights.shape[1], sizes[family[-1]]
    costs = np.empty(len(extras))
    for place, extra in enumerate(extras):
        costs[place] = cost_with(
            columns, sizes, extra, size, levels, weights.ravel(), states, concentrations, tally
        )
    return costs


@entry_point
def number_groups(columns: np.ndarray, sizes: np.ndarray, variables: np.ndarray, tally: Tally) -> int:
    """Number the joint values of some variables as they appear, in `tally.entries`, and return how many."""
    return _renumber(tally, index_cells(columns, sizes, variables, len(variables), tally))


@step
def index_cells(columns: np.ndarray, sizes: np.ndarray, family: np.ndarray, length: int, tally: Tally) -> int:
    """Index the cells by the first variables of `family`, and return the size of their table.

    Rows that never occur are left out where they would not fit, so room for the cells times any variable's
    levels is enough for any family.
    """
    index, size = tally.entries, 1
    for cell in range(len(index)):
        index[cell] = 0
    for place in range(length):
        column, levels = columns[family[place]], np.uint32(sizes[family[place]])
        if size * levels > len(tally.counts):
            size = _renumber(tally, size)
        size *= sizes[family[place]]
        if size > len(tally.counts):
            break
        for cell in range(len(index)):
            index[cell] = np.uint32(index[cell] * levels) + column[cell]
    return size


@step
def _renumber(tally: Tally, size: int) -> int:
    index, known, count = tally.entries, tally.counts, 0
    for entry in range(size):
        known[entry] = 0
    for cell in range(len(index)):
        if not known[index[cell]]:
            count += 1
            known[index[cell]] = count
        index[cell] = np.uint32(known[index[cell]] - 1)
    return count


@step
def cost_with(
    columns: np.ndarray,
    sizes: np.ndarray,
    extra: int,
    size: int,
    levels: int,
    weights: np.ndarray,
    states: int,
    concentrations: np.ndarray,
    tally: Tally,
) -> float:
    """Of the indexed family with one further parent. Each run of `levels` counts is Dirichlet-multinomial."""
    entries = size if extra < 0 else size * sizes[extra]
    if entries * states > len(tally.counts):
        return np.inf
    counts, totals = tally.counts, tally.totals
    for entry in range(entries * states):
        counts[entry] = 0
    _count(counts, entries, tally.entries, columns[max(extra, 0)], 0 if extra < 0 else size, weights, states)
    rows = entries * states // levels
    for row in range(rows):
        total = 0.0
        for level in range(levels):
            total += counts[np.uint64(row * levels + level)]
        totals[row] = total
    rows, entries = _drop_zeros(totals, rows), _drop_zeros(counts, entries * states)
    least, odds = np.inf, 0.0
    for each in concentrations:
        cost = log_rising_sum(totals, 0, rows, levels * each) - log_rising_sum(counts, 0, entries, each)
        odds = odds * math.exp(cost - least) + 1 if cost < least else odds + math.exp(least - cost)
        least = min(least, cost)
    return least - math.log(odds / len(concentrations))


@step
def _drop_zeros(values: np.ndarray, length: int) -> int:
    filled = np.uint64(0)
    for place in range(length):
        value = values[place]
        values[filled] = value
        filled += np.uint64(value > 0)
    return int(np.int64(filled))


@step
def _count(
    counts: np.ndarray,
    entries: int,
    index: np.ndarray,
    extra: np.ndarray,
    stride: int,
    weights: np.ndarray,
    states: int,
) -> None:
    """One table after another, for each state. Unsigned indices need no test for negative ones."""
    if states == 1:
        for cell in range(len(index)):
            counts[np.uint64(index[cell] + stride * extra[cell])] += weights[cell]
        return
    for cell in range(len(index)):
        entry = index[cell] + stride * extra[cell]
        for state in range(states):
            counts[np.uint64(state * entries + entry)] += weights[np.uint64(cell * states + state)]
