"""The data and the prior of a call that takes covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.compiler.structure import check_settings
from admg2pymc.data import columns
from admg2pymc.data.frames import as_frame, check_keywords, described_table, tabulate, with_names
from admg2pymc.data.order import Continuous
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError, PriorError, listed, option
from admg2pymc.graph.admg import ADMG, sorted_causes
from admg2pymc.learning.binning import continuous_among, with_bins
from admg2pymc.learning.covariates import Covariates, covariate_names, encode, gaps_of, with_covariates
from admg2pymc.learning.roles import check_covariates, given_covariates
from admg2pymc.priors import LatentClass, Prior, as_prior

MAX_DISTINCT_VALUES = 32_000  # of a continuous column, since codes have 16 bits
_FEWEST_IN_STRATUM = 20  # on average
_BINNING = ("score", "compare")  # a childless continuous variable


class Modelled(NamedTuple):
    graphs: list[ADMG]  # without any variables that became covariates
    table: CountTable  # with a column for each covariate that varies
    prior: Prior


def modelled(
    graphs: Sequence[ADMG],
    data: pd.DataFrame | CountTable | None,
    prior: Prior | None,
    covariates: Covariates,
    described: Mapping[str, Any],
    caller: str,
) -> Modelled:
    """The graphs have the same variables. Covariates or continuous causes make `LatentClass` the default prior."""
    check_keywords(described, caller)
    names = covariate_names(covariates)
    if prior is not None and not isinstance(as_prior(prior), LatentClass) and names:
        raise PriorError(
            f"Canonical has no regressions, so it cannot take {option('covariates')} ({listed(names)}); "
            f"use {option('prior', 'LatentClass')}"
        )
    for graph in graphs:
        check_covariates(graph, names)
    graphs = [given_covariates(graph, names) for graph in graphs]
    data = with_bins(data, graphs, described) if caller in _BINNING else data
    given = [*names, *_continuous_causes(graphs, data, described.get("counts"))]
    prior = LatentClass() if prior is None and given else as_prior(prior)
    if given and not isinstance(prior, LatentClass):
        raise PriorError(
            f"column {listed(given)} looks continuous, and Canonical has no regressions; "
            f"bin it, or use {option('prior', 'LatentClass')}"
        )
    check_settings(prior, *graphs)
    variables = [name for name in graphs[0].nodes if name not in given]
    if not given:
        return Modelled(graphs, described_table(data, variables, described, caller), prior)
    frame = with_covariates(data, given, "drop" if described.get("missing") == "drop" else "model")
    if gaps := [name for name in given if gaps_of(frame[name]).any()]:
        raise DataError(
            f"{listed(gaps)} has missing values, and {caller} has no model of a covariate or continuous variable; "
            f"impute them, or leave those rows out with {option('missing', 'drop')}"
        )
    table = _with_columns(tabulate(frame, variables, **described, keep=given), graphs[0].nodes)
    if isinstance(prior, LatentClass) and prior.mechanisms is None:
        _refuse_sparse_tables(table, [name for name in names if name in table.levels])
    return Modelled(graphs, table, prior)


def _refuse_sparse_tables(table: CountTable, covariates: Sequence[str]) -> None:
    """An average over rows that are mostly prior is drawn toward no effect, with a narrow interval."""
    strata, is_tabled = (
        table.groups(covariates).max() + 1,
        all(not isinstance(table.levels[n], Continuous) for n in covariates),
    )
    if covariates and is_tabled and table.n < _FEWEST_IN_STRATUM * strata:
        raise PriorError(
            f"{listed(covariates)} make {strata:,} strata of {table.n:,.0f} rows, too thin for tables; regress "
            f"with {option('mechanisms', 'additive')} under LatentClass, or insist on {option('mechanisms', 'table')}"
        )


def _continuous_causes(graphs: Sequence[ADMG], data: Any, counts: Any) -> list[str]:
    """The continuous variables that have children, and in no graph a parent or a hidden cause."""
    if isinstance(data, CountTable):
        return []
    caused = {child for graph in graphs for _, child in graph.drawn.directed}
    caused.update(name for graph in graphs for cause in sorted_causes(graph) for name in cause)
    roots = sorted({parent for graph in graphs for parent, _ in graph.directed} - caused)
    return continuous_among(with_names(as_frame(data), [*roots, str(counts)]), roots, counts)


def _with_columns(table: CountTable, drawn: Sequence[str]) -> CountTable:
    """The table with the columns that were kept as variables too."""
    rows = table.rows
    assert rows is not None
    coded = {name: _coded(column, rows.counts, name in drawn) for name, column in rows.columns.items()}
    coded = {name: each for name, each in coded.items() if len(each.labels) > 1 or name in drawn}
    levels = {**table.levels, **{str(name): each.labels for name, each in coded.items()}}
    codes = np.column_stack([table.codes[rows.cell], *(each.codes for each in coded.values())])
    flags = (
        None if table.intervened is None else np.pad(table.intervened[rows.cell], [(0, 0), (0, len(coded))])
    )
    squares = None if table.squares is None else rows.variance
    return CountTable(levels, codes, rows.counts, flags, squares, rows.survey).margin(levels)


def _coded(column: pd.Series, counts: np.ndarray, is_drawn: bool) -> columns.Column:
    features, is_categorical = encode(column.to_frame()), isinstance(column.dtype, pd.CategoricalDtype)
    if features.names == (str(column.name),) and not is_categorical:
        values = features.values[:, 0]
        if is_drawn or len(np.unique(values)) > columns.MAX_FRACTIONAL_LEVELS:
            return measured(values, *_standardised(values, counts))
    coded = columns.encode(column.astype("category").cat.remove_unused_categories(), str(column.name))
    assert isinstance(coded, columns.Column)  # `with_covariates` has refused too many levels
    return coded.in_order()


def _standardised(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The mean, and two standard deviations, which is the range of an even binary variable (Gelman 2008)."""
    centre = np.average(values, weights=counts)
    return float(centre), float(2 * np.sqrt(np.average((values - centre) ** 2, weights=counts)))


def measured(values: np.ndarray, centre: float, spread: float) -> columns.Column:
    """Past the limit, a value joins its nearest neighbours, by rank and by size alike, and all take their mean."""
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) > MAX_DISTINCT_VALUES:
        place = np.arange(len(levels)) / len(levels) + (levels - levels[0]) / np.ptp(levels)
        codes = np.unique((place * (MAX_DISTINCT_VALUES // 2)).astype(int), return_inverse=True)[1][codes]
        levels = np.bincount(codes, values) / np.bincount(codes)
    return columns.Column(Continuous.of(levels.tolist(), centre, spread), codes.astype(np.int16), True)


def has_given(table: CountTable, graph: ADMG) -> bool:
    """Whether the table has covariates or continuous variables."""
    return table.variables != graph.nodes or Continuous in map(type, table.levels.values())
