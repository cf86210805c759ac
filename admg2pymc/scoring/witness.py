"""What no prior moves: the best fit of each block of a graph, and its number of parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from admg2pymc.compiler.assumptions import Restrictions, restrictions_of
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_component, plan_of_any_size
from admg2pymc.data.design_effects import interaction_effect
from admg2pymc.data.table import MISSING, CountTable, number_rows
from admg2pymc.graph.admg import ADMG, Component, Names
from admg2pymc.graph.dimension import dimension
from admg2pymc.graph.masks import MaskGraph, Part, bits, mask_of, masks_of
from admg2pymc.inference.best_fit import QUICK, ROUGH, THOROUGH, BestFit, best_fit
from admg2pymc.inference.fit_bounds import MarkovBounds, joint_counts
from admg2pymc.inference.saturated import saturated_dimension, saturated_fit
from admg2pymc.inference.states import States
from admg2pymc.priors import MAX_CHOSEN_STATES, Canonical, LatentClass, Prior, setting_for
from admg2pymc.runtime.seeds import stream
from admg2pymc.scoring.link_noise import LinkNoise, differing_pairs
from admg2pymc.scoring.rank import free_parameters, jacobian_rank

_QUICK_RANK = 120  # parameters, up to which the Jacobian's rank takes a moment
_QUICK_CELLS = 64  # up to which the exact fit of one cause does
_FEW_THIN_PARAMETERS = 8
_EXACT_NATS = 0.01
_QUICK_JOINT_STATES, _FEWEST_STATES = 64, 3
_BY_CHANCE = 0.01  # how often a verdict's margin is passed by a needless link


class FitRange(NamedTuple):
    loglik: float  # that a model reaches
    upper: float  # that none is taken to exceed
    excused: float = 0.0  # nats that chance could have cost, by breaking inequalities that hold
    converged: bool = True


class BlockModel:
    """A block's model on a table. Its causes are unrestricted, unless they have `states`."""

    def __init__(
        self,
        block: Component,
        data: Witness,
        states: States | None = None,
        assumed: Restrictions | None = None,
        wider: BlockModel | None = None,
    ) -> None:
        self.block, self._data, self._states, self._assumed = block, data, states, assumed
        self._wider = wider  # the same with more states, where the prior chose them
        nodes = data.table.variables
        (self._members,) = masks_of([block.members], nodes)
        self._graph = Part(self._members, masks_of(block.parents, nodes), masks_of(block.causes, nodes)).graph

    @cached_property
    def plan(self) -> Plan:
        plan = plan_of_any_size(self.block, self._data.table, LatentClass() if self._states else Canonical())
        return plan.with_states(self._states or {})

    @property
    def table(self) -> CountTable:
        return self._data.table

    @cached_property
    def bound(self) -> float:
        """No fit is higher. It comes in closed form, and knows of no inequality."""
        return self._data.bounds.of(self._graph, self._members)

    @cached_property
    def quick_fit(self) -> float:
        """What two short runs of EM reach, or `bound` if they come near that."""
        if not self.block.causes:
            return self.bound
        table = self._data.table
        states = max(_FEWEST_STATES, round(_QUICK_JOINT_STATES ** (1 / len(self.block.causes))))
        values = math.prod(table.sizes(self.block.variables)) * len(table.regimes)
        if not (plan := plan_component(self.block, table, LatentClass(min(states, values)))).latents:
            return self.bound
        loglik = best_fit(plan, stream(self._data.seed, "fit", self.block), QUICK, self.bound).loglik
        return self.bound if loglik > self.bound - QUICK.near else loglik

    @cached_property
    def fit(self) -> FitRange:
        if not (self.block.causes or self._assumed or self._data.has_gaps):
            return FitRange(self.bound, self.bound)
        cells = self._data.cells(self._members | self._graph.parents_of(self._members))
        if self._data.effort == "quick" and (len(self.block.causes) != 1 or cells > _QUICK_CELLS):
            return FitRange(self.quick_fit, self.quick_fit)
        if not self._states:
            plan = plan_of_any_size(self.block, self._data.table, Canonical(), self._assumed)
            best = best_fit(plan, stream(self._data.seed, "best fit", plan.members))
            return FitRange(best.loglik, best.credited, self._excused(best), best.converged)
        rng, thorough = stream(self._data.seed, "bic", self.block.members), self._data.effort == "thorough"
        best = best_fit(self.plan, rng, THOROUGH if thorough else ROUGH, self.bound)
        if thorough:
            return FitRange(best.loglik, best.credited, converged=best.converged)
        return FitRange(best.loglik, min(best.loglik + best.scatter, best.upper))

    @cached_property
    def generous(self) -> float:
        """The most that the graph can claim. States that the prior chose may grow, at a nat for each parameter."""
        claimed = self.fit.upper + self.fit.excused
        if self._wider is None or claimed > self.bound - 1:
            return claimed
        return max(claimed, self._wider.fit.upper - max(self._wider.parameters - self.parameters, 0))

    def _excused(self, best: BestFit) -> float:
        """A nat for each inequality past the first that binds. Each bends the fit in two contexts or more."""
        if not (self.block.causes or self._assumed):
            return 0.0
        data, members = best.plan.data, self.block.members
        given = [
            np.where(data.is_set(name) | (name not in members), data.column(name), MISSING)
            for name in data.variables
        ]
        context = number_rows(given, len(data.counts))
        frequency = data.counts / np.bincount(context, data.counts)[context]
        with np.errstate(divide="ignore"):
            lost = np.bincount(context, data.counts * np.log(frequency / best.probability))
        return max(min((lost > _EXACT_NATS).sum() / 2 - 1, self.bound - best.loglik), 0.0)

    def dimension(self) -> int:
        """With every declared level, as BIC counts it."""
        if self._states:
            return jacobian_rank(self.plan)
        return self._unrestricted(self._members, self._data.table.sizes(self._data.table.variables))

    @cached_property
    def parameters(self) -> int:
        """The dimension, less the levels that never occur. For many latent classes it is a plain count."""
        if not self._states:
            return self._unrestricted(self._members, self._data.sizes)
        if (count := free_parameters(self.plan)) <= _QUICK_RANK:
            return jacobian_rank(self.plan)
        return min(count, self._data.cells(self._members | self._graph.parents_of(self._members)))

    def _unrestricted(self, members: int, sizes: Sequence[int]) -> int:
        varying = mask_of(v for v, size in enumerate(sizes) if size > 1)
        return dimension(self._graph.induced(varying), members & varying, sizes, self._data.regimes)

    def _tables(self) -> Iterator[tuple[int, float]]:
        """The observed parents of each table, and the parameters in one of its rows."""
        data = self._data
        if self._states:
            for table in self.plan.mechanisms:
                parents, child = masks_of([table.parents, [table.name]], data.table.variables)
                yield parents, math.prod(table.latent_sizes) * (data.cells(child) - 1)
            return
        for district in self._graph.districts(self._members):
            outside = self._graph.parents_of(district) & ~district
            yield outside, self._unrestricted(district, data.sizes) / data.cells(outside)

    @cached_property
    def _exposure(self) -> tuple[float, float]:
        """The parameters in the rows that occur, and in those with fewer tempered observations than parameters."""
        exposed, thin = 0.0, 0.0
        for parents, parameters in self._tables():
            tempered = self._data.tempered_counts(parents)
            exposed += parameters * len(tempered)
            thin += parameters * (tempered < parameters).sum()
        return exposed, thin

    @property
    def exposed(self) -> float:
        return self._exposure[0]

    @property
    def is_sparse(self) -> bool:
        """Whether most parameters have under log n observations, so that WBIC's tempered posterior is the prior."""
        exposed, thin = self._exposure
        return thin > max(exposed / 2, _FEW_THIN_PARAMETERS)


