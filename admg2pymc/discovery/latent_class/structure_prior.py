"""The prior over the search's DAGs: which the knowledge permits, and what their arrows are charged.

Knowledge speaks of the latent projection, so a path through hidden nodes must be allowed as an edge.
"""

from __future__ import annotations

import math
from functools import cached_property
from itertools import accumulate

from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.knowledge.rules import Rules


class StructurePrior:
    """Each arrow is charged the log odds against one more pair being joined, given how many already are.

    So the first arrows answer for all the pairs that were searched (Scott and Berger 2010). The charge stops falling
    at one arrow for each variable, and at 1 nat.
    """

    def __init__(self, rules: Rules) -> None:
        self.rules, width = rules, len(rules.nodes)
        pairs = width * (width - 1) / 2
        self._steps = [math.log(max(math.e, pairs / arrows)) for arrows in range(1, width + 1)]
        self._totals = [0.0, *accumulate(self._steps)]
        self._believes = bool(rules.pair_odds) or any(rules.parent_odds)

    @cached_property
    def _allowed_children(self) -> list[int]:
        return [
            mask_of(child for child, allowed in enumerate(self.rules.allowed) if allowed >> parent & 1)
            for parent in range(len(self.rules.nodes))
        ]

    def charge(self, model: HiddenDag) -> float:
        """The negative log prior odds against the empty graph."""
        arrows = _arrows(model)
        listed = min(arrows, model.width)
        charge = self._totals[listed] + (arrows - listed) * self._steps[-1]
        return charge - (self.rules.log_odds(model.graph) if self._believes else 0)

    def next_arrow(self, model: HiddenDag) -> float:
        """The charge is concave, so a change that pays at this price for every arrow does pay."""
        return self._steps[min(_arrows(model), model.width - 1)]

    def odds(self, child: int) -> dict[int, float]:
        return self.rules.parent_odds[child] if child < len(self.rules.nodes) else {}

    def required(self, model: HiddenDag, child: int) -> int:
        """The parents that the child must keep, among them a cause for each of its required pairs."""
        if child >= model.width:
            return 0
        fixed = self.rules.required[child]
        for pair in self.rules.required_pairs:
            if pair >> child & 1:
                holders = [node for node, members in model.members.items() if members & pair == pair]
                fixed |= mask_of(holders[-1:])
        return fixed

    def allowed(self, model: HiddenDag, children: int) -> dict[int, int]:
        """For each of the children, the nodes that might be added as its parent, were nothing else to change."""
        open_to = {cause: self._open_to(model, cause) for cause in model.members}
        found = {}
        for child in bits(children):
            reached, parents = model.reach(child), model.observed
            for member in bits(reached):
                parents &= self.rules.allowed[member]
            causes = mask_of(cause for cause, takers in open_to.items() if not reached & ~takers)
            found[child] = (parents | causes) & ~(1 << child)
        return found

    def _open_to(self, model: HiddenDag, cause: int) -> int:
        above, takers = model.ancestors(1 << cause, model.hidden), model.observed
        for node in bits(above):
            if node < model.width:
                takers &= self._allowed_children[node]
            else:
                for member in bits(model.reach(node)):
                    takers &= self.rules.compatible[member] | 1 << member
        return takers

    def permits(self, model: HiddenDag, changed: int) -> bool:
        """Whether the model keeps the hard knowledge, with no cycle through a node whose family has `changed`."""
        nodes = bits(changed & (model.observed | model.hidden))
        if any(model.ancestors(model.parents[node]) >> node & 1 for node in nodes):
            return False
        rules = self.rules
        if any(rules.required[child] & ~model.parents[child] for child in bits(changed & model.observed)):
            return False
        return len(model.graph.causes) == len(model.members) and rules.keeps_knowledge(model.graph)

    def asks_for(self, members: int) -> bool:
        """Whether the knowledge requires or favours a cause of some two of the members."""
        favoured = (pair for pair, odds in self.rules.pair_odds.items() if odds > 0)
        return any(members & pair == pair for pair in (*self.rules.required_pairs, *favoured))


def _arrows(model: HiddenDag) -> int:
    return sum(map(int.bit_count, model.parents.values()))
