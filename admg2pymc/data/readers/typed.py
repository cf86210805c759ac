"""Reads the formats whose columns have types: Parquet, Feather, Stata and SPSS."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from admg2pymc.data.columns import MAX_FRACTIONAL_LEVELS
from admg2pymc.data.frames import as_frame, with_names
from admg2pymc.data.readers.cells import Choices, RawCells
from admg2pymc.errors import InputWarning, listed

Labels = Mapping[Any, str]  # of a column's values


def read_parquet(path: str | os.PathLike[str], choices: Choices) -> RawCells:
    from pyarrow import parquet

    return _from_arrow(parquet.read_table(path), choices)


def read_feather(path: str | os.PathLike[str], choices: Choices) -> RawCells:
    from pyarrow import feather

    return _from_arrow(feather.read_table(path), choices)


def _from_arrow(table: Any, choices: Choices) -> RawCells:
    frame = as_frame(table)
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True).rename(columns=str)
    for saved in (table.schema.pandas_metadata or {}).get("columns", []):
        name = str(saved["name"])
        if saved["pandas_type"] == "categorical" and name in frame and choices.is_variable(name):
            # Of a categorical that is not text, Parquet keeps only how many levels it had.
            frame[name] = frame[name].astype("category")
            kept, declared = len(frame[name].cat.categories), saved["metadata"]["num_categories"]
            if kept < declared:
                _warn(
                    f"column {name!r} was saved with {declared} levels, but the file holds only the {kept} that "
                    "occur; Parquet keeps the others if the levels are text"
                )
    declared_columns = dict.fromkeys(frame.select_dtypes("category"), "declared")
    return RawCells(frame, dict.fromkeys(frame, "text") | declared_columns)


def read_stata(path: str | os.PathLike[str], choices: Choices) -> RawCells:
    # pandas refuses the whole file if it is to apply labels and any two are equal.
    with pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
        frame, labels = reader.read(), reader.value_labels()
        sets = dict(zip(frame, reader._lbllist, strict=True))  # no public name says which set a column uses
    return _labelled(
        frame, {name: labels[used] for name, used in sets.items() if used in labels}, (), choices
    )


def read_spss(path: str | os.PathLike[str], choices: Choices) -> RawCells:
    import pyreadstat

    frame, about = pyreadstat.read_sav(os.fspath(path), user_missing=False, encoding=choices.encoding)
    ordinal = [name for name, measure in about.variable_measure.items() if measure == "ordinal"]
    return _labelled(frame.convert_dtypes(), about.variable_value_labels, ordinal, choices)


def _labelled(
    frame: pd.DataFrame, labels: Mapping[str, Labels], ordinal: Collection[str], choices: Choices
) -> RawCells:
    stored_names, frame = frame.columns, with_names(frame, choices.wanted | choices.roles)
    for stored, name in zip(stored_names, frame.columns, strict=True):
        if stored in labels and name == choices.intervened:
            frame[name] = frame[name].astype(object).replace(dict(labels[stored]))
        elif stored in labels and choices.is_variable(name):
            frame[name] = _with_labels(choices.without_codes(frame[name]), labels[stored], stored in ordinal)
    return RawCells(frame, dict.fromkeys(frame, "text"))


def _with_labels(column: pd.Series, labels: Labels, ordinal: bool) -> pd.Series:
    """The values that occur, under their labels. Their codes order them only if the file says so."""
    values = column.dropna().drop_duplicates().sort_values().tolist()
    level = {value: labels.get(value) or value for value in values}
    uses = Counter(level.values())
    if shared := [value for value in values if uses[level[value]] > 1]:
        _warn(
            f"in column {column.name!r} the values {listed(shared)} share a label, such as {level[shared[0]]!r}; "
            "they are read as different levels"
        )
        level.update({value: f"{level[value]} ({value})" for value in shared})
    # One label, such as 99 "refused", does not make a continuous column discrete.
    is_discrete = sum(value not in labels for value in values) <= MAX_FRACTIONAL_LEVELS
    named = column.astype(object).map(level)
    return named.astype(pd.CategoricalDtype(list(level.values()), ordinal)) if is_discrete else named


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
