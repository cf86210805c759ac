"""The evidence of an additive mechanism (`compiler.additive`) by Laplace's method, from counts that may be fractional.

A point is one entry of a family's table: its parents' predictors, a level of the child, and a count.
"""

from __future__ import annotations

import inspect
import math
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.additive import COEFFICIENT_SCALE, INTERCEPT_SCALE
from admg2pymc.runtime.jit import step, vectorised
from admg2pymc.runtime.special import exp, log

MAX_COEFFICIENTS = 64
MAX_POINTS = 1 << 18
_ROOM = 1 << 22
_MAX_STEPS = 60
_OPTIMISM = 4.0  # the most that is left to gain, in multiples of what Newton's step promises


class Form(NamedTuple):
    levels: int
    width: int  # the number of predictors
    cumulative: bool  # as two levels may be taken to be


class Regression(NamedTuple):
    """The points, sorted by level, and room to fit them."""

    starts: np.ndarray  # the first point of each level, then the number of them all
    counts: np.ndarray
    predictors: np.ndarray  # (width, points), flat
    log_chances: np.ndarray  # of each point, under the coefficients
    work: np.ndarray
    coefficients: np.ndarray  # the cuts and then the slopes, or each level's slopes and then its intercept
    gradient: np.ndarray
    move: np.ndarray
    hessian: np.ndarray  # its lower triangle

    @staticmethod
    def empty() -> Regression:
        arrays = (np.empty(size) for size in (MAX_POINTS, _ROOM, MAX_POINTS, _ROOM, *[MAX_COEFFICIENTS] * 3))
        arrays_and_hessian = *arrays, np.empty((MAX_COEFFICIENTS, MAX_COEFFICIENTS))
        return Regression(np.empty(MAX_COEFFICIENTS + 2, np.int64), *arrays_and_hessian)


@step
def coefficients_in(form: Form) -> int:
    return form.levels - 1 + form.width * (1 if form.cumulative else form.levels - 1)


@step
def has_room(form: Form, points: int) -> bool:
    coefficients = form.levels - 1 + form.width * (1 if form.cumulative else form.levels - 1)
    return (
        coefficients <= MAX_COEFFICIENTS
        and points <= MAX_POINTS
        and points * (max(form.levels, form.width) + 3) <= _ROOM
    )


fits_in_room = inspect.unwrap(has_room)  # as plain Python


@step
def start_without_slopes(room: Regression, form: Form) -> None:
    starts, below = room.starts, 0.0
    total = _total(room.counts[: starts[form.levels]]) + form.levels / 2
    first = _total(room.counts[: starts[1]]) + 0.5
    for place in range(coefficients_in(form)):
        room.coefficients[place] = 0
    for level in range(form.levels - 1):
        if form.cumulative:
            below += _total(room.counts[starts[level] : starts[level + 1]]) + 0.5
            room.coefficients[level] = math.log(below / (total - below))
        else:
            count = _total(room.counts[starts[level + 1] : starts[level + 2]]) + 0.5
            room.coefficients[level * (form.width + 1) + form.width] = math.log(count / first)


@step
def additive_cost(room: Regression, form: Form, tolerance: float, ceiling: float) -> float:
    """The negative log evidence, by Newton's method from the present coefficients; infinite if far past `ceiling`."""
    size, least, cost = coefficients_in(form), np.inf, np.inf
    for _ in range(_MAX_STEPS):
        loss = _cumulative_loss(room, form) if form.cumulative else _multinomial_loss(room, form)
        if not loss < least:
            for place in range(size):
                room.move[place] /= 2
                room.coefficients[place] += room.move[place]
            continue
        promised, log_root_determinant = _solve(room, size)
        least, cost = loss, loss - promised + log_root_determinant + _log_volume(room, form)
        if promised < tolerance:
            break
        if cost - (_OPTIMISM - 1) * promised > ceiling:
            return np.inf
        for place in range(size):
            room.coefficients[place] -= room.move[place]
    return cost


@step
def _log_volume(room: Regression, form: Form) -> float:
    """The priors' constants. The Gaussian is fitted to the logs of the gaps between cuts, which may be near 0."""
    cuts = form.levels - 1
    volume = cuts * math.log(INTERCEPT_SCALE) + (coefficients_in(form) - cuts) * math.log(COEFFICIENT_SCALE)
    for cut in range(1, cuts if form.cumulative else 0):
        volume += math.log((room.coefficients[cut] - room.coefficients[cut - 1]) / (cut + 1))
    return volume


