"""The exact Gibbs step for a latent's weights under fractional, tempered counts.

With w = beta N and a cell's mass S = sum_u g_u M(cell, u), the identity
S^w = S^ceil(w) * integral of t^(ceil(w) - w - 1) exp(-t S) dt / Gamma(ceil(w) - w)
makes the exponent whole. Given t, and the ceil(w) observations shared out among the states, each unnormalised
weight g_u is an independent Gamma draw.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from admg2pymc.runtime.jit import inlined
from admg2pymc.runtime.variates import binomial, gamma, log_gamma_variate


class Shares(NamedTuple):
    """Scratch space of the step."""

    unshared: np.ndarray  # (cells,) observations not yet given to a state
    tilt: np.ndarray  # (cells,) t
    chance: np.ndarray  # (states, terms) a state's part of the mass of itself and the states before it
    proposed: np.ndarray  # (states,) the new log weights

    @staticmethod
    def allocate(cells: int, states: int, terms: int) -> Shares:
        return Shares(np.zeros(cells, np.int64), np.zeros(cells), np.empty((states, terms)), np.empty(states))


@inlined
def _cell(cell_of: np.ndarray | None, state: int, term: int) -> int:
    return term if cell_of is None else cell_of[state, term]


@inlined
def _coefficient(coefficients: np.ndarray | None, state: int, term: int) -> float:
    return 1.0 if coefficients is None else coefficients[state, term]


@inlined
def add_up(
    states: np.ndarray,
    weights: np.ndarray,
    cell_of: np.ndarray | None,
    coefficients: np.ndarray | None,
    mass: np.ndarray,
    shares: Shares,
) -> None:
    """Add the states' terms to the cells' `mass`, and note each term's part of the running sum.

    M comes as the one cell that a state has in each context (`cell_of`), or in full (`coefficients`).
    """
    for state in states:
        weight = weights[state]
        for term in range(shares.chance.shape[1]):
            cell = _cell(cell_of, state, term)
            part = weight * _coefficient(coefficients, state, term)
            mass[cell] += part
            shares.chance[state, term] = part / mass[cell] if part > 0 else 0.0


@inlined
def propose_weights(
    states: np.ndarray,
    cell_of: np.ndarray | None,
    coefficients: np.ndarray | None,
    mass: np.ndarray,
    counts: np.ndarray,
    beta: float,
    concentration: float,
    base_rate: float,
    shares: Shares,
    rng: Generator,
) -> None:
    """Draw `shares.proposed`, after `add_up` on the same states. Quickest with the heaviest states last."""
    for cell in range(len(counts)):
        tempered = beta * counts[cell]
        whole = math.ceil(tempered)
        shares.unshared[cell] = whole
        shares.tilt[cell] = gamma(rng, whole - tempered) / mass[cell] if whole > tempered else 0.0
    for state in states[::-1]:
        taken = 0
        rate = base_rate
        for term in range(shares.chance.shape[1]):
            cell = _cell(cell_of, state, term)
            rate += shares.tilt[cell] * _coefficient(coefficients, state, term)
            if shares.unshared[cell] > 0 and shares.chance[state, term] > 0:
                share = binomial(rng, shares.unshared[cell], shares.chance[state, term])
                shares.unshared[cell] -= share
                taken += share
        shares.proposed[state] = log_gamma_variate(rng, concentration + taken) - math.log(rate)
