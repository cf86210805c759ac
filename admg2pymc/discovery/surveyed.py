"""Either search, on rows that have weights or clusters.

A search weighs each link's gain in log-likelihood as if the rows were independent and alike. So each link is charged,
as prior odds against it, the nats that its own design effect adds to the gain that chance can give. That effect depends
on the link's neighbours, so the search is repeated while the graph that it finds raises a charge that matters.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import combinations

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.outcome import Nats, Search, SearchOutcome
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules, confounds
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.diagnostics import TIE_NATS
from admg2pymc.scoring.link_noise import LinkNoise, Noise, differing_pairs, linked_pairs

_FALSE_LINKS = 0.02  # the chance of any, which is about that of a search on independent rows
_SLIGHT_NATS = 0.5


class SurveyedSearch:
    """Holds the last search that finished, or else the best of the first so far, whenever it is stopped."""

    def __init__(self, table: CountTable, rules: Rules, search_under: Callable[[Rules], Search]) -> None:
        self._pairs = [1 << one | 1 << other for one, other in combinations(range(len(rules.nodes)), 2)]
        self._noise = LinkNoise(table, _FALSE_LINKS / max(len(self._pairs), 1))
        self._is_clustered, self._rules, self._search_under = table.is_clustered, rules, search_under
        self._charged: dict[int, Noise] = {}
        self._search: Search | None = None
        self._outcome: SearchOutcome | None = None

    def run(self) -> None:
        # The scale of weights already suits a link that has no neighbours. With clusters, many such would be false.
        for done, pair in enumerate(self._pairs if self._is_clustered else ()):
            tick("measuring design effects", done / len(self._pairs))
            self._charged[pair] = self._noise.given(pair)
        is_settled = False
        while not is_settled:
            self._search = self._search_under(rules := self._with_charges())
            self._search.run()
            self._outcome = found = self._search.outcome()
            raised = self._raise_charges(found.graph)
            self._outcome = _recharged(found, rules, self._with_charges())
            is_settled = not any(confounds(found.graph, pair) for pair in raised) and not any(
                cost.value < min(TIE_NATS, found.changes[rival].value - _SLIGHT_NATS)
                for rival, cost in self._outcome.changes.items()
            )

    def outcome(self) -> SearchOutcome:
        """What a change costs is divided by the design effect of the links that it touches, and may then be a tie."""
        found = self._outcome or (self._search or self._search_under(self._with_charges())).outcome()
        rules, changes, tied = self._with_charges(), {}, []
        for rival, cost in found.changes.items():
            inflation = max(map(rules.inflation, differing_pairs(found.graph, rival)), default=1.0)
            changes[rival] = Nats(cost.value / inflation, cost.error / inflation)
            tied += [rival] * (changes[rival].value < TIE_NATS <= cost.value)
        return found._replace(changes=changes, rivals=list(dict.fromkeys([*found.rivals, *tied])))

    def _with_charges(self) -> Rules:
        charges = {pair: noise.nats for pair, noise in self._charged.items() if noise.nats}
        return self._rules.charging(charges, {pair: self._charged[pair].inflation for pair in charges})

    def _raise_charges(self, graph: MaskGraph) -> list[int]:
        """Returns the pairs whose charges rose by more than a little. None falls, so the repeats come to an end."""
        raised = []
        for pair in sorted(linked_pairs(graph)):
            tick("measuring design effects")
            old, new = self._charged.get(pair, Noise()), self._noise.in_graph(graph, pair)
            self._charged[pair] = Noise(*map(max, old, new))
            raised += [pair] * (new.nats > old.nats + _SLIGHT_NATS)
        return raised


def _recharged(found: SearchOutcome, old: Rules, new: Rules) -> SearchOutcome:
    def rise(graph: MaskGraph) -> float:
        return old.log_odds(graph) - new.log_odds(graph)

    base = rise(found.graph)
    changes = {
        rival: cost._replace(value=cost.value + rise(rival) - base) if math.isfinite(cost.value) else cost
        for rival, cost in found.changes.items()
    }
    return found._replace(
        objective=found.objective._replace(value=found.objective.value + base), changes=changes
    )
