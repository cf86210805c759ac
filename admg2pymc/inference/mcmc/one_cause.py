"""The sweep for a `Canonical` component with one latent. Its work follows the states that carry mass.

The weights are g / G, with independent g_u ~ Gamma(concentration). States whose g is under a threshold sleep:
for several passes their weights and tables stay fixed, and the others are updated subject to staying above it.
That is Gibbs sampling given the set of sleepers, so it is exact. One step over all states then lets them wake.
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
from admg2pymc.runtime.variates import below, copy, fill, log_gamma_variate, normalise

SLEEPY_PASSES = 8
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
    else:
        normalise(log_weights, work.weights)
        _sort(work.order, log_weights)
        if model.sleepy:
            _awake_passes(model, work, tables, log_weights, rung, rng)
        else:
            _sum_mass(work, work.order)
            _move_tables(model, work, tables, rung, work.order, rng)
        _draw_all_weights(model, work, log_weights, rung, rng)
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
    base_rate = rng.standard_gamma(model.concentration * model.states + rung.beta * model.n)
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
def _awake_passes(
    model: OneCause,
    work: OneCauseScratch,
    tables: np.ndarray,
    log_weights: np.ndarray,
    rung: Rung,
    rng: Generator,
) -> None:
    prior_total, tempered = model.concentration * model.states, rung.beta * model.n
    log_total = log_gamma_variate(rng, prior_total)
    total = math.exp(log_total)
    for state in range(model.states):
        log_weights[state] += log_total
        work.weights[state] *= total
    threshold = math.log(_AWAKE_OBSERVATIONS * prior_total / (prior_total + tempered))
    sleeping = count_at_most(log_weights, threshold)
    asleep, awake = work.order[:sleeping], work.order[sleeping:]

    _sum_mass(work, work.order)
    for state in asleep:
        if rng.random() < _REDRAW_CHANCE:
            moves.redraw_state(model, work, tables, rung, state, rng)
    _sum_mass(work, asleep)
    copy(work.probability, work.asleep)

    for _ in range(SLEEPY_PASSES):
        copy(work.asleep, work.probability)
        add_up(awake, work.weights, work.cell_of, None, work.probability, work.shares)
        _propose(model, work, awake, rung, 1 + rng.standard_gamma(tempered) / total, rng)
        for state in awake:
            if work.shares.proposed[state] > threshold:
                total -= work.weights[state]
                log_weights[state] = work.shares.proposed[state]
                work.weights[state] = math.exp(log_weights[state])
                total += work.weights[state]
        _sort(awake, log_weights)
        copy(work.asleep, work.probability)
        _add_mass(work, awake)
        _move_tables(model, work, tables, rung, awake, rng)
    normalise(log_weights, work.weights)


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
