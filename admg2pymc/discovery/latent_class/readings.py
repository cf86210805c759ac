"""Chooses among equivalent models, whose objectives differ only by accidents of the prior."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.proposals import Proposal, single_changes
from admg2pymc.discovery.rivals import agree_under
from admg2pymc.graph.equivalence import steps
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.knowledge.rules import Rules


def plainer_readings(model: HiddenDag, rules: Rules, regimes: Sequence[int]) -> Iterator[Proposal]:
    """Equivalent models that the beliefs favour, or else whose hidden causes have fewer parents."""

    def rank(reading: HiddenDag) -> tuple[float, int]:
        inputs = sum((reading.parents[cause] & reading.observed).bit_count() for cause in reading.members)
        return -rules.log_odds(reading.graph), inputs

    proposed = [*_lifted_causes(model, regimes)]
    if rules.pair_odds or any(rules.parent_odds):
        graph = model.graph
        same = {*steps.reversals(graph), *steps.splits(graph), *steps.merges(graph)}
        same = {other for other in same if agree_under(graph, other, regimes)}
        proposed += [each for each in single_changes(model) if each.applied(model).graph in same]
    return (proposal for proposal in proposed if rank(proposal.applied(model)) < rank(model))


def _lifted_causes(model: HiddenDag, regimes: Sequence[int]) -> Iterator[Proposal]:
    nodes = list(model.parents)
    for place in range(model.width, len(nodes)):
        for dag in steps.lifts(model.dag, place):
            if agree_under(model.dag, dag, regimes):
                families = (mask_of(nodes[parent] for parent in bits(family)) for family in dag.parents)
                yield Proposal.of(model, dict(zip(nodes, families, strict=True)))
