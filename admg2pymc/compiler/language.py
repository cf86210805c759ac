"""Parses queries and assumptions. The text is never evaluated.

comparison = query (("=" | "<=" | ">=") query)+
query      = product (("+" | "-") product)*
product    = factor (("*" | "/") factor)*
factor     = number | "-" factor | "(" query ")" | "P(" events ["|" given] ")" | "E(" response ["|" given] ")"
given      = (event | "do" settings) ("," (event | "do" settings))*
events     = event ("," event)*
event      = response ("=" | "!=" | "<" | "<=" | ">" | ">=") (response | level)
response   = name [settings]
settings   = "(" name "=" (response | level) ("," name "=" (response | level))* ")"
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, TypeVar

from admg2pymc.data.order import Unordered, how_to_order
from admg2pymc.data.spellings import find
from admg2pymc.errors import InputError, listed, with_near_matches

Levels = Mapping[str, tuple[Hashable, ...]]
Item = TypeVar("Item")

MAX_LENGTH = 10_000
MAX_DEPTH = 40
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = r"(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_WORD = (
    r"[\w.\u0300-\u036f\u3099\u309a\uff0e]"  # with the accents of decomposed letters, and a full-width point
)
_BARE = rf"{_NUMBER}(?!{_WORD})|{_WORD}+"
_DECIMAL_COMMA = re.compile(r"\d+,\d+(?=\s*(?:[,|)]|$))")  # no name can follow the comma, since no sign does
_OPENS_A_QUERY = re.compile(rf"\s*(?:[PE]\s*\(|[-(]|{_NUMBER}(?!{_WORD}))")
_TOKEN = re.compile(rf"""(?P<quoted>"(?:[^"]|"")*+"|'(?:[^']|'')*+')|(?P<bare>{_BARE})|[<>!=]=|\S""")


class Response(NamedTuple):
    """A variable's value when others are set: each to the position of a level, or to another response."""

    variable: str
    settings: tuple[tuple[str, int | Response], ...] = ()  # sorted by name


Setting = tuple[str, int | Response]


class Event(NamedTuple):
    left: Response
    comparison: str
    right: int | Response  # the position of one of the left's levels, or a response with the same levels


class Probability(NamedTuple):
    events: tuple[Event, ...]
    given: tuple[Event, ...]


class Expectation(NamedTuple):
    response: Response
    given: tuple[Event, ...]


class Arithmetic(NamedTuple):
    sign: str  # "+", "-", "*" or "/"
    left: Query
    right: Query


Query = float | Probability | Expectation | Arithmetic


class Comparison(NamedTuple):
    """An assumption on the population: the left is at most the right, or equals it."""

    left: Query
    right: Query
    is_equality: bool


def parse_query(text: str, levels: Levels) -> Query:
    parser = _Parser(text, levels, "query")
    return parser.finished(parser.query())


def parse_assumption(text: str, levels: Levels) -> tuple[Event, ...]:
    parser = _Parser(text, levels, "assumption")
    return parser.finished(parser.events())


def parse_comparisons(text: str, levels: Levels) -> tuple[Comparison, ...]:
    """Those of an assumption on the population, and none for one on units. A variable may be named P or E."""
    if not isinstance(text, str) or not _OPENS_A_QUERY.match(text):
        return ()
    with suppress(InputError):
        parse_assumption(text, levels)
        return ()
    parser = _Parser(text, levels, "assumption")
    return parser.finished(parser.comparisons())


def quoted(label: Hashable) -> str:
    """A name or a level as a query would hold it."""
    text = str(label)
    return text if re.fullmatch(_BARE, text) else '"' + text.replace('"', '""') + '"'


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


class _Token(NamedTuple):
    kind: str  # "quoted", "bare" or "sign"
    text: str
    position: int


