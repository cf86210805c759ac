"""Refuses counts or shares that would pass for rows, and totals that would pass for cells."""

from __future__ import annotations

import math
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from admg2pymc.data.columns import loose_codes, loose_numbers
from admg2pymc.data.table import number_rows
from admg2pymc.errors import AT_SHELL, DataError, option

_SAMPLE_ROWS = 10_000  # enough to tell a table of counts from rows
_FULL_GRID = (
    0.75  # the rows of a factorial experiment fill at most half of the cells that include its outcome
)
_MOST_DECIMALS = 6  # of a printed share
_COINCIDENCE = 400  # sums match by chance about once in the product of their sizes
_FEWEST_SUMMED = 10  # rows, among which two sums no longer match by chance
_TOTAL = re.compile(r"(.+ |sub)?totals?:?|sum|all|overall|\(all\)", re.I)
_COUNT_NAME = re.compile(
    r"n|(n|num|number)[\W_]?(obs|cases|rows)|(cell[\W_]?)?counts?|freq(uency|uencies)?", re.I
)


def refuse_unused_counts(data: pd.DataFrame, variables: Collection[str], stated: bool) -> None:
    """Unless the variables were `stated`, they include the column in doubt."""
    sample, names = data.iloc[:_SAMPLE_ROWS], list(data.columns)
    if len(sample) < 2 or (stated and set(names) <= set(variables)):
        return
    codes = [loose_codes(column) for _, column in sample.items()]
    sizes = [len(np.unique(column)) for column in codes]
    used = [place for place, name in enumerate(names) if name in variables]
    # An unused column that never repeats, such as an ID, would make any rows look distinct.
    repeating = sorted({*used, *(place for place, size in enumerate(sizes) if size < len(sample))})

    def are_distinct(keys: list[int]) -> bool:
        return number_rows([codes[key] for key in keys], len(sample)).max() + 1 == len(sample)

    def is_grid(keys: list[int]) -> bool:
        varying = [sizes[key] for key in keys if sizes[key] > 1]
        return len(varying) > 1 and math.prod(varying) <= len(sample) / _FULL_GRID and are_distinct(keys)

    if not are_distinct(repeating):
        return
    # Of several columns that could be it, one that is named like counts is the one to point out.
    for place in sorted(range(len(names)), key=lambda place: not _COUNT_NAME.fullmatch(names[place].strip())):
        if stated and place in used:
            continue
        name, values = names[place], loose_numbers(sample.iloc[:, place])
        if not (np.isfinite(values) & (values >= 0)).all():
            continue
        whole = bool((values == np.floor(values)).all())
        if whole and values.max() <= 1:
            continue
        keys, used_keys = ([key for key in among if key != place] for among in (repeating, used))
        telling = bool(_COUNT_NAME.fullmatch(name.strip())) if whole else _are_shares(values)
        is_index = whole and (np.diff(values) == 1).all()
        if (telling and are_distinct(keys)) or (not is_index and (is_grid(keys) or is_grid(used_keys))):
            raise DataError(_looks_counted(name, whole))


def _are_shares(values: np.ndarray) -> bool:
    """Whether they add up to 1, or to 100, within the rounding of their last decimal."""
    exact = (places for places in range(_MOST_DECIMALS) if np.array_equal(values, values.round(places)))
    rounding = math.sqrt(len(values)) * 10.0 ** -next(exact, _MOST_DECIMALS)
    return bool(abs(values.sum() - (100 if values.max() > 1 else 1)) <= rounding)


def _looks_counted(name: str, whole: bool) -> str:
    remedy = (
        f"whole numbers, so this looks like a table of counts; if it is, add {option('counts', name)}"
        if whole
        else "fractions, so this looks like a table of shares, which do not say how many were observed; if it is, "
        f"turn them into counts and name those with {option('counts')}"
    )
    rows = "--no-counts" if AT_SHELL.get() else "counts=False"
    return f"no row repeats and {name!r} holds {remedy}. If each row is one observation, say so with {rows}"


