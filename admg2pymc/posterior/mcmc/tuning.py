"""The second stage of a round: short runs show which components matter, and those are fitted and annealed."""

from __future__ import annotations

import math
from collections import defaultdict

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.chain import GraphChain
from admg2pymc.posterior.mcmc.neighbours import OVERLOOKED, overlooked
from admg2pymc.posterior.mcmc.replicate import FEW_VARIABLES, Drawn, Replicate
from admg2pymc.posterior.refinement import SHIFT
from admg2pymc.posterior.sample import GraphSample

_ACTIVITY = "Fitting components"
_PILOTS = 10
_PILOT_SHARE = 4  # the sample is so many times as long
_POLISH = 2 * SECOND
_FOUND = 0.7  # times the target error: the probability of the last nominees, at which the rest are left
# A hope is a generous probability, over the root of the cost of a fit. A trusted guess is not generous by itself.
_LEAST_HOPE, _HOPE_OF_A_GUESS = 0.004, 12.0
_NOMINEES_AT_ONCE, _VISITS = 32, 3
# With less work than this, annealing costs little more than the bound that might spare it.
_QUICK = SECOND / 30


def tune(replicate: Replicate, leads: list[MaskGraph]) -> None:
    """Try the graphs of the round before, and go on until new and better evidences no longer change the course."""
    target, aim, size = replicate.target, replicate.options.target_mcse, len(replicate.target.nodes)
    if target.estimator is None:
        return
    for graph in leads:
        replicate.each(GraphChain.explore, graph, replicate.stay, 0.0)
    budget = replicate.budget
    fitted: set[Part] = set()
    missed = math.inf
    for _ in range(_PILOTS):
        (pilot, parts, rare), hopes = _pilot(replicate)
        exploring = max(pilot.mass_of(parts, fitted) / _FOUND, missed / OVERLOOKED) > aim
        # Precision is wasted on components that better ones are about to replace.
        polish = 0 if exploring or size > FEW_VARIABLES else _POLISH
        refined = replicate.refiner.refine(pilot, parts, rare, budget, polish, rough=exploring)
        error = refined.evidence_error(refined.edges()).max()
        missed = visit_overlooked(replicate, pilot, target.settled, budget)
        if not exploring and max(pilot.distance_to(refined) / SHIFT, error, missed / OVERLOOKED) < aim:
            break
        nominees = [part for part, hope in hopes.items() if hope > _LEAST_HOPE / replicate.effort]
        fitted = _fit(replicate, sorted(nominees, key=hopes.__getitem__, reverse=True), budget)


def audit(replicate: Replicate, drawn: Drawn) -> list[str]:
    """The fault of a finished sample that lacks a probable neighbour."""
    mass = visit_overlooked(replicate, drawn.sample, drawn.parts) if replicate.target.estimator else 0
    fault = "the chains never reached a probable graph that is one step from their draws"
    return [fault] if mass > OVERLOOKED * replicate.options.target_mcse else []


def visit_overlooked(
    replicate: Replicate, sample: GraphSample, held: list[Part], budget: float = math.inf
) -> float:
    """Returns their greatest probability. The chains can jump only to what one of them has seen."""
    mass, neighbours = overlooked(sample, held, replicate.target, replicate.executor, budget)
    if mass > OVERLOOKED * replicate.options.target_mcse:
        for graph in neighbours[:_VISITS]:
            replicate.each(GraphChain.explore, graph, replicate.stay, 0.0)
    return mass


def _pilot(replicate: Replicate) -> tuple[Drawn, dict[Part, float]]:
    """Its draws, with the guesses taken as they are, and the hopes of the components that it nominates."""
    replicate.begin("tuning", frozen=False)
    length = replicate.options.draws // _PILOT_SHARE + 6
    draws, votes = zip(*replicate.each(GraphChain.scout, length, replicate.thin), strict=True)
    hopes: defaultdict[Part, float] = defaultdict(float)
    total = sum(map(len, draws))
    for part, vote in (pair for chain in votes for pair in chain.items()):
        hopes[part] += vote * replicate.stay / replicate.thin / total
    for guess in (guess for chain in draws for draw in chain for guess in draw.guessed):
        hopes[guess.part] += _HOPE_OF_A_GUESS / math.sqrt(guess.cost) / total
    return replicate.collected(draws), hopes


def _fit(replicate: Replicate, nominees: list[Part], budget: float) -> set[Part]:
    """Returns those that the budget reached. A costly one is annealed only when it is nominated again."""
    target, estimates = replicate.target, replicate.target.estimates
    wanted = [part for part in nominees if not target.is_settled(part)]
    known, fitted = set(estimates), set()
    for first in range(0, len(wanted), _NOMINEES_AT_ONCE):
        if budget <= 0:
            break
        some = wanted[first : first + _NOMINEES_AT_ONCE]
        budget -= target.estimate_all(some, False, replicate.executor, _ACTIVITY)
        due = [p for p in some if p in known or sum(t.laplace.work for t in estimates[p].terms) < _QUICK]
        budget -= target.estimate_all(due, True, replicate.executor, _ACTIVITY)
        fitted.update(some)
    return fitted
