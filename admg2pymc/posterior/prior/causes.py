"""The prior over hidden causes.

Each set of variables is drawn as a cause independently, with probability 1 - exp(-rate), and a set inside
another is absorbed by it. The rates of the sets of k variables that hold any one variable add up to
3^(1 - k), so a variable expects half a cause at most, however many variables there are.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from scipy.special import comb

from admg2pymc.errors import SizeError, listed
from admg2pymc.graph.edges import CONFOUNDED
from admg2pymc.graph.masks import (
    bits,
    mask_of,
    maximal,
    positions,
)
from admg2pymc.knowledge.rules import Rules
from admg2pymc.knowledge.statements import Constraints

_DECAY = 1 / 3
_MAX_SETS = 1 << 20


class CausePrior:
    """Rates that make the beliefs the marginals. A required pair is always drawn.

    A pair is confounded with probability 1 - exp(-the rates of all the sets that hold it). A low belief
    thins all those sets; then the pair's own rate is set to make up the total.
    """

    def __init__(self, constraints: Constraints) -> None:
        self._nodes = nodes = constraints.nodes
        self._by_size = np.array(
            [0, 0, *(_DECAY**others / comb(len(nodes) - 1, others) for others in range(1, len(nodes)))]
        )
        self._thinning = constraints.allowed_confounded.astype(float)
        self.required = Rules.of(constraints).required_pairs
        totals = {
            (nodes.index(one), nodes.index(other)): -math.log1p(-belief)
            for (one, kind, other), belief in constraints.beliefs.items()
            if kind == CONFOUNDED
        }
        unthinned = {pair: self._by_size[2] + self._larger_sets(pair) for pair in totals}
        for pair, total in totals.items():
            self._thinning[pair] = self._thinning[pair[::-1]] = min(1, total / unthinned[pair])
        self._pair_rates = {mask_of(pair): total - self._larger_sets(pair) for pair, total in totals.items()}
        self._within: dict[int, float] = {}

    def rate(self, cause: int) -> float:
        if cause in self._pair_rates:
            return self._pair_rates[cause]
        thinning = math.prod(self._thinning[pair] for pair in combinations(bits(cause), 2))
        return float(self._by_size[cause.bit_count()] * thinning)

    def log_odds(self, cause: int) -> float:
        """Of a set's being drawn, whether or not it is then absorbed."""
        if cause in self.required:
            return 0.0
        rate = self.rate(cause)
        return math.log(math.expm1(rate)) if rate > 0 else -math.inf

    def log_weight(self, causes: tuple[int, ...]) -> float:
        """Of the causes left after absorption: the sets inside them may or may not have been drawn."""
        large = [cause for cause in causes if cause.bit_count() > 2]
        pairs = {mask_of(pair) for cause in large for pair in combinations(bits(cause), 2)}
        absorbed = sum(map(self.rate, sorted(pairs.difference(self.required))))
        absorbed += self._larger_sets_within(large) - sum(map(self.rate, large))
        return sum(map(self.log_odds, causes)) + absorbed

    def as_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log odds of each pair, infinite if it is required; the thinning; and the rates by size."""
        pair_odds = np.full(self._thinning.shape, -math.inf)
        for pair in combinations(range(len(self._nodes)), 2):
            cause = mask_of(pair)
            pair_odds[pair] = math.inf if cause in self.required else self.log_odds(cause)
        return pair_odds, self._thinning, self._by_size

    def _larger_sets_within(self, sets: Iterable[int]) -> float:
        """The total rate of the sets of three or more that lie within any of these, by inclusion and exclusion."""
        large = [members for members in maximal(sets) if members.bit_count() > 2]
        total = 0.0
        for place, members in enumerate(large):
            if members not in self._within:
                self._within[members] = self._larger_sets((), positions(members))
            total += self._within[members] - self._larger_sets_within(
                members & each for each in large[:place]
            )
        return total

    def _larger_sets(self, held: tuple[int, ...], among: Sequence[int] | None = None) -> float:
        """The total rate of the sets of three or more that have what is held, and otherwise only what is `among`."""
        thinning = self._thinning
        gains = thinning[list(held)].prod(axis=0)[None]
        joinable = np.flatnonzero(gains[0]) if among is None else np.array(among)
        touched = [v for v in joinable if (thinning[v, [*held, *joinable[joinable != v]]] < 1).any()]
        # Sets of the variables that knowledge touches are listed; the rest are only counted.
        weights = np.array([math.prod(thinning[pair] for pair in combinations(held, 2))], float)
        sizes = np.array([len(held)])
        for variable in touched:
            kept = gains[:, variable] > 0
            weights = np.concatenate([weights, weights[kept] * gains[kept, variable]])
            sizes = np.concatenate([sizes, sizes[kept] + 1])
            gains = np.concatenate([gains, gains[kept] * thinning[variable]])
            if gains.size > _MAX_SETS * 16:
                raise SizeError(
                    "the beliefs about confounding cannot be fitted: knowledge about it singles out too many "
                    f"variables ({listed(self._nodes[v] for v in touched)})"
                )
        more = np.arange(len(joinable) - len(touched) + 1)
        by_size = np.convolve(np.bincount(sizes, weights), comb(more[-1], more))
        return float(by_size[3:] @ self._by_size[3 : len(by_size)])
