"""The log posterior of a plan of tables and regressions, with the states summed out, and its gradient.

The gradient of a log-likelihood is that of the complete data's, at the expected counts (Fisher's identity).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.compiler.elimination import Scope, eliminate, states_of
from admg2pymc.compiler.mechanisms import Additive, ChanceTable, Mechanism
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.inference.regression.parts import Cumulative, Multinomial, Simplices

Part = Simplices | Multinomial


class Height(NamedTuple):
    """Each ends with the points."""

    log_density: np.ndarray
    gradient: np.ndarray
    loglik: np.ndarray


class Density:
    """A point holds each mechanism's numbers, then each latent's. Points are the columns of an array."""

    def __init__(self, plan: Plan) -> None:
        self.plan, (cells, observation) = plan, plan.completions
        self._parts: list[Part] = []
        read: dict[tuple[Scope, bool], list[np.ndarray]] = defaultdict(
            list
        )  # each (states, cells): an entry, or NO_FACTOR
        self._entries = [0]

        def add(part: Part, scope: Scope, entries: np.ndarray, is_weight: bool = False) -> None:
            read[scope, is_weight].append(np.where(entries < 0, NO_FACTOR, self._entries[-1] + entries))
            self._parts.append(part)
            self._entries.append(self._entries[-1] + part.levels * part.settings)

        for mechanism, values in zip(plan.mechanisms, plan.values(cells), strict=True):
            (part, rows), states = _part_of(mechanism, cells), math.prod(mechanism.latent_sizes)
            add(part, mechanism.latents, values * part.settings + rows * states + np.arange(states)[:, None])
        for index, latent in enumerate(plan.latents):
            add(
                Simplices(latent.alpha, ()),
                (index,),
                np.arange(latent.states)[:, None] + 0 * observation,
                True,
            )
        self._starts = np.cumsum([0, *(part.size for part in self._parts)])
        self.size, self._scopes = int(self._starts[-1]), [scope for scope, _ in read]
        self._gather = _summing(
            [np.reshape(each, (len(each), -1)) for each in read.values()], self._entries[-1]
        )
        self._scatter = self._gather.T.tocsr()
        self._products = eliminate([*self._scopes, ()], plan.sizes)
        self._observation, self._firsts = observation, np.flatnonzero(np.diff(observation, prepend=-1))
        self._counts = plan.data.counts.astype(float)[:, None]

    @property
    def call_seconds(self) -> float:
        """Nominal: what a call costs whatever its points."""
        return 3e-5 * (2 + len(self._parts) + len(self._products))

    @property
    def point_seconds(self) -> float:
        joints = sum(states_of(product.joint, self.plan.sizes) for product in self._products)
        return 2e-8 * (self._entries[-1] + joints * len(self._observation)) + 2e-9 * self._gather.nnz

    def __call__(self, points: np.ndarray, beta: float, counts: np.ndarray | None = None) -> Height:
        """`counts`, (observations, points), stand in for the data's."""
        counts = self._counts if counts is None else counts
        with np.errstate(all="ignore"):  # a point that overflows has no height, and is rejected
            pieces = zip(self._parts, np.split(points, self._starts[1:-1]), strict=True)
            logs, log_priors, gradients = zip(*(part(piece) for part, piece in pieces), strict=True)
            cells, expected = self._expect(logs, beta * counts)
            gradient = np.concatenate([of(tally) for of, tally in zip(gradients, expected, strict=True)])
            loglik = (counts * cells).sum(axis=0)
            return Height(beta * loglik + sum(log_priors), gradient, loglik)

    def expected_counts(self, point: np.ndarray) -> list[np.ndarray]:
        """Of each mechanism and then of each latent: (rows and states, levels), given the data."""
        pieces = zip(self._parts, np.split(point[:, None], self._starts[1:-1]), strict=True)
        return [
            each[..., 0].T
            for each in self._expect([part(piece)[0] for part, piece in pieces], self._counts)[1]
        ]

    def _expect(self, logs: Sequence[np.ndarray], counts: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """From each part's log chances: each observation's log probability, and the counts of those chances."""
        points = logs[0].shape[-1]
        factors = self._gather @ np.concatenate([each.reshape(-1, points) for each in logs])
        cells, shares = self._over_latents(factors) if self.plan.latents else (factors, np.ones(1))
        cells, weights = self._over_completions(cells, counts)
        expected = np.broadcast_to(weights, (len(factors) // len(weights), len(weights), points))
        tallies = np.split(self._scatter @ (expected.reshape(factors.shape) * shares), self._entries[1:-1])
        return cells, [tally.reshape(like.shape) for tally, like in zip(tallies, logs, strict=True)]

    def parameters(self, points: np.ndarray) -> list[np.ndarray]:
        """Of each mechanism and then of each latent, starting with the points."""
        pieces = zip(self._parts, np.split(points, self._starts[1:-1]), strict=True)
        return [part.parameters(piece) for part, piece in pieces]

    def _over_latents(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's log probability, and the chance of each factor's states given the cell."""
        sizes, width = self.plan.sizes, len(self._observation) * logs.shape[1]
        ends = np.cumsum([states_of(scope, sizes) for scope in self._scopes])
        blocks = np.split(logs.reshape(-1, width), ends[:-1])
        tops = [block.max(axis=0) for block in blocks]
        factors = [
            np.exp(block - top).reshape(*(sizes[k] for k in scope), width)
            for block, top, scope in zip(blocks, tops, self._scopes, strict=True)
        ]
        factors.append(np.ones(width))
        scopes = [*self._scopes, (), *(product.scope for product in self._products)]

        def contracted(
            joint: Scope, one: tuple[np.ndarray, int], other: tuple[np.ndarray, int], onto: int
        ) -> np.ndarray:
            first, second, kept = (
                [*map(joint.index, scopes[k]), len(joint)] for k in (one[1], other[1], onto)
            )
            present = [axis for axis in kept if axis in first or axis in second]
            result = np.einsum(one[0], first, other[0], second, present)
            absent = tuple(place for place, axis in enumerate(kept) if axis not in present)
            result = np.expand_dims(result, absent)
            return np.broadcast_to(result, (*(sizes[k] for k in scopes[onto]), width))

        for left, right, joint, _ in self._products:
            factors.append(contracted(joint, (factors[left], left), (factors[right], right), len(factors)))
        slopes = {len(factors) - 1: 1 / factors[-1]}  # of the log probability, in each factor
        for result, (left, right, joint, _) in reversed(list(enumerate(self._products, len(blocks) + 1))):
            for side, other in ((left, right), (right, left)):
                slopes[side] = contracted(joint, (slopes[result], result), (factors[other], other), side)
        shares = np.concatenate([(factors[k] * slopes[k]).reshape(-1, width) for k in range(len(blocks))])
        return (np.log(factors[-1]) + sum(tops)).reshape(-1, logs.shape[1]), shares.reshape(logs.shape)

    def _over_completions(self, logs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each observation's log probability, and the part of its count that each completion takes."""
        if len(self._firsts) == len(logs):
            return logs, counts
        top = np.maximum.reduceat(logs, self._firsts)
        each = np.exp(logs - top.take(self._observation, axis=0))
        total = np.add.reduceat(each, self._firsts)
        return top + np.log(total), each * (counts / total).take(self._observation, axis=0)


def _part_of(mechanism: Mechanism, cells: CountTable) -> tuple[Part, np.ndarray]:
    """And the number of each cell's row in it."""
    rows = mechanism.row_of(cells)
    if isinstance(mechanism, ChanceTable):
        return Simplices(mechanism.concentration, mechanism.shape), rows
    assert isinstance(mechanism, Additive)
    numbers = number_rows(list(rows.T), len(rows))
    distinct = rows[np.unique(numbers, return_index=True)[1]]
    return (Cumulative if mechanism.cumulative else Multinomial)(mechanism, distinct), numbers


def _summing(groups: list[np.ndarray], entries: int) -> csr_array:
    """A row for each column of each group, which adds up the entries that the column names."""
    starts = np.cumsum([0, *(group.shape[1] for group in groups)])
    rows = np.concatenate(
        [start + np.nonzero(group >= 0)[1] for start, group in zip(starts, groups, strict=False)]
    )
    columns = np.concatenate([group[group >= 0] for group in groups])
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(starts[-1], entries))
