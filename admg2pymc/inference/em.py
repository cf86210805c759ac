"""Fits probability tables by EM: for the maximum likelihood, or for the variational bound on the evidence."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.special import digamma, gammaln

from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.gradient import ExpectedCounts

# Takes expected counts, and returns the objective at the parameters that they give and the next counts.
Update = Callable[[np.ndarray], tuple[float, np.ndarray]]

_SMALLEST_COUNT = 1e-30  # EM never leaves an exact 0


def likelihood_update(expected: ExpectedCounts) -> Update:
    return lambda counts: expected(counts / expected.spread(expected.totals(counts)))


def variational_update(plan: Plan, expected: ExpectedCounts) -> Update:
    """The bound is the log-likelihood at exp(E log p), less each Dirichlet's divergence from its prior."""
    prior = np.full(expected.size, plan.table_concentration, float)
    prior[plan.table_entries :] = np.repeat([latent.concentration for latent in plan.latents], plan.sizes)

    def log_beta(shapes: np.ndarray) -> float:
        return gammaln(shapes).sum() - gammaln(expected.totals(shapes)).sum()

    prior_log_beta = log_beta(prior)

    def update(counts: np.ndarray) -> tuple[float, np.ndarray]:
        mean_logs = digamma(prior + counts) - expected.spread(digamma(expected.totals(prior + counts)))
        loglik, following = expected(np.exp(mean_logs))
        return loglik - counts @ mean_logs + log_beta(prior + counts) - prior_log_beta, following

    return update


def random_counts(expected: ExpectedCounts, rng: np.random.Generator) -> np.ndarray:
    """Expected counts under random parameters, to start from."""
    return expected(random_parameters(expected, rng))[1]


def random_parameters(expected: ExpectedCounts, rng: np.random.Generator) -> np.ndarray:
    gammas = 0.05 + rng.standard_exponential(expected.size)
    return gammas / expected.spread(expected.totals(gammas))


def climb(update: Update, counts: np.ndarray, tolerance: float, most_cycles: int) -> float:
    """The objective where EM settles. Each cycle extrapolates two steps in the log counts, as SQUAREM does."""

    def step(logs: np.ndarray) -> tuple[float, np.ndarray]:
        objective, following = update(np.exp(logs))
        return objective, np.log(np.maximum(following, _SMALLEST_COUNT))

    logs = np.log(np.maximum(counts, _SMALLEST_COUNT))
    best, reach, stalled = -math.inf, 4.0, 0
    for _ in range(most_cycles):
        _, once = step(logs)
        objective, twice = step(once)
        stalled = stalled + 1 if objective - best < tolerance else 0
        best = max(best, objective)
        if stalled == 5:
            break
        slope, bend, weight = once - logs, twice - 2 * once + logs, np.exp(once)
        length = min(reach, math.sqrt(weight @ slope**2 / max(weight @ bend**2, 1e-300)))
        leap = twice + np.clip(logs + 2 * length * slope + length**2 * bend - twice, -3, 3)
        reached, landed = step(leap) if length > 1 else (objective, twice)
        logs, reach = (landed, min(2 * reach, 1e6)) if reached >= objective else (twice, max(2.0, length / 4))
    return best
