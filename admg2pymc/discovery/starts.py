"""The graph that a search starts from."""

from __future__ import annotations

import math

from admg2pymc.data.table import CountTable
from admg2pymc.errors import GraphError, SizeError, listed, option, with_near_matches
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.edges import DIRECTED, shown
from admg2pymc.graph.edits import links, with_causes
from admg2pymc.graph.masks import MaskGraph, bits, mask_of, maximal, topological_order
from admg2pymc.inference.dirichlet import MAX_TABLE_CELLS
from admg2pymc.knowledge.rules import Rules


def least_graph(rules: Rules) -> MaskGraph:
    """With just the edges that are required."""
    return with_causes(MaskGraph(rules.required, ()), (), rules.required_pairs)


def checked_start(start: ADMG, stated: Rules, rules: Rules) -> MaskGraph:
    """The user's graph over all the variables, with the required edges, and without those that `rules` add a bar to."""
    nodes = stated.nodes
    if unknown := [with_near_matches(name, nodes) for name in start.nodes if name not in nodes]:
        raise GraphError(f"{option('start')} names a variable that is not in the data: {', '.join(unknown)}")
    graph = MaskGraph.of(ADMG(start.directed, start.confounded, nodes))
    barred = [
        (nodes[source], kind, nodes[target])
        for source, kind, target in links(graph)
        if not (stated.allowed if kind == DIRECTED else stated.compatible)[target] >> source & 1
    ]
    if barred:
        raise GraphError(f"{option('start')} has edges that the knowledge rules out: {shown(barred)}")
    parents = tuple(family & rules.allowed[v] | rules.required[v] for v, family in enumerate(graph.parents))
    if cyclic := rules.everything & ~mask_of(topological_order(parents, rules.everything)):
        required = [
            (nodes[p], DIRECTED, nodes[v]) for v in bits(cyclic) for p in bits(rules.required[v] & cyclic)
        ]
        raise GraphError(f"{option('start')} forms a cycle with the required edges: {shown(required)}")
    causes = (mask_of(v for v in bits(cause) if rules.compatible[v] & cause) for cause in graph.causes)
    return with_causes(
        MaskGraph(parents, maximal(filter(rules.may_share_cause, causes))), (), rules.required_pairs
    )


def check_size(graph: MaskGraph, table: CountTable, whose: str) -> None:
    for child, name in enumerate(table.variables):
        parents = [table.variables[parent] for parent in bits(graph.parents[child])]
        causes = sum(cause >> child & 1 for cause in graph.causes)
        if math.prod(max(size, 2) for size in table.sizes([name, *parents])) * 2**causes > MAX_TABLE_CELLS:
            raise SizeError(
                f"the table of {name!r}, with its {whose} parents ({listed(parents)}) and hidden causes, "
                f"is past the limit of {MAX_TABLE_CELLS:,} cells"
            )
