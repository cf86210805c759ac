"""The value of a query in each draw from the posterior."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import number_rows
from admg2pymc.effects.expansion import Expansion, as_events
from admg2pymc.effects.expressions import Expression, Polynomial, evaluate
from admg2pymc.errors import SizeError, listed
from admg2pymc.inference.mcmc.parameters import Parameters
from admg2pymc.inference.response_types import first_entries
from admg2pymc.runtime.clock import overtime, tick

_MOST_AT_ONCE = 4_000_000  # values in one array
_MOST_CAUSES = 50  # einsum has 52 labels


def effect_draws(expansion: Expansion, posteriors: Sequence[Parameters], kept: np.ndarray) -> np.ndarray:
    """In some draws, numbered through all chains. NaN where a condition has no probability."""
    widths = [
        len(block.factors) * max(math.prod(table.latent_sizes) for table in own.plan.tables)
        for block, own in zip(expansion.blocks, posteriors, strict=True)
    ]
    width, values = max(1, _size(expansion.expression), *widths), []
    for draws in np.array_split(kept, min(len(kept), math.ceil(len(kept) * width / _MOST_AT_ONCE))):
        with overtime():
            tick("evaluating the draws")
        point = np.ones((expansion.size, len(draws)))
        for block, own in zip(expansion.blocks, posteriors, strict=True):
            places = np.unravel_index(draws, own.loglik.shape)
            tables, weights = ([array[places] for array in arrays] for arrays in (own.tables, own.weights))
            point[block.positions] = event_probabilities(own.plan, tables, weights, *as_events(block.factors))
        values.append(evaluate(expansion.expression, point, 0.0))
    return np.concatenate(values)


def event_probabilities(
    plan: Plan, tables: list[np.ndarray], weights: list[np.ndarray], entries: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """(events, draws), from parameters whose first axis is of draws."""
    if len(weights) > _MOST_CAUSES:
        raise SizeError(
            f"{listed(plan.members)} have more than {_MOST_CAUSES} hidden causes, which is the limit"
        )
    first = first_entries(plan)
    owner = np.where(values == NO_FACTOR, -1, np.searchsorted(first, entries, "right") - 1)
    kind, result = number_rows(list(owner.T), len(owner)), np.ones((len(owner), len(tables[0])))
    draw, event = len(weights), len(weights) + 1
    for own in (np.flatnonzero(kind == number) for number in np.unique(kind)):
        operands: list[Any] = []
        members = owner[own[0]]
        for member in np.unique(members[members >= 0]):
            shares = np.ones(1)
            for slot in np.flatnonzero(members == member):
                rows, needed = tables[member][:, entries[own, slot] - first[member]], values[own, slot]
                if plan.deterministic:
                    shares = shares * (rows == needed.reshape(-1, *[1] * (rows.ndim - 2)))
                else:
                    shares = np.take_along_axis(rows, needed.reshape(1, -1, *[1] * (rows.ndim - 2)), -1)[
                        ..., 0
                    ]
            operands += [shares, [draw, event, *plan.tables[member].latents]]
        for latent in {k for member in members[members >= 0] for k in plan.tables[member].latents}:
            operands += [weights[latent], [draw, latent]]
        if operands:
            result[own] = np.einsum(*operands, [event, draw], optimize=("greedy", 16 * _MOST_AT_ONCE))
    return result


def _size(expression: Expression) -> int:
    if isinstance(expression, Polynomial):
        return expression.factors.size
    return max(_size(expression.left), _size(expression.right))
