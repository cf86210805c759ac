"""What is known, or believed, about a graph before the data is seen."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, product
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np

from admg2pymc.errors import GraphError, listed, with_near_matches
from admg2pymc.graph.admg import Names, sorted_names
from admg2pymc.graph.edges import CONFOUNDED, DIRECTED, EVERY, Edge, as_edges, one_edge, shown
from admg2pymc.graph.formats.tetrad_knowledge import read_knowledge

_ROUNDING = 1e-9
# Beliefs in an edge and its reverse may leave nothing for neither, and log odds must stay finite.
_LEAST_REMAINDER = 1e-6


@dataclass(frozen=True, init=False)
class Knowledge:
    """Hard constraints on a graph, and beliefs about its edges.

    Edges are given as text (`"A -> B; B <-> C"`), or as a list of texts, (parent, child) pairs and
    (source, kind, target) triples, and are kept as sorted triples. `A <-> B` holds when any hidden cause
    contains both. In `required` and `forbidden`, `*` stands for every variable: forbidding `Y -> *` declares an
    outcome, and forbidding `* <-> *` asks for a DAG.

    Examples:
        >>> Knowledge(required="Z -> X", beliefs={"Y <-> X": 0.3}).beliefs
        {('X', '<->', 'Y'): 0.3}

    Args:
        required: Edges that every graph has.
        forbidden: Edges that no graph has. Forbidding `A -> B` leaves `B -> A` and `A <-> B` open.
        tiers: Lists of variables, earliest first. No edge points from a tier to an earlier one. Tiers do
            not rule out confounding, and say nothing of a variable that they leave out.
        randomized: Variables with no parent and no hidden cause.
        beliefs: The prior probability of each of some edges. 1 requires the edge and 0 forbids it.
        exogenous: Variables with no parent from outside this list, and no hidden cause shared with outside it.

    Raises:
        ValueError: if the knowledge contradicts itself, or no distribution over acyclic graphs can hold
            the beliefs.
    """

    required: tuple[Edge, ...]
    forbidden: tuple[Edge, ...]
    tiers: tuple[Names, ...]
    randomized: Names
    beliefs: dict[Edge, float]
    exogenous: Names

    def __init__(
        self,
        required: str | Iterable[Any] | None = None,
        forbidden: str | Iterable[Any] | None = None,
        tiers: Iterable[Any] | None = None,
        randomized: Hashable | Iterable[Hashable] | None = None,
        beliefs: Mapping[Any, float] | None = None,
        exogenous: Hashable | Iterable[Hashable] | None = None,
    ) -> None:
        object.__setattr__(self, "required", as_edges(required, "required"))
        object.__setattr__(self, "forbidden", as_edges(forbidden, "forbidden"))
        object.__setattr__(self, "tiers", _tiers(tiers))
        object.__setattr__(self, "randomized", () if randomized is None else sorted_names(randomized))
        object.__setattr__(self, "beliefs", _beliefs(beliefs))
        object.__setattr__(self, "exogenous", () if exogenous is None else sorted_names(exogenous))
        _check_against_exclusions(self)
        _check_cycles(self.beliefs, self.required)

    def __hash__(self) -> int:
        return hash(
            (
                self.required,
                self.forbidden,
                self.tiers,
                self.randomized,
                self.exogenous,
                *self.beliefs.items(),
            )
        )

    def __repr__(self) -> str:
        given = {
            "required": [" ".join(edge) for edge in self.required],
            "forbidden": [" ".join(edge) for edge in self.forbidden],
            "tiers": [list(tier) for tier in self.tiers],
            "randomized": list(self.randomized),
            "exogenous": list(self.exogenous),
            "beliefs": {" ".join(edge): belief for edge, belief in self.beliefs.items()},
        }
        return f"Knowledge({', '.join(f'{name}={value!r}' for name, value in given.items() if value)})"

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Knowledge:
        """Read a Tetrad knowledge file. `dataclasses.replace` adds beliefs or randomized variables to it."""
        return Knowledge(**read_knowledge(path))

    def bind(self, nodes: Iterable[Hashable]) -> Constraints:
        """Internal: the knowledge as matrices over the sorted `nodes`, refusing names that are not there."""
        names = sorted_names(nodes)
        mentioned = {name for edge in (*self.required, *self.forbidden) for name in edge[::2]} - {EVERY}
        mentioned.update(self.randomized, self.exogenous, *self.tiers, *(edge[::2] for edge in self.beliefs))
        if EVERY in mentioned and EVERY not in names:
            raise GraphError(f"{EVERY} stands for every variable only in required and forbidden edges")
        if unknown := [with_near_matches(name, names) for name in sorted(mentioned.difference(names))]:
            raise GraphError(f"the knowledge names a variable that is not in the data: {', '.join(unknown)}")
        return _constraints(replace(self, required=_spelled_out(self.required, names)), names)


@dataclass(frozen=True, eq=False)
class Constraints:
    """Internal: knowledge over sorted nodes. Directed matrices are [parent, child]; the rest are symmetric.

    Beliefs of 0 and 1 count as hard knowledge. An edge that would close a cycle of required ones is not
    allowed. Log odds are what an edge gains by being present, and zero where there is no belief.
    """

    nodes: Names
    allowed_directed: np.ndarray
    required_directed: np.ndarray
    allowed_confounded: np.ndarray
    required_confounded: np.ndarray
    directed_log_odds: np.ndarray
    confounded_log_odds: np.ndarray
    beliefs: dict[Edge, float]  # those strictly between 0 and 1


def as_knowledge(knowledge: Knowledge | None) -> Knowledge:
    """A knowledge argument, with `Knowledge()` for None."""
    if knowledge is None:
        return Knowledge()
    if not isinstance(knowledge, Knowledge):
        raise GraphError(f"knowledge must be a Knowledge(...), not {type(knowledge).__name__}")
    return knowledge


def _spelled_out(edges: Iterable[Edge], nodes: Names) -> tuple[Edge, ...]:
    def meant(name: str) -> Names:
        return (name,) if name in nodes else nodes

    return tuple(
        (a, kind, b) for one, kind, other in edges for a, b in product(meant(one), meant(other)) if a != b
    )


def _tiers(tiers: Iterable[Any] | None) -> tuple[Names, ...]:
    if tiers is None:
        return ()
    if isinstance(tiers, str | set | frozenset | Mapping) or not isinstance(tiers, Iterable):
        raise GraphError(f"tiers must be a list of lists of variables, earliest first, not {tiers!r}")
    ordered = tuple(sorted_names(tier) for tier in tiers)
    times = Counter(name for tier in ordered for name in tier)
    if repeated := [name for name in times if times[name] > 1]:
        raise GraphError(f"more than one tier holds {listed(repeated)}")
    return ordered


def _beliefs(beliefs: Mapping[Any, float] | None) -> dict[Edge, float]:
    if not isinstance(beliefs, Mapping | None):
        raise GraphError(f"beliefs must be a dict such as {{'A -> B': 0.9}}, not {beliefs!r}")
    read: dict[Edge, float] = {}
    for key, belief in (beliefs or {}).items():
        edge = one_edge(key, "a key of beliefs")
        if not isinstance(belief, Real) or not 0 <= float(belief) <= 1:
            raise GraphError(f"the belief in {shown([edge])} must be a number from 0 to 1, not {belief!r}")
        if read.setdefault(edge, float(belief)) != belief:
            raise GraphError(f"{shown([edge])} has two beliefs, {read[edge]:g} and {float(belief):g}")
    return dict(sorted(read.items()))


def _check_against_exclusions(knowledge: Knowledge) -> None:
    forbidden = set(knowledge.forbidden)
    tier_of = {name: place for place, tier in enumerate(knowledge.tiers) for name in tier}
    claims = dict.fromkeys(knowledge.required, "is required")
    for edge, belief in knowledge.beliefs.items():
        if edge in claims and belief < 1:
            raise GraphError(f"{shown([edge])} has a belief of {belief:g}, but it is required")
        if belief > 0:
            claims.setdefault(edge, f"has a belief of {belief:g}")
    for edge, claim in claims.items():
        source, kind, target = edge
        effects = (target,) if kind == DIRECTED else (source, target)
        ways = [(source, target)] if kind == DIRECTED else [(source, target), (target, source)]
        if any(
            (a, kind, b) in forbidden for one, other in ways for a, b in product((one, EVERY), (other, EVERY))
        ):
            raise GraphError(f"{shown([edge])} {claim}, but it is forbidden")
        if randomized := [name for name in effects if name in knowledge.randomized]:
            raise GraphError(f"{shown([edge])} {claim}, but {randomized[0]!r} is randomized")
        for cause, effect in ways:
            if effect in knowledge.exogenous and cause not in knowledge.exogenous:
                raise GraphError(f"{shown([edge])} {claim}, but {effect!r} is exogenous and {cause!r} is not")
        if kind == DIRECTED and tier_of.get(source, -1) > tier_of.get(target, len(knowledge.tiers)):
            raise GraphError(f"{shown([edge])} {claim}, but {target!r} is in an earlier tier than {source!r}")


def _check_cycles(beliefs: Mapping[Edge, float], required: Iterable[Edge]) -> None:
    """Every graph lacks an edge of each cycle, so the doubts (1 - belief) round one must add up to 1."""
    claimed = {**beliefs, **dict.fromkeys(required, 1.0)}
    doubts = nx.DiGraph()
    doubts.add_weighted_edges_from((a, b, 1 - p) for (a, kind, b), p in claimed.items() if kind == DIRECTED)
    for start in sorted(doubts):
        distance, paths = nx.single_source_dijkstra(doubts, start, cutoff=1)
        for last in sorted(set(doubts.predecessors(start)).intersection(distance)):
            if distance[last] + doubts[last][start]["weight"] < 1 - _ROUNDING:
                cycle = [(a, DIRECTED, b) for a, b in pairwise([*paths[last], start])]
                raise _impossible({edge: claimed[edge] for edge in cycle})


def _impossible(cycle: Mapping[Edge, float]) -> GraphError:
    if min(cycle.values()) == 1:
        return GraphError(f"the required edges form a cycle: {shown(cycle)}")
    each = ", ".join(f"{shown([edge])} ({'required' if p == 1 else f'{p:g}'})" for edge, p in cycle.items())
    return GraphError(
        f"these beliefs are impossible together: {each}. The edges form a cycle, so their probabilities "
        f"can add up to {len(cycle) - 1} at most, not {sum(cycle.values()):g}"
    )


def _constraints(knowledge: Knowledge, nodes: Names) -> Constraints:
    def matrix(values: Mapping[Edge, float], kind: str) -> np.ndarray:
        return _matrix(nodes, {edge: value for edge, value in values.items() if edge[1] == kind})

    hard = dict.fromkeys(knowledge.required, 1.0) | dict.fromkeys(knowledge.forbidden, 0.0)
    stated = hard | knowledge.beliefs
    required = {edge: 1 for edge, belief in stated.items() if belief == 1}
    forbidden = {edge: 1 for edge, belief in stated.items() if belief == 0}
    soft = {edge: belief for edge, belief in stated.items() if 0 < belief < 1}
    log_odds = {edge: _log_odds(edge, soft) for edge in soft}

    tier_of = {name: place for place, tier in enumerate(knowledge.tiers) for name in tier}
    tier = np.array([tier_of.get(name, np.nan) for name in nodes])
    may_be_caused = ~np.eye(len(nodes), dtype=bool) & [name not in knowledge.randomized for name in nodes]
    exogenous = np.array([name in knowledge.exogenous for name in nodes])
    may_be_caused &= exogenous[:, None] >= exogenous
    required_directed = matrix(required, DIRECTED) > 0
    backward = (tier[:, None] > tier) | _ancestry(required_directed).T
    return Constraints(
        nodes,
        allowed_directed=may_be_caused & ~backward & (matrix(forbidden, DIRECTED) == 0),
        required_directed=required_directed,
        allowed_confounded=may_be_caused & may_be_caused.T & (matrix(forbidden, CONFOUNDED) == 0),
        required_confounded=matrix(required, CONFOUNDED) > 0,
        directed_log_odds=matrix(log_odds, DIRECTED),
        confounded_log_odds=matrix(log_odds, CONFOUNDED),
        beliefs=soft,
    )


def _log_odds(edge: Edge, beliefs: Mapping[Edge, float]) -> float:
    """Of an edge against neither it nor its reverse."""
    remainder = 1 - beliefs[edge] - beliefs.get(edge[::-1], 0)
    return float(np.log(beliefs[edge] / max(remainder, _LEAST_REMAINDER)))


def _matrix(nodes: Names, values: Mapping[Edge, float]) -> np.ndarray:
    place: dict[str, Any] = {EVERY: slice(None)} | {name: index for index, name in enumerate(nodes)}
    matrix = np.zeros((len(nodes), len(nodes)))
    for (source, kind, target), value in values.items():
        matrix[place[source], place[target]] = value
        if kind == CONFOUNDED:
            matrix[place[target], place[source]] = value
    return matrix


def _ancestry(directed: np.ndarray) -> np.ndarray:
    reaches = directed.copy()
    for middle in np.flatnonzero(directed.any(axis=0) & directed.any(axis=1)):
        reaches |= reaches[:, [middle]] & reaches[middle]
    return reaches
