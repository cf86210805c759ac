"""The likelihood as EM holds it: a circuit of sums of products, with its derivatives."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from admg2pymc.compiler.elimination import Sizes, states_of, strides_of
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.inference.lanes import load, log, store, zeros_for
from admg2pymc.inference.wiring import Wiring
from admg2pymc.runtime.jit import inlined


class Circuit(NamedTuple):
    """P(cell) = sum over states of the product over factors of theta[base[cell, f] + strides[f] @ state].

    A state is a joint value of the hidden causes. A factor is a member's table or a cause's weights. The
    circuit's values are theta, then a constant 1, and then its sums, of which the last are the cells'.
    Where rows are incomplete, the cells are their completions, and the last sums and `counts` are the observations'.
    """

    counts: np.ndarray  # (cells,)
    base: np.ndarray  # (cells, factors): NO_FACTOR where a cell has none
    strides: np.ndarray  # (factors, latents)
    shapes: np.ndarray  # (factors, 2): the parent rows that occur, and the parameters in each
    alpha: np.ndarray  # (parameters,): Dirichlet concentrations
    bounds: np.ndarray  # (simplices + 1,): where each Dirichlet vector starts in theta
    exposure: np.ndarray  # (simplices,): the most observations that each can govern
    left: np.ndarray  # (products,): the two values that each product multiplies
    right: np.ndarray
    sums: np.ndarray  # (sums + 1,): where each sum's products start

    @staticmethod
    def of_sums(
        counts: np.ndarray,
        lengths: np.ndarray,
        exposure: np.ndarray,
        left: np.ndarray,
        right: np.ndarray,
        products: np.ndarray,
    ) -> Circuit:
        """For the likelihood alone, with no tables: vectors of these `lengths`, and sums of so many `products`."""
        bounds, sums = (np.append(0, np.cumsum(sizes)).astype(np.uint32) for sizes in (lengths, products))
        none, flat = np.empty((0, 2), np.int64), np.ones(bounds[-1])
        left, right = left.astype(np.uint32), right.astype(np.uint32)
        return Circuit(
            counts.astype(float), none, none, none, flat, bounds, exposure.astype(float), left, right, sums
        )

    @property
    def size(self) -> int:
        """The number of values in the circuit."""
        return len(self.alpha) + len(self.sums)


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
            (2, len(plan.mechanisms) + len(plan.latents), len(self._counts)), np.int64
        )
        self._values[: len(plan.mechanisms)] = plan.values(cells)
        for member, table in enumerate(plan.mechanisms):
            self._rows[member] = cells.groups(table.parents)
        totals = list(map(np.bincount, self._rows, self._counts * (self._values != NO_FACTOR)))
        self._totals, self._row_counts = np.concatenate(totals), np.array(list(map(len, totals)))
        self._scopes = [
            *(table.latents for table in plan.mechanisms),
            *((k,) for k in range(len(plan.latents))),
        ]
        entries = self._rows * (self._values.max() + 1) + self._values
        self._wiring = Wiring(np.where(self._values == NO_FACTOR, NO_FACTOR, entries), self._scopes)

    def at(self, states: Sizes) -> Circuit:
        tables, rows = self._plan.chance_tables, self._row_counts
        levels = tuple(table.levels for table in tables)
        sizes, units = np.array(levels + states), levels + (1,) * len(states)
        strides = np.array(
            [strides_of(scope, states, k) for scope, k in zip(self._scopes, units, strict=True)]
        )
        table_states = np.array([states_of(table.latents, states) for table in tables] + [1] * len(states))
        widths = table_states * sizes
        firsts = (rows * widths).cumsum() - rows * widths
        base = np.where(
            self._values.T == NO_FACTOR, NO_FACTOR, firsts + self._rows.T * widths + self._values.T
        )
        vectors = [table.concentration for table in tables]
        vectors += [
            np.full(k, latent.concentration) for latent, k in zip(self._plan.latents, states, strict=True)
        ]
        alpha = np.concatenate(
            [v[None].repeat(k, 0).ravel() for v, k in zip(vectors, rows * table_states, strict=True)]
        )
        (left, right, sums), counts = self._wiring.wire(states, base, strides, len(alpha)), self._counts
        if len(counts) > len(self._plan.data.counts):
            # One more sum for each observation, of its completions times the constant.
            nodes = len(alpha) + len(sums) - len(counts) + np.arange(len(counts))
            left, right = np.append(left, nodes), np.append(right, np.full(len(nodes), len(alpha)))
            sums = np.append(sums, sums[-1] + np.cumsum(np.bincount(self._observation)))
            counts = self._plan.data.counts.astype(float)
        return Circuit(
            counts,
            np.ascontiguousarray(base),
            strides,
            np.column_stack([rows, widths]),
            alpha,
            np.concatenate([[0], sizes.repeat(rows * table_states).cumsum()]).astype(np.uint32),
            self._totals.repeat(table_states.repeat(rows)),
            *(each.astype(np.uint32) for each in (left, right, sums)),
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
