"""How far sampling error could move a bound: the profile likelihood of the components with one cause or none.

A limit is the extreme of the query over the models whose deviance from the best fit is within a chi-squared
quantile. A bound is the largest of several terms, and where they tie one degree of freedom is too few, so each
inequality that binds at the limit adds one (Cox and Shi 2023).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_array, block_diag, coo_array
from scipy.special import chdtri

from admg2pymc.effects.expressions import Expression, evaluate, gradient
from admg2pymc.effects.multilinear import lowest_between
from admg2pymc.effects.one_cause import Columns, Conditionals, Stratum
from admg2pymc.effects.programs import solved, summing
from admg2pymc.runtime.clock import tick

_MOST_STEPS = 30
_MOST_ROUNDS = 60
_SETTLED = 0.005  # of the margin
_FURTHEST = 8.0  # standard errors, past which a cell's loss grows along its tangent


class _Limit(NamedTuple):
    point: np.ndarray
    binding: int  # inequalities that hold the limit back, and not the best fit
    design_effect: (
        float  # by which survey weights inflate the variance along the way to it (Rao and Scott 1984)
    )


def profile_margin(
    expression: Expression, extreme: np.ndarray, parts: Sequence[Conditionals | Stratum], level: float
) -> float:
    """How far below its value at `extreme` the expression can go, by Frank and Wolfe's steps."""
    point, freedom, design_effect, cost = extreme, 1, 1.0, np.zeros(len(extreme))
    first = value = float(evaluate(expression, point))
    if not math.isfinite(first):
        return math.inf
    # A pinch of every factor, so that one which is multiplied by zero still has a slope.
    inside = np.full(len(point), 1e-7)
    for _ in range(_MOST_STEPS if parts else 0):
        if not np.isfinite(slopes := gradient(expression, point + inside)).all() or not slopes[1:].any():
            break
        slopes = np.append(0, slopes[1:]) / np.abs(slopes[1:]).max()
        if np.abs(slopes - cost).max() < 1e-9:
            break
        limit = _linear_limit(parts, slopes, point, design_effect * chdtri(freedom, 1 - level) / 2, level)
        before, (point, lowest) = value, lowest_between(expression, point, limit.point)
        value, cost = float(lowest), slopes
        if 1 + limit.binding > freedom or limit.design_effect > 1.01 * design_effect:
            freedom, design_effect = max(freedom, 1 + limit.binding), max(design_effect, limit.design_effect)
            cost = 0 * cost
        elif not before - value > _SETTLED * (first - value):
            break
        if value == -math.inf:
            break
    return first - value


def unseen_count(level: float) -> float:
    """The most that a cell's expected count can be when none was seen, by Poisson's exact limit."""
    return -math.log((1 - level) / 2)


