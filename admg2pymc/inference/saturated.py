"""The model that no graph improves on: in each regime, any distribution of the variables that were not set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.gaps import MAX_COMPLETIONS, by_most_gaps, filled_in
from admg2pymc.compiler.planner import default_concentration
from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.errors import SizeError, listed, option
from admg2pymc.inference import em
from admg2pymc.inference.circuit import Circuit
from admg2pymc.inference.conjugate import Conjugate

MAX_SATURATED_CELLS = 10**15
_LEG = em.Schedule(em.LIKELIHOOD, starts=1, tolerance=-math.inf, cycles=20)
_MOST_LEGS, _TOLERANCE = 300, 1e-6  # nats, for each thousand observations or fewer


class SaturatedFit(NamedTuple):
    loglik: float
    cells: CountTable  # with no gaps; their counts are those that the fit expects
    observation: np.ndarray  # (completions,) the cell of the data that each is of
    cell: np.ndarray  # (completions,) and its place in `cells`
    slope: (
        np.ndarray
    )  # (cells,) of the log-likelihood in the cell's count, plus 1; it is 1 where that is positive


def saturated_fit(table: CountTable) -> SaturatedFit:
    """Each regime's own frequencies, with gaps filled in by EM.

    Raises:
        SizeError: if gaps have too many completions.
    """
    if not table.has_gaps:
        context, every = table.contexts(table.variables), np.arange(len(table.counts))
        loglik = table.counts @ np.log(table.counts / np.bincount(context, table.counts)[context])
        return SaturatedFit(float(loglik), table, every, every, np.ones(len(every)))
    completions, observation = _completions(table)
    context = completions.contexts(table.variables)
    key = context * len(observation) + completions.groups(table.variables)
    _, first, cell = np.unique(key, return_index=True, return_inverse=True)
    context, lengths = context[first], np.bincount(observation)
    expected = np.bincount(cell, completions.counts / lengths[observation])
    size, unit = np.bincount(context, expected), np.full(len(cell), len(first))
    circuit = Circuit.of_sums(table.counts, np.bincount(context), size, cell, unit, lengths)
    for _ in range(_MOST_LEGS):
        em.climb(circuit, expected, _LEG)
        probability = em.probabilities(circuit, theta := em.normalised(circuit, expected))
        slope = np.bincount(cell, (table.counts / probability)[observation]) / size[context]
        if (size[context] * np.log(slope)).max() < _TOLERANCE * max(
            1, table.n / 1000
        ):  # bounds what is left to gain
            break
    cells = completions.select(first).with_counts(theta * slope * size[context])
    return SaturatedFit(float(table.counts @ np.log(probability)), cells, observation, cell, slope)


def saturated_dimension(table: CountTable, sizes: Sequence[int]) -> int:
    """With so many levels of each variable."""
    set_cells = (
        math.prod(sizes[table.variables.index(name)] for name in targets) for targets in table.regimes
    )
    return sum(math.prod(sizes) - cells for cells in set_cells)


def saturated_conjugates(table: CountTable) -> list[Conjugate]:
    """For each regime of a complete table: a Dirichlet over its cells, as `Canonical` gives one to so many states."""
    conjugates = []
    for targets in table.regimes:
        regime = table.select(
            np.all([table.is_set(name) == (name in targets) for name in table.variables], axis=0)
        )
        cells = math.prod(table.sizes(set(table.variables).difference(targets)))
        if cells > MAX_SATURATED_CELLS:
            raise SizeError(
                f"the saturated model has more than {MAX_SATURATED_CELLS:.0e} cells; use fewer variables"
            )
        conjugates.append(
            Conjugate.symmetric(regime.counts, regime.groups(targets), cells, default_concentration(cells))
        )
    return conjugates


def _completions(table: CountTable) -> tuple[CountTable, np.ndarray]:
    gaps = {name: table.column(name) == MISSING for name in table.variables}
    if (completions := filled_in(table, gaps)) is None:
        blamed = by_most_gaps(gaps)
        raise SizeError(
            f"check fills in every gap, and those in {listed(blamed)} have more than {MAX_COMPLETIONS:,} "
            f"completions; leave out the first of those columns, or use {option('missing', 'drop')}"
        )
    return completions
