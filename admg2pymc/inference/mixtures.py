"""The best mixture of response types: a convex problem, so it needs no restarts and bounds its own error.

It is solved by Wang's (2007) constrained Newton method, with the types that would help most added at each step.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.response_types import Types
from admg2pymc.runtime.clock import tick

TOLERANCE = 1e-7  # nats, for each thousand observations or fewer
_WIDEST_GAP = 1e-3
_MOST_STEPS, _MOST_POLISHES = 200, 10
_TINY_CHANGE = 1e-6  # in probabilities, as a ratio
_MOST_NEWTON_OBSERVATIONS = 1500  # distinct ones in a stratum; past this, steps are those of EM


class Mixture(NamedTuple):
    loglik: float
    gap: float  # no mixture's log-likelihood is higher by more
    probability: np.ndarray  # (observations,)
    types: np.ndarray  # (types, entries)
    weights: np.ndarray


class OneCauseFit(NamedTuple):
    loglik: float  # -inf if the assumptions rule out an observed cell
    gap: float
    probability: np.ndarray  # of each cell of the plan's data
    strata: list[tuple[np.ndarray, Mixture]]  # the entries of each, and its mixture


def fit_one_cause(plan: Plan) -> OneCauseFit:
    """The best fit with one unrestricted cause of all members. With several causes, it bounds theirs from above.

    Raises:
        SizeError: if the response types can be neither listed nor searched.
    """
    (cells, observation), counts = plan.completions, plan.data.counts.astype(float)
    probability, strata = np.ones(len(counts)), []
    for events, entries, types in Types.of(plan, cells).strata(observation) if plan.tables else ():
        own, local = np.unique(observation[events], return_inverse=True)
        strata.append((entries, mixture := best_mixture(types, counts[own], local)))
        probability[own] = mixture.probability
    loglik, gap = (math.fsum(mixture[field] for _, mixture in strata) for field in (0, 1))
    return OneCauseFit(loglik, gap, probability, strata)


def best_mixture(types: Types, counts: np.ndarray, observation: np.ndarray | None = None) -> Mixture:
    """Maximise the sum of count x log probability. `observation` numbers the disjoint events that each count is of."""
    observation = np.arange(len(counts)) if observation is None else observation
    starts, n = np.searchsorted(observation, np.arange(len(counts))), counts.sum()

    def columns_of(some: np.ndarray) -> np.ndarray:
        return np.add.reduceat(types.holds(some), starts, dtype=float)

    support = np.unique(types.witnesses(), axis=0)
    columns, weights = columns_of(support), np.full(len(support), 1 / len(support))
    if not (columns @ weights).all():
        return Mixture(-math.inf, 0.0, columns @ weights, support, weights)
    for _ in range(3):
        weights *= counts / (columns @ weights) @ columns / n
    polishes = _MOST_POLISHES
    for step in range(_MOST_STEPS + 1):
        probability = columns @ weights
        slope, entering = types.best((counts / probability)[observation], len(counts))
        gap = max(n * math.log(slope / n), 0.0)  # by Jensen's inequality (Lindsay 1983)
        if gap <= min(TOLERANCE * max(1, n / 1000), _WIDEST_GAP) or step == _MOST_STEPS or not polishes:
            break
        tick("finding the best fit")
        widened, padded = (
            np.hstack([columns, columns_of(entering)]),
            np.append(weights, np.zeros(len(entering))),
        )
        if (better := _improved(widened, padded, counts)) is None:
            break
        polishes -= np.abs(widened @ better / probability - 1).max() < _TINY_CHANGE
        kept = better > 0
        support, columns, weights = np.vstack([support, entering])[kept], widened[:, kept], better[kept]
    return Mixture(float(counts @ np.log(probability)), gap, probability, support, weights)


def _improved(columns: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """Weights of higher likelihood, or None if no step gains."""
    share, ratios = counts / counts.sum(), columns / (columns @ weights)[:, None]
    if len(counts) <= _MOST_NEWTON_OBSERVATIONS:
        # To second order, log r is -(r - 2)^2 / 2. The last row holds the weights to the simplex.
        design = np.vstack([np.sqrt(share)[:, None] * (ratios - 2), np.ones(len(weights))])
        aim = nnls(design, np.append(np.zeros(len(counts)), 1), maxiter=30 * len(weights))[0]
    else:
        aim = (weights + 1e-3 * (weights == 0) / len(weights)) * (share @ ratios)
    direction = aim / aim.sum() - weights
    change = ratios @ direction
    if np.abs(change).max() < _TINY_CHANGE:
        # Rounding hides the gain, which is of second order. The gap is of first order, and still narrows.
        return weights + direction
    for length in 0.5 ** np.arange(30):
        if (length * change).min() > -1 + 1e-9 and share @ np.log1p(length * change) > 0:
            return weights + length * direction
    return None
