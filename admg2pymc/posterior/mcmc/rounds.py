"""Rounds of searching, annealing of evidences and sampling, until the edge probabilities are precise."""

from __future__ import annotations

from collections import Counter
from concurrent.futures import Executor
from typing import Any

import numpy as np

from admg2pymc.inference.evidence.quick import Part
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.mcmc.chain import Chain
from admg2pymc.posterior.mcmc.transplants import stacked
from admg2pymc.posterior.mcmc.walker import Catalogue, Graph, key_of
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.parts import State, state_of
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.sample import GraphSample, collect
from admg2pymc.posterior.target import Target
from admg2pymc.runtime.progress import Report
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import run_tasks

FEW_VARIABLES = 4  # below this every component can be fitted; up to it, precise evidences are cheap
_ROUNDS = 4  # each has twice the budget of the last
_CHAIN_AIM = 0.7  # of the target error
_CURIOUS_STEPS = 0.4  # per draw and variable: steps that may need a new evidence
_MOST_IN_SURVEY, _MOST_IN_SAMPLE = 8, 4  # multiples of that, as far as the budget allows
_EVERYTHING = 1e6  # a curiosity at which every move is tried
_PILOTS, _PILOT_SHARE, _SURVEY_SHARE = 6, 8, 2
_SLICES, _STRETCHES = 8, 20  # of a survey, and of a sample
_WARM_STAGES = 6
_RESTARTS = 2
_LEVEL_N = 1000  # with about this many observations, small steps still cross between modes
_STEPS_PER_TASK = 100_000
_STEPS_TO_UNDO = 50  # per variable: about how long a chain takes to propose one particular move
_BUDGET, _POLISH = 10 * SECOND, 2 * SECOND  # for each stage of the first round

# A sample, its components, and rough probabilities of the components too rare to be in it.
_Drawn = tuple[GraphSample, list[Part], dict[Part, float]]


