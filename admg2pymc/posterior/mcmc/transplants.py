"""Fits a chain's proposals to the graphs that it has seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from admg2pymc.graph.masks import connected, positions
from admg2pymc.posterior.mcmc.masks import Graph
from admg2pymc.posterior.mcmc.moves import Proposals
from admg2pymc.posterior.mcmc.walker import Walker

_UNJOINED = 0.1  # how often a pair that is never joined is proposed, against one that always is
_BLOCKS_PER_VARIABLE = 2
_GRAPHS_FOR_BLOCKS = 80
_PIECES_PER_BLOCK = 200
_FLATTENING = 0.6  # proposing in proportion to the posterior would be slow to leave an improbable piece
_LEAST_LOG_WEIGHT = -7.0  # so that a piece whose evidence was underestimated is still noticed


def stacked(graphs: Iterable[Graph]) -> Graph:
    return Graph(*map(np.concatenate, zip(*graphs, strict=True)))


def local_proposals(recent: Graph) -> Proposals:
    """Small steps only, mostly among variables that have been joined."""
    size = recent.parents.shape[1]
    near = (_skeletons(recent)[:, :, None] >> np.arange(size) & 1).mean(axis=0) + _UNJOINED
    np.fill_diagonal(near, 0)
    masks, chances = np.zeros(0, np.int64), np.zeros(0)
    partners = near / near.sum(axis=1, keepdims=True)
    return Proposals(partners, masks, masks, masks, chances, chances, recent.parents[:0], recent.causes[:0])


def with_transplants(proposals: Proposals, seen: Graph, walker: Walker) -> tuple[Proposals, Graph]:
    """Adds, for each block, the best pieces seen there. Also returns the graphs that have them."""
    components, keys, scores, _, _ = walker.survey(seen)
    distinct = np.sort(np.unique(keys.sum(axis=1), return_index=True)[1])
    components, keys, scores = components[distinct].T, keys[distinct].T, scores[distinct].T
    some = distinct[:: 1 + len(distinct) // _GRAPHS_FOR_BLOCKS]
    blocks, rows, piece_keys, chances = _blocks(Graph(seen.parents[some], seen.causes[some])), [], [], []
    for block in blocks:
        members = list(positions(block))
        closed = np.flatnonzero(np.bitwise_or.reduce(components[members]) == block)
        unique, first = np.unique(keys[members].sum(axis=0)[closed], return_index=True)
        score = scores[members].sum(axis=0)[closed[first]]
        best = np.sort(np.argsort(-score, kind="stable")[:_PIECES_PER_BLOCK])
        weights = np.exp(np.maximum(_FLATTENING * (score[best] - score.max()), _LEAST_LOG_WEIGHT))
        rows.append(distinct[closed[first[best]]])
        piece_keys.append(unique[best])
        chances.append(weights / weights.sum() / len(blocks))
    used, chance = np.concatenate(rows), np.concatenate(chances)
    starts = np.cumsum([0, *map(len, rows)])
    pieces = np.concatenate(piece_keys), chance, chance.cumsum(), seen.parents[used], seen.causes[used]
    kept = np.unique(used)
    fitted = Proposals(proposals.partners, np.array(blocks), starts, *pieces)
    return fitted, Graph(seen.parents[kept], seen.causes[kept])


def _skeletons(graphs: Graph) -> np.ndarray:
    """(graphs, variables): each variable with its parents, children and spouses."""
    variables = np.arange(graphs.parents.shape[1])
    around = graphs.parents | 1 << variables
    around |= ((graphs.parents[:, :, None] >> variables & 1) << variables[:, None]).sum(axis=1)
    for cause in graphs.causes.T[graphs.causes.any(axis=0), :, None]:
        around |= cause * (cause >> variables & 1)
    return around


def _blocks(graphs: Graph) -> list[int]:
    """Everything, and the commonest neighbourhoods, confounded components and connected sets."""
    times: Counter[int] = Counter()
    for around, causes in zip(_skeletons(graphs).tolist(), graphs.causes.tolist(), strict=True):
        groups = connected(tuple(causes[: causes.index(0)]))
        closed = [mask | sum(group & ~mask for group in groups if group & mask) for mask in around]
        times.update(sorted({*groups, *closed, *connected(tuple(around))}))
    size = graphs.parents.shape[1]
    common = [block for block, _ in times.most_common() if block.bit_count() > 1]
    return sorted({(1 << size) - 1, *common[: _BLOCKS_PER_VARIABLE * size]})
