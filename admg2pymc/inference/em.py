"""EM on a circuit, accelerated and restarted: for the best fit, the posterior mode or a bound on the evidence.

Its state is each parameter's expected count plus its prior.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from admg2pymc.inference.circuit import Circuit, differentiate
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.jit import entry_point, step, vectorised
from admg2pymc.runtime.special import digamma, log

# What is maximised: the log-likelihood, the log posterior in log-odds coordinates, or the variational bound.
LIKELIHOOD, POSTERIOR, VARIATIONAL = range(3)
_SMALLEST_COUNT = 1e-20  # EM never leaves an exact 0
_PRODUCTS_PER_CALL = 2e7


class Schedule(NamedTuple):
    objective: int
    starts: int
    tolerance: float  # nats gained in a cycle
    cycles: int
    patience: int = 5  # cycles under the tolerance
    scouting: int = 0  # if set, each start gets so many cycles, and only the best goes on
    tied_rows: bool = False  # all rows of a table start alike, so that a state means the same in each


class Optimum(NamedTuple):
    height: float
    theta: np.ndarray
    heights: list[float]  # that each start reached


class _Room(NamedTuple):
    values: np.ndarray  # of the circuit, theta first
    slopes: np.ndarray
    once: np.ndarray
    twice: np.ndarray
    leap: np.ndarray


def maximise(
    circuit: Circuit,
    schedule: Schedule,
    rng: np.random.Generator,
    enough: Callable[[list[float]], bool] = lambda heights: False,
) -> Optimum:
    """The best of random starts, until they are spent or their heights are `enough`."""
    heights: list[float] = []
    scale = (1 + circuit.exposure).repeat(_lengths(circuit))
    first_leg = schedule._replace(cycles=schedule.scouting or schedule.cycles)
    while len(heights) < schedule.starts and not (heights and enough(heights)):
        counts = random_parameters(circuit, rng, schedule.tied_rows) * scale
        heights.append(climb(circuit, counts, first_leg))
        if heights.index(max(heights)) == len(heights) - 1:
            best = counts
    height = climb(circuit, best, schedule) if schedule.scouting else max(heights)
    return Optimum(height, normalised(circuit, best), heights)


def climb(circuit: Circuit, counts: np.ndarray, schedule: Schedule) -> float:
    """Improve `counts` in place, and return the height reached."""
    room, progress = _room(circuit), np.array([-np.inf, 4.0, schedule.patience])
    per_call = math.ceil(_PRODUCTS_PER_CALL / len(circuit.left))
    for done in range(0, schedule.cycles, per_call):
        cycles = min(per_call, schedule.cycles - done)
        if _cycles(circuit, room, counts, progress, schedule.objective, schedule.tolerance, cycles):
            break
        tick("fitting by EM")
    return float(progress[0])


def random_parameters(circuit: Circuit, rng: np.random.Generator, tied_rows: bool = False) -> np.ndarray:
    if not tied_rows:
        return normalised(circuit, 0.05 + rng.standard_exponential(len(circuit.alpha)))
    rows, widths = circuit.shapes.T
    profiles = rng.random(widths.sum()) ** 2 + 0.02
    row_widths = widths.repeat(rows)
    shifts = (widths.cumsum() - widths).repeat(rows) - row_widths.cumsum() + row_widths
    return normalised(circuit, profiles[np.arange(len(circuit.alpha)) + shifts.repeat(row_widths)])


def totals(circuit: Circuit, values: np.ndarray) -> np.ndarray:
    """For each parameter, the sum of `values` over its probability vector."""
    return np.add.reduceat(values, circuit.bounds[:-1]).repeat(_lengths(circuit), axis=0)


def normalised(circuit: Circuit, values: np.ndarray) -> np.ndarray:
    return values / totals(circuit, values)


def expect(circuit: Circuit, theta: np.ndarray) -> tuple[float, np.ndarray]:
    """Cheeseman and Stutz's lower bound on the log evidence, which holds at any theta, and the expected counts."""
    room = _room(circuit)
    room.values[: len(theta)] = theta
    return _bound_at(circuit, room), room.once


def probabilities(circuit: Circuit, theta: np.ndarray) -> np.ndarray:
    """Those that go with `circuit.counts`."""
    room = _room(circuit)
    room.values[: len(theta)] = theta
    _bound_at(circuit, room)
    return room.values[-len(circuit.counts) :].copy()


def _lengths(circuit: Circuit) -> np.ndarray:
    return circuit.bounds[1:] - circuit.bounds[:-1]


def _room(circuit: Circuit) -> _Room:
    return _Room(*np.empty((2, circuit.size)), *np.empty((3, len(circuit.alpha))))


