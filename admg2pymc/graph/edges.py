"""Edges of either kind as plain triples, read from the ways that users write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

from admg2pymc.errors import GraphError
from admg2pymc.graph.formats.dagitty import parse_edges

DIRECTED = "->"
CONFOUNDED = "<->"
EVERY = "*"  # stands for each variable in turn
_OTHER_STAR = "*\0"
_STAR_OR_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"|(?:#|//)[^\n]*|(?<![\w*])\*(?![\w*])')

Edge = tuple[str, str, str]  # source, kind, target; the ends of a confounded pair are sorted


def shown(edges: Iterable[Edge]) -> str:
    """Edges for a message."""
    return "; ".join(" ".join(edge) for edge in edges)


def as_edges(edges: str | Iterable[Any] | None, what: str) -> tuple[Edge, ...]:
    """The distinct edges, sorted, of text or of a list of texts, (parent, child) pairs and triples."""
    if edges is None:
        return ()
    if not isinstance(edges, Iterable) or isinstance(edges, Mapping):
        raise GraphError(f"{what} must be text such as 'A -> B; B <-> C' or a list of edges, not {edges!r}")
    items = [edges] if isinstance(edges, str) else edges
    return tuple(sorted({edge for item in items for edge in _read(item, what)}))


def one_edge(edge: Any, what: str) -> Edge:
    """A single edge, from its text, a (parent, child) pair or a triple."""
    edges = as_edges([edge], what)
    if len(edges) != 1:
        raise GraphError(f"{what} must be one edge, such as 'A -> B' or 'A <-> B', not {edge!r}")
    return edges[0]


def _parsed(text: str) -> list[Edge]:
    """Stars are quoted under two names in turn, since the parser joins no name to itself."""
    names, meant = cycle([EVERY, _OTHER_STAR]), {_OTHER_STAR: EVERY}
    quoted = _STAR_OR_QUOTED.sub(lambda found: f'"{next(names)}"' if found[0] == EVERY else found[0], text)
    kinds = zip((DIRECTED, CONFOUNDED), parse_edges(quoted), strict=True)
    return [(meant.get(a, a), kind, meant.get(b, b)) for kind, pairs in kinds for a, b in pairs]


def _read(item: Any, what: str) -> list[Edge]:
    if isinstance(item, str):
        edges = _parsed(item)
        if item.strip() and not edges:
            raise GraphError(f"{what} must list edges, such as 'A -> B', and {item!r} holds none")
    elif isinstance(item, tuple | list) and len(item) == 2:
        edges = [(str(item[0]), DIRECTED, str(item[1]))]
    elif isinstance(item, tuple | list) and len(item) == 3 and item[1] in (DIRECTED, CONFOUNDED):
        edges = [(str(item[0]), item[1], str(item[2]))]
    else:
        raise GraphError(
            f"an edge in {what} must be text, a (parent, child) pair or a triple such as "
            f"('A', '<->', 'B'), not {item!r}"
        )
    if loops := [edge for edge in edges if edge[0] == edge[2] != EVERY]:
        raise GraphError(f"{what} joins a variable to itself: {shown(loops)}")
    return [(b, kind, a) if kind == CONFOUNDED and b < a else (a, kind, b) for a, kind, b in edges]
