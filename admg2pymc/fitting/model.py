"""Draws of a whole graph's parameters, and the probabilities that they give to any cells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.questions import crossed
from admg2pymc.compiler.structure import Structure
from admg2pymc.data.table import CountTable, cell_numbers
from admg2pymc.graph.admg import Names
from admg2pymc.inference.answers import Draws
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.priors import Prior

_MOST_AT_ONCE = 2_000_000  # values in one array
_AFFORDABLE = 200_000_000  # chances, in an average over the given variables


@dataclass(frozen=True, eq=False, repr=False)
class DrawnModel:
    """Arrays start with the draws, one chain after another. A table has a row for every value of its parents."""

    structure: Structure  # with no assumptions
    chains: int
    draws: int  # of all chains
    tables: Mapping[str, np.ndarray]  # a variable of one level has none
    weights: Mapping[Names, np.ndarray]

    @staticmethod
    def of_plans(
        structure: Structure, plans: Sequence[Plan], drawn: Draws, chains: int, draws: int
    ) -> DrawnModel:
        tables = {
            each.name: drawn[each.name]
            if each.restriction is None
            else drawn[each.name][:, each.restriction.row_of]
            for plan in plans
            for each in plan.mechanisms
        }
        weights = {cause: drawn[cause] for plan in plans for cause in plan.states}
        return DrawnModel(structure, chains, draws, tables, weights)

    @property
    def prior(self) -> Prior:
        return self.structure.prior

    @property
    def drawn(self) -> dict:
        return {**self.tables, **self.weights}

    def as_assumed(self, structure: Structure) -> dict:
        """The draws, with one row for those that the structure's assumptions tie."""
        return self.drawn | {
            name: self.tables[name][:, np.unique(restriction.row_of, return_index=True)[1]]
            for name, restriction in structure.restrictions.items()
            if name in self.tables
        }

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(self.chains, self.draws // self.chains, *values.shape[1:])

    def thinned(self, most: int) -> DrawnModel:
        """Evenly spaced draws, as one chain."""
        kept = np.linspace(0, self.draws, min(most, self.draws), endpoint=False).astype(int)
        return replace(
            self,
            chains=1,
            draws=len(kept),
            tables={name: values[kept] for name, values in self.tables.items()},
            weights={cause: values[kept] for cause, values in self.weights.items()},
        )

    def plans(self, cells: CountTable) -> Iterator[tuple[Plan, np.ndarray]]:
        """The plans whose factors make up the cells' probabilities, and the place of each cell in their data."""
        for block in self.structure.blocks(cells):
            if self.tables.keys() & block.members:
                plan = self.structure.plan(block, cells)
                regimes = {name: cells.is_set(name) for name in plan.members}
                yield plan, cell_numbers(list(map(cells.column, plan.data.variables)), regimes)

    def probabilities(self, cells: CountTable) -> np.ndarray:
        """(draws, cells), of what each cell shows, given what was set in it.

        Cells that lack the given variables are averaged over the data's values of those.
        """
        if self.structure.given and self.structure.given[0] not in cells.levels:
            if (key := cells.fingerprint()) not in self._averages:
                self._averages[key] = self._averaged(cells)
            return self._averages[key]
        cells = cells.with_counts(np.ones(len(cells.counts), np.int64))  # so that empty cells are kept
        product = np.ones((self.draws, len(cells.counts)))
        for plan, places in self.plans(cells):
            product *= self.factor(plan, plan.data).take(places, axis=1)
        return product

    def _averaged(self, cells: CountTable) -> np.ndarray:
        contexts, total = self.contexts, np.zeros((self.draws, len(cells.counts)))
        step = max(1, _MOST_AT_ONCE // total.size)
        for start in range(0, len(contexts.counts), step):
            some = contexts.select(np.arange(len(contexts.counts))[start : start + step])
            each = self.probabilities(crossed(some, cells)).reshape(self.draws, len(some.counts), -1)
            total += some.counts / contexts.n @ each
        return total

    @cached_property
    def _averages(self) -> dict[str, np.ndarray]:
        """A trace asks for the same cells more than once."""
        return {}

    @property
    def contexts(self) -> CountTable:
        """The data's values of the given variables."""
        return self.structure.table.margin(self.structure.given, ())

    def affordable_draws(self, cells: CountTable) -> int:
        """Those in which the cells' probabilities can be averaged over the given variables in a few seconds."""
        if not self.structure.given:
            return self.draws
        return _AFFORDABLE // max(len(cells.counts) * len(self.contexts.counts) * len(self.tables), 1)

    def factor(self, plan: Plan, cells: CountTable) -> np.ndarray:
        """(draws, cells): one plan's part of the probabilities."""
        tables = [self.tables[table.name] for table in plan.mechanisms]
        return cell_probabilities(plan, cells, tables, [self.weights[cause] for cause in plan.states])
