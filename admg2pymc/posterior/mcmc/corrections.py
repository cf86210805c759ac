"""Learns by how much the guesses miss: of atoms, and of components whose atoms are added up.

A miss is taken as a sum over features, and fitted by robust ridge regression. The fits change how often
a move is tried or a draw is weighed, and not what is sampled.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from admg2pymc.graph.masks import Part, positions
from admg2pymc.posterior.estimates import Estimate

_GROWTH = 1.1  # of the atoms, between fits
_USUAL_MISS = 2.0  # nats, beyond which a residual counts for less (Huber 1964)
_REWEIGHTINGS = 3
_RIDGE = 0.7
# Too low a forecast makes a heavy weight, so a loss counts in part, and up to so many nats.
_TRUST_IN_LOSS, _MOST_LOSS = 0.6, 3.0
_SKEW = 1.0  # nats by which the log of a mean weight exceeds the mean of its log

Feature = TypeVar("Feature", bound=Hashable)


class Corrections:
    """`weights` holds what each feature of an atom adds to its surrogate."""

    def __init__(self, describe: Callable[[Part], tuple[float, np.ndarray]]) -> None:
        """`describe` gives an atom's uncorrected surrogate and its features."""
        self._describe = describe
        self._described: dict[Part, tuple[float, np.ndarray]] = {}
        self.weights: dict[int, float] = {}

    def update(self, estimates: Mapping[Part, Estimate]) -> None:
        parts = sorted(
            part for part, estimate in estimates.items() if len(part.causes) == 1 and estimate.terms
        )
        if len(parts) <= _GROWTH * len(self._described):
            return
        self._described |= {part: self._describe(part) for part in parts if part not in self._described}
        surrogates, features = zip(*map(self._described.__getitem__, parts), strict=True)
        misses = np.array([estimates[part].likeliest for part in parts]) - surrogates
        self.weights = _regressed([own.tolist() for own in features], misses)


class Interactions:
    """What overlapping causes gain or lose together, beyond the sum of their atoms."""

    def __init__(self) -> None:
        self._features: list[list[tuple[int, ...]]] = []
        self._misses: list[float] = []
        self._weights: dict[tuple[int, ...], float] = {}

    def learn(self, misses: Iterable[tuple[Part, float]]) -> None:
        for part, miss in misses:
            if math.isfinite(miss):
                self._features.append(_overlaps(part))
                self._misses.append(miss)
        if any(self._features):
            self._weights = _regressed(self._features, np.array(self._misses))

    def forecast(self, part: Part) -> float:
        """Of the log evidence less the guess, on the high side."""
        miss = sum(self._weights.get(feature, 0.0) for feature in _overlaps(part))
        return _SKEW + max(miss, _TRUST_IN_LOSS * miss, -_MOST_LOSS)


def _overlaps(part: Part) -> list[tuple[int, ...]]:
    """Each pair of causes that meet; and the larger one with each shared variable, alone and with its parents."""
    parents = part.graph.parents
    features: list[tuple[int, ...]] = []
    for smaller, larger in combinations(sorted(part.causes, key=int.bit_count), 2):
        if smaller & larger:
            features.append((larger, smaller))
        for shared in positions(smaller & larger):
            features += [(larger, 1 << shared), (larger, 1 << shared, parents[shared])]
    return features


def _regressed(features: Sequence[Sequence[Feature]], misses: np.ndarray) -> dict[Feature, float]:
    numbers: dict[Feature, int] = {}
    columns = [numbers.setdefault(feature, len(numbers)) for own in features for feature in own]
    rows = np.arange(len(misses)).repeat(list(map(len, features)))
    design = csr_array((np.ones(len(rows)), (rows, columns)), (len(misses), len(numbers)))
    trust = np.ones(len(misses))
    for _ in range(_REWEIGHTINGS):
        weights = lsqr(design * trust[:, None], misses * trust, _RIDGE, 1e-3, 1e-3)[0]
        trust = np.sqrt(_USUAL_MISS / np.maximum(abs(misses - design @ weights), _USUAL_MISS))
    return dict(zip(numbers, weights.tolist(), strict=True))
