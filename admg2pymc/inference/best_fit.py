"""The maximum likelihood of a component."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.limits import check_size
from admg2pymc.compiler.mechanisms import ChanceTable
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.errors import SizeError
from admg2pymc.inference import em
from admg2pymc.inference.fit_bounds import markov_bound
from admg2pymc.inference.mixtures import fit_one_cause
from admg2pymc.inference.restricted import restricted_circuit
from admg2pymc.runtime.seeds import stream

_SAME_FIT_NATS = 0.05
_MOST_ENTRIES = 200_000  # of a response type
_MOST_TERMS = 1_000_000  # in the likelihood of any rung of states but the first


class Effort(NamedTuple):
    """How hard EM tries. Its starts end once the best is `near` the upper bound, or the best few agree."""

    schedule: em.Schedule
    near: float  # nats
    fewest: int  # starts, before agreement counts
    agreeing: int
    within: float  # nats

    def agree(self, heights: list[float]) -> bool:
        best = sorted(heights)[-self.agreeing :]
        return len(heights) >= self.fewest and best[-1] - best[0] < self.within


QUICK = Effort(em.Schedule(em.LIKELIHOOD, starts=2, tolerance=0.02, cycles=100), 1.0, 2, 2, 1.0)
ROUGH = Effort(em.Schedule(em.LIKELIHOOD, starts=7, tolerance=0.005, cycles=200), 0.0, 3, 7, 1.0)
USUAL = Effort(em.Schedule(em.LIKELIHOOD, starts=6, tolerance=2e-4, cycles=1000), _SAME_FIT_NATS, 2, 2, 0.01)
THOROUGH = Effort(
    em.Schedule(em.LIKELIHOOD, starts=40, tolerance=1e-5, cycles=2000), 0.0, 6, 3, _SAME_FIT_NATS
)


class BestFit(NamedTuple):
    loglik: float  # reached by a model of the graph; -inf if the restrictions rule out an observed cell
    upper: float  # no model's is higher
    probability: np.ndarray  # of each cell of `plan.data`, in the model that reaches `loglik`
    plan: Plan
    converged: bool = (
        True  # `loglik` meets `upper`, or neither more starts nor more states of EM improve on it
    )
    scatter: float = 0.0  # by which the median start of EM fell short of the best

    @property
    def credited(self) -> float:
        """A fit that did not settle counts as fitting as well as it possibly could."""
        return self.loglik if self.converged else self.upper


def best_fit(
    plan: Plan, rng: np.random.Generator | None = None, effort: Effort = USUAL, upper: float | None = None
) -> BestFit:
    """Of tables of chances at the plan's states, or of response functions whose hidden causes are unrestricted.

    Args:
        upper: The plan's `markov_bound`, if it is known.

    Raises:
        SizeError: if gaps have too many completions, or not even causes of two states can be fitted.
    """
    rng, few_states = rng or stream(0, "best fit", plan.members), plan.is_all(ChanceTable)
    if (plan.has_closed_form or not few_states) and (probability := _frequencies(plan)) is not None:
        loglik = float(plan.data.counts @ np.log(probability))
        return BestFit(loglik, loglik, probability, plan)
    upper = markov_bound(plan) if upper is None else upper
    if few_states:
        return _by_em(plan, upper, effort, rng)
    with suppress(SizeError):
        if plan.first_entries[-1] <= _MOST_ENTRIES:
            merged = fit_one_cause(plan)
            upper = min(upper, merged.loglik + merged.gap)
            if len(plan.latents) == 1 or upper == -math.inf:
                exact = merged.loglik >= upper - _SAME_FIT_NATS
                return BestFit(merged.loglik, max(upper, merged.loglik), merged.probability, plan, exact)
    return _with_ever_more_states(plan, upper, effort, rng)


def _frequencies(plan: Plan) -> np.ndarray | None:
    """The fit of members that can have any distribution given their parents; None for other plans."""
    data, names = plan.data, {table.name for table in plan.mechanisms}
    outside = {
        frozenset(p for p in table.parents if len(plan.levels[p]) > 1) - names for table in plan.mechanisms
    }
    free = plan.values(data) != NO_FACTOR
    restricted = any(table.restriction is not None for table in plan.mechanisms)
    if restricted or len(plan.latents) > 1 or len(outside) > 1 or (free != free[:1]).any():
        return None
    given, read = frozenset().union(*outside), free.any(axis=0)
    counts = data.counts * read
    joint, margin = (np.bincount(g, counts)[g] for g in map(data.groups, (given | names, given)))
    return np.divide(joint, margin, out=np.ones(len(counts)), where=read)


def _by_em(plan: Plan, upper: float, effort: Effort, rng: np.random.Generator) -> BestFit:
    def enough(heights: list[float]) -> bool:
        return max(heights) > upper - effort.near or effort.agree(heights)

    circuit = restricted_circuit(plan, rng)
    best = em.maximise(circuit, effort.schedule, rng, enough)
    probability, scatter = em.probabilities(circuit, best.theta), best.height - float(np.median(best.heights))
    loglik = best.height if probability.all() else -math.inf
    return BestFit(loglik, max(upper, loglik), probability, plan, enough(best.heights), scatter)


def _with_ever_more_states(plan: Plan, upper: float, effort: Effort, rng: np.random.Generator) -> BestFit:
    """Causes of few states are models of the graph. Their states double until that gains nothing."""
    best, converged = BestFit(-math.inf, upper, np.zeros(len(plan.data.counts)), plan), False
    for rung in _rungs(plan):
        fit = _by_em(rung, upper, effort, rng)
        stalled, best = (
            abs(fit.loglik - best.loglik) < _SAME_FIT_NATS,
            fit if fit.loglik > best.loglik else best,
        )
        complete = all(latent.states == plan.states[latent.members] for latent in rung.latents)
        if converged := stalled or best.loglik > upper - _SAME_FIT_NATS or (complete and fit.converged):
            break
    return best._replace(plan=plan, converged=converged)


def _rungs(plan: Plan) -> Iterator[Plan]:
    """The plan with tables of chances, which absorb private noise, and with ever more states."""
    names = {table.name for table in plan.mechanisms}
    shared = [k for k, latent in enumerate(plan.latents) if len(names.intersection(latent.members)) > 1]
    tables = tuple(
        replace(table, latents=tuple(shared.index(k) for k in table.latents if k in shared))
        for table in plan.mechanisms
    )
    plan = replace(plan, latents=tuple(plan.latents[k] for k in shared), mechanisms=tables).as_chances()

    def with_at_most(states: int) -> Plan:
        return plan.with_states({cause: min(states, most) for cause, most in plan.states.items()})

    states = 4 if with_at_most(4).terms <= _MOST_TERMS else 2
    # Only the rows that occur get parameters, so their possible number is no limit.
    least = with_at_most(states)
    check_size(replace(least, mechanisms=tuple(replace(table, rows=1) for table in least.mechanisms)))
    yield least
    while states < max(plan.sizes, default=0) and with_at_most(states := 2 * states).terms <= _MOST_TERMS:
        yield with_at_most(states)
