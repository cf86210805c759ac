"""The log marginal likelihood of a graph, by bridge sampling along a ladder from the posterior to the prior."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.structure import check_settings
from admg2pymc.data.frames import DataOptions, described_table
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, listed, option
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.mcmc.parameters import DRAWS
from admg2pymc.inference.mcmc.run import Quantity, Run, run_groups
from admg2pymc.inference.mcmc.tempering import Trace
from admg2pymc.inference.mcmc.warm_up import warm_up_evidence
from admg2pymc.inference.posteriors import prior_under_beliefs, under_beliefs
from admg2pymc.inference.regression.run import RegressionRun, run_regressions
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim, plan_graphs, refuse_joint_beliefs
from admg2pymc.priors import Prior, as_prior
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.seeds import RandomSeed
from admg2pymc.scoring.component import run_fields
from admg2pymc.scoring.drawn import drawn_fields
from admg2pymc.scoring.exact import exact_fields
from admg2pymc.scoring.results import ByMembers, ComponentEvidence, Evidence, warn_if_unsettled

TARGET_MCSE = 0.1
_FEWEST_RUNGS = 4
_MOST_GROWTH = 10  # of the draws that beliefs weigh
# The learning coefficient is a limit in n, so its slope is taken at the cold end, far enough to beat the noise.
_SECOND_BETA = 0.3


def evidence(
    graph: ADMG | str,
    data: pd.DataFrame | CountTable,
    *,
    prior: Prior | None = None,
    assume: Assume = None,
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
) -> Evidence:
    """The log probability of the data under a graph, its parameters integrated out. Higher is better.

    The arguments are those of `score`, except that `target_mcse` is 0.1 by default and there is no `sampler`:
    only the compiled one has the ladder that this needs. Under `Canonical` the evidence includes `log_support`,
    which differs even between equivalent graphs; compare those by WBIC, or under `LatentClass`.

    Examples:
        A coin with an even prior shows heads, heads and tails with probability 1/12:

        >>> import pandas as pd
        >>> from admg2pymc import LatentClass
        >>> result = evidence("coin", pd.DataFrame({"coin": [1, 1, 0]}), prior=LatentClass(table_concentration=1))
        >>> round(math.exp(-result.log_evidence))
        12
    """
    sampling = Sampling(
        "auto", draws, tune, chains, temperatures, target_mcse, random_seed, progressbar, executor
    )
    graph, prior, sampling = as_graph(graph), as_prior(prior), for_evidence(sampling)
    check_settings(prior, graph)
    with watching(max_time, progressbar):
        (result,) = evidence_of_graphs(
            [Claim(graph, as_assumptions(assume, prior))],
            described_table(data, graph.nodes, described, "evidence"),
            prior,
            sampling,
        )
    warn_if_unsettled(result, sampling)
    return result


def for_evidence(sampling: Sampling) -> Sampling:
    if (sampling.temperatures or _FEWEST_RUNGS) < _FEWEST_RUNGS:
        raise InputError(
            f"the evidence needs at least {_FEWEST_RUNGS} temperatures, not {sampling.temperatures}"
        )
    return replace(sampling, target_mcse=sampling.target_mcse or TARGET_MCSE)


def evidence_of_graphs(
    claims: list[Claim], table: CountTable, prior: Prior, sampling: Sampling
) -> list[Evidence]:
    if sampling.needs_pymc(prior):
        raise InputError(
            f"the evidence needs the compiled sampler, so it takes neither {option('sampler', 'pymc')} "
            "nor exogenous or mechanism functions; use WBIC for those"
        )
    groups = plan_graphs(claims, table, prior)
    plans = list(dict.fromkeys(plan for group in groups for plan in group))
    for group in groups:
        refuse_joint_beliefs(group, "the evidence")
    for plan in plans:
        if plan.has_regression and plan.all_states:
            raise InputError(
                f"{listed(plan.members)} have both hidden causes and regressions, whose sampler has no ladder and "
                f"gives no evidence; use score, or {option('criterion', 'wbic')}"
            )
    if any(plan.beliefs for plan in plans):
        sampling = replace(sampling, target_mcse=sampling.target / math.sqrt(2))
    swept = [
        [plan for plan in group if not (plan.has_closed_form or plan.has_regression)] for group in groups
    ]
    parts = {run.plan: _sampled(run) for runs in run_groups(swept, _EVIDENCE, sampling) for run in runs}
    # The draws only shape a proposal, so the mean of their log-likelihood may be rough.
    runs = run_regressions([p for p in plans if p.has_regression], replace(sampling, target_mcse=1e6), 1.0)
    parts |= {run.drawn.plan: _by_importance(run, sampling.target / math.sqrt(len(runs))) for run in runs}
    parts |= {p: _with_beliefs(p, parts.get(p) or _exact(p, sampling), sampling) for p in plans if p.beliefs}
    return [
        Evidence(
            graph=graph,
            prior=prior,
            assume=assume,
            components=ByMembers({plan.members: parts.get(plan) or _exact(plan, sampling) for plan in group}),
            random_seed=sampling.seed,
            _data=table,
        )
        for (graph, assume), group in zip(claims, groups, strict=True)
    ]


def _log_ratios(trace: Trace, ladder: np.ndarray, first_rung: int = 0) -> np.ndarray:
    """A series whose mean is log Z(first rung) / Z(prior), and whose error is that estimate's.

    For neighbours with log densities differing by D, Z(cold) / Z(hot) = E_hot exp(D / 2) / E_cold exp(-D / 2).
    The log of each mean is linearised, which carries the correlations between rungs and draws into the error.
    """
    series = np.zeros(trace.loglik.shape[:2])
    for cold in range(first_rung, len(ladder) - 1):
        for rung, sign in ((cold + 1, 1), (cold, -1)):
            gap = _log_density_gap(
                ladder[cold], ladder[cold + 1], trace.loglik[..., rung], trace.holes[..., rung]
            )
            log_mean = logsumexp(sign * gap / 2) - math.log(gap.size)
            if not math.isfinite(log_mean):
                return np.full_like(series, -np.inf)
            series += sign * (log_mean + np.expm1(sign * gap / 2 - log_mean))
    return series


def _log_density_gap(cold: np.ndarray, hot: np.ndarray, loglik: np.ndarray, holes: np.ndarray) -> np.ndarray:
    if cold[0] > 0:
        return (cold[0] - hot[0]) * loglik
    return np.multiply(hot[1] - cold[1], holes, out=np.zeros(holes.shape), where=holes > 0)


_EVIDENCE = Quantity("evidence", lambda _: 1.0, warm_up_evidence, True, _log_ratios)


def _slope(loglik_at_one: float, loglik: float, beta: float) -> float:
    """Watanabe's estimate of the learning coefficient from two temperatures."""
    return float(loglik_at_one - loglik) / (1 / beta - 1)


