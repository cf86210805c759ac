"""The independences that a graph implies: ordinary ones, and Verma's, which hold once some variables are set."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from admg2pymc.graph.masks import MaskGraph, bits, topological_order


class Step(NamedTuple):
    """The passage from the distribution of some variables to the kernel of one of their districts."""

    district: int
    among: int


class Separation(NamedTuple):
    variable: int
    other: int
    given: int  # a mask
    steps: tuple[Step, ...]  # none for an ordinary independence


def district_of(graph: MaskGraph, variable: int, among: int) -> int:
    district, grown = 0, 1 << variable
    while grown != district:
        district = grown
        for cause in graph.causes:
            grown |= cause & among if cause & district else 0
    return district


def descendants(graph: MaskGraph, variables: int, among: int) -> int:
    """The variables themselves are included."""
    for variable in topological_order(graph.parents, among):
        variables |= bool(graph.parents[variable] & variables) << variable
    return variables


def blanket(graph: MaskGraph, variable: int, among: int) -> int:
    """Given this, a variable that has no child in an ancestral set is independent of the rest of the set."""
    district = district_of(graph, variable, among)
    return (district | graph.parents_of(district)) ^ 1 << variable


def ordered_blankets(graph: MaskGraph) -> dict[int, int]:
    """The blanket of each variable among those before it, in a causal order (Richardson 2003)."""
    blankets, among = {}, 0
    for variable in topological_order(graph.parents, (1 << len(graph.parents)) - 1):
        among |= 1 << variable
        blankets[variable] = blanket(graph, variable, among)
    return blankets


def separations(graph: MaskGraph, variables: int) -> Iterator[Separation]:
    """Of each of these variables from each that is neither its neighbour nor its descendant, where there is one."""
    ancestors = [graph.ancestors_of(1 << v) for v in range(len(graph.parents))]
    skeleton = graph.skeleton()
    for variable in bits(variables):
        for other, lineage in enumerate(ancestors):
            apart = not (lineage >> variable & 1 or skeleton[variable] >> other & 1)
            if apart and (found := _separate(graph, variable, other, ancestors[variable] | lineage)):
                yield found


def _separate(graph: MaskGraph, variable: int, other: int, among: int) -> Separation | None:
    """Takes districts and ancestral sets in turn, as for a dormant independence (Shpitser and Pearl 2008)."""
    steps: list[Step] = []
    while (given := blanket(graph, variable, among)) >> other & 1:
        district = district_of(graph, variable, among)
        steps.append(Step(district, among))
        among = graph.induced(district).ancestors_of((1 << variable | 1 << other) & district)
        if among == district:
            return None
    return Separation(variable, other, given, tuple(steps))
