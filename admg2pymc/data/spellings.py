"""The ways in which one level, a number or a missing value gets written."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Collection, Hashable, Iterable, Sequence
from decimal import Decimal
from numbers import Number, Real

import numpy as np

from admg2pymc.errors import InputWarning

# A comma before three digits could group thousands, unless a zero leads.
NUMBER = re.compile(r"[+-]?(\d++\.?\d*|\.\d+|0,\d+|\d+,(?!\d{3}$)\d+)(e[+-]?\d+)?", re.I | re.ASCII)
# What R, pandas, SQL, Stata, Weka, Tetrad and spreadsheets write for a missing value.
NA_LIKE = re.compile(
    r"n/?a|n\.a\.|<na>|nan|null|\\N|[.?*\u2013\u2014]|--|#(n/a|nv|null!|div/0!|value!|ref!|num!|name\?)", re.I
)
_NA_AMONG_NUMBERS = {"none", "-", "missing"}
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def number(text: str) -> float:
    """The value of a text that `NUMBER` matches; an int if it is whole."""
    value = int(text) if text.isdigit() and len(text) < 100 else float(text.replace(",", "."))
    return int(value) if value % 1 == 0 else value


def plain(text: str) -> str:
    """A text without the differences that a reader cannot see: those of spaces and of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())


def find(text: str, labels: Sequence[Hashable]) -> int | None:
    """The position of the name or level that prints so or, failing that, of the only one that looks so.

    >>> find("1,5", [1, 1.5]), find("\uff11", [0, 1]), find("0.1", [float(np.float32(0.1))])
    (1, 1, 0)
    """
    printed = [str(label) for label in labels]
    if text in printed:
        return printed.index(text)
    text = plain(text)
    found = [place for place, each in enumerate(printed) if plain(each) == text]
    if not found and NUMBER.fullmatch(text):
        with np.errstate(over="ignore"):
            stored = number(text), float(np.float32(number(text)))
        numbers = {
            float(label): place for place, label in enumerate(labels) if isinstance(label, Real | Decimal)
        }
        # Single precision holds whole numbers as they are, up to where it would merge them.
        found = [numbers[value] for value in stored[: 1 + bool(stored[0] % 1)] if value in numbers][:1]
    return found[0] if len(found) == 1 else None


def respelt(columns: Iterable[Hashable], typed: Collection[Hashable]) -> list[str]:
    """The names of columns as text, each in the Unicode form in which it was typed."""
    names = [str(column) for column in columns]
    for name in sorted(set(map(str, typed)).difference(names)):
        if (place := find(name, names)) is not None and names[place] not in map(str, typed):
            names[place] = name
    return names


def na_like(texts: Sequence[str], among_numbers: bool = False) -> list[str]:
    """Those of a column's texts that could stand for a missing value."""
    words = [text for text in texts if not NUMBER.fullmatch(text) and not NA_LIKE.fullmatch(text)]
    numeric = among_numbers or any(map(NUMBER.fullmatch, texts))
    numeric = numeric and all(word.lower() in _NA_AMONG_NUMBERS for word in words)
    return [*filter(NA_LIKE.fullmatch, texts), *(words if numeric else [])]


def warn_of_doubtful_levels(name: str, labels: Sequence[Hashable]) -> None:
    """A frame's levels are kept as they are, so what a file's reader would merge or ask about is pointed out."""
    texts = {label: plain(_text(label)) for label in labels}
    first: dict[Hashable, Hashable] = {}
    for label, text in texts.items():
        # Two texts can be different codes for one number, as 01 and 1 are, but a text and the number cannot.
        twin = number(text) if NUMBER.fullmatch(text) else label
        if not (isinstance(label, str | bytes) and isinstance(twin, Number) and twin in texts):
            twin = first.setdefault(text.casefold(), label)
        if twin is not label:
            _warn(
                f"column {name!r} has {twin!r} and {label!r}, which count as two levels; if they are one, recode it"
            )
            break
    written = {text: label for label, text in texts.items() if isinstance(label, str | bytes)}
    numeric = any(isinstance(label, Number) for label in labels)
    if doubtful := [""] if "" in written else na_like(list(written), numeric):
        _warn(
            f"column {name!r} has {written[doubtful[0]]!r}, which counts as a level; "
            "if it marks a missing value, replace it with None"
        )


def _text(label: Hashable) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=6)
