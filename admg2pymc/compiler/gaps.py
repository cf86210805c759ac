"""What incomplete rows do to a graph's factors.

A missing value that no observed value depends on has no factor. Any other is summed over, which joins the
components that read it into one block.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import networkx as nx
import numpy as np

from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.errors import SizeError, listed, option
from admg2pymc.graph.admg import ADMG, Component, Names, causal_order, sorted_causes, sorted_names, split

MAX_COMPLETIONS = 200_000


class Completions(NamedTuple):
    """An observation's probability is the sum over its cells. A value that has no factor stays missing."""

    cells: CountTable  # each with the count of its observation
    observation: np.ndarray  # (cells,) ascending


def blocks(graph: ADMG, table: CountTable) -> tuple[Component, ...]:
    """The c-components, joined where they share a sum."""
    if not table.has_gaps:
        return split(graph)
    parents = {name: graph.parents(name) for name in graph.nodes if len(table.levels[name]) > 1}
    linked, read = nx.utils.UnionFind(graph.nodes), _has_factor(parents, table)
    for members in graph.components:
        linked.union(*members)
    for child, family in parents.items():
        linked.union(child, *(p for p in family if p in parents and (read[child] & _lacks(table, p)).any()))
    causes = sorted_causes(graph)
    return tuple(
        Component(members, tuple(map(graph.parents, members)), tuple(c for c in causes if c[0] in members))
        for members in sorted(map(sorted_names, linked.to_sets()))
    )


def districts(block: Component) -> tuple[Component, ...]:
    """The c-components of a block."""
    edges = [
        (parent, child)
        for child, family in zip(block.members, block.parents, strict=True)
        for parent in family
    ]
    return tuple(
        part for part in split(ADMG(edges, block.causes, block.members)) if part.members[0] in block.members
    )


def complete(parents: Mapping[str, Names], table: CountTable) -> Completions:
    """The completions of a block's observations, given the parents of its members that have tables.

    Raises:
        SizeError: if they are too many.
    """
    if not table.has_gaps:
        return Completions(table, np.arange(len(table.counts)))
    summed = {name: rows & _lacks(table, name) for name, rows in _has_factor(parents, table).items()}
    if (completions := filled_in(table, summed)) is None:
        blamed = by_most_gaps(summed)
        raise SizeError(
            f"the gaps in {listed(blamed)} join {len(parents)} variables into a block whose rows have more than "
            f"{MAX_COMPLETIONS:,} completions; leave out the first of those columns, or use {option('missing', 'drop')}"
        )
    return completions


def filled_in(
    table: CountTable, summed: Mapping[str, np.ndarray], most: int | None = None
) -> Completions | None:
    """With every level of each variable in the cells where it is `summed`. None if that makes over `most` cells."""
    observation, codes = np.arange(len(table.counts)), table.codes
    log_cells = sum(
        (rows * np.log(len(table.levels[name])) for name, rows in summed.items()), 0 * observation
    )
    if np.exp(np.minimum(log_cells, 100)).sum().round() > (most or max(MAX_COMPLETIONS, len(observation))):
        return None
    for name, rows in summed.items():
        copies = np.where(rows[observation], len(table.levels[name]), 1)
        level = np.arange(copies.sum()) - np.repeat(np.cumsum(copies) - copies, copies)
        observation, codes = np.repeat(observation, copies), np.repeat(codes, copies, axis=0)
        codes[rows[observation], table.variables.index(name)] = level[rows[observation]]
    return Completions(replace(table.with_counts(table.counts).select(observation), codes=codes), observation)


def by_most_gaps(gaps: Mapping[str, np.ndarray]) -> list[str]:
    """The variables that have any."""
    return sorted((name for name in gaps if gaps[name].any()), key=lambda name: -gaps[name].sum())


def _lacks(table: CountTable, variable: str) -> np.ndarray:
    return table.column(variable) == MISSING


def _has_factor(parents: Mapping[str, Names], table: CountTable) -> dict[str, np.ndarray]:
    """For each key, the cells in which it was not set, and it or a descendant that reads it was observed."""
    needed = {name: ~_lacks(table, name) for name in parents}
    for child in reversed([name for name in causal_order(parents) if name in parents]):
        needed[child] = needed[child] & ~table.is_set(child)
        for parent in set(parents[child]) & set(parents):
            needed[parent] = needed[parent] | needed[child]
    return needed
