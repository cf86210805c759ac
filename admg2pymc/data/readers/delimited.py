"""Reads delimited text, refusing the rows that pandas would misread in silence."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Sequence
from itertools import zip_longest

import pandas as pd
from clevercsv import Detector
from pandas.io.common import get_handle

from admg2pymc.data.readers.cells import RawCells
from admg2pymc.data.readers.grids import (
    SAMPLE_ROWS,
    TOO_LONG,
    are_row_names,
    find_header,
    is_filled,
    named_columns,
)
from admg2pymc.data.spellings import NUMBER, number, respelt
from admg2pymc.errors import DataError, InputWarning, option

_SEPARATORS = set(",;\t|")  # and a space, which is common in names too
_ONE_COLUMN = "\x1f"  # a separator that splits nothing
_AS_WRITTEN = {"dtype": object, "na_filter": False, "skipinitialspace": True, "skip_blank_lines": False}
_MIN_ROWS_TO_SPOT_A_CUT = 10
_LONGEST_CELL = 200  # that CleverCSV is shown
_MASK = "\0"  # stands for a quoted cell; no file that is read holds it
_STRAY_QUOTE = "row {} has a quote that joins it to the rows below; if it is a stray, delete it"


def read_delimited(
    path: str | os.PathLike[str], wanted: set[str], sep: str | None, encoding: str | None, skip_rows: int
) -> RawCells:
    if sep is not None and len(sep) != 1:
        raise DataError(f"the separator must be one character, not {sep!r}")
    text = _with_doubled_quotes("".join(_text(path, encoding).split("\n", skip_rows)[skip_rows:]))
    opening = "\n".join(text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS])
    sep = sep or _separator(_quoted_cell().sub(_MASK, opening), wanted)
    outline = _outline(opening, sep)
    width = max(map(len, outline))
    try:
        grid = pd.read_csv(io.BytesIO(text.encode()), sep=sep, names=range(width), **_AS_WRITTEN)
    except pd.errors.ParserError:
        _check_rows(text, sep, width, skip_rows)
        raise
    if len(grid) < text.count("\n") + (not text.endswith("\n")):  # a cell spans lines
        _check_rows(text, sep, width, skip_rows)
    grid.index += skip_rows + 1
    rows = [
        row[: len(cells)] for row, cells in zip(grid[:SAMPLE_ROWS].to_numpy().tolist(), outline, strict=False)
    ]
    header_row, header = find_header(rows, wanted, skip_rows)
    body, below = grid.loc[header_row + 1 :], outline[header_row - skip_rows :]
    if _has_row_names(body, below, len(header), sep):
        header = ["", *header]
    columns = zip_longest(*below, fillvalue="")
    quoted = [_MASK in "".join(cells) and not any(map(NUMBER.fullmatch, cells)) for cells in columns]
    cells = named_columns(body, header, quoted)
    if not text.endswith("\n"):
        _check_last_cell(cells.frame, wanted)
    return cells


def _text(path: str | os.PathLike[str], encoding: str | None) -> str:
    advice = f"name its encoding, such as {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}"
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as file:
            text = io.TextIOWrapper(io.BytesIO(file.handle.read()), encoding or "utf-8").read()
    except LookupError as error:
        raise DataError(f"{error}; {advice}") from None
    except UnicodeError:
        raise DataError(f"the file is not {encoding or 'UTF-8'} text; {advice}") from None
    if "\0" in text:  # pandas would cut each cell short there
        raise DataError(f"the file holds NUL characters; {advice}")
    return text.removeprefix("\ufeff")


def _quoted_cell(separators: str = ",;\t|") -> re.Pattern[str]:
    edge = re.escape(separators)
    return re.compile(rf'(?<![^{edge} \n])"(?:[^"]++|"")*+"(?![^{edge} \n])')


def _with_doubled_quotes(text: str) -> str:
    """R and MySQL write a quote in a cell as \\", which is so read if that leaves fewer quotes unaccounted for."""
    if '\\"' not in text:
        return text
    doubled = re.sub(r'(\\\\)|\\"', lambda escape: escape[1] or '""', text)
    return min(text, doubled, key=lambda reading: _quoted_cell().sub("", reading).count('"'))


