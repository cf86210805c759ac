"""Weighted graphs as arrays, and the probabilities and errors that follow from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.estimates import Estimate
from admg2pymc.runtime.diagnostics import batch_error, indicator_rhat

_BATCHES_PER_CHAIN = 6


@dataclass(frozen=True, eq=False)
class GraphSample:
    """Distinct graphs with their probabilities. Sets of variables are bit masks over the sorted names."""

    parents: np.ndarray  # (graphs, variables)
    causes: np.ndarray  # (graphs, most causes), padded with 0
    probabilities: np.ndarray  # (graphs,)
    trace: np.ndarray | None  # (chains, draws): the graph at each draw; None after enumeration
    components: np.ndarray  # (graphs, most components): the confounded ones, numbered; padded with -1
    evidence_errors: np.ndarray  # (components,): standard errors of their log evidences
    laplace_shares: np.ndarray  # (components,): how much of each evidence rests on Laplace's method
    replicates: int = 1  # runs of consecutive chains that have their own evidences and proposals

    def graph(self, index: int) -> MaskGraph:
        causes = tuple(cause for cause in self.causes[index].tolist() if cause)
        return MaskGraph(tuple(self.parents[index].tolist()), causes)

    def directed(self) -> np.ndarray:
        """(graphs, parent, child)"""
        return _unpack(self.parents)

    def confounded(self) -> np.ndarray:
        """(graphs, variable, variable)"""
        variables = np.arange(self.parents.shape[1])
        spouses = np.zeros_like(self.parents)
        for cause in self.causes.T[:, :, None]:
            spouses |= cause * (cause >> variables & 1)
        return _unpack(spouses & ~(1 << variables))

    def ancestral(self) -> np.ndarray:
        """(graphs, ancestor, descendant)"""
        ancestors = self.parents.copy()
        for middle in range(ancestors.shape[1]):
            ancestors |= ancestors[:, [middle]] * (ancestors >> middle & 1)
        return _unpack(ancestors)

    def edges(self) -> np.ndarray:
        """(graphs, edges): each ordered pair as a directed edge, and then each pair as a confounded one."""
        distinct = ~np.eye(self.parents.shape[1], dtype=bool)
        return np.hstack([self.directed()[:, distinct], self.confounded()[:, np.triu(distinct)]])

    def estimate(self, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability and standard error of each column of a boolean array of (graphs, events)."""
        error = np.hypot(self.chain_error(events), self.evidence_error(events))
        # Half the gap is the standard error of the mean of two, and holds whatever else sets them apart.
        error = np.maximum(error, self.replicate_gap(events) / 2)
        return self._probability(events), np.minimum(error, 0.5)

    def replicate_gap(self, events: np.ndarray) -> np.ndarray:
        """How far apart the replicates put each event's probability."""
        if self.trace is None:
            return np.zeros(events.shape[1])
        traces = np.array_split(self.trace, self.replicates)
        return np.ptp(
            [np.bincount(t.ravel(), minlength=len(events)) @ events / t.size for t in traces], axis=0
        )

    def chain_error(self, events: np.ndarray) -> np.ndarray:
        """By batch means, or from the spread between chains where that is larger."""
        if self.trace is None:
            return np.zeros(events.shape[1])
        return batch_error(_batch_means(events, self.trace))

    def evidence_error(self, events: np.ndarray) -> np.ndarray:
        return np.sqrt(self.evidence_errors**2 @ self.influence(events) ** 2)

    def influence(self, events: np.ndarray) -> np.ndarray:
        """(components, events): a probability's derivative in a log evidence, which is their covariance."""
        graphs, slots = np.nonzero(self.components >= 0)
        holds = csr_array(
            (self.probabilities[graphs], (self.components[graphs, slots], graphs)),
            shape=(len(self.evidence_errors), len(events)),
        )
        influence = holds @ events - np.outer(holds.sum(axis=1), self._probability(events))
        return influence * ~events.all(axis=0)

    def rhat(self, events: np.ndarray) -> np.ndarray:
        """Split R-hat of each event's indicator, and 1 for one that never changes."""
        if self.trace is None:
            return np.ones(events.shape[1])
        return indicator_rhat(_batch_means(events, self.trace))

    def distance_to(self, reweighted: GraphSample) -> float:
        """The most that other probabilities of the same graphs move an edge."""
        return float(abs((reweighted.probabilities - self.probabilities) @ self.edges()).max(initial=0))

    def resampled(self, draws: int) -> GraphSample:
        """With each chain's draws repeated or dropped, in their order, to follow probabilities that have changed."""
        assert self.trace is not None
        visits = np.bincount(self.trace.ravel(), minlength=len(self.probabilities))
        weights = self.probabilities / np.maximum(visits, 1)
        trace = np.take_along_axis(self.trace, systematic(weights[self.trace], draws), axis=1)
        return replace(
            self, trace=trace, probabilities=np.bincount(trace.ravel(), minlength=len(weights)) / trace.size
        )

    def component_masses(self) -> np.ndarray:
        """(components,): the probability of the graphs that have each."""
        weights = np.repeat(self.probabilities, self.components.shape[1])
        return np.bincount(self.components.ravel() + 1, weights, minlength=len(self.evidence_errors) + 1)[1:]

    def mass_of(self, parts: Sequence[Part], chosen: Container[Part]) -> float:
        """The sum of the chosen components' masses. `parts` are those that the sample numbers."""
        return float(self.component_masses()[[part in chosen for part in parts]].sum())

    def laplace_mass(self) -> float:
        """The probability of the graphs, with their states, whose evidence rests on Laplace's method."""
        exact = np.append(1 - self.laplace_shares, 1)[self.components].prod(axis=1)
        return float(self.probabilities @ (1 - exact))

    def _probability(self, events: np.ndarray) -> np.ndarray:
        return np.where(events.all(axis=0), 1.0, np.minimum(self.probabilities @ events, 1))


