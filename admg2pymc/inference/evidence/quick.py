"""Evidences of `LatentClass` components that are quick enough to take by the thousand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.graph.masks import mask_of
from admg2pymc.inference.circuit import Mixture, Table, build
from admg2pymc.inference.evidence import laplace, smc
from admg2pymc.inference.families import Cells

# A c-component by position: its members, each member's parents as a bit mask, and its causes as bit masks.
Part = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]

_STARTS = 4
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


def variables_of(part: Part) -> int:
    """The members and their parents."""
    variables = mask_of(part[0])
    for parents in part[1]:
        variables |= parents
    return variables


class ComponentCells:
    """A confounded component's counts, ready to be fitted with any numbers of states."""

    def __init__(self, cells: Cells, part: Part, concentrations: Sequence[float]) -> None:
        """`concentrations` holds one for each member's table and then one for each cause."""
        members, parent_sets, causes = part
        cells, _ = cells.margin(variables_of(part))
        self._counts = cells.counts
        self._tables = [
            Table(
                cells.size(member),
                tuple(place for place, cause in enumerate(causes) if cause >> member & 1),
                cells.groups(parents)[0],
                cells.column(member),
            )
            for member, parents in zip(members, parent_sets, strict=True)
        ]
        self._alphas = concentrations
        self._built: dict[tuple[int, ...], tuple[Mixture, list[tuple[int, int]]]] = {}

    def approximate(self, states: tuple[int, ...], rng: np.random.Generator) -> Approximation:
        """Laplace's method at the best mode that a few starts find."""
        model, shapes = self._mixture(states)
        # Every parent row starts alike, so that a state means the same in all of them.
        starts = [np.tile(rng.random((_STARTS, width)) ** 2 + 0.02, rows) for rows, width in shapes]
        mode = laplace.find_mode(model, np.hstack(starts))
        bound = laplace.lower_bound(model, mode)
        work = _stages(model, 1) * smc.work_per_stage(model)
        estimate = bound + sum(math.lgamma(size + 1) for size in states)  # each relabelling is another mode
        if len(mode) > _MAX_CURVATURE_PARAMETERS:
            return Approximation(
                estimate, bound - 1, estimate + 2 + _WIDENING_PER_PARAMETER * len(mode), work
            )
        widening, ridges = laplace.missing_information(model, mode)
        estimate += widening + _SHORTFALL_PER_RIDGE * ridges
        return Approximation(
            estimate, bound + max(widening - 3, -1), estimate + 2 + _CURVING * widening, work
        )

    def anneal(self, states: tuple[int, ...], length: int, rng: np.random.Generator) -> tuple[float, float]:
        """A Monte Carlo estimate of the log evidence, and the least variance that it can have."""
        model, _ = self._mixture(states)
        return smc.anneal(model, _stages(model, length), rng)

    def _mixture(self, states: tuple[int, ...]) -> tuple[Mixture, list[tuple[int, int]]]:
        if states not in self._built:
            self._built[states] = build(self._counts, self._tables, states, self._alphas)
        return self._built[states]


def _stages(model: Mixture, length: int) -> int:
    """In proportion to the distance from the prior to the posterior."""
    identified = min(len(model.alpha) - len(model.exposure), len(model.counts))
    return length * math.ceil(12 + 2 * math.sqrt(identified) * math.log(model.counts.sum()))
