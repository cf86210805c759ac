"""The two ways to an answer that `effect` has, from a count table and by rows, with one claim given up."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from admg2pymc.compiler.expansion import components_read
from admg2pymc.compiler.expressions import Span
from admg2pymc.compiler.language import Levels, Query, parse_query
from admg2pymc.compiler.queries import refuse_constants, widest_span
from admg2pymc.constraints.api import p_value_by_rows, p_value_of
from admg2pymc.data.table import CountTable
from admg2pymc.data.unmeasured import population_table
from admg2pymc.effects.by_rows.analysis import RowAnalysis
from admg2pymc.effects.by_rows.question import Question, RowOptions, Wording, question_by_rows
from admg2pymc.effects.by_rows.study import Study
from admg2pymc.effects.ranges import SHARP_WITHIN, Ranges, Solver
from admg2pymc.effects.sensitivity.amounts import NoAmount, confounded_with
from admg2pymc.effects.sensitivity.claims import ASSUMPTION, CAUSE, GraphClaim
from admg2pymc.effects.sensitivity.curves import Curve, TableCurve
from admg2pymc.effects.sensitivity.row_curves import odds_ratio_curve, share_curve
from admg2pymc.errors import DataError
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats.drawing import hide
from admg2pymc.learning.roles import given_covariates


class Route(ABC):
    graph: ADMG  # whose claims can be given up
    levels: Levels
    table: CountTable
    text: str
    query: Query
    widest: Span
    covariates: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @abstractmethod
    def ranges(self) -> tuple[Span, Span]:
        """The bounds and the interval with every claim kept."""

    @abstractmethod
    def without(self, claim: GraphClaim, is_same: Callable[[Span], bool]) -> tuple[Span, Span] | None:
        """The same without a claim, or None if the answer does not rest on it."""

    @abstractmethod
    def curve(self, claim: GraphClaim) -> Curve: ...

    @abstractmethod
    def p_value(self, claim: GraphClaim | None) -> float | None:
        """That of `check`, without the claim if one is given."""


def route_for(
    graph: ADMG,
    data: Any,
    wording: Wording,
    assumptions: tuple[str, ...],
    options: RowOptions,
    described: Mapping[str, Any],
    level: float,
    seed: int,
) -> Route:
    if question := question_by_rows(graph, data, wording, assumptions, options, described):
        return RowRoute(question, level, seed)
    table = population_table(data, graph, described, "sensitivity")
    return TableRoute(graph, table, wording.text(table.levels), assumptions, level, seed)


class TableRoute(Route):
    def __init__(
        self, graph: ADMG, table: CountTable, text: str, assumptions: tuple[str, ...], level: float, seed: int
    ) -> None:
        self.graph, self.table, self.levels, self.text = graph, table, table.levels, text
        self._assumptions, self._level, self._seed = assumptions, level, seed
        self.query = parse_query(text, table.levels)
        refuse_constants(self.query, table.levels)
        self.widest = widest_span(self.query, table.levels)
        self._solver, self._is_solved = Solver(self.query, graph, table, assumptions, True), False

    def ranges(self) -> tuple[Span, Span]:
        if not self._is_solved:
            self._solver.bound()
            self._solver.widen(self._level)
            self._is_solved = True
        return _spans(self._solver.ranges)

    def without(self, claim: GraphClaim, is_same: Callable[[Span], bool]) -> tuple[Span, Span] | None:
        if (
            claim.kind != ASSUMPTION
            and self._solver.expansion is not None
            and claim.assume == self._assumptions
        ):
            read = (components_read(self.query, graph, self.table) for graph in (self.graph, claim.graph))
            if len(set(read)) == 1:
                return None
        solver = Solver(self.query, claim.graph, self.table, claim.assume, True)
        solver.bound()
        if is_same(_spans(solver.ranges)[0]):
            return None
        solver.widen(self._level)
        return _spans(solver.ranges)

    def curve(self, claim: GraphClaim) -> Curve:
        curve = TableCurve(claim, self.table, self.query, self._level)
        if claim.kind == CAUSE and len(confounded_with(claim, treatment := claim.ends[0])) > 1:
            kept, at_one = self.ranges()[0], (curve.bound(0.0, 1), curve.bound(0.0, -1))
            if np.ptp(at_one) > np.ptp(kept) + 10 * SHARP_WITHIN:
                raise NoAmount(
                    f"{treatment!r} has another hidden cause, so an odds ratio of 1 is not the graph as drawn"
                )
        return curve

    def p_value(self, claim: GraphClaim | None) -> float | None:
        graph, assumptions = (self.graph, self._assumptions) if claim is None else (claim.graph, claim.assume)
        return p_value_of(graph, self.table, assumptions, self._seed)


class _ByRows(RowOptions):
    """Keeps to the rows even where a smaller graph could be answered from a count table."""

    @property
    def used(self) -> list[str]:
        return super().used or ["covariates"]


class RowRoute(Route):
    """The claims are those among the variables that are no covariates, since the graph holds given these."""

    def __init__(self, question: Question, level: float, seed: int) -> None:
        self._question, self._level, self._seed = question, level, seed
        self._study = study = Study(question, seed)
        self.covariates, self.table, self.text, self.query = (
            study.covariates,
            study.table,
            question.text,
            study.query,
        )
        self._given = tuple(name for name in study.covariates if name not in question.mentions.is_set)
        self.graph, self.levels = given_covariates(question.graph, self._given), question.levels
        self.widest = widest_span(study.query, study.table.levels)

    def ranges(self) -> tuple[Span, Span]:
        analysis = self._analysed(self._study)
        self.cautions, self.notes = tuple(analysis.cautions), analysis.adjustment.notes
        return _spans(analysis.ranges)

    def without(self, claim: GraphClaim, is_same: Callable[[Span], bool]) -> tuple[Span, Span] | None:
        try:
            question = self._asked(claim.graph, claim.assume)
        except DataError:  # a continuous cause can no longer be a covariate, and to hide it is always valid
            unnamed = self._question.numeric.intersection(claim.graph.nodes) - self._question.mentions.names
            question = self._asked(hide(claim.graph, unnamed), claim.assume)
        study = Study(question, self._seed)
        if (
            len(
                {
                    (each.graph, frozenset(each.covariates), each.question.assume)
                    for each in (study, self._study)
                }
            )
            == 1
        ):
            return None
        spans = _spans(self._analysed(study).ranges)
        return None if is_same(spans[0]) else spans

    def curve(self, claim: GraphClaim) -> Curve:
        curve = odds_ratio_curve if claim.kind == CAUSE else share_curve
        try:
            return curve(claim, self._asked, self._level, self._seed)
        except DataError as error:
            raise NoAmount(str(error)) from None

    def p_value(self, claim: GraphClaim | None) -> float | None:
        first, options = self._question, self._question.options
        graph, assumptions = (first.graph, first.assume) if claim is None else (claim.graph, claim.assume)
        covariates = options.covariates if claim is None else self._given
        learning: dict[str, Any] = {
            "chances": options.chances,
            "learner": options.learner,
            "executor": options.executor,
        }
        return p_value_by_rows(
            graph, first.frame, assumptions, self._seed, covariates=covariates, **learning, **first.described
        )

    def _asked(self, graph: ADMG, assumptions: tuple[str, ...], more: tuple[str, ...] = ()) -> Question:
        """Of another graph, with the same covariates and any more."""
        first = self._question
        options = _ByRows(*first.options._replace(covariates=[*self._given, *more]))
        question = question_by_rows(
            graph, first.frame, Wording(first.text), assumptions, options, first.described
        )
        assert question is not None
        return question

    def _analysed(self, study: Study) -> RowAnalysis:
        analysis = RowAnalysis(study, self._level, True)
        analysis.estimate()
        return analysis


def _spans(ranges: Ranges) -> tuple[Span, Span]:
    assert ranges.bounds is not None and ranges.interval is not None
    return ranges.bounds, ranges.interval
