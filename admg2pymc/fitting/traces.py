"""The trace of a fit, with the groups that ArviZ's workflow needs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import xarray as xr

from admg2pymc.compiler.cells import MAX_FULL_CELLS, MAX_TRACED_CELLS, labels_of, with_empty_cells
from admg2pymc.data.table import MISSING, CountTable, count_rows
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.inference.pymc.names import (
    CELL,
    LOGLIK,
    PROBABILITY,
    Coordinates,
    name_of,
    state_coordinates,
    table_coordinates,
)
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.arviz_compat import inference_data
from admg2pymc.runtime.seeds import stream

ROW = "row"
COUNT = "count"
MAX_LOG_LIKELIHOOD_VALUES = 40_000_000  # 10,000 rows at the default draws
_DRAW = ("chain", "draw")
_LEAST_EXPECTED = 5  # such a cell is all but sure to be observed, so listing it selects nothing
_RANKING_DRAWS = 16


def fit_trace(model: DrawnModel, data: CountTable, loglik: np.ndarray, seed: int) -> Any:
    cells = population_cells(data)
    posterior = _group(model, {LOGLIK: (loglik, {})}, beta=1.0)
    if len(cells.counts):
        posterior = posterior.merge(
            _group(model, {PROBABILITY: (model.probabilities(cells), {CELL: _labels(cells)})})
        )
    parameters = _group(model, _parameters(model, data))
    groups = _predictive(model, data, seed)
    if has_log_likelihood(model, data):
        by_row = np.repeat(np.log(model.probabilities(data)), data.counts, axis=1)
        groups["log_likelihood"] = _group(model, {"rows": (by_row, {ROW: range(int(data.n))})})
    if model.weights:
        squares = np.sum([(shares**2).sum(axis=1) for shares in model.weights.values()], axis=0)
        groups["sample_stats"] = _group(model, {"sum_squared_weights": (squares, {})})
    if isinstance(model.prior, LatentClass):
        return inference_data(posterior.merge(parameters), **groups)
    return inference_data(posterior, **groups, unaligned=parameters)


def loglik_trace(loglik: np.ndarray) -> Any:
    """Of one component, from (chains, draws)."""
    coordinates = dict(zip(_DRAW, map(np.arange, loglik.shape), strict=True))
    return inference_data(xr.Dataset({LOGLIK: (_DRAW, loglik)}, coordinates, {"beta": 1.0}))


def has_log_likelihood(model: DrawnModel, data: CountTable) -> bool:
    return data.counts.dtype.kind == "i" and data.n * model.draws <= MAX_LOG_LIKELIHOOD_VALUES


def population_cells(data: CountTable) -> CountTable:
    """Complete cells in which nothing is set: all of them where they are few, and else the fullest."""
    complete = data.select((data.codes != MISSING).all(axis=1))
    if len(complete.counts):
        complete = count_rows(data.levels, list(complete.codes.T), complete.counts)
    if _is_small(data):
        return with_empty_cells(complete)
    return complete.select(np.sort(np.argsort(-complete.counts, kind="stable")[:MAX_TRACED_CELLS]))


def _is_small(data: CountTable) -> bool:
    return math.prod(data.sizes(data.variables)) <= MAX_FULL_CELLS


def _labels(cells: CountTable) -> list[str]:
    return labels_of(cells, cells.variables, range(len(cells.counts)))


def _group(
    model: DrawnModel, variables: dict[str, tuple[np.ndarray, Coordinates]], **attrs: float
) -> xr.Dataset:
    coordinates: Coordinates = {"chain": range(model.chains), "draw": range(model.draws // model.chains)}
    for _, dims in variables.values():
        coordinates |= dims
    return xr.Dataset(
        {name: ((*_DRAW, *dims), model.by_chain(values)) for name, (values, dims) in variables.items()},
        {name: np.array(labels) for name, labels in coordinates.items()},
        attrs,
    )


def _parameters(model: DrawnModel, data: CountTable) -> dict[str, tuple[np.ndarray, Coordinates]]:
    """Under the names that they have in the PyMC models."""
    named = {}
    for plan, _ in model.plans(data):
        for latent in plan.latents:
            named[name_of("theta", *latent.members)] = (
                model.weights[latent.members],
                state_coordinates(latent),
            )
        for table in plan.mechanisms:
            name = name_of(table.role, table.name)
            values = model.tables[table.name]
            # The sweeps' responses are unsigned, and a difference of two would wrap round.
            signed = values.astype(np.promote_types(values.dtype, np.int8), copy=False)
            named[name] = signed, table_coordinates(plan, table)
    return named


def _predictive(model: DrawnModel, data: CountTable, seed: int) -> dict[str, xr.Dataset]:
    """Counts of cells, observed and replicated. Rows keep what was set in them, and which values are missing."""
    whole = data.is_plain and _is_small(data)
    cells = with_empty_cells(data) if whole else data
    context = cells.contexts(cells.variables)
    totals, listed = np.bincount(context, cells.counts), np.arange(len(context))
    if not whole:
        expected = totals[context] * model.thinned(_RANKING_DRAWS).probabilities(cells).mean(axis=0)
        likeliest = np.argsort(-expected, kind="stable")[:MAX_FULL_CELLS]
        listed = np.sort(likeliest[expected[likeliest] >= _LEAST_EXPECTED])
    cells, context, rng = cells.select(listed), context[listed], stream(seed, "predictive")
    sizes = np.round(totals).astype(np.int64)
    replicated = np.zeros((model.draws, len(listed) + 1), np.int64)
    if len(listed):
        probability = model.probabilities(cells)
        for number in np.unique(context):
            chances = probability[:, context == number]
            chances = chances / np.maximum(chances.sum(axis=1, keepdims=True), 1)
            # NumPy gives the last category whatever probability is left.
            drawn = rng.multinomial(sizes[number], np.pad(chances, [(0, 0), (0, 1)]))
            replicated[:, np.flatnonzero(context == number)] = drawn[:, :-1]
    replicated[:, -1] = sizes.sum() - replicated.sum(axis=1)
    shown = slice(None if replicated[:, -1].any() or len(listed) < len(data.counts) else -1)
    labels = [*_labels(cells), "other"][shown]
    observed = np.append(cells.counts, data.n - cells.counts.sum())[shown]
    return {
        "posterior_predictive": _group(model, {COUNT: (replicated[:, shown], {CELL: labels})}),
        "observed_data": xr.Dataset({COUNT: (CELL, observed)}, {CELL: labels}),
    }
