"""The columns that say how rows came about: their counts, their survey weights and their regimes."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from admg2pymc.data.columns import is_missing
from admg2pymc.data.table import number_rows
from admg2pymc.errors import DataError, InputWarning, option, with_near_matches

MAX_OBSERVATIONS = 10**12  # past this, rounding in the log-likelihood nears its Monte Carlo error
_SAMPLE_ROWS = 10_000  # enough to tell a table of counts from rows
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.I)
_COUNT_NAME = re.compile(
    r"n|(n|num|number)[\W_]?(obs|cases|rows)|(cell[\W_]?)?counts?|freq(uency|uencies)?", re.I
)


def read_counts(column: pd.Series, name: str) -> np.ndarray:
    values = _numbers(column, name, "counts must be whole numbers from 0 up", whole=True)
    if values.sum() > MAX_OBSERVATIONS:
        raise DataError(f"{name!r} sums to {values.sum():.3g}, past the limit of {MAX_OBSERVATIONS:.0e}")
    return values.astype(np.int64)


def read_weights(column: pd.Series, name: str) -> np.ndarray:
    return _numbers(column, name, "weights must be numbers from 0 up", whole=False)


def as_floats(column: pd.Series) -> np.ndarray:
    """A column of any type as numbers, with NaN for all else."""
    if column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(str).astype(object), errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan)


def _numbers(column: pd.Series, name: str, rule: str, whole: bool) -> np.ndarray:
    values = as_floats(column)
    for fault, rows in (
        ("missing or not a number", ~np.isfinite(values)),
        ("negative", values < 0),
        ("fractional", whole & (values != np.floor(values))),
    ):
        if rows.any():
            first = int(rows.argmax())
            shown = str(column.iloc[first]).strip() or "empty"
            raise DataError(f"{rule}, but {name!r} is {fault} in row {column.index[first]} ({shown})")
    return values


def effective_counts(counts: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    """Each row's share of Kish's effective n, (sum w)^2 / sum w^2. Equal weights leave the counts whole."""
    counts = (weights > 0) * (1 if counts is None else counts)
    used = weights[counts > 0]
    if not len(used) or used.min() == used.max():
        return counts
    # Single precision, so that the scale of the weights leaves no trace in their rounding.
    relative = (weights / used.max()).astype(np.float32).astype(float)
    return counts * relative * (counts @ relative) / (counts @ relative**2)


def read_regimes(column: pd.Series, name: str, variables: Sequence[str]) -> dict[str, np.ndarray]:
    """For each variable that an experimenter ever set, the rows in which it was."""
    try:
        regime_of, texts = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"{name!r} must hold names as text, with commas between several: {error}") from error
    regimes: dict[str, np.ndarray] = {}
    for number, given in enumerate(texts.tolist()):
        if is_missing(given):
            continue
        text = str(int(given) if isinstance(given, float) and given.is_integer() else given).strip()
        rows = regime_of == number
        for variable in [text] if text in variables else filter(None, map(str.strip, text.split(","))):
            if variable not in variables:
                raise DataError(
                    f"{name!r} names {with_near_matches(variable, variables)} in row {column.index[rows.argmax()]}, "
                    "which is not one of the variables analysed; correct it, add it to them, or leave those rows out"
                )
            regimes[variable] = regimes.get(variable, False) | rows
    return regimes


def warn_of_unused_counts(data: pd.DataFrame, variables: Collection[str], stated: bool) -> None:
    """A count table that is read as rows gives a wrong answer and no error.

    Unless the variables were `stated`, they include the column in doubt.
    """
    sample, names = data.iloc[:_SAMPLE_ROWS], list(map(str, data.columns))
    for place, name in enumerate(names):
        if not _COUNT_NAME.fullmatch(name.strip()) or (stated and name in variables):
            continue
        values = as_floats(sample.iloc[:, place])
        if (
            not (np.isfinite(values) & (values >= 0) & (values == np.floor(values))).all()
            or not (values > 1).any()
        ):
            continue
        others = {other: _codes(sample.iloc[:, other]) for other in range(len(names)) if other != place}
        # An unused column that never repeats, such as an ID, would make any rows look distinct.
        keys = [
            codes
            for other, codes in others.items()
            if names[other] in variables or codes.max() + 1 < len(codes)
        ]
        if keys and number_rows(keys, len(sample)).max() + 1 == len(sample):
            warnings.warn(
                f"no row repeats and {name!r} holds whole numbers, so this looks like a table of counts; "
                f"if it is, add {option('counts', name)}",
                InputWarning,
                stacklevel=4,
            )


def _codes(column: pd.Series) -> np.ndarray:
    try:
        return pd.factorize(column)[0]
    except (TypeError, NotImplementedError):  # lists, arrays and their like
        return pd.factorize(np.array(list(map(repr, column)), object))[0]


def check_total(data: pd.DataFrame, counts: np.ndarray) -> None:
    """A last row of totals would count every observation twice."""
    is_sum = len(data) > 2 and counts[-1] == counts[:-1].sum()
    if is_sum and any(_TOTAL.fullmatch(str(cell).strip()) for cell in data.iloc[-1]):
        raise DataError(f"row {data.index[-1]} is the total of the rows above it; delete it")
