"""Which of the graphs that a search has scored leads, which are not worse, and which of those it reports."""

from __future__ import annotations

from collections.abc import Iterable

from admg2pymc.discovery.canonical.wbic import Scores
from admg2pymc.discovery.outcome import Nats
from admg2pymc.graph.edits import complexity
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.scoring.verdicts import fits_as_well, is_behind, weigh


class Standings:
    """The second witness knows only a graph's whole model, so it has a say where causes are `unrestricted`."""

    def __init__(self, scores: Scores, rules: Rules, unrestricted: bool) -> None:
        self._scores, self._odds, self._unrestricted = scores, rules.log_odds, unrestricted
        self.scored: dict[MaskGraph, None] = {}

    def guess(self, graph: MaskGraph) -> float:
        return self._scores.best_guess(graph) - self._odds(graph)

    def pessimism(self, graph: MaskGraph) -> float:
        return self.guess(graph) + 2 * self._scores.wbic(graph).error

    def size(self, graph: MaskGraph) -> tuple[int, int, int]:
        """A hidden cause is worth reporting only where it saves parameters."""
        links, causes = complexity(graph)
        return self._scores.parameters(graph), causes, links

    def leader(self) -> MaskGraph:
        """The best graph, where luck in a short run counts for nothing."""
        return min(self.scored, key=self.pessimism)

    def gap(self, graph: MaskGraph, other: MaskGraph) -> Nats:
        """How far a sampled graph is behind another."""
        value, error = self._scores.difference(graph, other)
        return Nats(value - self._odds(graph) + self._odds(other), error)

    def behind(self, leader: MaskGraph) -> dict[MaskGraph, Nats]:
        return {graph: self.gap(graph, leader) for graph in self.scored}

    def level(self) -> list[MaskGraph]:
        """The graphs that tie with the leader by their scores alone, the best first."""
        behind = sorted(self.behind(self.leader()).items(), key=lambda item: item[1])
        return [graph for graph, gap in behind if not is_behind(*gap)]

    def is_worse(self, graph: MaskGraph, others: Iterable[MaskGraph], quick: bool = False) -> bool:
        """By `compare`'s rule, than any of the others. A graph that was not sampled is taken to be behind them."""
        scores = self._scores
        if scores.is_sampled(graph):
            others = [other for other in others if is_behind(*self.gap(graph, other))]
        if not (self._unrestricted and scores.is_possible(graph)):
            return any(others)
        models, n = scores.models(graph), scores.witness.table.n
        return any(
            weigh(
                models, scores.models(other), n, odds=self._odds(other) - self._odds(graph), quick=by_bound
            ).is_worse
            for by_bound in ([True] if quick else [True, False])
            for other in others
        )

    def standing(self) -> list[MaskGraph]:
        """The graphs that are not worse, the best first. A leader that only the prior favours shields none."""
        standing = self.level()
        for graph in sorted(self.scored.keys() - standing, key=lambda graph: (self.guess(graph), graph)):
            if not self.is_worse(graph, self.judges(standing)):
                standing.append(graph)
        return standing

    def choice(self) -> MaskGraph:
        """The simplest standing graph. One that is behind in score must have the prior alone to blame."""
        level, models = self.level(), self._scores.models
        leader = models(self.leader())
        return self.simplest([g for g in self.standing() if g in level or fits_as_well(models(g), leader)])

    def judges(self, standing: list[MaskGraph]) -> list[MaskGraph]:
        """The leader, and the best of the standing graphs for each number of parameters."""
        best = {self._scores.parameters(graph): graph for graph in reversed(standing)}
        return list(dict.fromkeys([self.leader(), *best.values()]))

    def simplest(self, tied: list[MaskGraph]) -> MaskGraph:
        """Of several, the best; but not by a margin that may be noise."""
        smallest = min(map(self.size, tied))
        first, *others = (graph for graph in tied if self.size(graph) == smallest)
        level = [graph for graph in others if (gap := self.gap(graph, first)).value < 2 * gap.error]
        return min([first, *level], key=lambda g: (round(self._scores.bic(g) - self._odds(g), 6), g))