@step
def _prior_loss(room: Regression, form: Form) -> float:
    """Starts the gradient and the Hessian too."""
    loss = 0.0
    for place in range(coefficients_in(form)):
        is_intercept = place < form.levels - 1 if form.cumulative else place % (form.width + 1) == form.width
        precision = 1 / (INTERCEPT_SCALE if is_intercept else COEFFICIENT_SCALE) ** 2
        for other in range(place):
            room.hessian[place, other] = 0
        room.hessian[place, place] = precision
        room.gradient[place] = precision * room.coefficients[place]
        loss += room.gradient[place] * room.coefficients[place] / 2
    return loss


@step
def _cumulative_loss(room: Regression, form: Form) -> float:
    """A level's chance is expit(upper) expit(-lower) (1 - exp(lower - upper)): one binary regression at each cut."""
    starts, cuts, points = room.starts, form.levels - 1, room.starts[form.levels]
    gradient, hessian, work = room.gradient, room.hessian, room.work
    linear, pulls, bends = work[:points], work[points : 2 * points], work[2 * points : 3 * points]
    at_cut = work[3 * points : 4 * points]
    loss = _prior_loss(room, form)
    _fill(work[: 3 * points], 0.0)
    _fill(room.log_chances[:points], 0.0)
    for cut in range(1, cuts):
        if not room.coefficients[cut] > room.coefficients[cut - 1]:
            return np.inf
        loss += _gap_loss(room, cut)
    for slope in range(form.width):
        _add_multiple(linear, room.coefficients[cuts + slope], room.predictors[slope * points :])
    for cut in range(cuts):
        for level in range(cut, cut + 2):
            first, last, sign = starts[level], starts[level + 1], 1.0 if level == cut else -1.0
            gradient[cut] -= _add_side(
                room.coefficients[cut],
                sign,
                linear[first:last],
                room.counts[first:],
                room.log_chances[first:],
                pulls[first:],
                at_cut[first:],
            )
        first, last = starts[cut], starts[cut + 2]
        _add_multiple(bends[first:last], 1.0, at_cut[first:])
        hessian[cut, cut] += _total(at_cut[first:last])
        for slope in range(form.width):
            hessian[cuts + slope, cut] -= _dot(at_cut[first:last], room.predictors[slope * points + first :])
    for slope in range(form.width):
        column = room.predictors[slope * points :]
        gradient[cuts + slope] += _dot(pulls, column)
        _multiply(at_cut, bends, column)
        for other in range(slope + 1):
            hessian[cuts + slope, cuts + other] += _dot(at_cut, room.predictors[other * points :])
    return loss - _dot(room.counts[:points], room.log_chances)


@step
def _gap_loss(room: Regression, level: int) -> float:
    """Enters the factor of a level's two cuts in its chances, and returns the Jacobian's share of the loss."""
    first, last = room.starts[level], room.starts[level + 1]
    gap, count = room.coefficients[level] - room.coefficients[level - 1], _total(room.counts[first:last])
    odds = 1 / math.expm1(gap)
    _fill(room.log_chances[first:last], -math.log1p(odds))
    pull, bend = count * odds + 1 / gap, count * odds * (1 + odds) + 1 / gap**2
    room.gradient[level] -= pull
    room.gradient[level - 1] += pull
    room.hessian[level, level] += bend
    room.hessian[level - 1, level - 1] += bend
    room.hessian[level, level - 1] -= bend
    return -math.log(gap)


@vectorised
def _add_side(
    cut: float,
    sign: float,
    linear: np.ndarray,
    counts: np.ndarray,
    log_chances: np.ndarray,
    pulls: np.ndarray,
    bends: np.ndarray,
) -> float:
    """For points just below a cut (`sign` 1) or just above. Pulls and bends are the loss's derivatives in `linear`."""
    # Two loops, for one over so many arrays would not be vectorised.
    for point in range(len(linear)):
        logit = sign * (cut - linear[point])
        odds = exp(-abs(logit))
        likelier = 1 / (1 + odds)
        log_chances[point] += min(logit, 0.0) + log(likelier)
        bends[point] = likelier * (odds if logit > 0 else 1.0)
    total = 0.0
    for point in range(len(linear)):
        missed = counts[point] * bends[point]
        pulls[point] += sign * missed
        bends[point] = missed * (1 - bends[point])
        total += missed
    return sign * total


