"""Looks for a hidden variable that has observed parents.

A graph's causes have none, so those parents must become members, and the arrows above them must turn round.
No local trial can pay for that. Here the parents are conditioned on instead, which shows where it is worth it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.trials import Trial, run_trial
from admg2pymc.discovery.latent_class.variational import Bound, Cause, Model
from admg2pymc.graph.masks import MaskGraph, bits
from admg2pymc.knowledge.rules import Rules
from admg2pymc.runtime.seeds import stream

_MOST_INPUTS = 3


class Mediator(NamedTuple):
    """In place of inputs -> proxy -> sibling, a hidden variable between the inputs and the other two."""

    inputs: int
    proxy: int
    sibling: int
    families: tuple[int, int]  # the present parents of the proxy and the sibling

    @property
    def members(self) -> int:
        return self.inputs | 1 << self.proxy | 1 << self.sibling

    @property
    def scope(self) -> int:
        return self.members | self.families[0] | self.families[1]

    def rewired(self, parents: tuple[int, ...]) -> tuple[int, ...]:
        """Without the arrows that the hidden variable replaces."""
        outputs = self.proxy, self.sibling
        return tuple(own & ~self.members if v in outputs else own for v, own in enumerate(parents))


class MediatorFit(NamedTuple):
    gain: float  # in nats, if a cause could have parents
    posterior: np.ndarray  # over the cells of the mediator's scope


def mediators(graph: MaskGraph, rules: Rules) -> Iterator[Mediator]:
    """For each edge, with all the parents of its source as inputs, and with all but one."""
    for sibling, family in enumerate(graph.parents):
        for proxy in bits(family):
            parents = graph.parents[proxy]
            if graph.spouses(proxy) or graph.spouses(sibling):
                continue
            for inputs in (parents, *(parents ^ 1 << direct for direct in bits(parents))):
                mediator = Mediator(inputs, proxy, sibling, (parents, family))
                changed = MaskGraph(mediator.rewired(graph.parents), (*graph.causes, mediator.members))
                if 0 < inputs.bit_count() <= _MOST_INPUTS and rules.keeps_knowledge(changed):
                    yield mediator


def follow(mediator: Mediator, bound: Bound, rules: Rules, seed: int) -> MediatorFit:
    """Fit the mediator on a table of its scope. With the inputs all joined up, it may as well be their cause."""
    parents = [0] * len(rules.nodes)
    for each in bits(mediator.inputs):
        parents[each] = mediator.inputs & (1 << each) - 1
    parents[mediator.proxy], parents[mediator.sibling] = mediator.families
    present = bound.cost(Model(tuple(parents), ()), mediator.members)
    cause = Cause(mediator.members, np.ones((len(bound.cells.counts), 1)))
    start = Model(mediator.rewired(tuple(parents)), (cause,))
    outcome = run_trial(Trial(bound, rules, start, mediator.members, 0, None, stream(seed, mediator)))
    return MediatorFit(present - outcome.cost, outcome.model.causes[0].posterior)
