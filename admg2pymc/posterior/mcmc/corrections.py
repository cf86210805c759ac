"""Learns by how much the surrogate misses, from the atoms that have been fitted.

An atom's miss is taken as a sum over its features, and fitted by robust ridge regression. The fit changes
how often a move is tried, and not what is sampled.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from admg2pymc.graph.masks import Part
from admg2pymc.posterior.estimates import Estimate

_GROWTH = 1.1  # of the atoms, between fits
_USUAL_MISS = 2.0  # nats, beyond which a residual counts for less (Huber 1964)
_REWEIGHTINGS = 3
_RIDGE = 0.7


class Corrections:
    """`keys` are features, and `weights` what each adds to the surrogate."""

    def __init__(self, describe: Callable[[Part], tuple[float, np.ndarray]]) -> None:
        """`describe` gives an atom's uncorrected surrogate and its features."""
        self._describe = describe
        self._described: dict[Part, tuple[float, np.ndarray]] = {}
        self.keys, self.weights = np.zeros(0, np.int64), np.zeros(0)

    def update(self, estimates: Mapping[Part, Estimate]) -> None:
        parts = sorted(
            part for part, estimate in estimates.items() if len(part.causes) == 1 and estimate.terms
        )
        if len(parts) <= _GROWTH * len(self._described):
            return
        self._described |= {part: self._describe(part) for part in parts if part not in self._described}
        surrogates, features = zip(*map(self._described.__getitem__, parts), strict=True)
        misses = np.array([estimates[part].likeliest for part in parts]) - surrogates
        self.keys, columns = np.unique(np.concatenate(features), return_inverse=True)
        rows = np.arange(len(parts)).repeat(list(map(len, features)))
        design, trust = csr_array((np.ones(len(rows)), (rows, columns))), np.ones(len(parts))
        for _ in range(_REWEIGHTINGS):
            self.weights = lsqr(design * trust[:, None], misses * trust, _RIDGE, 1e-3, 1e-3)[0]
            trust = np.sqrt(_USUAL_MISS / np.maximum(abs(misses - design @ self.weights), _USUAL_MISS))
