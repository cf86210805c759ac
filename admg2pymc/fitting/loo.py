"""Leave-one-out cross-validation, computed once for each cell, since its rows all have the same value."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import xarray as xr

from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import CountTable
from admg2pymc.errors import ConvergenceWarning, InputError, InputWarning, option
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.fitting.traces import ROW, has_log_likelihood
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.states import choose_concentrations
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.arviz_compat import loo_result, smoothed_log_weights
from admg2pymc.runtime.clock import tick

MAX_POINTWISE_ROWS = 1_000_000
_FEWEST_DRAWS = 100
_FINITE_VARIANCE_K = 0.5
_CELLS_AT_ONCE = 500
# Pareto's k ignores scale, so it finds a heavy tail even in log weights that all lie this close together.
_EVEN_WEIGHTS = 0.05


def leave_one_out(model: DrawnModel, data: CountTable, conjugate: set[str], efficiency: float) -> Any:
    """`conjugate` names the variables whose draws are those of a closed form."""
    if model.draws < _FEWEST_DRAWS:
        raise InputError(
            f"loo needs {_FEWEST_DRAWS} draws in all, not {model.draws}; raise {option('draws')}"
        )
    elpd, lppd, pareto_k = _by_cell(model, data, conjugate, efficiency)
    good_k = min(1 - 1 / math.log10(model.draws), 0.7)
    if unreliable := data.counts[pareto_k > good_k].sum():
        message = (
            f"{unreliable:,.0f} rows have a Pareto k above {good_k:.2f}: each moves the posterior too far for its "
            "leave-one-out value to be trusted. Merge rare levels, or compare by score"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    pointwise = {}
    if data.counts.dtype.kind == "i" and data.n <= MAX_POINTWISE_ROWS:
        pointwise = {
            name: xr.DataArray(np.repeat(values, data.counts), {ROW: np.arange(data.n)}, name=name)
            for name, values in (("elpd_i", elpd), ("pareto_k", pareto_k))
        }
    else:
        reason = (
            f"there are over {MAX_POINTWISE_ROWS:,} rows"
            if data.counts.dtype.kind == "i"
            else "rows are weighted"
        )
        message = f"{reason}, so loo gives the total and its error, but not the value of each row that az.compare needs"
        warnings.warn(message, InputWarning, stacklevel=3)
    total = float(data.counts @ elpd)
    return loo_result(
        total,
        float(data.variance @ (elpd - total / data.n) ** 2),
        float(data.counts @ lppd) - total,
        round(data.n),
        pointwise,
        n_samples=model.draws,
        warning=bool(unreliable),
        scale="log",
        good_k=good_k,
    )


def _by_cell(model: DrawnModel, data: CountTable, conjugate: set[str], efficiency: float) -> np.ndarray:
    """Each cell's log predictive probability without one of its rows and with it, and its Pareto k.

    Where ArviZ's own estimate from the trace is sound, this is that. Elsewhere the components, being independent,
    are left out one at a time, which keeps the weights from multiplying, and closed forms are exact.
    """
    if has_log_likelihood(model, data):
        cells = _smoothed(model.probabilities(data), data, efficiency)
        if len(sound := list(takewhile(lambda cell: cell[2] <= _FINITE_VARIANCE_K, cells))) == len(
            data.counts
        ):
            return np.transpose(sound)
    result = np.zeros((3, len(data.counts)))
    for plan, places in model.plans(data):
        if (
            plan.has_closed_form
            and plan.mechanisms[0].name in conjugate
            and isinstance(model.prior, LatentClass)
        ):
            values = _exact(choose_concentrations(plan, model.prior))
        else:
            every = np.arange(len(plan.data.counts))
            chunks = map(plan.data.select, np.split(every, every[_CELLS_AT_ONCE::_CELLS_AT_ONCE]))
            parts = (_smoothed(model.factor(plan, some), some, efficiency) for some in chunks)
            values = np.transpose([cell for part in parts for cell in part])
        result[:2] += values[:2, places]
        result[2] = np.maximum(result[2], values[2, places])
    return result


def _smoothed(
    probability: np.ndarray, cells: CountTable, efficiency: float
) -> Iterator[tuple[float, float, float]]:
    for cell, (drawn, weight) in enumerate(zip(probability.T, _row_weights(cells), strict=True)):
        tick("leave-one-out", cell / len(cells.counts))
        loglik, fitted = np.log(drawn), np.log(drawn.mean())
        if np.ptp(loglik) <= _EVEN_WEIGHTS:
            yield np.log(np.average(drawn, weights=drawn**-weight)), fitted, 0.0
            continue
        log_weights, pareto_k = smoothed_log_weights(weight * loglik, efficiency)
        yield np.log(np.exp(log_weights) @ drawn), fitted, math.inf if np.isnan(pareto_k) else float(pareto_k)


def _row_weights(cells: CountTable) -> np.ndarray:
    """What leaving out a row takes from its cell. Each parameter is then charged its own design effect."""
    return np.minimum(cells.variance / cells.counts, cells.counts)


def _exact(plan: Plan) -> np.ndarray:
    table, result = Conjugate.of_plan(plan), np.zeros((3, len(plan.data.counts)))
    cells = table.counts + table.concentration
    rows = (table.row_totals + table.row_concentration)[table.row_of]
    has_factor = plan.values(plan.data)[0] != NO_FACTOR
    left_out = _row_weights(plan.data)[has_factor]
    result[:2, has_factor] = np.log([(cells - left_out) / (rows - left_out), cells / rows])
    return result
