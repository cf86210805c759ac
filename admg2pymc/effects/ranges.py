"""What one graph and the data say of a query, before any prior enters."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.assumptions import is_tied, refuse_impossible_cells
from admg2pymc.compiler.expansion import Expansion, expand
from admg2pymc.compiler.expressions import Span, negated
from admg2pymc.compiler.language import Query
from admg2pymc.compiler.queries import widest_span
from admg2pymc.data.table import CountTable
from admg2pymc.effects.best_fits import best_fits
from admg2pymc.effects.bounds import Bounder, rescaled
from admg2pymc.effects.identification import is_identified
from admg2pymc.effects.polynomial_ranges import ProgramEnd, is_locally_identified
from admg2pymc.effects.profile import profile_margin, quantile_of
from admg2pymc.effects.replicates import replicate_margins
from admg2pymc.errors import SizeError
from admg2pymc.graph.admg import ADMG
from admg2pymc.inference.polynomial.assumed import fit_assuming, problem_of
from admg2pymc.inference.polynomial.extremes import Fibre
from admg2pymc.inference.polynomial.fits import CannotHold, ProgramFit, best_point
from admg2pymc.inference.polynomial.program import PolynomialProgram
from admg2pymc.inference.polynomial.steps import Stepper

SHARP_WITHIN = 1e-4
_POINT = 1e-7


class Ranges(NamedTuple):
    """See `Effect`."""

    bounds: Span | None
    inner: Span | None
    interval: Span | None
    identified: bool
    error: float | None = None  # the standard error, of a value that is identified

    @property
    def sharp(self) -> bool:
        if self.bounds is None or self.inner is None:
            return False
        return all(map(_agree, self.bounds, self.inner))


class Solver:
    """Narrows `ranges` from what needs no data, so that they are valid wherever it is stopped.

    Linear programs for each component come first, unless selection, latent levels or assumptions on the population
    tie the components together. The polynomial program takes whatever they leave open.

    Attributes:
        expansion: The query by components, or None where they are tied.
    """

    def __init__(
        self, query: Query, graph: ADMG, table: CountTable, assumptions: Sequence[str], with_interval: bool
    ) -> None:
        self._problem, self._assumptions = problem_of(graph, table, assumptions, query), assumptions
        self._widest, self._ends = widest_span(query, table.levels), list[ProgramEnd]()
        self.expansion: Expansion | None = None
        if not is_tied(graph, assumptions, table.levels):
            self.expansion = expand(query, graph, table, self._problem.restrictions)
            for block in self.expansion.blocks:
                refuse_impossible_cells(block.plan)
        self.ranges = Ranges(self._widest, None, self._widest if with_interval else None, False)
        self._bounds = self._widest

    def bound(self) -> None:
        if self.expansion is None:
            self._sharpen(fit := fit_assuming(self._problem, self._assumptions))
            inner = self.ranges.inner
            if self.ranges.sharp and inner and inner[1] - inner[0] < SHARP_WITHIN / 10:
                self._bounds = point = (sum(inner) / 2,) * 2
                self.ranges = Ranges(point, point, self.ranges.interval, is_locally_identified(fit))
            return
        self.ranges = self.ranges._replace(identified=is_identified(self.expansion))
        self._fits = region, _ = best_fits(self.expansion)
        self.expansion = self.expansion._replace(expression=rescaled(self.expansion.expression, region))
        expression, self._bounder = self.expansion.expression, Bounder(region)
        self._bounds = linear = self._clipped(*self._bounder.span(expression))
        self.ranges = self.ranges._replace(bounds=linear)
        if not all(program.is_settled for program in region.programs):
            return  # no model is known to fit best
        if linear[1] - linear[0] < _POINT:
            self.ranges = self.ranges._replace(inner=linear)
            return
        self._reach(
            *(region.reached(expression, self._bounder.extreme(expression, s).point, s) for s in (1, -1))
        )
        if not self.ranges.sharp:
            with suppress(SizeError, CannotHold):
                self._sharpen(best_point(Stepper(PolynomialProgram(self._problem))))
            if all(map(_agree, linear, self._bounds)) and any(each.is_relaxed for each in region.programs):
                self._ends = []  # the linear programs were right, and so is their interval

    def widen(self, level: float) -> None:
        (low, high), survey = self._bounds, self._problem.table.survey
        if self._ends or self.expansion is None:
            lower, upper = self._ends
            below, above = low - lower.limit(level, lambda: upper), upper.limit(level, lambda: lower) - high
            below, above = np.nan_to_num([below, above], posinf=np.inf)  # an infinite bound stays
        else:
            expression, (region, convex) = self.expansion.expression, self._fits
            profiled = [
                profile_margin(signed, self._bounder.extreme(expression, sign).point, convex, level, survey)
                for signed, sign in ((expression, 1), (negated(expression), -1))
            ]
            # The components' likelihoods are independent, so their margins add in squares (Zou and Donner 2008).
            below, above = np.hypot(profiled, replicate_margins(self.expansion, region, level))
        is_point = self.ranges.identified and high - low < _POINT
        error = float(below + above) / (2 * quantile_of(level, survey)) if is_point else None
        self.ranges = self.ranges._replace(interval=self._clipped(low - below, high + above), error=error)

    def _sharpen(self, fit: ProgramFit) -> None:
        fibre = Fibre(fit)
        ends = [ProgramEnd(fibre, sign, self._bounds) for sign in (1, -1)]
        try:
            for end in ends:
                end.solve()
            for end in ends:
                if not any(_agree(end.bound, reached) for reached in self.ranges.inner or ()):
                    end.reach()
        finally:
            self._bounds = self._clipped(*(end.bound for end in ends))
            self.ranges = self.ranges._replace(bounds=self._bounds)
            self._reach(*(end.reached for end in ends))
        self._ends = ends

    def _reach(self, *values: float) -> None:
        every = np.clip([*(self.ranges.inner or ()), *values], *self._bounds)
        if not np.isnan(every).all():
            self.ranges = self.ranges._replace(inner=(float(np.nanmin(every)), float(np.nanmax(every))))

    def _clipped(self, low: float, high: float) -> Span:
        """Rounding can cross the ends of a point, and leave dust on a zero."""
        low, high = sorted(np.clip([low, high], *self._widest).round(13) + 0.0)
        return float(low), float(high)


def united(each: list[Ranges]) -> Ranges:
    """Over several graphs. The value is identified only if all agree on it."""

    def hull(spans: list[Span | None]) -> Span | None:
        known = [span for span in spans if span is not None]
        return (min(low for low, _ in known), max(high for _, high in known)) if known else None

    all_bounds, inners, intervals, identified, errors = map(list, zip(*each, strict=True))
    bounds, interval = (None if None in spans else hull(spans) for spans in (all_bounds, intervals))
    agree = bounds is not None and all(np.allclose(span, bounds, 0, _POINT) for span in all_bounds)
    error = max(errors) if agree and None not in errors else None
    return Ranges(bounds, bounds and hull(inners), interval, all(identified) and agree, error)


def _agree(bound: float, reached: float) -> bool:
    return bound == reached or abs(bound - reached) <= SHARP_WITHIN
