"""The test of fit: a deviance against its chi-squared distribution, whatever the weights."""

from __future__ import annotations

from admg2pymc.constraints.association import Discrepancy
from admg2pymc.data.table import CountTable


def deviance_test(deviance: float, df: float, cells: CountTable) -> Discrepancy:
    """Small counts inflate a deviance (Williams 1976), and so do unequal weights (Rao and Scott 1981)."""
    small = 1 + (0.5 / (cells.effective_counts + 1)).mean()
    return Discrepancy.chi_squared(deviance / cells.design_effect / small, df)
