"""Builds the PyMC model of a plan."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from admg2pymc.compiler.cells import cell_labels, plain_label, reported_cells
from admg2pymc.compiler.elimination import Scope
from admg2pymc.compiler.plan import Latent, Plan, Table
from admg2pymc.data.table import CountTable
from admg2pymc.inference.mcmc.start import start, unflatten_tables
from admg2pymc.inference.pymc import custom
from admg2pymc.inference.pymc.names import CELL, LOGLIK, POTENTIAL, PROBABILITY, name_of
from admg2pymc.inference.pymc.valid_start import move_start_to_support
from admg2pymc.priors import Canonical, Prior, is_custom
from admg2pymc.runtime.seeds import stream

_MAX_LABELLED_ROWS = 10_000


class Origin(NamedTuple):
    """What a model was emitted from, and as."""

    plan: Plan
    custom: bool
    weights: list[Any]  # a tensor for each latent
    tables: list[Any]
    terms: tuple[Any, ...]


def emit(plan: Plan, prior: Prior) -> pm.Model:
    """The model of a plan that has at least one table."""
    functions = prior if isinstance(prior, Canonical) else Canonical()
    cells = reported_cells(plan)
    with pm.Model(model=None, coords={CELL: cell_labels(plan, cells, np.arange(len(cells.counts)))}) as model:
        weights = [_weights(latent, functions) for latent in plan.latents]
        if plan.deterministic:
            starts = unflatten_tables(plan, start(plan, stream(0, "start"))[0])
            tables = [
                _values(plan, table, first, functions)
                for table, first in zip(plan.tables, starts, strict=True)
            ]
        else:
            tables = [_probabilities(plan, table) for table in plan.tables]
        pm.Deterministic(PROBABILITY, _cell_probabilities(plan, cells, tables, weights), dims=CELL)
        observed = _cell_probabilities(plan, plan.data, tables, weights)
        loglik = pm.Deterministic(LOGLIK, pt.sum(plan.data.counts.astype(float) * pt.log(observed)))
        pm.Potential(POTENTIAL, plan.beta * loglik)
    if functions.mechanism is not None:
        move_start_to_support(model, plan)
    model._admg2pymc_origin = Origin(plan, is_custom(prior), weights, tables, _terms(model))
    return model


def unedited_origin(model: pm.Model) -> Origin | None:
    """The model's origin, if its density is still the one that was emitted."""
    origin = getattr(model, "_admg2pymc_origin", None)
    if origin is None or list(map(id, origin.terms)) != list(map(id, _terms(model))):
        return None
    return origin


def _terms(model: pm.Model) -> tuple[Any, ...]:
    transforms = [model.rvs_to_transforms[variable] for variable in model.free_RVs]
    return (*model.free_RVs, *transforms, *model.observed_RVs, *model.potentials)


def _dimension(name: str, labels: Sequence[Hashable]) -> str:
    pm.modelcontext(None).add_coord(name, labels)
    return name


def _state_dimension(latent: Latent) -> str:
    return _dimension(name_of("state", *latent.members), range(latent.states))


def _table_dimensions(plan: Plan, table: Table) -> list[str]:
    rows: Sequence[Hashable] = range(table.rows)
    if table.parents and table.rows <= _MAX_LABELLED_ROWS:
        settings = [[f"{parent}={label}" for label in plan.levels[parent]] for parent in table.parents]
        rows = [plain_label(", ".join(row)) for row in itertools.product(*settings)]
    return [
        _dimension(name_of("row", table.name), rows),
        *(_state_dimension(plan.latents[k]) for k in table.latents),
    ]


def _weights(latent: Latent, prior: Canonical) -> Any:
    name = name_of("theta", *latent.members)
    if latent.states == 1:
        return pt.ones(1)
    if prior.exogenous is not None:
        return custom.weights(prior.exogenous, name, latent)
    return pm.Dirichlet(name, np.full(latent.states, latent.concentration), dims=_state_dimension(latent))


def _values(plan: Plan, table: Table, first: np.ndarray, prior: Canonical) -> Any:
    if prior.mechanism is not None and (own := custom.table(prior.mechanism, plan, table)) is not None:
        return own
    # A Categorical starts at its likeliest value, so one rounding step carries the start through copies of the
    # model, which `initval` would not survive.
    uniform = 1 / table.levels
    chances = np.where(first[..., None] == np.arange(table.levels), np.nextafter(uniform, 1), uniform)
    return pm.Categorical(name_of("xi", table.name), chances, dims=_table_dimensions(plan, table))


def _probabilities(plan: Plan, table: Table) -> Any:
    levels = _dimension(name_of("level", table.name), list(map(plain_label, plan.levels[table.name])))
    concentration = np.full(plan.table_shape(table), table.concentration)
    return pm.Dirichlet(
        name_of("p", table.name), concentration, dims=[*_table_dimensions(plan, table), levels]
    )


def _cell_probabilities(plan: Plan, cells: CountTable, tables: list[Any], weights: list[Any]) -> Any:
    """Every factor has the cells on its first axis, then its latents."""
    factors = []
    for table, tensor, rows, values in zip(plan.tables, tables, *plan.locate(cells), strict=True):
        if plan.deterministic:
            factors.append(
                pt.eq(tensor[rows], values.reshape(-1, *[1] * len(table.latents))).astype("float64")
            )
        else:
            by_value = pt.moveaxis(tensor, -1, 1).reshape((table.rows * table.levels, *table.latent_sizes))
            factors.append(by_value[rows * table.levels + values])
    factors += [*(weight[None] for weight in weights), pt.ones(1)]
    scopes = plan.scopes

    def spread(factor: int, joint: Scope) -> Any:
        axes = [1 + scopes[factor].index(latent) if latent in scopes[factor] else "x" for latent in joint]
        return factors[factor].dimshuffle(0, *axes)

    for product in plan.products:
        summed = [1 + axis for axis, latent in enumerate(product.joint) if latent not in product.scope]
        joint = spread(product.left, product.joint) * spread(product.right, product.joint)
        factors.append(joint.sum(axis=summed) if summed else joint)
        scopes.append(product.scope)
    return factors[-1]
