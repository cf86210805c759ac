"""Turns the text in a file's cells into levels, refusing what could be read in two ways."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data.frames import no_column, with_names
from admg2pymc.data.spellings import NA_LIKE, NUMBER, find, na_like, number, plain
from admg2pymc.errors import DataError, InputWarning, listed, option

_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([.,' \u00a0\u202f]\d{3})+")
_PADDED = re.compile(r"[+-]?0\d.*|.*[.,]\d+0")  # as the codes 01 and 250.10 are, and a mere number is not
_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "0123456789.-"}
_MIN_ROWS_TO_SPOT_STRAYS = 10


class RawCells(NamedTuple):
    """A file's table, and the columns that it says are not numbers.

    `"text"` is so by its type, and `"declared"` is a categorical. `"quoted"` is weaker, since programs quote
    numbers too, and spreadsheets store them as text.
    """

    frame: pd.DataFrame
    storage: Mapping[str, str]


@dataclass(frozen=True)
class Choices:
    variables: Collection[str] | None
    counts: str | None
    intervened: str | None
    weights: str | None
    groups: Collection[str]  # the columns of clusters and strata
    na: str | None
    na_values: Collection[str]
    letter_case: str | None
    order: Mapping[str, Sequence[str]]
    ignore: Collection[str]
    encoding: str | None

    def __post_init__(self) -> None:
        for name, allowed in (("na", ("missing", "level")), ("letter_case", ("merge", "keep"))):
            if getattr(self, name) not in (None, *allowed):
                raise DataError(
                    f"{option(name)} must be one of {listed(allowed)}, not {getattr(self, name)!r}"
                )

    @cached_property
    def roles(self) -> set[str]:
        return set(filter(None, [self.counts, self.intervened, self.weights, *self.groups]))

    @cached_property
    def wanted(self) -> set[str]:
        """The columns to read; none stands for all."""
        return set() if self.variables is None else {*self.variables, *self.roles}

    @cached_property
    def codes(self) -> list[float]:
        """The missing codes that are numbers."""
        return [number(text) for text in self.na_values if NUMBER.fullmatch(text)]

    def is_variable(self, name: str) -> bool:
        return name not in {*self.roles, *self.ignore} and (self.variables is None or name in self.variables)

    def without_codes(self, column: pd.Series) -> pd.Series:
        if not self.codes or column.dtype.kind not in "iuf" or not (coded := column.isin(self.codes)).any():
            return column
        return column.convert_dtypes().mask(coded)


def tidy(cells: RawCells, choices: Choices) -> pd.DataFrame:
    """The table with the text of its wanted columns read as levels. The others stay, as they were written."""
    frame = with_names(cells.frame, [*choices.wanted, *choices.roles, *choices.order, *choices.ignore])
    names = list(frame.columns)
    if absent := sorted({*choices.wanted, *choices.roles, *choices.order, *choices.ignore}.difference(names)):
        message = no_column(absent, names, [name for name in absent if name in (choices.variables or ())])
        raise DataError(f"{message}. The header starts {listed(names[:8])}")
    if needed := sorted({*choices.wanted, *choices.roles}.intersection(choices.ignore)):
        raise DataError(f"{listed(needed)} is in use, so {option('ignore')} cannot leave it out")
    used = [place for place, name in enumerate(names) if name in choices.roles or choices.is_variable(name)]
    if not used or frame.empty:
        raise DataError("the file holds no table")
    _check_repeated_header(frame.iloc[:, used])
    for place in used:
        storage = cells.storage.get(cells.frame.columns[place], "")
        column = _read(frame.iloc[:, place], storage, choices, names)
        order = choices.order.get(names[place])
        frame.isetitem(place, column if order is None else _in_order(column, order))
    _warn_of_strays(frame.iloc[:, [place for place in used if names[place] not in choices.roles]])
    return frame.drop(columns=list(choices.ignore))


def _in_order(column: pd.Series, order: Sequence[str]) -> pd.Series:
    """A level that is listed and that no row has is declared, as in a categorical."""
    labels = column.dropna().drop_duplicates().tolist()
    numeric = not any(isinstance(label, str) for label in labels)
    unseen = [number(text) if numeric and NUMBER.fullmatch(text) else text for text in order]
    places = [find(text, labels) for text in order]
    levels = [new if place is None else labels[place] for new, place in zip(unseen, places, strict=True)]
    if len(set(levels)) < len(levels):
        raise DataError(f"{option('order')} lists a level of {column.name!r} twice")
    if unlisted := [label for label in labels if label not in levels]:
        raise DataError(
            f"{option('order')} must list every level of {column.name!r}, and lacks {listed(unlisted[:20])}"
        )
    return column.astype(object).astype(pd.CategoricalDtype(levels, ordered=True))


def _read(column: pd.Series, storage: str, choices: Choices, names: list[str]) -> pd.Series:
    is_text = isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.infer_dtype(column) == "string"
    if not is_text:
        return column if column.name in choices.roles else choices.without_codes(column)
    if column.name == choices.weights:
        return _weights(column)
    text = _Text(column)
    if column.name == choices.intervened:
        # R writes NA where a row has no entry.
        return text.mapped(lambda cell: None if cell not in names and NA_LIKE.fullmatch(cell) else cell)
    if column.name == choices.counts:
        if grouped := list(filter(_GROUPED_DIGITS.fullmatch, text.distinct)):
            raise DataError(
                f"{text.locate(grouped[0])}; write counts without a thousands or decimal separator"
            )
        return text.mapped(lambda cell: number(cell) if NUMBER.fullmatch(cell) else cell)
    if column.name in choices.groups:
        choices = replace(choices, na_values=())  # village 99 is a village
    level = _levels(text, storage, choices)
    return text.mapped(level.get, choices.codes)


class _Text:
    """A column's distinct cells, so that no rule runs once a row."""

    def __init__(self, column: pd.Series) -> None:
        self.column, self.is_categorical = column, isinstance(column.dtype, pd.CategoricalDtype)
        self.codes, cells = (
            (column.cat.codes.to_numpy(), column.cat.categories)
            if self.is_categorical
            else pd.factorize(column)
        )
        self.cells = [
            unicodedata.normalize("NFC", cell.strip()).translate(_FULL_WIDTH)
            if isinstance(cell, str)
            else cell
            for cell in cells.tolist()
        ]
        self.distinct = [cell for cell in dict.fromkeys(self.cells) if isinstance(cell, str) and cell]

    def rows(self, cell: str) -> np.ndarray:
        return self.codes == self.cells.index(cell)

    def locate(self, cell: str) -> str:
        rows = self.rows(cell)
        where = f"in row {self.column.index[rows.argmax()]}" if rows.any() else "among its levels"
        return f"column {self.column.name!r} has {cell!r} {where}"

    def mapped(self, level: Callable[[str], Hashable], missing: Collection[float] = ()) -> pd.Series:
        """The column with each text replaced by its level, and None for what is empty or `missing`."""
        levels = [(level(cell) if cell else None) if isinstance(cell, str) else cell for cell in self.cells]
        levels = [None if each in missing else each for each in levels]
        values = pd.Series([*levels, None], dtype=object).to_numpy()[self.codes]
        if self.is_categorical:
            categories = [each for each in dict.fromkeys(levels) if each is not None]
            values = pd.Categorical(values, categories, self.column.cat.ordered)
        return pd.Series(values, self.column.index, values.dtype, self.column.name)


