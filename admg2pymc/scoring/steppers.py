"""Decides which components go to PyMC's own steppers, and scores those. PyMC is imported only if one may."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from admg2pymc.compiler.cells import reported_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.pymc.names import PROBABILITY
from admg2pymc.inference.settings import Sampling
from admg2pymc.priors import Prior
from admg2pymc.runtime.arviz_compat import dataset
from admg2pymc.runtime.clock import seconds_left, watching
from admg2pymc.scoring.fitted import CellFit
from admg2pymc.scoring.results import ComponentScore

if TYPE_CHECKING:
    from admg2pymc.inference.pymc.steppers import Stepped

ModelOf = Mapping[Plan, Any]


def models_to_step(
    plans: Iterable[Plan], prior: Prior, sampling: Sampling, beta: float | None = None
) -> ModelOf:
    """The PyMC models of the plans that the user's functions have a part in, or of all if PyMC is asked for."""
    if not sampling.needs_pymc(prior):
        return {}
    from admg2pymc.inference.pymc.emit import emit, is_standard

    models = {plan: emit(plan, prior, beta) for plan in dict.fromkeys(plans) if plan.mechanisms}
    return {
        plan: model
        for plan, model in models.items()
        if sampling.sampler == "pymc" or not is_standard(model, plan)
    }


def is_drawn(plan: Plan) -> bool:
    """Whether its score needs draws of the parameters, and not only a sweep's log-likelihoods."""
    return bool(plan.beliefs) or plan.has_regression


def with_shared_target(sampling: Sampling, groups: Sequence[Sequence[Plan]], models: ModelOf) -> Sampling:
    """Each model has an equal part of a group's squared error, and so has each other way of sampling."""
    parts = max(
        (len({plan if plan in models else is_drawn(plan) for plan in group}) for group in groups), default=1
    )
    return replace(sampling, target_mcse=sampling.target / math.sqrt(max(parts, 1)))


def step_models(models: ModelOf, sampling: Sampling) -> dict[Plan, Stepped]:
    """One after another, each with an equal part of the time that is left."""
    stepped = {}
    for done, (plan, model) in enumerate(models.items()):
        from admg2pymc.inference.pymc.steppers import settle

        with watching(max(seconds_left() / (len(models) - done), 1e-9)):
            stepped[plan] = settle(plan, model, sampling)
    return stepped


def stepped_fields(plan: Plan, stepped: Stepped) -> dict[str, Any]:
    checks = {name: getattr(stepped.diagnosis, name) for name in ("mcse", "rhat", "ess", "problems")}
    trace = partial(itemgetter(0), [stepped.idata])
    return checks | {"sampler": "pymc", "states": plan.all_states, "_trace": trace}


def stepped_score(plan: Plan, stepped: Stepped) -> ComponentScore:
    probability = dataset(stepped.idata, "posterior")[PROBABILITY].to_numpy().mean(axis=(0, 1))
    fit = CellFit(reported_cells(plan), probability)
    return ComponentScore(wbic=-stepped.diagnosis.mean, _fit=fit, **stepped_fields(plan, stepped))
