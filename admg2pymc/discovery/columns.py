"""Columns that a search cannot place as it does the others."""

from __future__ import annotations

import hashlib
import warnings
from collections import Counter, defaultdict
from itertools import compress

import numpy as np
import pandas as pd

from admg2pymc.data.table import MISSING, CountTable
from admg2pymc.errors import InputWarning, listed
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules, confounds

_LEAST_ID_LEVELS = 8
_FIRST_LOOK = 256  # cells, which nearly always show that a column is no constant, copy or recoding


def varying_columns(table: CountTable, warn: bool = True) -> np.ndarray:
    """Which variables take more than one value, and repeat them. Warns of those that do not, and of copies."""
    constant, unique, alike = [], [], defaultdict(list)
    glimpses = [_pattern(column) for column in _glimpse(table.codes).T]
    repeats = Counter(pattern for pattern, _ in glimpses)
    for name, (pattern, levels) in zip(table.variables, glimpses, strict=True):
        if levels > 1 and repeats[pattern] == 1 and len(table.levels[name]) < _LEAST_ID_LEVELS:
            continue
        column = np.ascontiguousarray(table.column(name))
        (pattern, levels), seen = _pattern(column), column != MISSING
        if levels <= 1:
            constant.append(name)
        elif levels >= _LEAST_ID_LEVELS and levels > max(table.counts[seen].sum(), seen.sum()) / 2:
            unique.append(name)
        else:
            alike[pattern].append(name)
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


def _glimpse(codes: np.ndarray, cells: int = _FIRST_LOOK) -> np.ndarray:
    return np.ascontiguousarray(codes[:: max(len(codes) // cells, 1)])


def _pattern(column: np.ndarray) -> tuple[bytes, int]:
    """A digest that a copy shares even if its labels differ, and the levels seen."""
    numbers, values = pd.factorize(column)
    return hashlib.sha256(numbers.astype(np.int16)).digest(), int((values != MISSING).sum())


def without_causes_of_recodings(rules: Rules, table: CountTable, start: MaskGraph) -> Rules:
    """The rules, with no cause shared by a column and one that it determines, unless the user asks for one.

    The dependence is explained in full without it, and a cause that copies a column only spells it in fewer parameters.
    """
    compatible = list(rules.compatible)
    # A rare level passes the first look, and the second spares it the whole table.
    first, *later = _glimpse(table.codes), _glimpse(table.codes, _FIRST_LOOK * 32), table.codes
    for source in range(len(rules.nodes)):
        suspects = np.flatnonzero(_determined(first[:, source], first)).tolist()
        suspects = [v for v in suspects if v != source and compatible[source] >> v & 1]
        for codes in later:
            if suspects:
                suspects = list(compress(suspects, _determined(codes[:, source], codes[:, suspects])))
        for target in suspects:
            pair = 1 << source | 1 << target
            if not confounds(start, pair) and rules.pair_odds.get(pair, 0) <= 0:
                compatible[source] &= ~pair
                compatible[target] &= ~pair
    return rules._replace(compatible=tuple(compatible))


def _determined(source: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Which columns of `targets` have one value for each of the source's, where both were observed."""
    determined = np.ones(targets.shape[1], bool)
    for level in np.unique(source[source != MISSING]):
        values = targets[source == level]
        determined &= ((values == values.max(axis=0)) | (values == MISSING)).all(axis=0)
    return determined
