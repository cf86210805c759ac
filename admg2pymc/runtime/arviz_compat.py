"""The differences between ArviZ 0.23 and ArviZ 1. ArviZ is slow to import, so it loads on first use."""

from __future__ import annotations

import math
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


@cache
def _is_legacy() -> bool:
    return version("arviz").startswith("0.")


def _legacy() -> ModuleType:
    return import_module("arviz")


def _statistics() -> Any:
    return _legacy() if _is_legacy() else import_module("arviz_stats.base").array_stats


def rhat(draws: np.ndarray) -> float:
    """Rank-normalised split R-hat of an array of (chains, draws)."""
    return float(_statistics().rhat(draws))


def ess(draws: np.ndarray) -> float:
    """The effective sample size for the mean."""
    return float(_statistics().ess(draws, method="mean"))


def smoothed_log_weights(loglik: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """From (observations, draws), the normalised PSIS weights that leave each out, and their Pareto k."""
    return _statistics().psislw(-loglik if _is_legacy() else loglik, efficiency)


def loo_result(
    elpd: float,
    squares: float,
    p: float,
    rows: int,
    pointwise: dict[str, xr.DataArray],
    **shared: float | str,
) -> Any:
    """What `az.loo` returns. `pointwise` is empty, or has `elpd_i` and `pareto_k`.

    `squares` is the sum of the rows' squared deviations, which the two lines turn into an error differently.
    """
    se = math.sqrt(squares if _is_legacy() else squares * rows / (rows - 1))
    shared["n_data_points"] = rows
    if not _is_legacy():
        utils = import_module("arviz_stats.utils")
        # From arviz-stats 1.3.3 on, each kind of estimate has its own class.
        result = getattr(utils, "ELPDDataLOO", None) or partial(utils.ELPDData, kind="loo")
        return result(elpd=elpd, se=se, p=p, **pointwise, **shared)
    named = {"loo_i" if name == "elpd_i" else name: values for name, values in pointwise.items()}
    fields = {"elpd_loo": elpd, "se": se, "p_loo": p} | shared | named
    return _legacy().ELPDData(data=list(fields.values()), index=list(fields))


def inference_data(
    posterior: xr.Dataset, sample_stats: xr.Dataset | None = None, **others: xr.Dataset
) -> Any:
    """What `pm.sample` returns: an InferenceData on one line and a DataTree on the other."""
    groups = (
        {"posterior": posterior} | ({} if sample_stats is None else {"sample_stats": sample_stats}) | others
    )
    return (
        _legacy().InferenceData(**groups)
        if _is_legacy()
        else import_module("xarray").DataTree.from_dict(groups)
    )


def dataset(idata: Any, group: str) -> xr.Dataset:
    """One group of a trace, as a plain Dataset."""
    return idata[group] if _is_legacy() else idata[group].to_dataset()
