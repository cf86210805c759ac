"""The counted form of a data set, which is all that scoring and searching see."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

MISSING = -1  # the code of a value that was not observed
# Rows handled at once, so that scratch memory does not grow with the data.
CHUNK_ROWS = 1 << 18
_MAX_DENSE_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class CountTable:
    """The distinct rows of a data set, sorted, with how often each occurs. Empty cells are left out."""

    levels: Mapping[str, tuple[Hashable, ...]]  # labels of each variable; the keys are sorted
    codes: np.ndarray  # (cells, variables): positions in `levels`, or MISSING
    counts: np.ndarray  # (cells,): positive; int64, or floats where rows are weighted
    intervened: np.ndarray | None = None  # (cells, variables): which an experimenter set; None if none was

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.levels)

    @property
    def n(self) -> float:
        """The observations: a whole number, unless rows are weighted."""
        return self.counts.sum().item()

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
        size = f"n = {self.n:,}" if self.counts.dtype.kind == "i" else f"effective n = {self.n:,.1f}"
        return size + (f", {self.incomplete:,.0f} incomplete" if self.has_gaps else "")

    def select(self, cells: np.ndarray) -> CountTable:
        """Some of the cells, by mask or by position."""
        intervened = (
            None if self.intervened is None or not self.intervened[cells].any() else self.intervened[cells]
        )
        return CountTable(self.levels, self.codes[cells], self.counts[cells], intervened)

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
        return count_rows(levels, [self.column(variable) for variable in levels], self.counts, regimes)

    def fingerprint(self) -> str:
        """A digest that is equal for equal data, whatever the order of its rows and columns."""
        labels = {variable: [str(label) for label in labels] for variable, labels in self.levels.items()}
        digest = hashlib.sha256(json.dumps(labels).encode())
        digest.update(self.codes.astype("<i2").tobytes())
        whole = self.counts.dtype.kind == "i"
        # Single precision, because the order of the rows decides how sums of weights are rounded.
        digest.update(self.counts.astype("<i8" if whole else "<f4").tobytes())
        digest.update(b"" if self.intervened is None else self.intervened.tobytes())
        return digest.hexdigest()


class OfData:
    """What every result says of the table that it came from."""

    _data: CountTable

    @property
    def n(self) -> float:
        """The number of observations, or Kish's effective number where they are weighted."""
        return self._data.n

    @property
    def incomplete(self) -> float:
        """The observations that lack a value."""
        return self._data.incomplete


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
