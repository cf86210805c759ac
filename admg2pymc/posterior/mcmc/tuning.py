"""The second stage of a round: short runs show which components matter, and those are fitted and annealed."""

from __future__ import annotations

import math
from collections import defaultdict

from admg2pymc.graph.masks import Part
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.chain import Chain
from admg2pymc.posterior.mcmc.ensemble import FEW_VARIABLES, Drawn, Ensemble
from admg2pymc.posterior.mcmc.neighbours import OVERLOOKED, overlooked
from admg2pymc.posterior.refinement import SHIFT, Refiner
from admg2pymc.posterior.sample import GraphSample

_ACTIVITY = "Fitting components"
_PILOTS = 10
_PILOT_SHARE = 8  # the sample is so many times as long
_BUDGET, _POLISH = 3 * SECOND, 2 * SECOND  # for each use of a pilot, in the first round
_SMALL_SIZE = 11  # beyond this many variables the budget grows with the pairs
_FOUND = 2.0  # times the target error: the probability of the last nominees, at which the rest are left
# A hope is a generous probability, over the root of the cost of a fit. A trusted guess is not generous by itself.
_LEAST_HOPE, _HOPE_OF_A_GUESS = 0.01, 12.0
_NOMINEES_AT_ONCE, _VISITS = 32, 3
# With less work than this, annealing costs little more than the bound that might spare it.
_QUICK = SECOND / 30


def pilot_draws(chains: Ensemble) -> int:
    return chains.options.draws // _PILOT_SHARE + 6


def stage_budget(chains: Ensemble, effort: int) -> float:
    return _BUDGET * effort * max(1, len(chains.target.nodes) / _SMALL_SIZE) ** 2


def tune(chains: Ensemble, refiner: Refiner, thin: int, effort: int) -> None:
    """Until new components and better evidences no longer change the chains' course."""
    target, aim, size = chains.target, chains.options.target_mcse, len(chains.target.nodes)
    budget = stage_budget(chains, effort)
    fitted: set[Part] = set()
    missed = math.inf
    for _ in range(_PILOTS):
        (pilot, parts, rare), hopes = _pilot(chains, thin)
        exploring = max(pilot.mass_of(parts, fitted) / _FOUND, missed / OVERLOOKED) > aim
        # Precision is wasted on components that better ones are about to replace.
        polish = 0 if exploring or size > FEW_VARIABLES else _POLISH
        refined = refiner.refine(pilot, parts, rare, budget, polish, rough=exploring)
        error = refined.evidence_error(refined.edges()).max()
        settled = [part for part, estimate in target.estimates.items() if estimate.settled]
        missed = visit_overlooked(chains, pilot, settled, budget)
        if not exploring and max(pilot.distance_to(refined) / SHIFT, error, missed / OVERLOOKED) < aim:
            break
        nominees = [part for part, hope in hopes.items() if hope > _LEAST_HOPE / effort]
        fitted = _fit(chains, sorted(nominees, key=hopes.__getitem__, reverse=True), budget)


def visit_overlooked(
    chains: Ensemble, sample: GraphSample, held: list[Part], budget: float = math.inf
) -> float:
    """Returns their greatest probability. The chains can jump only to what one of them has seen."""
    mass, neighbours = overlooked(sample, held, chains.target, chains.executor, budget)
    if mass > OVERLOOKED * chains.options.target_mcse:
        for graph in neighbours[:_VISITS]:
            chains.each(Chain.explore, graph, chains.stay, 0.0)
    return mass


def _pilot(chains: Ensemble, thin: int) -> tuple[Drawn, dict[Part, float]]:
    """Its draws, with the guesses taken as they are, and the hopes of the components that it nominates."""
    chains.begin("Tuning", frozen=False)
    draws, votes = zip(*chains.each(Chain.scout, pilot_draws(chains), thin), strict=True)
    hopes: defaultdict[Part, float] = defaultdict(float)
    total = sum(map(len, draws))
    for part, own in (vote for chain in votes for vote in chain.items()):
        hopes[part] += own * chains.stay / thin / total
    for guessed in (own for chain in draws for draw in chain for own in draw.guessed):
        hopes[guessed.part] += _HOPE_OF_A_GUESS / math.sqrt(guessed.cost) / total
    return chains.collected(draws, thin), hopes


def _fit(chains: Ensemble, nominees: list[Part], budget: float) -> set[Part]:
    """Returns those that the budget reached. A costly one is annealed only when it is nominated again."""
    target, estimates = chains.target, chains.target.estimates
    wanted = [part for part in nominees if part not in estimates or not estimates[part].settled]
    known, fitted = set(estimates), set()
    for first in range(0, len(wanted), _NOMINEES_AT_ONCE):
        if budget <= 0:
            break
        some = wanted[first : first + _NOMINEES_AT_ONCE]
        budget -= target.estimate_all(some, False, chains.executor, _ACTIVITY)
        due = [p for p in some if p in known or sum(t.laplace.work for t in estimates[p].terms) < _QUICK]
        budget -= target.estimate_all(due, True, chains.executor, _ACTIVITY)
        fitted.update(some)
    return fitted
