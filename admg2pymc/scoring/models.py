"""Compiles a graph and its data to PyMC models, and scores those once the user has had them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import pandas as pd
import pymc as pm

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.frames import DataOptions
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, listed, positive
from admg2pymc.graph.admg import ADMG, Names, as_graph, sorted_names
from admg2pymc.inference.pymc.emit import added_deterministics, emit, is_standard, unedited_origin
from admg2pymc.inference.pymc.names import LOGLIK, PROBABILITY
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import plan_graph, refuse_joint_beliefs
from admg2pymc.learning.covariates import Covariates
from admg2pymc.priors import Prior, as_edited
from admg2pymc.runtime.clock import watching
from admg2pymc.scoring.component import score_groups
from admg2pymc.scoring.inputs import modelled
from admg2pymc.scoring.results import ByMembers, Score
from admg2pymc.scoring.steppers import ModelOf


class Models(ByMembers[pm.Model]):
    """The PyMC model of each c-component, keyed by its members in any order. A constant component has none.

    Edit a model in place, or assign an edited copy such as `pm.do` returns, and pass the whole to `score` or
    `fit`. `plans` prints each component's size.
    """

    def __init__(
        self,
        graph: ADMG,
        data: CountTable,
        prior: Prior,
        assume: tuple[str, ...] = (),
        beta: float | None = None,
    ) -> None:
        self.plans: ByMembers[Plan] = ByMembers(
            {p.members: p for p in plan_graph(graph, data, prior, assume)}
        )
        refuse_joint_beliefs(list(self.plans.values()), "compile")
        super().__init__(
            {key: emit(plan, prior, beta) for key, plan in self.plans.items() if plan.mechanisms}
        )
        self._graph, self._data, self._prior, self._assume, self._beta = graph, data, prior, assume, beta

    def __setitem__(self, members: Any, model: pm.Model) -> None:
        self[members]  # raises for an unknown component
        if not isinstance(model, pm.Model) or not {LOGLIK, PROBABILITY} <= set(model.named_vars):
            raise InputError(f"the model for {members!r} must be an edited copy of the compiled one")
        self._items[sorted_names(members)] = model

    def __repr__(self) -> str:
        return repr(self.plans)


def compile(
    graph: ADMG | str,
    data: pd.DataFrame | CountTable,
    *,
    prior: Prior | None = None,
    assume: Assume = None,
    covariates: Covariates = None,
    beta: float | None = None,
    **described: Unpack[DataOptions],
) -> Models:
    """One `pm.Model` for each c-component. The arguments are those of `score`.

    A model holds the weights `theta(X,Y)`, the tables `xi(X)` (under `LatentClass`, `p(X)`, or `intercept(X)` and
    `beta(X)`), the Deterministics `probability` and `loglik`, and Potentials of beta x loglik and of each belief.

    Examples:
        Variables that share a hidden cause share a model:

        >>> import pandas as pd
        >>> cells = pd.MultiIndex.from_product([[0, 1]] * 2, names=["X", "Y"]).to_frame(index=False)
        >>> trial = cells.assign(n=[80, 20, 50, 50])
        >>> models = compile("X -> Y; X <-> Y", trial, counts="n")
        >>> [variable.name for variable in models["X", "Y"].free_RVs]
        ['theta(X,Y)', 'xi(X)', 'xi(Y)']

    Args:
        beta: The inverse temperature. By default it is 1 / log n, at which the mean of -loglik is the WBIC, for
            `score`. At 1 a model is the posterior itself, for `fit`.
        **described: `counts`, `missing`, `intervened` and `weights`; see `DataOptions`.
    """
    beta = None if beta is None else positive("beta", beta)
    with watching():
        (graph,), table, prior = modelled([as_graph(graph)], data, prior, covariates, described, "compile")
        return Models(graph, table, prior, as_assumptions(assume, prior), beta)


def as_models(models: Mapping[Any, Any], caller: str, beta: float | None) -> Models:
    """The result of `compile`, if it is at the temperature that the caller needs."""
    if not isinstance(models, Models):
        raise InputError(
            f"{caller} takes a graph or the result of compile; put a model in that with models[key] = model"
        )
    if models._beta != beta:
        needed = (
            "at WBIC's temperature; leave beta unset" if beta is None else "that are not tempered; set beta=1"
        )
        raise InputError(f"{caller} needs models {needed} in compile")
    return models


def edited_components(models: Models) -> list[Names]:
    origins = {members: unedited_origin(model) for members, model in models.items()}
    return [key for key, origin in origins.items() if origin is None or origin.plan is not models.plans[key]]


def own_models_to_step(models: Models, sampling: Sampling) -> ModelOf:
    """Those that are edited or have a custom prior, or all if PyMC is asked for."""
    if sampling.sampler == "compiled":
        if edited := edited_components(models):
            raise InputError(
                f"the compiled sampler would not see the edits to {listed(edited)}; use sampler='pymc'"
            )
        sampling.needs_pymc(models._prior)  # refuses functions
        return {}
    return {
        models.plans[members]: model
        for members, model in models.items()
        if sampling.sampler == "pymc" or not is_standard(model, models.plans[members])
    }


def models_with_additions(models: Models, stepped: ModelOf) -> ModelOf:
    """Those to which only Deterministics were added, and which keep their own sampler."""
    plans = {models.plans[members]: model for members, model in models.items()}
    return {
        plan: model for plan, model in plans.items() if plan not in stepped and added_deterministics(model)
    }


def prior_of(models: Models) -> Prior:
    return as_edited(models._prior) if edited_components(models) else models._prior


def score_models(given: Mapping[Any, Any], sampling: Sampling) -> Score:
    models = as_models(given, "score", None)
    stepped = own_models_to_step(models, sampling)
    (parts,) = score_groups(
        [list(models.plans.values())],
        models._prior,
        sampling,
        stepped,
        models_with_additions(models, stepped),
    )
    return Score(
        graph=models._graph,
        prior=prior_of(models),
        assume=models._assume,
        components=ByMembers(dict(zip(models.plans, parts, strict=True))),
        random_seed=sampling.seed,
        _data=models._data,
    )
