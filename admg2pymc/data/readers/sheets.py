"""Finds the table in delimited text or a workbook. Cells stay text, and rows keep the file's numbers."""

from __future__ import annotations

import csv
import io
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import compress, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from clevercsv import Detector

from admg2pymc.data.readers.cells import Cells
from admg2pymc.data.spellings import NUMBER
from admg2pymc.errors import DataError, InputWarning, listed, option

_SEPARATORS = set(",;\t|")  # and a space, which is common in names too
_ONE_COLUMN = "\x1f"  # a separator that splits nothing
_SAMPLE_ROWS = 200
_AS_WRITTEN = {"dtype": object, "na_filter": False, "skipinitialspace": True, "skip_blank_lines": False}
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_MASK = "\0"  # stands for a quoted cell; no file that is read holds it
_TOO_LONG = "row {} has more cells than the header; a cell that holds the separator needs quotes"
_STRAY_QUOTE = "row {} has a quote that joins it to the rows below; if it is a stray, delete it"


def read_delimited(
    path: str | os.PathLike[str], wanted: set[str], sep: str | None, encoding: str | None, skip_rows: int
) -> Cells:
    if sep is not None and len(sep) != 1:
        raise DataError(f"the separator must be one character, not {sep!r}")
    text = "".join(_text(path, encoding).split("\n", skip_rows)[skip_rows:])
    opening = "\n".join(text.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS])
    masked = _QUOTED.sub(_MASK, opening)
    sep = sep or _separator(masked, wanted)
    rows = _split(opening, sep)
    header_row, header = _header(rows, wanted, skip_rows)
    width = max(map(len, rows))
    try:
        grid = pd.read_csv(io.BytesIO(text.encode()), sep=sep, names=range(width), **_AS_WRITTEN)
    except pd.errors.ParserError:
        _check_rows(text, sep, width, skip_rows)
        raise
    if len(grid) < text.count("\n") + (not text.endswith("\n")):  # a cell spans lines
        _check_rows(text, sep, width, skip_rows)
    grid.index += skip_rows + 1
    columns = zip_longest(*_split(masked, sep)[header_row - skip_rows :], fillvalue="")
    quoted = [_MASK in "".join(cells) and not any(map(NUMBER.fullmatch, cells)) for cells in columns]
    return _named(grid.loc[header_row + 1 :], header, quoted)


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
    # pandas gives a date with a time of day, and an error cell as NaN.
    grid = stored.map(lambda cell: str(cell).removesuffix(" 00:00:00")).mask(stored.isna(), "#N/A")
    header_row, header = _header(grid.iloc[skip_rows:][:_SAMPLE_ROWS].to_numpy().tolist(), wanted, skip_rows)
    is_text = stored.loc[header_row + 1 :].map(lambda cell: isinstance(cell, str) or pd.isna(cell)).all()
    return _named(grid.loc[header_row + 1 :], header, is_text)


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


def _separator(masked: str, wanted: set[str]) -> str:
    """CleverCSV's choice among the separators that the header shares with the next row, if there are any."""
    lines = [re.sub(" +", " ", line.lstrip(" ")) for line in masked.split("\n") if line.strip()] or [""]
    header = set() if lines[0].strip() in wanted else set(lines[0].strip(" "))
    shared = header.intersection(*lines[1:2])
    candidates = sorted(shared & _SEPARATORS or _SEPARATORS | shared & {" "})
    dialect = Detector().detect(re.sub("['\"\0]", "q", "\n".join(map(str.rstrip, lines))), candidates)
    sep = (dialect and dialect.delimiter) or min(_SEPARATORS.intersection(lines[0]), default=",")
    only_below = sep not in lines[0].strip() and 2 * sum(sep in line for line in lines) > len(lines)
    return sep if sep in header or only_below else _ONE_COLUMN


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


def _header(opening: list[list[str]], wanted: set[str], skip_rows: int) -> tuple[int, list[str]]:
    """The number and the cells of the first row, unless a later one looks more like the header."""
    stripped = ([cell.strip() for cell in row] for row in opening)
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
        needed = width - (width > 2 and _are_row_names([row[0] for row in rows.values()][1:]))
        header = next(number for number, row in rows.items() if _filled_width(row) >= needed)
    if header != first:
        raise DataError(
            f"row {first} looks like a title, and row {header} like the header; "
            f"if so, set {option('skip_rows', header - 1)}"
        )
    return first, rows[first]


def _filled_width(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell)


def _are_row_names(cells: Iterable[str]) -> bool:
    cells = list(cells)
    return len(set(cells)) == len(cells) > 1


def _named(body: pd.DataFrame, header: list[str], quoted: Iterable[bool]) -> Cells:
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
    return Cells(frame, dict.fromkeys(compress(header, quoted), "quoted"))


def _is_filled(column: pd.Series) -> np.ndarray:
    codes, cells = pd.factorize(column)
    return np.array([*(bool(cell.strip()) for cell in cells), False])[codes]
