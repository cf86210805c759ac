"""Random draws that the kernels share."""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator

from admg2pymc.runtime.jit import inlined, step

_INVERSION_MEAN = 12.0
_MOST_TRIALS_BY_REJECTION = 10**7  # past this, differences of lgamma lose too many digits
_MOST_FACTORS = 24


@inlined
def below(rng: Generator, bound: int) -> int:
    return int(rng.random() * bound)


# Numba compiles its samplers anew for each kind of caller, so each has one.
@step
def gamma(rng: Generator, shape: float) -> float:
    return rng.standard_gamma(shape)


@step
def exponential(rng: Generator) -> float:
    return rng.standard_exponential()


@inlined
def accepts(rng: Generator, log_ratio: float) -> bool:
    """Accept with chance min(1, ratio), as in Metropolis and others (1953). A ratio of NaN is rejected."""
    return log_ratio >= 0 or exponential(rng) > -log_ratio


@inlined
def log_gamma_variate(rng: Generator, shape: float) -> float:
    """The log of a Gamma draw, which for a small shape would itself underflow."""
    if shape >= 1:
        return math.log(gamma(rng, shape))
    # Gamma(a) = Gamma(a + 1) U^(1/a)
    return math.log(gamma(rng, shape + 1)) - exponential(rng) / shape


@inlined
def binomial(rng: Generator, trials: int, chance: float) -> int:
    """A binomial draw that is quick when it is almost surely 0, as it is for most states."""
    flipped = chance > 0.5
    rare = 1 - chance if flipped else chance
    if rare == 0:
        successes = 0
    elif trials * rare <= _INVERSION_MEAN:
        successes = _binomial_by_inversion(rng, trials, rare)
    elif trials < _MOST_TRIALS_BY_REJECTION:
        successes = _binomial_by_rejection(rng, trials, rare)
    else:
        successes = _binomial_by_halving(rng, trials, rare)
    return trials - successes if flipped else successes


@inlined
def _binomial_by_inversion(rng: Generator, trials: int, chance: float) -> int:
    successes = 0
    uniform = rng.random()
    if uniform > 1 - trials * chance:  # P(0) is at least this bound
        mass = math.exp(trials * math.log1p(-chance)) if trials > 1 else 1 - chance
        odds = chance / (1 - chance)
        while uniform > mass > 0 and successes < trials:
            uniform -= mass
            mass *= odds * (trials - successes) / (successes + 1)
            successes += 1
    return successes


@step
def _binomial_by_rejection(rng: Generator, trials: int, chance: float) -> int:
    """Hörmann's transformed rejection (BTRS, 1993), in his symbols. It has far less to set up than numpy's."""
    spread = math.sqrt(trials * chance * (1 - chance))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    while True:
        u, v = rng.random() - 0.5, rng.random()
        from_edge = 0.5 - abs(u)
        k = np.floor((2 * a / from_edge + b) * u + trials * chance + 0.5)
        if not 0 <= k <= trials:
            continue
        if from_edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return int(k)
        v *= (2.83 + 5.1 / b) * spread / (a / from_edge**2 + b)
        if v <= _mass_over_mode(trials, chance, k):
            return int(k)


@step
def _binomial_by_halving(rng: Generator, trials: int, chance: float) -> int:
    """The median of the trials' uniforms is Beta, and settles half of them (Devroye 1986, section X.4.3)."""
    successes = 0
    while trials:
        rank = (trials + 1) // 2
        lower = gamma(rng, float(rank))
        median = lower / (lower + gamma(rng, float(trials + 1 - rank)))
        if median < chance:
            successes, trials, chance = successes + rank, trials - rank, (chance - median) / (1 - median)
        else:
            trials, chance = rank - 1, chance / median
        if trials < _MOST_TRIALS_BY_REJECTION and trials * min(chance, 1 - chance) > _INVERSION_MEAN:
            rare = _binomial_by_rejection(rng, trials, min(chance, 1 - chance))
            return successes + (rare if chance <= 0.5 else trials - rare)
    return successes


@inlined
def _mass_over_mode(trials: int, chance: float, k: float) -> float:
    mode, odds = np.floor((trials + 1) * chance), chance / (1 - chance)
    if abs(k - mode) > _MOST_FACTORS:
        logs = math.lgamma(mode + 1) + math.lgamma(trials - mode + 1)
        return math.exp(logs - math.lgamma(k + 1) - math.lgamma(trials - k + 1) + (k - mode) * math.log(odds))
    above, under = 1.0, 1.0
    for i in range(int(min(k, mode)), int(max(k, mode))):
        above *= odds * (trials - i)
        under *= i + 1
    return above / under if k > mode else under / above


@inlined
def normalise(logs: np.ndarray, linear: np.ndarray) -> None:
    """Shift `logs` so that they are log probabilities, and write the probabilities to `linear`."""
    top = -np.inf
    for value in logs:
        top = max(top, value)
    total = 0.0
    for i in range(len(logs)):
        linear[i] = math.exp(logs[i] - top)
        total += linear[i]
    shift = top + math.log(total)
    for i in range(len(logs)):
        logs[i] -= shift
        linear[i] /= total


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Slice assignment would allocate, to guard against overlap."""
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def fill(target: np.ndarray, value: float) -> None:
    """Slice assignment takes far longer to compile."""
    for i in range(len(target)):
        target[i] = value
