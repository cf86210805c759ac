"""The cheapest families that an order of the variables allows, and the search for a cheap order."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class import best_parents
from admg2pymc.discovery.latent_class.best_order import descend
from admg2pymc.discovery.latent_class.best_parents import MAX_POOL, Bench, Data, Memory, Pools
from admg2pymc.discovery.latent_class.variational import Bound, Cause
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.inference.dirichlet import MAX_TABLE_CELLS, Tally

_MEMORY_PER_VARIABLE = 4096


improves = inspect.unwrap(best_parents.improves)  # as plain Python


class Offer(NamedTuple):
    """What one variable may have as parents. In a family, cause k is bit (number of variables + k)."""

    charges: dict[int, float]  # for each possible parent, in rising order
    fixed: int


class Ordered(NamedTuple):
    cost: float
    order: list[int]
    families: dict[int, int]


class Workspace:
    """Room to count in, and the costs of families, for all the searches under one bound."""

    def __init__(self, bound: Bound) -> None:
        self.bound = bound
        size = _MEMORY_PER_VARIABLE << len(bound.cells.slots).bit_length()
        self.memory = Memory(*(np.zeros(size, kind) for kind in (np.int64, float, np.int64, float, np.int64)))
        self.tally = Tally.of(len(bound.cells.counts), MAX_TABLE_CELLS)
        self._rng = np.random.default_rng(0)  # keys decide only where a result is kept
        self.child_keys, self.parent_keys = self.new_keys(len(bound.nodes)), self.new_keys(len(bound.nodes))

    def new_keys(self, count: int) -> np.ndarray:
        return self._rng.bit_generator.random_raw(count).view(np.int64)


class Orders:
    """Orders the variables that have offers.

    Args:
        gates: For each possible parent outside the order, the variables of the order that it descends from.
            It is on offer only after those, so no cycle can pass through it.
    """

    def __init__(
        self, space: Workspace, causes: Sequence[Cause], offers: Mapping[int, Offer], gates: Mapping[int, int]
    ) -> None:
        self._variables = list(offers)
        self._rows = {variable: row for row, variable in enumerate(offers)}
        self._parents = [list(offer.charges) for offer in offers.values()]
        self._needs = np.zeros((len(offers), len(offers)), np.int64)
        for needs, parents in zip(self._needs, self._parents, strict=True):
            for place, parent in enumerate(parents):
                for needed in [parent] if parent in offers else bits(gates.get(parent, 0)):
                    needs[self._rows[needed]] |= 1 << place
        cells, width = space.bound.cells, len(space.bound.nodes)
        posteriors = np.hstack([np.empty((len(cells.counts), 0)), *(cause.posterior for cause in causes)])
        first_states = np.cumsum([0, *(cause.states for cause in causes)])
        joint = max(math.prod(causes[p - width].states for p in own if p >= width) for own in self._parents)
        concentrations = space.bound.table_concentrations
        self._bench = Bench(
            _pools(space, len(causes), offers),
            Data(
                cells.columns,
                cells.sizes,
                *cells.counts_with_factor(),
                posteriors,
                first_states,
                concentrations,
            ),
            space.memory,
            space.tally,
            np.empty(MAX_POOL + 1, np.int64),
            np.empty(len(cells.counts) * joint),
            np.zeros(2, np.int64),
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


def _pools(space: Workspace, causes: int, offers: Mapping[int, Offer]) -> Pools:
    slots, width = space.bound.cells.slots, len(space.bound.nodes)
    parents, charges = np.zeros((len(offers), MAX_POOL), np.int64), np.zeros((len(offers), MAX_POOL))
    keys = np.zeros((len(offers), MAX_POOL + 2), np.int64)
    # New keys for the causes, since their posteriors are new.
    parent_keys = np.concatenate([space.parent_keys, space.new_keys(causes)])
    keys[:, -2], keys[:, -1] = space.child_keys[list(offers)], space.new_keys(len(offers))
    rows = []
    for row, (child, offer) in enumerate(offers.items()):
        own = list(offer.charges)
        parents[row, : len(own)] = [slots[parent] if parent < width else parent - width for parent in own]
        charges[row, : len(own)], keys[row, : len(own)] = list(offer.charges.values()), parent_keys[own]
        observed = sum(parent < width for parent in own)
        fixed = mask_of(own.index(parent) for parent in bits(offer.fixed))
        rows.append((slots[child], observed, fixed, (1 << len(own)) - (1 << observed)))
    child_slots, observed_counts, fixed_masks, hidden_masks = np.array(rows, np.int64).T.copy()
    return Pools(child_slots, observed_counts, fixed_masks, hidden_masks, parents, charges, keys)