def _sampled(run: Run) -> ComponentEvidence:
    betas = run.chains.ladder[:, 0]
    first_untempered = int(np.argmin(betas))
    between = np.log(betas[1:first_untempered])
    coefficient = math.nan
    if len(between):
        rung = 1 + int(np.argmin(np.abs(between - math.log(_SECOND_BETA))))
        coefficient = _slope(run.trace.loglik[..., 0].mean(), run.trace.loglik[..., rung].mean(), betas[rung])
    return ComponentEvidence(
        log_evidence=run.diagnosis.mean,
        log_support=float(_log_ratios(run.trace, run.chains.ladder, first_untempered).mean()),
        learning_coefficient=float(coefficient),
        **run_fields(run),
    )


def _by_importance(run: RegressionRun, target: float) -> ComponentEvidence:
    found = run.evidence(target)
    return ComponentEvidence(
        log_evidence=found.mean,
        log_support=0.0,
        learning_coefficient=float(run.drawn.loglik.var()),
        **drawn_fields(run.drawn._replace(diagnosis=found), 1.0),
    )


def _with_beliefs(plan: Plan, plain: ComponentEvidence, sampling: Sampling) -> ComponentEvidence:
    """Times the beliefs' mean under the posterior, over their mean under the prior, which normalises them."""
    draws = sampling.draws or DRAWS
    for _ in range(2):
        (drawn,), after = under_beliefs([plan], replace(sampling, draws=draws, target_mcse=None))
        before = prior_under_beliefs([plan], sampling.chains, draws, sampling.seed)
        excess = math.hypot(after.error, before.error) / sampling.target
        if not 1 < excess < math.inf or sampling.draws or drawn.diagnosis.problems:
            break
        draws = math.ceil(draws * min(1.5 * excess**2, _MOST_GROWTH))
    return replace(
        plain,
        log_evidence=plain.log_evidence + after.log_mean - before.log_mean,
        mcse=math.hypot(plain.mcse, after.error, before.error),
        problems=tuple(dict.fromkeys((*plain.problems, *drawn.diagnosis.problems, *before.problems))),
        sampler=plain.sampler.replace("exact", "compiled"),
    )


def _exact(plan: Plan, sampling: Sampling) -> ComponentEvidence:
    table = Conjugate.of_plan(plan)
    return ComponentEvidence(
        log_evidence=table.log_evidence(),
        log_support=0.0,
        learning_coefficient=_slope(table.mean_loglik(1.0), table.mean_loglik(_SECOND_BETA), _SECOND_BETA),
        **exact_fields(plan, 1.0, sampling),
    )
