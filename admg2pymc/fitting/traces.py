"""The trace of a fit, with the groups that ArviZ's workflow needs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from admg2pymc.compiler.cells import MAX_FULL_CELLS, MAX_TRACED_CELLS, labels_of, with_empty_cells
from admg2pymc.compiler.questions import crossed, one_cell
from admg2pymc.data.table import MISSING, CountTable, count_rows
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.inference.pymc.names import CELL, LOGLIK, PROBABILITY, Coordinates, named_parameters
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.arviz_compat import dataset, inference_data
from admg2pymc.runtime.seeds import stream

ROW = "row"
ROWS = "rows"
COUNT = "count"
MAX_LOG_LIKELIHOOD_VALUES = 40_000_000  # 10,000 rows at the default draws
_DRAW = ("chain", "draw")
_LEAST_EXPECTED = 5  # such a cell is all but sure to be observed, so listing it selects nothing
_RANKING_DRAWS = 16
_VALUES_AT_ONCE = 2_000_000


def fit_groups(model: DrawnModel, loglik: np.ndarray, seed: int) -> dict[str, xr.Dataset]:
    """Those that the posterior's draws give."""
    data, parameters = model.structure.table, _group(model, _parameters(model))
    posterior = _group(model, {LOGLIK: (loglik, {}), **_probability(model)}, beta=1.0).merge(parameters)
    groups = {"posterior": posterior, **_predictive(model, seed)}
    if has_log_likelihood(model, data):
        rows: Coordinates = {ROW: range(int(data.n))}
        by_row = np.repeat(np.log(model.probabilities(data)), data.counts, axis=1)
        groups["log_likelihood"] = _group(model, {ROWS: (by_row, rows)})
        if "observed_data" in groups and (ranked := _ranked_rows(model, seed)):
            groups["observed_data"] = groups["observed_data"].assign({ROWS: xr.DataArray(ranked[0], rows)})
            groups["posterior_predictive"].update(_group(model, {ROWS: (ranked[1], rows)}))
    if model.weights:
        squares = np.sum([(shares**2).sum(axis=1) for shares in model.weights.values()], axis=0)
        groups["sample_stats"] = _group(model, {"sum_squared_weights": (squares, {})})
    return groups if isinstance(model.prior, LatentClass) else groups | {"unaligned": parameters}


def prior_groups(
    prior: DrawnModel, posterior: DrawnModel, log_prior: Mapping[str, np.ndarray], seed: int
) -> dict[str, xr.Dataset]:
    groups = {"prior": _group(prior, _probability(prior, posterior) | _parameters(prior))}
    if predictive := _predictive(prior, seed, posterior):
        groups["prior_predictive"] = predictive["posterior_predictive"]
    return groups | {"log_prior": _group(posterior, {name: (each, {}) for name, each in log_prior.items()})}


def with_users_variables(posterior: xr.Dataset, traces: Mapping[tuple[str, ...], Any]) -> xr.Dataset:
    """With what edits added to each component's trace. A name that is taken gets the component's members."""
    known, draws = {*posterior.data_vars, PROBABILITY}, posterior.sizes["draw"]
    for members, trace in traces.items():
        added = dataset(trace, "posterior")
        added = added[[name for name in added.data_vars if name not in known]]
        if added:
            kept = np.arange(draws) * added.sizes["draw"] // draws
            added = added.isel(draw=kept).assign_coords({dim: posterior[dim] for dim in _DRAW})
            taken = [
                name
                for name in added.variables
                if name in posterior.variables and not added[name].equals(posterior[name])
            ]
            posterior = posterior.assign(
                added.rename({name: f"{name} of {':'.join(members)}" for name in taken})
            )
    return posterior


def loglik_trace(loglik: np.ndarray, added: Any) -> Any:
    """Of one component, from (chains, draws), with the variables that were added to its model."""
    coordinates = dict(zip(_DRAW, map(np.arange, loglik.shape), strict=True))
    return inference_data(xr.Dataset({LOGLIK: (_DRAW, loglik)}, coordinates, {"beta": 1.0}).assign(added))