def refuse_totals(data: pd.DataFrame, variables: Collection[str], counts: np.ndarray) -> None:
    """The margins of a cross-table would count every observation again. `data` is without its column of counts."""
    if len(data) < 3:
        return
    codes = [loose_codes(column) for _, column in data.items()]
    used = [place for place, name in enumerate(data.columns) if name in variables]
    totals = _grand_total([codes[place] for place in used], counts)
    # Rows are grouped by a sum of random keys, so that leaving a column out of it takes one subtraction.
    rng = np.random.default_rng(0)
    keys = {place: rng.integers(1 << 64, size=codes[place].max() + 2, dtype=np.uint64) for place in used}
    joint = sum(keys[place][codes[place]] for place in used)
    for place, column in enumerate(codes):
        first = np.unique(column, return_index=True)[1]
        labels = data.iloc[first, place].tolist()
        named = [row for row, label in zip(first, labels, strict=True) if _is_named_total(label)]
        is_named = np.isin(column, column[named])
        totals |= is_named & _sums_rows_above(counts)
        # A margin holds half of all counts, or a third if it lacks the corner that another margin has.
        mass = np.bincount(column + 1, counts)
        for level in np.flatnonzero(4 * mass >= max(1, mass.sum())) - 1 if len(first) > 2 else ():
            rows = np.flatnonzero(column == level)
            groups = pd.factorize(joint - keys[place][column] if place in used else joint)[0]
            if _is_margin(column, int(level), groups, counts, is_named[rows[0]]):
                # A margin lists no cell twice.
                totals[rows] |= number_rows([each[rows] for each in codes], len(rows)).max() + 1 == len(rows)
    if totals.any():
        raise DataError(_counted_twice(data.index[totals.argmax()]))


def refuse_closing_total(data: pd.DataFrame) -> None:
    """A spreadsheet of observations may end with a row of sums: one that is named so, or that sums two columns."""
    is_named = len(data) > 2 and any(map(_is_named_total, data.iloc[-1]))
    if not is_named and len(data) < _FEWEST_SUMMED:
        return
    columns = data if is_named else data.select_dtypes("number")
    if sum(_ends_with_its_sum(column) for _, column in columns.items()) >= (1 if is_named else 2):
        raise DataError(_counted_twice(data.index[-1]))


def _ends_with_its_sum(column: pd.Series) -> bool:
    for part in (column.iloc[-_SAMPLE_ROWS:], column):  # the last rows rule out most columns of a long table
        values = loose_numbers(part)
        if (values[:-1] >= values[-1]).any():
            return False
    return math.isclose(values[-1], np.nansum(values[:-1]))


def _counted_twice(row: object) -> str:
    return f"row {row} is the total of other rows, which would be counted twice; delete every row of totals"


def _is_named_total(label: object) -> bool:
    return isinstance(label, str) and bool(_TOTAL.fullmatch(label.strip()))


def _sums_rows_above(counts: np.ndarray) -> np.ndarray:
    """The rows that are the sum of two or more just above them, or of all the others."""
    above = np.cumsum(counts) - counts
    start = np.searchsorted(above, above - counts, side="right") - 1
    is_run = (above[start] == above - counts) & (np.arange(len(counts)) - start > 1)
    return (counts > 0) & (is_run | (2 * counts == counts.sum()))


def _grand_total(codes: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
    """A row that is the sum of all others, and shares a level with none."""
    found = (2 * counts == counts.sum()) & (counts > 0) & (len(codes) > 1) & (len(counts) > 4)
    for column in codes:
        found &= (column < 0) | (np.bincount(column + 1)[column + 1] == 1)
    return found


def _is_margin(column: np.ndarray, level: int, groups: np.ndarray, counts: np.ndarray, named: bool) -> bool:
    """Whether a level is the sum of the column's others in every group, too surely for a coincidence."""
    at_level = column == level
    total, rest = (np.bincount(groups, counts * rows) for rows in (at_level, ~at_level))
    both = (np.bincount(groups, at_level) > 0) & (rest > 0)
    if not both.any() or (total != rest)[both].any():
        return False
    # A design that allots half to one level splits the rest alike in every group.
    parts = ~at_level & both[groups]
    cells = pd.Series(counts[parts]).groupby([column[parts], groups[parts]]).sum()
    shares = cells / rest[cells.index.get_level_values(1)]
    splits_differ = shares.round(9).groupby(level=0).nunique().max() > 1
    return named or bool(splits_differ and np.log(total[both]).sum() >= math.log(_COINCIDENCE))
