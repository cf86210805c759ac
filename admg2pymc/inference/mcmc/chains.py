"""Several chains on one ladder, advanced in short tasks that can run anywhere."""

from __future__ import annotations

import math
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from admg2pymc.inference.mcmc.kernel import Draws, Kernel
from admg2pymc.inference.mcmc.start import start
from admg2pymc.inference.mcmc.tempering import Replicas, Trace
from admg2pymc.runtime.tasks import Job

_TASK_SECONDS = 0.32
_KEPT_PER_TASK = 256
_LATENT_CLASS_CANDIDATES = 3
_OVERSHOOT = 4.0


class Chain(NamedTuple):
    replicas: Replicas
    rng: np.random.Generator


class Chains:
    """The chains of one component. `ladder` is (rungs, 2): each rung's beta and hole penalty."""

    def __init__(self, kernel: Kernel, generators: list[np.random.Generator], beta: float) -> None:
        self.kernel = kernel
        self.ladder = np.array([[beta, np.inf]])
        self.seconds = 0.0  # nominal work so far
        # Each chain anneals its candidates and keeps the best.
        candidates = _LATENT_CLASS_CANDIDATES if kernel.has_local_modes else 1
        self._candidates = [
            Chain(Replicas.of(*(part[None] for part in start(kernel.plan, child, kernel))), child)
            for rng in generators
            for child in rng.spawn(candidates)
        ]
        self._chains = self._candidates[::candidates]
        self.forget()

    def __len__(self) -> int:
        return len(self._chains)

    @property
    def scan_seconds(self) -> float:
        """The work of one scan of every chain."""
        return self.kernel.sweep_seconds * len(self.ladder) * len(self)

    @property
    def swap_rate(self) -> np.ndarray:
        """(chains, rungs - 1), since the ladder was set."""
        rates = [replicas.swap_chance / max(replicas.scans[0] - 1, 1) for replicas, _ in self._chains]
        return np.minimum(rates, 1.0)

    @property
    def mean_probability(self) -> np.ndarray:
        """Of each reported cell, over the draws since `forget`."""
        return self._summed / self._kept

    def forget(self) -> None:
        self._summed, self._kept = np.zeros(len(self.kernel.reported.counts)), 0

    def anneal(self, sweeps: int) -> Job[None]:
        """Cool to the target. Every other chain arrives from below it, so that hysteresis shows as disagreement."""
        if sweeps == 0:
            return
        beta, each = self.ladder[0, 0], len(self._candidates) // len(self)
        hottest = min(beta, 1 / self.kernel.plan.n)
        schedules = []
        for index in range(len(self._candidates)):
            turn = beta * (_OVERSHOOT if index // each % 2 else 1)
            logs = np.interp(np.linspace(0, 1, sweeps), [0, 0.6, 0.75], np.log([hottest, turn, beta]))
            schedules.append(np.stack([np.exp(logs), np.full(sweeps, np.inf)], axis=1)[:, None])
        trace = yield from self._advance(self._candidates, schedules, sweeps)
        fit = trace.loglik[:, -math.ceil(sweeps / 4) :, 0].mean(axis=1).reshape(len(self), each)
        self._chains = [
            self._candidates[chain * each + best] for chain, best in enumerate(fit.argmax(axis=1))
        ]

    def set_ladder(self, ladder: np.ndarray) -> None:
        """Each new rung takes a copy of the nearest replica that is at least as cold, which has no more holes."""
        old = [(-beta, -penalty) for beta, penalty in self.ladder]
        source = [sum(rung <= (-beta, -penalty) for rung in old[1:]) for beta, penalty in ladder]
        for index, (replicas, rng) in enumerate(self._chains):
            chosen = replicas.at_rung[source]
            self._chains[index] = Chain(
                Replicas.of(replicas.tables[chosen], replicas.log_weights[chosen]), rng
            )
        self.ladder = ladder

    def sample(self, draws: int, thin: int = 1, all_rungs: bool = False, keep: bool = False) -> Job[Trace]:
        """More draws, with the chains on the first axis. With `keep`, they count toward `mean_probability`."""
        schedules = [self.ladder[None]] * len(self)
        return self._advance(self._chains, schedules, draws, thin, len(self.ladder) if all_rungs else 1, keep)

    def draw_parameters(self, most: int, thin: int) -> Job[tuple[Trace, Draws]]:
        """One task's worth of draws, each with its weights and tables. The chains are on the first axis."""
        size = min(most, max(1, int(_TASK_SECONDS * len(self) / (self.scan_seconds * thin))))
        results = yield [
            partial(_scan_keeping, self.kernel, chain, self.ladder[None], size, thin)
            for chain in self._chains
        ]
        self._chains[:], traces, kept = zip(*results, strict=True)
        self.seconds += size * thin * self.scan_seconds
        return Trace(*map(np.stack, zip(*traces, strict=True))), Draws(
            *map(np.stack, zip(*kept, strict=True))
        )

    def _advance(
        self,
        chains: list[Chain],
        schedules: list[np.ndarray],
        draws: int,
        thin: int = 1,
        recorded_rungs: int = 1,
        keep: bool = False,
    ) -> Job[Trace]:
        draw_seconds = self.kernel.sweep_seconds * len(self.ladder) * thin
        per_task = max(1, int(_TASK_SECONDS / draw_seconds))
        pieces = []
        for done in range(0, draws, per_task):
            size = min(per_task, draws - done)
            kept = min(math.ceil(size / 8 / self.kernel.draws_per_sweep), _KEPT_PER_TASK) if keep else 0
            parts = [
                schedule if len(schedule) == 1 else schedule[done : done + size] for schedule in schedules
            ]
            results = yield [
                partial(_scan, self.kernel, chain, part, size, thin, recorded_rungs, kept)
                for chain, part in zip(chains, parts, strict=True)
            ]
            chains[:], traces, summed = zip(*results, strict=True)
            pieces.append(Trace(*map(np.stack, zip(*traces, strict=True))))
            self._summed += sum(summed)
            self._kept += kept * len(chains)
            self.seconds += size * draw_seconds * len(chains)
        return joined(pieces)


def joined(traces: list[Trace]) -> Trace:
    return Trace(*(np.concatenate(parts, axis=1) for parts in zip(*traces, strict=True)))


def _scan(
    kernel: Kernel, chain: Chain, schedule: np.ndarray, draws: int, thin: int, recorded_rungs: int, kept: int
) -> tuple[Chain, Trace, np.ndarray]:
    chain = deepcopy(chain)  # a task that is run again must start from the same state
    trace, parameters = kernel.scan(chain.replicas, schedule, draws, chain.rng, thin, recorded_rungs, kept)
    return chain, trace, kernel.summed_probabilities(*parameters)


def _scan_keeping(
    kernel: Kernel, chain: Chain, schedule: np.ndarray, draws: int, thin: int
) -> tuple[Chain, Trace, Draws]:
    chain = deepcopy(chain)
    return chain, *kernel.scan(chain.replicas, schedule, draws, chain.rng, thin, 1, draws)