def _separator(masked: str, wanted: set[str]) -> str:
    """CleverCSV's choice among the separators that the header shares with the next row, if there are any."""
    lines = [re.sub(" +", " ", line.lstrip(" ")) for line in masked.split("\n") if line.strip()] or [""]
    header = set() if lines[0].strip() in wanted else set(lines[0].strip(" "))
    shared = header.intersection(*lines[1:2])
    candidates = sorted(shared & _SEPARATORS or _SEPARATORS | shared & {" "})
    sample = re.sub(rf"['\"\0]|[^,;\t|\n]{{{_LONGEST_CELL},}}", "q", "\n".join(map(str.rstrip, lines)))
    dialect = Detector().detect(sample, candidates)
    sep = (dialect and dialect.delimiter) or min(_SEPARATORS.intersection(lines[0]), default=",")
    only_below = sep not in lines[0].strip() and 2 * sum(sep in line for line in lines) > len(lines)
    return sep if sep in header or only_below else _ONE_COLUMN


def _outline(text: str, sep: str) -> list[list[str]]:
    """The cells of each row, with a mask for each that is quoted."""
    edge = re.escape(sep)
    # Only at the start of a cell does a quote open one.
    masked = re.sub(rf'(?<![^{edge}\n]) *+"(?:[^"]++|"")*+"(?= *(?:{edge}|$))', _MASK, text, flags=re.M)
    return [
        re.split(" +", line.lstrip(" ")) if sep == " " else line.split(sep) for line in masked.split("\n")
    ]


def _check_rows(text: str, sep: str, width: int, skip_rows: int) -> None:
    """Find the row that is too long, or whose quote takes in the rows below it, which pandas lets pass."""
    for place, row in enumerate(_outline(text, sep), skip_rows + 1):
        if any(cell.lstrip(" ").startswith('"') and cell.count('"') % 2 for cell in row):
            raise DataError(_STRAY_QUOTE.format(place))
        if len(row) > width:
            raise DataError(TOO_LONG.format(place))
    joined = 0  # line ends within cells
    for cell in (cell for cell in _quoted_cell(sep).finditer(text) if "\n" in cell[0]):
        start = text.rfind("\n", 0, cell.start()) + 1
        lines = text[start : text.find("\n", cell.end()) % (len(text) + 1)].split("\n")
        if all(line.count(sep) == width - 1 for line in lines):  # each line would do for a row
            place = skip_rows + 1 + text.count("\n", 0, start) - joined
            warnings.warn(_STRAY_QUOTE.format(place), InputWarning, stacklevel=2)
            return
        joined += cell[0].count("\n")


def _has_row_names(body: pd.DataFrame, outline: list[list[str]], named: int, sep: str) -> bool:
    """R gives each row a name, and the header no cell above it. A stray comma in each row looks the same."""
    rows = [row for row in outline[:-1] if "".join(row).strip()]  # the last may have been cut short
    names = body.iloc[:, 0][is_filled(body.iloc[:, 0])]
    if not rows or any(len(row) != named + 1 for row in rows) or not are_row_names(names):
        return False
    if not is_filled(body.iloc[:, named]).any():  # a separator ends each row
        return False
    unquoted = [",".join(row[1:]) for row in rows if row[0] != _MASK]
    if sep == "," and unquoted and all(re.search(r"\d,\d|, ", row) for row in unquoted):
        raise DataError(
            f"{TOO_LONG.format(names.index[0])}. If instead each row starts with its name, "
            "start the header with a comma"
        )
    return True


def _check_last_cell(frame: pd.DataFrame, wanted: set[str]) -> None:
    """A file that was cut off ends with no line end, in the start of a level."""
    filled = [name for name, cell in frame.iloc[-1].items() if isinstance(cell, str) and cell.strip()]
    if (
        not filled
        or len(frame) < _MIN_ROWS_TO_SPOT_A_CUT
        or (wanted and filled[-1] not in respelt(wanted, filled))
    ):
        return
    column = frame.loc[:, [filled[-1]]].iloc[:, -1].str.strip()
    last, others = column.iloc[-1], column.iloc[:-1].value_counts()
    whole = [level for level, rows in others.items() if level.startswith(last) and rows > 1]
    if whole and last not in others and 2 * len(others) < len(frame) and not _same_number(last, whole):
        raise DataError(
            f"row {frame.index[-1]} has no line end and stops at {last!r}, the start of {whole[0]!r}, so the file "
            "looks cut off; if it is whole, add the line end"
        )


def _same_number(text: str, others: Sequence[str]) -> bool:
    return bool(NUMBER.fullmatch(text)) and number(text) in map(number, filter(NUMBER.fullmatch, others))
