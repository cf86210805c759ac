"""Looks for other modes of the posterior: it jumps far from one, and climbs by the evidences themselves.

With many rows the chains' surrogate can be hundreds of nats off, so they seldom try the steps that lead up.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial

from admg2pymc.graph.edits import additions, link_changes
from admg2pymc.graph.masks import MaskGraph, bits, mask_of, maximal
from admg2pymc.knowledge.rules import Rules
from admg2pymc.posterior.evidences import fitting_work
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.tasks import run_tasks

NEGLIGIBLE_JUMP = -12.0
_SHORTLIST = 3  # of the steps that Laplace's method likes best, so many are annealed


def overlays(graph: MaskGraph, variable: int, rules: Rules) -> Iterator[MaskGraph]:
    """With a cause in place of the edges around a variable: every small step toward one may be bad."""
    neighbours = graph.skeleton()[variable]
    children = mask_of(child for child, mask in enumerate(graph.parents) if mask >> variable & 1)
    for cause in sorted({neighbours, neighbours | 1 << variable, children, children | 1 << variable}):
        if cause.bit_count() > 2 and rules.may_share_cause(cause):
            yield _overlaid(graph, cause, rules)


def exchanges(graph: MaskGraph, rules: Rules) -> Iterator[MaskGraph]:
    """A neighbour joins a cause and loses its edges to the members, or a member leaves and gains them."""
    skeleton = graph.skeleton()
    for cause in graph.causes:
        for variable, neighbours in enumerate(skeleton):
            if cause >> variable & 1 and cause.bit_count() > 2:
                yield from _released(graph, cause, variable, rules)
            elif neighbours & cause and not cause >> variable & 1:
                yield _overlaid(graph, cause | 1 << variable, rules)


def _overlaid(graph: MaskGraph, cause: int, rules: Rules) -> MaskGraph:
    stripped = tuple(
        mask & ~cause | rules.required[child] if cause >> child & 1 else mask
        for child, mask in enumerate(graph.parents)
    )
    return MaskGraph(stripped, maximal((cause, *graph.causes)))


def _released(graph: MaskGraph, cause: int, variable: int, rules: Rules) -> Iterator[MaskGraph]:
    """The variable becomes a parent of the others, or their child, as far as the rules and the order allow."""
    causes = maximal(own ^ 1 << variable if own == cause else own for own in graph.causes)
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
    """It stops once the evidences that it has fitted have cost `budget`."""

    def __init__(self, target: Target, executor: Executor | None, budget: float) -> None:
        self._target, self._executor, self._budget = target, executor, budget

    def around(self, graphs: Iterable[MaskGraph]) -> list[MaskGraph]:
        """The leading modes, of those that are reached from the graphs and then from each other."""
        rules = self._target.rules
        heights = {graph: self._height(graph) for graph in graphs}
        left: set[MaskGraph] = set()
        while self._budget > 0 and (waiting := [g for g in _leading(heights) if _core(g) not in left]):
            left.add(_core(origin := waiting[0]))
            for jump in self._ranked(exchanges(origin, rules)):
                peak = self._climb(jump, _changed(origin, jump))
                heights[peak] = self._height(peak)
        return _leading(heights)

    def _climb(self, graph: MaskGraph, focus: int) -> MaskGraph:
        """Steepest ascent, by changes that touch the variables in focus."""
        while self._budget > 0:
            steps = (
                step for step in (*link_changes(graph), *additions(graph)) if _changed(graph, step) & focus
            )
            best = max([graph, *self._ranked(steps)[:_SHORTLIST]], key=self._height)
            if best == graph:
                break
            graph = best
        return graph

    def _ranked(self, graphs: Iterable[MaskGraph]) -> list[MaskGraph]:
        """Those that are possible, the likeliest first."""
        target = self._target
        assert target.estimator is not None
        tidy = dict.fromkeys(MaskGraph(parents, maximal(causes)) for parents, causes in graphs)
        allowed = [graph for graph in tidy if target.rules.permits(graph)]
        parts = dict.fromkeys(p for g in allowed for p in g.parts() if p.causes and p not in target.estimates)
        tasks = [partial(target.estimator.approximate, part) for part in parts]
        for part, estimate in zip(
            parts, run_tasks(tasks, self._executor, "Searching for modes"), strict=True
        ):
            target.adopt(part, estimate)
            self._budget -= fitting_work(estimate)
        guesses = {g: target.log_posterior(g, lambda part: target.estimates[part].likeliest) for g in allowed}
        return sorted((g for g in allowed if guesses[g] > -math.inf), key=guesses.__getitem__, reverse=True)

    def _height(self, graph: MaskGraph) -> float:
        return self._target.log_posterior(graph, lambda part: self._target.estimate(part, True).log_evidence)


def _leading(heights: dict[MaskGraph, float]) -> list[MaskGraph]:
    """The best graph with each largest cause, unless it is negligible. The highest comes first."""
    best = {_core(graph): graph for graph in sorted(heights, key=heights.__getitem__)}
    least = max(heights.values()) + NEGLIGIBLE_JUMP
    return sorted((g for g in best.values() if heights[g] > least), key=heights.__getitem__, reverse=True)


def _core(graph: MaskGraph) -> int:
    return max(graph.causes, key=int.bit_count, default=0)


def _changed(one: MaskGraph, other: MaskGraph) -> int:
    """The variables at either end of an edge, or in a cause, that only one of the graphs has."""
    changed = 0
    for child, (these, those) in enumerate(zip(one.parents, other.parents, strict=True)):
        changed |= these ^ those | (these != those) << child
    for cause in set(one.causes) ^ set(other.causes):
        changed |= cause
    return changed
