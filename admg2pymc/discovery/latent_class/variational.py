"""The variational bound on a graph's `LatentClass` evidence, and the steps that tighten it.

The causes' posteriors are taken as independent given a cell of the data. Costs are negative bounds, in nats.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from admg2pymc.discovery.latent_class.structural_em import Terms, fit_cause
from admg2pymc.graph.admg import Names
from admg2pymc.graph.masks import bits, names_in
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.families import NO_PARENT, Cells, costs_with_each
from admg2pymc.priors import (
    CAUSE_CONCENTRATION,
    MAX_CHOSEN_STATES,
    TABLE_CONCENTRATION,
    LatentClass,
    setting_for,
)

_MAX_STEPS = 300
_MAX_ROUNDS = 8
_STEPS_PER_TURN = 15
_SHARP = 10.0  # half the log odds of a split that leaves no doubt
_SPLIT_LEVELS = 16  # levels past these are pooled when choosing a direction to split along


class Cause(NamedTuple):
    members: int
    posterior: np.ndarray  # (cells, states)

    @property
    def states(self) -> int:
        return self.posterior.shape[1]


class Model(NamedTuple):
    parents: tuple[int, ...]
    causes: tuple[Cause, ...]

    def with_cause(self, index: int, cause: Cause) -> Model:
        return self._replace(causes=(*self.causes[:index], cause, *self.causes[index + 1 :]))


class Bound(NamedTuple):
    """The bound on one table under one prior."""

    cells: Cells
    prior: LatentClass
    nodes: Names

    @property
    def table_concentrations(self) -> np.ndarray:
        return np.array(self.prior.table_concentrations)

    @property
    def max_states(self) -> int:
        return self.prior.max_states or MAX_CHOSEN_STATES

    def concentration(self, members: int) -> float:
        return setting_for(self.prior.concentration, names_in(members, self.nodes)) or CAUSE_CONCENTRATION

    def stated_states(self, members: int) -> int | None:
        return setting_for(self.prior.states, names_in(members, self.nodes))

    def weights(self, causes: Iterable[Cause]) -> np.ndarray:
        """The counts, shared among the joint states of some causes."""
        return _joint(self.cells.counts, causes)

    def family_cost(self, model: Model, child: int) -> float:
        weights = self.weights(cause for cause in model.causes if cause.members >> child & 1)
        parents = model.parents[child]
        return costs_with_each(self.cells, child, parents, [NO_PARENT], weights, self.table_concentrations)[0]

    def cause_cost(self, cause: Cause) -> float:
        """The cause's own table and entropy, allowing for every labelling of its states."""
        prior, counts = self.concentration(cause.members), self.cells.counts
        totals = np.einsum("c,cs->s", counts, cause.posterior)
        evidence = Conjugate(totals, np.zeros(cause.states, int), cause.states, prior).log_evidence()
        # States that are empty are alike, so swapping them gives no new labelling.
        labellings = math.lgamma(cause.states + 1) - math.lgamma((totals < 1).sum() + 1)
        return -float(evidence + np.einsum("c,cs->", counts, entr(cause.posterior)) + labellings)

    def cost(self, model: Model, variables: int) -> float:
        """Of the families of `variables`, and of all the model's causes."""
        families = sum(self.family_cost(model, child) for child in bits(variables))
        return families + sum(map(self.cause_cost, model.causes))

    def fit(self, model: Model, tolerance: float) -> Model:
        """Variational EM on every cause, in turns where they share members."""
        shared = 0
        for one, another in combinations(model.causes, 2):
            shared |= one.members & another.members
        if not shared:
            for index in range(len(model.causes)):
                model = self.fit_one(model, index, tolerance)
            return model
        members = sum(1 << v for v in self.cells.slots if any(c.members >> v & 1 for c in model.causes))
        cost = math.inf
        for _ in range(_MAX_ROUNDS):
            for index in reversed(range(len(model.causes))):
                model = self.fit_one(model, index, tolerance, _STEPS_PER_TURN)
            before, cost = cost, self.cost(model, members)
            if not before - cost > 4 * tolerance:
                break
        return model

    def fit_one(self, model: Model, index: int, tolerance: float, steps: int = _MAX_STEPS) -> Model:
        cause = model.causes[index]
        priors = self.concentration(cause.members), self.table_concentrations
        start = np.ascontiguousarray(cause.posterior.T)
        posterior = fit_cause(self._terms(model, index), start, *priors, tolerance, steps)
        return model.with_cause(index, cause._replace(posterior=np.ascontiguousarray(posterior.T)))

    def _terms(self, model: Model, index: int) -> Terms:
        ones = np.ones(len(self.cells.counts))
        rows, shares, starts, end = [], [], [], 1
        for member in bits(model.causes[index].members):
            others = (c for place, c in enumerate(model.causes) if place != index and c.members >> member & 1)
            shares.append(self.cells.with_factor(member, _joint(ones, others)))
            copies, levels = shares[-1].shape[1], self.cells.size(member)
            parent_row, parent_rows = self.cells.groups(model.parents[member])
            first = end + parent_row * (copies * levels) + self.cells.column(member)
            rows.append(first[:, None] + levels * np.arange(copies))
            starts.append(end + levels * np.arange(parent_rows * copies))
            end += parent_rows * copies * levels
        stacked = np.hstack(rows, dtype=np.uint32, casting="unsafe")
        members = np.cumsum([0, *map(len, starts)])
        return Terms(stacked, np.hstack(shares), np.concatenate([*starts, [end]]), members, self.cells.counts)

    def split_state(self, model: Model, index: int) -> Model:
        """Add a state, by dividing the one whose members are the most dependent given their parents."""
        cause = model.causes[index]
        rows = {member: self.cells.groups(model.parents[member])[0] for member in bits(cause.members)}
        splits = [self._strongest_dependence(rows, share * self.cells.counts) for share in cause.posterior.T]
        state = int(np.argmax([strength for strength, _ in splits]))
        return model.with_cause(index, _divided(cause, state, splits[state][1]))

    def _strongest_dependence(
        self, rows: dict[int, np.ndarray], weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The leading eigenvalue of the members' residual covariances, and each cell's place along it."""
        blocks = [self._residuals(member, parent_row, weights) for member, parent_row in rows.items()]
        residuals = np.hstack(blocks)
        owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        covariance = (residuals.T * weights) @ residuals * (owner[:, None] != owner)
        values, vectors = np.linalg.eigh(covariance)
        return values[-1] / math.sqrt(weights.sum() + 1), residuals @ vectors[:, -1]

    def _residuals(self, member: int, parent_row: np.ndarray, weights: np.ndarray) -> np.ndarray:
        levels = min(self.cells.size(member), _SPLIT_LEVELS)
        value = self.cells.column(member) % levels
        counts = np.bincount(parent_row * levels + value, weights, (parent_row.max() + 1) * levels)
        table = counts.reshape(-1, levels) + TABLE_CONCENTRATION
        spread = np.sqrt(table.sum(axis=0) / table.sum())
        return (np.eye(levels) / spread)[value] - (table / table.sum(axis=1, keepdims=True) / spread)[
            parent_row
        ]

    def split_at_random(self, model: Model, index: int, rng: np.random.Generator) -> Model:
        """Add a state, by dividing the largest along a random effect of each member's table."""
        cause = model.causes[index]
        direction = np.zeros(len(self.cells.counts))
        for member in bits(cause.members):
            entry, entries = self.cells.groups(model.parents[member] | 1 << member)
            direction += rng.normal(size=entries)[entry]
        largest = int(np.einsum("c,cs->s", self.cells.counts, cause.posterior).argmax())
        return model.with_cause(index, _divided(cause, largest, direction))

    def split_by(self, model: Model, index: int, member: int) -> Model:
        """Add a state, by dividing the largest into the member's commonest value and the rest."""
        cause, column = model.causes[index], self.cells.column(member)
        largest = int((self.cells.counts @ cause.posterior).argmax())
        commonest = np.bincount(column, self.cells.counts * cause.posterior[:, largest]).argmax()
        return model.with_cause(
            index, _divided(cause, largest, np.where(column == commonest, _SHARP, -_SHARP))
        )

    def merge_states(self, model: Model, index: int) -> Model:
        """Remove a state, by joining the two that cost the least to join."""
        cause = model.causes[index]
        merged = (
            model.with_cause(index, _joined(cause, pair)) for pair in combinations(range(cause.states), 2)
        )
        return min(merged, key=lambda candidate: self.cost(candidate, cause.members))


def _joint(weights: np.ndarray, causes: Iterable[Cause]) -> np.ndarray:
    joint = weights[:, None]
    for cause in causes:
        joint = (joint[:, :, None] * cause.posterior[:, None, :]).reshape(len(weights), -1)
    return np.ascontiguousarray(joint)


def _divided(cause: Cause, state: int, direction: np.ndarray) -> Cause:
    posterior = np.column_stack([cause.posterior, cause.posterior[:, state] * expit(2 * direction)])
    posterior[:, state] *= expit(-2 * direction)
    return cause._replace(posterior=np.ascontiguousarray(posterior))


def _joined(cause: Cause, pair: Sequence[int]) -> Cause:
    kept, dropped = pair
    posterior = np.ascontiguousarray(np.delete(cause.posterior, dropped, axis=1))
    posterior[:, kept] += cause.posterior[:, dropped]
    return cause._replace(posterior=posterior)
