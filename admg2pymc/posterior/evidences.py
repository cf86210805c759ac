"""The evidence of each c-component: exact, annealed, or by Laplace's method until it proves to matter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import describe
from admg2pymc.data.table import CountTable
from admg2pymc.graph.masks import Part, names_in, positions
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.evidence.quick import Approximation, QuickEvidence
from admg2pymc.inference.families import Cells, family_cost
from admg2pymc.inference.states import choose_concentrations
from admg2pymc.posterior.mcmc.surrogate import Families, families_of
from admg2pymc.priors import LatentClass, setting_for
from admg2pymc.runtime.seeds import stream

MAX_JOINT_STATES = 256
# Work is counted in multiplications, and not timed, so that a seed always gives the same result.
SECOND = 9e7
MAX_RUN, OVERHEAD = 4 * SECOND, SECOND / 2000
# What settling may spend: on a component's first run, on a later one, and unasked on all its runs.
_FIRST_RUN, _QUICK_RUN, _TRIFLE = SECOND / 8, SECOND / 30, SECOND / 200
_NEGLIGIBLE = 15.0  # once more states cost this many nats, still more are not tried
_MINOR = 2.0  # a term whose upper bound is this far below another's value can wait for its first run
_POOLED_WEIGHT = 2  # what the scatter of other terms' runs counts for, in runs


class Run(NamedTuple):
    length: int
    log_evidence: float
    least_variance: float  # if every move mixed fully


class Term(NamedTuple):
    """What is known of a component's evidence at one number of states."""

    states: tuple[int, ...]
    laplace: Approximation
    log_evidence: float
    runs: tuple[Run, ...] = ()
    annealed: bool = False  # not until there are runs that found the mode
    effort: int = 0  # the runs' total length
    scatter: float = 0.0  # their sum of squares, as if each had length 1
    least_variance: float = 0.0  # of a run of length 1

    def with_run(self, run: Run) -> Term:
        runs = (*self.runs, run)
        lengths, values, least_variances = np.array(runs).T
        weights = lengths / lengths.sum()
        mean = float(np.logaddexp.reduce(values + np.log(weights)))
        annealed = mean >= self.laplace.least
        return self._replace(
            log_evidence=mean if annealed else self.laplace.log_evidence,
            runs=runs,
            annealed=annealed,
            effort=self.effort + run.length,
            scatter=float(lengths @ (values - weights @ values) ** 2),
            least_variance=float((lengths * least_variances).mean()),
        )

    def variance(self, inflation: float) -> float:
        """Of `log_evidence`. Moves do not mix fully, so runs vary by `inflation` times their least."""
        if not self.annealed:
            return ((self.laplace.most - self.laplace.log_evidence) / 2) ** 2
        pooled = self.scatter + _POOLED_WEIGHT * inflation * self.least_variance
        return pooled / (len(self.runs) - 1 + _POOLED_WEIGHT) / self.effort


class Estimate(NamedTuple):
    """A component's evidence, averaged over its numbers of states."""

    terms: tuple[Term, ...]
    choices: float  # one over the prior probability of each term, negligible ones included
    settled: bool  # whether the terms that are quick to anneal have been
    log_evidence: float
    most: float  # by Laplace's method alone

    @classmethod
    def of(cls, terms: Sequence[Term], choices: float, settled: bool) -> Estimate:
        if not terms:
            return cls((), choices, settled, -math.inf, -math.inf)
        totals = np.logaddexp.reduce([(term.log_evidence, term.laplace.most) for term in terms])
        return cls(tuple(terms), choices, settled, *(totals - math.log(choices)).tolist())

    def share(self, term: Term) -> float:
        return math.exp(term.log_evidence - self.log_evidence) / self.choices

    def error(self, inflation: float) -> float:
        return math.sqrt(sum(self.share(term) ** 2 * term.variance(inflation) for term in self.terms))

    @property
    def fitting_work(self) -> float:
        """A fit costs about as much as the shortest run."""
        return sum(OVERHEAD + term.laplace.work for term in self.terms) * (1 + self.settled)

    @property
    def laplace_share(self) -> float:
        return sum(self.share(term) for term in self.terms if not term.annealed)


