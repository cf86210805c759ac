"""What can be said of a query before it meets a graph."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from decimal import Decimal
from numbers import Real

import numpy as np

from admg2pymc.compiler.expressions import Span, combined
from admg2pymc.compiler.language import (
    Arithmetic,
    Event,
    Expectation,
    Levels,
    Probability,
    Query,
    Response,
    term_text,
)
from admg2pymc.data.order import Unordered
from admg2pymc.data.spellings import find
from admg2pymc.errors import InputError, listed, option, with_near_matches


def query_text(
    query: str | None,
    treatment: Hashable,
    outcome: Hashable,
    levels: Levels,
    control: Hashable = None,
    event: Hashable = None,
) -> str:
    """The query that was given, or else that of the average effect."""
    ways = f"{option('query')}, or else {option('treatment')} and {option('outcome')}"
    if query is not None:
        if treatment is not None or outcome is not None:
            raise InputError(f"give {ways}, but not both")
        if control is not None or event is not None:
            raise InputError(
                f"a query names its own levels; leave out {option('control')} and {option('event')}"
            )
        return query
    if treatment is None or outcome is None:
        raise InputError(f"say what to estimate: give {ways}")
    cause, result = _variable(treatment, levels), _variable(outcome, levels)
    if cause == result:
        raise InputError(f"{cause!r} cannot be both the treatment and the outcome")
    arms, values = levels[cause], levels[result]
    if len(arms) == 1:
        raise InputError(f"the treatment {cause!r} has one level, {arms[0]!r}, so there is no contrast")
    base = 0 if control is None else _level("control", control, cause, arms)
    counted = len(values) - 1 if event is None else _level("event", event, result, values)
    is_mean = event is None and _are_numbers(values)
    responses = [Response(result, ((cause, arm),)) for arm in (len(arms) - 1 - (base == len(arms) - 1), base)]
    text = " - ".join(
        term_text(Expectation(each, ()) if is_mean else Probability((Event(each, "=", counted),), ()), levels)
        for each in responses
    )
    if len(arms) > 2:
        raise InputError(
            f"{cause!r} has {len(arms)} levels, so there is no one average effect; "
            f"give a {option('query')} such as {text!r}"
        )
    if event is None and not is_mean and len(values) > 2:
        raise InputError(
            f"{result!r} has {len(values)} levels that are not all numbers, so there is no one average effect; "
            f"name one with {option('event', values[-1])}, or give a {option('query')} such as {text!r}"
        )
    doubts = [
        f"which level of {name!r} is the {keyword} ({' or '.join(option(keyword, label) for label in levels[name])})"
        for keyword, given, name in (("control", control, cause), ("event", event, result))
        if given is None and isinstance(levels[name], Unordered)
    ]
    if doubts:
        raise InputError(
            f"text has no order, so the effect could have either sign; say {', and '.join(doubts)}"
        )
    return text


def _variable(name: Hashable, levels: Levels) -> str:
    if (place := find(str(name), list(levels))) is None:
        raise InputError(f"the graph has no variable {with_near_matches(str(name), levels)}")
    return list(levels)[place]


def _level(keyword: str, given: Hashable, name: str, labels: tuple[Hashable, ...]) -> int:
    place = (
        labels.index(given) if isinstance(given, Hashable) and given in labels else find(str(given), labels)
    )
    if place is None:
        raise InputError(
            f"{option(keyword, given)} is no level of {name!r}; its levels are {listed(labels[:20])}"
        )
    return place


def terms_of(query: Query) -> Iterator[Probability | Expectation]:
    if isinstance(query, Arithmetic):
        yield from terms_of(query.left)
        yield from terms_of(query.right)
    elif not isinstance(query, float):
        yield query


def responses_of(term: Probability | Expectation) -> list[Response]:
    averaged, events = ([], term.events) if isinstance(term, Probability) else ([term.response], ())
    sides = (side for event in (*events, *term.given) for side in (event.left, event.right))
    return averaged + [side for side in sides if isinstance(side, Response)]


def every_response(query: Query) -> Iterator[Response]:
    """Nested ones too."""
    waiting = [response for term in terms_of(query) for response in responses_of(term)]
    while waiting:
        yield (response := waiting.pop())
        waiting += [value for _, value in response.settings if isinstance(value, Response)]


def refuse_constants(query: Query, levels: Levels) -> None:
    """A model holds only the levels that it is given, so it would be certain of a variable that has one."""
    for term in terms_of(query):
        for name in (response.variable for response in responses_of(term._replace(given=()))):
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


def _of_last_level(response: Response, given: tuple[Event, ...], levels: Levels) -> Probability:
    return Probability((Event(response, "=", len(levels[response.variable]) - 1),), given)


def _are_numbers(labels: tuple[Hashable, ...]) -> bool:
    return all(isinstance(label, Real | Decimal) and math.isfinite(label) for label in labels)
