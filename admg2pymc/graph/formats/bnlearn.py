"""Reads and writes bnlearn model strings, such as `[A][B|A][C|A:B]`."""

from __future__ import annotations

import re

import networkx as nx

from admg2pymc.errors import GraphError, listed, with_near_matches
from admg2pymc.graph.admg import ADMG, sorted_causes
from admg2pymc.graph.formats.drawing import Drawing, check_marks, check_names, syntax_error

_AS_R_PRINTS = re.compile(r'\s*\[1\] "(.*)"\s*')
_TOKEN = re.compile(r"\s+|#[^\n]*|\[(?P<node>[^][|:]*)(?:\|(?P<parents>[^][|]*))?\]|(?P<stray>[^\n]{1,30})")


def read(text: str) -> Drawing:
    if printed := _AS_R_PRINTS.fullmatch(text):
        text = printed[1]
    parents: dict[str, list[str]] = {}
    line = 1
    for match in _TOKEN.finditer(text):
        if match["stray"]:
            raise syntax_error(line, f"expected [node] or [node|parent:parent] but found {match['stray']!r}")
        if match["node"] is not None:
            node, *given = map(str.strip, re.split("[|:]", match.group()[1:-1]))
            if not all([node, *given]):
                raise syntax_error(line, f"{match.group()!r} has an empty name")
            if node in parents:
                raise syntax_error(line, f"{node!r} is given twice")
            parents[node] = given
        line += match.group().count("\n")
    return _drawing(parents)


def _drawing(parents: dict[str, list[str]]) -> Drawing:
    drawing = Drawing(set(parents))
    for node, given in parents.items():
        for parent in given:
            if parent not in parents:
                raise GraphError(
                    f"{with_near_matches(parent, parents)}, a parent of {node!r}, has no brackets of its own"
                )
            drawing.join(parent, "->", node)
    return drawing


def write(graph: ADMG) -> str:
    if causes := sorted_causes(graph):
        raise GraphError(f"a bnlearn model string cannot express the hidden cause of {listed(causes[0])}")
    check_marks(graph, "a bnlearn model string")
    if not graph.nodes:
        raise GraphError("a bnlearn model string needs at least one variable")
    check_names(graph, "a bnlearn model string", lambda name: re.search(r"[][|:]|^\s|\s$", name))
    dag = nx.DiGraph(list(graph.directed))
    dag.add_nodes_from(graph.nodes)
    return "".join(
        f"[{node}|{':'.join(graph.parents(node))}]" if graph.parents(node) else f"[{node}]"
        for node in nx.lexicographical_topological_sort(dag)
    )
