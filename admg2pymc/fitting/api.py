"""The posterior of a graph's model."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Unpack

import pandas as pd

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.data.frames import DataOptions, check_keywords, named_columns
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError
from admg2pymc.fitting.result import Fit
from admg2pymc.fitting.sampling import fit_plans
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim, plan_graph, refuse_joint_beliefs
from admg2pymc.learning.covariates import Covariates
from admg2pymc.priors import Prior
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.seeds import RandomSeed
from admg2pymc.scoring.inputs import modelled
from admg2pymc.scoring.results import warn_if_unsettled
from admg2pymc.scoring.steppers import models_to_step


def fit(
    graph: ADMG | str | Mapping[Any, Any],
    data: pd.DataFrame | CountTable | None = None,
    *,
    prior: Prior | None = None,
    assume: Assume = None,
    covariates: Covariates = None,
    sampler: str = "auto",
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    temperatures: int | None = None,
    target_mcse: float | None = None,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **described: Unpack[DataOptions],
) -> Fit:
    """Draw from the posterior of a graph's model, untempered. The arguments not listed are those of `score`.

    Examples:
        With enough rows, the posterior of each cell settles on its share:

        >>> import pandas as pd
        >>> cells = pd.MultiIndex.from_product([[0, 1]] * 2, names=["X", "Y"]).to_frame(index=False)
        >>> trial = cells.assign(n=[80, 20, 50, 50])
        >>> fit("X -> Y", trial, counts="n", random_seed=1).cells()["probability"].round(1)[0].tolist()
        [0.4, 0.1]

    Args:
        graph: An `ADMG` or its text; or the result of `compile(..., beta=1)`, edited or not, with no data or prior.
        prior: `Canonical()` by default. Hidden causes can be read only under `LatentClass()`.
        draws: Draws kept of each chain, 1,000 by default. They are spread over a run that goes on until they pass
            the checks, or the budget is spent.
        target_mcse: The error wanted for the mean log-likelihood; 0.5 nats by default.
        **described: `counts`, `missing`, `intervened` and `weights`; see `DataOptions`.

    Warns:
        ConvergenceWarning: if a check fails, in which case `converged` is False.

    Raises:
        ValueError: if the input is malformed or a component is past a size limit.
    """
    sampling = Sampling(
        sampler, draws, tune, chains, temperatures, target_mcse, random_seed, progressbar, executor
    )
    check_keywords(described, "fit")
    with watching(max_time, progressbar):
        if isinstance(graph, Mapping):
            from admg2pymc.scoring.models import (
                as_models,
                models_with_additions,
                own_models_to_step,
                prior_of,
            )

            if any(
                given is not None for given in (data, prior, assume, covariates, *named_columns(described))
            ):
                raise InputError("compiled models already hold their data and prior; pass those to compile")
            models = as_models(graph, "fit", 1.0)
            graph, table, prior, assumptions = models._graph, models._data, prior_of(models), models._assume
            plans, stepped = list(models.plans.values()), own_models_to_step(models, sampling)
            added_to = models_with_additions(models, stepped)
            result = fit_plans(Claim(graph, assumptions), table, prior, plans, stepped, added_to, sampling)
        else:
            result = fit_graph(graph, data, prior, assume, covariates, described, sampling)
    # The checks matter here. The error of the mean log-likelihood does only to those who ask for one.
    if target_mcse is not None or not result.converged:
        warn_if_unsettled(result, sampling)
    return result


def fit_graph(
    graph: Any,
    data: pd.DataFrame | CountTable | None,
    prior: Prior | None,
    assume: Assume,
    covariates: Covariates,
    described: Mapping[str, Any],
    sampling: Sampling,
) -> Fit:
    """`fit`, for a caller that keeps the clock and gives the warnings."""
    (graph,), table, prior = modelled([as_graph(graph)], data, prior, covariates, described, "fit")
    claim = Claim(graph, as_assumptions(assume, prior))
    plans = plan_graph(graph, table, prior, claim.assume)
    if sampling.needs_pymc(prior):
        refuse_joint_beliefs(plans, "PyMC's steppers")
    return fit_plans(
        claim, table, prior, plans, models_to_step(plans, prior, sampling, beta=1.0), {}, sampling
    )
