"""Curves by rows: with covariates, or a continuous outcome."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Protocol

import numpy as np

from admg2pymc.compiler.expansion import Expansion, expand
from admg2pymc.compiler.expressions import Polynomial
from admg2pymc.compiler.language import events_text
from admg2pymc.effects.by_rows.analysis import RowAnalysis
from admg2pymc.effects.by_rows.limits import Limited
from admg2pymc.effects.by_rows.polynomials import Polynomials
from admg2pymc.effects.by_rows.question import Question
from admg2pymc.effects.by_rows.study import Study
from admg2pymc.effects.ranges import Ranges
from admg2pymc.effects.sensitivity.amounts import (
    NoAmount,
    as_shown,
    check_odds_ratio,
    confounded_with,
    keeping_to,
)
from admg2pymc.effects.sensitivity.claims import ARROW, CAUSE, GraphClaim
from admg2pymc.effects.sensitivity.curves import Curve
from admg2pymc.errors import listed
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.ancestry import ancestors
from admg2pymc.graph.formats.drawing import hide
from admg2pymc.learning.conditionals import LearntTable, Linearised
from admg2pymc.learning.roles import given_covariates, possible_covariates

_FINE_GRID = 48  # an odds ratio reweighs the outcome's whole distribution
_COARSE_GRID = 6  # an arrow into the outcome doubles the entries of its response types
_NONE = 1e-6


class Asking(Protocol):
    def __call__(self, graph: ADMG, assumptions: tuple[str, ...], more: tuple[str, ...] = ()) -> Question:
        """The same query of another graph, with more covariates."""


class RowCurve(Curve):
    def __init__(self, study: Study, at: Callable[[float], Polynomials], level: float) -> None:
        self._study, self._at, self._level = study, at, level
        self._ranges = cache(self._ranges_at)
        self.least = self._surely = 0.0

    def require(self, polynomials: Limited) -> None:
        """Finds the least share from the rows' own lower bounds on it."""
        learnt = self._study.learnt(in_sample=not self._study.fit.has_features)
        least, self._surely = polynomials.least(polynomials.excesses[-1], learnt, self._level)
        self.least = min(least, 1.0) if least > _NONE else 0.0

    def bound(self, amount: float, sign: int) -> float:
        return self._ranges(amount).bounds[sign < 0]  # type: ignore[index]

    def limit(self, amount: float, sign: int) -> float:
        return self._ranges(amount).interval[sign < 0]  # type: ignore[index]

    def is_refuted(self, amount: float) -> bool:
        return amount < self._surely - _NONE

    def _ranges_at(self, amount: float) -> Ranges:
        study = copy.copy(self._study)
        study.polynomials = self._at(amount)
        (analysis := RowAnalysis(study, self._level, True)).estimate()
        return analysis.ranges


def share_curve(claim: GraphClaim, asked: Asking, level: float, seed: int) -> RowCurve:
    """Splitting a continuous outcome between the points of a grid makes no unit respond that did not."""
    first = asked(claim.graph, claim.assume)
    levels = first.levels
    if claim.kind == ARROW and claim.ends[0] in first.numeric:
        raise NoAmount(f"{claim.ends[0]!r} is continuous")
    # Posed as an assumption on units, the claim keeps its variables from becoming covariates.
    posed = events_text(keeping_to(claim, levels, natural=claim.graph.nodes), levels)
    question = asked(claim.graph, (*claim.assume, posed))
    drawn = question.casting.roles(question.query, question.levels, ()).graph.nodes
    kept = keeping_to(claim, question.levels, natural=set(claim.graph.nodes).difference(drawn))
    limit = f"P({events_text(kept, question.levels)}) >= 1"
    finest = _COARSE_GRID if claim.kind == ARROW and claim.ends[1] in question.mentions.averaged else math.inf
    study = Study(replace(question, assume=(*claim.assume, limit)), seed, keep_all=True, finest=finest)
    limited = study.polynomials
    assert isinstance(limited, Limited)
    curve = RowCurve(study, limited.loosened, level)
    curve.require(limited)
    return curve


