"""Metropolis-Hastings over graphs. It stops to ask for any confounded component's evidence that it lacks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.posterior.mcmc.masks import (
    Graph,
    GraphPrior,
    cause_log_odds,
    component_of,
    count_causes,
    edges_log_prior,
    has_cause,
    is_outermost,
    key_of,
    lowest,
    on_a_cycle,
    uniform,
)
from admg2pymc.posterior.mcmc.moves import Proposals, propose
from admg2pymc.posterior.mcmc.surrogate import Families, family, list_features, surrogate, without_causes
from admg2pymc.runtime.hashing import slot_of
from admg2pymc.runtime.jit import entry_point, inlined, step

# What a library holds of a component's evidence: nothing, an upper bound, or the value.
ABSENT, BOUNDED, SETTLED = 0, 1, 2
_LEAST_ODDS, _MOST_ODDS = 3e-4, 8.0  # how far a surrogate may scale the chance of trying a move
_BETWEEN_UNCACHED = 0.25  # changes of edges within an uncached component tell least for their cost
_NOVELTY = 1.5  # nats for a feature that nothing is known of, so that it is tried
_DOUBT = 0.7  # nats for each root of a nat that a new cause gains
_CHEAP_CELLS = 256
_LEAST_SAVING = 0.1


class Library(NamedTuple):
    """A hash table of confounded components, and of the features that correct the surrogate."""

    keys: np.ndarray  # as many as a power of two
    grades: np.ndarray
    values: np.ndarray
    cached: np.ndarray  # whether moves to and from it skip the first stage
    inflows: np.ndarray  # the sum of the chances of acceptance of the proposals that led to it


class Walk(NamedTuple):
    graph: Graph
    proposed: Graph
    counter: np.ndarray  # (1,)
    wanted: np.ndarray  # (3,): the members of a component of `proposed`, its key, and the grade it needs


class Pace(NamedTuple):
    beta: float  # the power of the evidence
    causes: bool  # whether the causes may change
    trial_rate: float  # the chance of trying a move to an uncached component, at a surrogate of even odds
    greed: float = 1.0  # the power of those odds. A search has little use for steps downhill


@entry_point
def advance(
    walk: Walk,
    prior: GraphPrior,
    families: Families,
    library: Library,
    proposals: Proposals,
    pace: Pace,
    draws: Graph,
    thin: int,
    done: int,
    until: int,
) -> int:
    """Fill `draws`, from step `done` to `until`. Returns the steps done, which are too few if an evidence is wanted.

    The components of the present graph must be settled.
    """
    while done < until:
        start = walk.counter[0]
        if not _step(walk, prior, families, library, proposals, pace):
            walk.counter[0] = start
            break
        done += 1
        if done % thin == 0:
            _copy(walk.graph, Graph(draws.parents[done // thin - 1], draws.causes[done // thin - 1]))
    return done


@entry_point
def survey(
    graphs: Graph, prior: GraphPrior, families: Families, library: Library
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each graph and variable: its component, and shares of that component's key and log posterior."""
    shape = graphs.parents.shape
    components, keys, scores = np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape)
    for row in range(shape[0]):
        graph = Graph(graphs.parents[row], graphs.causes[row])
        for variable in range(shape[1]):
            members = components[row, variable] = component_of(graph.causes, variable)
            scores[row, variable] = edges_log_prior(prior, variable, graph.parents[variable])
            if variable == lowest(members):
                keys[row, variable] = key_of(graph, members, members != 0)
                if families.counts.shape[1]:
                    scores[row, variable] += _evidence(graph, members, families, library)
        for place in range(count_causes(graph.causes)):
            odds = cause_log_odds(prior, graph.causes[place])
            scores[row, lowest(graph.causes[place])] += odds if math.isfinite(odds) else 0.0
    return components, keys, scores


@entry_point
def component_key(graph: Graph, members: int) -> int:
    return key_of(graph, members, members == 0)


@entry_point
def describe(graph: Graph, members: int, families: Families) -> tuple[float, int]:
    """A component's surrogate, and how many of `families.features` are its own."""
    return surrogate(families, graph, members), list_features(families, graph, members)


