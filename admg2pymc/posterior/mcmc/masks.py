"""Graphs as arrays of bit masks, for the compiled chain over graphs."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from admg2pymc.runtime.hashing import scrambled
from admg2pymc.runtime.jit import inlined, step


class Graph(NamedTuple):
    """One graph, or one in each row. A cause may lie inside another."""

    parents: np.ndarray  # (variables,)
    causes: np.ndarray  # in descending order, and ended by at least one 0


class GraphPrior(NamedTuple):
    allowed_parents: np.ndarray  # (variables,), as is the next
    required_parents: np.ndarray
    edge_weights: np.ndarray  # [child, parent]: what the edge adds to the log prior
    pair_odds: np.ndarray  # log odds of each cause of two: -inf if forbidden, inf if required
    thinning: np.ndarray  # a larger cause's rate is that of its size, times this for each of its pairs
    rates: np.ndarray  # by size


@inlined
def lowest(mask: int) -> int:
    return trailing_zeros(mask)  # type: ignore[call-arg]  # an intrinsic omits its first parameter


@inlined
def size_of(mask: int) -> int:
    size = 0
    while mask:
        mask &= mask - 1
        size += 1
    return size


@inlined
def uniform(counter: np.ndarray) -> float:
    """A variate in (0, 1). Setting the counter back repeats it, so a step can be dropped and taken again."""
    counter[0] += 1
    return ((scrambled(counter[0]) >> 12 & (1 << 52) - 1) + 0.5) / (1 << 52)


@inlined
def family_key(child: int, parents: int) -> int:
    return scrambled(parents << 8 | child + 1)


@inlined
def cause_key(cause: int) -> int:
    return scrambled(cause << 8)


@inlined
def copy_graph(source: Graph, target: Graph) -> None:
    for variable in range(len(source.parents)):
        target.parents[variable] = source.parents[variable]
    place = 0
    while source.causes[place] or target.causes[place]:
        target.causes[place] = source.causes[place]
        place += 1


@inlined
def count_causes(causes: np.ndarray) -> int:
    count = 0
    while causes[count]:
        count += 1
    return count


@inlined
def has_cause(causes: np.ndarray, cause: int) -> bool:
    place = 0
    while causes[place] > cause:
        place += 1
    return causes[place] == cause


@step
def toggle_cause(causes: np.ndarray, cause: int) -> bool:
    """Add the cause or remove it. Returns False if there is no room."""
    place = 0
    while causes[place] > cause:
        place += 1
    if causes[place] == cause:
        while causes[place]:
            causes[place] = causes[place + 1]
            place += 1
        return True
    if causes[len(causes) - 2]:
        return False
    while cause:
        cause, causes[place] = causes[place], cause
        place += 1
    return True


@inlined
def is_within(causes: np.ndarray, place: int, members: int) -> bool:
    """Whether a cause has no others than these members, and lies inside no other cause."""
    if causes[place] & ~members:
        return False
    inside = False
    for larger in range(place):
        inside |= causes[larger] & causes[place] == causes[place]
    return not inside


@inlined
def component_of(causes: np.ndarray, variable: int) -> int:
    members, before = 1 << variable, 0
    while members != before:
        before, place = members, 0
        while causes[place]:
            if causes[place] & members:
                members |= causes[place]
            place += 1
    return members


@step
def key_of(graph: Graph, members: int, inner_causes: bool) -> int:
    """Of the parents and causes of a component or an atom; with `inner_causes`, of any block."""
    key, rest = 0, members
    while rest:
        key += family_key(lowest(rest), graph.parents[lowest(rest)])
        rest &= rest - 1
    for place in range(count_causes(graph.causes)):
        if graph.causes[place] & members != 0 if inner_causes else is_within(graph.causes, place, members):
            key += cause_key(graph.causes[place])
    return key


@inlined
def on_a_cycle(parents: np.ndarray, variable: int) -> bool:
    ancestors = waiting = parents[variable]
    while waiting:
        above = parents[lowest(waiting)] & ~ancestors
        waiting = waiting & waiting - 1 | above
        ancestors |= above
    return ancestors >> variable & 1 == 1


@inlined
def edges_log_prior(prior: GraphPrior, child: int, parents: int) -> float:
    total = 0.0
    while parents:
        total += prior.edge_weights[child, lowest(parents)]
        parents &= parents - 1
    return total


@step
def cause_log_odds(prior: GraphPrior, cause: int) -> float:
    if size_of(cause) == 2:
        return float(prior.pair_odds[lowest(cause), lowest(cause & cause - 1)])
    rate = prior.rates[size_of(cause)]
    while cause:
        one = lowest(cause)
        others = cause = cause & cause - 1
        while others:
            rate *= prior.thinning[one, lowest(others)]
            others &= others - 1
    return math.log(math.expm1(rate)) if rate > 0 else -np.inf
