"""Graphs as labelled matrices, in which rows cause columns and a hidden cause is a row with no column."""

from __future__ import annotations

import networkx as nx
import numpy as np
import pandas as pd

from admg2pymc.errors import GraphError, listed, with_near_matches
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats.drawing import Drawing, check_marks, project, unoriented
from admg2pymc.graph.interop import to_networkx


def to_adjacency(graph: ADMG) -> pd.DataFrame:
    check_marks(graph, "an adjacency matrix")
    return nx.to_pandas_adjacency(to_networkx(graph), dtype=int).iloc[:, : len(graph.nodes)]


def from_adjacency(matrix: pd.DataFrame) -> ADMG:
    if not isinstance(matrix, pd.DataFrame):
        raise GraphError(
            f"an adjacency matrix must be a pandas DataFrame, not {type(matrix).__name__}; "
            "name its variables with pandas.DataFrame(matrix, index=names, columns=names)"
        )
    rows, columns = _labels(matrix)
    present, absent = (matrix.isin([value]).to_numpy(bool) for value in (1, 0))
    for row, column in np.argwhere(~present & ~absent)[:1]:
        raise GraphError(
            f"row {rows[row]!r} has {matrix.iat[row, column]} in column {columns[column]!r}; an entry is 1 where "
            "the row causes the column, and otherwise 0. Weights and the end marks of a PAG are not read"
        )
    drawing = Drawing(set(rows), set(rows) - set(columns))
    for row, column in np.argwhere(present):
        if (columns[column], rows[row]) in drawing.directed:
            raise GraphError(
                unoriented(f"{columns[column]} -- {rows[row]}")
                + ", which is a further row with a 1 for each end"
            )
        drawing.join(rows[row], "->", columns[column])
    return project(drawing)


def _labels(matrix: pd.DataFrame) -> tuple[list[str], list[str]]:
    rows, columns = list(map(str, matrix.index)), list(map(str, matrix.columns))
    if (
        len(rows) == len(columns)
        and isinstance(matrix.index, pd.RangeIndex)
        and set(rows).isdisjoint(columns)
    ):
        rows = columns  # saved without its row names
    for kind, labels in (("row", pd.Index(rows)), ("column", pd.Index(columns))):
        if labels.has_duplicates:
            raise GraphError(
                f"the matrix has more than one {kind} named {listed(labels[labels.duplicated()])}"
            )
    if unmatched := sorted(set(columns) - set(rows)):
        raise GraphError(
            f"the matrix has no row for the column {with_near_matches(unmatched[0], rows)}; "
            "the rows' names belong in the index"
        )
    return rows, columns
