"""Mechanisms and their products as tensors: PyMC's translation of the reference likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from admg2pymc.compiler.additive import COEFFICIENT_SCALE, INTERCEPT_SCALE
from admg2pymc.compiler.elimination import Product, Scope
from admg2pymc.compiler.mechanisms import Additive, ChanceTable, Mechanism, ResponseFunction
from admg2pymc.compiler.plan import NO_FACTOR, Latent, Plan
from admg2pymc.data.table import CountTable
from admg2pymc.inference.likelihood import multiply_out
from admg2pymc.inference.pymc.names import (
    Coordinates,
    coordinates_by_role,
    name_of,
    state_coordinates,
    table_coordinates,
)

_APART = 1e-9  # between the prior means of intercepts, since at PyMC's default start they would tie


def dimensions(coordinates: Coordinates) -> list[str]:
    pm.modelcontext(None).add_coords(coordinates)
    return list(coordinates)


def default_weights(latent: Latent) -> Any:
    if latent.states == 1:
        return pt.ones(1)
    name = name_of("theta", *latent.members)
    return pm.Dirichlet(name, latent.alpha.copy(), dims=dimensions(state_coordinates(latent)))


@singledispatch
def default_parameters(table: Mechanism, plan: Plan, first: np.ndarray | None = None) -> Any:
    """The mechanism's parameters, under its prior. `first` is a start of positive likelihood."""
    raise NotImplementedError


@default_parameters.register
def _responses(table: ResponseFunction, plan: Plan, first: np.ndarray | None = None) -> Any:
    """Uniform on the tables that keep to the assumptions."""
    values, allowed, ordered = np.arange(table.levels), table.allowed, table.responses.ordered
    uniform = (allowed / allowed.sum(axis=1, keepdims=True))[:, *[None] * len(table.latents)]
    # A Categorical starts at its likeliest value, so one rounding step carries the start through copies of the
    # model, which `initval` would not survive.
    is_first = np.zeros(table.shape, bool)[..., None] if first is None else first[..., None] == values
    chances = np.where(is_first, np.nextafter(uniform, 1), uniform)
    xi = pm.Categorical(
        name_of(table.role, table.name), chances, dims=dimensions(table_coordinates(plan, table))
    )
    if len(ordered):
        require(name_of("assumed", table.name), xi[ordered[:, 0]] <= xi[ordered[:, 1]])
    return xi


def require(name: str, conditions: Any) -> None:
    pm.Potential(name, pt.switch(pt.all(conditions), 0.0, -np.inf))


@default_parameters.register
def _dirichlet_rows(table: ChanceTable, plan: Plan, first: np.ndarray | None = None) -> Any:
    concentration = np.full(table.parameter_shape, table.concentration)
    return pm.Dirichlet(
        name_of(table.role, table.name), concentration, dims=dimensions(table_coordinates(plan, table))
    )


@default_parameters.register
def _coefficients(table: Additive, plan: Plan, first: np.ndarray | None = None) -> Any:
    dims = {role: dimensions(each) for role, each in coordinates_by_role(plan, table).items()}
    means = _APART * table.cumulative * np.arange(table.levels - 1)
    intercepts = pm.Normal(name_of("intercept", table.name), means, INTERCEPT_SCALE, dims=dims["intercept"])
    coefficients = pm.Normal(name_of(table.role, table.name), 0, COEFFICIENT_SCALE, dims=dims[table.role])
    return pt.concatenate([intercepts, coefficients.ravel()])


def table_of(mechanism: Mechanism, tensor: Any, rows: Any) -> Any:
    """`Mechanism.table` for a tensor."""
    if isinstance(mechanism, Additive):
        return regression(mechanism, tensor, mechanism.design(rows))
    if isinstance(mechanism, ChanceTable):
        return tensor[rows]
    return pt.eq(tensor[rows][..., None], np.arange(mechanism.levels)).astype("float64")


def regression(mechanism: Additive, tensor: Any, design: Any) -> Any:
    """`additive_chances`, from a design whose last axis has the terms."""
    intercepts, coefficients = tensor[: mechanism.levels - 1], tensor[mechanism.levels - 1 :]
    linear = pt.dot(design, coefficients.reshape(mechanism.coefficient_shape))
    zero = pt.zeros_like(linear[..., :1])
    if mechanism.cumulative:
        below = pt.sigmoid(pt.sort(intercepts) - linear[..., 0, None])
        return pt.diff(pt.concatenate([zero, below, zero + 1], axis=-1), axis=-1)
    return pt.special.softmax(pt.concatenate([zero, intercepts + linear], axis=-1), axis=-1)


def chances_of(mechanism: Mechanism, tensor: Any, rows: np.ndarray, values: np.ndarray) -> Any:
    """`Mechanism.chances` for a tensor, with 1 where a cell has no factor."""
    by_cell = values[:, *[None] * len(mechanism.latents)]
    if isinstance(mechanism, ResponseFunction):
        factor = pt.eq(tensor[rows], by_cell).astype("float64")
    else:
        if isinstance(mechanism, Additive):
            distinct, rows = np.unique(rows, axis=0, return_inverse=True)
            tensor = table_of(mechanism, tensor, distinct)
        by_value = pt.moveaxis(tensor, -1, 1).reshape((-1, *mechanism.latent_sizes))
        factor = by_value[rows * mechanism.levels + np.maximum(values, 0)]
    return pt.switch(by_cell == NO_FACTOR, 1.0, factor) if NO_FACTOR in values else factor


def summed_product(plan: Plan, factors: Sequence[Any], weights: Sequence[Any]) -> Any:
    """Every factor has the cells on its first axis, then its latents."""
    every = [*factors, *(weight[None] for weight in weights), pt.ones(1)]
    return multiply_out(every, plan.scopes, plan.products, _contract)


def cell_probabilities(
    plan: Plan, observations: CountTable, tables: Sequence[Any], weights: Sequence[Any]
) -> Any:
    cells, observation = plan.complete(observations)
    reads = zip(plan.mechanisms, tables, plan.values(cells), strict=True)
    factors = [chances_of(each, tensor, each.row_of(cells), values) for each, tensor, values in reads]
    probability = summed_product(plan, factors, weights)
    if len(observation) == len(observations.counts):
        return probability
    return pt.inc_subtensor(pt.zeros(len(observations.counts))[observation], probability)


def _contract(left: Any, right: Any, scopes: tuple[Scope, Scope], product: Product) -> Any:
    one, other = ([slice(None) if axis in scope else None for axis in product.joint] for scope in scopes)
    summed = tuple(1 + place for place, axis in enumerate(product.joint) if axis not in product.scope)
    joint = left[:, *one] * right[:, *other]
    return joint.sum(axis=summed) if summed else joint
