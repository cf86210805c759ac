"""A bound on a component's likelihood, in closed form, from the independences that its graph implies."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable
from admg2pymc.graph.masks import MaskGraph, bits, masks_of, maximal, names_in

_MOST_REORDERED = 8  # members of a district whose every order is tried


def markov_bound(plan: Plan) -> float:
    """No model's log-likelihood is higher. Each regime is bounded alone, and incomplete rows are left out."""
    data, nodes = plan.data, plan.data.variables
    parents = {own.name: own.parents for own in plan.tables}
    (members,) = masks_of([parents], nodes)
    graph = MaskGraph(
        masks_of((parents.get(name, ()) for name in nodes), nodes),
        maximal(masks_of((own.members for own in plan.latents), nodes)),
    )
    complete, bounds = (data.codes >= 0).all(axis=1), []
    for names, targets in zip(data.regimes, masks_of(data.regimes, nodes), strict=True):
        within = np.all([data.is_set(name) == (name in names) for name in nodes], axis=0)
        bounds.append(_bound(graph, members & ~targets, data.select(within & complete)))
    return math.fsum(bounds)


def _bound(graph: MaskGraph, members: int, data: CountTable) -> float:
    """A district's factor is that of a childless member given the rest, times those of the rest (Tian and Pearl 2002).

    No conditional distribution fits better than the data's own, whichever member is taken.
    """

    @cache
    def n_log_n(variables: int) -> float:
        counts = np.bincount(data.groups(names_in(variables, data.variables)), data.counts)
        return float(counts @ np.log(counts))

    @cache
    def of_district(district: int) -> float:
        tail = graph.parents_of(district)
        childless = list(bits(district & ~tail))
        if district.bit_count() > _MOST_REORDERED:
            childless = [max(childless, key=lambda v: len(graph.districts(district ^ 1 << v)))]
        whole = district | tail
        return min(n_log_n(whole) - n_log_n(whole ^ 1 << v) + of_all(district ^ 1 << v) for v in childless)

    def of_all(variables: int) -> float:
        return math.fsum(map(of_district, graph.districts(variables)))

    return of_all(members) if len(data.counts) else 0.0
