"""Brings chains to the target, and decides whether they need a ladder."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.inference.mcmc.chains import Chains
from admg2pymc.inference.mcmc.ladder import SPACING, initial_ladder, respaced
from admg2pymc.inference.settings import Sampling
from admg2pymc.runtime.diagnostics import MIN_DRAWS, has_mixed
from admg2pymc.runtime.tasks import Job

_ANNEALING_SWEEPS = 120
_FIRST_PILOT = 200
_TUNING_ROUNDS = (16, 32, 64, 128)
_WARM_SHARE = 0.15  # of the budget, for each of the pilot and the ladder
_CHEAP_LADDER_SECONDS = 1.6


def warm_up(chains: Chains, sampling: Sampling, budget: float) -> Job[None]:
    """Anneal, then add a ladder unless plain chains, started apart, are seen to mix."""
    plan, beta = chains.kernel.plan, chains.ladder[0, 0]
    yield from chains.anneal(_annealing_sweeps(chains, sampling, budget))
    rungs = sampling.temperatures
    if rungs is None:
        if not (yield from _ladder_pays(chains, sampling, budget)):
            return
    elif rungs == 1:
        yield from _plain_chains_mix(
            chains, _at_most(_WARM_SHARE * budget / chains.scan_seconds, sampling, 1000)
        )
        return
    # With few states the tables that fit can form islands, which only the prior joins.
    to_prior = plan.few_states and rungs is None
    yield from _tune(chains, initial_ladder(plan, beta, to_prior, rungs), sampling, budget)


def warm_up_evidence(chains: Chains, sampling: Sampling, budget: float) -> Job[None]:
    yield from chains.anneal(_annealing_sweeps(chains, sampling, budget))
    yield from _tune(
        chains, initial_ladder(chains.kernel.plan, 1.0, True, sampling.temperatures), sampling, budget
    )


def _annealing_sweeps(chains: Chains, sampling: Sampling, budget: float) -> int:
    if sampling.tune is not None:
        return sampling.tune
    return min(_shortened(_ANNEALING_SWEEPS, chains), math.ceil(_WARM_SHARE * budget / chains.scan_seconds))


def _shortened(sweeps: int, chains: Chains) -> int:
    """Large components with states to spare settle in few sweeps, each of which is many passes."""
    plan = chains.kernel.plan
    roomy = not chains.kernel.has_local_modes and len(plan.latents) == 1 and not plan.few_states
    return sweeps * 2 // 5 if roomy and _FIRST_PILOT * chains.scan_seconds > _CHEAP_LADDER_SECONDS else sweeps


def _at_most(scans: float, sampling: Sampling, default: float = math.inf) -> int:
    return int(min(scans, default if sampling.tune is None else sampling.tune))


def _ladder_pays(chains: Chains, sampling: Sampling, budget: float) -> Job[bool]:
    plan, beta = chains.kernel.plan, chains.ladder[0, 0]
    affordable = _WARM_SHARE * budget / chains.scan_seconds
    if _at_most(affordable, sampling) < MIN_DRAWS:
        return False
    trace = yield from chains.sample(_at_most(affordable, sampling, _shortened(50, chains)))
    # A rung's distance from the next is sqrt(lambda) times their difference in log beta.
    # Chains that still drift overstate lambda, which is about half the cells at most.
    learning_coefficient = min(beta**2 * trace.loglik.var(axis=1).mean(), len(plan.data.counts))
    e_folds = math.log1p(beta * plan.n / (1 + learning_coefficient)) + 1
    rungs = 2 + math.sqrt(learning_coefficient) * e_folds / SPACING
    ladder_sweeps = rungs * (sum(_TUNING_ROUNDS) + 20 * rungs)

    # Few states leave few modes, so all chains may agree on the wrong one.
    few_modes = plan.few_states or (bool(plan.all_states) and chains.kernel.has_local_modes)
    if few_modes and ladder_sweeps * chains.scan_seconds < _CHEAP_LADDER_SECONDS:
        return True
    mixed = yield from _plain_chains_mix(chains, _at_most(min(ladder_sweeps, affordable), sampling))
    return ladder_sweeps < 2 * affordable and (plan.few_states or not mixed)


def _plain_chains_mix(chains: Chains, most_sweeps: int) -> Job[bool]:
    """Run pilots of doubling length, each judged alone, until one mixes or the sweeps are spent."""
    sweeps = min(_shortened(_FIRST_PILOT, chains), most_sweeps)
    while MIN_DRAWS <= sweeps <= most_sweeps:
        trace = yield from chains.sample(sweeps)
        if has_mixed(trace.sum_squared_weights, trace.loglik[..., 0]):
            return True
        most_sweeps -= sweeps
        sweeps *= 2
    return False


def _tune(chains: Chains, ladder: np.ndarray, sampling: Sampling, budget: float) -> Job[None]:
    """Even out the swap rates, then wait for the hot end to replace the states that the rungs began with."""
    chains.set_ladder(ladder)
    end = chains.seconds + 2 * _WARM_SHARE * budget

    def within_means(scans: int) -> int:
        return _at_most(min(scans, (end - chains.seconds) / chains.scan_seconds), sampling)

    for scans in _TUNING_ROUNDS:
        if within_means(scans) < MIN_DRAWS:
            return
        yield from chains.sample(within_means(scans))
        swap_rate = chains.swap_rate.mean(axis=0)
        chains.set_ladder(respaced(chains.kernel.plan, chains.ladder, swap_rate, sampling.temperatures))
    rungs = len(chains.ladder)
    scans = 10 * rungs
    while within_means(scans) >= MIN_DRAWS:
        trace = yield from chains.sample(within_means(scans))
        if sampling.tune is not None or trace.round_trips[:, -1].mean() >= rungs / 2:
            return
        scans += scans // 2
