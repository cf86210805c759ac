"""How far weights and clusters inflate what a needless link between two variables gains in log-likelihood."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from admg2pymc.data.design_effects import interaction_effect
from admg2pymc.data.order import Continuous
from admg2pymc.data.table import MISSING, CountTable, number_rows
from admg2pymc.graph.masks import MaskGraph, bits


class Noise(NamedTuple):
    inflation: float = 1.0  # of the gain that chance exceeds with some small probability
    nats: float = 0.0  # by which that gain rises


class LinkNoise:
    """Each link by its own design effect (Lumley and Scott 2015), at the gain that has the chance `level`."""

    def __init__(self, table: CountTable, level: float) -> None:
        self._table, self._level = table, level
        self._known: dict[tuple[int, int], Noise] = {}

    def in_graph(self, graph: MaskGraph, pair: int) -> Noise:
        """The most, given nothing, the other parents of the link's head, or any one neighbour that its ends share.

        A stratum of heavy rows counts as much as any other once it is given, and it may be drawn as their child.
        """
        one, other = bits(pair)
        heads = [v for v in (one, other) if graph.parents[v] & pair] or [one, other]
        shared = _neighbours(graph, one) & _neighbours(graph, other) & ~pair
        conditions = {
            0,
            graph.parents_of(sum(1 << v for v in heads)) & ~pair,
            *(1 << v for v in bits(shared)),
        }
        return Noise(*map(max, zip(*(self.given(pair, each) for each in conditions), strict=True)))

    def given(self, pair: int, others: int = 0) -> Noise:
        if (pair, others) not in self._known:
            self._known[pair, others] = self._measured(pair, others)
        return self._known[pair, others]

    def _measured(self, pair: int, others: int) -> Noise:
        table = self._table
        if not (seen := np.all([table.codes[:, v] != MISSING for v in bits(pair | others)], axis=0)).any():
            return Noise()
        table = table if seen.all() else table.select(seen)
        stratum = number_rows([_coarse(table, v) for v in bits(others)], len(table.counts))
        effect, df = interaction_effect(table, [_coarse(table, v) for v in bits(pair)], stratum)
        inflation = effect.inflation(df, self._level)
        return Noise(inflation, float((inflation - 1) * chdtri(df, self._level) / 2) if df else 0.0)


def linked_pairs(graph: MaskGraph) -> set[int]:
    """The masks of the pairs that an arrow or a hidden cause joins."""
    return {
        1 << v | 1 << other for v, near in enumerate(graph.skeleton()) for other in bits(near & ~(1 << v))
    }


def differing_pairs(one: MaskGraph, other: MaskGraph) -> set[int]:
    """The masks of the pairs that two graphs join differently."""
    differ_in_causes = one.causes != other.causes
    return {
        1 << v | 1 << near
        for v, (mine, theirs) in enumerate(zip(one.parents, other.parents, strict=True))
        for near in bits(mine ^ theirs | (one.spouses(v) ^ other.spouses(v) if differ_in_causes else 0))
        if near != v
    }


def _coarse(table: CountTable, variable: int) -> np.ndarray:
    """A continuous variable is halved, since it acts through a slope. Its own values would show no clusters."""
    levels, codes = table.levels[table.variables[variable]], table.codes[:, variable]
    return 1 * (codes >= len(levels) // 2) if isinstance(levels, Continuous) else codes


def _neighbours(graph: MaskGraph, variable: int) -> int:
    children = sum(1 << child for child, family in enumerate(graph.parents) if family >> variable & 1)
    return graph.parents[variable] | graph.spouses(variable) | children
