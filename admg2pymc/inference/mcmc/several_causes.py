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
from admg2pymc.runtime.variates import accepts, below, copy, log_gamma_variate, normalise


class SeveralCauses(NamedTuple):
    factors: Factors
    stride: np.ndarray  # (members, latents) distance between a latent's states in a table row; 0 if unread


class SeveralCausesScratch(NamedTuple):
    probability: np.ndarray  # (cells,)
    pending: np.ndarray  # (cells,)
    blocks: np.ndarray
    weights: np.ndarray
    states: np.ndarray  # 0, 1, 2, ...
    saved: np.ndarray  # the tables before a trade
    shares: Shares


def lay_out(plan: Plan) -> SeveralCauses:
    stride = np.zeros((len(plan.tables), len(plan.latents)), np.int64)
    for member, table in enumerate(plan.tables):
        stride[member, list(table.latents)] = np.cumprod([1, *table.latent_sizes[:0:-1]])[::-1]
    return SeveralCauses(fx.lay_out(plan, plan.data), stride)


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
    latents = len(factors.concentration)
    for latent in range(latents):
        weights = fx.latent_part(factors, work.weights, latent)
        if rung.beta > 0:
            normalise(fx.latent_part(factors, log_weights, latent), weights)
        else:
            weights[:] = 1.0  # only coverage matters here, and whole numbers neither underflow nor round
    fx.load(factors, work.blocks, tables, work.weights)
    copy(fx.probabilities(factors, work.blocks), work.probability)

    _trade_set(model, work, tables, below(rng, latents), rung, rng)
    for member in range(len(factors.rows)):
        _move_table(factors, work, tables, member, rung, rng)
    holes = count_at_most(work.probability, 0.0)
    for latent in range(latents):
        _draw_weights(factors, work, fx.latent_part(factors, log_weights, latent), latent, rung, rng)
    return log_likelihood(factors.counts, work.probability), holes


@step
def _move_table(
    factors: Factors, work: SeveralCausesScratch, tables: np.ndarray, member: int, rung: Rung, rng: Generator
) -> None:
    """Give each entry a uniform value, or trade it with another in its row."""
    coefficients = fx.coefficients_of(factors, work.blocks, member)
    states, levels, cells = len(coefficients), factors.levels[member], factors.grouped[member]
    for row in range(factors.rows[member]):
        entries = fx.table_part(factors, tables, member)[row * states : (row + 1) * states]
        start = factors.group_start[member, row * levels :]
        for u in range(states):
            v = below(rng, states) if rng.random() < 0.25 else u
            old, new = entries[u], below(rng, levels) if v == u else entries[v]
            if new == old:
                continue
            entries[v] = old
            entries[u] = new
            losing, gaining = cells[start[old] : start[old + 1]], cells[start[new] : start[new + 1]]
            gain = _gain(factors, work, rung, coefficients, entries, losing, old, u, v, -1.0)
            gain += _gain(factors, work, rung, coefficients, entries, gaining, new, u, v, 1.0)
            if accepts(rng, gain):
                for cell in losing:
                    work.probability[cell] = work.pending[cell]
                for cell in gaining:
                    work.probability[cell] = work.pending[cell]
            else:
                entries[v] = new
                entries[u] = old
    fx.load_table(factors, work.blocks, member, tables)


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
    if accepts(rng, gain):
        copy(proposed, work.probability)
    else:
        copy(work.saved, tables)
        fx.load(factors, work.blocks, tables, work.weights)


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
    weights, alpha = fx.latent_part(factors, work.weights, latent), factors.concentration[latent]
    states, proposed = work.states[: len(weights)], work.shares.proposed[: len(weights)]
    mass = work.probability
    if rung.beta > 0:
        _sum_mass(work, states, weights, coefficients)
        base_rate = rng.standard_gamma(alpha * len(states) + rung.beta * factors.n)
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
    work.probability[:] = 0.0
    add_up(states, weights, None, coefficients, work.probability, work.shares)
