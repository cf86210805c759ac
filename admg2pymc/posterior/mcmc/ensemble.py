"""The chains together, run as short tasks that share their evidences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from time import time
from typing import Any, NamedTuple

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.evidences import is_quickly_annealed
from admg2pymc.posterior.mcmc.chain import Chain
from admg2pymc.posterior.mcmc.corrections import Corrections, Interactions
from admg2pymc.posterior.mcmc.importance import Draw
from admg2pymc.posterior.mcmc.pacing import Allowance, Pacer
from admg2pymc.posterior.mcmc.surrogate import no_families
from admg2pymc.posterior.mcmc.transplants import stacked
from admg2pymc.posterior.mcmc.walker import Catalogue, describe, key_of, keys_of
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.sample import GraphSample, collect
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.clock import OutOfTime, overtime, seconds_left
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import run_tasks

FEW_VARIABLES = 4  # below this every component can be fitted; up to it, precise evidences are cheap
_COSTLY_STEPS = 0.4  # per draw and variable: steps that may need a new evidence
_EVERYTHING = 1e6  # a trial_rate at which every move is tried
_STEPS_TO_UNDO = 50  # per variable: about how long a chain takes to propose one particular move
_IMPOSSIBLE = -1e18  # a log evidence that can still be subtracted from itself


class Drawn(NamedTuple):
    sample: GraphSample
    parts: list[Part]  # that it numbers
    rare: dict[Part, float]  # rough probabilities of the components too rare to be in it


def first_thinning(size: int) -> int:
    """Steps between draws, in the first round."""
    return 40 if size < FEW_VARIABLES else max(100, size**2)


class Ensemble:
    """Advances every chain by short tasks, and pools the evidences that they compute."""

    def __init__(self, target: Target, options: Options, executor: Executor | None) -> None:
        self.target, self.options, self.executor = target, options, executor
        seeds = stream(options.random_seed, "graph chains").integers(2**62, size=options.chains)
        self.chains = [Chain(target, seed) for seed in seeds.tolist()]
        size = len(target.nodes)
        self.trial_rate = (
            _EVERYTHING if size < FEW_VARIABLES else _COSTLY_STEPS * max(size, 8) / first_thinning(size)
        )
        self.stay = _STEPS_TO_UNDO * size  # a component's probability is about its inflow times this
        self.pacer, self.allowance = Pacer(target), Allowance(1, 0, 0)
        self.activity = ""
        self.cached: set[Part] | None = None  # whose moves skip the first stage; None is all, as they are met
        families = target.estimator.families() if target.estimator else no_families()
        self._corrections = Corrections(partial(describe, families))
        self.interactions = Interactions()
        self._inflows: Counter[int] = Counter()

    @property
    def states(self) -> list[MaskGraph]:
        return list(dict.fromkeys(chain.state for chain in self.chains))

    def begin(self, activity: str, frozen: bool) -> None:
        """Fix the proposals, and if `frozen` the guesses and the set of cached components too."""
        self.activity, self.cached = activity, None
        self.each(Chain.adapt, stacked(graphs for chain in self.chains for graphs in chain.seen))
        self._inflows.clear()
        if frozen:
            self.cached = set(self.target.estimates)

    def draw(self, draws: int, thin: int, pace: float) -> list[list[Draw]]:
        found = self.each(Chain.sample, draws, thin, self.trial_rate * pace, self.cached is None)
        self.pacer.record(draws * thin, pace)
        return found

    def collected(self, chains: Sequence[list[Draw]], thin: int) -> Drawn:
        numbers: dict[MaskGraph, int] = {}
        trace = np.array([[numbers.setdefault(draw.graph, len(numbers)) for draw in own] for own in chains])
        sample, parts = collect(list(numbers), np.bincount(trace.ravel()) / trace.size, trace, self.target)
        rare = {
            part: min(self._inflows[key_of(part)] * self.stay / thin, 2) / trace.size
            for part, estimate in self.target.estimates.items()
            if estimate.settled and key_of(part) in self._inflows
        }
        return Drawn(sample, parts, rare)

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call a method of every chain."""
        target, cached = self.target, self.cached
        if cached is None:
            self._guesses = self._catalogue_for_guesses()
        catalogue = Catalogue.of(
            (key_of(part), estimate.settled, cached is None or part in cached, target.optimistic(estimate))
            for part, estimate in target.estimates.items()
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
        if any(isinstance(result, OutOfTime) for result in results):
            raise OutOfTime
        return list(results)

    def _catalogue_for_guesses(self) -> Catalogue:
        self._corrections.update(self.target.estimates)
        fitted = [
            (keys_of(part)[1], is_quickly_annealed(estimate), False, max(estimate.likeliest, _IMPOSSIBLE))
            for part, estimate in self.target.estimates.items()
        ]
        features = self._corrections.weights.items()
        return Catalogue.of(fitted + [(key, False, False, weight) for key, weight in features])


def _call(method: Callable[..., Any], arguments: tuple[Any, ...], chain: Chain) -> Any:
    return method(chain, *arguments)
