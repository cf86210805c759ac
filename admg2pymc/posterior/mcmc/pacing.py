"""How often the chains try moves that need a new evidence."""

from __future__ import annotations

import math
from typing import NamedTuple

from admg2pymc.posterior.evidences import fitting_work
from admg2pymc.posterior.target import GraphTarget

_MEMORY = 0.7  # what earlier stretches keep of their weight, at each new one
_LEAST_PACE, _MOST_PACE = 1 / 64, 16.0


class Allowance(NamedTuple):
    """For a run of so many steps: this many new evidences, or more if they take less than this work."""

    steps: int
    evidences: float
    work: float


class Pacer:
    """A pace is a multiple of the usual rate of trials. New evidences come about in proportion to it."""

    def __init__(self, target: GraphTarget) -> None:
        self._target = target
        self._seen = len(target.estimates)
        self._exposure = self._evidences = self._work = 0.0

    def record(self, steps: int, pace: float) -> None:
        """Note what a stretch has cost."""
        new = list(self._target.estimates.values())[self._seen :]
        self._seen += len(new)
        self._exposure = _MEMORY * self._exposure + steps * pace
        self._evidences = _MEMORY * self._evidences + len(new)
        self._work = _MEMORY * self._work + math.fsum(map(fitting_work, new))

    def skip(self) -> None:
        """Leave out what was met in other ways than by steps."""
        self._seen = len(self._target.estimates)

    def pace(self, allowance: Allowance) -> float:
        if not self._exposure:
            return 1.0
        stretches = max(allowance.evidences / (self._evidences + 1), allowance.work / (self._work + 1))
        return min(max(stretches * self._exposure / allowance.steps, _LEAST_PACE), _MOST_PACE)
