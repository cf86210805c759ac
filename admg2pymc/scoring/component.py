"""The WBIC of components, by closed form, kernel, draws of the parameters or PyMC."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.mcmc.run import Quantity, Run, run_groups
from admg2pymc.inference.mcmc.traces import kernel_trace
from admg2pymc.inference.mcmc.warm_up import warm_up
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import refuse_joint_beliefs
from admg2pymc.priors import Prior
from admg2pymc.scoring.drawn import drawn_scores
from admg2pymc.scoring.exact import exact_score
from admg2pymc.scoring.fitted import CellFit
from admg2pymc.scoring.results import ComponentScore
from admg2pymc.scoring.steppers import (
    ModelOf,
    is_drawn,
    models_to_step,
    step_models,
    stepped_score,
    with_shared_target,
)

WBIC = Quantity("WBIC", lambda plan: plan.beta, warm_up, False, lambda trace, _: -trace.loglik[..., 0])


def score_groups(
    groups: Sequence[Sequence[Plan]],
    prior: Prior,
    sampling: Sampling,
    models: ModelOf | None = None,
    added_to: ModelOf | None = None,
) -> list[list[ComponentScore]]:
    """Score groups of components, each group to the target for its sum.

    Those with `models` go to PyMC. Those in `added_to` have Deterministics to evaluate.
    """
    for group in groups:
        refuse_joint_beliefs(group, "a score")
    models = models_to_step(chain(*groups), prior, sampling) if models is None else models
    sampling, added_to = with_shared_target(sampling, groups, models), added_to or {}
    drawn = [p for p in dict.fromkeys(chain(*groups)) if (is_drawn(p) or p in added_to) and p not in models]
    scores = drawn_scores(drawn, sampling, added_to)
    compiled = [
        [p for p in group if not (p.has_closed_form or p in models or p in scores)] for group in groups
    ]
    scores |= {run.plan: _kernel_score(run) for runs in run_groups(compiled, WBIC, sampling) for run in runs}
    scores |= {plan: stepped_score(plan, stepped) for plan, stepped in step_models(models, sampling).items()}
    return [[scores.get(plan) or exact_score(plan, sampling) for plan in group] for group in groups]


def run_fields(run: Run) -> dict[str, Any]:
    checks = {name: getattr(run.diagnosis, name) for name in ("mcse", "rhat", "ess", "problems")}
    return checks | {
        "sampler": "compiled",
        "states": run.plan.all_states,
        "temperatures": len(run.chains.ladder),
        "_trace": kernel_trace(run),
    }


def _kernel_score(run: Run) -> ComponentScore:
    fit = CellFit(run.chains.kernel.reported, run.chains.mean_probability)
    return ComponentScore(wbic=run.diagnosis.mean, _fit=fit, **run_fields(run))
