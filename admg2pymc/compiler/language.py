"""Parses queries and assumptions. The text is never evaluated.

query      = product (("+" | "-") product)*
product    = factor (("*" | "/") factor)*
factor     = number | "-" factor | "(" query ")" | "P(" events ["|" events] ")" | "E(" response ["|" events] ")"
events     = event ("," event)*
event      = response ("=" | "!=" | "<" | "<=" | ">" | ">=") (response | level)
response   = name ["(" name "=" (response | level) ("," name "=" (response | level))* ")"]
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any, NamedTuple, NoReturn, TypeVar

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
_BARE = rf"{_NUMBER}(?![\w.])|[\w.]+"
_TOKEN = re.compile(rf"""(?P<quoted>"(?:[^"]|"")*+"|'(?:[^']|'')*+')|(?P<bare>{_BARE})|[<>!=]=|\S""")


class Response(NamedTuple):
    """A variable's value when others are set: each to the position of a level, or to another response."""

    variable: str
    settings: tuple[tuple[str, int | Response], ...] = ()  # sorted by name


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


def parse_query(text: str, levels: Levels) -> Query:
    parser = _Parser(text, levels, "query")
    return parser.finished(parser.query())


def parse_assumption(text: str, levels: Levels) -> tuple[Event, ...]:
    parser = _Parser(text, levels, "assumption")
    return parser.finished(parser.events())


def quoted(label: Hashable) -> str:
    """A name or a level as a query would hold it."""
    text = str(label)
    return text if re.fullmatch(_BARE, text) else '"' + text.replace('"', '""') + '"'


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
            parsed = (
                Probability(self.events(), ()) if token.text == "P" else Expectation(self._response(), ())
            )
            parsed = parsed._replace(given=self.events() if self._take("|") else ())
            self._require(")")
        elif token.kind == "bare" and re.fullmatch(_NUMBER, token.text) and math.isfinite(float(token.text)):
            parsed = float(self._tokens.pop().text)
        else:
            self._expected("P(...), E(...) or a number")
        self._depth -= 1
        return parsed

    def _event(self) -> Event:
        left = self._response()
        comparison = self._take(*COMPARISONS) or self._expected(f"one of {' '.join(COMPARISONS)}")
        return Event(left, comparison, self._value(left.variable))

    def _response(self) -> Response:
        self._descend()
        variable, start = self._name(), self._tokens[-1]
        settings: tuple[tuple[str, int | Response], ...] = ()
        if self._take("("):
            settings = tuple(sorted(self._several(self._setting), key=operator.itemgetter(0)))
            self._require(")")
            if len(dict(settings)) < len(settings):
                self._refuse("a variable is set twice", start)
        self._depth -= 1
        return Response(variable, settings)

    def _setting(self) -> tuple[str, int | Response]:
        variable = self._name()
        self._require("=")
        return variable, self._value(variable)

    def _name(self) -> str:
        token = self._tokens[-1]
        if token.kind == "sign":
            self._expected("a variable")
        if token.text not in self._levels:
            self._refuse(f"the graph has no variable {with_near_matches(token.text, self._levels)}", token)
        return self._tokens.pop().text

    def _value(self, variable: str) -> int | Response:
        """A level of the variable or, if the text is none, another response."""
        minus, labels = self._take("-"), self._levels[variable]
        token = self._tokens[-1]
        if token.kind == "sign":
            self._expected(f"a level of {variable!r}")
        called = self._tokens[-2][:2] == ("sign", "(")
        if not called and (position := _position(minus + token.text, labels)) is not None:
            self._tokens.pop()
            return position
        if minus or not (called or token.text in self._levels):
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


def _position(text: str, labels: tuple[Hashable, ...]) -> int | None:
    """Of the level that prints so or, failing that, that equals it as a number."""
    printed = [str(label) for label in labels]
    if text in printed:
        return printed.index(text)
    number = float(text) if re.fullmatch(f"-?{_NUMBER}", text) else math.nan
    return next(
        (place for place, label in enumerate(labels) if isinstance(label, Real) and label == number), None
    )
