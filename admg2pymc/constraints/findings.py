"""What the tests have found so far, and how their p-values make one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from admg2pymc.constraints.association import Discrepancy
from admg2pymc.graph.admg import Names


class Constraint(NamedTuple):
    kind: str  # "independence", "verma" or "inequality"
    statement: str
    variables: Names
    value: float
    bound: float
    p_value: float


class Tested(NamedTuple):
    constraint: Constraint
    nats: float  # about minus the log of its p-value
    subject: object = None  # of the tests with one subject, only the most violated is listed


@dataclass
class Findings:
    """It is filled in place, so that it holds all that was done when time runs out."""

    tested: list[Tested] = field(default_factory=list)
    unnamed: list[float] = field(default_factory=list)  # the p-values of small tests that have no row
    terms: list[Discrepancy] = field(default_factory=list)  # of the whole table's deviance
    left_out: list[str] = field(default_factory=list)

    def leave_out(self, what: str) -> None:
        if what not in self.left_out:
            self.left_out.append(what)

    def _small_tests(self) -> list[float]:
        return [test.constraint.p_value for test in self.tested] + self.unnamed

    @property
    def is_empty(self) -> bool:
        return not self._small_tests() and not Discrepancy.total(self.terms).is_informative

    def p_value(self) -> float:
        """The whole table's test has half the level. It is weak on a sparse table, where the small ones are not."""
        whole, small = Discrepancy.total(self.terms), self._small_tests()
        return simes([whole.p_value] * whole.is_informative + [simes(small)] * bool(small))

    def constraints(self) -> tuple[Constraint, ...]:
        """The most violated first, with Holm's p-values."""
        ranked = sorted(self.tested, key=lambda test: (test.constraint.p_value, -test.nats))
        listed: dict[object, Constraint] = {}
        adjusted = 0.0
        for rank, (constraint, _, subject) in enumerate(ranked):
            adjusted = min(1.0, max(adjusted, constraint.p_value * (len(ranked) - rank)))
            listed.setdefault(subject or constraint.statement, constraint._replace(p_value=adjusted))
        return tuple(listed.values())


def simes(p_values: Sequence[float]) -> float:
    """That all hypotheses are true. Unlike Bonferroni's, it charges nothing for tests that repeat each other."""
    return float((np.sort(p_values) * len(p_values) / np.arange(1, len(p_values) + 1)).min(initial=1))
