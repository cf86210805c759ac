"""What the attributes of Graphviz's DOT say of a causal graph, and a writer of it."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping

from admg2pymc.errors import GraphError
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats.dot_syntax import Attributes, Edge, parse
from admg2pymc.graph.formats.drawing import (
    LATENT_MARKS,
    Drawing,
    check_names,
    draw,
    is_set,
    marks_latent,
    unoriented,
)

_MEANINGFUL = (*LATENT_MARKS, "selected", "levels", "style", "dir", "arrowhead", "arrowtail")


def read(text: str) -> Drawing:
    nodes, edges = parse(text, _MEANINGFUL)
    names = _variable_names(nodes)
    return as_drawing(
        {names[node]: attributes for node, attributes in nodes.items()},
        [Edge(names[tail], names[head], attributes) for tail, head, attributes in edges],
    )


def as_drawing(nodes: Mapping[str, Attributes], edges: Iterable[Edge]) -> Drawing:
    """The graph that Graphviz would show."""
    drawing = Drawing(set(nodes))
    for node, attributes in nodes.items():
        is_latent = marks_latent(attributes)
        levels = attributes.get("levels") if is_latent else None  # other programs may note a column's levels
        drawing.mark(node, is_latent, is_set(attributes, "selected"), levels)
    for tail, head, attributes in edges:
        if not (drawn := arrow(attributes)):
            continue
        if drawn not in ("->", "<-", "<->"):
            raise GraphError(unoriented(f"{tail} {drawn} {head}"))
        if attributes.get("arrowtail") in ("normal", "odot") and not attributes.get("dir"):
            raise GraphError(
                f"{tail} -> {head} has an arrowtail, which Graphviz draws only with dir=both; add dir=both if it is "
                "bidirected, and dir=forward if it is directed"
            )
        drawing.join(tail, drawn, head)
    return drawing


def arrow(attributes: Attributes) -> str:
    """An edge's marks, such as `<->` or `o->`. An invisible edge, which only steers the layout, has none."""
    if "invis" in attributes.get("style", ""):
        return ""
    direction = attributes.get("dir")
    tail = _mark(attributes.get("arrowtail"), "<") if direction in ("back", "both") else ""
    head = _mark(attributes.get("arrowhead"), ">") if direction not in ("back", "none") else ""
    return f"{tail}-{head}" if tail or head else "--"


def _mark(shape: str | None, arrowhead: str) -> str:
    return {"none": "", "odot": "o", "dot": "o"}.get(shape or "normal", arrowhead)


def _variable_names(nodes: dict[str, Attributes]) -> dict[str, str]:
    """Node IDs, unless all are mere numbers with distinct labels, as causal-learn and igraph write them."""
    labels = {node: attributes.get("label", "") for node, attributes in nodes.items()}
    distinct = len(set(labels.values()) - {"", "\\N"}) == len(nodes)
    if distinct and all(map(str.isdecimal, nodes)):
        return labels
    # Graphviz rewrites an ID that starts with % as a number of its own, and only the label keeps the name.
    return {
        node: html.unescape(label) if node.startswith("%") and label.startswith("%") else node
        for node, label in labels.items()
    }


def write(graph: ADMG) -> str:
    """Hidden causes are nodes with `observed="no"`, since other readers take `dir=both` for one arrow."""
    check_names(graph, "DOT", lambda name: "\\" in name)
    drawing = draw(graph, bidirected=False)
    lines = [r'node [label="\N"]']  # the default, which pygraphviz forgets once any node has a label
    lines += [_node(node, drawing) for node in sorted(drawing.nodes)]
    for parent, child in sorted(drawing.directed):
        lines.append(f"{_quote(parent)} -> {_quote(child)}" + " [style=dashed]" * (parent in drawing.latent))
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _node(name: str, drawing: Drawing) -> str:
    attributes = ['observed="no", style=dashed'] * (name in drawing.latent or name in drawing.latent_levels)
    attributes += [f"levels={drawing.latent_levels.get(name)}"] * (name in drawing.latent_levels)
    attributes += ['selected="yes", peripheries=2'] * (name in drawing.selected)
    # Graphviz expands entities in what it shows, and keeps IDs that start with % for itself.
    if "&" in name or name.startswith("%"):
        attributes.append(f"label={_quote(html.escape(name, quote=False))}")
    return _quote(name) + f" [{', '.join(attributes)}]" * bool(attributes)


def _quote(name: str) -> str:
    return '"' + name.replace('"', '\\"') + '"'
