"""The tests of a graph with selection, with latent levels, or with assumptions on the population."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import networkx as nx

from admg2pymc.compiler.assumptions import assumptions_that_apply, is_tied, on_units
from admg2pymc.compiler.language import parse_comparisons
from admg2pymc.compiler.queries import every_response
from admg2pymc.constraints.equalities import Equalities
from admg2pymc.constraints.examination import Examination
from admg2pymc.constraints.findings import Constraint, Tested
from admg2pymc.data.table import CountTable
from admg2pymc.errors import PriorError
from admg2pymc.graph.admg import ADMG, sorted_causes, sorted_names
from admg2pymc.graph.formats.drawing import hide
from admg2pymc.graph.masks import MaskGraph, masks_of
from admg2pymc.inference.polynomial.assumed import fit_assuming, least_loosening, problem_of
from admg2pymc.inference.polynomial.fits import Misfit, misfit
from admg2pymc.runtime.clock import tick


def examination_of(graph: ADMG, sample: CountTable, assumptions: Sequence[str], seed: int) -> Examination:
    kind = PopulationExamination if is_tied(graph, assumptions, sample.levels) else Examination
    return kind(graph, sample, assumptions, seed)


class PopulationExamination(Examination):
    """Latent variables are tested as hidden ones of any size. Under selection only independences are tested."""

    def __init__(self, graph: ADMG, sample: CountTable, assumptions: Sequence[str], seed: int) -> None:
        self._problem, self._assumptions = problem_of(graph, sample, assumptions), assumptions
        self._lost = 0.0
        measured = hide(ADMG(graph.directed, sorted_causes(graph), graph.nodes), graph.latent_levels)
        stated = assumptions_that_apply(on_units(assumptions, sample.levels), measured, sample.levels)
        if graph.selected:
            measured, stated = ADMG(itertools.combinations(graph.measured, 2), (), graph.measured), ()
        super().__init__(measured, sample.margin(graph.measured), stated, seed)

    @property
    def misfit(self) -> float:
        return (0.0 if self._problem.graph.selected else super().misfit) + self._lost

    @property
    def converged(self) -> bool:
        return self.in_time if self._problem.graph.selected else super().converged

    def _run(self) -> None:
        if self._problem.graph.selected:
            self._test_survivors()
        else:
            super()._run()
        if self._problem.conditions and not self._is_impossible:
            self._test_assumptions()

    def _test_survivors(self) -> None:
        graph, sample = self._problem.graph, self._sample
        self.findings.leave_out("all but the independences that survive selection")
        if sample.has_gaps:
            self.findings.leave_out("those too, since the sample has gaps as well")
            return
        dag, equalities = graph.to_networkx(), Equalities(MaskGraph.of(self._graph), sample, self.findings)
        for one, other in itertools.combinations(graph.measured, 2):
            tick("testing independences")
            allowed = {*graph.measured, *graph.selected} - {one, other}
            given = nx.find_minimal_d_separator(
                dag, one, other, included=set(graph.selected), restricted=allowed
            )
            if given is not None:
                (mask,) = masks_of([given.difference(graph.selected)], graph.measured)
                equalities.test_given(graph.measured.index(one), graph.measured.index(other), mask)

    def _test_assumptions(self) -> None:
        problem, levels = self._problem, self._problem.table.levels
        loosening, free = least_loosening(problem)
        try:
            found = misfit(fit_assuming(problem, self._assumptions), free)
        except PriorError:
            found = Misfit(float("inf"), 0.0)
        texts = [text for text in self._assumptions if parse_comparisons(text, levels)]
        names = sorted_names(r.variable for c in problem.conditions for r in every_response(c.excess))
        statement = f"the amount by which {' and '.join(texts)} must be loosened"
        constraint = Constraint("assumption", statement, names, loosening, 0.0, found.p_value)
        self.findings.tested.append(Tested(constraint, found.nats))
        self._lost = found.nats
