"""Starting points for EM that give a cause one state more or fewer."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import expit, softmax

from admg2pymc.discovery.latent_class.forms import Scale
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits
from admg2pymc.priors import TABLE_CONCENTRATION

_SPLIT_LEVELS = 16  # levels past these are pooled when choosing a direction to split along
_STATES_EXAMINED = 3  # the largest
_TRAIT_NOISE = 0.5  # standard deviations


def split(bound: Bound, model: HiddenDag, node: int) -> HiddenDag:
    """Divide the state in which the observed members are the most dependent given their observed parents."""
    cause, members = model.causes[node], list(bits(model.members[node] & model.observed))
    largest = np.argsort(-cause.totals, kind="stable")[:_STATES_EXAMINED].tolist()
    splits = {
        state: _strongest_dependence(bound, model, members, cause.weights[:, state]) for state in largest
    }
    state = max(splits, key=lambda each: splits[each][0])
    return _divided(model, node, state, splits[state][1])


def _strongest_dependence(
    bound: Bound, model: HiddenDag, members: list[int], weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The leading eigenvalue of the members' residual covariances, and each cell's place along it."""
    weights = np.ascontiguousarray(weights)
    blocks = [_residuals(bound, v, model.parents[v] & model.observed, weights) for v in members]
    residuals = np.vstack(blocks)
    owner = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    covariance = (residuals * weights) @ residuals.T * (owner[:, None] != owner)
    values, vectors = np.linalg.eigh(covariance)
    return values[-1] / math.sqrt(weights.sum() + 1), vectors[:, -1] @ residuals


def _residuals(bound: Bound, member: int, parents: int, weights: np.ndarray) -> np.ndarray:
    """(levels, cells): each cell's indicators less their probabilities, standardised."""
    levels, value = bound.cells.size(member), bound.cells.column(member)
    if levels > _SPLIT_LEVELS:
        levels, value = _SPLIT_LEVELS, value % _SPLIT_LEVELS
    parent_row, parent_rows = bound.groups(parents)
    entry = parent_row * levels + value
    table = np.bincount(entry, weights, parent_rows * levels).reshape(-1, levels) + TABLE_CONCENTRATION
    spread = np.sqrt(table.sum(axis=0) / table.sum())
    by_entry = (np.eye(levels) - (table / table.sum(axis=1, keepdims=True))[:, None]) / spread
    return np.ascontiguousarray(by_entry.reshape(-1, levels).T).take(entry, axis=1)


def split_by_surprise(bound: Bound, model: HiddenDag, node: int) -> HiddenDag:
    """Set apart the cells of the largest state whose members are improbable, as a rare fault makes them."""
    state = int(model.causes[node].totals.argmax())
    weights = np.ascontiguousarray(model.causes[node].weights[:, state])
    surprises = np.zeros(len(weights))
    for member in bits(model.members[node] & model.observed):
        parents = model.parents[member] & model.observed
        for variables, sign in ((parents, 1), (parents | 1 << member, -1)):
            entry, entries = bound.groups(variables)
            surprises += sign * np.log(np.bincount(entry, weights, entries) + TABLE_CONCENTRATION)[entry]
    surprises -= np.average(surprises, weights=weights)
    return _divided(
        model, node, state, surprises / math.sqrt(np.average(surprises**2, weights=weights) + 1e-9) - 1
    )


def stretched(model: HiddenDag, node: int) -> HiddenDag:
    """Spread the states evenly over one more. A slope needs them evenly spaced, which dividing one would spoil."""
    old = model.causes[node].posterior
    moved = old * np.arange(1, old.shape[1] + 1) / (old.shape[1] + 1)
    return model.with_cause(node, np.pad(old - moved, ((0, 0), (0, 1))) + np.pad(moved, ((0, 0), (1, 0))))


def as_trait(model: HiddenDag, node: int, states: int) -> HiddenDag:
    """Read each cell's mean state as a noisy measure of a bell-shaped trait with so many states."""
    cause = model.causes[node]
    means = cause.posterior @ np.arange(cause.states)
    means -= np.average(means, weights=cause.counts)
    means /= math.sqrt(np.average(means**2, weights=cause.counts)) + 1e-9
    grades = 2 * Scale.of_cause(states).predictors[:, 0]  # in standard deviations
    logs = -(((means[:, None] - grades) / _TRAIT_NOISE) ** 2 + grades**2) / 2
    return model.with_cause(node, softmax(logs, axis=1))


