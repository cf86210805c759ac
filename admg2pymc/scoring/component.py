"""The WBIC of components, by closed form, kernel or PyMC."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from admg2pymc.compiler.cells import reported_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Component
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.mcmc.run import Quantity, Run, run_groups
from admg2pymc.inference.mcmc.traces import exact_trace, kernel_trace
from admg2pymc.inference.mcmc.warm_up import warm_up_wbic
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import plan_components
from admg2pymc.priors import Prior
from admg2pymc.scoring.fitted import CellFit
from admg2pymc.scoring.results import ComponentScore

WBIC = Quantity("WBIC", lambda plan: plan.beta, warm_up_wbic, False, lambda trace, _: -trace.loglik[..., 0])


def score_components(
    components: Sequence[Component], table: CountTable, prior: Prior, sampling: Sampling
) -> list[ComponentScore]:
    """Score each component to the target on its own, without warnings."""
    plans = plan_components(components, table, prior)
    return [score for (score,) in score_groups([[plan] for plan in plans], prior, sampling)]


def score_groups(
    groups: Sequence[Sequence[Plan]], prior: Prior, sampling: Sampling
) -> list[list[ComponentScore]]:
    """Score groups of components, each group to the target for its sum."""
    if sampling.needs_pymc(prior):
        from admg2pymc.scoring.steppers import score_plans

        return [score_plans(group, prior, sampling) for group in groups]
    sampled = run_groups([[plan for plan in group if plan.latents] for group in groups], WBIC, sampling)
    scores = {run.plan: _kernel_score(run) for runs in sampled for run in runs}
    return [[scores.get(plan) or exact_score(plan, sampling) for plan in group] for group in groups]


def conjugate_of(plan: Plan) -> Conjugate:
    """The table of a plan without latents: of one unconfounded variable, or of constants."""
    parents = plan.tables[0].parents if plan.tables else plan.data.variables
    return Conjugate.of(plan.data, parents, plan.table_concentration or 1.0)


def exact_fields(plan: Plan, beta: float, sampling: Sampling) -> dict[str, Any]:
    trace = partial(
        exact_trace, plan, conjugate_of(plan), beta, sampling.chains, sampling.draws, sampling.seed
    )
    return {"mcse": 0.0, "sampler": "exact", "states": {}, "_trace": trace}


def run_fields(run: Run) -> dict[str, Any]:
    checks = {name: getattr(run.diagnosis, name) for name in ("mcse", "rhat", "ess", "problems")}
    return checks | {
        "sampler": "compiled",
        "states": run.plan.states,
        "temperatures": len(run.chains.ladder),
        "_trace": kernel_trace(run),
    }


def exact_score(plan: Plan, sampling: Sampling) -> ComponentScore:
    wbic = 0.0 - conjugate_of(plan).mean_loglik(plan.beta)
    return ComponentScore(wbic=wbic, _fit=_exact_fit(plan), **exact_fields(plan, plan.beta, sampling))


def _exact_fit(plan: Plan) -> CellFit:
    cells = reported_cells(plan)
    if not plan.tables:
        return CellFit(cells, np.ones(len(cells.counts)))
    (table,), prior = plan.tables, plan.table_concentration or 0.0
    rows, tempered = cells.row_index(table.parents), plan.beta * cells.counts
    return CellFit(cells, (prior + tempered) / (table.levels * prior + np.bincount(rows, tempered)[rows]))


def _kernel_score(run: Run) -> ComponentScore:
    fit = CellFit(run.chains.kernel.reported, run.chains.mean_probability)
    return ComponentScore(wbic=run.diagnosis.mean, _fit=fit, **run_fields(run))
