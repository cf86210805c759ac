"""A quick maximum likelihood for a component, by which a search can tell whether it is worth sampling."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Component
from admg2pymc.inference.em import climb, likelihood_update, random_counts
from admg2pymc.inference.gradient import ExpectedCounts
from admg2pymc.priors import LatentClass

_JOINT_STATES = 64
_FEWEST_STATES = 3
_STARTS = 2
_CYCLES = 100
_STALL_NATS = 0.02
_NEAR_BOUND_NATS = 1.0


def quick_misfit(component: Component, table: CountTable, bound: float, rng: np.random.Generator) -> float:
    """The negative log-likelihood that EM reaches, or `bound`, the least possible, if it comes near that.

    Unlike the saturated bound, this sees broken inequalities and Verma constraints.
    """
    states = max(_FEWEST_STATES, round(_JOINT_STATES ** (1 / len(component.causes))))
    cells = math.prod(table.sizes(component.variables))
    plan = plan_component(component, table, LatentClass(states=min(states, cells)))
    if not plan.latents:
        return bound
    expected, misfit = ExpectedCounts(plan, plan.data), math.inf
    for _ in range(_STARTS):
        start = random_counts(expected, rng)
        misfit = min(misfit, -climb(likelihood_update(expected), start, _STALL_NATS, _CYCLES))
        if misfit < bound + _NEAR_BOUND_NATS:
            return bound
    return misfit
