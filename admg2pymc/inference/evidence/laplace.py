"""A quick approximation to the evidence of a latent-class component, taken at a mode."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.inference.circuit import Mixture, differentiate
from admg2pymc.runtime.jit import entry_point

_SCOUTING_CYCLES = 4
_MAX_CYCLES = 100
_TOLERANCE = 0.02  # nats gained in a cycle
_STIFFNESS = 1e3


@entry_point
def find_mode(model: Mixture, starts: np.ndarray) -> np.ndarray:
    """The mode in log-odds coordinates that EM reaches from the most promising row of `starts`."""
    best, best_height = 0, -np.inf
    for start in range(len(starts)):
        _normalize(model, starts[start])
        height = _climb(model, starts[start], np.int64(_SCOUTING_CYCLES))
        if height > best_height:
            best, best_height = start, height
    _climb(model, starts[best], np.int64(_MAX_CYCLES))
    return starts[best]


@entry_point
def lower_bound(model: Mixture, theta: np.ndarray) -> float:
    """Cheeseman and Stutz's bound: the evidence of the expected complete data, plus their entropy."""
    expected = np.empty(len(theta))
    bound = _expect(model, theta, expected)
    for simplex in range(len(model.exposure)):
        prior_total, total = 0.0, 0.0
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            bound += math.lgamma(expected[i] + model.alpha[i]) - math.lgamma(model.alpha[i])
            bound -= expected[i] * math.log(theta[i])
            prior_total += model.alpha[i]
            total += expected[i] + model.alpha[i]
        bound += math.lgamma(prior_total) - math.lgamma(total)
    return bound


@entry_point
def missing_information(model: Mixture, theta: np.ndarray) -> tuple[float, float]:
    """The log of how much wider hidden states leave the mode, and about how many ridges pass through it.

    The first is what Laplace's method adds to `lower_bound`. Both curvatures are sums of outer products of
    scores, so they stay positive along ridges, where the data cannot tell parameters apart.
    """
    states, factors = model.offset.shape
    complete, observed = _prior_curvature(model, theta), _prior_curvature(model, theta)
    share, score = np.empty(states), np.zeros(len(theta))
    used = np.empty(states * factors, np.int64)
    for cell in range(len(model.counts)):
        total = _joint(model, theta, cell, share)
        size = 0
        for state in range(states):
            weight = max(share[state] / total, 1e-100)
            for f in range(factors):
                i = model.base[cell, f] + model.offset[state, f]
                if score[i] == 0:
                    used[size] = i
                    size += 1
                score[i] += weight
                for g in range(f + 1):
                    complete[i, model.base[cell, g] + model.offset[state, g]] += model.counts[cell] * weight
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


@entry_point
def _prior_curvature(model: Mixture, theta: np.ndarray) -> np.ndarray:
    """In log theta. A stiff term holds each vector to its simplex, and cancels in a ratio of determinants."""
    curvature = np.zeros((len(theta), len(theta)))
    for simplex in range(len(model.exposure)):
        stiffness = _STIFFNESS * (1 + model.exposure[simplex])
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            for j in range(model.bounds[simplex], i + 1):
                curvature[i, j] = stiffness * theta[i] * theta[j]
            curvature[i, i] += model.alpha[i]
    return curvature


@entry_point
def _cholesky(lower: np.ndarray, least_pivot: np.ndarray) -> None:
    """In place. Only rounding can take a pivot below the prior's own curvature."""
    for i in range(len(lower)):
        for j in range(i + 1):
            known = 0.0
            for k in range(j):
                known += lower[i, k] * lower[j, k]
            rest = lower[i, j] - known
            lower[i, j] = rest / lower[j, j] if j < i else math.sqrt(max(rest, least_pivot[i]))


@entry_point
def _climb(model: Mixture, theta: np.ndarray, cycles: int) -> float:
    """EM in place, with Varadhan and Roland's squared extrapolation on the roots of theta."""
    once, twice, leap = np.empty(len(theta)), np.empty(len(theta)), np.empty(len(theta))
    height, reach = -np.inf, 4.0
    for _ in range(cycles):
        _em_step(model, theta, once)
        reached = _em_step(model, once, twice)
        stride = _extrapolate(theta, once, twice, reach, leap)
        _normalize(model, leap)
        leapt = _em_step(model, leap, theta)
        if leapt >= reached:
            reached, reach = leapt, max(reach, 4 * stride)
        else:
            _em_step(model, twice, theta)
            reach = max(stride / 4, 1.0)
        gain, height = reached - height, reached
        if gain < _TOLERANCE:
            break
    return height


@entry_point
def _extrapolate(
    start: np.ndarray, once: np.ndarray, twice: np.ndarray, reach: float, out: np.ndarray
) -> float:
    speed, bend = 0.0, 1e-300
    for i in range(len(start)):
        a, b, c = math.sqrt(start[i]), math.sqrt(once[i]), math.sqrt(twice[i])
        speed += (b - a) ** 2
        bend += (c - 2 * b + a) ** 2
    stride = min(max(math.sqrt(speed / bend), 1.0), reach)
    for i in range(len(start)):
        a, b, c = math.sqrt(start[i]), math.sqrt(once[i]), math.sqrt(twice[i])
        out[i] = max((a + 2 * stride * (b - a) + stride**2 * (c - 2 * b + a)) ** 2, twice[i] / 100)
    return stride


@entry_point
def _em_step(model: Mixture, theta: np.ndarray, out: np.ndarray) -> float:
    """Write the next point to `out`, and return the log density at `theta`."""
    height = _expect(model, theta, out)
    for i in range(len(theta)):
        height += model.alpha[i] * math.log(theta[i])
        out[i] += model.alpha[i]
    _normalize(model, out)
    return height


@entry_point
def _expect(model: Mixture, theta: np.ndarray, expected: np.ndarray) -> float:
    """Write each parameter's expected count, and return the log-likelihood."""
    size = len(theta) + len(model.sums)
    values, slopes = np.empty(size), np.empty(size)
    for i in range(len(theta)):
        values[i] = theta[i]
    loglik = differentiate(model, values, slopes, len(theta) > 0)
    for i in range(len(theta)):
        expected[i] = theta[i] * slopes[i]
    return loglik


@entry_point
def _joint(model: Mixture, theta: np.ndarray, cell: int, share: np.ndarray) -> float:
    total = 0.0
    for state in range(len(share)):
        share[state] = 1.0
        for f in range(model.offset.shape[1]):
            share[state] *= theta[model.base[cell, f] + model.offset[state, f]]
        total += share[state]
    return total


@entry_point
def _normalize(model: Mixture, theta: np.ndarray) -> None:
    for simplex in range(len(model.exposure)):
        total = 0.0
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            total += theta[i]
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            theta[i] /= total
