"""The checked settings of a posterior over graphs, and its test of convergence."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from admg2pymc.errors import InputError, listed, positive, whole
from admg2pymc.posterior.sample import GraphSample

METHODS = ("auto", "enumerate", "mcmc")
MAX_RHAT = 1.05
# Within this of 0 or 1, one short excursion decides an edge's R-hat, and its error is the better test.
_NEARLY_CERTAIN = 0.05
_MARGIN = 1.3  # times the length at which a sample would just meet the target error
MIN_DRAWS = 100  # in each of at least two chains
_LEAST = {"draws": 6, "tune": 0, "chains": 1}


@dataclass(frozen=True)
class Options:
    """The arguments of `graph_posterior` that have these names."""

    method: str
    draws: int
    tune: int
    chains: int
    target_mcse: float
    random_seed: int

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {listed(METHODS)}, not {self.method!r}")
        for name, least in _LEAST.items():
            object.__setattr__(self, name, whole(name, getattr(self, name), least))
        positive("target_mcse", self.target_mcse, 1)

    @property
    def too_short(self) -> bool:
        """Whether the chains are too few or too short to show convergence."""
        return self.chains < 2 or self.draws < MIN_DRAWS

    def lengthening(self, sample: GraphSample) -> float:
        """How many times as long the chains should be, if the sample has not converged."""
        mcse = sample.estimate(sample.edges())[1].max(initial=0)
        return _MARGIN * max(mcse / self.target_mcse, 1) ** 2

    def faults(self, sample: GraphSample) -> list[str]:
        """Why a sample has not converged."""
        edges = sample.edges()
        mcse, rhat = sample.estimate(edges)[1].max(initial=0), _worst_rhat(sample, edges)
        short = sample.trace is not None and self.too_short
        gap = sample.replicate_gap(edges).max(initial=0)
        checks = {
            f"independent replicates differ by {gap:.2f} on an edge": gap > 2 * self.target_mcse,
            f"an edge has an error of {mcse:.3f}, above {self.target_mcse:g}": not mcse <= self.target_mcse,
            f"an edge has an R-hat of {min(rhat, 99):.2f}, above {MAX_RHAT}": not rhat <= MAX_RHAT,
            f"it takes two chains of {MIN_DRAWS} draws to tell": short,
        }
        return [fault for fault, failed in checks.items() if failed]


def _worst_rhat(sample: GraphSample, edges: np.ndarray) -> float:
    open_edges = edges[:, abs(sample.probabilities @ edges - 0.5) <= 0.5 - _NEARLY_CERTAIN]
    return float(sample.rhat(open_edges).max(initial=1))
