"""Graphs as bit masks over their sorted variables, for searches that visit thousands of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from admg2pymc.graph.admg import ADMG, Component, Names, sorted_causes


def bits(mask: int) -> Iterator[int]:
    """The positions in a mask, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


@lru_cache(maxsize=1 << 16)
def positions(mask: int) -> tuple[int, ...]:
    return tuple(bits(mask))


def names_in(mask: int, nodes: Names) -> Names:
    return tuple(nodes[variable] for variable in bits(mask))


def mask_of(positions: Iterable[int]) -> int:
    return sum(1 << position for position in positions)


def maximal(causes: Iterable[int]) -> tuple[int, ...]:
    """The causes of two or more variables that lie inside no other, sorted."""
    shared = {cause for cause in causes if cause.bit_count() > 1}
    return tuple(sorted(c for c in shared if not any(c != other and c & other == c for other in shared)))


@lru_cache(maxsize=1 << 16)
def connected(sets: tuple[int, ...]) -> tuple[int, ...]:
    """The unions of the sets that overlap, directly or through others."""
    groups: list[int] = []
    for members in sets:
        groups = [
            *(group for group in groups if not group & members),
            members | sum(g for g in groups if g & members),
        ]
    return tuple(groups)


def topological_order(parents: Sequence[int], variables: int) -> list[int]:
    """The variables with parents first. Those in or below a cycle are left out."""
    order: list[int] = []
    while ready := [variable for variable in bits(variables) if not parents[variable] & variables]:
        order += ready
        variables &= ~mask_of(ready)
    return order


def masks_of(sets: Iterable[Iterable[str]], nodes: Names) -> tuple[int, ...]:
    return tuple(mask_of(map(nodes.index, names)) for names in sets)


class Part(NamedTuple):
    """A `Component` by position."""

    members: int
    parents: tuple[int, ...]  # of each member
    causes: tuple[int, ...]

    @property
    def graph(self) -> MaskGraph:
        """The graph in which only the members have parents."""
        parents = dict(zip(bits(self.members), self.parents, strict=True))
        return MaskGraph(
            tuple(parents.get(v, 0) for v in range(max(self.members, *self.parents).bit_length())),
            self.causes,
        )

    def atoms(self) -> list[Part]:
        """Each cause alone, with its members' parents."""
        parents = dict(zip(bits(self.members), self.parents, strict=True))
        return [Part(cause, tuple(parents[v] for v in positions(cause)), (cause,)) for cause in self.causes]

    def named(self, nodes: Names) -> Component:
        parents = tuple(names_in(family, nodes) for family in self.parents)
        causes = tuple(sorted(names_in(cause, nodes) for cause in self.causes))
        return Component(names_in(self.members, nodes), parents, causes)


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

    def named(self, nodes: Names) -> ADMG:
        edges = [(nodes[p], nodes[child]) for child, family in enumerate(self.parents) for p in bits(family)]
        return ADMG(edges, (names_in(cause, nodes) for cause in self.causes), nodes)

    def parts(self) -> list[Part]:
        """The c-components, the confounded ones first."""
        parts, alone = [], (1 << len(self.parents)) - 1
        for members in connected(self.causes):
            causes = tuple([cause for cause in self.causes if cause & members])
            parts.append(
                Part(members, tuple([self.parents[member] for member in positions(members)]), causes)
            )
            alone &= ~members
        return parts + [Part(1 << variable, (self.parents[variable],), ()) for variable in positions(alone)]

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

    def cut(self, targets: int) -> MaskGraph:
        """The graph under a regime: the variables that are set lose their parents and their causes."""
        parents = tuple(0 if targets >> child & 1 else family for child, family in enumerate(self.parents))
        return MaskGraph(parents, maximal(cause & ~targets for cause in self.causes))

    def induced(self, kept: int) -> MaskGraph:
        """The graph with every other variable cut off, as it is when those are constant."""
        return MaskGraph(
            tuple(parents & kept if kept >> child & 1 else 0 for child, parents in enumerate(self.parents)),
            maximal(cause & kept for cause in self.causes),
        )
