"""Draws every component of a graph, each by the sampler that suits it, and joins the draws."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from admg2pymc.compiler.mechanisms import Additive, Mechanism
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable
from admg2pymc.fitting.alignment import align, disagreements
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.fitting.result import ComponentFit, Fit
from admg2pymc.fitting.traces import loglik_trace
from admg2pymc.inference.answers import of_plan
from admg2pymc.inference.mcmc.parameters import DRAWS, Parameters
from admg2pymc.inference.posteriors import by_key, draw_posteriors, spaced
from admg2pymc.inference.pymc.names import LOGLIK, name_of
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim, structure_of
from admg2pymc.priors import LatentClass, Prior
from admg2pymc.scoring.drawn import added_variables, check_fields
from admg2pymc.scoring.results import ByMembers
from admg2pymc.scoring.steppers import ModelOf, step_models, stepped_fields, with_shared_target

if TYPE_CHECKING:
    from admg2pymc.inference.pymc.steppers import Stepped

_EFFECTIVE_SHARE = 0.1  # of the draws of `LatentClass` weights, which are reported


def fit_plans(
    claim: Claim,
    data: CountTable,
    prior: Prior,
    plans: Sequence[Plan],
    models: ModelOf,
    added_to: ModelOf,
    sampling: Sampling,
) -> Fit:
    """The plans that have `models` go to PyMC's steppers. Those in `added_to` have Deterministics to evaluate."""
    shared = with_shared_target(sampling, [plans], models)
    wanted: dict[str, Any] = {"effective_share": _EFFECTIVE_SHARE} if isinstance(prior, LatentClass) else {}
    drawn = {
        part.plan: part for part in draw_posteriors([p for p in plans if p not in models], shared, **wanted)
    }
    stepped = step_models(models, shared)
    drawn |= {plan: _stepped_parameters(plan, models[plan], run) for plan, run in stepped.items()}
    draws = min(sampling.draws or DRAWS, *(part.loglik.shape[1] for part in drawn.values()))

    parameters, components, loglik = dict[Any, np.ndarray](), {}, np.zeros(sampling.chains * draws)
    for plan in plans:
        part, problems = spaced(drawn[plan], draws), tuple[str, ...]()
        pooled = by_key([part])
        if isinstance(prior, LatentClass):
            align(plan, pooled, int(part.loglik.argmax()))
            problems = disagreements(plan, pooled, sampling.chains)
        if plan in stepped:
            fields = stepped_fields(plan, stepped[plan])
        else:
            tables, weights = (
                [each.reshape(*part.loglik.shape, *each.shape[1:]) for each in arrays]
                for arrays in of_plan(plan, pooled)
            )
            added = added_variables(added_to.get(plan), part._replace(tables=tables, weights=weights))
            fields = check_fields(part) | {"_trace": partial(loglik_trace, part.loglik, added)}
        fields["problems"] += problems
        components[plan.members] = ComponentFit(loglik=part.diagnosis.mean, **fields)
        parameters |= pooled
        loglik += part.loglik.ravel()
    structure = structure_of(Claim(claim.graph), data, prior, plans)
    return Fit(
        graph=claim.graph,
        prior=prior,
        assume=claim.assume,
        components=ByMembers(components),
        random_seed=sampling.seed,
        _data=data,
        _model=DrawnModel.of_plans(structure, plans, parameters, sampling.chains, len(loglik)),
        _loglik=loglik,
        _progressbar=sampling.progressbar,
    )


def _stepped_parameters(plan: Plan, model: Any, stepped: Stepped) -> Parameters:
    from admg2pymc.inference.pymc.steppers import drawn_values

    values = partial(drawn_values, model, stepped.idata)
    loglik = values(LOGLIK)

    def of_mechanism(each: Mechanism) -> np.ndarray:
        drawn = values(name_of("table", each.name), name_of(each.role, each.name))
        if not isinstance(each, Additive):
            return drawn
        intercepts = values(name_of("intercept", each.name))
        return np.dstack(
            [np.sort(intercepts) if each.cumulative else intercepts, drawn.reshape(*loglik.shape, -1)]
        )

    weights = [
        values(name_of("weights", *cause), name_of("theta", *cause))
        if states > 1
        else np.ones((*loglik.shape, 1))
        for cause, states in plan.states.items()
    ]
    return Parameters(plan, list(map(of_mechanism, plan.mechanisms)), weights, loglik, stepped.diagnosis, 1)
