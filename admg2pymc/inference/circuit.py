"""The likelihood of a plan with probability tables, as a circuit of sums of products.

Factors are multiplied in one by one, and a cause is summed out after the last that depends on it. Cells that
agree on the factors so far share that work.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from admg2pymc.compiler.elimination import Scope, states_of
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.inference.lanes import load, log, store, zeros_for
from admg2pymc.runtime.jit import inlined

Sizes = tuple[int, ...]


class Circuit(NamedTuple):
    """P(cell) = sum over states of the product over factors of theta[base[cell, f] + strides[f] @ state].

    A state is a joint value of the hidden causes. A factor is a member's table or a cause's weights. The
    circuit's values are theta, then a constant 1, and then its sums, of which the last are the cells'.
    Where rows are incomplete, the cells are their completions, and the last sums and `counts` are the observations'.
    """

    counts: np.ndarray  # (cells,)
    order: np.ndarray  # (cells,): the place of each among the plan's completions
    base: np.ndarray  # (cells, factors): NO_FACTOR where a cell has none
    strides: np.ndarray  # (factors, latents)
    shapes: np.ndarray  # (factors, 2): the parent rows that occur, and the parameters in each
    alpha: np.ndarray  # (parameters,): Dirichlet concentrations
    bounds: np.ndarray  # (simplices + 1,): where each Dirichlet vector starts in theta
    exposure: np.ndarray  # (simplices,): the most observations that each can govern
    left: np.ndarray  # (products,): the two values that each product multiplies
    right: np.ndarray
    sums: np.ndarray  # (sums + 1,): where each sum's products start

    @property
    def size(self) -> int:
        """The number of values in the circuit."""
        return len(self.alpha) + len(self.sums)


class _Stage(NamedTuple):
    """How one factor turns the partial sums so far into the next ones. Arrays are (sums, terms)."""

    factor: int
    source: np.ndarray
    entry: np.ndarray


def lay_out(plan: Plan) -> Circuit:
    """Only the rows that occur get parameters, so a table may have any number of parents."""
    (cells, observation), tables = plan.completions, plan.tables
    counts = cells.counts / np.bincount(observation)[observation]
    scopes, values = tuple(table.latents for table in tables), plan.values(cells)
    sizes = np.array([*(table.levels for table in tables), *plan.sizes])
    strides, own_states, stages = _layout(plan.sizes, tuple(table.levels for table in tables), scopes)
    row_of = [cells.groups(table.parents) for table in tables]
    totals = [
        np.bincount(row, counts * (value != NO_FACTOR)) for row, value in zip(row_of, values, strict=True)
    ]
    totals += [counts.sum(keepdims=True)] * len(plan.latents)
    rows, widths = np.array([len(total) for total in totals]), own_states * sizes
    base = np.tile(np.cumsum(rows * widths) - rows * widths, (len(counts), 1))
    for member, value in enumerate(values):
        base[:, member] += row_of[member] * widths[member] + value
        base[value == NO_FACTOR, member] = NO_FACTOR
    order = np.lexsort([base[:, stage.factor] for stage in reversed(stages) if stage.factor < len(tables)])
    concentrations = [*(table.concentration for table in tables), *(u.concentration for u in plan.latents)]
    alpha = np.repeat(concentrations, rows * widths)
    left, right, sums = _wire(base[order], stages, len(alpha))
    counts = counts[order]
    if len(observation) > len(plan.data.counts):
        # One more sum for each observation, of its completions times the constant.
        nodes = len(alpha) + len(sums) - len(order) + np.argsort(order)
        left, right = np.append(left, nodes), np.append(right, np.full(len(nodes), len(alpha)))
        sums, counts = (
            np.append(sums, sums[-1] + np.cumsum(np.bincount(observation))),
            plan.data.counts.astype(float),
        )
    return Circuit(
        counts,
        order,
        base[order],
        strides,
        np.column_stack([rows, widths]),
        alpha,
        np.concatenate([[0], np.cumsum(np.repeat(sizes, rows * own_states))]).astype(np.uint32),
        np.repeat(np.concatenate(totals), np.repeat(own_states, rows)),
        *(each.astype(np.uint32, copy=False) for each in (left, right, sums)),
    )


@inlined
def differentiate(model: Circuit, values: np.ndarray, slopes: np.ndarray, scored: bool) -> Any:
    """Write the log-likelihood's derivatives at the theta in `values`, and return it if `scored`.

    The arrays hold one point, or one in each of their columns.
    """
    left, right, sums, first = model.left, model.right, model.sums, len(model.alpha) + 1
    store(values, first - 1, 1.0)
    for node in range(len(sums) - 1):
        total = zeros_for(values)
        for k in range(sums[node], sums[node + 1]):
            total += load(values, left[k]) * load(values, right[k])
        store(values, first + node, total)
    inner, loglik = len(values) - len(model.counts), zeros_for(values)
    for place in range(inner):
        store(slopes, place, 0.0)
    for cell in range(len(model.counts)):
        probability = load(values, inner + cell) + np.finfo(values.dtype).tiny * 1e6
        store(slopes, inner + cell, model.counts[cell] / probability)
        if scored:
            loglik += model.counts[cell] * log(probability)
    for node in range(len(sums) - 2, -1, -1):
        slope = load(slopes, first + node)
        for k in range(sums[node], sums[node + 1]):
            one, other = left[k], right[k]
            store(slopes, one, load(slopes, one) + slope * load(values, other))
            store(slopes, other, load(slopes, other) + slope * load(values, one))
    return loglik


def _wire(base: np.ndarray, stages: Sequence[_Stage], parameters: int) -> list[np.ndarray]:
    """`left`, `right` and `sums`, for cells that are sorted by their entries in the order of the stages."""
    parted = np.ones(base.shape, bool)
    parted[1:] = base[1:] != base[:-1]
    parted = np.logical_or.accumulate(parted[:, [stage.factor for stage in stages]], axis=1).T
    parted[-1] = True  # each cell has its own sum
    groups = np.cumsum(parted, axis=1) - 1
    left, right, sums = [], [], []
    start, stride, free = parameters, 0, parameters + 1
    for depth, (factor, source, entry) in enumerate(stages):
        leaders = np.flatnonzero(parted[depth])
        left.append(((start + stride * groups[depth - 1, leaders])[:, None] + source.ravel()).ravel())
        first = base[leaders, factor][:, None]
        right.append(np.where(first == NO_FACTOR, parameters, first + entry.ravel()).ravel())
        sums.append(len(leaders) * len(source))
        start, stride, free = free, len(source), free + sums[-1]
    ends = np.cumsum(np.repeat([stage.source.shape[1] for stage in stages], sums))
    return [np.concatenate(arrays).astype(np.uint32) for arrays in (left, right, [np.zeros(1), ends])]


@lru_cache(maxsize=512)
def _layout(
    states: Sizes, levels: Sizes, causes_of: tuple[Scope, ...]
) -> tuple[np.ndarray, np.ndarray, list[_Stage]]:
    """`strides`, how many states each factor has a Dirichlet vector for, and the circuit's stages."""

    def strides_of(scope: Sequence[int], unit: int = 1) -> np.ndarray:
        strides = np.zeros(len(states), np.int64)
        for cause in reversed(scope):
            strides[cause], unit = unit, unit * states[cause]
        return strides

    scopes = [*causes_of, *((cause,) for cause in range(len(states)))]
    strides = np.array(list(map(strides_of, scopes, [*levels, *[1] * len(states)])))
    order = _factor_order(states, list(map(set, causes_of)))
    stages, live = [], set[int]()
    for depth, factor in enumerate(order):
        involved = live.union(scopes[factor])
        kept = involved & set().union(*(scopes[later] for later in order[depth + 1 :]))
        axes = [*sorted(kept), *sorted(involved - kept)]
        joint = np.indices([1, *(states[cause] for cause in axes)]).reshape(len(axes) + 1, -1)[1:]
        shape = states_of(tuple(kept), states), -1
        source, entry = (own[axes] @ joint for own in (strides_of(sorted(live)), strides[factor]))
        stages.append(_Stage(factor, source.reshape(shape), entry.reshape(shape)))
        live = kept
    return strides, np.array([states_of(scope, states) for scope in causes_of] + [1] * len(states)), stages


def _factor_order(states: Sizes, scopes: list[set[int]]) -> list[int]:
    """Chosen from the end, where cells share least, to keep few causes open. Weights go before first use."""
    members: list[int] = []
    while left := [member for member in range(len(scopes)) if member not in members]:
        live = set().union(*(scopes[m] for m in members)) & set().union(*(scopes[m] for m in left))
        costs = {member: math.prod(states[cause] for cause in live | scopes[member]) for member in left}
        members.insert(0, min(costs, key=costs.__getitem__))
    factors = (f for member in members for f in (*(len(scopes) + c for c in sorted(scopes[member])), member))
    return list(dict.fromkeys(factors))
