"""Gives the states of a `LatentClass` cause the same labels in every draw.

The likelihood is the same under any relabelling, so chains swap labels freely. Each draw takes the labels that bring
it nearest to the mean of all, which is found along with them (Celeux 1998; Stephens 2000). The states of a graded
cause can only be reversed.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from admg2pymc.compiler.cells import with_empty_cells
from admg2pymc.compiler.mechanisms import Additive, Mechanism
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.compiler.questions import crossed, one_cell
from admg2pymc.data.order import Unordered
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names, cause_name
from admg2pymc.inference.answers import Draws
from admg2pymc.runtime.clock import overtime, tick
from admg2pymc.runtime.diagnostics import MAX_SIDE_RHAT, MIN_DRAWS, worst_rhat

Cause = str | Names  # a hidden variable's name, or a latent's members

_MOST_ROUNDS = 20
_REGRESSION_ROWS = 16  # that stand for all of a regression's


def causes_of(plan: Plan) -> dict[Cause, Names]:
    """Each with its key. Hidden variables come before their parents, whose states they tell apart."""
    keys = {each.name: each.cause for each in plan.hidden}
    hidden: dict[Cause, Names] = {
        each.name: keys[each.name] for each in reversed(plan.mechanisms) if each.name in keys
    }
    return hidden | {cause: cause for cause in plan.states}


def align(plan: Plan, drawn: dict, anchor: int) -> None:
    """Relabel in place, from the draw `anchor` on. States are numbered by their members' mean level, lowest first."""
    for cause in causes_of(plan):
        points, is_graded = state_points(plan, drawn, cause), _is_graded(plan, cause)
        with overtime():
            order = _nearest_labels(points, _shares(plan, drawn, cause), anchor, is_graded)
        heights = sum(
            np.einsum("drsl,r,l->ds", given, frequency, np.linspace(0, 1, given.shape[-1]))
            for given, frequency in _given_state(plan, drawn, cause)
        )
        heights = np.take_along_axis(np.asarray(heights), order, 1).mean(axis=0)
        order = (
            order[:, :: 1 if heights[0] <= heights[-1] else -1] if is_graded else order[:, heights.argsort()]
        )
        if cause in plan.states:
            drawn[cause] = np.take_along_axis(drawn[cause], order, 1)
        for each in plan.mechanisms:
            if cause in (axes := [*_inputs(plan, each), each.name]):
                drawn[each.name] = _relabelled(plan, each, drawn[each.name], axes.index(cause), order)


