"""The last stage of a round: the draws that the result is made of."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp, softmax

from admg2pymc.graph.masks import Part
from admg2pymc.posterior.mcmc.chain import GraphChain
from admg2pymc.posterior.mcmc.importance import Draw, log_weights
from admg2pymc.posterior.mcmc.pacing import Pacer
from admg2pymc.posterior.mcmc.replicate import Drawn, Replicate
from admg2pymc.posterior.sample import GraphSample, systematic

_STRETCHES, _STEPS_PER_TASK = 40, 100_000
_BURN_IN_STRETCHES, _BURN_IN_SHARE = 4, 24  # the sample is so many times as long as each
_CHECK_BUDGETS = 4
_HASTY_DRAWS, _HASTY_THIN = 200, 50


class WeightedDraws:
    """Of Markov chains: the proposals, the guesses and the set of cached components stay as they are at the start."""

    def __init__(self, replicate: Replicate) -> None:
        self._replicate = replicate
        self._draws: list[list[Draw]] = [[] for _ in replicate.chains]
        self._logs = np.zeros((len(self._draws), 0))  # their weights
        self._evidences: dict[Part, float] = {}  # under which those weights hold
        replicate.begin("sampling", frozen=True)
        # The burn-in also finds the pace of trials that the round can afford. A search's trials cost far more.
        replicate.pacer = pacer = Pacer(replicate.target)
        for _ in range(_BURN_IN_STRETCHES):
            replicate.draw(replicate.options.draws // _BURN_IN_SHARE + 1, pacer.pace(replicate.allowance))
        self._pace = pacer.pace(replicate.allowance)

    def checked(self, length: int) -> tuple[Drawn, list[str]]:
        """Go on to so many draws a chain, and anneal the rough evidences that they met.

        Returns as many draws as the options ask for, and the faults of those evidences.
        """
        replicate = self._replicate
        drawn = self.grown(length)
        sample, faults = replicate.refiner.check(*drawn, _CHECK_BUDGETS * replicate.budget)
        return drawn._replace(sample=sample.resampled(replicate.options.draws)), faults

    def grown(self, length: int) -> Drawn:
        """So many draws a chain, resampled by their weights under the evidences as they are now."""
        replicate, done = self._replicate, self._logs.shape[1]
        self._follow_evidences()
        per_task = max(1, min(_STEPS_PER_TASK // replicate.thin, replicate.options.draws // _STRETCHES))
        for first in range(done, length, per_task):
            replicate.activity = replicate.doing(f"sampling, {first / length:.0%}")
            stretches = replicate.draw(min(per_task, length - first), self._pace)
            for chain, stretch in zip(self._draws, stretches, strict=True):
                chain += stretch
        new = [draw for chain in self._draws for draw in chain[done:]]
        logs = log_weights(new, replicate.rng, replicate.target, replicate.executor)
        self._logs = np.hstack([self._logs, logs.reshape(len(self._draws), -1)])
        self._evidences = {p: e.log_evidence for p, e in replicate.target.estimates.items() if e.terms}
        places = systematic(softmax(self._logs, axis=1), length).tolist()
        return replicate.collected(
            [[chain[place] for place in kept] for chain, kept in zip(self._draws, places, strict=True)]
        )

    def _follow_evidences(self) -> None:
        """Weigh the draws so far as if they had been made under the present evidences."""
        if self._logs.size:
            log_evidence = self._replicate.target.log_evidence
            changes = {part: log_evidence(part) - was for part, was in self._evidences.items()}
            gains = np.array(
                [
                    [sum(changes.get(part, 0) for part in draw.fitted) for draw in chain]
                    for chain in self._draws
                ]
            )
            self._logs += gains - logsumexp(gains, b=1 / gains.size)


def sample_in_haste(stopped: Replicate) -> GraphSample:
    """Draws among the components met so far, by new chains: after Ctrl-C the old ones may still be running."""
    options, steps = stopped.options, _HASTY_DRAWS * _HASTY_THIN // 2
    replicate = Replicate(stopped.target.snapshot(), options, options.chains, stopped.seed, None)
    replicate.thin = _HASTY_THIN
    replicate.each(GraphChain.restart, steps, True)
    for graph in stopped.footholds:
        replicate.each(GraphChain.explore, graph, steps // 4, 0.0)
    replicate.begin("sampling", frozen=False)
    return replicate.collected(replicate.draw(min(options.draws, _HASTY_DRAWS), 0.0)).sample
