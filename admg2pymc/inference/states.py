"""Plans the components of a graph, choosing the states that a `LatentClass` leaves open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.graph.admg import Component
from admg2pymc.inference.em import climb, random_counts, variational_update
from admg2pymc.inference.gradient import ExpectedCounts
from admg2pymc.priors import LatentClass, Prior, setting_for
from admg2pymc.runtime.seeds import stream

MAX_CHOSEN_STATES = 16
_STARTS = 6
_PATIENCE = 2  # counts of states tried past the best, in case EM missed an optimum


def plan_components(components: Sequence[Component], table: CountTable, prior: Prior) -> list[Plan]:
    """Every size is checked before any states are chosen, so that a refusal comes at once."""
    plans = [plan_component(component, table, prior) for component in components]
    if isinstance(prior, LatentClass):
        return [
            _choose_states(component, plan, prior) for component, plan in zip(components, plans, strict=True)
        ]
    return plans


def _choose_states(component: Component, plan: Plan, prior: LatentClass) -> Plan:
    """Add states to one cause at a time while the variational bound on the evidence rises."""
    open_causes = [cause for cause in plan.states if setting_for(prior.states, cause) is None]
    if not open_causes:
        return plan
    best, improved = _bound(plan), True
    while improved:
        improved = False
        for cause in open_causes:
            states = plan.states[cause]
            while (states := states + 1) <= min(plan.states[cause] + _PATIENCE, MAX_CHOSEN_STATES):
                try:
                    larger = plan_component(
                        component, plan.data, replace(prior, states=plan.states | {cause: states})
                    )
                except SizeError:
                    break
                if (bound := _bound(larger)) > best:
                    plan, best, improved = larger, bound, len(open_causes) > 1
    return plan


def _bound(plan: Plan) -> float:
    expected = ExpectedCounts(plan, plan.data)
    update = variational_update(plan, expected)
    # A fixed seed, so that the model is the same in `compile`, `score` and `evidence`, under any of theirs.
    rng = stream(0, "states", plan.sizes)
    return max(climb(update, random_counts(expected, rng), 0.01, 100) for _ in range(_STARTS))
