"""Moves on a table where rows are incomplete, so that one observation can read several of its entries.

An observation's probability is kept at its first completion. A proposal notes its changes, which are then taken or
dropped together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.inference.factors import Factors
from admg2pymc.runtime.jit import inlined, step


class Changes(NamedTuple):
    pending: np.ndarray  # (observations,) the proposed probability, where `noted`
    noted: np.ndarray  # (observations,)
    touched: np.ndarray  # the observations that are noted
    size: np.ndarray  # (1,) how many they are

    @staticmethod
    def allocate(factors: Factors) -> Changes:
        size = len(factors.sums)
        return Changes(np.empty(size), np.zeros(size, bool), np.empty(size, np.int64), np.zeros(1, np.int64))


@inlined
def count_of(factors: Factors, observation: int) -> float:
    first = factors.sums[observation]
    return factors.counts[first] * (factors.sums[observation + 1] - first)


@step
def note(
    factors: Factors,
    changes: Changes,
    probability: np.ndarray,
    cells: np.ndarray,
    coefficient: np.ndarray,
    change: float,
) -> None:
    """Add `change` times their `coefficient` to some completions."""
    for cell in cells:
        observation = factors.observation[cell]
        if not changes.noted[observation]:
            changes.noted[observation], changes.touched[changes.size[0]] = True, observation
            changes.pending[observation] = probability[factors.sums[observation]]
            changes.size[0] += 1
        changes.pending[observation] += change * coefficient[cell]


@step
def settle(factors: Factors, changes: Changes, probability: np.ndarray, accepted: bool) -> bool:
    for observation in changes.touched[: changes.size[0]]:
        changes.noted[observation] = False
        if accepted:
            probability[factors.sums[observation]] = changes.pending[observation]
    changes.size[0] = 0
    return accepted
