"""Draws of the weights and tables from the posterior itself, at beta = 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.errors import SizeError, listed, option
from admg2pymc.inference.mcmc.chains import joined
from admg2pymc.inference.mcmc.kernel import Draws, build_kernel
from admg2pymc.inference.mcmc.run import Quantity, Run, shares_of_budget, stopped_run
from admg2pymc.inference.mcmc.tempering import Trace
from admg2pymc.inference.mcmc.warm_up import warm_up
from admg2pymc.inference.settings import BUDGET_SECONDS, Sampling
from admg2pymc.runtime.clock import OutOfTime, overtime, seconds_left, tick
from admg2pymc.runtime.diagnostics import Diagnosis, diagnose, effective_draws
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import Job, finish, together

DRAWS = 1000
MAX_STORED_VALUES = 2 * 10**8
_POSTERIOR = Quantity("posterior", lambda _: 1.0, warm_up, False, lambda trace, _: trace.loglik[..., 0])
_FEWEST_CHECKED = 800  # draws of all chains; fewer could not pass the checks, however they were thinned
_CHEAP_SECONDS = 0.02  # thinning that costs no more is always done, for directions that no statistic shows
_EXACT_VALUES_AT_ONCE = 4_000_000
_POLISHING_SHARE = 0.1  # of the budget, up to which a run that has passed its checks goes on


class Parameters(NamedTuple):
    """Every array starts with (chains, draws). Plans are independent, so their draws pair by index."""

    plan: Plan
    tables: list[np.ndarray]  # then each mechanism's `parameter_shape`
    weights: list[np.ndarray]  # then the states of each latent
    loglik: np.ndarray
    diagnosis: Diagnosis  # of these very draws
    temperatures: int  # 0 for exact draws


def draw_parameters(
    plans: Sequence[Plan], sampling: Sampling, effective_share: float = 0.025
) -> list[Parameters]:
    """Draws spread evenly over a run that is doubled until they pass the checks.

    Where it is cheap, the run goes on until `effective_share` of them count as independent, in the weights too,
    which move slowly wherever the data leave them free. A run that is stopped early leaves all plans fewer draws.
    """
    draws = sampling.draws or DRAWS
    held = {plan: sampling.chains * draws * (plan.table_entries + sum(plan.sizes)) for plan in plans}
    if (values := sum(held.values())) > MAX_STORED_VALUES:
        raise SizeError(
            f"the draws would hold {values:,} values, past the limit of {MAX_STORED_VALUES:,}, and most of all for "
            f"{listed(max(held, key=held.__getitem__).members)}; lower {option('draws')}"
        )
    exact = _exact_draws([plan for plan in plans if plan.has_closed_form], draws, sampling)
    runs = [_KeptRun(plan, sampling) for plan in plans if not plan.has_closed_form]
    budgets = shares_of_budget(runs) * min(BUDGET_SECONDS, max(seconds_left(), 0))
    target = sampling.target / math.sqrt(len(runs) or 1)
    job = together(
        run.settle(budget, effective_share, target) for run, budget in zip(runs, budgets, strict=True)
    )
    try:
        finish(job, sampling.executor, lambda: tick("posterior", min(run.progress for run in runs)))
    except OutOfTime:
        with overtime():
            finish(together(run.cut_short() for run in runs if run.progress < 1), sampling.executor)
    draws = min([draws, *(run.draws for run in runs), *(drawn.loglik.shape[1] for drawn in exact)])
    sampled = {run.plan: run.parameters(draws) for run in runs}
    sampled |= {drawn.plan: _first(drawn, draws) for drawn in exact}
    return [sampled[plan] for plan in plans]


class _KeptRun(Run):
    """Holds a fixed number of draws with their parameters. To double the run, it drops every other one."""

    def __init__(self, plan: Plan, sampling: Sampling) -> None:
        super().__init__(build_kernel(plan), _POSTERIOR, sampling)
        self.progress = 0.0
        self._held = max(sampling.draws or DRAWS, math.ceil(_FEWEST_CHECKED / sampling.chains))
        self._pieces: list[tuple[Trace, Draws]] = []
        self._stopped: tuple[str, ...] = ()

    def settle(self, budget: float, effective_share: float, target: float) -> Job[None]:
        chains = self.chains
        yield from warm_up(chains, self._sampling, budget)
        if len(chains.ladder) == 1:
            chains.kernel = chains.kernel.by_passes()
        self._thin = math.ceil(_CHEAP_SECONDS / (self._held * chains.scan_seconds))
        affordable = max(2, int((budget - chains.seconds) / (chains.scan_seconds * self._thin)))
        yield from self._fill(max(self._sampling.draws or 0, min(self._held, affordable)))
        while len(chains) > 1 and chains.seconds + self.sampling_seconds <= budget:  # one could never pass
            if not (found := self._diagnosis()).problems:
                effective = min(map(effective_draws, (self.trace.loglik[..., 0], self._squares)))
                enough = effective >= effective_share * len(chains) * self._held
                # Thinning cannot lower the error of draws that are all but independent.
                enough &= found.mcse <= target or found.ess > len(chains) * self._held / 2
                if enough or 2 * self.sampling_seconds > _POLISHING_SHARE * budget:
                    break
            self._keep(np.arange(1 - self.draws % 2, self.draws, 2))
            self._thin *= 2
            yield from self._fill(self._held)
        self.progress = 1.0

    def cut_short(self) -> Job[None]:
        self._stopped = (stopped_run(),)
        yield from self._fill(2)

    def parameters(self, draws: int) -> Parameters:
        plan = self.plan
        self._keep(np.arange(1, draws + 1) * self.draws // draws - 1)
        diagnosis, kept = self._diagnosis(), self._pieces[0][1]
        tables, weights = kept.parameters(plan)
        diagnosis = diagnosis._replace(problems=self._stopped + diagnosis.problems)
        return Parameters(
            plan, tables, weights, self.trace.loglik[..., 0], diagnosis, len(self.chains.ladder)
        )

    @property
    def _squares(self) -> np.ndarray:
        return self.trace.sum_squared_weights

    def _fill(self, draws: int) -> Job[None]:
        while (held := sum(trace.loglik.shape[1] for trace, _ in self._pieces)) < draws:
            self.progress = held / draws
            self._pieces.append((yield from self.chains.draw_parameters(draws - held, self._thin)))
        traces, kept = zip(*self._pieces, strict=True)
        self.trace = joined(list(traces))
        self._pieces = [
            (self.trace, Draws(*(np.concatenate(parts, axis=1) for parts in zip(*kept, strict=True))))
        ]

    def _keep(self, positions: np.ndarray) -> None:
        ((trace, kept),) = self._pieces
        self.trace = Trace(*(part[:, positions] for part in trace))
        self._pieces = [(self.trace, Draws(*(part[:, positions] for part in kept)))]

    def _diagnosis(self) -> Diagnosis:
        trips = int(self.round_trips[:, -1].sum()) if len(self.chains.ladder) > 1 else None
        return diagnose(self.trace.loglik[..., 0], self.trace.probability, self._squares, trips, math.inf)


def _exact_draws(plans: Sequence[Plan], draws: int, sampling: Sampling) -> list[Parameters]:
    """Of closed forms, all in step, so that running out of time leaves each as many."""
    chains, unsettled = sampling.chains, Diagnosis(math.nan, 0.0, math.nan, math.nan, ())
    drawn = [
        Parameters(
            plan,
            [np.empty((chains, draws, *table.parameter_shape)) for table in plan.mechanisms],
            [],
            np.zeros((chains, draws)),
            unsettled,
            0,
        )
        for plan in plans
    ]
    streams = [stream(sampling.seed, "posterior", plan.members) for plan in plans]
    step = max(2, _EXACT_VALUES_AT_ONCE // (chains * sum(plan.table_entries for plan in plans) or 1))
    for done in range(0, draws, step):
        for parameters, rng in zip(drawn, streams, strict=True):
            _fill_exactly(parameters, slice(done, done + step), rng)
        try:
            if done + step < draws:
                tick("posterior", (done + step) / draws)
        except OutOfTime:
            stopped = unsettled._replace(problems=(stopped_run(),))
            return [_first(parameters._replace(diagnosis=stopped), done + step) for parameters in drawn]
    return drawn


def _fill_exactly(drawn: Parameters, draws: slice, rng: np.random.Generator) -> None:
    plan = drawn.plan
    for table, kept, rows, values in zip(
        plan.chance_tables, drawn.tables, *plan.locate(plan.data), strict=True
    ):
        counts, read = np.zeros(table.parameter_shape), values != NO_FACTOR
        np.add.at(counts, (rows[read], values[read]), plan.data.counts[read])
        gammas = rng.standard_gamma(counts + table.concentration, kept[:, draws].shape) + 1e-300
        kept[:, draws] = gammas / gammas.sum(axis=-1, keepdims=True)
        drawn.loglik[:, draws] += np.log(kept[:, draws][..., counts > 0]) @ counts[counts > 0]


def _first(exact: Parameters, draws: int) -> Parameters:
    loglik = exact.loglik[:, :draws]
    diagnosis = exact.diagnosis._replace(mean=float(loglik.mean()))
    return exact._replace(
        tables=[table[:, :draws] for table in exact.tables], loglik=loglik, diagnosis=diagnosis
    )
