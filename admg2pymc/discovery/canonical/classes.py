"""Classes of equivalent graphs, and the one graph that is scored for each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from admg2pymc.discovery.rivals import reachable
from admg2pymc.graph.edits import complexity
from admg2pymc.graph.equivalence import equivalent_under, steps
from admg2pymc.graph.equivalence.inclusion import proven_inside
from admg2pymc.graph.equivalence.witnesses import differ_locally
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules


class Classes:
    """Equivalent graphs have the same model only if the hidden causes are `unrestricted`."""

    def __init__(self, rules: Rules, regimes: Sequence[int], unrestricted: bool) -> None:
        self._rules, self._regimes, self._unrestricted = rules, regimes, unrestricted
        self._delegates: dict[MaskGraph, MaskGraph] = {}
        self._joined: dict[MaskGraph, MaskGraph] = {}
        self._steps: dict[MaskGraph, list[MaskGraph]] = {}

    def members(self, graphs: list[MaskGraph]) -> list[MaskGraph]:
        """Some delegates, and then the other graphs of their classes."""
        joined = [graph for graph, delegate in self._joined.items() if delegate in graphs]
        return reachable([*graphs, *joined], self._step, self._rules) if self._unrestricted else graphs

    def delegate(self, graph: MaskGraph) -> MaskGraph:
        """The most believed of the graph's class, then the simplest.

        Their scores differ only through the prior, and that should not pick between them.
        """
        if graph not in self._delegates:
            members = self.members([graph])
            known = [self._delegates[member] for member in members if member in self._delegates]
            delegate = min([*members, *known], key=self._preference)
            self._delegates.update((member, delegate) for member in members if member not in self._delegates)
        return self._delegates[graph]

    def known_delegate(self, graph: MaskGraph) -> MaskGraph:
        """Or the graph itself, if its class has not been listed."""
        return self._delegates.get(graph, graph)

    def join(self, graph: MaskGraph, others: Iterable[MaskGraph]) -> bool:
        """Hand the graph's class to a delegate that is equivalent by a longer proof than single steps."""
        for other in others if self._unrestricted else ():
            if (
                self._preference(other) < self._preference(graph)
                and not differ_locally(graph, other)
                and proven_inside(graph, other)
                and proven_inside(other, graph)
                and self._agree(graph, other)
            ):
                self._delegates |= {g: other for g, delegate in self._delegates.items() if delegate == graph}
                self._joined[graph] = other
                return True
        return False

    def _step(self, graph: MaskGraph) -> list[MaskGraph]:
        if graph not in self._steps:
            self._steps[graph] = [other for other in steps.all_steps(graph) if self._agree(graph, other)]
        return self._steps[graph]

    def _agree(self, graph: MaskGraph, other: MaskGraph) -> bool:
        """Whether graphs that observation cannot tell apart stay so under the experiments."""
        return not any(self._regimes) or equivalent_under(graph, other, self._regimes)

    def _preference(self, graph: MaskGraph) -> tuple[float, tuple[int, int], MaskGraph]:
        return -round(self._rules.log_odds(graph), 9), complexity(graph), graph
