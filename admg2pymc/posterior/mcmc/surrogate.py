"""Closed-form evidences for the chain over graphs: of a variable given its parents, and guesses from those."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.posterior.mcmc.masks import (
    Graph,
    count_causes,
    family_key,
    is_outermost,
    key_of,
    lowest,
    size_of,
)
from admg2pymc.runtime.jit import entry_point, inlined, step

_DENSE_CELLS = 1 << 14
_IDLE_CAUSE = -1.0  # about what a cause costs when an edge already does its work
_IDLE_SHARE = 0.25  # an idle cause costs far less than an idle edge
_IDLE_PAIR = -0.3  # times log n


class Families(NamedTuple):
    """The counts, with room to work in and a hash table of results that is emptied when it fills."""

    columns: np.ndarray  # (variables, cells)
    sizes: np.ndarray
    counts: np.ndarray  # (cells,)
    concentration: float
    idle_pair: float  # about the most that an idle cause of two costs: it can do nothing in many ways
    context: np.ndarray  # (variables,): what `guess` has so far let each depend on
    rows: np.ndarray  # (cells,)
    tally: np.ndarray  # zeros, at least as many as the cells times any variable's levels
    keys: np.ndarray  # as many as a power of two
    values: np.ndarray
    stored: np.ndarray  # (1,)


def families_of(columns: np.ndarray, sizes: np.ndarray, counts: np.ndarray, concentration: float) -> Families:
    slots = 1 << min(max(len(sizes) + 6, 14), 21)
    tally = np.zeros(len(counts) * sizes.max(initial=0) + _DENSE_CELLS)
    scratch = np.zeros(len(sizes), np.int64), np.zeros(len(counts), np.int64), tally
    table = np.zeros(slots, np.int64), np.zeros(slots), np.zeros(1, np.int64)
    return Families(
        columns, sizes, counts, concentration, _IDLE_PAIR * math.log1p(counts.sum()), *scratch, *table
    )


def no_families() -> Families:
    return families_of(np.zeros((0, 0), np.uint16), np.zeros(0, np.int64), np.zeros(0), 1.0)


@entry_point
def family_evidence(families: Families, child: int, parents: int) -> float:
    return _count_family(families, child, parents)


@inlined
def slot_of(keys: np.ndarray, key: int) -> int:
    """Where a hash table has the key, or else the empty place for it."""
    slot = key & len(keys) - 1
    while keys[slot] and keys[slot] != key:
        slot = slot + 1 & len(keys) - 1
    return slot


@inlined
def family(families: Families, child: int, parents: int) -> float:
    """The log evidence of an unconfounded variable."""
    key = family_key(child, parents)
    slot = slot_of(families.keys, key)
    if families.keys[slot]:
        return families.values[slot]
    return _store(families, key, _count_family(families, child, parents))


@step
def guess(families: Families, graph: Graph, members: int) -> float:
    """A stand-in for the log evidence of a confounded component."""
    key = key_of(graph, members, members == 0)
    slot = slot_of(families.keys, key)
    if families.keys[slot]:
        return families.values[slot]
    total, rest = 0.0, members
    while rest:
        total += family(families, lowest(rest), graph.parents[lowest(rest)])
        families.context[lowest(rest)] = graph.parents[lowest(rest)]
        rest &= rest - 1
    for place in range(count_causes(graph.causes)):
        if graph.causes[place] & members and is_outermost(graph.causes, place):
            total += _spanning_gain(families, graph.parents, graph.causes[place])
    return _store(families, key, total)


@step
def _spanning_gain(families: Families, parents: np.ndarray, cause: int) -> float:
    """What the best tree of edges among a cause's members would add to the evidence.

    Each link joins the `context` of both its ends, so that no dependence is counted twice.
    """
    joined, total = cause & -cause, 0.0
    while joined != cause:
        best, member, newcomer = -np.inf, 0, 0
        for one in range(len(parents)):
            for other in range(len(parents)):
                if joined >> one & 1 and (cause ^ joined) >> other & 1:
                    gain = min(
                        _gain(families, parents, one, other)[0], _gain(families, parents, other, one)[0]
                    )
                    if gain > best:
                        best, member, newcomer = gain, one, other
        joined |= 1 << newcomer
        total += max(best, _IDLE_SHARE * best)
        if best > 0:
            families.context[member] = _gain(families, parents, member, newcomer)[1]
            families.context[newcomer] = _gain(families, parents, newcomer, member)[1]
    return max(total, families.idle_pair) if size_of(cause) == 2 else total


@step
def _gain(families: Families, parents: np.ndarray, child: int, other: int) -> tuple[float, int]:
    """From adding the other variable to the child's context, alone or with its parents; and that context."""
    own = best = families.context[child]
    gain, before = _IDLE_CAUSE / _IDLE_SHARE if own >> other & 1 else -np.inf, family(families, child, own)
    for wider in (own | 1 << other, (own | 1 << other | parents[other]) & ~(1 << child)):
        if wider != own and family(families, child, wider) - before > gain:
            gain, best = family(families, child, wider) - before, wider
    return gain, best


@step
def _store(families: Families, key: int, value: float) -> float:
    families.stored[0] += 1
    if families.stored[0] > len(families.keys) // 2:
        families.stored[0] = 1
        for slot in range(len(families.keys)):
            families.keys[slot] = 0
    slot = slot_of(families.keys, key)
    families.keys[slot], families.values[slot] = key, value
    return value


@step
def _count_family(families: Families, child: int, parents: int) -> float:
    """Each row of the table is Dirichlet-multinomial. Only rows that occur are counted, so any size will do."""
    span = 1
    for cell in range(len(families.rows)):
        families.rows[cell] = 0
    while parents:
        span = _split_rows(families, lowest(parents), span)
        parents &= parents - 1
    of_rows = _log_rising(families, families.sizes[child] * families.concentration)
    _split_rows(families, child, span)
    return _log_rising(families, families.concentration) - of_rows


@inlined
def _split_rows(families: Families, variable: int, span: int) -> int:
    """Number the cells, now below `span`, by one more variable. Returns the new span."""
    rows, tally, size = families.rows, families.tally, families.sizes[variable]
    if span * size > len(tally):
        span = 0
        for cell in range(len(rows)):
            if not tally[rows[cell]]:
                span += 1
                tally[rows[cell]] = span
            rows[cell] = int(tally[rows[cell]]) - 1
        for row in range(len(tally)):
            tally[row] = 0
    for cell in range(len(rows)):
        rows[cell] = rows[cell] * size + families.columns[variable, cell]
    return span * size


@step
def _log_rising(families: Families, concentration: float) -> float:
    """The sum over rows of log Gamma(count + concentration) / Gamma(concentration)."""
    rows, tally, total, empty = families.rows, families.tally, 0.0, math.lgamma(concentration)
    for cell in range(len(rows)):
        tally[rows[cell]] += families.counts[cell]
    for cell in range(len(rows)):
        count, tally[rows[cell]] = tally[rows[cell]], 0
        if count:
            total += math.log(concentration) if count == 1 else math.lgamma(count + concentration) - empty
    return total
