"""The best mixture of response types: a convex problem, so it needs no restarts and bounds its own error.

The types that would help most are added at each step. Wang's (2007) constrained Newton method then improves the
weights, and leaves few types in use. On larger tables an interior-point method, whose steps cost less, goes first.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import nnls

from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import SizeError
from admg2pymc.inference.response_types import Pool, Types
from admg2pymc.runtime.clock import tick

TOLERANCE = 1e-7  # nats, for each thousand observations or fewer
MAX_OBSERVATIONS = 800  # distinct ones in a stratum, unless they outnumber its types
_FEW, _MOST_FOR_NEWTON = 64, 200  # distinct observations
_WIDEST_GAP = 1e-3
_MOST_STEPS, _MOST_POLISHES, _MOST_INTERIOR_STEPS = 200, 10, 30
_TINY_CHANGE = 1e-6  # in probabilities, as a ratio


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
    for events, entries, types in Types.of(plan, cells).strata(observation) if plan.mechanisms else ():
        seen, local = np.unique(observation[events], return_inverse=True)
        strata.append((entries, mixture := best_mixture(types, counts[seen], local)))
        probability[seen] = mixture.probability
    loglik, gap = (math.fsum(mixture[field] for _, mixture in strata) for field in (0, 1))
    return OneCauseFit(loglik, gap, probability, strata)


def best_mixture(types: Types, counts: np.ndarray, observation: np.ndarray | None = None) -> Mixture:
    """Maximise the sum of count x log probability. `observation` numbers the disjoint events that each count is of.

    Raises:
        SizeError: if the observations are too many, or the types can be neither listed nor searched.
    """
    observation = np.arange(len(counts)) if observation is None else observation
    starts, n = np.searchsorted(observation, np.arange(len(counts))), counts.sum()
    few_types = types.listed is not None and len(types.listed[0]) <= max(_FEW, len(counts))
    if len(counts) > MAX_OBSERVATIONS and not few_types:
        raise SizeError(f"one stratum has more than {MAX_OBSERVATIONS:,} observed cells")

    def columns_of(pool: Pool) -> np.ndarray:
        return pool.holds if len(starts) == len(observation) else np.add.reduceat(pool.holds, starts)

    def climb(pool: Pool, weights: np.ndarray, improve: Callable, tolerance: float) -> Mixture:
        polishes = _MOST_POLISHES
        for step in range(_MOST_STEPS + 1):
            support, probability = pool.support, columns_of(pool) @ weights
            slope, entering = types.best((counts / probability)[observation], len(counts))
            gap = max(n * math.log(slope / n), 0.0)  # by Jensen's inequality (Lindsay 1983)
            if gap <= tolerance or step == _MOST_STEPS or not polishes:
                break
            tick("finding the best fit")
            widened, columns = np.append(weights, np.zeros(pool.add(entering))), columns_of(pool)
            if (better := improve(columns, widened, counts, gap)) is None:
                break
            polishes -= np.abs(columns @ better / probability - 1).max() < _TINY_CHANGE
            pool.keep(better > 0)
            weights = better[better > 0]
        return Mixture(float(counts @ np.log(probability)), gap, probability, support, weights)

    pool = Pool(types, support := np.unique(types.witnesses(), axis=0))
    columns, weights = columns_of(pool), np.full(len(support), 1 / len(support))
    if not (columns @ weights).all():
        return Mixture(-math.inf, 0.0, columns @ weights, support, weights)
    for _ in range(3):
        weights *= counts / (columns @ weights) @ columns / n
    if len(counts) > _FEW and not few_types:
        mixture = climb(pool, weights, _from_inside, max(_WIDEST_GAP, 1e-11 * n))
        if len(counts) > _MOST_FOR_NEWTON:
            return mixture
        pool, weights = Pool(types, mixture.types), mixture.weights
    return climb(pool, weights, _by_newton, min(TOLERANCE * max(1, n / 1000), _WIDEST_GAP))


def _by_newton(columns: np.ndarray, weights: np.ndarray, counts: np.ndarray, gap: float) -> np.ndarray | None:
    """Weights of higher likelihood, or None if no step gains."""
    share, ratios = counts / counts.sum(), columns / (columns @ weights)[:, None]
    # To second order, log r is -(r - 2)^2 / 2. The last row holds the weights to the simplex.
    design = np.vstack([np.sqrt(share)[:, None] * (ratios - 2), np.ones(len(weights))])
    try:
        aim = nnls(design, np.append(np.zeros(len(counts)), 1), maxiter=30 * len(weights))[0]
    except (RuntimeError, np.linalg.LinAlgError):  # it cycled, or met columns that repeat each other
        return _from_inside(columns, weights, counts, gap)
    direction = aim / aim.sum() - weights
    change = ratios @ direction
    if np.abs(change).max() < _TINY_CHANGE:
        # Rounding hides the gain, which is of second order. The gap is of first order, and still narrows.
        return weights + direction
    for length in 0.5 ** np.arange(30):
        if (length * change).min() > -1 + 1e-9 and share @ np.log1p(length * change) > 0:
            return weights + length * direction
    return None


def _from_inside(columns: np.ndarray, weights: np.ndarray, counts: np.ndarray, gap: float) -> np.ndarray:
    """Weights that leave a small part of `gap` to be gained with these columns, by primal-dual steps.

    The best maximise the mean log-likelihood less their own sum. `slack` is the price of keeping each positive.
    """
    share, gap = counts / counts.sum(), min(gap / counts.sum(), 1)
    accuracy, weights = max(0.003 * gap, 1e-13), weights + 0.1 * gap / len(weights)
    slack = np.maximum(1 - share / (columns @ weights) @ columns, 0.1 * gap)
    for _ in range(_MOST_INTERIOR_STEPS):
        tick("finding the best fit")
        probability = columns @ weights
        excess = share / probability @ columns - 1
        if max(weights @ slack, excess.max()) < accuracy:
            break
        barrier, scale = 0.1 * max(weights @ slack, accuracy) / len(weights), weights / slack
        pull, scaled = scale * (excess + barrier / weights), columns * np.sqrt(scale)
        normal = (
            scaled @ scaled.T
        )  # by Woodbury's identity, with a row for each observation and not each type
        normal[np.diag_indices(len(counts))] += probability**2 / share + 1e-13 * normal.diagonal()
        step = pull - scale * (cho_solve(cho_factor(normal), columns @ pull) @ columns)
        slack_step = barrier / weights - slack - step / scale
        weights = weights + step * 0.99 / max(0.99, -(step / weights).min())
        slack = slack + slack_step * 0.99 / max(0.99, -(slack_step / slack).min())
    # The least useful types go, until some probability would lose a tenth of the gap.
    order = np.argsort(weights / slack)
    lost = (np.cumsum((columns * weights)[:, order], axis=1) / (columns @ weights)[:, None]).max(axis=0)
    weights[order[lost < 0.1 * gap]] = 0
    return weights / weights.sum()
