"""Tests a graph's independences and Verma constraints, and that its mechanisms are the same in every regime."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import or_

import numpy as np

from admg2pymc.constraints.association import Discrepancy, associations
from admg2pymc.constraints.findings import Constraint, Findings, Tested
from admg2pymc.constraints.kernels import NEARLY_EMPTY, groups, is_free, kernel, settings
from admg2pymc.constraints.separations import (
    Separation,
    Step,
    blanket,
    descendants,
    district_of,
    ordered_blankets,
    separations,
)
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names
from admg2pymc.graph.masks import MaskGraph, bits, mask_of, masks_of, names_in
from admg2pymc.runtime.clock import tick

_CELLS_AT_ONCE = 300_000  # the table's, times the independences that are tested together
_CLEAR_NATS = 5.0  # a joint independence gets a row only if it fails by this much more than any of its pairs


class Equalities:
    def __init__(self, graph: MaskGraph, sample: CountTable, findings: Findings) -> None:
        self._graph, self._sample, self._findings = graph, sample, findings
        self._nodes, self._all = sample.variables, (1 << len(sample.variables)) - 1
        self._targets = masks_of(sample.regimes, self._nodes)
        self._cut = [graph.cut(targets) for targets in self._targets]
        self._regime = np.zeros(len(sample.counts), np.int64)
        if sample.intervened is not None:
            self._regime = np.unique(sample.intervened, axis=0, return_inverse=True)[1].ravel()
        self._worst_pair: defaultdict[int, float] = defaultdict(float)

    def test(self) -> None:
        self.test_pairs(lambda separation: True)
        for variable in bits(self._all if len(self._targets) > 1 else 0):
            tick("comparing the regimes")
            self._test_invariance(variable)
        self._test_in_order()

    def test_pairs(self, wanted: Callable[[Separation], bool]) -> None:
        holds_in: defaultdict[Separation, list[int]] = defaultdict(list)
        for regime, targets in enumerate(self._targets):
            for separation in filter(wanted, separations(self._cut[regime], self._all & ~targets)):
                tick("listing independences")
                holds_in[separation].append(regime)
        alike: defaultdict[tuple[int, int, tuple[Step, ...], tuple[int, ...]], list[int]] = defaultdict(list)
        for (variable, other, given, steps), regimes in holds_in.items():
            if variable < other or holds_in.get(Separation(other, variable, given, steps)) != regimes:
                alike[variable, given, steps, tuple(regimes)].append(other)
        size = max(_CELLS_AT_ONCE // len(self._sample.counts), 1)
        for done, (shared, others) in enumerate(alike.items()):
            for start in range(0, len(others), size):
                tick("testing independences", done / len(alike))
                self._test_against(others[start : start + size], *shared)

    def test_given(self, variable: int, other: int, given: int) -> None:
        """One independence, in a table of one regime."""
        self._test_against([other], variable, given, (), (0,))

    def test_blanket(self, variable: int) -> None:
        """That nothing else tells of a variable, given its Markov blanket in the whole graph."""
        children = (child for child, parents in enumerate(self._graph.parents) if parents >> variable & 1)
        inside = reduce(or_, (blanket(self._graph, v, self._all) | 1 << v for v in (variable, *children)))
        regimes = tuple(r for r, targets in enumerate(self._targets) if not targets >> variable & 1)
        for other in bits(self._all & ~inside if regimes else 0):
            tick("testing independences")
            self._test_against([other], variable, inside ^ 1 << variable, (), regimes)

    def _stratified(self, regimes: tuple[int, ...], given: int) -> tuple[CountTable, np.ndarray, np.ndarray]:
        rows = np.isin(self._regime, regimes)
        sample = self._sample if rows.all() else self._sample.select(rows)
        return sample, self._regime[rows], groups(sample, given, [self._regime[rows]])

    def _test_against(
        self, others: list[int], variable: int, given: int, steps: tuple[Step, ...], regimes: tuple[int, ...]
    ) -> None:
        (sample, regime, stratum), fixed, done = self._stratified(regimes, given), 0, 0
        name = self._nodes[variable]
        for district, among in steps:
            found = kernel(sample, self._graph, district, among, fixed, [regime])
            # Where some combination never occurs, the data does not say what setting the variables would do.
            invented = (sample.counts == NEARLY_EMPTY) & (found.reweighted.counts > 0.01)
            known = np.isclose(
                np.bincount(found.context, found.reweighted.counts * ~invented), found.size, rtol=1e-9
            )
            if not known.all():
                self._findings.leave_out(
                    f"that {name} is independent of {and_joined(names_in(mask_of(others), self._nodes))} once "
                    "variables are set, at the levels where this Verma constraint needs combinations that never occur"
                )
            if not (rows := known[found.context]).any():
                return
            sample, regime, stratum = found.reweighted.select(rows), regime[rows], stratum[rows]
            outside = self._graph.parents_of(district) & ~district
            fixed, done = fixed | outside, done | outside & descendants(self._graph, district, among)
        when = self._given(given & ~done)
        if steps:
            when += f" once {_are_set(names_in(done or fixed, self._nodes))}"
        if len(regimes) < sum(not targets >> variable & 1 for targets in self._targets):
            when += f", {self._in_regimes(regimes)}"
        columns = [sample.codes[:, other] for other in others]
        for other, tested in zip(others, associations(sample, variable, columns, stratum), strict=True):
            pair = (name, self._nodes[other])
            statement = f"{name} is independent of {pair[1]}{when}"
            named = pair + names_in((given | fixed) & ~(1 << other), self._nodes)
            self._add("verma" if steps else "independence", statement, named, *tested, frozenset(pair))
            for end in (variable, other):
                self._worst_pair[end] = max(self._worst_pair[end], tested[0].nats)

    def _test_invariance(self, variable: int) -> None:
        """Regimes that leave a variable's district among its ancestors alike give it the same distribution."""
        alike: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for regime, graph in enumerate(self._cut):
            if not self._targets[regime] >> variable & 1:
                among = graph.ancestors_of(1 << variable)
                alike[district_of(graph, variable, among), blanket(graph, variable, among)].append(regime)
        for (_, given), regimes in alike.items():
            sample, regime_of, _ = self._stratified(tuple(regimes), 0)
            name, where = self._nodes[variable], self._in_regimes(tuple(regimes))
            statement = f"{name}{self._given(given)} has the same distribution {where}"
            (tested,) = associations(sample, variable, [regime_of], groups(sample, given))
            self._add("independence", statement, (name, *names_in(given, self._nodes)), *tested)

    def _test_in_order(self) -> None:
        """Each variable against all that come before it. These deviances and the components' make up the whole."""
        table, before = self._sample, 0
        past = groups(table, 0, settings(table, self._all))
        for variable, given in ordered_blankets(self._graph).items():
            tick("testing the whole table")
            if (free := is_free(table, variable)).any() and (before != given or table.intervened is not None):
                sample, members = self._sample.select(free), district_of(self._graph, variable, self._all)
                stratum = groups(sample, given, settings(sample, members))
                ((found, distance),) = associations(sample, variable, [past[free]], stratum)
                self._findings.terms.append(found)
                # Design effects that clusters estimate are too rough to say which of two clear failures is greater.
                is_named = sample.is_clustered and self._worst_pair[variable] > _CLEAR_NATS
                if found.nats > self._worst_pair[variable] + _CLEAR_NATS and not is_named:
                    self._name_jointly(variable, before & ~given, given, found, distance)
            past, before = groups(table, 1 << variable, [past]), before | 1 << variable

    def _name_jointly(
        self, variable: int, rest: int, given: int, found: Discrepancy, distance: float
    ) -> None:
        name, others = self._nodes[variable], names_in(rest, self._nodes)
        if len(others) > 1:
            regime = ("the regime",) * (len(self._targets) > 1)
            statement = f"{name} is independent of {and_joined(others + regime)} jointly{self._given(given)}"
            named = (name, *others, *names_in(given, self._nodes))
            self._add("independence", statement, named, found, distance)

    def _add(
        self,
        kind: str,
        statement: str,
        named: Names,
        found: Discrepancy,
        value: float,
        subject: object = None,
    ) -> None:
        if found.is_informative:
            constraint = Constraint(kind, statement, named, value, 0.0, found.p_value)
            self._findings.tested.append(Tested(constraint, found.nats, subject and (kind, subject)))

    def _given(self, given: int) -> str:
        return f" given {and_joined(names_in(given, self._nodes))}" if given else ""

    def _in_regimes(self, regimes: tuple[int, ...]) -> str:
        if len(regimes) == len(self._targets):
            return "in every regime"
        return and_joined(
            tuple(f"where {_are_set(names_in(self._targets[r], self._nodes))}" for r in regimes)
        )


def and_joined(words: Names) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _are_set(names: Names) -> str:
    return f"{and_joined(names or ('nothing',))} {'are' if len(names) > 1 else 'is'} set"
