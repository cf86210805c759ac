"""Chains that share their evidences and proposals with each other, and with no other replicate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from time import time
from typing import Any, NamedTuple

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.evidences import SECOND, is_quickly_annealed
from admg2pymc.posterior.mcmc.chain import GraphChain
from admg2pymc.posterior.mcmc.importance import Draw
from admg2pymc.posterior.mcmc.pacing import Allowance, Pacer
from admg2pymc.posterior.mcmc.transplants import stacked
from admg2pymc.posterior.mcmc.walker import Catalogue, key_of, keys_of
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.sample import GraphSample, collect
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from admg2pymc.runtime.clock import OutOfTime, overtime, seconds_left
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import run_tasks

FEW_VARIABLES = 4  # below this every component can be fitted; up to it, precise evidences are cheap
_COSTLY_STEPS = 0.4  # per draw and variable: steps that may need a new evidence
_EVERYTHING = 1e6  # a trial_rate at which every move is tried
_STEPS_TO_UNDO = 50  # per variable: about how long a chain takes to propose one particular move
_MOST_THINNING = 8
_NEW_EVIDENCES, _TRIALS = 200, 3 * SECOND  # at an effort of 1 a sample may try so many, or more of less work
_BUDGET, _SMALL_SIZE = 3 * SECOND, 11  # beyond this many variables the budget grows with the pairs
_IMPOSSIBLE = -1e18  # a log evidence that can still be subtracted from itself


class Drawn(NamedTuple):
    sample: GraphSample
    parts: list[Part]  # that it numbers
    rare: dict[Part, float]  # rough probabilities of the components too rare to be in it


class Replicate:
    """Advances its chains by short tasks, and keeps the evidences that they compute."""

    def __init__(
        self, target: GraphTarget, options: Options, chains: int, seed: int, executor: Executor | None
    ) -> None:
        self.target, self.options, self.seed, self.executor = target, options, seed, executor
        self.rng = stream(seed, "graph chains")
        self.chains = [GraphChain(target, each) for each in self.rng.integers(2**62, size=chains).tolist()]
        size = len(target.nodes)
        self._first_thin = 40 if size < FEW_VARIABLES else max(100, size**2)
        self.trial_rate = (
            _EVERYTHING if size < FEW_VARIABLES else _COSTLY_STEPS * max(size, 8) / self._first_thin
        )
        self.stay = _STEPS_TO_UNDO * size  # a component's probability is about its inflow times this
        self.pacer = Pacer(target)
        self.cached: set[Part] | None = None  # whose moves skip the first stage; None is all that are settled
        self.footholds: list[MaskGraph] = []  # the chains' last graphs that need no new evidence
        self._inflows: Counter[int] = Counter()
        self.start_round("Stopping", 1)

    def start_round(self, name: str, effort: int) -> None:
        """The steps, the trials and the precision of the evidences all grow with the effort."""
        self._name = self.activity = name
        self.effort, self.cached = effort, None
        self.thin = self._first_thin * min(effort, _MOST_THINNING)  # steps between draws
        self.allowance = Allowance(self.options.draws * self.thin, _NEW_EVIDENCES * effort, _TRIALS * effort)
        self.budget = _BUDGET * effort * max(1, len(self.target.nodes) / _SMALL_SIZE) ** 2  # for each stage
        self.refiner = Refiner(self.target, self.options.target_mcse, self.executor, effort)

    def doing(self, stage: str) -> str:
        return f"{self._name}: {stage}"

    @property
    def states(self) -> list[MaskGraph]:
        return list(dict.fromkeys(chain.state for chain in self.chains))

    def begin(self, stage: str, frozen: bool) -> None:
        """Fix the proposals, and if `frozen` the guesses and the set of cached components too."""
        self.activity, self.cached = self.doing(stage), None
        self.each(GraphChain.adapt, stacked(graphs for chain in self.chains for graphs in chain.seen))
        self._inflows.clear()
        if frozen:
            self.cached = set(self.target.settled)

    def draw(self, draws: int, pace: float) -> list[list[Draw]]:
        found = self.each(GraphChain.sample, draws, self.thin, self.trial_rate * pace, self.cached is None)
        self.pacer.record(draws * self.thin, pace)
        return found

    def collected(self, chains: Sequence[list[Draw]]) -> Drawn:
        numbers: dict[MaskGraph, int] = {}
        trace = np.array(
            [[numbers.setdefault(draw.graph, len(numbers)) for draw in chain] for chain in chains]
        )
        # A component that was guessed owes nothing to an estimate that it may have.
        known = {part: self.target.estimates[part] for part in self.target.settled}
        for guess in (guess for chain in chains for draw in chain for guess in draw.guessed):
            known.pop(guess.part, None)
        probabilities = np.bincount(trace.ravel()) / trace.size
        sample, parts = collect(list(numbers), probabilities, trace, known, self.target.inflation)
        rare = {
            part: min(self._inflows[key_of(part)] * self.stay / self.thin, 2) / trace.size
            for part in known
            if key_of(part) in self._inflows
        }
        return Drawn(sample, parts, rare)

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call a method of every chain."""
        target, cached = self.target, self.cached
        if cached is None:
            self._guesses = Catalogue.of(
                (keys_of(part)[1], is_quickly_annealed(estimate), False, max(estimate.likeliest, _IMPOSSIBLE))
                for part, estimate in target.estimates.items()
            )
        catalogue = Catalogue.of(
            (key_of(part), True, cached is None or part in cached, target.log_evidence(part))
            for part in target.settled
        ).joined(self._guesses)
        action, deadline = partial(_call, method, arguments), time() + seconds_left()
        tasks = [partial(c.act, target, catalogue, action, self.activity, deadline) for c in self.chains]
        # The chains watch the deadline themselves, so that none is still running when it is used again.
        with overtime():
            chains, results, found, inflows = zip(
                *run_tasks(tasks, self.executor, self.activity), strict=True
            )
        self.chains = list(chains)
        for new, inflow in zip(found, inflows, strict=True):
            self._inflows.update(inflow)
            for part, estimate in new.items():
                target.adopt(part, estimate)
        fitted = [g for g in self.states if all(map(target.is_settled, confounded_parts([g])))]
        self.footholds = fitted or self.footholds
        if any(isinstance(result, OutOfTime) for result in results):
            raise OutOfTime
        return list(results)


def _call(method: Callable[..., Any], arguments: tuple[Any, ...], chain: GraphChain) -> Any:
    return method(chain, *arguments)
