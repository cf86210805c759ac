"""ArviZ traces of the kernels' and the closed forms' draws."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from admg2pymc.compiler.cells import cell_labels, traced_cells
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.mcmc.run import Run
from admg2pymc.inference.mcmc.tempering import Trace
from admg2pymc.runtime.arviz_compat import inference_data
from admg2pymc.runtime.seeds import stream

_DRAW = ("chain", "draw")
_EXACT_DRAWS = 1000


def kernel_trace(run: Run) -> Callable[[], Any]:
    """A maker of the run's trace that holds its draws, and not its chains or executor."""
    trace = run.trace._replace(round_trips=run.round_trips)
    return partial(_kernel_trace, run.plan, trace, run.chains.ladder, run.chains.swap_rate)


def _kernel_trace(plan: Plan, trace: Trace, ladder: np.ndarray, swap_rate: np.ndarray) -> Any:
    """The identified quantities. Weights and tables are left out: their states have no fixed labels."""
    posterior = traced_posterior(plan, trace.loglik[..., 0], trace.probability, ladder[0, 0])
    stats = xr.Dataset(
        {name: (_DRAW, getattr(trace, name)) for name in ("sum_squared_weights", "round_trips")},
        coords={name: posterior[name] for name in _DRAW},
    )
    if len(ladder) > 1:
        # The rate at a rung is for swaps with the next hotter one. ArviZ wants draws in every variable.
        rungs = {"rung": np.arange(len(ladder) - 1), "beta": ("rung", ladder[:-1, 0])}
        stats = stats.assign_coords(rungs | {"swap_rate": (("chain", "rung"), swap_rate)})
    return inference_data(posterior, stats)


def exact_trace(plan: Plan, table: Conjugate, beta: float, chains: int, draws: int | None, seed: int) -> Any:
    """Independent draws, for inspection only: the score itself is exact."""
    rng, traced = stream(seed, "exact", plan.members), traced_cells(plan)
    loglik = np.empty((chains, draws or _EXACT_DRAWS))
    probability = np.empty((*loglik.shape, len(traced)))
    cells, read = np.ones(len(plan.data.counts)), (plan.values(plan.data) != NO_FACTOR).all(axis=0)
    for index in np.ndindex(loglik.shape):
        cells[read] = table.draw(beta, rng)
        loglik[index], probability[index] = plan.data.counts @ np.log(cells), cells[traced]
    return inference_data(traced_posterior(plan, loglik, probability, beta))


def traced_posterior(plan: Plan, loglik: np.ndarray, probability: np.ndarray, beta: float) -> xr.Dataset:
    return xr.Dataset(
        {"loglik": (_DRAW, loglik), "probability": ((*_DRAW, "cell"), probability)},
        coords={
            "chain": np.arange(loglik.shape[0]),
            "draw": np.arange(loglik.shape[1]),
            "cell": cell_labels(plan, plan.data, traced_cells(plan)),
        },
        attrs={"beta": float(beta)},
    )
