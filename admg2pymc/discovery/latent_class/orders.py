"""The cheapest families that an order of the variables allows, and the search for a cheap order."""

from __future__ import annotations

import hashlib
import inspect
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class import best_parents
from admg2pymc.discovery.latent_class.best_order import descend
from admg2pymc.discovery.latent_class.best_parents import MAX_POOL, Bench, Data, Memory, Pools
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.shortlist import Moments
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits, mask_of

_MAX_JOINT_STATES = 64  # of the hidden nodes of a family, unless it has more already


improves = inspect.unwrap(best_parents.improves)  # as plain Python


class Offer(NamedTuple):
    """What one node may have as parents."""

    charges: dict[int, float]  # for each possible parent, in rising order
    fixed: int
    present: int


class Ordered(NamedTuple):
    cost: float
    order: list[int]
    families: dict[int, int]


class Workspace:
    """Room to count in, and the costs of families, for all the searches under one bound."""

    def __init__(self, bound: Bound, memory_per_variable: int, thorough: bool = False) -> None:
        self.bound, self.thorough = bound, thorough
        size = memory_per_variable << len(bound.cells.slots).bit_length()
        self.memory = Memory(*(np.zeros(size, kind) for kind in (np.int64, float, np.int64, float, np.int64)))
        self.counts = bound.cells.counts_with_factor()


@lru_cache(maxsize=1 << 12)
def _scattered(*values: int) -> int:
    """A key of 64 bits that looks random. Keys decide only where a result is kept."""
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest(), signed=True)


class Orders:
    """Orders the nodes that have offers.

    Args:
        gates: For each possible parent outside the order, the variables of the order that it descends from.
            It is on offer only after those, so no cycle can pass through it.
    """

    def __init__(
        self, space: Workspace, model: HiddenDag, offers: Mapping[int, Offer], gates: Mapping[int, int]
    ) -> None:
        self._variables = list(offers)
        self._rows = {variable: row for row, variable in enumerate(offers)}
        self._parents = [list(offer.charges) for offer in offers.values()]
        self._needs = np.zeros((len(offers), len(offers)), np.int64)
        for needs, parents in zip(self._needs, self._parents, strict=True):
            for place, parent in enumerate(parents):
                for needed in [parent] if parent in offers else bits(gates.get(parent, 0)):
                    needs[self._rows[needed]] |= 1 << place
        offered = {node for child, offer in offers.items() for node in (child, *offer.charges)}
        causes = {node: model.causes[node] for node in sorted(offered) if node >= model.width}
        bound, cells = space.bound, space.bound.cells
        posteriors = np.hstack([np.empty((len(cells.counts), 0)), *(c.posterior for c in causes.values())])
        first_states = np.cumsum([0, *(cause.states for cause in causes.values())])
        roots = np.array([bound.family_cost(model, node, 0) for node in causes], float)

        def joint(nodes: int) -> int:
            return math.prod(causes[node].states for node in bits(nodes & model.hidden))

        present = (joint(offer.present | 1 << child) for child, offer in offers.items())
        room = max(min(joint(mask_of(causes)), _MAX_JOINT_STATES), *present)
        thorough = space.thorough and not causes
        moments = Moments.of(bound.columns, cells.counts, posteriors, first_states, MAX_POOL)
        self._bench = Bench(
            _pools(space, model, list(causes), offers, thorough),
            Data(bound.columns, *space.counts, posteriors, first_states, roots, moments),
            space.memory,
            bound.room,
            np.empty((2, MAX_POOL + 1), np.int64),
            np.empty(len(cells.counts) * room),
            np.zeros(2, np.int64),
            thorough,
        )

    def descend(self, order: Sequence[int], unsettled: int) -> Ordered:
        """Move each `unsettled` variable to its best place, and then any that this disturbs."""
        rows = np.array([self._rows[variable] for variable in order])
        waiting = np.array([unsettled >> variable & 1 for variable in self._variables], bool)
        chosen = np.empty_like(rows)
        cost = descend(self._bench, self._needs, rows, waiting, chosen)
        families = {
            variable: mask_of(parents[place] for place in bits(family))
            for variable, parents, family in zip(self._variables, self._parents, chosen.tolist(), strict=True)
        }
        return Ordered(cost, [self._variables[row] for row in rows.tolist()], families)


def _pools(
    space: Workspace, model: HiddenDag, causes: list[int], offers: Mapping[int, Offer], thorough: bool
) -> Pools:
    places = space.bound.cells.slots | {node: number for number, node in enumerate(causes)}
    marks = {node: model.causes[node].key for node in causes}
    parents, charges = np.zeros((len(offers), MAX_POOL), np.int64), np.zeros((len(offers), MAX_POOL))
    nodes, keys = (
        np.zeros((len(offers), MAX_POOL + 1), np.int64),
        np.zeros((len(offers), MAX_POOL + 2), np.int64),
    )
    first_cause = len(space.bound.columns.sizes)
    rows = []
    for row, (child, offer) in enumerate(offers.items()):
        offered = list(offer.charges)
        parents[row, : len(offered)] = [places[parent] for parent in offered]
        nodes[row, : len(offered) + 1] = [places[v] + first_cause * (v in marks) for v in (*offered, child)]
        charges[row, : len(offered)] = list(offer.charges.values())
        keys[row, : len(offered)] = [_scattered(parent, marks.get(parent, 0)) for parent in offered]
        keys[row, -2] = _scattered(~child, marks.get(child, 0))
        terms = *keys[row].tolist(), *offer.charges.values(), offer.fixed, offer.present, thorough
        keys[row, -1] = hash(terms)
        masks = (mask_of(map(offered.index, bits(family))) for family in (offer.fixed, offer.present))
        place = places[child] if child < model.width else ~places[child]
        rows.append((place, len(offered), sum(parent < model.width for parent in offered), *masks))
    child_places, sizes, observed, fixed, present = np.array(rows, np.int64).T.copy()
    chances = np.array([space.bound.chance(model, child) for child in offers])
    return Pools(child_places, sizes, observed, fixed, present, chances, parents, nodes, charges, keys)
