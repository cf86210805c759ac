"""Expands a query into polynomials, by summing over the values of the ancestors in each world.

The terms factor by c-component (Correa, Lee and Bareinboim 2021).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler import queries
from admg2pymc.compiler.assumptions import Restrictions
from admg2pymc.compiler.expressions import Expression, Operation, Polynomial
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.language import (
    COMPARISONS,
    Arithmetic,
    Event,
    Expectation,
    Levels,
    Probability,
    Query,
    Response,
    events_text,
    term_text,
)
from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.compiler.planner import plan_of_any_size
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.errors import InputError, SizeError, listed
from admg2pymc.graph.admg import ADMG, Component
from admg2pymc.priors import Canonical

MAX_TERMS = 200_000
MAX_ANCESTORS = 200
MAX_ENTRIES = 1_000_000

Factor = tuple[tuple[int, int], ...]  # entries of one component, ascending, each with its value


class Block(NamedTuple):
    """A component that the query reads, or several that gaps have joined."""

    component: Component
    plan: Plan
    factors: list[Factor]
    positions: np.ndarray  # of its factors in a point

    @property
    def causes(self) -> list[frozenset[str]]:
        """Among the members that vary. The noise of an unconfounded one counts as a cause."""
        varying = {table.name for table in self.plan.mechanisms}
        return [frozenset(latent.members) & varying for latent in self.plan.latents]

    @property
    def is_one_table(self) -> bool:
        """Whether each factor is one probability of a lone variable given its parents, free of the others."""
        tables = self.plan.mechanisms
        return (
            len(tables) == 1
            and not len(tables[0].responses.ordered)
            and max(map(len, self.factors), default=1) == 1
        )


class Expansion(NamedTuple):
    expression: Expression
    blocks: list[Block]  # in the order of the polynomials' columns
    size: int  # of a point


class _Copy(NamedTuple):
    """A variable in one world. Each of its parents is a level, or `~k` for copy k."""

    variable: str
    parents: tuple[int, ...]


class Worlds:
    """The copies of variables that responses need, parents first. Worlds share the copies that they agree on."""

    def __init__(self, graph: ADMG, levels: Levels) -> None:
        self._graph, self._levels = graph, levels
        self.copies: dict[_Copy, int] = {}

    def source(self, value: int | Response) -> int:
        """A level, or `~k` for copy k."""
        if not isinstance(value, Response):
            return value
        return self._resolve(value.variable, dict(value.settings), {}, 0)

    def _resolve(
        self, name: str, settings: Mapping[str, int | Response], found: dict[str, int], depth: int
    ) -> int:
        if name in settings or len(self._levels[name]) == 1:
            return self.source(settings.get(name, 0))
        if max(depth, len(self.copies)) > MAX_ANCESTORS:
            raise SizeError(f"the query depends on more than {MAX_ANCESTORS} variables, which is the limit")
        if name not in found:
            parents = tuple(self._resolve(p, settings, found, depth + 1) for p in self._graph.parents(name))
            found[name] = ~self.copies.setdefault(_Copy(name, parents), len(self.copies))
        return found[name]


def simplified(query: Query, graph: ADMG, levels: Levels) -> Query:
    """With 0 for each contrast of settings that reach no outcome, which then needs none of the graph."""
    if not isinstance(query, Arithmetic):
        return query
    worlds, sides = (
        Worlds(graph, levels),
        [simplified(side, graph, levels) for side in (query.left, query.right)],
    )

    def resolved(term: Query) -> object:
        if isinstance(term, Expectation) and not term.given:
            return worlds.source(term.response), term.response.variable
        if isinstance(term, Probability) and not term.given:
            return [(worlds.source(left), how, worlds.source(right)) for left, how, right in term.events]
        return object()

    return (
        0.0
        if query.sign == "-" and resolved(sides[0]) == resolved(sides[1])
        else Arithmetic(query.sign, *sides)
    )


def components_read(query: Query, graph: ADMG, table: CountTable) -> tuple[Component, ...]:
    """All that a query's value takes from the graph."""
    worlds = Worlds(graph, table.levels)
    for term in queries.terms_of(simplified(query, graph, table.levels)):
        for response in queries.responses_of(term):
            worlds.source(response)
    read = {copy.variable for copy in worlds.copies}
    return tuple(block for block in blocks(graph, table) if read.intersection(block.members))


def is_counterfactual(term: Probability | Expectation, graph: ADMG, levels: Levels) -> bool:
    """Whether no one experiment shows all of the term's responses."""
    worlds, responses = Worlds(graph, levels), queries.responses_of(term)
    settings = dict(setting for response in responses for setting in response.settings)
    return any(isinstance(value, Response) for value in settings.values()) or any(
        worlds.source(response) != worlds.source(Response(response.variable, tuple(settings.items())))
        for response in responses
    )


def expand(query: Query, graph: ADMG, table: CountTable, restrictions: Restrictions) -> Expansion:
    """Raises `SizeError` if the terms are too many, and `InputError` if a condition contradicts itself."""
    components = components_read(query, graph, table)
    plans = [plan_of(component, table, restrictions) for component in components]
    expander = Expander(graph, table.levels, plans)
    expression = expander.expression(simplified(query, graph, table.levels))
    each = zip(components, plans, expander.positions, strict=True)
    read = [
        Block(
            c,
            plan,
            list(known),
            np.array([*known.values()], np.int64),
        )
        for c, plan, known in each
    ]
    return Expansion(expression, read, expander.size)


