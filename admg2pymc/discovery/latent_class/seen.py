"""The evidence between two models in the values that were seen, where the search has filled in the others.

The filled-in values were drawn from the first model, and so speak for it. Given several completions of each row, the
rival's likelihood ratio is the mean of their ratios, which is importance sampling. EM refits the families that differ.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from admg2pymc.discovery.latent_class.completions import Completions
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.graph.masks import bits
from admg2pymc.runtime.diagnostics import TIE_NATS

_MAX_STEPS = 30
_STEPS_TO_COME = 8  # what EM has yet to gain is taken to be at most this many times its last gain


class SeenEvidence:
    def __init__(self, model: HiddenDag, completions: Completions) -> None:
        self._model, self._completions = model, completions
        self._totals = np.bincount(completions.origin, completions.weights)

    def margin(self, rival: HiddenDag, charge: float) -> float:
        """The nats by which a rival, whose arrows are charged so much more, is behind; exact only near a tie."""
        origin, drawn = self._completions.origin, self._completions.weights
        changed = list(bits(rival.differing(self._model)))
        families = {node: self._model.parents[node] for node in changed}
        present, logs = self._fitted(families, drawn)
        families = {node: rival.parents.get(node, 0) for node in changed}
        weights, margin = drawn, np.inf
        for _ in range(_MAX_STEPS):
            cost, rival_logs = self._fitted(families, weights)
            shift = (weights - drawn) @ logs + weights @ np.log(weights / drawn)
            gain, margin = margin - (found := float(cost + shift - present + charge)), found
            if margin - _STEPS_TO_COME * max(gain, 0) > TIE_NATS or gain < 0.02 or margin < 0:
                break
            weights = drawn * np.exp((rival_logs - logs).clip(-50, 50))
            weights *= (self._totals / np.bincount(origin, weights))[origin]
        return margin

    def _fitted(self, families: Mapping[int, int], weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The cost of some families, and each completion's log probability in them."""
        total, logs = 0.0, np.zeros(len(weights))
        for child, parents in families.items():
            entries = self._completions.entries(child, parents)
            cost, table = self._completions.fitted(child, parents, entries, weights)
            total, logs = total + cost, logs + table[entries] * self._completions.has_factor(child)
        return total, logs
