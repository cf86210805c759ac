"""What an additive mechanism is, for the fit and the search alike: a logistic regression on its parents.

It is cumulative for three or more ordered levels, and otherwise multinomial against the first level. Every
coefficient and intercept is normal about 0, and the intercepts of a cumulative one are those normals, sorted.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import pairwise
from numbers import Real

import numpy as np
from scipy.special import expit, softmax

from admg2pymc.data.order import Continuous, Graded, Unordered

COEFFICIENT_SCALE = 2.5
INTERCEPT_SCALE = 2.5


def is_cumulative(levels: tuple[Hashable, ...]) -> bool:
    return len(levels) > 2 and not isinstance(levels, Unordered)


def predictors(levels: tuple[Hashable, ...]) -> np.ndarray:
    """(levels, coefficients) of a parent, centred: one slope if it has an order, and else an indicator a level.

    A slope is the change in log odds from the lowest level to the highest, so one prior suits any units. For a
    continuous parent, whose ends may be outliers, it is the change over its `spread`. A trait's ends move apart
    as it is given more states, so there it is the change over two standard deviations of a binomial on them.

    >>> predictors((0, 1, 4)).T.tolist()
    [[-0.5, -0.25, 0.5]]
    """
    if len(levels) == 1:
        return np.empty((1, 0))
    if isinstance(levels, Continuous):
        return ((np.array(levels, float) - levels.centre) / levels.spread)[:, None]
    if isinstance(levels, Graded):
        return (np.arange(len(levels)) - (len(levels) - 1) / 2)[:, None] / np.sqrt(len(levels) - 1)
    if len(levels) > 2 and isinstance(levels, Unordered):
        # Any two levels differ as a slope's ends do.
        return (np.eye(len(levels)) - 1 / len(levels)) / np.sqrt(2)
    is_numeric = all(isinstance(level, Real) for level in levels)
    values = np.array(levels, float) if is_numeric else np.arange(len(levels), dtype=float)
    return ((values - values.min()) / np.ptp(values) - 0.5)[:, None]


def additive_chances(linear: np.ndarray, intercepts: np.ndarray, cumulative: bool) -> np.ndarray:
    """(..., levels), from levels - 1 intercepts and as many linear predictors, or one if `cumulative`.

    >>> additive_chances(np.zeros(1), np.log([1 / 3, 3]), True).round(2).tolist()
    [0.25, 0.5, 0.25]
    """
    # Level by level, since NumPy is slow along a short last axis.
    cuts = range(intercepts.shape[-1])
    if cumulative:
        below = [0.0, *(expit(intercepts[..., k] - linear[..., 0]) for k in cuts), 1.0]
        return np.moveaxis(np.array([high - low for low, high in pairwise(below)]), 0, -1)
    logits = [intercepts[..., k] + linear[..., k] for k in cuts]
    return np.moveaxis(softmax(np.array([np.zeros_like(logits[0]), *logits]), axis=0), 0, -1)
