"""Each kind of mechanism as a smooth function of unconstrained numbers, with its gradient.

Arrays end with a batch of points. A part's log chances are (levels, settings, points).
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from admg2pymc.compiler.mechanisms import Additive

# The log chances; the log prior, with its Jacobian; and from the counts of those chances, the gradient of both.
Evaluated = tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]


class Simplices:
    """Dirichlet vectors, each as its log odds against its first entry."""

    def __init__(self, concentration: np.ndarray, shape: tuple[int, ...]) -> None:
        self.levels, self.settings, self._shape = len(concentration), math.prod(shape), shape
        self.size, self._alpha = (self.levels - 1) * self.settings, concentration[:, None, None]
        self._constant = self.settings * (gammaln(concentration.sum()) - gammaln(concentration).sum())

    def __call__(self, point: np.ndarray) -> Evaluated:
        logs = _log_softmax(point.reshape(self.levels - 1, self.settings, point.shape[-1]))
        log_prior = self._constant + (self._alpha * logs).sum(axis=(0, 1))
        return logs, log_prior, lambda counts: _residuals(counts + self._alpha, logs).reshape(point.shape)

    def parameters(self, point: np.ndarray) -> np.ndarray:
        """(points, *shape, levels)"""
        return np.exp(self(point)[0]).T.reshape(-1, *self._shape, self.levels)


class Multinomial:
    """The numbers are the mechanism's own parameters."""

    def __init__(self, mechanism: Additive, rows: np.ndarray) -> None:
        design = mechanism.design(rows)
        self.levels, self.settings = mechanism.levels, math.prod(design.shape[:-1])
        self.size, self._scales = len(mechanism.scales), mechanism.scales[:, None]
        self._design = np.column_stack(
            [np.ones(self.settings), design.reshape(self.settings, design.shape[-1])]
        )
        self._constant = -np.log(mechanism.scales * math.sqrt(2 * math.pi)).sum()

    def __call__(self, point: np.ndarray) -> Evaluated:
        logs = _log_softmax(self._design @ point.reshape(-1, self.levels - 1, point.shape[-1]).swapaxes(0, 1))

        def gradient(counts: np.ndarray) -> np.ndarray:
            fitted = (self._design.T @ _residuals(counts, logs)).swapaxes(0, 1)
            return fitted.reshape(point.shape) - point / self._scales**2

        return logs, self._log_prior(point), gradient

    def parameters(self, point: np.ndarray) -> np.ndarray:
        return point.T

    def _log_prior(self, parameters: np.ndarray) -> np.ndarray:
        return self._constant - ((parameters / self._scales) ** 2).sum(axis=0) / 2


class Cumulative(Multinomial):
    """The first intercept, the logs of the gaps to the others, and the coefficients.

    With a > b, expit(a) - expit(b) = expit(a) expit(-b) (1 - exp(b - a)), which loses no precision.
    """

    def __call__(self, point: np.ndarray) -> Evaluated:
        cuts, design, parameters = self.levels - 1, self._design[:, 1:], self.parameters(point).T
        gaps, logits = np.exp(point[1:cuts]), parameters[:cuts, None] - design @ point[cuts:]
        below = np.minimum(logits, 0) - np.log1p(np.exp(-np.abs(logits)))
        logs = np.zeros((self.levels, *logits.shape[1:]))
        logs[:-1] = below
        logs[1:] += below - logits
        logs[1:-1] += np.log(-np.expm1(-gaps))[:, None]

        def gradient(counts: np.ndarray) -> np.ndarray:
            residuals = counts[:-1] - (counts[:-1] + counts[1:]) * np.exp(below)
            slopes = np.vstack([residuals.sum(axis=1), -design.T @ residuals.sum(axis=0)])
            slopes -= parameters / self._scales**2
            slopes[:cuts] = np.cumsum(slopes[cuts - 1 :: -1], axis=0)[::-1]
            slopes[1:cuts] = 1 + gaps * (slopes[1:cuts] + counts[1:-1].sum(axis=1) / np.expm1(gaps))
            return slopes

        return logs, self._log_prior(parameters) + point[1:cuts].sum(axis=0) + gammaln(self.levels), gradient

    def parameters(self, point: np.ndarray) -> np.ndarray:
        cuts = self.levels - 1
        return np.vstack([np.cumsum(np.vstack([point[:1], np.exp(point[1:cuts])]), axis=0), point[cuts:]]).T


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """With a first level whose logit is 0."""
    logs = np.concatenate([np.zeros((1, *logits.shape[1:])), logits])
    logs -= logs.max(axis=0)
    return logs - np.log(np.exp(logs).sum(axis=0))


def _residuals(counts: np.ndarray, logs: np.ndarray) -> np.ndarray:
    return counts[1:] - counts.sum(axis=0) * np.exp(logs[1:])
