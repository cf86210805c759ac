"""One column of a DataFrame as levels and codes, and whether it is discrete."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data.order import arranged
from admg2pymc.data.spellings import NUMBER, number
from admg2pymc.data.table import CHUNK_ROWS
from admg2pymc.errors import AT_SHELL, DataError

MAX_LEVELS = 1000
MAX_UNDECLARED_LEVELS = 100
MAX_FRACTIONAL_LEVELS = 12
_MIN_FRACTIONAL_LEVELS = 3
_MIN_ID_LEVELS = 8


class Column(NamedTuple):
    labels: tuple[Hashable, ...]
    codes: np.ndarray  # -1 where missing
    declared: bool
    ordered: bool = False  # by declaration

    def keep(self, rows: np.ndarray) -> Column:
        """Some rows, without the undeclared levels that only the others had."""
        column = self._replace(codes=self.codes[rows])
        if self.declared:
            return column
        return column.relabel([self.labels[code] for code in np.unique(column.codes) if code >= 0])

    def in_order(self) -> Column:
        """With its levels from the lowest to the highest, or else `Unordered`."""
        labels = self.labels if self.ordered else arranged(self.labels)
        return (self if labels == self.labels else self.relabel(labels))._replace(labels=labels)

    def relabel(self, labels: Sequence[Hashable]) -> Column:
        """With these levels in this order. Rows of any other become missing."""
        place = {label: position for position, label in enumerate(labels)}
        places = np.array([*(place.get(label, -1) for label in self.labels), -1], self.codes.dtype)
        return self._replace(labels=tuple(labels), codes=places[self.codes])


def is_missing(label: Hashable) -> bool:
    """Arrow's and pandas's nullable columns can hold a NaN that they do not count as missing."""
    return pd.isna(label) is True or bool(label != label)


def encode(column: pd.Series, name: str) -> Column | str:
    """A column's levels and codes or, if it has too many levels, words that say so."""
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "ordered"):
        column = column.array.__arrow_array__().to_pandas()  # an Arrow dictionary, as a categorical
    if isinstance(column.dtype, pd.CategoricalDtype):
        if len(column.cat.categories) > MAX_LEVELS:
            return f"declares more than {MAX_LEVELS} levels"
        categories = tuple(column.cat.categories.tolist())
        declared = Column(categories, column.cat.codes.to_numpy(), True, bool(column.cat.ordered))
        levels = [label for label in declared.labels if not is_missing(label)]
        return declared if len(levels) == len(declared.labels) else declared.relabel(levels)

    position: dict[Hashable, int] = {}
    codes = np.empty(len(column), np.int8)
    for start in range(0, len(column), CHUNK_ROWS):
        try:
            chunk, labels = pd.factorize(column.iloc[start : start + CHUNK_ROWS])
            places = [
                -1 if is_missing(label) else position.setdefault(label, len(position))
                for label in labels[: 2 * MAX_UNDECLARED_LEVELS].tolist()
            ]
        except (TypeError, NotImplementedError) as error:
            raise DataError(f"column {name!r} holds values that cannot be levels: {error}") from error
        if len(position) > MAX_UNDECLARED_LEVELS or len(labels) > len(places):
            return f"has more than {MAX_UNDECLARED_LEVELS} distinct values"
        codes[start : start + CHUNK_ROWS] = np.array([*places, -1], np.int8)[chunk]
    return Column(tuple(position), codes, False).relabel(sorted(position, key=level_order))


def loose_codes(column: pd.Series) -> np.ndarray:
    """Numbers the values of a column that need not be a variable, with -1 where it is missing or blank."""
    try:
        codes, labels = pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists, arrays and their like
        return pd.factorize(np.array(list(map(repr, column)), object))[0]
    if column.dtype.kind in "biufmM":
        return codes
    blank = [
        place for place, label in enumerate(labels.tolist()) if isinstance(label, str) and not label.strip()
    ]
    return np.where(np.isin(codes, blank), -1, codes)


def loose_numbers(column: pd.Series) -> np.ndarray:
    """What a column seems to hold, for a check and never for a result: numbers, with NaN for all else."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = loose_numbers(pd.Series(column.cat.categories, dtype=object))
        return np.append(levels, np.nan)[column.cat.codes]
    if column.dtype.kind in "mM":
        return -column.rank().to_numpy(float, na_value=np.nan)  # below 0, so that no date passes for a count
    if column.dtype.kind not in "biuf":
        texts = pd.Series(list(map(str, column)), dtype=object).str.replace(",", ".").str.removesuffix("%")
        column = pd.to_numeric(texts, errors="coerce")
    return column.to_numpy(float, na_value=np.nan)


def level_order(label: Hashable) -> tuple[bool, object, str]:
    """The sort key of undeclared levels: numbers and numerals by value, then the rest as text."""
    if isinstance(label, Real | Decimal):
        return False, label, ""
    text = str(label)
    return (False, number(text), text) if NUMBER.fullmatch(text) else (True, 0, text)


def check_discrete(columns: Mapping[str, Column | str], n: int) -> None:
    """Refuse, all at once, the columns that look continuous or like an ID."""
    faults = [f"{name!r} {fault}" for name, column in columns.items() if (fault := _fault(column, n))]
    if faults:
        how = "in a categorical Parquet column" if AT_SHELL.get() else "with astype('category')"
        raise DataError(
            f"column {', '.join(faults)}, so {'each' if faults[1:] else 'it'} looks continuous or like an ID; "
            f"bin it, leave it out, or declare up to {MAX_LEVELS} real levels {how}"
        )


def _fault(column: Column | str, n: int) -> str:
    if isinstance(column, str):
        return column
    if column.declared:
        return ""
    size = len(column.labels)
    fractional = any(
        isinstance(label, float | np.floating | Decimal) and not float(label).is_integer()
        for label in column.labels
    )
    mostly_distinct = size > n / 2 and size >= (_MIN_FRACTIONAL_LEVELS if fractional else _MIN_ID_LEVELS)
    if mostly_distinct or (fractional and size > MAX_FRACTIONAL_LEVELS):
        return f"has {size} distinct values in {n} observations"
    return ""