def _weights(column: pd.Series) -> pd.Series:
    """Weights often have three decimals, so the whole column decides whether 1,250 has a decimal comma."""
    texts = column.astype(str).str.strip()
    if (commas := texts.str.contains(",", regex=False, na=False)).any():
        could_group = texts[commas].str.fullmatch(r"[1-9]\d{0,2},\d{3}").all() and not commas.all()
        if could_group or texts.str.contains(".", regex=False, na=False).any():
            raise DataError(
                f"column {column.name!r} has {texts[commas].iloc[0]!r} in row {commas.idxmax()}, whose comma could "
                "mark decimals or thousands; write weights with a decimal point and no thousands separator"
            )
    values = pd.to_numeric(texts.str.replace(",", ".", regex=False), errors="coerce")
    return values if values.notna().all() else values.astype(object).fillna(column.astype(object))


def _levels(text: _Text, storage: str, choices: Choices) -> dict[str, Hashable]:
    """The level of each text that is not missing."""

    def doubt(problem: str, name: str, *answers: str) -> None:
        message = f"{problem}; decide with {' or '.join(option(name, answer) for answer in answers)}"
        if storage != "declared":
            raise DataError(message)
        _warn(message)

    texts = [cell for cell in text.distinct if cell not in choices.na_values]
    if doubtful := na_like(texts):
        if choices.na is None:
            doubt(
                f"{text.locate(doubtful[0])}, which could be a missing value or a level",
                "na",
                "missing",
                "level",
            )
        if choices.na == "missing":
            texts = [cell for cell in texts if cell not in doubtful]
    words = [cell for cell in texts if not NUMBER.fullmatch(cell)]
    if not words and storage in ("", "quoted"):
        return _numerals(texts, str(text.column.name), quoted=bool(storage))
    is_lone = len(words) == 1 < len(texts) < len(text.codes) / 2 and text.rows(words[0]).sum() == 1
    if is_lone and choices.na != "level":
        _warn(f"{text.locate(words[0])} among numbers, and it is read as a level")

    first: dict[str, str] = {}
    spelling: dict[str, str] = {}
    level: dict[str, Hashable] = {}
    for cell in sorted(texts):
        twin = first.setdefault(plain(cell).casefold(), cell)
        if plain(twin) != plain(cell) and choices.letter_case is None:
            problem = f"column {text.column.name!r} has the levels {twin!r} and {cell!r}"
            doubt(f"{problem}, which differ only by letter case", "letter_case", "merge", "keep")
        level[cell] = twin if choices.letter_case == "merge" else spelling.setdefault(plain(cell), cell)
    return level


def _numerals(texts: list[str], name: str, quoted: bool) -> dict[str, Hashable]:
    """Numbers, so that 1 and 1.0 are one level. In quotes they are codes, if numbers would lose anything."""
    values = {text: number(text) for text in texts}
    first: dict[float, str] = {}
    twins = [(first[value], text) for text, value in values.items() if first.setdefault(value, text) != text]
    are_codes = quoted and (bool(twins) or any(map(_PADDED.fullmatch, texts)))
    for pair in twins:
        if any(map(_PADDED.fullmatch, pair)) != are_codes:
            reading = (
                "two levels, since they are stored as text"
                if are_codes
                else "one number; if they are different codes, store or quote the column as text"
            )
            _warn(f"column {name!r} has {pair[0]!r} and {pair[1]!r}, which are read as {reading}")
            break
    return {text: text if are_codes else values[text] for text in texts}


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def _check_repeated_header(frame: pd.DataFrame) -> None:
    if all(map(NUMBER.fullmatch, frame.columns)) or frame.shape[1] < 2:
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
