"""The first stage of a round: the chains search for the modes of the posterior."""

from __future__ import annotations

import numpy as np

from admg2pymc.graph.masks import MaskGraph
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.chain import GraphChain
from admg2pymc.posterior.mcmc.modes import CLEAR_RISE, MANY_ROWS, ModeSearch
from admg2pymc.posterior.mcmc.replicate import Replicate

_PACE = 1.5  # times that of the sample
_WARM_STAGES = 6
_RESTARTS = 2
_LEVEL_N = 1000  # with about this many observations, small steps still cross between modes
_MODE_WORK, _MODE_PASSES = 0.012 * SECOND, 6  # the work is for each pass and tuning draw


def search(replicate: Replicate, starts: list[MaskGraph]) -> bool:
    """Cool to a DAG, grow causes on it, try larger ones, and cool again through all that were found.

    Returns whether it had stopped finding better modes.
    """
    size, estimator = len(replicate.target.nodes), replicate.target.estimator
    steps, replicate.activity = replicate.options.tune * replicate.thin, replicate.doing("searching")
    replicate.pacer.skip()
    replicate.each(GraphChain.restart, steps // 4, False)
    if estimator is None:
        return True
    rate = _cool(replicate, steps // 4, estimator.table.n)
    for start in starts:
        replicate.each(GraphChain.explore, start, steps // 16, rate)
    for variable in range(size):
        replicate.activity = replicate.doing(f"trying larger causes, {variable + 1} of {size}")
        replicate.each(GraphChain.kick, variable, steps // (8 * size), rate)
    replicate.pacer.skip()
    kicked, levelled = replicate.states, True
    for _ in range(_RESTARTS):
        replicate.each(GraphChain.restart, steps // 4, True)
    states = list(dict.fromkeys([*kicked, *replicate.states]))
    if estimator.table.n > MANY_ROWS:
        states, levelled = _modes(replicate, [*starts, *states], steps, estimator.table.n)
    # Each chain tries where the others ended, so that all can weigh the modes that any has found.
    for state in states:
        replicate.each(GraphChain.leap, [state], steps // 64, rate)
    return levelled


def _modes(
    replicate: Replicate, graphs: list[MaskGraph], steps: int, n: float
) -> tuple[list[MaskGraph], bool]:
    """Climb and cool by turns, until that finds nothing better. Returns the modes, and whether it got so far."""
    climber, budget = ModeSearch(replicate.target, replicate.executor), _MODE_WORK * replicate.options.tune
    climber.explore(graphs, budget)
    for _ in range(_MODE_PASSES):
        before = climber.summit
        replicate.each(GraphChain.leap, climber.modes[:1], 0, 0.0)
        replicate.pacer.skip()
        _cool(replicate, steps // 4, n)
        climber.explore(replicate.states, budget)
        if climber.summit < before + CLEAR_RISE:
            return climber.modes, True
    return climber.modes, False


def _cool(replicate: Replicate, steps: int, n: float) -> float:
    """Wander as if the data grew from a size at which modes can be crossed. Returns the last trial rate."""
    replicate.activity = replicate.doing("searching")
    for beta in np.geomspace(min(1, _LEVEL_N / n), 1, _WARM_STAGES).tolist():
        pace = min(_PACE * replicate.pacer.pace(replicate.allowance), 1)
        replicate.each(GraphChain.wander, steps // _WARM_STAGES, beta, replicate.trial_rate * pace)
        replicate.pacer.record(steps // _WARM_STAGES, pace)
    return replicate.trial_rate * pace
