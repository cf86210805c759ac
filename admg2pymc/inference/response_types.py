"""The response types of a component, all its hidden causes taken as one and left unrestricted.

An entry is one row of one member's table, and a type gives every entry a value. An event says that some
entries have some values: an observed cell is one, and so is a term of a counterfactual. The model's
probabilities of events are the mixtures of its types (Balke and Pearl 1997).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from admg2pymc.compiler.assumptions import raised
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError

MAX_BUCKET = 2_000_000  # joint values of the entries that one step of the search for a type may list
_LISTED_TERMS = 300_000
_LOOSEST = 2.0  # temperature, in standard deviations of the prices


class Types:
    """The types over some entries, and the events on them.

    Args:
        lowest: (entries,) the least value of each, and `highest` the greatest.
        ordered: (pairs, 2) entries of which the first is at most the second.
        entries: (events, slots) what each event reads, and `values` what it needs there, or NO_FACTOR.
    """

    def __init__(
        self,
        lowest: np.ndarray,
        highest: np.ndarray,
        ordered: np.ndarray,
        entries: np.ndarray,
        values: np.ndarray,
    ) -> None:
        self.lowest, self.highest, self.ordered = lowest, highest, ordered
        self.entries, self.values = np.where(values == NO_FACTOR, 0, entries), values

    @classmethod
    def of(cls, plan: Plan, cells: CountTable) -> Types:
        """With some cells as the events."""
        (rows, values), (_, lowest, highest, ordered) = plan.locate(cells), plan.responses
        return cls(lowest, highest, ordered, rows.T + plan.first_entries[:-1], values.T)

    def only(self, events: np.ndarray | slice) -> Types:
        """With some of the events."""
        return Types(self.lowest, self.highest, self.ordered, self.entries[events], self.values[events])

    def with_events(self, entries: np.ndarray, values: np.ndarray) -> Types:
        """With more events after the present ones."""
        slots = max(entries.shape[1], self.entries.shape[1])

        def stacked(*parts: np.ndarray) -> np.ndarray:
            return np.vstack(
                [np.pad(a, ((0, 0), (0, slots - a.shape[1])), constant_values=NO_FACTOR) for a in parts]
            )

        return Types(
            self.lowest,
            self.highest,
            self.ordered,
            stacked(self.entries, entries),
            stacked(self.values, values),
        )

    def strata(self, together: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray, Types]]:
        """The sets of entries that nothing links, and so whose mixtures are free of each other.

        Yields each set's events, its entries and its types. Events with one number in `together` stay in one set.
        Events that read nothing are in none.
        """
        size, (event, slot) = len(self.lowest), np.nonzero(self.values != NO_FACTOR)
        hub = size + (np.arange(len(self.values)) if together is None else together)
        ends = np.vstack([np.column_stack([self.entries[event, slot], hub[event]]), self.ordered]).T
        links = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(size + len(hub),) * 2)
        label = connected_components(links, directed=False)[1]
        for stratum in np.unique(label[hub[event]]):
            events, entries = np.flatnonzero(label[hub] == stratum), np.flatnonzero(label[:size] == stratum)
            ordered = np.searchsorted(entries, self.ordered[label[self.ordered[:, 0]] == stratum])
            read = np.searchsorted(entries, self.entries[events])
            yield (
                events,
                entries,
                Types(self.lowest[entries], self.highest[entries], ordered, read, self.values[events]),
            )

    def holds(self, types: np.ndarray) -> np.ndarray:
        """(events, types): whether each event is true of each row of `types`, which is (types, entries)."""
        true = np.ones((len(self.values), len(types)), bool)
        for entries, values in zip(self.entries.T, self.values.T[..., None], strict=True):
            true &= (types.T[entries] == values) | (values == NO_FACTOR)
        return true

    def witnesses(self) -> np.ndarray:
        """(events, entries): for each event, a type of which it is true if it is true of any."""
        types = np.tile(self.lowest, (len(self.values), 1))
        event, slot = np.nonzero(self.values != NO_FACTOR)
        np.maximum.at(types, (event, self.entries[event, slot]), self.values[event, slot])
        return np.minimum(raised(types.T, self.ordered).T, self.highest)

    @cached_property
    def listed(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Every type and its column of `holds`, if they are few."""
        sizes = (self.highest - self.lowest + 1).tolist()
        if (count := math.prod(sizes)) * max(len(self.values), len(sizes)) > _LISTED_TERMS:
            return None
        types = self.lowest + np.arange(count)[:, None] // np.cumprod([1, *sizes[:-1]]) % sizes
        types = types[(types[:, self.ordered[:, 0]] <= types[:, self.ordered[:, 1]]).all(axis=1)]
        return types, self.holds(types).astype(float)

    def best(self, prices: np.ndarray, count: int = 1) -> tuple[float, np.ndarray]:
        """The most that the prices of one type's true events add up to, and up to `count` good types, that one first.

        Raises:
            SizeError: if the entries are too entangled for variable elimination.
        """
        if self.listed is not None:
            worth = prices @ self.listed[1]
            return float(worth.max()), self.listed[0][np.argsort(-worth, kind="stable")[:count]]
        return self._search.best(prices, count)

    @cached_property
    def _search(self) -> _Elimination:
        return _Elimination(self)


