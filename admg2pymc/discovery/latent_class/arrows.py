"""Searches for the best arrows among all the nodes, with the hidden causes' posteriors held fixed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.orders import Offer, Ordered, Orders, Workspace, improves
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits, mask_of, topological_order
from admg2pymc.runtime.clock import tick

# Each node tries only a pool of likely parents, which grows as the graph takes shape.
_FIRST_POOL = 8
_ADDED_TO_POOL = 2
_MEMORY_PER_VARIABLE = 4096


def in_order(model: HiddenDag, nodes: int) -> list[int]:
    """Some of the model's nodes, each after its ancestors."""
    every = list(model.parents)
    order = topological_order(model.dag.parents, (1 << len(every)) - 1)
    return [every[place] for place in order if nodes >> every[place] & 1]


class ArrowSearch:
    def __init__(self, bound: Bound, structures: StructurePrior, rng: np.random.Generator) -> None:
        self._bound, self._structures, self._rng = bound, structures, rng
        self._pools: dict[int, int] = defaultdict(int)
        self._space = Workspace(bound, _MEMORY_PER_VARIABLE, thorough=True)

    def on(self, bound: Bound) -> ArrowSearch:
        """The same search on other cells."""
        search = ArrowSearch(bound, self._structures, self._rng)
        search._pools = self._pools
        return search

    def improvements(self, model: HiddenDag, nodes: int, patience: int) -> Iterator[HiddenDag]:
        """Ever better models, until `patience` rounds of shaking the order near `nodes` bring nothing."""
        order, failures, shaken, orders = in_order(model, -1), 0, 0, None
        while failures <= patience:
            nodes &= model.observed | model.hidden
            if orders is None:
                chooser = ParentChooser(self._bound, self._structures, model)
                cost = sum(chooser.cost(child, family) for child, family in model.parents.items())
                orders = self.orders(model, self.offers(chooser, nodes))
            found = orders.descend([node for node in order if node in model.parents], nodes)
            for done, centre in enumerate(bits(shaken & nodes)):
                tick("ordering the variables", done / nodes.bit_count())
                found = self._shake(orders, found, centre)
            order = found.order
            if improves(found.cost, cost):
                model, orders, failures = (
                    model.with_families(found.families).pruned(),
                    None,
                    int(bool(shaken)),
                )
                yield model
            else:
                failures, shaken = failures + 1, nodes

    def offers(self, chooser: ParentChooser, nodes: int) -> dict[int, Offer]:
        """To every node, after a fresh look for further parents of some."""
        self._widen_pools(chooser, nodes)
        return chooser.offers({node: self._pools[node] for node in chooser.model.parents})

    def orders(self, model: HiddenDag, offers: dict[int, Offer]) -> Orders:
        return Orders(self._space, model, offers, {})

    def _widen_pools(self, chooser: ParentChooser, nodes: int) -> None:
        """Add each node's Markov blanket and its most promising further parents, and offer each cause nearby."""
        model = chooser.model
        for child, family in model.parents.items():
            for member in bits(family | 1 << child):
                self._pools[member] |= family | 1 << child
        for cause, members in model.members.items():
            for neighbour in bits(model.neighbours(members)):
                self._pools[neighbour] |= 1 << cause
        for child, allowed in self._structures.allowed(model, nodes).items():
            tick("screening parents")
            family = model.parents[child]
            ranked, below = chooser.extensions(child, family, allowed), model.descendants(1 << child)
            # Its own descendants mostly head the list, and would keep every other parent out.
            above = [(change, parent) for change, parent in ranked if change < 0 and not below >> parent & 1]
            for _, parent in ranked[: _ADDED_TO_POOL if family else _FIRST_POOL] + above[:_ADDED_TO_POOL]:
                self._pools[child] |= 1 << parent
                if child >= model.width:
                    self._pools[parent] |= 1 << child
            self._pools[child] |= mask_of(self._structures.odds(child))

    def _shake(self, orders: Orders, start: Ordered, centre: int) -> Ordered:
        """Shuffle the nodes near `centre` and descend again, unless that ends up worse."""
        near = 1 << centre
        for _ in range(self._rng.integers(1, 3)):
            near = _with_relatives(near, start.families)
        shuffled = iter(self._rng.permutation(list(bits(near))).tolist())
        order = [next(shuffled) if near >> node & 1 else node for node in start.order]
        found = orders.descend(order, _with_relatives(near, start.families))
        return start if improves(start.cost, found.cost) else found


def _with_relatives(nodes: int, families: dict[int, int]) -> int:
    found = nodes
    for child, family in families.items():
        if nodes >> child & 1:
            found |= family
        elif family & nodes:
            found |= 1 << child
    return found