def sample_graphs(
    target: Target, options: Options, leads: list[State], executor: Executor | None, report: Report
) -> tuple[GraphSample, list[str]]:
    """The draws of the first round that converges, or else of the last with its faults.

    `leads` are graphs that every chain tries once.
    """
    chains, size = _Chains(target, options, executor, report), len(target.nodes)
    refiner = Refiner(target, options.target_mcse, executor, report)
    thin, restless = _thin(size), True
    for number in range(_ROUNDS):
        budget = _BUDGET * 2**number
        if restless:
            chains.search(options.tune * thin, leads if number == 0 else [])
        # Short runs show which evidences matter, until annealing those no longer changes the chains' course.
        for _ in range(_PILOTS if target.estimator else 0):
            pilot, parts, rare = chains.pilot(options.draws // _PILOT_SHARE + 6, thin)
            refined = refiner.refine(pilot, parts, rare, budget)
            error = refined.evidence_error(refined.edges()).max()
            if max(pilot.distance_to(refined) / 4, error) < options.target_mcse:
                break
        survey = chains.survey(options.draws // _SURVEY_SHARE + _SLICES, thin, budget)
        refiner.refine(*survey, budget, _POLISH if size <= FEW_VARIABLES else 0)
        sample, parts, rare = chains.sample(options.draws, thin, budget, f"Sampling, round {number + 1}")
        faults = refiner.check(sample, parts, rare, budget)
        if not (faults or options.faults(sample)) or options.too_short:
            break
        # Where the chains did their part, the next round gives its greater budget to the evidences alone.
        if restless := sample.chain_error(sample.edges()).max() > _CHAIN_AIM * options.target_mcse:
            thin *= 2
    return sample, faults


def _thin(size: int) -> int:
    """Steps between draws, in the first round."""
    return 40 if size < FEW_VARIABLES else max(100, size**2)


class _Chains:
    """Advances every chain by short tasks, and pools the evidences that they compute."""

    def __init__(self, target: Target, options: Options, executor: Executor | None, report: Report) -> None:
        self._target, self._executor, self._report = target, executor, report
        seeds = stream(options.random_seed, "graph chains").integers(2**62, size=options.chains)
        self._chains = [Chain(target, seed) for seed in seeds.tolist()]
        size = len(target.nodes)
        self._curiosity = _EVERYTHING if size < FEW_VARIABLES else _CURIOUS_STEPS * max(size, 8) / _thin(size)
        self._inflows: Counter[int] = Counter()
        self._appetite = 0.0  # work on new evidences for each draw, at the usual curiosity

    def search(self, steps: int, leads: list[State]) -> None:
        """Cool to a DAG, grow causes on it, try larger ones, and cool again through all that were found."""
        size, estimator = len(self._target.nodes), self._target.estimator
        self._report("Searching for modes", None)
        self._each("restart", steps // 4, False)
        if estimator is None:
            return
        for beta in np.geomspace(min(1, _LEVEL_N / estimator.cells.counts.sum()), 1, _WARM_STAGES).tolist():
            self._report("Searching for modes", None)
            self._each("wander", steps // (4 * _WARM_STAGES), beta, self._curiosity)
        for variable in range(size):
            self._report("Trying larger causes", variable / size)
            self._each("kick", variable, steps // (8 * size), self._curiosity)
        for lead in leads:
            self._each("leap", [lead], steps // 32, self._curiosity)
        for _ in range(_RESTARTS):
            self._each("restart", steps // 4, True)
        # Each chain tries where the others ended, so that all can weigh the modes that any has found.
        for state in dict.fromkeys(chain.state for chain in self._chains):
            self._each("leap", [state], steps // 64, self._curiosity)

    def pilot(self, draws: int, thin: int) -> _Drawn:
        self._begin("Tuning")
        return self._drawn([self._each("sample", draws, thin, self._curiosity, True)], thin)

    def survey(self, draws: int, thin: int, budget: float) -> _Drawn:
        """A curious run that makes the probable components familiar.

        The rarer a chain's visits to unfamiliar ones, the longer each visit must last.
        """
        self._begin("Tuning")
        stretches: list[list[Graph]] = []
        spent = [self._target.fitting_work()]
        while len(stretches) < _SLICES and spent[-1] - spent[0] < budget:
            self._report("Tuning", len(stretches) / _SLICES)
            stretches.append(
                self._each("sample", draws // _SLICES, thin, self._curiosity * _MOST_IN_SURVEY, True)
            )
            spent.append(self._target.fitting_work())
        self._appetite = np.diff(spent)[-_SLICES // 2 :].mean() / (draws // _SLICES) / _MOST_IN_SURVEY
        return self._drawn(stretches, thin)

    def sample(self, draws: int, thin: int, budget: float, description: str) -> _Drawn:
        """Runs with fixed proposals, between which the components met become familiar.

        A chain that finds a component far better than its guess is otherwise held there for much of its
        length. The components are finitely many, so this adaptation dies out.
        """
        self._begin(description)
        stretches = []
        curiosity = self._curiosity * float(
            np.clip(budget / (1 + draws * self._appetite), 1, _MOST_IN_SAMPLE)
        )
        per_task = max(1, min(_STEPS_PER_TASK // thin, draws // _STRETCHES))
        for done in range(0, draws, per_task):
            self._report(description, done / draws)
            arguments = min(per_task, draws - done), thin, curiosity, False
            stretches.append(self._each("sample", *arguments))
        return self._drawn(stretches, thin)

    def _begin(self, description: str) -> None:
        self._report(description, None)
        self._each("adapt", stacked(graphs for chain in self._chains for graphs in chain.seen))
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

    def _each(self, action: str, *arguments: Any) -> list[Any]:
        estimates = self._target.estimates
        catalogue = Catalogue(
            np.array([key_of(part) for part in estimates], np.int64),
            np.array([estimate.settled for estimate in estimates.values()], bool),
            np.array([e.log_evidence if e.settled else e.most for e in estimates.values()], float),
        )
        tasks = [(chain, self._target, catalogue, action, arguments) for chain in self._chains]
        chains, results, found, inflows = zip(*run_tasks(Chain.act, tasks, self._executor), strict=True)
        self._chains = list(chains)
        for new, inflow in zip(found, inflows, strict=True):
            self._inflows.update(inflow)
            for part, estimate in new.items():
                self._target.adopt(part, estimate)
        return list(results)


def _collect(stretches: list[Graph], chains: int, target: Target) -> tuple[GraphSample, list[Part]]:
    numbers: dict[State, int] = {}
    states = (
        s for graphs in stretches for s in map(state_of, graphs.parents.tolist(), graphs.causes.tolist())
    )
    trace = np.array([numbers.setdefault(state, len(numbers)) for state in states])
    return collect(list(numbers), np.bincount(trace) / trace.size, trace.reshape(chains, -1), target)
