"""Plans the components of a graph, choosing from the data what a `LatentClass` leaves open."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from admg2pymc.compiler.assumptions import Restrictions, refuse_impossible_cells, restrictions_of
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.limits import check_size
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.graph.admg import ADMG, Component
from admg2pymc.inference import em
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.conjugate import Conjugate, likeliest_concentration
from admg2pymc.priors import MAX_CHOSEN_STATES, LatentClass, Prior, setting_for
from admg2pymc.runtime.clock import OutOfTime, tick
from admg2pymc.runtime.seeds import stream

_BOUND = em.Schedule(em.VARIATIONAL, starts=6, tolerance=0.01, cycles=100)
_PATIENCE = 2  # counts of states tried past the best, in case EM missed an optimum


def plan_components(
    components: Sequence[Component], table: CountTable, prior: Prior, restrictions: Restrictions | None = None
) -> list[Plan]:
    """Every size is checked before any states are chosen, so that a refusal comes at once."""
    plans = [plan_component(component, table, prior, restrictions) for component in components]
    for plan in plans:
        refuse_impossible_cells(plan)
    if isinstance(prior, LatentClass):
        return [_choose_states(choose_concentrations(plan, prior), prior) for plan in plans]
    return plans


class Claim(NamedTuple):
    """A graph, and what is assumed beside it."""

    graph: ADMG
    assume: tuple[str, ...] = ()


def plan_graph(graph: ADMG, table: CountTable, prior: Prior, assumptions: Sequence[str] = ()) -> list[Plan]:
    """A plan for each c-component, or for each block where gaps join several."""
    return plan_graphs([Claim(graph, tuple(assumptions))], table, prior)[0]


def plan_graphs(claims: Sequence[Claim], table: CountTable, prior: Prior) -> list[list[Plan]]:
    """The plans of each graph. Graphs that share a component, and what is assumed of it, share its plan."""
    restrictions = {claim: restrictions_of(claim.assume, claim.graph, table.levels) for claim in claims}
    split = {claim: blocks(claim.graph, table) for claim in claims}
    plans: dict[tuple[Component, Claim | None], Plan] = {}

    def key(block: Component, claim: Claim) -> tuple[Component, Claim | None]:
        return block, claim if restrictions[claim].keys() & block.members else None

    keys = dict.fromkeys(key(block, claim) for claim in claims for block in split[claim])
    for owner in dict.fromkeys(claim for _, claim in keys):
        some = [each for each in keys if each[1] == owner]
        planned = plan_components([block for block, _ in some], table, prior, owner and restrictions[owner])
        plans |= zip(some, planned, strict=True)
    return [[plans[key(block, claim)] for block in split[claim]] for claim in claims]


def choose_concentrations(plan: Plan, prior: LatentClass) -> Plan:
    """Give each table the one that its counts, given the observed parents, have the most evidence for."""
    if len(choices := prior.table_concentrations) == 1:
        return plan
    families = zip(
        (Conjugate.of_table(plan, table) for table in plan.chance_tables), plan.mechanisms, strict=True
    )
    return plan.as_chances(
        [
            likeliest_concentration(family.counts, family.row_of, table.levels, choices)
            for family, table in families
        ]
    )


def _choose_states(plan: Plan, prior: LatentClass) -> Plan:
    """Add states to one cause at a time while the variational bound on the evidence rises."""
    open_causes = [cause for cause in plan.states if setting_for(prior.states, cause) is None]
    if not open_causes:
        return plan
    improved, most = True, prior.max_states or MAX_CHOSEN_STATES
    with suppress(OutOfTime):  # the sampling that follows is flagged
        best = _bound(plan)
        while improved:
            improved = False
            for cause in open_causes:
                states = plan.states[cause]
                while (states := states + 1) <= min(plan.states[cause] + _PATIENCE, most):
                    if (bound := _bound(larger := plan.with_states({cause: states}))) > best:
                        plan, best, improved = larger, bound, len(open_causes) > 1
    return plan


def _bound(plan: Plan) -> float:
    try:
        check_size(plan)
    except SizeError:
        return -math.inf
    tick("choosing the number of states")
    # A fixed seed, so that the model is the same in `compile`, `score` and `evidence`, under any of theirs.
    return em.maximise(lay_out(plan), _BOUND, stream(0, "states", plan.sizes)).height
