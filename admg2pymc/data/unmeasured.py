"""The table of a graph that has selection nodes, or latent variables with levels. Neither has a column."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from admg2pymc.data.frames import described_table
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError, option
from admg2pymc.graph.admg import ADMG


def population_table(data: Any, graph: ADMG, described: Mapping[str, Any], caller: str) -> CountTable:
    """`described_table`, with the graph's selection nodes and latent variables too."""
    for name in graph.selected if isinstance(data, pd.DataFrame) else ():
        if name in data.columns and data[name].nunique() > 1:
            raise DataError(
                f"{name!r} is marked as selected, but its column has several values. If the data count the units "
                f"that were left out, drop the mark and use {option('missing', 'model')}; if not, keep only the "
                "rows that were selected"
            )
    return with_unmeasured(described_table(data, graph.measured, described, caller), graph)


def with_unmeasured(table: CountTable, graph: ADMG) -> CountTable:
    """With each selection node at 1 in every row, and each latent variable missing."""
    if graph.selected and table.intervened is not None:
        raise DataError(
            f"{graph.selected[0]!r} is a selection node, which cannot go with {option('intervened')}; "
            "give the assignment as a variable of the graph"
        )
    levels = {name: tuple(range(count)) for name, count in graph.latent_levels.items()}
    if not (levels := levels | dict.fromkeys(graph.selected, (0, 1))).keys() - table.levels.keys():
        return table
    table = table.with_unobserved(levels)
    return replace(table, codes=np.where(np.isin(table.variables, graph.selected), 1, table.codes))
