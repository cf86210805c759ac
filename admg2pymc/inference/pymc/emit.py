"""Builds the PyMC model of a plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from admg2pymc.compiler.cells import cell_labels, reported_cells
from admg2pymc.compiler.mechanisms import ResponseFunction
from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.mcmc.kernel import unflatten_tables
from admg2pymc.inference.mcmc.start import start
from admg2pymc.inference.pymc import custom
from admg2pymc.inference.pymc.beliefs import add_potential
from admg2pymc.inference.pymc.names import CELL, LOGLIK, POTENTIAL, PROBABILITY, named_parameters
from admg2pymc.inference.pymc.tensors import cell_probabilities, default_parameters, default_weights
from admg2pymc.inference.pymc.valid_start import move_start_to_support
from admg2pymc.priors import Canonical, Prior
from admg2pymc.runtime.seeds import stream


class Origin(NamedTuple):
    """What a model was emitted from, and as."""

    plan: Plan
    beta: float
    custom: bool  # whether one of the user's functions gave a part of this very model
    weights: list[Any]  # a tensor for each latent
    tables: list[Any]
    terms: tuple[Any, ...]
    names: frozenset[str]


def emit(plan: Plan, prior: Prior, beta: float | None = None) -> pm.Model:
    """The model of a plan that has at least one table, at WBIC's temperature unless `beta` is given."""
    functions = prior if isinstance(prior, Canonical) else Canonical()
    cells, beta = reported_cells(plan), plan.beta if beta is None else beta
    with pm.Model(model=None, coords={CELL: cell_labels(plan, cells, np.arange(len(cells.counts)))}) as model:
        weights, tables, has_weights, has_mechanism = [], [], False, False
        for latent in plan.latents:
            given = (
                custom.weights(functions.exogenous, latent)
                if functions.exogenous and latent.states > 1
                else None
            )
            has_weights |= given is not None
            weights.append(default_weights(latent) if given is None else given)
        for table, first in zip(plan.mechanisms, _starts(plan), strict=True):
            given = custom.table(functions.mechanism, plan, table) if functions.mechanism else None
            has_mechanism |= given is not None
            tables.append(default_parameters(table, plan, first) if given is None else given)
        keys = [*(table.name for table in plan.mechanisms), *plan.states]
        for belief in plan.beliefs:
            add_potential(belief, dict(zip(keys, tables + weights, strict=True)))
        pm.Deterministic(PROBABILITY, cell_probabilities(plan, cells, tables, weights), dims=CELL)
        observed = cell_probabilities(plan, plan.data, tables, weights)
        loglik = pm.Deterministic(LOGLIK, pt.sum(plan.data.counts.astype(float) * pt.log(observed)))
        pm.Potential(POTENTIAL, beta * loglik)
    if has_mechanism:
        move_start_to_support(model, plan)
    is_custom = has_mechanism or has_weights
    model._admg2pymc_origin = Origin(
        plan, beta, is_custom, weights, tables, _terms(model), frozenset(model.named_vars)
    )
    return model


def is_standard(model: pm.Model, plan: Plan) -> bool:
    """Whether the compiled sampler, which reads only the plan, would miss nothing of the model."""
    origin = unedited_origin(model)
    return bool(origin and origin.plan is plan and not origin.custom)


def added_deterministics(model: pm.Model) -> list[Any]:
    """Of a standard model."""
    return [each for each in model.deterministics if each.name not in model._admg2pymc_origin.names]


def evaluate_added(model: pm.Model, drawn: Mapping[Any, np.ndarray], chains: int) -> xr.Dataset:
    """The Deterministics that the user added to a standard model, at draws that another sampler made."""
    added, named = added_deterministics(model), named_parameters(model._admg2pymc_origin.plan, drawn)
    function = pytensor.function(model.free_RVs, added, mode="FAST_COMPILE", on_unused_input="ignore")
    results = [
        function(*draw) for draw in zip(*(named[each.name][0] for each in model.free_RVs), strict=True)
    ]
    variables = {}
    for each, values in zip(added, map(np.array, zip(*results, strict=True)), strict=True):
        stated = model.named_vars_to_dims.get(each.name) or [None] * each.ndim
        dims = [dim or f"{each.name}_dim_{axis}" for axis, dim in enumerate(stated)]
        coordinates = {dim: list(model.coords[dim]) for dim in dims if model.coords.get(dim) is not None}
        values = values.reshape(chains, -1, *values.shape[1:])
        variables[each.name] = xr.DataArray(values, coordinates, ("chain", "draw", *dims))
    return xr.Dataset(variables)


def unedited_origin(model: pm.Model) -> Origin | None:
    """The model's origin, if its density is still the one that was emitted."""
    origin = getattr(model, "_admg2pymc_origin", None)
    if origin is None or list(map(id, origin.terms)) != list(map(id, _terms(model))):
        return None
    return origin


def _terms(model: pm.Model) -> tuple[Any, ...]:
    transforms = [model.rvs_to_transforms[variable] for variable in model.free_RVs]
    return (*model.free_RVs, *transforms, *model.observed_RVs, *model.potentials)


def _starts(plan: Plan) -> list[Any]:
    """Only response functions can give the data no probability."""
    if not plan.is_all(ResponseFunction):
        return [None] * len(plan.mechanisms)
    return unflatten_tables(plan, start(plan, stream(0, "start"))[0])
