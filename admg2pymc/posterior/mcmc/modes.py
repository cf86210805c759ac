"""Looks for other modes of the posterior: it jumps far from one, and climbs by the evidences themselves.

With many rows the chains' surrogate can be hundreds of nats off, so they seldom try the steps that lead up.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor

from admg2pymc.graph.edits import additions, link_changes, touched
from admg2pymc.graph.masks import MaskGraph, bits, mask_of, maximal
from admg2pymc.knowledge.rules import Rules
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from admg2pymc.runtime.clock import tick

_ACTIVITY = "Searching for modes"
NEGLIGIBLE_JUMP = -12.0
CLEAR_RISE = 4.0  # nats; less may be the noise of evidences that were annealed once
MANY_ROWS = 2000  # beyond this the modes are so far apart that the chains' each search passes over some
_SHORTLIST = 3  # of the steps that Laplace's method likes best, so many are annealed first


def overlays(graph: MaskGraph, variable: int, rules: Rules) -> Iterator[MaskGraph]:
    """With a cause in place of the edges around a variable: every small step toward one may be bad."""
    neighbours = graph.skeleton()[variable]
    children = mask_of(child for child, mask in enumerate(graph.parents) if mask >> variable & 1)
    for cause in sorted({neighbours, neighbours | 1 << variable, children, children | 1 << variable}):
        if cause.bit_count() > 2 and rules.may_share_cause(cause):
            yield _overlaid(graph, cause, rules)


def exchanges(graph: MaskGraph, rules: Rules) -> Iterator[MaskGraph]:
    """A neighbour joins a cause and loses its edges to one member or all, or a member leaves and gains them."""
    skeleton = graph.skeleton()
    for cause in graph.causes:
        for variable, neighbours in enumerate(skeleton):
            if cause >> variable & 1 and cause.bit_count() > 2:
                yield from _released(graph, cause, variable, rules)
            elif neighbours & cause and not cause >> variable & 1:
                yield _overlaid(graph, cause | 1 << variable, rules)
                joined = graph._replace(causes=(*graph.causes, cause | 1 << variable))
                for member in bits(neighbours & cause):
                    yield _in_place_of_edges(joined, variable, 1 << member, rules)


def second_causes(graph: MaskGraph, rules: Rules) -> Iterator[MaskGraph]:
    """A new cause in place of a member's edges: to the other members, and to one variable outside.

    Such edges are what is left where one cause has too few states, and no small step leads from them to two causes.
    """
    arrows = MaskGraph(graph.parents, ()).skeleton()
    for cause in (each for each in graph.causes if each.bit_count() > 2):
        for member in bits(cause):
            if inside := arrows[member] & cause:
                for outsider in bits(arrows[member] & ~cause):
                    yield _in_place_of_edges(graph, member, inside | 1 << outsider, rules)


def permitted(graphs: Iterable[MaskGraph], rules: Rules) -> list[MaskGraph]:
    """The distinct ones that the rules allow, without their causes that lie inside others."""
    tidy = dict.fromkeys(MaskGraph(parents, maximal(causes)) for parents, causes in graphs)
    return [graph for graph in tidy if rules.permits(graph)]


def _overlaid(graph: MaskGraph, cause: int, rules: Rules) -> MaskGraph:
    stripped = tuple(
        mask & ~cause | rules.required[child] if cause >> child & 1 else mask
        for child, mask in enumerate(graph.parents)
    )
    return MaskGraph(stripped, maximal((cause, *graph.causes)))


def _in_place_of_edges(graph: MaskGraph, centre: int, others: int, rules: Rules) -> MaskGraph:
    """A cause of them all. Edges among the others stay, as do required ones."""
    parents = list(graph.parents)
    parents[centre] &= ~others
    for other in bits(others):
        parents[other] &= ~(1 << centre)
    kept = tuple(mask | required for mask, required in zip(parents, rules.required, strict=True))
    return MaskGraph(kept, maximal((others | 1 << centre, *graph.causes)))


def _released(graph: MaskGraph, cause: int, variable: int, rules: Rules) -> Iterator[MaskGraph]:
    """The variable becomes a parent of the others, or their child, as far as the rules and the order allow."""
    causes = maximal(each ^ 1 << variable if each == cause else each for each in graph.causes)
    for outward in (True, False):
        parents = list(graph.parents)
        for other in bits(cause ^ 1 << variable):
            for parent, child in ((variable, other), (other, variable))[:: 1 if outward else -1]:
                above = MaskGraph(tuple(parents), ()).ancestors_of(1 << parent)
                if rules.allowed[child] >> parent & 1 and not above >> child & 1:
                    parents[child] |= 1 << parent
                    break
        yield MaskGraph(tuple(parents), causes)


class ModeSearch:
    def __init__(self, target: GraphTarget, executor: Executor | None) -> None:
        self._target, self._executor = target, executor
        self._heights: dict[MaskGraph, float] = {}
        self._jumped_from: dict[int, float] = {}  # the height at which each largest cause was left
        self._budget = 0.0

    @property
    def summit(self) -> float:
        return max(self._heights.values())

    @property
    def modes(self) -> list[MaskGraph]:
        """The best graph with each largest cause, unless it is negligible. The highest comes first."""
        return [g for g in self._leading(self._heights) if self._heights[g] > self.summit + NEGLIGIBLE_JUMP]

    def explore(self, graphs: Iterable[MaskGraph], budget: float) -> None:
        """Climb from the graphs and jump from the modes, until the evidences fitted have cost `budget`."""
        self._budget, rules = budget / 2, self._target.rules
        for graph in self._leading(graphs):
            self._climb(graph, rules.everything)
        self._budget += budget / 2
        while self._budget > 0 and (origin := next(filter(self._is_new, self.modes), None)):
            self._jumped_from[_core(origin)] = self._heights[origin]
            for jump in self._ranked(exchanges(origin, rules)):
                self._climb(jump, touched(origin, jump))

    def _is_new(self, mode: MaskGraph) -> bool:
        return self._heights[mode] > self._jumped_from.get(_core(mode), -math.inf) + CLEAR_RISE

    def _climb(self, graph: MaskGraph, focus: int) -> None:
        """Hill climbing. A graph is a summit only once every step that might lead up has been annealed."""
        target = self._target
        while self._budget > 0:
            steps, height = self._ranked(_local_steps(graph, focus)), self._height(graph)
            best = max([graph, *steps[:_SHORTLIST]], key=self._height)
            if best == graph:
                hopeful = (
                    step
                    for step in steps
                    if target.log_posterior(step, lambda p: target.optimistic(target.estimates[p])) > height
                )
                best = next((step for step in hopeful if self._height(step) > height), graph)
            if best == graph:
                break
            graph = best

    def _ranked(self, graphs: Iterable[MaskGraph]) -> list[MaskGraph]:
        """Those that are possible and that the budget reaches, the likeliest first."""
        target, estimates = self._target, self._target.estimates
        allowed = permitted(graphs, target.rules)
        parts = confounded_parts(allowed)
        self._budget -= target.estimate_all(parts, False, self._executor, _ACTIVITY, self._budget)
        guesses = {
            graph: target.log_posterior(
                graph, lambda p: estimates[p].likeliest if p in estimates else -math.inf
            )
            for graph in allowed
        }
        return sorted((g for g in allowed if guesses[g] > -math.inf), key=guesses.__getitem__, reverse=True)

    def _leading(self, graphs: Iterable[MaskGraph]) -> list[MaskGraph]:
        best = {_core(graph): graph for graph in sorted(graphs, key=self._height)}
        return sorted(best.values(), key=self._height, reverse=True)

    def _height(self, graph: MaskGraph) -> float:
        if graph not in self._heights:
            tick(_ACTIVITY)
            self._budget -= self._target.estimate_all(confounded_parts([graph]), True, None, _ACTIVITY)
            self._heights[graph] = self._target.log_posterior(graph, self._target.log_evidence)
        return self._heights[graph]


def _local_steps(graph: MaskGraph, focus: int) -> Iterator[MaskGraph]:
    """Single changes that touch the focus, among variables that are at most two links apart."""
    around = MaskGraph(tuple(mask | 1 << v for v, mask in enumerate(graph.skeleton())), ())
    near = [around.parents_of(mask) for mask in around.parents]
    for step in (*link_changes(graph), *additions(graph)):
        changed = touched(graph, step)
        if changed & focus and all(changed & ~near[v] == 0 for v in bits(changed)):
            yield step


def _core(graph: MaskGraph) -> int:
    return max(graph.causes, key=int.bit_count, default=0)
