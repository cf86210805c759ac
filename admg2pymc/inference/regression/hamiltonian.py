"""Hamiltonian Monte Carlo in a metric that starts as the curvature at a mode. Nothing is compiled.

All walkers take their leapfrog steps together, as columns of one array. The walkers of a chain share its mode, and so
its labels for the hidden states. The length of a trajectory is random, so that no direction is periodic (Neal 2011).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.inference.regression.density import Density, Height
from admg2pymc.inference.regression.modes import curvature, modes
from admg2pymc.runtime.clock import tick

_MOST_WALKERS = 16  # of a chain
_STARTS = 2  # for each chain
_NEGLIGIBLE_NATS = 7.0  # a mode so far below the best is left
_LEAST_CURVATURE = 0.02
_WINDOWS = (1, 2, 3)  # of the warm-up, after each of which the metric is rescaled
_WINDOW_DRAWS, _SHORTEST_WINDOW = 50, 12
_ACCEPTANCE = 0.85
_MOST_LEAPS = 100
_DIVERGENT_NATS = 1000.0


class Transition(NamedTuple):
    """Each is (chains, walkers)."""

    acceptance: np.ndarray
    diverged: np.ndarray


class Walkers:
    """`position` is whitened, and like `slope` it is (chains, size, walkers)."""

    position: np.ndarray
    slope: np.ndarray
    loglik: np.ndarray  # (chains, walkers)
    _log_density: np.ndarray

    def __init__(self, density: Density, beta: float, chains: int, rng: np.random.Generator) -> None:
        self.density, self._beta, self._rng, self.seconds = density, beta, rng, 0.0  # nominal work so far
        self.width = int(np.clip(density.call_seconds / (chains * density.point_seconds), 1, _MOST_WALKERS))
        self._centre = np.zeros((chains, density.size, 1))
        self._root = np.broadcast_to(0.1 * np.eye(density.size), (chains, density.size, density.size))
        self._step, self._length = np.full((chains, 1, 1), 0.8 * density.size**-0.25), 2.0
        self._place(rng.standard_normal((chains, density.size, self.width)))

    @property
    def points(self) -> np.ndarray:
        """(chains, size, walkers)"""
        return self._centre + self._root @ self.position

    @property
    def stein(self) -> np.ndarray:
        """Its mean is 0 under any smooth density, and it is linear in the log density of a normal one."""
        return (self.position * self.slope).sum(axis=1) + self.density.size

    def warm_up(self, tune: int | None) -> None:
        self._start_at_modes()
        unit = max(_SHORTEST_WINDOW, _WINDOW_DRAWS // self.width)
        lengths = [unit * window if tune is None else tune for window in _WINDOWS]
        for length in filter(None, lengths):
            positions, slopes = np.moveaxis(self._adapt(length)[length // 4 :], 0, -1)
            spread, steepness = (each.std(axis=(2, 3))[..., None] + 1e-3 for each in (positions, slopes))
            # The scale that brings a density nearest to a normal in Fisher divergence.
            scale = np.sqrt(spread / steepness)
            self._root = self._root * scale.swapaxes(1, 2)
            self._place(self.position / scale)
            self._length = float(np.clip(1.6 * (spread / scale).max(axis=1).mean(), 2.0, 8.0))
        self._adapt(lengths[0])

    def advance(self) -> Transition:
        rng, chains = self._rng, len(self._step)
        leaps = min(math.ceil(self._length * rng.uniform(0.4, 1.3) / np.median(self._step)), _MOST_LEAPS)
        step = self._step * rng.uniform(0.5, 1.2, (chains, 1, self.width))
        position, slope, momentum = self.position, self.slope, rng.standard_normal(self.position.shape)
        gain = (momentum**2).sum(axis=1) / 2 - self._log_density
        with np.errstate(all="ignore"):
            for _ in range(leaps):
                tick()
                momentum = momentum + step / 2 * slope
                position = position + step * momentum
                log_density, slope, loglik = self._height(position)
                momentum = momentum + step / 2 * slope
            gain = np.nan_to_num(
                gain + log_density - (momentum**2).sum(axis=1) / 2, nan=-np.inf, posinf=-np.inf
            )
        acceptance = np.exp(np.minimum(gain, 0))
        moved = rng.random(gain.shape) < acceptance
        self.position = np.where(moved[:, None], position, self.position)
        self.slope = np.where(moved[:, None], slope, self.slope)
        self._log_density = np.where(moved, log_density, self._log_density)
        self.loglik = np.where(moved, loglik, self.loglik)
        return Transition(acceptance, gain < -_DIVERGENT_NATS)

    def _start_at_modes(self) -> None:
        """Each chain keeps its own mode unless that is negligible, so that rival modes show as disagreement."""
        chains, found = len(self._step), modes(self.density, self._beta, _STARTS * len(self._step), self._rng)
        best = max(found, key=lambda mode: mode.log_density)
        kept = [max(found[chain::chains], key=lambda mode: mode.log_density) for chain in range(chains)]
        kept = [mode if mode.log_density > best.log_density - _NEGLIGIBLE_NATS else best for mode in kept]
        roots = {}
        for key, mode in {id(mode): mode for mode in kept}.items():
            values, axes = np.linalg.eigh(curvature(self.density, mode.point, self._beta))
            roots[key] = axes / np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE))
        self._centre = np.array([mode.point for mode in kept])[..., None]
        self._root = np.array([roots[id(mode)] for mode in kept])
        self._place(0.3 * self._rng.standard_normal(self.position.shape))

    def _adapt(self, transitions: int) -> np.ndarray:
        """Tune each chain's step by stochastic approximation. Gives the positions and slopes on the way."""
        visited = []
        for done in range(transitions):
            excess = self.advance().acceptance.mean(axis=1) - _ACCEPTANCE
            self._step = self._step * np.exp(excess * 1.5 / math.sqrt(done + 1))[:, None, None]
            visited.append((self.position, self.slope))
        return np.array(visited)

    def _place(self, position: np.ndarray) -> None:
        self.position = position
        self._log_density, self.slope, self.loglik = self._height(position)

    def _height(self, position: np.ndarray) -> Height:
        chains, size, width = position.shape
        height = self.density(
            (self._centre + self._root @ position).swapaxes(0, 1).reshape(size, -1), self._beta
        )
        self.seconds += self.density.call_seconds + chains * width * self.density.point_seconds
        slope = self._root.swapaxes(1, 2) @ height.gradient.reshape(size, chains, width).swapaxes(0, 1)
        return Height(height.log_density.reshape(chains, width), slope, height.loglik.reshape(chains, width))
