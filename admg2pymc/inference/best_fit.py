"""The maximum likelihood of a component."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.limits import check_size
from admg2pymc.compiler.plan import NO_FACTOR, Plan, Restriction
from admg2pymc.compiler.planner import describe, plan_component
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.graph.admg import Component
from admg2pymc.inference import em
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.fit_bounds import markov_bound
from admg2pymc.inference.mixtures import fit_one_cause
from admg2pymc.inference.restricted_em import last_values, maximise_restricted
from admg2pymc.priors import Canonical, LatentClass
from admg2pymc.runtime.seeds import stream

_THOROUGH = em.Schedule(em.LIKELIHOOD, starts=40, tolerance=1e-5, cycles=2000)
_FEWEST_STARTS, _AGREEING_STARTS, _SAME_FIT_NATS = 6, 3, 0.05
_ROUGH = em.Schedule(em.LIKELIHOOD, starts=7, tolerance=0.005, cycles=200)
_QUICK = em.Schedule(em.LIKELIHOOD, starts=2, tolerance=0.02, cycles=100)
_QUICK_JOINT_STATES, _FEWEST_STATES, _NEAR_BOUND_NATS = 64, 3, 1.0
_RUNG = em.Schedule(em.LIKELIHOOD, starts=6, tolerance=2e-4, cycles=1000)
_MOST_ENTRIES = 200_000  # of a response type
_MOST_TERMS = 1_000_000  # in the likelihood of any rung of states but the first


class BestFit(NamedTuple):
    loglik: float  # reached by a model of the graph; -inf if the restrictions rule out an observed cell
    upper: float  # no model's is higher
    probability: np.ndarray  # of each cell of `plan.data`, in the model that reaches `loglik`
    plan: Plan  # under `Canonical()`, and of any size
    converged: bool  # `loglik` meets `upper`, or neither more starts nor more states of EM improve on it


def maximum_likelihood_of(
    component: Component,
    table: CountTable,
    restrictions: Mapping[str, Restriction] | None = None,
    seed: int = 0,
) -> BestFit:
    """The best fit of a component or block whose hidden causes are unrestricted.

    Raises:
        SizeError: if gaps have too many completions, or not even causes of two states can be fitted.
    """
    varying = {member for member in component.members if len(table.levels[member]) > 1}
    plan = describe(component, table, Canonical(), varying, restrictions)
    if (probability := _own_frequencies(plan)) is not None:
        loglik = float(plan.data.counts @ np.log(probability))
        return BestFit(loglik, loglik, probability, plan, True)
    upper = markov_bound(plan)
    with suppress(SizeError):
        if sum(own.rows for own in plan.tables) <= _MOST_ENTRIES:
            merged = fit_one_cause(plan)
            upper = min(upper, merged.loglik + merged.gap)
            if len(plan.latents) == 1 or upper == -math.inf:
                exact = merged.loglik >= upper - _SAME_FIT_NATS
                return BestFit(merged.loglik, max(upper, merged.loglik), merged.probability, plan, exact)
    return _fit_by_em(plan, upper, stream(seed, "best fit", plan.members))


def _own_frequencies(plan: Plan) -> np.ndarray | None:
    """The fit of members that can have any distribution given their parents; None for other plans."""
    data, names = plan.data, {own.name for own in plan.tables}
    outside = {frozenset(p for p in own.parents if len(plan.levels[p]) > 1) - names for own in plan.tables}
    free = plan.values(data) != NO_FACTOR
    restricted = any(own.restriction is not None for own in plan.tables)
    if restricted or len(plan.latents) > 1 or len(outside) > 1 or (free != free[:1]).any():
        return None
    given, read = frozenset().union(*outside), free.any(axis=0)
    counts = data.counts * read
    joint, margin = (np.bincount(g, counts)[g] for g in map(data.groups, (given | names, given)))
    return np.divide(joint, margin, out=np.ones(len(counts)), where=read)


def _fit_by_em(plan: Plan, upper: float, rng: np.random.Generator) -> BestFit:
    """Causes of few states are models of the graph. Their states double until that gains nothing."""
    height, probability, converged = -math.inf, np.zeros(len(plan.data.counts)), False

    def enough(fits: list[float]) -> bool:
        return max(fits) > upper - _SAME_FIT_NATS or (len(fits) > 1 and sorted(fits)[-2] > max(fits) - 0.01)

    for rung in _rungs(plan):
        circuit = lay_out(rung)
        if any(own.restriction is not None for own in rung.tables):
            best = maximise_restricted(rung, circuit, _RUNG, rng, enough)
        else:
            best = em.maximise(circuit, _RUNG, rng, enough)
        stalled = abs(best.height - height) < _SAME_FIT_NATS
        if best.height > height:
            height, probability = best.height, last_values(circuit, best.theta)
        complete = all(own.states == plan.states[own.members] for own in rung.latents)
        if converged := stalled or height > upper - _SAME_FIT_NATS or (complete and enough(best.heights)):
            break
    return BestFit(height, max(upper, height), probability, plan, converged)


def _rungs(plan: Plan) -> Iterator[Plan]:
    """The plan with probability tables, which absorb private noise, and with ever more states."""
    names = {own.name for own in plan.tables}
    shared = [k for k, own in enumerate(plan.latents) if len(names.intersection(own.members)) > 1]
    tables = tuple(
        own._replace(latents=tuple(shared.index(k) for k in own.latents if k in shared), concentration=1.0)
        for own in plan.tables
    )
    plan = replace(plan, latents=tuple(plan.latents[k] for k in shared), tables=tables, deterministic=False)

    def with_at_most(states: int) -> Plan:
        return plan.with_states({own.members: min(states, own.states) for own in plan.latents})

    states = 4 if with_at_most(4).terms <= _MOST_TERMS else 2
    # Only the rows that occur get parameters, so their possible number is no limit.
    least = with_at_most(states)
    check_size(replace(least, tables=tuple(own._replace(rows=1) for own in least.tables)))
    yield least
    while states < max(plan.sizes, default=0) and with_at_most(states := 2 * states).terms <= _MOST_TERMS:
        yield with_at_most(states)


def best_fit(plan: Plan, rng: np.random.Generator) -> tuple[float, bool]:
    """The log-likelihood that probability tables reach, and whether several starts of EM agree on it."""
    if plan.has_closed_form:
        return Conjugate.of_plan(plan).max_loglik(), True
    best = em.maximise(lay_out(plan), _THOROUGH, rng, _agree)
    return best.height, _agree(best.heights)


def rough_fit(plan: Plan, rng: np.random.Generator) -> tuple[float, float]:
    """The log-likelihood that a few short runs of EM reach, and as much more as they differ among themselves."""
    best = em.maximise(
        lay_out(plan), _ROUGH, rng, lambda fits: len(fits) > 2 and max(fits) - min(fits) < _NEAR_BOUND_NATS
    )
    return best.height, 2 * best.height - float(np.median(best.heights))


def _agree(fits: list[float]) -> bool:
    return len(fits) >= _FEWEST_STARTS and sorted(fits)[-_AGREEING_STARTS] > max(fits) - _SAME_FIT_NATS


def quick_fit(component: Component, table: CountTable, bound: float, rng: np.random.Generator) -> float:
    """The log-likelihood that EM reaches, or `bound`, the most possible, if it comes near that."""
    states = max(_FEWEST_STATES, round(_QUICK_JOINT_STATES ** (1 / len(component.causes))))
    values = math.prod(table.sizes(component.variables)) * len(table.regimes)
    plan = plan_component(component, table, LatentClass(min(states, values)))
    if not plan.latents:
        return bound
    height = em.maximise(lay_out(plan), _QUICK, rng, lambda fits: max(fits) > bound - _NEAR_BOUND_NATS).height
    return bound if height > bound - _NEAR_BOUND_NATS else height
