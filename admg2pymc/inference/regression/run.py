"""Draws a plan that holds a regression until the draws pass the checks, and estimates its evidence."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_t

from admg2pymc.compiler.cells import traced_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.inference.mcmc.parameters import DRAWS, Parameters
from admg2pymc.inference.mcmc.run import stopped_run
from admg2pymc.inference.regression.density import Density
from admg2pymc.inference.regression.hamiltonian import Walkers
from admg2pymc.inference.settings import BUDGET_SECONDS, Sampling
from admg2pymc.runtime.clock import OutOfTime, seconds_left, tick
from admg2pymc.runtime.diagnostics import (
    MAX_DIVERGENT_SHARE,
    MIN_ESS,
    Diagnosis,
    diagnose,
    effective_draws,
    standard_error,
)
from admg2pymc.runtime.seeds import stream

_CHECKED_CELLS = 16
_PROPOSALS_AT_ONCE, _MOST_PROPOSALS = 200, 200_000


def run_regressions(plans: Sequence[Plan], sampling: Sampling, beta: float | None) -> list[RegressionRun]:
    """One after another, sharing the budget and the target. A beta of None is WBIC's."""
    runs = [RegressionRun(plan, sampling, beta or plan.beta) for plan in plans]
    effort = np.sqrt([run.walkers.seconds for run in runs])
    budget = min(BUDGET_SECONDS, max(seconds_left(), 0))
    for run, share in zip(runs, effort / effort.sum(), strict=True):
        run.settle(budget * share, sampling.target / math.sqrt(len(runs)))
    return runs


class RegressionRun:
    """A chain's draws are those of its walkers, laid end to end."""

    drawn: Parameters

    def __init__(self, plan: Plan, sampling: Sampling, beta: float) -> None:
        self._plan, self._sampling, self._rng = (
            plan,
            sampling,
            stream(sampling.seed, "regression", plan.members),
        )
        self.walkers = Walkers(Density(plan), beta, sampling.chains, self._rng)

    def settle(self, budget: float, target: float) -> None:
        """Each run is twice as long as the last, and takes its place."""
        walkers, draws = self.walkers, self._sampling.draws or DRAWS
        records: list[tuple[np.ndarray, ...]] = []
        try:
            walkers.warm_up(self._sampling.tune)
            for thin in (2**power for power in range(20)):
                began, records = walkers.seconds, []
                for done in range(length := math.ceil(draws / walkers.width)):
                    tick(f"regression: {', '.join(self._plan.members)}", done / length)
                    records.append(self._record(thin))
                self._keep(records, draws)
                found = self.drawn.diagnosis
                is_done = not found.problems and found.mcse <= target
                if (
                    is_done
                    or self._sampling.draws
                    or walkers.seconds + 2 * (walkers.seconds - began) > budget
                ):
                    return
        except OutOfTime:
            if not hasattr(self, "drawn"):
                records = records if len(records) > 1 else [self._record(0)] * 2
                self._keep(records, min(draws, len(records) * walkers.width), checked=False)
            found = self.drawn.diagnosis
            self.drawn = self.drawn._replace(
                diagnosis=found._replace(problems=(stopped_run(), *found.problems))
            )

    def evidence(self, target: float) -> Diagnosis:
        """The log evidence of a plan with one mode, by importance sampling from a t that is fitted to the draws."""
        density, found, points = self.walkers.density, self.drawn.diagnosis, self._points
        covariance = np.atleast_2d(np.cov(points))
        covariance += np.diag(1e-9 * covariance.diagonal() + 1e-30)
        proposal = multivariate_t(points.mean(axis=1), covariance, df=5 + density.size, allow_singular=True)
        logs, error, effective = np.empty(0), math.inf, 0.0
        with suppress(OutOfTime):
            while len(logs) < _MOST_PROPOSALS and (error > target / 2 or effective < 5 * MIN_ESS):
                drawn = proposal.rvs(_PROPOSALS_AT_ONCE, random_state=self._rng).reshape(-1, density.size)
                ratios = density(drawn.T, 1.0).log_density - proposal.logpdf(drawn)
                logs = np.append(logs, np.nan_to_num(ratios, nan=-np.inf, neginf=-np.inf))
                effective = math.exp(2 * logsumexp(logs) - logsumexp(2 * logs))
                error = math.sqrt(max(1 / effective - 1 / len(logs), 0))
                tick("evidence")
        uneven = (f"only {effective:.0f} draws count toward the evidence",) if effective < MIN_ESS else ()
        return found._replace(
            mean=float(logsumexp(logs) - math.log(len(logs))), mcse=error, problems=found.problems + uneven
        )

    def _record(self, thin: int) -> tuple[np.ndarray, ...]:
        """The last point and its log-likelihood, and the means on the way of that, Stein's series and divergence."""
        walkers, series = self.walkers, []
        for _ in range(thin):
            diverged = walkers.advance().diverged
            series.append((walkers.loglik, walkers.stein, diverged))
        means = np.mean(series or [(walkers.loglik, walkers.stein, 0 * walkers.loglik)], axis=0)
        return walkers.points.swapaxes(0, 1), walkers.loglik, *means

    def _keep(self, records: list[tuple[np.ndarray, ...]], draws: int, checked: bool = True) -> None:
        plan = self._plan
        points, loglik, averaged, stein, diverged = (
            np.stack(each, axis=-1).reshape(*each[0].shape[:-1], -1)[..., :draws]
            for each in zip(*records, strict=True)
        )
        self._points = points.reshape(len(points), -1)
        pooled = self.walkers.density.parameters(self._points)
        tables, weights = pooled[: len(plan.mechanisms)], pooled[len(plan.mechanisms) :]
        found = Diagnosis(float(loglik.mean()), math.inf, math.nan, math.nan, ())
        if checked:
            cells = plan.data.select(traced_cells(plan)[:_CHECKED_CELLS])
            probability = cell_probabilities(plan, cells, tables, weights).reshape(*loglik.shape, -1)
            squares = (
                np.sum([(each**2).sum(axis=-1) for each in weights], axis=0).reshape(loglik.shape)
                if weights
                else None
            )
            found = _controlled(diagnose(loglik, probability, squares, None, math.inf), averaged, stein)
            if (share := diverged.mean()) > MAX_DIVERGENT_SHARE:
                found = found._replace(
                    problems=(*found.problems, f"{share:.0%} of the trajectories diverged")
                )
        by_chain = [each.reshape(*loglik.shape, *each.shape[1:]) for each in pooled]
        self.drawn = Parameters(plan, by_chain[: len(tables)], by_chain[len(tables) :], loglik, found, 1)


def _controlled(found: Diagnosis, loglik: np.ndarray, stein: np.ndarray) -> Diagnosis:
    """With the mean and its error by a control variate, which takes most of the noise away (Mira et al. 2013)."""
    if not math.isfinite(found.mcse) or not stein.var():
        return found
    series = loglik - stein * np.mean((loglik - loglik.mean()) * stein) / stein.var()
    return found._replace(mean=float(series.mean()), mcse=standard_error(series, effective_draws(series)))
