"""The steps of `effect`, the most useful first, so that a stop at any time leaves a valid result."""

from __future__ import annotations

import math

import numpy as np

from admg2pymc.compiler import queries
from admg2pymc.compiler.assumptions import assumptions_that_apply, on_units, restrictions_of
from admg2pymc.compiler.expansion import components_read
from admg2pymc.compiler.language import parse_query
from admg2pymc.compiler.questions import refuse_counterfactuals
from admg2pymc.constraints.api import LEVEL, p_value_of
from admg2pymc.constraints.result import p_in_words
from admg2pymc.data.table import CountTable
from admg2pymc.display import brief
from admg2pymc.effects.fullest import fullest_graph
from admg2pymc.effects.graphs import Source, candidates
from admg2pymc.effects.posterior import draw_mixture
from admg2pymc.effects.ranges import Ranges, Solver
from admg2pymc.effects.result import Adjustment, GraphEffect
from admg2pymc.effects.sensitivity.remedies import remedies
from admg2pymc.errors import SizeError
from admg2pymc.graph.admg import ADMG
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim
from admg2pymc.priors import LatentClass, Prior
from admg2pymc.runtime.clock import tick


class Analysis:
    def __init__(
        self,
        source: Source,
        table: CountTable,
        text: str,
        assume: tuple[str, ...],
        prior: Prior,
        level: float | None,
    ) -> None:
        """Without a level there are the bounds alone. Refuses what it can before any long work."""
        self._table, self._assume, self._prior, self._level = table, assume, prior, level
        self._text = text
        query = self._query = parse_query(text, table.levels)
        queries.refuse_constants(query, table.levels)
        widest, self._candidates = queries.widest_span(query, table.levels), candidates(source, query, table)
        # One for each candidate. Those that read the same components share it.
        self._solvers: list[Solver] = []
        shared: dict[object, Solver] = {}
        for graph, *_ in self._candidates:
            if isinstance(prior, LatentClass):
                refuse_counterfactuals(query, graph, table.levels)
            restrictions_of(of_units := on_units(assume, table.levels), graph, table.levels)
            if (read := components_read(query, graph, table) if of_units == assume else graph) not in shared:
                shared[read] = Solver(query, graph, table, assume, bool(level))
            self._solvers.append(shared[read])
        self._fullest: GraphEffect | None = None
        if level is not None and not isinstance(source, ADMG):
            fullest = fullest_graph(source.knowledge, query, table)
            unknown = Ranges(widest, None, widest, False)
            self._fullest = GraphEffect(fullest, math.nan, 0.0, unknown, math.nan, found=False)
        self.adjustment: Adjustment | None = None
        self.refuted: bool | None = None
        self.draws: np.ndarray | None = None
        self.cautions: list[str] = []
        self.problems: list[str] = []
        self._medians: dict[Solver, float] = {}

    def run(self, sampling: Sampling, with_posterior: bool = True) -> None:
        self.find_ranges()
        self._check(sampling.seed)
        if self._level is not None and with_posterior and self._solvers[0].expansion is not None:
            try:
                self._draw(sampling)
            except SizeError as error:
                if any(solver.ranges.bounds is None for solver in self._solvers):
                    raise
                self.cautions.append(f"there is no posterior, since {error}")

    def find_ranges(self) -> None:
        for solver in dict.fromkeys(self._solvers):
            try:
                solver.bound()
            except SizeError as error:
                if not isinstance(self._prior, LatentClass) or self._level is None:
                    raise
                solver.ranges = Ranges(None, None, None, False)
                self.cautions[:] = [f"there are no bounds and no interval, since {error}"]
        for solver in dict.fromkeys(self._solvers):
            if self._level is not None and solver.ranges.bounds is not None:
                solver.widen(self._level)
        if self._fullest is not None and self._level is not None:
            try:
                self._fullest = self._fullest._replace(
                    ranges=self._ranges_in(self._fullest.graph, self._level)
                )
            except SizeError as error:
                self.cautions.append(
                    f"the interval holds every possible value, since it must allow for what the search left out, "
                    f"and {error}; search among fewer variables, or pass the graph that you are willing to assume"
                )

    def _ranges_in(self, graph: ADMG, level: float) -> Ranges:
        stated = assumptions_that_apply(self._assume, graph, self._table.levels)
        solver = Solver(self._query, graph, self._table, stated, True)
        solver.bound()
        solver.widen(level)
        return solver.ranges

    def by_graph(self) -> tuple[GraphEffect, ...]:
        rows = []
        for (graph, probability, weight), solver in zip(self._candidates, self._solvers, strict=True):
            ranges = solver.ranges
            if isinstance(self._prior, LatentClass) and not ranges.identified:
                ranges = ranges._replace(bounds=None, inner=None)
            rows.append(GraphEffect(graph, probability, weight, ranges, self._medians.get(solver, math.nan)))
        if self._fullest is not None:
            read = components_read(self._query, self._fullest.graph, self._table)
            medians = (
                m
                for solver, m in self._medians.items()
                if solver.expansion and read == tuple(b.component for b in solver.expansion.blocks)
            )
            rows.append(self._fullest._replace(median=next(medians, math.nan)))
        return tuple(rows)

    def _check(self, seed: int) -> None:
        graph = self._candidates[0].graph
        if (p_value := p_value_of(graph, self._table, self._assume, seed)) is not None:
            self.refuted = p_value <= LEVEL
            self.cautions += [refutation(graph, self._assume, p_value)] * self.refuted
            if self.refuted:
                self.cautions[-1] += "".join(
                    f". {each}" for each in remedies(graph, self._table, self._assume)
                )
        tick()

    def _draw(self, sampling: Sampling) -> None:
        tick()
        weighted = {
            solver: candidate
            for candidate, solver in zip(self._candidates, self._solvers, strict=True)
            if candidate.weight
        }
        claims = [Claim(each.graph, on_units(self._assume, self._table.levels)) for each in weighted.values()]
        weights = [each.weight for each in weighted.values()]
        self.draws, medians, self.problems = draw_mixture(
            self._text, claims, weights, self._table, self._prior, sampling
        )
        self._medians = dict(zip(weighted, medians, strict=True))


def refutation(graph: ADMG, assume: tuple[str, ...], p_value: float) -> str:
    return (
        f"check refutes {brief(graph)}{' with its assumptions' if assume else ''} "
        f"({p_in_words(p_value)}), and the effect rests on it; run check to see what fails"
    )
