"""Which of a graph's variables may be handled as covariates.

Covariates precede the whole graph, which then holds given them. So whatever causes a covariate, or shares a hidden
cause with it, must be a covariate too: in `X <-> A <-> Y`, adjusting for A makes up an effect of X on Y.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from admg2pymc.errors import GraphError, listed
from admg2pymc.graph.admg import ADMG, sorted_causes
from admg2pymc.graph.formats.drawing import hide


def possible_covariates(graph: ADMG, kept: Iterable[str]) -> frozenset[str]:
    """The most variables that may be covariates while those in `kept` stay in the graph.

    >>> sorted(possible_covariates(ADMG.parse("B -> C -> {X Y}; X -> Y; X <-> A <-> Y"), ["X", "Y"]))
    ['B', 'C']
    """
    possible = set(graph.nodes).difference(kept)
    while barred := {name for name in possible if not possible >= _prerequisites(graph, name)}:
        possible -= barred
    return frozenset(possible)


def check_covariates(graph: ADMG, covariates: Collection[str], is_set: Collection[str] = ()) -> None:
    """Refuse a drawn variable that is named as a covariate, and cannot be one."""
    for name in covariates:
        if name in graph.hidden:
            raise GraphError(f"{name!r} is hidden in the graph, so it cannot be a covariate")
        if name in is_set:
            raise GraphError(f"{name!r} is set by the query or an assumption, so it cannot be a covariate")
        if name in graph.nodes and (others := _prerequisites(graph, name).difference(covariates)):
            causes = sorted(others.intersection(graph.parents(name)))
            why = (
                f"is caused by {listed(causes)}"
                if causes
                else f"shares a hidden cause with {listed(sorted(others))}"
            )
            raise GraphError(
                f"{name!r} cannot be a covariate, since it {why}, and adjusting for it could make up an effect; "
                f"leave it out of the covariates, or if {listed(causes or sorted(others))} came before all else too, "
                "name them all"
            )


def given_covariates(graph: ADMG, covariates: Collection[str]) -> ADMG:
    """The graph that holds among the other variables. A hidden variable keeps its other parents."""
    drawn, gone = graph.drawn, set(covariates)
    rest = ADMG(
        [edge for edge in drawn.directed if gone.isdisjoint(edge)],
        [set(cause) - gone for cause in sorted_causes(drawn)],
        set(drawn.nodes) - gone,
    )
    return hide(rest, graph.hidden) if gone.intersection(graph.nodes) else graph


def _prerequisites(graph: ADMG, name: str) -> set[str]:
    return set(graph.parents(name)).union(*(cause for cause in sorted_causes(graph) if name in cause))
