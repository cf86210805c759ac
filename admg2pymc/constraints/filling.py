"""A complete table that stands for one with gaps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.constraints.kernels import NEARLY_EMPTY
from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.inference.saturated import SaturatedFit

_FEWEST_COMPLETE_ROWS = 5  # a cell, on average
_MOST_GUESSED = 0.02  # the share of the rows that may be put in cells which no complete row shows


def filled_table(table: CountTable, fit: SaturatedFit) -> CountTable | None:
    """The saturated fit's counts, with their variances. None if too few rows are complete."""
    _, cells, observation, cell, slope = fit
    filled = cells.counts
    whole = ~(table.codes == MISSING).any(axis=1)[observation]
    mass, variance = (np.bincount(cell, whole * each[observation]) for each in (table.counts, table.variance))
    kept, rows = (mass > 0) | (filled > 0.01), np.divide(mass**2, variance, out=0 * mass, where=mass > 0)
    if rows.sum() < _FEWEST_COMPLETE_ROWS * kept.sum() or filled[mass == 0].sum() > _MOST_GUESSED * table.n:
        return None
    # Weighting up the complete rows would give this variance, and EM does no worse.
    weight = np.divide(filled, rows, out=0 * filled, where=mass > 0)
    # A cell with no complete row may be empty just because its rows are seldom complete. It stays, with their
    # weight: the slope is the chance of a gap there, and at worst half a row stands for all that it could hold.
    held, squares = (np.bincount(cell, each[observation]) for each in (table.counts, table.variance))
    weight[mass == 0] = (1 / np.maximum((1 - slope) * held / squares, 0.5 / held))[mass == 0]
    filled = np.where(kept, filled, NEARLY_EMPTY)
    completed = cells.with_counts(filled, filled * weight)
    if table.survey is None or not table.is_clustered:
        return completed
    shares = filled[cell[whole]] / mass[cell[whole]], (cell[whole], observation[whole])
    return replace(completed, survey=table.survey.combined(csr_array(shares, (len(mass), len(table.counts)))))
