"""Bounds a query's polynomials in each row, by functions that are linear in each component's cells."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from admg2pymc.compiler.expansion import Block, Expansion, as_events
from admg2pymc.compiler.expressions import Expression, Polynomial, products_of_others
from admg2pymc.data.table import CountTable
from admg2pymc.effects.identification import spanning_types
from admg2pymc.effects.programs import check_size
from admg2pymc.inference.response_types import Types
from admg2pymc.learning.conditionals import LearntTable, Linearised
from admg2pymc.learning.duals import Duals


class _Factors:
    """One component's factors as functions of its cells, with its hidden causes taken as one. Factor 0 is 1."""

    def __init__(self, block: Block, size: int) -> None:
        self.component, data = block.component, block.plan.data
        self.local = np.zeros(size, int)
        self.local[block.positions] = 1 + np.arange(len(block.factors))
        self.cells = math.prod(sizes := data.sizes(data.variables))
        check_size(block.plan, self.cells, self.cells + len(block.factors))
        every = CountTable(data.levels, np.indices(sizes).reshape(len(sizes), -1).T, np.ones(self.cells))
        self.types = Types.of(block.plan, every).with_events(*as_events([(), *block.factors]))
        holds = self.types.holds(spanning_types(self.types, np.random.default_rng(0))).astype(float)
        cells, factors = holds[: self.cells], holds[self.cells :]
        self.linear = np.linalg.lstsq(cells.T, factors.T, rcond=1e-9)[0].T  # (factors, cells)
        self._hidden = factors - self.linear @ cells  # what no function of the cells shows

    def is_linear(self, costs: np.ndarray) -> np.ndarray:
        """For each row of `costs`, which is (costs, factors)."""
        return np.abs(costs @ self._hidden).max(axis=1) <= 1e-8 * np.abs(costs).max(axis=1)


class Polynomials:
    """The polynomials of one expansion. One component at most may have factors that its cells leave open."""

    def __init__(self, expansion: Expansion) -> None:
        self.expression = expansion.expression
        self._columns = [place for place, block in enumerate(expansion.blocks) if block.factors]
        self._parts = [_Factors(expansion.blocks[place], expansion.size) for place in self._columns]
        is_open = [not part.is_linear(np.eye(len(part.linear))).all() for part in self._parts]
        self.open = [part.component for part, marked in zip(self._parts, is_open, strict=True) if marked]
        self._last = int(np.argmax(is_open)) if self._parts else 0

    def check_searchable(self) -> None:
        """Raises `SizeError` if the response types are too entangled for a bound."""
        for part in self._parts:
            part.types.best(np.zeros(len(part.types.values)))

    def is_identified(self, polynomial: Polynomial) -> bool:
        return not self._parts or bool(self._parts[self._last].is_linear(self._grouped(polynomial)[1]).all())

    def is_separable(self, polynomial: Polynomial) -> bool:
        """Whether its bound is one program's, and not a sum of several that may not be reached together."""
        return (
            not self._parts or (~self._parts[self._last].is_linear(self._grouped(polynomial)[1])).sum() <= 1
        )

    def lower(self, polynomial: Polynomial, learnt: LearntTable) -> Linearised:
        """Terms that share the other components' factors are bounded together, and then multiplied by those."""
        count = len(learnt.rows.cell)
        if not self._parts:
            return Linearised(np.full(count, polynomial.coefficients.sum()), {})
        last, tables = self._parts[self._last], [learnt.c_factor(part.component) for part in self._parts]
        value, gradients = np.zeros(count), [np.zeros(table.shape) for table in tables]
        for factors, cost in zip(*self._grouped(polynomial), strict=True):
            duals = [part.linear[factor] for part, factor in zip(self._parts, factors, strict=True)]
            if last.is_linear(cost[None])[0]:
                duals[self._last] = cost @ last.linear
            else:
                duals[self._last] = Duals(last.types, last.cells).best(cost, tables[self._last])
            values = np.column_stack(
                [(dual * table).sum(axis=1) for dual, table in zip(duals, tables, strict=True)]
            )
            value += values.prod(axis=1)
            for gradient, dual, others in zip(gradients, duals, products_of_others(values).T, strict=True):
                gradient += others[:, None] * dual
        return Linearised(value, dict(zip((part.component for part in self._parts), gradients, strict=True)))

    def _grouped(self, polynomial: Polynomial) -> tuple[np.ndarray, np.ndarray]:
        """The distinct factors of the other components, and for each the coefficients of the last one's."""
        each = zip(self._parts, polynomial.factors[:, self._columns].T, strict=True)
        local = np.column_stack([part.local[column] for part, column in each])
        groups, group = np.unique(
            local * (np.arange(len(self._parts)) != self._last), axis=0, return_inverse=True
        )
        costs = np.zeros((len(groups), len(self._parts[self._last].linear)))
        np.add.at(costs, (group.ravel(), local[:, self._last]), polynomial.coefficients)
        return groups, costs


def as_ratio(expression: Expression) -> tuple[Polynomial, Polynomial] | None:
    """As one polynomial over another, if its form shows that it is.

    Each polynomial is averaged over the covariates by itself, so two cannot be multiplied out.
    """
    if isinstance(expression, Polynomial):
        return expression, expression.constant(1)
    sign, left, right = expression.sign, as_ratio(expression.left), as_ratio(expression.right)
    if left is None or right is None:
        return None
    if sign in "+-":
        for ratio in (left, right):
            if (number := _number(right if ratio is left else left)) is not None:
                constant = ratio[1].times(number), ratio[1]
                left, right = (left, constant) if ratio is left else (constant, right)
                break
        return (
            (left[0].plus(right[0], 1 if sign == "+" else -1), left[1]) if left[1].equals(right[1]) else None
        )
    if number := _number(right):
        return left[0].times(number if sign == "*" else 1 / number), left[1]
    if (number := _number(left)) is not None:
        return (right[0].times(number), right[1]) if sign == "*" else (right[1].times(number), right[0])
    return (left[0], right[0]) if sign == "/" and left[1].equals(right[1]) else None


def _number(ratio: tuple[Polynomial, Polynomial]) -> float | None:
    if any(side.factors.any() for side in ratio) or not ratio[1].coefficients.sum():
        return None
    return float(ratio[0].coefficients.sum() / ratio[1].coefficients.sum())


def polynomials_of(expression: Expression) -> Iterator[Polynomial]:
    """Those that its value rests on."""
    if (ratio := as_ratio(expression)) is not None:
        yield from ratio
    elif not isinstance(expression, Polynomial):
        yield from polynomials_of(expression.left)
        yield from polynomials_of(expression.right)
