"""Tilts inverse chances until an arm resembles all the units in the terms that confound (Athey, Imbens and Wager 2018).

A doubly robust score is off by the product of two learners' errors. Both shrink, so both leave some of each confounder
behind, and with a thousand rows that product can exceed the standard error. Balance cancels it within the terms' span.
"""

from __future__ import annotations

import numpy as np

_RIDGE = 25.0  # units' worth of trust in the learnt chances


def tilts(
    terms: np.ndarray, inverse: np.ndarray, expected: np.ndarray, clusters: np.ndarray | None
) -> np.ndarray:
    """(rows, arms): factors near 1 that bring each arm's weighted sums of the terms to their expectations.

    Args:
        terms: (rows, terms) The first is a constant.
        inverse: (rows, arms) each row's weight in its arm, and 0 in the others.
        expected: (rows, arms) what that weight is on average, given the row's covariates.
        clusters: (rows,) numbers of the groups that each count as one unit.
    """
    factors = np.ones_like(inverse)
    # Terms that no tilt can balance would otherwise draw all the weights toward 0, and the standard error with them.
    is_shrunk = np.diag(np.arange(terms.shape[1]) > 0)
    for arm in np.flatnonzero(inverse.any(axis=0)):
        weights = inverse[inside := inverse[:, arm] > 0, arm]
        of_units = weights if clusters is None else np.bincount(clusters[inside], weights)
        ridge = _RIDGE * (of_units @ of_units) / weights.sum() * is_shrunk
        gap = terms.T @ (expected[:, arm] - inverse[:, arm])
        slopes = np.linalg.solve((terms[inside].T * weights) @ terms[inside] + ridge, gap)
        factors[inside, arm] = np.maximum(1 + terms[inside] @ slopes, 0)
    return factors
