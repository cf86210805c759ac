"""One Markov chain over graphs. It searches alone, and then learns its proposals from what its replicate has seen."""

from __future__ import annotations

from collections.abc import Callable
from time import time
from typing import Any

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.estimates import Estimate
from admg2pymc.posterior.mcmc.importance import Draw
from admg2pymc.posterior.mcmc.masks import Graph
from admg2pymc.posterior.mcmc.modes import NEGLIGIBLE_JUMP, overlays
from admg2pymc.posterior.mcmc.screening import Nominees, Pace
from admg2pymc.posterior.mcmc.transplants import local_proposals, stacked, with_transplants
from admg2pymc.posterior.mcmc.walker import Catalogue, Walker, graph_of, votes_of
from admg2pymc.posterior.target import GraphTarget
from admg2pymc.runtime.clock import OutOfTime, tick, watching

_COOLING_STAGES = 20
_HOT_N = 10  # cooling starts as if there were this many observations
_SEEN_PER_WALK = 60
_RECENT = 300
# A sample tries improbable moves more often than their guess advises, or it would stick where that is too low.
# The second power of each pair is for a new atom, whose guess is the least to be believed.
_SEARCH_GREED, _SAMPLING_GREED = (2.0, 2.0), (0.8, 0.3)
_NOMINEE_SLOTS = 1 << 15


class GraphChain:
    def __init__(self, target: GraphTarget, seed: int) -> None:
        prior, size = target.prior_arrays(), len(target.nodes)
        # The prior expects fewer causes than a quarter of the variables, besides the pairs that it favours.
        self._walker = Walker(prior, size + 12 + int((prior.pair_odds > -1).sum()) // 2, seed)
        self._required = target.causes.required
        self.place(target.start)
        self._seen = [self._here()]
        self._local = self._proposals = self._anywhere = local_proposals(self._here())

    def act(
        self,
        target: GraphTarget,
        catalogue: Catalogue,
        action: Callable[[GraphChain], Any],
        activity: str,
        deadline: float,
    ) -> tuple[GraphChain, Any, dict[Part, Estimate], dict[int, float]]:
        """Act, perhaps on a worker. Returns the chain, the result or `OutOfTime`, new estimates and the inflows."""
        self._target = target
        self._found: dict[Part, Estimate] = {}
        self._walker.open(target.estimator.families if target.estimator else None, catalogue, activity)
        try:
            with watching(max(deadline - time(), 1e-9), progressbar=False):
                tick()
                result = action(self)
        except OutOfTime as stop:
            result = stop
        del self._target
        return self, result, self._found, self._walker.inflows()

    def restart(self, steps: int, causes: bool) -> None:
        """Cool a new graph from the prior to the posterior, using only the components met so far."""
        self.place(self._target.start)
        n = self._target.estimator.table.n if self._target.estimator else 1
        for beta in np.geomspace(min(1, _HOT_N / n), 1, _COOLING_STAGES).tolist():
            pace = Pace(beta, causes, 0.0)
            self._walker.run(self._anywhere, pace, 1, steps // _COOLING_STAGES + 1, self._oracle, True)
        self._local = local_proposals(self._here())
        self.wander(steps // _COOLING_STAGES, 1.0, 0.0)

    def wander(self, steps: int, beta: float, trial_rate: float) -> None:
        """Take small steps with the evidence raised to `beta`, remembering some of the graphs."""
        pace, thin = Pace(beta, True, trial_rate, *_SEARCH_GREED), steps // _SEEN_PER_WALK + 1
        self._seen.append(self._walker.run(self._local, pace, _SEEN_PER_WALK, thin, self._oracle, True))

    def kick(self, variable: int, steps: int, trial_rate: float) -> None:
        """Try a cause in place of the edges around a variable."""
        self.leap(list(overlays(self.state, variable, self._target.rules)), steps, trial_rate)

    def leap(self, graphs: list[MaskGraph], steps: int, trial_rate: float) -> None:
        """Explore the best of some graphs, unless it is negligible."""
        height = self._height(self.state)
        hopeful = [g for g in graphs if self._height(g, settled=False) > height + NEGLIGIBLE_JUMP]
        tried = [(self._height(graph), graph) for graph in hopeful]
        if tried and max(tried)[0] > height + NEGLIGIBLE_JUMP:
            self.explore(max(tried)[1], steps, trial_rate)

    def explore(self, graph: MaskGraph, steps: int, trial_rate: float) -> None:
        """Wander from a graph however poor it is, and stay if that ends higher."""
        start = self.state
        self.place(graph)
        self.wander(steps, 1.0, trial_rate)
        if self._height(self.state) < self._height(start):
            self.place(start)

    def adapt(self, seen_by_all: Graph) -> None:
        """Fit the proposals to what the chains have seen, and fix them."""
        self._local = local_proposals(Graph(*(rows[-_RECENT:] for rows in stacked(self.seen))))
        self._proposals, kept = with_transplants(self._local, seen_by_all, self._walker)
        self._seen = [kept]

    @property
    def seen(self) -> list[Graph]:
        return [*self._seen, self._here()]

    def sample(self, draws: int, thin: int, trial_rate: float, learning: bool) -> list[Draw]:
        """Draws under fixed proposals. At a rate of 0 they need no further evidence."""
        pace = Pace(1.0, True, trial_rate, *_SAMPLING_GREED, trusting=trial_rate > 0)
        return self._draw(pace, draws, thin, learning, None)

    def scout(self, draws: int, thin: int) -> tuple[list[Draw], dict[Part, float]]:
        """Draws among the components met so far and those that add up, and the votes for others a step beyond."""
        pace = Pace(1.0, True, 0.0, *_SAMPLING_GREED, trusting=True)
        nominees = Nominees.of(self._walker.graph, _NOMINEE_SLOTS)
        return self._draw(pace, draws, thin, True, nominees), votes_of(nominees)

    def _draw(
        self, pace: Pace, draws: int, thin: int, learning: bool, nominees: Nominees | None
    ) -> list[Draw]:
        self._seen.append(
            self._walker.run(self._proposals, pace, draws, thin, self._oracle, learning, nominees)
        )
        return self._walker.draws(self._seen[-1], pace.trusting)

    def _oracle(self, graph: Graph, members: int) -> float:
        parts = graph_of(graph.parents.tolist(), graph.causes.tolist()).parts()
        return self._log_evidence(next(part for part in parts if part.members == members), settled=True)

    def _log_evidence(self, part: Part, settled: bool) -> float:
        """Or, unless `settled`, the most that it is likely to be, whatever other chains have computed meanwhile."""
        tick()
        estimate = self._target.estimate(part, settled)
        if settled or part not in self._found:
            self._found[part] = estimate
        return estimate.log_evidence if settled else self._target.optimistic(estimate)

    def _height(self, state: MaskGraph, settled: bool = True) -> float:
        """The log posterior, or the most that it is likely to be."""
        return self._target.log_posterior(state, lambda part: self._log_evidence(part, settled))

    def place(self, state: MaskGraph) -> None:
        self._walker.place(state.parents, list({*state.causes, *self._required}))

    def _here(self) -> Graph:
        return Graph(*(row[None].copy() for row in self._walker.graph))

    @property
    def state(self) -> MaskGraph:
        return graph_of(*(row.tolist() for row in self._walker.graph))