def has_log_likelihood(model: DrawnModel, data: CountTable) -> bool:
    return data.counts.dtype.kind == "i" and data.n * model.draws <= MAX_LOG_LIKELIHOOD_VALUES


def population_cells(model: DrawnModel) -> CountTable:
    """Complete cells in which nothing is set: all of them where they are few, and else the fullest."""
    data = _modelled(model)
    complete = data.select((data.codes != MISSING).all(axis=1))
    if len(complete.counts):
        complete = count_rows(data.levels, list(complete.codes.T), complete.counts)
    if _is_small(data):
        return with_empty_cells(complete)
    return complete.select(np.sort(np.argsort(-complete.counts, kind="stable")[:MAX_TRACED_CELLS]))


def _modelled(model: DrawnModel) -> CountTable:
    """The data without the given variables."""
    data, given = model.structure.table, model.structure.given
    return data.margin(set(data.variables).difference(given)) if given else data


def _probability(
    model: DrawnModel, posterior: DrawnModel | None = None
) -> dict[str, tuple[np.ndarray, Coordinates]]:
    cells = population_cells(model)
    if not len(cells.counts) or model.affordable_draws(cells) < (posterior or model).draws:
        return {}
    return {PROBABILITY: (model.probabilities(cells), {CELL: _labels(cells)})}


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


def _parameters(model: DrawnModel) -> dict[str, tuple[np.ndarray, Coordinates]]:
    plans = model.plans(model.structure.table)
    return {name: each for plan, _ in plans for name, each in named_parameters(plan, model.drawn).items()}


def _ranked_rows(model: DrawnModel, seed: int) -> tuple[np.ndarray, np.ndarray] | None:
    """For `az.loo_pit`: the position of each row's cell in the whole table, observed and replicated.

    A uniform fraction is added to both, so that under a true model a row's rank among its replicates is uniform.
    """
    data, rng = model.structure.table, stream(seed, "rows")
    if not (data.is_plain and _is_small(modelled := _modelled(model))):
        return None
    contexts = model.contexts if model.structure.given else one_cell({})
    every = crossed(contexts, cells := with_empty_cells(modelled))
    if model.draws * len(every.counts) > MAX_LOG_LIKELIHOOD_VALUES:
        return None
    chances = model.probabilities(every).reshape(model.draws, len(contexts.counts), -1)
    context = np.repeat(data.groups(model.structure.given), data.counts)
    replicated, step = (
        np.empty((model.draws, len(context)), np.float32),
        math.ceil(_VALUES_AT_ONCE / len(context)),
    )
    for start in range(0, model.draws, step):
        some = chances[start : start + step]
        first = np.arange(len(some))[:, None] * some.shape[1] + context  # each distribution sums to 1
        places = np.interp(
            first + rng.random(first.shape), np.append(0, some.cumsum()), np.arange(some.size + 1)
        )
        replicated[start : start + step] = places - first * len(cells.counts)
    observed = np.repeat(data.row_index(modelled.variables), data.counts) + rng.random(len(context))
    return observed.astype(np.float32), replicated


def _predictive(model: DrawnModel, seed: int, posterior: DrawnModel | None = None) -> dict[str, xr.Dataset]:
    """Counts of cells, observed and replicated. Rows keep what was set in them, and which values are missing.

    The `posterior`, if it is another model, chooses the cells to list.
    """
    data, posterior = _modelled(model), posterior or model
    whole = data.is_plain and _is_small(data)
    cells = with_empty_cells(data) if whole else data
    if model.affordable_draws(cells) < posterior.draws:
        return {}
    context = cells.contexts(cells.variables)
    totals, listed = np.bincount(context, cells.counts), np.arange(len(context))
    if not whole:
        expected = totals[context] * posterior.thinned(_RANKING_DRAWS).probabilities(cells).mean(axis=0)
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
