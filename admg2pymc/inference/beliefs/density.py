"""The log density of beliefs at draws of the parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from admg2pymc.compiler.mechanisms import ResponseFunction
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.questions import StatedBelief
from admg2pymc.errors import PriorError
from admg2pymc.inference.answers import Draws, answer
from admg2pymc.runtime.clock import overtime
from admg2pymc.runtime.seeds import stream

# Per unit of distance from a belief's support. No weight survives it, yet a fraction of it leads walkers there.
_PENALTY = 1e12
_UNDEFINED_DISTANCE = 1e3
_ROUNDING = 1e-9
_GRID = 2001
_PROBES = 200


class BeliefDensity:
    """Raises `PriorError` if it is zero over the query's whole range."""

    def __init__(self, stated: StatedBelief) -> None:
        from admg2pymc.inference.pymc.beliefs import log_density_of

        self.stated, self._log_density = stated, log_density_of(stated)
        (low, high), numbers = stated.question.span, np.array([0.0, *stated.belief.numbers])
        even = (
            np.linspace(low, high, _GRID) if np.isfinite(high - low) else np.sinh(np.linspace(-20, 20, _GRID))
        )
        grid = np.unique(np.clip([*even, *np.add.outer(numbers, numbers).ravel() / 2], low, high))
        heights = self._log_density(grid)
        self._support, self._heights = grid[np.isfinite(heights)], heights[np.isfinite(heights)]
        if not ((low < self._support) & (self._support < high) | (low == high)).any():
            raise PriorError(
                f"{stated} is {stated.belief}, whose density is zero or undefined at every value that the query can "
                f"take, from {low:g} to {high:g}"
            )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Where the density is zero, this falls steeply from its nearest positive value."""
        heights = self._log_density(values)
        if (outside := ~np.isfinite(heights)).any():
            nearest, distance = self._nearest(values[outside])
            heights[outside] = self._heights[nearest] - _PENALTY * distance
        return heights

    def refuse_unreached(self, values: np.ndarray) -> None:
        outside = values[~np.isfinite(self._log_density(values))]
        if (self._nearest(outside)[1] > _ROUNDING).any():
            raise PriorError(
                f"{self.stated} is {self.stated.belief}, whose density is zero at every value that the query takes "
                "under this graph and its assumptions"
            )

    def refuse_infinite_mass(self, drawn: Draws, draws: int) -> None:
        values = answer(self.stated.question, drawn, draws).round(12)
        if (infinite := np.isposinf(self._log_density(values))).any():
            raise PriorError(
                f"{self.stated} is {self.stated.belief}, whose density is infinite at {values[infinite][0]:g}, and "
                "the prior gives that very value a positive probability; choose a density that is finite there"
            )

    def _nearest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest = np.searchsorted((self._support[1:] + self._support[:-1]) / 2, values)
        distance = np.abs(values - self._support[nearest])
        return nearest, np.where(np.isfinite(values), distance, _UNDEFINED_DISTANCE)


def check_belief(stated: StatedBelief, plans: Sequence[Plan]) -> None:
    """Refuse one that would leave no proper prior. `plans` are those that it reads.

    Response functions put mass on the values that the query has when all states respond alike.
    """
    density, drawn = BeliefDensity(stated), draw_prior(plans, _PROBES, stream(0, "belief"))
    for plan in plans:
        for cause, states in plan.states.items() if plan.is_all(ResponseFunction) else ():
            drawn[cause] = np.broadcast_to(np.eye(1, states), drawn[cause].shape)
    with overtime():
        density.refuse_infinite_mass(drawn, _PROBES)
        if not plans:
            density.refuse_unreached(answer(stated.question, {}, 1))


def draw_prior(plans: Sequence[Plan], draws: int, rng: np.random.Generator) -> dict:
    """Beliefs aside."""
    tables = {each.name: each.draw_prior(draws, rng) for plan in plans for each in plan.mechanisms}
    return tables | {
        each.members: rng.dirichlet(each.alpha, draws) for plan in plans for each in plan.latents
    }
