"""Finds the table in delimited text or a workbook. Cells stay text, and rows keep the file's numbers."""

from __future__ import annotations

import csv
import io
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from admg2pymc.data.readers.cells import Cells
from admg2pymc.data.spellings import NUMBER
from admg2pymc.errors import DataError, InputWarning, listed, option

_SEPARATORS = (",", ";", "\t", "|", " ")
_SAMPLE_ROWS = 200
_AS_WRITTEN = {"dtype": object, "na_filter": False, "skipinitialspace": True, "skip_blank_lines": False}
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_MASK = "\0"  # stands for a quoted cell; no file that is read holds it
_TOO_LONG = "row {} has more cells than the header; a cell that holds the separator needs quotes"
_STRAY_QUOTE = "row {} has a quote that joins it to the rows below; if it is a stray, delete it"

Rows = dict[int, list[str]]  # the first rows that are not blank, by their number


def read_delimited(
    path: str | os.PathLike[str], wanted: set[str], sep: str | None, encoding: str | None, skip_rows: int
) -> Cells:
    if sep is not None and len(sep) != 1:
        raise DataError(f"the separator must be one character, not {sep!r}")
    text = "".join(_text(path, encoding).split("\n", skip_rows)[skip_rows:])
    opening = "\n".join(text.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS])
    samples = {each: _sample(_split(opening, each), skip_rows) for each in ([sep] if sep else _SEPARATORS)}
    sep = max(samples, key=lambda each: _fit(samples[each], wanted, each))
    header_row = _header_row(samples[sep], wanted)
    width = max(map(len, _split(opening, sep)))
    try:
        grid = pd.read_csv(io.BytesIO(text.encode()), sep=sep, names=range(width), **_AS_WRITTEN)
    except pd.errors.ParserError:
        _check_rows(text, sep, width, skip_rows)
        raise
    if len(grid) < text.count("\n") + (not text.endswith("\n")):  # a cell spans lines
        _check_rows(text, sep, width, skip_rows)
    grid.index += skip_rows + 1
    masked = pd.DataFrame(_split(_QUOTED.sub(_MASK, opening), sep)[header_row - skip_rows :]).fillna("")
    bare_numbers = masked.map(lambda cell: bool(NUMBER.fullmatch(cell.strip())))
    quoted = masked.map(lambda cell: _MASK in cell).any() & ~bare_numbers.any()
    return _named(grid.loc[header_row + 1 :], samples[sep][header_row], quoted)


