"""Closed forms for a table of counts whose rows have independent symmetric Dirichlet priors."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names


class Conjugate(NamedTuple):
    """Only the observed cells are held, since the others add nothing to any of the sums."""

    counts: np.ndarray  # (cells,)
    row_of: np.ndarray  # (cells,) numbered from 0 without gaps
    levels: float
    concentration: float

    @staticmethod
    def of(cells: CountTable, parents: Names, concentration: float) -> Conjugate:
        """The table of all other variables of `cells`, given `parents`."""
        columns = np.column_stack([np.zeros(len(cells.counts), np.int16), *map(cells.column, parents)])
        row_of = np.unique(columns, axis=0, return_inverse=True)[1].ravel()
        levels = math.prod(map(float, cells.sizes(name for name in cells.variables if name not in parents)))
        return Conjugate(cells.counts.astype(float), row_of, levels, concentration)

    @property
    def row_totals(self) -> np.ndarray:
        return np.bincount(self.row_of, self.counts)

    def max_loglik(self) -> float:
        return float(self.counts @ np.log(self.counts / self.row_totals[self.row_of]))

    def mean_loglik(self, beta: float) -> float:
        """Under prior x likelihood^beta, E log p = digamma(a + beta N) - digamma(the row's sum of that)."""
        rows = digamma(self.levels * self.concentration + beta * self.row_totals)
        return float(self.counts @ (digamma(self.concentration + beta * self.counts) - rows[self.row_of]))

    def log_evidence(self) -> float:
        row = self.levels * self.concentration
        cells = gammaln(self.concentration + self.counts) - gammaln(self.concentration)
        return float(cells.sum() - (gammaln(row + self.row_totals) - gammaln(row)).sum())

    def draw(self, beta: float, rng: np.random.Generator) -> np.ndarray:
        """The observed cells' probabilities in one draw from the tempered posterior."""
        gammas = rng.standard_gamma(self.concentration + beta * self.counts)
        unobserved = rng.standard_gamma((self.levels - np.bincount(self.row_of)) * self.concentration)
        return gammas / (np.bincount(self.row_of, gammas) + unobserved)[self.row_of]
