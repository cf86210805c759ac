"""The compiled sampler as a PyMC step method."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from scipy.special import log_softmax

from admg2pymc.compiler.mechanisms import ChanceTable, ResponseFunction
from admg2pymc.errors import InputError
from admg2pymc.inference.mcmc.kernel import build_kernel, unflatten_tables
from admg2pymc.inference.mcmc.start import flatten
from admg2pymc.inference.mcmc.tempering import Replicas
from admg2pymc.inference.pymc.emit import unedited_origin

Point = dict[str, np.ndarray]

_STEP_SECONDS = 1e-4  # about what PyMC spends on recording a draw


class TableGibbs(BlockedStep):
    """Updates all the weights and tables of a compiled model: `pm.sample(step=TableGibbs())`.

    It runs plain chains. `score` adds tempering, and checks for modes that R-hat misses.

    Raises:
        ValueError: if the model has been edited or has a custom prior, which the kernel would not see.
    """

    name = "table_gibbs"
    stats_dtypes_shapes: Any = {"sum_squared_weights": (np.float64, [])}  # noqa: RUF012  # as PyMC declares it

    def __init__(
        self, vars: Any = None, *, model: pm.Model | None = None, rng: Any = None, blocked: bool = True
    ):
        model = pm.modelcontext(model)
        origin = unedited_origin(model)
        if origin is None or origin.custom:
            raise InputError(
                "TableGibbs samples only a model from compile that is not edited and has no exogenous or mechanism "
                "function; use PyMC's own steppers for this one"
            )
        if origin.plan.beliefs or origin.plan.has_regression:
            raise InputError(
                "TableGibbs reads neither beliefs nor regressions; use PyMC's own steppers, or fit"
            )
        self.vars = model.value_vars
        if vars is not None and set(get_value_vars_from_user_vars(vars, model)) != set(self.vars):
            raise InputError("TableGibbs updates all of a model's variables together")
        self.rng = get_random_generator(rng)
        self._kernel, self._beta = build_kernel(origin.plan), origin.beta
        self._tables = [model.rvs_to_values[table].name for table in origin.tables]
        self._weights = [
            getattr(model.rvs_to_values.get(weights), "name", None) for weights in origin.weights
        ]

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        kernel, plan = self._kernel, self._kernel.plan
        replicas = self._replica_at(point)
        sweeps = math.ceil(_STEP_SECONDS / kernel.sweep_seconds)
        trace, _ = kernel.scan(replicas, np.array([[[self._beta, np.inf]]]), 1, self.rng, sweeps)
        if not np.isfinite(trace.loglik).all():
            raise InputError("TableGibbs cannot start where the likelihood is zero; leave initvals unset")

        moved = dict(point)
        for name, table in zip(self._tables, unflatten_tables(plan, replicas.tables[0]), strict=True):
            moved[name] = (
                _unconstrained(table) if plan.is_all(ChanceTable) else table.astype(point[name].dtype)
            )
        for latent, logs in zip(
            self._weights, np.split(replicas.log_weights[0], np.cumsum(plan.sizes)), strict=False
        ):
            if latent is not None:
                moved[latent] = _unconstrained(logs)
        return moved, [{"sum_squared_weights": trace.sum_squared_weights[0]}]

    def _replica_at(self, point: Point) -> Replicas:
        """A point of the model, in the kernel's form."""
        if self._kernel.plan.is_all(ResponseFunction):
            tables = flatten([point[name] for name in self._tables]).astype(np.uint16)
        else:
            tables = flatten([_logs(point[name]) for name in self._tables])
        weights = [np.zeros(1) if name is None else _logs(point[name]) for name in self._weights]
        return Replicas.of(tables[None], flatten([np.empty(0), *weights])[None])


# PyMC's simplex transform and its inverse, kept in logs because weights can underflow.
def _unconstrained(logs: np.ndarray) -> np.ndarray:
    return (logs - logs.mean(axis=-1, keepdims=True))[..., :-1]


def _logs(values: np.ndarray) -> np.ndarray:
    return log_softmax(np.concatenate([values, -values.sum(axis=-1, keepdims=True)], axis=-1), axis=-1)
