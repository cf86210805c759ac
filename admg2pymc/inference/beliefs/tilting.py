"""Multiplies a sampled distribution by beliefs.

Where the draws stay even enough under the beliefs' weights, they are resampled and that is all. Otherwise the beliefs
are raised to a power that grows from 0 to 1, and at each stage walkers start from resampled draws and all their steps
are the next draws (waste-free sequential Monte Carlo; Dau and Chopin 2022). Chains never exchange draws.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import rankdata

from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.answers import Draws, answer, of_plan
from admg2pymc.inference.beliefs.density import BeliefDensity
from admg2pymc.inference.beliefs.moves import moves_of
from admg2pymc.inference.likelihood import cell_reader
from admg2pymc.inference.mcmc.run import stopped_run
from admg2pymc.inference.settings import BUDGET_SECONDS
from admg2pymc.runtime.clock import OutOfTime, tick
from admg2pymc.runtime.diagnostics import MAX_RHAT, MIN_DRAWS, MIN_ESS, effective_draws, rank_rhat

_EVEN_SHARE = 0.15  # of each chain's draws that must still count under a stage's weights
_WALKERS, _FEWEST_STEPS = 32, 32  # of a chain, and recorded of a walker
_STAGE_SECONDS = BUDGET_SECONDS / 20  # nominal; the last stage may take five times this
_MOST_STAGES = 100


class Sample(NamedTuple):
    """Each array starts with the draws, one chain after another."""

    drawn: Draws
    logliks: np.ndarray  # (draws, plans)
    values: np.ndarray  # (draws, beliefs) of the queries

    def take(self, places: np.ndarray) -> Sample:
        return Sample(
            {key: each[places] for key, each in self.drawn.items()}, self.logliks[places], self.values[places]
        )


class Tilted(NamedTuple):
    sample: Sample
    log_mean: float  # of the beliefs' density under the distribution that was given
    error: float  # of that
    problems: tuple[str, ...]


def tilt(
    plans: Sequence[Plan],
    drawn: Draws,
    logliks: np.ndarray,
    beta: float,
    chains: int,
    draws: int,
    rng: np.random.Generator,
) -> Tilted:
    """`drawn` is of the plans' prior times their likelihood to the power beta. The result has `draws` a chain."""
    walk = _Walk(plans, drawn, beta, chains, rng)
    sample = Sample(drawn, logliks, np.full((len(logliks), len(walk.beliefs)), np.nan))
    power, log_mean, variance, problems = 0.0, 0.0, 0.0, list[str]()
    try:
        sample = sample._replace(values=walk.values(drawn, len(logliks)))
        for stage in range(_MOST_STAGES):
            heights = walk.heights(sample.values).reshape(chains, -1)
            step = _largest_step(heights, 1 - power) if stage + 1 < _MOST_STAGES else 1 - power
            power, logs = 1.0 if step == 1 - power else power + step, step * heights
            log_mean += logsumexp(logs) - math.log(logs.size)
            weights = softmax(logs) * logs.size
            variance += weights.var() / effective_draws(weights) if logs.shape[1] >= MIN_DRAWS else math.inf
            if power == 1 and not stage:
                resampled = sample.take(_resample(logs, draws, rng))
                could = draws * chains >= 2 * MIN_ESS and walk.has_mixed(sample, MIN_ESS)
                if not could or walk.has_mixed(resampled, MIN_ESS):
                    sample = resampled
                    break
            sample, mixed = walk.settle(sample.take(_resample(logs, _WALKERS, rng)), power, draws)
            if not (mixed or problems):
                problems.append("the draws did not mix on their way to a belief that is far from them")
            if power == 1:
                break
        for belief, values in zip(walk.beliefs, sample.values.T, strict=True):
            belief.refuse_unreached(values)
    except OutOfTime:
        problems, variance = [stopped_run()], math.inf
    held = len(sample.logliks) // chains
    kept = (held * np.arange(chains)[:, None] + np.arange(draws) * held // draws).ravel()
    return Tilted(sample.take(kept), float(log_mean), math.sqrt(variance), tuple(problems))


def _largest_step(heights: np.ndarray, most: float) -> float:
    def is_even(step: float) -> bool:
        return bool(
            (softmax(step * heights, axis=1) ** 2).sum(axis=1).max() * _EVEN_SHARE * heights.shape[1] <= 1
        )

    if is_even(most):
        return most
    low, high = 1e-20, most
    for _ in range(20):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if is_even(middle) else (low, middle)
    return low


def _resample(logs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Systematically and in order, so that a repeated draw shows as autocorrelation."""
    places = [
        np.searchsorted(np.cumsum(weights)[:-1], (np.arange(draws) + rng.random()) / draws, "right")
        for weights in softmax(logs, axis=1)
    ]
    return (places + logs.shape[1] * np.arange(len(logs))[:, None]).ravel()


class _Walk:
    def __init__(
        self, plans: Sequence[Plan], drawn: Draws, beta: float, chains: int, rng: np.random.Generator
    ) -> None:
        self._plans, self._beta, self._chains, self._rng = list(plans), beta, chains, rng
        self.beliefs = [
            BeliefDensity(each) for each in dict.fromkeys(b for plan in plans for b in plan.beliefs)
        ]
        self._readers = {plan: cell_reader(plan, plan.data) for plan in plans}
        self._moves = moves_of(plans, drawn, beta)
        sizes = np.array([move.size for move in self._moves])
        self._turns, self._thin, self._seconds = sizes / sizes.sum(), math.ceil(sizes.sum() / 8), 0.0
        questions = [each.stated.question for each in self.beliefs]
        asked = sum(
            10
            * len(q.tabulated.shares)
            * (q.expansion.size + sum(map(math.prod, (p.sizes for p in q.plans))))
            for q in questions
        )
        self._move_seconds = 5e-4 + 2e-9 * chains * _WALKERS * (
            max(plan.terms for plan in plans) * bool(beta) + asked
        )

    def values(self, drawn: Draws, draws: int) -> np.ndarray:
        return np.column_stack([answer(each.stated.question, drawn, draws) for each in self.beliefs])

    def heights(self, values: np.ndarray) -> np.ndarray:
        return np.sum([belief(column) for belief, column in zip(self.beliefs, values.T, strict=True)], axis=0)

    def has_mixed(self, sample: Sample, least: float, rhat: float = math.inf) -> bool:
        """By ranks, since a ratio may be infinite."""
        every = np.nan_to_num(np.hstack([sample.values.round(12), sample.logliks])).T
        ranks = rankdata(every, axis=1).reshape(len(every), self._chains, -1)
        return all(effective_draws(each) >= least and not rank_rhat(each) > rhat for each in ranks)

    def settle(self, walkers: Sample, power: float, draws: int) -> tuple[Sample, bool]:
        """Walk twice as far each time, until the draws have mixed. At the last stage a first walk is discarded."""
        is_last = power == 1
        steps = max(_FEWEST_STEPS, math.ceil(draws / _WALKERS))
        allowed = _STAGE_SECONDS * (5 if is_last else 1) if self._seconds < BUDGET_SECONDS else 0
        affordable = max(1, int(allowed / (steps * self._move_seconds)))
        self._thin = min(self._thin, affordable)
        if is_last:
            walkers = self._walk(walkers, power, _FEWEST_STEPS)[1]
        while True:
            sample, walkers = self._walk(walkers, power, steps)
            least = MIN_ESS * (2 if is_last else 1) * self._chains / 4
            if (
                mixed := self.has_mixed(sample, least, MAX_RHAT if is_last else math.inf)
            ) or 2 * self._thin > affordable:
                return sample, mixed or self.has_mixed(sample, least / 2)
            self._thin *= 2

    def _walk(self, walkers: Sample, power: float, steps: int) -> tuple[Sample, Sample]:
        """Each walker's steps, laid end to end, and where the walkers are now."""
        rng, (drawn, logliks, values), records = self._rng, walkers, []
        count, heights = len(logliks), self.heights(values)
        for done in range(steps):
            for turn in rng.choice(len(self._moves), self._thin, p=self._turns):
                tick("moving the draws to the beliefs", done / steps)
                plan, key, _, propose = self._moves[turn]
                proposed, gain = propose(drawn[key], rng)
                trial, new_logliks = {**drawn, key: proposed}, logliks.copy()
                with np.errstate(divide="ignore", invalid="ignore"):
                    if self._beta:
                        probability = self._readers[plan](*of_plan(plan, trial))
                        new_logliks[:, self._plans.index(plan)] = np.log(probability) @ plan.data.counts
                    new_heights = self.heights(new_values := self.values(trial, count))
                    gain = (
                        gain
                        + self._beta * (new_logliks - logliks).sum(axis=1)
                        + power * (new_heights - heights)
                    )
                stays = ~(np.log1p(-rng.random(count)) < gain)
                for new, old in (
                    (proposed, drawn[key]),
                    (new_logliks, logliks),
                    (new_values, values),
                    (new_heights, heights),
                ):
                    new[stays] = old[stays]
                drawn, logliks, values, heights = trial, new_logliks, new_values, new_heights
            records.append(Sample(drawn, logliks, values))
        self._seconds += steps * self._thin * self._move_seconds

        def joined(arrays: list[np.ndarray]) -> np.ndarray:
            return np.stack(arrays, axis=1).reshape(-1, *arrays[0].shape[1:])

        every = {key: joined([record.drawn[key] for record in records]) for key in drawn}
        return Sample(
            every, joined([r.logliks for r in records]), joined([r.values for r in records])
        ), records[-1]
