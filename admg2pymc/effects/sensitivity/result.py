"""What `sensitivity` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.compiler.expressions import Span
from admg2pymc.compiler.language import quoted
from admg2pymc.data.table import CountTable
from admg2pymc.display import Report, Result, counted, with_assumptions
from admg2pymc.effects.result import number_in_words, span_in_words
from admg2pymc.effects.sensitivity.claims import ARROW, ASSUMPTION, CAUSE
from admg2pymc.errors import InputError, option
from admg2pymc.graph.admg import ADMG

CURVE_COLUMNS = ("amount", "low", "high", "interval_low", "interval_high")
_MOST_PRINTED = 15


class ClaimFinding(NamedTuple):
    """Of one claim. Amounts are NaN where it has none, or the work was stopped first."""

    kind: str
    claim: str
    ends: tuple[str, ...]
    bounds: Span  # without the claim, as is the interval
    interval: Span
    least: float = math.nan
    breakdown: float = math.nan
    robust_to: float = math.nan
    is_refuted: bool = False  # whether `least` is beyond sampling error

    def holding(self) -> str:
        if self.kind == ASSUMPTION:
            return f"{self.claim} holds for every unit"
        first, second = map(quoted, self.ends)
        if self.kind == ARROW:
            return f"{first} has no direct effect on {second}"
        return f"{first} and {second} share no hidden cause"

    def failing(self, amount: float, qualifier: str = "") -> str:
        shown = qualifier + self.shown(amount)
        if self.kind == ASSUMPTION:
            return f"{shown} of units break it"
        first, second = map(quoted, self.ends)
        if self.kind == ARROW:
            return f"{first} acts directly on {second} in {shown} of units"
        return f"a hidden cause of {second} moves the odds of {first} by a factor of {shown}"

    def shown(self, amount: float) -> str:
        return f"{amount:.2f}" if self.kind == CAUSE else f"{100 * amount:.3g}%"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sensitivity(Result):
    """How far the claims of a graph can fail before the answer holds `null`.

    An amount is a share of the units or, for a missing hidden cause, an odds ratio from 1 up.

    Attributes:
        query: The quantity, as text.
        relax: The claim that was asked about, or None for all of them.
        assume: The assumptions.
        covariates: Those that were given, and any of the graph's variables that were handled as covariates.
        null: The value that would overturn the result.
        level: Of the intervals.
        bounds: With every claim kept, as is `interval`.
        refuted: Whether `check` refutes the graph with every claim kept, or None if there was no verdict.
        complete: False if `max_time` or Ctrl-C cut the work short. The ranges are then valid but may be wide.
    """

    graph: ADMG
    query: str
    relax: str | None
    assume: tuple[str, ...]
    covariates: tuple[str, ...]
    null: float
    level: float
    bounds: Span
    interval: Span
    refuted: bool | None
    complete: bool
    converged: bool
    random_seed: int
    _findings: tuple[ClaimFinding, ...]
    _curve: tuple[tuple[float, ...], ...]
    _notes: tuple[str, ...]
    _data: CountTable

    @property
    def least(self) -> float | None:
        """The least amount that the table requires. Like the next two, it is None without `relax`."""
        return None if self.relax is None else self._findings[0].least

    @property
    def breakdown(self) -> float | None:
        """The amount at which the bounds first hold `null`, or infinity if they never do."""
        return None if self.relax is None else self._findings[0].breakdown

    @property
    def robust_to(self) -> float | None:
        """The amount at which the interval first holds `null`, or infinity if it never does."""
        return None if self.relax is None else self._findings[0].robust_to

    def curve(self) -> pd.DataFrame:
        """The bounds and the interval at each amount.

        The bounds are NaN under `least`, and the interval is too where the data refute so small an amount.
        """
        if self.relax is None:
            example = self._findings[0].claim if self._findings else "Z -> Y"
            raise InputError(f"a curve is of one claim; name it, as in {option('relax', example)}")
        return pd.DataFrame(self._curve, columns=list(CURVE_COLUMNS), dtype=float)

    def summary(self) -> pd.DataFrame:
        """A row for each claim, the frailest of each kind first. The bounds and the interval are those without it.

        `refuted` says that `least` is more than sampling error explains. A claim that has no amount has NaN amounts.
        """
        columns = ["kind", "claim", "least", "breakdown", "robust_to", *CURVE_COLUMNS[1:]]
        rows = [
            (each.kind, each.claim, each.least, each.breakdown, each.robust_to, *each.bounds, *each.interval)
            for each in self._findings
        ]
        frame = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[2:], float))
        frame.insert(3, "refuted", np.array([each.is_refuted for each in self._findings], bool))
        return frame

    def _report(self) -> Report:
        given = f", given {counted(len(self.covariates), 'covariate')}" if self.covariates else ""
        setting = f"in {with_assumptions(self.graph, self.assume)}{given}; {self._data.size_in_words()}"
        figures = [("bounds", _range(self.bounds)), (f"{self._share} interval", span_in_words(self.interval))]
        if self.relax is None:
            figures += [(each.claim, self._line(each)) for each in self._findings[:_MOST_PRINTED]]
            said = self._of_all()
        else:
            figures.append((self.relax, self._line(self._findings[0])))
            said = self._of_one(self._findings[0])
        said += ["The work was stopped early, so the ranges may be wider than they need be."] * (
            not self.complete
        )
        return Report([self.query, setting], figures, [*said, *self._notes])

    @property
    def _share(self) -> str:
        return f"{100 * self.level:g}%"

    def _line(self, finding: ClaimFinding) -> str:
        said = []
        if finding.least > float(finding.kind == CAUSE):
            said.append(
                f"least {finding.shown(finding.least)} ({'REFUTED' if finding.is_refuted else 'may be chance'})"
            )
        if not math.isnan(finding.breakdown):
            said.append(
                "no breakdown"
                if finding.breakdown == math.inf
                else f"breakdown {finding.shown(finding.breakdown)}"
            )
        if not math.isnan(finding.robust_to):
            said.append(
                f"robust to {'any' if finding.robust_to == math.inf else finding.shown(finding.robust_to)}"
            )
        return ", ".join([*said, f"without it {_range(finding.bounds)}"])

    def _of_one(self, finding: ClaimFinding) -> list[str]:
        none, null = float(finding.kind == CAUSE), f"{self.null:g}"
        value = "is" if _is_point(self.bounds) else "lies in"
        said = [
            f"If {finding.holding()}, the quantity {value} {_range(self.bounds)} "
            f"({self._share} interval {span_in_words(self.interval)})."
        ]
        if finding.least > none:
            doubt = "more than" if finding.is_refuted else "no more than"
            needed = (
                f"{finding.failing(finding.least, 'at least ')}, which is {doubt} sampling error explains."
            )
            said = [f"The data REFUTE that {finding.holding()}."] if finding.is_refuted else said
            said.append(f"The table fits best only if {needed}")
        if math.isnan(finding.robust_to):
            return said
        if finding.robust_to <= finding.least:
            which = "bounds hold" if finding.breakdown <= finding.least else "interval holds"
            then = "even then" if finding.is_refuted or finding.robust_to > none else "already"
            which = "interval holds" if then == "already" and finding.least > none else which
            return [*said, f"The {which} {null} {then}, so there is no finding to overturn."]
        if finding.robust_to == math.inf:
            return [*said, f"The interval excludes {null} however far that fails."]
        bounds = "the bounds never do" if finding.breakdown == math.inf else "the bounds do at "
        bounds += finding.shown(finding.breakdown) * math.isfinite(finding.breakdown)
        return [
            *said,
            f"The interval first holds {null} when {finding.failing(finding.robust_to)}, and {bounds}.",
        ]

    def _of_all(self) -> list[str]:
        said = ["The data REFUTE the graph with all its claims; see check."] * bool(self.refuted)
        if not self._findings:
            return [
                *said,
                *["Giving up any one claim of the graph leaves the bounds as they are."] * self.complete,
            ]
        said.append(
            f"The answer rests on {counted(len(self._findings), 'claim')}, each given up here by itself. The bounds "
            f"first hold {self.null:g} when one fails by its breakdown, and the interval when it fails by what it is "
            "robust to. A percentage is of the units, and any other amount is an odds ratio."
        )
        if any(each.least > float(each.kind == CAUSE) for each in self._findings):
            said.append("Where a least amount is given, the table fits best only with that much.")
        if self.interval[0] <= self.null <= self.interval[1]:
            said.append(f"The interval holds {self.null:g} already, so there is no finding to overturn.")
        return said + ["summary() lists them all."] * (len(self._findings) > _MOST_PRINTED)


def _is_point(bounds: Span) -> bool:
    return bounds[1] - bounds[0] < 1e-6


def _range(bounds: Span) -> str:
    return number_in_words(bounds[0]) if _is_point(bounds) else span_in_words(bounds)
