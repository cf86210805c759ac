"""The test of fit: a deviance against its chi-squared distribution, whatever the weights and clusters."""

from __future__ import annotations

from admg2pymc.constraints.association import Discrepancy
from admg2pymc.data.design_effects import DesignEffect
from admg2pymc.data.table import CountTable


def deviance_test(
    deviance: float, df: float, cells: CountTable, effect: DesignEffect | None = None
) -> Discrepancy:
    """Small counts inflate a deviance (Williams 1976), and so does the design: by default, as it does the mean cell."""
    small = 1 + (0.5 / (cells.effective_counts + 1)).mean()
    effect = effect or DesignEffect(cells.design_effect)
    return Discrepancy.chi_squared(effect.deflated(deviance / small, df), df)
