"""Looks for models with several independent causes that fit best and have a low cost, for the inner bounds.

Each cause has a few states, and each entry a distribution given the states of its own causes. The search is
sequential linear programming with a trust region (Fletcher and Sainz de la Maza 1989), so it is only local.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import block_array, csr_array, eye_array

from admg2pymc.compiler.plan import NO_FACTOR
from admg2pymc.effects.expansion import Block, as_events
from admg2pymc.effects.expressions import products_of_others
from admg2pymc.effects.programs import summing
from admg2pymc.inference.response_types import Types
from admg2pymc.runtime.clock import tick

_STATES = (4, 3, 5)  # of each cause, in each attempt
_STEPS = 40
_PENALTY = 20.0
_FITS_WITHIN = 1e-7
_MOST_WORK = 400_000  # events, times joint states, times slots


def search_models(block: Block, probability: np.ndarray, cost: np.ndarray, bound: float) -> np.ndarray | None:
    """The factors of the cheapest model found whose observations have these probabilities."""
    cells, observation = block.plan.completions
    types = Types.of(block.plan, cells).with_events(*as_events(block.factors))
    rows = summing(observation, np.arange(len(observation)), (len(probability), len(types.values)))
    prices = np.append(np.zeros(len(observation)), cost / (np.abs(cost).max() or 1))
    rng, best = np.random.default_rng(0), None
    for states in _STATES:
        # Entries that are independent given the causes cannot keep to an order.
        if len(types.ordered) or types.values.size * states ** len(block.causes) > _MOST_WORK:
            continue
        events = _descend(_Model(block, types, states), rows, probability, prices, rng)
        if events is not None and (best is None or cost @ events[len(observation) :] < cost @ best):
            best = events[len(observation) :]
        if best is not None and cost @ best < bound + 1e-6:
            break
    return best


class _Model:
    """The parameters are the constant 1 and then distributions, each numbered in `group`."""

    def __init__(self, block: Block, types: Types, states: int) -> None:
        causes = len(block.causes)
        joint = np.indices([states] * causes).reshape(causes, -1)
        sizes, states_read = [1] + [states] * causes, []
        for table in block.plan.mechanisms:
            state = np.ravel_multi_index(tuple(joint[list(table.latents)]), [states] * len(table.latents))
            states_read += [state] * table.rows
        groups = np.array([state.max() + 1 for state in states_read])
        first = len(sizes) + np.cumsum(groups) - groups
        sizes += np.repeat(types.highest - types.lowest + 1, groups).tolist()
        starts, self.group = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        place = (
            starts[(first[:, None] + states_read)[types.entries]]
            + (types.values - types.lowest[types.entries])[..., None]
        )
        tables = np.where(types.values[..., None] == NO_FACTOR, 0, place)
        weights = np.broadcast_to(starts[1 : causes + 1, None] + joint, (len(tables), *joint.shape))
        self._reads = np.concatenate([tables, weights], axis=1).transpose(
            0, 2, 1
        )  # (events, joint states, slots)

    def normalised(self, parameters: np.ndarray) -> np.ndarray:
        return parameters / np.bincount(self.group, parameters)[self.group]

    def events(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[self._reads].prod(axis=2).sum(axis=1)

    def jacobian(self, parameters: np.ndarray) -> csr_array:
        slopes, count = products_of_others(parameters[self._reads]).ravel(), len(self._reads)
        event = np.repeat(np.arange(count), self._reads[0].size)
        return csr_array((slopes, (event, self._reads.ravel())), shape=(count, len(parameters)))


def _descend(
    model: _Model, rows: csr_array, targets: np.ndarray, prices: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    size, slack = len(model.group), eye_array(len(targets))
    sums = summing(model.group, np.arange(size), (model.group[-1] + 1, size))
    parameters, radius = model.normalised(rng.random(size) + 0.2), 0.2
    events = model.events(parameters)
    for step in range(_STEPS + 15):
        tick("looking for models that reach the bounds")
        if step >= _STEPS and np.abs(targets - rows @ events).sum() < _FITS_WITHIN:
            return events
        jacobian, lacking = model.jacobian(parameters), targets - rows @ events
        # The region shrinks on a schedule; at the end it is just wide enough for Newton's steps to the targets.
        radius = 0.2 * 0.87**step if step < _STEPS else min(0.05, 30 * np.abs(lacking).max())
        steps = np.column_stack([np.maximum(-parameters, -radius), np.full(size, radius)])
        result = linprog(
            np.append(prices @ jacobian, np.full(2 * len(targets), _PENALTY * (1 if step < _STEPS else 100))),
            A_eq=block_array([[rows @ jacobian, slack, -slack], [sums, None, None]]),
            b_eq=np.append(lacking, np.zeros(sums.shape[0])) / radius,
            bounds=np.vstack([steps / radius, np.tile([0, np.inf], (2 * len(targets), 1))]),
        )
        if not result.success:
            return None
        parameters = model.normalised(np.maximum(parameters + radius * result.x[:size], 0))
        events = model.events(parameters)
    return None
