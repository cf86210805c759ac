"""What one graph and the data say of a query, before any prior enters."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.assumptions import Restrictions
from admg2pymc.compiler.expansion import Expansion
from admg2pymc.compiler.expressions import Span, negated
from admg2pymc.effects.best_fits import best_fits
from admg2pymc.effects.bounds import Bounder, rescaled
from admg2pymc.effects.identification import is_identified
from admg2pymc.effects.profile import profile_margin, quantile_of
from admg2pymc.effects.replicates import replicate_margins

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
    """Narrows `ranges` from what needs no data, so that they are valid wherever it is stopped."""

    def __init__(
        self, expansion: Expansion, restrictions: Restrictions, widest: Span, with_interval: bool
    ) -> None:
        self.expansion, self._restrictions, self._widest = expansion, restrictions, widest
        self.ranges = Ranges(widest, None, widest if with_interval else None, False)

    def bound(self) -> None:
        self.ranges = self.ranges._replace(identified=is_identified(self.expansion))
        self._fits = best_fits(self.expansion)
        expression = rescaled(self.expansion.expression, self._fits.region)
        self.expansion = self.expansion._replace(expression=expression)
        self._bounder = Bounder(self._fits.region)
        self._bounds = self._clipped(*self._bounder.span(self.expansion.expression))
        self.ranges = self.ranges._replace(bounds=self._bounds)
        self.reach(search=False)

    def reach(self, search: bool) -> None:
        """With `search`, by the slow look for models of several causes."""
        if not all(program.is_settled for program in self._fits.region.programs):
            return  # no model is known to fit best
        if self._bounds[1] - self._bounds[0] < _POINT:
            self.ranges = self.ranges._replace(inner=self._bounds)
        for sign, bound in zip((1, -1), self._bounds, strict=True):
            reached = self.ranges.inner or ()
            if not any(_agree(bound, end) for end in reached):
                value = self._bounder.reached(self.expansion.expression, sign, search)
                if not math.isnan(value):
                    values = [*reached, float(np.clip(value, *self._bounds))]
                    self.ranges = self.ranges._replace(inner=(min(values), max(values)))

    def widen(self, level: float) -> None:
        expression, (region, convex), (low, high) = self.expansion.expression, self._fits, self._bounds
        survey = next((block.plan.data.survey for block in self.expansion.blocks), None)
        profiled = [
            profile_margin(signed, self._bounder.extreme(expression, sign).point, convex, level, survey)
            for signed, sign in ((expression, 1), (negated(expression), -1))
        ]
        # The components' likelihoods are independent, so their margins add in squares (Zou and Donner 2008).
        below, above = np.hypot(profiled, replicate_margins(self.expansion, region, level))
        is_point = self.ranges.identified and high - low < _POINT
        error = float(below + above) / (2 * quantile_of(level, survey)) if is_point else None
        self.ranges = self.ranges._replace(interval=self._clipped(low - below, high + above), error=error)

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
