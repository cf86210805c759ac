"""Finds inequalities of a polytope of response types that a table breaks, with small whole coefficients."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.linalg import orth

from admg2pymc.inference.linear_program import Mixed, minimise, misses
from admg2pymc.inference.response_types import Pool, Types

_MOST_FACETS, _LARGEST_BOUND = 4, 60
_ROUNDING = 1e-7


def broken_facets(
    types: Types,
    support: np.ndarray,
    fitted: np.ndarray,
    point: np.ndarray,
    errors: np.ndarray,
    span: np.ndarray,
) -> Iterator[tuple[np.ndarray, int]]:
    """The coefficients, from 0 up, and the bound of each. After one is found, the point is moved to meet it.

    `fitted` is the best mixture, of the types in `support`. The search keeps to the directions in `span`,
    since the equalities that the others break have tests of their own.
    """
    whitened = span @ np.linalg.pinv(span / errors[:, None])
    aim = fitted + whitened @ ((point - fitted) / errors)
    for _ in range(_MOST_FACETS):
        if np.abs((aim - fitted) / errors).max() < 1e-2:
            return
        # The table itself decides among the forms of one inequality.
        if (whole := nearest_facet(types, support, (point > 0) * (aim + 0.01 * (point - aim)))) is None:
            return
        bound, spread = round(types.best(whole)[0]), whole @ whitened
        if min(whole @ point, whole @ aim) <= bound + 1e-11 or np.abs(whole @ span).max() < _ROUNDING:
            return
        yield whole.astype(int), bound
        aim = aim - whitened @ spread * 1.02 * (whole @ aim - bound) / (spread @ spread)


def directions(types: Types) -> np.ndarray:
    """A basis of the differences between types, with their order and their bounds lifted."""
    levels = np.ones(len(types.lowest), np.int64)
    np.maximum.at(levels, types.entries, types.values + 1)
    free = Types(0 * types.lowest, levels - 1, types.ordered[:0], types.entries, types.values)
    # The span is a fact of the graph, so no seed of the user's is needed.
    drawn = np.random.default_rng(0).integers(levels, size=(4 * len(free.values) + 200, len(levels)))
    vertices = free.holds(np.vstack([free.witnesses(), drawn])).astype(float)
    centred = vertices - vertices.mean(axis=1, keepdims=True)
    return orth(centred @ centred.T, 1e-9)


def nearest_facet(types: Types, support: np.ndarray, point: np.ndarray) -> np.ndarray | None:
    """The prices under which `point` is worth most while no type is worth over 1, scaled to whole numbers.

    They are the duals of covering `point` with the least weight of types, so a vertex, and so a facet.
    None if the solver fails, which leaves the inequality unnamed: the misfit still counts it.
    """
    size, pool = len(point), Pool(types, np.vstack([support, types.witnesses()]))
    covering = Mixed(pool, rows := np.arange(size), np.eye(size), np.zeros(size), np.zeros(size), fee=1.0)
    uncovered, no_limit = misses(rows, size, 1.0, signs=[1]), np.full(size, np.inf)
    try:
        prices = minimise([covering], uncovered, 1e3 * point, no_limit, "naming inequalities").duals
    except ArithmeticError:
        return None
    multiples = np.arange(1, _LARGEST_BOUND + 1)[:, None] * prices * (point > 0)
    return np.rint(multiples[np.abs(multiples - np.rint(multiples)).max(axis=1).round(5).argmin()])
