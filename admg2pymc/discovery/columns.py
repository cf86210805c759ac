"""Warns of columns that a search cannot place."""

from __future__ import annotations

import hashlib
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd

from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputWarning, listed


def varying_columns(table: CountTable) -> np.ndarray:
    """Which variables take more than one value. Warns of those that do not, and of copies."""
    constant, alike = [], defaultdict(list)
    for name in table.variables:
        # Numbering the values as they appear finds a copy even if its labels differ.
        pattern, values = pd.factorize(table.column(name))
        if len(values) == 1:
            constant.append(name)
        else:
            alike[hashlib.sha256(pattern.astype(np.int16)).digest()].append(name)
    if constant:
        message = f"the data can say nothing of edges at a constant column: {listed(constant)}"
        warnings.warn(message, InputWarning, stacklevel=3)
    for names in alike.values():
        if len(names) > 1:
            message = (
                f"columns {listed(names)} duplicate each other, so which of them an edge reaches is arbitrary"
            )
            warnings.warn(message, InputWarning, stacklevel=3)
    return np.array([name not in constant for name in table.variables])
