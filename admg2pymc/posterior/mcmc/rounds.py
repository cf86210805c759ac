"""Runs replicates that share nothing, and pools what they found for another round until they agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import combinations

import numpy as np

from admg2pymc.errors import option
from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.mcmc.modes import MANY_ROWS
from admg2pymc.posterior.mcmc.replicate import Replicate
from admg2pymc.posterior.mcmc.sampling import WeightedDraws, sample_in_haste
from admg2pymc.posterior.mcmc.search import search
from admg2pymc.posterior.mcmc.starts import find_starts
from admg2pymc.posterior.mcmc.tuning import audit, tune
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.sample import Attempt, GraphSample, pooled
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from admg2pymc.runtime.clock import OutOfTime, overtime
from admg2pymc.runtime.seeds import stream

REPLICATES = 2
# A first round mostly fails on a component that it had not fitted, so the second needs no more effort.
_EFFORTS = (1, 1, 2, 4, 8, 16)
_LONGEST = 8  # times the draws asked for, to which a longer sample is thinned
_MOST_GROWTH = 4  # a sample that needs more has met some rare component, which another round will have fitted
_LEADS = 2  # graphs that each replicate hands to the next round
_SHARED_MASS = 0.002  # and the probability from which it hands on a component
_DOUBLED_MASS = 0.25
_OTHER_MODE = 6.0  # times the target error: replicates that differ by more have not found the same modes


def sample_graphs(target: GraphTarget, options: Options, executor: Executor | None) -> Attempt:
    """The pooled draws of the first round that converges, or else of the last, with its faults."""
    groups = np.array_split(range(options.chains), min(REPLICATES, options.chains))
    seeds = stream(options.random_seed, "replicates").integers(2**62, size=len(groups)).tolist()
    replicates = [
        Replicate(target.reseeded(seed), options, len(group), seed, executor)
        for group, seed in zip(groups, seeds, strict=True)
    ]
    attempt = None
    try:
        for attempt in _rounds(replicates, options):
            if not attempt.faults or options.too_short:
                break
    except (OutOfTime, KeyboardInterrupt) as stop:
        if attempt is None:
            with overtime():
                sample = sample_in_haste(replicates[0])
            fault = "the chains were held to the hidden causes that they had met, and no error counts that"
            attempt = Attempt(sample, [fault, *options.faults(sample)])
        return attempt._replace(stop=stop)
    assert attempt is not None
    return attempt._replace(faults=[*attempt.faults, *_want_of_states(attempt.sample, replicates[0].target)])


def _rounds(replicates: list[Replicate], options: Options) -> Iterator[Attempt]:
    leads: list[MaskGraph] = []
    parts: list[Part] = []
    searching = True
    for number, effort in enumerate(_EFFORTS, 1):
        levelled = True
        for place, replicate in enumerate(replicates, 1):
            replicate.start_round(f"Round {number}, replicate {place}", effort)
            replicate.target.estimate_all(parts, True, replicate.executor, replicate.doing("pooling"))
            if searching:
                levelled &= search(replicate, leads or find_starts(replicate.target, replicate.seed))
            tune(replicate, leads)
        faults = [] if levelled else ["the search was still finding better modes"]
        for attempt, samples in _samples(replicates, options, faults):  # noqa: B007  the last are pooled
            yield attempt
        leads = [sample.graph(k) for sample in samples for k in np.argsort(-sample.probabilities)[:_LEADS]]
        parts = [
            part for sample in samples for part, mass in _part_masses(sample).items() if mass > _SHARED_MASS
        ]
        gap = attempt.sample.replicate_gap(attempt.sample.edges()).max()
        searching = not levelled or gap > _OTHER_MODE * options.target_mcse


def _samples(
    replicates: list[Replicate], options: Options, known_faults: list[str]
) -> Iterator[tuple[Attempt, list[GraphSample]]]:
    """Ever longer samples, pooled and apart, for as long as precision is all that they lack and it is in reach."""
    draws = list(map(WeightedDraws, replicates))
    length = options.draws
    while True:
        drawn, found = zip(*(each.checked(length) for each in draws), strict=True)
        sample = pooled([(each.sample, each.parts) for each in drawn])
        faults = list(dict.fromkeys([*known_faults, *(fault for some in found for fault in some)]))
        imprecise = options.faults(sample)
        if not (faults or imprecise):
            # A stop during the audit leaves this sample as the result.
            yield Attempt(sample, ["the graphs next to the draws were not checked"]), []
            faults = list({fault for some in map(audit, replicates, drawn) for fault in some})
        yield Attempt(sample, faults + imprecise), [each.sample for each in drawn]
        growth = options.lengthening(sample)
        if faults or growth > _MOST_GROWTH or length * growth > _LONGEST * options.draws:
            return
        length *= 2


def _want_of_states(sample: GraphSample, target: GraphTarget) -> list[str]:
    """A cause with too few states is doubled, by one that has some idle outsider for a member so as not to be absorbed.

    Each outsider is a mode of its own, and with many rows both replicates can miss the same one. No round mends that.
    """
    if target.estimator is None or target.estimator.table.n <= MANY_ROWS:
        return []
    most = target.estimator.max_states
    doubled = sum(
        mass * target.estimates[part].share(term)
        for part, mass in _part_masses(sample).items()
        if part in target.estimates and any((a & b).bit_count() > 1 for a, b in combinations(part.causes, 2))
        for term in target.estimates[part].terms[1:]
        if most in term.states
    )
    fault = (
        f"hidden causes that overlap use all {most} states that the prior allows, and then both replicates "
        f"can miss a mode (raise {option('max_states')})"
    )
    return [fault] if doubled > _DOUBLED_MASS else []


def _part_masses(sample: GraphSample) -> Counter[Part]:
    masses: Counter[Part] = Counter()
    for index, probability in enumerate(sample.probabilities.tolist()):
        for part in confounded_parts([sample.graph(index)]):
            masses[part] += probability  # type: ignore[assignment]  # a Counter takes floats too
    return masses
