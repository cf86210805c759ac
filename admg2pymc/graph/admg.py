"""The graph class. Its conveniences import the formats and the plots late, since those import it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx

from admg2pymc.errors import GraphError, listed, whole

if TYPE_CHECKING:
    import pandas as pd

Names = tuple[str, ...]

MAX_LATENT_LEVELS = 20
_TAKE_SELECTION = ("effect", "sensitivity", "check")
_TAKE_LATENT_LEVELS = ("effect", "sensitivity")
_MAX_SHOWN = 400  # variables and arrows that a notebook draws unasked


def sorted_names(names: Hashable | Iterable[Hashable]) -> Names:
    """The key of a component or cause, from one name or from several in any order."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return (str(names),)
    return tuple(sorted({str(name) for name in names}))


def cause_name(members: Iterable[Hashable]) -> str:
    """What results, pictures and other libraries call the hidden cause of these variables: "U(X, Y)"."""
    return f"U({', '.join(sorted_names(members))})"


class Component(NamedTuple):
    """All that a c-component's score takes from the graph, so a key for caching it."""

    members: Names
    parents: tuple[Names, ...]  # of each member, members included
    causes: tuple[Names, ...]

    @property
    def variables(self) -> Names:
        """The members and their parents."""
        return tuple(sorted(set(self.members).union(*self.parents)))


