"""Guesses the evidence of a component that has not been fitted, from those that have.

An atom is one cause with its members' parents. What the atoms of a component gain over their edges alone about adds
up, unless two strong ones overlap. The guess for a new atom is far rougher, and may be ten nats too low.
"""

from __future__ import annotations

import math

from admg2pymc.posterior.mcmc.library import Library, next_component
from admg2pymc.posterior.mcmc.masks import Graph, count_causes, has_cause, is_within, key_of, lowest
from admg2pymc.posterior.mcmc.surrogate import Families, family, surrogate, without_causes
from admg2pymc.runtime.hashing import scrambled, slot_of
from admg2pymc.runtime.jit import inlined, step

_STRONG = 8.0  # nats that an atom gains
_REDUNDANCY = 1.5  # nats that the surrogate may see counted twice, before any are taken off
_NOVELTY = 1.5  # nats for an atom that has not been fitted, so that it is tried
_DOUBT = 0.7  # nats for each root of a nat that a new cause gains


@inlined
def guess_key(key: int) -> int:
    """A fitted component has a second entry for guesses to draw on, which a chain cannot change."""
    return scrambled(key)


@step
def is_settled(graph: Graph, cause: int, library: Library) -> bool:
    """Whether an atom's guess is its evidence."""
    return bool(library.settled[_slot_of_guess(graph, cause, library)])


@step
def added_up(graph: Graph, members: int, families: Families, library: Library) -> float:
    """The guess for a component of several settled atoms, of which no two strong ones overlap; else NaN."""
    total, strong = 0.0, 0
    for place in range(count_causes(graph.causes)):
        if is_within(graph.causes, place, members):
            cause = graph.causes[place]
            slot = _slot_of_guess(graph, cause, library)
            if cause == members or not library.settled[slot]:
                return math.nan
            gain = library.values[slot] - without_causes(families, graph, cause)
            if gain > _STRONG and strong & cause:
                return math.nan
            total, strong = total + gain, strong | cause * (gain > _STRONG)
    return total + without_causes(families, graph, members)


@step
def guess(graph: Graph, variables: int, families: Families, library: Library) -> tuple[float, bool, int]:
    """Of the components that hold the variables: their log evidence, whether one is a new atom, and those added up."""
    total, novel, added = 0.0, False, 0
    while variables:
        members, key, variables = next_component(graph, variables)
        slot = slot_of(library.keys, guess_key(key))
        if not members & members - 1:
            total += family(families, lowest(members), graph.parents[lowest(members)])
        elif library.keys[slot]:
            total += library.values[slot]
        elif has_cause(graph.causes, members):
            total, novel = total + _atom(graph, members, families, library), True
        else:
            total, added = total + without_causes(families, graph, members), added | members
    for place in range(count_causes(graph.causes)):
        if is_within(graph.causes, place, added):
            cause = graph.causes[place]
            total += _atom(graph, cause, families, library) - without_causes(families, graph, cause)
    return total, novel, added


@step
def counted_twice(graph: Graph, added: int, families: Families, library: Library) -> float:
    """What to take off the sum of these components' atoms, where the surrogate sees them do the same work.

    That is no more than all but the best of them gain.
    """
    total = 0.0
    while added:
        members, _, added = next_component(graph, added)
        overlap = without_causes(families, graph, members) - surrogate(families, graph, members)
        gains, best = 0.0, 0.0
        for place in range(count_causes(graph.causes)):
            if is_within(graph.causes, place, members):
                cause = graph.causes[place]
                idle = without_causes(families, graph, cause)
                overlap += surrogate(families, graph, cause) - idle
                gain = max(_atom(graph, cause, families, library) - idle, 0.0)
                gains, best = gains + gain, max(best, gain)
        total += min(max(overlap - _REDUNDANCY, 0.0), gains - best)
    return total


@inlined
def _slot_of_guess(graph: Graph, cause: int, library: Library) -> int:
    return slot_of(library.keys, guess_key(key_of(graph, cause, cause == 0)))


@step
def _atom(graph: Graph, cause: int, families: Families, library: Library) -> float:
    """For a new one it errs on the high side: too low a guess holds a chain, and too high costs one trial."""
    slot = _slot_of_guess(graph, cause, library)
    if library.keys[slot]:
        return float(library.values[slot])
    value = surrogate(families, graph, cause)
    # The more that a new cause explains, the further its surrogate may be off.
    doubt = _DOUBT * math.sqrt(max(value - without_causes(families, graph, cause), 0.0))
    return value + _NOVELTY + doubt