def read_workbook(path: str | os.PathLike[str], wanted: set[str], sheet: str | None, skip_rows: int) -> Cells:
    with pd.ExcelFile(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(f"there is no sheet {sheet!r}, only {listed(book.sheet_names)}")
        grids = pd.read_excel(book, sheet and [sheet], header=None, dtype=object, na_filter=False)
    filled = [name for name, grid in grids.items() if grid.size]
    if len(filled) > 1:
        raise DataError(
            f"the workbook has the sheets {listed(filled)}; choose one with {option('sheet', filled[0])}"
        )
    stored = grids[filled[0]] if filled else pd.DataFrame()
    stored.index += 1
    grid = stored.map(
        lambda cell: "#N/A" if pd.isna(cell) else str(cell)
    )  # pandas gives an error cell as NaN
    sample = _sample(grid.iloc[skip_rows : skip_rows + _SAMPLE_ROWS].to_numpy().tolist(), skip_rows)
    header_row = _header_row(sample, wanted)
    is_text = stored.loc[header_row + 1 :].map(lambda cell: isinstance(cell, str) or pd.isna(cell)).all()
    return _named(grid.loc[header_row + 1 :], sample[header_row], is_text)


def _text(path: str | os.PathLike[str], encoding: str | None) -> str:
    advice = f"name its encoding, such as {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}"
    try:
        text = Path(path).read_text(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError as error:
        raise DataError(f"{error}; {advice}") from None
    except UnicodeError:
        raise DataError(f"the file is not {encoding or 'UTF-8'} text; {advice}") from None
    if "\0" in text:  # pandas would cut each cell short there
        raise DataError(f"the file holds NUL characters; {advice}")
    return text


def _split(text: str, sep: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True))


def _check_rows(text: str, sep: str, width: int, skip_rows: int) -> None:
    """Find the row that is too long, or whose quote takes in the rows below it, which pandas lets pass."""
    lines = text.split("\n")
    reader, start, number = csv.reader(lines, delimiter=sep, skipinitialspace=True), 0, skip_rows
    # Quotes that take in a line end belong at the two ends of a cell.
    cell = rf'(?: *{_QUOTED.pattern}(?: *(?=$|{re.escape(sep)}))|(?! *")[^{re.escape(sep)}\n]*)'
    well_formed, suspects = re.compile(rf"(?>{cell})(?:{re.escape(sep)}(?>{cell}))*"), []
    try:
        for number, row in enumerate(reader, skip_rows + 1):
            spanned, start = lines[start : reader.line_num], reader.line_num
            if len(spanned) > 1 and not well_formed.fullmatch("\n".join(spanned)):
                raise DataError(_STRAY_QUOTE.format(number))
            if len(row) > width:
                raise DataError(_TOO_LONG.format(number))
            if len(spanned) > 1 and all(line.count(sep) == width - 1 for line in spanned):
                suspects.append(number)  # each line would do for a row
    except csv.Error:  # a cell past the module's limit
        raise DataError(_STRAY_QUOTE.format(number + 1)) from None
    if suspects:
        warnings.warn(_STRAY_QUOTE.format(suspects[0]), InputWarning, stacklevel=2)


def _sample(rows: Iterable[list[str]], skip_rows: int) -> Rows:
    stripped = ([cell.strip() for cell in row] for row in rows)
    return {number: row for number, row in enumerate(stripped, skip_rows + 1) if any(row)}


def _fit(rows: Rows, wanted: set[str], sep: str) -> tuple[object, ...]:
    """How well a separator explains the rows. Spaces are common in names, so they are the last resort."""
    if not rows:
        return ()
    widths = [len(row) for row in rows.values()]
    width, agreeing = Counter(widths).most_common(1)[0]
    names_found = max(len(wanted.intersection(row)) for row in rows.values())
    splits = width > 1 and (sep != " " or (widths[0] > 1 and agreeing >= len(widths) - 1))
    return names_found, splits, sep != " ", agreeing, widths[0] == width, width


def _header_row(rows: Rows, wanted: set[str]) -> int:
    """The first row, unless a later one looks more like the header."""
    if not rows:
        raise DataError("the file holds no table")
    first = min(rows)
    named = [number for number, row in rows.items() if wanted and wanted <= set(row)]
    if named or wanted.intersection(rows[first]):
        header = min(named, default=first)
    else:
        width = Counter(_filled_width(row) for row in rows.values()).most_common(1)[0][0]
        # R leaves the column of row names out of the header.
        needed = width - (width > 2 and _are_row_names([row[0] for row in rows.values()][1:]))
        header = next(number for number, row in rows.items() if _filled_width(row) >= needed)
    if header != first:
        raise DataError(
            f"row {first} looks like a title, and row {header} like the header; "
            f"if so, set {option('skip_rows', header - 1)}"
        )
    return first


def _filled_width(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell)


def _are_row_names(cells: Iterable[str]) -> bool:
    cells = list(cells)
    return len(set(cells)) == len(cells) > 1


def _named(body: pd.DataFrame, header: list[str], quoted: pd.Series) -> Cells:
    """The columns that have a name, without blank rows."""
    filled = np.column_stack([_is_filled(body[column]) for column in body])
    body, filled = body[filled.any(axis=1)], filled[filled.any(axis=1)]
    if body.empty:
        raise DataError("the file has a header and no rows")
    if filled[:, len(header) :].any(axis=1).mean() > 0.5 and _are_row_names(body.iloc[:, 0]):
        header = ["", *header]
    named = [place for place, name in enumerate(header) if not re.fullmatch(r"(Unnamed: [\d.]+)?", name)]
    if (overlong := filled[:, len(header) :].any(axis=1)).any():
        raise DataError(_TOO_LONG.format(body.index[overlong.argmax()]))
    frame = body.iloc[:, named].set_axis([header[place] for place in named], axis="columns")
    return Cells(frame, {header[place]: "quoted" for place in named if quoted.get(place)})


def _is_filled(column: pd.Series) -> np.ndarray:
    codes, cells = pd.factorize(column)
    return np.array([*(bool(cell.strip()) for cell in cells), False])[codes]
