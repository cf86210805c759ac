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
from scipy.sparse import coo_array, vstack
from scipy.special import chdtri, ndtri, stdtrit

from admg2pymc.compiler.expressions import Expression, evaluate, gradient
from admg2pymc.data.survey import Survey
from admg2pymc.effects.multilinear import lowest_between
from admg2pymc.effects.one_cause import Conditionals, Likelihood, Stratum
from admg2pymc.effects.programs import summing
from admg2pymc.inference.linear_program import Listed, Mixed, minimise

_MOST_STEPS = 30
_SETTLED = 0.005  # of the margin
_FURTHEST = 8.0  # standard errors, past which a cell's loss grows along its tangent


class _Limit(NamedTuple):
    point: np.ndarray
    binding: int  # inequalities that hold the limit back, and not the best fit
    design_effect: float  # by which the design scales the variance on the way to it (Rao and Scott 1984)


def profile_margin(
    expression: Expression,
    extreme: np.ndarray,
    parts: Sequence[Conditionals | Stratum],
    level: float,
    survey: Survey | None = None,
) -> float:
    """How far below its value at `extreme` the expression can go, by Frank and Wolfe's steps."""
    point, freedom, design_effect, cost = extreme, 1, 1.0, np.zeros(len(extreme))
    is_measured = survey is None and all((part.likelihood.inflation == 1).all() for part in parts)
    widening = (quantile_of(level, survey) / quantile_of(level, None)) ** 2
    first = value = float(evaluate(expression, point))
    if not math.isfinite(first):
        return math.inf
    # A pinch of every factor, so that one which is multiplied by zero still has a slope.
    inside = min(1e-7, 1e-3 * point[point > 1e-13].min())
    for _ in range(_MOST_STEPS if parts else 0):
        if not np.isfinite(slopes := gradient(expression, point + inside)).all() or not slopes[1:].any():
            break
        slopes = np.append(0, slopes[1:]) / np.abs(slopes[1:]).max()
        if np.abs(slopes - cost).max() < 1e-9:
            break
        nats = widening * design_effect * chdtri(freedom, 1 - level) / 2
        limit = _linear_limit(parts, slopes, point, nats, level, survey)
        if (
            not is_measured
        ):  # an oversampled group's design effect is under 1, so this step may have gone too far
            is_measured, design_effect = True, limit.design_effect
            continue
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


def quantile_of(level: float, survey: Survey | None) -> float:
    """Standard errors on each side of an interval: Student's where they are estimated from clusters."""
    tail = (1 + level) / 2
    return float(ndtri(tail) if survey is None else stdtrit(survey.degrees_of_freedom, tail))


def unseen_count(level: float) -> float:
    """The most that a cell's expected count can be when none was seen, by Poisson's exact limit."""
    return -math.log((1 - level) / 2)


