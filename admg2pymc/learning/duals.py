"""Lower bounds that are linear in a component's cells: the duals of its program over response types.

Whether a dual is feasible does not depend on the data, so any dual gives a valid bound in any row. A poor prediction
only picks a looser one (Ji, Lei and Spector 2023).
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import eye_array

from admg2pymc.inference.linear_program import Mixed, Optimum, minimise, misses
from admg2pymc.inference.response_types import Pool, Types

_MOST_PROGRAMS = 60
_PATIENCE = 10  # programs in a row that find nothing new
_PENALTY = 1e3  # on missing a cell, for a cost of at most 1
_INSIDE = 1e-4


class Duals:
    """The first events of `types` are all the cells of a component, and any others carry the costs."""

    def __init__(self, types: Types, cells: int) -> None:
        self._types, self._cells = types, cells
        self._pool = Pool(types, np.unique(types.witnesses(), axis=0))
        self._inside = self._pool.holds[:cells].mean(axis=1)
        if types.listed is not None and len(types.listed[0]) <= 20 * cells:
            self._pool.add(types.listed[0])

    def best(self, cost: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """(rows, cells): for each row of `predicted`, the greatest bound found on the mean of `cost`.

        Programs are solved at the mean prediction, as if there were no covariates, and then at random rows.
        """
        scale, cost = np.abs(cost).max(initial=0) or 1.0, np.append(np.zeros(self._cells), cost)
        found, idle = [self._vertex(cost / scale, predicted.mean(axis=0))], 0
        values, chosen = predicted @ found[0], np.zeros(len(predicted), int)
        rows = np.random.default_rng(0).permutation(len(predicted))[
            : _MOST_PROGRAMS * bool(np.ptp(predicted, axis=0).any())
        ]
        for row in rows:
            dual = self._vertex(cost / scale, predicted[row])
            if (is_better := predicted @ dual > values + 1e-9).any():
                chosen[is_better], values[is_better], idle = len(found), predicted[is_better] @ dual, 0
                found.append(dual)
            elif (idle := idle + 1) == _PATIENCE:
                break
        return scale * np.array(found)[chosen]

    def _vertex(self, cost: np.ndarray, table: np.ndarray) -> np.ndarray:
        """At a table just inside the model. Outside it, the best dual runs off along the broken inequality."""
        optimum = self._solved(cost, (1 - _INSIDE) * table + _INSIDE * self._inside)
        if optimum.weights[-1].sum() > 1e-9:
            nearest = self._types.holds(optimum.types[0])[: self._cells] @ optimum.weights[0]
            optimum = self._solved(
                cost, (1 - _INSIDE) * nearest / optimum.weights[0].sum() + _INSIDE * self._inside
            )
        # A constant is linear in the cells too. Adding the least reduced cost makes the dual feasible exactly.
        return optimum.duals[:-1] + (optimum.duals[-1] + optimum.least_reduced[0]) / table.sum().round()

    def _solved(self, cost: np.ndarray, table: np.ndarray) -> Optimum:
        rows, targets = np.arange(self._cells + 1), np.append(table, 1)
        matrix = eye_array(len(rows), len(cost), format="csr").multiply(rows[:, None] < self._cells).tocsr()
        mixed = Mixed(self._pool, rows, matrix, 1.0 * (rows == self._cells), cost, spare=20 * self._cells)
        slack = misses(rows[:-1], len(rows), _PENALTY)
        return minimise([mixed], slack, targets, targets, "bounding the effect")
