"""The least value of a polynomial over the programs of its factors.

It is linear in each program, so it is least at a vertex of each. Those of all components but one are listed,
and the last is solved at each of their combinations. Where they are too many, it gives no bound.
"""

from __future__ import annotations

import itertools

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from admg2pymc.compiler.expressions import Expression, Polynomial, evaluate, gradient
from admg2pymc.data.table import number_rows
from admg2pymc.effects.programs import Program
from admg2pymc.effects.vertices import vertices
from admg2pymc.inference.polynomial.extremes import Extreme
from admg2pymc.runtime.clock import tick

_MOST_SOLVES = 1500


class Region:
    """The points that the best fits can have. `programs` has a list for each component."""

    def __init__(self, programs: list[list[Program]], size: int) -> None:
        self.components, self.programs = (
            programs,
            [program for component in programs for program in component],
        )
        self.start, self._owner = np.ones(size), np.full(size, -1)
        for number, program in enumerate(self.programs):
            self.start[program.positions], self._owner[program.positions] = program.start, number
        self._vertices: dict[tuple[Program, bytes], list[np.ndarray] | None] = {}

    def least(self, polynomial: Polynomial) -> Extreme:
        polynomial = self.without_fixed(polynomial)
        multiplied = polynomial.factors[np.count_nonzero(polynomial.factors, axis=1) > 1]
        if sum(program.is_fixed for program in self._programs_in(multiplied)):
            polynomial = self.without_fixed(polynomial)
        owner = self._owner[polynomial.factors]
        term, slot = np.nonzero(owner >= 0)
        leader = owner.max(axis=1, initial=-1)
        links = coo_array(
            (np.ones(len(term)), (leader[term], owner[term, slot])), (len(self.programs) + 1,) * 2
        )
        cluster = connected_components(links, directed=False)[1][leader]
        coupled = np.isin(cluster, cluster[np.count_nonzero(polynomial.factors, axis=1) > 1])
        linear, point = polynomial.factors[~coupled].max(axis=1, initial=0), self.start.copy()
        cost = np.bincount(linear, polynomial.coefficients[~coupled], len(point))
        bound = float(cost[0] + self._solve(self._programs_in(linear), cost, point))
        for label in np.unique(cluster[coupled]):
            part = Polynomial(polynomial.coefficients[cluster == label], polynomial.factors[cluster == label])
            bound += self._least_of_cluster(part, point)
        return Extreme(bound, point)

    def reached(self, expression: Expression, point: np.ndarray, sign: int) -> float:
        """The value of a model of the graph near an extreme, or NaN if none is at hand."""
        point = point.copy()
        for program in self.programs:
            if program.is_relaxed and program.fixed is None:
                if not np.isfinite(evaluate(expression, point)):
                    return np.nan
                cost = sign * gradient(expression, point)[program.positions]
                if (realised := program.realised(point[program.positions], cost)) is None:
                    return np.nan
                point[program.positions] = realised
        return float(evaluate(expression, point))

    def _least_of_cluster(self, polynomial: Polynomial, point: np.ndarray) -> float:
        """Writes the programs' best values into `point`."""
        column = max(range(len(self.components)), key=lambda k: len(set(polynomial.factors[:, k]) - {0}))
        last = self._programs_in(polynomial.factors[:, column])
        others = self._programs_in(np.delete(polynomial.factors, column, axis=1))
        corners, solves = [], len(last)
        for program in others:
            if (
                not (found := self._corners(program, polynomial))
                or (solves := solves * len(found)) > _MOST_SOLVES
            ):
                return -np.inf
            corners.append(found)
        bound, trial = np.inf, point.copy()
        for corner in itertools.product(*corners):
            tick("bounding the effect")
            for program, values in zip(others, corner, strict=True):
                trial[program.positions] = values
            if (
                value := self._least_in_column(polynomial, column, last, trial[polynomial.factors], trial)
            ) < bound:
                bound, point[:] = value, trial
        return bound

    def _least_in_column(
        self, polynomial: Polynomial, column: int, last: list[Program], values: np.ndarray, point: np.ndarray
    ) -> float:
        weights = polynomial.coefficients * np.delete(values, column, axis=1).prod(axis=1)
        cost = np.bincount(polynomial.factors[:, column], weights, len(point))
        return cost[0] + self._solve(last, cost, point)

    def _corners(self, program: Program, polynomial: Polynomial) -> list[np.ndarray] | None:
        """The vertices of the program, as far as the polynomial tells its points apart."""
        term, slot = np.nonzero(np.isin(polynomial.factors, program.positions))
        rest = number_rows(list(np.delete(polynomial.factors[term], slot[0], axis=1).T), len(term))
        places = np.searchsorted(program.positions, polynomial.factors[term, slot])
        forms = coo_array(
            (polynomial.coefficients[term], (rest, places)), (rest.max() + 1, len(program.positions))
        )
        if forms.shape[0] * forms.shape[1] > 10**6:
            return None
        _, sizes, basis = np.linalg.svd(forms.toarray(), full_matrices=False)
        basis = basis[sizes > 1e-11 * sizes[0]]
        if (key := (program, ((basis.T @ basis).round(10) + 0.0).tobytes())) not in self._vertices:
            self._vertices[key] = vertices(program, basis)
        return self._vertices[key]

    def _solve(self, programs: list[Program], cost: np.ndarray, point: np.ndarray) -> float:
        bound = 0.0
        for program in programs:
            if cost[program.positions].any():
                solution = program.minimise(cost[program.positions])
                bound, point[program.positions] = bound + solution.bound, solution.point
        return bound

    def _programs_in(self, factors: np.ndarray) -> list[Program]:
        return [self.programs[number] for number in np.unique(self._owner[factors]) if number >= 0]

    def without_fixed(self, polynomial: Polynomial) -> Polynomial:
        fixed = np.array([program.fixed is not None for program in self.programs] + [True])
        return polynomial.given(self.start, fixed[self._owner])


def lowest_between(
    expression: Expression, point: np.ndarray, aim: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best of a few points on the way, and its value."""
    lengths = np.array([1, 0.99, 0.9, 0.75, 0.5, 0.3, 0.15, 0.05, 0.01, 0])
    points = np.outer(point, 1 - lengths) + np.outer(aim, lengths)
    values = evaluate(expression, points)
    best = np.argmin(np.where(np.isnan(values), np.inf, values))
    return points[:, best], values[best]
