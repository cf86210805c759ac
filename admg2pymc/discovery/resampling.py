"""Takes a count table apart into observations, to draw among them."""

from __future__ import annotations

import numpy as np

from admg2pymc.data.table import CountTable


def whole_units(table: CountTable) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's count as whole observations, and the weight of each, which is 1 without survey weights."""
    units = np.maximum(np.rint(table.counts), 1).astype(np.int64)
    return units, table.counts / units


def random_half(table: CountTable, rng: np.random.Generator) -> CountTable:
    """Each observation with probability 1/2, and at least one.

    Halves vary as much as a bootstrap's resamples do, but repeat no row, which a search would take for dependence.
    """
    units, weights = whole_units(table)
    while not (kept := rng.binomial(units, 0.5)).any():
        pass
    half = (
        table.with_counts(kept * weights, table.variance * kept / units)
        if table.is_weighted
        else table.with_counts(kept)
    )
    return half.select(kept > 0)
