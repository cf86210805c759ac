"""Metropolis moves of many walkers at once, under any density that the reference likelihood can be a part of.

The compiled sweeps cannot serve as proposals, since a sweep in a fixed order is not reversible.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from admg2pymc.compiler.mechanisms import Additive, ChanceTable, Mechanism
from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.answers import Draws

Proposed = tuple[np.ndarray, np.ndarray]  # new values, and the log of the prior's ratio times the proposal's

_WIDEST_STEP = 6.0
_TINY = 1e-300


class Move(NamedTuple):
    plan: Plan
    key: Any  # of the array that it changes
    size: int  # the entries that it chooses among
    propose: Callable[[np.ndarray, np.random.Generator], Proposed]


def moves_of(plans: Sequence[Plan], drawn: Draws, beta: float) -> list[Move]:
    """`drawn` gives a regression the shape of its steps."""
    moves = []
    for plan in plans:
        narrowest = 1 / math.sqrt(1 + beta * plan.n)
        for latent in (latent for latent in plan.latents if latent.states > 1):
            moves.append(
                Move(plan, latent.members, 2 * latent.states, partial(_transfer, latent.alpha, narrowest))
            )
        for each in plan.mechanisms:
            size, propose = math.prod(each.parameter_shape), partial(_respond, each)
            if isinstance(each, ChanceTable):
                size, propose = (
                    size - math.prod(each.shape),
                    partial(_transfer, each.concentration, narrowest),
                )
            elif isinstance(each, Additive):
                values, axes = np.linalg.eigh(np.atleast_2d(np.cov(drawn[each.name].T)))
                propose = partial(_shift, each, (axes * np.sqrt(np.abs(values))).T)
            moves.append(Move(plan, each.name, size, propose))
    return moves


def _steps(narrowest: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """Of every scale, since the data pin some directions and leave others free."""
    return rng.standard_normal(count) * np.exp(
        rng.uniform(math.log(narrowest), math.log(_WIDEST_STEP), count)
    )


def _transfer(alpha: np.ndarray, narrowest: float, values: np.ndarray, rng: np.random.Generator) -> Proposed:
    """Change the log odds of two entries of one Dirichlet vector, and keep their sum."""
    count, levels = len(values), values.shape[-1]
    vectors = values.reshape(count, -1, levels).copy()
    first = rng.integers(levels, size=count)
    pair = np.array([first, (first + rng.integers(1, levels, count)) % levels])
    place = np.arange(count), rng.integers(vectors.shape[1], size=count), pair
    old = np.maximum(vectors[place], _TINY)
    odds = np.log(old[0] / old[1]) + _steps(narrowest, count, rng)
    vectors[place] = new = np.maximum(old.sum(axis=0) * expit([odds, -odds]), _TINY)
    return vectors.reshape(values.shape), (alpha[pair] * (np.log(new) - np.log(old))).sum(axis=0)


def _respond(mechanism: Mechanism, values: np.ndarray, rng: np.random.Generator) -> Proposed:
    """Give one state another response in one row."""
    count, (_, lowest, highest, ordered) = len(values), mechanism.responses
    table = values.reshape(count, mechanism.rows, -1).copy()
    row = rng.integers(mechanism.rows, size=count)
    place, options = (
        (np.arange(count), row, rng.integers(table.shape[2], size=count)),
        (highest - lowest + 1)[row],
    )
    table[place] = (
        lowest[row] + (table[place] - lowest[row] + rng.integers(1, np.maximum(options, 2))) % options
    )
    in_order = (table[:, ordered[:, 0]] <= table[:, ordered[:, 1]]).all(axis=(1, 2))
    return table.reshape(values.shape), np.where(in_order, 0.0, -np.inf)


def _shift(mechanism: Additive, axes: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> Proposed:
    """Along one principal axis of the coefficients."""
    new = values + _steps(0.3, len(values), rng)[:, None] * axes[rng.integers(len(axes), size=len(values))]
    ratio = ((values**2 - new**2) / mechanism.scales**2).sum(axis=1) / 2
    in_order = (np.diff(mechanism.split(new)[0]) > 0).all(axis=1, keepdims=True) | (not mechanism.cumulative)
    return np.where(in_order, new, values), ratio
