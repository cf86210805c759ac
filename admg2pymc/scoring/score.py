"""The WBIC of a graph."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Unpack

import pandas as pd

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.data.frames import DataOptions, check_keywords, named_columns
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim, plan_graphs
from admg2pymc.learning.covariates import Covariates
from admg2pymc.priors import Prior
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.seeds import RandomSeed
from admg2pymc.scoring.component import score_groups
from admg2pymc.scoring.inputs import modelled
from admg2pymc.scoring.results import ByMembers, Score, warn_if_unsettled


def score(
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
) -> Score:
    """Score a graph by WBIC, in nats. Lower is better.

    Examples:
        An arrow that the data need lowers the score by more than it costs:

        >>> import pandas as pd
        >>> cells = pd.MultiIndex.from_product([[0, 1]] * 2, names=["X", "Y"]).to_frame(index=False)
        >>> trial = cells.assign(n=[80, 20, 50, 50])
        >>> joined, apart = (score(graph, trial, counts="n", random_seed=1) for graph in ("X -> Y", "X; Y"))
        >>> joined.converged, apart.wbic - joined.wbic > 3
        (True, True)

    Args:
        graph: An `ADMG` or its text; or the result of `compile`, edited or not, with no data or prior.
        data: One row per observation, or a count table. Columns that the graph does not name are ignored.
        prior: `Canonical()` by default, or `LatentClass()`.
        assume: What holds for every unit, such as `"X(Z=1) >= X(Z=0)"` or `"X(Z=0) = 0"`; one text or a list.
        covariates: Columns of any type that precede the whole graph, and may act on every variable and hidden cause.
            They need `LatentClass`, which is then the default, as it is when a cause in the graph is continuous.
        sampler: "compiled", "pymc", or "auto", which is compiled unless the prior needs PyMC.
        draws: Draws per chain. By default, sampling goes on until `target_mcse` is met or the budget is spent.
        tune: Sweeps in each phase of the warm-up; by default as many as the chains need.
        chains: Chains, started apart.
        temperatures: Rungs of the tempering ladder. None chooses, and 1 is a plain chain.
        target_mcse: The error wanted for the whole graph; 0.5 nats by default.
        max_time: Seconds after which to return what there is, as not converged.
        random_seed: The same seed gives the same result, with any executor.
        progressbar: Whether runs of more than two seconds show their progress, on stderr.
        executor: Runs the compiled sampler's chains, in place of this process's own threads.
        **described: `counts`, `missing`, `intervened` and `weights`; see `DataOptions`.

    Warns:
        ConvergenceWarning: if a check fails, in which case `converged` is False, or the target is missed.
        InputWarning: if a continuous variable that has no children was binned.

    Raises:
        ValueError: if the input is malformed or a component is past a size limit.
    """
    sampling = Sampling(
        sampler, draws, tune, chains, temperatures, target_mcse, random_seed, progressbar, executor
    )
    check_keywords(described, "score")
    if isinstance(graph, Mapping):
        from admg2pymc.scoring.models import score_models

        if any(given is not None for given in (data, prior, assume, covariates, *named_columns(described))):
            raise InputError("compiled models already hold their data and prior; pass those to compile")
        with watching(max_time, progressbar):
            result = score_models(graph, sampling)
    else:
        with watching(max_time, progressbar):
            (graph,), table, prior = modelled([as_graph(graph)], data, prior, covariates, described, "score")
            (result,) = score_graphs([Claim(graph, as_assumptions(assume, prior))], table, prior, sampling)
    warn_if_unsettled(result, sampling)
    return result


def score_graphs(claims: list[Claim], table: CountTable, prior: Prior, sampling: Sampling) -> list[Score]:
    """Score graphs over the same variables, and a component that several share only once."""
    groups = plan_graphs(claims, table, prior)
    return [
        Score(
            graph=graph,
            prior=prior,
            assume=assume,
            components=ByMembers({plan.members: part for plan, part in zip(plans, parts, strict=True)}),
            random_seed=sampling.seed,
            _data=table,
        )
        for (graph, assume), plans, parts in zip(
            claims, groups, score_groups(groups, prior, sampling), strict=True
        )
    ]