def odds_ratio_curve(claim: GraphClaim, asked: Asking, level: float, seed: int) -> RowCurve:
    """The treatment's causes become covariates, and all else is projected out."""
    graph, (treatment, outcome) = claim.graph, claim.ends
    question = asked(graph, claim.assume)
    check_odds_ratio(claim, question.levels)
    if len(confounded_with(claim, treatment)) > 1:
        raise NoAmount(f"{treatment!r} has another hidden cause")
    causes = ancestors(graph, graph.parents(treatment))
    if stuck := sorted(causes - possible_covariates(graph, claim.ends)):
        raise NoAmount(
            f"with covariates the causes of {treatment!r} must be covariates too, and {listed(stuck)} cannot"
        )
    if claim.assume or not question.mentions.names <= set(claim.ends):
        raise NoAmount(
            f"with covariates there can be no assumption, and the query can name only {listed(claim.ends)}"
        )
    pair = given_covariates(graph, causes)
    pair = hide(ADMG(pair.directed, pair.confounded, pair.nodes), set(pair.nodes) - {treatment, outcome})
    study = Study(asked(pair, (), tuple(sorted(causes))), seed, grid=_FINE_GRID)
    reweighed = Reweighed(expand(study.query, study.graph, study.table, {}))
    return RowCurve(study, reweighed.at, level)


class Reweighed(Polynomials):
    """Bounds under Tan's odds ratio, in a graph of a treatment and its outcome (Dorn, Guo and Kallus 2024).

    The outcomes that the other arm would have had are those of this arm, reweighed by factors within the ratio. The
    least mean gives the greatest weight to those under a quantile, and any other threshold gives a lower value.
    """

    def __init__(self, expansion: Expansion) -> None:
        super().__init__(expansion)
        (self._block,), self._ratio = expansion.blocks, 1.0
        treatment, outcome = self._block.plan.mechanisms
        self._is_outcome_first = outcome.name < treatment.name
        # For each factor: the arm that it sets, and where it holds among the treatment's and the outcome's values.
        self._holds = np.zeros((expansion.size, 2, 2, outcome.levels))
        self._holds[0, 0] = 1
        for position, factor in zip(self._block.positions, self._block.factors, strict=True):
            responses: dict[int, int | slice] = dict(factor)
            taken = responses.pop(0, slice(None))
            if len(responses) > 1:
                raise NoAmount("with covariates the query cannot compare a unit's two outcomes")
            ((entry, value),) = (responses or {1: slice(None)}).items()
            self._holds[position, entry - 1, taken, value] = 1

    def at(self, amount: float) -> Reweighed:
        other = copy.copy(self)
        other._ratio = as_shown(CAUSE, amount)
        return other

    def lower(self, polynomial: Polynomial, learnt: LearntTable) -> Linearised:
        costs = np.tensordot(polynomial.coefficients, self._holds[polynomial.factors[:, 0]], 1)
        cells = learnt.c_factor(self._block.component)
        shape = (len(cells), -1, 2) if self._is_outcome_first else (len(cells), 2, -1)
        cells = np.moveaxis(cells.reshape(shape), 1 + self._is_outcome_first, 1)
        gradient, chances = np.zeros(cells.shape), cells.sum(axis=2, keepdims=True)
        for arm, other in ((0, 1), (1, 0)):
            shares, unseen = cells[:, arm] / chances[:, arm], costs[arm, other]
            order = np.argsort(unseen, kind="stable")
            is_under = np.cumsum(shares[:, order], axis=1)[:, :-1] < 1 / (1 + self._ratio)
            threshold = unseen[order][is_under.sum(axis=1)][:, None]
            excess = unseen - threshold
            worth = threshold + excess * np.where(excess < 0, self._ratio, 1 / self._ratio)
            mean = (shares * worth).sum(axis=1, keepdims=True)
            gradient[:, arm] += costs[arm, arm] + chances[:, other] / chances[:, arm] * (worth - mean)
            gradient[:, other] += mean
        value = (gradient * cells).sum(axis=(1, 2))
        flat = np.moveaxis(gradient, 1, 1 + self._is_outcome_first).reshape(len(cells), -1)
        return Linearised(value, {self._block.component: flat})
