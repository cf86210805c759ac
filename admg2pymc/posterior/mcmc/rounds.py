"""Rounds of searching, annealing of evidences and sampling, until the edge probabilities are precise."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from time import time
from typing import Any

import numpy as np

from admg2pymc.errors import option
from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.chain import Chain
from admg2pymc.posterior.mcmc.masks import Graph
from admg2pymc.posterior.mcmc.transplants import stacked
from admg2pymc.posterior.mcmc.walker import Catalogue, graph_of, key_of
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.sample import GraphSample, collect
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.clock import OutOfTime, overtime, seconds_left
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import run_tasks

FEW_VARIABLES = 4  # below this every component can be fitted; up to it, precise evidences are cheap
_ROUNDS = 4  # each has twice the budget of the last
_CHAIN_AIM = 0.7  # of the target error
_COSTLY_STEPS = 0.4  # per draw and variable: steps that may need a new evidence
_MOST_IN_SURVEY, _MOST_IN_SAMPLE = 8, 4  # multiples of that, as far as the budget allows
_EVERYTHING = 1e6  # a trial_rate at which every move is tried
_PILOTS, _PILOT_SHARE, _SURVEY_SHARE = 6, 8, 2
_SLICES, _STRETCHES = 8, 20  # of a survey, and of a sample
_WARM_STAGES = 6
_RESTARTS = 2
_HASTY_DRAWS = 200
_LEVEL_N = 1000  # with about this many observations, small steps still cross between modes
_STEPS_PER_TASK = 100_000
_STEPS_TO_UNDO = 50  # per variable: about how long a chain takes to propose one particular move
_BUDGET, _POLISH = 10 * SECOND, 2 * SECOND  # for each stage of the first round

# A sample, its components, and rough probabilities of the components too rare to be in it.
_Drawn = tuple[GraphSample, list[Part], dict[Part, float]]


def sample_graphs(
    target: Target, options: Options, starts: list[MaskGraph], executor: Executor | None
) -> tuple[GraphSample, list[str]]:
    """The draws of the first round that converges, or else of the last with its faults.

    `starts` are graphs that every chain tries once.
    """
    chains = _Chains(target, options, executor)
    rounds = []
    try:
        rounds.extend(_rounds(chains, target, options, starts, executor))
    except OutOfTime:
        if not rounds:
            with overtime():
                sample = chains.sample_in_haste(min(options.draws, _HASTY_DRAWS), _thin(len(target.nodes)))
            return sample, [
                f"{option('max_time')} held the chains to the hidden causes that they had met, and no error counts that"
            ]
    return rounds[-1]


def _rounds(
    chains: _Chains, target: Target, options: Options, starts: list[MaskGraph], executor: Executor | None
) -> Iterator[tuple[GraphSample, list[str]]]:
    refiner, size = Refiner(target, options.target_mcse, executor), len(target.nodes)
    thin, restless = _thin(size), True
    for number in range(_ROUNDS):
        budget = _BUDGET * 2**number
        if restless:
            chains.search(options.tune * thin, starts if number == 0 else [])
        # Short runs show which evidences matter, until annealing those no longer changes the chains' course.
        for _ in range(_PILOTS if target.estimator else 0):
            pilot, parts, rare = chains.pilot(options.draws // _PILOT_SHARE + 6, thin)
            refined = refiner.refine(pilot, parts, rare, budget)
            error = refined.evidence_error(refined.edges()).max()
            if max(pilot.distance_to(refined) / 4, error) < options.target_mcse:
                break
        survey = chains.survey(options.draws // _SURVEY_SHARE + _SLICES, thin, budget)
        refiner.refine(*survey, budget, _POLISH if size <= FEW_VARIABLES else 0)
        target.slack += target.excesses().max(initial=0)
        sample, parts, rare = chains.sample(options.draws, thin, budget, f"Sampling, round {number + 1}")
        faults = refiner.check(sample, parts, rare, budget)
        if violations := len(target.excesses()):
            faults.append(f"{violations} evidences exceeded the upper bound on which the chains reject moves")
        if refiner.stopped:
            faults.append(f"{option('max_time')} stopped the check of the evidences")
        yield sample, faults
        if not (faults or options.faults(sample)) or options.too_short:
            break
        # Where the chains did their part, the next round gives its greater budget to the evidences alone.
        if restless := sample.chain_error(sample.edges()).max() > _CHAIN_AIM * options.target_mcse:
            thin *= 2


def _thin(size: int) -> int:
    """Steps between draws, in the first round."""
    return 40 if size < FEW_VARIABLES else max(100, size**2)


class _Chains:
    """Advances every chain by short tasks, and pools the evidences that they compute."""

    def __init__(self, target: Target, options: Options, executor: Executor | None) -> None:
        self._target, self._executor = target, executor
        seeds = stream(options.random_seed, "graph chains").integers(2**62, size=options.chains)
        self._chains = [Chain(target, seed) for seed in seeds.tolist()]
        size = len(target.nodes)
        self._trial_rate = _EVERYTHING if size < FEW_VARIABLES else _COSTLY_STEPS * max(size, 8) / _thin(size)
        self._activity = ""
        self._inflows: Counter[int] = Counter()
        self._work_per_draw = 0.0  # work on new evidences for each draw, at the usual trial_rate

    def search(self, steps: int, starts: list[MaskGraph]) -> None:
        """Cool to a DAG, grow causes on it, try larger ones, and cool again through all that were found."""
        size, estimator = len(self._target.nodes), self._target.estimator
        self._activity = "Searching for modes"
        self._each(Chain.restart, steps // 4, False)
        if estimator is None:
            return
        for beta in np.geomspace(min(1, _LEVEL_N / estimator.table.n), 1, _WARM_STAGES).tolist():
            self._each(Chain.wander, steps // (4 * _WARM_STAGES), beta, self._trial_rate)
        for variable in range(size):
            self._activity = f"Trying larger causes, {variable + 1} of {size}"
            self._each(Chain.kick, variable, steps // (8 * size), self._trial_rate)
        for start in starts:
            self._each(Chain.leap, [start], steps // 32, self._trial_rate)
        for _ in range(_RESTARTS):
            self._each(Chain.restart, steps // 4, True)
        # Each chain tries where the others ended, so that all can weigh the modes that any has found.
        for state in dict.fromkeys(chain.state for chain in self._chains):
            self._each(Chain.leap, [state], steps // 64, self._trial_rate)

    def pilot(self, draws: int, thin: int) -> _Drawn:
        self._begin("Tuning")
        return self._drawn([self._each(Chain.sample, draws, thin, self._trial_rate, True)], thin)

    def survey(self, draws: int, thin: int, budget: float) -> _Drawn:
        """A run, trying more costly moves, that makes the probable components cached.

        The rarer a chain's visits to uncached ones, the longer each visit must last.
        """
        self._begin("Tuning")
        stretches: list[list[Graph]] = []
        spent = [self._target.fitting_work()]
        while len(stretches) < _SLICES and spent[-1] - spent[0] < budget:
            stretches.append(
                self._each(Chain.sample, draws // _SLICES, thin, self._trial_rate * _MOST_IN_SURVEY, True)
            )
            spent.append(self._target.fitting_work())
        self._work_per_draw = np.diff(spent)[-_SLICES // 2 :].mean() / (draws // _SLICES) / _MOST_IN_SURVEY
        return self._drawn(stretches, thin)

    def sample(self, draws: int, thin: int, budget: float, description: str) -> _Drawn:
        """A Markov chain: the proposals and the set of cached components stay as they are at its start."""
        self._begin(description)
        stretches, cached = [], len(self._target.estimates)
        trial_rate = self._trial_rate * float(
            np.clip(budget / (1 + draws * self._work_per_draw), 1, _MOST_IN_SAMPLE)
        )
        per_task = max(1, min(_STEPS_PER_TASK // thin, draws // _STRETCHES))
        for done in range(0, draws, per_task):
            self._activity = f"{description}: {done / draws:.0%}"
            arguments = min(per_task, draws - done), thin, trial_rate, False
            stretches.append(self._each(Chain.sample, *arguments, cached=cached))
        return self._drawn(stretches, thin)

    def sample_in_haste(self, draws: int, thin: int) -> GraphSample:
        """Draws among the components that have been met, from wherever the chains were stopped."""
        self._activity = "Sampling"
        self._each(Chain.restart, draws * thin // 2, True)
        self._begin("Sampling")
        return self._drawn([self._each(Chain.sample, draws, thin, 0.0, False)], thin)[0]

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

    def _each(self, method: Callable[..., Any], *arguments: Any, cached: int | None = None) -> list[Any]:
        """Call a method of every chain. The first `cached` components met, or else all, skip the first stage."""
        estimates, slack = self._target.estimates, self._target.slack
        catalogue = Catalogue(
            np.array([key_of(part) for part in estimates], np.int64),
            np.array([estimate.settled for estimate in estimates.values()], bool),
            np.arange(len(estimates)) < (len(estimates) if cached is None else cached),
            np.array([e.log_evidence if e.settled else e.most + slack for e in estimates.values()], float),
        )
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
