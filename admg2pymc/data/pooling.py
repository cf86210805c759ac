"""Adds observations to a counted data set."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data import design
from admg2pymc.data.aggregates import refuse_unused_counts
from admg2pymc.data.frames import as_frame, tabulate, with_names
from admg2pymc.data.order import Unordered
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError, listed


class Design(NamedTuple):
    """The columns that say how the rows came about, and what is lost of the weights in counting."""

    counts: str | None = None
    intervened: str | None = None
    weights: str | None = None
    total_weight: float = 0.0
    rows_meant: bool = False  # what counts=False says

    @classmethod
    def of(cls, *columns: Hashable | None) -> Design:
        counts, intervened, weights = (
            None if name is None or name is False else str(name) for name in columns
        )
        return cls(counts, intervened, weights, rows_meant=columns[0] is False)

    @property
    def columns(self) -> tuple[str | None, ...]:
        return self.counts, self.intervened, self.weights

    def filled_from(self, earlier: Design, present: Sequence[str] | None = None) -> Design:
        """With the earlier columns where it names none; only those that are `present`, if that is given."""
        usable = (name if present is None or name in present else None for name in earlier.columns)
        pairs = zip(self.columns, usable, strict=True)
        counts, intervened, weights = (other if name is None else name for name, other in pairs)
        return Design.of(False if self.rows_meant else counts, intervened, weights)


def counted(
    data: pd.DataFrame | CountTable, nodes: Sequence[str] | None, roles: Design, missing: str
) -> tuple[CountTable, Design]:
    """A first table, and what `pooled` needs to add to it."""
    table = tabulate(
        data, nodes, False if roles.rows_meant else roles.counts, missing, roles.intervened, roles.weights
    )
    if roles.weights is None or isinstance(data, CountTable):
        return table, roles._replace(weights=None)
    frame = with_names(as_frame(data), [*table.variables, *roles.columns])
    return table, roles._replace(total_weight=_weight_sums(frame, table, roles)[0])


def check_columns(data: pd.DataFrame, nodes: tuple[str, ...], roles: Design, others: bool) -> None:
    """Refuse new data that lacks a variable or, unless `others`, has one more."""
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"data must be a pandas DataFrame, not {type(data).__name__}")
    names = list(with_names(data, [*nodes, *roles.columns]).columns)
    if absent := [name for name in roles.columns if name is not None and name not in names]:
        raise DataError(f"the new data has no column {listed(absent)}")
    if repeated := sorted({name for name in names if names.count(name) > 1} & {*nodes, *roles.columns}):
        raise DataError(f"the new data has more than one column named {listed(repeated)}")
    columns, faults = set(names).difference(roles.columns), []
    if absent := sorted(set(nodes) - columns):
        faults.append(f"lacks {listed(absent)}")
    if not others and (extra := sorted(columns - set(nodes))):
        faults.append(f"also has {listed(extra)}")
    if faults:
        raise DataError(f"the new data must have the columns {listed(nodes)}, but it {' and '.join(faults)}")


def pooled(
    table: CountTable, earlier: Design, data: pd.DataFrame, roles: Design, missing: str
) -> tuple[CountTable, Design]:
    """The table with the rows of `data` added. There may be any number of them, even one."""
    if (earlier.weights is None) != (roles.weights is None):
        raise DataError(
            f"only the {'new' if earlier.weights is None else 'first'} data has weights, so it is not known "
            "how much its rows count beside the others; give both weights on one scale"
        )
    data = with_names(data, [*table.variables, *roles.columns])
    if roles.counts is None and not roles.rows_meant:
        refuse_unused_counts(
            data.drop(columns=list(filter(None, roles.columns))), table.variables, stated=True
        )
    columns: dict[str, object] = {
        name: pd.Categorical.from_codes(
            np.concatenate([table.column(name), _codes(data[name], name, labels)]),
            _index(labels),
            not isinstance(labels, Unordered),
        )
        for name, labels in table.levels.items()
    }
    spare = max(table.variables, key=len)
    names = roles._replace(rows_meant=False).filled_from(Design(f"{spare} count", f"{spare} set"))
    # A weighted cell enters as a whole number of rows that share its weight.
    rows = np.ceil(table.counts).astype(np.int64)
    old: list[Iterable[object]] = [
        rows,
        _regime_texts(table),
        table.counts / rows * earlier.total_weight / table.n,
    ]
    for name, role, first, default in zip(names.columns, roles.columns, old, (1, "", 1), strict=True):
        if name is not None:
            columns[name] = [*first, *([default] * len(data) if role is None else data[role])]
    frame = pd.DataFrame(columns, index=_index([*range(-len(table.counts), 0), *data.index]))
    both = tabulate(frame, None, names.counts, missing, names.intervened, names.weights)
    if roles.weights is None:
        return both, roles.filled_from(earlier)
    total, squares = _weight_sums(data, table, roles)
    # Kish's n is (sum w)^2 / sum w^2, so the first table's n gives back its sum of squares.
    total, squares = total + earlier.total_weight, squares + earlier.total_weight**2 / table.n
    if "f" in (both.counts.dtype.kind, table.counts.dtype.kind):
        both = both.with_counts(both.counts * (total**2 / squares / both.n))
    return both, roles.filled_from(earlier)._replace(total_weight=total)


def _weight_sums(data: pd.DataFrame, table: CountTable, roles: Design) -> tuple[float, float]:
    """Of the complete rows' weights, and of their squares."""
    assert roles.weights is not None
    weights = design.read_weights(data[roles.weights], roles.weights)
    counts = 1 if roles.counts is None else design.read_counts(data[roles.counts], roles.counts)
    used = data[list(table.variables)].notna().all(axis=1).to_numpy() * counts
    return float(used @ weights), float(used @ weights**2)


def _regime_texts(table: CountTable) -> list[str]:
    if table.intervened is None:
        return [""] * len(table.counts)
    return [",".join(np.compress(row, table.variables)) for row in table.intervened]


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
