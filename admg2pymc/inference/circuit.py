"""A latent-class component as flat arrays, and its likelihood as a circuit of sums of products.

Factors are multiplied in one by one, and a cause is summed out after the last that depends on it. Cells that
agree on the factors so far share that work.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from admg2pymc.inference.lanes import load, log, store, zeros_for
from admg2pymc.runtime.jit import inlined

Sizes = tuple[int, ...]


class Mixture(NamedTuple):
    """P(cell) = sum over states of the product over factors of theta[base[cell, f] + offset[state, f]].

    A state is a joint value of the hidden causes. A factor is a member's table or a cause's weights. The
    circuit's values are theta, then a constant 1, and then its sums, of which the last are the cells'.
    """

    counts: np.ndarray  # (cells,)
    base: np.ndarray  # (cells, factors)
    offset: np.ndarray  # (states, factors)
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


class Table(NamedTuple):
    """A member's table, as the cells use it."""

    levels: int
    causes: Sizes  # places in the component's causes
    rows: np.ndarray  # (cells,): which of the parents' joint values that occur
    values: np.ndarray  # (cells,)


class _Stage(NamedTuple):
    """How one factor turns the partial sums so far into the next ones. Arrays are (sums, terms)."""

    factor: int
    source: np.ndarray
    entry: np.ndarray


def build(
    counts: np.ndarray, tables: Sequence[Table], states: Sizes, concentrations: Sequence[float]
) -> tuple[Mixture, list[tuple[int, int]]]:
    """The model, and each factor's parent rows and parameters in a row. Members come before causes."""
    sizes = np.array([*(table.levels for table in tables), *states])
    offset, own_states, stages = _layout(states, *zip(*(table[:2] for table in tables), strict=True))
    totals = [np.bincount(table.rows, counts) for table in tables] + [counts.sum(keepdims=True)] * len(states)
    rows, widths = np.array([len(total) for total in totals]), own_states * sizes
    base = np.tile(np.cumsum(rows * widths) - rows * widths, (len(counts), 1))
    for member, table in enumerate(tables):
        base[:, member] += table.rows * widths[member] + table.values
    order = np.lexsort([base[:, stage.factor] for stage in reversed(stages) if stage.factor < len(tables)])
    base, alpha = base[order], np.repeat(concentrations, rows * widths)
    model = Mixture(
        counts[order],
        base.astype(np.uint32),
        offset,
        alpha,
        np.concatenate([[0], np.cumsum(np.repeat(sizes, rows * own_states))]).astype(np.uint32),
        np.repeat(np.concatenate(totals), np.repeat(own_states, rows)),
        *_wire(base, stages, len(alpha)),
    )
    return model, list(zip(rows.tolist(), widths.tolist(), strict=True))


@inlined
def differentiate(model: Mixture, values: np.ndarray, slopes: np.ndarray, scored: bool) -> Any:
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
    groups = np.cumsum(parted, axis=1) - 1
    left, right, sums = [], [], []
    start, stride, free = parameters, 0, parameters + 1
    for depth, (factor, source, entry) in enumerate(stages):
        leaders = np.flatnonzero(parted[depth])
        left.append(((start + stride * groups[depth - 1, leaders])[:, None] + source.ravel()).ravel())
        right.append((base[leaders, factor][:, None] + entry.ravel()).ravel())
        sums.append(len(leaders) * len(source))
        start, stride, free = free, len(source), free + sums[-1]
    ends = np.cumsum(np.repeat([stage.source.shape[1] for stage in stages], sums))
    return [np.concatenate(arrays).astype(np.uint32) for arrays in (left, right, [np.zeros(1), ends])]


@lru_cache(maxsize=4096)
def _layout(
    states: Sizes, levels: Sizes, causes_of: tuple[Sizes, ...]
) -> tuple[np.ndarray, np.ndarray, list[_Stage]]:
    """`offset`, how many states each factor has a Dirichlet vector for, and the circuit's stages."""
    joint = np.indices(states).reshape(len(states), -1)

    def numbered(causes: Sequence[int]) -> np.ndarray:
        number = np.zeros(joint.shape[1], np.int64)
        for cause in causes:
            number = number * states[cause] + joint[cause]
        return number

    offset = np.column_stack(
        [*(numbered(c) * size for c, size in zip(causes_of, levels, strict=True)), *joint]
    )
    scopes = [*map(set, causes_of), *({cause} for cause in range(len(states)))]
    order = _factor_order(states, scopes[: len(levels)])
    stages, live = [], set[int]()
    for depth, factor in enumerate(order):
        involved = live | scopes[factor]
        kept = involved & set().union(*(scopes[later] for later in order[depth + 1 :]))
        terms = np.unique(numbered([*sorted(kept), *sorted(involved - kept)]), return_index=True)[1]
        terms = terms.reshape(math.prod(states[cause] for cause in kept), -1)
        stages.append(_Stage(factor, numbered(sorted(live))[terms], offset[terms, factor]))
        live = kept
    own_states = [math.prod(states[cause] for cause in causes) for causes in causes_of] + [1] * len(states)
    return np.ascontiguousarray(offset, np.uint32), np.array(own_states), stages


def _factor_order(states: Sizes, scopes: list[set[int]]) -> list[int]:
    """Chosen from the end, where cells share least, to keep few causes open. Weights go before first use."""
    members: list[int] = []
    while left := [member for member in range(len(scopes)) if member not in members]:
        live = set().union(*(scopes[m] for m in members)) & set().union(*(scopes[m] for m in left))
        costs = {member: math.prod(states[cause] for cause in live | scopes[member]) for member in left}
        members.insert(0, min(costs, key=costs.__getitem__))
    factors = (f for member in members for f in (*(len(scopes) + c for c in sorted(scopes[member])), member))
    return list(dict.fromkeys(factors))
