"""Searches for the best directed edges among all the variables, with the hidden causes held fixed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from admg2pymc.discovery.latent_class.orders import Ordered, Orders, Workspace, improves
from admg2pymc.discovery.latent_class.parents import KnownCosts, ParentChooser
from admg2pymc.discovery.latent_class.variational import Bound, Model
from admg2pymc.graph.masks import bits, mask_of, topological_order
from admg2pymc.knowledge.rules import Rules
from admg2pymc.runtime.clock import tick

# Each variable tries only a pool of likely parents, which grows as the graph takes shape.
_FIRST_POOL = 8
_ADDED_TO_POOL = 2


class ArrowSearch:
    def __init__(self, bound: Bound, rules: Rules, rng: np.random.Generator) -> None:
        self._bound, self._rules, self._rng = bound, rules, rng
        self._pools = dict.fromkeys(range(len(rules.nodes)), 0)
        self._space = Workspace(bound)
        self._known: KnownCosts = defaultdict(dict)

    def chooser(self, model: Model) -> ParentChooser:
        return ParentChooser(self._bound, self._rules, model, self._known)

    def improvements(self, model: Model, variables: int, patience: int) -> Iterator[Model]:
        """Ever better models, until `patience` rounds of shaking the order near `variables` bring nothing."""
        chooser, members = self.chooser(model), [cause.members for cause in model.causes]
        families = {child: chooser.current(child) for child in self._pools}
        cost = sum(chooser.cost(child, family) for child, family in families.items())
        best = Ordered(cost, topological_order(model.parents, self._rules.everything), families)
        orders, failures, shaken = None, 0, 0
        while failures <= patience:
            if self._widen_pools(chooser, best.families, variables) or orders is None:
                offers = {v: chooser.offer(v, pool, members) for v, pool in self._pools.items()}
                orders = Orders(self._space, model.causes, offers, {})
            found = orders.descend(best.order, variables)
            for done, centre in enumerate(bits(shaken)):
                tick("ordering the variables", done / shaken.bit_count())
                found = self._shake(orders, found, centre)
            if improves(found.cost, best.cost):
                best, failures = found, int(bool(shaken))
                yield chooser.applied(found.families)
            else:
                best, failures, shaken = best._replace(order=found.order), failures + 1, variables

    def _widen_pools(self, chooser: ParentChooser, families: dict[int, int], variables: int) -> bool:
        """Add each variable's Markov blanket and its most promising further parents; say if any was new."""
        before = dict(self._pools)
        for child, family in families.items():
            relatives = family & self._rules.everything | 1 << child
            for member in bits(relatives):
                self._pools[member] |= relatives
        for child in bits(variables):
            tick("screening parents")
            family = families[child]
            extensions = chooser.extensions(child, family, self._rules.allowed[child])
            for _, extended in extensions[: _ADDED_TO_POOL if family else _FIRST_POOL]:
                self._pools[child] |= extended & ~family
            self._pools[child] |= mask_of(self._rules.parent_odds[child])
        return self._pools != before

    def _shake(self, orders: Orders, start: Ordered, centre: int) -> Ordered:
        """Shuffle the variables near `centre` and descend again, unless that ends up worse."""
        near = 1 << centre
        for _ in range(self._rng.integers(1, 3)):
            near = _with_relatives(near, start.families) & self._rules.everything
        shuffled = iter(self._rng.permutation(list(bits(near))).tolist())
        order = [next(shuffled) if near >> variable & 1 else variable for variable in start.order]
        found = orders.descend(order, _with_relatives(near, start.families))
        return start if improves(start.cost, found.cost) else found


def _with_relatives(variables: int, families: dict[int, int]) -> int:
    found = variables
    for child, family in families.items():
        if variables >> child & 1:
            found |= family
        elif family & variables:
            found |= 1 << child
    return found
