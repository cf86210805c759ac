"""Proves that two graphs have different models.

Each argument holds some variables constant and needs only two levels of the others, so its verdict stands
for any level counts from two up.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice

from admg2pymc.graph.masks import MaskGraph, bits, mask_of

MAX_SEPARATION_TESTS = 6000


def differ_locally(first: MaskGraph, second: MaskGraph) -> bool:
    """Whether two variables, three variables or the members of a cause tell the graphs apart."""
    skeleton = first.skeleton()
    if skeleton != second.skeleton():
        return True
    for centre, neighbours in enumerate(skeleton):
        for left, right in combinations(bits(neighbours), 2):
            if not skeleton[left] >> right & 1 and (
                _path_class(first, left, centre, right) != _path_class(second, left, centre, right)
            ):
                return True
    return _cause_is_unmatched(first, second) or _cause_is_unmatched(second, first)


def _path_class(graph: MaskGraph, left: int, centre: int, right: int) -> tuple[bool, bool] | None:
    """Which of Evans's classes three variables in a row belong to.

    None is a chain or a fork. Otherwise each end is marked if it is also the centre's child: neither for a
    collider, one for an instrument graph, and both for two unrelated confounders.
    """
    ends = 1 << left | 1 << right
    if (graph.parents[centre] | graph.spouses(centre)) & ends != ends:
        return None
    return bool(graph.parents[left] >> centre & 1), bool(graph.parents[right] >> centre & 1)


def _cause_is_unmatched(graph: MaskGraph, other: MaskGraph) -> bool:
    """Whether `graph` can make some variables equal random bits and `other` cannot.

    That takes an ancestor or cause common to all of them (Steudel and Ay 2015).
    """
    groups = {cause for cause in graph.causes if cause not in other.causes} | set(_bare_triangles(other))
    return any(_has_common_source(graph, group) and not _has_common_source(other, group) for group in groups)


def _bare_triangles(graph: MaskGraph) -> Iterator[int]:
    """Sets of three variables that are confounded in pairs by different causes."""
    for one, another in combinations(graph.causes, 2):
        for centre in bits(one & another):
            for left in bits(one & ~another):
                for right in bits(another & ~one & graph.spouses(left)):
                    yield mask_of((left, centre, right))


def _has_common_source(graph: MaskGraph, group: int) -> bool:
    graph = graph.induced(group)
    lineages = [graph.ancestors_of(1 << variable) for variable in bits(group)]
    sources = [*graph.causes, *(1 << variable for variable in bits(group))]
    return any(all(source & lineage for lineage in lineages) for source in sources)


def differ_in_separation(first: MaskGraph, second: MaskGraph) -> bool:
    """Whether a bounded search finds a d-separation, or one after deleting variables, in just one graph."""
    return any(islice(_separation_differences(first, second), MAX_SEPARATION_TESTS))


def _separation_differences(first: MaskGraph, second: MaskGraph) -> Iterator[bool]:
    variables = range(len(first.parents))
    skeleton = first.skeleton()
    apart = [pair for pair in combinations(variables, 2) if not skeleton[pair[0]] >> pair[1] & 1]
    for size in range(len(variables) - 3 if apart else 0):
        for deleted in combinations(variables, size):
            one, another = first.induced(~mask_of(deleted)), second.induced(~mask_of(deleted))
            for left, right in apart if one != another else ():
                # If anything separates a pair then its ancestors do, and these separations imply the rest.
                pair = 1 << left | 1 << right
                yield any(
                    _separated(one, left, right, given) != _separated(another, left, right, given)
                    for given in {one.ancestors_of(pair) & ~pair, another.ancestors_of(pair) & ~pair}
                )
            yield False  # a deletion that shows nothing still counts against the limit


def _separated(graph: MaskGraph, left: int, right: int, given: int) -> bool:
    """d-separation, as separation in the moral graph of the ancestors, where each cause is a vertex too."""
    kept = graph.ancestors_of(1 << left | 1 << right | given)
    families = {variable: graph.parents[variable] | 1 << variable for variable in bits(kept)}
    for index, cause in enumerate(graph.causes, len(graph.parents)):
        for member in bits(cause & kept):
            families[member] |= 1 << index
    reached, before = 1 << left, 0
    while reached != before:
        before = reached
        for clique in families.values():
            if clique & reached:
                reached |= clique & ~given
    return not reached >> right & 1
