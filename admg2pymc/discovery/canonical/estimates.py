"""A component's BIC, which stands in for its WBIC until it is sampled: at first from a bound on its fit."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from admg2pymc.errors import SizeError
from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.scoring.witness import BlockModel, Witness

parts = lru_cache(maxsize=1 << 14)(MaskGraph.parts)


class Bics:
    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._models: dict[Part, BlockModel] = {}
        self._charges: dict[int, float] = {}
        self._bics: dict[Part, float] = {}
        self._fitted: set[Part] = set()

    def __getitem__(self, part: Part) -> float:
        """From the closed-form bound, until the part has been fitted."""
        if part not in self._bics:
            model, variables = self.model(part), part.members | part.graph.parents_of(part.members)
            self._bics[part] = self._charge(variables) * model.parameters - model.bound
        return self._bics[part]

    def model(self, part: Part) -> BlockModel:
        if part not in self._models:
            self._models[part] = BlockModel(part.named(self._witness.table.variables), self._witness)
        return self._models[part]

    def fit(self, part: Part) -> bool:
        """Put a fit by EM in place of the bound, and say whether that was still to do."""
        if not part.causes or part in self._fitted:
            return False
        try:
            self._bics[part] = self[part] + self.model(part).bound - self.model(part).quick_fit
        except SizeError:
            self._bics[part] = math.inf
        self._fitted.add(part)
        return True

    def _charge(self, variables: int) -> float:
        """WBIC's, for a parameter of some variables' table. Nearly empty cells come almost free."""
        if variables not in self._charges:
            filled = np.minimum(self._witness.tempered_counts(variables) / 2, 1).sum()
            share = max(filled - 1, 0) / max(self._witness.cells(variables) - 1, 1)
            self._charges[variables] = float(share * math.log(self._witness.table.n) / 2)
        return self._charges[variables]
