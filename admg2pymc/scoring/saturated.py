"""The model that no graph constrains."""

from __future__ import annotations

import math

from admg2pymc.compiler.planner import default_concentration
from admg2pymc.data.table import CountTable
from admg2pymc.errors import SizeError
from admg2pymc.inference.conjugate import Conjugate

MAX_SATURATED_CELLS = 10**15


def saturated_model(table: CountTable) -> Conjugate:
    """One Dirichlet over all joint cells, with the concentration that `Canonical` gives so many states."""
    cells = math.prod(table.sizes(table.variables))
    if cells > MAX_SATURATED_CELLS:
        raise SizeError(
            f"the saturated model has more than {MAX_SATURATED_CELLS:.0e} cells; use fewer variables"
        )
    return Conjugate.of(table, (), default_concentration(cells))
