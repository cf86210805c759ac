"""Whether a query has one value at every table inside the model.

It has if, at a random model, its slope is zero along every change of the types' weights that leaves the table
as it is. That is linear algebra, on a sample of types that spans them all.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.compiler.assumptions import impossible_cells, raised
from admg2pymc.compiler.expansion import Block, Expansion, as_events
from admg2pymc.compiler.expressions import gradient
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import MISSING, CountTable, count_rows
from admg2pymc.effects.c_factors import MAX_GRID
from admg2pymc.effects.one_cause import strata_of
from admg2pymc.effects.several_causes import Merged
from admg2pymc.errors import SizeError, listed
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.inference.response_types import Types
from admg2pymc.runtime.clock import tick

_FLAT = 1e-8


class _Free(NamedTuple):
    positions: np.ndarray
    point: np.ndarray
    moves: np.ndarray  # (factors, directions) that no observation shows


def is_identified(expansion: Expansion) -> bool:
    """Raises `SizeError` if a component's possible cells are too many."""
    rng, point = np.random.default_rng(0), np.ones(expansion.size)
    parts = [part for block in expansion.blocks if block.factors for part in _parts(block, rng)]
    for part in parts:
        point[part.positions] = part.point
    slopes = gradient(expansion.expression, point, 0.0)
    scale = _FLAT * np.abs(slopes[1:]).max(initial=0) + 1e-13
    return all(np.abs(slopes[part.positions] @ part.moves).max(initial=0) <= scale for part in parts)


def _parts(block: Block, rng: np.random.Generator) -> Iterator[_Free]:
    plan, nowhere = block.plan, np.zeros((len(block.positions), 0))
    if block.is_one_table and plan.data.is_plain:
        entries, values = as_events(block.factors)
        yield _Free(block.positions, _random_table(plan, 0, rng)[entries[:, 0], 0, values[:, 0]], nowhere)
        return
    plan = replace(plan, data=_observable(plan.data))
    block = block._replace(plan=replace(plan, data=plan.data.select(~impossible_cells(plan))))
    if len(block.causes) == 1:
        for layout in strata_of(block):
            yield _free(layout.positions, layout.types, layout.rows, layout.reads, None, rng)
    elif (merged := Merged(block, _random_fit(block.plan, rng))).fixed is not None:
        yield _Free(block.positions, merged.fixed, nowhere)
    else:
        rows, low, high = merged.conditions
        exact, targets = high - low < 2 * _FLAT, (low + high) / 2
        yield _free(block.positions, merged.types, rows[exact], merged.reads, targets[exact], rng)


def _free(
    positions: np.ndarray,
    types: Types,
    rows: csr_array,
    reads: csr_array,
    targets: np.ndarray | None,
    rng: np.random.Generator,
) -> _Free:
    tick("testing identification")
    holds = types.holds(spanning_types(types, rng)).astype(float)
    observed, factors = np.vstack([rows @ holds, np.ones(holds.shape[1])]), reads @ holds
    weights = rng.dirichlet(np.ones(holds.shape[1]))
    sizes, axes = np.linalg.eigh(observed @ observed.T)
    kept = sizes > 1e-11 * sizes[-1]
    inverse = axes[:, kept] / np.sqrt(sizes[kept])
    basis = inverse.T @ observed  # orthonormal
    if targets is not None:  # the test is algebraic, so weights may be negative
        weights += (np.append(targets, 1) - observed @ weights) @ inverse @ basis
    changes = rng.normal(size=(len(weights), 3)) / math.sqrt(len(weights))
    for _ in range(2):  # twice is enough against rounding
        changes -= basis.T @ (basis @ changes)
    return _Free(positions, factors @ weights, factors @ changes)


def spanning_types(types: Types, rng: np.random.Generator) -> np.ndarray:
    """Random types, a few for each event and made to hold it."""
    if types.listed is not None:
        return types.listed[0]
    witnesses = np.tile(types.witnesses(), (3, 1))
    drawn = rng.integers(types.lowest, types.highest + 1, witnesses.shape)
    event, slot = np.nonzero(np.tile(types.values, (3, 1)) != NO_FACTOR)
    needed = event, types.entries[event % len(types.entries), slot]
    drawn[needed] = witnesses[needed]
    return np.vstack([raised(drawn.T, types.ordered).T, types.witnesses()])


def _random_table(plan: Plan, place: int, rng: np.random.Generator, states: int = 1) -> np.ndarray:
    """(rows, states, levels)"""
    table = plan.mechanisms[place]
    shares = rng.uniform(0.1, 1, (table.rows, states, table.levels)) * table.allowed[:, None]
    return shares / shares.sum(axis=-1, keepdims=True)


def _random_fit(plan: Plan, rng: np.random.Generator) -> np.ndarray:
    """The probability of each observation, under causes of two states."""
    plan = plan.with_states(dict.fromkeys(plan.states, 2)).as_chances()
    tables = [
        _random_table(plan, place, rng, 2 ** len(mechanism.latents)).reshape(1, *mechanism.parameter_shape)
        for place, mechanism in enumerate(plan.mechanisms)
    ]
    weights = [rng.dirichlet([8, 8], 1) for _ in plan.latents]
    return cell_probabilities(plan, plan.data, tables, weights)[0]


def _observable(data: CountTable) -> CountTable:
    """Every cell that this design could show. A variable that is always missing at another's level stays so."""
    names, gaps = data.variables, data.codes == MISSING
    designs = np.unique(np.column_stack([gaps, *map(data.is_set, names)]), axis=0)
    sizes = [np.where(pattern[: len(names)], 1, data.sizes(names)).tolist() for pattern in designs]
    if sum(map(math.prod, sizes)) > MAX_GRID:
        raise SizeError(
            f"{listed(names)} have more than {MAX_GRID:,} possible cells, which is the limit; merge levels, or "
            "leave out variables that the query does not need"
        )
    design = np.repeat(designs, list(map(math.prod, sizes)), axis=0)
    codes = np.vstack([np.indices(shape).reshape(len(names), -1).T for shape in sizes])
    codes[design[:, : len(names)]] = MISSING
    shown = np.ones(len(codes), bool)
    for hidden in np.flatnonzero(gaps.any(axis=0)):
        for other, column in enumerate(data.codes.T):
            blind = np.setdiff1d(column[gaps[:, hidden] & ~gaps[:, other]], column[~gaps[:, hidden]])
            shown &= (codes[:, hidden] == MISSING) | ~np.isin(codes[:, other], blind)
    regimes = dict(zip(names, design[shown, len(names) :].T, strict=True))
    return count_rows(data.levels, list(codes[shown].T), None, regimes)
