"""Negative log evidence of one variable given its parents, from counts that may be fractional."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.inference.lanes import QUAD, quad, store
from admg2pymc.runtime.jit import entry_point, step
from admg2pymc.runtime.special import log_rising_sum

MAX_TABLE_CELLS = 1 << 21
_NEGLIGIBLE_NATS = 25.0
_COPIES = 4


class Tally(NamedTuple):
    """Room to count a table in."""

    entries: np.ndarray  # (cells,): where in the family's table each cell of the data falls
    counts: np.ndarray
    totals: np.ndarray

    @staticmethod
    def of(cells: int, room: int) -> Tally:
        return Tally(np.empty(cells, np.uint32), np.empty(room), np.empty(room))


@entry_point
def table_family_cost(
    columns: np.ndarray,
    sizes: np.ndarray,
    family: np.ndarray,
    counts: np.ndarray,
    concentrations: np.ndarray,
    tally: Tally,
) -> float:
    """Of parents and then their child. The table's prior has any one of `concentrations`, with equal chance."""
    size = index_cells(columns, sizes, family, len(family), tally)
    return cost_with(columns, sizes, -1, size, sizes[family[-1]], counts, 1, concentrations, tally)


@entry_point
def number_groups(columns: np.ndarray, sizes: np.ndarray, variables: np.ndarray, tally: Tally) -> int:
    """Number the joint values of some variables as they appear, in `tally.entries`, and return how many."""
    return _renumber(tally, index_cells(columns, sizes, variables, len(variables), tally))


@step
def index_cells(columns: np.ndarray, sizes: np.ndarray, family: np.ndarray, length: int, tally: Tally) -> int:
    """Index the cells by the first variables of `family`, and return the size of their table.

    Rows that never occur are left out once they outnumber the cells, so room for the cells times any variable's
    levels is enough for any family.
    """
    index, size = tally.entries, 1
    for cell in range(len(index)):
        index[cell] = 0
    for place in range(length):
        column, levels = columns[family[place]], np.uint32(sizes[family[place]])
        if size > len(index) or size * levels > len(tally.counts):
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
    """Of the indexed family with one further parent."""
    entries = size if extra < 0 else size * sizes[extra]
    if entries * states > len(tally.counts):
        return np.inf
    count_table(tally, entries, columns[max(extra, 0)], 0 if extra < 0 else size, weights, states, 1, entries)
    return table_cost(tally, entries * states, levels, concentrations)


@step
def table_cost(tally: Tally, entries: int, levels: int, concentrations: np.ndarray) -> float:
    """Each run of `levels` counts is Dirichlet-multinomial.

    The evidence falls away on both sides of the best concentration, so those beyond a negligible one are skipped.
    """
    counts, totals = tally.counts, tally.totals
    rows = entries // levels
    for row in range(rows):
        total = 0.0
        for level in range(levels):
            total += counts[np.uint64(row * levels + level)]
        totals[row] = total
    rows, entries = _drop_zeros(totals, rows), _drop_zeros(counts, entries)
    least, odds, best, low, high = np.inf, 0.0, 0.0, 0.0, np.inf
    for each in concentrations:
        if low < each < high:
            cost = log_rising_sum(totals, 0, rows, levels * each) - log_rising_sum(counts, 0, entries, each)
            odds = odds * math.exp(cost - least) + 1 if cost < least else odds + math.exp(least - cost)
            gap, worse = abs(cost - least), each
            if cost < least:
                least, best, worse = cost, each, best
            if gap > _NEGLIGIBLE_NATS:
                low, high = (low, worse) if worse > best else (worse, high)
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
def count_table(
    tally: Tally,
    entries: int,
    extra: np.ndarray,
    stride: int,
    weights: np.ndarray,
    states: int,
    entry_step: int,
    state_step: int,
) -> None:
    """Count the indexed table, with `extra` as a further parent if it has a `stride`.

    `weights[cell, state]` shares each cell's count among hidden states.
    Unsigned indices need no test for negative ones.
    """
    counts, index = tally.counts, tally.entries
    # Neighbouring cells would each wait for the last to add to one entry, so a small table is counted in copies.
    padded = 1 if states == 1 else -(-states // QUAD) * QUAD
    small = _COPIES * entries < len(index) and _COPIES * entries * padded <= len(tally.totals)
    done = _count_in_copies(tally, entries, extra, stride, weights, states, padded) if small else 0
    for state in range(states):
        for entry in range(entries):
            total = 0.0
            for copy in range(_COPIES if small else 0):
                total += tally.totals[np.uint64((entry * _COPIES + copy) * padded + state)]
            counts[np.uint64(state * state_step + entry * entry_step)] = total
    for cell in range(done, len(index)):
        entry = (index[np.uint64(cell)] + stride * extra[np.uint64(cell)]) * entry_step
        for state in range(states):
            counts[np.uint64(state * state_step + entry)] += weights[np.uint64(cell * states + state)]


@step
def _count_in_copies(
    tally: Tally, entries: int, extra: np.ndarray, stride: int, weights: np.ndarray, states: int, padded: int
) -> int:
    """Count into `totals[entry, copy, state]`, and return how many cells that covers.

    A cell's last quad runs on into the next cell's weights, which land in the padding. The last cell has no next.
    """
    copies, index = tally.totals, tally.entries
    for entry in range(entries * _COPIES * padded):
        copies[entry] = 0
    if states == 1:
        for cell in range(len(index)):
            place = (index[cell] + stride * extra[cell]) * _COPIES + (cell & _COPIES - 1)
            copies[np.uint64(place)] += weights[cell]
        return len(index)
    for first in range(0, states, QUAD):
        for cell in range(len(index) - 1):
            place = ((index[cell] + stride * extra[cell]) * _COPIES + (cell & _COPIES - 1)) * padded + first
            store(copies, place, quad(copies, place) + quad(weights, cell * states + first))
    return len(index) - 1
