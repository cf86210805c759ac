"""The graphs that an effect is asked of: one, a search's alternatives, or a posterior's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.expansion import components_read
from admg2pymc.compiler.language import Query
from admg2pymc.data.table import CountTable
from admg2pymc.discovery.result import Discovery
from admg2pymc.graph.admg import ADMG
from admg2pymc.posterior.result import GraphPosterior
from admg2pymc.runtime.clock import overtime, tick

Source = ADMG | Discovery | GraphPosterior

MOST_MECHANISMS = 30  # distinct sets of components that a posterior's mixture is made of
_MOST_GRAPHS = 1000
_COVERED = 0.99


class Candidate(NamedTuple):
    graph: ADMG
    probability: (
        float  # of the graphs that agree with it in all that the query reads; NaN without a posterior
    )
    weight: float  # its share of the draws


def variables_of(source: Source) -> tuple[str, ...]:
    return source.graph.nodes if isinstance(source, Discovery) else source.nodes


def candidates(source: Source, query: Query, table: CountTable) -> list[Candidate]:
    """The leading graph comes first."""
    if isinstance(source, GraphPosterior):
        return _of_posterior(source, query, table)
    graphs = [source] if isinstance(source, ADMG) else dict.fromkeys([source.graph, *source.alternatives])
    return [Candidate(graph, np.nan, float(not place)) for place, graph in enumerate(graphs)]


def _of_posterior(posterior: GraphPosterior, query: Query, table: CountTable) -> list[Candidate]:
    sample, groups = posterior._sample, dict[object, list[tuple[ADMG, float]]]()
    for index, share in zip(*_thinned(sample.probabilities, _MOST_GRAPHS, 1.0), strict=True):
        with overtime():
            tick("grouping the graphs")
        graph = sample.graph(index).named(posterior.nodes)
        groups.setdefault(components_read(query, graph, table), []).append((graph, share))
    leaders = [group[0][0] for group in groups.values()]
    probability = np.array([sum(share for _, share in group) for group in groups.values()])
    kept, weights = _thinned(probability, MOST_MECHANISMS, _COVERED)
    return [
        Candidate(leaders[k], float(probability[k]), float(w)) for k, w in zip(kept, weights, strict=True)
    ]


def _thinned(probability: np.ndarray, most: int, covered: float) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest, if few of them hold enough, and else a systematic sample. Their weights add up to 1."""
    order = np.argsort(-probability, kind="stable")
    held = np.cumsum(probability[order]) / probability.sum()
    if (needed := np.searchsorted(held, covered - 1e-9) + 1) <= most:
        return order[:needed], probability[order[:needed]] / probability[order[:needed]].sum()
    places, times = np.unique(np.searchsorted(held, (np.arange(most) + 0.5) / most), return_counts=True)
    return order[places], times / most
