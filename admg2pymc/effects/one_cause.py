"""The best fits of a component with one cause, or none. Its models are exactly the mixtures of its types."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.compiler.expansion import Block, as_events
from admg2pymc.compiler.plan import NO_FACTOR
from admg2pymc.data.table import CountTable
from admg2pymc.effects.programs import Conditions, Mixtures, Program, Solution, check_size, summing
from admg2pymc.inference.mixtures import best_mixture
from admg2pymc.inference.response_types import Types


class Likelihood(NamedTuple):
    """A likelihood and some factors, both linear in the probabilities of some events."""

    positions: np.ndarray  # of the factors in a point
    reads: csr_array  # (factors, events)
    observed: csr_array  # (observations, events)
    counts: np.ndarray  # (observations,) less the degrees of freedom that the fit used
    fitted: np.ndarray  # (observations,)
    inflation: np.ndarray  # (observations,) of each count's variance, by survey weights
    amounts: csr_array  # (observations, clusters) as in `Survey`; with no column if there is no survey


class StratumEvents(NamedTuple):
    """Entries that nothing links to the rest. The events of `types` are their cells, and then their factors."""

    positions: np.ndarray
    types: Types
    rows: csr_array  # (observations, events)
    reads: csr_array  # (factors, events)
    observations: np.ndarray  # their places in the plan's data


def strata_of(block: Block) -> Iterator[StratumEvents]:
    """Those that hold a factor.

    Raises:
        SizeError: if one is past a limit.
    """
    cells, observation = block.plan.completions
    every = Types.of(block.plan, cells).with_events(*as_events(block.factors))
    together = np.append(observation, len(observation) + np.arange(len(block.factors)))
    for events, _, types in every.strata(together):
        seen, read = events[events < len(observation)], events[events >= len(observation)]
        if len(read):
            observations, local = np.unique(observation[seen], return_inverse=True)
            check_size(block.plan, len(observations), len(events))
            rows = summing(local, np.arange(len(seen)), (len(observations), len(events)))
            reads = summing(np.arange(len(read)), np.arange(len(seen), len(events)), (len(read), len(events)))
            yield StratumEvents(block.positions[read - len(observation)], types, rows, reads, observations)


class Stratum(Mixtures):
    def __init__(
        self,
        layout: StratumEvents,
        counts: np.ndarray,
        variance: np.ndarray,
        amounts: csr_array,
        contexts: int,
    ) -> None:
        positions, types, rows, reads, _ = layout
        support, weights = types.lowest[None], np.ones(1)
        if cells := rows.nnz:
            support, weights = best_mixture(types.only(slice(cells)), counts, rows.tocoo().row)[3:]
        probability = types.holds(support) @ weights
        fitted = rows @ probability
        super().__init__(positions, types, reads, Conditions(rows, fitted, fitted), support)
        self.start, self.fit_support = reads @ probability, support
        residual = _residual(counts, counts.sum(), variance.sum(), contexts)
        self.likelihood = Likelihood(positions, reads, rows, residual, fitted, variance / counts, amounts)


class Conditionals:
    """A lone variable's probabilities given its parents, all at once, since its strata may be many thousands."""

    def __init__(self, block: Block) -> None:
        plan, (table,) = block.plan, block.plan.mechanisms
        entries, self._values = (part[:, 0] for part in as_events(block.factors))
        read, self._row = np.unique(entries, return_inverse=True)
        (rows,), (values,) = plan.locate(plan.data)
        cells = (values != NO_FACTOR) & np.isin(rows, read)
        self._counts, self._positions = np.zeros((len(read), table.levels)), block.positions
        self._variance, places = self._counts.copy(), (np.searchsorted(read, rows[cells]), values[cells])
        np.add.at(self._counts, places, plan.data.counts[cells])
        np.add.at(self._variance, places, plan.data.variance[cells])
        self._allowed = table.allowed[read]
        place = np.ravel_multi_index(places, self._counts.shape)
        self._amounts = summing(place, np.flatnonzero(cells), (self._counts.size, len(cells))) @ _amounts(
            plan.data
        )

    def programs(self) -> Iterator[Program]:
        totals = self._counts.sum(axis=1)[self._row]
        seen = totals > 0
        yield Program(self._positions[seen], self._counts[self._row, self._values][seen] / totals[seen])
        unseen = np.flatnonzero(~seen)[np.argsort(self._row[~seen], kind="stable")]
        for factors in np.split(unseen, np.unique(self._row[unseen], return_index=True)[1])[1:]:
            yield _Simplex(
                self._positions[factors], len(factors) == self._allowed[self._row[factors[0]]].sum()
            )

    @cached_property
    def row_of_event(self) -> np.ndarray:
        """An event is one value in one row, so those of a row add up to 1."""
        return np.nonzero(self._allowed)[0]

    @cached_property
    def likelihood(self) -> Likelihood:
        column = np.cumsum(self._allowed).reshape(self._allowed.shape) - 1
        size, (row, value) = int(column.max()) + 1, np.nonzero(self._counts)
        counts, totals = self._counts[row, value], self._counts.sum(axis=1)[row]
        reads = summing(np.arange(len(self._row)), column[self._row, self._values], (len(self._row), size))
        observed = summing(np.arange(len(row)), column[row, value], (len(row), size))
        residual = _residual(counts, totals, self._variance.sum(axis=1)[row], 1)
        inflation = self._variance[row, value] / counts
        amounts = self._amounts[np.flatnonzero(self._counts)]
        return Likelihood(self._positions, reads, observed, residual, counts / totals, inflation, amounts)


class _Simplex(Program):
    """Probabilities of some values, or of all, in a row that the data never showed."""

    def __init__(self, positions: np.ndarray, has_every_value: bool) -> None:
        super().__init__(positions, None)
        self._has_every_value = has_every_value

    def _minimise(self, cost: np.ndarray) -> Solution:
        point = np.zeros(len(cost))
        point[cost.argmin()] = self._has_every_value or cost.min() <= 0
        return Solution(float(cost @ point), point)


def _amounts(data: CountTable) -> csr_array:
    return csr_array((len(data.counts), 0)) if data.survey is None else data.survey.amounts


def _residual(counts: np.ndarray, total: np.ndarray, variance: np.ndarray, contexts: int) -> np.ndarray:
    """Bessel's correction. Without it, many small strata would each show too little spread."""
    return counts * np.maximum(1 - contexts * variance / (total**2 + 1e-300), 0).round(12)


def fitted_strata(block: Block, layouts: list[StratumEvents]) -> Iterator[Stratum]:
    data = block.plan.data
    context, amounts = data.contexts(block.plan.members), _amounts(data)
    for layout in layouts:
        seen = layout.observations
        yield Stratum(
            layout,
            data.counts[seen].astype(float),
            data.variance[seen],
            amounts[seen],
            len(set(context[seen].tolist())),
        )
