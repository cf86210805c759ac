"""How much worse the best model is that has one of a model's arrows the other way round."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx

from admg2pymc.discovery.latent_class.arrows import in_order
from admg2pymc.discovery.latent_class.incumbent import Incumbent
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.orders import Offer
from admg2pymc.discovery.latent_class.seen import SeenEvidence
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.runtime.clock import tick

_WORTH_REFITTING_NATS = 25.0


class Reversal(NamedTuple):
    parent: int
    child: int
    rival: HiddenDag | None  # None if the knowledge rules the reversal out, or the search did not reach it
    margin: float  # in nats; infinite in the first case, and NaN in the second


class Reversals:
    """Searches over orders from the incumbent's model, with each reversal required in turn."""

    def __init__(self, incumbent: Incumbent, seen: SeenEvidence | None) -> None:
        self._incumbent, self._seen, self._model = incumbent, seen, incumbent.model
        self._chooser, self._objective = incumbent.chooser(), incumbent.objective()
        self._offers = incumbent.arrows.offers(self._chooser, 0)
        self._order = in_order(self._model, -1)
        self.left_untested = False  # an arrow between observed variables, for want of allowance

    def __iter__(self) -> Iterator[Reversal]:
        arrows = [(parent, child) for child, family in self._model.parents.items() for parent in bits(family)]
        for done, arrow in enumerate(arrows):
            tick("reversing each arrow", done / len(arrows))
            yield self._reversal(*arrow)

    def _reversal(self, parent: int, child: int) -> Reversal:
        model, structures = self._model, self._incumbent.structures
        families = {child: model.parents[child] ^ 1 << parent}
        allowed = structures.allowed(model.with_families(families), 1 << parent)[parent]
        if structures.required(model, child) >> parent & 1 or not allowed >> child & 1:
            return Reversal(parent, child, None, math.inf)
        if self._may_patch_a_link(parent, child):
            return Reversal(parent, child, None, math.nan)
        offers = self._offers | self._offers_for(parent, child)
        fixed = nx.DiGraph({node: list(bits(offer.fixed)) for node, offer in offers.items()}).reverse(False)
        if not nx.is_directed_acyclic_graph(fixed):
            return Reversal(parent, child, None, math.inf)
        pair = 1 << parent | 1 << child
        # Where the search went without some of its trials, a cause that it never tried may stand behind the arrow.
        if self._incumbent.allowance.is_spent and not self._incumbent.affords(
            pair | model.neighbours(pair), True
        ):
            self.left_untested |= not pair & model.hidden
            return Reversal(parent, child, None, math.nan)
        orders = self._incumbent.arrows.orders(model, offers)
        found = [families | {parent: model.parents[parent] | 1 << child}]
        for start, moved in self._starts(parent, child):
            order = list(nx.lexicographical_topological_sort(fixed, start.index))
            found.append(orders.descend(order, moved | model.neighbours(moved)).families)
        rivals = {rival.dag: rival for rival in (model.with_families(each).pruned() for each in found)}
        margins = [
            self._measured(rival)
            for rival in rivals.values()
            if structures.permits(rival, rival.differing(model))
        ]
        return Reversal(parent, child, *min(margins, key=lambda each: each[1], default=(None, math.nan)))

    def _may_patch_a_link(self, parent: int, child: int) -> bool:
        """Whether an arrow leads from a member of one linked cause to another, or to its member.

        The bound takes causes as independent given a row, so it underrates their link. Such arrows make up for that.
        """
        model = self._model
        linked = model.hidden & model.neighbours(model.hidden)
        source, target = model.parents[parent] & linked, (model.parents[child] | 1 << child) & linked
        return parent < model.width and bool(source and target & ~source)

    def _offers_for(self, parent: int, child: int) -> dict[int, Offer]:
        """Each may also have the other's parents, which make up for a collider that is lost or gained."""
        shared = self._model.parents[parent] | self._model.parents[child]
        pools = {node: mask_of(self._offers[node].charges) | shared for node in (parent, child)}
        return self._chooser.offers(pools, {parent: 1 << child})

    def _starts(self, parent: int, child: int) -> Iterator[tuple[list[int], int]]:
        """Orders, each with the nodes that it moves: the parent put off, the child put forward, and the child first.

        The last turns every arrow above the child with as few new colliders as may be (`steps.lifts`).
        """
        model, order, pair = self._model, self._order, 1 << parent | 1 << child
        yield order, pair
        place = order.index(parent)
        yield [*order[:place], child, *order[place:]], pair
        if model.parents[parent]:
            first, ancestors = [child], model.ancestors(1 << child)
            near = {node: model.neighbours(1 << node) for node in bits(ancestors)}
            while waiting := ancestors & ~(placed := mask_of(first)):
                first.append(max(bits(waiting), key=lambda node: (near[node] & placed).bit_count()))
            yield [*first, *order], ancestors

    def _measured(self, rival: HiddenDag) -> tuple[HiddenDag, float]:
        incumbent, model = self._incumbent, self._model
        if self._seen is not None:
            charge = incumbent.structures.charge(rival) - incumbent.structures.charge(model)
            return rival, self._seen.margin(rival, charge)
        if incumbent.objective(rival) < self._objective + _WORTH_REFITTING_NATS:
            changed = rival.differing(model)
            rival = incumbent.refitted(rival, changed | model.parents_of(changed) | rival.parents_of(changed))
        return rival, incumbent.objective(rival) - self._objective
