"""The dimension of a model whose hidden causes have few states."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from admg2pymc.compiler.cells import with_empty_cells
from admg2pymc.compiler.mechanisms import Additive
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.table import CountTable, count_rows
from admg2pymc.errors import SizeError, listed, option
from admg2pymc.inference import em
from admg2pymc.inference.circuit import lay_out
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.seeds import stream

MAX_DIMENSION = 2000
_CELLS_PER_PARAMETER = 50
_RANK_TOLERANCE = 1e-10


def free_parameters(plan: Plan) -> int:
    """The entries of the tables and weights, less one for each sum. The dimension is at most this."""
    sums = sum(math.prod(table.shape) for table in plan.mechanisms if not isinstance(table, Additive))
    return plan.table_entries - sums + sum(plan.sizes) - len(plan.sizes)


def jacobian_rank(plan: Plan) -> int:
    """The rank, at a random point, of the Jacobian of the log cell probabilities of every regime."""
    cells = math.prod(plan.data.sizes(plan.data.variables))
    bound = min(cells * len(plan.data.regimes), free_parameters(plan) + len(plan.sizes))
    if bound > MAX_DIMENSION:
        raise SizeError(
            f"BIC would need the rank of a Jacobian of size {bound:,} for {listed(plan.members)}, past the limit of "
            f"{MAX_DIMENSION:,}; what may fit: LatentClass with fewer states ({option('states')}), merged levels"
        )
    rng = stream(0, "rank")
    probes = _in_each_regime(_probe_cells(plan, cells, _CELLS_PER_PARAMETER * bound, rng), plan.data)
    circuit = lay_out(replace(plan, data=probes))
    point = em.random_parameters(circuit, rng)
    # Random combinations of a matrix's rows, and of its columns, have its rank as long as there are enough.
    bucket, mix = rng.permutation(len(point)) % (4 * bound), rng.standard_normal(len(point))
    rows = []
    for done in range(bound + 8):
        tick("counting parameters", done / (bound + 8))
        gradient = em.expect(circuit._replace(counts=rng.standard_normal(len(probes.counts))), point)[1]
        rows.append(np.bincount(bucket, mix * (gradient - point * em.totals(circuit, gradient))))
    return int(np.linalg.matrix_rank(rows, rtol=_RANK_TOLERANCE))


def _probe_cells(plan: Plan, cells: int, most: int, rng: np.random.Generator) -> CountTable:
    if cells <= most:
        return with_empty_cells(plan.data)
    return count_rows(
        plan.data.levels, [rng.integers(len(labels), size=most) for labels in plan.data.levels.values()], None
    )


def _in_each_regime(cells: CountTable, data: CountTable) -> CountTable:
    if data.intervened is None:
        return cells
    regimes = np.unique(data.intervened, axis=0)
    codes, flags = np.tile(cells.codes, (len(regimes), 1)), np.repeat(regimes, len(cells.codes), axis=0)
    return CountTable(cells.levels, codes, np.ones(len(codes)), flags)
