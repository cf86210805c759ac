"""Draws of the parameters of any plans: each by the sampler that suits it, and then under its beliefs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.beliefs.density import draw_prior
from admg2pymc.inference.beliefs.tilting import Tilted, tilt
from admg2pymc.inference.mcmc.parameters import DRAWS, Parameters, draw_parameters
from admg2pymc.inference.regression.run import run_regressions
from admg2pymc.inference.settings import Sampling
from admg2pymc.runtime.diagnostics import diagnose
from admg2pymc.runtime.seeds import stream

_SPARE_DRAWS = 2  # times as many are drawn to be weighed by beliefs, so that few are repeated


def draw_posteriors(
    plans: Sequence[Plan], sampling: Sampling, tempered: bool = False, effective_share: float = 0.025
) -> list[Parameters]:
    """All have as many draws. If `tempered`, they are at WBIC's temperature."""
    drawn = _without_beliefs(
        [plan for plan in plans if not plan.beliefs], sampling, tempered, effective_share
    )
    for group in believed_together(plans):
        drawn |= {each.plan: each for each in under_beliefs(group, sampling, tempered, effective_share)[0]}
    draws = min((each.loglik.shape[1] for each in drawn.values()), default=0)
    return [spaced(drawn[plan], draws) for plan in plans]


def believed_together(plans: Iterable[Plan]) -> list[list[Plan]]:
    """The plans that have beliefs, in the groups that those join."""
    believed = [plan for plan in dict.fromkeys(plans) if plan.beliefs]
    linked = nx.utils.UnionFind()
    for plan in believed:
        linked.union(plan, *plan.beliefs)
    return [[p for p in believed if linked[p] is root] for root in dict.fromkeys(linked[p] for p in believed)]


def under_beliefs(
    plans: Sequence[Plan], sampling: Sampling, tempered: bool = False, effective_share: float = 0.025
) -> tuple[list[Parameters], Tilted]:
    draws, chains = sampling.draws or DRAWS, sampling.chains
    spare = replace(sampling, draws=_SPARE_DRAWS * draws)
    found = _without_beliefs(plans, spare, tempered, effective_share)
    held = min(each.loglik.shape[1] for each in found.values())
    before = [spaced(found[plan], held) for plan in plans]
    logliks = np.column_stack([each.loglik.ravel() for each in before])
    beta, rng = plans[0].beta if tempered else 1.0, stream(sampling.seed, "beliefs", plans[0].members)
    tilted, after = tilt(plans, by_key(before), logliks, beta, chains, min(draws, held), rng), []

    def by_chain(values: np.ndarray) -> np.ndarray:
        return values.reshape(chains, -1, *values.shape[1:])

    values = by_chain(np.nan_to_num(np.tanh(tilted.sample.values)))
    for plan, first, loglik in zip(plans, before, map(by_chain, tilted.sample.logliks.T), strict=True):
        diagnosis = diagnose(loglik, values, None, None, math.inf)
        problems = tuple(dict.fromkeys((*tilted.problems, *first.diagnosis.problems, *diagnosis.problems)))
        tables = [by_chain(tilted.sample.drawn[each.name]) for each in plan.mechanisms]
        weights = [by_chain(tilted.sample.drawn[cause]) for cause in plan.states]
        after.append(
            Parameters(
                plan, tables, weights, loglik, diagnosis._replace(problems=problems), first.temperatures or 1
            )
        )
    return after, tilted


def prior_under_beliefs(plans: Sequence[Plan], chains: int, draws: int, seed: int) -> Tilted:
    rng, count = stream(seed, "prior", plans[0].members), _SPARE_DRAWS * chains * draws
    return tilt(plans, draw_prior(plans, count, rng), np.zeros((count, len(plans))), 0.0, chains, draws, rng)


def by_key(drawn: Iterable[Parameters]) -> dict:
    """As `answers.Draws`, with the chains one after another."""
    return {
        key: values.reshape(-1, *values.shape[2:])
        for each in drawn
        for key, values in zip(
            [*(m.name for m in each.plan.mechanisms), *each.plan.states],
            each.tables + each.weights,
            strict=True,
        )
    }


def spaced(drawn: Parameters, draws: int) -> Parameters:
    """So many evenly spaced draws of each chain."""
    if drawn.loglik.shape[1] == draws:
        return drawn
    kept = np.arange(draws) * drawn.loglik.shape[1] // draws
    tables, weights = ([values[:, kept] for values in each] for each in (drawn.tables, drawn.weights))
    return drawn._replace(tables=tables, weights=weights, loglik=drawn.loglik[:, kept])


def sampler_of(drawn: Parameters) -> str:
    return "hmc" if drawn.plan.has_regression else "compiled" if drawn.temperatures else "exact"


def _without_beliefs(
    plans: Sequence[Plan], sampling: Sampling, tempered: bool, effective_share: float
) -> dict[Plan, Parameters]:
    regressions, tables = [p for p in plans if p.has_regression], [p for p in plans if not p.has_regression]
    if regressions and not all(plan.has_closed_form for plan in tables):
        sampling = replace(sampling, target_mcse=sampling.target / math.sqrt(2))
    beta = plans[0].beta if tempered and plans else 1.0
    scaled = replace(sampling, target_mcse=beta * sampling.target)
    found = (
        draw_parameters([_with_fewer(plan, beta) for plan in tables], scaled, effective_share)
        if tables
        else []
    )
    drawn = {}
    for plan, each in zip(tables, found, strict=True):
        diagnosis = each.diagnosis._replace(mean=each.diagnosis.mean / beta, mcse=each.diagnosis.mcse / beta)
        drawn[plan] = each._replace(plan=plan, loglik=each.loglik / beta, diagnosis=diagnosis)
    return drawn | {run.drawn.plan: run.drawn for run in run_regressions(regressions, sampling, beta)}


def _with_fewer(plan: Plan, beta: float) -> Plan:
    """A tempered posterior is the posterior of a fraction of each count."""
    return (
        plan
        if beta == 1
        else replace(plan, data=plan.data.with_counts(beta * plan.data.counts), n=beta * plan.n)
    )
