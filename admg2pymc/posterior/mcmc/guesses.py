"""Guesses the evidence of a component that has not been fitted, from those that have.

An atom is one cause with its members' parents. What the atoms of a component gain over their edges alone about adds
up, unless strong ones overlap. Those make its core, which must be fitted as a whole for the rest to be added to it.
The guess for a new atom is far rougher, and may be ten nats too low.
"""

from __future__ import annotations

import math

from admg2pymc.posterior.mcmc.library import SETTLED, Library, next_component
from admg2pymc.posterior.mcmc.masks import Graph, count_causes, has_cause, is_within, key_of, lowest
from admg2pymc.posterior.mcmc.surrogate import Families, family, list_features, surrogate, without_causes
from admg2pymc.runtime.hashing import scrambled, slot_of
from admg2pymc.runtime.jit import inlined, step

NO_SUM = -1
_STRONG = 8.0  # nats that an atom gains
_REDUNDANCY = 0.7  # nats that the surrogate may see counted twice, before any are taken off
_NOVELTY = 1.5  # nats for a feature that nothing is known of, so that it is tried
_DOUBT = 0.7  # nats for each root of a nat that a new cause gains


@inlined
def guess_key(key: int) -> int:
    """A fitted component has a second entry for guesses to draw on, which a chain cannot change."""
    return scrambled(key)


@step
def is_settled(graph: Graph, cause: int, library: Library) -> bool:
    """Whether the guess of an atom or a core is its evidence."""
    return library.grades[_slot_of_guess(graph, cause, library)] == SETTLED


@step
def core_of(graph: Graph, members: int, families: Families, library: Library) -> int:
    """The members of a component's core, if any. `NO_SUM` unless it has several pieces, which are all settled."""
    strong, shared = 0, 0
    for place in range(count_causes(graph.causes)):
        if is_within(graph.causes, place, members):
            cause = graph.causes[place]
            slot = _slot_of_guess(graph, cause, library)
            if cause == members or library.grades[slot] != SETTLED:
                return NO_SUM
            if library.values[slot] - without_causes(families, graph, cause) > _STRONG:
                strong, shared = strong | cause, shared | strong & cause
    if not shared:
        return 0
    return strong if strong != members and is_settled(graph, strong, library) else NO_SUM


@step
def added_up(graph: Graph, members: int, core: int, families: Families, library: Library) -> float:
    """A component's edges, with the gain of its core and of each atom that reaches out of that."""
    total = without_causes(families, graph, members)
    for place in range(count_causes(graph.causes) + 1):
        piece = _piece(graph, members, core, place)
        if piece:
            total += _guess_of_piece(graph, piece, families, library) - without_causes(families, graph, piece)
    return total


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
            total, novel = total + _guess_of_piece(graph, members, families, library), True
        else:
            core = max(core_of(graph, members, families, library), 0)
            total, added = total + added_up(graph, members, core, families, library), added | members
    return total, novel, added


@step
def counted_twice(graph: Graph, added: int, families: Families, library: Library) -> float:
    """What to take off the sum of these components' pieces, where the surrogate sees them do the same work.

    That is no more than all but the best of them gain.
    """
    total = 0.0
    while added:
        members, _, added = next_component(graph, added)
        core = max(core_of(graph, members, families, library), 0)
        overlap = without_causes(families, graph, members) - surrogate(families, graph, members)
        gains, best = 0.0, 0.0
        for place in range(count_causes(graph.causes) + 1):
            piece = _piece(graph, members, core, place)
            if piece:
                idle = without_causes(families, graph, piece)
                overlap += surrogate(families, graph, piece) - idle
                gain = max(_guess_of_piece(graph, piece, families, library) - idle, 0.0)
                gains, best = gains + gain, max(best, gain)
        total += min(max(overlap - _REDUNDANCY, 0.0), gains - best)
    return total


@step
def _piece(graph: Graph, members: int, core: int, place: int) -> int:
    """The cause at a place, if it is the component's and reaches out of the core; and after the last, the core."""
    cause = graph.causes[place]
    if not cause:
        return core
    return cause if cause & ~core and is_within(graph.causes, place, members) else 0


@inlined
def _slot_of_guess(graph: Graph, cause: int, library: Library) -> int:
    return slot_of(library.keys, guess_key(key_of(graph, cause, cause == 0)))


@step
def _guess_of_piece(graph: Graph, cause: int, families: Families, library: Library) -> float:
    """For a new atom it errs on the high side: too low a guess holds a chain, and too high costs one trial."""
    slot = _slot_of_guess(graph, cause, library)
    if library.keys[slot]:
        return float(library.values[slot])
    value, correction, unknown = surrogate(families, graph, cause), 0.0, 0
    for place in range(list_features(families, graph, cause)):
        slot = slot_of(library.keys, families.features[place])
        correction += library.values[slot]
        unknown += library.keys[slot] == 0
    # The more that a new cause explains, the further its surrogate may be off.
    doubt = _DOUBT * math.sqrt(max(value - without_causes(families, graph, cause), 0.0))
    return value + max(correction, 0.0) + _NOVELTY * unknown + doubt
