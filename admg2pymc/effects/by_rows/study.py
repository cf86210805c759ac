"""Turns a question into the smallest graph that answers it, with its table, and learns that table."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.compiler import queries
from admg2pymc.compiler.assumptions import refuse_impossible_cells
from admg2pymc.compiler.expansion import components_read
from admg2pymc.compiler.language import parse_query
from admg2pymc.data.aggregates import refuse_unused_counts
from admg2pymc.data.frames import named_columns, tabulate
from admg2pymc.data.table import CountTable, Rows
from admg2pymc.effects.by_rows.limits import expansion_under, polynomials_under, with_excesses
from admg2pymc.effects.by_rows.polynomials import Polynomials, polynomials_of
from admg2pymc.effects.by_rows.question import Question
from admg2pymc.effects.by_rows.roles import Roles
from admg2pymc.errors import DataError, InputError, SizeError, listed
from admg2pymc.graph.admg import ADMG, sorted_causes
from admg2pymc.learning.chances import known_chances
from admg2pymc.learning.conditionals import LearntTable, check_size, pillows_of
from admg2pymc.learning.continuous import grid_for, shares_of, sides_of
from admg2pymc.learning.covariates import encode, gaps_of, numbers_in, with_covariates
from admg2pymc.learning.crossfit import CrossFit, clusters_of
from admg2pymc.learning.gaps import completion_weights, reweighted

_GRIDS = (24, 12, 6)  # points, the most first


class _Layout(NamedTuple):
    """One way to ask the question."""

    roles: Roles
    levels: CountTable  # with one made-up cell
    columns: Mapping[str, pd.Categorical]  # that stand for the numeric variables
    graph: ADMG  # in which one component at most is left open
    polynomials: Polynomials

    @property
    def is_identified(self) -> bool:
        return all(map(self.polynomials.is_identified, polynomials_of(self.polynomials.expression)))


class Study:
    """All that an analysis by rows needs. Making one refuses what it can, and learns nothing of the outcomes.

    Args:
        keep_all: Whether to keep the variables that identification does not need.
        grid: The fewest points for a continuous variable whose mean is asked for.
        finest: The most points, where more would narrow the bounds.

    Attributes:
        graph: Among the variables that are left, given `covariates`.
        table: Of those variables, with its rows. A continuous variable's levels are its grid.
        frame: The rows of the data that are in the table.
        numbers: The values of the variables that are split between the points of a grid.
        dropped: The variables that were projected out for size, though the bounds might have gained by them.
    """

    def __init__(
        self, question: Question, seed: int, keep_all: bool = False, grid: int = 2, finest: float = math.inf
    ) -> None:
        self._finest, self._learnt = finest, dict[bool, LearntTable]()
        self.question, self._seed, self.dropped = question, seed, tuple[str, ...]()
        layout = self._chosen(keep_all or question.has_gaps, grid)  # any variable may explain a gap
        self.roles, self.graph, self.covariates = layout.roles, layout.graph, layout.roles.covariates
        self.table, self.frame = self._tabulated(layout)
        self.numbers = {
            name: _numbers(self.frame, name) for name in layout.columns if name in question.mentions.averaged
        }
        self.query = parse_query(question.text, self.table.levels)
        queries.refuse_constants(self.query, self.table.levels)
        expansion = expansion_under(self.query, self.graph, self.table, question.assume)
        for block in expansion.blocks:
            refuse_impossible_cells(block.plan)
        self.polynomials = polynomials_under(expansion, question.assume, self.table.levels)
        self.is_identified = layout._replace(polynomials=self.polynomials).is_identified
        self.chances = known_chances(question.options.chances, self.graph, self.table.levels, self.frame)

    @property
    def rows(self) -> Rows:
        assert self.table.rows is not None
        return self.table.rows

    @cached_property
    def fit(self) -> CrossFit:
        features, options = encode(self.frame[list(self.covariates)]).values, self.question.options
        return CrossFit(
            features, self._seed, self.rows.counts, clusters_of(self.rows), options.learner, options.executor
        )

    def learnt(self, in_sample: bool = False) -> LearntTable:
        if in_sample not in self._learnt:
            self._learnt[in_sample] = self._learn(in_sample)
        return self._learnt[in_sample]

    def _learn(self, in_sample: bool) -> LearntTable:
        """A covariate that the query names is a variable whose value each row knows for certain."""
        known = dict(self.chances)
        for name in set(self.covariates).intersection(self.graph.nodes):
            levels = self.table.levels[name]
            known[name] = (
                shares_of(self.numbers[name], np.array(levels, float))
                if name in self.numbers
                else np.eye(len(levels))[self.table.column(name)[self.rows.cell]]
            )
        asked = with_excesses(self.query, self.question.assume, self.table.levels)
        read = {name for part in components_read(asked, self.graph, self.table) for name in part.members}
        fit = self.fit.in_sample() if in_sample else self.fit
        return LearntTable(self.graph, self.table, fit, known, self.numbers, set(self.graph.nodes) - read)

    def _chosen(self, keep_all: bool, grid: int) -> _Layout:
        """Variables that identification does not need would only cost precision."""
        optional = self.question.casting.optional
        projected = optional if not keep_all else frozenset[str]()
        layout = self._layout(projected, grid)
        if projected and not layout.is_identified:
            try:
                layout, projected = self._layout((), grid), frozenset()
            except SizeError:
                self.dropped = tuple(sorted(optional))
        # Where nothing is set from outside its component, a mean's bounds rest on the ends of its range alone.
        is_instrumented = any(len(part.variables) > len(part.members) for part in layout.polynomials.open)
        if (
            self.question.mentions.averaged.intersection(layout.columns)
            and is_instrumented
            and not layout.is_identified
        ):
            for size in (size for size in _GRIDS if size <= self._finest):
                try:
                    return self._layout(projected, size)
                except SizeError:
                    continue
        return layout

    def _layout(self, projected: Collection[str], grid_size: int) -> _Layout:
        question = self.question
        roles = question.casting.roles(question.query, question.levels, projected)
        graph = roles.graph
        columns = {
            name: self._column(name, grid_size)
            for name in graph.nodes
            if name in question.numeric and name in question.mentions.names
        }
        levels = {
            name: tuple(columns[name].categories) if name in columns else question.levels[name]
            for name in graph.nodes
        }
        if unfit := [name for name, labels in levels.items() if not labels]:
            raise DataError(f"{listed(unfit)} has no value, or too many for a variable; merge its levels")
        table = CountTable(levels, np.zeros((1, len(levels)), np.int16), np.full(1, len(question.frame)))
        check_size(levels, pillows_of(graph, (), columns, ()), len(question.frame))
        query = parse_query(question.text, levels)
        while True:
            expansion = expansion_under(query, graph, table, question.assume)
            polynomials = polynomials_under(expansion, question.assume, levels)
            if len(polynomials.open) <= 1:
                break
            joined = [name for part in polynomials.open for name in part.members]
            graph = ADMG(graph.directed, [*sorted_causes(graph), joined], graph.nodes)
        for part in graph.components:
            if len(averaged := sorted(question.mentions.averaged.intersection(part, columns))) > 1:
                raise InputError(
                    f"{listed(averaged)} share a hidden cause, so the mean of only one can be asked for at a time"
                )
        if grid_size > 2:
            polynomials.check_searchable()
        return _Layout(roles, table, columns, graph, polynomials)

    def _column(self, name: str, grid_size: int) -> pd.Categorical:
        question, values = self.question, _numbers(self.question.frame, name)
        numerals = np.array(question.levels[name], float)
        cuts = {(how, numerals[place]) for how, place in question.mentions.cuts.get(name, ())}
        if name not in question.mentions.averaged:
            return sides_of(values, cuts or {(">", float(np.nanmedian(values)))})
        support = question.support.get(name) or (np.nanmin(values), np.nanmax(values))
        grid = grid_for(values, support, cuts, grid_size)
        codes = np.where(np.isnan(values), -1, np.searchsorted(grid, values))
        return pd.Categorical.from_codes(codes, grid, ordered=True)

    def _tabulated(self, layout: _Layout) -> tuple[CountTable, pd.DataFrame]:
        described, names = (
            dict(self.question.described),
            list(dict.fromkeys([*self.graph.nodes, *self.covariates])),
        )
        frame, roles = self.question.frame, list(map(str, named_columns(described)))
        for role in ("weights", "clusters"):
            if described.get(role) is not None and str(described[role]) in self.graph.nodes:
                raise DataError(f"{described[role]!r} cannot be both a variable and the column of {role}")
        if self.covariates and described.get("counts") is None:
            refuse_unused_counts(frame.drop(columns=list(set(roles).difference(names))), names, True)
        labels, frame = frame.index, frame if frame.index.is_unique else frame.reset_index(drop=True)
        coded = (frame[list(dict.fromkeys([*names, *roles]))] if self.covariates else frame).assign(
            **layout.columns
        )
        missing, options = described.get("missing", "raise"), self.question.options
        kept = with_covariates(frame, self.covariates, missing)
        coded = coded.loc[kept.index] if len(kept) < len(coded) else coded
        if missing == "model":
            weights = completion_weights(
                kept[names], self._never_lacking(kept, layout), self._seed, options.learner, options.executor
            )
            if weights.min() == 0:
                coded, described = reweighted(coded, described, weights)
        if self.covariates:
            coded = coded.drop(columns=list(set(self.covariates).difference(self.graph.nodes, roles)))
            described["counts"] = False
        table = tabulate(coded, self.graph.nodes, **described, keep=())
        assert table.rows is not None
        places = frame.index.get_indexer(table.rows.columns.index)
        return table, frame.iloc[places].set_axis(labels[places])

    def _never_lacking(self, frame: pd.DataFrame, layout: _Layout) -> list[str]:
        """The gaps of one last variable in each component are modelled, since nothing is predicted from it."""
        causes, spared = {parent for parent, _ in self.graph.directed}, set()
        for part in self.graph.components:
            averaged = self.question.mentions.averaged.intersection(part, layout.columns)
            spared.update(
                list(averaged)
                or [name for name in part if name not in causes and gaps_of(frame[name]).any()][:1]
            )
        return [*self.covariates, *(name for name in self.graph.nodes if name not in spared)]


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    values = numbers_in(frame[name])
    assert values is not None
    if np.isinf(values).any():
        raise DataError(f"{name!r} is infinite in row {frame.index[np.isinf(values).argmax()]}")
    if np.isnan(values).all():
        raise DataError(f"column {name!r} has no value at all")
    return values
