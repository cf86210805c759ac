"""Columns that a search cannot place as it does the others."""

from __future__ import annotations

import hashlib
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd

from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.errors import InputWarning, listed
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules, confounds

_LEAST_ID_LEVELS = 8
_FIRST_LOOK = 64  # cells, which nearly always show that a column is no recoding


def varying_columns(table: CountTable, warn: bool = True) -> np.ndarray:
    """Which variables take more than one value, and repeat them. Warns of those that do not, and of copies."""
    constant, unique, alike = [], [], defaultdict(list)
    for name in table.variables:
        # Numbering the values as they appear finds a copy even if its labels differ.
        pattern, values = pd.factorize(table.column(name))
        levels, seen = (values != MISSING).sum(), table.column(name) != MISSING
        if levels <= 1:
            constant.append(name)
        elif levels >= _LEAST_ID_LEVELS and levels > max(table.counts[seen].sum(), seen.sum()) / 2:
            unique.append(name)
        else:
            alike[hashlib.sha256(pattern.astype(np.int16)).digest()].append(name)
    messages = [
        f"columns {listed(names)} duplicate each other, so which of them an edge reaches is arbitrary"
        for names in alike.values()
        if len(names) > 1
    ]
    if constant:
        messages.append(f"the data can say nothing of edges at a constant column: {listed(constant)}")
    if unique:
        messages.append(
            f"a column with over half as many values as rows gets no edge: {listed(unique)}; "
            "merge its levels or leave it out"
        )
    for message in messages if warn else ():
        warnings.warn(message, InputWarning, stacklevel=3)
    return np.array([name not in constant and name not in unique for name in table.variables])


def without_causes_of_recodings(rules: Rules, table: CountTable, start: MaskGraph) -> Rules:
    """The rules, with no cause shared by a column and one that it determines, unless the user asks for one.

    The dependence is explained in full without it, and a cause that copies a column only spells it in fewer parameters.
    """
    compatible, codes = list(rules.compatible), table.codes
    glimpse = codes[:: max(len(codes) // _FIRST_LOOK, 1)]
    for source in range(len(rules.nodes)):
        suspects = np.flatnonzero(_determined(glimpse, source, np.arange(len(rules.nodes))))
        for target in suspects[_determined(codes, source, suspects)].tolist():
            pair = 1 << source | 1 << target
            if target != source and not confounds(start, pair) and rules.pair_odds.get(pair, 0) <= 0:
                compatible[source] &= ~pair
                compatible[target] &= ~pair
    return rules._replace(compatible=tuple(compatible))


def _determined(codes: np.ndarray, source: int, targets: np.ndarray) -> np.ndarray:
    """Which targets have one value for each of the source's, where both were observed."""
    seen = codes[codes[:, source] != MISSING]
    values = seen[:, targets]
    highest = np.full((int(codes[:, source].max()) + 1, len(targets)), MISSING, codes.dtype)
    for level in np.unique(seen[:, source]):
        highest[level] = values[seen[:, source] == level].max(axis=0)
    return ((values == highest[seen[:, source]]) | (values == MISSING)).all(axis=0)