class Pool:
    """The types that column generation has in hand, where all would be too many."""

    def __init__(self, types: Types, support: np.ndarray) -> None:
        self.types, self.support = types, support
        self.holds = types.holds(support).astype(float)

    def keep(self, kept: np.ndarray) -> None:
        self.support, self.holds = self.support[kept], self.holds[:, kept]

    def add(self, entering: np.ndarray) -> int:
        """After the present ones. Returns how many were new."""
        known = set(map(np.ndarray.tobytes, self.support))
        entering = entering[[row.tobytes() not in known for row in entering]]
        self.support = np.vstack([self.support, entering])
        self.holds = np.hstack([self.holds, self.types.holds(entering)])
        return len(entering)

    def renew(self, in_use: np.ndarray, entering: np.ndarray, spare: int) -> int:
        """Keeps the types in use and the latest `spare`, and adds the others. Returns how many were new."""
        self.keep(in_use | (np.arange(len(in_use)) >= len(in_use) - spare))
        return self.add(entering)


class _Elimination:
    """Max-sum variable elimination over the entries (Dechter 1999). Axes run from the last eliminated to the first."""

    def __init__(self, types: Types) -> None:
        self._types, sizes = types, (types.highest - types.lowest + 1).tolist()
        possible = np.flatnonzero(types.holds(types.witnesses()).diagonal())
        self._needs = {
            event: {
                e: v - types.lowest[e]
                for e, v in zip(types.entries[event].tolist(), types.values[event].tolist(), strict=True)
                if v != NO_FACTOR
            }
            for event in possible.tolist()
        }
        around = {entry: {entry} for entry in range(len(sizes))}
        for scope in (*self._needs.values(), *types.ordered.tolist()):
            for entry in scope:
                around[entry].update(scope)
        self._buckets: dict[int, set[int]] = {}
        while around:
            entry = min(around, key=lambda e: math.prod(sizes[other] for other in around[e]))
            self._buckets[entry] = bucket = around.pop(entry)
            if math.prod(sizes[other] for other in bucket) > MAX_BUCKET or len(bucket) > 32:
                raise SizeError(
                    f"the response types are too entangled to search: one step would list more than the limit of "
                    f"{MAX_BUCKET:,}; merge levels of the confounded variables or of their parents"
                )
            for other in bucket - {entry}:
                around[other] = (around[other] | bucket) - {entry}
        self._rank = {entry: rank for rank, entry in enumerate(self._buckets)}
        self._axes = {
            e: sorted(bucket, key=self._rank.__getitem__, reverse=True) for e, bucket in self._buckets.items()
        }
        self._shapes = {entry: [sizes[other] for other in axes] for entry, axes in self._axes.items()}
        self._places = {event: self._place(needs) for event, needs in self._needs.items() if needs}

    def _place(self, needs: dict[int, int]) -> tuple[int, tuple[int | slice, ...]]:
        home = min(needs, key=self._rank.__getitem__)
        return home, tuple(needs.get(axis, slice(None)) for axis in self._axes[home])

    def _spread(self, values: np.ndarray, axes: list[int], home: int) -> np.ndarray:
        return values.reshape(
            [values.shape[axes.index(axis)] if axis in axes else 1 for axis in self._axes[home]]
        )

    def best(self, prices: np.ndarray, count: int) -> tuple[float, np.ndarray]:
        types, worth = self._types, {entry: np.zeros(shape) for entry, shape in self._shapes.items()}
        total = sum(prices[event] for event, needs in self._needs.items() if not needs)
        for event, (home, place) in self._places.items():
            worth[home][place] += prices[event]
        for low, high in types.ordered.tolist():
            grid = np.greater.outer(*(np.arange(types.lowest[e], types.highest[e] + 1) for e in (low, high)))
            axes, grid = ([low, high], grid) if self._rank[low] > self._rank[high] else ([high, low], grid.T)
            worth[axes[1]] += self._spread(np.where(grid, -np.inf, 0.0), axes, axes[1])
        for entry, axes in self._axes.items():
            if len(axes) == 1:
                total += worth[entry].max()
            else:
                worth[axes[-2]] += self._spread(worth[entry].max(axis=-1), axes[:-1], axes[-2])
        # Going back, the first type takes the best value of each entry, and the others draw theirs ever more
        # loosely. The next best types would be too alike to be of use as columns.
        drawn, rng = np.zeros((count, len(worth)), np.int64), np.random.default_rng(0)
        looseness = _LOOSEST * prices.std() * np.linspace(0, 1, count)[:, None] ** 2
        for entry, axes in reversed(self._axes.items()):
            noise = looseness * rng.gumbel(size=(count, self._shapes[entry][-1]))
            drawn[:, entry] = (worth[entry][tuple(drawn.T[axes[:-1]])] + noise).argmax(axis=1)
        return float(total), distinct(drawn + types.lowest)


def distinct(types: np.ndarray) -> np.ndarray:
    """In their order."""
    return types[np.sort(np.unique(types, axis=0, return_index=True)[1])]