@step
def _multinomial_loss(room: Regression, form: Form) -> float:
    starts, points, block, work = room.starts, room.starts[form.levels], form.width + 1, room.work
    counts, predictors = room.counts[:points], room.predictors
    weights = work[form.levels * points : (form.levels + 1) * points]
    product = work[(form.levels + 1) * points : (form.levels + 2) * points]
    loss = _prior_loss(room, form)
    _fill(predictors[form.width * points : block * points], 1.0)
    _fill(work[: form.levels * points], 0.0)
    for place in range(coefficients_in(form)):
        level, column = place // block + 1, predictors[place % block * points :]
        _add_multiple(work[level * points : (level + 1) * points], room.coefficients[place], column)
    _softmax(room, form.levels, weights, product)
    for level in range(1, form.levels):
        chances, row = work[level * points :], (level - 1) * block
        _multiply(weights, counts, chances)
        for slope in range(block):
            column = predictors[slope * points :]
            seen = _dot(counts[starts[level] : starts[level + 1]], column[starts[level] :])
            room.gradient[row + slope] += _dot(weights, column) - seen
        for other in range(1, level + 1):
            for point in range(points):
                rest = (level == other) - work[np.uint64(other * points + point)]
                weights[point] = counts[point] * chances[point] * rest
            for slope in range(block):
                _multiply(product, weights, predictors[slope * points :])
                for second in range(slope + 1):
                    bend = _dot(product, predictors[second * points :])
                    room.hessian[row + slope, (other - 1) * block + second] += bend
                    if other < level and second < slope:
                        room.hessian[row + second, (other - 1) * block + slope] += bend
    return loss - _dot(counts, room.log_chances)


@vectorised
def _softmax(room: Regression, levels: int, tops: np.ndarray, totals: np.ndarray) -> None:
    """Turn the logits in `work[level, point]` into chances."""
    points = len(tops)
    _fill(tops, 0.0)
    _fill(totals, 0.0)
    for level in range(levels):
        logits = room.work[level * points :]
        for point in range(points):
            tops[point] = max(tops[point], logits[point])
        for point in range(room.starts[level], room.starts[level + 1]):
            room.log_chances[point] = logits[point]
    for level in range(levels):
        logits = room.work[level * points :]
        for point in range(points):
            logits[point] = exp(logits[point] - tops[point])
            totals[point] += logits[point]
    for point in range(points):
        room.log_chances[point] -= tops[point] + log(totals[point])
    for level in range(levels):
        odds = room.work[level * points :]
        for point in range(points):
            odds[point] /= totals[point]


@step
def _solve(room: Regression, size: int) -> tuple[float, float]:
    """Newton's move, by Cholesky's method in place. Returns the gain that it promises, and half the log determinant."""
    root, move, promised, logs = room.hessian, room.move, 0.0, 0.0
    for row in range(size):
        for column in range(row):
            shared = _dot(root[row][:column], root[column])
            root[row, column] = (root[row, column] - shared) / root[column, column]
        root[row, row] = math.sqrt(root[row, row] - _dot(root[row][:row], root[row]))
        move[row] = (room.gradient[row] - _dot(root[row][:row], move)) / root[row, row]
        promised += move[row] ** 2 / 2
        logs += math.log(root[row, row])
    for row in range(size - 1, -1, -1):
        move[row] /= root[row, row]
        _add_multiple(move[:row], -move[row], root[row])
    return promised, logs


# These run over the length of their first argument.
@vectorised
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    total = 0.0
    for place in range(len(one)):
        total += one[place] * other[place]
    return total


@vectorised
def _total(values: np.ndarray) -> float:
    total = 0.0
    for place in range(len(values)):
        total += values[place]
    return total


@step
def _fill(values: np.ndarray, value: float) -> None:
    for place in range(len(values)):
        values[place] = value


@vectorised
def _add_multiple(totals: np.ndarray, factor: float, values: np.ndarray) -> None:
    for place in range(len(totals)):
        totals[place] += factor * values[place]


@step
def _multiply(products: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    for place in range(len(products)):
        products[place] = one[place] * other[place]
