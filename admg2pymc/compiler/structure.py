"""The graph that a prior really models.

`Canonical` needs only the projection. Under `LatentClass` a hidden cause keeps its parents, and covariates are
parents of everything. Covariates and continuous variables are given: they have no mechanism.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from admg2pymc.compiler.assumptions import restrictions_of
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.mechanisms import ChanceTable
from admg2pymc.compiler.plan import HiddenVariable, Plan
from admg2pymc.compiler.planner import FEWEST_CLASSES, check_cause_keys, plan_of_any_size, state_labels
from admg2pymc.data.order import Continuous
from admg2pymc.data.table import CountTable
from admg2pymc.errors import PriorError, option, with_near_matches
from admg2pymc.graph.admg import ADMG, Component, Names, causal_order, sorted_causes, sorted_names, split
from admg2pymc.graph.formats.drawing import hide, unused_names
from admg2pymc.priors import CAUSE_CONCENTRATION, LatentClass, Prior, setting_for


class Structure:
    """`graph` has the hidden variables and the covariates as nodes. Any column that is not drawn is a covariate.

    >>> from admg2pymc.data.frames import tabulate
    >>> from pandas import DataFrame
    >>> table = tabulate(DataFrame({name: [0, 1, 1] for name in "ABG"}))
    >>> drawn = ADMG.parse("G -> U -> {A B}; U [latent]")
    >>> Structure(drawn, table, LatentClass(3)).hidden
    (HiddenVariable(name='U', cause=('A', 'B'), levels=(0, 1, 2)),)
    """

    def __init__(
        self,
        graph: ADMG,
        table: CountTable,
        prior: Prior,
        assume: Sequence[str] = (),
        states: Mapping[Names, int] | None = None,
    ) -> None:
        self.graph, self.table, self.prior, self.states = graph, table, prior, states or {}
        self.restrictions = restrictions_of(assume, graph, table.levels)
        self.hidden: tuple[HiddenVariable, ...] = ()
        self.given: Names = ()
        if isinstance(prior, LatentClass):
            covariates = [name for name in table.variables if name not in graph.nodes]
            measured = [name for name in graph.nodes if isinstance(table.levels[name], Continuous)]
            self.given = sorted_names([*covariates, *measured])
            self.graph, causes = _as_modelled(graph, covariates, measured)
            _refuse_tables_of(self.graph, table, prior)
            self.prior = prior = _by_node(prior, graph, self.graph, causes)
            for name, cause in causes.items():
                size = self.states.get(cause) or setting_for(prior.states, cause) or FEWEST_CLASSES
                children = [child for parent, child in self.graph.directed if parent == name]
                self.hidden += (HiddenVariable(name, cause, state_labels(size, children, prior)),)

    @cached_property
    def levels(self) -> dict[str, tuple]:
        """Of the observed and the hidden variables."""
        return dict(self.widened(self.table).levels)

    def widened(self, cells: CountTable) -> CountTable:
        """With a column for each hidden variable."""
        lacking = {each.name: each.levels for each in self.hidden if each.name not in cells.levels}
        return cells.with_unobserved(lacking) if lacking else cells

    def blocks(self, cells: CountTable | None = None) -> list[Component]:
        """Those that account for a column of the cells, which are by default the data."""
        cells = cells or self.table
        explained = set(cells.variables).difference(self.given)
        return [block for block in blocks(self.graph, self.widened(cells)) if explained & set(block.members)]

    def plan(self, block: Component, cells: CountTable | None = None) -> Plan:
        """Of any size."""
        cells = cells or self.table
        plan = plan_of_any_size(block, self.widened(cells), self.prior, self.restrictions)
        plan = plan.with_states(self.states) if self.states else plan
        shares = {
            each.name: setting_for(self.prior.concentration, each.cause) or CAUSE_CONCENTRATION
            for each in self.hidden
        }
        if shares.keys().isdisjoint(block.variables):
            return plan
        mechanisms = tuple(
            each.as_chances(shares[each.name])
            if each.name in shares and isinstance(each, ChanceTable)
            else each
            for each in plan.mechanisms
        )
        hidden = tuple(
            each for each in self.hidden if each.name in block.variables and each.name not in cells.levels
        )
        members = tuple(name for name in block.members if name in cells.levels)
        data = cells.margin([name for name in block.variables if name in cells.levels], members)
        return replace(plan, members=members, mechanisms=mechanisms, data=data, hidden=hidden)


def check_settings(prior: Prior, *graphs: ADMG) -> None:
    """Refuse a setting that would be ignored because it names nothing in the graphs."""
    causes = [Component((name,), ((),), ((name,),)) for graph in graphs for name in graph.hidden]
    components = [component for graph in graphs for component in split(graph)]
    check_cause_keys(prior, components + causes if isinstance(prior, LatentClass) else components)
    if isinstance(prior, LatentClass) and isinstance(prior.mechanisms, Mapping):
        names = {name for graph in graphs for name in graph.drawn.nodes}
        known = names.union(*map(sorted_causes, graphs))
        for key in prior.mechanisms:
            if key not in known:
                shown = with_near_matches(key, names) if isinstance(key, str) else repr(key)
                raise PriorError(f"{option('mechanisms')} names {shown}, which is not in the graph")


def _refuse_tables_of(graph: ADMG, table: CountTable, prior: LatentClass) -> None:
    for parent, child in sorted(graph.directed) if isinstance(prior.mechanisms, Mapping) else ():
        if isinstance(table.levels.get(parent), Continuous) and prior.mechanism_of(child) == "table":
            raise PriorError(
                f"{child!r} has the continuous parent {parent!r}, so it cannot be a table; bin that"
            )


def _reaches(drawn: ADMG, hidden: Collection[str]) -> dict[str, Names]:
    """The observed variables that each hidden one reaches first."""
    reach: dict[str, Names] = {}
    for name in reversed(causal_order({name: drawn.parents(name) for name in drawn.nodes}) if hidden else []):
        if name in hidden:
            children = (child for parent, child in drawn.directed if parent == name)
            reach[name] = sorted_names(each for child in children for each in reach.get(child, (child,)))
    return reach


def _as_modelled(graph: ADMG, covariates: list[str], measured: list[str]) -> tuple[ADMG, dict[str, Names]]:
    """The graph, and the key of each hidden variable. A cause that touches observed children alone stays a cause."""
    if not (graph.hidden or covariates):
        return graph, {}
    reach = _reaches(graph.drawn, graph.hidden)
    drawn = hide(graph.drawn, [name for name, reached in reach.items() if len(reached) < 2])
    hidden = set(drawn.nodes).intersection(reach)
    kept = {name for name in hidden if covariates or drawn.parents(name)}
    kept |= {parent for parent, child in drawn.directed if {parent, child} <= hidden}
    kept |= hidden.intersection(name for cause in sorted_causes(drawn) for name in cause)
    drawn = hide(drawn, hidden - kept)
    edges, causes, names = list(drawn.directed), [], unused_names([*graph.drawn.nodes, *covariates])
    for cause in sorted_causes(drawn):
        if covariates or kept.intersection(cause):
            kept.add(name := next(names))
            edges += [(name, member) for member in cause]
        else:
            causes.append(cause)
    edges += [
        (parent, child) for parent in covariates for child in {*drawn.nodes, *kept}.difference(measured)
    ]
    modelled = ADMG(edges, causes, drawn.nodes)
    reach = dict(sorted(_reaches(modelled, kept).items()))
    taken = [*causes, *reach.values()]
    return modelled, {name: key if taken.count(key) == 1 else (name,) for name, key in reach.items()}


def _by_node(prior: LatentClass, graph: ADMG, modelled: ADMG, causes: Mapping[str, Names]) -> LatentClass:
    """With a hidden cause's settings under its key, and its mechanism under its name."""
    if not (graph.hidden or causes):
        return prior
    reach = _reaches(graph.drawn, graph.hidden)

    def rekeyed(setting: object) -> object:
        if not isinstance(setting, Mapping):
            return setting
        every = (reach | dict(causes)).items()
        found = {key: setting.get((name,), setting.get(reach.get(name))) for name, key in every}
        return {**setting, **{key: value for key, value in found.items() if value is not None}}

    kinds = {
        name: prior.mechanism_of(name, reach.get(name) or causes.get(name, name)) for name in modelled.nodes
    }
    settings: dict = {name: rekeyed(getattr(prior, name)) for name in ("states", "concentration")}
    return replace(prior, **settings, mechanisms={name: kind for name, kind in kinds.items() if kind})
