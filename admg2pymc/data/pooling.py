"""Adds observations to a counted data set."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd

from admg2pymc.data.frames import tabulate
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError, listed


def check_columns(data: pd.DataFrame, nodes: tuple[str, ...], counts: Hashable | None, others: bool) -> None:
    """Refuse new data that lacks a variable or, unless `others`, has one more."""
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"data must be a pandas DataFrame, not {type(data).__name__}")
    columns = {str(name) for name in data.columns if counts is None or str(name) != str(counts)}
    faults = []
    if absent := sorted(set(nodes) - columns):
        faults.append(f"lacks {listed(absent)}")
    if not others and (extra := sorted(columns - set(nodes))):
        faults.append(f"also has {listed(extra)}")
    if faults:
        raise DataError(f"the new data must have the columns {listed(nodes)}, but it {' and '.join(faults)}")


def pooled(table: CountTable, data: pd.DataFrame, counts: Hashable | None, missing: str) -> CountTable:
    """The table with the rows of `data` added. There may be any number of them, even one."""
    data = data.rename(columns=str)
    if counts is not None and str(counts) not in data:
        raise DataError(f"the new data has no column {str(counts)!r}")
    if repeated := sorted(set(data.columns[data.columns.duplicated()]) & {*table.variables, str(counts)}):
        raise DataError(f"the new data has more than one column named {listed(repeated)}")
    columns: dict[str, object] = {
        name: pd.Categorical.from_codes(
            np.concatenate([table.column(name), _codes(data[name], name, labels)]), _index(labels)
        )
        for name, labels in table.levels.items()
    }
    count_name = max(table.variables, key=len) + " count" if counts is None else str(counts)
    weights = np.ones(len(data), np.int64) if counts is None else data[count_name].to_numpy()
    columns[count_name] = np.concatenate([table.counts, weights])
    rows = [*range(-len(table.counts), 0), *data.index]
    return tabulate(pd.DataFrame(columns, index=_index(rows)), counts=count_name, missing=missing)


def _codes(column: pd.Series, name: str, labels: tuple[Hashable, ...]) -> np.ndarray:
    codes, found = pd.factorize(column)
    if unknown := [label for label in found.tolist() if label not in labels]:
        raise DataError(
            f"{name!r} has the level {listed(unknown[:5])} in the new data, which was not declared; its "
            f"levels are {listed(labels)}. Declare every level at the start with pandas.Categorical, or "
            "analyse the pooled data"
        )
    return np.array([*map(labels.index, found.tolist()), -1])[codes]


def _index(labels: list[Hashable] | tuple[Hashable, ...]) -> pd.Index:
    return pd.Index(labels, dtype=object, tupleize_cols=False)
