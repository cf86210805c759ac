"""Reads and writes Tetrad's text format, which has latents in parentheses and selection nodes in brackets."""

from __future__ import annotations

import re
from itertools import takewhile

from admg2pymc.errors import GraphError, with_near_matches
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats.drawing import Drawing, check_marks, check_names, draw, syntax_error, unoriented

_NO_EDGE = "..."  # a pair that only some bootstrap samples joined
_ARROW = re.compile(r"[<o-]-[>o-]|\.\.\.")
_ORIENTED = {"-->": "->", "<--": "<-", "<->": "<->"}
_LATER_SECTION = re.compile(r"Graph (Node )?Attributes|(Ambiguous|Underline|Dotted underline) triples", re.I)
_EDGE_PROPERTIES = {"dd", "nl", "pd", "pl"}


def read(text: str) -> Drawing:
    drawing = Drawing()
    section, after_blank = "", False
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        heading = re.match(r"graph (nodes|edges):", line, re.IGNORECASE)
        if heading:
            if section and heading[1].lower() == "nodes":
                raise syntax_error(number, "a second graph starts here, and one is needed")
            section, line = heading[1].lower(), line[heading.end() :]
        is_footer = section == "edges" and after_blank and _is_prose(line)
        after_blank = not line and not heading
        if section and (is_footer or _LATER_SECTION.match(line)):
            section = "ignored"
        elif not line or line.startswith(("//", "#")):
            continue
        elif section == "nodes":
            _add_nodes(drawing, line, number)
        elif section == "edges":
            _add_edge(drawing, line, number)
    if section in ("", "nodes"):
        raise GraphError("the Tetrad text has no 'Graph Edges:' line; it may be cut off")
    return drawing


def _is_prose(line: str) -> bool:
    """Whether a line is of a run's log, and not an edge, a damaged edge or a comment."""
    return bool(line) and not re.search(r"^(\d+\.|//|#)|[<o-]-|->", line.strip("-= "))


def _add_nodes(drawing: Drawing, line: str, number: int) -> None:
    if any(map(_ARROW.fullmatch, line.split())):
        raise syntax_error(number, "expected 'Graph Edges:' before the first edge")
    for name in filter(None, map(_spaced, line.split(";" if ";" in line else ","))):
        if name.startswith("[") and name.endswith("]"):
            name = name[1:-1]
            drawing.selected.add(name)
        elif name.startswith("(") and name.endswith(")"):
            name = name[1:-1]
            drawing.latent.add(name)
        drawing.nodes.add(name)


def _add_edge(drawing: Drawing, line: str, number: int) -> None:
    words = re.sub(r"^\d+\.\s", "", line).split()
    arrows = [place for place, word in enumerate(words) if _ARROW.fullmatch(word)]
    if not arrows or arrows[0] in (0, len(words) - 1):
        raise syntax_error(number, f"expected an edge such as '1. X --> Y' but found {line[:60]!r}")
    arrow, first, *rest = words[arrows[0] :]
    left, right = " ".join(words[: arrows[0]]), " ".join([first, *rest])
    if right not in drawing.nodes:
        # Properties and bootstrap frequencies may follow the edge.
        right = " ".join(
            [first, *takewhile(lambda word: word not in _EDGE_PROPERTIES and word[0] != "[", rest)]
        )
    for name in (left, right):
        if name not in drawing.nodes:
            raise syntax_error(number, f"{with_near_matches(name, drawing.nodes)} is not in 'Graph Nodes:'")
    if arrow == _NO_EDGE:
        return
    if arrow not in _ORIENTED:
        raise syntax_error(number, unoriented(f"{left} {arrow} {right}"))
    drawing.join(left, _ORIENTED[arrow], right)


def _spaced(name: str) -> str:
    return " ".join(name.split())


def write(graph: ADMG) -> str:
    check_names(
        graph,
        "Tetrad text",
        lambda name: re.search(r"[\s;,]|^(\(|//|#|\[.*\]$)", name) or _ARROW.fullmatch(name),
    )
    check_marks(graph, "Tetrad text", holds_selection=True)
    drawing = draw(graph)
    nodes = [f"[{name}]" if name in graph.selected else name for name in graph.nodes]
    nodes += [f"({latent})" for latent in sorted(drawing.latent)]
    edges = [f"{parent} --> {child}" for parent, child in sorted(drawing.directed)]
    edges += [f"{left} <-> {right}" for left, right in sorted(drawing.bidirected)]
    numbered = [f"{number}. {edge}" for number, edge in enumerate(edges, 1)]
    return "\n".join(["Graph Nodes:", ";".join(nodes), "", "Graph Edges:", *numbered, ""])
