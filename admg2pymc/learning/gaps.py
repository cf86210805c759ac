"""Gaps under `missing="model"`: each complete row stands for the incomplete rows that look like it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from admg2pymc.data.design import read_weights
from admg2pymc.errors import DataError, listed, option
from admg2pymc.learning.covariates import encode, gaps_of
from admg2pymc.learning.crossfit import CrossFit, Target
from admg2pymc.learning.learners import Learner

_LEAST_CHANCE = 0.02
_WEIGHT = "(weight)"


def completion_weights(
    columns: pd.DataFrame, needed: Sequence[str], seed: int, learner: Learner, executor: Executor | None
) -> np.ndarray:
    """0 in a row that lacks a `needed` column, and elsewhere 1 over the chance of lacking none.

    That chance is learnt from the columns that have no gap, so values are taken to be missing at random given those.
    """
    gaps = {str(name): gaps_of(column) for name, column in columns.items()}
    if not (incomplete := [name for name in needed if gaps[name].any()]):
        return np.ones(len(columns))
    is_complete = ~np.logical_or.reduce([gaps[name] for name in incomplete])
    features = encode(columns[[name for name in gaps if not gaps[name].any()]]).values
    (chances,) = CrossFit(features, seed, learner=learner, executor=executor).predict(
        [Target(1 * is_complete, 2)]
    )
    if hopeless := (chances[:, 1] < _LEAST_CHANCE).sum():
        raise DataError(
            f"{hopeless:,} rows are of a kind that almost always lacks {listed(incomplete)}, so no complete row can "
            f"stand for them; fill in the gaps if they mean 'does not apply', or use {option('missing', 'drop')}"
        )
    return is_complete / chances[:, 1]


def reweighted(
    frame: pd.DataFrame, described: Mapping[str, Any], weights: np.ndarray
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The rows and their keywords, with any survey weights multiplied by `weights`."""
    if (given := described.get("weights")) is not None:
        weights = weights * read_weights(frame[str(given)], str(given))
    return frame.assign(**{_WEIGHT: weights}), {**described, "weights": _WEIGHT}
