"""Wires the product of a component's factors, summed over its causes, as a tree of partial sums.

Cells that agree on the factors of a partial sum share it. So the smallest is always made next, and only the
root has a value for every cell.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.elimination import Product, Scope, Sizes, joint_states, states_of, states_within
from admg2pymc.compiler.plan import NO_FACTOR

_COUNTED_CELLS = 4096  # enough to choose a tree by


class _Groups(NamedTuple):
    """Of the cells that agree on some factors."""

    numbers: np.ndarray  # (cells,)
    firsts: np.ndarray  # (groups,): a cell of each

    @classmethod
    def of(cls, keys: np.ndarray) -> _Groups:
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        return cls(numbers, firsts)


class Wiring:
    """For one table of cells, at any numbers of states. Sets of factors are bit masks."""

    def __init__(self, keys: np.ndarray, scopes: Sequence[Scope]) -> None:
        """`keys` is (factors, cells), and is equal where cells read the same entries of a factor."""
        self._groups, self._scopes = list(map(_Groups.of, keys)), list(scopes)
        if len(keys) == 1:  # it takes two to make a product
            self._groups.append(_Groups.of(0 * keys[0]))
            self._scopes.append(())
        cells = np.arange(keys.shape[1])
        self._merged = {(1 << len(self._groups)) - 1: _Groups(cells, cells)}
        # A hash of each cell's entries, to count groups by. Those of several factors add up.
        rng, some = np.random.default_rng(0), slice(None, None, 1 + len(cells) // _COUNTED_CELLS)
        self._hashes = {
            1 << factor: rng.integers(2**56, size=len(groups.firsts))[groups.numbers[some]]
            for factor, groups in enumerate(self._groups)
        }
        self._counts: dict[int, int] = {}

    def wire(self, states: Sizes, base: np.ndarray, strides: np.ndarray, unit: int) -> list[np.ndarray]:
        """`left`, `right` and `sums` of a `Circuit` with this `base` and `strides`, and its constant at `unit`."""
        groups, scopes, places, free = list(self._groups), list(self._scopes), [], unit + 1
        for first, group, scope, steps in zip(base.T, groups, scopes, strides, strict=False):
            start, offsets = first[group.firsts, None], steps @ joint_states(scope, states)
            places.append(np.where(start == NO_FACTOR, unit, start + offsets))
        places += [np.array([[unit]])] * (len(groups) - len(places))
        left: list[np.ndarray] = []
        right: list[np.ndarray] = []
        sums = [np.zeros(1, np.int64)]
        for factors, product in self._tree(states):
            one, other = groups[product.left], groups[product.right]
            if factors not in self._merged:
                self._merged[factors] = _Groups.of(one.numbers * len(other.firsts) + other.numbers)
            merged = self._merged[factors]
            for reads, side in ((left, product.left), (right, product.right)):
                columns = states_within(scopes[side], product.joint, product.scope, states)
                reads.append(places[side][groups[side].numbers[merged.firsts, None], columns].ravel())
            size = len(merged.firsts) * states_of(product.scope, states)
            sums.append(sums[-1][-1] + len(left[-1]) // size * np.arange(1, size + 1))
            places.append(np.arange(free, free + size).reshape(len(merged.firsts), -1))
            groups.append(merged)
            scopes.append(product.scope)
            free += size
        return list(map(np.concatenate, (left, right, sums)))

    def _tree(self, states: Sizes) -> Iterator[tuple[int, Product]]:
        """Each partial sum's factors, and its product. They are numbered on from the last factor."""
        live = {factor: (1 << factor, set(scope)) for factor, scope in enumerate(self._scopes)}

        def price(pair: tuple[int, int]) -> tuple[int, int, int, Product]:
            (these, one), (those, other) = live[pair[0]], live[pair[1]]
            needed = set().union(*(scope for number, (_, scope) in live.items() if number not in pair))
            joint, scope = tuple(sorted(one | other)), tuple(sorted((one | other) & needed))
            count = self._count(these, those)
            costs = count * states_of(scope, states), count * states_of(joint, states)
            return *costs, these | those, Product(*pair, joint, scope)

        prices: dict[tuple[int, int], tuple[int, int, int, Product]] = {}
        for number in range(len(live), 2 * len(live) - 1):
            # Factors without a cause in common would multiply their states for nothing.
            pairs = list(combinations(live, 2))
            pairs = [(a, b) for a, b in pairs if live[a][1] & live[b][1]] or pairs
            prices = {pair: prices.get(pair) or price(pair) for pair in pairs}
            *_, factors, product = min(prices.values())
            these, those = live.pop(product.left)[0], live.pop(product.right)[0]
            self._hashes[factors] = self._hashes[these] + self._hashes[those]
            live[number] = factors, set(product.scope)
            yield factors, product

    def _count(self, these: int, those: int) -> int:
        if these | those not in self._counts:
            self._counts[these | those] = len(set((self._hashes[these] + self._hashes[those]).tolist()))
        return self._counts[these | those]
