"""Weighs the draws in which a chain took a guess for an evidence, by importance sampling.

Such draws hold thousands of components, of which few recur. So each evidence is estimated by a single run, which leaves
the weight unbiased. No weight is truncated.
"""

from __future__ import annotations

from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from admg2pymc.runtime.tasks import Task, run_tasks

_ACTIVITY = "Weighing the draws"


class Guessed(NamedTuple):
    part: Part
    log_evidence: float
    cost: float  # of fitting it, from 1 up


class Draw(NamedTuple):
    graph: MaskGraph
    guessed: tuple[Guessed, ...] = ()

    @property
    def fitted(self) -> list[Part]:
        """The confounded components whose estimates the chain used."""
        guessed = [guess.part for guess in self.guessed]
        return [part for part in confounded_parts([self.graph]) if part not in guessed]


def log_weights(
    draws: list[Draw], rng: np.random.Generator, target: GraphTarget, executor: Executor | None
) -> np.ndarray:
    """Each weight has the mean of the draw's evidence over its guess."""
    logs = np.zeros(len(draws))
    wanted = [(place, guess) for place, draw in enumerate(draws) for guess in draw.guessed]
    tasks = [_glimpse(guess.part, target, int(rng.integers(2**62))) for _, guess in wanted]
    for (place, guess), value in zip(wanted, run_tasks(tasks, executor, _ACTIVITY, len(tasks)), strict=True):
        logs[place] += value - guess.log_evidence
    return logs


def _glimpse(part: Part, target: GraphTarget, seed: int) -> Task[float]:
    assert target.estimator is not None
    atoms = [target.estimates[atom] for atom in part.atoms()]
    return partial(target.estimator.glimpse, part, atoms, seed, target.inflation)
