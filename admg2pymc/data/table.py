"""A data set as every analysis sees it: counted, with its design, and with its rows where those are needed."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from admg2pymc.data.survey import Survey, summing

if TYPE_CHECKING:
    import pandas as pd

MISSING = -1  # the code of a value that was not observed
# Rows handled at once, so that scratch memory does not grow with the data.
CHUNK_ROWS = 1 << 18
_MAX_DENSE_CELLS = 1 << 20


class Rows(NamedTuple):
    """The rows behind a table's cells."""

    columns: pd.DataFrame  # those that were asked for, as they were given, on the data's index
    cell: np.ndarray  # (rows,)
    counts: np.ndarray  # (rows,) what each adds to its cell
    variance: np.ndarray  # (rows,) of that count
    survey: Survey | None

    def covariance(self, scores: np.ndarray) -> np.ndarray:
        """As `CountTable.covariance`, with a score for each row."""
        return _covariance(scores, self.variance, self.survey)


@dataclass(frozen=True, eq=False)
class CountTable:
    """The distinct rows of a data set, sorted, with how often each occurs. Empty cells are left out."""

    levels: Mapping[str, tuple[Hashable, ...]]  # labels of each variable; the keys are sorted
    codes: np.ndarray  # (cells, variables): positions in `levels`, or MISSING
    counts: np.ndarray  # (cells,): positive; int64, or floats where rows are weighted
    intervened: np.ndarray | None = None  # (cells, variables): which an experimenter set; None if none was
    squares: np.ndarray | None = None  # (cells,): the sum of the rows' squared weights, if they have any
    survey: Survey | None = None  # of the cells, if clusters or strata were named
    rows: Rows | None = None  # only if asked for; no table that is derived from this one has them

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.levels)

    @property
    def n(self) -> float:
        """The observations: a whole number, unless rows are weighted."""
        return self.counts.sum().item()

    @property
    def is_weighted(self) -> bool:
        return self.counts.dtype.kind == "f"

    @property
    def is_clustered(self) -> bool:
        """Whether any two observations were drawn together."""
        if self.survey is None:
            return False
        amounts = self.survey.amounts
        spans_cells = np.bincount(amounts.indices).max(initial=0) > 1
        return bool(spans_cells or not np.allclose(amounts.power(2) @ self.survey.copies, self.variance))

    @property
    def has_design(self) -> bool:
        """Whether weights or clusters make its counts vary otherwise than those of a simple random sample."""
        return self.is_weighted or self.is_clustered

    @property
    def variance(self) -> np.ndarray:
        """Of each count, if the rows are independent."""
        return self.counts.astype(float) if self.squares is None else self.squares

    @property
    def effective_counts(self) -> np.ndarray:
        """The rows of equal weight that would tell as much as each cell does."""
        return self.counts.astype(float) ** 2 / self.variance

    @property
    def design_effect(self) -> float:
        """By which the weights inflate a deviance: the mean over the cells or over the rows, whichever is more."""
        return float(max((self.variance / self.counts).mean(), self.variance.sum() / self.counts.sum()))

    def covariance(self, scores: np.ndarray) -> np.ndarray:
        """Of `counts @ scores`, under the weights, clusters and strata. `scores` is (cells, sums), and has mean 0."""
        return _covariance(scores, self.variance, self.survey)

    @property
    def has_gaps(self) -> bool:
        return bool(self.codes.min(initial=0) == MISSING)

    @property
    def is_plain(self) -> bool:
        """Whether every row is observational and complete."""
        return self.intervened is None and not self.has_gaps

    @property
    def incomplete(self) -> float:
        """The observations that lack a value."""
        return self.counts[(self.codes == MISSING).any(axis=1)].sum().item()

    @property
    def regimes(self) -> tuple[tuple[str, ...], ...]:
        """The sets of variables that were set together. Observation is the empty set."""
        flags = np.zeros((1, 0), bool) if self.intervened is None else np.unique(self.intervened, axis=0)
        return tuple(tuple(self.variables[place] for place in np.flatnonzero(row)) for row in flags)

    def size_in_words(self) -> str:
        """For a result's headline, such as "n = 756, 80 incomplete"."""
        size = f"effective n = {self.n:,.1f}" if self.is_weighted else f"n = {self.n:,}"
        size += f" in {self.survey.clusters:,} clusters" if self.survey and self.is_clustered else ""
        return size + (f", {self.incomplete:,.0f} incomplete" if self.has_gaps else "")

    def select(self, cells: np.ndarray) -> CountTable:
        """Some of the cells, by mask or by position."""
        intervened = (
            None if self.intervened is None or not self.intervened[cells].any() else self.intervened[cells]
        )
        squares = None if self.squares is None else self.squares[cells]
        survey = self.survey and self.survey._replace(
            amounts=self.survey.amounts[np.arange(len(self.counts))[cells]]
        )
        return CountTable(self.levels, self.codes[cells], self.counts[cells], intervened, squares, survey)

    def with_counts(self, counts: np.ndarray, squares: np.ndarray | None = None) -> CountTable:
        """The same cells, of other rows."""
        return CountTable(self.levels, self.codes, counts, self.intervened, squares)

    def scaled(self, factor: np.ndarray) -> CountTable:
        """With the weights of each cell's rows multiplied."""
        survey = self.survey and self.survey.combined(summing(np.arange(len(factor)), factor))
        return replace(self.with_counts(self.counts * factor, self.variance * factor**2), survey=survey)

    def merged(self, group: np.ndarray) -> CountTable:
        """A cell for each group, which are numbered from 0. It has the values of the group's first."""
        counts = np.bincount(group, self.counts).astype(self.counts.dtype)
        squares = None if self.squares is None else np.bincount(group, self.squares)
        first = self.with_counts(self.counts).select(np.unique(group, return_index=True)[1])
        survey = self.survey and self.survey.combined(summing(group))
        return replace(first, counts=counts, squares=squares, survey=survey)

    def with_unobserved(self, levels: Mapping[str, tuple[Hashable, ...]]) -> CountTable:
        """With more variables, each missing in every row. That is all that makes a variable hidden."""
        names = [*self.variables, *levels]
        order, more = np.argsort(names), [(0, 0), (0, len(levels))]
        codes = np.pad(self.codes, more, constant_values=MISSING)[:, order]
        intervened = None if self.intervened is None else np.pad(self.intervened, more)[:, order]
        every = {name: {**self.levels, **levels}[name] for name in sorted(names)}
        return replace(self, levels=every, codes=codes, intervened=intervened)

    def sizes(self, variables: Iterable[str]) -> tuple[int, ...]:
        """The number of levels of each variable."""
        return tuple(len(self.levels[variable]) for variable in variables)

    def column(self, variable: str) -> np.ndarray:
        """A variable's code in each cell."""
        return self.codes[:, self.variables.index(variable)]

    def row_index(self, variables: Sequence[str]) -> np.ndarray:
        """Each cell's row in a table over `variables`, the last varying fastest. A gap counts as the first level."""
        index = np.zeros(len(self.counts), np.int64)
        for variable in variables:
            index = index * len(self.levels[variable]) + np.maximum(self.column(variable), 0)
        return index

    def is_set(self, variable: str) -> np.ndarray:
        """The cells in which an experimenter set a variable."""
        if self.intervened is None:
            return np.zeros(len(self.counts), bool)
        return self.intervened[:, self.variables.index(variable)]

    def groups(self, variables: Iterable[str]) -> np.ndarray:
        """Each cell's number among the joint values of `variables` that occur, however many are possible."""
        return number_rows([self.column(variable) for variable in variables], len(self.counts))

    def contexts(self, outcomes: Collection[str]) -> np.ndarray:
        """Numbers the cells by all but the values that `outcomes` took by themselves: by their gaps too."""
        given = ((self.is_set(name) | (name not in outcomes), self.column(name)) for name in self.variables)
        return number_rows(
            [np.where(rows, codes + 1, np.minimum(codes, 0)) for rows, codes in given], len(self.counts)
        )

    def margin(self, variables: Iterable[str], settable: Iterable[str] | None = None) -> CountTable:
        """The table with every other variable summed out. It tells regimes apart only by `settable`, if given."""
        levels = {variable: self.levels[variable] for variable in sorted(variables)}
        regimes = {name: self.is_set(name) for name in (levels if settable is None else settable)}
        columns = [self.column(variable) for variable in levels]
        margin = count_rows(levels, columns, self.counts, regimes)
        if self.squares is None and self.survey is None:
            return margin
        merged = self.merged(cell_numbers(columns, regimes))
        return replace(margin, squares=merged.squares, survey=merged.survey)

    def fingerprint(self) -> str:
        """A digest that is equal for equal data, whatever the order of its rows and columns."""
        labels = {variable: [str(label) for label in labels] for variable, labels in self.levels.items()}
        digest = hashlib.sha256(json.dumps(labels).encode())
        digest.update(self.codes.astype("<i2").tobytes())
        # Single precision, because the order of the rows decides how sums of weights are rounded.
        digest.update(self.counts.astype("<f4" if self.is_weighted else "<i8").tobytes())
        digest.update(b"" if self.intervened is None else self.intervened.tobytes())
        return digest.hexdigest()


