"""Tests a component's inequalities given covariates.

An inequality holds at every value of the covariates, so it holds on average over any rows that those pick out. The mean
of its doubly robust scores estimates that average. A poor learner of the members only picks the rows badly.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtr

from admg2pymc.compiler.cells import with_empty_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.constraints.components import MAX_STRATUM_CELLS
from admg2pymc.constraints.facets import nearest_facet
from admg2pymc.constraints.findings import Constraint, Tested
from admg2pymc.constraints.inequalities import Frequencies, Inequality, instrumental_forms
from admg2pymc.errors import SizeError
from admg2pymc.graph.admg import ADMG, Component
from admg2pymc.graph.masks import MaskGraph, masks_of
from admg2pymc.inference.response_types import Types, distinct
from admg2pymc.learning.conditionals import LearntTable, Linearised, degrees_of_freedom, standard_error
from admg2pymc.runtime.clock import tick

_SEARCHED_ROWS = 24
_FEWEST_PICKED = 30  # rows
_MANY = 1e9  # observations, of a table that stands for a distribution


class DualTests:
    """Of a component of the graph that holds given the covariates. Cells are in the order of `LearntTable`."""

    def __init__(
        self, graph: ADMG, component: Component, plan: Plan, learnt: LearntTable, rng: np.random.Generator
    ) -> None:
        self._component, self._learnt, self._rng = component, learnt, rng
        self._predicted, cells = learnt.c_factor(component), with_empty_cells(plan.data)
        self._types, self._context = Types.of(plan, cells), cells.contexts(component.members)
        self._suffix = ", under the assumptions" * any(
            table.restriction is not None for table in plan.mechanisms
        )
        # Weighing the rows estimates the mean kernel whatever was learnt of the members.
        rows, names = learnt.rows, component.variables
        cell = np.ravel_multi_index(
            [learnt.observed[name].argmax(axis=1) for name in names], cells.sizes(names)
        )
        at = np.arange(len(cell)), cell
        weights = rows.counts * np.minimum(self._predicted[at] / learnt.chances(names)[at], 100)
        mass = np.bincount(cell, weights, len(cells.counts)) + 1e-9
        self._mean = mass / np.bincount(self._context, mass)[self._context]
        (members,) = masks_of([component.members], names)
        alone = ADMG(
            [edge for edge in graph.directed if edge[1] in component.members], component.causes, names
        )
        self._frequencies = Frequencies(MaskGraph.of(alone), members, cells.with_counts(_MANY * self._mean))
        (members, outside) = masks_of([component.members, set(names) - set(component.members)], graph.nodes)
        self._frequencies.is_conditional = not MaskGraph.of(graph).ancestors_of(outside) & members
        self._tried: set[bytes] = set()

    def instrumental(self) -> Iterator[Tested]:
        for inequality, candidates, _ in instrumental_forms(self._frequencies):
            yield from self._tested(inequality, candidates)

    def facets(self) -> Iterator[Tested]:
        """Those that the mean table breaks, or the table of any of a few rows.

        Raises:
            SizeError: if the cells are too many, or the response types too entangled.
        """
        if (size := len(self._mean)) > MAX_STRATUM_CELLS:
            raise SizeError
        support = distinct(self._types.witnesses())
        is_possible = self._types.holds(support).any(axis=1)
        some = self._predicted[self._rng.permutation(len(self._predicted))[:_SEARCHED_ROWS]]
        for point in np.vstack([self._mean, distinct(some.round(3))]) * is_possible:
            tick("naming inequalities")
            if (whole := nearest_facet(self._types, support, point)) is None:
                continue
            if whole @ point > (bound := round(self._types.best(whole)[0])) + 0.01:
                terms, unused = np.flatnonzero(whole), np.empty(0)
                members = self._frequencies.members
                yield from self._tested(
                    Inequality(whole[terms].astype(int), terms, members, unused, unused, bound), size
                )

    def _tested(self, inequality: Inequality, candidates: float) -> Iterator[Tested]:
        """Over all the rows, and over those in which it is predicted to fail."""
        coefficients = self._frequencies.coefficients_of(inequality)
        # Forms of one inequality differ by a constant in each context.
        means = np.bincount(self._context, coefficients) / np.bincount(self._context)
        if (form := (np.round(coefficients - means[self._context], 6) + 0.0).tobytes()) in self._tried:
            return
        self._tried.add(form)
        text, shift, named = self._frequencies.written(inequality)
        is_failing = self._predicted @ coefficients > inequality.bound
        picks = {"on average over the covariates": np.ones(len(is_failing), bool)}
        if _FEWEST_PICKED <= is_failing.sum() < len(is_failing):
            picks[f"in the {is_failing.mean():.0%} of rows whose covariates predict that it fails"] = (
                is_failing
            )
        for where, picked in picks.items():
            excess, t = self._excess(coefficients, inequality.bound, picked)
            p_value = min(1.0, candidates * max(stdtr(degrees_of_freedom(self._learnt.rows), -t), 1e-320))
            statement, bound = f"{text}{self._suffix}, {where}", float(inequality.bound - shift)
            constraint = Constraint(
                "inequality", statement, named, bound + excess, bound, p_value if t > 0 else 1.0
            )
            yield Tested(constraint, t * abs(t) / 2, ("inequality", text))

    def _excess(self, coefficients: np.ndarray, bound: float, picked: np.ndarray) -> tuple[float, float]:
        """Its mean in the picked rows, and that in standard errors. An arm that a unit cannot have breaks nothing."""
        tick("testing inequalities")
        rows, value = self._learnt.rows, picked * (self._predicted @ coefficients - bound)
        scores = self._learnt.scores(Linearised(value, {self._component: picked[:, None] * coefficients}))
        least = scores.values - scores.shortfall
        mean, share = np.average(least, weights=rows.counts), np.average(picked, weights=rows.counts)
        error = math.sqrt(standard_error(rows, least) ** 2 + scores.unseen_variance + scores.step**2)
        return float(mean / share), float((mean - scores.step / 2) / max(error, 1e-12))
