"""The vertices of a program's image in a few dimensions, by the convex hull method (Lassez and Lassez 1992)."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import ConvexHull, QhullError

from admg2pymc.effects.programs import Program

MAX_DIMENSIONS = 6
_MOST_DIRECTIONS = 40
_MOST_FACETS = 600
_FLAT = 1e-8


def vertices(program: Program, basis: np.ndarray) -> list[np.ndarray] | None:
    """Points of the program whose images under `basis` span its whole image, or None if they are too many."""
    if len(basis) > _MOST_DIRECTIONS:
        return None
    points: list[np.ndarray] = []
    settled, spanned = np.empty((0, len(basis))), []
    while len(settled) < len(basis):
        direction = null_space(settled)[:, 0] if len(settled) else np.eye(len(basis))[0]
        low, high = (program.minimise(sign * direction @ basis) for sign in (1, -1))
        if not (low.is_feasible and high.is_feasible):
            return None
        if direction @ (across := basis @ (high.point - low.point)) > _FLAT:
            spanned.append(direction := across / np.linalg.norm(across))
            points += [low.point, high.point]
        if len(spanned) > MAX_DIMENSIONS:
            return None
        settled = np.vstack([settled, direction])
    if len(spanned) < 2:
        return points or [program.start]
    try:
        return _completed(program, np.linalg.qr(np.transpose(spanned))[0].T @ basis, points)
    except QhullError:
        return None


def _completed(program: Program, basis: np.ndarray, points: list[np.ndarray]) -> list[np.ndarray] | None:
    """Push each facet of the hull outwards, until none moves."""
    pushed: set[bytes] = set()
    while True:
        hull, count = ConvexHull(np.array(points) @ basis.T), len(points)
        for facet in hull.equations:
            if (key := (facet.round(7) + 0.0).tobytes()) not in pushed:
                pushed.add(key)
                solution = program.minimise(-facet[:-1] @ basis)
                if len(pushed) > _MOST_FACETS or not solution.is_feasible:
                    return None
                if facet[-1] - solution.bound > _FLAT:
                    points.append(solution.point)
        if len(points) == count:
            return [points[place] for place in hull.vertices]
