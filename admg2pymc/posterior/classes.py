"""Groups the most probable graphs that are proven equivalent."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from admg2pymc.graph.admg import Names
from admg2pymc.graph.equivalence import equivalent
from admg2pymc.graph.equivalence.witnesses import differ_locally
from admg2pymc.graph.masks import MaskGraph, connected
from admg2pymc.posterior.sample import GraphSample

# Enumeration lists many graphs that no rounded figure would notice, and proofs are slow.
_NEGLIGIBLE = 1e-9


def top_classes(sample: GraphSample, nodes: Names, k: int) -> list[list[int]]:
    """The graphs of each of the k most probable classes, the most probable first."""
    probabilities = sample.probabilities

    def mass(graphs: list[int]) -> float:
        return probabilities[graphs].sum()

    by_skeleton = defaultdict(list)
    for rank, index in enumerate(np.argsort(-probabilities, kind="stable").tolist()):
        if probabilities[index] > _NEGLIGIBLE or rank < k:
            by_skeleton[sample.graph(index).skeleton()].append(index)
    classifier = _Classifier(nodes)
    classes: list[list[int]] = []
    # Equivalent graphs share a skeleton, so a skeleton's probability bounds that of its classes.
    for graphs in sorted(by_skeleton.values(), key=mass, reverse=True):
        if len(classes) == k and mass(graphs) <= mass(classes[-1]):
            break
        by_class = defaultdict(list)
        for index in graphs:
            by_class[classifier.key(sample.graph(index))].append(index)
        classes = sorted([*classes, *by_class.values()], key=mass, reverse=True)[:k]
    return classes


class _Classifier:
    """Sorts each connected piece of a graph by itself, since the same pieces recur in many graphs."""

    def __init__(self, nodes: Names) -> None:
        self._nodes = nodes
        self._class_of: dict[MaskGraph, MaskGraph] = {}
        self._leaders: dict[tuple[int, ...], list[MaskGraph]] = defaultdict(list)

    def key(self, graph: MaskGraph) -> tuple[MaskGraph, ...]:
        around = tuple(neighbours | 1 << variable for variable, neighbours in enumerate(graph.skeleton()))
        return tuple(self._leader(graph.induced(piece)) for piece in connected(around))

    def _leader(self, piece: MaskGraph) -> MaskGraph:
        if piece not in self._class_of:
            leaders = self._leaders[piece.skeleton()]
            self._class_of[piece] = next((other for other in leaders if self._same(piece, other)), piece)
            if self._class_of[piece] is piece:
                leaders.append(piece)
        return self._class_of[piece]

    def _same(self, one: MaskGraph, other: MaskGraph) -> bool:
        return not differ_locally(one, other) and bool(
            equivalent(one.named(self._nodes), other.named(self._nodes))
        )
