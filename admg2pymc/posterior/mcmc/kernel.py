"""Metropolis-Hastings over graphs. It stops to ask for any confounded component's evidence that it lacks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.posterior.mcmc.guesses import added_up, counted_twice, guess_key
from admg2pymc.posterior.mcmc.library import (
    Library,
    next_component,
    record_inflow,
)
from admg2pymc.posterior.mcmc.masks import (
    Graph,
    GraphPrior,
    cause_log_odds,
    component_of,
    copy_graph,
    count_causes,
    edges_log_prior,
    has_cause,
    key_of,
    lowest,
    on_a_cycle,
    uniform,
)
from admg2pymc.posterior.mcmc.moves import Proposals, propose
from admg2pymc.posterior.mcmc.screening import Move, Nominees, Pace, cost_of, first_stage, nominate
from admg2pymc.posterior.mcmc.surrogate import Families, family
from admg2pymc.runtime.hashing import slot_of
from admg2pymc.runtime.jit import entry_point, inlined, step


class Walk(NamedTuple):
    graph: Graph
    proposed: Graph
    counter: np.ndarray  # (1,)
    wanted: np.ndarray  # (2,): the members of a component of `proposed`, and its key


class Appraisal(NamedTuple):
    """Arrays of (graphs, variables). What belongs to a whole component stands at its first member."""

    components: np.ndarray
    keys: np.ndarray
    scores: np.ndarray  # shares of the log posterior
    guesses: np.ndarray  # that stand in for log evidences
    costs: np.ndarray  # of fitting the components that were guessed, and 0 for others


class _Assessment(NamedTuple):
    """Of some components together."""

    key: int
    log_evidence: float
    settled: bool  # all of them, as is the next
    cached: bool  # one whose guess is trusted counts as cached and settled
    guessed: int  # the members of such components. `log_evidence` is yet to lose what it counts twice


@entry_point
def advance(
    walk: Walk,
    prior: GraphPrior,
    families: Families,
    library: Library,
    proposals: Proposals,
    pace: Pace,
    nominees: Nominees,
    draws: Graph,
    thin: int,
    done: int,
    until: int,
) -> int:
    """Fill `draws`, from step `done` to `until`. Returns the steps done, too few if an evidence is wanted."""
    everyone = (1 << len(walk.graph.parents)) - 1
    if not _assess(walk.graph, everyone, families, library, pace.trusting).settled:
        # The chain was placed here, or the guess that let it in has been withdrawn.
        copy_graph(walk.graph, walk.proposed)
        _want(walk, everyone, families, library, pace.trusting)
        return done
    while done < until:
        start = walk.counter[0]
        if not _step(walk, prior, families, library, proposals, pace, nominees):
            walk.counter[0] = start
            break
        done += 1
        if done % thin == 0:
            copy_graph(walk.graph, Graph(draws.parents[done // thin - 1], draws.causes[done // thin - 1]))
    return done


@entry_point
def survey(graphs: Graph, prior: GraphPrior, families: Families, library: Library, found: Appraisal) -> None:
    for row in range(len(graphs.parents)):
        graph = Graph(graphs.parents[row], graphs.causes[row])
        for variable in range(len(graph.parents)):
            members = found.components[row, variable] = component_of(graph.causes, variable)
            found.scores[row, variable] = edges_log_prior(prior, variable, graph.parents[variable])
            if variable == lowest(members):
                found.keys[row, variable] = key_of(graph, members, members != 0)
                assessed = _assess(graph, members, families, library, members != 0)
                value = assessed.log_evidence - counted_twice(graph, assessed.guessed, families, library)
                found.scores[row, variable] += value
                if assessed.guessed:
                    found.guesses[row, variable] = value
                    found.costs[row, variable] = cost_of(graph, members, families)
        for place in range(count_causes(graph.causes)):
            odds = cause_log_odds(prior, graph.causes[place])
            found.scores[row, lowest(graph.causes[place])] += odds if math.isfinite(odds) else 0.0


@entry_point
def component_keys(graph: Graph, members: int) -> tuple[int, int]:
    """Under which a library holds the evidence, and the guess."""
    key = key_of(graph, members, members == 0)
    return key, guess_key(key)


@entry_point
def claim_slots(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    slots = np.empty(len(keys), np.int64)
    for place, key in enumerate(keys):
        slots[place] = slot_of(table, key)
        table[slots[place]] = key
    return slots


@inlined
def _step(
    walk: Walk,
    prior: GraphPrior,
    families: Families,
    library: Library,
    proposals: Proposals,
    pace: Pace,
    nominees: Nominees,
) -> bool:
    """Returns False, having changed nothing but `wanted` and the counter, if it needs an evidence.

    The acceptance ratio is prior(G') evidence(G')^beta q(G | G') / (prior(G) evidence(G)^beta q(G' | G)), as in
    Hastings (1970), where q includes the chance of passing the first stage.
    """
    old, new = walk.graph, walk.proposed
    copy_graph(old, new)
    log_ratio = propose(new, prior, proposals, walk.counter, pace.causes)
    if log_ratio == -np.inf:
        return True
    touched, prior_change = _difference(old, new, prior)
    if not touched:
        return True
    log_ratio += prior_change
    before = _assess(old, touched, families, library, pace.trusting)
    after = _assess(new, touched, families, library, pace.trusting)
    if before.key == after.key or not families.counts.shape[1]:
        if log_ratio > math.log(uniform(walk.counter)):
            copy_graph(new, old)
        return True
    tried = 0.0
    if not (before.cached and after.cached):
        move = Move(old, new, touched, log_ratio, before.cached, after.cached)
        if len(nominees.keys):
            nominate(move, before.log_evidence, families, library, pace, nominees)
            return True
        tried = first_stage(move, families, library, pace, walk.counter)
        if math.isnan(tried):
            return True
    if not after.settled:
        _want(walk, touched, families, library, pace.trusting)
        return False
    log_ratio += pace.beta * (after.log_evidence - before.log_evidence)
    if before.guessed:
        log_ratio += pace.beta * counted_twice(old, before.guessed, families, library)
    bar = tried + math.log(uniform(walk.counter))
    if after.guessed and log_ratio > bar:
        log_ratio -= pace.beta * counted_twice(new, after.guessed, families, library)
    if log_ratio > -50:
        record_inflow(new, touched, library, math.exp(min(log_ratio, 0.0)))
    if log_ratio > bar:
        copy_graph(new, old)
    return True


@step
def _assess(
    graph: Graph, variables: int, families: Families, library: Library, trusting: bool
) -> _Assessment:
    """Of the components that hold the variables."""
    keys, total, settled, cached, guessed = 0, 0.0, True, True, 0
    while variables:
        members, key, variables = next_component(graph, variables)
        keys += key
        if not families.counts.shape[1]:
            continue
        if not members & members - 1:
            total += family(families, lowest(members), graph.parents[lowest(members)])
            continue
        slot = slot_of(library.keys, key)
        trusted = trusting and not library.cached[slot]
        guess = added_up(graph, members, families, library) if trusted else math.nan
        if not math.isnan(guess):
            total, guessed = total + guess, guessed | members
        else:
            total, settled = total + library.values[slot], settled and library.settled[slot]
            cached = cached and library.cached[slot]
    return _Assessment(keys, total, settled, cached, guessed)


@inlined
def _difference(old: Graph, new: Graph, prior: GraphPrior) -> tuple[int, float]:
    """The variables whose parents or causes differ, or none if `new` is barred, and the log prior ratio."""
    touched, change = 0, 0.0
    for child in range(len(old.parents)):
        before, after = old.parents[child], new.parents[child]
        if before != after:
            barred = after & ~prior.allowed_parents[child] or prior.required_parents[child] & ~after
            if barred or (after & ~before and on_a_cycle(new.parents, child)):
                return 0, 0.0
            touched |= 1 << child
            change += edges_log_prior(prior, child, after) - edges_log_prior(prior, child, before)
    for these, those, sign in ((old.causes, new.causes, -1.0), (new.causes, old.causes, 1.0)):
        for place in range(count_causes(these)):
            if not has_cause(those, these[place]):
                touched |= these[place]
                change += sign * cause_log_odds(prior, these[place])
    return touched if math.isfinite(change) else 0, change


@step
def _want(walk: Walk, variables: int, families: Families, library: Library, trusting: bool) -> None:
    """Ask for the evidence of a proposed component that lacks one."""
    while variables:
        members, key, variables = next_component(walk.proposed, variables)
        if not _assess(walk.proposed, members, families, library, trusting).settled:
            walk.wanted[0], walk.wanted[1] = members, key
