"""Functions written without branches or library calls, so that loops over them use vector instructions."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.runtime.jit import inlined, vectorised

_FRACTION_BITS = 52
_EXPONENT_BIAS = 1023
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_NEGLIGIBLE_LOG = -100.0
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ATANH = tuple(2 / odd for odd in range(19, 0, -2))
_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = 0.0
    for coefficient in coefficients:
        value = value * x + coefficient
    return value


@inlined
def log(x: float) -> float:
    """Of a positive number, by the series of atanh once the powers of two are taken out."""
    pattern = np.float64(x).view(np.int64)
    exponent = (pattern - _ROOT_HALF_BITS) >> _FRACTION_BITS
    rest = np.int64(pattern - (exponent << _FRACTION_BITS)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    return exponent * math.log(2) + ratio * _polynomial(_ATANH, ratio * ratio)


@inlined
def exp(x: float) -> float:
    """Of a number that is at most 0. It levels off well before arithmetic slows down on tiny numbers."""
    x = max(x, _NEGLIGIBLE_LOG)
    octaves = np.floor(x * (1 / math.log(2)) + 0.5)
    scale = np.int64((np.int64(octaves) + _EXPONENT_BIAS) << _FRACTION_BITS).view(np.float64)
    return scale * _polynomial(_TAYLOR, x - octaves * math.log(2))


@inlined
def digamma(x: float) -> float:
    """To seven digits, by the asymptotic series at x + 4."""
    outer, inner, inverse = x * (x + 3), (x + 1) * (x + 2), 1 / (x + 4)
    square = inverse * inverse
    series = inverse / 2 + square * (1 / 12 - square * (1 / 120 - square * (1 / 252)))
    return log(x + 4) - series - (2 * x + 3) * (outer + inner) / (outer * inner)


@inlined
def log_gamma(x: float) -> float:
    """Stirling's series at x + 8, brought back by Gamma(x + 1) = x Gamma(x)."""
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7)
    z = x + 8
    inverse = 1 / z
    series = inverse * _polynomial(_STIRLING, inverse * inverse)
    return (z - 0.5) * log(z) - z + _HALF_LOG_TWO_PI + series - log(rising)


@vectorised
def log_rising_sum(counts: np.ndarray, start: int, stop: int, prior: float) -> float:
    """The sum of log Gamma(count + prior) - log Gamma(prior) over a stretch of the counts."""
    total = 0.0
    for place in range(stop - start):
        total += log_gamma(counts[np.uint64(start + place)] + prior)
    return total - (stop - start) * log_gamma(prior)
