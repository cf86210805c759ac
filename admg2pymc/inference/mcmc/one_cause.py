"""The sweep for a `Canonical` component with one latent. Its work follows the states that carry mass.

The weights are g / G, with independent g_u ~ Gamma(concentration). States whose g is under a threshold sleep:
for several passes their weights and tables stay fixed, and the others are updated subject to staying above it.
That is Gibbs sampling given the set of sleepers, so it is exact. One step over all states then lets them wake.
Every pass leaves the target as it is, so a plain chain may pause after each and count it as a draw.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator

from admg2pymc.inference.mcmc import one_cause_tables as moves
from admg2pymc.inference.mcmc.one_cause_layout import OneCause, OneCauseScratch
from admg2pymc.inference.mcmc.target import UNDERFLOW, Rung, count_at_most, log_likelihood
from admg2pymc.inference.mcmc.weights import add_up, propose_weights
from admg2pymc.runtime.jit import inlined, step
from admg2pymc.runtime.variates import below, copy, fill, gamma, log_gamma_variate, normalise

_AWAKE_OBSERVATIONS = 0.5  # a state sleeps when it would explain fewer tempered observations
_REDRAW_CHANCE = 0.05  # far more often than a sleeper wakes


@inlined
def sweep(
    model: OneCause,
    work: OneCauseScratch,
    flat_tables: np.ndarray,
    log_weights: np.ndarray,
    rung: Rung,
    rng: Generator,
) -> tuple[float, int]:
    """Update one replica in place, and return its log-likelihood and holes."""
    tables = flat_tables.reshape((len(model.limits.lowest), model.states))
    if not work.cycle[0]:
        _find_cells(model, work, tables)
    if rung.beta == 0:
        # Only coverage matters here, and equal weights cannot underflow.
        fill(work.weights, 1.0)
        for state in range(model.states):
            work.order[state] = state
        _sum_mass(work, work.order)
        _move_tables(model, work, tables, rung, work.order, rng)
        for state in range(model.states):
            log_weights[state] = log_gamma_variate(rng, model.concentration)
        normalise(log_weights, work.weights)
        _sum_mass(work, work.order)
        return _result(model, work)
    if not work.cycle[0]:
        normalise(log_weights, work.weights)
        _sort(work.order, log_weights)
    if model.sleepy:
        if not work.cycle[0]:
            _begin_cycle(model, work, tables, log_weights, rung, rng)
        while work.cycle[0]:
            work.cycle[0] -= 1
            _awake_pass(model, work, tables, rung, rng)
            if model.pauses and work.cycle[0]:
                _rescale(work, log_weights)
                return _result(model, work)
        copy(work.log_weights, log_weights)
        normalise(log_weights, work.weights)
    else:
        _sum_mass(work, work.order)
        _move_tables(model, work, tables, rung, work.order, rng)
    _draw_all_weights(model, work, log_weights, rung, rng)
    return _result(model, work)


@inlined
def _result(model: OneCause, work: OneCauseScratch) -> tuple[float, int]:
    return log_likelihood(model.counts, work.probability), count_at_most(work.covers[:-1], 0)


@inlined
def _find_cells(model: OneCause, work: OneCauseScratch, tables: np.ndarray) -> None:
    fill(work.covers, 0)
    for state in range(model.states):
        for context in range(work.cell_of.shape[1]):
            cell = moves.walk(model, tables, state, context)
            work.cell_of[state, context] = cell
            work.covers[cell] += 1


@inlined
def _sum_mass(work: OneCauseScratch, states: np.ndarray) -> None:
    fill(work.probability, 0.0)
    _add_mass(work, states)


@inlined
def _add_mass(work: OneCauseScratch, states: np.ndarray) -> None:
    for state in states:
        weight = work.weights[state]
        for cell in work.cell_of[state]:
            work.probability[cell] += weight


@inlined
def _move_tables(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, states: np.ndarray, rng: Generator
) -> None:
    moves.change_entries(model, work, tables, rung, states, rng)
    if len(states) > 1 and rng.random() < model.trade_chance:
        moves.trade_entries(model, work, tables, rung, states, rng)
        rank = below(rng, len(states))
        other = (rank + 1 + below(rng, len(states) - 1)) % len(states)
        moves.trade_set(model, work, tables, rung, states[rank], states[other], rng)


@inlined
def _draw_all_weights(
    model: OneCause, work: OneCauseScratch, log_weights: np.ndarray, rung: Rung, rng: Generator
) -> None:
    fill(work.probability, 0.0)
    add_up(work.order, work.weights, work.cell_of, None, work.probability, work.shares)
    base_rate = gamma(rng, model.concentration * model.states + rung.beta * model.n)
    _propose(model, work, work.order, rung, base_rate, rng)
    normalise(work.shares.proposed, work.weights)
    _sum_mass(work, work.order)
    if count_at_most(work.probability[:-1], UNDERFLOW):
        normalise(log_weights, work.weights)
        _sum_mass(work, work.order)
    else:
        copy(work.shares.proposed, log_weights)


@inlined
def _propose(
    model: OneCause, work: OneCauseScratch, states: np.ndarray, rung: Rung, base_rate: float, rng: Generator
) -> None:
    mass, alpha = work.probability, model.concentration
    propose_weights(
        states, work.cell_of, None, mass, model.counts, rung.beta, alpha, base_rate, work.shares, rng
    )


@step
def _begin_cycle(
    model: OneCause,
    work: OneCauseScratch,
    tables: np.ndarray,
    log_weights: np.ndarray,
    rung: Rung,
    rng: Generator,
) -> None:
    """Decide which states sleep, and give a few of those new tables."""
    work.cycle[0] = model.passes
    prior_total = model.concentration * model.states
    log_total = log_gamma_variate(rng, prior_total)
    work.scale[0] = math.exp(log_total)
    for state in range(model.states):
        work.log_weights[state] = log_weights[state] + log_total
        work.weights[state] *= work.scale[0]
    work.scale[1] = math.log(_AWAKE_OBSERVATIONS * prior_total / (prior_total + rung.beta * model.n))
    work.cycle[1] = count_at_most(work.log_weights, work.scale[1])
    asleep = work.order[: work.cycle[1]]
    _sum_mass(work, work.order)
    for state in asleep:
        if rng.random() < _REDRAW_CHANCE:
            moves.redraw_state(model, work, tables, rung, state, rng)
    _sum_mass(work, asleep)
    copy(work.probability, work.asleep)


@step
def _awake_pass(
    model: OneCause, work: OneCauseScratch, tables: np.ndarray, rung: Rung, rng: Generator
) -> None:
    awake = work.order[work.cycle[1] :]
    copy(work.asleep, work.probability)
    add_up(awake, work.weights, work.cell_of, None, work.probability, work.shares)
    _propose(model, work, awake, rung, 1 + gamma(rng, rung.beta * model.n) / work.scale[0], rng)
    for state in awake:
        if work.shares.proposed[state] > work.scale[1]:
            work.scale[0] -= work.weights[state]
            work.log_weights[state] = work.shares.proposed[state]
            work.weights[state] = math.exp(work.log_weights[state])
            work.scale[0] += work.weights[state]
    _sort(awake, work.log_weights)
    copy(work.asleep, work.probability)
    _add_mass(work, awake)
    _move_tables(model, work, tables, rung, awake, rng)


@step
def _rescale(work: OneCauseScratch, log_weights: np.ndarray) -> None:
    """Make a draw of a pass: its weights and cell masses as probabilities."""
    log_total = math.log(work.scale[0])
    for state in range(len(log_weights)):
        log_weights[state] = work.log_weights[state] - log_total
    for cell in range(len(work.probability)):
        work.probability[cell] /= work.scale[0]


@step
def _sort(order: np.ndarray, keys: np.ndarray) -> None:
    """Shell sort by key and then index, since numpy's sorts allocate."""
    gap = 1
    while gap < len(order) // 9:
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, len(order)):
            item, place = order[end], end
            while place >= gap and (keys[order[place - gap]], order[place - gap]) > (keys[item], item):
                order[place] = order[place - gap]
                place -= gap
            order[place] = item
        gap //= 3
