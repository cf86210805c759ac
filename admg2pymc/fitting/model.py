"""Draws of a whole graph's parameters, and the probabilities that they give to any cells."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_of_any_size
from admg2pymc.data.table import CountTable, cell_numbers
from admg2pymc.graph.admg import ADMG, Names
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class DrawnModel:
    """Arrays start with the draws, one chain after another. A table has a row for every value of its parents."""

    graph: ADMG
    prior: Prior
    levels: Mapping[str, tuple[Hashable, ...]]
    chains: int
    draws: int  # of all chains
    tables: Mapping[str, np.ndarray]  # a variable of one level has none
    weights: Mapping[Names, np.ndarray]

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
        states = {cause: values.shape[-1] for cause, values in self.weights.items()}
        for block in blocks(self.graph, cells):
            if self.tables.keys() & block.members:
                plan = plan_of_any_size(block, cells, self.prior).with_states(states)
                regimes = {name: cells.is_set(name) for name in block.members}
                yield plan, cell_numbers(list(map(cells.column, plan.data.variables)), regimes)

    def probabilities(self, cells: CountTable) -> np.ndarray:
        """(draws, cells), of what each cell shows, given what was set in it."""
        cells = cells.with_counts(np.ones(len(cells.counts), np.int64))  # so that empty cells are kept
        product = np.ones((self.draws, len(cells.counts)))
        for plan, places in self.plans(cells):
            product *= self.factor(plan, plan.data)[:, places]
        return product

    def factor(self, plan: Plan, cells: CountTable) -> np.ndarray:
        """(draws, cells): one plan's part of the probabilities."""
        tables = [self.tables[table.name] for table in plan.mechanisms]
        return cell_probabilities(plan, cells, tables, [self.weights[cause] for cause in plan.states])
