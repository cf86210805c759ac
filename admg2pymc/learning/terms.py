"""The bends, steps and products of covariates that a regression may read, and the lasso that picks among them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_STEPS = np.arange(1, 8) / 8  # quantiles
_MOST_FACTORS = 300  # terms whose products are searched
_CANDIDATES = 30  # products that a pass offers to the lasso
_PASSES = 2


class Selection(NamedTuple):
    """Some columns of a matrix, and the products of some pairs of them."""

    columns: np.ndarray
    pairs: np.ndarray  # (products, 2)

    def of(self, terms: np.ndarray) -> np.ndarray:
        return np.hstack([terms[:, self.columns], terms[:, self.pairs[:, 0]] * terms[:, self.pairs[:, 1]]])


def terms_of(values: np.ndarray) -> np.ndarray:
    """The features, and then their bends and steps, all of mean 0 and variance 1."""
    lines = np.clip((values - values.mean(axis=0)) / values.std(axis=0), -3, 3)
    curved = lines[:, [len(np.unique(column)) > 2 for column in values.T]]
    bends = [
        np.abs(curved),
        np.maximum(curved - 0.8, 0),
        np.minimum(curved + 0.8, 0),
        np.clip(curved, -0.6, 0.6),
    ]
    steps = [column[:, None] > np.unique(np.quantile(column, _STEPS, method="lower")) for column in curved.T]
    terms = np.hstack([lines, *bends, *steps])
    return (terms - terms.mean(axis=0)) / np.maximum(terms.std(axis=0), 1e-6)


def screened(terms: np.ndarray, values: np.ndarray, factors: int) -> Selection:
    """What a lasso keeps, at a penalty set by the noise (Belloni and Chernozhukov 2013).

    Refitting to that undoes the shrinkage, which would leave part of each confounder's effect behind. Products of the
    first `factors` terms are too many to list, so each pass offers those that go most with the residuals.
    """
    from sklearn.linear_model import Lasso

    rows, count = terms.shape
    bases = terms[:, : min(factors, _MOST_FACTORS)]
    spreads = np.sqrt(np.maximum((bases**2).T @ bases**2 / rows - (bases.T @ bases / rows) ** 2, 0.1))
    # There are far more products to be right by chance, so they bear a higher penalty.
    scales = np.sqrt(np.log(count + 1) / (1.5 * np.log(spreads.size / 2 + 2))) / spreads
    residuals, pairs = values - values.mean(), np.empty((0, 2), int)
    for done in range(_PASSES + 1):
        if done:
            promise = np.triu(np.abs((bases.T * residuals) @ bases) * scales, 1)
            best = np.unravel_index(np.argsort(-promise, axis=None)[:_CANDIDATES], promise.shape)
            pairs = np.unique(np.vstack([pairs, np.column_stack(best)]), axis=0)
        offered = Selection(np.arange(count), pairs).of(terms)
        offered[:, count:] *= scales[pairs[:, 0], pairs[:, 1]]
        penalty = max(residuals.std(), 0.05 * values.std()) * np.sqrt(np.log(count + 1) / rows)
        lasso = Lasso(penalty, tol=1e-2, max_iter=5000, precompute=True).fit(offered, values)
        residuals, pairs = values - lasso.predict(offered), pairs[lasso.coef_[count:] != 0]
    return Selection(np.union1d(np.flatnonzero(lasso.coef_[:count]), [0]), pairs)
