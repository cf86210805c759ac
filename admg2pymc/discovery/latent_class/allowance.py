"""Limits the work on large additive families, which a real questionnaire has everywhere.

Their work is counted in the points of their regressions, and not timed, so that a seed always gives the same result.
"""

from __future__ import annotations

import math

from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits

# A trial takes up to a second for every 100,000 points.
_FREE_POINTS = 50_000
_POINTS_PER_VARIABLE = 60_000
_CELLS_PER_POINT = 25  # that can be shared among the states of several causes in the same time
_NEW_STATES = 4


class Allowance:
    def __init__(self, variables: int) -> None:
        self._left = variables * _POINTS_PER_VARIABLE
        self.is_spent = False

    def affords(self, bound: Bound, model: HiddenDag, nodes: int, with_new_cause: bool = False) -> bool:
        """Whether to try a change among some nodes, which is then paid for. A small one always is tried."""
        points = sum(_points(bound, model, node) for node in bits(nodes & (model.observed | model.hidden)))
        points *= _NEW_STATES if with_new_cause else 1
        if points <= _FREE_POINTS:
            return True
        self._left -= points
        self.is_spent = self._left < 0
        return not self.is_spent


def _points(bound: Bound, model: HiddenDag, node: int) -> int:
    if bound.additive_odds(model, node) <= 0:
        return 0
    family, cells = model.parents[node] | 1 << node, len(bound.cells.counts)
    entries = min(math.prod(map(bound.cells.size, bits(family & model.observed))), cells)
    joint = math.prod(model.causes[cause].states for cause in bits(family & model.hidden))
    return joint * (entries + cells // _CELLS_PER_POINT * (joint > bound.max_states))
