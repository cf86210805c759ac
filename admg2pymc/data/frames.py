"""Checks a DataFrame and counts it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from admg2pymc.data import design
from admg2pymc.data.aggregates import refuse_closing_total, refuse_totals, refuse_unused_counts
from admg2pymc.data.columns import Column, check_discrete, encode, level_order
from admg2pymc.data.dropout import refuse_explained_gaps
from admg2pymc.data.spellings import respelt, warn_of_doubtful_levels
from admg2pymc.data.survey import summing
from admg2pymc.data.table import CountTable, Rows, cell_numbers, count_rows
from admg2pymc.errors import AT_SHELL, DataError, InputWarning, listed, option, with_near_matches
from admg2pymc.graph.formats.dagitty import quote

MISSING_POLICIES = ("raise", "drop", "model")
MIN_OBSERVATIONS = 3  # below this, 1 / log n is no tempering
_TAKE_A_SURVEY = ("check", "compare", "discover", "effect", "sensitivity")


class DataOptions(TypedDict, total=False):
    """The keywords that describe a table. Every function that takes data takes them.

    Attributes:
        counts: The column that holds the counts, if there is one. False says that each row is one observation,
            even if a column looks like counts.
        missing: "raise", the default, refuses missing values, "drop" leaves their rows out, and "model" counts
            incomplete rows for what they show, taking values to be missing at random.
        intervened: The column that names the variables that an experimenter set in each row, with commas.
        weights: The column of survey weights. They are scaled to add up to Kish's effective n.
    """

    counts: Hashable | None
    missing: str
    intervened: Hashable | None
    weights: Hashable | None


class SurveyOptions(DataOptions, total=False):
    """Two more, for the functions that can allow for how the rows were drawn.

    Attributes:
        clusters: The column that names the cluster, such as a village, in which each row was drawn.
        strata: The column that names the stratum within which rows, or clusters, were drawn.
    """

    clusters: Hashable | None
    strata: Hashable | None


class _CodedRows(NamedTuple):
    frame: pd.DataFrame
    columns: dict[str, Column]
    counts: np.ndarray | None
    weights: np.ndarray | None
    regimes: dict[str, np.ndarray]

    def observations(self, rows: np.ndarray) -> int:
        return int(rows.sum() if self.counts is None else self.counts[rows].sum())

    def effective_counts(self) -> np.ndarray | None:
        return self.counts if self.weights is None else design.effective_counts(self.counts, self.weights)

    def table(self, clusters: str | None, strata: str | None, kept: Sequence[str] | None) -> CountTable:
        levels = {name: column.labels for name, column in self.columns.items()}
        codes, amounts = [column.codes for column in self.columns.values()], self.effective_counts()
        table = count_rows(levels, codes, amounts, self.regimes)
        if not table.is_weighted and clusters is None and strata is None and kept is None:
            return table
        copies = np.ones(len(self.frame), np.int64) if self.counts is None else self.counts
        amounts = copies if amounts is None else amounts
        variance = amounts * (amounts / np.maximum(copies, 1))
        if table.is_weighted:
            table = replace(table, squares=count_rows(levels, codes, variance, self.regimes).counts)
        if clusters is None and strata is None and kept is None:
            return table
        used = amounts > 0
        rows, amounts = self.keep(used), amounts[used]
        cell = cell_numbers([column[used] for column in codes], rows.regimes)
        survey = design.read_survey(rows.frame, clusters, strata, amounts, copies[used])
        behind = None if kept is None else Rows(rows.frame[list(kept)], cell, amounts, variance[used], survey)
        return replace(table, survey=survey and survey.combined(summing(cell)), rows=behind)

    def keep(self, rows: np.ndarray) -> _CodedRows:
        return _CodedRows(
            self.frame[rows],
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
    *,
    clusters: Hashable | None = None,
    strata: Hashable | None = None,
    keep: Sequence[str] | None = None,
) -> CountTable:
    """Count `variables`, or every column that has no other role. The DataFrame is only read.

    With `keep`, the table has its `rows` too, with those columns.
    """
    if missing not in MISSING_POLICIES:
        raise DataError(f"{option('missing')} must be one of {listed(MISSING_POLICIES)}, not {missing!r}")
    if isinstance(data, CountTable):
        return data if variables is None else data.margin(_known(variables, data.variables))
    given = {"counts": None if counts is False else counts, "regimes": intervened, "weights": weights}
    roles = {role: str(name) for role, name in given.items() if name is not None}
    clusters, strata = (None if name is None else str(name) for name in (clusters, strata))
    variables, others = (
        None if variables is None else list(variables),
        [*filter(None, (clusters, strata)), *(keep or ())],
    )
    frame = with_names(as_frame(data), [*(variables or ()), *roles.values(), *others])
    if others:
        _known(others, frame.columns, in_graph=False)
    if variables is None and others:
        variables = [name for name in frame.columns if name not in (*roles.values(), *others)]
    rows = _checked_rows(frame, variables, roles, missing, counts is False, clusters)
    return rows.table(clusters, strata, keep)


def described_table(
    data: pd.DataFrame | CountTable | None,
    variables: Iterable[str] | None,
    described: Mapping[str, Any],
    caller: str,
) -> CountTable:
    """`tabulate`, with the keywords that a public function did not know."""
    check_keywords(described, caller)
    return tabulate(data, variables, **described)


def named_columns(described: Mapping[str, Any]) -> list[Hashable]:
    return [
        name
        for role, name in described.items()
        if role != "missing" and name is not None and name is not False
    ]


def check_keywords(described: Mapping[str, Any], caller: str) -> None:
    for name in sorted(described.keys() - SurveyOptions.__annotations__.keys()):
        raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")
    for name in ("clusters", "strata"):
        if described.get(name) is not None and caller not in _TAKE_A_SURVEY:
            raise DataError(
                f"{caller} takes the rows to be independent, so it cannot use {option(name)}; "
                f"those that can are {', '.join(_TAKE_A_SURVEY)}"
            )


def as_frame(data: Any) -> pd.DataFrame:
    """A `data` argument: a pandas DataFrame, or any table that Arrow can read, such as polars's."""
    if isinstance(data, pd.DataFrame):
        return data
    if not (hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")):
        raise DataError(
            "data must be a pandas DataFrame, a polars DataFrame or a pyarrow Table, "
            f"not {type(data).__module__}.{type(data).__qualname__}"
        )
    import pyarrow

    table = pyarrow.table(data)
    frame = table.to_pandas()
    if table.schema.pandas_metadata is None:
        # A dictionary with no order is only a way to store text: it lists what its writer met, as it met it.
        for place, (_, column) in enumerate(frame.items()):
            if isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
                levels = column.cat.remove_unused_categories().cat.categories
                frame.isetitem(place, column.cat.set_categories(sorted(levels, key=level_order)))
    return frame


def with_names(frame: pd.DataFrame, typed: Collection[Hashable]) -> pd.DataFrame:
    """The frame with text for its columns' names, spelt as they were typed."""
    frame = frame.copy(deep=False)
    frame.columns = respelt(frame.columns, typed)
    return frame


def _checked_rows(
    frame: pd.DataFrame,
    variables: list[str] | None,
    roles: dict[str, str],
    missing: str,
    rows_are_meant: bool,
    clusters: str | None,
) -> _CodedRows:
    wanted = _variables(list(frame.columns), variables, roles)

    def without(*names: str) -> pd.DataFrame:
        return frame.drop(columns=list(names))

    def column_of(role: str) -> tuple[pd.Series, str]:
        return frame[roles[role]], roles[role]

    if "counts" not in roles and not rows_are_meant:
        refuse_unused_counts(without(*roles.values()), wanted, variables is not None)
    if "weights" in roles and not (sampled := design.read_weights(*column_of("weights")) > 0).all():
        frame = frame[sampled]  # a row that counts for nothing declares no level
    encoded = {name: encode(frame[name], name) for name in wanted}
    rows = _CodedRows(
        frame,
        {name: column for name, column in encoded.items() if isinstance(column, Column)},
        design.read_counts(*column_of("counts")) if "counts" in roles else None,
        design.read_weights(*column_of("weights")) if "weights" in roles else None,
        design.read_regimes(*column_of("regimes"), wanted) if "regimes" in roles else {},
    )
    if len(rows.columns) < len(encoded):
        check_discrete(encoded, rows.observations(np.broadcast_to(True, len(frame))))
    if rows.counts is not None:
        refuse_totals(without(*roles.values()), wanted, rows.counts)
    else:
        refuse_closing_total(frame)
    _check_values_exist(rows, frame.index)
    if not AT_SHELL.get():  # where the file's reader has already asked
        for name, column in rows.columns.items():
            warn_of_doubtful_levels(name, column.labels)
    if missing == "model":
        codes = {name: column.codes for name, column in rows.columns.items()}
        refuse_explained_gaps(without(*wanted, *roles.values()), codes, rows.counts, rows.regimes, clusters)
    rows = _usable_rows(rows, missing)
    _check_size(rows)
    return rows._replace(columns={name: column.in_order() for name, column in rows.columns.items()})


def _variables(names: list[str], variables: list[str] | None, roles: dict[str, str]) -> list[str]:
    """The variables, sorted, once it is sure that each of them and each role has one column to itself."""
    for name in roles.values():
        _known([name], names, in_graph=False)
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
    return wanted


def _check_size(rows: _CodedRows) -> None:
    counts = rows.effective_counts()
    n = rows.observations(np.broadcast_to(True, len(rows.frame)))
    if (effective := n if counts is None else counts.sum()) < MIN_OBSERVATIONS:
        raise DataError(
            f"the data has n = {effective:g} observations, and at least {MIN_OBSERVATIONS} are needed"
        )
    check_discrete(rows.columns, n)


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


def _check_values_exist(rows: _CodedRows, index: pd.Index) -> None:
    for name, column in rows.columns.items():
        if len(index) and column.codes.max() < 0:
            raise DataError(f"column {name!r} has no value at all, from row {index[0]} to row {index[-1]}")
        if name in rows.regimes and (unstated := rows.regimes[name] & (column.codes < 0)).any():
            raise DataError(f"{name!r} was set in row {index[unstated.argmax()]}, but has no value there")


def _usable_rows(rows: _CodedRows, missing: str) -> _CodedRows:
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
            f"dropped {dropped} {'row' if dropped == 1 else 'rows'} {why}", InputWarning, stacklevel=5
        )
    return rows.keep(~unusable)
