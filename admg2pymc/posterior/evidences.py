"""The evidence of each c-component: exact, annealed, or by Laplace's method until it proves to matter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from admg2pymc.data.table import CountTable
from admg2pymc.inference.evidence.quick import Approximation, ComponentCells, Part
from admg2pymc.inference.families import Cells
from admg2pymc.posterior.mcmc.walker import Families, families_of, family_evidence
from admg2pymc.posterior.parts import positions
from admg2pymc.priors import CAUSE_CONCENTRATION, TABLE_CONCENTRATION, LatentClass, setting_for
from admg2pymc.runtime.seeds import stream

MAX_JOINT_STATES = 256
# Work is counted in multiplications, and not timed, so that a seed always gives the same result.
SECOND = 9e7
MAX_RUN, OVERHEAD = 4 * SECOND, SECOND / 2000
# What settling may spend: on a component's first run, on a later one, and unasked on all its runs.
_FIRST_RUN, _QUICK_RUN, _TRIFLE = SECOND / 8, SECOND / 30, SECOND / 200
_HOPELESS = 15.0  # once more states cost this many nats, still more are not tried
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
    choices: int  # of the states, hopeless ones included
    settled: bool  # whether the terms that are quick to anneal have been
    log_evidence: float
    most: float  # by Laplace's method alone

    @classmethod
    def of(cls, terms: Sequence[Term], choices: int, settled: bool) -> Estimate:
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

    cells: Cells
    nodes: tuple[str, ...]
    prior: LatentClass
    max_states: int
    seed: int

    @classmethod
    def of(cls, table: CountTable, prior: LatentClass, max_states: int, seed: int) -> Estimator:
        return cls(Cells.of(table), table.variables, prior, max_states, seed)

    def family(self, child: int, parents: int) -> float:
        """The exact log evidence of an unconfounded variable."""
        return family_evidence(self.families(), child, parents)

    def families(self) -> Families:
        """What a compiled chain needs to work `family` out for itself."""
        return families_of(self.cells.columns, self.cells.sizes, self.cells.counts, self._table_concentration)

    def state_choices(self, part: Part) -> list[tuple[int, ...]]:
        """Equally probable states of the causes. Those that the prior leaves open share one number."""
        fixed = [setting_for(self.prior.states, self._names(cause)) for cause in part[2]]
        choices = {tuple(size or shared for size in fixed) for shared in range(2, self.max_states + 1)}
        return sorted(states for states in choices if math.prod(states) <= MAX_JOINT_STATES)

    def approximate(self, part: Part) -> Estimate:
        """By Laplace's method, and settled as well if that costs no more."""
        choices, cells, rng = self.state_choices(part), self._cells(part), stream(self.seed, "laplace", part)
        terms: list[Term] = []
        for states in choices:
            laplace = cells.approximate(states, rng)
            terms.append(Term(states, laplace, laplace.log_evidence))
            # A fit can miss its mode, so one poor term does not end the list.
            if max(t.laplace.most for t in terms[-2:]) < max(t.log_evidence for t in terms) - _HOPELESS:
                break
        estimate = Estimate.of(terms, len(choices), settled=False)
        trifling = sum(term.laplace.work for term in terms) <= _TRIFLE
        return self._settle(part, cells, estimate) if trifling else estimate

    def settle(self, part: Part, estimate: Estimate) -> Estimate:
        """Anneal once each term that is quick and might count. Laplace's errors would not average out."""
        return self._settle(part, self._cells(part), estimate)

    def anneal(self, part: Part, jobs: Sequence[tuple[Term, int]]) -> list[Run]:
        """The next run of each of some terms, of the given length."""
        cells = self._cells(part)
        return [self._run(part, cells, term, length) for term, length in jobs]

    def _settle(self, part: Part, cells: ComponentCells, estimate: Estimate) -> Estimate:
        terms = list(estimate.terms)
        for place, term in enumerate(terms):
            best = max(other.log_evidence for other in terms)
            affordable = _QUICK_RUN if any(other.annealed for other in terms) else _FIRST_RUN
            if term.laplace.work <= affordable and term.laplace.most > best - _MINOR:
                terms[place] = term.with_run(self._run(part, cells, term, 1))
        return Estimate.of(terms, estimate.choices, settled=True)

    def _run(self, part: Part, cells: ComponentCells, term: Term, length: int) -> Run:
        rng = stream(self.seed, "anneal", part, term.states, len(term.runs))
        return Run(length, *cells.anneal(term.states, length, rng))

    @property
    def _table_concentration(self) -> float:
        return self.prior.table_concentration or TABLE_CONCENTRATION

    def _cells(self, part: Part) -> ComponentCells:
        of_causes = [setting_for(self.prior.concentration, self._names(cause)) for cause in part[2]]
        concentrations = [self._table_concentration] * len(part[0])
        return ComponentCells(
            self.cells, part, concentrations + [c or CAUSE_CONCENTRATION for c in of_causes]
        )

    def _names(self, cause: int) -> tuple[str, ...]:
        return tuple(self.nodes[member] for member in positions(cause))
