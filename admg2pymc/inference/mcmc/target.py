"""The tempered likelihood that a rung of the ladder samples."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.runtime.jit import inlined

# A cell less probable than this counts as impossible at every positive beta.
UNDERFLOW = 1e-290
# Updates in place leave an absolute error near 1e-16, so a smaller result is summed afresh.
ROUNDING = 1e-9


class Rung(NamedTuple):
    """The target prior x likelihood^beta.

    Deterministic tables can leave an observed cell with no state that produces it: a hole. Any positive beta
    forbids holes. At beta = 0 each costs `hole_penalty`, so the ladder can go on to the prior itself.
    """

    beta: float
    hole_penalty: float


@inlined
def cell_gain(rung: Rung, count: float, old: float, new: float) -> float:
    """The change in the log target when a cell's probability changes."""
    if rung.beta > 0:
        return rung.beta * count * math.log(new / old) if new > UNDERFLOW else -np.inf
    if (new > 0) == (old > 0):
        return 0.0
    return rung.hole_penalty if new > 0 else -rung.hole_penalty


@inlined
def log_target(rung: Rung, loglik: float, holes: int) -> float:
    if rung.beta > 0:
        return rung.beta * loglik
    return -rung.hole_penalty * holes if holes else 0.0


@inlined
def log_likelihood(counts: np.ndarray, probability: np.ndarray) -> float:
    total = 0.0
    for cell in range(len(counts)):
        if not probability[cell] > UNDERFLOW:
            return -np.inf
        total += counts[cell] * math.log(probability[cell])
    return total


@inlined
def count_at_most(values: np.ndarray, bound: float) -> int:
    total = 0
    for value in values:
        total += value <= bound
    return total
