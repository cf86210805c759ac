"""The unnormalized posterior of a graph: its prior, and the evidences of its c-components as far as known."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from admg2pymc.graph.masks import (
    MaskGraph,
    Part,
    positions,
)
from admg2pymc.knowledge.rules import Rules
from admg2pymc.knowledge.statements import Constraints
from admg2pymc.posterior.estimates import Estimate
from admg2pymc.posterior.evidences import Estimator, fitting_work
from admg2pymc.posterior.mcmc.masks import GraphPrior
from admg2pymc.posterior.prior.causes import CausePrior
from admg2pymc.posterior.prior.edges import edge_log_weights
from admg2pymc.runtime.tasks import run_tasks

LEAST_INFLATION = 3.0
_POOR_MODE = 0.004  # nats a row by which Laplace's method may fall short, where EM stops at a poor mode


def confounded_parts(graphs: Iterable[MaskGraph]) -> list[Part]:
    return list(dict.fromkeys(part for graph in graphs for part in graph.parts() if part.causes))


class GraphTarget:
    """The prior, times the evidence if there is an estimator."""

    def __init__(self, constraints: Constraints, estimator: Estimator | None) -> None:
        self.nodes = constraints.nodes
        self.rules = Rules.of(constraints)
        self.causes = CausePrior(constraints)
        self.estimator = estimator
        self.estimates: dict[Part, Estimate] = {}
        self.inflation = LEAST_INFLATION  # see `Term.variance`
        self._edge_weights: list[list[float]] = edge_log_weights(constraints).T.tolist()

    @property
    def start(self) -> MaskGraph:
        """The graph of what is required, and no more."""
        return MaskGraph(self.rules.required, self.rules.required_pairs)

    @property
    def settled(self) -> list[Part]:
        return [part for part, estimate in self.estimates.items() if estimate.settled]

    def is_settled(self, part: Part) -> bool:
        return part in self.estimates and self.estimates[part].settled

    def optimistic(self, estimate: Estimate) -> float:
        """What a search judges an evidence by, to spare the annealing of a poor one. A sample never does."""
        assert self.estimator is not None
        return estimate.most + _POOR_MODE * self.estimator.table.n

    def snapshot(self) -> GraphTarget:
        """With the estimates so far, which later work on this one leaves alone."""
        other = copy(self)
        other.estimates = self.estimates.copy()
        return other

    def reseeded(self, seed: int) -> GraphTarget:
        """The same posterior, with every evidence still to be estimated from other random numbers."""
        other = copy(self)
        other.estimates, other.estimator = {}, self.estimator and replace(self.estimator, seed=seed)
        return other

    def prior_arrays(self) -> GraphPrior:
        parents = np.array(self.rules.allowed), np.array(self.rules.required)
        return GraphPrior(*parents, np.array(self._edge_weights), *self.causes.as_arrays())

    def edges_log_prior(self, parents: tuple[int, ...]) -> float:
        rows = zip(self._edge_weights, parents, strict=True)
        return sum(weights[parent] for weights, mask in rows for parent in positions(mask))

    def log_posterior(self, graph: MaskGraph, confounded: Callable[[Part], float]) -> float:
        """With the given log evidences of confounded components."""
        prior = self.edges_log_prior(graph.parents) + self.causes.log_weight(graph.causes)
        return prior + math.fsum(confounded(p) if p.causes else self.log_evidence(p) for p in graph.parts())

    def log_evidence(self, part: Part) -> float:
        """Of an unconfounded variable, or of a component that has an estimate."""
        if part.causes:
            return self.estimates[part].log_evidence
        assert self.estimator is not None
        return self.estimator.family(part.members.bit_length() - 1, *part.parents)

    def estimate(self, part: Part, settled: bool) -> Estimate:
        """A confounded component's estimate, computed as far as is asked unless it has been."""
        estimate = _advanced(self.estimator, part, self.estimates.get(part), settled)
        self.adopt(part, estimate)
        return estimate

    def estimate_all(
        self,
        parts: list[Part],
        settled: bool,
        executor: Executor | None,
        activity: str,
        budget: float = math.inf,
    ) -> float:
        """The same for many, in their order, until the budget is spent. Returns the work."""
        known = {part: self.estimates.get(part) for part in parts}
        wanted = [part for part, old in known.items() if old is None or (settled and not old.settled)]
        tasks = (partial(_advanced, self.estimator, part, known[part], settled) for part in wanted)
        work = 0.0
        for part, estimate in zip(wanted, run_tasks(tasks, executor, activity, len(wanted)), strict=True):
            self.adopt(part, estimate)
            work += fitting_work(estimate)
            if work >= budget:
                break
        return work

    def adopt(self, part: Part, estimate: Estimate) -> None:
        """Keep an estimate from any chain. Those of one component differ only in being settled or not."""
        if not self.estimates.setdefault(part, estimate).settled and estimate.settled:
            self.estimates[part] = estimate


def _advanced(estimator: Estimator | None, part: Part, known: Estimate | None, settled: bool) -> Estimate:
    assert estimator is not None
    estimate = known or estimator.approximate(part)
    return estimator.settle(part, estimate) if settled and not estimate.settled else estimate
