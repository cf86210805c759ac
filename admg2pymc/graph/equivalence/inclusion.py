"""Proves that one graph's model lies inside another's.

The larger graph is rewritten by steps that never add a distribution, until it has the smaller as a subgraph.
Each step drops edges and then applies Evans's rule (2016, "Graphs for margins of Bayesian networks") in
either direction, or adds an edge that tells a child only what it could work out itself.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import combinations

from admg2pymc.graph.masks import MaskGraph, bits, mask_of, maximal

MAX_REWRITES = 4000
_MAX_CAUSE_SPLIT_EVERY_WAY = 5
_MAX_VARIABLES_REWRITTEN_ANYWHERE = 5


def proven_inside(inner: MaskGraph, outer: MaskGraph) -> bool:
    """Whether a bounded best-first search finds a proof. The graphs must have the same skeleton."""
    skeleton = inner.skeleton()
    everything = (1 << len(skeleton)) - 1
    seen = {outer}
    frontier = [(*_lacking(inner, outer), outer)]
    while frontier and len(seen) < MAX_REWRITES:
        distance, _, near, graph = heapq.heappop(frontier)
        if distance == 0:
            return True
        # No step makes two variables adjacent, so one that loses an adjacency leads nowhere.
        for rewritten in _rewrites(
            graph, everything if len(skeleton) <= _MAX_VARIABLES_REWRITTEN_ANYWHERE else near
        ):
            if rewritten not in seen:
                seen.add(rewritten)
                if rewritten.skeleton() == skeleton:
                    heapq.heappush(frontier, (*_lacking(inner, rewritten), rewritten))
    return False


def _lacking(inner: MaskGraph, outer: MaskGraph) -> tuple[int, int, int]:
    """How many edges and causes of `inner` are not in `outer`, a tie-break, and the variables they touch."""
    count = touched = 0
    for child, (wanted, present) in enumerate(zip(inner.parents, outer.parents, strict=True)):
        if absent := wanted & ~present:
            count += absent.bit_count()
            touched |= absent | 1 << child
    for cause in inner.causes:
        overlap = max(((cause & other).bit_count() for other in outer.causes), default=0)
        if overlap < cause.bit_count():
            count += cause.bit_count() - max(overlap, 1)
            touched |= cause
    return count, -sum(mask.bit_count() for mask in (*outer.parents, *outer.causes)), touched


def _rewrites(graph: MaskGraph, near: int) -> Iterator[MaskGraph]:
    for cause in graph.causes:
        if cause & near:
            yield from _implied_edges(graph, cause)
            for first in _parts(cause):
                yield _split(graph, cause, first)
            for first in (cause, *_parts(cause)):
                yield from _merges(graph, first)
    for child in bits(near):
        yield from _merges(graph, 1 << child)
        for parent in bits(graph.parents[child] & near):
            if graph.parents[child] == graph.parents[parent] | 1 << parent:
                pair = 1 << parent | 1 << child
                yield _split(_merged(graph, 1 << parent, 1 << child), pair, 1 << child)


def _parts(cause: int) -> Iterator[int]:
    members = list(bits(cause))
    sizes = range(1, len(members)) if len(members) <= _MAX_CAUSE_SPLIT_EVERY_WAY else (1, len(members) - 1)
    return (mask_of(part) for size in sizes for part in combinations(members, size))


def _isolated(graph: MaskGraph, first: int, rest: int) -> tuple[list[int], list[int]]:
    """Parents and causes once `first` has a cause of its own, and no outside parent that `rest` lacks."""
    common = ~0
    for variable in bits(rest):
        common &= graph.parents[variable]
    parents = list(graph.parents)
    for variable in bits(first):
        parents[variable] &= common | first
    return parents, [first, *(cause & ~first for cause in graph.causes)]


def _split(graph: MaskGraph, cause: int, first: int) -> MaskGraph:
    """Replace a cause by one of `first` and one of the rest, with every edge from `first` to the rest."""
    parents, causes = _isolated(graph, first, cause & ~first)
    for variable in bits(cause & ~first):
        parents[variable] |= first
    return MaskGraph(tuple(parents), maximal(causes))


def _merged(graph: MaskGraph, first: int, rest: int) -> MaskGraph:
    parents, causes = _isolated(graph, first, rest)
    return MaskGraph(tuple(parents), maximal([*causes, first | rest]))


def _merges(graph: MaskGraph, first: int) -> Iterator[MaskGraph]:
    """Join `first`, one variable or part of a cause, to children of all of it that share a cause."""
    children = mask_of(child for child, parents in enumerate(graph.parents) if parents & first == first)
    groups = {cause & children for cause in graph.causes} | {1 << child for child in bits(children)}
    return (_merged(graph, first, rest) for rest in sorted(groups - {0}))


def _implied_edges(graph: MaskGraph, cause: int) -> Iterator[MaskGraph]:
    """A variable that sees all the inputs of another can compute it, so may as well have it as a parent."""
    for parent in bits(cause):
        sees_causes = cause
        for other in graph.causes:
            if other >> parent & 1:
                sees_causes &= other
        parents = list(graph.parents)
        for child in bits(sees_causes & ~(1 << parent)):
            if graph.parents[parent] & ~graph.parents[child] == 0:
                parents[child] |= 1 << parent
        yield MaskGraph(tuple(parents), graph.causes)
