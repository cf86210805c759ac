"""Turns the text in a file's cells into levels, refusing what could be read in two ways."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from admg2pymc.errors import DataError, InputWarning, listed, option, with_near_matches

# What R, pandas, SQL, Stata, Weka and spreadsheets write for a missing value.
_NA_LIKE = re.compile(
    r"n/?a|n\.a\.|<na>|nan|null|\\N|[.?\u2013\u2014]|--|#(n/a|nv|null!|div/0!|value!|ref!|num!|name\?)", re.I
)
_NA_AMONG_NUMBERS = {"none", "-", "missing"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+|\d+,(?!\d{3}$)\d+)(e[+-]?\d+)?", re.I | re.ASCII)
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,' \u00a0\u202f]\d{3})+")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.I)
_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "0123456789.-"}
_MIN_ROWS_TO_SPOT_STRAYS = 10


@dataclass(frozen=True)
class Choices:
    counts: str | None
    na: str | None
    letter_case: str | None

    def __post_init__(self) -> None:
        for name, allowed in (("na", ("missing", "level")), ("letter_case", ("merge", "keep"))):
            if getattr(self, name) not in (None, *allowed):
                raise DataError(
                    f"{option(name)} must be one of {listed(allowed)}, not {getattr(self, name)!r}"
                )


def tidy(frame: pd.DataFrame, wanted: set[str], choices: Choices) -> pd.DataFrame:
    """The wanted columns, or all of them, with their text read as levels."""
    names = [str(name) for name in frame.columns]
    if absent := [with_near_matches(name, names) for name in sorted(wanted.difference(names))]:
        raise DataError(f"there is no column {', '.join(absent)}; the header starts {listed(names[:8])}")
    frame = frame.set_axis(names, axis="columns")
    _check_total(frame, choices.counts)
    frame = frame.loc[:, [name in wanted or not wanted for name in names]]
    if frame.empty:
        raise DataError("the file holds no table")
    _check_repeated_header(frame)
    frame = pd.concat([_levels(column, choices) for _, column in frame.items()], axis="columns")
    _warn_of_strays(frame.loc[:, frame.columns != choices.counts])
    return frame


def _levels(column: pd.Series, choices: Choices) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.infer_dtype(column) != "string":
        return column
    codes, cells = pd.factorize(column)
    texts = [unicodedata.normalize("NFC", cell.strip()).translate(_FULL_WIDTH) for cell in cells]

    def locate(text: str) -> str:
        row = column.index[(codes == texts.index(text)).argmax()]
        return f"column {column.name!r} has {text!r} in row {row}"

    def is_lone(text: str) -> bool:
        return len(codes) > 2 * len(texts) and (codes == texts.index(text)).sum() == 1

    distinct = list(filter(None, dict.fromkeys(texts)))
    if column.name == choices.counts:
        if grouped := list(filter(_GROUPED_DIGITS.fullmatch, distinct)):
            raise DataError(f"{locate(grouped[0])}; write counts without a thousands or decimal separator")
    elif doubtful := _na_like(distinct):
        if choices.na is None:
            raise DataError(
                f"{locate(doubtful[0])}, which could be a missing value or a level; "
                f"decide with {option('na', 'missing')} or {option('na', 'level')}"
            )
        if choices.na == "missing":
            distinct = [text for text in distinct if text not in doubtful]
    words = [text for text in distinct if not _NUMBER.fullmatch(text)]
    if len(words) == 1 < len(distinct) and choices.na != "level" and is_lone(words[0]):
        warnings.warn(
            f"{locate(words[0])} among numbers, and it is read as a level", InputWarning, stacklevel=5
        )
    level = _numbers(distinct) or _spellings(distinct, str(column.name), choices.letter_case)
    levels = pd.Series([*map(level.get, texts), None], dtype=object).to_numpy()
    return pd.Series(levels[codes], column.index, object, column.name)


def _na_like(texts: list[str]) -> list[str]:
    words = [text for text in texts if not _NUMBER.fullmatch(text) and not _NA_LIKE.fullmatch(text)]
    numeric = any(map(_NUMBER.fullmatch, texts)) and all(word.lower() in _NA_AMONG_NUMBERS for word in words)
    return [*filter(_NA_LIKE.fullmatch, texts), *(words if numeric else [])]


def _numbers(texts: list[str]) -> dict[str, Hashable]:
    """The value of each text, so that 1 and 1.0 are one level; empty unless all are numbers."""
    if not all(map(_NUMBER.fullmatch, texts)):
        return {}
    values = {text: int(text) if text.isdigit() else float(text.replace(",", ".")) for text in texts}
    return {text: int(value) if value % 1 == 0 else value for text, value in values.items()}


def _spellings(texts: list[str], name: str, letter_case: str | None) -> dict[str, Hashable]:
    if letter_case == "keep":
        return {text: text for text in texts}
    first: dict[str, str] = {}
    for text in sorted(texts):
        if first.setdefault(text.casefold(), text) != text and letter_case is None:
            raise DataError(
                f"column {name!r} has the levels {first[text.casefold()]!r} and {text!r}, which differ only "
                f"by letter case; decide with {option('letter_case', 'merge')} or {option('letter_case', 'keep')}"
            )
    return {text: first[text.casefold()] for text in texts}


def _check_total(frame: pd.DataFrame, counts: str | None) -> None:
    """A last row of totals would count every observation twice."""
    if len(frame) < 3 or list(frame.columns).count(counts) != 1:
        return
    weights = pd.to_numeric(frame[counts], errors="coerce")
    labelled = any(_TOTAL.fullmatch(str(cell).strip()) for cell in frame.iloc[-1])
    if labelled and weights.iloc[-1] == weights.iloc[:-1].sum():
        raise DataError(f"row {frame.index[-1]} is the total of the rows above it; delete it")


def _check_repeated_header(frame: pd.DataFrame) -> None:
    if all(map(_NUMBER.fullmatch, frame.columns)) or frame.shape[1] < 2:
        return
    repeats = np.logical_and.reduce([column.isin([name, f"\ufeff{name}"]) for name, column in frame.items()])
    if repeats.any():
        raise DataError(
            f"row {frame.index[repeats.argmax()]} repeats the first row; "
            "the file needs one header, at the top"
        )


def _warn_of_strays(frame: pd.DataFrame) -> None:
    """A second header or a footer would add a level to each column."""
    if len(frame) < _MIN_ROWS_TO_SPOT_STRAYS:
        return
    for place in (0, -1):
        cells = [(column, column.iloc[place]) for _, column in frame.items() if pd.notna(column.iloc[place])]
        if cells and all(isinstance(cell, str) and (column == cell).sum() == 1 for column, cell in cells):
            warnings.warn(
                f"row {frame.index[place]} ({listed(cell for _, cell in cells[:3])}) shares no value "
                "with any other row; if it is a note and no observation, delete it",
                InputWarning,
                stacklevel=4,
            )
