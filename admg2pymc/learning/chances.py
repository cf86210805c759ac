"""The known chances of assignment that `chances=` gives."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from admg2pymc.data.design import as_floats
from admg2pymc.data.order import Unordered, how_to_order
from admg2pymc.errors import DataError, GraphError, InputError, option, with_near_matches
from admg2pymc.graph.admg import ADMG

Chances = Mapping[Hashable, float | str] | None


def named_chances(chances: Chances, variables: Collection[str]) -> dict[str, float | str]:
    """A `chances` argument, with text for its keys."""
    named = {str(name): chance for name, chance in _items(chances)}
    for name, chance in named.items():
        if name not in variables:
            raise InputError(
                f"{option('chances')} names {with_near_matches(name, variables)}, which is not in the graph"
            )
        if not isinstance(chance, str) and not (isinstance(chance, Real) and 0 < chance < 1):
            raise InputError(
                f"the chance of {name!r} must be a number between 0 and 1 or a column's name, not {chance!r}"
            )
    return named


def chance_columns(chances: Chances) -> list[str]:
    """Those that hold chances. They are covariates too, since what decided a chance may act on the outcome."""
    return [chance for _, chance in _items(chances) if isinstance(chance, str)]


def known_chances(
    chances: Chances, graph: ADMG, levels: Mapping[str, tuple[Hashable, ...]], rows: pd.DataFrame
) -> dict[str, np.ndarray]:
    """(rows, 2) for each variable. `graph` is the one that holds given the covariates."""
    known = {}
    for name, chance in named_chances(chances, graph.nodes).items():
        if graph.parents(name) or any(name in cause for cause in graph.confounded):
            raise GraphError(
                f"{name!r} has a known chance, so it can have no cause in the graph but covariates"
            )
        if len(labels := levels[name]) != 2:
            raise DataError(
                f"{name!r} has {len(labels)} levels, and {option('chances')} is for variables of two"
            )
        later = as_floats(rows[chance]) if isinstance(chance, str) else np.full(len(rows), float(chance))
        if (unfit := ~((later >= 0) & (later <= 1))).any():
            raise DataError(
                f"{chance!r} must hold chances from 0 to 1, and does not in row {rows.index[unfit.argmax()]}"
            )
        if isinstance(labels, Unordered) and (later != 0.5).any():
            raise DataError(
                f"a chance is that of the later level, and those of {name!r} have no order; "
                f"{how_to_order(name, labels)}"
            )
        known[name] = np.column_stack([1 - later, later])
    return known


def _items(chances: Chances) -> list[tuple[Hashable, float | str]]:
    if not isinstance(chances, Mapping | None):
        raise InputError(
            f"{option('chances')} must map a variable to a chance or a column's name, not {chances!r}"
        )
    return list((chances or {}).items())
