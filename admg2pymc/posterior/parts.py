"""Splits graphs, held as bit masks, into the c-components over which their probability factors."""

from __future__ import annotations

from functools import lru_cache

from admg2pymc.graph.admg import ADMG, Names
from admg2pymc.graph.masks import MaskGraph, bits, maximal
from admg2pymc.inference.evidence.quick import Part

Masks = tuple[int, ...]
# A MaskGraph as a plain tuple, which is quicker to make.
State = tuple[Masks, Masks]

positions = lru_cache(maxsize=1 << 16)(lambda mask: tuple(bits(mask)))
outermost = lru_cache(maxsize=1 << 16)(maximal)


@lru_cache(maxsize=1 << 16)
def _groups(causes: Masks) -> tuple[tuple[int, Masks, Masks], ...]:
    """Each confounded component's members as a mask and as positions, and its causes."""
    groups: list[int] = []
    for cause in causes:
        groups = [group for group in groups if not group & cause] + [
            cause | sum(group for group in groups if group & cause)
        ]
    return tuple((group, positions(group), tuple(c for c in causes if c & group)) for group in groups)


def confounded_groups(causes: Masks) -> list[int]:
    """The members of each confounded component."""
    return [group for group, _, _ in _groups(causes)]


def state_of(parents: list[int], causes: list[int]) -> State:
    """From a chain's rows, which pad the causes with zeros and keep those that lie inside others."""
    return tuple(parents), outermost(tuple(causes[: causes.index(0)]))


def all_parts(state: State) -> list[Part]:
    parents, causes = state
    parts, alone = [], (1 << len(parents)) - 1
    for group, members, own_causes in _groups(causes):
        parts.append((members, tuple([parents[member] for member in members]), own_causes))
        alone &= ~group
    return parts + [((variable,), (parents[variable],), ()) for variable in positions(alone)]


def may_confound(cause: int, allowed_spouses: Masks) -> bool:
    return all(cause & ~allowed_spouses[member] == 1 << member for member in positions(cause))


def on_a_cycle(parents: Masks | list[int], variable: int) -> bool:
    """Whether a variable is its own ancestor."""
    ancestors = new = parents[variable]
    while new:
        above = 0
        for ancestor in positions(new):
            above |= parents[ancestor]
        new = above & ~ancestors
        ancestors |= new
    return bool(ancestors >> variable & 1)


def named(graph: MaskGraph, nodes: Names) -> ADMG:
    return ADMG(
        [
            (nodes[parent], child)
            for child, mask in zip(nodes, graph.parents, strict=True)
            for parent in bits(mask)
        ],
        [[nodes[member] for member in bits(cause)] for cause in graph.causes],
        nodes,
    )
