"""The user's knowledge, as bit masks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from admg2pymc.graph.admg import Names
from admg2pymc.graph.masks import MaskGraph, bits, mask_of, names_in, topological_order
from admg2pymc.knowledge.statements import Constraints


class Rules(NamedTuple):
    nodes: Names
    allowed: tuple[int, ...]  # parents of each variable
    required: tuple[int, ...]
    compatible: tuple[int, ...]  # the variables that each may share a cause with
    required_pairs: tuple[int, ...]
    parent_odds: tuple[dict[int, float], ...]
    pair_odds: dict[int, float]
    arrow_cost: float = 0.0  # for each parent, and each member of a cause
    link_charges: Mapping[int, float] | None = None  # for each pair; see `charging`
    link_inflations: Mapping[int, float] | None = (
        None  # by which the design widens a tie between its directions
    )

    @classmethod
    def of(cls, constraints: Constraints, varying: np.ndarray | None = None) -> Rules:
        """A variable that is not `varying` gets no edge unless the knowledge asks for it."""
        free = np.True_ if varying is None else varying[:, None] & varying
        directed = free | constraints.required_directed | (constraints.directed_log_odds > 0)
        confounded = free | constraints.required_confounded | (constraints.confounded_log_odds > 0)
        return cls(
            constraints.nodes,
            _masks(constraints.allowed_directed & directed),
            _masks(constraints.required_directed),
            _masks(constraints.allowed_confounded & confounded),
            tuple(sorted(_pairs(constraints.required_confounded))),
            tuple(
                {int(p): float(odds[p]) for p in np.flatnonzero(odds)}
                for odds in constraints.directed_log_odds.T
            ),
            _pairs(constraints.confounded_log_odds),
        )

    def charging(self, charges: Mapping[int, float], inflations: Mapping[int, float]) -> Rules:
        """With some nats against a link between each pair of variables."""
        parent_odds = tuple(map(dict, self.parent_odds))
        for pair, nats in charges.items():
            one, other = bits(pair)
            for child, parent in ((one, other), (other, one)):
                parent_odds[child][parent] = parent_odds[child].get(parent, 0.0) - nats
        return self._replace(parent_odds=parent_odds, link_charges=charges, link_inflations=inflations)

    def inflation(self, pair: int) -> float:
        """What a margin in nats must be divided by, where it concerns the link between a pair."""
        return (self.link_inflations or {}).get(pair, 1.0)

    @property
    def everything(self) -> int:
        return (1 << len(self.nodes)) - 1

    def permits(self, graph: MaskGraph) -> bool:
        """Whether the graph keeps the hard knowledge, has no cycle, and has no cause twice."""
        return (
            self.keeps_knowledge(graph)
            and len(set(graph.causes)) == len(graph.causes)
            and len(topological_order(graph.parents, self.everything)) == len(self.nodes)
        )

    def keeps_knowledge(self, graph: MaskGraph) -> bool:
        families = zip(self.required, graph.parents, self.allowed, strict=True)
        return (
            not any(required & ~parents or parents & ~allowed for required, parents, allowed in families)
            and all(self.may_share_cause(cause) for cause in graph.causes)
            and all(confounds(graph, pair) for pair in self.required_pairs)
        )

    def may_share_cause(self, members: int) -> bool:
        return all(members & ~self.compatible[member] == 1 << member for member in bits(members))

    def family_odds(self, child: int, parents: int) -> float:
        return sum(self.parent_odds[child].get(parent, 0.0) for parent in bits(parents))

    def charge(self, graph: MaskGraph) -> float:
        """What a search adds to a graph's score: the negative log prior odds of its edges."""
        arrows = sum(mask.bit_count() for mask in (*graph.parents, *graph.causes))
        return self.arrow_cost * arrows - self.log_odds(graph)

    def log_odds(self, graph: MaskGraph) -> float:
        """What the beliefs take off the graph's objective."""
        directed = sum(
            self.family_odds(c, graph.parents[c]) for c, odds in enumerate(self.parent_odds) if odds
        )
        confounded = sum(odds for pair, odds in self.pair_odds.items() if confounds(graph, pair))
        return directed + confounded - sum(map(self._cause_charge, graph.causes))

    def _cause_charge(self, members: int) -> float:
        """Each member pays for its dearest link, so that no cause is a cheap way to draw arrows."""
        if not (charges := self.link_charges):
            return 0.0
        return sum(
            max(charges.get(1 << one | 1 << other, 0.0) for other in bits(members)) for one in bits(members)
        )

    def names(self, variables: int) -> Names:
        return names_in(variables, self.nodes)


def confounds(graph: MaskGraph, pair: int) -> bool:
    return any(cause & pair == pair for cause in graph.causes)


def _masks(matrix: np.ndarray) -> tuple[int, ...]:
    return tuple(mask_of(np.flatnonzero(column).tolist()) for column in matrix.T)


def _pairs(matrix: np.ndarray) -> dict[int, float]:
    return {mask_of(pair): float(matrix[tuple(pair)]) for pair in np.argwhere(np.triu(matrix)).tolist()}
