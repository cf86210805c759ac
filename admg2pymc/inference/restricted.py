"""The circuit of a plan whose tables of chances must be mixtures of the functions that an assumption allows."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.compiler.assumptions import raised
from admg2pymc.compiler.mechanisms import Restriction
from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.circuit import Circuit, lay_out

_MOST_FUNCTIONS = 2000  # of one member; past this they are a sample, whose mixtures are allowed too


def restricted_circuit(plan: Plan, rng: np.random.Generator) -> Circuit:
    """Each state of a restricted member has weights on its functions, and its table's entries are sums of those."""
    circuit, cells = lay_out(plan), plan.completions.cells
    ends = np.cumsum([0, *circuit.shapes.prod(axis=1)])
    for place, table in reversed(
        list(enumerate(plan.mechanisms))
    ):  # so that the earlier tables stay where they are
        if table.restriction is not None:
            rows = table.row_of(cells)[np.unique(cells.groups(table.parents), return_index=True)[1]]
            functions = np.unique(_functions(table.restriction, rng)[:, rows], axis=0)
            circuit = _with_mixtures(
                circuit, ends[place], functions, math.prod(table.latent_sizes), table.levels
            )
    return circuit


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


def _with_mixtures(circuit: Circuit, first: int, functions: np.ndarray, states: int, levels: int) -> Circuit:
    """The table that starts at `first`, laid out as (rows, states, levels), becomes the circuit's first sums."""
    (count, rows), old = functions.shape, len(circuit.alpha)
    entries, kept = rows * states * levels, old - rows * states * levels
    unit = kept + states * count
    moved = np.concatenate(
        [
            np.arange(first),
            unit + 1 + np.arange(entries),
            np.arange(first, kept),
            [unit],
            unit + 1 + entries + np.arange(len(circuit.sums) - 1),
        ]
    )
    state, function, row = np.indices((states, count, rows)).reshape(3, -1)
    entry = (row * states + state) * levels + functions[function, row]
    weights = (kept + state * count + function)[np.argsort(entry, kind="stable")]
    sizes = np.bincount(entry, minlength=entries)
    stays = (circuit.bounds[:-1] < first) | (circuit.bounds[:-1] >= first + entries)
    return Circuit.of_sums(
        circuit.counts,
        np.append(np.diff(circuit.bounds)[stays], np.full(states, count)),
        np.append(circuit.exposure[stays], np.full(states, circuit.counts.sum())),
        np.append(weights, moved[circuit.left]),
        np.append(np.full(len(weights), unit), moved[circuit.right]),
        np.append(sizes, np.diff(circuit.sums)),
    )