def split_at_random(bound: Bound, model: HiddenDag, node: int, rng: np.random.Generator) -> HiddenDag:
    """Divide the largest state along a random effect of each observed member's table."""
    direction = np.zeros(len(bound.cells.counts))
    for member in bits(model.members[node] & model.observed):
        entry, entries = bound.groups(model.parents[member] & model.observed | 1 << member)
        direction += rng.normal(size=entries)[entry]
    return _divided(model, node, int(model.causes[node].totals.argmax()), direction)


def copy_of(bound: Bound, model: HiddenDag, node: int, proxy: int, states: int, noise: float) -> HiddenDag:
    """Make the cause a noisy copy of a variable, whose rarest values share the last state."""
    column = bound.cells.column(proxy)
    frequencies = np.bincount(column, bound.cells.counts, bound.cells.size(proxy))
    ranks = np.argsort(np.argsort(-frequencies, kind="stable"))
    states = max(min(states, int(np.count_nonzero(frequencies))), 2)
    indicators = np.eye(states)[np.minimum(ranks, states - 1)]
    shares = (frequencies + 1) @ indicators / (frequencies + 1).sum()
    return model.with_cause(node, ((1 - noise) * indicators + noise * shares)[column])


def merged(model: HiddenDag, node: int) -> HiddenDag:
    """Join the two states that the cells tell apart the least, allowing for how little a small state matters."""
    cause = model.causes[node]
    totals = cause.totals + 1e-9
    # Ward's criterion, on each state's distribution over the cells in the chi-squared metric.
    overlap = cause.weights.T @ cause.posterior / np.outer(totals, totals)
    distance = overlap.diagonal() + overlap.diagonal()[:, None] - 2 * overlap
    loss = distance * np.outer(totals, totals) / (totals + totals[:, None])
    loss[np.tril_indices(cause.states)] = np.inf
    kept, dropped = np.unravel_index(loss.argmin(), loss.shape)
    posterior = np.ascontiguousarray(np.delete(cause.posterior, dropped, axis=1))
    posterior[:, kept] += cause.posterior[:, dropped]
    return model.with_cause(node, posterior)


def graded(bound: Bound, model: HiddenDag, node: int) -> HiddenDag:
    """Sort the states along the direction in which their members' means differ the most, so that a slope can fit."""
    cause, members = model.causes[node], list(bits(model.members[node] & model.observed))
    if cause.states < 3 or bound.forms.are_tables or not members:
        return model
    totals = cause.totals + 1e-9
    predictors = [
        bound.forms.scales[v].predictors.take(bound.cells.column(v), 0, mode="clip") for v in members
    ]
    means = cause.weights.T @ np.hstack(predictors) / totals[:, None]
    means -= totals @ means / totals.sum()
    direction = np.linalg.svd(means * np.sqrt(totals)[:, None], full_matrices=False)[2][0]
    order = np.argsort(means @ direction, kind="stable")
    if (abs(np.diff(order)) == 1).all():
        return model
    return model.with_cause(node, np.ascontiguousarray(cause.posterior[:, order]))


def without_empty_states(model: HiddenDag, node: int) -> HiddenDag:
    cause = model.causes[node]
    kept = np.sort(np.argsort(-cause.totals, kind="stable")[: max((cause.totals > 0.5).sum(), 2)])
    if len(kept) == cause.states:
        return model
    posterior = np.ascontiguousarray(cause.posterior[:, kept]) + 1e-12
    return model.with_cause(node, posterior / posterior.sum(axis=1, keepdims=True))


def _divided(model: HiddenDag, node: int, state: int, direction: np.ndarray) -> HiddenDag:
    old = model.causes[node].posterior
    moved = old[:, state] * expit(2 * direction)
    posterior = np.ascontiguousarray(np.column_stack([old, moved]))
    posterior[:, state] -= moved
    return model.with_cause(node, posterior)