def plan_of(component: Component, table: CountTable, restrictions: Restrictions) -> Plan:
    plan = plan_of_any_size(component, table, Canonical(), restrictions)
    if sum(mechanism.rows for mechanism in plan.mechanisms) > MAX_ENTRIES:
        raise SizeError(
            f"the parents of {listed(plan.members)} have more than {MAX_ENTRIES:,} joint values, which is the limit"
        )
    return plan


def as_events(factors: Sequence[Factor]) -> tuple[np.ndarray, np.ndarray]:
    """The entries and the values, as `Types` holds them."""
    slots = max([1, *map(len, factors)])
    padded = [factor + ((0, NO_FACTOR),) * (slots - len(factor)) for factor in factors]
    pairs = np.array(padded, np.int64).reshape(len(factors), slots, 2)
    return pairs[..., 0], pairs[..., 1]


class Expander:
    """Numbers the factors of all the queries that it is given, so that they share one point."""

    def __init__(self, graph: ADMG, levels: Levels, plans: list[Plan]) -> None:
        self._graph, self._levels, self.size = graph, levels, 1
        self.positions: list[dict[Factor, int]] = [{} for _ in plans]
        self._homes = {
            table.name: (column, table, int(first))
            for column, plan in enumerate(plans)
            for table, first in zip(plan.mechanisms, plan.first_entries, strict=False)
        }

    def expression(self, query: Query) -> Expression:
        if isinstance(query, float):
            return self._polynomial((), None).times(query)
        if isinstance(query, Arithmetic):
            if_zero = (
                "the query divides by something that is 0 in every model that fits best; ask for a difference, "
                f"or for a part such as {term_text(term, self._levels)!r}"
                if (term := next(queries.terms_of(query), None))
                else "the query divides by 0"
            )
            return Operation(query.sign, self.expression(query.left), self.expression(query.right), if_zero)
        events, mean = (query.events, None) if isinstance(query, Probability) else ((), query)
        joint = self._polynomial(events + query.given, mean)
        if not query.given:
            return joint
        impossible = (
            f"the condition {events_text(query.given, self._levels)!r} cannot happen {{}}; change it, "
            f"or ask for {term_text(query._replace(given=()), self._levels)!r}"
        )
        if not len((condition := self._polynomial(query.given, None)).coefficients):
            raise InputError(impossible.replace("happen {}", "happen under this graph and its assumptions"))
        where = "happen in any model that meets the assumptions and fits the data best"
        return Operation("/", joint, condition, impossible.replace("happen {}", where))

    def _polynomial(self, events: tuple[Event, ...], mean: Expectation | None) -> Polynomial:
        worlds = Worlds(self._graph, self._levels)
        tests = [(worlds.source(left), COMPARISONS[how], worlds.source(right)) for left, how, right in events]
        averaged = 0 if mean is None else worlds.source(mean.response)
        copies = list(worlds.copies)
        terms = np.zeros((1, 0, 2), np.int32)  # (terms, copies, an entry and its value)
        for done in range(len(copies) + 1):
            for left, compare, right in tests:
                if max(0, -left, -right) == done:
                    terms = terms[compare(_values(terms, left), _values(terms, right))]
            if done < len(copies):
                terms = self._branched(terms, copies[: done + 1])
        numbers = np.ones(1) if mean is None else queries.numbers_of(mean, self._levels)
        factors = np.zeros((len(terms), len(self.positions)), np.int64)
        for column in range(len(self.positions)):
            inside = [k for k, copy in enumerate(copies) if self._homes[copy.variable][0] == column]
            if inside:
                factors[:, column] = self._numbered(terms[:, inside], self.positions[column])
        return Polynomial.collected(numbers[_values(terms, averaged)], factors)

    def _branched(self, terms: np.ndarray, copies: list[_Copy]) -> np.ndarray:
        """With each value of the last copy. Copies that read one entry have one value."""
        name, parents = copies[-1]
        (_, table, first), row = self._homes[name], np.zeros(len(terms), np.int64)
        for parent, source in zip(table.parents, parents, strict=True):
            row = row * len(self._levels[parent]) + _values(terms, source)
        row = (allowed := table.responses).row_of[row]
        lowest, highest = allowed.lowest[row], allowed.highest[row]
        for k, copy in enumerate(copies[:-1]):
            if copy.variable == name:
                same = terms[:, k, 0] == first + row
                lowest[same] = highest[same] = terms[same, k, 1]
        if (options := highest - lowest + 1).sum() > MAX_TERMS:
            names = list(dict.fromkeys(copy.variable for copy in copies))
            raise SizeError(
                f"the query sums over more than {MAX_TERMS:,} joint values of {listed(names)}, which is the "
                "limit; merge levels, or leave distant ancestors out of the graph"
            )
        term = np.repeat(np.arange(len(terms)), options)
        value = lowest[term] + np.arange(len(term)) - (np.cumsum(options) - options)[term]
        added = np.column_stack([first + row[term], value]).astype(np.int32)
        return np.concatenate([terms[term], added[:, None]], axis=1)

    def _numbered(self, pairs: np.ndarray, known: dict[Factor, int]) -> np.ndarray:
        like = number_rows(list(pairs.reshape(len(pairs), 2 * pairs.shape[1]).T), len(pairs))
        distinct = pairs[np.unique(like, return_index=True)[1]].tolist()
        factors = [tuple(sorted({(entry, value) for entry, value in term})) for term in distinct]
        return np.array([self.position(factor, known) for factor in factors], np.int64)[like]

    def position(self, factor: Factor, known: dict[Factor, int]) -> int:
        if factor not in known:
            known[factor], self.size = self.size, self.size + 1
        return known[factor]


def _values(terms: np.ndarray, source: int) -> np.ndarray:
    return terms[:, ~source, 1] if source < 0 else np.full(len(terms), source)
