"""Keeps deterministic tables to their assumptions. The prior is uniform on the tables that do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.runtime.jit import inlined


class Restrictions(NamedTuple):
    """An entry is one row of one member's table."""

    lowest: np.ndarray  # (entries,)
    choices: np.ndarray  # (entries,) how many values, from `lowest` up
    pair_start: np.ndarray  # (entries + 1,) slices of `pairs`
    pairs: np.ndarray  # (pairs, 2) entries of which the first is at most the second, listed under both


def lay_out(plan: Plan) -> Restrictions:
    lowest, highest, ordered = plan.responses[1:]
    by_entry = np.argsort(ordered.ravel(), kind="stable")
    pair_start = np.searchsorted(ordered.ravel()[by_entry], np.arange(len(lowest) + 1))
    return Restrictions(
        lowest, highest - lowest + 1, pair_start, np.ascontiguousarray(ordered[by_entry // 2])
    )


@inlined
def in_order(limits: Restrictions, first: int, last: int, table: np.ndarray, origin: int, state: int) -> bool:
    """Whether one state keeps the order at the entries `first` to `last`. Row 0 of `table` is entry `origin`."""
    for pair in range(limits.pair_start[first], limits.pair_start[last + 1]):
        if table[limits.pairs[pair, 0] - origin, state] > table[limits.pairs[pair, 1] - origin, state]:
            return False
    return True
