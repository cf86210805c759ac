"""What a table shows of a population that was selected, or that has variables which are never observed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.assumptions import Restrictions, refuse_impossible_cells
from admg2pymc.compiler.expansion import plan_of
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable, cell_numbers
from admg2pymc.graph.admg import ADMG, Component, sorted_causes, sorted_names
from admg2pymc.graph.ancestry import ancestors
from admg2pymc.inference.mixtures import fit_one_cause


class Margin(NamedTuple):
    """One factor of the likelihood."""

    plan: Plan
    is_selected: bool  # then each observation's probability is divided by that of being selected
    observation: np.ndarray  # of each cell of the whole table

    def saturated(self) -> np.ndarray:
        """Probabilities of the observations that no model improves on."""
        if not self.is_selected:
            return fit_one_cause(self.plan).probability
        data = self.plan.data
        context = data.contexts(self.plan.members)
        return data.counts / np.bincount(context, data.counts)[context]


def margins(graph: ADMG, table: CountTable, read: set[str], restrictions: Restrictions) -> list[Margin]:
    """Those that speak of the variables that are read. Selection joins the blocks of all its ancestors."""
    above, each = ancestors(graph, graph.selected), blocks(graph, table)
    joined = sorted_names(
        name for block in each if above.intersection(block.members) for name in block.members
    )
    causes = tuple(cause for cause in sorted_causes(graph) if cause[0] in joined)
    selected = Component(joined, tuple(map(graph.parents, joined)), causes)
    found = []
    for block in (selected, *(block for block in each if block.members[0] not in joined)):
        if read.intersection(block.members) and (plan := plan_of(block, table, restrictions)).mechanisms:
            refuse_impossible_cells(plan)
            regimes = {name: table.is_set(name) for name in block.members}
            observation = cell_numbers([table.column(name) for name in block.variables], regimes)
            found.append(Margin(plan, block is selected, observation))
    return found
