"""Graphs as bit masks over their sorted variables, for searches that visit thousands of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from admg2pymc.graph.admg import ADMG, sorted_causes


def bits(mask: int) -> Iterator[int]:
    """The positions in a mask, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def mask_of(positions: Iterable[int]) -> int:
    return sum(1 << position for position in positions)


def maximal(causes: Iterable[int]) -> tuple[int, ...]:
    """The causes of two or more variables that lie inside no other, sorted."""
    shared = {cause for cause in causes if cause.bit_count() > 1}
    return tuple(sorted(c for c in shared if not any(c != other and c & other == c for other in shared)))


class MaskGraph(NamedTuple):
    parents: tuple[int, ...]  # of each variable
    causes: tuple[int, ...]

    @classmethod
    def of(cls, graph: ADMG) -> MaskGraph:
        """The graph without the causes that lie inside others, which add nothing to its model."""
        position = {node: index for index, node in enumerate(graph.nodes)}
        return cls(
            tuple(mask_of(position[parent] for parent in graph.parents(node)) for node in graph.nodes),
            maximal(mask_of(position[member] for member in cause) for cause in sorted_causes(graph)),
        )

    def parents_of(self, variables: int) -> int:
        found = 0
        for variable in bits(variables):
            found |= self.parents[variable]
        return found

    def ancestors_of(self, variables: int) -> int:
        """The variables and all their ancestors."""
        new = variables
        while new := self.parents_of(new) & ~variables:
            variables |= new
        return variables

    def spouses(self, variable: int) -> int:
        """The variables that share a cause with this one."""
        found = 0
        for cause in self.causes:
            if cause >> variable & 1:
                found |= cause
        return found & ~(1 << variable)

    def skeleton(self) -> tuple[int, ...]:
        """Each variable's parents, children and spouses."""
        neighbours = [parents | self.spouses(child) for child, parents in enumerate(self.parents)]
        for child, parents in enumerate(self.parents):
            for parent in bits(parents):
                neighbours[parent] |= 1 << child
        return tuple(neighbours)

    def districts(self, variables: int) -> list[int]:
        """The sets into which the causes connect `variables`, with no help from other variables."""
        found = [1 << variable for variable in bits(variables)]
        for cause in self.causes:
            if joined := sum(district for district in found if district & cause):
                found = [*(district for district in found if not district & cause), joined]
        return found

    def induced(self, kept: int) -> MaskGraph:
        """The graph with every other variable cut off, as it is when those are constant."""
        return MaskGraph(
            tuple(parents & kept if kept >> child & 1 else 0 for child, parents in enumerate(self.parents)),
            maximal(cause & kept for cause in self.causes),
        )
