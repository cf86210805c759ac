"""Builds the PyMC model of a plan."""

from __future__ import annotations

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from admg2pymc.compiler.cells import cell_labels, reported_cells
from admg2pymc.compiler.elimination import Product, Scope
from admg2pymc.compiler.mechanisms import ChanceTable, Mechanism, ResponseFunction
from admg2pymc.compiler.plan import NO_FACTOR, Latent, Plan
from admg2pymc.data.table import CountTable
from admg2pymc.inference.likelihood import multiply_out
from admg2pymc.inference.mcmc.kernel import unflatten_tables
from admg2pymc.inference.mcmc.start import start
from admg2pymc.inference.pymc import custom
from admg2pymc.inference.pymc.names import (
    CELL,
    LOGLIK,
    POTENTIAL,
    PROBABILITY,
    Coordinates,
    name_of,
    state_coordinates,
    table_coordinates,
)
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
        weights = [_weights(latent, functions) for latent in plan.latents]
        tables, has_mechanism = [], False
        starts = unflatten_tables(plan, start(plan, stream(0, "start"))[0])
        for table, first in zip(plan.mechanisms, starts, strict=True):
            given = custom.table(functions.mechanism, plan, table) if functions.mechanism else None
            has_mechanism |= given is not None
            tables.append(_parameters(table, plan, first) if given is None else given)
        pm.Deterministic(PROBABILITY, _cell_probabilities(plan, cells, tables, weights), dims=CELL)
        observed = _cell_probabilities(plan, plan.data, tables, weights)
        loglik = pm.Deterministic(LOGLIK, pt.sum(plan.data.counts.astype(float) * pt.log(observed)))
        pm.Potential(POTENTIAL, beta * loglik)
    if has_mechanism:
        move_start_to_support(model, plan)
    is_custom = has_mechanism or functions.exogenous is not None
    model._admg2pymc_origin = Origin(
        plan, beta, is_custom, weights, tables, _terms(model), frozenset(model.named_vars)
    )
    return model


def is_standard(model: pm.Model, plan: Plan) -> bool:
    """Whether the compiled sampler, which reads only the plan, would miss nothing of the model."""
    origin = unedited_origin(model)
    return bool(
        origin and origin.plan is plan and not origin.custom and origin.names == set(model.named_vars)
    )


def unedited_origin(model: pm.Model) -> Origin | None:
    """The model's origin, if its density is still the one that was emitted."""
    origin = getattr(model, "_admg2pymc_origin", None)
    if origin is None or list(map(id, origin.terms)) != list(map(id, _terms(model))):
        return None
    return origin


def _terms(model: pm.Model) -> tuple[Any, ...]:
    transforms = [model.rvs_to_transforms[variable] for variable in model.free_RVs]
    return (*model.free_RVs, *transforms, *model.observed_RVs, *model.potentials)


def _dimensions(coordinates: Coordinates) -> list[str]:
    pm.modelcontext(None).add_coords(coordinates)
    return list(coordinates)


def _weights(latent: Latent, prior: Canonical) -> Any:
    name = name_of("theta", *latent.members)
    if latent.states == 1:
        return pt.ones(1)
    if prior.exogenous is not None:
        return custom.weights(prior.exogenous, name, latent)
    return pm.Dirichlet(name, latent.alpha.copy(), dims=_dimensions(state_coordinates(latent)))


@singledispatch
def _parameters(table: Mechanism, plan: Plan, first: np.ndarray) -> Any:
    """The mechanism's random variable. `first` is a start of positive likelihood."""
    raise NotImplementedError


@singledispatch
def _chances(table: Mechanism, tensor: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    """`Mechanism.chances` for a tensor."""
    raise NotImplementedError


@_parameters.register
def _responses(table: ResponseFunction, plan: Plan, first: np.ndarray) -> Any:
    """Uniform on the tables that keep to the assumptions."""
    values, allowed, ordered = np.arange(table.levels), table.allowed, table.responses.ordered
    uniform = (allowed / allowed.sum(axis=1, keepdims=True))[:, *[None] * len(table.latents)]
    # A Categorical starts at its likeliest value, so one rounding step carries the start through copies of the
    # model, which `initval` would not survive.
    chances = np.where(first[..., None] == values, np.nextafter(uniform, 1), uniform)
    xi = pm.Categorical(
        name_of(table.role, table.name), chances, dims=_dimensions(table_coordinates(plan, table))
    )
    if len(ordered):
        in_order = pt.all(xi[ordered[:, 0]] <= xi[ordered[:, 1]])
        pm.Potential(name_of("assumed", table.name), pt.switch(in_order, 0.0, -np.inf))
    return xi


@_chances.register
def _indicators(table: ResponseFunction, tensor: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    return pt.eq(tensor[rows], values[:, *[None] * len(table.latents)]).astype("float64")


@_parameters.register
def _dirichlet_rows(table: ChanceTable, plan: Plan, first: np.ndarray) -> Any:
    concentration = np.full(table.parameter_shape, table.concentration)
    return pm.Dirichlet(
        name_of(table.role, table.name), concentration, dims=_dimensions(table_coordinates(plan, table))
    )


@_chances.register
def _entries(table: ChanceTable, tensor: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    by_value = pt.moveaxis(tensor, -1, 1).reshape((table.rows * table.levels, *table.latent_sizes))
    return by_value[rows * table.levels + np.maximum(values, 0)]


def _contract(left: Any, right: Any, scopes: tuple[Scope, Scope], product: Product) -> Any:
    one, other = ([slice(None) if axis in scope else None for axis in product.joint] for scope in scopes)
    summed = tuple(1 + place for place, axis in enumerate(product.joint) if axis not in product.scope)
    joint = left[:, *one] * right[:, *other]
    return joint.sum(axis=summed) if summed else joint


def _cell_probabilities(plan: Plan, observations: CountTable, tables: list[Any], weights: list[Any]) -> Any:
    """Every factor has the cells on its first axis, then its latents."""
    factors, (cells, observation) = [], plan.complete(observations)
    for table, tensor, rows, values in zip(plan.mechanisms, tables, *plan.locate(cells), strict=True):
        by_cell, factor = values[:, *[None] * len(table.latents)], _chances(table, tensor, rows, values)
        factors.append(pt.switch(by_cell == NO_FACTOR, 1.0, factor) if NO_FACTOR in values else factor)
    factors += [*(weight[None] for weight in weights), pt.ones(1)]
    probability = multiply_out(factors, plan.scopes, plan.products, _contract)
    if len(observation) == len(observations.counts):
        return probability
    return pt.inc_subtensor(pt.zeros(len(observations.counts))[observation], probability)
