"""The variational bound on a model's `LatentClass` evidence, and the steps that tighten it.

The causes' posteriors are taken as independent given a cell of the data. Costs are negative bounds, in nats.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from admg2pymc.discovery.latent_class.model import Cause, HiddenDag
from admg2pymc.discovery.latent_class.structural_em import Terms, fit_cause
from admg2pymc.graph.admg import Names
from admg2pymc.graph.masks import bits, names_in
from admg2pymc.inference.dirichlet import MAX_TABLE_CELLS, Tally
from admg2pymc.inference.families import NO_PARENT, Cells, costs_with_each
from admg2pymc.priors import CAUSE_CONCENTRATION, MAX_CHOSEN_STATES, LatentClass, setting_for

_MAX_ROUNDS = 6
_STEPS_PER_TURN = 15
_MAX_GROUPED_CELLS = 1 << 24
# EM never leaves a table that is held even, so it is fitted under the other concentrations.
_EVEN_CONCENTRATION = 1e4

_thread = threading.local()


class Bound:
    """The bound on one table under one prior. It remembers what it has counted."""

    def __init__(self, cells: Cells, prior: LatentClass, nodes: Names) -> None:
        self.cells, self.prior, self.nodes = cells, prior, nodes
        self.max_states = prior.max_states or MAX_CHOSEN_STATES
        self.table_concentrations = choices = np.array(prior.table_concentrations)
        self.fitting_concentrations = choices[choices <= max(_EVEN_CONCENTRATION, choices.min())]
        self._observed = (1 << len(nodes)) - 1
        self._costs: dict[tuple[int, ...], float] = {}
        self._groups: dict[int, tuple[np.ndarray, int]] = {}
        self._entries = np.empty(len(cells.counts), np.uint32)

    def __reduce__(self) -> tuple[type[Bound], tuple[Cells, LatentClass, Names]]:
        return Bound, (self.cells, self.prior, self.nodes)

    @property
    def tally(self) -> Tally:
        if not hasattr(_thread, "room"):
            _thread.room = Tally.of(0, MAX_TABLE_CELLS)[1:]
        return Tally(self._entries, *_thread.room)

    def groups(self, variables: int) -> tuple[np.ndarray, int]:
        if variables not in self._groups:
            if len(self._groups) * len(self._entries) > _MAX_GROUPED_CELLS:
                self._groups.clear()
            self._groups[variables] = self.cells.groups(variables)
        return self._groups[variables]

    def concentration(self, model: HiddenDag, node: int) -> float:
        return setting_for(self.prior.concentration, self._members(model, node)) or CAUSE_CONCENTRATION

    def stated_states(self, model: HiddenDag, node: int) -> int | None:
        return setting_for(self.prior.states, self._members(model, node))

    def _members(self, model: HiddenDag, node: int) -> Names:
        return names_in(model.reach(node), self.nodes)

    def cost(self, model: HiddenDag, nodes: int) -> float:
        """Of the families of those nodes that the model has, less the entropy of the hidden ones."""
        nodes &= self._observed | model.hidden
        families = math.fsum(self.family_cost(model, node, model.parents[node]) for node in bits(nodes))
        return families - sum(model.causes[node].entropy for node in bits(nodes & model.hidden))

    def family_cost(self, model: HiddenDag, child: int, family: int) -> float:
        if not family and child >= model.width:
            prior, totals = self.concentration(model, child), model.causes[child].totals.tolist()
            evidence = sum(math.lgamma(total + prior) - math.lgamma(prior) for total in totals)
            return (
                math.lgamma(sum(totals) + prior * len(totals)) - math.lgamma(prior * len(totals)) - evidence
            )
        return self.costs_with(model, child, family, [NO_PARENT])[0]

    def costs_with(self, model: HiddenDag, child: int, family: int, extras: Sequence[int]) -> list[float]:
        """Of the family with each observed variable of `extras` in turn, or with `NO_PARENT`."""
        itself = [model.causes[child]] if child >= model.width else []
        causes = [*(model.causes[node] for node in bits(family & ~self._observed)), *itself]
        parents, marks = family & self._observed, [cause.key for cause in causes]
        keys = [(child, parents if extra == NO_PARENT else parents | 1 << extra, *marks) for extra in extras]
        if unknown := {key: extra for key, extra in zip(keys, extras, strict=True) if key not in self._costs}:
            weights = joint(causes[0].weights, causes[1:]) if causes else self.cells.counts[:, None]
            levels, further = itself[0].states if itself else 0, list(unknown.values())
            costs = costs_with_each(
                self.cells, child, parents, further, weights, self.table_concentrations, self.tally, levels
            )
            self._costs.update(zip(unknown, costs, strict=True))
        return [self._costs[key] for key in keys]

    def fit(self, model: HiddenDag, nodes: int, tolerance: float, steps: int) -> HiddenDag:
        """Variational EM on some causes, in turns where they share a family."""
        causes = list(bits(nodes & model.hidden))
        families = [model.members[node] | 1 << node for node in causes]
        if not any(one & another for one, another in combinations(families, 2)):
            for node in causes:
                model = self.fit_one(model, node, tolerance, steps)
            return model
        cost = math.inf
        for _ in range(min(_MAX_ROUNDS, steps // _STEPS_PER_TURN)):
            for node in causes:
                model = self.fit_one(model, node, tolerance, _STEPS_PER_TURN)
            before, cost = cost, self.cost(model, nodes | model.children_of(nodes))
            if not before - cost > 4 * tolerance:
                break
        return model

    def fit_one(self, model: HiddenDag, node: int, tolerance: float, steps: int) -> HiddenDag:
        choices = self.fitting_concentrations
        cause_priors = choices if model.parents[node] else np.array([self.concentration(model, node)], float)
        start = np.ascontiguousarray(model.causes[node].posterior.T)
        posterior = fit_cause(self._terms(model, node), start, cause_priors, choices, tolerance, steps)
        return model.with_cause(node, np.ascontiguousarray(posterior.T))

    def log_factors(self, model: HiddenDag, node: int) -> list[np.ndarray]:
        """(cells, states): each cell's log probability in the cause's own fitted table, and then in each member's."""
        terms, weights = self._terms(model, node), model.causes[node].weights
        rows, starts, size = terms.rows, terms.starts, terms.starts[-1]
        expected = [np.bincount(rows.ravel(), (terms.shares * w[:, None]).ravel(), size) for w in weights.T]
        tables = np.column_stack(expected) + self.fitting_concentrations.min()
        tables[: starts[0]] /= tables[: starts[0]].sum(axis=1, keepdims=True)
        tables[starts[0] :] /= np.add.reduceat(tables, starts[:-1]).repeat(np.diff(starts), axis=0)
        owners, logs = np.searchsorted(starts[terms.members], rows[0], "right"), np.log(tables)
        return [
            np.einsum("ct,cts->cs", terms.shares[:, owners == table], logs[rows[:, owners == table]])
            for table in range(len(terms.members))
        ]

    def _terms(self, model: HiddenDag, node: int) -> Terms:
        cells, tables = self.cells, [node, *bits(model.members[node])]
        # The other hidden nodes of each family. A hidden member comes last, so that its state varies fastest.
        others = [
            [
                model.causes[v]
                for v in (*bits(model.parents[t] & model.hidden), t)
                if v >= model.width and v != node
            ]
            for t in tables
        ]
        widths = [math.prod(cause.states for cause in causes) for causes in others]
        rows = np.empty((len(cells.counts), sum(widths)), np.uint32)
        shares, starts, term, end = np.ones(rows.shape), [], 0, 0
        for child, causes, copies in zip(tables, others, widths, strict=True):
            parent_row, parent_rows = self.groups(model.parents[child] & self._observed)
            columns, step = slice(term, term + copies), cells.size(child) if child < model.width else 1
            first = parent_row * (copies * step) + end
            if causes:
                shares[:, columns] = joint(causes[0].posterior, causes[1:])
            if child < model.width:
                first += cells.column(child)
                if cells.intervened is not None:
                    shares[:, columns] = cells.with_factor(child, shares[:, columns])
            for copy in range(copies):
                rows[:, term + copy] = first + step * copy if copy else first
            size = parent_rows * copies * step
            if child != node:
                starts.append(np.arange(end, end + size, step if child < model.width else causes[-1].states))
            term, end = term + copies, end + size
        members = np.cumsum([0, *map(len, starts)])
        return Terms(rows, shares, np.concatenate([*starts, [end]]), members, cells.counts)


def joint(weights: np.ndarray, causes: Iterable[Cause]) -> np.ndarray:
    """Weights of (cells, states), shared further among the states of some causes."""
    for cause in causes:
        weights = np.einsum("ca,cb->cab", weights, cause.posterior).reshape(len(weights), -1)
    return weights
