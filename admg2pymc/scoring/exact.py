"""The scores of components that have a closed form."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from admg2pymc.compiler.cells import reported_cells
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.mcmc.traces import exact_trace
from admg2pymc.inference.settings import Sampling
from admg2pymc.scoring.fitted import CellFit
from admg2pymc.scoring.results import ComponentScore


def exact_fields(plan: Plan, beta: float, sampling: Sampling) -> dict[str, Any]:
    trace = partial(
        exact_trace, plan, Conjugate.of_plan(plan), beta, sampling.chains, sampling.draws, sampling.seed
    )
    return {"mcse": 0.0, "sampler": "exact", "states": {}, "_trace": trace}


def exact_score(plan: Plan, sampling: Sampling) -> ComponentScore:
    wbic = 0.0 - Conjugate.of_plan(plan).mean_loglik(plan.beta)
    return ComponentScore(wbic=wbic, _fit=_exact_fit(plan), **exact_fields(plan, plan.beta, sampling))


def _exact_fit(plan: Plan) -> CellFit:
    cells = reported_cells(plan)
    if not plan.mechanisms:
        return CellFit(cells, np.ones(len(cells.counts)))
    (table,), (values,) = plan.chance_tables, plan.values(cells)
    rows, read = cells.groups(table.parents), values != NO_FACTOR
    tempered = plan.beta * cells.counts * read
    means = (table.concentration[values] + tempered) / (
        table.concentration.sum() + np.bincount(rows, tempered)[rows]
    )
    return CellFit(cells, np.where(read, means, 1.0))
