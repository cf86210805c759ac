"""The results of components that are sampled with their parameters: those with regressions or beliefs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from admg2pymc.compiler.cells import reported_cells, traced_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.inference.answers import of_plan
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.inference.mcmc.parameters import DRAWS, Parameters
from admg2pymc.inference.mcmc.traces import traced_posterior
from admg2pymc.inference.posteriors import by_key, draw_posteriors, sampler_of, spaced
from admg2pymc.inference.settings import Sampling
from admg2pymc.runtime.arviz_compat import inference_data
from admg2pymc.runtime.clock import seconds_left
from admg2pymc.scoring.fitted import CellFit
from admg2pymc.scoring.results import ComponentScore
from admg2pymc.scoring.steppers import ModelOf

_FITTED_DRAWS = 100  # of a chain
_MOST_DRAWS = 20 * DRAWS


def drawn_scores(plans: Sequence[Plan], sampling: Sampling, added_to: ModelOf) -> dict[Plan, ComponentScore]:
    scores, target = {}, sampling.target / math.sqrt(len(plans) or 1)
    for drawn in draw_posteriors(plans, sampling, tempered=True):
        plan, found = drawn.plan, drawn.diagnosis
        # A regression's own run meets the target, but weighing draws by a belief adds to their error.
        if plan.beliefs and found.mcse > target and not (sampling.draws or found.problems):
            draws = math.ceil(min(_MOST_DRAWS, 1.5 * DRAWS * (found.mcse / target) ** 2))
            with suppress(SizeError):
                (longer,) = draw_posteriors([plan], replace(sampling, draws=draws), tempered=True)
                drawn = drawn if longer.diagnosis.problems else longer
        if plan.has_closed_form and not plan.beliefs:  # drawn only for what was added to its model
            exact = found._replace(mean=Conjugate.of_plan(plan).mean_loglik(plan.beta))
            drawn = drawn._replace(diagnosis=exact)
        cells, few = (
            reported_cells(plan),
            min(_FITTED_DRAWS if seconds_left() > 0 else 1, drawn.loglik.shape[1]),
        )
        fit = CellFit(cells, _probabilities(spaced(drawn, few), cells).mean(axis=0))
        fields = drawn_fields(drawn, plan.beta, added_to.get(plan))
        scores[plan] = ComponentScore(wbic=-drawn.diagnosis.mean, _fit=fit, **fields)
    return scores


def check_fields(drawn: Parameters) -> dict[str, Any]:
    checks = {name: getattr(drawn.diagnosis, name) for name in ("mcse", "rhat", "ess", "problems")}
    return checks | {
        "sampler": sampler_of(drawn),
        "states": drawn.plan.all_states,
        "temperatures": max(drawn.temperatures, 1),
    }


def drawn_fields(drawn: Parameters, beta: float, model: Any = None) -> dict[str, Any]:
    return check_fields(drawn) | {"_trace": partial(_trace, drawn, beta, added_variables(model, drawn))}


def added_variables(model: Any, drawn: Parameters) -> Any:
    """The draws of the Deterministics that were added to a component's model, if it has one."""
    if model is None:
        return {}
    from admg2pymc.inference.pymc.emit import evaluate_added

    return evaluate_added(model, by_key([drawn]), len(drawn.loglik))


def _trace(drawn: Parameters, beta: float, added: Any) -> Any:
    plan = drawn.plan
    probability = _probabilities(drawn, plan.data.select(traced_cells(plan))).reshape(*drawn.loglik.shape, -1)
    return inference_data(traced_posterior(plan, drawn.loglik, probability, beta).assign(added))


def _probabilities(drawn: Parameters, cells: CountTable) -> np.ndarray:
    return cell_probabilities(drawn.plan, cells, *of_plan(drawn.plan, by_key([drawn])))
