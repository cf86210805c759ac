"""Whether two graphs allow the same distributions of their observed variables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_

from admg2pymc.errors import GraphError, listed
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.graph.equivalence.inclusion import proven_inside
from admg2pymc.graph.equivalence.witnesses import differ_in_separation, differ_locally
from admg2pymc.graph.masks import MaskGraph, mask_of


def equivalent(g: ADMG | str, h: ADMG | str) -> bool | None:
    """Whether no observational data could tell two graphs apart, hidden causes being unrestricted.

    True and False are proven, and hold whenever every variable has at least two levels. None means that a
    short search found no proof either way, which never happens on three variables or without hidden causes.

    Examples:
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
    return _same_model(MaskGraph.of(g), MaskGraph.of(h))


def equivalent_under(first: MaskGraph, second: MaskGraph, regimes: Sequence[int]) -> bool:
    """Whether data from these regimes is shown not to tell two graphs apart. Observation is the regime 0.

    They must agree within each regime, and on what stays the same between regimes. The second is agreement
    once each regime has an indicator that points at its targets (Yang, Katcoff and Uhler 2018).
    """
    always = reduce(and_, regimes)

    def with_indicators(graph: MaskGraph) -> MaskGraph:
        parents, causes = graph.cut(always)
        varying = list(enumerate((targets ^ always for targets in regimes), len(parents)))
        pointed = (
            family | mask_of(k for k, targets in varying if targets >> v & 1)
            for v, family in enumerate(parents)
        )
        return MaskGraph((*pointed, *[0] * len(regimes)), causes)

    within = all(_same_model(first.cut(targets), second.cut(targets)) for targets in regimes)
    return within and (
        len(regimes) == 1 or bool(_same_model(with_indicators(first), with_indicators(second)))
    )


def _same_model(first: MaskGraph, second: MaskGraph) -> bool | None:
    if first == second:
        return True
    if differ_locally(first, second):
        return False
    if not first.causes and not second.causes:
        return True  # the same skeleton and colliders
    if proven_inside(first, second) and proven_inside(second, first):
        return True
    return False if differ_in_separation(first, second) else None
