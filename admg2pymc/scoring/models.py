"""Compiles a graph and its data to PyMC models, and scores those once the user has had them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd
import pymc as pm

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import check_cause_keys
from admg2pymc.data.frames import tabulate
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, listed
from admg2pymc.graph.admg import ADMG, as_graph, sorted_names, split
from admg2pymc.inference.pymc.emit import emit, unedited_origin
from admg2pymc.inference.pymc.names import LOGLIK, PROBABILITY
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import plan_components
from admg2pymc.priors import Prior, as_prior
from admg2pymc.runtime.clock import watching
from admg2pymc.scoring.component import score_groups
from admg2pymc.scoring.results import ByMembers, Score
from admg2pymc.scoring.steppers import score_emitted


class Models(ByMembers[pm.Model]):
    """The PyMC model of each c-component, keyed by its members in any order. A constant component has none.

    Edit a model in place, or assign an edited copy such as `pm.do` returns, and pass the whole to `score`.
    `plans` prints each component's size.
    """

    def __init__(self, graph: ADMG, data: CountTable, prior: Prior) -> None:
        self.plans: ByMembers[Plan] = ByMembers(
            {p.members: p for p in plan_components(split(graph), data, prior)}
        )
        super().__init__({members: emit(plan, prior) for members, plan in self.plans.items() if plan.tables})
        self._graph, self._data, self._prior = graph, data, prior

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
    counts: Hashable | None = None,
    missing: str = "raise",
    prior: Prior | None = None,
) -> Models:
    """One `pm.Model` for each c-component. The arguments are those of `score`.

    A model holds the weights `theta(X,Y)`, the tables `xi(X)` (or `p(X)` under `LatentClass`), the Deterministics
    `probability` and `loglik`, and a Potential of loglik / log n. The mean of -loglik is its WBIC.
    """
    graph, prior = as_graph(graph), as_prior(prior)
    check_cause_keys(prior, split(graph))
    with watching():
        return Models(graph, tabulate(data, graph.nodes, counts, missing), prior)


def score_models(models: Mapping[Any, Any], sampling: Sampling) -> Score:
    if not isinstance(models, Models):
        raise InputError(
            "score takes a graph or the result of compile; put a model in that with models[key] = model"
        )
    plans = list(models.plans.values())
    edited = [
        members
        for members, model in models.items()
        if (origin := unedited_origin(model)) is None or origin.plan is not models.plans[members]
    ]
    if sampling.sampler != "compiled":
        parts = score_emitted(plans, [models.get(plan.members) for plan in plans], sampling)
    elif edited:
        raise InputError(
            f"the compiled sampler would not see the edits to {listed(edited)}; use sampler='pymc'"
        )
    else:
        (parts,) = score_groups([plans], models._prior, sampling)
    return Score(
        graph=models._graph,
        prior=models._prior,
        components=ByMembers(dict(zip(models.plans, parts, strict=True))),
        random_seed=sampling.seed,
        _data=models._data,
        _edited=bool(edited),
    )
