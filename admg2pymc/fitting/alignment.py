"""Gives the states of a `LatentClass` cause the same labels in every draw.

The likelihood is the same under any relabelling, so chains swap labels freely. Each draw takes the labels that bring
it nearest to the mean of all, which is found along with them (Celeux 1998; Stephens 2000).
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from admg2pymc.compiler.mechanisms import Mechanism
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.runtime.clock import overtime, tick

_MOST_ROUNDS = 20


def align(plan: Plan, tables: list[np.ndarray], weights: list[np.ndarray], anchor: int) -> None:
    """Relabel in place, from the draw `anchor` on. States are numbered by their members' mean level, lowest first."""
    for latent, shares in enumerate(weights):
        points = state_points(plan, tables, weights, latent)
        with overtime():
            order = _nearest_labels(points, shares, anchor)
        heights = sum(
            np.einsum("drsl,r,l->ds", given, frequency, np.linspace(0, 1, given.shape[-1]))
            for given, frequency in _given_state(plan, tables, weights, latent)
        )
        order = order[:, np.take_along_axis(np.asarray(heights), order, 1).mean(axis=0).argsort()]
        weights[latent] = np.take_along_axis(shares, order, 1)
        for index, table in enumerate(plan.mechanisms):
            if latent in table.latents:
                axis = 2 + table.latents.index(latent)
                tables[index] = np.take_along_axis(tables[index], _along(order, axis, table), axis)


def state_points(plan: Plan, tables: list[np.ndarray], weights: list[np.ndarray], latent: int) -> np.ndarray:
    """(draws, states, coordinates): each state's tables, with rows counting as much as they occur."""
    scaled = (
        np.swapaxes(given * np.sqrt(frequency)[:, None, None], 1, 2)
        for given, frequency in _given_state(plan, tables, weights, latent)
    )
    return np.concatenate([part.reshape(*weights[latent].shape, -1) for part in scaled], axis=-1)


def distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(draws, states, centres), squared."""
    return (points**2).sum(axis=-1)[..., None] - 2 * points @ centres.T + (centres**2).sum(axis=-1)


def _given_state(
    plan: Plan, tables: list[np.ndarray], weights: list[np.ndarray], latent: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Of each member: (draws, rows that occur, states, levels), other causes summed out, and the rows' shares."""
    cells, found = plan.completions.cells, []
    for table, given, rows, values in zip(plan.mechanisms, tables, *plan.locate(cells), strict=True):
        if latent in table.latents:
            totals = np.bincount(rows, cells.counts * (values != NO_FACTOR), table.rows)
            given = given[:, totals > 0]
            for axis, other in enumerate(table.latents, 2):
                if other != latent:
                    given = (given * _along(weights[other], axis, table)).sum(axis, keepdims=True)
            shape = (*given.shape[:2], plan.sizes[latent], table.levels)
            found.append((given.reshape(shape), totals[totals > 0] / totals.sum()))
    return found


def _along(values: np.ndarray, axis: int, table: Mechanism) -> np.ndarray:
    """(draws, states) with the states on one axis of a table's draws."""
    return np.expand_dims(values, tuple(other for other in range(1, len(table.latents) + 3) if other != axis))


def _nearest_labels(points: np.ndarray, shares: np.ndarray, anchor: int) -> np.ndarray:
    """(draws, labels): the state that takes each label. A state with no share has arbitrary tables, and no say."""
    centres, mean_shares, order = points[anchor], shares[anchor], np.empty((0, 0), int)
    for _ in range(_MOST_ROUNDS):
        tick("aligning the states")
        costs = shares[..., None] * distances(points, centres) + (shares[..., None] - mean_shares) ** 2
        order, last = np.array([linear_sum_assignment(cost.T)[1] for cost in costs]), order
        if np.array_equal(order, last):
            break
        mass = np.take_along_axis(shares, order, 1) + 1e-12
        placed = np.take_along_axis(points, order[..., None], 1)
        centres = np.einsum("ds,dsc->sc", mass / mass.sum(axis=0), placed)
        mean_shares = mass.mean(axis=0)
    return order
