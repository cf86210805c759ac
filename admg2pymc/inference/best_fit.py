"""The maximum likelihood of a component."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Component
from admg2pymc.inference import em
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.priors import LatentClass

_THOROUGH = em.Schedule(em.LIKELIHOOD, starts=40, tolerance=1e-5, cycles=2000)
_FEWEST_STARTS, _AGREEING_STARTS, _SAME_FIT_NATS = 6, 3, 0.05
_QUICK = em.Schedule(em.LIKELIHOOD, starts=2, tolerance=0.02, cycles=100)
_QUICK_JOINT_STATES, _FEWEST_STATES, _NEAR_BOUND_NATS = 64, 3, 1.0


def best_fit(plan: Plan, rng: np.random.Generator) -> tuple[float, bool]:
    """The log-likelihood that probability tables reach, and whether several starts of EM agree on it."""
    if plan.has_closed_form:
        return Conjugate.of_plan(plan).max_loglik(), True
    best = em.maximise(lay_out(plan), _THOROUGH, rng, _agree)
    return best.height, _agree(best.heights)


def _agree(fits: list[float]) -> bool:
    return len(fits) >= _FEWEST_STARTS and sorted(fits)[-_AGREEING_STARTS] > max(fits) - _SAME_FIT_NATS


def quick_misfit(component: Component, table: CountTable, bound: float, rng: np.random.Generator) -> float:
    """The negative log-likelihood that EM reaches, or `bound`, the least possible, if it comes near that."""
    states = max(_FEWEST_STATES, round(_QUICK_JOINT_STATES ** (1 / len(component.causes))))
    plan = plan_component(
        component, table, LatentClass(min(states, math.prod(table.sizes(component.variables))))
    )
    if not plan.latents:
        return bound
    misfit = -em.maximise(
        lay_out(plan), _QUICK, rng, lambda fits: -max(fits) < bound + _NEAR_BOUND_NATS
    ).height
    return bound if misfit < bound + _NEAR_BOUND_NATS else misfit
