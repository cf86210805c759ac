"""A plan, laid out for the sweep that suits it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from admg2pymc.compiler.cells import reported_cells, traced_cells
from admg2pymc.compiler.mechanisms import ChanceTable
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable
from admg2pymc.inference import factors
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.inference.mcmc import latent_class, one_cause_layout, several_causes
from admg2pymc.inference.mcmc.tempering import Replicas, SweepLayout, Trace, scan


class Draws(NamedTuple):
    """Parameters in a replica's form, with the draws on the leading axes."""

    tables: np.ndarray  # values, or log probabilities
    log_weights: np.ndarray

    def parameters(self, plan: Plan) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Those of each mechanism, and the weights of each latent."""
        tables = zip(plan.mechanisms, unflatten_tables(plan, self.tables), strict=True)
        weights = np.split(np.exp(self.log_weights), np.cumsum(plan.sizes, dtype=int), axis=-1)[:-1]
        return [mechanism.from_replica(entries) for mechanism, entries in tables], weights


def unflatten_tables(plan: Plan, entries: np.ndarray) -> list[np.ndarray]:
    shapes = [table.parameter_shape for table in plan.mechanisms]
    parts = np.split(entries, np.cumsum([math.prod(shape) for shape in shapes]), axis=-1)
    return [part.reshape(*entries.shape[:-1], *shape) for part, shape in zip(parts, shapes, strict=False)]


class Kernel(NamedTuple):
    """Read-only, so that chains in any thread or process can share it."""

    plan: Plan
    model: SweepLayout
    allocate: Callable[[Any], Any]
    sweep_seconds: float  # nominal: budgets use it in place of a clock, which would make results vary
    traced: np.ndarray
    reported: CountTable
    draws_per_sweep: int = 1

    @property
    def has_local_modes(self) -> bool:
        """Tables of chances have them, however many states there are."""
        return isinstance(self.model, latent_class.LatentClasses)

    def scan(
        self,
        replicas: Replicas,
        schedule: np.ndarray,
        draws: int,
        rng: np.random.Generator,
        thin: int = 1,
        recorded_rungs: int = 1,
        kept: int = 0,
    ) -> tuple[Trace, Draws]:
        """Advance `replicas` in place; return the trace, and the parameters at `kept` evenly spaced draws."""
        trace = Trace(
            loglik=np.empty((draws, recorded_rungs)),
            holes=np.empty((draws, recorded_rungs), np.int32),
            probability=np.empty((draws, len(self.traced))),
            sum_squared_weights=np.empty(draws),
            round_trips=np.empty(draws, np.int64),
        )
        tables = np.empty((kept, replicas.tables.shape[1]), replicas.tables.dtype)
        log_weights = np.empty((kept, replicas.log_weights.shape[1]))
        work = self.allocate(self.model)
        scan(self.model, work, replicas, schedule, thin, self.traced, trace, tables, log_weights, rng)
        return trace, Draws(tables, log_weights)

    def by_passes(self) -> Kernel:
        """For plain chains: where states sleep, each pass is a draw, which is worth far more than it costs."""
        if not (isinstance(self.model, one_cause_layout.OneCause) and self.model.sleepy):
            return self
        # The step over all states grows with them, so it is taken less often.
        model = self.model._replace(passes=max(self.model.passes, math.isqrt(self.model.states)), pauses=True)
        return self._replace(
            model=model,
            sweep_seconds=_sweep_seconds(self.plan, model) / model.passes,
            draws_per_sweep=model.passes,
        )

    def summed_probabilities(self, tables: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """Of the reported cells, over some draws."""
        parameters = Draws(tables, log_weights).parameters(self.plan)
        return cell_probabilities(self.plan, self.reported, *parameters).sum(axis=0)


def build_kernel(plan: Plan) -> Kernel:
    model: SweepLayout
    allocate: Callable[[Any], Any]
    if plan.is_all(ChanceTable):
        model, allocate = latent_class.lay_out(plan), latent_class.allocate
    elif len(plan.latents) == 1:
        model, allocate = one_cause_layout.lay_out(plan), one_cause_layout.allocate
    else:
        model, allocate = several_causes.lay_out(plan), several_causes.allocate
    seconds = _sweep_seconds(plan, model)
    traced = (
        traced_cells(plan)
        if isinstance(model, one_cause_layout.OneCause)
        else _firsts(model.factors)[traced_cells(plan)]
    )
    return Kernel(plan, model, allocate, seconds, traced, reported_cells(plan))


def _firsts(laid_out: factors.Factors) -> np.ndarray:
    """The first completion of each observation."""
    return laid_out.sums[:-1] if len(laid_out.sums) else np.arange(len(laid_out.counts))


def _sweep_seconds(plan: Plan, model: SweepLayout) -> float:
    return 1.6e-9 * _sweep_operations(plan, model)


def _sweep_operations(plan: Plan, model: SweepLayout) -> float:
    """Operation counts, weighted by their time on one core of an AMD EPYC."""
    cells = len(plan.data.counts)
    if isinstance(model, one_cause_layout.OneCause):
        contexts = int(model.context_of.max()) + 1
        tables = 7 * len(model.readers) + 20 * len(model.limits.lowest)
        weights = 60 + 8 * contexts
        if not model.sleepy:
            return 150 + model.states * (tables + weights) + 60 * cells
        # The number of states with mass, as in a Dirichlet process.
        awake = model.states * (1 - (2 * plan.beta * plan.n) ** -model.concentration)
        awake = max(awake, cells / contexts)
        return 2 * model.states * weights + model.passes * (awake * (tables + weights) + 60 * cells)
    cells = len(model.factors.counts)
    each = 2 + (0.2 if cells < 2000 else 0.45) * cells  # long rows outgrow the processor's nearest cache
    elimination = len(model.factors.operations) * each + 0.15 * model.factors.contracted_terms
    factor_cells = int(model.factors.block_start[-1]) * cells
    if isinstance(model, latent_class.LatentClasses):
        return 300 + elimination + 3.5 * factor_cells + 90 * plan.table_entries
    summing = 1.5 if len(model.factors.sums) else 1.0
    return 3000 + elimination + summing * (5 * factor_cells + 20 * plan.table_entries)
