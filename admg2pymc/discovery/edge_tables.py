"""How firm each edge of a graph is, by pairs of variables and by the arrows of its hidden causes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import product

import pandas as pd

from admg2pymc.discovery.outcome import Nats, SearchOutcome
from admg2pymc.discovery.projection import projected, reaches, spelled_out
from admg2pymc.graph.admg import cause_name
from admg2pymc.graph.edges import CONFOUNDED, DIRECTED
from admg2pymc.graph.edits import Link, changes, holds, links, reversed_edge, toggled
from admg2pymc.graph.masks import MaskGraph, bits, mask_of
from admg2pymc.knowledge.rules import Rules

_CHANGES = ("remove", "reverse", "retype")
_COLUMNS = {
    **dict.fromkeys(("source", "target", "kind"), "str"),
    **dict.fromkeys((*_CHANGES, "mcse"), "float"),
    **dict.fromkeys(("shared", "adjacent"), "bool"),
}
_UNKNOWN = Nats(math.nan)


class EdgeTables:
    def __init__(
        self, outcome: SearchOutcome, alternatives: Sequence[MaskGraph], rules: Rules, in_haste: bool = False
    ) -> None:
        """`in_haste`, a change that was not reached is not checked for being ruled out."""
        self._in_haste = in_haste
        self._outcome, self._alternatives, self._rules = outcome, alternatives, rules
        self._width = len(rules.nodes)
        self._dag = outcome.dag or spelled_out(outcome.graph)
        self._reached = [*(1 << v for v in range(self._width)), *reaches(self._dag, self._width)]
        self._names = [
            *rules.nodes,
            *(cause_name(rules.names(reached)) for reached in self._reached[self._width :]),
        ]
        self._indirect = self._by_effect()
        self._firm = self._dag if outcome.firm is None else _with_only(self._dag, outcome.firm)

    def by_pair(self) -> pd.DataFrame:
        firm = projected(self._firm, self._width)
        return _table(self._row(link, self._costs(link), [link], firm) for link in links(self._outcome.graph))

    def by_member(self) -> pd.DataFrame:
        arrows = sorted(links(self._dag), key=lambda arrow: max(arrow.source, arrow.target, self._width - 1))
        return _table(
            self._row(arrow, self._costs(arrow), [arrow], self._firm)
            if max(arrow.source, arrow.target) < self._width
            else self._row(arrow, self._arrow_costs(arrow), self._implied(arrow), self._firm)
            for arrow in arrows
        )

    def causes(self) -> list[tuple[str, int | None, tuple[str, ...], tuple[str, ...]]]:
        """Each cause's name, states, parents and children."""
        nodes, parents = range(self._width, len(self._names)), self._dag.parents
        return [
            (
                self._names[node],
                states,
                tuple(self._names[parent] for parent in bits(parents[node])),
                tuple(self._names[child] for child, family in enumerate(parents) if family >> node & 1),
            )
            for node, states in zip(nodes, self._outcome.states or [None] * len(nodes), strict=True)
        ]

    def _row(
        self, link: Link, costs: dict[str, Nats], implied: list[Link], firm: MaskGraph
    ) -> tuple[object, ...]:
        pairs = list(product(self._alternatives, implied))
        return (
            self._names[link.source],
            self._names[link.target],
            link.kind,
            *(costs.get(name, _UNKNOWN).value for name in _CHANGES),
            max(cost.error for cost in costs.values()),
            holds(firm, link) and all(holds(rival, each) for rival, each in pairs),
            all(_joins(rival, each.source, each.target) for rival, each in pairs),
        )

    def _implied(self, arrow: Link) -> list[Link]:
        """The edges of the graph that an arrow at a hidden node stands for."""
        targets = self._reached[arrow.target]
        if arrow.source < self._width:
            return [Link(arrow.source, DIRECTED, target) for target in bits(targets)]
        others = self._reached[arrow.source] & ~targets
        return [Link(other, CONFOUNDED, target) for other in bits(others) for target in bits(targets)]

    def _costs(self, link: Link) -> dict[str, Nats]:
        """The cheapest way of making each change."""
        costs, known = {}, self._outcome.changes
        for name, ways in changes(self._outcome.graph, link).items():
            permitted = [way for way in ways if way in known or self._in_haste or self._rules.permits(way)]
            if all(way in known for way in permitted):
                costs[name] = min(map(known.__getitem__, permitted), default=Nats(math.inf))
            else:
                costs[name] = min(self._indirect[link, name], default=_UNKNOWN)
        return costs

    def _by_effect(self) -> dict[tuple[Link, str], list[Nats]]:
        """The changes that do something to each edge among other things, as those at a cause with parents do."""
        effects: dict[tuple[Link, str], list[Nats]] = defaultdict(list)
        present = set(links(self._outcome.graph))
        for rival, cost in self._outcome.changes.items() if any(self._dag.parents[self._width :]) else ():
            held = set(links(rival))
            gained = {frozenset(link[::2]): link.kind for link in held - present}
            for link in present - held:
                kind = gained.get(frozenset(link[::2]))
                effects[
                    link, "remove" if kind is None else "reverse" if kind == link.kind else "retype"
                ].append(cost)
        return effects

    def _arrow_costs(self, arrow: Link) -> dict[str, Nats]:
        costs, ends = {}, (arrow.source, arrow.target)
        for name, dag in (
            ("remove", toggled(self._dag, *ends)),
            ("reverse", reversed_edge(self._dag, *ends)),
        ):
            rival = projected(dag, self._width)
            acyclic = (
                name == "remove"
                or not toggled(self._dag, *ends).ancestors_of(1 << arrow.target) >> arrow.source & 1
            )
            otherwise = _UNKNOWN if acyclic and self._rules.permits(rival) else Nats(math.inf)
            costs[name] = self._outcome.changes.get(rival, otherwise) if acyclic else otherwise
        return costs


def _with_only(dag: MaskGraph, arrows: Collection[tuple[int, int]]) -> MaskGraph:
    families = (mask_of(p for p in bits(family) if (p, c) in arrows) for c, family in enumerate(dag.parents))
    return MaskGraph(tuple(families), ())


def _table(rows: Iterable[tuple[object, ...]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(_COLUMNS)).astype(_COLUMNS)


def _joins(graph: MaskGraph, one: int, other: int) -> bool:
    return bool((graph.parents[one] | graph.spouses(one)) >> other & 1 or graph.parents[other] >> one & 1)
