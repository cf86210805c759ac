"""What a variable's parents would cost, with the posteriors of the hidden causes held fixed.

A family is a mask of parents in which cause k is bit (number of variables + k).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from admg2pymc.discovery.latent_class.best_parents import MAX_POOL
from admg2pymc.discovery.latent_class.orders import Offer
from admg2pymc.discovery.latent_class.variational import Bound, Model
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.inference.families import NO_PARENT, costs_with_each
from admg2pymc.knowledge.rules import Rules

KnownCosts = defaultdict[int, dict[int, float]]


class ParentChooser:
    """Prices changes to one model's families, with every cost remembered.

    Args:
        observed_costs: Costs of families without causes, which outlive the chooser.
    """

    def __init__(self, bound: Bound, rules: Rules, model: Model, observed_costs: KnownCosts) -> None:
        self.bound, self._rules, self._model = bound, rules, model
        self._width, self._observed = len(rules.nodes), rules.everything
        self._observed_costs = observed_costs
        self._hidden_costs: KnownCosts = defaultdict(dict)
        self._weights: dict[int, np.ndarray] = {}

    def _hidden(self, memberships: Sequence[int], child: int) -> int:
        return mask_of(
            self._width + index for index, members in enumerate(memberships) if members >> child & 1
        )

    def current(self, child: int) -> int:
        model = self._model
        return model.parents[child] | self._hidden([cause.members for cause in model.causes], child)

    def offer(self, child: int, pool: int, locked: Sequence[int]) -> Offer:
        """The parents in `pool` that the child may have, or the most promising if those are too many.

        It may leave each of its causes, unless it is in the matching mask of `locked`.
        """
        rules, family = self._rules, self.current(child)
        fixed = rules.required[child] | self._hidden(locked, child)
        kept = fixed | family
        further = pool & rules.allowed[child] & ~kept
        if (kept | further).bit_count() > MAX_POOL:
            ranked = self.extensions(child, family, further)[: MAX_POOL - kept.bit_count()]
            further = sum(extended ^ family for _, extended in ranked)
        odds = rules.parent_odds[child]
        return Offer({p: rules.arrow_cost - odds.get(p, 0.0) for p in bits(kept | further)}, fixed)

    def applied(self, families: dict[int, int]) -> Model:
        """The model with these families. Causes that are left with fewer than two members go."""
        model = self._model
        parents = tuple(families.get(child, old) & self._observed for child, old in enumerate(model.parents))
        causes = []
        for bit, cause in enumerate(model.causes, self._width):
            members = cause.members & ~mask_of(v for v, family in families.items() if not family >> bit & 1)
            if members.bit_count() > 1:
                causes.append(cause._replace(members=members))
        return Model(parents, tuple(causes))

    def extensions(self, child: int, family: int, candidates: int) -> list[tuple[float, int]]:
        """The family with each candidate added, and its cost, cheapest first."""
        known = self._known(child, family)
        extras = list(bits(candidates & ~family))
        if unknown := [extra for extra in extras if family | 1 << extra not in known]:
            for extra, cost in zip(unknown, self._computed(child, family, unknown), strict=True):
                known[family | 1 << extra] = cost + self._rules.family_charge(child, family | 1 << extra)
        return sorted((known[family | 1 << extra], family | 1 << extra) for extra in extras)

    def pruned(self, child: int, family: int) -> float:
        """The least cost on the way as the observed parents are dropped, the least missed first."""
        least = self.cost(child, family)
        while loose := family & self._observed & ~self._rules.required[child]:
            cost, family = min((self.cost(child, family ^ 1 << p), family ^ 1 << p) for p in bits(loose))
            least = min(least, cost)
        return least

    def cost(self, child: int, family: int) -> float:
        known = self._known(child, family)
        if family not in known:
            charge = self._rules.family_charge(child, family)
            known[family] = self._computed(child, family, [NO_PARENT])[0] + charge
        return known[family]

    def _known(self, child: int, family: int) -> dict[int, float]:
        return (self._hidden_costs if family >> self._width else self._observed_costs)[child]

    def _computed(self, child: int, family: int, extras: list[int]) -> list[float]:
        hidden, bound = family >> self._width, self.bound
        if hidden not in self._weights:
            self._weights[hidden] = bound.weights(self._model.causes[index] for index in bits(hidden))
        weights = self._weights[hidden]
        return costs_with_each(
            bound.cells, child, family & self._observed, extras, weights, bound.table_concentrations
        )
