"""Fills in missing values with draws from a model, given the rest of each row: the E step of stochastic EM.

The first draws are from each column's own frequencies, so every edge is earned by values that were observed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from admg2pymc.data.table import MISSING, CountTable, number_rows
from admg2pymc.discovery.latent_class.forms import Scale, fitted_table
from admg2pymc.discovery.latent_class.model import Cause, HiddenDag
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.discovery.resampling import whole_units
from admg2pymc.graph.masks import bits
from admg2pymc.inference.families import Cells
from admg2pymc.runtime.clock import tick

_SWEEPS = 12
_COMPLETIONS = 16


class _Rows(NamedTuple):
    """Observations that came from one cell of the table and have been given the same values."""

    origin: np.ndarray
    units: np.ndarray  # how many
    values: dict[int, np.ndarray]  # of each node

    def repeated(self, rows: np.ndarray, units: np.ndarray) -> _Rows:
        return _Rows(self.origin[rows], units, {node: values[rows] for node, values in self.values.items()})


class Completions(NamedTuple):
    """Rows with a value for every node of a model, and the tables that they give."""

    origin: np.ndarray  # each one's cell in the table that has the gaps
    weights: np.ndarray
    values: dict[int, np.ndarray]
    intervened: np.ndarray | None  # by origin
    sizes: dict[int, int]
    model: HiddenDag
    bound: Bound

    def strides(self, child: int, parents: int) -> dict[int, int]:
        """How far one level of each of a family's nodes moves an entry of its table."""
        nodes = [child, *bits(parents)]
        return {node: math.prod(self.sizes[v] for v in nodes[:place]) for place, node in enumerate(nodes)}

    def entries(self, child: int, parents: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        strides = self.strides(child, parents).items()
        return np.sum([stride * self.values[node][rows].astype(np.intp) for node, stride in strides], axis=0)

    def has_factor(self, child: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray | bool:
        if self.intervened is None or child >= self.model.width:
            return True
        return ~self.intervened[self.origin[rows], child]

    def fitted(
        self, child: int, parents: int, entries: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """A family's cost, and its log chances by entry."""
        bound, nodes = self.bound, [child, *bits(parents)]
        size = math.prod(self.sizes[node] for node in nodes)
        counts = np.bincount(entries, weights * self.has_factor(child), size).reshape(-1, self.sizes[child])
        scales = [
            bound.forms.scales[v] if v < self.model.width else Scale.of_cause(self.sizes[v]) for v in nodes
        ]
        chance = bound.chance(self.model, child)
        choices = bound.table_concentrations if child < self.model.width else bound.fitting_concentrations
        cost, logs = fitted_table(counts, scales[0], scales[1:], chance, choices)
        return cost, logs.ravel()


class Imputation:
    def __init__(self, table: CountTable, rng: np.random.Generator) -> None:
        self._table, self._rng = table, rng
        units, self._unit_weights = whole_units(table)
        self._sizes = dict(enumerate(table.sizes(table.variables)))
        self._gaps = {v: gaps for v, codes in enumerate(table.codes.T) if (gaps := codes == MISSING).any()}
        self._rows = _Rows(np.arange(len(units)), units, dict(enumerate(table.codes.T.copy())))
        for variable, gaps in self._gaps.items():
            seen = np.bincount(table.codes[~gaps, variable], table.counts[~gaps], self._sizes[variable])
            rows = np.flatnonzero(gaps[self._rows.origin])
            self._draw(variable, rows, np.tile(seen + (not seen.any()), (len(rows), 1)))

    def cells(self) -> Cells:
        """The completed table."""
        table, rows = self._table, self._rows
        codes = np.column_stack([rows.values[variable] for variable in range(len(table.variables))])
        intervened = None if table.intervened is None else table.intervened[rows.origin]
        return Cells.of(CountTable(table.levels, codes, self._weights(), intervened))

    def completions(self, model: HiddenDag, bound: Bound) -> Completions:
        """Several of each row, which share its weight. The cells that this last gave stay the present ones."""
        present, sweeps = self._rows, []
        for drawn in self._sweeps(model, bound, _COMPLETIONS):
            sweeps.append(drawn._replace(values={v: each.copy() for v, each in drawn.values.items()}))
        self._rows = present
        return sweeps[0]._replace(
            origin=np.concatenate([each.origin for each in sweeps]),
            weights=np.concatenate([each.weights for each in sweeps]) / len(sweeps),
            values={node: np.concatenate([each.values[node] for each in sweeps]) for node in model.parents},
        )

    def _sweeps(self, model: HiddenDag, bound: Bound, sweeps: int) -> Iterator[Completions]:
        """Of a Gibbs sampler. The model comes over the cells that this last gave."""
        hidden, before = list(bits(model.hidden)), self._rows
        values = {node: each.copy() for node, each in before.values.items()}
        self._rows = before._replace(values=values | {-1: np.arange(len(before.units))})
        for node in hidden:
            posterior = model.causes[node].posterior[self._rows.values[-1]]
            self._sizes[node] = posterior.shape[1]
            self._rows.values[node] = np.zeros(len(posterior), np.int16)
            self._draw(node, np.arange(len(posterior)), posterior)
        del self._rows.values[-1]
        for sweep in range(sweeps):
            tick("filling in missing values", sweep / sweeps)
            now = self._now(model, bound)
            tables = {
                child: now.fitted(child, parents, now.entries(child, parents), now.weights)[1]
                for child, parents in model.parents.items()
            }
            for node in (*self._gaps, *hidden):
                self._update(now._replace(origin=self._rows.origin, values=self._rows.values), tables, node)
            self._merge()
            yield self._now(model, bound)

    def _now(self, model: HiddenDag, bound: Bound) -> Completions:
        origin, _, values = self._rows
        return Completions(origin, self._weights(), values, self._table.intervened, self._sizes, model, bound)

    def redrawn(self, model: HiddenDag, bound: Bound) -> tuple[HiddenDag, Cells]:
        """After some sweeps, the model over the new cells, and those."""
        for _ in self._sweeps(model, bound, _SWEEPS):
            pass
        drawn = {node: self._rows.values.pop(node) for node in bits(model.hidden)}
        weights, merged = self._weights(), self._merge()
        cells = self.cells()
        causes = {}
        for node, states in drawn.items():
            shares = np.zeros((len(cells.counts), self._sizes[node]))
            np.add.at(shares, (merged, states), weights)
            causes[node] = Cause(shares / cells.counts[:, None], cells.counts)
        return HiddenDag(model.width, model.parents, causes), cells

    def _weights(self) -> np.ndarray:
        return self._rows.units * self._unit_weights[self._rows.origin]

    def _update(self, now: Completions, tables: dict[int, np.ndarray], node: int) -> None:
        origin, model = now.origin, now.model
        rows = np.flatnonzero(self._gaps[node][origin]) if node in self._gaps else np.arange(len(origin))
        moves = np.arange(self._sizes[node])[:, None] - self._rows.values[node][rows]
        logits = np.zeros(moves.shape)
        for child in bits(model.children[node] | 1 << node):
            parents = model.parents[child]
            entries = now.entries(child, parents, rows) + now.strides(child, parents)[node] * moves
            logits += tables[child][entries] * now.has_factor(child, rows)
        self._draw(node, rows, np.exp(logits - logits.max(axis=0)).T)

    def _draw(self, node: int, rows: np.ndarray, odds: np.ndarray) -> None:
        """Share out the rows' observations among the node's values. Rows that get several values are divided."""
        present = self._rows
        drawn = self._rng.multinomial(present.units[rows], odds / odds.sum(axis=1, keepdims=True))
        places, values = np.nonzero(drawn)
        if len(places) > len(rows):
            others = np.delete(np.arange(len(present.units)), rows)
            units = np.concatenate([drawn[places, values], present.units[others]])
            self._rows, rows = (
                present.repeated(np.concatenate([rows[places], others]), units),
                np.arange(len(places)),
            )
        self._rows.values[node][rows] = values
        if len(self._rows.units) > 2 * len(present.units) and -1 not in present.values:
            self._merge()

    def _merge(self) -> np.ndarray:
        """Join the rows that have come to be alike. Returns where each went."""
        rows = self._rows
        if len(rows.units) == len(self._table.counts):
            return np.arange(len(rows.units))
        numbers = number_rows([rows.origin, *rows.values.values()], len(rows.units))
        self._rows = rows.repeated(
            np.unique(numbers, return_index=True)[1], np.bincount(numbers, rows.units).astype(int)
        )
        return numbers
