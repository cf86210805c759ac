"""The evidence of a latent-class component by sequential Monte Carlo, from the prior to the posterior.

A Dirichlet vector is the square of a point on a sphere. There the prior is flat at concentration 1/2 and
the information in a count is the same everywhere, so Hamiltonian moves need a single step size.
"""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from admg2pymc.inference.circuit import Circuit, differentiate
from admg2pymc.inference.em import normalised
from admg2pymc.inference.lanes import (
    WIDTH,
    aligned_zeros,
    load,
    log,
    store,
    where_less,
    window,
    zeros_for,
)
from admg2pymc.runtime.jit import entry_point, inlined

# Within these, rounding to single precision moves a log evidence by about 0.01 at most.
_SINGLE_OBSERVATIONS, _SINGLE_FACTORS = 50_000, 12
_LEAPFROG_STEPS = 3
_TARGET_ACCEPTANCE, _ADAPTATION = 0.85, 0.4
_PERSISTENCE = 0.7  # of the velocity between moves, which carries particles along the posterior's ridges
_QUANTILES = 4096


@cache
def _shuffled_normals(dtype: np.dtype) -> np.ndarray:
    """A ring of normal quantiles. From a random place on it, each particle reads one normal variate."""
    quantiles = ndtri((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    ring = np.random.default_rng(0).permutation(quantiles / quantiles.std())
    return np.resize(ring, _QUANTILES + WIDTH).astype(dtype)


class _Swarm(NamedTuple):
    """Each array has a column for each particle."""

    roots: np.ndarray  # (parameters, particles), as are the next four
    gradient: np.ndarray  # of the log-likelihood in theta
    momentum: np.ndarray  # the velocity that the next move starts from
    moved: np.ndarray
    velocity: np.ndarray
    values: np.ndarray  # (circuit values, particles) at the moved roots, as is the next
    slopes: np.ndarray
    loglik: np.ndarray  # (1, particles), as is the next
    scratch: np.ndarray
    log_weights: np.ndarray
    sources: np.ndarray
    pace: np.ndarray  # (simplices,): the length of a leapfrog step
    normals: np.ndarray


def anneal(model: Circuit, stages: int, rng: np.random.Generator) -> tuple[float, float]:
    """One estimate of the log evidence, and the variance that it would have if every move mixed fully."""
    simplices, dtype, ends = len(model.exposure), _precision(model), [0]
    for rows in [len(model.alpha)] * 5 + [model.size] * 2 + [1] * 2:
        ends.append(ends[-1] + rows)
    room = aligned_zeros((ends[-1],), dtype)
    vectors = [np.zeros(WIDTH), np.zeros(WIDTH, np.int64), np.zeros(simplices), _shuffled_normals(room.dtype)]
    swarm = _Swarm(*(room[start:stop] for start, stop in pairwise(ends)), *vectors)
    gammas = rng.standard_gamma(model.alpha[:, None], swarm.roots.shape) + 1e-100
    swarm.roots[:] = np.sqrt(normalised(model, gammas))
    swarm.momentum[:] = rng.standard_normal(gammas.shape)
    # Observations begin to tell once there are a few for each simplex.
    onset = simplices / model.counts.sum()
    betas = onset * np.expm1(np.arange(stages + 1) * (math.log1p(1 / onset) / stages))
    return _anneal(model, swarm, betas, rng)


def work_per_stage(model: Circuit) -> float:
    """In products of the circuit at single precision."""
    return _LEAPFROG_STEPS * (len(model.left) + 4 * len(model.alpha)) * np.finfo(_precision(model)).bits / 32


def _precision(model: Circuit) -> type[np.floating]:
    small = model.counts.sum() <= _SINGLE_OBSERVATIONS and model.base.shape[1] <= _SINGLE_FACTORS
    return np.float32 if small and model.alpha.min() >= 0.5 else np.float64


@entry_point
def _anneal(
    model: Circuit, swarm: _Swarm, betas: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    for i in range(len(swarm.roots)):
        store(swarm.values, i, load(swarm.roots, i) * load(swarm.roots, i))
    store(swarm.loglik, 0, differentiate(model, swarm.values, swarm.slopes, len(betas) > 0))
    for i in range(len(swarm.roots)):
        store(swarm.gradient, i, load(swarm.slopes, i))
    log_evidence, variance, size = 0.0, 0.0, 0.3
    for stage in range(1, len(betas)):
        gain, spread, effective = _reweight(swarm.log_weights, swarm.loglik, betas[stage] - betas[stage - 1])
        log_evidence += gain
        variance += spread / WIDTH
        if effective < 0.7 * WIDTH:
            _resample(swarm, rng.random())
        for simplex in range(len(swarm.pace)):
            swarm.pace[simplex] = size / math.sqrt(1 + betas[stage] * model.exposure[simplex])
        acceptance = _move(model, swarm, betas[stage], rng)
        size = min(size * math.exp(_ADAPTATION * (acceptance - _TARGET_ACCEPTANCE)), 1.0)
    return log_evidence, variance


@inlined
def _reweight(log_weights: np.ndarray, loglik: np.ndarray, rise: float) -> tuple[float, float, float]:
    """Keep the mean weight at 1. Return the log of its growth, the increments' variance and the ESS."""
    top, mean = -np.inf, 0.0
    for p in range(WIDTH):
        log_weights[p] += rise * loglik[0, p]
        top = max(top, log_weights[p])
        mean += loglik[0, p] / WIDTH
    total, squares, spread = 0.0, 0.0, 0.0
    for p in range(WIDTH):
        weight = math.exp(log_weights[p] - top)
        total += weight
        squares += weight**2
        spread += (rise * (loglik[0, p] - mean)) ** 2 / WIDTH
    gain = top + math.log(total / WIDTH)
    for p in range(WIDTH):
        log_weights[p] -= gain
    return gain, spread, total**2 / squares


@inlined
def _resample(swarm: _Swarm, shift: float) -> None:
    """Systematic resampling."""
    source, reached = 0, math.exp(swarm.log_weights[0])
    for p in range(WIDTH):
        while reached < p + shift and source < WIDTH - 1:
            source += 1
            reached += math.exp(swarm.log_weights[source])
        swarm.sources[p] = source
    for p in range(WIDTH):
        swarm.log_weights[p] = 0
    for array in (swarm.roots, swarm.gradient, swarm.momentum, swarm.loglik):
        for i in range(len(array)):
            store(swarm.scratch, 0, load(array, i))
            for p in range(WIDTH):
                array[i, p] = swarm.scratch[0, swarm.sources[p]]


@inlined
def _move(model: Circuit, swarm: _Swarm, beta: float, rng: np.random.Generator) -> float:
    """One Hamiltonian trajectory for each particle. Returns the share accepted.

    Each is kept with chance min(1, exp(energy before - energy after)), as in Byrne and Girolami (2013).
    A particle whose trajectory is refused turns back (Horowitz 1991).
    """
    _launch(model, swarm, rng)
    loglik = load(swarm.loglik, 0)
    before = _energy(model, swarm) - beta * loglik
    for i in range(len(swarm.roots)):
        store(swarm.momentum, i, -1.0 * load(swarm.velocity, i))
    for left in range(_LEAPFROG_STEPS - 1, -1, -1):
        _kick(model, swarm, beta, 0.5 if left == _LEAPFROG_STEPS - 1 else 1.0)
        _rotate(model, swarm)
        loglik = differentiate(model, swarm.values, swarm.slopes, left == 0)
    _kick(model, swarm, beta, 0.5)
    gain = before - _energy(model, swarm) + beta * loglik
    for p in range(WIDTH):
        swarm.scratch[0, p] = rng.random()
    bar = log(load(swarm.scratch, 0))
    store(swarm.loglik, 0, where_less(bar, gain, loglik, load(swarm.loglik, 0)))
    for kept, moved in (
        (swarm.roots, swarm.moved),
        (swarm.gradient, swarm.slopes),
        (swarm.momentum, swarm.velocity),
    ):
        for i in range(len(kept)):
            store(kept, i, where_less(bar, gain, load(moved, i), load(kept, i)))
    store(swarm.scratch, 0, where_less(bar, gain, 1 / WIDTH, 0.0))
    accepted = 0.0
    for p in range(WIDTH):
        accepted += swarm.scratch[0, p]
    return accepted


@inlined
def _launch(model: Circuit, swarm: _Swarm, rng: np.random.Generator) -> None:
    """Start from the particles, with their velocities along each sphere partly drawn afresh."""
    for i in range(len(swarm.roots)):
        store(swarm.moved, i, load(swarm.roots, i))
        store(swarm.slopes, i, load(swarm.gradient, i))
        fresh = math.sqrt(1 - _PERSISTENCE**2) * window(swarm.normals, int(rng.random() * _QUANTILES))
        store(swarm.velocity, i, _PERSISTENCE * load(swarm.momentum, i) + fresh)
    _kick(model, swarm, 0.0, 0.0)


@inlined
def _energy(model: Circuit, swarm: _Swarm) -> Any:
    """The kinetic energy, less the log prior."""
    energy = zeros_for(swarm.moved)
    for i in range(len(swarm.moved)):
        energy += 0.5 * load(swarm.velocity, i) * load(swarm.velocity, i)
        if model.alpha[i] != 0.5:
            energy -= (model.alpha[i] - 0.5) * log(load(swarm.moved, i) * load(swarm.moved, i))
    return energy


@inlined
def _kick(model: Circuit, swarm: _Swarm, beta: float, fraction: float) -> None:
    """Add the gradient of the log density to the velocity, and keep the part along each sphere."""
    roots, velocity = swarm.moved, swarm.velocity
    for simplex in range(len(swarm.pace)):
        push = 2 * fraction * swarm.pace[simplex]
        outward = length2 = zeros_for(roots)
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            root = load(roots, i)
            pushed = load(velocity, i) + push * beta * load(swarm.slopes, i) * root
            if model.alpha[i] != 0.5:
                pushed += push * (model.alpha[i] - 0.5) / root
            store(velocity, i, pushed)
            outward += pushed * root
            length2 += root * root
        outward *= 2.0 - length2  # 1 but for rounding, which the strong outward pull would amplify
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            store(velocity, i, load(velocity, i) - outward * load(roots, i))


@inlined
def _rotate(model: Circuit, swarm: _Swarm) -> None:
    """Follow each great circle by Cayley's rotation, which is exact without sines."""
    roots, velocity = swarm.moved, swarm.velocity
    for simplex in range(len(swarm.pace)):
        time = swarm.pace[simplex]
        speed2 = length2 = zeros_for(roots)
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            speed2 += load(velocity, i) * load(velocity, i)
            length2 += load(roots, i) * load(roots, i)
        shrink = 1.0 / (1.0 + time * time / 4 * speed2)
        cosine, reach = 2.0 * shrink - 1.0, time * shrink
        for i in range(model.bounds[simplex], model.bounds[simplex + 1]):
            root = load(roots, i) * (1.5 - 0.5 * length2)  # rounding must not lead off the sphere
            moved = cosine * root + reach * load(velocity, i)
            store(velocity, i, cosine * load(velocity, i) - reach * speed2 * root)
            store(roots, i, moved)
            store(swarm.values, i, moved * moved)
