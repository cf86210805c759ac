"""Plans the components of a graph, choosing from the data what a `LatentClass` leaves open."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.assumptions import refuse_impossible_cells
from admg2pymc.compiler.limits import check_size
from admg2pymc.compiler.mechanisms import ChanceTable, Mechanism
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.questions import Question, StatedBelief, blocks_read
from admg2pymc.compiler.structure import Structure
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, PriorError, SizeError, listed
from admg2pymc.graph.admg import ADMG, Component, Names
from admg2pymc.inference import em
from admg2pymc.inference.beliefs.density import check_belief
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.conjugate import Conjugate, likeliest_concentration
from admg2pymc.inference.regression.density import Density
from admg2pymc.inference.regression.modes import modes
from admg2pymc.priors import MAX_CHOSEN_STATES, LatentClass, Prior, setting_for
from admg2pymc.runtime.clock import OutOfTime, tick
from admg2pymc.runtime.seeds import stream

States = Mapping[Names, int]

_BOUND = em.Schedule(em.VARIATIONAL, starts=6, tolerance=0.01, cycles=100)
_REGRESSION_STARTS = 3
_MOST_CLIMBED_ENTRIES = 100_000  # past that, the tables of hidden causes keep the first concentration
_PATIENCE = 2  # counts of states tried past the best, in case EM missed an optimum


class Claim(NamedTuple):
    """A graph, and what is assumed beside it."""

    graph: ADMG
    assume: tuple[str, ...] = ()


def plan_graph(
    graph: ADMG,
    table: CountTable,
    prior: Prior,
    assumptions: Sequence[str] = (),
    states: States | None = None,
) -> list[Plan]:
    """A plan for each c-component, or for each block where gaps join several."""
    return plan_graphs([Claim(graph, tuple(assumptions))], table, prior, states=states)[0]


def plan_graphs(
    claims: Sequence[Claim],
    table: CountTable,
    prior: Prior,
    query: str | None = None,
    states: States | None = None,
) -> list[list[Plan]]:
    """The plans of each graph. Graphs that share a component, and what is assumed of it, share its plan.

    Args:
        query: Leaves out the plans that neither it nor a belief reads.
        states: Those that were chosen before.
    """
    first: dict[object, tuple[Plan, Prior]] = {}
    keys: list[list[object]] = []
    for claim in claims:
        structure = Structure(claim.graph, table, prior, claim.assume, states)
        read = {block for text in prior.beliefs or () for block in _read_by_belief(text, structure)}
        read.update(structure.blocks() if query is None else blocks_read(query, structure))
        keys.append([])
        for block in filter(read.__contains__, structure.blocks()):
            hidden = ((*each, type(each.levels)) for each in structure.hidden if each.name in block.members)
            keys[-1].append(
                key := (block, claim if structure.restrictions.keys() & block.members else None, *hidden)
            )
            if key not in first:
                check_size(plan := structure.plan(block))
                first[key] = plan, structure.prior
    plans = dict(zip(first, _settled(list(first.values()), states is None), strict=True))
    groups = [[plans[key] for key in each] for each in keys]
    believed: dict[tuple[Plan, ...], list[Plan]] = {}
    return [
        _with_beliefs(group, structure_of(claim, table, prior, group), believed) if prior.beliefs else group
        for claim, group in zip(claims, groups, strict=True)
    ]


def structure_of(claim: Claim, table: CountTable, prior: Prior, plans: Iterable[Plan]) -> Structure:
    """With the states that the plans have."""
    states = {cause: size for plan in plans for cause, size in plan.all_states.items()}
    return Structure(claim.graph, table, prior, claim.assume, states)


def refuse_joint_beliefs(plans: Sequence[Plan], what: str) -> None:
    """For a result that is made of one part for each component."""
    for belief in dict.fromkeys(belief for plan in plans for belief in plan.beliefs):
        if len(read := [plan.members for plan in plans if belief in plan.beliefs]) > 1:
            raise PriorError(
                f"{belief} reads the components {listed(read)}, and {what} cannot split it among them; "
                "fit and effect can take it, with their own sampler"
            )


def _read_by_belief(text: str, structure: Structure) -> tuple[Component, ...]:
    try:
        return blocks_read(text, structure)
    except InputError as error:
        raise PriorError(f"in the belief about {text!r}: {error}") from None


def _with_beliefs(
    plans: list[Plan], structure: Structure, known: dict[tuple[Plan, ...], list[Plan]]
) -> list[Plan]:
    """`known` holds the plans that other graphs' beliefs have made, which are shared if all that is read is."""
    stated = [
        StatedBelief(Question(text, structure), each)
        for text, each in (structure.prior.beliefs or {}).items()
    ]
    on = {
        plan: tuple(each for each in stated if any(m.name in each.question.names for m in plan.mechanisms))
        for plan in plans
    }
    for each in stated:
        check_belief(each, [plan for plan in plans if each in on[plan]])
    read = tuple(plan for plan in plans if on[plan])
    believed = dict(zip(read, known.setdefault(read, [replace(p, beliefs=on[p]) for p in read]), strict=True))
    return [believed.get(plan, plan) for plan in plans]