def _linear_limit(
    parts: Sequence[Conditionals | Stratum], cost: np.ndarray, point: np.ndarray, nats: float, level: float
) -> _Limit:
    """The log-likelihood lost is linear in the weights, plus a convex function of each cell's probability."""
    edge = chdtri(1, 1 - level) / 2 / unseen_count(level)
    for _ in range(_MOST_ROUNDS):
        tick("finding the interval")
        each = [part.columns() for part in parts]
        every = _joined(each)
        counted = np.flatnonzero(every.counts)
        observed, counts, fitted = (
            every.observed.tocsr()[counted],
            every.counts[counted],
            every.fitted[counted],
        )
        # The linear part is the price of leaving the model's edge, as by filling an empty cell. It is lowered
        # so that such a cell gets its exact limit.
        score = (counts / fitted) @ observed
        best = np.zeros(every.group[-1] + 1)
        np.maximum.at(best, every.group, score)
        loss, columns = edge * (best[every.group] - score), len(score)
        steps, slopes, lengths = _tangents(counts, fitted)
        sums = summing(every.group, np.arange(columns), (len(best), columns))
        matrix = block_array(
            [[observed, -steps, None], [sums, None, None], [loss[None], slopes[None], np.ones((1, 1))]],
            format="csc",
        )
        upper = np.concatenate([np.full(columns, np.inf), lengths, [np.inf]])
        objective = np.append(cost[every.positions] @ every.reads, np.zeros(len(upper) - columns))
        targets = np.concatenate([fitted, np.ones(len(best)), [nats]])
        result = solved(objective, matrix, targets, np.column_stack([np.zeros(len(upper)), upper]))
        duals, price = np.zeros(len(every.counts)), -result.eqlin.marginals[-1]
        duals[counted] = result.eqlin.marginals[: len(counted)] + price * edge * counts / fitted
        own_duals = np.split(duals, np.cumsum([len(own.counts) for own in each]))
        strata = [(k, part) for k, part in enumerate(parts) if isinstance(part, Stratum)]
        gain = sum(part.offer_more(cost[part.positions], own_duals[k]) for k, part in strata)
        if gain <= _SETTLED * price * nats + 1e-9:
            break
    point = point.copy()
    point[every.positions] = every.reads @ np.maximum(result.x[:columns], 0)
    splits = np.cumsum([len(own.group) for own in each])
    at_limit, losses = np.split(result.lower.marginals[:columns] < 1e-8, splits), np.split(loss, splits)
    squares = counts * (observed @ result.x[:columns] / fitted - 1) ** 2
    design_effect = squares @ every.inflation[counted] / (squares.sum() or 1)
    return _Limit(point, sum(_binding(each[k], losses[k], at_limit[k]) for k, _ in strata), design_effect)


def _binding(stratum: Columns, loss: np.ndarray, at_limit: np.ndarray) -> int:
    """The dimensions that the face of optimal types has lost, against that of the types of the best fit."""
    cells = np.vstack([stratum.observed.toarray()[stratum.counts > 0], np.ones(len(loss))])
    at_fit = loss <= 1e-3 * math.sqrt(stratum.counts.sum())
    return max(0, int(np.linalg.matrix_rank(cells[:, at_fit]) - np.linalg.matrix_rank(cells[:, at_limit])))


def _tangents(counts: np.ndarray, fitted: np.ndarray) -> tuple[coo_array, np.ndarray, np.ndarray]:
    """Steps of each cell's probability, with their losses and their lengths, in standard errors.

    At r times its fitted probability a cell loses count x (r - 1 - log r). Tangents lie below that, so the region
    that they give is a little too large, and never too small.
    """
    nearest, ratio = 0.4 / math.sqrt(len(counts) + 1), 1.6 if len(counts) < 200 else 2.0
    errors = np.append(0, nearest * ratio ** np.arange(1 + math.log(_FURTHEST / nearest, ratio)))
    root = np.sqrt(counts)[:, None, None]
    sign = np.array([[1.0], [-1.0]])
    logs = 2 * sign * np.log1p(errors / (2 * root))  # (cells, up and down, tangents)
    slopes = -np.expm1(-logs)
    meetings = np.abs(np.diff(logs) / np.diff(slopes) - 1)
    lengths = np.diff(meetings, prepend=0, append=np.inf) * root
    moves = np.broadcast_to(sign * fitted[:, None, None] / root, logs.shape).ravel()
    cell = np.repeat(np.arange(len(counts)), 2 * len(errors))
    steps = coo_array((moves, (cell, np.arange(len(cell)))), shape=(len(counts), len(cell)))
    return steps, (np.abs(slopes) * root).ravel(), lengths.ravel()


def _joined(each: list[Columns]) -> Columns:
    positions, reads, observed, groups, *of_observations = zip(*each, strict=True)
    starts = np.cumsum([0, *(own[-1] + 1 for own in groups)])
    group = np.concatenate([own + start for own, start in zip(groups, starts, strict=False)])
    return Columns(
        np.concatenate(positions),
        block_diag(reads),
        block_diag(observed),
        group,
        *map(np.concatenate, of_observations),
    )
