"""Parses DOT into nodes and edges, giving each the attributes that Graphviz would."""

from __future__ import annotations

import re
import warnings
from collections import ChainMap
from collections.abc import Collection, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from admg2pymc.errors import GraphError, InputWarning, listed
from admg2pymc.graph.formats.drawing import syntax_error, unoriented
from admg2pymc.graph.formats.limits import check_edge_count, check_nesting

_LETTER = r"[A-Za-z_\x80-\U0010ffff]"
_TOKEN = re.compile(
    rf"""(?P<space>[ \t\r\n\ufeff]+|(?:\#|//)[^\n]*|/\*.*?\*/)
    |(?P<quoted>"(?:[^"\\]|\\.)*+")
    |(?P<arrow>->|--|<->|<-)
    |(?P<word>(?:(?<![\w.])-(?=[0-9.]))?(?:{_LETTER}|[0-9.])+)
    |(?P<mark>[][{{}};,=:+])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_ONE_ID = re.compile(rf"{_LETTER}(?:{_LETTER}|[0-9])*|-?(?:\.[0-9]+|[0-9]++\.?[0-9]*)")
_ANGLE = re.compile("[<>]")
_KEYWORDS = {"strict", "graph", "digraph", "subgraph", "node", "edge"}
_ID = ("word", "quoted")

Attributes = dict[str, str]


class Edge(NamedTuple):
    tail: str
    head: str
    attributes: Attributes


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, the mark or keyword itself, or "end"
    text: str
    start: int


class _Scope(NamedTuple):
    """A graph or subgraph. One that is opened again still has its defaults and its nodes."""

    defaults: dict[str, ChainMap[str, str]]
    members: dict[str, None]
    subgraphs: dict[object, _Scope]

    def child(self, name: object) -> _Scope:
        inherited = {kind: chain.new_child() for kind, chain in self.defaults.items()}
        return self.subgraphs.setdefault(name, _Scope(inherited, {}, {}))


def parse(text: str, wanted: Collection[str]) -> tuple[dict[str, Attributes], list[Edge]]:
    """The nodes and edges of a digraph, each with those of its attributes that are `wanted`."""
    parser = _Parser(text, wanted)
    parser.graph()
    if parser.split_names:
        warnings.warn(
            f"{listed(sorted(parser.split_names))} is read as one name, but Graphviz would split it; "
            'give it "quotes"',
            InputWarning,
            stacklevel=5,
        )
    return parser.nodes, list(parser.edges.values())


def _tokens(text: str) -> Iterator[_Token]:
    position, last = 0, ""
    while match := _TOKEN.match(text, position):
        kind, found, position = str(match.lastgroup), match.group(), match.end()
        if found[0] == "<" and (kind == "stray" or last == "="):
            position = _end_of_html(text, match.start())
            kind, found = "quoted", text[match.start() + 1 : position - 1]
        elif kind == "quoted":
            found = re.sub(r"\\(\r?\n|.)", _unescaped, found[1:-1], flags=re.DOTALL)
        elif kind == "mark" or (kind == "word" and found.lower() in _KEYWORDS):
            kind = found.lower()
        if kind != "space":
            yield _Token(last := kind, found, match.start())
        if kind == "stray":
            break
    yield _Token("end", "", len(text))


def _unescaped(escape: re.Match[str]) -> str:
    return {'"': '"', "\n": "", "\r\n": ""}.get(escape[1], escape[0])


def _end_of_html(text: str, start: int) -> int:
    depth = 0
    for angle in _ANGLE.finditer(text, start):
        if not (depth := depth + (1 if angle[0] == "<" else -1)):
            return angle.end()
    raise syntax_error(text.count("\n", 0, start) + 1, "a '<' is never closed")


class _Parser:
    """Recursive descent on Graphviz's grammar, with dagitty's `<->` and `<-`, which it writes in digraphs too."""

    def __init__(self, text: str, wanted: Collection[str]) -> None:
        self.text, self.wanted = text, {*wanted, "key"}
        self.tokens = list(_tokens(text))
        self.position = self.edges_read = 0
        self.strict = False
        self.nodes: dict[str, Attributes] = {}
        self.edges: dict[tuple[str, str, object], Edge] = {}
        self.split_names: set[str] = set()

    def peek(self, ahead: int = 0) -> _Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def accept(self, *kinds: str) -> _Token | None:
        if self.peek().kind not in kinds:
            return None
        self.position += 1
        return self.peek(-1)

    def expect(self, *kinds: str) -> _Token:
        if token := self.accept(*kinds):
            return token
        found = repr(self.text[self.peek().start :].partition("\n")[0][:30])
        where = "the end" if self.peek().kind == "end" else found
        raise self.error(self.peek(), f'not valid DOT at {where}; an unusual name needs "quotes"')

    def error(self, token: _Token, problem: str) -> GraphError:
        return syntax_error(self.text.count("\n", 0, token.start) + 1, problem)

    def graph(self) -> None:
        self.strict = bool(self.accept("strict"))
        if self.expect("graph", "digraph").kind == "graph":
            raise GraphError("this DOT graph is undirected; a causal graph starts with 'digraph'")
        if self.peek().kind in _ID:
            self.identifier()
        self.body(_Scope({kind: ChainMap() for kind in ("graph", "node", "edge")}, {}, {}), 1)
        self.accept(";")
        if self.peek().kind in ("strict", "graph", "digraph"):
            raise GraphError("the DOT text holds 2 graphs or more, and one is needed")
        self.expect("end")

    def body(self, scope: _Scope, depth: int) -> None:
        check_nesting(depth)
        opening = self.expect("{")
        while not self.accept("}"):
            if self.peek()[:2] in (("end", ""), ("stray", '"')):
                raise self.error(opening, "a brace or a quotation mark is never closed")
            if kind := self.accept("graph", "node", "edge"):
                if self.peek().kind != "[":
                    raise self.error(kind, f'{kind.text} is a keyword of DOT, so as a name it needs "quotes"')
                scope.defaults[kind.kind].update(self.attributes())
            elif self.peek().kind in _ID and self.peek(1).kind == "=":
                self.setting()
            elif not self.accept(";"):
                self.chain(scope, depth)

    def chain(self, scope: _Scope, depth: int) -> None:
        is_subgraph = self.peek().kind not in _ID
        ends, arrows = [self.endpoint(scope, depth)], []
        while arrow := self.accept("arrow"):
            if arrow.text == "--":
                raise self.error(arrow, unoriented("--"))
            arrows.append(arrow.text)
            ends.append(self.endpoint(scope, depth))
        attributes = self.attributes()
        if not arrows and not is_subgraph:
            for name in ends[0]:
                self.nodes[name].update(attributes)
        for written, (tails, heads) in zip(arrows, pairwise(ends), strict=True):
            self.edges_read += len(tails) * len(heads)
            check_edge_count(self.edges_read)
            direction = {"<->": {"dir": "both"}, "<-": {"dir": "back"}}.get(written, {})
            for tail, head in product(tails, heads) if tails and heads else ():
                # An edge that is stated again, in a strict graph or by its key, only takes more attributes.
                key = None if self.strict else attributes.get("key", len(self.edges))
                new = Edge(tail, head, dict(scope.defaults["edge"]))
                self.edges.setdefault((tail, head, key), new).attributes.update(attributes | direction)

    def endpoint(self, scope: _Scope, depth: int) -> Collection[str]:
        if self.accept("subgraph") or self.peek().kind == "{":
            inner = scope.child(self.identifier() if self.peek().kind in _ID else self.position)
            known = len(inner.members)
            self.body(inner, depth + 1)
            added = zip(reversed(inner.members), range(len(inner.members) - known), strict=False)
            scope.members.update((name, None) for name, _ in added)
            return inner.members
        names = [self.node(scope)]
        while self.accept(","):
            names.append(self.node(scope))
        return names

    def node(self, scope: _Scope) -> str:
        is_bare, name = self.peek().kind == "word", self.identifier()
        if is_bare and not _ONE_ID.fullmatch(name):
            self.split_names.add(name)
        while self.accept(":"):  # a port only says where an edge is drawn
            self.identifier()
        if name not in self.nodes:
            self.nodes[name] = dict(scope.defaults["node"])
        scope.members[name] = None
        return name

    def attributes(self) -> Attributes:
        attributes = {}
        while self.accept("["):
            while not self.accept("]"):
                key, value = self.setting()
                if key in self.wanted:
                    attributes[key] = value
                self.accept(",", ";")
        return attributes

    def setting(self) -> tuple[str, str]:
        return self.identifier(), self.identifier() if self.accept("=") else "true"

    def identifier(self) -> str:
        pieces = [self.expect(*_ID)]
        while pieces[0].kind == "quoted" and self.accept("+"):
            pieces.append(self.expect("quoted"))
        return "".join(piece.text for piece in pieces)
