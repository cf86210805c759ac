"""Sums a latent out of two large factors as a matrix product, once for all the cells that agree on both."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.runtime.jit import vectorised


class Contraction(NamedTuple):
    """Target row t is the dot product of the block rows `sources[pairs[t, 0]]` and `sources[pairs[t, 1]]`."""

    sources: np.ndarray  # (vectors, summed states)
    pairs: np.ndarray  # (targets, 2)
    twin: np.ndarray  # (cells,) the first cell that has the same result

    @staticmethod
    def of(left: np.ndarray, right: np.ndarray, groups: np.ndarray) -> Contraction:
        """From the rows, (targets, summed states), that each term multiplies, and the cells' groups."""
        vectors = np.vstack([left, right])
        _, first, pairs = np.unique(vectors[:, 0], return_index=True, return_inverse=True)
        return Contraction(
            vectors[first], pairs.reshape(2, -1).T, np.unique(groups, return_index=True)[1][groups]
        )

    @property
    def terms(self) -> int:
        return len(np.unique(self.twin)) * len(self.pairs) * self.sources.shape[1]

    def packed(self) -> np.ndarray:
        """As `contract` reads it."""
        return np.concatenate([self.sources.shape, [len(self.pairs)], *map(np.ravel, self)])


@vectorised
def contract(packed: np.ndarray, blocks: np.ndarray, target: int, room: np.ndarray) -> None:
    """Write the result from the row `target` on. `room` holds one cell's sources side by side."""
    length, targets = np.int64(packed[1]), np.int64(packed[2])
    size = packed[0] * length
    sources, pairs, twin = packed[3:], packed[3 + size :], packed[3 + size + 2 * targets :]
    for cell in range(blocks.shape[1]):
        if twin[cell] == cell:
            for place in range(size):
                room[place] = blocks[sources[place], cell]
            for row in range(targets):
                left, right, total = room[pairs[2 * row] * length :], room[pairs[2 * row + 1] * length :], 0.0
                for state in range(length):
                    total += left[state] * right[state]
                blocks[target + row, cell] = total
    for row in range(target, target + targets):
        for cell in range(blocks.shape[1]):
            blocks[row, cell] = blocks[row, twin[cell]]
