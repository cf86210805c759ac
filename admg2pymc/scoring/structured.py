"""The second witness for blocks whose model is narrower than their graph: regressions, and causes with parents."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from admg2pymc.compiler.mechanisms import Additive
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.structure import Structure
from admg2pymc.graph.admg import ADMG, Component, sorted_names
from admg2pymc.graph.formats.drawing import hide
from admg2pymc.graph.masks import masks_of
from admg2pymc.inference.best_fit import ROUGH, THOROUGH, best_fit
from admg2pymc.inference.regression import modes
from admg2pymc.inference.states import States
from admg2pymc.priors import MAX_CHOSEN_STATES, LatentClass, Prior, setting_for
from admg2pymc.runtime.seeds import stream
from admg2pymc.scoring.rank import jacobian_rank
from admg2pymc.scoring.witness import BlockModel, FitRange, Witness

_STARTS = 7
_SAME_FIT_NATS = 0.1


class PlannedModel(BlockModel):
    """Its fit and its parameters are those of its plan. No closed form bounds the fit."""

    def __init__(self, plan: Plan, block: Component, data: Witness, wider: BlockModel | None = None) -> None:
        super().__init__(block, data, plan.all_states, wider=wider)
        self.plan = plan

    @cached_property
    def bound(self) -> float:
        return self.generous

    @cached_property
    def generous(self) -> float:
        if self._wider is None:
            return self.fit.upper
        return max(self.fit.upper, self._wider.fit.upper - max(self._wider.parameters - self.parameters, 0))

    @cached_property
    def fit(self) -> FitRange:
        rng, thorough = stream(self._data.seed, "bic", self.block.members), self._data.effort == "thorough"
        if self.plan.has_regression:
            best, *others = modes.best_logliks(self.plan, _STARTS, rng)
            agreed = others[0] > best - _SAME_FIT_NATS
            return FitRange(
                best,
                best if agreed else 2 * best - float(np.median(others)),
                converged=agreed or not thorough,
            )
        found = best_fit(self.plan, rng, THOROUGH if thorough else ROUGH, 0.0)
        return FitRange(found.loglik, found.loglik + found.scatter, converged=found.converged or not thorough)

    def dimension(self) -> int:
        return self.parameters

    @cached_property
    def parameters(self) -> int:
        return (
            modes.dimension(self.plan, stream(0, "rank"))
            if self.plan.has_regression
            else jacobian_rank(self.plan)
        )

    def _tables(self) -> Iterator[tuple[int, float]]:
        """A regression is one row, which all the observations inform."""
        variables, levels = self.table.variables, self.plan.levels
        for each in self.plan.mechanisms:
            if isinstance(each, Additive):
                yield 0, each.parameter_shape[0]
                continue
            hidden = [len(levels[parent]) for parent in each.parents if parent not in variables]
            (observed,) = masks_of([set(each.parents).intersection(variables)], variables)
            yield observed, math.prod([*hidden, *each.latent_sizes, each.levels - 1])


class StructuredWitness(Witness):
    @cached_property
    def _planned(self) -> dict[object, BlockModel]:
        return {}

    def of_graph(
        self,
        graph: ADMG,
        prior: Prior | None = None,
        states: States | None = None,
        assume: Sequence[str] = (),
    ) -> frozenset[BlockModel]:
        if not isinstance(prior, LatentClass):
            return super().of_graph(graph, prior, states, assume)
        structure = Structure(graph, self.table, prior, states=states)
        projected = hide(structure.graph, [each.name for each in structure.hidden])
        plain = {model.block: model for model in super().of_graph(projected, structure.prior, states)}
        models = []
        for block in structure.blocks():
            plan = structure.plan(block)
            is_plain = block in plain and not plan.has_regression
            models.append(
                plain[block] if is_plain else self._of_plan(plan, block, projected, structure.prior)
            )
        return frozenset(models)

    def _of_plan(self, plan: Plan, block: Component, projected: ADMG, prior: Prior) -> BlockModel:
        most = getattr(prior, "max_states", None) or MAX_CHOSEN_STATES
        more = {c: setting_for(prior.states, c) or min(k + k // 2, most) for c, k in plan.all_states.items()}
        causes = sorted(sorted_names(cause) for cause in projected.confounded if cause <= set(plan.members))
        seen = Component(plan.members, tuple(map(projected.parents, plan.members)), tuple(causes))
        wider = None if more == plan.all_states else PlannedModel(plan.with_states(more), seen, self)
        kinds = (
            tuple(map(type, each.inputs)) if isinstance(each, Additive) else None for each in plan.mechanisms
        )
        key = block, *kinds, *plan.all_states.values(), *more.values()
        return self._planned.setdefault(key, PlannedModel(plan, seen, self, wider))
