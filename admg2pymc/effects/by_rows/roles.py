"""Decides which of a graph's variables are covariates, which stay in it, and which are projected out."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from admg2pymc.compiler import queries
from admg2pymc.compiler.expansion import Worlds
from admg2pymc.compiler.language import Event, Expectation, Levels, Probability, Query, Response
from admg2pymc.errors import DataError, listed
from admg2pymc.graph.admg import ADMG, causal_order, sorted_causes
from admg2pymc.graph.ancestry import ancestors
from admg2pymc.graph.formats.drawing import hide
from admg2pymc.learning.binning import cannot_be_continuous
from admg2pymc.learning.roles import check_covariates, given_covariates, possible_covariates

FEW_STRATA = 8  # so many are never called sparse
_MOST_INSTRUMENT_VALUES = 16


class Mentions(NamedTuple):
    """What a query and its assumptions say of each variable."""

    outcomes: set[str]  # whose values are asked for
    conditions: set[str]  # whose values are only conditioned on, as they were observed
    fixed: set[str]  # that are set, respond to a setting, or are assumed something of
    is_set: set[str]
    averaged: set[str]
    compared: set[str]  # with another response, by the query
    cuts: dict[str, set[tuple[str, int]]]  # comparisons with the position of a level

    @property
    def names(self) -> set[str]:
        return self.outcomes | self.conditions | self.fixed


class Roles(NamedTuple):
    graph: ADMG  # among the variables that are left, given the covariates
    covariates: tuple[str, ...]
    lost_instruments: tuple[str, ...]  # that had to be taken as covariates


def mentions_of(query: Query, assumed: Sequence[Event]) -> Mentions:
    found = Mentions(set(), set(), set(), set(), set(), set(), {})
    terms = list(queries.terms_of(query))
    for term in [*terms, Probability(tuple(assumed), ())]:
        found.conditions.update(response.variable for response in queries.responses_of(term))
        for response in queries.every_response(term):
            found.is_set.update(name for name, _ in response.settings)
            found.fixed.update([response.variable] * bool(response.settings))
        for left, how, right in (*getattr(term, "events", ()), *term.given):
            if not isinstance(right, Response):
                found.cuts.setdefault(left.variable, set()).add((how, right))
            elif term in terms:
                found.compared.update((left.variable, right.variable))
    for term in terms:
        found.outcomes.update(response.variable for response in queries.responses_of(term._replace(given=())))
        found.averaged.update([term.response.variable] if isinstance(term, Expectation) else ())
    found.fixed.update(found.is_set, (event.left.variable for event in assumed))
    return found


class Casting:
    """The roles that variables can take for one query.

    Args:
        given: The covariates that the user named, drawn or not.
        sizes: The levels of each drawn variable, infinite for a continuous one.
        assigned: The variables whose chances are known.
    """

    def __init__(
        self,
        graph: ADMG,
        mentions: Mentions,
        given: Sequence[str],
        sizes: Mapping[str, float],
        assigned: Collection[str],
    ) -> None:
        check_covariates(graph, given, mentions.is_set)
        if changed := sorted(mentions.fixed.intersection(given, graph.nodes)):
            raise DataError(
                f"the query or an assumption lets {listed(changed)} respond, which a covariate cannot"
            )
        self._given, self._sizes, self._mentions = tuple(given), sizes, mentions
        graph = given_covariates(graph, given)
        self._named = {*mentions.names, *assigned}.intersection(graph.nodes)
        self.graph = hide(_plain(graph), set(graph.nodes) - ancestors(graph, self._named))
        causes = {parent for parent, _ in self.graph.directed}
        continuous = {name for name in causes if sizes[name] == math.inf}
        kept = {*mentions.fixed, *assigned, *(mentions.outcomes - continuous)}
        self._possible = possible_covariates(self.graph, kept)
        if stuck := sorted(continuous - self._possible):
            raise _refusal(stuck[0], stuck[0] in mentions.is_set)
        self._lost: list[str] = []
        possible = self._possible
        for name in sorted(filter(self._is_instrument, possible), key=lambda name: (sizes[name], name)):
            rest = possible_covariates(self.graph, set(self.graph.nodes) - self._possible | {name})
            values = math.prod(sizes[other] for other in possible - rest)
            if values <= _MOST_INSTRUMENT_VALUES or (self._possible == possible and values < math.inf):
                self._possible = rest
            else:
                self._lost.append(name)

    @property
    def optional(self) -> frozenset[str]:
        """The variables that are neither named nor covariates, such as a mediator or an instrument."""
        return frozenset(self.graph.nodes) - self._named - self._possible

    def adjusted(self, query: Query, levels: Levels, projected: Collection[str] = ()) -> list[str]:
        """The drawn covariates that the query needs. A cause of the treatment alone would only cost precision."""
        graph = hide(_plain(self.graph), projected)
        variables = given_covariates(graph, self._possible)
        mentioned = self._mentions.names.difference(variables.nodes)
        worlds = Worlds(ADMG(variables.directed, (), {*variables.nodes, *mentioned}), levels)
        for term in queries.terms_of(query):
            for response in queries.responses_of(term):
                worlds.source(response)
        read = {copy.variable for copy in worlds.copies}
        members = [name for part in variables.components if read.intersection(part) for name in part]
        return sorted(self._possible.intersection(mentioned.union(*map(graph.parents, members))))

    def roles(self, query: Query, levels: Levels, projected: Collection[str]) -> Roles:
        """A covariate that the query names is also a variable, with no arrows."""
        graph, drawn = hide(_plain(self.graph), projected), self.adjusted(query, levels, projected)
        if not self._given and math.prod(self._sizes[name] for name in drawn) <= FEW_STRATA:
            return Roles(_plain(hide(_plain(graph), self._possible.difference(drawn))), (), ())
        variables = given_covariates(graph, self._possible)
        return Roles(
            ADMG(variables.directed, sorted_causes(variables), {*variables.nodes, *self._mentions.names}),
            (*self._given, *drawn),
            tuple(self._lost),
        )

    def for_check(self, graph: ADMG, adjusted: Collection[str]) -> tuple[ADMG, list[str]]:
        """The graph and covariates whose claims an effect rests on, which are none about the covariates alone."""
        if not set(adjusted).difference(self._given):
            return graph, list(self._given)
        order = [
            name
            for name in causal_order({n: graph.parents(n) for n in graph.nodes})
            if name in self._possible
        ]
        others = set(graph.nodes).difference(order, self._given)
        partial = [name for name in order if any(name not in graph.parents(other) for other in others)]
        common = sorted(
            self._possible & possible_covariates(given_covariates(graph, self._given), [*others, *partial])
        )
        joined = combinations([name for name in order if name not in common], 2)
        return ADMG([*graph.directed, *joined], sorted_causes(graph), graph.nodes), [*self._given, *common]

    def _is_instrument(self, name: str) -> bool:
        """Whether it acts on a variable, and not directly on a later one that is confounded with that."""
        children = {child for parent, child in self.graph.directed if parent == name} - self._possible
        return any(
            children.intersection(part, ancestors(self.graph, [member]))
            for part in self.graph.components
            for member in set(part) - children
        )


def _plain(graph: ADMG) -> ADMG:
    return ADMG(graph.directed, sorted_causes(graph), graph.nodes)


def _refusal(name: str, is_set: bool) -> DataError:
    if is_set:
        return DataError(
            f"{name!r} is continuous, and only a discrete variable can be set; cut it into the arms to compare"
        )
    return cannot_be_continuous(
        name, "it is or follows a variable that must stay in the graph, or shares a hidden cause with one"
    )