def design_inflation(one: Set[BlockModel], other: Set[BlockModel]) -> float:
    """By which weights and clusters inflate the gap that chance leaves between two graphs' fits.

    It is that of the worst link in which they differ. Graphs with the same links may differ in any cell.
    """
    models = one ^ other
    if not models or (noise := next(iter(models))._data.link_noise) is None:
        return 1.0
    table = next(iter(models)).table
    graphs = [_joined(each, len(table.variables)) for each in (one - other, other - one, models)]
    if pairs := differing_pairs(*graphs[:2]):
        return max(noise.in_graph(graphs[2], pair).inflation for pair in pairs)
    cells = table.margin({name for model in models for name in model.block.variables})
    return cell_inflation(cells)


def cell_inflation(table: CountTable) -> float:
    """The same, for a gap that may lie in any of a table's frequencies."""
    if not table.has_design:
        return 1.0
    effect, _ = interaction_effect(table, [np.arange(len(table.counts))], table.groups(()))
    return effect.at_worst().inflation(1, _BY_CHANCE)


def _joined(models: Set[BlockModel], width: int) -> MaskGraph:
    parents, causes = [0] * width, set[int]()
    for model in models:
        causes.update(model._graph.causes)
        for child, family in enumerate(model._graph.parents):
            parents[child] |= family
    return MaskGraph(tuple(parents), tuple(sorted(causes)))


