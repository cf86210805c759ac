"""The steps of `effect` by rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.compiler import queries
from admg2pymc.compiler.expansion import components_read
from admg2pymc.compiler.expressions import Span
from admg2pymc.constraints.api import LEVEL, p_value_by_rows
from admg2pymc.display import counted
from admg2pymc.effects.analysis import refutation
from admg2pymc.effects.by_rows.inversion import Inverter
from admg2pymc.effects.by_rows.limits import Limited
from admg2pymc.effects.by_rows.polynomials import as_ratio
from admg2pymc.effects.by_rows.study import Study
from admg2pymc.effects.ranges import Ranges
from admg2pymc.effects.result import Adjustment, GraphEffect
from admg2pymc.errors import listed, option
from admg2pymc.graph.admg import sorted_causes
from admg2pymc.inference.settings import Sampling
from admg2pymc.learning.conditionals import LearntTable, standard_error
from admg2pymc.learning.covariates import gaps_of
from admg2pymc.runtime.clock import tick


class _Estimate(NamedTuple):
    bounds: Span
    interval: Span
    error: float
    is_thin: np.ndarray


class RowAnalysis:
    """`ranges` are valid wherever it is stopped."""

    def __init__(self, study: Study, level: float, with_interval: bool) -> None:
        self._study, self._level, self._with_interval = study, level, with_interval
        self._widest = queries.widest_span(study.query, study.table.levels)
        self.ranges = Ranges(self._widest, None, self._widest if with_interval else None, False)
        self.adjustment = Adjustment(study.covariates)
        self.refuted: bool | None = None
        self.cautions: list[str] = []
        self.problems: list[str] = []
        self.draws = None

    def run(self, sampling: Sampling, with_posterior: bool = False) -> None:
        self.estimate()
        self._check(sampling.seed)
        self._doubt_limits()

    def estimate(self) -> None:
        """Without covariates the bounds are the table's own, and folds only keep their interval honest."""
        study = self._study
        learnt = study.learnt(in_sample=not study.fit.has_features)
        bounds, interval, error, is_thin = self._estimate(learnt)
        if self._with_interval and not (study.fit.has_features or study.is_identified):
            other = self._estimate(study.learnt()).interval
            interval = min(interval[0], other[0]), max(interval[1], other[1])
        self.ranges = Ranges(
            bounds,
            bounds if study.is_identified else None,
            interval if self._with_interval else None,
            study.is_identified,
            error if study.is_identified and self._with_interval else None,
        )
        overlap = self._overlap(learnt).assign(thin=is_thin)
        self.adjustment = Adjustment(study.covariates, overlap, tuple(self._notes(int(is_thin.sum()))))

    def by_graph(self) -> tuple[GraphEffect, ...]:
        return (GraphEffect(self._study.question.graph, math.nan, 1.0, self.ranges, math.nan),)

    def _estimate(self, learnt: LearntTable) -> _Estimate:
        inverter = Inverter(self._study.polynomials, learnt, self._level)
        low, high = inverter.ends(self._study.polynomials.expression, self._widest)
        # Each end has an error of its own, so bounds that nearly meet can cross.
        values = (low.value, high.value) if low.value <= high.value else ((low.value + high.value) / 2,) * 2
        values = (values[0],) * 2 if self._study.is_identified and np.isfinite(values).all() else values
        limits = min(low.limit, values[0]), max(high.limit, values[1])
        bounds, interval = (tuple((np.clip(span, *self._widest) + 0.0).tolist()) for span in (values, limits))
        error = (
            standard_error(learnt.rows, low.influence)
            if low.influence.any() or low.allowance < math.inf
            else math.inf
        )
        if inverter.is_thin.any():  # the scores' own spread hides what was never seen
            error = max(error, (interval[1] - interval[0]) / (2 * inverter.quantile))
        return _Estimate(bounds, interval, error, inverter.is_thin)

    def _overlap(self, learnt: LearntTable) -> pd.DataFrame:
        """The chances of the values that the components which are read take from outside."""
        study, columns = self._study, {}
        for part in components_read(study.query, study.graph, study.table):
            if outside := tuple(name for name in part.variables if name not in part.members):
                cells = pd.MultiIndex.from_product(
                    [list(map(str, study.table.levels[name])) for name in outside]
                )
                for cell, chances in zip(cells, learnt.chances(outside).T, strict=True):
                    columns[f"P({', '.join(map('='.join, zip(outside, cell, strict=True)))})"] = chances
        return pd.DataFrame(columns, study.frame.index)

    def _notes(self, thin: int) -> list[str]:
        study, said = self._study, []
        if thin:
            said.append(
                f"{counted(thin, 'unit')} of {len(study.frame):,} had almost no chance of an arm that the query needs, "
                "so the interval allows for any outcome there; see overlap(), and ask of the others alone to narrow it."
            )
        for name in study.numbers if thin or not study.is_identified else ():
            if name not in study.question.support:
                low, *_, high = study.table.levels[name]
                said.append(
                    f"{name} is taken to lie in its observed range, {low:.6g} to {high:.6g}; "
                    f"{option('support')} gives another."
                )
        if study.is_identified:
            return said
        if study.dropped:
            said.append(
                f"{listed(study.dropped)} had too many values, and projecting them out may have cost identification."
            )
        if lost := study.roles.lost_instruments:
            said.append(
                f"{listed(lost)} served as covariates and not as instruments; only a few discrete values can."
            )
        causes = [
            cause
            for cause in sorted_causes(study.graph)
            for part in study.polynomials.open
            if cause[0] in part.members
        ]
        ratio = as_ratio(study.polynomials.expression)
        if (
            len(causes) > 1
            or study.graph != study.roles.graph
            or ratio is None
            or not study.polynomials.is_separable(ratio[0])
        ):
            said.append(
                "Several hidden causes or terms were bounded as if apart or as one, so narrower bounds may exist."
            )
        return said

    def _check(self, seed: int) -> None:
        question, options = self._study.question, self._study.question.options
        graph, covariates = question.casting.for_check(question.graph, self._study.covariates)
        rows = question.frame
        if question.described.get("missing") == "drop":  # or the warning would repeat
            rows = rows[~np.logical_or.reduce([gaps_of(rows[name]) for name in (*graph.nodes, *covariates)])]
        p_value = p_value_by_rows(
            graph,
            rows,
            question.assume,
            seed,
            covariates=covariates,
            chances=options.chances,
            learner=options.learner,
            executor=options.executor,
            **question.described,
        )
        if p_value is not None:
            self.refuted = p_value <= LEVEL
            self.cautions += [refutation(question.graph, question.assume, p_value)] * self.refuted
        tick()

    def _doubt_limits(self) -> None:
        study = self._study
        if not isinstance(limited := study.polynomials, Limited):
            return
        learnt = study.learnt(in_sample=not study.fit.has_features)
        level = 1 - 2 * LEVEL / len(limited.excesses)
        least, surely = max(
            (limited.least(each, learnt, level) for each in limited.excesses), key=lambda pair: pair[1]
        )
        if surely > 1e-6:
            self.refuted = True
            self.cautions.append(
                f"the data refute {' and '.join(study.question.assume)}, and the effect rests on it; a limit on the "
                f"population must be loosened by about {least:.3g} to fit"
            )