def _covariance(scores: np.ndarray, variance: np.ndarray, survey: Survey | None) -> np.ndarray:
    deviations = scores * np.sqrt(variance)[:, None] if survey is None else survey.deviations(scores)
    return deviations.T @ deviations


def cell_numbers(columns: Sequence[np.ndarray], regimes: Mapping[str, np.ndarray]) -> np.ndarray:
    """The cell in which `count_rows` puts each row, if all rows count."""
    return number_rows([*columns, *(regimes[name] for name in sorted(regimes))], len(columns[0]))


def number_rows(columns: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Number the distinct rows of columns of small integers from 0, in sorted order."""
    key = np.zeros(rows, np.int64)
    for column in columns:
        if key.max(initial=0) >= 1 << 30:
            key = np.unique(key, return_inverse=True)[1]
        key = key * (int(column.max(initial=0)) + 2) + column + 1
    return np.unique(key, return_inverse=True)[1]


def count_rows(
    levels: Mapping[str, tuple[Hashable, ...]],
    columns: Sequence[np.ndarray],
    weights: np.ndarray | None,
    regimes: Mapping[str, np.ndarray] | None = None,
) -> CountTable:
    """Count coded rows, given as one array per variable of `levels`. `regimes` says where each was set."""
    flags = {name: rows for name, rows in sorted((regimes or {}).items()) if rows.any()}
    shape, columns = (*map(len, levels.values()), *[2] * len(flags)), [*columns, *flags.values()]
    dense = math.prod(shape) <= min(_MAX_DENSE_CELLS, 16 * len(columns[0])) and len(shape) <= 32
    dense = dense and min(column.min() for column in columns) > MISSING
    codes, counts = _count_dense(shape, columns, weights) if dense else _count_sorted(columns, weights)
    codes, intervened = codes[counts > 0].astype(np.int16), None
    if codes[:, len(levels) :].any():
        intervened = np.zeros((len(codes), len(levels)), bool)
        intervened[:, [list(levels).index(name) for name in flags]] = codes[:, len(levels) :]
    return CountTable(levels, codes[:, : len(levels)], counts[counts > 0], intervened)


def _count_dense(
    shape: tuple[int, ...], columns: Sequence[np.ndarray], weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros(math.prod(shape), np.int64 if weights is None else weights.dtype)
    for start in range(0, len(columns[0]), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        cells = np.ravel_multi_index([column[rows] for column in columns], shape)
        np.add.at(counts, cells, 1 if weights is None else weights[rows])
    seen = np.flatnonzero(counts)
    return np.column_stack(np.unravel_index(seen, shape)), counts[seen]


def _count_sorted(columns: Sequence[np.ndarray], weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort(columns[::-1])
    is_first = np.zeros(len(order), bool)
    is_first[0] = True
    for column in columns:
        in_order = column[order]
        is_first[1:] |= in_order[1:] != in_order[:-1]
    starts = np.flatnonzero(is_first)
    counts = (
        np.diff(starts, append=len(order)) if weights is None else np.add.reduceat(weights[order], starts)
    )
    return np.column_stack([column[order[starts]] for column in columns]), counts
