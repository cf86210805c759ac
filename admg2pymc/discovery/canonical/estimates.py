"""A component's BIC, which stands in for its WBIC until it is sampled: at first from a bound on its fit."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from scipy.special import xlogy

from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.graph.dimension import dimension
from admg2pymc.graph.masks import MaskGraph, Part, bits, maximal
from admg2pymc.inference.best_fit import quick_misfit
from admg2pymc.inference.families import Cells
from admg2pymc.knowledge.rules import Rules
from admg2pymc.runtime.seeds import stream

parts = lru_cache(maxsize=1 << 14)(MaskGraph.parts)


class Bics:
    def __init__(self, table: CountTable, rules: Rules, seed: int) -> None:
        self._table, self._cells, self._rules, self._seed = table, Cells.of(table), rules, seed
        self._sizes = [len(np.unique(column)) for column in table.codes.T]
        self._margins: dict[int, tuple[float, float]] = {}
        self._bounds: dict[tuple[object, ...], float] = {}
        self._bics: dict[Part, float] = {}
        self._parameters: dict[Part, int] = {}
        self._fitted: set[Part] = set()

    def __getitem__(self, part: Part) -> float:
        """From the saturated bound, until the part has been fitted."""
        if part not in self._bics:
            charge = self._margin(part.members | part.graph.parents_of(part.members))[1]
            self._bics[part] = self._bound(part.graph, part.members) + charge * self.parameters(part)
        return self._bics[part]

    def parameters(self, part: Part) -> int:
        if part not in self._parameters:
            self._parameters[part] = dimension(part.graph, part.members, self._sizes)
        return self._parameters[part]

    def fit(self, part: Part) -> bool:
        """Put a fit by EM in place of the bound, and say whether that was still to do."""
        if not part.causes or part in self._fitted:
            return False
        bound, rng = self._bound(part.graph, part.members), stream(self._seed, "fit", part)
        try:
            misfit = quick_misfit(part.named(self._rules.nodes), self._table, bound, rng)
        except SizeError:
            misfit = math.inf
        self._bics[part] = self[part] + misfit - bound
        self._fitted.add(part)
        return True

    def _bound(self, graph: MaskGraph, members: int) -> float:
        """The saturated bound on the negative log-likelihood, in the order of members that makes it tightest.

        A member with no child among the others can be summed out, which leaves their components.
        """
        key = members, *(graph.parents[v] for v in bits(members)), maximal(c & members for c in graph.causes)
        if key not in self._bounds:
            tail = graph.parents_of(members)
            self._bounds[key] = self._margin(members | tail)[0] + max(
                sum(self._bound(graph, rest) for rest in graph.districts(members ^ 1 << last))
                - self._margin((members | tail) ^ 1 << last)[0]
                for last in bits(members & ~tail)
            )
        return self._bounds[key]

    def _margin(self, variables: int) -> tuple[float, float]:
        """The entropy of some variables in all the rows, and WBIC's charge for a parameter of their table."""
        if variables not in self._margins:
            counts = np.bincount(self._cells.groups(variables)[0], self._cells.counts)
            log_n = math.log(self._table.n)
            # Nearly empty cells come almost free.
            filled = np.minimum(counts / log_n / 2, 1).sum()
            share = max(filled - 1, 0) / max(math.prod(self._sizes[v] for v in bits(variables)) - 1, 1)
            entropy = -xlogy(counts, counts / self._table.n).sum()
            self._margins[variables] = float(entropy), float(share * log_n / 2)
        return self._margins[variables]
