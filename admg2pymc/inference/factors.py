"""The likelihood as the compiled sweeps hold it: variable elimination over many cells at once.

Every factor and intermediate result is a block of rows in one array, a row per joint state and a column per
cell. A program is a list of `row = row * row` and `row += row * row` operations on it.

The cells of an incomplete row are its completions. Each takes an equal part of the row's count and, in results, the
whole of its probability, so that the likelihood keeps the form that it has for complete rows.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.elimination import Product, Scope, Sizes, eliminate, states_of, states_within
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import number_rows
from admg2pymc.inference.contractions import Contraction, contract
from admg2pymc.runtime.jit import step, vectorised, view
from admg2pymc.runtime.variates import fill

_SET, _ADD, _CONTRACT = range(3)
_WORTH_CONTRACTING = 8  # terms for each row that is read or written


class Factors(NamedTuple):
    """Factors are numbered as in `Plan.scopes`.

    Program f gives the coefficient of the cell probabilities on factor f; the last gives the probabilities.
    """

    counts: np.ndarray  # (cells,)
    n: float
    sums: np.ndarray  # (observations + 1,) slices of the cells; empty if each observation is one cell
    observation: np.ndarray  # (cells,)
    rows: np.ndarray  # (members,)
    levels: np.ndarray  # (members,)
    row_of: np.ndarray  # (members, cells)
    value_of: np.ndarray  # (members, cells)
    grouped: np.ndarray  # (members, cells) cells sorted by row and value
    group_start: np.ndarray  # (members, most rows x levels + 1) slices of `grouped`
    table_start: np.ndarray  # (members + 1,) slices of a replica's tables
    state_start: np.ndarray  # (latents + 1,) slices of a replica's weights
    concentration: np.ndarray  # (states of all latents,)
    block_start: np.ndarray  # (factors + 1,) rows of each factor
    operations: (
        np.ndarray
    )  # (operations, 4) target row, two source rows or a place in `contractions`, and kind
    contractions: np.ndarray  # packed, one after another
    contracted_terms: int  # in all the programs
    spare_row: int  # from which the blocks are room for a contraction
    program_start: np.ndarray  # (factors + 1,)
    result_start: np.ndarray  # (factors,)
    block_rows: int


def lay_out(plan: Plan) -> Factors:
    scopes, (cells, observation) = plan.scopes, plan.completions
    sizes = np.bincount(observation)
    block_start = np.cumsum([0, *(states_of(scope, plan.sizes) for scope in scopes)])
    wanted = [eliminate(scopes, plan.sizes, f) for f in range(len(scopes) - 1)]
    row_of, value_of = plan.locate(cells)
    builder = _Builder(plan, row_of, value_of, block_start)
    programs = [builder.program(products) for products in [*wanted, plan.products]]
    spare_row = max(int(starts[-1]) for _, starts in programs)
    room = max((each.sources.size for each in builder.contractions), default=0)

    levels = np.array([table.levels for table in plan.mechanisms])
    groups = np.where(value_of == NO_FACTOR, NO_FACTOR, row_of * levels[:, None] + value_of)
    bounds = np.arange(max(table.rows * table.levels for table in plan.mechanisms) + 1)
    return Factors(
        counts=cells.counts / sizes[observation],
        n=float(plan.n),
        sums=np.append(0, np.cumsum(sizes))[: 0 if len(sizes) == len(observation) else None],
        observation=observation,
        rows=np.array([table.rows for table in plan.mechanisms]),
        levels=levels,
        row_of=row_of,
        value_of=value_of,
        grouped=np.argsort(groups, kind="stable").astype(np.uint32),
        group_start=np.array([np.searchsorted(member, bounds) for member in np.sort(groups)], np.uint32),
        table_start=np.cumsum([0, *(math.prod(table.parameter_shape) for table in plan.mechanisms)]),
        state_start=np.cumsum([0, *plan.sizes]),
        concentration=np.concatenate([[], *(latent.alpha for latent in plan.latents)]),
        block_start=block_start,
        operations=np.concatenate([operations for operations, _ in programs]).astype(np.uint32),
        contractions=np.concatenate([[], *(each.packed() for each in builder.contractions)]).astype(
            np.uint32
        ),
        contracted_terms=sum(each.terms for each in builder.contractions),
        spare_row=spare_row,
        program_start=np.cumsum([0, *(len(operations) for operations, _ in programs)]),
        result_start=np.array([starts[-2] for _, starts in programs]),
        block_rows=spare_row + math.ceil(room / len(observation)),
    )


class _Builder:
    def __init__(self, plan: Plan, row_of: np.ndarray, value_of: np.ndarray, block_start: np.ndarray) -> None:
        self._plan, self._block_start = plan, block_start
        self._reads = [*map(list, zip(row_of, value_of, strict=True)), *[[]] * (len(plan.latents) + 1)]
        self.contractions: list[Contraction] = []

    def program(self, products: list[Product]) -> tuple[np.ndarray, list[int]]:
        """The operations, and the first row of each block followed by the number of rows."""
        scopes, starts, reads, sizes = (
            self._plan.scopes,
            list(self._block_start),
            list(self._reads),
            self._plan.sizes,
        )
        operations = [np.empty((0, 4), np.int64)]
        for product in products:
            scopes.append(product.scope)
            starts.append(starts[-1] + states_of(product.scope, sizes))
            reads.append(reads[product.left] + reads[product.right])
            blocks = (len(scopes) - 1, product.left, product.right)
            within = (tuple(map(product.joint.index, scopes[b])) for b in blocks)
            terms = _terms(tuple(sizes[latent] for latent in product.joint), *within)
            terms = terms + np.array([*(starts[b] for b in blocks), 0])
            if terms[..., 0].size > _WORTH_CONTRACTING * sum(starts[b + 1] - starts[b] for b in blocks):
                operations.append(self._contraction(list(np.moveaxis(terms, -1, 0)[:3]), reads[-1]))
            else:
                operations.append(terms.reshape(-1, 4))
        return np.concatenate(operations), starts

    def _contraction(self, rows: list[np.ndarray], reads: list[np.ndarray]) -> np.ndarray:
        target, left, right = rows
        place = sum(len(each.packed()) for each in self.contractions)
        self.contractions.append(Contraction.of(left, right, number_rows(reads, len(reads[0]))))
        return np.array([[target[0, 0], place, 0, _CONTRACT]])


@lru_cache(maxsize=16)  # a long chain of causes has thousands of products, of a few shapes
def _terms(sizes: Sizes, kept: Scope, left: Scope, right: Scope) -> np.ndarray:
    """(targets, summed states, 4): the operations of a product over latents of these sizes, with blocks at row 0."""
    joint = tuple(range(len(sizes)))
    rows = [
        states_within(scope, joint, kept, sizes).reshape(states_of(kept, sizes), -1)
        for scope in (kept, left, right)
    ]
    kinds = np.full(rows[0].shape, _ADD)
    kinds[:, 0] = _SET
    return np.stack([*rows, kinds], axis=-1)


def allocate_blocks(factors: Factors) -> np.ndarray:
    blocks = np.empty((factors.block_rows, len(factors.counts)))
    blocks[factors.block_start[-2]] = 1.0
    return blocks


@view
def block(factors: Factors, blocks: np.ndarray, factor: int) -> np.ndarray:
    return blocks[factors.block_start[factor] : factors.block_start[factor + 1]]


@view
def latent_part(factors: Factors, values: np.ndarray, latent: int) -> np.ndarray:
    return values[factors.state_start[latent] : factors.state_start[latent + 1]]


@view
def table_part(factors: Factors, values: np.ndarray, member: int) -> np.ndarray:
    return values[factors.table_start[member] : factors.table_start[member + 1]]


@vectorised
def _run(factors: Factors, blocks: np.ndarray, factor: int) -> None:
    cells = blocks.shape[1]
    for index in range(factors.program_start[factor], factors.program_start[factor + 1]):
        target, left, right = (
            factors.operations[index, 0],
            factors.operations[index, 1],
            factors.operations[index, 2],
        )
        if factors.operations[index, 3] == _CONTRACT:
            room = blocks.reshape(blocks.size)[factors.spare_row * cells :]
            contract(factors.contractions[left:], blocks, target, room)
        elif factors.operations[index, 3] == _ADD:
            for cell in range(cells):
                blocks[target, cell] += blocks[left, cell] * blocks[right, cell]
        else:
            for cell in range(cells):
                blocks[target, cell] = blocks[left, cell] * blocks[right, cell]


@step
def _sum_completions(sums: np.ndarray, blocks: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        for observation in range(len(sums) - 1):
            total = 0.0
            for cell in range(sums[observation], sums[observation + 1]):
                total += blocks[row, cell]
            for cell in range(sums[observation], sums[observation + 1]):
                blocks[row, cell] = total


@view
def coefficients_of(factors: Factors, blocks: np.ndarray, factor: int) -> np.ndarray:
    """Run a program. Its result, (states of the factor, cells), lasts until the next is run.

    A table's coefficients are those of single completions, which read different entries.
    """
    _run(factors, blocks, factor)
    start = factors.result_start[factor]
    stop = start + factors.block_start[factor + 1] - factors.block_start[factor]
    if factor >= len(factors.rows):
        _sum_completions(factors.sums, blocks, start, stop)
    return blocks[start:stop]


@view
def probabilities(factors: Factors, blocks: np.ndarray) -> np.ndarray:
    return coefficients_of(factors, blocks, len(factors.result_start) - 1)[0]


@step
def load_weights(factors: Factors, blocks: np.ndarray, latent: int, weights: np.ndarray) -> None:
    target = block(factors, blocks, len(factors.rows) + latent)
    for state in range(len(target)):
        fill(target[state], weights[state])


@step
def load_table(factors: Factors, blocks: np.ndarray, member: int, tables: np.ndarray) -> None:
    """Load a table of values, (rows, states), or of probabilities, (rows, states, levels)."""
    target, table = block(factors, blocks, member), table_part(factors, tables, member)
    row_of, value_of = factors.row_of[member], factors.value_of[member]
    states, levels = len(target), factors.levels[member]
    holds_values = len(table) == factors.rows[member] * states
    for state in range(states):
        for cell in range(len(row_of)):
            entry = row_of[cell] * states + state
            if value_of[cell] == NO_FACTOR:
                target[state, cell] = 1.0
            elif holds_values:
                target[state, cell] = table[np.uint64(entry)] == value_of[cell]
            else:
                target[state, cell] = table[np.uint64(entry * levels + value_of[cell])]


@step
def load(factors: Factors, blocks: np.ndarray, tables: np.ndarray, weights: np.ndarray) -> None:
    for member in range(len(factors.rows)):
        load_table(factors, blocks, member, tables)
    for latent in range(len(factors.state_start) - 1):
        load_weights(factors, blocks, latent, latent_part(factors, weights, latent))
