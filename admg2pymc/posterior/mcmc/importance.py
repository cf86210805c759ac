"""Weighs the draws in which a chain took a guess for an evidence, by importance sampling.

Such draws hold thousands of components, of which few recur. So only some are kept, by chance, and count for more
(Russian roulette), and each of their evidences is estimated by a single run. Neither step biases a weight.
"""

from __future__ import annotations

import math
from collections import defaultdict
from concurrent.futures import Executor
from functools import partial, reduce
from operator import and_
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.mcmc.corrections import Interactions
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.tasks import Task, run_tasks

_ACTIVITY = "Weighing the draws"
_MOST_KEPT = 0.1  # of all draws, at an effort of 1
_BATCH = 1000  # draws that are weighed before the forecasts learn from them
_MOST_LOG_WEIGHT, _MOST_FORECAST = 50.0, 10.0


class Guessed(NamedTuple):
    part: Part
    log_evidence: float
    cost: float  # of fitting it, from 1 up


class Draw(NamedTuple):
    graph: MaskGraph
    uncached: int  # the members of the components that were reached by a trial
    guessed: tuple[Guessed, ...] = ()

    @property
    def tried(self) -> list[Part]:
        return [part for part in self.graph.parts() if part.members & self.uncached] if self.uncached else []


def log_weights(
    draws: list[Draw],
    effort: int,
    rng: np.random.Generator,
    interactions: Interactions,
    target: Target,
    executor: Executor | None,
) -> np.ndarray:
    """A draw's chance to be kept depends on earlier batches alone, so its weight stays unbiased."""
    logs, batches = np.zeros(len(draws)), math.ceil(len(draws) / _BATCH)
    for first in range(batches):
        batch, weighed = draws[first::batches], logs[first::batches]
        chances = _chances(batch, effort, interactions)
        weighed += np.where(rng.random(len(batch)) < chances, -np.log(chances), -np.inf)
        wanted = [
            (place, own) for place in np.flatnonzero(np.isfinite(weighed)) for own in batch[place].guessed
        ]
        tasks = [_glimpse(own.part, target, int(rng.integers(2**62))) for _, own in wanted]
        values = run_tasks(tasks, executor, f"{_ACTIVITY}: {first / batches:.0%}")
        misses = [
            (own.part, value - own.log_evidence) for (_, own), value in zip(wanted, values, strict=True)
        ]
        for (place, _), (_, miss) in zip(wanted, misses, strict=True):
            weighed[place] += miss
        interactions.learn(misses)
    return logs


def _chances(draws: list[Draw], effort: int, interactions: Interactions) -> np.ndarray:
    """In proportion to the weight that is forecast, over the root of the cost of learning it."""
    guessed = np.array([bool(draw.guessed) for draw in draws], bool)
    costs = np.array([max((own.cost for own in draw.guessed), default=1.0) for draw in draws])
    forecasts = np.array([sum(interactions.forecast(own.part) for own in draw.guessed) for draw in draws])
    chances = np.exp(np.minimum(forecasts, _MOST_FORECAST)) / np.sqrt(costs)

    def excess(scale: float) -> float:
        return float(np.minimum(scale * chances[guessed], 1).sum() - _MOST_KEPT * len(draws))

    scale = brentq(excess, 0, 1, rtol=1e-3) if excess(1) > 0 else 1
    return np.where(guessed, np.minimum(effort * scale * chances, 1), 1)


def _glimpse(part: Part, target: Target, seed: int) -> Task[float]:
    assert target.estimator is not None
    atoms = [target.estimates[atom] for atom in part.atoms()]
    return partial(target.estimator.glimpse, part, atoms, seed, target.inflation)


def way_back(draws: list[Draw], patience: int) -> int | None:
    """If a chain has kept some variable in uncached components for too many draws: the last draw before that."""
    stuck = reduce(and_, (draw.uncached for draw in draws[-patience:]))
    if len(draws) <= patience or not stuck:
        return None
    return next((place for place in reversed(range(len(draws))) if not draws[place].uncached & stuck), 0)


def truncated(draws: list[Draw], logs: np.ndarray) -> tuple[np.ndarray, list[Part]]:
    """The weights, of which no uncached component holds more than the root of their number; and those that did.

    One wild weight or one long stay would else decide the sample (Ionides 2008).
    """
    weights, most = np.exp(np.minimum(logs, _MOST_LOG_WEIGHT)), math.sqrt(len(draws))
    holders: defaultdict[Part, list[int]] = defaultdict(list)
    for number in np.flatnonzero(weights).tolist():
        for part in (*draws[number].tried, *(own.part for own in draws[number].guessed)):
            holders[part].append(number)
    heavy = []
    for part, numbers in holders.items():
        if (held := weights[numbers].sum()) > most:
            weights[numbers] *= most / held
            heavy.append(part)
    return weights + np.finfo(float).tiny, heavy
