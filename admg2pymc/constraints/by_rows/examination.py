"""Decides which of a graph's constraints are tested by rows, and given what, and runs those tests."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from admg2pymc.compiler.assumptions import impossible_cells, on_units, restrictions_of
from admg2pymc.compiler.language import Levels, events_text, parse_assumption
from admg2pymc.compiler.planner import plan_of_any_size
from admg2pymc.constraints.by_rows.duals import DualTests
from admg2pymc.constraints.by_rows.residuals import ResidualTests
from admg2pymc.constraints.by_rows.sample import RowSample
from admg2pymc.constraints.components import ruled_out
from admg2pymc.constraints.equalities import and_joined
from admg2pymc.constraints.findings import Findings
from admg2pymc.constraints.separations import Separation, separations
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError, listed
from admg2pymc.graph.admg import ADMG, Component, Names, sorted_causes, split
from admg2pymc.graph.masks import MaskGraph, bits, mask_of, masks_of, names_in
from admg2pymc.learning.conditionals import LearntTable
from admg2pymc.learning.roles import given_covariates, possible_covariates
from admg2pymc.priors import Canonical
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.seeds import stream

_MOST_INSTRUMENT_VALUES = 8  # joint ones, once there is a second instrument
_FEWEST_ROWS = 200  # from which anything can be learnt that the strata do not show
_SPARSE_STRATUM = 4  # rows


class RowTests:
    """The constraints of a graph that need rows, of which there may be none.

    Args:
        table: Of a graph whose variables are all discrete, with no covariates named. Its own tests are exact, so only
            the constraints whose strata are too sparse for them are taken.
        skipped: Covariates, between which no independence is tested.
    """

    def __init__(
        self,
        graph: ADMG,
        levels: Levels,
        assumptions: Sequence[str],
        table: CountTable | None = None,
        skipped: Collection[str] = (),
    ) -> None:
        self._graph, self._masks, self._levels = graph, MaskGraph.of(graph), levels
        self._table, self._assumptions = table, assumptions
        self._events = {text: parse_assumption(text, levels) for text in on_units(assumptions, levels)}
        self._skipped = masks_of([skipped], graph.nodes)[0]
        is_too_small = table is not None and table.n < _FEWEST_ROWS
        self._parts = [part for part in split(graph) if not is_too_small and self._needs_rows(part.variables)]

    @property
    def are_needed(self) -> bool:
        return bool(self._separations) or any(kept is not None for _, kept, _ in self._components())

    def run(self, sample: RowSample, findings: Findings, seed: int) -> None:
        residuals = ResidualTests(sample)
        findings.tested += map(residuals.of_chance, sample.chances)
        for done, separation in enumerate(self._separations):
            tick("testing independences", done / len(self._separations))
            self._test_separation(separation, residuals, findings)
        for component, instruments, lost in self._components():
            if instruments is not None:
                self._test_component(component, instruments, sample, findings, seed)
            if lost and self._table is None:
                findings.leave_out(
                    f"the inequalities of {', '.join(component.members)} that compare the values of {listed(lost)}, "
                    "which have too many; bin an instrument to test it"
                )
            if len(component.causes) > 1 and self._table is None:
                findings.leave_out(
                    f"the inequalities that come from the separate hidden causes of {', '.join(component.members)}"
                )
        if self._table is None:
            for text in set(self._assumptions).difference(self._events):
                findings.leave_out(f"the assumption {text!r}, which is on the population")

    @cached_property
    def _separations(self) -> list[Separation]:
        everything = (1 << len(self._graph.nodes)) - 1 if self._parts else 0
        distinct = {
            (1 << each.variable | 1 << each.other, each.given, each.steps): each
            for each in reversed(list(separations(self._masks, everything)))
        }
        needs_rows = cache(lambda given: self._needs_rows(names_in(given, self._graph.nodes)))
        return [
            each for each in distinct.values() if not (each.steps and self._table) and needs_rows(each.given)
        ]

    def _needs_rows(self, given: Names) -> bool:
        """Without a table, always. With one, if most of its rows lie in strata of a few."""
        if (table := self._table) is None or math.prod(table.sizes(given)) * _SPARSE_STRATUM < table.n / 2:
            return table is None
        sizes = np.bincount(table.groups(given), table.effective_counts)
        return bool(sizes[sizes < _SPARSE_STRATUM].sum() > sizes.sum() / 2)

    def _test_separation(self, separation: Separation, residuals: ResidualTests, findings: Findings) -> None:
        nodes, (variable, other, given, steps) = self._graph.nodes, separation
        pair = nodes[variable], nodes[other]
        if not (1 << variable | 1 << other) & ~self._skipped:
            findings.leave_out("the independences among the covariates that have no parents")
            return
        if steps:
            findings.leave_out(
                f"that {pair[0]} is independent of {pair[1]} once variables are set, a Verma constraint"
            )
            return
        follows = {nodes[v]: bool(self._masks.ancestors_of(given) >> v & 1) for v in (variable, other)}
        if tests := list(residuals.of_pair(*pair, names_in(given, nodes), follows)):
            findings.tested += tests
        else:
            findings.leave_out(
                f"the independence of {and_joined(pair)}, since one hardly varies given the rest"
            )

    def _components(self) -> Iterator[tuple[Component, Names | None, Names]]:
        """Each with the parents whose values its inequalities compare, or None if it has none; and those left out."""
        events = [event for each in self._events.values() for event in each]
        for component in self._parts:
            members = set(component.members)
            assumed = [event for event in events if event.left.variable in members]
            if not (component.causes or assumed):
                continue
            sides = (side for event in assumed for side in (event.left, event.right))
            kept = {name for side in sides for name, _ in getattr(side, "settings", ())} - members
            lost, is_discrete = [], members <= self._levels.keys()
            for name in sorted(
                instruments_of(self._graph, component) - kept, key=lambda name: (self._size([name]), name)
            ):
                limit = _MOST_INSTRUMENT_VALUES * (1 if kept else 2)
                if is_discrete and self._size([*kept, name]) <= limit:
                    kept.add(name)
                else:
                    lost.append(name)
            if self._needs_rows(tuple(sorted(set(component.variables) - members - kept))):
                yield (
                    component,
                    tuple(sorted(kept)) if is_discrete and (kept or assumed) else None,
                    tuple(lost),
                )

    def _size(self, names: Collection[str]) -> float:
        return math.prod(len(self._levels[name]) if name in self._levels else math.inf for name in names)

    def _test_component(
        self, component: Component, instruments: Names, sample: RowSample, findings: Findings, seed: int
    ) -> None:
        """In the graph of its ancestors, all of which that can be are covariates."""
        nodes, names = self._graph.nodes, ", ".join(component.members)
        among = set(names_in(self._masks.ancestors_of(*masks_of([component.members], nodes)), nodes))
        causes = [among.intersection(cause) for cause in sorted_causes(self._graph)]
        ancestral = ADMG([edge for edge in self._graph.directed if edge[1] in among], causes, among)
        covariates = sorted(possible_covariates(ancestral, [*component.members, *instruments]))
        graph = given_covariates(ancestral, covariates)
        if stuck := sorted(sample.continuous.intersection(graph.nodes)):
            findings.leave_out(
                f"the inequalities of {names}, for which {listed(stuck)} cannot be a covariate"
            )
            return
        (component,) = (part for part in split(graph) if part.members == component.members)
        table = sample.table_of(graph.nodes)
        events = (event for each in self._events.values() for event in each)
        claims = [
            events_text((event,), self._levels)
            for event in events
            if event.left.variable in component.members
        ]
        restrictions = restrictions_of(claims, graph, table.levels)
        try:
            plan = plan_of_any_size(component, table, Canonical(), restrictions)
            if impossible_cells(plan).any():
                findings.tested += ruled_out(plan) if self._table is None else ()
                return
            if not plan.mechanisms:
                return
            known = {name: chances for name, chances in sample.chances.items() if name in graph.nodes}
            learnt = LearntTable(graph, table, sample.learning_from(covariates), known)
        except SizeError as error:
            findings.leave_out(f"the inequalities of {names}, given the covariates: {error}")
            return
        tests = DualTests(graph, component, plan, learnt, stream(seed, "searched rows", component.members))
        findings.tested += tests.instrumental()
        try:
            findings.tested += tests.facets()
        except SizeError:
            findings.leave_out(
                f"the inequalities of {names}, other than the instrumental ones: they have too many response types"
            )


def instruments_of(graph: ADMG, component: Component) -> set[str]:
    """The parents that spare a member, other than one that comes before all those that they act on."""
    masks, (members,) = MaskGraph.of(graph), masks_of([component.members], graph.nodes)
    found = set()
    for parent in bits(masks.parents_of(members) & ~members):
        children = [child for child in bits(members) if masks.parents[child] >> parent & 1]
        if any(members & ~mask_of(children) & ~masks.ancestors_of(1 << child) for child in children):
            found.add(graph.nodes[parent])
    return found
