"""The search under `Canonical`: hill climbing on WBIC with a tabu list and restarts.

This is Algorithm 1 of Bellot, Zhang and Bareinboim (2024), made lazy. A climb takes a component that has
not been sampled at its BIC. The graphs that then look able to win are sampled, and the climbs
are repeated until they turn up no further such graph. The result is the simplest graph that is not `worse` by
the rule of `compare`.
"""

from __future__ import annotations

import heapq
import math
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain

from admg2pymc.discovery.canonical.classes import Classes
from admg2pymc.discovery.canonical.estimates import parts
from admg2pymc.discovery.canonical.standings import Standings
from admg2pymc.discovery.canonical.wbic import PILOT, Scores
from admg2pymc.discovery.outcome import Nats, SearchOutcome
from admg2pymc.discovery.rivals import for_causes
from admg2pymc.errors import InputWarning, option
from admg2pymc.graph.edits import additions, complexity, link_changes, with_causes
from admg2pymc.graph.equivalence import steps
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
_SECOND_LOOKS = 60  # graphs that are fitted, though their scores look too high, in search of ties
_TARGETS = (0.5, 0.25)  # the error of each component that decides the choice, then of those still in doubt
_ERRATIC_NATS = 3.0  # a pilot run with a larger error than this has not found the posterior