class _Parser:
    def __init__(self, text: str, levels: Levels, what: str) -> None:
        if not isinstance(text, str):
            raise InputError(f"the {what} must be text, not {type(text).__name__}")
        if len(text) > MAX_LENGTH:
            raise InputError(f"the {what} has {len(text):,} characters, past the limit of {MAX_LENGTH:,}")
        self._text, self._levels, self._what, self._depth = text, levels, what, 0
        self._tokens = [_Token("sign", "", len(text))]  # the next one is last
        for match in reversed(list(_TOKEN.finditer(text))):
            content = match[0][1:-1].replace(2 * match[0][0], match[0][0]) if match["quoted"] else match[0]
            self._tokens.append(
                _Token(match.lastgroup or "sign", "=" if match[0] == "==" else content, match.start())
            )

    def finished(self, parsed: Item) -> Item:
        if len(self._tokens) > 1:
            self._expected("the end")
        return parsed

    def query(self) -> Query:
        return self._chain(lambda: self._chain(self._factor, "*", "/"), "+", "-")

    def events(self) -> tuple[Event, ...]:
        return self._several(self._event)

    def comparisons(self) -> tuple[Comparison, ...]:
        return tuple(each for chain in self._several(self._compared) for each in chain)

    def _compared(self) -> list[Comparison]:
        left, chain = self.query(), []
        while sign := self._take("=", "<=", ">="):
            right = self.query()
            chain.append(Comparison(*((right, left) if sign == ">=" else (left, right)), sign == "="))
            left = right
        return chain or self._expected("one of = <= >=")

    def _chain(self, operand: Callable[[], Query], *signs: str) -> Query:
        depth, left = self._depth, operand()
        while sign := self._take(*signs):
            self._descend()
            left = Arithmetic(sign, left, operand())
        self._depth = depth
        return left

    def _factor(self) -> Query:
        self._descend()
        token = self._tokens[-1]
        parsed: Query
        if self._take("-"):
            parsed = Arithmetic("*", -1.0, self._factor())
        elif self._take("("):
            parsed = self.query()
            self._require(")")
        elif token.kind == "bare" and token.text in ("P", "E"):
            self._tokens.pop()
            self._require("(")
            parsed = self._term(token.text)
            self._require(")")
        elif token.kind == "bare" and re.fullmatch(_NUMBER, token.text) and math.isfinite(float(token.text)):
            parsed = float(self._tokens.pop().text)
        else:
            self._expected("P(...), E(...) or a number")
        self._depth -= 1
        return parsed

    def _term(self, kind: str) -> Probability | Expectation:
        """What do() sets is set for the whole term: P(Y = 1 | do(X=1), Z = 0) is P(Y(X=1) = 1 | Z(X=1) = 0)."""
        start = self._tokens[-1]
        term = Probability(self.events(), ()) if kind == "P" else Expectation(self._response(), ())
        given: list[Event] = []
        done: list[Setting] = []

        def condition() -> None:
            if self._at_do():
                self._tokens.pop()
                done.extend(self._settings())
            else:
                given.append(self._event())

        def under(response: Response) -> Response:
            if done and response.settings:
                self._refuse(
                    "a term sets variables with do(X=1) or as in Y(X=1), and not in both ways", start
                )
            return Response(response.variable, self._once(done, start)) if done else response

        def all_under(events: Iterable[Event]) -> tuple[Event, ...]:
            return tuple(
                Event(under(left), comparison, under(right) if isinstance(right, Response) else right)
                for left, comparison, right in events
            )

        if self._take("|"):
            self._several(condition)
        if isinstance(term, Probability):
            return Probability(all_under(term.events), all_under(given))
        return Expectation(under(term.response), all_under(given))

    def _at_do(self) -> bool:
        return "do" not in self._levels and [token.text for token in self._tokens[-2:]] == ["(", "do"]

    def _event(self) -> Event:
        start, left = self._tokens[-1], self._response()
        comparison = self._take(*COMPARISONS) or self._expected(f"one of {' '.join(COMPARISONS)}")
        right = self._value(left.variable)
        for name in (left.variable, right.variable) if isinstance(right, Response) else (left.variable,):
            if comparison not in ("=", "!=") and isinstance(labels := self._levels[name], Unordered):
                advice = how_to_order(name, labels)
                self._refuse(
                    f"{comparison} needs an order, and the levels of {name!r} have none; {advice}", start
                )
        return Event(left, comparison, right)

    def _response(self) -> Response:
        self._descend()
        variable = self._name()
        settings = self._settings() if self._tokens[-1][:2] == ("sign", "(") else ()
        self._depth -= 1
        return Response(variable, settings)

    def _settings(self) -> tuple[Setting, ...]:
        start = self._tokens[-1]
        self._require("(")
        settings = self._several(self._setting)
        self._require(")")
        return self._once(settings, start)

    def _once(self, settings: Sequence[Setting], start: _Token) -> tuple[Setting, ...]:
        if len(dict(settings)) < len(settings):
            self._refuse("a variable is set twice", start)
        return tuple(sorted(settings, key=operator.itemgetter(0)))

    def _setting(self) -> Setting:
        variable = self._name()
        self._require("=")
        return variable, self._value(variable)

    def _name(self) -> str:
        token = self._tokens[-1]
        if token.kind == "sign":
            self._expected("a variable")
        if self._at_do():
            self._refuse("do() goes after the bar, as in P(Y = 1 | do(X=1)); elsewhere write Y(X=1)", token)
        if (place := find(token.text, list(self._levels))) is None:
            self._refuse(f"the graph has no variable {with_near_matches(token.text, self._levels)}", token)
        self._tokens.pop()
        return list(self._levels)[place]

    def _value(self, variable: str) -> int | Response:
        """A level of the variable or, if the text is none, another response."""
        minus, labels = self._take("-"), self._levels[variable]
        token = self._tokens[-1]
        if token.kind == "sign":
            self._expected(f"a level of {variable!r}")
        comma = _DECIMAL_COMMA.match(self._text, token.position)
        if comma and (position := find(minus + comma[0], labels)) is not None:
            del self._tokens[-3:]
            return position
        called = self._tokens[-2][:2] == ("sign", "(")
        if not called and (position := find(minus + token.text, labels)) is not None:
            self._tokens.pop()
            return position
        if minus or not (called or find(token.text, list(self._levels)) is not None):
            unknown = with_near_matches(minus + token.text, map(str, labels))
            self._refuse(f"{variable!r} has no level {unknown}; its levels are {listed(labels[:20])}", token)
        response = self._response()
        if self._levels[response.variable] != labels:
            self._refuse(f"{variable!r} and {response.variable!r} have different levels", token)
        return response

    def _several(self, item: Callable[[], Item]) -> tuple[Item, ...]:
        items = [item()]
        while self._take(","):
            items.append(item())
        return tuple(items)

    def _take(self, *signs: str) -> str:
        token = self._tokens[-1]
        return self._tokens.pop().text if token.kind == "sign" and token.text in signs else ""

    def _require(self, sign: str) -> None:
        if not self._take(sign):
            self._expected(repr(sign))

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._refuse(f"it has more than {MAX_DEPTH} terms or levels of nesting", self._tokens[-1])

    def _expected(self, wanted: str) -> NoReturn:
        token = self._tokens[-1]
        self._refuse(
            f"expected {wanted}, not {repr(token.text) if len(self._tokens) > 1 else 'the end'}", token
        )

    def _refuse(self, reason: str, token: _Token) -> NoReturn:
        raise InputError(
            f"in the {self._what} {self._text[:200]!r}, at position {token.position + 1}: {reason}"
        )
