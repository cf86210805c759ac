"""The peaks of a regression's density, and what follows from them: curvature, best fit and dimension."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from admg2pymc.compiler.cells import reported_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.inference.regression.density import Density
from admg2pymc.runtime.clock import tick

_MOST_STEPS = 500
_SETTLED_NATS = 1e-5
_NUDGE = 1e-5
_SECONDS_AT_ONCE = 0.01
_FAINT_PRIOR = 1e4  # a beta at which the mode is the maximum likelihood, and still finite


class Mode(NamedTuple):
    log_density: float
    loglik: float
    point: np.ndarray


def modes(density: Density, beta: float, starts: int, rng: np.random.Generator) -> list[Mode]:
    """One from each start. With nothing summed out there is only one, and it is found once."""
    plan = density.plan
    if not plan.latents and len(plan.completions.observation) == len(plan.data.counts):
        return [climb(density, beta, np.zeros(density.size))] * starts
    return [climb(density, beta, rng.normal(0, 1, density.size)) for _ in range(starts)]


def climb(density: Density, beta: float, start: np.ndarray) -> Mode:
    scale = beta * density.plan.data.n

    def depth(point: np.ndarray) -> tuple[float, np.ndarray]:
        tick(f"best fit: {', '.join(density.plan.members)}")
        height = density(point[:, None], beta)
        value = -height.log_density[0] / scale
        return (value, -height.gradient[:, 0] / scale) if math.isfinite(value) else (1e10, 0 * point)

    options = {
        "maxiter": _MOST_STEPS,
        "gtol": 0,
        "ftol": _SETTLED_NATS / density.plan.data.n / 10,
        "maxcor": 20,
    }
    point = minimize(depth, start, jac=True, method="L-BFGS-B", options=options).x
    height = density(point[:, None], beta)
    return Mode(float(height.log_density[0]), float(height.loglik[0]), point)


def gradients(
    density: Density, points: np.ndarray, beta: float, counts: np.ndarray | None = None
) -> np.ndarray:
    """At many points, a few at a time."""
    step, parts = math.ceil(_SECONDS_AT_ONCE / density.point_seconds), []
    for start in range(0, points.shape[1], step):
        tick()
        some = slice(start, start + step)
        parts.append(density(points[:, some], beta, None if counts is None else counts[:, some]).gradient)
    return np.hstack(parts)


def curvature(density: Density, point: np.ndarray, beta: float) -> np.ndarray:
    """Minus the Hessian, by differences of the gradient."""
    slopes = gradients(density, point[:, None] + _NUDGE * np.eye(len(point), len(point) + 1), beta)
    change = (slopes[:, -1:] - slopes[:, :-1]) / _NUDGE
    return (change + change.T) / 2


def best_logliks(plan: Plan, starts: int, rng: np.random.Generator) -> list[float]:
    """The log-likelihood that each start reaches, the highest first. Only that one is polished."""
    density = Density(plan)
    best, *others = sorted(modes(density, 1.0, starts, rng), key=lambda mode: -mode.loglik)
    polished = max(climb(density, _FAINT_PRIOR, best.point).loglik, best.loglik)
    return [polished, *(mode.loglik + polished - best.loglik for mode in others)]


def dimension(plan: Plan, rng: np.random.Generator) -> int:
    """The rank, at a random point, of the Jacobian of the cells' log probabilities."""
    cells = reported_cells(plan)
    density = Density(replace(plan, data=cells.with_counts(np.ones(len(cells.counts)))))
    probes = min(density.size, len(cells.counts)) + 8
    points = np.repeat(rng.normal(0, 0.7, (density.size, 1)), probes, axis=1)
    slopes = gradients(density, points, 1.0, rng.standard_normal((len(cells.counts), probes)))
    return int(np.linalg.matrix_rank(slopes - density(points[:, :1], 0.0).gradient, rtol=1e-10))
