"""The curvature of a circuit's posterior at a mode, for Laplace's approximation to the evidence."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.compiler.plan import NO_FACTOR
from admg2pymc.inference.circuit import Circuit
from admg2pymc.runtime.jit import entry_point, vectorised

_STIFFNESS = 1e3


@entry_point
def missing_information(model: Circuit, offset: np.ndarray, theta: np.ndarray) -> tuple[float, float]:
    """The log of how much wider hidden states leave the mode, and about how many ridges pass through it.

    The first is what Laplace's method adds to EM's lower bound. Both curvatures are sums of outer products of
    scores, so they stay positive along ridges, where the data cannot tell parameters apart. `offset` is
    (joint states, factors): how far each state's parameter lies from `base`.
    """
    states, factors = offset.shape
    complete, observed = np.zeros((len(theta), len(theta))), np.zeros((len(theta), len(theta)))
    _add_prior_curvature(model, theta, complete)
    _add_prior_curvature(model, theta, observed)
    share, score = np.empty(states), np.zeros(len(theta))
    used = np.empty(states * factors, np.int64)
    for cell in range(len(model.counts)):
        total = _joint(model, offset, theta, cell, share)
        size = 0
        for state in range(states):
            weight = max(share[state] / total, 1e-100)
            for f in range(factors):
                if model.base[cell, f] == NO_FACTOR:
                    continue
                i = model.base[cell, f] + offset[state, f]
                if score[i] == 0:
                    used[size] = i
                    size += 1
                score[i] += weight
                for g in range(f + 1):
                    if model.base[cell, g] != NO_FACTOR:
                        complete[i, model.base[cell, g] + offset[state, g]] += model.counts[cell] * weight
        for a in range(size):
            for b in range(a + 1):
                i, j = max(used[a], used[b]), min(used[a], used[b])
                observed[i, j] += model.counts[cell] * score[i] * score[j]
        for a in range(size):
            score[used[a]] = 0
    _cholesky(complete, model.alpha)
    _cholesky(observed, model.alpha)
    widening, ridges = 0.0, 0.0
    for i in range(len(theta)):
        widening += math.log(complete[i, i] / observed[i, i])
        ridges += model.alpha[i] * (1 / observed[i, i] ** 2 - 1 / complete[i, i] ** 2)
    return widening, ridges


@vectorised
def _add_prior_curvature(model: Circuit, theta: np.ndarray, curvature: np.ndarray) -> None:
    """In log theta. A stiff term holds each vector to its simplex, and cancels in a ratio of determinants."""
    for simplex in range(len(model.exposure)):
        stiffness = _STIFFNESS * (1 + model.exposure[simplex])
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            for j in range(model.bounds[simplex], i + 1):
                curvature[i, j] = stiffness * theta[i] * theta[j]
            curvature[i, i] += model.alpha[i]


@vectorised
def _cholesky(lower: np.ndarray, least_pivot: np.ndarray) -> None:
    """In place. Only rounding can take a pivot below the prior's own curvature."""
    for i in range(len(lower)):
        for j in range(i + 1):
            known = 0.0
            for k in range(j):
                known += lower[i, k] * lower[j, k]
            rest = lower[i, j] - known
            lower[i, j] = rest / lower[j, j] if j < i else math.sqrt(max(rest, least_pivot[i]))


@vectorised
def _joint(model: Circuit, offset: np.ndarray, theta: np.ndarray, cell: int, share: np.ndarray) -> float:
    total = 0.0
    for state in range(len(share)):
        share[state] = 1.0
        for f in range(offset.shape[1]):
            if model.base[cell, f] != NO_FACTOR:
                share[state] *= theta[model.base[cell, f] + offset[state, f]]
        total += share[state]
    return total
