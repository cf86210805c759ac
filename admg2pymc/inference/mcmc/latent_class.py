"""The sweep for a `LatentClass` component.

Each probability vector in turn gets a Metropolis-Hastings step, with the hidden states summed out. The proposal
is the Dirichlet that EM's expected counts would give, so it needs no tuning at any temperature or labelling.
Sharing out whole observations, as `Canonical` does, would hardly move where most cells have a count under 1.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from admg2pymc.compiler.plan import Plan
from admg2pymc.inference import factors as fx
from admg2pymc.inference.factors import Factors
from admg2pymc.inference.mcmc import incomplete
from admg2pymc.inference.mcmc.incomplete import Changes
from admg2pymc.inference.mcmc.target import ROUNDING, UNDERFLOW, Rung, log_likelihood
from admg2pymc.runtime.jit import inlined, step, vectorised
from admg2pymc.runtime.variates import accepts, copy, exponential, fill, log_gamma_variate, normalise

# Expected counts overstate what the data knows, which traps a chain in the tails. Halving them cures that.
_CAUTIOUS_CHANCE = 0.3


class LatentClasses(NamedTuple):
    factors: Factors
    concentration: np.ndarray  # (members, most levels)
    grouped_counts: np.ndarray  # (members, cells) in the order of `factors.grouped`


class DirichletProposal(NamedTuple):
    logs: np.ndarray
    linear: np.ndarray
    forward: np.ndarray  # expected counts at the current vector
    backward: np.ndarray  # and at the proposed one


class LatentClassesScratch(NamedTuple):
    probability: np.ndarray  # (cells,)
    blocks: np.ndarray
    tables: np.ndarray  # probabilities; a replica holds their logs
    weights: np.ndarray
    coefficients: np.ndarray  # (states, cells) of one table, grouped
    rest: np.ndarray  # (states, cells) mass from the other states, kept apart so that nothing is subtracted
    done: np.ndarray  # (cells,) mass from the states already updated
    proposal: DirichletProposal
    changes: Changes


def lay_out(plan: Plan) -> LatentClasses:
    factors = fx.lay_out(plan)
    concentration = np.zeros((len(plan.mechanisms), factors.levels.max()))
    for padded, table in zip(concentration, plan.chance_tables, strict=True):
        padded[: table.levels] = table.concentration
    return LatentClasses(factors, concentration, factors.counts[factors.grouped])


def allocate(model: LatentClasses) -> LatentClassesScratch:
    factors = model.factors
    cells, states = len(factors.counts), int(np.diff(factors.block_start).max())
    return LatentClassesScratch(
        probability=np.empty(cells),
        blocks=fx.allocate_blocks(factors),
        tables=np.empty(factors.table_start[-1]),
        weights=np.empty(factors.state_start[-1]),
        coefficients=np.empty((states, cells)),
        rest=np.empty((states, cells)),
        done=np.empty(cells),
        proposal=DirichletProposal(*np.empty((4, max(states, factors.levels.max())))),
        changes=Changes.allocate(factors),
    )


@step
def sweep(
    model: LatentClasses,
    work: LatentClassesScratch,
    log_tables: np.ndarray,
    log_weights: np.ndarray,
    rung: Rung,
    rng: Generator,
) -> tuple[float, int]:
    """Update one replica in place, and return its log-likelihood and holes, of which it has none."""
    factors = model.factors
    for entry in range(len(log_tables)):
        work.tables[entry] = math.exp(log_tables[entry])
    for state in range(len(log_weights)):
        work.weights[state] = math.exp(log_weights[state])
    fx.load(factors, work.blocks, work.tables, work.weights)
    for member in range(len(factors.rows)):
        if len(factors.sums):
            _move_table_over_sums(model, work, log_tables, member, rung.beta, rng)
        else:
            _move_table(model, work, log_tables, member, rung.beta, rng)
        fx.load_table(factors, work.blocks, member, work.tables)
    for latent in range(len(factors.state_start) - 1):
        _move_weights(factors, work, fx.latent_part(factors, log_weights, latent), latent, rung.beta, rng)
    copy(fx.probabilities(factors, work.blocks), work.probability)
    return log_likelihood(factors.counts, work.probability), 0


@step
def _propose(
    proposal: DirichletProposal, size: int, concentration: np.ndarray, beta: float, rng: Generator
) -> float:
    """Draw from the forward counts, and return the factor by which they were scaled."""
    scale = beta / 2 if rng.random() < _CAUTIOUS_CHANCE else beta
    for i in range(size):
        proposal.logs[i] = log_gamma_variate(
            rng, concentration[i] + (scale * proposal.forward[i] if beta else 0.0)
        )
    normalise(proposal.logs[:size], proposal.linear)
    return scale


@step
def _log_proposal_ratio(
    proposal: DirichletProposal, logs: np.ndarray, concentration: np.ndarray, scale: float
) -> float:
    """The log of prior(p') q(p | p') / (prior(p) q(p' | p)), for the Dirichlet proposal q.

    With beta log L(p') / L(p) added, it is the log acceptance ratio of Hastings (1970).
    """
    ratio = forward_total = backward_total = 0.0
    for i in range(len(logs)):
        forward, backward = scale * proposal.forward[i], scale * proposal.backward[i]
        ratio += backward * logs[i] - math.lgamma(concentration[i] + backward)
        ratio -= forward * proposal.logs[i] - math.lgamma(concentration[i] + forward)
        forward_total += concentration[i] + forward
        backward_total += concentration[i] + backward
    return ratio + math.lgamma(backward_total) - math.lgamma(forward_total)


@step
def _move_table(
    model: LatentClasses,
    work: LatentClassesScratch,
    log_tables: np.ndarray,
    member: int,
    beta: float,
    rng: Generator,
) -> None:
    factors = model.factors
    coefficients, cells = fx.coefficients_of(factors, work.blocks, member), factors.grouped[member]
    states, levels = len(coefficients), factors.levels[member]
    for state in range(states):
        for place in range(len(cells)):
            work.coefficients[state, place] = coefficients[state, cells[place]]
    fill(work.done, 0.0)
    fill(work.rest[states - 1], 0.0)
    for row in range(factors.rows[member]):
        start = factors.group_start[member, row * levels : (row + 1) * levels + 1]
        first = factors.table_start[member] + row * states * levels
        for state in range(states - 1, 0, -1):
            vector = work.tables[first + state * levels :]
            _add_state(work.rest[state], work.coefficients[state], vector, start, work.rest[state - 1])
        for state in range(states):
            entries = slice(first + state * levels, first + (state + 1) * levels)
            rest, coefficient, vector = work.rest[state], work.coefficients[state], work.tables[entries]
            _add(work.done[start[0] : start[-1]], rest[start[0] : start[-1]])
            if _moves_row(
                model, work.proposal, member, rest, coefficient, start, vector, log_tables[entries], beta, rng
            ):
                copy(work.proposal.logs[:levels], log_tables[entries])
                copy(work.proposal.linear[:levels], vector)
            _add_state(work.done, coefficient, vector, start, work.done)


@step
def _move_table_over_sums(
    model: LatentClasses,
    work: LatentClassesScratch,
    log_tables: np.ndarray,
    member: int,
    beta: float,
    rng: Generator,
) -> None:
    factors, proposal, changes, now = model.factors, work.proposal, work.changes, work.probability
    copy(fx.probabilities(factors, work.blocks), now)
    coefficients, cells = fx.coefficients_of(factors, work.blocks, member), factors.grouped[member]
    states, levels, concentration = len(coefficients), factors.levels[member], model.concentration[member]
    for vector in range(factors.rows[member] * states):
        first, coefficient = factors.table_start[member] + vector * levels, coefficients[vector % states]
        start = factors.group_start[member, vector // states * levels :]
        chances, logs = work.tables[first : first + levels], log_tables[first : first + levels]
        for value in range(levels):
            pull = 0.0
            for cell in cells[start[value] : start[value + 1]]:
                observation = factors.observation[cell]
                pull += (
                    incomplete.count_of(factors, observation)
                    * coefficient[cell]
                    / now[factors.sums[observation]]
                )
            proposal.forward[value] = pull * chances[value]
        scale = _propose(proposal, levels, concentration, beta, rng)
        for value in range(levels):
            group = cells[start[value] : start[value + 1]]
            incomplete.note(
                factors, changes, now, group, coefficient, proposal.linear[value] - chances[value]
            )
        for value in range(levels):
            pull = 0.0
            for cell in cells[start[value] : start[value + 1]]:
                observation = factors.observation[cell]
                pull += (
                    incomplete.count_of(factors, observation)
                    * coefficient[cell]
                    / changes.pending[observation]
                )
            proposal.backward[value] = pull * proposal.linear[value]
        log_ratio = _log_proposal_ratio(proposal, logs, concentration, scale)
        for observation in changes.touched[: changes.size[0]]:
            ratio = changes.pending[observation] / now[factors.sums[observation]]
            # Rounding would swamp so large a fall. Refusing so large a rise as well keeps the chain reversible.
            gain = math.log(ratio) if ROUNDING < ratio < 1 / ROUNDING else -np.inf
            log_ratio += beta * incomplete.count_of(factors, observation) * gain
        if incomplete.settle(factors, changes, now, beta == 0 or accepts(rng, log_ratio)):
            copy(proposal.logs[:levels], logs)
            copy(proposal.linear[:levels], chances)


@inlined
def _moves_row(
    model: LatentClasses,
    proposal: DirichletProposal,
    member: int,
    rest: np.ndarray,
    coefficient: np.ndarray,
    start: np.ndarray,
    vector: np.ndarray,
    logs: np.ndarray,
    beta: float,
    rng: Generator,
) -> bool:
    """Propose a vector p for one row and state. A cell with value v has probability rest + coefficient p[v]."""
    counts, levels = model.grouped_counts[member], len(vector)
    for value in range(levels):
        group = slice(start[value], start[value + 1])
        proposal.forward[value] = _expected(counts[group], rest[group], coefficient[group], vector[value])
    scale = _propose(proposal, levels, model.concentration[member], beta, rng)
    if beta == 0 or start[0] == start[-1]:
        return True
    gain = slack = 0.0
    for value in range(levels):
        group = slice(start[value], start[value + 1])
        terms = _approximate_gain(
            counts[group], rest[group], coefficient[group], vector[value], proposal.linear[value]
        )
        gain, slack, proposal.backward[value] = gain + terms[0], slack + terms[1], terms[2]
    needed = (
        -exponential(rng) - _log_proposal_ratio(proposal, logs, model.concentration[member], scale)
    ) / beta
    if not abs(gain - needed) > slack:
        gain = 0.0
        for value in range(levels):
            for cell in range(start[value], start[value + 1]):
                new = rest[cell] + coefficient[cell] * proposal.linear[value]
                gain += counts[cell] * _log_ratio(new, rest[cell] + coefficient[cell] * vector[value])
    return gain > needed


@inlined
def _log_ratio(new: float, old: float) -> float:
    return math.log(new / old) if new > UNDERFLOW else -np.inf


@vectorised
def _expected(counts: np.ndarray, rest: np.ndarray, coefficient: np.ndarray, chance: float) -> float:
    total = 0.0
    for cell in range(len(counts)):
        total += counts[cell] * coefficient[cell] * chance / (rest[cell] + coefficient[cell] * chance)
    return total


@vectorised
def _approximate_gain(
    counts: np.ndarray, rest: np.ndarray, coefficient: np.ndarray, old_chance: float, new_chance: float
) -> tuple[float, float, float]:
    """The gain in log-likelihood without logs, a bound on its error, and the expected count at the new chance.

    With z = (new - old) / (new + old), log(new / old) = 2z + 2z^3/3 to within 0.4 |z|^5 / (1 - z^2).
    """
    gain = slack = expected = 0.0
    for cell in range(len(counts)):
        old, new = rest[cell] + coefficient[cell] * old_chance, rest[cell] + coefficient[cell] * new_chance
        z = coefficient[cell] * (new_chance - old_chance) / (new + old)
        square = z * z
        gain += counts[cell] * z * (2 + square * (2 / 3))
        bound = counts[cell] * 0.4 * square * square * abs(z) / abs(1 - square)
        slack += bound if new > UNDERFLOW else np.inf
        expected += counts[cell] * coefficient[cell] * new_chance / new
    return gain, slack, expected


@vectorised
def _add(source: np.ndarray, target: np.ndarray) -> None:
    for cell in range(len(source)):
        target[cell] += source[cell]


@vectorised
def _add_state(
    base: np.ndarray, coefficient: np.ndarray, vector: np.ndarray, start: np.ndarray, out: np.ndarray
) -> None:
    for value in range(len(start) - 1):
        chance = vector[value]
        for cell in range(np.uint64(start[value]), np.uint64(start[value + 1])):
            out[cell] = base[cell] + coefficient[cell] * chance


@step
def _move_weights(
    factors: Factors, work: LatentClassesScratch, logs: np.ndarray, latent: int, beta: float, rng: Generator
) -> None:
    coefficients = fx.coefficients_of(factors, work.blocks, len(factors.rows) + latent)
    weights, proposal = fx.latent_part(factors, work.weights, latent), work.proposal
    size, concentration = len(weights), fx.latent_part(factors, factors.concentration, latent)
    _mix(factors.counts, coefficients, weights, work.probability, proposal.forward)
    scale = _propose(proposal, size, concentration, beta, rng)
    log_ratio = 0.0
    if beta > 0:
        _mix(factors.counts, coefficients, proposal.linear, work.done, proposal.backward)
        for cell in range(len(work.done)):
            log_ratio += beta * factors.counts[cell] * _log_ratio(work.done[cell], work.probability[cell])
        log_ratio += _log_proposal_ratio(proposal, logs, concentration, scale)
    if accepts(rng, log_ratio):
        copy(proposal.logs[:size], logs)
        copy(proposal.linear[:size], weights)
        fx.load_weights(factors, work.blocks, latent, weights)


@vectorised
def _mix(
    counts: np.ndarray, coefficients: np.ndarray, weights: np.ndarray, mass: np.ndarray, expected: np.ndarray
) -> None:
    """The cell probabilities under some weights, and each state's expected count."""
    fill(mass, 0.0)
    for state in range(len(coefficients)):
        weight = weights[state]
        for cell in range(len(counts)):
            mass[cell] += weight * coefficients[state, cell]
    for state in range(len(coefficients)):
        total = 0.0
        for cell in range(len(counts)):
            total += counts[cell] * coefficients[state, cell] / mass[cell]
        expected[state] = weights[state] * total
