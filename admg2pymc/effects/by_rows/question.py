"""Reads `effect`'s arguments against the raw columns, and decides whether a count table can answer them."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.compiler.assumptions import on_units
from admg2pymc.compiler.expansion import is_counterfactual
from admg2pymc.compiler.language import Levels, Query, parse_assumption, parse_query
from admg2pymc.compiler.queries import query_text, terms_of
from admg2pymc.data import design
from admg2pymc.data.columns import Column, encode, loose_codes
from admg2pymc.data.frames import as_frame, named_columns, no_column, with_names
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.effects.by_rows.limits import with_excesses
from admg2pymc.effects.by_rows.roles import FEW_STRATA, Casting, Mentions, mentions_of
from admg2pymc.errors import DataError, InputError, listed, option, with_near_matches
from admg2pymc.graph.admg import ADMG
from admg2pymc.learning.chances import Chances, chance_columns, named_chances
from admg2pymc.learning.continuous import is_continuous
from admg2pymc.learning.covariates import Covariates, covariate_names, gaps_of, numbers_in
from admg2pymc.learning.learners import Learner, check_learner

Support = Mapping[Hashable, tuple[float, float]] | None

_FEW_LEVELS = 4  # a numeric outcome with more is learnt by its mean
_ROWS_A_CELL = 5
_ROWS_A_CLIPPED_CELL = (
    100  # a bound clips each stratum's noise at its constraints, and the clipped parts add up
)
_NUMERAL = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class Wording(NamedTuple):
    """The arguments that say what to estimate."""

    query: str | None = None
    treatment: Hashable = None
    outcome: Hashable = None
    control: Hashable = None
    event: Hashable = None

    def text(self, levels: Levels) -> str:
        return query_text(self.query, self.treatment, self.outcome, levels, self.control, self.event)


class RowOptions(NamedTuple):
    """The arguments that only an analysis by rows can use."""

    covariates: Covariates = None
    chances: Chances = None
    learner: Learner = None
    support: Support = None
    executor: Executor | None = None

    @property
    def used(self) -> list[str]:
        given = covariate_names(self.covariates), self.chances, (), self.support
        return [name for name, value in zip(self._fields, given, strict=False) if value]


@dataclass(frozen=True, eq=False)
class Question:
    """A query that is to be answered by rows."""

    graph: ADMG
    frame: pd.DataFrame
    text: str
    assume: tuple[str, ...]
    levels: Levels  # provisional: a numeric variable's are the numbers that the texts hold
    query: Query  # in those levels, as are `mentions`
    mentions: Mentions
    casting: Casting
    numeric: frozenset[str]  # the variables that need a grid
    support: Mapping[str, tuple[float, float]]
    options: RowOptions
    described: Mapping[str, Any]
    has_gaps: bool  # that are to be modelled


def question_by_rows(
    source: object,
    data: Any,
    wording: Wording,
    assume: tuple[str, ...],
    options: RowOptions,
    described: Mapping[str, Any],
) -> Question | None:
    """None if a count table serves: with no covariate given, no variable continuous, and no strata sparse."""
    check_learner(options.learner)
    if obstacle := _obstacle(source, data, described):
        if options.used:
            raise InputError(f"{option(options.used[0])} cannot be used with {obstacle}")
        return None
    assert isinstance(source, ADMG)
    given = tuple(dict.fromkeys([*covariate_names(options.covariates), *chance_columns(options.chances)]))
    names, roles = list(dict.fromkeys([*source.nodes, *given])), list(map(str, named_columns(described)))
    frame = with_names(as_frame(data), [*names, *roles])
    if absent := [name for name in (*names, *roles) if name not in frame.columns]:
        if not options.used:
            return None
        raise DataError(no_column(absent, frame.columns, [name for name in absent if name in source.nodes]))
    if repeated := sorted(set(frame.columns[frame.columns.duplicated()]).intersection([*names, *roles])):
        raise DataError(f"the data has more than one column named {listed(repeated)}")
    counts = _counts(frame, described)
    n = len(frame) if counts is None else counts.sum()
    support = _checked_support(options.support, frame, source)
    encoded = {name: encode(frame[name], name) for name in names}
    continuous = {
        name for name in source.nodes if name in support or is_continuous(frame[name], n, encoded[name])
    }
    levels = {
        name: column.in_order().labels if isinstance(column, Column) else ()
        for name, column in encoded.items()
    }
    if any(
        not levels.get(str(name), True) and name not in continuous
        for name in (wording.treatment, wording.outcome)
    ):
        return None  # the count table's refusal says why it has no levels
    is_needed = bool(options.used or continuous)
    if not is_needed and not _may_be_sparse(source, levels, n):
        return None

    causes = {parent for parent, _ in source.directed}
    many = {
        name
        for name in names
        if not 0 < len(levels[name]) <= _FEW_LEVELS and numbers_in(frame[name]) is not None
    }
    sizes = {
        name: math.inf if name in continuous else len(levels[name]) or len(frame) for name in source.nodes
    }
    numerals = _numerals([str(wording.query), str(wording.event), *assume])
    try:
        text = wording.text(
            levels | dict.fromkeys(continuous, numerals if wording.treatment not in continuous else (0, 1))
        )
        mentions = _mentions(text, assume, levels | dict.fromkeys(many | continuous, numerals))
        # Any number may be compared with, but only a level that a variable has can be set.
        numeric = (many - mentions.is_set - mentions.compared - causes.difference(given)) | continuous
        loose = levels | dict.fromkeys(numeric, numerals)
        mentions, query = _mentions(text, assume, loose), parse_query(text, loose)
    except InputError:
        if is_needed:
            raise
        return None
    if compared := sorted(mentions.compared & continuous):
        raise InputError(
            f"the query compares two values of {listed(compared)}, which is continuous; only its mean and its "
            "events, such as being above a number, can be asked for. Bin it to compare the bins"
        )
    if undrawn := sorted(mentions.is_set.difference(source.nodes)):
        raise InputError(
            f"{listed(undrawn)} is a covariate, so it cannot be set; draw it in the graph instead"
        )
    casting = Casting(source, mentions, given, sizes, named_chances(options.chances, source.nodes))
    has_gaps = described.get("missing") == "model" and any(gaps_of(frame[name]).any() for name in names)
    # A variable that follows one with gaps may be there to say why they are not missing at random.
    unread = sorted(set(source.nodes).difference(casting.graph.nodes, given)) if has_gaps else []
    if not is_needed:
        is_clipped = bool(assume or casting.graph.confounded) or any(
            is_counterfactual(term, source, loose) for term in terms_of(query)
        )
        cells = math.prod(
            _rarity(frame[name], counts) if name in mentions.is_set else sizes[name]
            for name in mentions.fixed | mentions.outcomes
        )
        if unread or not _is_sparse(frame[casting.adjusted(query, loose)], counts, cells, is_clipped):
            return None
    if unread:
        raise InputError(
            f"with covariates or a continuous outcome, {option('missing', 'model')} explains gaps by the query's "
            f"variables and their causes, and cannot use {listed(unread)}; leave that out of the graph if the gaps "
            "are random given the rest, or bin the outcome and draw discrete covariates"
        )
    if counts is not None:
        frame, described = (
            design.one_row_each(frame, str(described["counts"])),
            {**described, "counts": False},
        )
    return Question(
        source,
        frame,
        text,
        assume,
        loose,
        query,
        mentions,
        casting,
        frozenset(numeric),
        support,
        options,
        described,
        has_gaps,
    )


def _obstacle(source: object, data: Any, described: Mapping[str, Any]) -> str:
    """What only a count table can be analysed with, and the way round it."""
    if not isinstance(source, ADMG):
        return "the result of a search; pass one graph, such as its .graph"
    if source.measured != source.nodes:
        return "a selection node or a latent variable with levels; draw discrete covariates in the graph"
    if described.get("intervened") is not None:
        return f"{option('intervened')}; make the regime a variable that causes those it sets"
    return "a CountTable; pass the rows" if isinstance(data, CountTable) else ""


def _mentions(text: str, assume: Sequence[str], levels: Levels) -> Mentions:
    query = with_excesses(parse_query(text, levels), assume, levels, spread=False)
    return mentions_of(
        query, [e for each in on_units(assume, levels) for e in parse_assumption(each, levels)]
    )


def _numerals(texts: Sequence[str]) -> tuple[float, ...]:
    numbers = {
        sign * float(match) + 0.0 for text in texts for match in _NUMERAL.findall(text) for sign in (1, -1)
    }
    return tuple(
        int(number) if number % 1 == 0 and abs(number) < 1e15 else number
        for number in sorted({0.0, 1.0, *filter(math.isfinite, numbers)})
    )


def _counts(frame: pd.DataFrame, described: Mapping[str, Any]) -> np.ndarray | None:
    name = described.get("counts")
    return None if name is None or name is False else design.read_counts(frame[str(name)], str(name))


def _may_be_sparse(graph: ADMG, levels: Levels, n: float) -> bool:
    causes = {parent for parent, _ in graph.directed}
    is_discrete = all(levels[name] for name in graph.nodes)
    return (
        is_discrete
        and n <= design.MAX_SPELT_OUT
        and math.prod(len(levels[name]) for name in causes) > FEW_STRATA
    )


def _rarity(column: pd.Series, counts: np.ndarray | None) -> float:
    """The rows that it takes to see the rarest level once."""
    sizes = np.bincount(loose_codes(column) + 1, counts)[1:]
    return sizes.sum() / sizes[sizes > 0].min() if sizes.any() else 1.0


def _is_sparse(covariates: pd.DataFrame, counts: np.ndarray | None, cells: float, is_clipped: bool) -> bool:
    """Whether the strata are many, and have too few rows on average, or where a hundredth of the sample lies."""
    codes = [loose_codes(column) for _, column in covariates.items()]
    if (strata := math.prod(int(column.max(initial=0)) + 1 for column in codes)) <= FEW_STRATA:
        return False
    sizes = np.bincount(number_rows(codes, len(covariates)), counts)
    on_average = cells * (_ROWS_A_CLIPPED_CELL if is_clipped else _ROWS_A_CELL)
    return bool(strata > sizes.sum() / on_average or sizes[sizes < 2 * cells].sum() > sizes.sum() / 100)


def _checked_support(support: Support, frame: pd.DataFrame, graph: ADMG) -> dict[str, tuple[float, float]]:
    if not isinstance(support, Mapping | None):
        raise InputError(
            f"{option('support')} must map a variable to its least and greatest values, not {support!r}"
        )
    checked = {}
    for name, ends in ((str(name), ends) for name, ends in (support or {}).items()):
        if name not in graph.nodes:
            raise InputError(
                f"{option('support')} names {with_near_matches(name, graph.nodes)}, which is not in the graph"
            )
        low = high = math.nan
        with suppress(TypeError, ValueError):
            low, high = (float(end) if isinstance(end, Real) else math.nan for end in ends)
        if not -math.inf < low < high < math.inf:
            raise InputError(
                f"the support of {name!r} must be two finite numbers, the lower first, not {ends!r}"
            )
        if (values := numbers_in(frame[name])) is None:
            raise DataError(f"{name!r} has a {option('support')}, but is not a column of numbers")
        if (outside := (values < low) | (values > high)).any():
            raise DataError(
                f"{name!r} is {values[outside][0]:g} in row {frame.index[outside.argmax()]}, outside its support "
                f"from {low:g} to {high:g}"
            )
        checked[name] = low, high
    return checked
