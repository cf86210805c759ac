"""The reference likelihood: the product of a plan's mechanisms and weights, summed over the hidden states.

The compiled sweeps, the circuits of EM and PyMC's graph are translations of it, and are tested against it.
Parameters are lists of arrays, one for each mechanism or latent, that start with the draws.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from admg2pymc.compiler.elimination import Product, Scope, states_of
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import CountTable
from admg2pymc.runtime.clock import overtime, tick

Reads = list[list[tuple[np.ndarray, np.ndarray]]]

_VALUES_AT_ONCE = 1 << 19  # in one factor, so that it stays in the processor's cache
_WORTH_A_MATRIX_PRODUCT = 8  # states of the joint for each that is read or written


def cell_probabilities(
    plan: Plan, observations: CountTable, tables: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> np.ndarray:
    """(draws, observations): the plan's factor of each one's probability, summed over its completions."""
    return cell_reader(plan, observations)(tables, weights)


def cell_reader(plan: Plan, observations: CountTable) -> Callable[[Sequence, Sequence], np.ndarray]:
    """`cell_probabilities`, for cells that are read many times."""
    cells, observation = plan.complete(observations)
    reads = [
        [(each.row_of(cells), values)]
        for each, values in zip(plan.mechanisms, plan.values(cells), strict=True)
    ]
    firsts = np.flatnonzero(np.diff(observation, prepend=-1))
    return partial(
        _probabilities, plan, reads, len(observation), None if len(firsts) == len(observation) else firsts
    )


def event_probabilities(
    plan: Plan,
    entries: np.ndarray,
    values: np.ndarray,
    tables: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
) -> np.ndarray:
    """(draws, events). An event needs `values` in `entries`; both are (events, slots), padded with NO_FACTOR."""
    return _probabilities(plan, reads_of(plan, entries, values), len(entries), None, tables, weights)


def _probabilities(
    plan: Plan,
    reads: Reads,
    events: int,
    firsts: np.ndarray | None,
    tables: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
) -> np.ndarray:
    """The events from each of `firsts` to the next are added up."""
    draws = len(tables[0])
    widest = max(states_of(scope, plan.sizes) for scope in (*plan.scopes, *(p.scope for p in plan.products)))
    result = np.empty((draws, events if firsts is None else len(firsts)))
    step = math.ceil(_VALUES_AT_ONCE / (widest * max(events, 1)))
    for start in range(0, draws, step):
        with overtime():
            tick("cell probabilities" if draws > step else None, start / draws)
        some, factors = slice(start, start + step), []
        for mechanism, table, slots in zip(plan.mechanisms, tables, reads, strict=True):
            factor = np.ones((1, 1, *mechanism.latent_sizes), bool)
            for place, (rows, needed) in enumerate(slots):
                chances = mechanism.chances(table[some], rows, needed)
                chances[:, needed == NO_FACTOR] = 1
                factor = factor * chances if place else chances
            factors.append(factor)
        factors += [*(shares[some, None] for shares in weights), np.ones((1, 1))]
        product = multiply_out(factors, plan.scopes, plan.products)
        result[some] = product if firsts is None else np.add.reduceat(product, firsts, axis=1)
    return result


def reads_of(plan: Plan, entries: np.ndarray, values: np.ndarray) -> Reads:
    """For each mechanism, the row and the value that each event needs of it first, second, and so on."""
    first, reads = plan.first_entries, []
    owner = np.where(values == NO_FACTOR, -1, np.searchsorted(first, entries, "right") - 1)
    for member in range(len(plan.mechanisms)):
        event, slot = np.nonzero(owner == member)
        turn = np.arange(len(event)) - np.searchsorted(event, event)
        rows = np.zeros((turn.max(initial=-1) + 1, len(entries)), np.int64)
        needed = rows + NO_FACTOR
        rows[turn, event], needed[turn, event] = entries[event, slot] - first[member], values[event, slot]
        reads.append(list(zip(rows, needed, strict=True)))
    return reads


def _contract(
    left: np.ndarray, right: np.ndarray, scopes: tuple[Scope, Scope], product: Product
) -> np.ndarray:
    labels: list[Any] = [[..., *map(product.joint.index, scope)] for scope in (*scopes, product.scope)]
    one, other, kept = labels
    if product.scope == product.joint:
        return np.einsum(left, one, right, other, kept)
    sizes = dict(zip(one[:0:-1], left.shape[::-1], strict=False))
    sizes |= zip(other[:0:-1], right.shape[::-1], strict=False)
    touched = sum(math.prod(sizes[axis] for axis in axes[1:]) for axes in (one, other, kept))
    is_large = math.prod(sizes.values()) > _WORTH_A_MATRIX_PRODUCT * touched
    left, right = (np.asarray(factor, float) for factor in (left, right))  # a sum of booleans is an "or"
    return np.einsum(left, one, right, other, kept, optimize=is_large)


def multiply_out(
    factors: Sequence[Any],
    scopes: Sequence[Scope],
    products: Sequence[Product],
    contract: Callable[[Any, Any, tuple[Scope, Scope], Product], Any] = _contract,
) -> Any:
    """The last product of a variable elimination. A factor's last axes are those of its scope."""
    factors, scopes = list(factors), list(scopes)
    for product in products:
        left, right = product.left, product.right
        factors.append(contract(factors[left], factors[right], (scopes[left], scopes[right]), product))
        scopes.append(product.scope)
    return factors[-1]
