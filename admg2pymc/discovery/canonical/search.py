"""The search under `Canonical`: hill climbing on WBIC with a tabu list and restarts.

This is Algorithm 1 of Bellot, Zhang and Bareinboim (2024), made lazy. A climb takes a component that has
not been sampled at its BIC. The graphs that then look able to win are sampled, and the climbs
are repeated until they turn up no further such graph.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from itertools import chain

from admg2pymc.discovery.canonical.estimates import parts
from admg2pymc.discovery.canonical.wbic import PILOT, Scores
from admg2pymc.discovery.result import Findings, Nats
from admg2pymc.discovery.rivals import for_causes, reachable
from admg2pymc.graph.edits import additions, complexity, link_changes, with_causes
from admg2pymc.graph.equivalence import steps
from admg2pymc.graph.equivalence.inclusion import proven_inside
from admg2pymc.graph.equivalence.witnesses import differ_locally
from admg2pymc.graph.masks import MaskGraph, bits
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import Canonical, is_unrestricted
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.diagnostics import TIE_NATS
from admg2pymc.runtime.seeds import stream

_RESTARTS = 12
_TABU_STEPS = 8  # that a climb may take without improving on its best
_SPREAD = 400  # graphs
_SLACK_NATS = 2.0  # by which a sampled score may beat its BIC
_PATIENCE = 30  # pilot runs that leave the choice as it is
_LONG_PATIENCE = 150  # the same, for graphs that promise to beat the leader outright
_TARGETS = (0.5, 0.25)  # the error of each component that decides the choice, then of those still in doubt
_ERRATIC_NATS = 3.0  # a pilot run with a larger error than this has not found the posterior


class CanonicalSearch:
    """Holds the best graph so far, whenever it is stopped."""

    def __init__(self, scores: Scores, prior: Canonical, rules: Rules, seed: int) -> None:
        self._scores, self._prior, self._rules = scores, prior, rules
        self._rng = stream(seed, "restarts")
        # Equivalent graphs have the same model only if the hidden causes are unrestricted.
        self._unrestricted = is_unrestricted(prior)
        self._start = with_causes(MaskGraph(rules.required, ()), (), rules.required_pairs)
        self._guesses = {self._start: self._guess(self._start)}
        self._neighbours: dict[MaskGraph, list[MaskGraph]] = {}
        self._delegates: dict[MaskGraph, MaskGraph] = {}
        self._scored: dict[MaskGraph, None] = {}
        self._joined: dict[MaskGraph, MaskGraph] = {}
        self._fruitless = 0.0

    def run(self) -> None:
        self._climb(self._start)
        for _ in range(_RESTARTS):
            self._climb(self._shaken(min(self._guesses, key=self._guesses.__getitem__)))
        climbed: set[MaskGraph] = set()
        while True:
            self._sample_candidates()
            while self._sharpen():
                tick("sampling close rivals")
            self._guesses = {g: self._guess(self._delegates.get(g, g)) for g in self._guesses}
            if not (starts := sorted({self._leader(), self._choice()} - climbed)):
                break
            for graph in starts:
                for start in (graph, *(self._shaken(graph) for _ in range(_RESTARTS // 4))):
                    self._climb(start)
            self._spread(_SPREAD // 4 if climbed else _SPREAD)
            climbed.update(starts)
        graph = self._choice()
        for change in filter(self._rules.permits, link_changes(graph)):
            tick("changing each edge")
            self._scores.sample(parts(self._delegate(change)), PILOT)

    def findings(self) -> Findings:
        scores, odds = self._scores, self._rules.log_odds
        graph = self._choice() if self._scored else self._delegate(min(self._guesses, key=self._guess))
        prior = for_causes(self._prior, [self._rules.names(cause) for cause in _exogenous(graph)])
        if not self._scored:
            return Findings(graph, Nats(self._guess(graph), math.nan), prior, self._equivalents([graph]), {})
        changes = {}
        for change in filter(self._rules.permits, link_changes(graph)):
            if scores.is_sampled(delegate := self._delegate(change)):
                difference = scores.difference(delegate, graph)
                changes[change] = Nats(difference.value - odds(change) + odds(graph), difference.error)
        tied = self._tied(graph)
        tied += [joined for joined, delegate in self._joined.items() if delegate in tied]
        objective = Nats(self._guess(graph), scores.wbic(graph).error)
        rivals = self._equivalents([graph, *tied])
        unsettled = not (scores.converged(graph) and scores.converged(self._leader()))
        return Findings(graph, objective, prior, rivals, changes, unsettled)

    def _guess(self, graph: MaskGraph) -> float:
        return self._scores.best_guess(graph) - self._rules.log_odds(graph)

    def _moves(self, graph: MaskGraph) -> list[MaskGraph]:
        """Add, remove, reverse or retype an edge, grow or shrink a cause, or step to an equivalent graph."""
        if graph not in self._neighbours:
            moves = dict.fromkeys(chain(link_changes(graph), additions(graph), steps.all_steps(graph)))
            self._neighbours[graph] = [m for m in moves if m in self._guesses or self._rules.permits(m)]
        return self._neighbours[graph]

    def _climb(self, graph: MaskGraph) -> None:
        tabu, best, wasted = {graph}, math.inf, 0
        while wasted <= _TABU_STEPS and (moves := [move for move in self._moves(graph) if move not in tabu]):
            tick("climbing")
            self._guesses.update((move, self._guess(move)) for move in moves if move not in self._guesses)
            graph = min(moves, key=self._guesses.__getitem__)
            tabu.add(graph)
            guess = self._guesses[graph]
            best, wasted = (guess, 0) if guess < best - 1e-6 else (best, wasted + 1)

    def _spread(self, graphs: int) -> None:
        """Look around the best graphs that no climb has stood on. Climbs stall where many graphs are level."""
        queue = sorted((guess, g) for g, guess in self._guesses.items() if g not in self._neighbours)
        for _ in range(graphs):
            if not queue:
                break
            tick("climbing")
            for move in self._moves(heapq.heappop(queue)[1]):
                if move not in self._guesses:
                    self._guesses[move] = self._guess(move)
                    heapq.heappush(queue, (self._guesses[move], move))

    def _shaken(self, graph: MaskGraph) -> MaskGraph:
        for _ in range(2 * len(graph.parents)):
            if moves := list(filter(self._rules.permits, chain(link_changes(graph), additions(graph)))):
                graph = moves[self._rng.integers(len(moves))]
        return graph

    def _equivalents(self, graphs: list[MaskGraph]) -> list[MaskGraph]:
        return reachable(graphs, steps.all_steps, self._rules) if self._unrestricted else graphs

    def _delegate(self, graph: MaskGraph) -> MaskGraph:
        """The one graph that is scored for a class of equivalent ones: the most believed, then the simplest.

        Their scores differ only through the prior, and that should not pick between them.
        """
        if graph not in self._delegates:
            members = self._equivalents([graph])
            known = [self._delegates[member] for member in members if member in self._delegates]
            delegate = min([*members, *known], key=self._preference)
            self._delegates.update((member, delegate) for member in members if member not in self._delegates)
        return self._delegates[graph]

    def _preference(self, graph: MaskGraph) -> tuple[float, tuple[int, int], MaskGraph]:
        return -round(self._rules.log_odds(graph), 9), complexity(graph), graph

    def _size(self, graph: MaskGraph) -> tuple[int, int, int]:
        return self._scores.parameters(graph), *complexity(graph)

    def _sample_candidates(self) -> None:
        """Fit, and then sample, the graphs seen that might win or tie: the simple and promising ones first.

        Where the data constrain little, hundreds tie, so this gives up once the choice has long stayed put.
        """
        limit = self._limit()
        queue = sorted((self._rank(graph), graph) for graph in self._guesses if self._guesses[graph] <= limit)
        while queue and self._fruitless < _LONG_PATIENCE:
            rank, graph = heapq.heappop(queue)
            if self._guess(graph) > limit:
                continue
            tick(f"scoring graph {len(self._scored) + 1}")
            graph = self._delegate(graph)
            if graph in self._scored or self._guess(graph) > limit:
                continue
            if self._scores.fit(graph) or self._rank(graph) > rank:
                heapq.heappush(queue, (self._rank(graph), graph))
                continue
            if self._joins_a_scored_class(graph):
                continue
            work = self._scores.work(graph)
            self._scores.sample(parts(graph), PILOT)
            self._scored[graph] = None
            self._fruitless = 0 if self._choice() == graph else self._fruitless + work
            limit = self._limit()

    def _joins_a_scored_class(self, graph: MaskGraph) -> bool:
        """Hand the graph's class to a delegate that is equivalent by a longer proof than single steps."""
        for other in self._scored if self._unrestricted else ():
            if (
                self._preference(other) < self._preference(graph)
                and self._scores.parameters(other) == self._scores.parameters(graph)
                and not differ_locally(graph, other)
                and proven_inside(graph, other)
                and proven_inside(other, graph)
            ):
                self._delegates |= {g: other for g, delegate in self._delegates.items() if delegate == graph}
                self._joined[graph] = other
                return True
        return False

    def _rank(self, graph: MaskGraph) -> float:
        return self._guess(graph) + sum(complexity(graph))

    def _limit(self) -> float:
        """The guess beyond which a graph is not expected to tie or, once patience has run out, to win."""
        if not self._scored:
            return math.inf
        if self._fruitless >= _PATIENCE:
            return self._guess(self._leader()) - _SLACK_NATS
        return self._pessimism(self._leader()) + TIE_NATS + _SLACK_NATS

    def _pessimism(self, graph: MaskGraph) -> float:
        return self._guess(graph) + 2 * self._scores.wbic(graph).error

    def _leader(self) -> MaskGraph:
        """The best graph, where luck in a short run counts for nothing."""
        return min(self._scored, key=self._pessimism)

    def _behind(self, leader: MaskGraph) -> dict[MaskGraph, Nats]:
        """How far each scored graph is behind this one."""
        odds = self._rules.log_odds
        differences = {graph: self._scores.difference(graph, leader) for graph in self._scored}
        return {g: Nats(d.value - odds(g) + odds(leader), d.error) for g, d in differences.items()}

    def _sharpen(self) -> bool:
        """Sample more where Monte Carlo error could change the choice, and say if there was such a place."""
        leader, scores, (fine, finest) = self._leader(), self._scores, _TARGETS
        if scores.sample(parts(leader), fine):
            return True
        choice, behind = self._choice(), self._behind(leader)
        for graph, gap in sorted(behind.items(), key=lambda item: (self._size(item[0]), item[1])):
            # A simpler graph has only to tie with the leader, but one as simple must beat the choice.
            only_to_tie = graph == choice or self._size(graph) < self._size(choice)
            margin = gap.value - (TIE_NATS if only_to_tie else behind[choice].value)
            close = self._size(graph) <= self._size(choice) and margin < 3 * gap.error
            stuck = gap.error > _ERRATIC_NATS and scores.bic(graph) < scores.bic(leader) - TIE_NATS
            if (close or stuck) and scores.sample(parts(graph), fine):
                return True
            unshared = sorted(set(parts(graph)) ^ set(parts(leader)))
            # The line between tied and worse lies two errors above TIE_NATS.
            if only_to_tie and 0 < margin < 3 * gap.error and scores.sample(unshared, finest):
                return True
        return False

    def _tied(self, leader: MaskGraph) -> list[MaskGraph]:
        behind = sorted(self._behind(leader).items(), key=lambda item: item[1])
        return [graph for graph, gap in behind if not gap.value >= TIE_NATS + 2 * gap.error]

    def _choice(self) -> MaskGraph:
        """The simplest of the tied graphs. Of several, the best; but not by a margin that may be noise."""
        tied = self._tied(self._leader())
        smallest = min(map(self._size, tied))
        first, *others = (graph for graph in tied if self._size(graph) == smallest)
        level = [
            graph
            for graph in others
            if self._guess(graph) - self._guess(first) < 2 * self._scores.difference(graph, first).error
        ]
        return min(
            [first, *level], key=lambda g: (round(self._scores.bic(g) - self._rules.log_odds(g), 6), g)
        )


def _exogenous(graph: MaskGraph) -> Iterator[int]:
    yield from graph.causes
    yield from (1 << v for v in bits((1 << len(graph.parents)) - 1) if not graph.spouses(v))
