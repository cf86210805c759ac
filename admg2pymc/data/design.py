"""The columns that say how rows came about: their counts, weights, clusters, strata and regimes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from admg2pymc.data.columns import is_missing
from admg2pymc.data.survey import Survey, summing
from admg2pymc.data.table import number_rows
from admg2pymc.errors import DataError, SizeError, with_near_matches

MAX_OBSERVATIONS = 10**12  # past this, rounding in the log-likelihood nears its Monte Carlo error
FEWEST_CLUSTERS = 5
MAX_SPELT_OUT = 2_000_000  # observations of a count table


def read_counts(column: pd.Series, name: str) -> np.ndarray:
    values = _numbers(column, name, "counts must be whole numbers from 0 up", whole=True)
    if values.sum() > MAX_OBSERVATIONS:
        raise DataError(f"{name!r} sums to {values.sum():.3g}, past the limit of {MAX_OBSERVATIONS:.0e}")
    return values.astype(np.int64)


def one_row_each(frame: pd.DataFrame, counts: str) -> pd.DataFrame:
    """A count table spelt out, so that its observations can go to different folds."""
    copies = read_counts(frame[counts], counts)
    if copies.sum() > MAX_SPELT_OUT:
        raise SizeError(
            f"the counts add up to {copies.sum():,}, past the limit of {MAX_SPELT_OUT:,} for covariates and continuous "
            "variables; draw discrete covariates in the graph, and bin the outcome"
        )
    return frame.take(np.repeat(np.arange(len(frame)), copies))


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


def read_survey(
    frame: pd.DataFrame, clusters: str | None, strata: str | None, amounts: np.ndarray, copies: np.ndarray
) -> Survey | None:
    """Of rows that each stand for `copies` observations, which together count for `amounts`.

    A cluster lies inside its stratum, so clusters may be numbered afresh in each.
    """
    if clusters is None and strata is None:
        return None
    stratum = np.zeros(len(frame), np.int64) if strata is None else _groups(frame[strata], strata)
    if clusters is None:
        survey = Survey(summing(np.arange(len(frame)), amounts / copies), copies, stratum)
    else:
        cluster = number_rows([stratum, _groups(frame[clusters], clusters)], len(frame))
        first = np.unique(cluster, return_index=True)[1]
        survey = Survey(summing(cluster, amounts).T.tocsr(), np.ones(len(first), np.int64), stratum[first])
        if len(first) < FEWEST_CLUSTERS:
            raise DataError(
                f"{clusters!r} has {len(first)} clusters, and an error cannot be estimated from fewer than "
                f"{FEWEST_CLUSTERS}; if they are all that there are, make {clusters!r} a variable"
            )
    if strata is not None and len(lonely := np.flatnonzero(np.bincount(survey.stratum, survey.copies) < 2)):
        raise DataError(
            f"the stratum {frame[strata].tolist()[np.argmax(stratum == lonely[0])]!r} of {strata!r} has one "
            f"{'row' if clusters is None else 'cluster'}, which shows no spread; merge it with a similar stratum"
        )
    return survey


def _groups(column: pd.Series, name: str) -> np.ndarray:
    numbers, labels = pd.factorize(column)
    lacking = np.array([*map(is_missing, labels.tolist()), True])[numbers]
    if lacking.any():
        raise DataError(
            f"{name!r} is missing in row {column.index[lacking.argmax()]}, so that row is in no group"
        )
    return numbers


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
