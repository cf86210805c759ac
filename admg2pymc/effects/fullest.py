"""The fullest graph that knowledge allows, which holds whatever a search may have been too weak to find."""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import combinations, product

import networkx as nx
import numpy as np

from admg2pymc.compiler import queries
from admg2pymc.compiler.language import Query
from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.graph.admg import ADMG
from admg2pymc.knowledge.statements import Knowledge

_MOST_CONFOUNDED_CELLS = 64  # past which a component's interval takes many seconds


def fullest_graph(knowledge: Knowledge, query: Query, table: CountTable) -> ADMG:
    """Projected on the variables that the query or the knowledge names, and those that an experimenter set.

    Leaving a variable out can only widen what a graph allows, so those that make a component too large go too.
    """
    allowed = _Allowed(knowledge, query, table)
    graph = allowed.projected(allowed.needed | allowed.named)
    large = [c for c in graph.components if len(c) > 1 and math.prod(table.sizes(c)) > _MOST_CONFOUNDED_CELLS]
    if large:
        graph = allowed.projected(allowed.needed | allowed.named.difference(*large))
    return _with_causes_of_gaps(graph, table)


class _Allowed:
    """Arrows that the knowledge allows may form cycles. Variables on a common cycle make a group of unknown order."""

    def __init__(self, knowledge: Knowledge, query: Query, table: CountTable) -> None:
        names, constraints = table.variables, knowledge.bind(table.variables)
        varying = np.array(table.sizes(names)) > 1
        arrows, pairs = (
            np.array(names, object)[np.argwhere(matrix & varying & varying[:, None])].tolist()
            for matrix in (constraints.allowed_directed, constraints.allowed_confounded)
        )
        self._arrows, self._pairs = nx.empty_graph(names, nx.DiGraph), pairs
        self._arrows.add_edges_from(arrows)
        responses = list(queries.every_response(query))
        self._asked = {(name, response.variable) for response in responses for name, _ in response.settings}
        self._set = {name for name, _ in self._asked}.union(*table.regimes)
        self.needed = self._set | {response.variable for response in responses}
        self._groups = list(nx.strongly_connected_components(self._arrows))
        # One that may come before or after a treatment may be a confounder or a mediator, so it is no use.
        self.named = (
            _named(knowledge).intersection(names).difference(*(g for g in self._groups if g & self._set))
        )

    def projected(self, kept: Collection[str]) -> ADMG:
        """Each group is complete, and its members have all of each other's parents and hidden causes."""
        groups = [sorted(members, key=self._place) for g in self._groups if (members := g.intersection(kept))]
        # A treatment and its outcome are taken in that order: the other gives no effect.
        ordered = {(group[1], group[0]) for group in groups if tuple(group) in self._asked}
        groups = [part for g in groups for part in ([g[:1], g[1:]] if tuple(g) in self._asked else [g])]
        group_of = {name: group for group in groups for name in group}
        reach = self._reach(kept)
        edges = {pair for group in groups for pair in combinations(group, 2)}
        for parent in kept:
            children = set().union(*map(reach.__getitem__, self._arrows[parent])).difference(group_of[parent])
            edges.update((parent, member) for child in children for member in group_of[child])
        confounded = nx.Graph()
        sources = {(reach[a], reach[b]) for a, b in self._pairs} | {(own, own) for own in reach.values()}
        pairs = {(a, b) for one, other in sources for a, b in product(one, other) if a != b}
        for a, b in {(group_of[a][0], group_of[b][0]) for a, b in pairs}:
            confounded.add_edges_from(combinations({*group_of[a], *group_of[b]}, 2))
        for group in groups:
            # An arrow into a treatment, from a variable that is put after it, acts as a hidden cause would.
            if self._set.intersection(group):
                confounded.add_edges_from(combinations(group, 2))
        return ADMG(edges - ordered, nx.find_cliques(confounded), kept)

    def _place(self, name: str) -> tuple[bool, bool, str]:
        """Within a group: treatments, then mediators that are set, then the rest."""
        return name not in self._set, any(name == outcome for _, outcome in self._asked), name

    def _reach(self, kept: Collection[str]) -> dict[str, frozenset[str]]:
        """The kept variables at which each variable's paths first arrive. A kept one stands for itself."""
        hidden = set(self._arrows).difference(kept)
        reached: dict[str, set[str]] = {name: set() for name in hidden}
        for name in kept:
            for ancestor in nx.ancestors(self._arrows.subgraph(hidden | {name}), name):
                reached[ancestor].add(name)
        return {name: frozenset(reached.get(name, {name})) for name in self._arrows}


def _named(knowledge: Knowledge) -> set[str]:
    edges = (*knowledge.required, *knowledge.forbidden, *knowledge.beliefs)
    return {*knowledge.randomized, *knowledge.exogenous}.union(*knowledge.tiers, *(e[::2] for e in edges))


def _with_causes_of_gaps(graph: ADMG, table: CountTable) -> ADMG:
    """Gaps may depend on the variables that were left out. They return as effects of all, which claims nothing."""
    lacking = [name for name in graph.nodes if (table.column(name) == MISSING).any()]
    others = set(table.variables).difference(graph.nodes)
    if not lacking or not others:
        return graph
    shared = min(
        (cause for cause in graph.confounded if lacking[0] in cause), key=sorted, default={lacking[0]}
    )
    causes = [*(cause for cause in graph.confounded if cause != shared), others.union(shared)]
    return ADMG([*graph.directed, *product(graph.nodes, others)], causes)