@dataclass(frozen=True)
class Estimator:
    """Computes evidences. Each is a function of the seed and the component alone, wherever it is run."""

    table: CountTable
    prior: LatentClass
    max_states: int
    seed: int

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.table)

    def families(self) -> Families:
        """What a compiled chain needs to work `family` out for itself. Each thread needs its own."""
        return families_of(self._cells, self.prior.table_concentrations)

    def family(self, child: int, parents: int) -> float:
        """The exact log evidence of an unconfounded variable."""
        cells, concentrations = self._cells, self.prior.table_concentrations
        return -family_cost(cells, child, parents, concentrations)

    def state_choices(self, part: Part) -> list[tuple[int, ...]]:
        """Equally probable states of the causes. Those that the prior leaves open share one number."""
        fixed = [
            setting_for(self.prior.states, names_in(cause, self.table.variables)) for cause in part.causes
        ]
        choices = {tuple(size or shared for size in fixed) for shared in range(2, self.max_states + 1)}
        return sorted(states for states in choices if math.prod(states) <= MAX_JOINT_STATES)

    def approximate(self, part: Part) -> Estimate:
        """By Laplace's method, and settled as well if that costs no more."""
        choices, plan, rng = self.state_choices(part), self._plan(part), stream(self.seed, "laplace", part)
        terms: list[Term] = []
        for states in choices:
            laplace = self._at(part, plan, states).approximate(rng)
            terms.append(Term(states, laplace, laplace.log_evidence))
            # A fit can miss its mode, so one poor term does not end the list.
            if max(t.laplace.most for t in terms[-2:]) < max(t.log_evidence for t in terms) - _NEGLIGIBLE:
                break
        estimate = Estimate.of(terms, len(choices) * self._other_concentrations(part, plan), settled=False)
        trifling = sum(term.laplace.work for term in terms) <= _TRIFLE
        return self._settle(part, plan, estimate) if trifling else estimate

    def settle(self, part: Part, estimate: Estimate) -> Estimate:
        """Anneal once each term that is quick and might count. Laplace's errors would not average out."""
        return self._settle(part, self._plan(part), estimate)

    def anneal(self, part: Part, jobs: Sequence[tuple[Term, int]]) -> list[Run]:
        """The next run of each of some terms, of the given length."""
        plan = self._plan(part)
        return [self._run(part, plan, term, length) for term, length in jobs]

    def _settle(self, part: Part, plan: Plan, estimate: Estimate) -> Estimate:
        terms = list(estimate.terms)
        for place, term in enumerate(terms):
            best = max(other.log_evidence for other in terms)
            affordable = _QUICK_RUN if any(other.annealed for other in terms) else _FIRST_RUN
            if term.laplace.work <= affordable and term.laplace.most > best - _MINOR:
                terms[place] = term.with_run(self._run(part, plan, term, 1))
        return Estimate.of(terms, estimate.choices, settled=True)

    def _run(self, part: Part, plan: Plan, term: Term, length: int) -> Run:
        rng = stream(self.seed, "anneal", part, term.states, len(term.runs))
        return Run(length, *self._at(part, plan, term.states).anneal(length, rng))

    def _plan(self, part: Part) -> Plan:
        component = part.named(self.table.variables)
        return choose_concentrations(
            describe(component, self.table, self.prior, set(component.members)), self.prior
        )

    def _at(self, part: Part, plan: Plan, states: tuple[int, ...]) -> QuickEvidence:
        causes = (names_in(cause, self.table.variables) for cause in part.causes)
        return QuickEvidence(plan.with_states(dict(zip(causes, states, strict=True))))

    def _other_concentrations(self, part: Part, plan: Plan) -> float:
        """What taking each table's best concentration overstates the evidence by, judged without the causes."""
        if len(self.prior.table_concentrations) == 1:
            return 1.0
        chosen = sum(Conjugate.of_table(plan, table).log_evidence() for table in plan.tables)
        return math.exp(chosen - sum(map(self.family, positions(part.members), part.parents)))
