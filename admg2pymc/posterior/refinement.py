"""Spends a budget of annealing on the evidences that the edge probabilities depend on most."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from admg2pymc.graph.masks import Part
from admg2pymc.posterior.estimates import Annealing, Term
from admg2pymc.posterior.evidences import MAX_RUN, OVERHEAD, SECOND, Estimator
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.posterior.target import LEAST_INFLATION, GraphTarget
from admg2pymc.runtime.tasks import run_tasks

_PASS = SECOND / 2
_ROUGH_ERROR = 0.6  # above this, an error in a log evidence is too skewed to carry through by derivatives
_BENEFIT = 2.0  # standard errors
_MISSED_MODE = 0.02  # the chance that Laplace's method was taken far from the best mode
_MOST_INFLATION = 200.0  # so that one wild term does not speak for all
# In units of the target error: the optimistic mass at which a rough term gets a first run, another, or is a fault.
_FIRST_RUN, _ANOTHER_RUN, _FAULT = 0.02, 0.5, 4.0
_WORTH = SECOND / 20  # the work that a unit of that mass pays for, in a first run
# In the same units: the error that evidences may leave in an edge, and what is better if it comes cheap.
# At the first, the gap allowed between two replicates is four standard errors of what their evidences add to it.
_AIM, _POLISHED = 0.35, 0.2
SHIFT = 4.0  # in the same units: how far further annealing may move an edge of a finished sample

Job = tuple[Part, int, int]  # a component, which of its terms, and the length of the run


class Refiner:
    """`rare` holds rough probabilities of components, for those that the sample lacks."""

    def __init__(
        self, target: GraphTarget, target_mcse: float, executor: Executor | None, effort: int = 1
    ) -> None:
        self._target, self._mcse, self._executor = target, target_mcse, executor
        self._aim = _AIM / math.sqrt(effort)

    def refine(
        self,
        sample: GraphSample,
        parts: list[Part],
        rare: Mapping[Part, float],
        budget: float,
        polish: float = 0,
        rough: bool = False,
    ) -> GraphSample:
        """The sample, reweighted after annealing what might be far off and then, unless `rough`, what is imprecise."""
        for aim, work in ((math.inf if rough else self._aim, budget), (_POLISHED, polish)):
            sample, rare = self._anneal(sample, parts, rare, aim, work)
        return sample

    def check(
        self, sample: GraphSample, parts: list[Part], rare: Mapping[Part, float], budget: float
    ) -> tuple[GraphSample, list[str]]:
        """The chains' draws, reweighted after annealing the rough evidences that they met, and their faults."""
        revised, now = self._anneal(sample, parts, rare, self._aim, budget)
        shift = sample.distance_to(revised)
        gain = math.fsum(now[part] for part in now.keys() - set(parts) if now[part] > self._mcse / 5)
        faults = self.faults(revised, parts, now)
        if max(shift / SHIFT, gain) > self._mcse:
            faults = [f"better evidences move an edge by about {min(max(shift, gain), 1):.2f}"]
        return revised, faults

    def faults(self, sample: GraphSample, parts: list[Part], rare: Mapping[Part, float]) -> list[str]:
        count = len(
            {part for part, _, _, mass in self._optimistic_masses(sample, parts, rare) if mass > _FAULT}
        )
        return [f"{count} of the evidences that might matter are too rough"] if count else []

    def _anneal(
        self, sample: GraphSample, parts: list[Part], rare: Mapping[Part, float], aim: float, budget: float
    ) -> tuple[GraphSample, Mapping[Part, float]]:
        edges, log_evidence = sample.edges(), self._target.log_evidence
        while budget > 0:
            jobs = self._doubtful(sample, parts, rare) or self._imprecise(sample, parts, edges, aim)
            if not jobs:
                break
            former = {part: log_evidence(part) for part in (*parts, *rare)}
            budget -= self._run(jobs, min(budget, _PASS))
            sample = self.reweighted(sample, parts, [former[part] for part in parts])
            rare = {part: rare[part] * math.exp(min(log_evidence(part) - former[part], 50)) for part in rare}
        return sample, rare

    def _optimistic_masses(
        self, sample: GraphSample, parts: list[Part], rare: Mapping[Part, float]
    ) -> Iterator[tuple[Part, int, Term, float]]:
        """Each rough term, with its probability given the benefit of the doubt, over the target error."""
        for part, mass in {
            **rare,
            **dict(zip(parts, sample.component_masses().tolist(), strict=True)),
        }.items():
            estimate = self._target.estimates[part]
            for place, term in enumerate(estimate.terms if mass > 0 else ()):
                if (error := math.sqrt(term.variance(self._target.inflation))) > _ROUGH_ERROR:
                    log_mass = (
                        math.log(mass)
                        - math.log(estimate.choices)
                        + term.log_evidence
                        - estimate.log_evidence
                    )
                    bound = math.exp(min(log_mass + _BENEFIT * error, 0))
                    yield part, place, term, max(bound, 0 if term.runs else _MISSED_MODE * mass) / self._mcse

    def _doubtful(self, sample: GraphSample, parts: list[Part], rare: Mapping[Part, float]) -> list[Job]:
        """Runs of the rough terms that might matter, cheap and promising ones first."""
        ranked = []
        for part, place, term, mass in self._optimistic_masses(sample, parts, rare):
            job = part, place, _next_length(term)
            least = _ANOTHER_RUN if term.runs else min(max(_FIRST_RUN, self._work(job) / _WORTH), _FAULT / 2)
            if mass > least and term.laplace.work <= MAX_RUN:
                ranked.append((self._work(job) / mass, job))
        return [job for _, job in sorted(ranked)]

    def _imprecise(self, sample: GraphSample, parts: list[Part], edges: np.ndarray, aim: float) -> list[Job]:
        """The runs that remove nearly the most variance, for their work, from edges that have too much."""
        influence = sample.influence(edges) ** 2
        variances = sample.evidence_errors**2 @ influence
        weights = influence @ np.where(variances > (aim * self._mcse) ** 2, variances, 0)
        ranked = []
        for number in np.flatnonzero(weights > weights.max(initial=0) * 1e-8).tolist():
            estimate = self._target.estimates[parts[number]]
            for place, term in enumerate(estimate.terms):
                if term.laplace.work <= MAX_RUN:
                    job = parts[number], place, _next_length(term)
                    removed = term.variance(self._target.inflation) * job[2] / (term.effort + job[2])
                    ranked.append(
                        (weights[number] * estimate.share(term) ** 2 * removed / self._work(job), job)
                    )
        ranked.sort(reverse=True)
        return [job for use, job in ranked if use > ranked[0][0] / 6]

    def _run(self, jobs: list[Job], budget: float) -> float:
        """Do the first jobs, as far as the budget goes, and return the work done."""
        estimator, estimates = self._target.estimator, self._target.estimates
        batches = list(self._batches(jobs, budget))
        assert estimator is not None
        tasks = [
            partial(_runs, estimator, [(p, estimates[p].terms[i], k) for p, i, k in batch])
            for batch in batches
        ]
        for batch, runs in zip(
            batches, run_tasks(tasks, self._executor, "Annealing evidences", len(tasks)), strict=True
        ):
            for (part, place, _), run in zip(batch, runs, strict=True):
                estimates[part] = estimates[part].with_run(place, run)
        self._learn_inflation()
        return sum(self._work(job) for batch in batches for job in batch)

    def _learn_inflation(self) -> None:
        """A few runs of one term cannot show how much they vary, but those of all terms together can."""
        terms = [t for estimate in self._target.estimates.values() for t in estimate.terms if len(t.runs) > 1]
        ratios = [
            min(t.scatter / (t.least_variance * (len(t.runs) - 1) + 1e-9), _MOST_INFLATION) for t in terms
        ]
        self._target.inflation = max(math.fsum(ratios) / max(len(ratios), 1), LEAST_INFLATION)

    def reweighted(self, sample: GraphSample, parts: list[Part], former: list[float]) -> GraphSample:
        """Under the present evidences, in place of the `former` ones."""
        estimates = [self._target.estimates[part] for part in parts]
        # A component with too many joint states has no evidence, before or after.
        change = [
            e.log_evidence - old if e.terms else -np.inf for e, old in zip(estimates, former, strict=True)
        ]
        with np.errstate(divide="ignore"):
            log_weights = np.log(sample.probabilities) + np.append(change, 0)[sample.components].sum(axis=1)
        weights = np.exp(log_weights - log_weights.max())
        return replace(
            sample,
            probabilities=weights / weights.sum(),
            evidence_errors=np.array([estimate.error(self._target.inflation) for estimate in estimates]),
            laplace_shares=np.array([estimate.laplace_share for estimate in estimates]),
        )

    def _batches(self, jobs: list[Job], budget: float) -> Iterator[list[Job]]:
        batch: list[Job] = []
        work = 0.0
        for job in jobs:
            batch.append(job)
            work += self._work(job)
            if work >= budget:
                break
            if work >= SECOND / 8:
                yield sorted(batch)
                batch, work, budget = [], 0.0, budget - work
        if batch:
            yield sorted(batch)

    def _work(self, job: Job) -> float:
        part, place, length = job
        return length * self._target.estimates[part].terms[place].laplace.work + OVERHEAD


def _next_length(term: Term) -> int:
    """Longer runs are less skewed, so each is as long as all before it, up to about a second."""
    return max(1, min(term.effort, int(SECOND / term.laplace.work)))


def _runs(estimator: Estimator, jobs: list[tuple[Part, Term, int]]) -> list[Annealing]:
    return [estimator.anneal(*job) for job in jobs]
