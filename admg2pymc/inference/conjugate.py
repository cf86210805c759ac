"""Closed forms for a table of counts whose rows have independent Dirichlet priors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from admg2pymc.compiler.mechanisms import ChanceTable, Mechanism
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import MISSING


class Conjugate(NamedTuple):
    """Only the observed cells are held, since the others add nothing to any of the sums."""

    counts: np.ndarray  # (cells,)
    row_of: np.ndarray  # (cells,) numbered from 0 without gaps
    concentration: np.ndarray  # (cells,), or one value for all
    row_concentration: float  # its sum over all of a row's levels

    @staticmethod
    def symmetric(counts: np.ndarray, row_of: np.ndarray, levels: float, concentration: float) -> Conjugate:
        return Conjugate(counts.astype(float), row_of, np.array(concentration), levels * concentration)

    @staticmethod
    def of_table(plan: Plan, table: Mechanism) -> Conjugate:
        """A member's counts given its observed parents, in the cells where it has a factor."""
        assert isinstance(table, ChanceTable)
        family = plan.data.margin([*table.parents, table.name], [table.name])
        free = ~family.is_set(table.name) & (family.column(table.name) != MISSING)
        row_of = np.unique(family.groups(table.parents)[free], return_inverse=True)[1]
        concentration = table.concentration[family.column(table.name)[free]]
        return Conjugate(
            family.counts[free].astype(float), row_of, concentration, math.fsum(table.concentration)
        )

    @staticmethod
    def of_plan(plan: Plan) -> Conjugate:
        """Of a plan without latents: one unconfounded variable, or constants."""
        if plan.mechanisms:
            return Conjugate.of_table(plan, plan.chance_tables[0])
        return Conjugate.symmetric(plan.data.counts, np.arange(len(plan.data.counts)), 1, 1.0)

    @property
    def row_totals(self) -> np.ndarray:
        return np.bincount(self.row_of, self.counts)

    def mean_loglik(self, beta: float) -> float:
        """Under prior x likelihood^beta, E log p = digamma(a + beta N) - digamma(the row's sum of that)."""
        rows = digamma(self.row_concentration + beta * self.row_totals)
        return float(self.counts @ (digamma(self.concentration + beta * self.counts) - rows[self.row_of]))

    def log_evidence(self) -> float:
        row = self.row_concentration
        cells = gammaln(self.concentration + self.counts) - gammaln(self.concentration)
        return float(cells.sum() - (gammaln(row + self.row_totals) - gammaln(row)).sum())

    def draw(self, beta: float, rng: np.random.Generator) -> np.ndarray:
        """The observed cells' probabilities in one draw from the tempered posterior."""
        gammas = rng.standard_gamma(self.concentration + beta * self.counts)
        observed = np.bincount(self.row_of, np.broadcast_to(self.concentration, len(self.counts)))
        unobserved = rng.standard_gamma(np.maximum(self.row_concentration - observed, 0))
        return gammas / (np.bincount(self.row_of, gammas) + unobserved)[self.row_of]


def likeliest_concentration(
    counts: np.ndarray, row_of: np.ndarray, levels: int, choices: Iterable[float]
) -> float:
    return max(choices, key=lambda each: Conjugate.symmetric(counts, row_of, levels, each).log_evidence())
