"""The variational bound on a model's `LatentClass` evidence, and the steps that tighten it.

The causes' posteriors are taken as independent given a cell of the data. Costs are negative bounds, in nats.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from admg2pymc.discovery.latent_class.forms import Forms, Scale, room_for
from admg2pymc.discovery.latent_class.logistic import Form, fits_in_room
from admg2pymc.discovery.latent_class.model import Cause, HiddenDag
from admg2pymc.discovery.latent_class.pricing import NO_PARENT, Family, Room, price_each
from admg2pymc.discovery.latent_class.structural_em import AdditiveTables, Terms, fit_cause
from admg2pymc.graph.admg import Names
from admg2pymc.graph.masks import bits, names_in
from admg2pymc.inference.families import Cells
from admg2pymc.priors import CAUSE_CONCENTRATION, MAX_CHOSEN_STATES, LatentClass, setting_for

_MAX_ROUNDS = 6
_STEPS_PER_TURN = 15
_MAX_GROUPED_CELLS = 1 << 24
# EM never leaves a table that is held even, so it is fitted under the other concentrations.
_EVEN_CONCENTRATION = 1e4


class Bound:
    """The bound on one table under one prior. It remembers what it has counted."""

    def __init__(self, cells: Cells, prior: LatentClass, forms: Forms) -> None:
        self.cells, self.prior, self.forms = cells, prior, forms
        self.max_states = prior.max_states or MAX_CHOSEN_STATES
        self.table_concentrations = choices = np.array(prior.table_concentrations)
        self.fitting_concentrations = choices[choices <= max(_EVEN_CONCENTRATION, choices.min())]
        self.columns = forms.columns(cells, choices, self.fitting_concentrations)
        self._observed = (1 << len(forms.nodes)) - 1
        self._prices: dict[tuple[int, ...], list[float]] = {}
        self._predictors: dict[tuple[int, ...], np.ndarray] = {}
        self._groups: dict[int, tuple[np.ndarray, int]] = {}
        self._entries = np.empty(len(cells.counts), np.uint32)

    def __reduce__(self) -> tuple[type[Bound], tuple[Cells, LatentClass, Forms]]:
        return Bound, (self.cells, self.prior, self.forms)

    def on(self, cells: Cells) -> Bound:
        return Bound(cells, self.prior, self.forms)

    @property
    def room(self) -> Room:
        return room_for(self._entries)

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

    def chance(self, model: HiddenDag, node: int) -> float:
        """The prior chance that a node is additive."""
        return self.forms.chance(self.forms.nodes[node] if node < model.width else self._members(model, node))

    def additive_odds(self, model: HiddenDag, node: int) -> float:
        """The posterior log odds of that."""
        if self.forms.are_tables or not model.parents[node]:
            return -math.inf
        return self._prices_with(model, node, model.parents[node], [NO_PARENT])[0][1]

    def is_graded(self, model: HiddenDag, cause: int) -> bool:
        """Whether most of its members are additive."""
        members = model.members[cause]
        return (
            2 * sum(self.additive_odds(model, member) > 0 for member in bits(members)) > members.bit_count()
        )

    def _members(self, model: HiddenDag, node: int) -> Names:
        return names_in(model.reach(node), self.forms.nodes)

    def cost(self, model: HiddenDag, nodes: int) -> float:
        """Of the families of those nodes that the model has, less the entropy of the hidden ones."""
        nodes &= self._observed | model.hidden
        families = math.fsum(self.family_cost(model, node, model.parents[node]) for node in bits(nodes))
        causes = bits(nodes & model.hidden)
        return families - sum(model.causes[v].entropy + self._labellings(model, v, nodes) for v in causes)

    def _labellings(self, model: HiddenDag, cause: int, nodes: int) -> float:
        """The log of how many labellings of its states are as good. A slope keeps just two: up, and down."""
        labellings = model.causes[cause].labellings
        if labellings <= 2:
            return math.log(labellings)
        odds = [self.additive_odds(model, node) for node in bits(nodes & (model.members[cause] | 1 << cause))]
        return math.log(2 + (labellings - 2) * math.exp(-np.logaddexp(0, odds).sum()))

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
        return [cost for cost, _ in self._prices_with(model, child, family, extras)]

    def _prices_with(
        self, model: HiddenDag, child: int, family: int, extras: Sequence[int]
    ) -> list[list[float]]:
        itself = [model.causes[child]] if child >= model.width else []
        causes = [*(model.causes[node] for node in bits(family & ~self._observed)), *itself]
        parents, marks = family & self._observed, [cause.key for cause in causes]
        keys = [(child, parents if extra == NO_PARENT else parents | 1 << extra, *marks) for extra in extras]
        if unknown := {
            key: extra for key, extra in zip(keys, extras, strict=True) if key not in self._prices
        }:
            cells, slots = self.cells, self.cells.slots
            weights = joint(causes[0].weights, causes[1:]) if causes else cells.counts[:, None]
            priced = Family(
                np.array([slots[v] for v in (*bits(parents), child) if v < model.width], np.int64),
                slots.get(child, -1),
                np.array([cause.states for cause in causes], np.int64),
                (weights if itself else cells.with_factor(child, weights)).ravel(),
                self.chance(model, child),
            )
            further = np.array([slots.get(extra, NO_PARENT) for extra in unknown.values()])
            prices = price_each(self.columns, priced, further, self.room).tolist()
            self._prices.update(zip(unknown, prices, strict=True))
        return [self._prices[key] for key in keys]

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

    def fit_one(
        self, model: HiddenDag, node: int, tolerance: float, steps: int, graded: bool = False
    ) -> HiddenDag:
        """Each table keeps the form that is likelier at the start, unless all that may be are to be additive."""
        choices = self.fitting_concentrations
        cause_priors = choices if model.parents[node] else np.array([self.concentration(model, node)], float)
        start = np.ascontiguousarray(model.causes[node].posterior.T)
        terms = self._terms(model, node)
        additive = self._additive_tables(model, node, terms, graded)
        posterior = fit_cause(terms, additive, start, cause_priors, choices, tolerance, steps)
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

    def _additive_tables(self, model: HiddenDag, node: int, terms: Terms, graded: bool) -> AdditiveTables:
        shapes, blocks, filled = [], [np.empty(0)], 0
        firsts = [0, *terms.starts[terms.members[:-1]].tolist()]
        for child, first in zip((node, *bits(model.members[node])), firsts, strict=True):
            if (
                self.chance(model, child)
                if graded and child != node
                else self.additive_odds(model, child) > 0
            ):
                rows, is_member = (
                    self._row_predictors(model, model.parents[child] & ~(1 << node)),
                    child != node,
                )
                is_hidden = child >= model.width
                levels = model.causes[child].states if is_hidden else self.cells.size(child)
                form = Form(
                    levels, rows.shape[1] + is_member, is_hidden or self.forms.scales[child].cumulative
                )
                if fits_in_room(form, len(rows) * levels * (model.causes[node].states if is_member else 1)):
                    shapes.append((first, len(rows), *form, filled))
                    blocks.append(rows.ravel())
                    filled += rows.size
        return AdditiveTables(
            np.array(shapes, np.int64).reshape(-1, 6), np.concatenate(blocks), self.room.regression
        )

    def _row_predictors(self, model: HiddenDag, parents: int) -> np.ndarray:
        """(rows, predictors), for the values of the observed parents that occur, by the states of the hidden ones."""
        states = [model.causes[cause].states for cause in bits(parents & model.hidden)]
        if (key := (parents & self._observed, *states)) not in self._predictors:
            row, count = self.groups(key[0])
            examples = np.empty(count, np.intp)
            examples[row] = np.arange(len(row))
            blocks = [self.forms.scales[v].predictors[self.cells.column(v)[examples]] for v in bits(key[0])]
            rows = np.hstack([np.empty((count, 0)), *blocks])
            for each in states:
                grades = np.tile(Scale.of_cause(each).predictors, (len(rows), 1))
                rows = np.hstack([rows.repeat(each, axis=0), grades])
            self._predictors[key] = rows
        return self._predictors[key]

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