class ADMG:
    """An immutable acyclic graph of observed variables and their hidden causes.

    Each set in `confounded` is one hidden cause of all its members. Names are kept as text, so the node
    `0` is `"0"` and matches a column of either name. Graphs are equal if they agree on the observed variables:
    in `nodes`, `directed` and `confounded`, and in `selected` and `latent_levels`.

    Examples:
        >>> iv = ADMG(directed=[("Z", "X"), ("X", "Y")], confounded=[("X", "Y")])
        >>> iv.components
        (('X', 'Y'), ('Z',))

    Raises:
        ValueError: if the directed edges form a cycle, or an edge is not a pair of names.
    """

    def __init__(
        self,
        directed: Iterable[Iterable[Hashable]] = (),
        confounded: Iterable[Iterable[Hashable]] = (),
        nodes: Iterable[Hashable] = (),
        *,
        selected: Iterable[Hashable] = (),
        latent_levels: Mapping[str, int] | None = None,
    ) -> None:
        edges = sorted(_edge(edge) for edge in _collection(directed, "directed"))
        causes = {
            sorted_names(_collection(c, "a hidden cause")) for c in _collection(confounded, "confounded")
        }
        self._selected = sorted_names(_collection(selected, "selected"))
        self._latent_levels = {
            str(name): whole(f"the levels of {name!r}", count, 2, MAX_LATENT_LEVELS, GraphError)
            for name, count in sorted((latent_levels or {}).items())
        }
        if both := sorted(self._latent_levels.keys() & self._selected):
            raise GraphError(f"{listed(both)} cannot be both latent and selected")
        named = {*sorted_names(_collection(nodes, "nodes")), *self._selected, *self._latent_levels}
        self._dag = nx.DiGraph()
        self._dag.add_nodes_from(sorted(named.union(*edges, *causes)))
        self._dag.add_edges_from(edges)
        self._causes = tuple(sorted(cause for cause in causes if len(cause) > 1))
        self._drawn = self  # `drawing.hide` sets another
        check_acyclic(self._dag)

    @property
    def nodes(self) -> Names:
        """The observed variables, with those in `selected` and `latent_levels`, sorted."""
        return tuple(self._dag)

    @property
    def selected(self) -> Names:
        """The selection nodes: only units in which each is 1 are in the data.

        Examples:
            >>> graph = ADMG.parse("X -> Y -> {T S}; S [selected]; Y [latent, levels=2]")
            >>> graph.selected, graph.latent_levels, graph.measured
            (('S',), {'Y': 2}, ('T', 'X'))
        """
        return self._selected

    @property
    def latent_levels(self) -> dict[str, int]:
        """The number of levels of each variable that is never observed, but that queries may name."""
        return dict(self._latent_levels)

    @property
    def measured(self) -> Names:
        """The variables that need a column, sorted."""
        return tuple(name for name in self._dag if name not in (*self._selected, *self._latent_levels))

    @property
    def directed(self) -> frozenset[tuple[str, str]]:
        """The directed edges, as (parent, child)."""
        return frozenset(self._dag.edges)

    @property
    def confounded(self) -> frozenset[frozenset[str]]:
        """The children of each hidden cause."""
        return frozenset(map(frozenset, self._causes))

    @property
    def drawn(self) -> ADMG:
        """The graph as it was given, with the `hidden` variables as nodes like any other.

        Examples:
            >>> graph = ADMG.parse("G -> U -> {A B}; U [latent]")
            >>> graph.hidden, graph.drawn.parents("U"), graph.parents("A")
            (('U',), ('G',), ('G',))
        """
        return self._drawn

    @property
    def hidden(self) -> Names:
        """The variables that were marked as latent, sorted."""
        return tuple(name for name in self._drawn.nodes if name not in self._dag)

    @property
    def components(self) -> tuple[Names, ...]:
        """The c-components: the sets of variables that hidden causes connect, sorted."""
        linked = nx.utils.UnionFind(self.nodes)
        for cause in self._causes:
            linked.union(*cause)
        return tuple(sorted(map(sorted_names, linked.to_sets())))

    def parents(self, node: Hashable) -> Names:
        """The observed parents of a variable, sorted."""
        if str(node) not in self._dag:
            raise GraphError(f"{node!r} is not in the graph")
        return tuple(self._dag.predecessors(str(node)))

    @staticmethod
    def parse(text: str) -> ADMG:
        """Read dagitty text, DOT, Tetrad text or a bnlearn model string. Latent nodes become hidden causes.

        Examples:
            >>> ADMG.parse("Z -> X -> Y; U [latent]; U -> {X Y}")
            ADMG.parse('Z -> X -> Y; X <-> Y')

        Raises:
            ValueError: on a syntax error, a cycle or an edge with no direction.
        """
        return _formats().parse(text)

    def to_text(self, format: str) -> str:
        """The graph as the contents of a `"dagitty"`, `"dot"`, `"tetrad"` or `"bnlearn"` file.

        Examples:
            >>> ADMG.parse("Z -> X -> Y").to_text("bnlearn")
            '[Z][X|Z][Y|X]'

        Raises:
            ValueError: if the format cannot hold one of the names or hidden causes.
        """
        return _formats().write(self, format)

    @staticmethod
    def from_networkx(graph: nx.DiGraph) -> ADMG:
        """Convert a `DiGraph`, whose nodes with `observed="no"` or `latent=True` become hidden causes."""
        return _interop().from_networkx(graph)

    @staticmethod
    def from_adjacency(matrix: pd.DataFrame) -> ADMG:
        """Read a matrix of 0 and 1 in which rows cause columns. A row with no column is a hidden cause.

        Raises:
            ValueError: on any other entry, a column with no row, or a pair that is joined both ways.
        """
        from admg2pymc.graph.adjacency import from_adjacency

        return from_adjacency(matrix)

    @staticmethod
    def from_pgmpy(graph: Any) -> ADMG:
        """Convert a pgmpy `DAG`, Bayesian network or `ADMG`, with its `latents`."""
        return _interop().from_networkx(graph)

    @staticmethod
    def from_y0(graph: Any) -> ADMG:
        """Convert a y0 `NxMixedGraph`."""
        return _interop().from_y0(graph)

    @staticmethod
    def from_ananke(graph: Any) -> ADMG:
        """Convert an ananke `ADMG` or `DAG`."""
        return _interop().from_ananke(graph)

    def to_networkx(self) -> nx.DiGraph:
        """A `DiGraph` in which each hidden cause is a node, such as `"U(X, Y)"`, with `observed="no"`."""
        return _interop().to_networkx(self)

    def to_adjacency(self) -> pd.DataFrame:
        """A matrix with 1 where the row causes the column. Each hidden cause is a further row.

        Examples:
            >>> ADMG.parse("Z -> X -> Y; X <-> Y").to_adjacency()
                     X  Y  Z
            X        0  1  0
            Y        0  0  0
            Z        1  0  0
            U(X, Y)  1  1  0
        """
        from admg2pymc.graph.adjacency import to_adjacency

        return to_adjacency(self)

    def to_dowhy(self) -> nx.DiGraph:
        """The `graph` argument of `dowhy.CausalModel`, with each hidden cause as a node."""
        return _interop().to_dowhy(self)

    def to_pgmpy(self) -> Any:
        """A pgmpy `DAG` whose `latents` are the hidden causes."""
        return _interop().to_pgmpy(self)

    def to_y0(self) -> Any:
        """A y0 `NxMixedGraph`. A cause of three or more variables becomes pairs, with a warning."""
        return _interop().to_y0(self)

    def to_ananke(self) -> Any:
        """An ananke `ADMG`. A cause of three or more variables becomes pairs, with a warning."""
        return _interop().to_ananke(self)

    def __str__(self) -> str:
        from admg2pymc.graph.formats import dagitty

        return dagitty.one_line(self)

    def __repr__(self) -> str:
        return f"ADMG.parse({str(self)!r})"

    def _repr_svg_(self, unshared: Iterable[tuple[str, str]] = ()) -> str | None:
        """Notebooks call this, and fall back on the text when it gives None."""
        if not 0 < len(self.nodes) + len(self.directed) + sum(map(len, self._causes)) <= _MAX_SHOWN:
            return None
        from admg2pymc.plots.diagram import as_svg

        return as_svg(self, frozenset(unshared))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ADMG) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        return self.nodes, self.directed, self._causes, self._selected, *self._latent_levels.items()


