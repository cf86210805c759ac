"""Tests a component: its share of the deviance, and the inequalities behind that.

The share is measured from the model in which each member may depend freely on its blanket. Its degrees of
freedom are the constraints that are active at the best fit (Cox and Shi 2023): the dimension of that model, less
that of the face of the response types' polytope on which the fit lies.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.assumptions import impossible_cells
from admg2pymc.compiler.cells import cell_labels
from admg2pymc.compiler.gaps import filled_in
from admg2pymc.compiler.plan import Plan
from admg2pymc.constraints.association import Discrepancy
from admg2pymc.constraints.deviance import deviance_test
from admg2pymc.constraints.facets import broken_facets, directions
from admg2pymc.constraints.findings import Constraint, Findings, Tested
from admg2pymc.constraints.inequalities import Frequencies, Inequality
from admg2pymc.constraints.kernels import chain_rule, groups, is_free, settings
from admg2pymc.data.design_effects import DesignEffect, interaction_effect, sum_effect
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.graph.masks import bits
from admg2pymc.inference.best_fit import BestFit
from admg2pymc.inference.mixtures import best_mixture
from admg2pymc.inference.response_types import Types
from admg2pymc.runtime.clock import tick

MAX_CELLS, MAX_STRATUM_CELLS = 50_000, 300  # empty ones included, for a search of the inequalities
_FEWEST_ROWS_A_CELL = 3  # on average; below it the deviance is far from chi-squared
_MOST_NAMED = 10  # strata of a component, the worst first
_SUSPECT = 0.05  # a p-value
_NOTHING = 1e-4  # of deviance


class _Stratum(NamedTuple):
    found: Discrepancy
    types: Types
    support: np.ndarray
    fitted: np.ndarray  # (events,)
    cells: np.ndarray  # (events,) the observed cell of each event, or -1
    context: np.ndarray  # (events,)


class ComponentTest:
    def __init__(
        self, frequencies: Frequencies, blankets: dict[int, int], fit: BestFit, findings: Findings
    ) -> None:
        self._frequencies, self._fit, self._findings = frequencies, fit, findings
        self._table, self._members = frequencies.table, frequencies.members
        self._blankets = {member: blankets[member] for member in bits(self._members)}
        self._unconstrained = np.log(
            chain_rule(self._table, self._blankets, settings(self._table, self._members))
        )
        self._names = ", ".join(fit.plan.members)
        self._restricted = any(table.restriction is not None for table in fit.plan.mechanisms)

    def test(self) -> None:
        fit, findings = self._fit, self._findings
        deviance = 2 * (self._table.counts @ self._unconstrained - fit.credited)
        if deviance < _NOTHING:
            return
        try:
            strata = list(self._strata())
        except SizeError:
            strata = None
            findings.leave_out(
                f"the inequalities of {self._names}, other than the instrumental ones: "
                "they have too many response types to search, and count only through the misfit"
            )
        if strata is not None and len(fit.plan.latents) == 1:
            found = Discrepancy.total(stratum.found for stratum in strata)
        else:
            # Which constraints are active is unknown, so all are taken to be.
            df = self._full_dimension()
            found = self._discrepancy(deviance, df, np.arange(len(self._table.counts)), df)
        if (
            strata is not None
            and len(fit.plan.latents) > 1
            and fit.upper - fit.loglik > 1
            and found.p_value < _SUSPECT
        ):
            findings.leave_out(
                f"rows for the constraints that come from the separate hidden causes of {self._names}, other than "
                "independences, Verma's and Finner's: they count only through the misfit"
            )
        findings.terms.append(found)
        findings.unnamed += [found.p_value] * found.is_informative
        for stratum in sorted(strata or (), key=lambda part: part.found.p_value)[:_MOST_NAMED]:
            if stratum.found.deviance > _NOTHING:
                self._name_inequality(stratum)

    def _discrepancy(
        self, deviance: float, df: float, cells: np.ndarray, possible: float, gains: np.ndarray | None = None
    ) -> Discrepancy:
        """For the observed `cells`, among so many that the fit makes possible.

        `gains` is what a row of each adds to the misfit. Without it, the misfit may lie where the design is worst.
        """
        observed, context = self._table.select(cells), self._frequencies.context[cells]
        clustering = DesignEffect()
        if observed.is_clustered:
            clustering, _ = interaction_effect(
                observed, [np.arange(len(cells))], context, beyond_weights=True
            )
        if observed.effective_counts.sum() / clustering.mean < _FEWEST_ROWS_A_CELL * possible:
            rows = "rows a cell, once clusters are allowed for" if observed.is_clustered else "rows a cell"
            self._findings.leave_out(
                f"the misfit within {self._names}, in the strata that have under {_FEWEST_ROWS_A_CELL} {rows}"
            )
            return Discrepancy()
        if not observed.has_design:
            return deviance_test(deviance, df, observed)
        if gains is None:
            effect = interaction_effect(observed, [np.arange(len(cells))], context)[0].at_worst()
        else:
            effect = sum_effect(observed, gains, context)
        # An empty cell hides its weights, so the mean over the others is the least that is charged.
        return deviance_test(
            deviance, df, observed, effect._replace(mean=max(effect.mean, observed.design_effect))
        )

    def _dimension(self, cells: CountTable) -> int:
        """Of the unconstrained model in which only these cells are possible."""
        total = 0
        for member, given in self._blankets.items():
            if (free := is_free(cells, member)).any():
                context = groups(shown := cells.select(free), given, settings(shown, self._members))
                total += int(groups(shown, 1 << member, [context]).max() - context.max())
        return total

    def _full_dimension(self) -> int:
        """The same, with every level that a member ever takes possible in each context that occurs."""
        total = 0
        for member, given in self._blankets.items():
            if (free := is_free(self._table, member)).any():
                context = groups(shown := self._table.select(free), given, settings(shown, self._members))
                total += int((context.max() + 1) * (len(np.unique(shown.codes[:, member])) - 1))
        return total

    def _all_cells(self) -> tuple[CountTable, np.ndarray, np.ndarray]:
        """Every cell of the contexts that occur; which observed cell each is, or -1; and its context."""
        table, context = self._table, self._frequencies.context
        source = np.unique(context, return_index=True)[1]
        free = {table.variables[member]: is_free(table, member)[source] for member in bits(self._members)}
        if (every := filled_in(table.select(source), free, MAX_CELLS)) is None:
            raise SizeError
        codes, source = every.cells.codes, source[every.observation]
        both = CountTable(table.levels, np.vstack([codes, table.codes]), np.append(source, context))
        number = groups(both, self._members, [np.append(context[source], context)])
        observed = np.full(len(source), -1)
        observed[number[len(source) :]] = np.arange(len(context))
        return every.cells, observed[number[: len(source)]], context[source]

    def _strata(self) -> Iterator[_Stratum]:
        """With the causes taken as one, which can only add distributions."""
        cells, observed, context = self._all_cells()
        for events, _, types in Types.of(self._fit.plan, cells).strata():
            tick("finding the active constraints")
            if len(events) > MAX_STRATUM_CELLS:
                raise SizeError
            seen = observed[events] >= 0
            filled = observed[events[seen]]
            counts = self._table.counts[filled].astype(float)
            if len(np.unique(context[events])) == 1 and not self._restricted:
                continue
            if counts.sum() < _FEWEST_ROWS_A_CELL * len(filled) and not self._table.is_weighted:
                self._discrepancy(0, 0, filled, len(filled))
                continue
            showing = types.only(seen)
            mixture = best_mixture(showing, counts)
            shortfall = counts.sum() - counts / mixture.probability @ showing.holds(mixture.types)
            support = mixture.types[
                (mixture.weights * counts.sum() > 1e-3) & (shortfall < 0.05 + mixture.gap)
            ]
            possible = (face := types.holds(support)).any(axis=1)
            df = self._dimension(cells.select(events[possible])) - (np.linalg.matrix_rank(face * 1.0) - 1)
            deviance = max(2 * (counts @ self._unconstrained[filled] - mixture.loglik - mixture.gap), 0)
            gains = self._unconstrained[filled] - np.log(mixture.probability)
            found = self._discrepancy(
                deviance, max(df, deviance > _NOTHING), filled, int(possible.sum()), gains
            )
            fitted = types.holds(mixture.types) @ mixture.weights
            yield _Stratum(found, types, support, fitted, observed[events], context[events])

    def _name_inequality(self, stratum: _Stratum) -> None:
        frequencies, cells, context = self._frequencies, stratum.cells, stratum.context
        seen, suffix = cells >= 0, ", under the assumptions" * self._restricted
        point = np.where(seen, frequencies.reweighted.counts[cells], 0) / frequencies.size[context]
        n, unknown = frequencies.effective[context], 1 - (frequencies.mass / frequencies.size)[context]
        errors = np.sqrt((np.minimum(point, 1.001 - point) + 1 / n) / n) + ~seen * np.abs(unknown)
        # An assumption that responses are equal has no other row, so its equalities are shown as inequalities.
        tied = any(len(table.responses.row_of) > table.rows for table in self._fit.plan.mechanisms)
        found, span = [], np.eye(len(point)) if tied else directions(stratum.types)
        for coefficients, bound in broken_facets(
            stratum.types, stratum.support, stratum.fitted, point, errors, span
        ):
            terms = cells[used := coefficients > 0]
            mass, variance = frequencies.reweighted.counts[terms], frequencies.reweighted.variance[terms]
            inequality = Inequality(coefficients[used], terms, self._members, mass, variance, bound)
            found.append(frequencies.tested(inequality, math.inf, stratum.found.df, suffix))
        for tested in sorted(found, key=lambda test: -test.nats)[:1]:
            rivals = (test.nats for test in self._findings.tested if test.constraint.kind == "inequality")
            if not any(math.isclose(tested.nats, nats, rel_tol=1e-9) for nats in rivals):
                self._findings.tested.append(tested)


def ruled_out(plan: Plan) -> Iterator[Tested]:
    """The fullest of the observed cells that the assumptions make impossible."""
    cells = np.flatnonzero(impossible_cells(plan))
    cells = cells[np.argsort(-plan.data.counts[cells], kind="stable")[:_MOST_NAMED]]
    context = plan.data.contexts(plan.members)
    for cell, label in zip(cells, cell_labels(plan, plan.data, cells), strict=True):
        count = plan.data.counts[cell]
        share = float(count / plan.data.counts[context == context[cell]].sum())
        statement = f"P({label}) <= 0, under the assumptions".replace(r"\$", "$")
        yield Tested(Constraint("inequality", statement, plan.data.variables, share, 0.0, 0.0), 1e30 * count)
