"""Groups the most probable graphs that are proven equivalent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np

from admg2pymc.graph.equivalence import equivalent_under
from admg2pymc.graph.masks import MaskGraph, connected
from admg2pymc.posterior.sample import GraphSample

# Enumeration lists many graphs that no rounded figure would notice, and proofs are slow.
_NEGLIGIBLE = 1e-9


def top_classes(sample: GraphSample, regimes: Sequence[int], k: int) -> list[list[int]]:
    """The graphs of each of the k most probable classes, the most probable first. Observation is the regime 0."""
    probabilities, always_set = sample.probabilities, reduce(and_, regimes)

    def mass(graphs: list[int]) -> float:
        return probabilities[graphs].sum()

    by_skeleton = defaultdict(list)
    for rank, index in enumerate(np.argsort(-probabilities, kind="stable").tolist()):
        if probabilities[index] > _NEGLIGIBLE or rank < k:
            by_skeleton[sample.graph(index).cut(always_set).skeleton()].append(index)
    classifier = _Classifier(regimes)
    classes: list[list[int]] = []
    # Equivalent graphs share a skeleton, so a skeleton's probability bounds that of its classes.
    for graphs in sorted(by_skeleton.values(), key=mass, reverse=True):
        if len(classes) == k and mass(graphs) <= mass(classes[-1]):
            break
        by_class = defaultdict(list)
        for index in graphs:
            by_class[classifier.key(sample.graph(index).cut(always_set))].append(index)
        classes = sorted([*classes, *by_class.values()], key=mass, reverse=True)[:k]
    return classes


class _Classifier:
    """Sorts each connected piece of a graph by itself, since the same pieces recur in many graphs."""

    def __init__(self, regimes: Sequence[int]) -> None:
        self._regimes = regimes
        self._class_of: dict[MaskGraph, MaskGraph] = {}
        self._leaders: dict[tuple[int, ...], list[MaskGraph]] = defaultdict(list)

    def key(self, graph: MaskGraph) -> tuple[MaskGraph, ...]:
        around = tuple(neighbours | 1 << variable for variable, neighbours in enumerate(graph.skeleton()))
        return tuple(self._leader(graph.induced(members), members) for members in connected(around))

    def _leader(self, piece: MaskGraph, members: int) -> MaskGraph:
        if piece not in self._class_of:
            leaders = self._leaders[piece.skeleton()]
            regimes = sorted({targets & members for targets in self._regimes})
            alike = (other for other in leaders if equivalent_under(piece, other, regimes))
            self._class_of[piece] = next(alike, piece)
            if self._class_of[piece] is piece:
                leaders.append(piece)
        return self._class_of[piece]
