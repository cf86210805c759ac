"""EM for probability tables that must be mixtures of the response functions which an assumption allows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.assumptions import raised
from admg2pymc.compiler.plan import Plan, Restriction
from admg2pymc.inference import em
from admg2pymc.inference.circuit import Circuit
from admg2pymc.runtime.clock import tick

_MOST_FUNCTIONS = 2000  # of one member; past this they are a sample, whose mixtures are allowed too
_STEPS_PER_CYCLE = 10


class _Mixed(NamedTuple):
    """A restricted member's part of theta, which is laid out as (rows, states, levels)."""

    place: slice
    gives: np.ndarray  # (functions, rows, levels): 1 where a function has that value in that row


def maximise_restricted(
    plan: Plan,
    circuit: Circuit,
    schedule: em.Schedule,
    rng: np.random.Generator,
    enough: Callable[[list[float]], bool],
) -> em.Optimum:
    """As `em.maximise` does for the likelihood, but with no acceleration."""
    cells, ends = plan.completions.cells, np.cumsum([0, *circuit.shapes.prod(axis=1)])
    mixed = []
    for place, table in enumerate(plan.tables):
        if table.restriction is not None:
            rows = table.row_of(cells)[np.unique(cells.groups(table.parents), return_index=True)[1]]
            functions = np.unique(_functions(table.restriction, rng)[:, rows], axis=0)
            mixed.append(_Mixed(slice(*ends[place : place + 2]), np.eye(table.levels)[functions]))
    climbs: list[tuple[float, np.ndarray]] = []
    while len(climbs) < schedule.starts and not (climbs and enough([height for height, _ in climbs])):
        climbs.append(_climb(circuit, mixed, schedule, rng))
    return em.Optimum(*max(climbs, key=lambda climb: climb[0]), [height for height, _ in climbs])


def _functions(allowed: Restriction, rng: np.random.Generator) -> np.ndarray:
    """(functions, rows). They give each row every value that it may have."""
    lowest, sizes = allowed.lowest, allowed.highest - allowed.lowest + 1
    if (count := math.prod(sizes.tolist())) <= _MOST_FUNCTIONS:
        steps = np.arange(count)[:, None] // np.cumprod([1, *sizes[:-1]]) % sizes
    else:
        sparse = rng.random((_MOST_FUNCTIONS, len(sizes))) < rng.random((_MOST_FUNCTIONS, 1))
        even = np.arange(allowed.highest.max() + 1)[:, None] - lowest
        steps = np.vstack([rng.integers(sizes, size=sparse.shape) * sparse, even.clip(0, sizes - 1)])
    return raised((lowest + steps).T, allowed.ordered).T


def _climb(
    circuit: Circuit, mixed: list[_Mixed], schedule: em.Schedule, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    theta, height = em.random_parameters(circuit, rng), -math.inf
    weights = [
        rng.dirichlet(np.ones(len(own.gives)), len(theta[own.place]) // own.gives[0].size) for own in mixed
    ]
    for step in range(schedule.cycles * _STEPS_PER_CYCLE + 1):
        for own, shares in zip(mixed, weights, strict=True):
            theta[own.place] = np.einsum("sf,frl->rsl", shares, own.gives).ravel()
        if step % _STEPS_PER_CYCLE == 0:
            tick("fitting by EM")
            with np.errstate(divide="ignore"):
                before, height = height, float(circuit.counts @ np.log(last_values(circuit, theta)))
            if not height > before + schedule.tolerance or step == schedule.cycles * _STEPS_PER_CYCLE:
                break
        expected = em.expect(circuit, theta)[1]
        slopes = np.divide(expected, theta, out=np.zeros(len(theta)), where=theta > 0)
        for own, shares in zip(mixed, weights, strict=True):
            own_slopes = slopes[own.place].reshape(own.gives.shape[1], len(shares), -1)
            shares[:] = shares * np.einsum("rsl,frl->sf", own_slopes, own.gives) + 1e-20
            shares /= shares.sum(axis=1, keepdims=True)
        theta = em.normalised(circuit, expected + 1e-20)
    return height, theta


def last_values(circuit: Circuit, theta: np.ndarray) -> np.ndarray:
    """The probabilities that go with `circuit.counts`."""
    room = em._room(circuit)
    room.values[: len(theta)] = theta
    em._bound_at(circuit, room)
    return room.values[-len(circuit.counts) :].copy()