class Attempt(NamedTuple):
    sample: GraphSample
    faults: list[str]  # why it has not converged
    stop: BaseException | None = None  # the clock's or the keyboard's


def collect(
    graphs: Sequence[MaskGraph],
    probabilities: np.ndarray,
    trace: np.ndarray | None,
    estimates: Mapping[Part, Estimate],
    inflation: float,
) -> tuple[GraphSample, list[Part]]:
    """The sample, and the components that it numbers: those that have estimates."""
    components, parts = _numbered(graphs, estimates)
    errors = np.array([estimates[part].error(inflation) for part in parts])
    shares = np.array([estimates[part].laplace_share for part in parts])
    return GraphSample(*_rows(graphs), probabilities, trace, components, errors, shares), parts


def pooled(replicates: Sequence[tuple[GraphSample, list[Part]]]) -> GraphSample:
    """The chains of all replicates, each of which comes with the components that it numbers.

    A component's evidence counts as the mean of their independent estimates, weighted by its draws in each.
    """
    numbers: dict[MaskGraph, int] = {}
    traces = []
    sums: defaultdict[Part, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for sample, parts in replicates:
        assert sample.trace is not None
        drawn, places = np.unique(sample.trace, return_inverse=True)
        renumbered = np.array([numbers.setdefault(sample.graph(k), len(numbers)) for k in drawn.tolist()])
        traces.append(renumbered[places].reshape(sample.trace.shape))
        draws = sample.component_masses() * sample.trace.size
        for k in np.flatnonzero(draws).tolist():
            sums[parts[k]] += (
                draws[k],
                (draws[k] * sample.evidence_errors[k]) ** 2,
                draws[k] * sample.laplace_shares[k],
            )
    graphs, trace = list(numbers), np.vstack(traces)
    components, parts = _numbered(graphs, sums)
    draws, variances, shares = np.reshape([sums[part] for part in parts], (-1, 3)).T
    evidences = components, np.sqrt(variances) / draws, shares / draws
    return GraphSample(
        *_rows(graphs), np.bincount(trace.ravel()) / trace.size, trace, *evidences, len(traces)
    )


def _rows(graphs: Sequence[MaskGraph]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([graph.parents for graph in graphs], np.int64), _padded([g.causes for g in graphs], 0)


def _numbered(graphs: Sequence[MaskGraph], known: Collection[Part]) -> tuple[np.ndarray, list[Part]]:
    numbers: dict[Part, int] = {}
    components = [
        [numbers.setdefault(part, len(numbers)) for part in graph.parts() if part in known] if known else []
        for graph in graphs
    ]
    return _padded(components, -1), list(numbers)


def systematic(weights: np.ndarray, draws: int) -> np.ndarray:
    """For each row, so many of its places in their order, each about as often as its weight says."""
    points = (np.arange(draws) + 0.5) / draws
    return np.array([totals.searchsorted(points * totals[-1]) for totals in weights.cumsum(axis=1)])


def _padded(rows: Sequence[Sequence[int]], padding: int) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([[*row, *[padding] * (width - len(row))] for row in rows], np.int64)


def _unpack(masks: np.ndarray) -> np.ndarray:
    return np.stack([masks >> place & 1 > 0 for place in range(masks.shape[1])], axis=1)


def _batch_means(events: np.ndarray, trace: np.ndarray) -> np.ndarray:
    return np.array(
        [
            [events[batch].mean(axis=0) for batch in np.array_split(chain, _BATCHES_PER_CHAIN)]
            for chain in trace
        ]
    )
