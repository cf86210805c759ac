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


class _Groups(NamedTuple):
    """The cells that agree on a stage's factor and on all before it."""

    before: np.ndarray  # (groups, 1): the group of the stage before
    row: np.ndarray  # (groups, 1): where they read the factor, as is the next
    value: np.ndarray


def lay_out(plan: Plan) -> Circuit:
    """Only the rows that occur get parameters, so a table may have any number of parents."""
    return Layouts(plan).at(plan.sizes)


class Layouts:
    """The circuits of a plan at any numbers of states, which share their reading of the cells."""

    def __init__(self, plan: Plan) -> None:
        cells, self._observation = plan.completions
        self._plan, self._counts = plan, cells.counts / np.bincount(self._observation)[self._observation]
        # (factors, cells). A cause's weights are a table of one row.
        self._rows, self._values = np.zeros(
            (2, len(plan.tables) + len(plan.latents), len(self._counts)), np.int64
        )
        self._values[: len(plan.tables)] = plan.values(cells)
        for member, table in enumerate(plan.tables):
            self._rows[member] = cells.groups(table.parents)
        totals = list(map(np.bincount, self._rows, self._counts * (self._values != NO_FACTOR)))
        self._totals, self._row_counts = np.concatenate(totals), np.array(list(map(len, totals)))
        self._sorted: dict[Sizes, tuple[np.ndarray, list[_Groups]]] = {}

    def at(self, states: Sizes) -> Circuit:
        tables, rows = self._plan.tables, self._row_counts
        levels = tuple(table.levels for table in tables)
        strides, own_states, stages = _layout(states, levels, tuple(table.latents for table in tables))
        if (factors := tuple(stage.factor for stage in stages)) not in self._sorted:
            self._sorted[factors] = self._sort(factors)
        (order, groups), sizes = self._sorted[factors], np.array(levels + states)
        widths = own_states * sizes
        firsts = (rows * widths).cumsum() - rows * widths
        base = np.where(
            self._values.T == NO_FACTOR, NO_FACTOR, firsts + self._rows.T * widths + self._values.T
        )
        concentrations = np.array(
            [own.concentration for own in tables] + [own.concentration for own in self._plan.latents]
        )
        alpha = concentrations.repeat(rows * widths)
        (left, right, sums), counts = _wire(stages, groups, firsts, widths, len(alpha)), self._counts[order]
        if len(counts) > len(self._plan.data.counts):
            # One more sum for each observation, of its completions times the constant.
            nodes = len(alpha) + len(sums) - len(order) + np.argsort(order)
            left, right = np.append(left, nodes), np.append(right, np.full(len(nodes), len(alpha)))
            sums = np.append(sums, sums[-1] + np.cumsum(np.bincount(self._observation)))
            counts = self._plan.data.counts.astype(float)
        return Circuit(
            counts,
            order,
            np.ascontiguousarray(base[order]),
            strides,
            np.column_stack([rows, widths]),
            alpha,
            np.concatenate([[0], sizes.repeat(rows * own_states).cumsum()]).astype(np.uint32),
            self._totals.repeat(own_states.repeat(rows)),
            *(each.astype(np.uint32) for each in (left, right, sums)),
        )

    def _sort(self, factors: Sizes) -> tuple[np.ndarray, list[_Groups]]:
        """The cells in the order of their entries in these factors, and the groups of each stage."""
        rows, values = self._rows[list(factors)], self._values[list(factors)]
        entries = np.where(values == NO_FACTOR, NO_FACTOR, rows * (values.max() + 1) + values)
        order = np.lexsort(entries[::-1])
        parted = np.ones(entries.shape, bool)
        parted[:, 1:] = np.logical_or.accumulate(entries[:, order[1:]] != entries[:, order[:-1]])
        parted[-1] = True  # each cell has its own sum
        numbers = parted.cumsum(axis=1) - 1
        return order, [
            _Groups(
                numbers[depth - 1, first, None],
                rows[depth, order[first], None],
                values[depth, order[first], None],
            )
            for depth, first in enumerate(parted)
        ]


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


def _wire(
    stages: Sequence[_Stage],
    groups: Sequence[_Groups],
    firsts: np.ndarray,
    widths: np.ndarray,
    parameters: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`left`, `right` and `sums`. Each factor's parameters start at its place in `firsts`."""
    left, right, sums = [], [], [np.zeros(1, np.int64)]
    start, stride, free, products = parameters, 0, parameters + 1, 0
    for (factor, source, entry), (before, row, value) in zip(stages, groups, strict=True):
        left.append((start + stride * before + source.ravel()).ravel())
        read = firsts[factor] + row * widths[factor] + value + entry.ravel()
        right.append(np.where(value == NO_FACTOR, parameters, read).ravel())
        terms = source.shape[1]
        sums.append(np.arange(products + terms, products + read.size + 1, terms))
        start, stride, free, products = free, len(source), free + len(sums[-1]), products + read.size
    return np.concatenate(left), np.concatenate(right), np.concatenate(sums)


@lru_cache(maxsize=4096)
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
