"""The chains together: each stage of a round, run as short tasks that share their evidences."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from time import time
from typing import Any

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.chain import Chain
from admg2pymc.posterior.mcmc.corrections import Corrections
from admg2pymc.posterior.mcmc.masks import Graph
from admg2pymc.posterior.mcmc.modes import ACTIVITY, CLEAR_RISE, MANY_ROWS, ModeSearch
from admg2pymc.posterior.mcmc.neighbours import overlooked_mass
from admg2pymc.posterior.mcmc.pacing import Allowance, Pacer
from admg2pymc.posterior.mcmc.surrogate import no_families
from admg2pymc.posterior.mcmc.transplants import stacked
from admg2pymc.posterior.mcmc.walker import Catalogue, describe, graph_of, key_of
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.sample import GraphSample, collect
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.clock import OutOfTime, overtime, seconds_left
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import run_tasks

FEW_VARIABLES = 4  # below this every component can be fitted; up to it, precise evidences are cheap
SLICES, _STRETCHES = 8, 20  # of a survey, and of a sample
_LEARNING_SLICES = 2
_COSTLY_STEPS = 0.4  # per draw and variable: steps that may need a new evidence
_EVERYTHING = 1e6  # a trial_rate at which every move is tried
_SEARCH_PACE = 1.5  # times that of the sample
_WARM_STAGES = 6
_RESTARTS = 2
_HASTY_THIN = 50
_LONGEST = 6  # times the draws asked for, to which a longer sample is thinned
_LEVEL_N = 1000  # with about this many observations, small steps still cross between modes
_STEPS_PER_TASK = 100_000
_STEPS_TO_UNDO = 50  # per variable: about how long a chain takes to propose one particular move
_MODE_WORK, _MODE_PASSES = 0.012 * SECOND, 6  # the work is for each pass and tuning draw

# A sample, its components, and rough probabilities of the components too rare to be in it.
_Drawn = tuple[GraphSample, list[Part], dict[Part, float]]


def first_thinning(size: int) -> int:
    """Steps between draws, in the first round."""
    return 40 if size < FEW_VARIABLES else max(100, size**2)


class Ensemble:
    """Advances every chain by short tasks, and pools the evidences that they compute."""

    def __init__(self, target: Target, options: Options, executor: Executor | None) -> None:
        self._target, self._executor = target, executor
        seeds = stream(options.random_seed, "graph chains").integers(2**62, size=options.chains)
        self._chains = [Chain(target, seed) for seed in seeds.tolist()]
        size = len(target.nodes)
        self._trial_rate = (
            _EVERYTHING if size < FEW_VARIABLES else _COSTLY_STEPS * max(size, 8) / first_thinning(size)
        )
        families = target.estimator.families() if target.estimator else no_families()
        self._corrections = Corrections(partial(describe, families))
        self._activity, self._mode_budget = "", _MODE_WORK * options.tune
        self._cached: set[Part] | None = (
            None  # whose moves skip the first stage; None is all, as they are met
        )
        self._inflows: Counter[int] = Counter()
        self._pacer, self.allowance = Pacer(target), Allowance(1, 0, 0)

    def search(self, steps: int, starts: list[MaskGraph]) -> bool:
        """Cool to a DAG, grow causes on it, try larger ones, and cool again through all that were found.

        Returns whether it had stopped finding better modes.
        """
        size, estimator = len(self._target.nodes), self._target.estimator
        self._activity, self._cached = ACTIVITY, None
        self._each(Chain.restart, steps // 4, False)
        if estimator is None:
            return True
        rate = self._cool(steps // 4, estimator.table.n)
        for start in starts:
            self._each(Chain.explore, start, steps // 16, rate)
        for variable in range(size):
            self._activity = f"Trying larger causes, {variable + 1} of {size}"
            self._each(Chain.kick, variable, steps // (8 * size), rate)
        self._pacer.skip()
        kicked, levelled = self._states(), True
        for _ in range(_RESTARTS):
            self._each(Chain.restart, steps // 4, True)
        states = self._states()
        if estimator.table.n > MANY_ROWS:
            states, levelled = self._modes([*starts, *kicked, *states], steps, estimator.table.n)
        # Each chain tries where the others ended, so that all can weigh the modes that any has found.
        for state in states:
            self._each(Chain.leap, [state], steps // 64, rate)
        self._pacer.skip()
        return levelled

    def pilot(self, draws: int, thin: int) -> _Drawn:
        self._cached = None
        self._begin("Tuning")
        return self._drawn([self._sample(draws, thin, self._pacer.pace(self.allowance))], thin)

    def look_around(self, sample: GraphSample, parts: list[Part], budget: float) -> float:
        """See `overlooked_mass`. What it fits is cached from the next pilot on."""
        mass = overlooked_mass(sample, parts, self._target, self._executor, budget)
        self._pacer.skip()
        return mass

    def survey(self, draws: int, thin: int) -> _Drawn:
        """A run that makes the probable components cached.

        The rarer a chain's visits to uncached ones, the longer each visit must last. A chain that caches what it
        meets leaves too soon, so the later stretches do not, and they are the burn-in of the sample.
        """
        self._begin("Tuning")
        stretches: list[list[Graph]] = []
        for number in range(SLICES):
            if number >= _LEARNING_SLICES:
                self._freeze()
            pace = self._pacer.pace(self.allowance)
            stretches.append(self._sample(draws // SLICES, thin, pace))
        return self._drawn(stretches, thin)

    def sample(self, options: Options, thin: int, description: str) -> _Drawn:
        """A Markov chain: the proposals and the set of cached components stay as they are at its start.

        One that nearly reaches its aim goes on, which costs less than another round.
        """
        self._begin(description)
        self._freeze()
        stretches: list[list[Graph]] = []
        pace, longest = self._pacer.pace(self.allowance), _LONGEST * options.draws
        per_task = max(1, min(_STEPS_PER_TASK // thin, options.draws // _STRETCHES))
        done, wanted = 0, options.draws
        while True:
            for first in range(done, wanted, per_task):
                self._activity = f"{description}: {first / wanted:.0%}"
                stretches.append(self._sample(min(per_task, wanted - first), thin, pace))
            drawn, done = self._drawn(stretches, thin), wanted
            needed = done * options.lengthening(drawn[0])
            if options.too_short or not done < needed <= longest:
                return drawn
            wanted = min(math.ceil(needed + options.draws / 4), longest)

    def sample_in_haste(self, draws: int, starts: list[MaskGraph]) -> GraphSample:
        """Draws among the components met so far. A chain that was stopped while hot is better off at a start."""
        self._activity, self._cached, steps = "Sampling", None, draws * _HASTY_THIN // 2
        self._each(Chain.wander, steps, 1.0, 0.0)
        for start in starts:
            self._each(Chain.explore, start._replace(causes=self._target.start.causes), steps, 0.0)
        self._begin("Sampling")
        return self._drawn([self._sample(draws, _HASTY_THIN, 0.0)], _HASTY_THIN)[0]

    def _modes(self, graphs: list[MaskGraph], steps: int, n: float) -> tuple[list[MaskGraph], bool]:
        """Climb and cool by turns, until that finds nothing better. Returns the modes, and whether it got so far."""
        search = ModeSearch(self._target, self._executor)
        search.explore(graphs, self._mode_budget)
        for _ in range(_MODE_PASSES):
            before = search.summit
            self._each(Chain.leap, search.modes[:1], 0, 0.0)
            self._pacer.skip()
            self._cool(steps // 4, n)
            search.explore(self._states(), self._mode_budget)
            if search.summit < before + CLEAR_RISE:
                return search.modes, True
        return search.modes, False

    def _states(self) -> list[MaskGraph]:
        return list(dict.fromkeys(chain.state for chain in self._chains))

    def _cool(self, steps: int, n: float) -> float:
        """Wander as if the data grew from a size at which modes can be crossed. Returns the last trial rate."""
        self._activity = ACTIVITY
        for beta in np.geomspace(min(1, _LEVEL_N / n), 1, _WARM_STAGES).tolist():
            pace = min(_SEARCH_PACE * self._pacer.pace(self.allowance), 1)
            self._each(Chain.wander, steps // _WARM_STAGES, beta, self._trial_rate * pace)
            self._pacer.record(steps // _WARM_STAGES, pace)
        return self._trial_rate * pace

    def _sample(self, draws: int, thin: int, pace: float) -> list[Graph]:
        graphs = self._each(Chain.sample, draws, thin, self._trial_rate * pace, self._cached is None)
        self._pacer.record(draws * thin, pace)
        return graphs

    def _freeze(self) -> None:
        """Cache what has been met, except where that would cut short a chain's stay in a rare component."""
        self._corrections.update(self._target.estimates)
        occupied = Counter(part for chain in self._chains for part in chain.state.parts())
        cached = set(self._target.estimates) if self._cached is None else self._cached
        self._cached = cached | {part for part in self._target.estimates if occupied[part] != 1}

    def _begin(self, description: str) -> None:
        self._activity = description
        self._each(Chain.adapt, stacked(graphs for chain in self._chains for graphs in chain.seen))
        self._inflows.clear()

    def _drawn(self, stretches: list[list[Graph]], thin: int) -> _Drawn:
        graphs = [stretch for chain in zip(*stretches, strict=True) for stretch in chain]
        sample, parts = _collect(graphs, len(self._chains), self._target)
        return sample, parts, self._rare(sum(len(stretch.parents) for stretch in graphs), thin)

    def _rare(self, draws: int, thin: int) -> dict[Part, float]:
        """In balance, the flow into a component is its probability times the rate of leaving it."""
        stay = _STEPS_TO_UNDO * len(self._target.nodes)
        return {
            part: min(self._inflows[key_of(part)] * stay / thin, 2) / draws
            for part, estimate in self._target.estimates.items()
            if estimate.settled and key_of(part) in self._inflows
        }

    def _each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call a method of every chain."""
        estimates, slack, corrections = self._target.estimates, self._target.slack, self._corrections
        if self._cached is None:
            corrections.update(estimates)
        catalogue = Catalogue(
            np.array([key_of(part) for part in estimates], np.int64),
            np.array([estimate.settled for estimate in estimates.values()], bool),
            np.array([self._cached is None or part in self._cached for part in estimates], bool),
            np.array([e.log_evidence if e.settled else e.most + slack for e in estimates.values()], float),
        ).with_features(corrections.keys, corrections.weights)
        action, deadline = partial(_call, method, arguments), time() + seconds_left()
        tasks = [
            partial(c.act, self._target, catalogue, action, self._activity, deadline) for c in self._chains
        ]
        # The chains watch the deadline themselves, so that none is still running when it is used again.
        with overtime():
            chains, results, found, inflows = zip(
                *run_tasks(tasks, self._executor, self._activity), strict=True
            )
        self._chains = list(chains)
        for new, inflow in zip(found, inflows, strict=True):
            self._inflows.update(inflow)
            for part, estimate in new.items():
                self._target.adopt(part, estimate)
        if any(isinstance(result, OutOfTime) for result in results):
            raise OutOfTime
        return list(results)


def _call(method: Callable[..., Any], arguments: tuple[Any, ...], chain: Chain) -> Any:
    return method(chain, *arguments)


def _collect(stretches: list[Graph], chains: int, target: Target) -> tuple[GraphSample, list[Part]]:
    numbers: dict[MaskGraph, int] = {}
    states = (
        s for graphs in stretches for s in map(graph_of, graphs.parents.tolist(), graphs.causes.tolist())
    )
    trace = np.array([numbers.setdefault(state, len(numbers)) for state in states])
    return collect(list(numbers), np.bincount(trace) / trace.size, trace.reshape(chains, -1), target)
