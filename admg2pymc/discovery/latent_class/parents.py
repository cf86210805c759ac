"""What a node's parents would cost, with the posteriors of the hidden causes held fixed."""

from __future__ import annotations

from admg2pymc.discovery.latent_class.best_parents import MAX_POOL
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.orders import Offer
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits, mask_of


class ParentChooser:
    """Prices changes to one model's families, with the charge for their arrows."""

    def __init__(self, bound: Bound, structures: StructurePrior, model: HiddenDag) -> None:
        self.bound, self.structures, self.model = bound, structures, model
        self._arrow = structures.next_arrow(model)

    def offers(self, pools: dict[int, int], required: dict[int, int] | None = None) -> dict[int, Offer]:
        """The parents in each child's pool that it may have, or the most promising if those are too many."""
        allowed, offers = self.structures.allowed(self.model, mask_of(pools)), {}
        for child, pool in pools.items():
            family, fixed = self.model.parents[child], self.structures.required(self.model, child)
            fixed |= (required or {}).get(child, 0)
            kept = fixed | family
            further = pool & allowed[child] & ~kept
            if (kept | further).bit_count() > MAX_POOL:
                ranked = self.extensions(child, family, further)[: MAX_POOL - kept.bit_count()]
                further = mask_of(parent for _, parent in ranked)
            odds = self.structures.odds(child)
            offers[child] = Offer(
                {p: self._arrow - odds.get(p, 0.0) for p in bits(kept | further)}, fixed, family
            )
        return offers

    def extensions(self, child: int, family: int, candidates: int) -> list[tuple[float, int]]:
        """What adding each candidate to the family would add to its cost, and the candidate; cheapest first."""
        bound, model, odds = self.bound, self.model, self.structures.odds(child)
        observed = list(bits(candidates & ~family & model.observed))
        costs = dict(zip(observed, bound.costs_with(model, child, family, observed), strict=True))
        for cause in bits(candidates & ~family & model.hidden):
            costs[cause] = bound.family_cost(model, child, family | 1 << cause)
        base = bound.family_cost(model, child, family) - self._arrow
        return sorted((cost - base - odds.get(parent, 0.0), parent) for parent, cost in costs.items())

    def cost(self, child: int, family: int) -> float:
        odds = sum(odds for parent, odds in self.structures.odds(child).items() if family >> parent & 1)
        return self.bound.family_cost(self.model, child, family) + self._arrow * family.bit_count() - odds
