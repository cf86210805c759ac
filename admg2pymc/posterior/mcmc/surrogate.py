"""Closed-form evidences for the chain over graphs: of a variable given its parents, and surrogates from those."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.inference.dirichlet import Tally, cost_with, index_cells
from admg2pymc.inference.families import Cells
from admg2pymc.posterior.mcmc.masks import (
    Graph,
    count_causes,
    family_key,
    is_within,
    key_of,
    lowest,
    size_of,
)
from admg2pymc.runtime.hashing import home_of
from admg2pymc.runtime.jit import inlined, step

_IDLE_CAUSE = -1.0  # about what a cause costs when an edge already does its work
_IDLE_SHARE = 0.25  # an idle cause costs far less than an idle edge
_IDLE_PAIR = -0.3  # times log n
# Averaging over a cause's states scales the prior variance of a table by the sum of the squared weights.
# These are about the chances that the sum is `_SHRINKAGE` to the power 0, 1, 2 and 3, with two to four states.
_SHRINKAGE, _SHRINKAGE_CHANCES = 0.7, (0.1, 0.3, 0.35, 0.25)


class Families(NamedTuple):
    """The counts, with room to work in and a cache of results."""

    columns: np.ndarray  # (variables, cells)
    sizes: np.ndarray
    counts: np.ndarray  # (rows, cells)
    row_of: np.ndarray  # (variables,): the counts that leave out the cells where it was set
    concentrations: np.ndarray
    idle_pair: float  # about the most that an idle cause of two costs: it can do nothing in many ways
    context: np.ndarray  # (variables,): what `surrogate` has so far let each depend on
    shrinkages: np.ndarray  # (variables,): the power of `_SHRINKAGE` that it has so far given each
    members: np.ndarray  # (variables,): room for a family
    shrunk: np.ndarray  # room for its concentrations
    tally: Tally
    keys: np.ndarray  # as many as a power of two
    values: np.ndarray


def families_of(cells: Cells, concentrations: Sequence[float]) -> Families:
    slots, idle_pair = (
        1 << min(max(len(cells.sizes) + 7, 15), 21),
        _IDLE_PAIR * math.log1p(cells.counts.sum()),
    )
    context, shrinkages, members = np.zeros((3, len(cells.sizes)), np.int64)
    data = cells.columns, cells.sizes, *cells.counts_with_factor(), np.array(concentrations, float)
    return Families(
        *data,
        idle_pair,
        context,
        shrinkages,
        members,
        np.zeros(len(concentrations)),
        cells.tally(),
        np.zeros(slots, np.int64),
        np.zeros(slots),
    )


def no_families() -> Families:
    return families_of(Cells({}, np.zeros((1, 0), np.uint16), np.ones(1, np.int64), np.zeros(0)), ())


@inlined
def family(families: Families, child: int, parents: int) -> float:
    """The log evidence of an unconfounded variable."""
    return _shrunk_family(families, child, parents, 0)


@inlined
def _shrunk_family(families: Families, child: int, parents: int, power: int) -> float:
    key = family_key(child, parents) + power
    slot = home_of(families.keys, key)
    if families.keys[slot] == key:
        return families.values[slot]
    return _store(families, key, _count_family(families, child, parents, power))


@step
def without_causes(families: Families, graph: Graph, members: int) -> float:
    total = 0.0
    while members:
        total += family(families, lowest(members), graph.parents[lowest(members)])
        members &= members - 1
    return total


@step
def surrogate(families: Families, graph: Graph, members: int) -> float:
    """A stand-in for the log evidence of a confounded component."""
    key = key_of(graph, members, members == 0)
    slot = home_of(families.keys, key)
    if families.keys[slot] == key:
        return families.values[slot]
    total, rest = without_causes(families, graph, members), members
    while rest:
        families.context[lowest(rest)], families.shrinkages[lowest(rest)] = graph.parents[lowest(rest)], 0
        rest &= rest - 1
    for place in range(count_causes(graph.causes)):
        if is_within(graph.causes, place, members):
            total += _spanning_gain(families, graph.parents, graph.causes[place])
            total += _shrinkage_gain(families, graph.parents, graph.causes[place])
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
def _shrinkage_gain(families: Families, parents: np.ndarray, cause: int) -> float:
    """What even an idle cause adds, by drawing the prior of its members' tables toward even rows."""
    best, likeliest, odds = -np.inf, 0, 0.0
    for power, chance in enumerate(_SHRINKAGE_CHANCES):
        gain, rest = math.log(chance), cause
        while rest:
            member, rest = lowest(rest), rest & rest - 1
            before = families.shrinkages[member]
            gain += _shrunk_family(families, member, parents[member], before + power)
            gain -= _shrunk_family(families, member, parents[member], before)
        odds = odds * math.exp(best - gain) + 1 if gain > best else odds + math.exp(gain - best)
        if gain > best:
            best, likeliest = gain, power
    while cause:
        families.shrinkages[lowest(cause)] += likeliest
        cause &= cause - 1
    return best + math.log(odds)


@step
def _gain(families: Families, parents: np.ndarray, child: int, other: int) -> tuple[float, int]:
    """From adding the other variable to the child's context, alone or with its parents; and that context."""
    context = best = families.context[child]
    gain, before = (
        _IDLE_CAUSE / _IDLE_SHARE if context >> other & 1 else -np.inf,
        family(families, child, context),
    )
    for wider in (context | 1 << other, (context | 1 << other | parents[other]) & ~(1 << child)):
        if wider != context and family(families, child, wider) - before > gain:
            gain, best = family(families, child, wider) - before, wider
    return gain, best


@inlined
def _store(families: Families, key: int, value: float) -> float:
    slot = home_of(families.keys, key)
    families.keys[slot], families.values[slot] = key, value
    return value


@step
def _count_family(families: Families, child: int, parents: int, power: int) -> float:
    """A Dirichlet's variance is in proportion to 1 / (1 + the sum of its concentrations)."""
    columns, sizes, length = families.columns, families.sizes, 0
    while parents:
        families.members[length], length = lowest(parents), length + 1
        parents &= parents - 1
    families.members[length] = child
    size = index_cells(columns, sizes, families.members, length + 1, families.tally)
    counts = families.counts[families.row_of[child]]
    for place, each in enumerate(families.concentrations):
        families.shrunk[place] = each + (each + 1 / sizes[child]) * (_SHRINKAGE**-power - 1)
    return -cost_with(columns, sizes, -1, size, sizes[child], counts, 1, families.shrunk, families.tally)
