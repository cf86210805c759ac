"""The value of a query in each draw from the posterior."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from admg2pymc.compiler.expansion import Expansion, as_events
from admg2pymc.compiler.expressions import Expression, Polynomial, evaluate
from admg2pymc.inference.likelihood import event_probabilities
from admg2pymc.inference.mcmc.parameters import Parameters
from admg2pymc.runtime.clock import overtime, tick

_MOST_AT_ONCE = 4_000_000  # values in one array


def effect_draws(expansion: Expansion, posteriors: Sequence[Parameters], kept: np.ndarray) -> np.ndarray:
    """In some draws, numbered through all chains. NaN where a condition has no probability."""
    width, values = max(expansion.size, _size(expansion.expression)), []
    for draws in np.array_split(kept, min(len(kept), math.ceil(len(kept) * width / _MOST_AT_ONCE))):
        with overtime():
            tick("evaluating the draws")
        point = np.ones((expansion.size, len(draws)))
        for block, drawn in zip(expansion.blocks, posteriors, strict=True):
            places = np.unravel_index(draws, drawn.loglik.shape)
            tables, weights = (
                [array[places] for array in arrays] for arrays in (drawn.tables, drawn.weights)
            )
            point[block.positions] = event_probabilities(
                drawn.plan, *as_events(block.factors), tables, weights
            ).T
        values.append(evaluate(expansion.expression, point, 0.0))
    return np.concatenate(values)


def _size(expression: Expression) -> int:
    if isinstance(expression, Polynomial):
        return expression.factors.size
    return max(_size(expression.left), _size(expression.right))
