"""Fills in missing values with draws from a model, given the rest of each row: the E step of stochastic EM.

The first draws are from each column's own frequencies, so every edge is earned by values that were observed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.data.table import MISSING, CountTable, number_rows
from admg2pymc.discovery.latent_class.model import Cause, HiddenDag
from admg2pymc.discovery.resampling import whole_units
from admg2pymc.graph.masks import bits
from admg2pymc.inference.conjugate import likeliest_concentration
from admg2pymc.inference.families import Cells
from admg2pymc.runtime.clock import tick

_SWEEPS = 12


class _Rows(NamedTuple):
    """Observations that came from one cell of the table and have been given the same values."""

    origin: np.ndarray
    units: np.ndarray  # how many
    values: dict[int, np.ndarray]  # of each node

    def repeated(self, rows: np.ndarray, units: np.ndarray) -> _Rows:
        return _Rows(self.origin[rows], units, {node: values[rows] for node, values in self.values.items()})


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

    def redrawn(self, model: HiddenDag, concentrations: np.ndarray) -> tuple[HiddenDag, Cells]:
        """After some Gibbs sweeps. The model comes over the cells that this last gave, and returns over the new."""
        hidden, before = list(bits(model.hidden)), self._rows
        self._rows = before._replace(values={**before.values, -1: np.arange(len(before.units))})
        for node in hidden:
            posterior = model.causes[node].posterior[self._rows.values[-1]]
            self._sizes[node], self._rows.values[node] = (
                posterior.shape[1],
                np.zeros(len(posterior), np.int16),
            )
            self._draw(node, np.arange(len(posterior)), posterior)
        del self._rows.values[-1]
        for sweep in range(_SWEEPS):
            tick("filling in missing values", sweep / _SWEEPS)
            tables = {node: self._fitted(model, node, concentrations) for node in model.parents}
            for node in (*self._gaps, *hidden):
                self._update(model, tables, node)
            self._merge()
        drawn = {node: self._rows.values.pop(node) for node in hidden}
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

    def _entries(
        self, model: HiddenDag, child: int, rows: np.ndarray | slice
    ) -> tuple[np.ndarray, dict[int, int]]:
        """The rows' entries in the child's table, and how far one level of each of its variables moves them."""
        entries, strides, stride = (
            self._rows.values[child][rows].astype(np.intp),
            {child: 1},
            self._sizes[child],
        )
        for parent in bits(model.parents[child]):
            entries += stride * self._rows.values[parent][rows].astype(np.intp)
            strides[parent], stride = stride, stride * self._sizes[parent]
        return entries, strides | {-1: stride}

    def _has_factor(self, model: HiddenDag, child: int, rows: np.ndarray | slice) -> np.ndarray:
        origin, intervened = self._rows.origin[rows], self._table.intervened
        return (
            np.ones(len(origin), bool)
            if intervened is None or child >= model.width
            else ~intervened[origin, child]
        )

    def _fitted(self, model: HiddenDag, child: int, concentrations: np.ndarray) -> np.ndarray:
        """The log of the table's posterior mean, under its likeliest concentration."""
        (entries, strides), levels = self._entries(model, child, slice(None)), self._sizes[child]
        counts = np.bincount(
            entries, self._weights() * self._has_factor(model, child, slice(None)), strides[-1]
        )
        seen = np.flatnonzero(counts)
        rows = np.unique(seen // levels, return_inverse=True)[1]
        best = likeliest_concentration(counts[seen], rows, levels, concentrations)
        table = counts.reshape(-1, levels) + best
        return np.log(table / table.sum(axis=1, keepdims=True)).ravel()

    def _update(self, model: HiddenDag, tables: dict[int, np.ndarray], node: int) -> None:
        origin = self._rows.origin
        rows = np.flatnonzero(self._gaps[node][origin]) if node in self._gaps else np.arange(len(origin))
        moves = np.arange(self._sizes[node])[:, None] - self._rows.values[node][rows]
        logits = np.zeros(moves.shape)
        for child in bits(model.children[node] | 1 << node):
            entries, strides = self._entries(model, child, rows)
            logits += tables[child][entries + strides[node] * moves] * self._has_factor(model, child, rows)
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
