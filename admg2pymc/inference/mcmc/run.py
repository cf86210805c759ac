"""Samples components with the kernels until their summed error meets a target, or the budget is spent."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import option
from admg2pymc.inference.mcmc.chains import Chains, joined
from admg2pymc.inference.mcmc.kernel import Kernel, build_kernel
from admg2pymc.inference.mcmc.ladder import initial_ladder
from admg2pymc.inference.mcmc.tempering import Trace
from admg2pymc.inference.settings import BUDGET_SECONDS, Sampling
from admg2pymc.runtime.clock import OutOfTime, overtime, seconds_left, tick
from admg2pymc.runtime.diagnostics import MIN_DRAWS, Diagnosis, diagnose
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import Job, finish, together

_FIRST_DRAWS = 400
_FREELY_STORED_DRAWS = 25_000  # per chain; past that, a run thins draws that repeat each other
_REDUNDANT_SHARE = 0.25  # with a smaller share of the draws effective, thinning loses little
_MAX_STORED_VALUES = 4_000_000  # per chain
_DRAW_SECONDS = 6.4e-6  # storing and checking a draw costs about 1e-6, so quicker scans are thinned
_BLIND_SECONDS = 2.0  # an error is itself uncertain, so a long run grows by half before it is judged again
# Seeds hash this, so its name and fields must stay as they are.
_TableName = namedtuple("Table", "name parents rows latents latent_sizes levels")  # type: ignore[name-match]


class Quantity(NamedTuple):
    """What a run estimates."""

    name: str
    beta: Callable[[Plan], float]
    warm_up: Callable[[Chains, Sampling, float], Job[None]]
    all_rungs: bool
    series: Callable[[Trace, np.ndarray], np.ndarray]  # (trace, ladder) -> (chains, draws), whose mean it is


class Run:
    """The chains of one component, with their draws so far."""

    trace: Trace
    diagnosis: Diagnosis

    def __init__(self, kernel: Kernel, quantity: Quantity, sampling: Sampling) -> None:
        self.plan, self._quantity, self._sampling = kernel.plan, quantity, sampling
        purpose = (
            quantity.name,
            self.plan.members,
            tuple(_TableName(*attrgetter(*_TableName._fields)(table)) for table in self.plan.mechanisms),
        )
        generators = [stream(sampling.seed, *purpose, chain) for chain in range(sampling.chains)]
        self.chains = Chains(kernel, generators, quantity.beta(self.plan))
        self._thin = 1

    @property
    def draws(self) -> int:
        return self.trace.loglik.shape[1]

    @property
    def sampling_seconds(self) -> float:
        return self.draws * self._thin * self.chains.scan_seconds

    @property
    def round_trips(self) -> np.ndarray:
        """(chains, draws), counted from the first draw."""
        return self.trace.round_trips - self.trace.round_trips[:, :1]

    def begin(self, budget: float) -> Job[None]:
        chains = self.chains
        yield from self._quantity.warm_up(chains, self._sampling, budget)
        if len(chains.ladder) == 1 and self._sampling.draws is None:
            chains.kernel = chains.kernel.by_passes()
        self._thin = math.ceil(_DRAW_SECONDS * len(chains) / chains.scan_seconds)
        affordable = int(budget / 4 / chains.scan_seconds)
        draws = self._sampling.draws or max(MIN_DRAWS, min(_FIRST_DRAWS, affordable))
        self.trace = yield from chains.sample(draws, self._thin, self._quantity.all_rungs, keep=True)
        self._diagnose()

    def grow(self, factor: float) -> Job[None]:
        while self._should_thin(factor):
            self.trace = Trace(*(part[:, 1 - self.draws % 2 :: 2] for part in self.trace))
            self._thin *= 2
        draws = math.ceil(self.draws * (factor - 1))
        more = yield from self.chains.sample(draws, self._thin, self._quantity.all_rungs, keep=True)
        self.trace = joined([self.trace, more])
        self._diagnose()

    def cut_short(self) -> Job[None]:
        """Make a flagged result of what there is, or of the very fewest draws."""
        if not hasattr(self, "diagnosis"):
            if self._quantity.all_rungs and len(self.chains.ladder) == 1:
                self.chains.set_ladder(initial_ladder(self.plan, 1.0, True))
            self.trace = yield from self.chains.sample(2, 1, self._quantity.all_rungs, keep=True)
            self._diagnose()
        self.diagnosis = self.diagnosis._replace(problems=(stopped_run(), *self.diagnosis.problems))

    def _should_thin(self, growth: float) -> bool:
        """Thinning draws that are nearly independent would put a floor under the error."""
        redundant = not self.diagnosis.ess > _REDUNDANT_SHARE * self.draws * len(self.chains)
        values = sum(part[0].size for part in self.trace)
        return self.draws * growth > _FREELY_STORED_DRAWS and (
            redundant or values * growth > _MAX_STORED_VALUES
        )

    def _diagnose(self) -> None:
        self.diagnosis = diagnose(
            self._quantity.series(self.trace, self.chains.ladder),
            self.trace.probability,
            self.trace.sum_squared_weights,
            int(self.round_trips[:, -1].sum()) if len(self.chains.ladder) > 1 else None,
            self._sampling.target,
        )


def stopped_run() -> str:
    return f"{option('max_time')} stopped the run"


def run_groups(groups: Sequence[Sequence[Plan]], quantity: Quantity, sampling: Sampling) -> list[list[Run]]:
    """Sample groups of components. Each group has the target for its summed error, and a budget, to itself.

    A plan that is in several groups has one run, as long as the most exacting of them needs.
    """
    distinct = dict.fromkeys(plan for group in groups for plan in group)
    run_of = {plan: Run(build_kernel(plan), quantity, sampling) for plan in distinct}
    runs = [[run_of[plan] for plan in group] for group in groups]
    job = _meet_targets([group for group in runs if group], sampling)
    try:
        finish(job, sampling.executor, lambda: tick(*_progress(runs, quantity, sampling)))
    except OutOfTime:
        unfinished = [group for group in runs if not _is_finished(group, sampling)]
        with overtime():
            finish(together(run.cut_short() for run in dict.fromkeys(chain(*unfinished))), sampling.executor)
    return runs


def _is_finished(runs: list[Run], sampling: Sampling) -> bool:
    return all(hasattr(run, "diagnosis") for run in runs) and bool(
        sampling.draws or _error(runs) <= sampling.target
    )


def _progress(groups: list[list[Run]], quantity: Quantity, sampling: Sampling) -> tuple[str, float | None]:
    runs = [run for group in groups for run in group]
    if not all(hasattr(run, "diagnosis") for run in runs):
        return f"{quantity.name}: first draws", None
    error = max(_error(group) for group in groups)
    spent = sum(run.chains.seconds for run in runs) / (BUDGET_SECONDS * len(groups))
    return f"{quantity.name}: error {error:.2f} nats", min(
        1.0, max(spent, (sampling.target / (error or 1)) ** 2)
    )


def _error(runs: Sequence[Run]) -> float:
    return math.hypot(*(run.diagnosis.mcse for run in runs))


def _meet_targets(groups: list[list[Run]], sampling: Sampling) -> Job[None]:
    def most_wanted(wanted: Callable[[list[Run]], np.ndarray]) -> dict[Run, float]:
        pairs = [pair for runs in groups for pair in zip(runs, wanted(runs).tolist(), strict=True)]
        return {run: max(value for other, value in pairs if other is run) for run, _ in pairs}

    budget = min(BUDGET_SECONDS, max(seconds_left(), 0) / len(groups)) if groups else 0
    yield from together(run.begin(budget * share) for run, share in most_wanted(shares_of_budget).items())
    while sampling.draws is None:
        extra = most_wanted(lambda runs: _affordable_extra(runs, sampling.target))
        if not any(extra.values()):
            return
        yield from together(run.grow(1 + more) for run, more in extra.items() if more > 0)


def shares_of_budget(runs: Sequence[Run]) -> np.ndarray:
    effort = np.sqrt([run.chains.scan_seconds for run in runs])
    return effort / effort.sum()


def _affordable_extra(runs: list[Run], target: float) -> np.ndarray:
    cost = np.array([run.sampling_seconds for run in runs])
    extra = _wanted_growth(runs, cost, target) - 1
    left = BUDGET_SECONDS - sum(run.chains.seconds for run in runs)
    if not extra.any() or left < 0.02 * BUDGET_SECONDS:
        return 0 * extra
    return extra * min(1.0, left / (extra @ cost))


def _wanted_growth(runs: list[Run], cost: np.ndarray, target: float) -> np.ndarray:
    """By how much each run should lengthen: at least twofold if it failed a check that it could pass."""
    growth = np.ones(len(runs))
    errors = np.array([run.diagnosis.mcse for run in runs])
    if target < _error(runs) < math.inf:
        # Work in proportion to sqrt(variance x cost) meets the target most cheaply.
        difficulty = errors * np.sqrt(cost)
        needed = difficulty * difficulty.sum() / target**2 / cost
        growth = np.where(
            needed > 1, np.clip(1.15 * needed, 1.25, np.clip(1 + _BLIND_SECONDS / cost, 1.5, 8)), 1.0
        )
    return np.maximum(growth, [2 if run.diagnosis.problems and len(run.chains) > 1 else 1 for run in runs])
