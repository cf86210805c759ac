"""The number of parameters of a component whose hidden causes are unrestricted.

It is that of the nested Markov model (Evans 2018, "Margins of discrete Bayesian networks"): a table for the
head of each intrinsic set, given its tail.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from admg2pymc.errors import SizeError
from admg2pymc.graph.masks import MaskGraph, bits

MAX_INTRINSIC_SETS = 40_000


def dimension(graph: MaskGraph, members: int, sizes: Sequence[int], regimes: Sequence[int] = (0,)) -> int:
    """`regimes` are the sets of variables that were set together. A table that several show counts once.

    Raises:
        SizeError: if the intrinsic sets are too many to list.
    """
    if members.bit_count() > 2 and _is_saturated(graph, members) and not any(t & members for t in regimes):
        rows = math.prod(sizes[v] for v in bits(graph.parents_of(members) & ~members))
        return rows * (math.prod(sizes[v] for v in bits(members)) - 1)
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
        if len(seen) > MAX_INTRINSIC_SETS:
            raise SizeError(
                f"the parameters of a component of {members.bit_count()} variables with unrestricted hidden causes "
                f"lie in more than {MAX_INTRINSIC_SETS:,} tables, which are too many to count"
            )
    return total


def _is_saturated(graph: MaskGraph, members: int) -> bool:
    """Whether one cause and the same outside parents act on all members."""
    outside = {graph.parents[v] & ~members for v in bits(members)}
    return len(outside) == 1 and any(cause & members == members for cause in graph.causes)
