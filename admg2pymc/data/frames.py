"""Checks a DataFrame and counts it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data import design
from admg2pymc.data.columns import Column, check_discrete, encode, level_order
from admg2pymc.data.spellings import warn_of_doubtful_levels
from admg2pymc.data.table import CountTable, count_rows
from admg2pymc.errors import AT_SHELL, DataError, InputWarning, listed, option, with_near_matches
from admg2pymc.graph.formats.dagitty import quote

MISSING_POLICIES = ("raise", "drop", "model")
MIN_OBSERVATIONS = 3  # below this, 1 / log n is no tempering


class _Rows(NamedTuple):
    columns: dict[str, Column]
    counts: np.ndarray | None
    weights: np.ndarray | None
    regimes: dict[str, np.ndarray]

    def observations(self, rows: np.ndarray) -> int:
        return int(rows.sum() if self.counts is None else self.counts[rows].sum())

    def keep(self, rows: np.ndarray) -> _Rows:
        return _Rows(
            {name: column.keep(rows) for name, column in self.columns.items()},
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

    frame = as_frame(data)
    names = [str(name) for name in frame.columns]
    given = {"counts": counts, "regimes": intervened, "weights": weights}
    roles = {
        role: _known([str(name)], names, in_graph=False)[0]
        for role, name in given.items()
        if name is not None
    }
    wanted = _known(
        [name for name in names if name not in roles.values()] if variables is None else variables, names
    )
    for role, name in roles.items():
        if name in wanted:
            raise DataError(f"{name!r} cannot be both a variable and the column of {role}")
    if len(set(roles.values())) < len(roles):
        raise DataError("counts, regimes and weights each need a column of their own")
    used = (*wanted, *roles.values())
    if repeated := [name for name, times in Counter(names).items() if times > 1 and name in used]:
        raise DataError(f"the data has more than one column named {listed(repeated)}")

    def column_of(role: str) -> tuple[pd.Series, str]:
        return frame.iloc[:, names.index(roles[role])], roles[role]

    if counts is None and weights is None:
        design.warn_of_unused_counts(frame, wanted, variables is not None)
    encoded = {name: encode(frame.iloc[:, names.index(name)], name) for name in wanted}
    rows = _Rows(
        {name: column for name, column in encoded.items() if isinstance(column, Column)},
        None if counts is None else design.read_counts(*column_of("counts")),
        None if weights is None else design.read_weights(*column_of("weights")),
        {} if intervened is None else design.read_regimes(*column_of("regimes"), wanted),
    )
    if len(rows.columns) < len(encoded):
        check_discrete(encoded, rows.observations(np.broadcast_to(True, len(frame))))
    if rows.counts is not None:
        design.check_total(frame, rows.counts)
    _check_values_exist(rows, frame.index)
    if not AT_SHELL.get():  # where the file's reader has already asked
        for name, column in rows.columns.items():
            warn_of_doubtful_levels(name, column.labels)
    return _count(_usable_rows(rows, missing))


def as_frame(data: Any) -> pd.DataFrame:
    """A `data` argument: a pandas or polars DataFrame, or an Arrow table."""
    if isinstance(data, pd.DataFrame):
        return data
    library, kind = type(data).__module__.partition(".")[0], type(data).__qualname__
    if (library, kind) not in (("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")):
        raise DataError(
            "data must be a pandas DataFrame, a polars DataFrame or a pyarrow Table, "
            f"not {type(data).__module__}.{kind}"
        )
    frame = data.to_pandas()
    if library == "polars":
        import polars

        # Only its Enum declares levels. Those of its Categorical come in the order in which they were met.
        for name in data.select(polars.col(polars.Categorical)).columns:
            levels = frame[name].cat.remove_unused_categories().cat.categories
            frame[name] = frame[name].cat.set_categories(sorted(levels, key=level_order))
    return frame


def _count(rows: _Rows) -> CountTable:
    counts = rows.counts if rows.weights is None else design.effective_counts(rows.counts, rows.weights)
    n = rows.observations(np.broadcast_to(True, len(next(iter(rows.columns.values())).codes)))
    if (effective := n if counts is None else counts.sum()) < MIN_OBSERVATIONS:
        raise DataError(
            f"the data has n = {effective:g} observations, and at least {MIN_OBSERVATIONS} are needed"
        )
    check_discrete(rows.columns, n)
    levels = {name: column.labels for name, column in rows.columns.items()}
    return count_rows(levels, [column.codes for column in rows.columns.values()], counts, rows.regimes)


def _known(variables: Iterable[str], columns: Iterable[str], in_graph: bool = True) -> list[str]:
    wanted, available = sorted(set(variables)), set(columns)
    if not wanted:
        raise DataError("there are no variables to analyse")
    if absent := [name for name in wanted if name not in available]:
        raise DataError(no_column(absent, available, absent if in_graph else []))
    return wanted


def no_column(absent: list[str], columns: Collection[str], variables: list[str]) -> str:
    """Says which columns are absent, and how to hide those of them that are variables."""
    message = f"the data has no column {', '.join(with_near_matches(name, columns) for name in absent)}"
    if not variables:
        return message
    return f"{message}; to mark a variable as hidden, write {quote(variables[0])} [latent] in the graph"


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
        warnings.warn(
            f"dropped {dropped} {'row' if dropped == 1 else 'rows'} {why}", InputWarning, stacklevel=4
        )
    return rows.keep(~unusable)
