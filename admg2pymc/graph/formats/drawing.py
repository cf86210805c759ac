"""A graph as a file or another library draws it, with hidden causes as nodes or as `<->`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

import networkx as nx

from admg2pymc.errors import GraphError, listed
from admg2pymc.graph.admg import ADMG, has_hidden_parents, sorted_causes
from admg2pymc.graph.formats.limits import check_edge_count

Pair = tuple[str, str]

LATENT_MARKS = ("latent", "unobserved", "hidden", "observed", "label")
_NO = {"no", "false", "0"}


@dataclass
class Drawing:
    """What every reader produces and every writer takes. Unlike an `ADMG`, it may hold cycles."""

    nodes: set[str] = field(default_factory=set)
    latent: set[str] = field(default_factory=set)
    directed: set[Pair] = field(default_factory=set)
    bidirected: set[Pair] = field(default_factory=set)  # each pair sorted
    selected: set[str] = field(default_factory=set)
    latent_levels: dict[str, int] = field(default_factory=dict)  # none of these is in `latent`

    def mark(self, name: str, is_latent: bool, is_selected: bool, levels: str | None = None) -> None:
        """With what a node's attributes say. A selection node is never observed, so to hide it adds nothing."""
        if levels and not (is_latent and levels.isdecimal() and len(levels) < 10):
            raise GraphError(
                f"levels goes with latent and is a whole number, as in {name} [latent, levels=2]"
            )
        if levels:
            self.latent_levels[name] = int(levels)
        if is_selected:
            self.selected.add(name)
        if is_latent:
            self.latent.add(name)
        if name in self.selected or name in self.latent_levels:
            self.latent.discard(name)

    def join(self, left: str, arrow: str, right: str) -> None:
        """Add an edge, `arrow` being `->`, `<-` or `<->`."""
        self.nodes.update((left, right))
        if arrow != "<->":
            self.directed.add((left, right) if arrow == "->" else (right, left))
        elif left == right:
            raise GraphError(f"{left} <-> {right} joins a variable to itself")
        else:
            self.bidirected.add((min(left, right), max(left, right)))
        check_edge_count(len(self.directed) + len(self.bidirected))


def is_set(attributes: Mapping[str, object], *flags: str) -> bool:
    """Whether any of the flags is present and not switched off. Graphviz writes "" for one that is unset."""
    return any(str(attributes.get(flag) or "no").lower() not in _NO for flag in flags)


def marks_latent(attributes: Mapping[str, object]) -> bool:
    """Whether a node's attributes hide it, in the convention of dagitty, y0 or DoWhy."""
    return (
        is_set(attributes, "latent", "unobserved", "hidden")
        or str(attributes.get("observed")).lower() in _NO
        or str(attributes.get("label")).lower() == "unobserved confounders"
    )


def project(drawing: Drawing) -> ADMG:
    edges = drawing.directed, drawing.bidirected
    drawn = ADMG(*edges, drawing.nodes, selected=drawing.selected, latent_levels=drawing.latent_levels)
    return hide(drawn, drawing.latent)


def hide(drawn: ADMG, latent: Iterable[str]) -> ADMG:
    """The graph over the other nodes: a path through latents is an edge, and each latent a cause."""
    if not (latent := set(latent)):
        return drawn
    dag, observed = nx.DiGraph(sorted(drawn.directed)), set(drawn.nodes) - latent
    dag.add_nodes_from(drawn.nodes)
    # An observed node stands for itself, and a latent for the observed nodes that it reaches first.
    reach = {node: {node} for node in observed}
    directed: list[Pair] = []
    causes: list[set[str]] = []
    edges = 0
    for node in reversed(list(nx.topological_sort(dag))):
        children = set().union(*(reach[child] for child in dag.successors(node)))
        check_edge_count(edges := edges + len(children))
        if node in latent:
            reach[node] = children
            causes.append(children)
        else:
            directed.extend((node, child) for child in children)
    for members in sorted_causes(drawn):
        causes.append(set().union(*(reach[member] for member in members)))
        check_edge_count(edges := edges + max(1, len(causes[-1]) - 1))
    graph = ADMG(directed, causes, observed, selected=drawn.selected, latent_levels=drawn.latent_levels)
    graph._drawn = drawn
    return graph


def draw(graph: ADMG, *, bidirected: bool = True) -> Drawing:
    """Spell a graph's causes as latent nodes or, where that leaves no doubt, as `<->`."""
    if has_hidden_parents(graph):
        drawing = draw(graph.drawn, bidirected=bidirected)
        drawing.latent.update(graph.hidden)
        return drawing
    pairs = nx.Graph([cause for cause in sorted_causes(graph) if len(cause) == 2 and bidirected])
    drawing = Drawing(set(graph.nodes), directed=set(graph.directed))
    drawing.selected, drawing.latent_levels = set(graph.selected), graph.latent_levels
    names = unused_names(graph.nodes)
    for cause in sorted_causes(graph):
        if len(cause) == 2 and bidirected and not nx.common_neighbors(pairs, *cause):
            drawing.bidirected.add((cause[0], cause[1]))
        else:
            latent = next(names)
            drawing.nodes.add(latent)
            drawing.latent.add(latent)
            drawing.directed.update((latent, member) for member in cause)
    return drawing


def unused_names(taken: Iterable[str]) -> Iterator[str]:
    """U1, U2 and so on, but for those that a variable has."""
    folded = {name.casefold() for name in taken}
    return (f"U{number}" for number in count(1) if f"u{number}" not in folded)


def check_names(graph: ADMG, target: str, is_unfit: Callable[[str], object]) -> None:
    """Refuse to write names that would not be read back as they are."""
    if unfit := [
        name for name in (graph.drawn if has_hidden_parents(graph) else graph).nodes if is_unfit(name)
    ]:
        raise GraphError(f"{target} cannot hold the name {listed(unfit)}; rename it, or use another format")


def syntax_error(line: int, problem: str) -> GraphError:
    return GraphError(f"line {line}: {problem}")


def unoriented(edge: str) -> str:
    """Why an edge of an equivalence class is refused."""
    return (
        f"{edge} is not oriented, so this is a class of graphs (a CPDAG or PAG) and not one graph; "
        "make it a directed or a bidirected edge"
    )


def check_marks(graph: ADMG, target: str, holds_selection: bool = False) -> None:
    """Refuse to write a graph that would lose a selection node or a latent variable's levels."""
    if graph.selected and not holds_selection:
        raise GraphError(f"{target} cannot say that {graph.selected[0]!r} is a selection node")
    if graph.latent_levels:
        raise GraphError(
            f"{target} cannot give the levels of the latent variable {min(graph.latent_levels)!r}"
        )
