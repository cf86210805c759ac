"""Draws every component of a graph, each by the sampler that suits it, and joins the draws."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable
from admg2pymc.fitting.alignment import align, state_points
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.fitting.result import ComponentFit, Fit
from admg2pymc.fitting.traces import loglik_trace
from admg2pymc.graph.admg import ADMG, Names, cause_name
from admg2pymc.inference.mcmc.parameters import DRAWS, Parameters, draw_parameters
from admg2pymc.inference.pymc.names import LOGLIK, name_of
from admg2pymc.inference.settings import Sampling
from admg2pymc.priors import LatentClass, Prior
from admg2pymc.runtime.diagnostics import MAX_SIDE_RHAT, MIN_DRAWS, worst_rhat
from admg2pymc.scoring.results import ByMembers
from admg2pymc.scoring.steppers import ModelOf, step_models, stepped_fields, with_shared_target

if TYPE_CHECKING:
    from admg2pymc.inference.pymc.steppers import Stepped

_EFFECTIVE_SHARE = 0.1  # of the draws of `LatentClass` weights, which are reported


def fit_plans(
    graph: ADMG,
    data: CountTable,
    prior: Prior,
    assume: tuple[str, ...],
    plans: Sequence[Plan],
    models: ModelOf,
    sampling: Sampling,
) -> Fit:
    """The plans that have `models` go to PyMC's steppers."""
    shared = with_shared_target(sampling, [plans], models)
    wanted = {"effective_share": _EFFECTIVE_SHARE} if isinstance(prior, LatentClass) else {}
    drawn = {
        part.plan: part for part in draw_parameters([p for p in plans if p not in models], shared, **wanted)
    }
    stepped = step_models(models, shared)
    drawn |= {plan: _stepped_parameters(plan, models[plan], run) for plan, run in stepped.items()}
    draws = min(sampling.draws or DRAWS, *(part.loglik.shape[1] for part in drawn.values()))

    weights: dict[Names, np.ndarray] = {}
    tables, components, loglik = {}, {}, np.zeros(sampling.chains * draws)
    for plan in plans:
        pooled = _pooled(drawn[plan], draws)
        fields = stepped_fields(plan, stepped[plan]) if plan in stepped else _fields(drawn[plan])
        if isinstance(prior, LatentClass):
            align(plan, pooled.tables, pooled.weights, int(pooled.loglik.argmax()))
            fields["problems"] += _disagreements(pooled, sampling.chains)
        for table, values in zip(plan.mechanisms, pooled.tables, strict=True):
            tables[table.name] = values if table.restriction is None else values[:, table.restriction.row_of]
        weights |= dict(zip(plan.states, pooled.weights, strict=True))
        components[plan.members] = ComponentFit(loglik=pooled.diagnosis.mean, **fields)
        loglik += pooled.loglik
    return Fit(
        graph=graph,
        prior=prior,
        assume=assume,
        components=ByMembers(components),
        random_seed=sampling.seed,
        _data=data,
        _model=DrawnModel(graph, prior, data.levels, sampling.chains, len(loglik), tables, weights),
        _loglik=loglik,
        _progressbar=sampling.progressbar,
    )


def _fields(drawn: Parameters) -> dict[str, Any]:
    checks = {name: getattr(drawn.diagnosis, name) for name in ("mcse", "rhat", "ess", "problems")}
    return checks | {
        "sampler": "compiled" if drawn.temperatures else "exact",
        "states": drawn.plan.states,
        "temperatures": max(drawn.temperatures, 1),
        "_trace": partial(loglik_trace, drawn.loglik),
    }


def _stepped_parameters(plan: Plan, model: Any, stepped: Stepped) -> Parameters:
    from admg2pymc.inference.pymc.steppers import drawn_values

    values = partial(drawn_values, model, stepped.idata)
    loglik = values(LOGLIK)
    tables = [
        values(name_of("table", table.name), name_of(table.role, table.name)) for table in plan.mechanisms
    ]
    weights = [
        values(name_of("weights", *cause), name_of("theta", *cause))
        if states > 1
        else np.ones((*loglik.shape, 1))
        for cause, states in plan.states.items()
    ]
    return Parameters(plan, tables, weights, loglik, stepped.diagnosis, 1)


def _pooled(drawn: Parameters, draws: int) -> Parameters:
    """So many evenly spaced draws of each chain, with the chains one after another."""
    kept = np.arange(draws) * drawn.loglik.shape[1] // draws

    def pooled(values: np.ndarray) -> np.ndarray:
        return (values if values.shape[1] == draws else values[:, kept]).reshape(-1, *values.shape[2:])

    return drawn._replace(
        tables=list(map(pooled, drawn.tables)),
        weights=list(map(pooled, drawn.weights)),
        loglik=pooled(drawn.loglik),
    )


def _disagreements(aligned: Parameters, chains: int) -> tuple[str, ...]:
    """Chains can give the cells the same probabilities with different states."""
    plan, problems = aligned.plan, []
    for latent, (cause, shares) in enumerate(zip(plan.states, aligned.weights, strict=True)):
        points = state_points(plan, aligned.tables, aligned.weights, latent).reshape(len(shares), -1)
        series = np.hstack([shares, points]).reshape(chains, len(shares) // chains, -1)
        if series.shape[1] >= MIN_DRAWS and (rhat := worst_rhat(series)) > MAX_SIDE_RHAT:
            problems.append(f"the chains disagree on the states of {cause_name(cause)} (R-hat {rhat:.2f})")
    return tuple(problems)
