"""Whether two graphs allow the same distributions of their observed variables."""

from __future__ import annotations

from admg2pymc.errors import GraphError, listed
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.graph.equivalence.inclusion import proven_inside
from admg2pymc.graph.equivalence.witnesses import differ_in_separation, differ_locally
from admg2pymc.graph.masks import MaskGraph


def equivalent(g: ADMG | str, h: ADMG | str) -> bool | None:
    """Whether no observational data could tell two graphs apart, hidden causes being unrestricted.

    True and False are proven, and hold whenever every variable has at least two levels. None means that a
    short search found no proof either way, which never happens on three variables or without hidden causes.

    >>> equivalent("Z -> X -> Y; X <-> Y", "Z <-> X; X -> Y; X <-> Y")
    True
    >>> equivalent("Z -> X -> Y; X <-> Y", "Z -> X -> Y; Z -> Y")
    False

    Raises:
        ValueError: if the graphs are over different variables.
    """
    g, h = as_graph(g), as_graph(h)
    if unshared := sorted(set(g.nodes) ^ set(h.nodes)):
        raise GraphError(f"only one of the graphs has {listed(unshared)}; add isolated nodes to the other")
    first, second = MaskGraph.of(g), MaskGraph.of(h)
    if first == second:
        return True
    if differ_locally(first, second):
        return False
    if not first.causes and not second.causes:
        return True  # the same skeleton and colliders
    if proven_inside(first, second) and proven_inside(second, first):
        return True
    return False if differ_in_separation(first, second) else None
