"""The cells whose probabilities are reported."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable

MAX_FULL_CELLS = 1024
MAX_TRACED_CELLS = 64


def with_empty_cells(table: CountTable) -> CountTable:
    """Every cell of a table, the empty ones with a count of 0."""
    shape = table.sizes(table.variables)
    counts = np.zeros(math.prod(shape), table.counts.dtype)
    counts[table.row_index(table.variables)] = table.counts
    strides = np.cumprod([1, *shape[:0:-1]])[::-1][: len(shape)]
    return CountTable(
        table.levels, (np.arange(len(counts))[:, None] // strides % shape).astype(np.int16), counts
    )


def reported_cells(plan: Plan) -> CountTable:
    """All of a component's cells where they are few, since a graph can fail on empty ones; else the observed."""
    cells = math.prod(plan.data.sizes(plan.data.variables))
    few = (
        plan.data.is_plain
        and cells <= MAX_FULL_CELLS
        and plan.terms * cells <= len(plan.data.counts) * 4_000_000
    )
    return with_empty_cells(plan.data) if few else plan.data


def traced_cells(plan: Plan) -> np.ndarray:
    """The positions of the fullest observed cells, which are recorded at every draw."""
    return np.sort(np.argsort(-plan.data.counts, kind="stable")[:MAX_TRACED_CELLS])


def cell_labels(plan: Plan, cells: CountTable, positions: np.ndarray) -> list[str]:
    """Of a plan's cells, with its members before the bar."""
    return labels_of(cells, plan.members, positions)


def labels_of(cells: CountTable, members: Sequence[str], positions: Iterable[int]) -> list[str]:
    """Labels such as "X=0, Y=1 | Z=0", with "do(X=0)" for a value that was set and "X=?" for a missing one."""

    def label(name: str, cell: int) -> str:
        value = f"{name}={(*cells.levels[name], '?')[cells.column(name)[cell]]}"
        return f"do({value})" if cells.is_set(name)[cell] else value

    groups = (members, [variable for variable in cells.variables if variable not in members])
    labels = (
        " | ".join(", ".join(label(name, cell) for name in group) for group in groups if group)
        for cell in positions
    )
    return list(map(plain_label, labels))


def plain_label(label: object) -> str:
    """ArviZ hands labels to matplotlib, which would typeset what lies between two dollar signs."""
    return str(label).replace("$", r"\$")
