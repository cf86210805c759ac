"""What the search holds: a DAG over observed and hidden nodes, and the hidden ones' posteriors.

Observed nodes are numbered from 0 and hidden ones from `width`. A hidden node keeps its number while others come
and go, so that what is known of one part of the graph outlasts a change to another. A family is a mask of parents.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from admg2pymc.discovery.projection import projected
from admg2pymc.graph.masks import MaskGraph, bits, mask_of

_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Cause:
    posterior: np.ndarray  # (cells, states)
    counts: np.ndarray  # (cells,)

    @property
    def states(self) -> int:
        return self.posterior.shape[1]

    @cached_property
    def weights(self) -> np.ndarray:
        return self.posterior * self.counts[:, None]

    @cached_property
    def totals(self) -> np.ndarray:
        return np.einsum("cs->s", self.weights)

    @cached_property
    def entropy(self) -> float:
        return -float(np.einsum("cs,cs->", self.weights, np.log(self.posterior + _TINY)))

    @cached_property
    def labellings(self) -> int:
        """Of its states. Those that are empty are alike, so swapping them gives no new one."""
        return math.perm(self.states, int((self.totals >= 1).sum()))

    @cached_property
    def key(self) -> int:
        """Stands for the posterior where costs are remembered, and is the same in every process."""
        return hash((self.entropy, *self.totals.tolist()))


@dataclass(frozen=True, eq=False)
class HiddenDag:
    width: int
    parents: Mapping[int, int]  # of every node, in rising order
    causes: Mapping[int, Cause]  # in a trial, only those that it reads

    @cached_property
    def hidden(self) -> int:
        return mask_of(list(self.parents)[self.width :])

    @property
    def observed(self) -> int:
        return (1 << self.width) - 1

    @cached_property
    def children(self) -> dict[int, int]:
        children = dict.fromkeys(self.parents, 0)
        for child, family in self.parents.items():
            for parent in bits(family):
                children[parent] |= 1 << child
        return children

    @cached_property
    def members(self) -> dict[int, int]:
        """The children of each hidden node."""
        members = dict.fromkeys(bits(self.hidden), 0)
        for child, family in self.parents.items():
            if family >> self.width:
                for cause in bits(family & self.hidden):
                    members[cause] |= 1 << child
        return members

    @cached_property
    def dag(self) -> MaskGraph:
        """With the hidden nodes numbered without gaps."""
        places = {node: place for place, node in enumerate(bits(self.hidden), self.width)}
        observed = self.observed
        families = (
            family & observed | mask_of(places[p] for p in bits(family & ~observed))
            if family > observed
            else family
            for family in self.parents.values()
        )
        return MaskGraph(tuple(families), ())

    @cached_property
    def graph(self) -> MaskGraph:
        return projected(self.dag, self.width)

    def parents_of(self, nodes: int) -> int:
        return _union(self.parents, nodes)

    def children_of(self, nodes: int) -> int:
        return _union(self.children, nodes)

    def neighbours(self, nodes: int) -> int:
        return self.parents_of(nodes) | self.children_of(nodes)

    def ancestors(self, nodes: int, through: int = -1) -> int:
        """The nodes, and all that lead to them by paths whose inner nodes are in `through`."""
        new = nodes
        while new := self.parents_of(new) & ~nodes:
            nodes, new = nodes | new, new & through
        return nodes

    def descendants(self, nodes: int) -> int:
        """The nodes, and all that they lead to."""
        new = nodes
        while new := self.children_of(new) & ~nodes:
            nodes |= new
        return nodes

    def reach(self, node: int) -> int:
        """An observed node itself, or the observed nodes that a hidden one reaches through no other."""
        if node < self.width:
            return 1 << node
        reached = self.members[node] & self.observed
        for child in bits(self.members[node] & self.hidden):
            reached |= self.reach(child)
        return reached

    def with_cause(self, node: int, posterior: np.ndarray) -> HiddenDag:
        model = replace(self, causes={**self.causes, node: Cause(posterior, self.causes[node].counts)})
        vars(model).update(hidden=self.hidden, members=self.members)
        return model

    def with_families(self, families: Mapping[int, int], dropped: int = 0) -> HiddenDag:
        """With some families replaced or added, and without the hidden nodes that are `dropped`."""
        parents, causes = {**self.parents, **families}, self.causes
        if dropped or len(parents) > len(self.parents):
            parents = {
                node: family & ~dropped for node, family in sorted(parents.items()) if not dropped >> node & 1
            }
            causes = {node: cause for node, cause in causes.items() if node in parents}
        return HiddenDag(self.width, parents, causes)

    def pruned(self) -> HiddenDag:
        """Without the hidden nodes that have too few children to confound any."""
        idle = mask_of(node for node, members in self.members.items() if members.bit_count() < 2)
        return self.with_families({}, idle).pruned() if idle else self

    def renamed(self, old: int, new: int) -> HiddenDag:
        swap = 1 << old | 1 << new
        parents = {
            new if v == old else v: family ^ swap * (family >> old & 1) for v, family in self.parents.items()
        }
        causes = {new if node == old else node: cause for node, cause in self.causes.items()}
        return HiddenDag(self.width, dict(sorted(parents.items())), causes)

    def differing(self, other: HiddenDag) -> int:
        """The nodes whose families differ, or that only one of the two has."""
        return mask_of({node for node, _ in self.parents.items() ^ other.parents.items()})


def _union(masks: Mapping[int, int], nodes: int) -> int:
    found = 0
    for node in bits(nodes):
        found |= masks.get(node, 0)
    return found
