"""Groups of variables that depend on each other, as the items of a scale or the children of a large cause do."""

from __future__ import annotations

from collections.abc import Iterable

import networkx as nx
import numpy as np

from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.runtime.clock import tick

_LEAST_GROUP = 4


def dependent_groups(chooser: ParentChooser, rng: np.random.Generator) -> list[int]:
    """The communities of the network in which each pair is weighed by the evidence that it is dependent.

    One that divides wholly into further groups comes after those.
    """
    network, rules = nx.Graph(), chooser.structures.rules
    for child in range(chooser.model.width):
        tick("grouping the variables")
        changes = chooser.extensions(child, 0, rules.compatible[child] & (1 << child) - 1)
        network.add_weighted_edges_from((child, other, -change) for change, other in changes if change < 0)

    def communities(nodes: Iterable[int]) -> list[int]:
        found = nx.community.louvain_communities(network.subgraph(nodes), seed=int(rng.integers(2**31)))
        return sorted(map(mask_of, found))

    groups = []
    for group in communities(network):
        parts = communities(bits(group))
        groups += [*(parts if min(map(int.bit_count, parts)) >= _LEAST_GROUP else ()), group]
    return [group for group in dict.fromkeys(groups) if group.bit_count() >= _LEAST_GROUP]
