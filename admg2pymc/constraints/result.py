"""The result of a check."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd

from admg2pymc.constraints.findings import Constraint
from admg2pymc.data.table import CountTable
from admg2pymc.display import Report, Result, counted, with_assumptions
from admg2pymc.graph.admg import ADMG

SHOWN_ROWS = 10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Check(Result):
    """Whether a graph fits a table. One that is not refuted may still be false.

    Attributes:
        p_value: Of the hypothesis that some model of the graph, under `assume`, produced the data.
        misfit: The nats by which the graph's best fit falls short of the table's own frequencies. Twice it is the
            deviance. It grows with the number of cells even for a true graph, so judge by `p_value`.
            It is NaN where covariates are named or continuous.
        converged: Whether the work was finished and the best fit found. If not, `misfit` is a lower bound.
        left_out: What could not be tested or named, and why.
        covariates: Those that were named, and the drawn ones that are continuous or left the strata sparse.
    """

    graph: ADMG
    assume: tuple[str, ...]
    level: float
    p_value: float
    misfit: float
    converged: bool
    left_out: tuple[str, ...]
    random_seed: int
    covariates: tuple[str, ...] = ()
    _constraints: tuple[Constraint, ...]
    _data: CountTable

    @property
    def refuted(self) -> bool:
        """Whether `p_value` is at most `level`."""
        return self.p_value <= self.level

    def constraints(self) -> pd.DataFrame:
        """The constraints that were tested, the most violated first.

        `kind` is "independence", "verma", "inequality" or "assumption". The `value` of an inequality is its left
        side. That of an independence or a Verma constraint is the share of the rows that would have to move for it to
        hold, or with covariates a partial correlation, and its `bound` is 0. Each `p_value` allows for the number of
        rows, and for the picking of an inequality.
        """
        frame = pd.DataFrame(self._constraints, columns=list(Constraint._fields))
        return frame.astype(dict.fromkeys(("value", "bound", "p_value"), float))

    def _verdict(self) -> str:
        if self.refuted:
            return "refuted"
        return "only partly tested, and not refuted" if self.left_out else "not refuted"

    def _headline(self) -> str:
        verdict = f"{self._verdict()} at level {self.level:g}"
        misfit = f"misfit {'' if self.converged else 'at least '}{self.misfit:,.2f} nats"
        parts = [verdict, p_in_words(self.p_value), *[misfit] * (not math.isnan(self.misfit))]
        parts += [f"adjusted for {counted(len(self.covariates), 'covariate')}"] * bool(self.covariates)
        return ", ".join([*parts, self._data.size_in_words()])

    def _report(self) -> Report:
        broken = [worst for worst in self._constraints[:1] if self.refuted and worst.p_value <= self.level]
        notes = [f"most violated: {c.statement} ({c.value:.4g} against {c.bound:g})" for c in broken]
        notes += [f"left out: {what}" for what in self.left_out]
        heading = f"{self._headline()}: {with_assumptions(self.graph, self.assume)}"
        return Report([heading], notes=notes, details=self.constraints().head(SHOWN_ROWS))


def p_in_words(p_value: float) -> str:
    """The approximations behind a p-value say little about its digits far in the tail."""
    return "p < 1e-10" if p_value < 1e-10 else f"p = {p_value:.2g}"