def _linear_limit(
    parts: Sequence[Conditionals | Stratum],
    cost: np.ndarray,
    point: np.ndarray,
    nats: float,
    level: float,
    survey: Survey | None,
) -> _Limit:
    """The log-likelihood lost is linear in the weights, plus a convex function of each cell's probability."""
    edge = chdtri(1, 1 - level) / 2 / unseen_count(level)
    strata = [part for part in parts if isinstance(part, Stratum)]
    tables = [part for part in parts if isinstance(part, Conditionals)]
    each = [_counted(part.likelihood) for part in sorted(parts, key=tables.__contains__)]
    counts, fitted, inflation = (np.concatenate(field) for field in list(zip(*each, strict=True))[3:6])
    # The rows: one for each observation, one for the loss, and one for each sum of weights.
    firsts, loss_row = np.cumsum([0, *(len(part.counts) for part in each)]), len(counts)
    mixed = [
        _mixed(stratum, each[k], cost, edge, np.r_[firsts[k] : firsts[k + 1], loss_row, loss_row + 1 + k])
        for k, stratum in enumerate(strata)
    ]
    size = loss_row + 1 + len(strata)
    steps, slopes, lengths = tangents(counts, fitted)
    blocks = [(-steps, 0, 0), (coo_array(np.append(slopes, 1)[None]), loss_row, 0)]
    costs, starts = [np.zeros(len(slopes) + 1)], [len(slopes) + 1]
    for table, part, first in zip(tables, each[len(strata) :], firsts[len(strata) :], strict=False):
        row, score = table.row_of_event, (part.counts / part.fitted) @ part.observed
        loss = edge * (np.maximum.reduceat(score, np.flatnonzero(np.diff(row, prepend=-1)))[row] - score)
        sums = summing(row, np.arange(len(row)), (row[-1] + 1, len(row)))
        blocks += [(part.observed.tocoo(), first, starts[-1]), (coo_array(loss[None]), loss_row, starts[-1])]
        blocks.append((sums.tocoo(), size, starts[-1]))
        costs.append(cost[part.positions] @ part.reads)
        starts.append(starts[-1] + len(row))
        size += row[-1] + 1
    upper = np.append(lengths, np.full(starts[-1] - len(lengths), np.inf))
    listed = Listed(_placed(blocks, (size, starts[-1])), np.concatenate(costs), upper)
    targets = np.concatenate([fitted, [nats], np.ones(size - loss_row - 1)])
    optimum = minimise(
        mixed,
        listed,
        targets,
        targets,
        "finding the interval",
        lambda optimum: 1e-9 - _SETTLED * optimum.duals[loss_row] * nats,
        row_units=targets,
    )
    holds = [stratum.types.holds(types) for stratum, types in zip(strata, optimum.types, strict=True)]
    events = [*map(np.matmul, holds, optimum.weights), *np.split(optimum.weights[-1], starts)[1:-1]]
    point = point.copy()
    for part, probability in zip(each, events, strict=True):
        point[part.positions] = part.reads @ np.maximum(probability, 0)
    moved = np.concatenate(
        [part.observed @ probability for part, probability in zip(each, events, strict=True)]
    )
    binding = sum(map(_binding, mixed, each, holds, optimum.reduced))
    survey = survey and survey._replace(amounts=vstack([part.amounts for part in each], format="csr"))
    return _Limit(point, binding, _design_effect(moved / fitted - 1, counts, inflation, nats, survey))


def _design_effect(
    scores: np.ndarray, counts: np.ndarray, inflation: np.ndarray, nats: float, survey: Survey | None
) -> float:
    """The scores' variance under the design, over that among independent rows of weight 1.

    The rest of the loss went on cells that are empty. Clusters show nothing of those, so the weights alone count.
    """
    squares = counts * scores**2
    if squares.sum() < 1e-12:
        return 1.0
    of_weights = squares @ inflation / squares.sum()
    if survey is None:
        return of_weights
    rest = max(2 * nats - squares.sum(), 0)
    return ((survey.deviations(scores[:, None]) ** 2).sum() + rest * of_weights) / (squares.sum() + rest)


def _counted(part: Likelihood) -> Likelihood:
    kept = np.flatnonzero(part.counts)
    if len(kept) == len(part.counts):
        return part
    return Likelihood(part.positions, part.reads, *(field[kept] for field in part[2:]))


def _mixed(stratum: Stratum, part: Likelihood, cost: np.ndarray, edge: float, rows: np.ndarray) -> Mixed:
    """A type's loss is the price of leaving the model's edge, as by filling an empty cell.

    `edge` lowers it so that such a cell gets its exact limit.
    """
    stratum.pool.add(stratum.fit_support)
    observed = part.observed.toarray()
    score = (part.counts / part.fitted) @ observed
    offset = np.append(np.zeros(len(observed)), [edge * (score @ stratum.pool.holds).max(), 1])
    matrix = np.vstack([observed, -edge * score, 0 * score])
    return Mixed(stratum.pool, rows, matrix, offset, cost[part.positions] @ part.reads)


def _placed(blocks: list[tuple[coo_array, int, int]], shape: tuple[int, int]) -> coo_array:
    """A matrix of blocks, each with its first row and column."""
    entries = ((block.data, block.row + row, block.col + column) for block, row, column in blocks)
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    return coo_array((values, tuple(places)), shape=shape)


def _binding(mixed: Mixed, part: Likelihood, holds: np.ndarray, reduced: np.ndarray) -> int:
    """The dimensions that the face of optimal types has lost, against that of the types of the best fit."""
    columns = mixed.matrix @ holds + mixed.offset[:, None]
    cells, at_fit = np.delete(columns, -2, axis=0), columns[-2] <= 1e-3 * math.sqrt(part.counts.sum())
    rank = np.linalg.matrix_rank
    return max(0, int(rank(cells[:, at_fit]) - rank(cells[:, reduced < 1e-8])))


def tangents(counts: np.ndarray, fitted: np.ndarray) -> tuple[coo_array, np.ndarray, np.ndarray]:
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
