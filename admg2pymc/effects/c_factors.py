"""What a component's cells say of the c-factors of its subsets (Tian and Pearl 2002).

Q[S] is the distribution of the variables S when all others are set. It is carried as a lower and an upper
array, so that what the data never showed stays unknown through sums and ratios.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import networkx as nx
import numpy as np

from admg2pymc.compiler.expansion import Factor
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.inference.response_types import Types

Members = frozenset[str]
Known = dict[Factor, tuple[float, float]]  # the least and the most, which cross if a constraint is broken

MAX_GRID = 100_000


def connected(members: Iterable[str], causes: Iterable[Members]) -> list[Members]:
    """The c-components of the subgraph on some members."""
    linked = nx.utils.UnionFind(members := frozenset(members))
    for cause in causes:
        linked.union(*(cause & members))
    return sorted(map(frozenset, linked.to_sets()), key=min)


def owners(plan: Plan) -> np.ndarray:
    """The name of the member that each entry belongs to."""
    return np.repeat(np.array([table.name for table in plan.mechanisms], object), np.diff(plan.first_entries))


def known_factors(
    plan: Plan, causes: list[Members], probability: np.ndarray, wanted: Iterable[Members]
) -> dict[Members, Known]:
    """What `probability`, of the plan's observations, says of each Q on the way to the wanted ones."""
    if math.prod(plan.data.sizes(plan.data.variables)) > MAX_GRID:
        return {}
    algebra, wanted = _Algebra(plan, causes), sorted(wanted, key=sorted)
    for members, bracket in algebra.observed(probability):
        for target in wanted:
            if target <= members:
                algebra.descend(members, bracket, target)
    return {members: algebra.cells(members, bracket) for members, bracket in algebra.found.items()}


class _Algebra:
    """A bracket has an axis for its two ends, and then one for each variable that varies."""

    def __init__(self, plan: Plan, causes: list[Members]) -> None:
        self._plan, self._causes = plan, causes
        self._names = [name for name, labels in plan.levels.items() if len(labels) > 1]
        self._parents = {table.name: table.parents for table in plan.mechanisms}  # parents first
        self.found: dict[Members, np.ndarray] = {}

    def observed(self, probability: np.ndarray) -> Iterable[tuple[Members, np.ndarray]]:
        """Q of the members that each regime left alone."""
        data = self._plan.data
        free = np.array([~data.is_set(name) for name in self._parents]).T
        codes = np.array([data.column(name) for name in self._names]).T
        for pattern in np.unique(free[free.any(axis=1)], axis=0):
            members = frozenset(name for name, is_free in zip(self._parents, pattern, strict=True) if is_free)
            cells = (free == pattern).all(axis=1) & (codes != MISSING).all(axis=1)
            low = np.zeros((1, *data.sizes(self._names)))
            low[0][tuple(codes[cells].T)] = probability[cells]
            left = np.maximum(1 - low.sum(self._axes(members), keepdims=True), 0)
            yield members, self._tightened(members, np.concatenate([low, np.where(low > 0, low, left)]))

    def descend(self, members: Members, bracket: np.ndarray, target: Members) -> None:
        """Sum down to the target's ancestors, take its c-component there, and repeat while that gains."""
        while True:
            ancestors = set(target)
            for name in reversed(self._parents):
                ancestors.update(members.intersection(self._parents[name]) if name in ancestors else ())
            order = [name for name in self._parents if name in ancestors]
            margins = [self._margin(members, bracket, frozenset(order[:k])) for k in range(len(order) + 1)]
            (district,) = (part for part in connected(order, self._causes) if part >= target)
            bracket = np.ones((2, *[1] * len(self._names)))
            for name, before, after in zip(order, margins, margins[1:], strict=False):
                if name in district:
                    ratio = np.minimum(after / np.maximum(before[::-1], 1e-300), 1)
                    bracket = bracket * np.stack([ratio[0], np.where(before[0] > 0, ratio[1], 1)])
            # With nothing to divide out, the margin itself is tighter than the product of its conditionals.
            bracket = margins[-1] if len(district) == len(order) else self._tightened(district, bracket)
            earlier = self.found.get(district, bracket)
            self.found[district] = np.stack(
                [np.maximum(earlier[0], bracket[0]), np.minimum(earlier[1], bracket[1])]
            )
            if district == members:
                return
            members = district

    def cells(self, members: Members, bracket: np.ndarray) -> Known:
        data, places = self._plan.data, np.nonzero(bracket[1] - bracket[0] < 1)
        codes = np.zeros((len(places[0]), len(data.variables)), np.int64)
        codes[:, [data.variables.index(name) for name in self._names]] = np.transpose(places)
        others = np.broadcast_to([name not in members for name in data.variables], codes.shape)
        events = Types.of(self._plan, CountTable(data.levels, codes, np.ones(len(codes)), others))
        pairs = np.stack([events.entries, events.values], axis=-1).tolist()
        factors = (tuple((entry, value) for entry, value in event if value != NO_FACTOR) for event in pairs)
        return dict(zip(factors, zip(bracket[0][places], bracket[1][places], strict=True), strict=True))

    def _margin(self, members: Members, bracket: np.ndarray, kept: Members) -> np.ndarray:
        if not kept:
            return np.ones((2, *[1] * len(self._names)))
        return self._tightened(kept, np.minimum(bracket.sum(self._axes(members - kept), keepdims=True), 1))

    def _tightened(self, members: Members, bracket: np.ndarray) -> np.ndarray:
        """Q depends on its members and their parents alone, so any value of the rest may show it."""
        idle = self._axes(set(self._names).difference(members, *map(self._parents.__getitem__, members)))
        return np.concatenate([bracket[:1].max(idle, keepdims=True), bracket[1:].min(idle, keepdims=True)])

    def _axes(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(1 + self._names.index(name) for name in names)
