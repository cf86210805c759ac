"""The sweep for a `Canonical` component with any number of latents.

A cell's probability is linear in each table and in each latent's weights, so one elimination gives the
coefficients for all the moves on that factor. Moves on tables are symmetric, so their acceptance ratio is
(L' / L)^beta (Metropolis and others 1953).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from admg2pymc.compiler.plan import Plan
from admg2pymc.inference import factors as fx
from admg2pymc.inference.factors import Factors
from admg2pymc.inference.mcmc import incomplete, restrictions
from admg2pymc.inference.mcmc.incomplete import Changes
from admg2pymc.inference.mcmc.restrictions import Restrictions, in_order
from admg2pymc.inference.mcmc.target import (
    ROUNDING,
    UNDERFLOW,
    Rung,
    cell_gain,
    count_at_most,
    log_likelihood,
)
from admg2pymc.inference.mcmc.weights import Shares, add_up, propose_weights
from admg2pymc.runtime.jit import inlined, step
from admg2pymc.runtime.variates import (
    accepts,
    below,
    copy,
    fill,
    gamma,
    log_gamma_variate,
    normalise,
)


class SeveralCauses(NamedTuple):
    factors: Factors
    stride: np.ndarray  # (members, latents) distance between a latent's states in a table row; 0 if unread
    limits: Restrictions
    first_entry: np.ndarray  # (members + 1,) of each table, among those of `limits`


class SeveralCausesScratch(NamedTuple):
    probability: np.ndarray  # (cells,)
    pending: np.ndarray  # (cells,)
    blocks: np.ndarray
    weights: np.ndarray
    states: np.ndarray  # 0, 1, 2, ...
    saved: np.ndarray  # the tables before a trade
    shares: Shares
    changes: Changes


class _Move(NamedTuple):
    """State u takes a new value, from state v unless that is u itself."""

    u: int
    v: int
    losing: np.ndarray  # the cells of the row that need its old value
    gaining: np.ndarray


def lay_out(plan: Plan) -> SeveralCauses:
    stride = np.zeros((len(plan.mechanisms), len(plan.latents)), np.int64)
    for member, table in enumerate(plan.mechanisms):
        stride[member, list(table.latents)] = np.cumprod([1, *table.latent_sizes[:0:-1]])[::-1]
    return SeveralCauses(
        fx.lay_out(plan),
        stride,
        restrictions.lay_out(plan),
        np.cumsum([0, *(table.rows for table in plan.mechanisms)]),
    )


def allocate(model: SeveralCauses) -> SeveralCausesScratch:
    factors = model.factors
    cells, states = len(factors.counts), int(np.diff(factors.state_start).max())
    return SeveralCausesScratch(
        probability=np.empty(cells),
        pending=np.empty(cells),
        blocks=fx.allocate_blocks(factors),
        weights=np.empty(factors.state_start[-1]),
        states=np.arange(states, dtype=np.uint32),
        saved=np.empty(factors.table_start[-1], np.uint16),
        shares=Shares.allocate(cells, states, cells),
        changes=Changes.allocate(factors),
    )


@step
def sweep(
    model: SeveralCauses,
    work: SeveralCausesScratch,
    tables: np.ndarray,
    log_weights: np.ndarray,
    rung: Rung,
    rng: Generator,
) -> tuple[float, int]:
    """Update one replica in place, and return its log-likelihood and holes."""
    factors = model.factors
    latents = len(factors.state_start) - 1
    for latent in range(latents):
        weights = fx.latent_part(factors, work.weights, latent)
        if rung.beta > 0:
            normalise(fx.latent_part(factors, log_weights, latent), weights)
        else:
            fill(weights, 1.0)  # only coverage matters here, and whole numbers neither underflow nor round
    fx.load(factors, work.blocks, tables, work.weights)
    copy(fx.probabilities(factors, work.blocks), work.probability)

    _trade_set(model, work, tables, below(rng, latents), rung, rng)
    for member in range(len(factors.rows)):
        _move_table(model, work, tables, member, rung, rng)
    if len(factors.sums):
        copy(fx.probabilities(factors, work.blocks), work.probability)
    holes = count_at_most(work.probability, 0.0)
    for latent in range(latents):
        _draw_weights(factors, work, fx.latent_part(factors, log_weights, latent), latent, rung, rng)
    return log_likelihood(factors.counts, work.probability), holes


@step
def _move_table(
    model: SeveralCauses,
    work: SeveralCausesScratch,
    tables: np.ndarray,
    member: int,
    rung: Rung,
    rng: Generator,
) -> None:
    """Give each entry a uniform value, or trade it with another in its row."""
    factors, limits, origin = model.factors, model.limits, model.first_entry[member]
    coefficients = fx.coefficients_of(factors, work.blocks, member)
    states, levels, cells = len(coefficients), factors.levels[member], factors.grouped[member]
    part = fx.table_part(factors, tables, member)
    table = part.reshape((factors.rows[member], states))
    for row in range(len(table)):
        entries, entry, start = table[row], origin + row, factors.group_start[member, row * levels :]
        for u in range(states):
            v = below(rng, states) if rng.random() < 0.25 else u
            old = entries[u]
            new = limits.lowest[entry] + below(rng, limits.choices[entry]) if v == u else entries[v]
            if new == old:
                continue
            entries[v] = old
            entries[u] = new
            move = _Move(u, v, cells[start[old] : start[old + 1]], cells[start[new] : start[new + 1]])
            if in_order(limits, entry, entry, table, origin, u) and in_order(
                limits, entry, entry, table, origin, v
            ):
                if len(factors.sums):
                    if _keeps_over_sums(factors, work, rung, coefficients, table, member, move, rng):
                        continue
                elif _keeps(factors, work, rung, coefficients, entries, old, move, rng):
                    continue
            entries[v] = new
            entries[u] = old
    fx.load_table(factors, work.blocks, member, tables)


@inlined
def _keeps(
    factors: Factors,
    work: SeveralCausesScratch,
    rung: Rung,
    coefficients: np.ndarray,
    entries: np.ndarray,
    old: int,
    move: _Move,
    rng: Generator,
) -> bool:
    u, v, losing, gaining = move
    gain = _gain(factors, work, rung, coefficients, entries, losing, old, u, v, -1.0)
    gain += _gain(factors, work, rung, coefficients, entries, gaining, entries[u], u, v, 1.0)
    if not accepts(rng, gain):
        return False
    for cells in (losing, gaining):
        for cell in cells:
            work.probability[cell] = work.pending[cell]
    return True


@step
def _keeps_over_sums(
    factors: Factors,
    work: SeveralCausesScratch,
    rung: Rung,
    coefficients: np.ndarray,
    table: np.ndarray,
    member: int,
    move: _Move,
    rng: Generator,
) -> bool:
    for cells, sign in ((move.losing, -1.0), (move.gaining, 1.0)):
        for state, change in ((move.u, sign), (move.v, -sign if move.v != move.u else 0.0)):
            incomplete.note(factors, work.changes, work.probability, cells, coefficients[state], change)
    gain, pending = 0.0, work.changes.pending
    for observation in work.changes.touched[: work.changes.size[0]]:
        first, stop = factors.sums[observation], factors.sums[observation + 1]
        if pending[observation] < ROUNDING:
            pending[observation] = 0.0
            for cell in range(first, stop):
                for state in range(len(coefficients)):
                    agrees = table[factors.row_of[member, cell], state] == factors.value_of[member, cell]
                    pending[observation] += coefficients[state, cell] * agrees
        gain += (stop - first) * cell_gain(
            rung, factors.counts[first], work.probability[first], pending[observation]
        )
    return incomplete.settle(factors, work.changes, work.probability, accepts(rng, gain))


@inlined
def _gain(
    factors: Factors,
    work: SeveralCausesScratch,
    rung: Rung,
    coefficients: np.ndarray,
    entries: np.ndarray,
    cells: np.ndarray,
    value: int,
    u: int,
    v: int,
    sign: float,
) -> float:
    gain = 0.0
    for cell in cells:
        old = new = work.probability[cell]
        change = coefficients[u, cell] - (coefficients[v, cell] if v != u else 0.0)
        if change != 0:
            new += sign * change
            if new < ROUNDING:
                new = 0.0
                for state in range(len(entries)):
                    new += coefficients[state, cell] * (entries[state] == value)
            gain += cell_gain(rung, factors.counts[cell], old, new)
        work.pending[cell] = new
    return gain


@step
def _trade_set(
    model: SeveralCauses,
    work: SeveralCausesScratch,
    tables: np.ndarray,
    latent: int,
    rung: Rung,
    rng: Generator,
) -> None:
    """Trade a random set of rows between two states. With few states, smaller moves cross zero likelihood."""
    factors = model.factors
    size = len(fx.latent_part(factors, work.weights, latent))
    u, v = below(rng, size), below(rng, size)
    if u == v:
        return
    copy(tables, work.saved)
    for member in range(len(factors.rows)):
        stride, table = model.stride[member, latent], fx.table_part(factors, tables, member)
        width = len(table) // factors.rows[member]
        for row_start in range(0, len(table), width):
            if stride and rng.random() < 0.5:
                for outer in range(row_start, row_start + width, stride * size):
                    for first in range(outer + u * stride, outer + (u + 1) * stride):
                        second = first + (v - u) * stride
                        table[first], table[second] = table[second], table[first]
    fx.load(factors, work.blocks, tables, work.weights)
    proposed = fx.probabilities(factors, work.blocks)
    gain = 0.0
    for cell in range(len(proposed)):
        gain += cell_gain(rung, factors.counts[cell], work.probability[cell], proposed[cell])
    if _all_in_order(model, tables) and accepts(rng, gain):
        copy(proposed, work.probability)
    else:
        copy(work.saved, tables)
        fx.load(factors, work.blocks, tables, work.weights)


@step
def _all_in_order(model: SeveralCauses, tables: np.ndarray) -> bool:
    for member in range(len(model.factors.rows) if len(model.limits.pairs) else 0):
        first, last = model.first_entry[member], model.first_entry[member + 1] - 1
        part, rows = fx.table_part(model.factors, tables, member), model.factors.rows[member]
        table = part.reshape((rows, len(part) // rows))
        for state in range(table.shape[1]):
            if not in_order(model.limits, first, last, table, first, state):
                return False
    return True


@step
def _draw_weights(
    factors: Factors,
    work: SeveralCausesScratch,
    log_weights: np.ndarray,
    latent: int,
    rung: Rung,
    rng: Generator,
) -> None:
    coefficients = fx.coefficients_of(factors, work.blocks, len(factors.rows) + latent)
    weights, alpha = (
        fx.latent_part(factors, work.weights, latent),
        factors.concentration[factors.state_start[latent]],
    )
    states, proposed = work.states[: len(weights)], work.shares.proposed[: len(weights)]
    mass = work.probability
    if rung.beta > 0:
        _sum_mass(work, states, weights, coefficients)
        base_rate = gamma(rng, alpha * len(states) + rung.beta * factors.n)
        propose_weights(
            states, None, coefficients, mass, factors.counts, rung.beta, alpha, base_rate, work.shares, rng
        )
    else:
        for state in states:
            proposed[state] = log_gamma_variate(rng, alpha)
    normalise(proposed, weights)
    _sum_mass(work, states, weights, coefficients)
    if rung.beta > 0 and count_at_most(mass, UNDERFLOW):
        normalise(log_weights, weights)
        _sum_mass(work, states, weights, coefficients)
    else:
        copy(proposed, log_weights)
    fx.load_weights(factors, work.blocks, latent, weights)


@step
def _sum_mass(
    work: SeveralCausesScratch, states: np.ndarray, weights: np.ndarray, coefficients: np.ndarray
) -> None:
    fill(work.probability, 0.0)
    add_up(states, weights, None, coefficients, work.probability, work.shares)