@entry_point
def claim_slots(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    slots = np.empty(len(keys), np.int64)
    for place, key in enumerate(keys):
        slots[place] = slot_of(table, key)
        table[slots[place]] = key
    return slots


@inlined
def _step(
    walk: Walk, prior: GraphPrior, families: Families, library: Library, proposals: Proposals, pace: Pace
) -> bool:
    """Returns False, having changed nothing but `wanted` and the counter, if it needs an evidence.

    The acceptance ratio is prior(G') evidence(G')^beta q(G | G') / (prior(G) evidence(G)^beta q(G' | G)), as in
    Hastings (1970), where q includes the chance of passing the first stage.
    """
    old, new = walk.graph, walk.proposed
    _copy(old, new)
    log_ratio = propose(new, prior, proposals, walk.counter, pace.causes)
    if log_ratio == -np.inf:
        return True
    touched, prior_change = _difference(old, new, prior)
    if not touched:
        return True
    log_ratio += prior_change
    old_key, old_cached, _ = _inspect(old, touched, library)
    new_key, new_cached, grade = _inspect(new, touched, library)
    if old_key == new_key or not families.counts.shape[1]:
        if _accepts(walk.counter, log_ratio):
            _copy(new, old)
        return True
    tried = 0.0
    if not (old_cached and new_cached):
        tried = _first_stage(walk, touched, log_ratio, (old_cached, new_cached), families, library, pace)
        if math.isnan(tried):
            return True
    if grade == ABSENT:
        return _want(walk, touched, library, grade)
    log_ratio += pace.beta * (
        _evidence(new, touched, families, library) - _evidence(old, touched, families, library)
    )
    accepted = _accepts(walk.counter, log_ratio - tried)
    # A proposal that fails with an upper bound would fail with the value, which is then never computed.
    if accepted and grade == BOUNDED:
        return _want(walk, touched, library, grade)
    if grade == SETTLED and log_ratio > -50:
        _record(new, touched, library, math.exp(min(log_ratio, 0.0)))
    if accepted:
        _copy(new, old)
    return True


@inlined
def _accepts(counter: np.ndarray, log_ratio: float) -> bool:
    return log_ratio >= 0 or (log_ratio > -40 and uniform(counter) < math.exp(log_ratio))


@inlined
def _copy(source: Graph, target: Graph) -> None:
    for variable in range(len(source.parents)):
        target.parents[variable] = source.parents[variable]
    place = 0
    while source.causes[place] or target.causes[place]:
        target.causes[place] = source.causes[place]
        place += 1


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


@inlined
def _next_component(graph: Graph, variables: int) -> tuple[int, int, int]:
    """The members and key of the first variable's component, and the variables that are left."""
    members = component_of(graph.causes, lowest(variables))
    return members, key_of(graph, members, members == 0), variables & ~members


@step
def _inspect(graph: Graph, variables: int, library: Library) -> tuple[int, bool, int]:
    """Of the components that hold the variables: a key, whether all are cached, and their least grade."""
    total, cached, grade = 0, True, SETTLED
    while variables:
        members, key, variables = _next_component(graph, variables)
        total += key
        if members & members - 1:
            slot = slot_of(library.keys, key)
            cached, grade = cached and library.cached[slot], min(grade, library.grades[slot])
    return total, cached, grade


@step
def _evidence(graph: Graph, variables: int, families: Families, library: Library) -> float:
    total = 0.0
    while variables:
        members, key, variables = _next_component(graph, variables)
        if members & members - 1:
            total += library.values[slot_of(library.keys, key)]
        else:
            total += family(families, lowest(members), graph.parents[lowest(members)])
    return total


@step
def _record(graph: Graph, variables: int, library: Library, ratio: float) -> None:
    while variables:
        members, key, variables = _next_component(graph, variables)
        if members & members - 1:
            library.inflows[slot_of(library.keys, key)] += ratio


@step
def _want(walk: Walk, variables: int, library: Library, grade: int) -> bool:
    """Ask for the next grade of a proposed component that has this one."""
    while variables:
        members, key, variables = _next_component(walk.proposed, variables)
        if members & members - 1 and library.grades[slot_of(library.keys, key)] == grade:
            walk.wanted[0], walk.wanted[1], walk.wanted[2] = members, key, grade + 1
    return False


@step
def _first_stage(
    walk: Walk,
    touched: int,
    log_ratio: float,
    cached: tuple[bool, bool],
    families: Families,
    library: Library,
    pace: Pace,
) -> float:
    """Delayed acceptance (Christen and Fox 2005): try a costly move with a chance that follows a surrogate.

    Returns NaN if it is not tried, and else the log of that chance over the reverse move's, which the second
    stage divides out. So a wrong surrogate only slows the chain. A move to cached components is always tried.
    """
    chance, least = pace.trial_rate, pace.trial_rate * _LEAST_ODDS
    if not (cached[0] or cached[1]) and _edges_differ(walk.graph, walk.proposed):
        chance *= _BETWEEN_UNCACHED
    bar = 0.0 if cached[1] else uniform(walk.counter)
    if bar >= chance * _MOST_ODDS and not cached[1]:
        return np.nan
    cost = max(_cost(walk.graph, touched, families), _cost(walk.proposed, touched, families))
    saving = max(_LEAST_SAVING, 1 / math.sqrt(cost))
    if bar >= saving * chance * _MOST_ODDS and not cached[1]:
        return np.nan
    before = _surrogate_evidence(walk.graph, touched, families, library)
    after = _surrogate_evidence(walk.proposed, touched, families, library)
    odds = math.exp(min(max(pace.greed * (pace.beta * (after - before) + log_ratio), -50.0), 50.0))
    forward = 1.0 if cached[1] else min(saving * max(chance * min(odds, _MOST_ODDS), least), 1.0)
    backward = 1.0 if cached[0] else min(saving * max(chance * min(1 / odds, _MOST_ODDS), least), 1.0)
    return math.log(forward / max(backward, 1e-300)) if bar < forward else np.nan


@inlined
def _edges_differ(old: Graph, new: Graph) -> bool:
    differ = False
    for child in range(len(old.parents)):
        differ |= old.parents[child] != new.parents[child]
    return differ


@step
def _surrogate_evidence(graph: Graph, variables: int, families: Families, library: Library) -> float:
    """In place of `_evidence`."""
    total = 0.0
    while variables:
        members, _, variables = _next_component(graph, variables)
        if members & members - 1:
            total += _corrected_surrogate(graph, members, families, library)
        else:
            total += family(families, lowest(members), graph.parents[lowest(members)])
    return total


@step
def _corrected_surrogate(graph: Graph, members: int, families: Families, library: Library) -> float:
    """It errs on the high side where little is known: too low a guess holds a chain, and too high costs one trial."""
    value, correction, unknown = surrogate(families, graph, members), 0.0, 0
    for place in range(list_features(families, graph, members)):
        slot = slot_of(library.keys, families.features[place])
        correction += library.values[slot]
        unknown += library.keys[slot] == 0
    if not unknown or not has_cause(graph.causes, members):
        return value + correction + _NOVELTY * unknown
    # The more that a new cause explains, the further its surrogate may be off.
    gain = value - without_causes(families, graph, members)
    return value + max(correction, 0.0) + _NOVELTY * unknown + _DOUBT * math.sqrt(max(gain, 0.0))


@step
def _cost(graph: Graph, variables: int, families: Families) -> float:
    """About what the costliest component takes to compute, from 1 up."""
    cost = 1.0
    while variables:
        members = component_of(graph.causes, lowest(variables))
        variables &= ~members
        if not members & members - 1:
            continue
        involved, cells, states = members, 1.0, 1.0
        for variable in range(len(graph.parents)):
            involved |= graph.parents[variable] * (members >> variable & 1)
        for variable in range(len(graph.parents)):
            cells *= families.sizes[variable] if involved >> variable & 1 else 1
        for place in range(count_causes(graph.causes)):
            states *= 3 if graph.causes[place] & members and is_outermost(graph.causes, place) else 1
        cost = max(cost, min(cells, families.counts.shape[1]) * states / _CHEAP_CELLS)
    return cost
