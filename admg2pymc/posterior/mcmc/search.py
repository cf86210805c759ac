"""The first stage of a round: the chains search for the modes of the posterior."""

from __future__ import annotations

import numpy as np

from admg2pymc.graph.masks import MaskGraph
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.chain import Chain
from admg2pymc.posterior.mcmc.ensemble import Ensemble
from admg2pymc.posterior.mcmc.modes import ACTIVITY, CLEAR_RISE, MANY_ROWS, ModeSearch

_PACE = 1.5  # times that of the sample
_WARM_STAGES = 6
_RESTARTS = 2
_LEVEL_N = 1000  # with about this many observations, small steps still cross between modes
_MODE_WORK, _MODE_PASSES = 0.012 * SECOND, 6  # the work is for each pass and tuning draw


def search(chains: Ensemble, steps: int, starts: list[MaskGraph]) -> bool:
    """Cool to a DAG, grow causes on it, try larger ones, and cool again through all that were found.

    Returns whether it had stopped finding better modes.
    """
    size, estimator = len(chains.target.nodes), chains.target.estimator
    chains.activity, chains.cached = ACTIVITY, None
    chains.pacer.skip()
    chains.each(Chain.restart, steps // 4, False)
    if estimator is None:
        return True
    rate = _cool(chains, steps // 4, estimator.table.n)
    for start in starts:
        chains.each(Chain.explore, start, steps // 16, rate)
    for variable in range(size):
        chains.activity = f"Trying larger causes, {variable + 1} of {size}"
        chains.each(Chain.kick, variable, steps // (8 * size), rate)
    chains.pacer.skip()
    kicked, levelled = chains.states, True
    for _ in range(_RESTARTS):
        chains.each(Chain.restart, steps // 4, True)
    states = list(dict.fromkeys([*kicked, *chains.states]))
    if estimator.table.n > MANY_ROWS:
        states, levelled = _modes(chains, [*starts, *states], steps, estimator.table.n)
    # Each chain tries where the others ended, so that all can weigh the modes that any has found.
    for state in states:
        chains.each(Chain.leap, [state], steps // 64, rate)
    return levelled


def _modes(chains: Ensemble, graphs: list[MaskGraph], steps: int, n: float) -> tuple[list[MaskGraph], bool]:
    """Climb and cool by turns, until that finds nothing better. Returns the modes, and whether it got so far."""
    climber, budget = ModeSearch(chains.target, chains.executor), _MODE_WORK * chains.options.tune
    climber.explore(graphs, budget)
    for _ in range(_MODE_PASSES):
        before = climber.summit
        chains.each(Chain.leap, climber.modes[:1], 0, 0.0)
        chains.pacer.skip()
        _cool(chains, steps // 4, n)
        climber.explore(chains.states, budget)
        if climber.summit < before + CLEAR_RISE:
            return climber.modes, True
    return climber.modes, False


def _cool(chains: Ensemble, steps: int, n: float) -> float:
    """Wander as if the data grew from a size at which modes can be crossed. Returns the last trial rate."""
    chains.activity = ACTIVITY
    for beta in np.geomspace(min(1, _LEVEL_N / n), 1, _WARM_STAGES).tolist():
        pace = min(_PACE * chains.pacer.pace(chains.allowance), 1)
        chains.each(Chain.wander, steps // _WARM_STAGES, beta, chains.trial_rate * pace)
        chains.pacer.record(steps // _WARM_STAGES, pace)
    return chains.trial_rate * pace
