"""Evidences of `LatentClass` plans that are quick enough to take by the thousand."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.inference import em
from admg2pymc.inference.circuit import Circuit
from admg2pymc.inference.evidence import laplace, smc

_MODE = em.Schedule(
    em.POSTERIOR, starts=4, tolerance=0.02, cycles=100, patience=1, scouting=4, tied_rows=True
)
_MAX_CURVATURE_PARAMETERS = 600
# Laplace's method is this far short on a Beta(1/2, 1/2), and so along a direction that only the prior holds.
_SHORTFALL_PER_RIDGE = math.log(math.pi / 2) / 2
# Ridges curve, so it can fall short by this share of the widening too. The estimate is left short: a chain
# would be drawn to every large component that was overrated.
_CURVING = 0.3
_WIDENING_PER_PARAMETER = 0.1  # allowed for where the curvature is too costly to find


class Approximation(NamedTuple):
    """Laplace's approximation to a log evidence, which is good only where the parameters are identified."""

    log_evidence: float
    least: float  # a Monte Carlo estimate below this has missed the mode
    most: float  # seldom below the true value, unless the mode was missed
    work: float  # products in an annealing run of length 1


class QuickEvidence:
    def __init__(self, circuit: Circuit, states: tuple[int, ...]) -> None:
        self._circuit, self._states = circuit, states

    def approximate(self, rng: np.random.Generator) -> Approximation:
        """Laplace's method at the best mode that a few starts find."""
        circuit = self._circuit
        mode = em.maximise(circuit, _MODE, rng).theta
        bound, _ = em.expect(circuit, mode)
        work = _stages(circuit, 1) * smc.work_per_stage(circuit)
        estimate = bound + sum(math.lgamma(size + 1) for size in self._states)  # each relabelling is a mode
        if len(mode) > _MAX_CURVATURE_PARAMETERS:
            return Approximation(
                estimate, bound - 1, estimate + 2 + _WIDENING_PER_PARAMETER * len(mode), work
            )
        joint_states = np.indices(self._states).reshape(len(self._states), -1).T
        widening, ridges = laplace.missing_information(circuit, joint_states @ circuit.strides.T, mode)
        estimate += widening + _SHORTFALL_PER_RIDGE * ridges
        return Approximation(
            estimate, bound + max(widening - 3, -1), estimate + 2 + _CURVING * widening, work
        )

    def anneal(self, length: int, rng: np.random.Generator) -> tuple[float, float]:
        """A Monte Carlo estimate of the log evidence, and the least variance that it can have."""
        return smc.anneal(self._circuit, _stages(self._circuit, length), rng)


def _stages(circuit: Circuit, length: int) -> int:
    """In proportion to the distance from the prior to the posterior."""
    identified = min(len(circuit.alpha) - len(circuit.exposure), len(circuit.counts))
    return length * math.ceil(12 + 2 * math.sqrt(identified) * math.log(circuit.counts.sum()))
