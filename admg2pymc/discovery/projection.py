"""Between a graph and a DAG that spells out its hidden causes, as nodes after the observed ones."""

from __future__ import annotations

from admg2pymc.graph.masks import MaskGraph, bits, mask_of, topological_order


def spelled_out(graph: MaskGraph) -> MaskGraph:
    """The DAG in which each cause is a node without parents."""
    width = len(graph.parents)
    parents = (
        family | mask_of(node for node, cause in enumerate(graph.causes, width) if cause >> child & 1)
        for child, family in enumerate(graph.parents)
    )
    return MaskGraph((*parents, *[0] * len(graph.causes)), ())


def reaches(dag: MaskGraph, width: int) -> list[int]:
    """For each hidden node, the observed variables that it reaches through no other."""
    hidden = (1 << len(dag.parents)) - (1 << width)
    reached = [0] * (len(dag.parents) - width)
    for child in range(width):
        for cause in bits(dag.parents[child] >> width):
            reached[cause] |= 1 << child
    for child in reversed(topological_order(dag.parents, hidden)):
        for cause in bits(dag.parents[child] >> width):
            reached[cause] |= reached[child - width]
    return reached


def projected(dag: MaskGraph, width: int) -> MaskGraph:
    """The latent projection: a path through hidden nodes is an edge, and each is a cause of all that it reaches."""
    observed, reached = (1 << width) - 1, reaches(dag, width)
    parents = [family & observed for family in dag.parents[:width]]
    for inputs, members in zip(dag.parents[width:], reached, strict=True):
        for member in bits(members if inputs & observed else 0):
            parents[member] |= inputs & observed
    return MaskGraph(tuple(parents), tuple(sorted({cause for cause in reached if cause.bit_count() > 1})))
