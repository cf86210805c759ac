"""Single changes to a graph. The caller checks the results for cycles and against the knowledge."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

from admg2pymc.graph.edges import CONFOUNDED, DIRECTED
from admg2pymc.graph.masks import MaskGraph, bits


class Link(NamedTuple):
    """A directed edge, or a pair that shares a cause."""

    source: int
    kind: str
    target: int


def links(graph: MaskGraph) -> list[Link]:
    directed = [
        Link(p, DIRECTED, child) for child, parents in enumerate(graph.parents) for p in bits(parents)
    ]
    pairs = {Link(a, CONFOUNDED, b) for cause in graph.causes for a, b in combinations(bits(cause), 2)}
    return sorted(directed) + sorted(pairs)


def complexity(graph: MaskGraph) -> tuple[int, int]:
    """Simpler graphs have fewer links, and then fewer hidden causes."""
    spouses = sum(graph.spouses(variable).bit_count() for variable in range(len(graph.parents)))
    return sum(parents.bit_count() for parents in graph.parents) + spouses // 2, len(graph.causes)


def holds(graph: MaskGraph, link: Link) -> bool:
    linked = graph.parents[link.target] if link.kind == DIRECTED else graph.spouses(link.target)
    return bool(linked >> link.source & 1)


def toggled(graph: MaskGraph, parent: int, child: int) -> MaskGraph:
    """With the edge added if it is absent, and removed if it is present."""
    parents = list(graph.parents)
    parents[child] ^= 1 << parent
    return MaskGraph(tuple(parents), graph.causes)


def reversed_edge(graph: MaskGraph, parent: int, child: int) -> MaskGraph:
    return toggled(toggled(graph, parent, child), child, parent)


def with_causes(graph: MaskGraph, removed: tuple[int, ...], added: tuple[int, ...]) -> MaskGraph:
    """Added causes that are too small, or that lie inside one that stays, are left out."""
    kept = [cause for cause in graph.causes if cause not in removed]
    new = {c for c in added if c.bit_count() > 1 and not any(c & other == c for other in kept)}
    return MaskGraph(graph.parents, tuple(sorted([*kept, *new])))


def changes(graph: MaskGraph, link: Link) -> dict[str, list[MaskGraph]]:
    """The ways to remove, reverse and retype a link.

    A pair stops being confounded when either of the two leaves every cause that they share. Only a cause of
    two can be retyped, and only an edge whose ends share none.
    """
    source, kind, target = link
    pair = 1 << source | 1 << target
    if kind == DIRECTED:
        removed = toggled(graph, source, target)
        ways = {"remove": [removed], "reverse": [reversed_edge(graph, source, target)]}
        return (
            ways if graph.spouses(source) & pair else ways | {"retype": [with_causes(removed, (), (pair,))]}
        )
    shared = tuple(cause for cause in graph.causes if cause & pair == pair)
    apart = [with_causes(graph, shared, tuple(c & ~(1 << leaver) for c in shared)) for leaver in bits(pair)]
    if shared != (pair,):
        return {"remove": apart}
    arrows = [
        apart[0] if graph.parents[child] >> parent & 1 else toggled(apart[0], parent, child)
        for parent, child in ((source, target), (target, source))
    ]
    return {"remove": apart[:1], "retype": arrows}


def link_changes(graph: MaskGraph) -> Iterator[MaskGraph]:
    for link in links(graph):
        for ways in changes(graph, link).values():
            yield from ways


def additions(graph: MaskGraph) -> Iterator[MaskGraph]:
    """Every new edge, new cause of two, and cause grown by one member."""
    for a, b in combinations(range(len(graph.parents)), 2):
        if not graph.parents[a] >> b & 1 and not graph.parents[b] >> a & 1:
            yield toggled(graph, a, b)
            yield toggled(graph, b, a)
        yield with_causes(graph, (), (1 << a | 1 << b,))
    for cause in graph.causes:
        for variable in bits(~cause & (1 << len(graph.parents)) - 1):
            grown = cause | 1 << variable
            yield with_causes(graph, tuple(c for c in graph.causes if c & grown == c), (grown,))


def swaps(graph: MaskGraph) -> Iterator[MaskGraph]:
    """Every cause with another variable in place of one member."""
    for cause in graph.causes:
        for leaver, joiner in product(bits(cause), bits(~cause & (1 << len(graph.parents)) - 1)):
            yield with_causes(graph, (cause,), (cause ^ 1 << leaver | 1 << joiner,))


def touched(one: MaskGraph, other: MaskGraph) -> int:
    """The variables at either end of an edge, or in a cause, that only one of the graphs has."""
    changed = 0
    for child, (these, those) in enumerate(zip(one.parents, other.parents, strict=True)):
        changed |= these ^ those | (these != those) << child
    for cause in set(one.causes) ^ set(other.causes):
        changed |= cause
    return changed