class CanonicalSearch:
    """Holds the best graph so far, whenever it is stopped."""

    def __init__(self, scores: Scores, prior: Canonical, rules: Rules, seed: int) -> None:
        self._scores, self._prior, self._rules = scores, prior, rules
        self._rng = stream(seed, "restarts")
        self._classes = Classes(rules, scores.witness.regimes, is_unrestricted(prior))
        self._standings = Standings(scores, rules, is_unrestricted(prior))
        self._guess, self._scored = self._standings.guess, self._standings.scored
        self._least = self.start = with_causes(MaskGraph(rules.required, ()), (), rules.required_pairs)
        self._guesses: dict[MaskGraph, float] = {}
        self._neighbours: dict[MaskGraph, list[MaskGraph]] = {}
        self._unscored_ties: list[MaskGraph] = []
        self._fruitless = 0.0

    def run(self) -> None:
        standings = self._standings
        for start in dict.fromkeys([self.start, self._least]):
            self._guesses[start] = self._guess(start)
            self._climb(start)
        for _ in range(_RESTARTS):
            self._climb(self._shaken(min(self._guesses, key=self._guesses.__getitem__)))
        if self.start != self._least:
            self._score(self._classes.delegate(self.start))
        climbed: set[MaskGraph] = set()
        while True:
            self._sample_candidates()
            while self._sharpen() or self._score_a_simpler_tie():
                tick("sampling close rivals")
            self._guesses = {g: self._guess(self._classes.known_delegate(g)) for g in self._guesses}
            if not (starts := sorted({standings.leader(), standings.choice()} - climbed)):
                break
            for graph in starts:
                for start in (graph, *(self._shaken(graph) for _ in range(_RESTARTS // 4))):
                    self._climb(start)
            self._spread(_SPREAD // 4 if climbed else _SPREAD)
            climbed.update(starts)
        self._unscored_ties = list(self._second_look(sorted(self._guesses, key=self._rank)))
        for change in filter(self._rules.permits, link_changes(standings.choice())):
            tick("changing each edge")
            self._scores.sample(parts(self._classes.delegate(change)), PILOT)

    def outcome(self) -> SearchOutcome:
        scores, standings, classes = self._scores, self._standings, self._classes
        seen = [self.start, *self._guesses]
        graph = standings.choice() if self._scored else classes.delegate(min(seen, key=self._guess))
        prior = for_causes(self._prior, [self._rules.names(cause) for cause in _exogenous(graph)])
        if not self._scored:
            return SearchOutcome(
                graph, Nats(self._guess(graph), math.nan), prior, classes.members([graph]), {}
            )
        if any(model.is_sparse for model in scores.models(standings.leader())):
            warnings.warn(
                "WBIC is no approximation of the evidence with so few observations a parameter, so it leaves many "
                f"graphs unresolved, and this is the simplest; use {option('prior', 'LatentClass')}, or merge levels",
                InputWarning,
                stacklevel=3,
            )
        changes = {
            change: Nats(gap.value + self._rules.log_odds(delegate) - self._rules.log_odds(change), gap.error)
            for change in filter(self._rules.permits, link_changes(graph))
            if scores.is_sampled(delegate := classes.delegate(change))
            and (gap := standings.gap(delegate, graph))
        }
        objective = Nats(self._guess(graph), scores.wbic(graph).error)
        rivals = classes.members([graph, *standings.standing(), *self._unscored_ties])
        converged = scores.converged(graph) and scores.converged(standings.leader())
        fault = "" if converged else "the score of the graph found, or of a close rival, did not converge"
        return SearchOutcome(graph, objective, prior, rivals, changes, fault)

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
            graph = self._classes.delegate(graph)
            if graph in self._scored or self._guess(graph) > limit:
                continue
            if self._scores.fit(graph) or self._rank(graph) > rank:
                heapq.heappush(queue, (self._rank(graph), graph))
                continue
            size = self._scores.parameters(graph)
            if self._classes.join(graph, (g for g in self._scored if self._scores.parameters(g) == size)):
                continue
            work = self._scores.work(graph)
            self._score(graph)
            chosen = self._standings.simplest(self._standings.level()) == graph
            self._fruitless = 0 if chosen else self._fruitless + work
            limit = self._limit()

    def _score(self, graph: MaskGraph) -> None:
        self._scores.sample(parts(graph), PILOT)
        self._scored[graph] = None

    def _second_look(self, graphs: Iterable[MaskGraph]) -> Iterator[MaskGraph]:
        """The delegates that were never scored, but are not worse whatever their scores: the fits do not agree."""
        standings, looked = self._standings, set(self._scored)
        judges, last = standings.judges(standings.standing()), len(looked) + _SECOND_LOOKS
        for graph in graphs:
            tick("fitting close rivals")
            if len(looked) >= last:
                break
            if (
                not standings.is_worse(graph, judges, quick=True)
                and (delegate := self._classes.delegate(graph)) not in looked
            ):
                looked.add(delegate)
                if not standings.is_worse(delegate, judges):
                    yield delegate

    def _score_a_simpler_tie(self) -> bool:
        """The prior can put a graph too far behind to be sampled, though it fits as well and is simpler."""
        choice, size = self._standings.choice(), self._standings.size
        simpler = sorted(
            (size(graph), guess, graph)
            for graph, guess in self._guesses.items()
            if size(graph) < size(choice)
        )
        if graph := next(self._second_look(graph for *_, graph in simpler), None):
            self._score(graph)
            return True
        return self._scores.sample(parts(choice), _TARGETS[0])

    def _rank(self, graph: MaskGraph) -> float:
        return self._guess(graph) + sum(complexity(graph))

    def _limit(self) -> float:
        """The guess beyond which a graph is not expected to tie or, once patience has run out, to win."""
        if not self._scored:
            return math.inf
        if self._fruitless >= _PATIENCE:
            return self._guess(self._standings.leader()) - _SLACK_NATS
        return self._standings.pessimism(self._standings.leader()) + TIE_NATS + _SLACK_NATS

    def _sharpen(self) -> bool:
        """Sample more where Monte Carlo error could change the choice, and say if there was such a place."""
        standings, scores, (fine, finest) = self._standings, self._scores, _TARGETS
        leader, size = standings.leader(), standings.size
        if scores.sample(parts(leader), fine):
            return True
        choice, behind = standings.simplest(standings.level()), standings.behind(leader)
        for graph, gap in sorted(behind.items(), key=lambda item: (size(item[0]), item[1])):
            # A simpler graph has only to tie with the leader, but one as simple must beat the choice.
            only_to_tie = graph == choice or size(graph) < size(choice)
            margin = gap.value - (TIE_NATS if only_to_tie else behind[choice].value)
            close = size(graph) <= size(choice) and margin < 3 * gap.error
            stuck = gap.error > _ERRATIC_NATS and scores.bic(graph) < scores.bic(leader) - TIE_NATS
            if (close or stuck) and scores.sample(parts(graph), fine):
                return True
            unshared = sorted(set(parts(graph)) ^ set(parts(leader)))
            # The line between tied and worse lies two errors above TIE_NATS.
            if only_to_tie and 0 < margin < 3 * gap.error and scores.sample(unshared, finest):
                return True
        return False


def _exogenous(graph: MaskGraph) -> Iterator[int]:
    yield from graph.causes
    yield from (1 << v for v in bits((1 << len(graph.parents)) - 1) if not graph.spouses(v))
