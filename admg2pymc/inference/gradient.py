"""The E step for probability tables."""

from __future__ import annotations

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable
from admg2pymc.inference import factors as fx
from admg2pymc.inference.factors import Factors
from admg2pymc.inference.mcmc.target import log_likelihood
from admg2pymc.runtime.jit import entry_point


class ExpectedCounts:
    """Works on one flat vector of a plan's probability vectors: the table rows, then the latents' weights."""

    def __init__(self, plan: Plan, cells: CountTable) -> None:
        self._factors = fx.lay_out(plan, cells)
        self._blocks = fx.allocate_blocks(self._factors)
        rows = np.diff(self._factors.table_start) // self._factors.levels
        self.lengths = np.append(np.repeat(self._factors.levels, rows), plan.sizes).astype(np.int64)
        self._starts = np.cumsum(self.lengths) - self.lengths
        self.size = int(self.lengths.sum())

    def __call__(self, parameters: np.ndarray, counts: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """The log-likelihood and its gradient in the log parameters, which is their expected counts."""
        factors = self._factors if counts is None else self._factors._replace(counts=counts)
        gradient = np.zeros(self.size)
        loglik = _gradient(factors, self._blocks, parameters, np.empty(len(factors.counts)), gradient)
        return loglik, gradient * parameters

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum over each probability vector."""
        return np.add.reduceat(values, self._starts)

    def spread(self, totals: np.ndarray) -> np.ndarray:
        """Repeat a value of each probability vector for each of its entries."""
        return np.repeat(totals, self.lengths)


@entry_point
def _gradient(
    factors: Factors,
    blocks: np.ndarray,
    parameters: np.ndarray,
    pull: np.ndarray,
    gradient: np.ndarray,
) -> float:
    members, weights_start = len(factors.rows), factors.table_start[-1]
    fx.load(factors, blocks, parameters, parameters[weights_start:])
    probability = fx.probabilities(factors, blocks)
    loglik = log_likelihood(factors.counts, probability)
    for cell in range(len(pull)):
        pull[cell] = factors.counts[cell] / probability[cell]
    for factor in range(members + len(factors.concentration)):
        coefficients = fx.coefficients_of(factors, blocks, factor)
        for state in range(len(coefficients)):
            for cell in range(len(pull)):
                if factor < members:
                    vector = factors.row_of[factor, cell] * len(coefficients) + state
                    entry = (
                        factors.table_start[factor]
                        + vector * factors.levels[factor]
                        + factors.value_of[factor, cell]
                    )
                else:
                    entry = weights_start + factors.state_start[factor - members] + state
                gradient[entry] += pull[cell] * coefficients[state, cell]
    return loglik
