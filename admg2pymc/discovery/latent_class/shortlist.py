"""Spares a large family the regressions on further parents that their partial correlations show to be useless.

A table with more entries than half the observations hardly ever pays, so there a parent can enter only by a slope. What
a slope would gain is about what it would in a linear regression. That only decides what is priced, and never a price.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.pricing import Columns, grade
from admg2pymc.runtime.jit import inlined, step

_SHORTLIST = 2
_NO_VARIANCE = 1e-9


class Moments(NamedTuple):
    """Of the nodes' predictors. The causes are numbered after the columns."""

    columns: Columns
    counts: np.ndarray  # (cells,)
    total: float
    posteriors: np.ndarray  # (cells, the states of each cause in turn)
    first_states: np.ndarray  # of each cause, then the number of them all
    covariances: np.ndarray  # (nodes, nodes): NaN until asked for
    residuals: np.ndarray  # room for the loadings of a pool and its child on each parent in turn

    @classmethod
    def of(
        cls, columns: Columns, counts: np.ndarray, posteriors: np.ndarray, first_states: np.ndarray, pool: int
    ) -> Moments:
        nodes = len(columns.sizes) + len(first_states) - 1
        arrays = np.full((nodes, nodes), np.nan), np.empty((pool + 1, pool + 1))
        return cls(columns, counts, float(counts.sum()), posteriors, first_states, *arrays)


@step
def shortlist(moments: Moments, nodes: np.ndarray, charges: np.ndarray, family: int, further: int) -> int:
    """The further parents that are worth pricing. Both masks are over `nodes`, of which the last is the child."""
    child, entries, doubted = len(nodes) - 1, 1.0, 0
    for place in range(len(nodes)):
        entries *= _levels(moments, nodes[place]) if family >> place & 1 or place == child else 1
    for place in range(child if _has_order(moments, nodes[child]) else 0):
        is_large = 2 * entries * _levels(moments, nodes[place]) > moments.total
        doubted |= (is_large and _has_order(moments, nodes[place])) << place & further
    if not doubted:
        return further
    given = _partial_out(moments, nodes, family, family | doubted | 1 << child)
    kept = further & ~doubted
    for _ in range(_SHORTLIST):
        most, best = 0.0, 0
        for place in range(child):
            if (doubted & ~kept) >> place & 1:
                net = _gain(moments, nodes, place, given) - charges[place]
                most, best = (net, 1 << place) if net > most else (most, best)
        kept |= best
    return kept


@step
def _partial_out(moments: Moments, nodes: np.ndarray, family: int, wanted: int) -> int:
    """Cholesky's method on the parents that have an order and add something. Returns how many those are."""
    given = 0
    for parent in range(len(nodes) - 1):
        if family >> parent & 1 and _has_order(moments, nodes[parent]):
            variance = _partial_covariance(moments, nodes, parent, parent, given)
            if variance > _NO_VARIANCE:
                for place in range(len(nodes)):
                    if wanted >> place & 1 and _has_order(moments, nodes[place]):
                        covariance = _partial_covariance(moments, nodes, place, parent, given)
                        moments.residuals[place, given] = covariance / math.sqrt(variance)
                given += 1
    return given


@step
def _gain(moments: Moments, nodes: np.ndarray, place: int, given: int) -> float:
    """Half the score statistic."""
    child = len(nodes) - 1
    own, childs = (
        _partial_covariance(moments, nodes, place, place, given),
        _partial_covariance(moments, nodes, child, child, given),
    )
    shared = _partial_covariance(moments, nodes, place, child, given)
    return moments.total * shared**2 / (max(own, _NO_VARIANCE) * max(childs, _NO_VARIANCE)) / 2


@step
def _partial_covariance(moments: Moments, nodes: np.ndarray, one: int, other: int, given: int) -> float:
    first, second = nodes[one], nodes[other]
    if np.isnan(moments.covariances[first, second]):
        moments.covariances[first, second] = moments.covariances[second, first] = _covariance(
            moments, first, second
        )
    covariance = moments.covariances[first, second]
    for parent in range(given):
        covariance -= moments.residuals[one, parent] * moments.residuals[other, parent]
    return covariance


@step
def _covariance(moments: Moments, one: int, other: int) -> float:
    """Under the causes' posteriors, which are independent given a cell."""
    ones, others, products = 0.0, 0.0, 0.0
    for cell in range(len(moments.counts)):
        (first, square), (second, _) = _expected(moments, one, cell), _expected(moments, other, cell)
        ones += moments.counts[cell] * first
        others += moments.counts[cell] * second
        products += moments.counts[cell] * (square if one == other else first * second)
    return (products - ones * others / moments.total) / moments.total


@inlined
def _expected(moments: Moments, node: int, cell: int) -> tuple[float, float]:
    """A node's predictor, and its square."""
    columns, cause = moments.columns, node - len(moments.columns.sizes)
    if cause < 0:
        value = columns.predictors[columns.shapes[node, 0] + columns.codes[node, cell]]
        return value, value * value
    mean, square, states = 0.0, 0.0, _levels(moments, node)
    for state in range(states):
        share = moments.posteriors[cell, moments.first_states[cause] + state] * grade(state, states)
        mean, square = mean + share, square + share * grade(state, states)
    return mean, square


@inlined
def _levels(moments: Moments, node: int) -> int:
    cause = node - len(moments.columns.sizes)
    return (
        moments.columns.sizes[node]
        if cause < 0
        else moments.first_states[cause + 1] - moments.first_states[cause]
    )


@inlined
def _has_order(moments: Moments, node: int) -> bool:
    return node >= len(moments.columns.sizes) or moments.columns.shapes[node, 1] == 1
