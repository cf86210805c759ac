"""BIC with the dimension that a graph's model really has: -loglik + (k / 2) log n."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.cells import with_empty_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.table import CountTable, count_rows
from admg2pymc.errors import PriorError, SizeError, listed
from admg2pymc.graph.admg import ADMG, Component, split
from admg2pymc.inference.em import climb, likelihood_update, random_counts, random_parameters
from admg2pymc.inference.gradient import ExpectedCounts
from admg2pymc.inference.states import plan_components
from admg2pymc.priors import Canonical, LatentClass, Prior
from admg2pymc.runtime.seeds import stream
from admg2pymc.scoring.component import conjugate_of

MAX_DIMENSION = 2000
_FEWEST_STARTS, _MOST_STARTS = 6, 40
_AGREEING_STARTS = 3
_SAME_FIT_NATS = 0.05
_CELLS_PER_PARAMETER = 50
_RANK_TOLERANCE = 1e-10


class Fit(NamedTuple):
    loglik: float
    dimension: int
    converged: bool  # several starts of EM reached this fit


def maximum_likelihood(graph: ADMG, table: CountTable, prior: Prior, seed: int) -> Fit:
    """The prior only gives the model: unrestricted causes under `Canonical`, few states under `LatentClass`."""
    if isinstance(prior, Canonical) and (prior.states or prior.exogenous or prior.mechanism):
        raise PriorError(
            "BIC ignores priors, so it takes Canonical() or LatentClass(states=...), not a custom Canonical"
        )
    components = split(graph)
    if isinstance(prior, Canonical):
        plans = [_unrestricted(component, table) for component in components]
    else:
        plans = plan_components(components, table, prior)
    dimensions = [_dimension(plan) for plan in plans]
    logliks, converged = zip(*(_best_fit(plan, seed) for plan in plans), strict=True)
    return Fit(math.fsum(logliks), sum(dimensions), all(converged))


def bic(fit: Fit, n: int) -> float:
    return -fit.loglik + fit.dimension / 2 * math.log(n)


def _unrestricted(component: Component, table: CountTable) -> Plan:
    """With `Canonical`'s states, probability tables cover the same distributions, and EM can fit them."""
    if not component.causes:
        return plan_component(component, table, LatentClass())
    states = plan_component(component, table, Canonical()).states
    return plan_component(component._replace(causes=tuple(states)), table, LatentClass(states))


def _best_fit(plan: Plan, seed: int) -> tuple[float, bool]:
    if not plan.latents:
        return conjugate_of(plan).max_loglik(), True
    expected, rng = ExpectedCounts(plan, plan.data), stream(seed, "bic", plan.members)
    fits: list[float] = []
    for starts in range(1, _MOST_STARTS + 1):
        fits.append(climb(likelihood_update(expected), random_counts(expected, rng), 1e-5, 2000))
        if starts >= _FEWEST_STARTS and sorted(fits)[-_AGREEING_STARTS] > max(fits) - _SAME_FIT_NATS:
            return max(fits), True
    return max(fits), False


def _dimension(plan: Plan) -> int:
    """The rank, at a random point, of the Jacobian of the log cell probabilities."""
    free = sum(math.prod(table.shape) * (table.levels - 1) for table in plan.tables)
    if not plan.latents:
        return free
    cells = math.prod(plan.data.sizes(plan.data.variables))
    bound = min(cells, free + sum(plan.sizes))
    if bound > MAX_DIMENSION:
        raise SizeError(
            f"BIC would need the rank of a Jacobian of size {bound:,} for {listed(plan.members)}, past the limit of "
            f"{MAX_DIMENSION:,}; what may fit: LatentClass with fewer states (states=), merged levels"
        )
    rng = stream(0, "rank")
    probes = _probe_cells(plan, cells, _CELLS_PER_PARAMETER * bound, rng)
    expected = ExpectedCounts(plan, probes)
    point = random_parameters(expected, rng)
    # Random combinations of a matrix's rows, and of its columns, have its rank as long as there are enough.
    bucket, mix = rng.permutation(expected.size) % (4 * bound), rng.standard_normal(expected.size)
    rows = []
    for _ in range(bound + 8):
        gradient = expected(point, rng.standard_normal(len(probes.counts)))[1]
        rows.append(
            np.bincount(bucket, mix * (gradient - point * expected.spread(expected.totals(gradient))))
        )
    return int(np.linalg.matrix_rank(rows, rtol=_RANK_TOLERANCE))


def _probe_cells(plan: Plan, cells: int, most: int, rng: np.random.Generator) -> CountTable:
    if cells <= most:
        return with_empty_cells(plan.data)
    return count_rows(
        plan.levels, [rng.integers(len(labels), size=most) for labels in plan.levels.values()], None
    )
