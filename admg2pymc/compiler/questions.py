"""A query, made ready to be answered by draws of a model's parameters."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from admg2pymc.beliefs import Belief
from admg2pymc.compiler import queries
from admg2pymc.compiler.cells import with_empty_cells
from admg2pymc.compiler.expansion import as_events, components_read, expand, is_counterfactual
from admg2pymc.compiler.language import Levels, Query, parse_query, term_text
from admg2pymc.compiler.limits import MAX_TABLE_ENTRIES
from admg2pymc.compiler.mechanisms import Additive, Mechanism
from admg2pymc.compiler.planner import plan_of_any_size
from admg2pymc.compiler.structure import Structure
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, PriorError, SizeError, option
from admg2pymc.graph.admg import ADMG, Component, sorted_causes
from admg2pymc.priors import LatentClass


class Tabulated(NamedTuple):
    """How to write mechanisms as tables over the variables that are modelled, in each context.

    A context is a joint value of the given variables.
    """

    shares: np.ndarray  # of the data in each context
    rows: dict[
        str, tuple[Mechanism, np.ndarray]
    ]  # for each context, then each row; plain tables are left out


def tabulated(structure: Structure, names: Collection[str]) -> Tabulated:
    """Raises `SizeError` if a table would be too large."""
    if not isinstance(structure.prior, LatentClass):
        return Tabulated(np.ones(1), {})
    plans = (structure.plan(block) for block in structure.blocks() if set(names) & set(block.members))
    given, rows = set(structure.given), {}
    wanted = [
        each
        for plan in plans
        for each in plan.mechanisms
        if each.name in names and (isinstance(each, Additive) or given & set(each.parents))
    ]
    read = given & {parent for each in wanted for parent in each.parents}
    contexts = structure.table.margin(read, ()) if read else one_cell({})
    for each in wanted:
        free = {parent: structure.levels[parent] for parent in each.parents if parent not in given}
        size = math.prod([len(contexts.counts), *map(len, free.values()), *each.latent_sizes, each.levels])
        if size > MAX_TABLE_ENTRIES:
            raise SizeError(
                f"the chances of {each.name!r} at every value of its parents are {size:,}, past the limit of "
                f"{MAX_TABLE_ENTRIES:,}; name the parents that precede the rest as {option('covariates')}"
            )
        rows[each.name] = each, each.row_of(crossed(contexts, with_empty_cells(one_cell(free))))
    return Tabulated(contexts.counts / contexts.n, rows)


def one_cell(levels: Levels) -> CountTable:
    """A table that stands for its levels."""
    return CountTable(levels, np.zeros((1, len(levels)), np.int16), np.ones(1, np.int64))


def crossed(slow: CountTable, fast: CountTable) -> CountTable:
    """Each cell of one table beside each of another. Only `fast` may have values that were set."""
    levels = {**slow.levels, **fast.levels}
    codes = np.hstack([np.repeat(slow.codes, len(fast.codes), 0), np.tile(fast.codes, (len(slow.codes), 1))])
    order, flags = np.argsort(list(levels)), fast.intervened
    if flags is not None:
        flags = np.pad(np.tile(flags, (len(slow.codes), 1)), [(0, 0), (len(slow.levels), 0)])[:, order]
    return CountTable(dict(sorted(levels.items())), codes[:, order], np.ones(len(codes), np.int64), flags)


def modelled_graph(structure: Structure) -> ADMG:
    """Without the given variables."""
    graph, given = structure.graph, set(structure.given)
    edges = (edge for edge in graph.directed if edge[0] not in given)
    return ADMG(edges, sorted_causes(graph), set(graph.nodes) - given) if given else graph


def parsed(text: str, structure: Structure) -> Query:
    """Raises `InputError` unless the model can answer the query."""
    levels = structure.table.levels
    query = parse_query(text, levels)
    responses = [response for term in queries.terms_of(query) for response in queries.responses_of(term)]
    for name in structure.given:
        if any(name == each.variable or name in dict(each.settings) for each in responses):
            raise InputError(
                f"{name!r} is continuous or a covariate, so the model averages over it and a query cannot name it; "
                "draw it in the graph, binned if it has many values"
            )
    queries.refuse_constants(query, levels)
    if isinstance(structure.prior, LatentClass):
        refuse_counterfactuals(query, structure.graph, structure.levels)
    return query


def refuse_counterfactuals(query: Query, graph: ADMG, levels: Levels) -> None:
    for term in queries.terms_of(query):
        if is_counterfactual(term, graph, levels):
            instead = term_text(queries.interventional(term), levels)
            raise PriorError(
                f"{term_text(term, levels)!r} is a counterfactual, and LatentClass averages out each "
                f"unit's responses; use {option('prior', 'Canonical')}, or ask for {instead!r}"
            )


def blocks_read(text: str, structure: Structure) -> tuple[Component, ...]:
    return components_read(parsed(text, structure), structure.graph, structure.widened(structure.table))


class Question:
    """Polynomials in the probabilities of `events`, which `plans` of plain tables give in each context."""

    def __init__(self, text: str, structure: Structure) -> None:
        query, graph = parsed(text, structure), modelled_graph(structure)
        cell = one_cell({name: structure.levels[name] for name in graph.nodes})
        self.text, self.span = text, queries.widest_span(query, cell.levels)
        self.expansion = expand(query, graph, cell, structure.restrictions)
        prior = LatentClass() if isinstance(structure.prior, LatentClass) else structure.prior
        self.plans = [
            plan_of_any_size(block.component, cell, prior, structure.restrictions).with_states(
                structure.states
            )
            for block in self.expansion.blocks
        ]
        self.events = [as_events(block.factors) for block in self.expansion.blocks]
        self.names = {each.name for plan in self.plans for each in plan.mechanisms}
        self.tabulated = tabulated(structure, self.names)


class StatedBelief(NamedTuple):
    question: Question
    belief: Belief

    def __str__(self) -> str:
        return f"the belief about {self.question.text!r}"
