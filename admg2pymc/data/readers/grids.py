"""Finds the table in a grid of text. RawCells stay text, and rows keep the file's numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd

from admg2pymc.data.readers.cells import RawCells
from admg2pymc.data.spellings import respelt
from admg2pymc.errors import DataError, option

SAMPLE_ROWS = 200
TOO_LONG = "row {} has more cells than the header; a cell that holds the separator needs quotes"


def find_header(opening: list[list[str]], wanted: set[str], skip_rows: int) -> tuple[int, list[str]]:
    """The number and the cells of the first row, unless a later one looks more like the header."""
    stripped = (respelt(map(str.strip, row), wanted) for row in opening)
    rows = {number: row for number, row in enumerate(stripped, skip_rows + 1) if any(row)}
    if not rows:
        raise DataError("the file holds no table")
    first = min(rows)
    named = [number for number, row in rows.items() if wanted and wanted <= set(row)]
    if named or wanted.intersection(rows[first]):
        header = min(named, default=first)
    else:
        width = Counter(_filled_width(row) for row in rows.values()).most_common(1)[0][0]
        # R leaves the column of row names out of the header.
        needed = width - (width > 2 and are_row_names([row[0] for row in rows.values()][1:]))
        header = next(number for number, row in rows.items() if _filled_width(row) >= needed)
    if header != first:
        raise DataError(
            f"row {first} looks like a title, and row {header} like the header; "
            f"if so, set {option('skip_rows', header - 1)}"
        )
    return first, rows[first]


def _filled_width(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell)


def are_row_names(cells: Iterable[str]) -> bool:
    cells = list(cells)
    return len(set(cells)) == len(cells) > 1


def named_columns(body: pd.DataFrame, header: list[str], quoted: Iterable[bool]) -> RawCells:
    """The columns that have a name, without blank rows."""
    filled = np.column_stack([is_filled(body[column]) for column in body])
    body, filled = body[filled.any(axis=1)], filled[filled.any(axis=1)]
    if body.empty:
        raise DataError("the file has a header and no rows")
    named = [place for place, name in enumerate(header) if not re.fullmatch(r"(Unnamed: [\d.]+)?", name)]
    if (overlong := filled[:, len(header) :].any(axis=1)).any():
        raise DataError(TOO_LONG.format(body.index[overlong.argmax()]))
    frame = body.iloc[:, named].set_axis([header[place] for place in named], axis="columns")
    return RawCells(frame, dict.fromkeys(compress(header, quoted), "quoted"))


def is_filled(column: pd.Series) -> np.ndarray:
    codes, cells = pd.factorize(column)
    return np.array([*(bool(cell.strip()) for cell in cells), False])[codes]
