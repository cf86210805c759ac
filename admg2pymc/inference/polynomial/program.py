"""A graph, its assumptions and a table, as one polynomial program (Duarte et al. 2024).

A point holds the probabilities of events. The events fall into parts, and those of a part are a mixture of its
response types. Observations, assumptions and queries are polynomials in the point, or ratios of them.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.compiler import queries
from admg2pymc.compiler.assumptions import Restrictions
from admg2pymc.compiler.expansion import MAX_TERMS, Expander, Factor, as_events, plan_of, simplified
from admg2pymc.compiler.expressions import Expression, Operation, Polynomial, evaluate
from admg2pymc.compiler.language import Arithmetic, Comparison, Event, Probability, Query, Response
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.graph.admg import ADMG, split
from admg2pymc.graph.ancestry import ancestors
from admg2pymc.inference.polynomial.causes import District
from admg2pymc.inference.polynomial.observations import Margin, margins
from admg2pymc.inference.polynomial.terms import (
    ONE,
    System,
    Terms,
    cancelled,
    collected,
    common_events,
    plus,
    product,
    terms_of,
)
from admg2pymc.inference.response_types import Pool, Types
from admg2pymc.runtime.clock import tick

AMOUNT = 1  # its position in a point
MAX_EVENTS = 8000
_ALL_TYPES = 1500  # a part with no more has them all in hand


class Condition(NamedTuple):
    """`excess` is at most the amount times `slack`, or is exactly 0. Amounts run from 0 to 1."""

    excess: Query
    slack: Query = 0.0
    is_equality: bool = False

    @classmethod
    def of(cls, comparison: Comparison) -> Condition:
        return cls(Arithmetic("-", comparison.left, comparison.right), 0.0, comparison.is_equality)


class Problem(NamedTuple):
    graph: ADMG
    table: CountTable  # with the unmeasured variables
    restrictions: Restrictions
    conditions: Sequence[Condition] = ()
    query: Query = 0.0


class TypeMixture(NamedTuple):
    positions: np.ndarray
    pool: Pool
    is_whole: bool  # whether the pool has every type

    @classmethod
    def of(cls, positions: np.ndarray, types: Types) -> TypeMixture:
        if types.listed is None:
            return cls(positions, Pool(types, np.unique(types.witnesses(), axis=0)), False)
        distinct = types.listed[0][np.unique(types.listed[1], axis=1, return_index=True)[1]]
        is_whole = len(distinct) <= _ALL_TYPES
        return cls(
            positions, Pool(types, distinct if is_whole else np.unique(types.witnesses(), axis=0)), is_whole
        )


class PolynomialProgram:
    """With `states`, hidden causes that the program could only relax get that many, so that all points are models.

    Attributes:
        conditions: Each is at most 0, or is 0 where `is_equality`.
        is_assumed: Which conditions came with the problem. The others are the graph's.
        is_exact: Whether each point that meets the conditions is a model of the graph.
    """

    def __init__(self, problem: Problem, states: int | None = None) -> None:
        graph, table, restrictions, conditions, query = self.problem = problem
        query = simplified(query, graph, table.levels)
        asked = [query, *(side for condition in conditions for side in condition[:2])]
        self.margins = margins(graph, table, _variables_read(asked, graph), restrictions)
        members = {name for margin in self.margins for name in margin.plan.members}
        plans = [plan_of(c, table, restrictions) for c in split(graph) if c.members[0] in members]
        self._plans = [plan for plan in plans if plan.mechanisms]
        self._expander = Expander(graph, table.levels, self._plans)
        self._expander.size = AMOUNT + 1
        self._ratio = cache(self._as_ratio)
        self.expression: Expression = self._expander.expression(query)
        self.cells = System([cell for margin in self.margins for cell in self._cells(margin)])
        self.counts = np.concatenate([[], *(margin.plan.data.counts for margin in self.margins)])
        self.is_selected = np.array([m.is_selected for m in self.margins for _ in m.plan.data.counts], bool)
        selection = Probability(tuple(Event(Response(name), "=", 1) for name in graph.selected), ())
        self.selection = System([self._ratio(selection)[0] if self.is_selected.any() else ONE])
        rows = [(self._terms(condition), condition.is_equality) for condition in conditions]
        assumed, self.parts, self.is_exact = len(rows), list[TypeMixture](), True
        rows += [(terms, False) for terms in self._scales([terms for terms, _ in rows])]
        for plan, known in zip(self._plans, self._expander.positions, strict=True):
            rows += [(terms, True) for terms in self._of_causes(plan, known, states)]
            self._add_parts(plan, known)
        self.conditions = System([terms for terms, _ in rows])
        self.is_equality = np.array([is_equality for _, is_equality in rows], bool)
        self.is_assumed = np.arange(len(rows)) < assumed
        self.size = self._expander.size
        if self.size > MAX_EVENTS:
            raise SizeError(
                f"the graph and its assumptions make a program of {self.size:,} probabilities, past the limit of "
                f"{MAX_EVENTS:,}; merge levels, or leave out variables that the query does not need"
            )

    def observed(self, point: np.ndarray) -> np.ndarray:
        """The probability of each observation."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.cells.at(point) / np.where(self.is_selected, self.selection.at(point), 1)

    def observed_slopes(self, point: np.ndarray, aim: np.ndarray | None = None) -> csr_array:
        """With `aim`, a ratio is multiplied out at those values, which is steadier where few are selected."""
        slopes = self.cells.jacobian(point)
        if not self.is_selected.any():
            return slopes
        slopes -= csr_array(
            (self.is_selected * (self.observed(point) if aim is None else aim))[:, None]
        ) @ self.selection.jacobian(point)
        return csr_array(
            slopes.multiply(1 / np.where(self.is_selected, self.selection.at(point), 1)[:, None])
        )

    @cached_property
    def needed(self) -> np.ndarray:
        """The events without which something that was seen in a selected sample could not happen."""
        needed = np.zeros(self.size, bool)
        for row in np.flatnonzero(self.is_selected).tolist():
            needed[list(common_events(self.cells.rows[row]))] = True
        return needed

    def start(self, amount: float, attempt: int = 0) -> np.ndarray:
        """A point at which every event that can happen does. The first attempt mixes the types evenly."""
        point, rng = np.ones(self.size), np.random.default_rng(attempt)
        point[AMOUNT] = amount
        for positions, pool, is_whole in self.parts:
            holds = pool.holds if is_whole else pool.types.holds(pool.types.witnesses())
            weights = 0.1 + rng.exponential(size=holds.shape[1]) * (attempt > 0)
            point[positions] = np.average(holds, 1, weights)
        return point

    def design_effect(self, scores: np.ndarray, nats: float) -> float:
        """By which weights and clusters inflate a loss of likelihood that changes the observations by these ratios.

        Any rest of the loss went on empty cells. Clusters show nothing of those, so the weights alone count.
        """
        table, sizes = self.problem.table, [len(margin.plan.data.counts) for margin in self.margins]
        if table.survey is None and not table.is_weighted:
            return 1.0
        each = zip(self.margins, np.split(scores, np.cumsum(sizes)), strict=False)
        of_cells = np.sum([part[margin.observation] for margin, part in each], axis=0)
        of_cells = of_cells - table.counts @ of_cells / table.n
        rest = max(2 * nats - (plain := table.counts @ of_cells**2), 1e-9)
        variance = table.covariance(of_cells[:, None]).item() + rest * table.variance.sum() / table.n
        return float(variance / (plain + rest))

    def _cells(self, margin: Margin) -> list[Terms]:
        (cells, observation), columns = margin.plan.completions, []
        for plan, known in zip(self._plans, self._expander.positions, strict=True):
            if plan.members[0] in margin.plan.members:
                tick("writing the program")
                events = Types.of(plan, cells)
                pairs = np.stack([events.entries, events.values], axis=-1).tolist()
                factors = (tuple((e, value) for e, value in event if value != NO_FACTOR) for event in pairs)
                columns.append([self._expander.position(f, known) if f else 0 for f in factors])
        terms = np.split(np.transpose(columns), np.flatnonzero(np.diff(observation)) + 1)
        return [collected((term, 1.0) for term in each.tolist()) for each in terms]

    def _terms(self, condition: Condition) -> Terms:
        tick("writing the program")
        (excess, under_excess), (slack, under_slack) = map(self._ratio, condition[:2])
        terms = plus(
            product(excess, under_slack), product(product(slack, under_excess), {(AMOUNT,): 1.0}), -1
        )
        largest = max(map(abs, terms.values()), default=1)
        return plus({}, terms, 1 / largest)

    def _as_ratio(self, query: Query) -> list[Terms]:
        """The denominator is never negative."""
        if not isinstance(query, Arithmetic):
            found = self._expander.expression(query)
            if isinstance(found, Polynomial):
                return [terms_of(found), ONE]
            assert isinstance(found.left, Polynomial) and isinstance(found.right, Polynomial)
            return cancelled(terms_of(found.left), terms_of(found.right))
        (a, b), (c, d) = self._ratio(query.left), self._ratio(query.right)
        if query.sign == "*":
            return [product(a, c), product(b, d)]
        if query.sign == "/":
            sign = ONE if queries.widest_span(query.right, self.problem.table.levels)[0] >= 0 else c
            return [
                product(a if b == d else product(a, d), sign),
                product(c if b == d else product(b, c), sign),
            ]
        times = 1 if query.sign == "+" else -1
        return (
            [plus(a, c, times), b] if b == d else [plus(product(a, d), product(c, b), times), product(b, d)]
        )

    def _scales(self, conditions: list[Terms]) -> Iterator[Terms]:
        """Selecting no one would meet every condition, so where the chances' scale is free they add up to 1 or more."""
        for plan, known in zip(self._plans, self._expander.positions, strict=True):
            chances = {place for factor, place in known.items() if [value for _, value in factor] == [1]}
            if len(plan.members) > 1 or plan.members[0] not in self.problem.graph.selected:
                continue
            point = np.random.default_rng(0).uniform(0.3, 0.7, self._expander.size)
            halved = np.where(np.isin(np.arange(len(point)), list(chances)), point / 2, point)
            degrees = [{sum(place in chances for place in key) for key in terms} for terms in conditions]
            is_unmoved = np.isclose(
                evaluate(self.expression, point), evaluate(self.expression, halved), 1e-9, 0
            )
            if len(chances) == len(known) and is_unmoved and all(len(each) < 2 for each in degrees):
                yield ONE | {(place,): -1.0 for place in sorted(chances)}

    def _of_causes(self, plan: Plan, known: dict[Factor, int], states: int | None) -> list[Terms]:
        district, factors = District(plan, known), dict(known)
        independences = list(district.independences(partial(self._expander.position, known=known)))
        if district.is_exact or states is None:
            self.is_exact &= district.is_exact
            return independences
        if len(factors) * states ** len(district.causes) > MAX_TERMS // 10:
            raise SizeError("the hidden causes have too many joint states to search")
        weights, given = [], defaultdict[object, dict[Factor, int]](dict)
        for _ in district.causes:
            each: dict[Factor, int] = {}
            weights.append([self._expander.position(((0, state),), each) for state in range(states)])
            types = Types(
                np.array([0]), np.array([states - 1]), np.empty((0, 2), int), *as_events(list(each))
            )
            self.parts.append(TypeMixture.of(np.array(weights[-1]), types))

        def position(member_and_states: object, piece: Factor) -> int:
            return self._expander.position(piece, given[member_and_states])

        rows = [
            plus({(k,): 1.0}, district.under_states(f, weights, position), -1) for f, k in factors.items()
        ]
        for each in given.values():
            self._add_parts(plan, each)
        return rows

    def _add_parts(self, plan: Plan, known: dict[Factor, int]) -> None:
        positions = np.array([*known.values()], np.int64)
        for events, _, types in Types(*plan.responses[1:], *as_events(list(known))).strata() if known else ():
            tick("writing the program")
            self.parts.append(TypeMixture.of(positions[events], types))


def leaves_of(expression: Expression) -> Iterator[Polynomial]:
    if isinstance(expression, Operation):
        return itertools.chain(leaves_of(expression.left), leaves_of(expression.right))
    return iter([expression])


def _variables_read(asked: list[Query], graph: ADMG) -> set[str]:
    read: set[str] = set()
    for name, settings in {
        (r.variable, frozenset(dict(r.settings))) for q in asked for r in queries.every_response(q)
    }:
        cut = ADMG([edge for edge in graph.directed if settings.isdisjoint(edge)])
        read |= ancestors(cut, [name]) - settings
    return read
