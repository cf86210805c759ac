"""Judges a move to a component that is not cached by a guess of its evidence: to try it, or to nominate it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.posterior.mcmc.guesses import counted_twice, guess, is_settled
from admg2pymc.posterior.mcmc.library import Library, next_component
from admg2pymc.posterior.mcmc.masks import Graph, copy_graph, count_causes, is_within, key_of, uniform
from admg2pymc.posterior.mcmc.surrogate import Families
from admg2pymc.runtime.hashing import slot_of
from admg2pymc.runtime.jit import inlined, step

_LEAST_ODDS, _MOST_ODDS = 3e-4, 8.0  # how far a guess may scale the chance of trying a move
_BETWEEN_UNCACHED = 0.25  # changes of edges within an uncached component tell least for their cost
_CHEAP_CELLS = 256
_LEAST_SAVING = 0.1
_LEAST_VOTE = 1e-3


class Pace(NamedTuple):
    beta: float  # the power of the evidence
    causes: bool  # whether the causes may change
    trial_rate: float  # the chance of trying a move to an uncached component, at a guess of even odds
    greed: float = 1.0  # the power of those odds. A search has little use for steps downhill
    novel_greed: float = 1.0  # the same, for a component that is a new atom
    trusting: bool = False  # whether the guess stands in for the evidence of a component whose atoms add up


class Nominees(NamedTuple):
    """A hash table of the uncached components that were proposed. With no slots, moves are tried instead."""

    keys: np.ndarray  # as many as a power of two
    votes: np.ndarray  # the sum of the chances that the guesses leave them, over the root of their cost
    members: np.ndarray
    graphs: Graph  # one that has each
    room: np.ndarray  # (1,)

    @classmethod
    def of(cls, graph: Graph, slots: int) -> Nominees:
        keys, members = np.zeros((2, slots), np.int64)
        graphs = Graph(*(np.zeros((slots, len(row)), np.int64) for row in graph))
        return cls(keys, np.zeros(slots), members, graphs, np.array([slots // 2]))


class Move(NamedTuple):
    old: Graph
    new: Graph
    touched: int  # the variables whose parents or causes differ
    log_ratio: float  # of the priors and the proposals
    old_cached: bool
    new_cached: bool


@step
def first_stage(move: Move, families: Families, library: Library, pace: Pace, counter: np.ndarray) -> float:
    """Delayed acceptance (Christen and Fox 2005): try a costly move with a chance that follows a guess.

    Returns NaN if it is not tried, and else the log of that chance over the reverse move's, which the second
    stage divides out. So a wrong guess only slows the chain. A move to cached components is always tried.
    """
    chance, least = pace.trial_rate, pace.trial_rate * _LEAST_ODDS
    if not (move.old_cached or move.new_cached) and _edges_differ(move.old, move.new):
        chance *= _BETWEEN_UNCACHED
    bar = 0.0 if move.new_cached else uniform(counter)
    if bar >= chance * _MOST_ODDS and not move.new_cached:
        return np.nan
    cost = max(_cost(move.old, move.touched, families), _cost(move.new, move.touched, families))
    saving = max(_LEAST_SAVING, 1 / math.sqrt(cost))
    if bar >= saving * chance * _MOST_ODDS and not move.new_cached:
        return np.nan
    before, old_novel, old_added = guess(move.old, move.touched, families, library)
    after, new_novel, new_added = guess(move.new, move.touched, families, library)
    before -= counted_twice(move.old, old_added, families, library)
    after -= counted_twice(move.new, new_added, families, library)
    log_odds = pace.beta * (after - before) + move.log_ratio
    forward = min(saving * max(chance * _odds(log_odds, new_novel, pace), least), 1.0)
    backward = min(saving * max(chance * _odds(-log_odds, old_novel, pace), least), 1.0)
    forward, backward = 1.0 if move.new_cached else forward, 1.0 if move.old_cached else backward
    return math.log(forward / max(backward, 1e-300)) if bar < forward else np.nan


@step
def nominate(
    move: Move, before: float, families: Families, library: Library, pace: Pace, nominees: Nominees
) -> None:
    """Vote for each uncached component that the move needs, or first for its new atoms."""
    new, variables = move.new, move.touched
    after, _, added = guess(new, variables, families, library)
    log_odds = after - before + move.log_ratio
    if pace.novel_greed * log_odds > math.log(_LEAST_VOTE):
        log_odds -= counted_twice(new, added, families, library)
    log_odds = min(log_odds, 0.0)
    while variables and pace.novel_greed * log_odds > math.log(_LEAST_VOTE):
        members, key, variables = next_component(new, variables)
        if members & members - 1 and not library.cached[slot_of(library.keys, key)]:
            novel = False
            for place in range(count_causes(new.causes)):
                if is_within(new.causes, place, members) and not is_settled(new, new.causes[place], library):
                    novel = True
                    _vote(new, new.causes[place], _odds(log_odds, novel, pace), families, nominees)
            if not novel:
                _vote(new, members, _odds(log_odds, novel, pace), families, nominees)


@step
def _vote(graph: Graph, members: int, chance: float, families: Families, nominees: Nominees) -> None:
    key = key_of(graph, members, members == 0)
    slot = slot_of(nominees.keys, key)
    if not nominees.keys[slot] and nominees.room[0] and chance > _LEAST_VOTE:
        nominees.keys[slot], nominees.members[slot] = key, members
        nominees.room[0] -= 1
        copy_graph(graph, Graph(nominees.graphs.parents[slot], nominees.graphs.causes[slot]))
    if nominees.keys[slot]:
        nominees.votes[slot] += chance / math.sqrt(cost_of(graph, members, families))


@inlined
def _odds(log_odds: float, novel: bool, pace: Pace) -> float:
    return min(math.exp(min((pace.novel_greed if novel else pace.greed) * log_odds, 50.0)), _MOST_ODDS)


@inlined
def _edges_differ(old: Graph, new: Graph) -> bool:
    differ = False
    for child in range(len(old.parents)):
        differ |= old.parents[child] != new.parents[child]
    return differ


@step
def _cost(graph: Graph, variables: int, families: Families) -> float:
    """Of the costliest component that holds any of the variables."""
    cost = 1.0
    while variables:
        members, _, variables = next_component(graph, variables)
        if members & members - 1:
            cost = max(cost, cost_of(graph, members, families))
    return cost


@step
def cost_of(graph: Graph, members: int, families: Families) -> float:
    """About what a component takes to compute, from 1 up."""
    involved, cells, states = members, 1.0, 1.0
    for variable in range(len(graph.parents)):
        involved |= graph.parents[variable] * (members >> variable & 1)
    for variable in range(len(graph.parents)):
        cells *= families.sizes[variable] if involved >> variable & 1 else 1
    for place in range(count_causes(graph.causes)):
        states *= 3 if is_within(graph.causes, place, members) else 1
    return max(1.0, min(cells, families.counts.shape[1]) * states / _CHEAP_CELLS)