def check_acyclic(dag: nx.DiGraph) -> None:
    """Refuse a directed graph that has a cycle, and show one."""
    if not nx.is_directed_acyclic_graph(dag):
        knot = min(
            (part for part in nx.strongly_connected_components(dag) if len(part) > 1), key=min, default=()
        )
        start = min(knot or nx.nodes_with_selfloops(dag))
        cycle = [tail for tail, _ in nx.find_cycle(dag, start)]
        raise GraphError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}")


def has_hidden_parents(graph: ADMG) -> bool:
    """Whether the graph as drawn says more than its projection."""
    return any(map(graph.drawn.parents, graph.hidden))


def sorted_causes(graph: ADMG) -> tuple[Names, ...]:
    """The hidden causes in an order that does not depend on the hash seed."""
    return graph._causes


def split(graph: ADMG) -> tuple[Component, ...]:
    """The graph's c-components, each with its parents and causes."""
    return tuple(
        Component(
            members,
            tuple(graph.parents(member) for member in members),
            tuple(cause for cause in graph._causes if cause[0] in members),
        )
        for members in graph.components
    )


def as_graph(graph: ADMG | str, caller: str = "") -> ADMG:
    """A graph argument. Selection and latent levels are refused, unless the caller is one that can use them."""
    graph = any_graph(graph)
    for names, kind, able in (
        (graph.selected, "a selection node", _TAKE_SELECTION),
        (graph.latent_levels, "a latent variable with levels", _TAKE_LATENT_LEVELS),
    ):
        if names and caller not in able:
            raise GraphError(
                f"{min(names)!r} is {kind}, which only {', '.join(able[:-1])} and {able[-1]} can use"
            )
    return graph


def any_graph(graph: ADMG | str) -> ADMG:
    """From an `ADMG` or its text."""
    if isinstance(graph, str):
        return ADMG.parse(graph)
    if not isinstance(graph, ADMG):
        raise GraphError(f"a graph must be an ADMG or its text, not {type(graph).__name__}")
    return graph


def causal_order(parents: Mapping[str, Names]) -> list[str]:
    """The keys and their parents, parents first, and otherwise by name."""
    waiting, order = sorted(set(parents).union(*parents.values())), list[str]()
    while waiting:
        order.append(next(name for name in waiting if set(waiting).isdisjoint(parents.get(name, ()))))
        waiting.remove(order[-1])
    return order


def _formats() -> Any:
    from admg2pymc.graph import formats

    return formats


def _interop() -> Any:
    from admg2pymc.graph import interop

    return interop


def _collection(items: Iterable, what: str) -> list:
    # Text is iterable too, and would be read as one name per letter.
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise GraphError(f"{what} must be a list or tuple, not {items!r}; ADMG.parse reads graph text")
    return list(items)


def _edge(edge: Iterable[Hashable]) -> tuple[str, str]:
    ends = _collection(edge, "a directed edge")
    if len(ends) != 2 or isinstance(edge, set | frozenset):
        raise GraphError(f"a directed edge must be a (parent, child) pair, not {edge!r}")
    return str(ends[0]), str(ends[1])
