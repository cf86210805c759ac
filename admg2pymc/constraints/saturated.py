"""The fit that no graph improves on: each regime's own frequencies, with gaps filled in by EM."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.gaps import MAX_COMPLETIONS, complete
from admg2pymc.constraints.sample import NEARLY_EMPTY, Sample, groups, settings, totals
from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.errors import SizeError, listed, option
from admg2pymc.runtime.clock import tick

_MOST_STEPS, _TOLERANCE = 20_000, 1e-6  # nats
_FEWEST_COMPLETE_ROWS = 5  # a cell, on average
_MOST_GUESSED = 0.02  # the share of the rows that may be put in cells which no complete row shows


class Saturated(NamedTuple):
    loglik: float
    filled: Sample | None  # None if too few rows are complete for it to stand for the table


def saturated(sample: Sample) -> Saturated:
    """The best fit with no constraint.

    Raises:
        SizeError: if gaps have too many completions.
    """
    table, everything = sample.table, (1 << len(sample.table.variables)) - 1
    if not table.has_gaps:
        context = groups(table, 0, settings(table, everything))
        return Saturated(float(table.counts @ np.log(table.counts / totals(context, table.counts))), sample)
    cells, observation = _completions(table)
    more = settings(cells, everything)
    _, first, cell = np.unique(groups(cells, everything, more), return_index=True, return_inverse=True)
    context = groups(cells, 0, more)[first]
    filled = np.bincount(cell, cells.counts / np.bincount(observation)[observation])
    size = totals(context, filled)
    for _ in range(_MOST_STEPS):
        tick("filling in the gaps")
        probability = np.bincount(observation, (filled / size)[cell])
        slope = np.bincount(cell, (table.counts / probability)[observation]) / size
        filled = filled * slope
        if (size * np.log(slope)).max() < _TOLERANCE * max(1, table.n / 1000):  # bounds what is left to gain
            break
    loglik = float(table.counts @ np.log(probability))
    whole = ~(table.codes == MISSING).any(axis=1)[observation]
    mass, variance = (np.bincount(cell, whole * each[observation]) for each in (sample.mass, sample.variance))
    kept, rows = (mass > 0) | (filled > 0.01), np.divide(mass**2, variance, out=0 * mass, where=mass > 0)
    if rows.sum() < _FEWEST_COMPLETE_ROWS * kept.sum() or filled[mass == 0].sum() > _MOST_GUESSED * table.n:
        return Saturated(loglik, None)
    # Weighting up the complete rows would give this variance, and EM does no worse.
    weight = np.divide(filled, rows, out=0 * filled, where=mass > 0)
    # A cell with no complete row may be empty just because its rows are seldom complete. It stays, with their
    # weight: the slope is the chance of a gap there, and at worst half a row stands for all that it could hold.
    held, squares = (np.bincount(cell, each[observation]) for each in (sample.mass, sample.variance))
    weight[mass == 0] = (1 / np.maximum((1 - slope) * held / squares, 0.5 / held))[mass == 0]
    filled = np.where(kept, filled, NEARLY_EMPTY)
    return Saturated(loglik, Sample(replace(cells.select(first), counts=filled), filled * weight))


def _completions(table: CountTable) -> tuple[CountTable, np.ndarray]:
    """Of every missing value: a further variable, always observed, is made to depend on them all."""
    reader, rows = max(table.variables) + "'", len(table.counts)
    flags = None if table.intervened is None else np.column_stack([table.intervened, np.zeros(rows, bool)])
    codes = np.column_stack([table.codes, np.zeros(rows, table.codes.dtype)])
    widened = CountTable({**table.levels, reader: (0,)}, codes, table.counts, flags)
    try:
        cells, observation = complete(dict.fromkeys(table.variables, ()) | {reader: table.variables}, widened)
    except SizeError:
        gaps = dict(zip(table.variables, (table.codes == MISSING).sum(axis=0), strict=True))
        blamed = sorted(filter(gaps.get, gaps), key=lambda name: -gaps[name])
        raise SizeError(
            f"check fills in every gap, and those in {listed(blamed)} have more than {MAX_COMPLETIONS:,} "
            f"completions; leave out the first of those columns, or use {option('missing', 'drop')}"
        ) from None
    return replace(table.select(observation), codes=cells.codes[:, :-1]), observation
