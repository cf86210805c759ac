"""The last stage of a round: the draws that the result is made of."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.mcmc.chain import Chain
from admg2pymc.posterior.mcmc.ensemble import Drawn, Ensemble
from admg2pymc.posterior.mcmc.importance import Draw, log_weights, truncated, way_back
from admg2pymc.posterior.mcmc.neighbours import OVERLOOKED
from admg2pymc.posterior.mcmc.pacing import Pacer
from admg2pymc.posterior.mcmc.tuning import pilot_draws
from admg2pymc.posterior.sample import GraphSample, systematic
from admg2pymc.runtime.clock import OutOfTime
from admg2pymc.runtime.seeds import stream

_STRETCHES, _STEPS_PER_TASK = 40, 100_000
_BURN_IN_STRETCHES, _BURN_IN_SHARE = 4, 24  # the sample is so many times as long as each
_LONGEST = 6  # times the draws asked for, to which a longer sample is thinned
_FURTHER = 1.25  # times as long, at least, when a sample goes on
_MOST_HELD_BACK = 0.1  # of the draws, in stays that were cut short; and of the weight
_FEW_TRIED = 0.08  # of the draws
_HASTY_THIN = 50


class Sampling:
    """Markov chains: the proposals, the guesses and the set of cached components stay as they are at the start."""

    def __init__(self, chains: Ensemble, number: int, thin: int, effort: int) -> None:
        self._chains, self._thin, self._effort = chains, thin, effort
        self._activity = f"Sampling, round {number}"
        self._rng = stream(chains.options.random_seed, "roulette", number)
        self._draws = [[Draw(chain.state, 0)] for chain in chains.chains]
        self._burnt, self._pace = 0, 0.0
        self._logs = np.zeros((len(self._draws), 0))  # the weights of the draws after the burn-in
        self._evidences: dict[Part, float] = {}  # under which those weights hold
        self._cut, self._lost = 0, 0.0  # draws, and the share of the weight
        self._heavy: dict[Part, None] = {}  # the components that were held to a limit, in order

    def run(self) -> Drawn:
        """Another call goes on from the last, under the evidences as they are by then.

        If the clock stops a sample that is being lengthened, what it had before is returned.
        """
        samples: list[Drawn] = []
        try:
            samples.extend(self._lengthened())
        except OutOfTime:
            if not samples:
                raise
        self._evidences = {part: own.log_evidence for part, own in self._chains.target.estimates.items()}
        return samples[-1]

    def _lengthened(self) -> Iterator[Drawn]:
        """A sample that nearly reaches its aim goes on, which costs less than another round."""
        options, longest = self._chains.options, _LONGEST * self._chains.options.draws
        if done := self._logs.shape[1]:
            self._follow_evidences()
            self._grow(max(done, min(math.ceil(done * _FURTHER), longest)))
        else:
            self._burn_in()
            self._grow(options.draws)
        while True:
            yield (drawn := self._resampled())
            done = self._logs.shape[1]
            needed = done * options.lengthening(drawn.sample)
            if options.too_short or not done < needed <= longest:
                return
            self._grow(min(math.ceil(needed + options.draws / 4), longest))

    def _burn_in(self) -> None:
        chains = self._chains
        chains.begin(self._activity, frozen=True)
        chains.pacer = Pacer(chains.target)  # a search's trials cost far more than these
        for _ in range(_BURN_IN_STRETCHES):
            self._extend(chains.options.draws // _BURN_IN_SHARE + 1, chains.pacer.pace(chains.allowance))
        self._burnt, self._pace = len(self._draws[0]), chains.pacer.pace(chains.allowance)

    def _grow(self, wanted: int) -> None:
        """To so many weighed draws in each chain."""
        chains, done = self._chains, self._logs.shape[1]
        per_task = max(1, min(_STEPS_PER_TASK // self._thin, chains.options.draws // _STRETCHES))
        for first in range(done, wanted, per_task):
            chains.activity = f"{self._activity}: {first / wanted:.0%}"
            self._extend(min(per_task, wanted - first), self._pace)
        new = [draw for own in self._draws for draw in own[self._burnt + done :]]
        weighed = log_weights(
            new, self._effort, self._rng, chains.interactions, chains.target, chains.executor
        )
        self._logs = np.hstack([self._logs, weighed.reshape(len(self._draws), -1)])

    def _follow_evidences(self) -> None:
        """Weigh the draws so far as if they had been made under the present evidences."""
        estimates = self._chains.target.estimates
        changes = {
            p: estimates[p].log_evidence - was for p, was in self._evidences.items() if estimates[p].terms
        }
        gains = np.array(
            [
                [sum(changes.get(part, 0) for part in draw.graph.parts()) for draw in own]
                for own in self._weighed
            ]
        )
        self._logs += gains - logsumexp(gains, b=1 / gains.size)

    @property
    def _weighed(self) -> list[list[Draw]]:
        return [own[self._burnt :][: self._logs.shape[1]] for own in self._draws]

    def faults(self, sample: GraphSample, parts: list[Part]) -> list[str]:
        """Whether the limits on weights and stays held back much. A run with their components fitted tells."""
        if not self._heavy:
            return []
        chains, activity = self._chains, "Checking the weights"
        chains.target.estimate_all(list(self._heavy), True, chains.executor, activity)
        # These may stand for many like them, which no run can show.
        if max(self._cut / sum(map(len, self._draws)), self._lost) > _MOST_HELD_BACK:
            return ["the draws were kept from many hidden causes that may together be probable"]
        chains.begin(activity, frozen=False)
        free = chains.collected(chains.draw(pilot_draws(chains), self._thin, 0.0), self._thin)
        shortfall = free.sample.mass_of(free.parts, self._heavy) - sample.mass_of(parts, self._heavy)
        fault = "the draws were kept from hidden causes that prove to be probable"
        return [fault] if shortfall > OVERLOOKED * chains.options.target_mcse else []

    def _extend(self, count: int, pace: float) -> None:
        for own, new in zip(self._draws, self._chains.draw(count, self._thin, pace), strict=True):
            own += new
        patience = self._patience()
        for chain, own in zip(self._chains.chains, self._draws, strict=True):
            if (place := way_back(own, patience)) is not None:
                chain.place(own[place].graph)
                self._cut += patience
                self._heavy |= dict.fromkeys(part for draw in own[place:] for part in draw.tried)

    def _patience(self) -> int:
        """The longest stay. Where trials hold much of the probability, to cut long stays would be to lose it."""
        options = self._chains.options
        tried = np.median([np.mean([draw.uncached > 0 for draw in own]) for own in self._draws])
        return round(math.sqrt(options.draws * options.chains) * max(1.0, float(tried) / _FEW_TRIED))

    def _resampled(self) -> Drawn:
        draws, logs = self._weighed, self._logs
        weights, heavy = truncated([draw for own in draws for draw in own], logs.ravel())
        self._heavy |= dict.fromkeys(heavy)
        self._lost = -math.expm1(min(math.log(weights.sum()) - logsumexp(logs), 0))
        places = systematic(weights.reshape(logs.shape), logs.shape[1]).tolist()
        kept = [[own[place] for place in chosen] for own, chosen in zip(draws, places, strict=True)]
        return self._chains.collected(kept, self._thin)


def sample_in_haste(chains: Ensemble, draws: int, starts: list[MaskGraph]) -> GraphSample:
    """Draws among the components met so far. A chain that was stopped while hot is better off at a start."""
    chains.activity, chains.cached, steps = "Sampling", None, draws * _HASTY_THIN // 2
    chains.each(Chain.wander, steps, 1.0, 0.0)
    for start in starts:
        chains.each(Chain.explore, start._replace(causes=chains.target.start.causes), steps, 0.0)
    chains.begin("Sampling", frozen=False)
    return chains.collected(chains.draw(draws, _HASTY_THIN, 0.0), _HASTY_THIN).sample
