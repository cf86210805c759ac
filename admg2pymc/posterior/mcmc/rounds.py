"""Rounds of searching, annealing of evidences and sampling, until the edge probabilities are precise."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import count

from admg2pymc.errors import option
from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.ensemble import Ensemble, first_thinning
from admg2pymc.posterior.mcmc.neighbours import OVERLOOKED
from admg2pymc.posterior.mcmc.pacing import Allowance
from admg2pymc.posterior.mcmc.sampling import Sampling, sample_in_haste
from admg2pymc.posterior.mcmc.search import search
from admg2pymc.posterior.mcmc.tuning import stage_budget, tune, visit_overlooked
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.clock import OutOfTime, overtime

# A round's effort is twice that of the last, unless it is a repeat.
_MOST_EFFORT, _SEARCHING_EFFORTS, _REPEATS = 16, (4, 16), 3
_CHAIN_AIM = 0.7  # of the target error
_NEW_EVIDENCES, _TRIALS = 200, 3 * SECOND  # the first sample may try so many, or more that take less work
_HASTY_DRAWS = 200
_CHECK_BUDGETS = 4
_SITTINGS = 4  # times that a sample is checked, if it only lacks a little precision
_MOST_THINNING = 8


def sample_graphs(
    target: Target, options: Options, starts: list[MaskGraph], executor: Executor | None
) -> tuple[GraphSample, list[str]]:
    """The draws of the first round that converges, or else of the last with its faults.

    `starts` are graphs that every chain tries once.
    """
    chains = Ensemble(target, options, executor)
    rounds: list[tuple[GraphSample, list[str]]] = []
    try:
        rounds.extend(_rounds(chains, starts))
    except OutOfTime:
        if not rounds:
            with overtime():
                sample = sample_in_haste(chains, min(options.draws, _HASTY_DRAWS), starts)
            return sample, [
                f"{option('max_time')} held the chains to the hidden causes that they had met, and no error counts that"
            ]
    return rounds[-1]


def _rounds(chains: Ensemble, starts: list[MaskGraph]) -> Iterator[tuple[GraphSample, list[str]]]:
    target, options = chains.target, chains.options
    refiner = Refiner(target, options.target_mcse, chains.executor)
    first_thin = first_thinning(len(target.nodes))
    thin, effort, chain_effort, searching, repeats = first_thin, 1, 1, True, 0
    for number in count(1):
        chains.allowance = Allowance(
            options.draws * thin, _NEW_EVIDENCES * chain_effort, _TRIALS * chain_effort
        )
        if searching:
            levelled = search(chains, options.tune * thin, starts if number == 1 else [])
        if target.estimator:
            tune(chains, refiner, thin, effort)
        target.widen_bounds()
        sampling = Sampling(chains, number, thin, chain_effort)
        for _ in range(_SITTINGS):
            sample, parts, rare = sampling.run()
            sample, faults = refiner.check(sample, parts, rare, _CHECK_BUDGETS * stage_budget(chains, effort))
            sample = sample.resampled(options.draws)
            if refiner.stopped:
                faults.append(f"{option('max_time')} stopped the check of the evidences")
            if not levelled:
                faults.append("the search was still finding better modes")
            if target.estimator and not (faults or options.faults(sample)):
                faults = _overlooked(chains, sampling, sample, parts)
            yield sample, faults
            if faults or not options.nearly_passes(sample):
                break
        if not (faults or options.faults(sample)) or options.too_short:
            break
        searching = not levelled
        # A rare component that held one chain is cached from here on, so the same effort may do.
        if repeats < _REPEATS and options.is_spoiled_by_one_chain(sample):
            repeats += 1
            continue
        if (effort := 2 * effort) > _MOST_EFFORT:
            break
        # Where the chains did their part, the next round gives its greater budget to the evidences alone.
        if sample.chain_error(sample.edges()).max() > _CHAIN_AIM * options.target_mcse:
            thin, chain_effort = min(2 * thin, _MOST_THINNING * first_thin), effort
            searching |= effort in _SEARCHING_EFFORTS


def _overlooked(chains: Ensemble, sampling: Sampling, sample: GraphSample, parts: list[Part]) -> list[str]:
    try:
        if visit_overlooked(chains, sample, parts) > OVERLOOKED * chains.options.target_mcse:
            return ["the chains never reached a probable graph that is one step from their draws"]
        return sampling.faults(sample, parts)
    except OutOfTime:
        return [f"{option('max_time')} stopped the check of the graphs next to the draws"]
