"""The steps of `sensitivity`, so that a stop at any time leaves a valid result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from admg2pymc.compiler.expressions import Span
from admg2pymc.constraints.api import LEVEL
from admg2pymc.effects.sensitivity.amounts import NoAmount, as_shown, as_solved
from admg2pymc.effects.sensitivity.claims import CAUSE, KINDS, GraphClaim
from admg2pymc.effects.sensitivity.curves import Curve
from admg2pymc.effects.sensitivity.result import ClaimFinding
from admg2pymc.effects.sensitivity.routes import Route
from admg2pymc.errors import InputError, SizeError, option
from admg2pymc.runtime.clock import tick

_SHARES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_ODDS_RATIOS = (1.0, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0, math.inf)
_SAME = 5e-5  # of the bounds' size


class Inquiry:
    def __init__(self, route: Route, null: float) -> None:
        self._route, self._null = route, null
        self.bounds = self.interval = route.widest
        self.refuted: bool | None = None
        self.cautions: list[str] = []
        self.notes: list[str] = []
        self._findings: dict[str, ClaimFinding] = {}
        self._amounts: list[float] = []
        self._rows: dict[float, tuple[float, ...]] = {}

    @property
    def findings(self) -> tuple[ClaimFinding, ...]:
        def frailty(finding: ClaimFinding) -> tuple[float, ...]:
            amounts = np.nan_to_num([finding.robust_to, finding.breakdown], nan=math.inf, posinf=1e300)
            return KINDS.index(finding.kind), *amounts, finding.bounds[0] - finding.bounds[1]

        return tuple(sorted(self._findings.values(), key=frailty))

    @property
    def curve(self) -> tuple[tuple[float, ...], ...]:
        """A range that holds at one amount holds at each smaller one, and no larger one has less."""
        if not (amounts := sorted(set(self._amounts))):
            return ()
        rows: list[tuple[float, ...]] = []
        wider: tuple[float, ...] = (*self.findings[0].bounds, *self.findings[0].interval)
        for amount in reversed(amounts):
            rows.append(row := self._rows.get(amount, wider))
            wider = row
        outwards = np.array(rows[::-1]) * [-1, 1, -1, 1]
        outwards = np.where(np.isnan(outwards), np.nan, np.fmax.accumulate(outwards))
        return tuple(map(tuple, np.column_stack([amounts, outwards * [-1, 1, -1, 1] + 0.0]).tolist()))

    def run_one(self, claim: GraphClaim, amounts: Sequence[float] | None) -> None:
        widest = self._route.widest
        self._findings[claim.text] = ClaimFinding(claim.kind, claim.text, claim.ends, widest, widest)
        self._amounts = list(amounts or (_ODDS_RATIOS if claim.kind == CAUSE else _SHARES))
        try:
            curve = self._route.curve(claim)
        except NoAmount as error:
            raise InputError(
                f"{claim.text!r} has no amount, since {error}; leave out {option('relax')} for the bounds without it"
            ) from None
        self.bounds, self.interval = self._route.ranges()
        self._update(claim, bounds=curve.bounds(1.0), interval=curve.interval(1.0))
        found = self._measure(claim, curve)
        self._amounts += (
            [] if amounts else [round(a, 6) for a in found[1:] if math.isfinite(a) and a > found[0]]
        )
        self._amounts += [] if amounts else found[:1]
        for done, amount in enumerate(wanted := sorted(set(self._amounts), reverse=True)):
            tick("tracing the curve", done / len(wanted))
            solved = curve.least if amount == found[0] else as_solved(claim.kind, amount)
            self._rows[amount] = *curve.bounds(solved), *curve.interval(solved)
        self._check(claim)

    def run_all(self, claims: Sequence[GraphClaim]) -> None:
        self.bounds, self.interval = self._route.ranges()
        self._check(None)
        for done, claim in enumerate(claims):
            tick(f"giving up {claim.text}", done / len(claims))
            try:
                if (without := self._route.without(claim, self._is_same)) is None:
                    continue
            except SizeError as error:
                self.notes.append(f"The bounds without {claim.text} are every possible value, since {error}.")
                without = self._route.widest, self._route.widest
            self._findings[claim.text] = ClaimFinding(claim.kind, claim.text, claim.ends, *without)
            with suppress(NoAmount, SizeError):
                self._measure(claim, self._route.curve(claim))

    def _measure(self, claim: GraphClaim, curve: Curve) -> list[float]:
        """The least amount, the breakdown, and what the result is robust to."""

        def shown(amount: float) -> float:
            return amount if amount == math.inf else as_shown(claim.kind, amount)

        self._update(claim, least=shown(curve.least), is_refuted=curve.is_refuted(0.0))
        self._update(claim, breakdown=shown(breakdown := curve.breakdown(self._null)))
        self._update(claim, robust_to=shown(robust_to := curve.robust_to(self._null, breakdown)))
        return list(map(shown, (curve.least, breakdown, robust_to)))

    def _check(self, claim: GraphClaim | None) -> None:
        if (p_value := self._route.p_value(None)) is not None:
            self.refuted = p_value <= LEVEL
        if claim is not None and self._findings[claim.text].is_refuted:
            self.refuted = True
        if (
            claim is not None
            and self.refuted
            and (rest := self._route.p_value(claim)) is not None
            and rest <= LEVEL
        ):
            self.cautions.append(
                f"check refutes the graph even without the claim {claim.text}, and every figure rests on what is "
                "left; run check to see what fails"
            )
            self.notes.append("The data REFUTE the rest of the graph too, and every figure here assumes it.")

    def _is_same(self, bounds: Span) -> bool:
        size = max([1.0, *(abs(end) for end in self.bounds if math.isfinite(end))])
        return np.allclose(bounds, self.bounds, 0, _SAME * size)

    def _update(self, claim: GraphClaim, **fields: object) -> None:
        self._findings[claim.text] = self._findings[claim.text]._replace(**fields)  # type: ignore[arg-type]
