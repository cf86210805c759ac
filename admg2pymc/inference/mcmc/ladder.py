"""Places the rungs so that all neighbours swap equally often.

A ladder is (rungs, 2), coldest first. Beta falls along it; once that is 0, the hole penalty may fall to 0 too.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import erfcinv

from admg2pymc.compiler.mechanisms import ResponseFunction
from admg2pymc.compiler.plan import Plan

MAX_RUNGS = 200
# The distance between two rungs is the standard deviation of their log density ratio. They swap at the rate
# erfc(distance / 2): 44% at the spacing that we aim for, and 26% at the widest that is worth having.
SPACING = 1.1
_WIDEST_SPACING = 1.6
_PENALTIES = (4.0, 2.0, 1.0, 0.5, 0.0)


def initial_ladder(plan: Plan, beta: float, to_prior: bool, rungs: int | None = None) -> np.ndarray:
    """Beta halving down to 1/n or, with `to_prior`, on to the prior; in so many `rungs`, if given."""
    hottest = min(beta / 2, 1 / plan.n)
    betas = np.geomspace(beta, hottest, math.ceil(math.log2(beta / hottest)) + 1)
    ladder = [(float(value), np.inf) for value in betas]
    if to_prior:
        ladder += [
            (0.0, penalty) for penalty in (np.inf, *(_PENALTIES if plan.is_all(ResponseFunction) else ()))
        ]
    if rungs is None:
        return np.array(ladder)
    return respaced(plan, np.array(ladder), np.full(len(ladder) - 1, 0.5), rungs)


def respaced(plan: Plan, ladder: np.ndarray, swap_rate: np.ndarray, rungs: int | None) -> np.ndarray:
    """Equal spacing between the same ends, except that too few `rungs` give up a hot end short of the prior."""
    distance = np.cumsum([0, *(2 * erfcinv(np.clip(swap_rate, 0.002, 0.98)))])
    junction = int(np.isinf(ladder[:, 1]).sum()) - 1
    beta_length, penalty_length = distance[junction], distance[-1] - distance[junction]
    steps = (rungs or min(MAX_RUNGS, math.ceil(distance[-1] / SPACING) + 1)) - 1
    penalty_steps = max(1, round(steps * penalty_length / distance[-1])) if penalty_length else 0
    beta_steps = max(1, steps - penalty_steps)
    if ladder[junction, 0] > 0:
        beta_length = min(beta_length, beta_steps * _WIDEST_SPACING)

    places = np.linspace(0, beta_length, beta_steps + 1)
    betas = _interpolate(places, distance[: junction + 1], ladder[: junction + 1, 0], 0.02 / plan.n)
    places = np.linspace(distance[junction], distance[-1], penalty_steps + 1)[1:]
    factors = _interpolate(
        places, distance[junction:], np.exp(-ladder[junction:, 1]), 0.1 / len(plan.data.counts)
    )
    return np.array([(beta, np.inf) for beta in betas] + [(0.0, abs(math.log(factor))) for factor in factors])


def _interpolate(
    places: np.ndarray, distance: np.ndarray, values: np.ndarray, near_zero: float
) -> np.ndarray:
    """Geometric, but linear below `near_zero`; exact at both ends."""
    between = np.exp(np.interp(places, distance, np.log(values + near_zero))) - near_zero
    return np.select([places <= distance[0], places >= distance[-1]], [values[0], values[-1]], between)
