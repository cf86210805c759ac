"""BIC with the dimension that a graph's model really has: -loglik + (k / 2) log n."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.cells import with_empty_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.table import CountTable, count_rows
from admg2pymc.errors import PriorError, SizeError, listed, option
from admg2pymc.graph.admg import ADMG, Component, split
from admg2pymc.inference import em
from admg2pymc.inference.best_fit import best_fit
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.states import plan_components
from admg2pymc.priors import Canonical, LatentClass, Prior, is_unrestricted
from admg2pymc.runtime.seeds import stream

MAX_DIMENSION = 2000
_CELLS_PER_PARAMETER = 50
_RANK_TOLERANCE = 1e-10


class Fit(NamedTuple):
    loglik: float
    dimension: float
    converged: bool  # several starts of EM reached this fit


def maximum_likelihood(graph: ADMG, table: CountTable, prior: Prior, seed: int) -> Fit:
    """The prior only gives the model: unrestricted causes under `Canonical`, few states under `LatentClass`."""
    if isinstance(prior, Canonical) and not is_unrestricted(prior):
        raise PriorError(
            "BIC ignores priors, so it takes Canonical() or LatentClass(states=...), not a custom Canonical"
        )
    components = split(graph)
    if isinstance(prior, Canonical):
        plans = [_unrestricted(component, table) for component in components]
    else:
        plans = plan_components(components, table, prior)
    dimensions = [_dimension(plan) for plan in plans]
    logliks, converged = zip(
        *(best_fit(plan, stream(seed, "bic", plan.members)) for plan in plans), strict=True
    )
    return Fit(math.fsum(logliks), sum(dimensions), all(converged))


def bic(fit: Fit, n: float) -> float:
    return -fit.loglik + fit.dimension / 2 * math.log(n)


def _unrestricted(component: Component, table: CountTable) -> Plan:
    """With `Canonical`'s states, probability tables cover the same distributions, and EM can fit them."""
    if not component.causes:
        return plan_component(component, table, LatentClass())
    states = plan_component(component, table, Canonical()).states
    return plan_component(component._replace(causes=tuple(states)), table, LatentClass(states))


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
            f"{MAX_DIMENSION:,}; what may fit: LatentClass with fewer states ({option('states')}), merged levels"
        )
    rng = stream(0, "rank")
    probes = _probe_cells(plan, cells, _CELLS_PER_PARAMETER * bound, rng)
    circuit = lay_out(replace(plan, data=probes))
    point = em.random_parameters(circuit, rng)
    # Random combinations of a matrix's rows, and of its columns, have its rank as long as there are enough.
    bucket, mix = rng.permutation(len(point)) % (4 * bound), rng.standard_normal(len(point))
    rows = []
    for _ in range(bound + 8):
        gradient = em.expect(circuit._replace(counts=rng.standard_normal(len(probes.counts))), point)[1]
        rows.append(np.bincount(bucket, mix * (gradient - point * em.totals(circuit, gradient))))
    return int(np.linalg.matrix_rank(rows, rtol=_RANK_TOLERANCE))


def _probe_cells(plan: Plan, cells: int, most: int, rng: np.random.Generator) -> CountTable:
    if cells <= most:
        return with_empty_cells(plan.data)
    return count_rows(
        plan.levels, [rng.integers(len(labels), size=most) for labels in plan.levels.values()], None
    )
