"""Bins continuous variables that have no children. The bins are a child of the variable, so the graph still holds."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from admg2pymc.data.design import read_counts
from admg2pymc.data.frames import as_frame, named_columns, with_names
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError, InputWarning, listed
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats.dagitty import quote
from admg2pymc.learning.continuous import is_continuous
from admg2pymc.learning.covariates import numbers_in

BINS = 4


def with_bins(data: Any, graphs: Collection[ADMG], described: Mapping[str, Any]) -> Any:
    """The data, with each continuous variable that is a parent in no graph binned, and a warning that says so.

    Raises:
        DataError: if a continuous variable has both children and causes.
    """
    if data is None or isinstance(data, CountTable):
        return data
    nodes = sorted({name for graph in graphs for name in graph.nodes})
    frame = with_names(as_frame(data), [*nodes, *named_columns(described)])
    continuous = continuous_among(frame, nodes, described.get("counts"))
    causes = {parent for graph in graphs for parent, _ in graph.directed}
    for name in causes.intersection(continuous):
        if any(graph.parents(name) or any(name in cause for cause in graph.confounded) for graph in graphs):
            raise cannot_be_continuous(name, "it has causes in the graph")
    childless = [name for name in continuous if name not in causes]
    frame = binned(frame, childless, described.get("counts"))
    warn_of_bins({name: tuple(frame[name].cat.categories) for name in childless}, stacklevel=4)
    return frame


def continuous_among(frame: pd.DataFrame, names: Iterable[str], counts: Hashable | None) -> list[str]:
    """An ID is not continuous, and a column that is absent or repeated is left for `tabulate` to refuse."""
    copies, columns = _copies(frame, counts), list(frame.columns)
    n = len(frame) if copies is None else int(copies.sum())
    return [
        name
        for name in names
        if columns.count(name) == 1 and is_continuous(frame[name], n) and not _is_serial(frame[name])
    ]


def binned(frame: pd.DataFrame, names: Sequence[str], counts: Hashable | None) -> pd.DataFrame:
    copies = _copies(frame, counts)
    return frame.assign(**{name: bins_of(frame[name], copies) for name in names}) if names else frame


def bins_of(column: pd.Series, copies: np.ndarray | None = None) -> pd.Categorical:
    """Quarters of the rows, as nearly as ties allow, each named by the values that it holds.

    >>> bins_of(pd.Series([0, 0, 0, 0, 1.5, 2.5, 7, 9])).categories.tolist()
    ['0', '1.5 to 2.5', '7 to 9']
    """
    values = numbers_in(column)
    assert values is not None
    seen = ~np.isnan(values)
    distinct, place = np.unique(values[seen], return_inverse=True)
    sizes = np.bincount(place, None if copies is None else copies[seen])
    quarter = np.minimum(BINS * (sizes.cumsum() - sizes / 2) // max(sizes.sum(), 1), BINS - 1)
    _, first, bin_of = np.unique(quarter, return_index=True, return_inverse=True)
    ends = np.column_stack([distinct[first], distinct[np.append(first[1:], len(distinct)) - 1]])
    codes = np.full(len(values), -1)
    codes[seen] = bin_of[place]
    return pd.Categorical.from_codes(codes, _labels(ends), ordered=True)


def warn_of_bins(bins: Mapping[str, Sequence[Hashable]], stacklevel: int) -> None:
    for name, labels in bins.items():
        message = (
            f"{name!r} is continuous, so it was cut into the bins {listed(labels)}; for others, bin it first"
        )
        warnings.warn(message, InputWarning, stacklevel=stacklevel)


def cannot_be_continuous(name: str, why: str) -> DataError:
    return DataError(
        f"{name!r} is continuous and has children, and it cannot be a covariate, since {why}. Write {quote(name)} "
        "[latent] in the graph to do without it, which is always valid, or bin it if its bins are all that its "
        "children respond to"
    )


def _labels(ends: np.ndarray) -> list[str]:
    """With the fewest digits, from three, that tell all the ends apart."""
    distinct = np.unique(ends)
    for digits in range(3, 18):
        texts = {
            end: np.format_float_positional(
                end, max(digits, len(f"{abs(end):.0f}")), fractional=False, trim="-"
            )
            for end in distinct
        }
        if len(set(texts.values())) == len(distinct):
            break
    return [texts[low] if low == high else f"{texts[low]} to {texts[high]}" for low, high in ends]


def _copies(frame: pd.DataFrame, counts: Hashable | None) -> np.ndarray | None:
    is_counted = counts is not None and counts is not False and list(frame.columns).count(str(counts)) == 1
    return read_counts(frame[str(counts)], str(counts)) if is_counted else None


def _is_serial(column: pd.Series) -> bool:
    values = numbers_in(column)
    return values is not None and bool((np.diff(np.sort(values[~np.isnan(values)])) == 1).all())