def disagreements(plan: Plan, aligned: Draws, chains: int) -> tuple[str, ...]:
    """Chains can give the cells the same probabilities with different states."""
    problems = []
    for cause, key in causes_of(plan).items():
        shares = _shares(plan, aligned, cause)
        points = state_points(plan, aligned, cause).reshape(len(shares), -1)
        series = np.hstack([shares, points]).reshape(chains, len(shares) // chains, -1)
        if series.shape[1] >= MIN_DRAWS and (rhat := worst_rhat(series)) > MAX_SIDE_RHAT:
            problems.append(f"the chains disagree on the states of {cause_name(key)} (R-hat {rhat:.2f})")
    return tuple(problems)


def state_points(plan: Plan, drawn: Draws, cause: Cause) -> np.ndarray:
    """(draws, states, coordinates): each state's tables, with rows counting as much as they occur."""
    scaled = (
        np.swapaxes(given * np.sqrt(frequency)[:, None, None], 1, 2)
        for given, frequency in _given_state(plan, drawn, cause)
    )
    return np.concatenate([part.reshape(*part.shape[:2], -1) for part in scaled], axis=-1)


def distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(draws, states, centres), squared."""
    return (points**2).sum(axis=-1)[..., None] - 2 * points @ centres.T + (centres**2).sum(axis=-1)


def _inputs(plan: Plan, mechanism: Mechanism) -> list[Cause]:
    return [*mechanism.parents, *(plan.latents[latent].members for latent in mechanism.latents)]


def _is_graded(plan: Plan, cause: Cause) -> bool:
    return any(
        name == cause and len(labels) > 2 and not isinstance(labels, Unordered)
        for each in plan.mechanisms
        if isinstance(each, Additive)
        for name, labels in zip([*_inputs(plan, each), each.name], [*each.inputs, each.labels], strict=True)
    )


def _shares(plan: Plan, drawn: Draws, cause: Cause) -> np.ndarray:
    """(draws, states). Those of a hidden variable are only rough."""
    if cause in plan.states:
        return drawn[cause]
    chances, frequency = _in_rows(
        plan, drawn, next(each for each in plan.mechanisms if each.name == cause), cause
    )
    return frequency @ chances[:, :, 0]


def _given_state(plan: Plan, drawn: Draws, cause: Cause) -> list[tuple[np.ndarray, np.ndarray]]:
    return [_in_rows(plan, drawn, each, cause) for each in plan.mechanisms if cause in _inputs(plan, each)]


def _in_rows(plan: Plan, drawn: Draws, mechanism: Mechanism, cause: Cause) -> tuple[np.ndarray, np.ndarray]:
    """(draws, observed rows, the cause's states, levels), with other causes averaged out; and the rows' shares."""
    cells, observed = plan.completions.cells, [name for name in mechanism.parents if name in plan.data.levels]
    groups, has_factor = (
        cells.groups(observed),
        plan.values(cells)[plan.mechanisms.index(mechanism)] != NO_FACTOR,
    )
    totals, firsts = np.bincount(groups, cells.counts * has_factor), np.unique(groups, return_index=True)[1]
    kept = np.flatnonzero(totals)
    if isinstance(mechanism, Additive):
        kept = kept[:: max(1, len(kept) // _REGRESSION_ROWS)]
    codes = cells.codes[firsts[kept]][:, list(map(cells.variables.index, observed))]
    rows = CountTable({name: plan.levels[name] for name in observed}, codes, totals[kept])
    hidden = {name: plan.levels[name] for name in mechanism.parents if name not in observed}
    table = mechanism.table(
        drawn[mechanism.name], mechanism.row_of(crossed(rows, with_empty_cells(one_cell(hidden))))
    )
    table = table.reshape(len(table), len(kept), *map(len, hidden.values()), *table.shape[2:])
    for axis, other in enumerate([*hidden, *_inputs(plan, mechanism)[len(mechanism.parents) :]], 2):
        if other != cause:
            weights = 1 / table.shape[axis] if other in hidden else _along(drawn[other], axis, table.ndim)
            table = (table * weights).sum(axis, keepdims=True)
    states = int(np.prod(table.shape[2:-1]))
    return table.reshape(*table.shape[:2], states, mechanism.levels), rows.counts / rows.counts.sum()


def _along(values: np.ndarray, axis: int, ndim: int) -> np.ndarray:
    """(draws, states) with the states on one axis of so many."""
    return np.expand_dims(values, tuple(other for other in range(1, ndim) if other != axis))


def _relabelled(
    plan: Plan, mechanism: Mechanism, values: np.ndarray, place: int, order: np.ndarray
) -> np.ndarray:
    """`place` is that of the cause among the parents, the latents and the mechanism's own variable."""
    if not isinstance(mechanism, Additive):
        sizes = (len(plan.levels[parent]) for parent in mechanism.parents)
        table = values.reshape(len(values), *sizes, *values.shape[2:])
        return np.take_along_axis(table, _along(order, 1 + place, table.ndim), 1 + place).reshape(
            values.shape
        )
    values, is_reversed = values.copy(), order[:, 0] > 0
    intercepts, coefficients = mechanism.split(values)
    if place < len(mechanism.inputs):
        terms = coefficients[:, mechanism.terms[place]]
        if terms.shape[1] == 1:
            terms[is_reversed] *= -1
        elif terms.size:
            terms[:] = np.take_along_axis(terms, order[..., None], 1)
    elif mechanism.cumulative:
        intercepts[is_reversed], coefficients[is_reversed] = (
            -intercepts[is_reversed, ::-1],
            -coefficients[is_reversed],
        )
    else:
        for logits in (intercepts[:, None], coefficients):
            every = np.take_along_axis(np.pad(logits, [(0, 0), (0, 0), (1, 0)]), order[:, None], 2)
            logits[:] = every[..., 1:] - every[..., :1]
    return values


def _nearest_labels(points: np.ndarray, shares: np.ndarray, anchor: int, is_graded: bool) -> np.ndarray:
    """(draws, labels): the state that takes each label. A state with no share has arbitrary tables, and no say."""
    centres, mean_shares, order = points[anchor], shares[anchor], np.empty((0, 0), int)
    for _ in range(_MOST_ROUNDS):
        tick("aligning the states")
        costs, last = (
            shares[..., None] * distances(points, centres) + (shares[..., None] - mean_shares) ** 2,
            order,
        )
        if is_graded:
            labels = np.arange(len(centres))
            is_reversed = costs[:, labels[::-1], labels].sum(axis=1) < costs[:, labels, labels].sum(axis=1)
            order = np.where(is_reversed[:, None], labels[::-1], labels)
        else:
            order = np.array([linear_sum_assignment(cost.T)[1] for cost in costs])
        if np.array_equal(order, last):
            break
        mass = np.take_along_axis(shares, order, 1) + 1e-12
        placed = np.take_along_axis(points, order[..., None], 1)
        centres = np.einsum("ds,dsc->sc", mass / mass.sum(axis=0), placed)
        mean_shares = mass.mean(axis=0)
    return order
