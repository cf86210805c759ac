"""The kernels that reweighting a table estimates. Sets of variables are masks over its columns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from admg2pymc.constraints.separations import descendants
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.graph.masks import MaskGraph, bits, topological_order

NEARLY_EMPTY = 1e-6  # the count of a cell that is there only to say what its rows would weigh


def merged(table: CountTable, variables: int, settable: int) -> CountTable:
    """One cell for each joint value of some variables. The other columns stay, and are not to be read."""
    return table.merged(groups(table, variables, settings(table, settable)))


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


class DistrictKernel(NamedTuple):
    """The distribution of a district when its other parents are set."""

    reweighted: CountTable  # so that within a context it has that distribution
    context: np.ndarray  # (cells,)
    size: (
        np.ndarray
    )  # (contexts,) the mass of each before reweighting, which it keeps unless cells are unseen


def kernel(
    table: CountTable, graph: MaskGraph, district: int, among: int, fixed: int, more: list[np.ndarray]
) -> DistrictKernel:
    """Of a district of the variables `among`, given those already `fixed` (Tian and Pearl 2002).

    What does not descend from the district comes first, so that a plain conditional frequency is estimated as one.
    """
    scope = district | graph.parents_of(district)
    later = descendants(graph, district, among)
    given, before = {}, fixed | scope & ~later
    for variable in topological_order(graph.parents, later):
        if district >> variable & 1:
            given[variable] = before
        before |= scope & 1 << variable
    context = groups(table, fixed | scope & ~district, more)
    size = np.bincount(context, table.counts)
    seen = totals(groups(table, district, [context]), table.counts)
    return DistrictKernel(table.scaled(size[context] * chain_rule(table, given, more) / seen), context, size)
