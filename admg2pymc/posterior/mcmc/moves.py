"""Proposals over graphs. Each edits a copy, and returns its log Hastings ratio, or -inf to stay.

That ratio is q(G | G') / q(G' | G) (Hastings 1970). Redrawing or exchanging edges is symmetric, so theirs is 1.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.posterior.mcmc.masks import (
    Graph,
    GraphPrior,
    cause_log_odds,
    count_causes,
    has_cause,
    key_of,
    lowest,
    size_of,
    toggle_cause,
    uniform,
)
from admg2pymc.runtime.jit import inlined, step

_TRANSPLANTS = 0.15
_KEEP_CAUSES = 0.4
_CAUSE_ODDS = 0.35


class Proposals(NamedTuple):
    """A piece is the parents and causes of a block of variables that no cause reaches out of."""

    partners: np.ndarray  # (variables, variables): each row is the chance of choosing a second variable
    blocks: np.ndarray  # (blocks,)
    starts: np.ndarray  # (blocks + 1,): where each block's pieces begin
    keys: np.ndarray  # (pieces,), ascending within a block
    chances: np.ndarray  # (pieces,), adding up to 1
    totals: np.ndarray  # (pieces,): their running sum
    parents: np.ndarray  # (pieces, variables): a graph that has the piece
    causes: np.ndarray


@inlined
def propose(
    graph: Graph, prior: GraphPrior, proposals: Proposals, counter: np.ndarray, causes: bool
) -> float:
    """Unless `causes`, only the directed edges change."""
    if causes and len(proposals.blocks) and uniform(counter) < _TRANSPLANTS:
        return _transplant(graph, proposals, counter)
    partners, kind = proposals.partners, uniform(counter) * (1.0 if causes else 0.7)
    if kind > 0.86:
        return _grow_or_shrink(graph, prior, partners, counter)
    one = int(uniform(counter) * len(partners))
    other = _partner(partners, one, counter)
    if kind > 0.7:
        return _birth_or_death(graph.causes, partners, 1 << one | 1 << other, counter)
    if kind > 0.6:
        return _gain_or_lose_parent(graph.parents, partners, one, other, counter)
    if kind > 0.55:
        _exchange(graph.parents, one, other)
        return 0.0
    patch = 1 << one | 1 << other
    if kind > 0.2:
        patch |= 1 << _partner(partners, other, counter)
    _redraw_edges(graph.parents, prior, patch, counter)
    if causes and uniform(counter) > _KEEP_CAUSES:
        return _redraw_causes(graph.causes, prior, patch, counter)
    return 0.0


@step
def _partner(partners: np.ndarray, variable: int, counter: np.ndarray) -> int:
    left, partner = uniform(counter), 0
    for candidate in range(len(partners)):
        if left > 0 and candidate != variable:
            left -= partners[variable, candidate]
            partner = candidate
    return partner


@step
def _redraw_edges(parents: np.ndarray, prior: GraphPrior, patch: int, counter: np.ndarray) -> None:
    """Give each pair in the patch no edge or an edge either way, evenly among those that are allowed."""
    while patch:
        a = lowest(patch)
        others = patch = patch & patch - 1
        while others:
            b = lowest(others)
            others &= others - 1
            if not (prior.required_parents[a] >> b & 1 or prior.required_parents[b] >> a & 1):
                into_a, into_b = prior.allowed_parents[a] >> b & 1, prior.allowed_parents[b] >> a & 1
                choice = int(uniform(counter) * (into_a + into_b + 1))
                parents[a] = parents[a] & ~(1 << b) | (choice < into_a) << b
                parents[b] = parents[b] & ~(1 << a) | (into_a <= choice < into_a + into_b) << a


@step
def _redraw_causes(causes: np.ndarray, prior: GraphPrior, patch: int, counter: np.ndarray) -> float:
    """Draw each open cause inside the patch afresh. The ratio is _CAUSE_ODDS^(causes lost - causes gained)."""
    log_ratio, cause = 0.0, patch
    while cause:
        if cause & cause - 1:
            drawn = uniform(counter) < _CAUSE_ODDS / (1 + _CAUSE_ODDS)
            if drawn != has_cause(causes, cause) and math.isfinite(cause_log_odds(prior, cause)):
                if not toggle_cause(causes, cause):
                    return -np.inf
                log_ratio += -math.log(_CAUSE_ODDS) if drawn else math.log(_CAUSE_ODDS)
        cause = cause - 1 & patch
    return log_ratio


@inlined
def _exchange(parents: np.ndarray, one: int, other: int) -> None:
    """Let two variables trade their directed edges, which reorders even a dense graph."""
    both = 1 << one | 1 << other
    for child in range(len(parents)):
        if size_of(parents[child] & both) == 1:
            parents[child] ^= both
    parents[one], parents[other] = parents[other], parents[one]


@step
def _birth_or_death(causes: np.ndarray, partners: np.ndarray, pair: int, counter: np.ndarray) -> float:
    """Add the pair as a cause, or remove any cause of two: an idle one must be quick to go.

    A birth has the ratio 1 / (the chance of the pair x the causes after it), and a death its inverse.
    """
    count, birth = count_causes(causes), uniform(counter) < 0.5
    if not birth:
        pair = causes[int(uniform(counter) * count)]
    if size_of(pair) != 2 or birth == has_cause(causes, pair) or not toggle_cause(causes, pair):
        return -np.inf
    a, b = lowest(pair), lowest(pair & pair - 1)
    chance = (partners[a, b] + partners[b, a]) / len(partners)
    return -math.log(chance * (count + 1)) if birth else math.log(chance * count)


@step
def _gain_or_lose_parent(
    parents: np.ndarray, partners: np.ndarray, child: int, other: int, counter: np.ndarray
) -> float:
    """Add the other variable as a parent, or remove any parent.

    A gain has the ratio 1 / (the chance of that partner x the parents after it), and a loss its inverse.
    """
    count, gain = size_of(parents[child]), uniform(counter) < 0.5
    if not gain and count:
        other = _member(parents[child], counter)
    if gain == (parents[child] >> other & 1 == 1):
        return -np.inf
    parents[child] ^= 1 << other
    chance = partners[child, other]
    return -math.log(chance * (count + 1)) if gain else math.log(chance * count)


@step
def _grow_or_shrink(graph: Graph, prior: GraphPrior, partners: np.ndarray, counter: np.ndarray) -> float:
    """Add a member's partner to a cause, or remove any other member, and perhaps redraw their edge.

    Growth has the ratio 1 / (the chance of that partner x the members after it), and shrinking its inverse.
    """
    cause, grow = graph.causes[int(uniform(counter) * count_causes(graph.causes))], uniform(counter) < 0.5
    if not cause:
        return -np.inf
    anchor = _member(cause, counter)
    variable = _partner(partners, anchor, counter) if grow else _member(cause ^ 1 << anchor, counter)
    changed = cause ^ 1 << variable
    if grow != (changed > cause) or size_of(changed) < 2 or has_cause(graph.causes, changed):
        return -np.inf
    toggle_cause(graph.causes, cause)
    toggle_cause(graph.causes, changed)
    if uniform(counter) < 0.5:
        _redraw_edges(graph.parents, prior, 1 << anchor | 1 << variable, counter)
    log_chance = math.log(partners[anchor, variable] * size_of(cause | changed))
    return -log_chance if grow else log_chance


@inlined
def _member(variables: int, counter: np.ndarray) -> int:
    for _ in range(int(uniform(counter) * size_of(variables))):
        variables &= variables - 1
    return lowest(variables)


@step
def _transplant(graph: Graph, proposals: Proposals, counter: np.ndarray) -> float:
    """Replace a block's piece by another that has been seen, which crosses between modes in one step.

    It is an independence proposal (Tierney 1994): the ratio is the old piece's chance over the new one's.
    """
    new = _search(proposals.totals, 0, len(proposals.totals) - 1, uniform(counter))
    number = _search(proposals.starts, 0, len(proposals.blocks), new + 1) - 1
    block = proposals.blocks[number]
    key = key_of(graph, block, block != 0)
    old = _search(proposals.keys, proposals.starts[number], proposals.starts[number + 1] - 1, key)
    if proposals.keys[old] != key or old == new:
        return -np.inf
    for variable in range(len(graph.parents)):
        if block >> variable & 1:
            graph.parents[variable] = proposals.parents[new, variable]
    for piece in (old, new):
        for place in range(len(graph.causes)):
            cause = proposals.causes[piece, place]
            if cause & block and not toggle_cause(graph.causes, cause):
                return -np.inf
    return math.log(proposals.chances[old] / proposals.chances[new])


@inlined
def _search(ascending: np.ndarray, low: int, high: int, value: float) -> int:
    """The first place from `low` with at least the value, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low
