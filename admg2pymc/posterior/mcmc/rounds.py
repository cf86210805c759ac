"""Rounds of searching, annealing of evidences and sampling, until the edge probabilities are precise."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import count

from admg2pymc.errors import option
from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.ensemble import FEW_VARIABLES, SLICES, Ensemble, first_thinning
from admg2pymc.posterior.mcmc.pacing import Allowance
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.clock import OutOfTime, overtime

# A round's effort is twice that of the last, unless it is a repeat.
_MOST_EFFORT, _SEARCHING_EFFORTS, _REPEATS = 16, (4, 16), 3
_CHAIN_AIM = 0.7  # of the target error
_NEW_EVIDENCES = 400  # that the first round's sample is allowed, however costly they are
_PILOTS = 6
_PILOT_SHARE, _SURVEY_SHARE, _BURN_IN_SHARE = 8, 2, 4  # the sample is so many times as long
_HASTY_DRAWS = 200
_BUDGET, _POLISH = 3 * SECOND, 2 * SECOND  # for each stage of the first round
_CHECK_BUDGETS = 4
_MOST_THINNING = 8
_OVERLOOKED = 2.0  # times the target error: the probability that a neighbour of the draws may have


def sample_graphs(
    target: Target, options: Options, starts: list[MaskGraph], executor: Executor | None
) -> tuple[GraphSample, list[str]]:
    """The draws of the first round that converges, or else of the last with its faults.

    `starts` are graphs that every chain tries once.
    """
    chains = Ensemble(target, options, executor)
    rounds: list[tuple[GraphSample, list[str]]] = []
    try:
        rounds.extend(_rounds(chains, target, options, starts, executor))
    except OutOfTime:
        if not rounds:
            with overtime():
                sample = chains.sample_in_haste(min(options.draws, _HASTY_DRAWS), starts)
            return sample, [
                f"{option('max_time')} held the chains to the hidden causes that they had met, and no error counts that"
            ]
    return rounds[-1]


def _rounds(
    chains: Ensemble, target: Target, options: Options, starts: list[MaskGraph], executor: Executor | None
) -> Iterator[tuple[GraphSample, list[str]]]:
    refiner, size = Refiner(target, options.target_mcse, executor), len(target.nodes)
    thin, effort, search, repeats = first_thinning(size), 1, True, 0
    chains.allowance = Allowance(options.draws * thin, _NEW_EVIDENCES, _BUDGET)
    for number in count():
        budget = _BUDGET * effort
        if search:
            levelled = chains.search(options.tune * thin, starts if number == 0 else [])
        # Short runs show which evidences matter, until annealing those no longer changes the chains' course.
        for _ in range(_PILOTS if target.estimator else 0):
            pilot, parts, rare = chains.pilot(options.draws // _PILOT_SHARE + 6, thin)
            refined = refiner.refine(pilot, parts, rare, budget)
            error = refined.evidence_error(refined.edges()).max()
            overlooked = chains.look_around(pilot, parts, budget)
            if max(pilot.distance_to(refined) / 4, error, overlooked / _OVERLOOKED) < options.target_mcse:
                break
        # After the first round, the last sample has done a survey's work, and only the burn-in is left.
        survey = chains.survey(options.draws // (_BURN_IN_SHARE if number else _SURVEY_SHARE) + SLICES, thin)
        refiner.refine(*survey, budget, _POLISH if size <= FEW_VARIABLES else 0)
        target.widen_bounds()
        sample, parts, rare = chains.sample(options, thin, f"Sampling, round {number + 1}")
        sample, faults = refiner.check(sample, parts, rare, _CHECK_BUDGETS * budget)
        sample = sample.resampled(options.draws)
        if refiner.stopped:
            faults.append(f"{option('max_time')} stopped the check of the evidences")
        if not levelled:
            faults.append("the search was still finding better modes")
        if target.estimator and not (faults or options.faults(sample)):
            faults = _overlooked(chains, sample, parts, options)
        yield sample, faults
        if not (faults or options.faults(sample)) or options.too_short:
            break
        search = not levelled
        # A rare component that held one chain is cached from here on, so the same effort may do.
        if repeats < _REPEATS and options.is_spoiled_by_one_chain(sample):
            repeats += 1
            continue
        if (effort := 2 * effort) > _MOST_EFFORT:
            break
        # Where the chains did their part, the next round gives its greater budget to the evidences alone.
        if sample.chain_error(sample.edges()).max() > _CHAIN_AIM * options.target_mcse:
            thin = min(2 * thin, _MOST_THINNING * first_thinning(size))
            search |= effort in _SEARCHING_EFFORTS
            chains.allowance = Allowance(options.draws * thin, _NEW_EVIDENCES * effort, _BUDGET * effort)


def _overlooked(chains: Ensemble, sample: GraphSample, parts: list[Part], options: Options) -> list[str]:
    try:
        mass = chains.look_around(sample, parts, math.inf)
    except OutOfTime:
        return [f"{option('max_time')} stopped the check of the graphs next to the draws"]
    fault = "the chains never reached a probable graph that is one step from their draws"
    return [fault] if mass > _OVERLOOKED * options.target_mcse else []