class SaturatedModel(BlockModel):
    """Of a table with no gaps."""

    def __init__(self, data: Witness) -> None:
        nodes = data.table.variables
        super().__init__(Component(nodes, ((),) * len(nodes), (nodes,)), data)

    @cached_property
    def bound(self) -> float:
        return saturated_fit(self._data.table).loglik

    @cached_property
    def fit(self) -> FitRange:
        return FitRange(self.bound, self.bound)

    def _unrestricted(self, members: int, sizes: Sequence[int]) -> int:
        return saturated_dimension(self._data.table, sizes)


class Witness:
    """Hands out the models of graphs on one table. Graphs that share a block share its model, and so its fit.

    Args:
        effort: How hard EM tries. A search makes hundreds of fits, and BIC reports their values.
    """

    def __init__(self, table: CountTable, seed: int, effort: Literal["quick", "usual", "thorough"]) -> None:
        self.table, self.seed, self.effort = table, seed, effort
        self.regimes, self.bounds = masks_of(table.regimes, table.variables), MarkovBounds(table)
        self.sizes = [int(np.count_nonzero(np.bincount(column - MISSING)[1:])) for column in table.codes.T]
        self.has_gaps = table.has_gaps
        self.link_noise = LinkNoise(table, _BY_CHANCE) if table.has_design else None
        self._models: dict[tuple[object, ...], BlockModel] = {}
        self._tempered: dict[int, np.ndarray] = {}

    def cells(self, variables: int) -> int:
        """The joint values of some variables, less the levels that never occur."""
        return math.prod(self.sizes[v] for v in bits(variables))

    def tempered_counts(self, variables: int) -> np.ndarray:
        """Of each joint value that occurs, as WBIC weighs them."""
        if variables not in self._tempered:
            counts = joint_counts(self.table, variables, self.table.counts)
            self._tempered[variables] = counts / math.log(self.table.n)
        return self._tempered[variables]

    def of_graph(
        self,
        graph: ADMG,
        prior: Prior | None = None,
        states: States | None = None,
        assume: Sequence[str] = (),
    ) -> frozenset[BlockModel]:
        """Under `LatentClass` the causes have `states`. Under any other prior they are unrestricted."""
        restrictions = restrictions_of(assume, graph, self.table.levels)
        few = {}
        if isinstance(prior, LatentClass) and states:
            most = prior.max_states or MAX_CHOSEN_STATES
            few = {c: (k, setting_for(prior.states, c) or min(k + k // 2, most)) for c, k in states.items()}
        return frozenset(self._of_block(block, few, restrictions) for block in blocks(graph, self.table))

    def _of_block(
        self, block: Component, few: Mapping[Names, tuple[int, int]], restrictions: Restrictions
    ) -> BlockModel:
        states, more = ({cause: few[cause][k] for cause in block.causes if cause in few} for k in (0, 1))
        assumed = {name: allowed for name, allowed in restrictions.items() if name in block.members}
        allowed = (
            (name, *(array.tobytes() for array in restriction))
            for name, restriction in sorted(assumed.items())
        )
        wider = None if more == states else BlockModel(block, self, more)
        key = block, *states.values(), *more.values(), *allowed
        return self._models.setdefault(key, BlockModel(block, self, states, assumed, wider))
