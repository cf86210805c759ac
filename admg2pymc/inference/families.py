"""Closed-form evidence of a variable given its parents, for searches that need many thousands.

Variables are positions in the sorted names, and sets of them are bit masks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.inference.dirichlet import Tally, number_groups, table_family_cost


class Cells(NamedTuple):
    """A count table laid out by variable. A margin of it keeps the numbering of the variables."""

    slots: dict[int, int]  # each variable's place in `columns` and `sizes`
    columns: np.ndarray  # (variables, cells)
    sizes: np.ndarray
    counts: np.ndarray  # (cells,), as floats
    intervened: np.ndarray | None = None  # (variables, cells): where each was set, and so has no factor

    @classmethod
    def of(cls, table: CountTable) -> Cells:
        return cls(
            {variable: variable for variable in range(len(table.variables))},
            np.ascontiguousarray(table.codes.T, np.uint16),
            np.array(table.sizes(table.variables), np.int64),
            table.counts.astype(float),
            None if table.intervened is None else np.ascontiguousarray(table.intervened.T),
        )

    def column(self, variable: int) -> np.ndarray:
        return self.columns[self.slots[variable]]

    def with_factor(self, variable: int, weights: np.ndarray) -> np.ndarray:
        """Weights of (cells, states), with those of the cells in which the variable was set at 0."""
        return (
            weights if self.intervened is None else weights * ~self.intervened[self.slots[variable], :, None]
        )

    def counts_with_factor(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of counts, and the row that each column's table is fitted to. Row 0 is for those never set."""
        if self.intervened is None:
            return self.counts[None], np.zeros(len(self.sizes), np.int64)
        ever = self.intervened.any(axis=1)
        return np.vstack([self.counts, self.counts * ~self.intervened[ever]]), ever * ever.cumsum()

    def regimes(self) -> list[int]:
        """The masks of the variables that were set together. Observation is 0."""
        if self.intervened is None:
            return [0]
        flags = np.unique(self.intervened, axis=1).T
        return [mask_of(v for v, slot in self.slots.items() if row[slot]) for row in flags]

    def size(self, variable: int) -> int:
        return int(self.sizes[self.slots[variable]])

    def groups(self, variables: int) -> tuple[np.ndarray, int]:
        """Each cell's number among the joint values of `variables` that occur, and how many those are."""
        slots = np.array([self.slots[variable] for variable in bits(variables)], np.int64)
        tally = self.tally(math.prod(self.sizes[slots].tolist()))
        count = number_groups(self.columns, self.sizes, slots, tally)
        return tally.entries.astype(np.intp), count

    def regime_groups(self, variables: int) -> tuple[np.ndarray, int]:
        """As `groups`, with cells apart that differ in which of the variables were set: the cells of `margin`."""
        numbers, count = self.groups(variables)
        if self.intervened is None:
            return numbers, count
        numbers = number_rows(
            [numbers, *(self.intervened[self.slots[v]] for v in bits(variables))], len(numbers)
        )
        return numbers, int(numbers.max()) + 1

    def tally(self, largest: float = math.inf) -> Tally:
        """Room to count any family without hidden causes, or any up to the `largest` size."""
        return Tally.of(
            len(self.counts), int(min(largest, len(self.counts) * max(int(self.sizes.max()), 16)))
        )

    def only(self, variables: int) -> Cells:
        """The same cells, with the columns of just some variables."""
        kept = [self.slots[variable] for variable in bits(variables)]
        slots = {variable: slot for slot, variable in enumerate(bits(variables))}
        intervened = None if self.intervened is None else self.intervened[kept]
        return Cells(slots, self.columns[kept], self.sizes[kept], self.counts, intervened)

    def margin(self, variables: int) -> tuple[Cells, np.ndarray]:
        """The table with every other variable summed out, and one of this table's cells for each of its."""
        numbers, count = self.regime_groups(variables)
        examples = np.empty(count, np.intp)
        examples[numbers] = np.arange(len(numbers))
        slots, columns, sizes, _, intervened = self.only(variables)
        flags = None if intervened is None else intervened.take(examples, axis=1)
        return Cells(
            slots, columns.take(examples, axis=1), sizes, np.bincount(numbers, self.counts), flags
        ), examples


def family_cost(cells: Cells, child: int, parents: int, concentrations: Sequence[float]) -> float:
    """The negative log evidence of an unconfounded variable, however wide its table."""
    places = np.array([cells.slots[variable] for variable in (*bits(parents), child)], np.int64)
    counts, priors = (
        cells.with_factor(child, cells.counts[:, None]).ravel(),
        np.asarray(concentrations, float),
    )
    return table_family_cost(cells.columns, cells.sizes, places, counts, priors, cells.tally())
