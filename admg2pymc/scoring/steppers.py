"""The WBIC of PyMC models, by PyMC's own steppers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
import pymc as pm

from admg2pymc.compiler.cells import reported_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import InputError, listed
from admg2pymc.inference.pymc.emit import emit
from admg2pymc.inference.pymc.names import LOGLIK, PROBABILITY, name_of
from admg2pymc.inference.pymc.steppers import sample
from admg2pymc.inference.pymc.valid_start import valid_starts
from admg2pymc.inference.settings import Sampling
from admg2pymc.priors import Prior
from admg2pymc.runtime.arviz_compat import dataset
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.diagnostics import diagnose
from admg2pymc.runtime.seeds import stream
from admg2pymc.scoring.exact import exact_score
from admg2pymc.scoring.fitted import CellFit
from admg2pymc.scoring.results import ComponentScore

MAX_DRAWS = 10_000  # per chain, when sampling toward a target
_FIRST_DRAWS = 1000
_TUNE = 500
_SMALLEST_CONCENTRATION = 0.02
_MAX_DIVERGENT_SHARE = 0.02


def score_plans(plans: Sequence[Plan], prior: Prior, sampling: Sampling) -> list[ComponentScore]:
    return score_emitted(plans, [emit(plan, prior) if plan.tables else None for plan in plans], sampling)


def score_emitted(
    plans: Sequence[Plan], models: list[pm.Model | None], sampling: Sampling
) -> list[ComponentScore]:
    if (sampling.temperatures or 1) > 1:
        raise InputError("PyMC's steppers have no tempering ladder, so temperatures must be 1 or None")
    each = replace(sampling, target_mcse=sampling.target / math.sqrt(len(plans)))
    pairs = zip(plans, models, strict=True)
    return [
        exact_score(plan, sampling) if model is None else _score(plan, model, each) for plan, model in pairs
    ]


def _score(plan: Plan, model: pm.Model, sampling: Sampling) -> ComponentScore:
    """Run again for longer, until the target is met or the draws are spent."""
    if not model.free_RVs:
        raise InputError(f"the model of {listed(plan.members)} has no random variable left to sample")
    rng = stream(sampling.seed, "pymc", plan.members)
    starts = list(islice(valid_starts(model, plan, rng), 1, 1 + sampling.chains))
    draws, tune = sampling.draws or _FIRST_DRAWS, _TUNE if sampling.tune is None else sampling.tune
    while True:
        idata = sample(model, starts, draws, tune, rng, partial(tick, f"PyMC: {', '.join(plan.members)}"))
        result = _judge(plan, idata, sampling.target)
        done = result.converged and result.mcse <= sampling.target
        if done or sampling.draws or draws == MAX_DRAWS or _beyond_steppers(plan):
            return result
        growth = max(4 if result.problems else 2, 1.3 * (result.mcse / sampling.target) ** 2)
        draws = math.ceil(min(MAX_DRAWS, draws * growth))


def _beyond_steppers(plan: Plan) -> list[str]:
    """Faults that no diagnostic would show and no longer run would mend."""
    problems = []
    if plan.few_states:
        problems.append("with fewer states than the default, PyMC's steppers cannot reach all tables")
    if any(latent.concentration < _SMALLEST_CONCENTRATION for latent in plan.latents):
        problems.append(f"weights underflow under NUTS at a concentration below {_SMALLEST_CONCENTRATION}")
    return problems


def _judge(plan: Plan, idata: Any, target: float) -> ComponentScore:
    posterior, stats = dataset(idata, "posterior"), dataset(idata, "sample_stats")
    probability = posterior[PROBABILITY].to_numpy()
    names = [name for latent in plan.latents if (name := name_of("theta", *latent.members)) in posterior]
    squares = (
        np.sum([(posterior[name].to_numpy() ** 2).sum(axis=-1) for name in names], axis=0) if names else None
    )
    diagnosis = diagnose(-posterior[LOGLIK].to_numpy(), probability, squares, None, target)
    problems = [*diagnosis.problems, *_beyond_steppers(plan)]
    if "diverging" in stats and (share := float(stats["diverging"].mean())) > _MAX_DIVERGENT_SHARE:
        problems.append(f"{share:.0%} of NUTS's steps diverged")
    return ComponentScore(
        wbic=diagnosis.mean,
        mcse=diagnosis.mcse,
        sampler="pymc",
        states=plan.states,
        rhat=diagnosis.rhat,
        ess=diagnosis.ess,
        problems=tuple(problems),
        _trace=partial(itemgetter(0), [idata]),
        _fit=CellFit(reported_cells(plan), probability.mean(axis=(0, 1))),
    )
