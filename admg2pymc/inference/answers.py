"""The value of a query in each draw of a model's parameters."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from admg2pymc.compiler.expressions import Expression, Polynomial
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.questions import Question, Tabulated
from admg2pymc.inference.likelihood import event_probabilities
from admg2pymc.runtime.clock import tick

# Arrays that start with the draws: a mechanism's parameters by its name, and a latent's weights by its members.
Draws = Mapping[Any, np.ndarray]

_MOST_AT_ONCE = 1_000_000  # values in one array
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def answer(question: Question, drawn: Draws, draws: int) -> np.ndarray:
    """NaN where a condition has no probability. Each probability is averaged over the data's contexts."""
    expansion, shares, values = question.expansion, question.tabulated.shares, []
    keys = [*question.names, *(cause for plan in question.plans for cause in plan.states)]
    width = max(expansion.size, _size(expansion.expression))
    for count, tables in in_contexts(question.tabulated, {key: drawn[key] for key in keys}, draws, width):
        point = np.ones((expansion.size, count * len(shares)))
        for block, plan, events in zip(expansion.blocks, question.plans, question.events, strict=True):
            point[block.positions] = event_probabilities(plan, *events, *of_plan(plan, tables)).T
        with np.errstate(divide="ignore", invalid="ignore"):
            values.append(folded(expansion.expression, partial(_averaged, point, shares)))
    return np.concatenate(values)


def _averaged(point: np.ndarray, shares: np.ndarray, polynomial: Polynomial) -> np.ndarray:
    return polynomial.at(point).reshape(-1, len(shares)) @ shares


def of_plan(plan: Plan, drawn: Draws) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A plan's tables and weights."""
    return [drawn[each.name] for each in plan.mechanisms], [drawn[cause] for cause in plan.states]


def in_contexts(tabulated: Tabulated, drawn: Draws, draws: int, width: int) -> Iterator[tuple[int, Draws]]:
    """Some draws at a time, each as a plain table in every context. `width` is the values that one of those makes."""
    contexts = len(tabulated.shares)
    sizes = (len(rows) * each.levels * math.prod(each.latent_sizes) for each, rows in tabulated.rows.values())
    step = math.ceil(_MOST_AT_ONCE / max([contexts * width, *sizes]))
    for start in range(0, draws, step):
        if start:
            tick("evaluating the draws", start / draws)
        some = {key: values[start : start + step] for key, values in drawn.items()}
        for key, values in some.items():
            if key in tabulated.rows:
                mechanism, rows = tabulated.rows[key]
                table = mechanism.table(values, rows)
                some[key] = table.reshape(len(values) * contexts, -1, *table.shape[2:])
            elif contexts > 1:
                some[key] = np.repeat(values, contexts, axis=0)
        yield min(step, draws - start), some


def folded(expression: Expression, value_of: Callable[[Polynomial], Any]) -> Any:
    """The arithmetic of an expression, on arrays or on tensors."""
    if isinstance(expression, Polynomial):
        return value_of(expression)
    return _ARITHMETIC[expression.sign](folded(expression.left, value_of), folded(expression.right, value_of))


def _size(expression: Expression) -> int:
    if isinstance(expression, Polynomial):
        return expression.factors.size
    return max(_size(expression.left), _size(expression.right))
