"""A whole graph as one PyMC model that generates rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from admg2pymc.compiler.mechanisms import Additive, Mechanism, ResponseFunction
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.order import Continuous
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.graph.admg import causal_order
from admg2pymc.inference.pymc import tensors
from admg2pymc.inference.pymc.beliefs import add_potential
from admg2pymc.inference.pymc.names import name_of, named_parameters, safe_name

UNIT = "(row)"  # no variable's safe name has a bracket


def generative_model(
    fitted: DrawnModel, plans: Sequence[Plan], rows: int | None, has_prior: bool
) -> pm.Model:
    """A variable holds positions in its levels, or its values if it is continuous.

    Without `has_prior` the parameters are flat, so that PyMC refuses to draw them from a prior that is not theirs.
    """
    structure, parameters, assumed = fitted.structure, dict[Any, Any](), dict[Any, Any]()
    dims = None if rows is None else UNIT
    with pm.Model(model=None, coords=None if rows is None else {UNIT: range(rows)}) as model:
        values = _given(fitted, rows)
        mechanisms = dict[str, tuple[Mechanism, list]]()
        for plan in plans:
            whole = replace(plan, mechanisms=tuple(_with_every_row(each) for each in plan.mechanisms))
            parameters |= _parameters(whole) if has_prior else _flat_parameters(whole, fitted)
            for each in plan.mechanisms if has_prior else ():
                assumed[each.name] = _keep_to_assumptions(each, parameters[each.name])
            for cause in plan.states:
                values[cause] = pm.Categorical(name_of("U", *cause), parameters[cause], dims=dims)
            mechanisms |= {each.name: (each, list(plan.states)) for each in whole.mechanisms}
        for stated in dict.fromkeys(belief for plan in plans for belief in plan.beliefs) if has_prior else ():
            add_potential(stated, parameters | assumed)
        for name in causal_order({name: structure.graph.parents(name) for name in structure.graph.nodes}):
            if name in mechanisms:
                mechanism, causes = mechanisms[name]
                inputs = [
                    values[key] for key in (*mechanism.parents, *(causes[k] for k in mechanism.latents))
                ]
                chances = _chances(mechanism, parameters[name], inputs, structure.levels)
                values[name] = pm.Categorical(safe_name(name), chances, dims=dims)
            elif name not in values:
                values[name] = pm.Categorical(safe_name(name), np.ones(1), dims=dims)
    return model


def _given(fitted: DrawnModel, rows: int | None) -> dict[Any, Any]:
    """Those of evenly spaced rows of the data, in the order of its table; or for one unit, of a random row."""
    if not fitted.structure.given:
        return {}
    contexts, columns = fitted.contexts, {}
    for name, labels in contexts.levels.items():
        codes = contexts.column(name).astype(int)
        columns[name] = np.array(labels)[codes] if isinstance(labels, Continuous) else codes
    if rows is None:
        row = pm.Categorical(UNIT, contexts.counts / contexts.n)
        return {
            name: pm.Deterministic(safe_name(name), pt.as_tensor(each)[row]) for name, each in columns.items()
        }
    chosen = np.searchsorted(np.cumsum(contexts.counts), (np.arange(rows) + 0.5) * contexts.n / rows)
    return {name: pm.Data(safe_name(name), each[chosen], dims=UNIT) for name, each in columns.items()}


def _with_every_row(mechanism: Mechanism) -> Mechanism:
    """A trace's tables have a row for every value of the parents, and the assumptions become a Potential."""
    if (restriction := mechanism.restriction) is None:
        return mechanism
    row_of, lowest, highest, ordered = restriction
    ranges = restriction._replace(
        row_of=np.arange(len(row_of)), lowest=lowest[row_of], highest=highest[row_of], ordered=ordered[:0]
    )
    return replace(mechanism, rows=len(row_of), restriction=ranges)


def _keep_to_assumptions(mechanism: Mechanism, tensor: Any) -> Any:
    """Gives the table with one row for those that are tied."""
    if mechanism.restriction is None:
        return tensor
    row_of, _, _, ordered = mechanism.restriction
    tied = tensor[np.unique(row_of, return_index=True)[1]]
    if len(ordered) or len(row_of) > mechanism.rows:
        holds = pt.all(pt.eq(tied[row_of], tensor)) & pt.all(tied[ordered[:, 0]] <= tied[ordered[:, 1]])
        tensors.require(name_of("assumed", mechanism.name), holds)
    return tied


def _parameters(plan: Plan) -> dict[Any, Any]:
    weights = {latent.members: tensors.default_weights(latent) for latent in plan.latents}
    return {**weights, **{each.name: tensors.default_parameters(each, plan) for each in plan.mechanisms}}


def _flat_parameters(plan: Plan, fitted: DrawnModel) -> dict[Any, Any]:
    flat = {
        name: pm.Flat(name, dims=tensors.dimensions(coordinates))
        for name, (_, coordinates) in named_parameters(plan, fitted.drawn).items()
    }
    found: dict[Any, Any] = {cause: flat[name_of("theta", *cause)] for cause in plan.states}
    for each in plan.mechanisms:
        found[each.name] = flat[name_of(each.role, each.name)]
        if isinstance(each, Additive):
            found[each.name] = pt.concatenate(
                [flat[name_of("intercept", each.name)], found[each.name].ravel()]
            )
    return found


def _chances(mechanism: Mechanism, tensor: Any, inputs: list[Any], levels: dict[str, tuple]) -> Any:
    """Of each level, from each row's values of the parents and then of the latents."""
    if isinstance(mechanism, Additive):
        columns = [
            ((value - labels.centre) / labels.spread)[..., None]
            if isinstance(labels, Continuous)
            else pt.as_tensor(each)[value]
            for value, labels, each in zip(inputs, mechanism.inputs, mechanism.predictors, strict=True)
        ]
        return tensors.regression(mechanism, tensor, pt.concatenate(columns, axis=-1))
    row = 0
    for parent, value in zip(mechanism.parents, inputs, strict=False):
        row = row * len(levels[parent]) + value
    entry = tensor[row, *inputs[len(mechanism.parents) :]]
    if isinstance(mechanism, ResponseFunction):
        return pt.eq(entry[..., None], np.arange(mechanism.levels)).astype("float64")
    return entry
