"""What can be said of a query before it meets a graph."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from numbers import Real

import numpy as np

from admg2pymc.compiler.language import (
    Arithmetic,
    Event,
    Expectation,
    Levels,
    Probability,
    Query,
    Response,
    quoted,
)
from admg2pymc.effects.expressions import Span, combined
from admg2pymc.errors import InputError, listed, option, with_near_matches


def query_text(query: str | None, treatment: Hashable, outcome: Hashable, levels: Levels) -> str:
    """The query that was given, or else that of the average effect."""
    ways = f"{option('query')}, or else {option('treatment')} and {option('outcome')}"
    if query is not None:
        if treatment is not None or outcome is not None:
            raise InputError(f"give {ways}, but not both")
        return query
    if treatment is None or outcome is None:
        raise InputError(f"say what to estimate: give {ways}")
    cause, result = str(treatment), str(outcome)
    for name in (cause, result):
        if name not in levels:
            raise InputError(f"the graph has no variable {with_near_matches(name, levels)}")
    if cause == result:
        raise InputError(f"{cause!r} cannot be both the treatment and the outcome")
    if len(levels[cause]) == 1:
        raise InputError(
            f"the treatment {cause!r} has one level, {levels[cause][0]!r}, so there is no contrast"
        )
    responses = [Response(result, ((cause, level),)) for level in (len(levels[cause]) - 1, 0)]
    numeric = _are_numbers(levels[result])
    terms: list[Probability | Expectation] = [
        Expectation(own, ()) if numeric else _of_last_level(own, (), levels) for own in responses
    ]
    text = " - ".join(term_text(term, levels) for term in terms)
    for name, fault in ((cause, "levels"), (result, "" if numeric else "levels that are not all numbers")):
        if fault and len(levels[name]) > 2:
            raise InputError(
                f"{name!r} has {len(levels[name])} {fault}, so there is no one average effect; "
                f"give a {option('query')} such as {text!r}"
            )
    return text


def terms_of(query: Query) -> Iterator[Probability | Expectation]:
    if isinstance(query, Arithmetic):
        yield from terms_of(query.left)
        yield from terms_of(query.right)
    elif not isinstance(query, float):
        yield query


def responses_of(term: Probability | Expectation) -> list[Response]:
    own, events = ([], term.events) if isinstance(term, Probability) else ([term.response], ())
    sides = (side for event in (*events, *term.given) for side in (event.left, event.right))
    return own + [side for side in sides if isinstance(side, Response)]


def refuse_constants(query: Query, levels: Levels) -> None:
    """A model holds only the levels that it is given, so it would be certain of a variable that has one."""
    for term in terms_of(query):
        for name in (own.variable for own in responses_of(term._replace(given=()))):
            if len(levels[name]) == 1:
                raise InputError(
                    f"{name!r} is {levels[name][0]!r} in every row, and nothing says what else it could be; "
                    "declare its levels with a pandas Categorical, or give each a row with a count of 0"
                )


def interventional(term: Probability | Expectation) -> Probability | Expectation:
    """A term like it that one experiment shows."""
    first = responses_of(term)[0]
    response = Response(
        first.variable, tuple((name, to if isinstance(to, int) else 0) for name, to in first.settings)
    )
    if isinstance(term, Expectation):
        return Expectation(response, ())
    _, comparison, right = term.events[0]
    return Probability(
        (Event(response, comparison, right) if isinstance(right, int) else Event(response, "=", 0),), ()
    )


def numbers_of(term: Expectation, levels: Levels) -> np.ndarray:
    """The values that a mean is of."""
    labels = levels[term.response.variable]
    if not _are_numbers(labels):
        instead = term_text(_of_last_level(term.response, term.given, levels), levels)
        raise InputError(
            f"{term.response.variable!r} has no mean, since its levels {listed(labels[:20])} are not all finite "
            f"numbers; ask for a probability, such as {instead!r}"
        )
    return np.array(labels, float)


def widest_span(query: Query, levels: Levels) -> Span:
    """Bounds that need no data and no graph."""
    if isinstance(query, Arithmetic):
        return combined(query.sign, widest_span(query.left, levels), widest_span(query.right, levels))
    if isinstance(query, Expectation):
        numbers = numbers_of(query, levels)
        return float(numbers.min()), float(numbers.max())
    return (0.0, 1.0) if isinstance(query, Probability) else (query, query)


def term_text(term: Probability | Expectation, levels: Levels) -> str:
    given = f" | {events_text(term.given, levels)}" if term.given else ""
    if isinstance(term, Probability):
        return f"P({events_text(term.events, levels)}{given})"
    return f"E({_response_text(term.response, levels)}{given})"


def events_text(events: tuple[Event, ...], levels: Levels) -> str:
    return ", ".join(
        f"{_response_text(left, levels)} {comparison} {_value_text(left.variable, right, levels)}"
        for left, comparison, right in events
    )


def _response_text(response: Response, levels: Levels) -> str:
    settings = ", ".join(f"{quoted(name)}={_value_text(name, to, levels)}" for name, to in response.settings)
    return quoted(response.variable) + (f"({settings})" if settings else "")


def _value_text(variable: str, value: int | Response, levels: Levels) -> str:
    return _response_text(value, levels) if isinstance(value, Response) else quoted(levels[variable][value])


def _of_last_level(response: Response, given: tuple[Event, ...], levels: Levels) -> Probability:
    return Probability((Event(response, "=", len(levels[response.variable]) - 1),), given)


def _are_numbers(labels: tuple[Hashable, ...]) -> bool:
    return all(isinstance(label, Real) and math.isfinite(label) for label in labels)
