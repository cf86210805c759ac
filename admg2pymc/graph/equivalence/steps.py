"""Single steps that keep a graph's model as it is, for listing the graphs equivalent to one."""

from __future__ import annotations

from collections.abc import Iterator

from admg2pymc.graph.masks import MaskGraph, bits, maximal


def all_steps(graph: MaskGraph) -> Iterator[MaskGraph]:
    yield from reversals(graph)
    yield from splits(graph)
    yield from merges(graph)
    yield from idle_edges(graph)


def _causes_of(graph: MaskGraph, variable: int) -> list[int]:
    return [cause for cause in graph.causes if cause >> variable & 1]


def _seeing_parents_of(graph: MaskGraph, variable: int) -> int:
    """The other variables that have every parent of this one."""
    parents = graph.parents[variable]
    return sum(
        1 << v for v, family in enumerate(graph.parents) if family & parents == parents and v != variable
    )


def _with_children(graph: MaskGraph, parent: int, added: int, removed: int) -> tuple[int, ...]:
    bit = 1 << parent
    return tuple(
        family | bit if added >> v & 1 else family & ~bit if removed >> v & 1 else family
        for v, family in enumerate(graph.parents)
    )


def _covered_edges(graph: MaskGraph) -> Iterator[tuple[int, int]]:
    for child, parents in enumerate(graph.parents):
        for parent in bits(parents):
            if parents == graph.parents[parent] | 1 << parent and (
                _causes_of(graph, parent) == _causes_of(graph, child)
            ):
                yield parent, child


def _reversed(graph: MaskGraph, parent: int, child: int) -> MaskGraph:
    parents = list(graph.parents)
    parents[child] ^= 1 << parent
    parents[parent] ^= 1 << child
    return MaskGraph(tuple(parents), graph.causes)


def reversals(graph: MaskGraph) -> Iterator[MaskGraph]:
    """Reverse an edge whose ends have the same other parents and the same causes."""
    return (_reversed(graph, *edge) for edge in _covered_edges(graph))


def splits(graph: MaskGraph) -> Iterator[MaskGraph]:
    """Evans's rule: a member leaves its only cause, and becomes a parent of the others."""
    for cause in graph.causes:
        for member in bits(cause):
            rest = cause ^ 1 << member
            if _causes_of(graph, member) == [cause] and not rest & ~_seeing_parents_of(graph, member):
                causes = maximal(rest if other == cause else other for other in graph.causes)
                yield MaskGraph(_with_children(graph, member, rest, 0), causes)


def merges(graph: MaskGraph) -> Iterator[MaskGraph]:
    """The reverse of `splits`."""
    for parent in bits(graph.parents_of((1 << len(graph.parents)) - 1)):
        if not _causes_of(graph, parent):
            heirs = [v for v in bits(_seeing_parents_of(graph, parent)) if graph.parents[v] >> parent & 1]
            singly = [1 << heir for heir in heirs]
            for rest in (*singly, *(cause for cause in graph.causes if not cause & ~sum(singly))):
                causes = maximal([*graph.causes, rest | 1 << parent])
                yield MaskGraph(_with_children(graph, parent, 0, rest), causes)


def idle_edges(graph: MaskGraph) -> Iterator[MaskGraph]:
    """Add or remove an edge to a variable that sees all the inputs of its source."""
    for parent in range(len(graph.parents)):
        if causes := _causes_of(graph, parent):
            for child in bits(_seeing_parents_of(graph, parent)):
                if all(cause >> child & 1 for cause in causes):
                    absent = not graph.parents[child] >> parent & 1
                    yield MaskGraph(_with_children(graph, parent, absent << child, 1 << child), graph.causes)


def lifts(graph: MaskGraph, variable: int) -> Iterator[MaskGraph]:
    """Reversals, one after another, that leave a variable with as few parents as any equivalent DAG does.

    A maximum cardinality search from the variable orders its ancestors without a new collider, and some
    edge that runs against such an order can always be reversed (Chickering 1995).
    """
    skeleton = MaskGraph(graph.parents, ()).skeleton()
    rank, seen = {variable: 0}, 1 << variable
    ancestors = graph.ancestors_of(seen)
    while ancestors & ~seen:
        following = max(((skeleton[v] & seen).bit_count(), v) for v in bits(ancestors & ~seen))[1]
        rank[following] = len(rank)
        seen |= 1 << following
    while edge := next((e for e in _covered_edges(graph) if e[1] in rank and rank[e[1]] < rank[e[0]]), None):
        graph = _reversed(graph, *edge)
        yield graph
