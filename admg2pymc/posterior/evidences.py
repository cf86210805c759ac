"""The evidence of each c-component: exact, annealed, or by Laplace's method until it proves to matter."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from operator import contains, getitem

from scipy.special import softmax

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_of_any_size
from admg2pymc.data.table import CountTable
from admg2pymc.graph.masks import Part, names_in, positions
from admg2pymc.inference.circuit import Layouts
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.evidence.quick import Approximation, QuickEvidence
from admg2pymc.inference.families import Cells, family_cost
from admg2pymc.inference.states import choose_concentrations
from admg2pymc.posterior.estimates import UNFORESEEN, Annealing, Estimate, Term
from admg2pymc.posterior.mcmc.surrogate import Families, families_of
from admg2pymc.priors import LatentClass, setting_for
from admg2pymc.runtime.seeds import stream

MAX_JOINT_STATES = 256
DEFAULT_MAX_STATES = 4
# Work is counted in multiplications, and not timed, so that a seed always gives the same result.
SECOND = 9e7
MAX_RUN, OVERHEAD = 4 * SECOND, SECOND / 1000
# What settling may spend: on a component's first run, on a later one, and unasked on all its runs.
_FIRST_RUN, _QUICK_RUN, _TRIFLE = SECOND / 8, SECOND / 30, SECOND / 200
_NEGLIGIBLE = 15.0  # once more states cost this many nats, still more are not tried
_FALLING = 2.0  # and once they cost this many, still more are judged without a fit
_MINOR = 2.0  # a term whose promise is this far below another's value can wait for its first run
_FLATTENING = 0.7  # so that a glimpse also tries the states that the atoms underrate
_LONGEST_GLIMPSE = 8


def fitting_work(estimate: Estimate) -> float:
    """About what an estimate has cost, apart from its refinement. A fit costs half the shortest run."""
    fitted = [term for term in estimate.terms if math.isfinite(term.laplace.least)]
    runs = sum(OVERHEAD + term.laplace.work for term in estimate.terms if term.runs)
    return runs + sum(OVERHEAD + term.laplace.work / 2 for term in fitted)


def is_quickly_annealed(estimate: Estimate) -> bool:
    """Whether most of an evidence rests on short runs, so that `glimpse` can stand beside it."""
    quick = [term for term in estimate.terms if term.annealed and term.laplace.work <= _FIRST_RUN]
    return estimate.settled and sum(map(estimate.share, quick)) > 0.5


@dataclass(frozen=True, eq=False)
class Estimator:
    """Computes evidences. Each is a function of the seed and the component alone, wherever it is run."""

    table: CountTable
    prior: LatentClass
    seed: int
    _families: dict[tuple[int, int], float] = field(default_factory=dict)

    @property
    def max_states(self) -> int:
        return self.prior.max_states or DEFAULT_MAX_STATES

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.table)

    def families(self) -> Families:
        """What a compiled chain needs to work `family` out for itself. Each thread needs its own."""
        return families_of(self._cells, self.prior.table_concentrations)

    def family(self, child: int, parents: int) -> float:
        """The exact log evidence of an unconfounded variable."""
        if (child, parents) not in self._families:
            cost = family_cost(self._cells, child, parents, self.prior.table_concentrations)
            self._families[child, parents] = -cost
        return self._families[child, parents]

    def state_choices(self, part: Part) -> list[tuple[int, ...]]:
        """Equally probable states of the causes. Those that the prior leaves open share one number."""
        fixed = [
            setting_for(self.prior.states, names_in(cause, self.table.variables)) for cause in part.causes
        ]
        choices = {tuple(size or shared for size in fixed) for shared in range(2, self.max_states + 1)}
        return sorted(states for states in choices if math.prod(states) <= MAX_JOINT_STATES)

    def approximate(self, part: Part) -> Estimate:
        """By Laplace's method, and settled as well if that costs no more."""
        choices, (plan, at) = self.state_choices(part), _prepared(self, part)
        rng, idle = stream(self.seed, "laplace", part), self._without_causes(part)
        fits: list[Approximation] = []
        for states in choices:
            if len(fits) > 1 and fits[-1].log_evidence < fits[-2].log_evidence - _FALLING:
                fit = _extrapolated(*fits[-2:])
            else:
                fit = at(states).approximate(rng)
            if fits and fit.log_evidence < fits[-1].log_evidence:
                fit = fit._replace(most=min(fit.most, fits[-1].most + UNFORESEEN))
            # Where the causes are nearly idle, the mass lies far from the mode.
            fit = fit._replace(most=max(fit.most, idle))
            fits.append(fit)
            # A fit can miss its mode, so one poor term does not end the list.
            if max(f.most for f in fits[-2:]) < max(f.log_evidence for f in fits) - _NEGLIGIBLE:
                break
        terms = list(map(Term.of, choices, fits))
        estimate = Estimate.of(terms, len(choices) * self._other_concentrations(plan, idle), settled=False)
        return self.settle(part, estimate) if sum(fit.work for fit in fits) <= _TRIFLE else estimate

    def settle(self, part: Part, estimate: Estimate) -> Estimate:
        """Anneal once each term that is quick and might count. Laplace's errors would not average out."""
        for place in range(len(estimate.terms)):
            terms, term = estimate.terms, estimate.terms[place]
            lead = term.promise - max(other.log_evidence for other in terms)
            needed = lead > _MINOR or not any(other.annealed for other in terms)
            if term.laplace.work <= (_FIRST_RUN if needed else _QUICK_RUN) and lead > -_MINOR:
                estimate = estimate.with_run(place, self.anneal(part, term, 1))
        return estimate._replace(settled=True)

    def anneal(self, part: Part, term: Term, length: int) -> Annealing:
        """A term's next run."""
        rng = stream(self.seed, "anneal", part, term.states, len(term.runs))
        return Annealing(length, *_prepared(self, part)[1](term.states).anneal(length, rng))

    def glimpse(self, part: Part, atoms: list[Estimate], seed: int, inflation: float) -> float:
        """The log of an unbiased estimate from one run, at states drawn by what they give the component's atoms."""
        by_states = [{term.states[0]: term for term in atom.terms} for atom in atoms]
        choices = self.state_choices(part)
        terms = {
            states: list(map(getitem, by_states, states))
            for states in choices
            if all(map(contains, by_states, states))
        }
        if not terms:
            return -math.inf
        chances = softmax([_FLATTENING * sum(term.log_evidence for term in some) for some in terms.values()])
        rng, (plan, at) = stream(seed, "glimpse"), _prepared(self, part)
        place = rng.choice(len(terms), p=chances)
        states, chosen = list(terms.items())[place]
        # A run with a variance of over a nat would mostly fall short, and seldom make up for it.
        length = min(max(1, round(inflation * sum(term.least_variance for term in chosen))), _LONGEST_GLIMPSE)
        share = chances[place] * len(choices) * self._other_concentrations(plan, self._without_causes(part))
        return at(states).anneal(length, rng)[0] - math.log(share)

    def _without_causes(self, part: Part) -> float:
        return sum(map(self.family, positions(part.members), part.parents))

    def _other_concentrations(self, plan: Plan, idle: float) -> float:
        """What taking each table's best concentration overstates the evidence by, judged without the causes."""
        if len(self.prior.table_concentrations) == 1:
            return 1.0
        chosen = sum(Conjugate.of_table(plan, table).log_evidence() for table in plan.mechanisms)
        return math.exp(chosen - idle)


@lru_cache(maxsize=8)
def _prepared(estimator: Estimator, part: Part) -> tuple[Plan, Callable[[tuple[int, ...]], QuickEvidence]]:
    """A component's plan, and its circuit at any states. A fit is mostly followed by runs, which need the same."""
    nodes, prior = estimator.table.variables, estimator.prior
    component = part.named(nodes)
    plan = choose_concentrations(plan_of_any_size(component, estimator.table, prior), prior)
    causes, layouts = [names_in(cause, nodes) for cause in part.causes], Layouts(plan)

    @cache
    def at(states: tuple[int, ...]) -> QuickEvidence:
        sizes = tuple(states[causes.index(latent.members)] for latent in plan.latents)
        return QuickEvidence(layouts.at(sizes), sizes)

    return plan, at


def _extrapolated(before: Approximation, last: Approximation) -> Approximation:
    """In place of a fit with more states than two whose evidences fall."""
    fall = before.log_evidence - last.log_evidence
    return Approximation(last.log_evidence - fall, -math.inf, last.most, last.work * last.work / before.work)
