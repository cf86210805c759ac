"""A table whose cells may be weighted, and the kernels that reweighting it estimates."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from admg2pymc.constraints.separations import descendants
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.graph.masks import MaskGraph, bits, topological_order

NEARLY_EMPTY = 1e-6  # the count of a cell that is there only to say what its rows would weigh


class Sample(NamedTuple):
    """Sets of variables are masks over the table's columns."""

    table: CountTable  # with no gaps
    variance: (
        np.ndarray
    )  # of each count: the sum of its rows' squared weights, so the count if there are none

    @property
    def mass(self) -> np.ndarray:
        return self.table.counts

    @property
    def is_weighted(self) -> bool:
        return self.mass.dtype.kind == "f"

    def select(self, cells: np.ndarray) -> Sample:
        return self if cells.all() else Sample(self.table.select(cells), self.variance[cells])

    def scaled(self, factor: np.ndarray) -> Sample:
        return Sample(replace(self.table, counts=self.mass * factor), self.variance * factor**2)

    def merged(self, variables: int, settable: int) -> Sample:
        """One cell for each joint value of some variables. The other columns stay, and are not to be read."""
        group = groups(self.table, variables, settings(self.table, settable))
        first = np.unique(group, return_index=True)[1]
        counts = np.bincount(group, self.mass).astype(self.mass.dtype)
        return Sample(replace(self.table.select(first), counts=counts), np.bincount(group, self.variance))


def groups(table: CountTable, variables: int, more: Iterable[np.ndarray] = ()) -> np.ndarray:
    """Numbers the cells by the joint value of some variables, and of any further columns."""
    return number_rows([*more, *(table.codes[:, v] for v in bits(variables))], len(table.counts))


def settings(table: CountTable, variables: int) -> list[np.ndarray]:
    """For each of these variables that was ever set: the value that it was set to, or -1."""
    if (flags := table.intervened) is None:
        return []
    return [np.where(flags[:, v], table.codes[:, v], -1) for v in bits(variables) if flags[:, v].any()]


def is_free(table: CountTable, variable: int) -> np.ndarray:
    return ~table.is_set(table.variables[variable])


def totals(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The total of each cell's group."""
    return np.bincount(group, values)[group]


def chain_rule(table: CountTable, given: dict[int, int], more: list[np.ndarray]) -> np.ndarray:
    """For each cell, the product of the frequencies of each key given its mask and `more`, unless it was set."""
    product = np.ones(len(table.counts))
    for variable, before in given.items():
        context = groups(table, before, more)
        frequency = totals(groups(table, 1 << variable, [context]), table.counts)
        product *= np.where(is_free(table, variable), frequency / totals(context, table.counts), 1)
    return product


class Kernel(NamedTuple):
    """The distribution of a district when its other parents are set."""

    sample: Sample  # reweighted, so that within a context it has that distribution
    context: np.ndarray  # (cells,)
    size: (
        np.ndarray
    )  # (contexts,) the mass of each before reweighting, which it keeps unless cells are unseen


def kernel(
    sample: Sample, graph: MaskGraph, district: int, among: int, fixed: int, more: list[np.ndarray]
) -> Kernel:
    """Of a district of the variables `among`, given those already `fixed` (Tian and Pearl 2002).

    What does not descend from the district comes first, so that a plain conditional frequency is estimated as one.
    """
    table, scope = sample.table, district | graph.parents_of(district)
    later = descendants(graph, district, among)
    given, before = {}, fixed | scope & ~later
    for variable in topological_order(graph.parents, later):
        if district >> variable & 1:
            given[variable] = before
        before |= scope & 1 << variable
    context = groups(table, fixed | scope & ~district, more)
    size = np.bincount(context, sample.mass)
    seen = totals(groups(table, district, [context]), sample.mass)
    return Kernel(sample.scaled(size[context] * chain_rule(table, given, more) / seen), context, size)
