"""Checks a DataFrame and counts it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data.table import CHUNK_ROWS, CountTable, count_rows
from admg2pymc.errors import AT_SHELL, DataError, InputWarning, listed, option, with_near_matches

MIN_OBSERVATIONS = 3  # below this, 1 / log n is no tempering
MAX_OBSERVATIONS = 10**12  # past this, rounding in the log-likelihood nears its Monte Carlo error
MAX_LEVELS = 1000
MAX_UNDECLARED_LEVELS = 100
MAX_FRACTIONAL_LEVELS = 12
_MIN_ID_LEVELS = 8


class _Column(NamedTuple):
    labels: tuple[Hashable, ...]
    codes: np.ndarray  # -1 where missing
    declared: bool


def tabulate(
    data: pd.DataFrame | CountTable | None,
    variables: Iterable[str] | None = None,
    counts: Hashable | None = None,
    missing: str = "raise",
) -> CountTable:
    """Count `variables`, or every column but `counts`. The DataFrame is only read."""
    if missing not in ("raise", "drop"):
        raise DataError(f"missing must be 'raise' or 'drop', not {missing!r}")
    if isinstance(data, CountTable):
        return data if variables is None else data.margin(_known(variables, data.variables))
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"data must be a pandas DataFrame, not {type(data).__name__}")

    names = [str(name) for name in data.columns]
    count_name = None if counts is None else str(counts)
    wanted = _known([name for name in names if name != count_name] if variables is None else variables, names)
    if count_name in wanted:
        raise DataError(f"{count_name!r} cannot be both a variable and the column of counts")
    if repeated := [
        name for name, times in Counter(names).items() if times > 1 and name in (*wanted, count_name)
    ]:
        raise DataError(f"the data has more than one column named {listed(repeated)}")

    weights = None
    if count_name is not None:
        weights = _weights(data.iloc[:, names.index(_known([count_name], names)[0])], count_name)
    columns = {name: _encode(data.iloc[:, names.index(name)], name) for name in wanted}
    columns, weights = _complete_rows(columns, weights, missing)
    n = len(columns[wanted[0]].codes) if weights is None else int(weights.sum())
    if n < MIN_OBSERVATIONS:
        raise DataError(f"the data has n = {n} observations, and at least {MIN_OBSERVATIONS} are needed")
    for name, column in columns.items():
        _check_discrete(column, name, n)
    levels = {name: column.labels for name, column in columns.items()}
    return count_rows(levels, [column.codes for column in columns.values()], weights)


def _known(variables: Iterable[str], columns: Iterable[str]) -> list[str]:
    wanted, available = sorted(set(variables)), set(columns)
    if not wanted:
        raise DataError("there are no variables to analyse")
    if absent := [with_near_matches(name, available) for name in wanted if name not in available]:
        raise DataError(f"the data has no column {', '.join(absent)}")
    return wanted


def _weights(column: pd.Series, name: str) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    for fault, rows in (
        ("missing or not a number", ~np.isfinite(values)),
        ("negative", values < 0),
        ("fractional", values != np.floor(values)),
    ):
        if rows.any():
            first = int(rows.argmax())
            raise DataError(
                f"counts must be whole numbers from 0 up, but {name!r} is {fault} "
                f"in row {column.index[first]} ({column.iloc[first]})"
            )
    if values.sum() > MAX_OBSERVATIONS:
        raise DataError(f"{name!r} sums to {values.sum():.3g}, past the limit of {MAX_OBSERVATIONS:.0e}")
    return values.astype(np.int64)


def _encode(column: pd.Series, name: str) -> _Column:
    if isinstance(column.dtype, pd.CategoricalDtype):
        if len(column.cat.categories) > MAX_LEVELS:
            raise _not_discrete(name, f"declares more than {MAX_LEVELS} levels")
        return _Column(tuple(column.cat.categories.tolist()), column.cat.codes.to_numpy(), True)

    position: dict[Hashable, int] = {}
    codes = np.empty(len(column), np.int8)
    for start in range(0, len(column), CHUNK_ROWS):
        try:
            chunk, labels = pd.factorize(column.iloc[start : start + CHUNK_ROWS])
        except TypeError as error:
            raise DataError(f"column {name!r} holds values that cannot be levels: {error}") from error
        places = [position.setdefault(label, len(position)) for label in labels.tolist()]
        if len(position) > MAX_UNDECLARED_LEVELS:
            raise _not_discrete(name, f"has more than {MAX_UNDECLARED_LEVELS} distinct values")
        codes[start : start + CHUNK_ROWS] = np.array([*places, -1], np.int8)[chunk]
    return _relabel(_Column(tuple(position), codes, False), sorted(position, key=level_order))


def level_order(label: Hashable) -> tuple[bool, object]:
    """The sort key of undeclared levels: numbers by value, then the rest as text."""
    return (False, label) if isinstance(label, Real) else (True, str(label))


def _relabel(column: _Column, labels: list[Hashable]) -> _Column:
    places = [labels.index(label) if label in labels else -1 for label in column.labels]
    return _Column(tuple(labels), np.array([*places, -1], np.int8)[column.codes], False)


def _complete_rows(
    columns: dict[str, _Column], weights: np.ndarray | None, missing: str
) -> tuple[dict[str, _Column], np.ndarray | None]:
    gaps = {name: column.codes < 0 for name, column in columns.items() if column.codes.min(initial=0) < 0}
    if not gaps:
        return columns, weights

    def observations(rows: np.ndarray) -> int:
        return int(rows.sum() if weights is None else weights[rows].sum())

    incomplete = np.logical_or.reduce(list(gaps.values()))
    if dropped := observations(incomplete):
        where = ", ".join(f"{observations(rows)} in {name!r}" for name, rows in gaps.items())
        if missing == "raise":
            raise DataError(
                f"the data has missing values ({where}); {option('missing', 'drop')} leaves those rows out"
            )
        warnings.warn(f"dropped {dropped} rows with missing values ({where})", InputWarning, stacklevel=4)
    kept = {name: _keep_rows(column, ~incomplete) for name, column in columns.items()}
    return kept, None if weights is None else weights[~incomplete]


def _keep_rows(column: _Column, rows: np.ndarray) -> _Column:
    column = column._replace(codes=column.codes[rows])
    if column.declared:
        return column
    return _relabel(column, [column.labels[code] for code in np.unique(column.codes)])


def _check_discrete(column: _Column, name: str, n: int) -> None:
    if column.declared:
        return
    size = len(column.labels)
    fractional = any(isinstance(label, float) and not label.is_integer() for label in column.labels)
    mostly_distinct = size > n / 2 and size >= (MIN_OBSERVATIONS if fractional else _MIN_ID_LEVELS)
    if mostly_distinct or (fractional and size > MAX_FRACTIONAL_LEVELS):
        raise _not_discrete(name, f"has {size} distinct values in {n} observations")


def _not_discrete(name: str, reason: str) -> DataError:
    how = "in a categorical Parquet column" if AT_SHELL.get() else "with astype('category')"
    return DataError(
        f"column {name!r} {reason}, so it looks continuous or like an ID; bin it, leave it out, "
        f"or declare up to {MAX_LEVELS} real levels {how}"
    )
