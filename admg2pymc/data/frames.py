"""Checks a DataFrame and counts it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data import design
from admg2pymc.data.table import CHUNK_ROWS, CountTable, count_rows
from admg2pymc.errors import AT_SHELL, DataError, InputWarning, listed, option, with_near_matches

MISSING_POLICIES = ("raise", "drop", "model")
MIN_OBSERVATIONS = 3  # below this, 1 / log n is no tempering
MAX_LEVELS = 1000
MAX_UNDECLARED_LEVELS = 100
MAX_FRACTIONAL_LEVELS = 12
_MIN_ID_LEVELS = 8


class _Column(NamedTuple):
    labels: tuple[Hashable, ...]
    codes: np.ndarray  # -1 where missing
    declared: bool


class _Rows(NamedTuple):
    columns: dict[str, _Column]
    counts: np.ndarray | None
    weights: np.ndarray | None
    regimes: dict[str, np.ndarray]

    def observations(self, rows: np.ndarray) -> int:
        return int(rows.sum() if self.counts is None else self.counts[rows].sum())

    def keep(self, rows: np.ndarray) -> _Rows:
        return _Rows(
            {name: _keep_rows(column, rows) for name, column in self.columns.items()},
            None if self.counts is None else self.counts[rows],
            None if self.weights is None else self.weights[rows],
            {name: flags[rows] for name, flags in self.regimes.items()},
        )


def tabulate(
    data: pd.DataFrame | CountTable | None,
    variables: Iterable[str] | None = None,
    counts: Hashable | None = None,
    missing: str = "raise",
    intervened: Hashable | None = None,
    weights: Hashable | None = None,
) -> CountTable:
    """Count `variables`, or every column that has no other role. The DataFrame is only read."""
    if missing not in MISSING_POLICIES:
        raise DataError(f"{option('missing')} must be one of {listed(MISSING_POLICIES)}, not {missing!r}")
    if isinstance(data, CountTable):
        return data if variables is None else data.margin(_known(variables, data.variables))
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"data must be a pandas DataFrame, not {type(data).__name__}")

    names = [str(name) for name in data.columns]
    given = {"counts": counts, "regimes": intervened, "weights": weights}
    roles = {role: _known([str(name)], names)[0] for role, name in given.items() if name is not None}
    wanted = _known(
        [name for name in names if name not in roles.values()] if variables is None else variables, names
    )
    for role, name in roles.items():
        if name in wanted:
            raise DataError(f"{name!r} cannot be both a variable and the column of {role}")
    if len(set(roles.values())) < len(roles):
        raise DataError(f"the columns of {' and '.join(roles)} must differ")
    used = (*wanted, *roles.values())
    if repeated := [name for name, times in Counter(names).items() if times > 1 and name in used]:
        raise DataError(f"the data has more than one column named {listed(repeated)}")

    def column_of(role: str) -> tuple[pd.Series, str]:
        return data.iloc[:, names.index(roles[role])], roles[role]

    if counts is None and weights is None:
        design.warn_of_unused_counts(data, wanted, variables is not None)
    rows = _Rows(
        {name: _encode(data.iloc[:, names.index(name)], name) for name in wanted},
        None if counts is None else design.read_counts(*column_of("counts")),
        None if weights is None else design.read_weights(*column_of("weights")),
        {} if intervened is None else design.read_regimes(*column_of("regimes"), wanted),
    )
    _check_values_exist(rows, data.index)
    return _count(_usable_rows(rows, missing))


def _count(rows: _Rows) -> CountTable:
    counts = rows.counts if rows.weights is None else design.effective_counts(rows.counts, rows.weights)
    n = rows.observations(np.broadcast_to(True, len(next(iter(rows.columns.values())).codes)))
    if (effective := n if counts is None else counts.sum()) < MIN_OBSERVATIONS:
        raise DataError(
            f"the data has n = {effective:g} observations, and at least {MIN_OBSERVATIONS} are needed"
        )
    for name, column in rows.columns.items():
        _check_discrete(column, name, n)
    levels = {name: column.labels for name, column in rows.columns.items()}
    return count_rows(levels, [column.codes for column in rows.columns.values()], counts, rows.regimes)


def _known(variables: Iterable[str], columns: Iterable[str]) -> list[str]:
    wanted, available = sorted(set(variables)), set(columns)
    if not wanted:
        raise DataError("there are no variables to analyse")
    if absent := [with_near_matches(name, available) for name in wanted if name not in available]:
        raise DataError(f"the data has no column {', '.join(absent)}")
    return wanted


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


def _check_values_exist(rows: _Rows, index: pd.Index) -> None:
    for name, column in rows.columns.items():
        if len(index) and column.codes.max() < 0:
            raise DataError(f"column {name!r} has no value at all, from row {index[0]} to row {index[-1]}")
        if name in rows.regimes and (unstated := rows.regimes[name] & (column.codes < 0)).any():
            raise DataError(f"{name!r} was set in row {index[unstated.argmax()]}, but has no value there")


def _usable_rows(rows: _Rows, missing: str) -> _Rows:
    gaps = {
        name: column.codes < 0 for name, column in rows.columns.items() if column.codes.min(initial=0) < 0
    }
    if not gaps or (missing == "model" and len(gaps) < len(rows.columns)):
        return rows
    unusable = (np.logical_and if missing == "model" else np.logical_or).reduce(list(gaps.values()))
    if dropped := rows.observations(unusable):
        where = ", ".join(f"{rows.observations(lacking)} in {name!r}" for name, lacking in gaps.items())
        if missing == "raise":
            raise DataError(
                f"the data has missing values ({where}); {option('missing', 'model')} counts those rows for what "
                f"they show, and {option('missing', 'drop')} leaves them out"
            )
        why = "in which nothing was observed" if missing == "model" else f"with missing values ({where})"
        warnings.warn(f"dropped {dropped} rows {why}", InputWarning, stacklevel=4)
    return rows.keep(~unusable)


def _keep_rows(column: _Column, rows: np.ndarray) -> _Column:
    column = column._replace(codes=column.codes[rows])
    if column.declared:
        return column
    return _relabel(column, [column.labels[code] for code in np.unique(column.codes) if code >= 0])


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