def _settled(planned: Sequence[tuple[Plan, Prior]], choose_states: bool = True) -> list[Plan]:
    """Every size has been checked before any states are chosen, so that a refusal comes at once."""
    for plan, _ in planned:
        refuse_impossible_cells(plan)
    plans = []
    for plan, prior in planned:
        if isinstance(prior, LatentClass):
            plan = choose_concentrations(_choose_states(plan, prior) if choose_states else plan, prior)
        plans.append(plan)
    return plans


def choose_concentrations(plan: Plan, prior: LatentClass) -> Plan:
    """Give each table the one that its counts have the most evidence for.

    Those of a table that reads a hidden cause are the expected counts at the best fit. Summed over the states,
    they may look even when each state's are far from it.
    """
    if len(choices := prior.table_concentrations) == 1:
        return plan
    expected: dict[Mechanism, np.ndarray] = {}
    if plan.all_states and plan.table_entries <= _MOST_CLIMBED_ENTRIES:
        with suppress(OutOfTime):
            density = Density(plan)
            best = max(
                modes(density, 1.0, _REGRESSION_STARTS, stream(0, "states", density.size)), key=itemgetter(0)
            )
            expected = dict(zip(plan.mechanisms, density.expected_counts(best.point), strict=False))

    def chosen(table: Mechanism) -> Mechanism:
        if not isinstance(table, ChanceTable) or table.name not in plan.members:
            return table
        if not table.latents and set(table.parents) <= set(plan.data.levels):
            counts, row_of, *_ = Conjugate.of_table(plan, table)
        elif table in expected:
            counts, row_of = expected[table].ravel(), np.arange(expected[table].size) // table.levels
        else:
            return table
        return table.as_chances(likeliest_concentration(counts, row_of, table.levels, choices))

    return replace(plan, mechanisms=tuple(map(chosen, plan.mechanisms)))


def _choose_states(plan: Plan, prior: LatentClass) -> Plan:
    """Add states to one cause at a time while a bound on the evidence, or a regression's BIC, improves."""
    open_causes = [cause for cause in plan.all_states if setting_for(prior.states, cause) is None]
    if not open_causes:
        return plan
    improved, most = True, prior.max_states or MAX_CHOSEN_STATES
    with suppress(OutOfTime):  # the sampling that follows is flagged
        best = _bound(plan)
        while improved:
            improved = False
            for cause in open_causes:
                states = plan.all_states[cause]
                while (states := states + 1) <= min(plan.all_states[cause] + _PATIENCE, most):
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
    if plan.has_regression:
        density = Density(plan)
        loglik = max(
            mode.loglik for mode in modes(density, 1.0, _REGRESSION_STARTS, stream(0, "states", density.size))
        )
        return loglik - density.size / 2 * math.log(plan.n)
    return em.maximise(lay_out(plan), _BOUND, stream(0, "states", plan.sizes)).height