@entry_point
def _bound_at(circuit: Circuit, room: _Room) -> float:
    return _expect(circuit, room, room.once) + _completed_evidence(circuit, room.values, room.once)


@entry_point
def _cycles(
    circuit: Circuit,
    room: _Room,
    counts: np.ndarray,
    progress: np.ndarray,
    objective: int,
    tolerance: float,
    cycles: int,
) -> bool:
    """Varadhan and Roland's squared extrapolation (SQUAREM, 2008). Says whether the height has settled.

    `progress` holds the height, the longest stride allowed, and the cycles of patience left.
    """
    for _ in range(cycles):
        _update(circuit, room, objective, counts, room.once)
        reached = _update(circuit, room, objective, room.once, room.twice)
        stride = _extrapolate(counts, room, progress[1])
        leapt = _update(circuit, room, objective, room.leap, counts)
        if leapt >= reached:
            reached, progress[1] = leapt, max(progress[1], 4 * stride)
        else:
            _update(circuit, room, objective, room.twice, counts)
            progress[1] = max(stride / 4, 1.0)
        progress[2] -= reached - progress[0] < tolerance
        progress[0] = max(progress[0], reached)
        if progress[2] <= 0:
            return True
    return False


@step
def _extrapolate(start: np.ndarray, room: _Room, reach: float) -> float:
    """In the roots of the counts, where a step of one size means the same everywhere."""
    speed, bend = 0.0, 1e-300
    for i in range(len(start)):
        a, b, c = math.sqrt(start[i]), math.sqrt(room.once[i]), math.sqrt(room.twice[i])
        speed += (b - a) ** 2
        bend += (c - 2 * b + a) ** 2
    stride = min(max(math.sqrt(speed / bend), 1.0), reach)
    for i in range(len(start)):
        a, b, c = math.sqrt(start[i]), math.sqrt(room.once[i]), math.sqrt(room.twice[i])
        root = a + 2 * stride * (b - a) + stride * stride * (c - 2 * b + a)
        room.leap[i] = max(root * root, room.twice[i] / 100)
    return stride


@step
def _update(
    circuit: Circuit, room: _Room, objective: int, counts: np.ndarray, following: np.ndarray
) -> float:
    """One step of EM. Returns the objective at the parameters that `counts` give."""
    theta = room.values
    for simplex in range(len(circuit.exposure)):
        total = 0.0
        for i in range(circuit.bounds[simplex], circuit.bounds[simplex + 1]):
            total += counts[i]
        if objective == VARIATIONAL:
            for i in range(circuit.bounds[simplex], circuit.bounds[simplex + 1]):
                theta[i] = math.exp(digamma(counts[i]) - digamma(total))
        else:
            for i in range(circuit.bounds[simplex], circuit.bounds[simplex + 1]):
                theta[i] = counts[i] / total
    height = _expect(circuit, room, following)
    if objective == VARIATIONAL:
        height += _completed_evidence(circuit, theta, following)
    elif objective == POSTERIOR:
        height += _log_prior(circuit.alpha, theta)
    for i in range(len(following)):
        following[i] += _SMALLEST_COUNT if objective == LIKELIHOOD else circuit.alpha[i]
    return height


@vectorised
def _log_prior(alpha: np.ndarray, theta: np.ndarray) -> float:
    total = 0.0
    for i in range(len(alpha)):
        total += alpha[i] * log(theta[i])
    return total


@step
def _expect(circuit: Circuit, room: _Room, expected: np.ndarray) -> float:
    """A parameter's expected count is the log-likelihood's slope in its log. Returns the log-likelihood."""
    loglik = differentiate(circuit, room.values, room.slopes, len(expected) > 0)
    for i in range(len(expected)):
        expected[i] = room.values[i] * room.slopes[i]
    return loglik


@step
def _completed_evidence(circuit: Circuit, theta: np.ndarray, expected: np.ndarray) -> float:
    """The Dirichlet-multinomial evidence of the expected counts, less their log-likelihood."""
    evidence = 0.0
    for simplex in range(len(circuit.exposure)):
        prior_total, total = 0.0, 0.0
        for i in range(circuit.bounds[simplex], circuit.bounds[simplex + 1]):
            if expected[i] > 0:
                evidence += math.lgamma(expected[i] + circuit.alpha[i]) - math.lgamma(circuit.alpha[i])
                evidence -= expected[i] * math.log(theta[i])
            prior_total += circuit.alpha[i]
            total += expected[i] + circuit.alpha[i]
        evidence += math.lgamma(prior_total) - math.lgamma(total)
    return evidence
