"""Converts graphs to and from other libraries, each imported only when it is asked for."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from importlib import import_module
from itertools import combinations
from types import ModuleType
from typing import Any

import networkx as nx

from admg2pymc.errors import GraphError, InputWarning, listed
from admg2pymc.graph.admg import ADMG, cause_name, sorted_causes
from admg2pymc.graph.formats import dot
from admg2pymc.graph.formats.dot_syntax import Attributes, Edge
from admg2pymc.graph.formats.drawing import Drawing, Pair, check_marks, check_names, marks_latent, unoriented
from admg2pymc.graph.formats.triangles import to_graph

_Y0_RESERVED = ("P", "Q", "PP")


def to_networkx(graph: ADMG) -> nx.DiGraph:
    dag = nx.DiGraph()
    dag.add_nodes_from(graph.nodes, observed="yes")
    dag.add_nodes_from(graph.selected, selected="yes")
    dag.add_nodes_from((name, {"observed": "no", "levels": n}) for name, n in graph.latent_levels.items())
    dag.add_edges_from(sorted(graph.directed))
    for cause in sorted_causes(graph):
        # DoWhy takes any node named like a column to be observed, and "U" or "U1" could well be one.
        name = cause_name(cause)
        while name in dag:
            name += "'"
        dag.add_node(name, observed="no")
        dag.add_edges_from((name, member) for member in cause)
    return dag


def to_dowhy(graph: ADMG) -> nx.DiGraph:
    check_marks(graph, "DoWhy")
    return to_networkx(graph)


def to_pgmpy(graph: ADMG) -> Any:
    check_marks(graph, "pgmpy")
    dag = to_networkx(graph)
    converted = _library("pgmpy.base", "pgmpy").DAG(list(dag.edges), latents=set(dag) - set(graph.nodes))
    converted.add_nodes_from([node for node in dag if node not in converted])
    return converted


def to_y0(graph: ADMG) -> Any:
    check_marks(graph, "y0")
    check_names(graph, "y0", lambda name: name in _Y0_RESERVED)
    mixed = _library("y0.graph", "y0").NxMixedGraph
    return mixed.from_str_edges(list(graph.nodes), sorted(graph.directed), _pairs(graph, "y0"))


def to_ananke(graph: ADMG) -> Any:
    check_marks(graph, "ananke")
    admg = _library("ananke.graphs", "ananke-causal").ADMG
    return admg(list(graph.nodes), di_edges=sorted(graph.directed), bi_edges=_pairs(graph, "ananke"))


def from_networkx(source: nx.DiGraph) -> ADMG:
    """Also reads pgmpy's graphs, which are networkx graphs with `latents` and typed edges."""
    if not isinstance(source, nx.DiGraph):
        raise GraphError(f"a directed graph is needed, not {type(source).__name__}")
    _check_oriented(getattr(source, "undirected_edges", ()))
    _check_defaults(source)
    nodes = {str(node): _attributes(data) for node, data in source.nodes(data=True)}
    edges = [
        Edge(
            str(tail),
            str(head),
            _attributes(data) | ({"dir": "both"} if data.get("type") == "bidirected" else {}),
        )
        for tail, head, data in source.edges(data=True)
    ]
    drawing = dot.as_drawing(nodes, edges)
    drawing.latent.update(map(str, getattr(source, "latents", ())))
    return to_graph(drawing)


def _attributes(data: Mapping[str, Any]) -> Attributes:
    """As DOT would hold them. `nx_pydot.read_dot` leaves values in their quotes, and a table's gaps are NaN."""
    texts = {key: str(value).strip('"') for key, value in data.items()}
    return {key: text for key, text in texts.items() if text not in ("None", "nan", "<NA>")}


def _check_defaults(source: nx.DiGraph) -> None:
    """NetworkX's readers of DOT keep `node [...]` and `edge [...]`, but not which nodes and edges followed."""
    node, edge = (
        _attributes(given) if isinstance(given := source.graph.get(kind), Mapping) else {}
        for kind in ("node", "edge")
    )
    if marks_latent(node) or dot.arrow(edge) != "->":
        raise GraphError(
            "the graph has DOT defaults that hide nodes or change arrows, and networkx has lost which "
            "they apply to; read the file with read_graph"
        )


def from_y0(source: Any) -> ADMG:
    if not isinstance(source, _library("y0.graph", "y0").NxMixedGraph):
        raise GraphError(f"a y0 NxMixedGraph is needed, not {type(source).__name__}")
    if source.is_counterfactual():
        raise GraphError("a counterfactual y0 graph has no single variable for each node")
    named = nx.relabel_nodes(source.directed, lambda variable: variable.name)
    drawing = _mixed(named, named.edges, [(a.name, b.name) for a, b in source.undirected.edges])
    drawing.latent.update(node for node, data in named.nodes(data=True) if marks_latent(data))
    return to_graph(drawing)


def from_ananke(source: Any) -> ADMG:
    if not isinstance(source, _library("ananke.graphs", "ananke-causal").Graph):
        raise GraphError(f"an ananke graph is needed, not {type(source).__name__}")
    _check_oriented(source.ud_edges)
    if fixed := [name for name, vertex in source.vertices.items() if vertex.fixed]:
        raise GraphError(f"{listed(fixed)} is fixed, and a conditional graph cannot be scored")
    return to_graph(_mixed(source.vertices, source.di_edges, source.bi_edges))


def _mixed(nodes: Iterable[Any], directed: Iterable[Any], bidirected: Iterable[Any]) -> Drawing:
    drawing = Drawing(set(map(str, nodes)))
    for arrow, edges in (("->", directed), ("<->", bidirected)):
        for left, right in edges:
            drawing.join(str(left), arrow, str(right))
    return drawing


def _check_oriented(undirected: Iterable[Any]) -> None:
    if edges := [f"{left} -- {right}" for left, right in undirected]:
        raise GraphError(unoriented(min(edges)))


def _pairs(graph: ADMG, target: str) -> list[Pair]:
    for cause in sorted_causes(graph):
        if len(cause) > 2:
            warnings.warn(
                f"{target} cannot express one hidden cause of {listed(cause)}, so each pair gets a <-> edge. "
                "The same effects are identified, but read back it is a different model",
                InputWarning,
                stacklevel=4,
            )
    return sorted({pair for cause in sorted_causes(graph) for pair in combinations(cause, 2)})


def _library(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}; this conversion needs: pip install {package}") from error
