"""What is known of a confounded component's evidence: at each number of states, and averaged over them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from admg2pymc.inference.evidence.quick import Approximation

_POOLED_WEIGHT = 2  # what the scatter of other terms' runs counts for, in runs
_DIMINISHING = 0.7  # nats for each cause: how much less a further state gains than the last
UNFORESEEN = 1.5  # about the most that it gains where Laplace's method sees no gain
_CARRIED = 0.25  # and the share of the last gain that it may have besides
_NOISE = 2.0  # nats allowed for the errors of the terms that another is inferred from
_MARGIN = 4.0  # nats by which a poor mode is allowed to lower the most that an evidence is likely to be


class Annealing(NamedTuple):
    length: int
    log_evidence: float
    least_variance: float  # if every move mixed fully


class Term(NamedTuple):
    """At one number of states."""

    states: tuple[int, ...]
    laplace: Approximation
    log_evidence: float
    most: float  # until it is annealed: the most that it is likely to be
    promise: float  # until then: what decides whether its first run can wait
    runs: tuple[Annealing, ...] = ()
    annealed: bool = False  # not until there are runs that found the mode
    effort: int = 0  # the runs' total length
    scatter: float = 0.0  # their sum of squares, as if each had length 1
    least_variance: float = 0.0  # of a run of length 1

    @classmethod
    def of(cls, states: tuple[int, ...], laplace: Approximation) -> Term:
        return cls(states, laplace, laplace.log_evidence, laplace.most, laplace.most)

    def with_run(self, run: Annealing) -> Term:
        runs, effort = (*self.runs, run), self.effort + run.length
        mean = _log_sum([value + math.log(length / effort) for length, value, _ in runs])
        centre = sum(length * value for length, value, _ in runs) / effort
        annealed = mean >= self.laplace.least
        return self._replace(
            log_evidence=mean if annealed else self.laplace.log_evidence,
            runs=runs,
            annealed=annealed,
            effort=effort,
            scatter=sum(length * (value - centre) ** 2 for length, value, _ in runs),
            least_variance=sum(length * least for length, _, least in runs) / len(runs),
        )

    def following(self, earlier: Sequence[Term]) -> Term:
        """A term that has had no run, judged by those with fewer states.

        Laplace's method falls further short with every state that the data does not need, by up to ten nats. But
        the log evidence is about concave in the states, and gains little where that method sees no gain.
        """
        last, causes = earlier[-1], len(self.states)
        rise = last.log_evidence - earlier[-2].log_evidence if len(earlier) > 1 else math.inf
        foreseen = max(self.laplace.log_evidence - last.laplace.log_evidence, 0)
        carried = _CARRIED * max(rise, 0) if len(earlier) > 1 else 0
        ceiling = last.log_evidence + min(rise, foreseen + UNFORESEEN + carried)
        guess = last.log_evidence + min(rise, 0) - _DIMINISHING * causes
        value = max(self.laplace.log_evidence, guess)
        most = max(ceiling, value + 1) + _NOISE
        promise = max(value, ceiling - _DIMINISHING * causes)
        return self._replace(log_evidence=value, most=most, promise=promise)

    def variance(self, inflation: float) -> float:
        """Of `log_evidence`. Moves do not mix fully, so runs vary by `inflation` times their least."""
        if not self.annealed:
            return ((self.most - self.log_evidence) / 2) ** 2
        pooled = self.scatter + _POOLED_WEIGHT * inflation * self.least_variance
        return pooled / (len(self.runs) - 1 + _POOLED_WEIGHT) / self.effort


class Estimate(NamedTuple):
    """Averaged over the numbers of states."""

    terms: tuple[Term, ...]
    choices: float  # one over the prior probability of each term, negligible ones included
    settled: bool  # whether the terms that are quick to anneal have been
    log_evidence: float
    most: float  # by Laplace's method alone

    @classmethod
    def of(cls, terms: Sequence[Term], choices: float, settled: bool) -> Estimate:
        if not terms:
            return cls((), choices, settled, -math.inf, -math.inf)
        judged: list[Term] = []
        anchored = False
        for term in terms:
            inferred = anchored and not term.runs
            judged.append(term.following(judged) if inferred else term)
            anchored = inferred or term.annealed
        value, most = _log_sum([t.log_evidence for t in judged]), _log_sum([t.laplace.most for t in judged])
        return cls(
            tuple(judged), choices, settled, value - math.log(choices), most - math.log(choices) + _MARGIN
        )

    def with_run(self, place: int, run: Annealing) -> Estimate:
        terms = list(self.terms)
        terms[place] = terms[place].with_run(run)
        return Estimate.of(terms, self.choices, self.settled)

    def share(self, term: Term) -> float:
        return math.exp(term.log_evidence - self.log_evidence) / self.choices

    def error(self, inflation: float) -> float:
        return math.sqrt(sum(self.share(term) ** 2 * term.variance(inflation) for term in self.terms))

    @property
    def likeliest(self) -> float:
        """The log evidence, with an allowance for the shortfall of Laplace's method if that is all there is."""
        annealed = any(term.annealed for term in self.terms)
        return self.log_evidence if annealed else (self.log_evidence + self.most - _MARGIN) / 2

    @property
    def laplace_share(self) -> float:
        return sum(self.share(term) for term in self.terms if not term.annealed)


def _log_sum(values: Sequence[float]) -> float:
    top = max(values)
    return top + math.log(sum(math.exp(value - top) for value in values))
