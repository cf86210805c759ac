"""Takes a count table apart into observations, to draw among them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from admg2pymc.data.survey import Survey
from admg2pymc.data.table import CountTable


def whole_units(table: CountTable) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's count as whole observations, and the weight of each, which is 1 without survey weights."""
    units = np.maximum(np.rint(table.effective_counts), 1).astype(np.int64)
    return units, table.counts / units


def random_half(table: CountTable, rng: np.random.Generator) -> CountTable:
    """Each observation with probability 1/2, and at least one; or half of the clusters in each stratum.

    Halves vary as much as a bootstrap's resamples do, but repeat no row, which a search would take for dependence.
    """
    if table.survey is not None and table.is_clustered:
        return _half_of_clusters(table, table.survey, rng)
    units, weights = whole_units(table)
    while not (kept := rng.binomial(units, 0.5)).any():
        pass
    half = (
        table.with_counts(kept * weights, table.variance * kept / units)
        if table.is_weighted
        else table.with_counts(kept)
    )
    return half.select(kept > 0)


def _half_of_clusters(table: CountTable, survey: Survey, rng: np.random.Generator) -> CountTable:
    """A stratum may be left with one cluster, which shows no spread, so the half has no strata."""
    kept = np.lexsort([rng.random(len(survey.stratum)), survey.stratum])[rng.integers(2) :: 2]
    half = Survey(survey.amounts[:, kept], survey.copies[kept], np.zeros(len(kept), np.int64))
    counts = half.amounts @ half.copies
    if table.is_weighted:
        cells = table.with_counts(counts, table.variance * counts / table.counts)
    else:
        cells = table.with_counts(np.rint(counts).astype(np.int64))
    return replace(cells, survey=half).select(counts > 0)
