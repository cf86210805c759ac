"""Runs the tests of one graph, the quick ones first, so that a time limit leaves the most behind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from admg2pymc.compiler.assumptions import impossible_cells, restrictions_of
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_of_any_size
from admg2pymc.constraints.association import Discrepancy
from admg2pymc.constraints.components import ComponentTest, ruled_out
from admg2pymc.constraints.deviance import deviance_test
from admg2pymc.constraints.equalities import Equalities
from admg2pymc.constraints.filling import filled_table
from admg2pymc.constraints.findings import Findings
from admg2pymc.constraints.inequalities import Frequencies, instrumental
from admg2pymc.constraints.separations import Separation, descendants, ordered_blankets
from admg2pymc.constraints.triangles import finner
from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.errors import SizeError, listed, option
from admg2pymc.graph.admg import ADMG, Component, split
from admg2pymc.graph.masks import MaskGraph, masks_of
from admg2pymc.inference.best_fit import BestFit, best_fit
from admg2pymc.inference.fit_bounds import markov_bound
from admg2pymc.inference.mixtures import MAX_OBSERVATIONS
from admg2pymc.inference.saturated import saturated_fit
from admg2pymc.priors import Canonical
from admg2pymc.runtime.clock import OutOfTime, tick
from admg2pymc.runtime.seeds import stream

MAX_CELLS_FOR_EM = 2000  # observed, in a component of several causes


class Examination:
    def __init__(self, graph: ADMG, sample: CountTable, assumptions: Sequence[str], seed: int) -> None:
        sample = sample if sample.is_clustered else replace(sample, survey=None)
        self._graph, self._sample, self._seed = graph, sample, seed
        self._restrictions = restrictions_of(assumptions, graph, sample.levels)
        self._blocks = blocks(graph, sample)
        self._fits: dict[Component, BestFit] = {}
        self._saturated = -math.inf
        self._is_impossible = False
        self.findings, self.in_time = Findings(), True

    def run(self) -> None:
        for block in self._blocks:
            if (
                self._restrictions.keys() & block.members
                and impossible_cells(plan := self._plan(block)).any()
            ):
                self.findings.tested += ruled_out(plan)
                self._is_impossible = True
        try:
            self._run()
        except OutOfTime:
            self.in_time = False
            self.findings.leave_out(f"the tests that had not been made when {option('max_time')} ran out")

    @property
    def converged(self) -> bool:
        settled = all(block in self._fits and self._fits[block].converged for block in self._blocks)
        return self.in_time and (settled or self._is_impossible)

    @property
    def misfit(self) -> float:
        """A block whose best fit is not settled counts as fitting as well as it possibly could."""

        def loglik(block: Component) -> float:
            if (fit := self._fits.get(block)) is None:
                return markov_bound(self._plan(block))
            return fit.credited

        if self._is_impossible:
            return math.inf
        misfit = self._saturated - math.fsum(map(loglik, self._blocks))
        return misfit if misfit > 1e-6 + 1e-13 * abs(self._saturated) else 0.0

    def _run(self) -> None:
        self._saturated = (saturated := saturated_fit(self._sample)).loglik
        if not self._sample.has_gaps:
            self._test(self._graph, self._sample, self._fits)
        else:
            self._test_with_gaps(filled_table(self._sample, saturated))

    def _plan(self, block: Component) -> Plan:
        return plan_of_any_size(block, self._sample, Canonical(), self._restrictions)

    def _fit(self, block: Component, table: CountTable, fits: dict[Component, BestFit]) -> BestFit | None:
        tick("finding the best fit")
        names = ", ".join(block.members)
        try:
            if not table.has_gaps:
                _refuse_long_fit(block, table)
            plan = plan_of_any_size(block, table, Canonical(), self._restrictions)
            fits[block] = fit = best_fit(plan, stream(self._seed, "best fit", plan.members))
        except SizeError as error:
            if table.has_gaps:
                raise
            self.findings.leave_out(f"the best fit of {names}, and the search for its inequalities: {error}")
            return None
        if not fit.converged:
            self.findings.leave_out(
                f"up to {fit.upper - fit.loglik:,.1f} nats of misfit in {names}, whose best fit did not settle"
            )
        return fit

    def _test(self, graph: ADMG, sample: CountTable, fits: dict[Component, BestFit]) -> None:
        """On a table with no gaps."""
        sample = replace(sample, codes=np.asfortranarray(sample.codes))
        masks, components = MaskGraph.of(graph), split(graph)
        Equalities(masks, sample, self.findings).test()
        kernels = {
            component: Frequencies(masks, masks_of([component.members], graph.nodes)[0], sample)
            for component in components
            if component.causes or component.members[0] in self._restrictions
        }
        for frequencies in kernels.values():
            for tested in instrumental(frequencies):
                tick("testing inequalities")
                self.findings.tested.append(tested)
            self.findings.tested += finner(masks, frequencies.members, sample)
        blankets = ordered_blankets(masks)
        for component in (
            () if self._is_impossible else sorted(components, key=lambda part: len(part.variables))
        ):
            if (fit := self._fit(component, sample, fits)) and component in kernels and fit.upper > -math.inf:
                ComponentTest(kernels[component], blankets, fit, self.findings).test()

    def _test_with_gaps(self, filled: CountTable | None) -> None:
        """What is missing may depend on any observed value, so no test may simply drop the incomplete rows."""
        for block in () if self._is_impossible else self._blocks:
            self._fit(block, self._sample, self._fits)
        if filled is None:
            self._test_around_gaps()
            return
        self._test(self._graph, filled, {})
        # The filled table says how many constraints are active, and the incomplete one how far they fail.
        # Only the filled table's tests know their own clustering.
        df = Discrepancy.total(self.findings.terms).df
        if not self.findings.left_out and not self._sample.is_clustered:
            self.findings.terms = [deviance_test(2 * self.misfit, df, self._sample)]

    def _test_around_gaps(self) -> None:
        """The constraints that need no value filled in."""
        table, graph, findings = self._sample, self._graph, self.findings
        lacking = [name for name in graph.nodes if (table.column(name) == MISSING).any()]
        masks, (gaps,) = MaskGraph.of(graph), masks_of([lacking], graph.nodes)
        below = descendants(masks, gaps, (1 << len(graph.nodes)) - 1)
        if self.misfit:
            findings.leave_out(
                f"most constraints on {listed(lacking)} and their descendants: too few rows are complete to fill "
                f"in the table; check fewer variables, or use {option('missing', 'drop')} if the gaps are haphazard"
            )

        def is_complete_but_below(separation: Separation) -> bool:
            pair = 1 << separation.variable | 1 << separation.other
            return bool(pair & below and not (pair | separation.given) & gaps and not separation.steps)

        Equalities(masks, self._sample, findings).test_pairs(is_complete_but_below)
        if len(lacking) == 1:  # given all the rest, it is then missing completely at random
            seen = self._sample.select(table.column(lacking[0]) != MISSING)
            Equalities(masks, seen, findings).test_blanket(graph.nodes.index(lacking[0]))
        if kept := [name for v, name in enumerate(graph.nodes) if not below >> v & 1]:
            edges = [(parent, name) for name in kept for parent in graph.parents(name)]
            part = ADMG(edges, (cause.intersection(kept) for cause in graph.confounded), kept)
            self._test(part, table.margin(kept), {})


def _refuse_long_fit(component: Component, table: CountTable) -> None:
    """Past these sizes EM takes minutes and seldom settles, so that no test would come of it."""
    if not component.causes:
        return
    cells, members = table.margin(component.variables, component.members), frozenset(component.members)
    outside = {frozenset(parents) - members for parents in component.parents}
    if members not in map(frozenset, component.causes):
        if len(cells.counts) > MAX_CELLS_FOR_EM:
            raise SizeError(f"it has several hidden causes and over {MAX_CELLS_FOR_EM:,} observed cells")
        return
    fits_its_frequencies = len(outside) == 1 and cells.is_plain
    largest = np.bincount(cells.groups(frozenset.intersection(*outside))).max()
    if largest > MAX_OBSERVATIONS and not fits_its_frequencies:
        raise SizeError(f"one of its strata has over {MAX_OBSERVATIONS:,} observed cells")
