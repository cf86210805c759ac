"""Assumptions on the population, as the conditions of a program: whether they can hold, and how nearly they do."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from admg2pymc.compiler import queries
from admg2pymc.compiler.assumptions import contradiction, on_units, restrictions_of
from admg2pymc.compiler.expressions import Polynomial
from admg2pymc.compiler.language import Arithmetic, Query, parse_comparisons
from admg2pymc.data.table import CountTable
from admg2pymc.errors import PriorError, listed
from admg2pymc.graph.admg import ADMG
from admg2pymc.inference.polynomial.extremes import Extreme, Fibre
from admg2pymc.inference.polynomial.fits import CannotHold, ProgramFit, best_point, has_point
from admg2pymc.inference.polynomial.program import AMOUNT, Condition, PolynomialProgram, Problem
from admg2pymc.inference.polynomial.steps import Stepper

_THE_AMOUNT = Polynomial(np.ones(1), np.array([[AMOUNT]]))


def problem_of(graph: ADMG, table: CountTable, assumptions: Sequence[str], query: Query = 0.0) -> Problem:
    levels = {name: table.levels[name] for name in graph.nodes}
    conditions = [Condition.of(each) for text in assumptions for each in parse_comparisons(text, levels)]
    restrictions = restrictions_of(on_units(assumptions, levels), graph, table.levels)
    return Problem(graph, table, restrictions, conditions, query)


def fit_assuming(problem: Problem, assumptions: Sequence[str], amount: float = 0.0) -> ProgramFit:
    """Raises `InputError` if the assumptions contradict each other, or rule out something that was seen."""
    try:
        return best_point(Stepper(PolynomialProgram(problem)), amount)
    except CannotHold:
        refuse_contradictions(problem.graph, problem.table, assumptions)
        raise PriorError(
            f"no model was found in which the assumptions {listed(assumptions)} hold and every row of the data can "
            "happen; loosen them, or let check say by how much"
        ) from None


def refuse_contradictions(graph: ADMG, table: CountTable, assumptions: Sequence[str]) -> None:
    def cannot_hold(texts: Sequence[str]) -> bool:
        return not has_point(PolynomialProgram(problem_of(graph, table, texts)))

    if cannot_hold(assumptions):
        raise contradiction(assumptions, cannot_hold)


def least_amount(fibre: Fibre) -> Extreme:
    """At which the fit is as good as that of a fibre that has any amount."""
    if fibre.is_linear(_THE_AMOUNT):
        return fibre.least(_THE_AMOUNT)
    *_, least = Extreme(0.0, fibre.start), *fibre.search(_THE_AMOUNT, (0.0, 1.0))
    return least


def least_loosening(problem: Problem) -> tuple[float, ProgramFit]:
    """What must be added to one side of every condition for them to cost no fit, and a fit without them."""
    levels = problem.table.levels
    widest = [abs(end) for c in problem.conditions for end in queries.widest_span(c.excess, levels)]
    room = float(min(max(widest), 1e3))
    loosened = [
        Condition(Arithmetic("*", sign, excess), room)
        for excess, _, is_equality in problem.conditions
        for sign in (1.0, -1.0)[: 1 + is_equality]
    ]
    free = best_point(Stepper(PolynomialProgram(problem._replace(conditions=loosened))), 1.0)
    return room * float(least_amount(Fibre(free, any_amount=True)).point[AMOUNT]), free
