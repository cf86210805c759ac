"""The number of parameters of a component whose hidden causes are unrestricted.

It is that of the nested Markov model (Evans 2018, "Margins of discrete Bayesian networks"): a table for the
head of each intrinsic set, given its tail.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from admg2pymc.graph.masks import MaskGraph, bits


def dimension(graph: MaskGraph, members: int, sizes: Sequence[int], regimes: Sequence[int] = (0,)) -> int:
    """`regimes` are the sets of variables that were set together. A table that several show counts once."""
    seen = {part for targets in regimes for part in graph.districts(members & ~targets)}
    total, waiting = 0, list(seen)
    while waiting:
        intrinsic = waiting.pop()
        tail = graph.parents_of(intrinsic)
        head = intrinsic & ~tail
        total += math.prod(sizes[v] - 1 for v in bits(head)) * math.prod(sizes[v] for v in bits(tail))
        smaller = {part for v in bits(head) for part in graph.districts(intrinsic ^ 1 << v)} - seen
        seen |= smaller
        waiting += smaller
    return total
