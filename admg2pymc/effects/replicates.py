"""How far sampling error could move the bounds through components with several causes.

Their models are no convex set, so they are refitted to shaken counts: balanced repeated replication (McCarthy
1969), which needs no seed and few replicates.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy.linalg import hadamard
from scipy.sparse import dia_array, diags_array
from scipy.special import stdtrit

from admg2pymc.compiler.assumptions import impossible_cells
from admg2pymc.compiler.expansion import Block, Expansion
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.effects.bounds import Bounder
from admg2pymc.effects.multilinear import Region
from admg2pymc.effects.profile import quantile_of, unseen_count
from admg2pymc.effects.several_causes import Merged, merge
from admg2pymc.runtime.clock import tick

_MOST_PAIRS = 32
_MOST_EMPTY_CELLS = 12
_SLOW_ROWS, _FEWER = (
    200,
    4,
)  # a program with more constraints takes seconds, and gets a quarter of the replicates
# Where terms tie, a replicate's error is sqrt(2) times the data's, and so is its bias.
_BIAS_PER_SHIFT = 1 / (math.sqrt(2) - 1)


def replicate_margins(expansion: Expansion, region: Region, level: float) -> np.ndarray:
    """Below the lower bound and above the upper one."""
    margins = np.zeros(2)
    for place, programs in enumerate(region.components):
        if any(program.is_relaxed for program in programs):
            margins = np.hypot(margins, _of_block(expansion, region, place, level))
    return margins


def _of_block(expansion: Expansion, region: Region, place: int, level: float) -> np.ndarray:
    block: Block = expansion.blocks[place]
    data, rng = block.plan.data, np.random.default_rng(0)
    (program,) = region.components[place]
    is_slow = (
        isinstance(program, Merged) and program.fixed is None and len(program.conditions.low) > _SLOW_ROWS
    )
    fewer = _FEWER if is_slow else 1
    pairs = min(_MOST_PAIRS // fewer, 1 << (len(data.counts) - 1).bit_length())
    signs = hadamard(pairs)[:, np.resize(rng.permutation(pairs), len(data.counts))]
    signs = signs * rng.choice([-1, 1], len(data.counts))
    outwards, done = np.array([-1, 1]), itertools.count()
    ends = outwards * Bounder(region).span(expansion.expression)
    filled = _with_empty_cells_filled(block.plan, unseen_count(level), _MOST_EMPTY_CELLS // fewer, rng)

    spread_of_roots = _spread_of_roots(data)

    def moves(table: CountTable) -> np.ndarray:
        """Of the two bounds, outwards. An end that is infinite stays."""
        tick("finding the interval", next(done) / (2 * pairs + len(filled) + 2))
        programs = list(region.components)
        programs[place] = [merge(block._replace(plan=replace(block.plan, data=table)))]
        moved = outwards * Bounder(Region(programs, expansion.size)).span(expansion.expression)
        return np.subtract(moved, ends, out=np.zeros(2), where=np.isfinite(ends))

    def shaken(errors: np.ndarray) -> CountTable:
        """The root of a count has a standard error of a half, and more or less under a design."""
        roots = np.sqrt(data.counts) + spread_of_roots @ errors
        return data.with_counts(np.maximum(roots, 0.03) ** 2)

    tail, each = (1 + level) / 2, np.array([moves(shaken(errors)) for errors in (*signs, *-signs)])
    finite = np.isfinite(each).all(axis=0)
    each = np.where(finite, each, 0)
    quantile = max(quantile_of(level, data.survey), stdtrit(pairs, tail) * (pairs < len(data.counts)))
    # A ratio is skewed, so each end is also pushed the whole way in the direction that moves it most.
    steepest = (each[:pairs] - each[pairs:]).T @ signs
    pushed = [
        moves(shaken(quantile * direction / (np.linalg.norm(direction) or 1))) for direction in steepest
    ]
    spread = np.maximum(quantile * each.std(axis=0), np.diagonal(pushed))
    margins = np.hypot(spread, np.max([np.zeros(2), *map(moves, filled)], axis=0))
    return np.where(finite, margins + _BIAS_PER_SHIFT * np.maximum(-each.mean(axis=0), 0), np.inf)


def _spread_of_roots(data: CountTable) -> np.ndarray | dia_array:
    """(cells, cells): the square root of the covariance of the counts' square roots."""
    if data.survey is None:
        return diags_array(np.sqrt(data.variance / data.counts) / 2)
    scores = (np.eye(len(data.counts)) - data.counts / data.n) / (2 * np.sqrt(data.counts))
    variances, axes = np.linalg.eigh(data.covariance(scores))
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T


def _with_empty_cells_filled(
    plan: Plan, count: float, most: int, rng: np.random.Generator
) -> list[CountTable]:
    """The data with one more cell, for some of the empty cells that differ from a seen one in one value."""
    data, cells, codes = plan.data, [np.arange(len(plan.data.counts))], [plan.data.codes]
    for table, values in zip(plan.mechanisms, plan.values(data), strict=True):
        for value in range(table.levels):
            cells.append(np.flatnonzero(values != NO_FACTOR))
            codes.append(data.codes[cells[-1]])
            codes[-1][:, data.variables.index(table.name)] = value
    near = replace(data.select(np.concatenate(cells)), codes=np.vstack(codes))
    number = number_rows([*near.codes.T, *map(near.is_set, data.variables)], len(near.codes))
    first = np.unique(number, return_index=True)[1]
    empty = rng.permutation(first[first >= len(data.counts)])
    empty = empty[~impossible_cells(replace(plan, data=near.select(empty)))] if len(empty) else empty
    counts = np.append(data.counts, count)
    filled = (near.select(np.append(cells[0], cell)).with_counts(counts) for cell in empty[:most])
    return [table.margin(data.variables) for table in filled]
