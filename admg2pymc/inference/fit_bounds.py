"""A bound on a component's likelihood, in closed form, from the independences that its graph implies."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.graph.masks import MaskGraph, bits, connected, masks_of, maximal, names_in

_MOST_REORDERED = 8  # members of overlapping districts whose every order is tried

_Factor = tuple[int, int]  # a district, and the regimes that have its factor


def markov_bound(plan: Plan) -> float:
    """No model's log-likelihood is higher."""
    nodes, parents = plan.data.variables, {mechanism.name: mechanism.parents for mechanism in plan.mechanisms}
    graph = MaskGraph(
        masks_of((parents.get(name, ()) for name in nodes), nodes),
        maximal(masks_of((latent.members for latent in plan.latents), nodes)),
    )
    return MarkovBounds(plan.data).of(graph, *masks_of([parents], nodes))


def joint_counts(table: CountTable, variables: int, counts: np.ndarray) -> np.ndarray:
    """The positive sums of `counts` over each joint value of some variables."""
    names = names_in(variables, table.variables)
    dense = math.prod(table.sizes(names)) <= len(counts)  # then nothing need be sorted
    sums = np.bincount(table.row_index(names) if dense else table.groups(names), counts)
    return sums[sums > 0]


class MarkovBounds:
    """A district's factor is that of a childless member given the rest, times those of the rest (Tian and Pearl 2002).

    No conditional distribution fits better than the data's own, whichever member is taken. A factor is the same in
    every regime that has it. Incomplete rows are left out.
    """

    def __init__(self, table: CountTable) -> None:
        self._table, self._targets = table, masks_of(table.regimes, table.variables)
        flags = table.intervened
        self._regime = table.groups(()) if flags is None else np.unique(flags, axis=0, return_inverse=True)[1]
        self._counts = table.counts * (table.codes != MISSING).all(axis=1)
        self._sums: dict[tuple[int, int], float] = {}
        self._bounds: dict[tuple[object, ...], float] = {}

    def of(self, graph: MaskGraph, members: int) -> float:
        regimes = enumerate(self._targets)
        return self._of_all(
            graph, [(district, 1 << k) for k, t in regimes for district in graph.districts(members & ~t)]
        )

    def _of_all(self, graph: MaskGraph, factors: Iterable[_Factor]) -> float:
        pooled: dict[int, int] = {}
        for district, regimes in factors:
            pooled[district] = pooled.get(district, 0) | regimes
        return math.fsum(
            self._of_overlapping(
                graph, members, sorted(factor for factor in pooled.items() if factor[0] & members)
            )
            for members in connected(tuple(pooled))
        )

    def _of_overlapping(self, graph: MaskGraph, members: int, factors: list[_Factor]) -> float:
        causes = maximal(cause & members for cause in graph.causes)
        if (key := (*factors, *(graph.parents[v] for v in bits(members)), causes)) not in self._bounds:
            *others, (district, regimes) = factors  # the greatest mask lies inside no other
            tail = graph.parents_of(district)
            rests = {v: graph.districts(district ^ 1 << v) for v in bits(district & ~tail)}
            many = sum(district.bit_count() for district, _ in factors) > _MOST_REORDERED
            self._bounds[key] = self._n_log_n(district | tail, regimes) + min(
                self._of_all(graph, [*others, *((rest, regimes) for rest in rests[v])])
                - self._n_log_n((district | tail) ^ 1 << v, regimes)
                for v in ([max(rests, key=lambda v: len(rests[v]))] if many else rests)
            )
        return self._bounds[key]

    def _n_log_n(self, variables: int, regimes: int) -> float:
        if (variables, regimes) not in self._sums:
            rows = np.array([regimes >> k & 1 for k in range(len(self._targets))])[self._regime]
            counts = joint_counts(self._table, variables, self._counts * rows)
            self._sums[variables, regimes] = float(counts @ np.log(counts))
        return self._sums[variables, regimes]
