"""Checks the columns that are given as covariates, and turns them into numbers."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data.columns import MAX_LEVELS, level_order, loose_codes
from admg2pymc.data.design import as_floats
from admg2pymc.data.frames import as_frame, no_column, with_names
from admg2pymc.errors import DataError, InputError, InputWarning, listed, option

Covariates = Hashable | Iterable[Hashable] | None

_FEWEST_IDS = 8  # fewer distinct values may well have no repeat by chance
_MOSTLY = 0.9


class Features(NamedTuple):
    """A number, date or ordered level is one column, and any other covariate has a 0/1 column for each level.

    Of two levels only the later has a column. Gaps are NaN.
    """

    values: np.ndarray  # (rows, features)
    names: tuple[str, ...]  # such as "age" and "region=west"
    sources: tuple[str, ...]  # the covariate behind each


def covariate_names(covariates: Covariates) -> tuple[str, ...]:
    """A `covariates` argument: one name or several."""
    if isinstance(covariates, pd.DataFrame | pd.Series):
        raise InputError(f"{option('covariates')} takes the names of columns of the data, not their values")
    if covariates is None:
        return ()
    several = isinstance(covariates, Iterable) and not isinstance(covariates, str)
    names = [str(name) for name in covariates] if several else [str(covariates)]  # type: ignore[union-attr]
    return tuple(sorted(names) if isinstance(covariates, set | frozenset) else dict.fromkeys(names))


def with_covariates(data: Any, names: Sequence[str], missing: str = "raise") -> pd.DataFrame:
    """The rows to use, once the covariates have passed their checks. Only `missing="model"` leaves gaps in them."""
    frame = with_names(as_frame(data), names)
    if absent := [name for name in names if name not in frame.columns]:
        raise DataError(no_column(absent, frame.columns, []))
    if repeated := [name for name in names if list(frame.columns).count(name) > 1]:
        raise DataError(f"the data has more than one column named {listed(repeated)}")
    gaps = {name: lacking for name in names if (lacking := _checked_gaps(frame[name], name)).any()}
    if not gaps or missing == "model":
        return frame
    where = ", ".join(f"{lacking.sum()} in {name!r}" for name, lacking in gaps.items())
    if missing != "drop":
        raise DataError(
            f"the covariates have missing values ({where}); {option('missing', 'model')} takes them to be missing "
            f"at random, and {option('missing', 'drop')} leaves those rows out"
        )
    dropped = np.logical_or.reduce(list(gaps.values()))
    rows = f"{dropped.sum()} {'row' if dropped.sum() == 1 else 'rows'}"
    warnings.warn(f"dropped {rows} with missing covariates ({where})", InputWarning, stacklevel=4)
    return frame[~dropped]


def gaps_of(column: pd.Series) -> np.ndarray:
    return np.isnan(numbers) if (numbers := numbers_in(column)) is not None else loose_codes(column) < 0


def numbers_in(column: pd.Series) -> np.ndarray | None:
    """A column of numbers or numerals as floats, with NaN for its gaps. None for any other, or a categorical."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "mM":
        return None
    numbers = as_floats(column)
    is_numeric = column.dtype.kind in "biuf" or np.array_equal(np.isnan(numbers), loose_codes(column) < 0)
    return numbers if is_numeric else None


def encode(columns: pd.DataFrame) -> Features:
    """A covariate that never varies has no feature.

    >>> encode(pd.DataFrame({"age": [30, 41, 52], "sex": ["f", "m", "f"], "wave": 1})).names
    ('age', 'sex=m')
    """
    found = [
        (values, name, str(source))
        for source, column in columns.items()
        for name, values in _features(column, str(source)).items()
        if len(np.unique(values[~np.isnan(values)])) > 1
    ]
    values, names, sources = zip(*found, strict=True) if found else ((), (), ())
    return Features(np.array(values, float).reshape(len(found), len(columns)).T, names, sources)


def _features(column: pd.Series, name: str) -> dict[str, np.ndarray]:
    if (scale := _scale(column)) is not None:
        return {name: scale}
    codes = loose_codes(column)
    present, first = np.unique(codes, return_index=True)
    labels = {code: column.iloc[row] for code, row in zip(present, first, strict=True) if code >= 0}
    order = sorted(labels, key=lambda code: level_order(labels[code]))
    return {
        f"{name}={labels[code]}": np.where(codes < 0, np.nan, codes == code)
        for code in order[len(order) == 2 :]
    }


def _scale(column: pd.Series) -> np.ndarray | None:
    """The values as numbers, if they have an order. A date counts in days."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.where(column.cat.codes < 0, np.nan, column.cat.codes) if column.cat.ordered else None
    if column.dtype.kind in "mM" or pd.api.types.infer_dtype(column) in ("date", "datetime"):
        times = column if column.dtype.kind == "m" else pd.to_datetime(column, utc=True)
        return ((times - times.min()) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    return numbers_in(column)


def _checked_gaps(column: pd.Series, name: str) -> np.ndarray:
    gaps, scale = gaps_of(column), _scale(column)
    if len(column) and gaps.all():
        raise DataError(f"the covariate {name!r} has no value at all")
    if scale is not None and np.isinf(scale).any():
        raise DataError(f"the covariate {name!r} is infinite in row {column.index[np.isinf(scale).argmax()]}")
    values = np.unique((loose_codes(column) if scale is None else scale)[~gaps])
    if scale is None and not isinstance(column.dtype, pd.CategoricalDtype):
        _refuse_stray_text(column[~gaps], name, len(values))
    is_serial = scale is None or (numbers_in(column) is not None and (np.diff(values) == 1).all())
    if is_serial and len(values) == (~gaps).sum() >= _FEWEST_IDS:
        raise DataError(
            f"the covariate {name!r} has another value in every row, so it looks like an ID; leave it out"
        )
    if scale is None and len(values) > MAX_LEVELS:
        raise DataError(
            f"the covariate {name!r} has {len(values):,} levels, past the limit of {MAX_LEVELS:,}; merge them, or "
            f"if rows were drawn in these groups, give it as {option('clusters', name)}"
        )
    return gaps


def _refuse_stray_text(column: pd.Series, name: str, levels: int) -> None:
    """One "n/a" would otherwise turn an age into unrelated levels."""
    is_text = np.isnan(as_floats(column))
    if levels > 2 * _FEWEST_IDS and column[is_text].astype(str).nunique() < (1 - _MOSTLY) * levels:
        raise DataError(
            f"the covariate {name!r} holds numbers, but {column[is_text].iloc[0]!r} in row "
            f"{column.index[is_text.argmax()]}; make that a number or a missing value"
        )
