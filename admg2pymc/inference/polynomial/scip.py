"""Proven bounds on a polynomial program, by SCIP's spatial branch and bound."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from admg2pymc.compiler.expressions import Expression, Polynomial, Span
from admg2pymc.inference.polynomial.program import PolynomialProgram
from admg2pymc.inference.polynomial.terms import ONE, Terms, cancelled, common_events, plus, terms_of
from admg2pymc.runtime.clock import seconds_left, tick

MAX_SIZE = 6000  # response types and terms
_WORK = 10_000_000  # nodes, times that size to the power 1.5, which is about what a node costs
_SLICES = 100  # between which the clock is read and Ctrl-C is heard
_PAIRS_A_CELL = 2
_HUGE = 1e6  # a quotient that reaches it may be infinite


class Progress(NamedTuple):
    bound: float  # no point is lower
    point: np.ndarray | None  # one below the cutoff, to SCIP's tolerance


def branch_and_bound(
    program: PolynomialProgram,
    expression: Expression,
    fitted: np.ndarray | None,
    known: np.ndarray,
    span: Span,
    cutoff: float = math.inf,
    gap: float = 0.0,
) -> Iterator[Progress]:
    """Ever better bounds on the least of an expression, which is infinite if no point is feasible.

    It ends when the gap is closed or the work is spent, and yields nothing for a program past `MAX_SIZE`.

    Args:
        fitted: The probabilities of the observations, if they are held to any.
        known: The events' values, or NaN where they are free.
        span: What is known of the expression already.
        cutoff: A value that some point reaches.
    """
    if any(part.pool.types.listed is None for part in program.parts):
        return
    rows = [*zip(program.conditions.rows, program.is_equality, strict=True)]
    rows += [] if fitted is None else [(terms, True) for terms in _observations(program, fitted)]
    types = [np.unique(part.pool.types.listed[1], axis=1) for part in program.parts if part.pool.types.listed]
    if (size := sum(each.shape[1] for each in types) + sum(len(terms) for terms, _ in rows)) > MAX_SIZE:
        return
    writer = _Writer(np.append(known, np.nan))
    for part, holds in zip(program.parts, types, strict=True):
        writer.mix(part.positions, holds)
    for terms, is_equality in rows:
        writer.require(terms, is_equality)
    model, objective = writer.model, writer.variable(*np.clip(span, -_HUGE, _HUGE))
    model.addCons(objective == writer.written(expression))
    model.setObjective(objective)
    model.setParams({"limits/absgap": gap, "misc/catchctrlc": False})
    if cutoff < math.inf:
        model.setObjlimit(cutoff - gap)
    for done in range(1, _SLICES + 1):
        tick("proving the bounds sharp", done / _SLICES)
        nodes = math.ceil(done * _WORK / max(size, 100) ** 1.5 / _SLICES)
        model.setParams(
            {
                "limits/totalnodes": nodes,
                "limits/time": min(model.getSolvingTime() + max(seconds_left(), 0), 1e20),
            }
        )
        model.optimize()
        is_proven = model.getStatus() in ("optimal", "gaplimit", "infeasible")
        bound = cutoff - gap if model.getStatus() == "infeasible" else min(model.getDualbound(), cutoff - gap)
        is_lower = model.getNSols() and model.getSolObjVal(model.getBestSol()) < cutoff - gap
        yield Progress(bound if bound > -_HUGE / 10 else -math.inf, writer.best_point() if is_lower else None)
        if is_proven:
            return


class _Writer:
    def __init__(self, known: np.ndarray) -> None:
        import pyscipopt

        self.model, self._sum, self._known = pyscipopt.Model(), pyscipopt.quicksum, known
        self.model.hideOutput()
        # A local minimum is known already, and the other heuristics would take most of the time.
        self.model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
        self.model.setParam("heuristics/subnlp/freq", 1)
        self._events = [self.variable(0, 1) if math.isnan(value) else value for value in known.tolist()]

    def variable(self, low: float | None = None, high: float | None = None) -> Any:
        return self.model.addVar(lb=low, ub=high)

    def mix(self, positions: np.ndarray, holds: np.ndarray) -> None:
        if np.isnan(self._known[positions]).any():
            weights = [self.variable(0, 1) for _ in holds.T]
            self.model.addCons(self._sum(weights) == 1)
            for position, row in zip(positions, holds, strict=True):
                self.model.addCons(self._sum(itertools.compress(weights, row)) - self._events[position] == 0)

    def require(self, terms: Terms, is_equality: bool) -> None:
        if any(math.isnan(self._known[place]) for key in terms for place in key):
            written = self._polynomial(terms)
            self.model.addCons(written == 0 if is_equality else written <= 0)

    def written(self, expression: Expression) -> Any:
        if isinstance(expression, Polynomial):
            return self._polynomial(terms_of(expression))
        left, right = expression.left, expression.right
        if expression.sign != "/":
            a, b = self.written(left), self.written(right)
            return a * b if expression.sign == "*" else a + b if expression.sign == "+" else a - b
        limits = -_HUGE, _HUGE
        if isinstance(left, Polynomial) and isinstance(right, Polynomial):
            above, below = cancelled(terms_of(left), terms_of(right))
            if above.keys() <= below.keys() and min(below.values(), default=0) > 0:
                shares = [above.get(key, 0) / value for key, value in below.items()]
                limits = min(shares), max(shares)
            a, b = self._polynomial(above), self._polynomial(below)
        else:
            a, b = self.written(left), self.written(right)
        self.model.addCons((quotient := self.variable(*limits)) * b - a == 0)
        return quotient

    def best_point(self) -> np.ndarray:
        best: Any = self.model.getBestSol()
        return np.clip([each if isinstance(each, float) else best[each] for each in self._events[:-1]], 0, 1)

    def _polynomial(self, terms: Terms) -> Any:
        return self._sum(math.prod((self._events[k] for k in key), start=c) for key, c in terms.items())


def _observations(program: PolynomialProgram, fitted: np.ndarray) -> Iterator[Terms]:
    """Under selection, events that vanish would meet these. Pairs with their common events cancelled rule that out."""
    selected: Terms = {(program.size,): 1.0}  # a variable of its own, after the events
    yield plus(selected, program.selection.rows[0], -1)
    cells = [plus({}, terms, 1 / value) for terms, value in zip(program.cells.rows, fitted, strict=True)]
    for terms, is_selected, value in zip(cells, program.is_selected, fitted, strict=True):
        yield plus({}, plus(terms, selected if is_selected else ONE, -1), value**0.5)
    pairs = itertools.combinations(np.flatnonzero(program.is_selected).tolist(), 2)
    shared = [(common_events(cells[a], cells[b]).total(), a, b) for a, b in itertools.islice(pairs, 20_000)]
    for common, a, b in sorted(shared, reverse=True)[: _PAIRS_A_CELL * len(cells)]:
        if common:
            one, other = cancelled(cells[a], cells[b])
            yield plus({}, plus(one, other, -1), min(fitted[a], fitted[b]))
