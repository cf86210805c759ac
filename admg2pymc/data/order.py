"""Which levels have an order. It is read from what they are, or declared, and never guessed from their spelling."""

from __future__ import annotations

import datetime
import re
import shlex
from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import pandas as pd

from admg2pymc.data.spellings import NUMBER, number, plain
from admg2pymc.errors import AT_SHELL

_ANSWERS = {"no": ("answer", 0), "yes": ("answer", 1), "false": ("truth", 0), "true": ("truth", 1)}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?)?", re.ASCII)
_ORDERED_TYPES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, pd.Interval)


class Unordered(tuple[Hashable, ...]):
    """Levels whose positions mean nothing. Those in a plain tuple run from the lowest to the highest."""

    __slots__ = ()


class Graded(tuple[Hashable, ...]):
    """The evenly spaced states of a hidden trait."""

    __slots__ = ()


class Continuous(tuple[Hashable, ...]):
    """The distinct values of a measurement, ascending. A regression reads it as (value - centre) / spread."""

    centre: float
    spread: float

    @classmethod
    def of(cls, values: Sequence[float], centre: float, spread: float) -> Continuous:
        levels = cls(values)
        levels.centre, levels.spread = centre, spread
        return levels


def arranged(labels: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """Levels in the order that they have by nature, or else as they are and `Unordered`.

    >>> arranged(["Yes", "no"]), isinstance(arranged(["low", "high"]), Unordered)
    (('no', 'Yes'), True)
    """
    if len(labels) < 2:
        return tuple(labels)
    ranks = {rank: label for label in labels if (rank := _rank(label))}
    if len(ranks) < len(labels) or len({scale for scale, _ in ranks}) > 1:
        return Unordered(labels)
    try:
        return tuple(ranks[rank] for rank in sorted(ranks))
    except TypeError:  # as times with and without a zone are
        return Unordered(labels)


def _rank(label: Hashable) -> tuple[object, Any] | None:
    """A level's scale, and its place there. Text counts as what it spells, since a CSV holds nothing else."""
    if isinstance(label, Real | Decimal):
        return Real, label
    if not isinstance(label, str):
        return next(((kind, label) for kind in _ORDERED_TYPES if isinstance(label, kind)), None)
    text = plain(label)
    if NUMBER.fullmatch(text):
        return Real, number(text)
    return ("date", text.replace("T", " ")) if _ISO_DATE.fullmatch(text) else _ANSWERS.get(text.casefold())


def how_to_order(name: str, labels: Sequence[Hashable]) -> str:
    """Advice for a message."""
    shown = list(labels[:20])
    how = (
        shlex.join(["--order", name, *map(str, shown)])
        if AT_SHELL.get()
        else f"data[{name!r}] = pd.Categorical(data[{name!r}], {shown!r}, ordered=True)"
    )
    return f"declare their order with {how}, rearranged to run from the lowest to the highest"
