"""Reads and writes dagitty text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import networkx as nx

from admg2pymc.errors import GraphError, listed, visible, with_near_matches
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats.drawing import (
    Drawing,
    Pair,
    check_names,
    draw,
    is_set,
    marks_latent,
    syntax_error,
    unoriented,
)
from admg2pymc.graph.formats.limits import check_edge_count, check_length, check_nesting

_LETTER = r"(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])"
_TOKEN = re.compile(
    rf"""(?P<space>\s+|(?:\#|//)[^\n]*)
    |(?P<quoted>"(?:\\"|[^"])*+")
    |(?P<tetrad>-->|<--)
    |(?P<unoriented>@-[->@]|[<-]-@|---?|(?<=[^\s;{{,][ ])(?:o-[>o]|<-o)(?=[ ]+[\w"]))
    |(?P<arrow><->|->|<-)
    |(?P<word>(?:-(?=[\d.]))?{_LETTER}+(?:[-/]{_LETTER}+)*)
    |(?P<mark>[][{{}};,=])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_CONTROL = "x(?:[01][0-9a-f]|7f|[89][0-9a-f])"  # as `visible` writes one
_ESCAPE = re.compile(rf'\\("|\r?\n|{_CONTROL})')
_NAME = ("word", "quoted")
_GRAPH_TYPES = {"dag", "admg", "mag", "pdag", "pag"}
_RESERVED = _GRAPH_TYPES | {"digraph", "graph", "node", "strict"}
_LATENT = {"latent", "unobserved", "hidden", "l", "u"}
_SELECTED = {"selected", "s"}
_FLAGS = _LATENT | _SELECTED | {"exposure", "source", "e", "outcome", "target", "o", "adjusted", "a"}


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, the mark itself, or "end"
    text: str
    line: int


def _tokens(text: str) -> Iterator[_Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        kind, found = str(match.lastgroup), match.group()
        if kind == "quoted":
            yield _Token(kind, _ESCAPE.sub(_unescaped, found[1:-1]), line)
        elif found == '"':
            raise syntax_error(line, "a quotation mark is never closed")
        elif kind == "tetrad":
            raise syntax_error(line, f"{found} is not a dagitty arrow; write ->, <- or <->")
        elif kind in ("word", "stray") and (stray := _stray_character(found, kind)):
            raise syntax_error(
                line,
                f'unexpected {stray!r}; arrows are ->, <- and <->, and a name that holds it needs "quotes"',
            )
        elif kind != "space":
            yield _Token(found if kind == "mark" else kind, found, line)
        line += found.count("\n")
    yield _Token("end", "", text.rstrip().count("\n") + 1)


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[1][1:], 16)) if match[1][0] == "x" else match[1].strip()


def _stray_character(found: str, kind: str) -> str:
    # A typeset arrow or quotation mark must not pass for a name.
    if kind == "stray":
        return found
    return next((c for c in found if not c.isascii() and unicodedata.category(c)[0] not in "LMN"), "")


class _Parser:
    """Recursive descent. Each rule returns the names that it read, since a group can end an edge."""

    def __init__(self, text: str) -> None:
        check_length(text)
        self.tokens = list(_tokens(text))
        self.position = 0
        self.edges_read = 0
        self.drawing = Drawing()

    def peek(self, ahead: int = 0) -> _Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def accept(self, *kinds: str) -> _Token | None:
        if self.peek().kind not in kinds:
            return None
        self.position += 1
        return self.peek(-1)

    def expect(self, wanted: str, *kinds: str) -> _Token:
        if token := self.accept(*kinds):
            return token
        found = "the end of the text" if self.peek().kind == "end" else repr(self.peek().text)
        raise syntax_error(self.peek().line, f"expected {wanted} but found {found}")

    def graph(self) -> Drawing:
        if self.header():
            self.statements(1)
            self.expect("'}'", "}")
            self.accept(";")
        else:
            self.statements(0)
        self.expect("nothing more", "end")
        return self.drawing

    def header(self) -> bool:
        start = int(self.peek()[:2] == ("word", "strict"))
        kind, text, line = self.peek(start)
        brace = start + 1 + (self.peek(start + 1).kind in _NAME)
        if kind != "word" or text.lower() not in _GRAPH_TYPES or self.peek(brace).kind != "{":
            return False
        if text.lower() == "pag":
            raise syntax_error(line, "a PAG is a class of graphs and not one graph")
        if text.lower() == "mag":
            raise syntax_error(
                line,
                "in a MAG, A -> B says that A is an ancestor of B, and not that it is a direct cause or "
                "unconfounded, so its effects are not those of the same ADMG; if the ADMG is meant, write dag for mag",
            )
        self.position = brace + 1
        return True

    def statements(self, depth: int) -> set[str]:
        check_nesting(depth)
        names: set[str] = set()
        while self.peek().kind not in ("}", "end"):
            if self.peek().kind in _NAME and self.peek(1).kind == "=":
                self.setting()
            elif self.peek()[:2] in (("word", "graph"), ("word", "node")) and self.peek(1).kind == "[":
                self.graph_attributes()
            elif not self.accept(";", ","):
                names |= self.chain(depth)
        return names

    def graph_attributes(self) -> None:
        keyword = self.expect("a name", "word")
        if _FLAGS & self.attributes().keys() or keyword.text == "node":
            raise syntax_error(
                keyword.line, f'dagitty reserves {keyword.text}, so as a name it needs "quotes"'
            )

    def chain(self, depth: int) -> set[str]:
        left = self.endpoint(depth)
        self.mark_nodes(left)
        names = set(left)
        while arrow := self.accept("arrow", "unoriented"):
            right = self.endpoint(depth)
            if not left or not right:
                raise syntax_error(arrow.line, f"{arrow.text} has an empty group at one end")
            if arrow.kind == "unoriented":
                raise syntax_error(arrow.line, unoriented(f"{_group(left)} {arrow.text} {_group(right)}"))
            self.join(left, arrow.text, right)
            if (_LATENT | _SELECTED) & self.attributes().keys():
                raise syntax_error(arrow.line, "an edge cannot be latent or selected; write U [latent] apart")
            names |= right
            left = right
        return names

    def endpoint(self, depth: int) -> set[str]:
        if self.accept("{"):
            names = self.statements(depth + 1)
            self.expect("'}'", "}")
            return names
        name = self.expect("a name", *_NAME).text
        self.drawing.nodes.add(name)
        return {name}

    def join(self, left: set[str], arrow: str, right: set[str]) -> None:
        self.edges_read += len(left) * len(right)
        check_edge_count(self.edges_read)
        for tail in sorted(left):
            for head in right:
                self.drawing.join(tail, arrow, head)

    def mark_nodes(self, names: set[str]) -> None:
        if attributes := self.attributes():
            is_latent = is_set(attributes, *_LATENT) or marks_latent(attributes)
            for name in sorted(names):
                self.drawing.mark(name, is_latent, is_set(attributes, *_SELECTED), attributes.get("levels"))

    def attributes(self) -> dict[str, str]:
        attributes = {}
        while self.accept("["):
            while not self.accept("]"):
                if not self.accept(",", ";"):
                    key, value = self.setting()
                    attributes[key] = value
        return attributes

    def setting(self) -> tuple[str, str]:
        key = self.expect("an attribute or ']'", *_NAME)
        if self.accept("="):
            return key.text.lower(), self.expect("a value", *_NAME).text.lower()
        if key.text.lower() not in _FLAGS:
            raise syntax_error(key.line, f"unknown attribute {with_near_matches(key.text, _FLAGS)}")
        return key.text.lower(), "true"


def _is_adjacency_lists(text: str) -> bool:
    """Dagitty's first format: a line for each variable, a blank line, and then lists of children or a matrix."""
    blocks = re.split(r"\n[ \t\r]*\n", text.strip(), maxsplit=1)
    if len(blocks) < 2 or re.search(r'->|<-|[][{};"#]', text):
        return False
    declared = {line.split()[0] for line in blocks[0].splitlines() if line.split()}
    return blocks[1].split()[0] in declared or set(blocks[1].split()) <= {"0", "1"}


def read(text: str) -> Drawing:
    if _is_adjacency_lists(text):
        raise GraphError(
            "this is dagitty's old format of adjacency lists; load it in dagitty and copy the model code "
            "that it shows, or write the edges as A -> B"
        )
    return _Parser(text).graph()


def parse_edges(text: str) -> tuple[list[Pair], list[Pair]]:
    """Read an edge list, which may hold cycles, as its (parent, child) pairs and its `<->` pairs, sorted."""
    drawing = read(text)
    if drawing.latent:
        raise GraphError(f"an edge list cannot declare {listed(sorted(drawing.latent))} latent; use <->")
    if marked := drawing.selected.union(drawing.latent_levels):
        raise GraphError(f"an edge list cannot declare {listed(sorted(marked))} selected or latent")
    if alone := drawing.nodes.difference(drawing.latent, *drawing.directed, *drawing.bidirected):
        raise GraphError(f'{listed(sorted(alone))} is in no edge; a name with spaces needs "quotes"')
    return sorted(drawing.directed), sorted(drawing.bidirected)


def quote(name: str) -> str:
    """A name as dagitty text, quoted unless dagitty itself reads it bare."""
    if re.fullmatch(r"[A-Za-z0-9_.]+", name) and name.lower() not in _RESERVED:
        return name
    # A backslash has no escape. One that would swallow what follows is parted from it by a line continuation.
    return '"' + re.sub(rf"\\(?=\r?\n|\Z|{_CONTROL})", r"\\\\\n", name).replace('"', '\\"') + '"'


def _group(names: Iterable[str]) -> str:
    quoted = [quote(name) for name in sorted(names)]
    return quoted[0] if len(quoted) == 1 else "{" + " ".join(quoted) + "}"


def _chains(arrows: list[tuple[str, str]]) -> Iterator[str]:
    dag = nx.DiGraph(arrows)
    unwritten = {node: set(dag[node]) for node in dag if dag[node]}
    for node in nx.lexicographical_topological_sort(dag):
        steps = [{node}]
        while len(steps[-1]) == 1 and min(steps[-1]) in unwritten:
            steps.append(unwritten.pop(min(steps[-1])))
        if len(steps) > 1:
            yield " -> ".join(map(_group, steps))


def _node(name: str, drawing: Drawing) -> str:
    if name in drawing.latent_levels:
        return f"{quote(name)} [latent, levels={drawing.latent_levels[name]}]"
    return quote(name) + " [latent]" * (name in drawing.latent) + " [selected]" * (name in drawing.selected)


def one_line(graph: ADMG) -> str:
    """The graph in as few statements as chains and groups readily allow."""
    drawing = draw(graph)
    statements = list(_chains([arrow for arrow in drawing.directed if drawing.latent.isdisjoint(arrow)]))
    statements += [f"{quote(left)} <-> {quote(right)}" for left, right in sorted(drawing.bidirected)]
    dag = nx.DiGraph(list(drawing.directed))
    dag.add_nodes_from(drawing.latent)
    for latent in sorted(drawing.latent, key=lambda name: (len(name), name)):
        path = list(filter(None, (set(dag.pred[latent]) - drawing.latent, {latent}, set(dag[latent]))))
        statements += [f"{quote(latent)} [latent]", *[" -> ".join(map(_group, path))] * (len(path) > 1)]
    alone = drawing.nodes.difference(drawing.latent, *drawing.directed, *drawing.bidirected)
    statements += [_node(name, drawing) for name in sorted(alone.union(graph.selected, graph.latent_levels))]
    return visible("; ".join(statements)) or "dag {}"


def write(graph: ADMG) -> str:
    """One statement a line, as dagitty saves it."""
    check_names(graph, "dagitty text", lambda name: name in ("graph", "node") or name.endswith("\\"))
    drawing = draw(graph)
    lines = [_node(node, drawing) for node in sorted(drawing.nodes)]
    lines += [f"{quote(parent)} -> {quote(child)}" for parent, child in sorted(drawing.directed)]
    lines += [f"{quote(left)} <-> {quote(right)}" for left, right in sorted(drawing.bidirected)]
    return "\n".join(["dag {", *lines, "}", ""])
