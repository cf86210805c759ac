"""The checked settings of a posterior over graphs, and its test of convergence."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from admg2pymc.errors import InputError, listed, positive, whole
from admg2pymc.posterior.sample import GraphSample

METHODS = ("auto", "enumerate", "mcmc")
MAX_RHAT = 1.05
# Within this of 0 or 1, one short excursion decides an edge's R-hat, and its error is the better test.
_NEARLY_CERTAIN = 0.05
_CHAINS_SHARE = 0.75  # of the target error; the evidences may leave the rest
_NEAR = 1.5
MIN_DRAWS = 100  # in each of at least two chains
_LEAST = {"max_states": 2, "draws": 6, "tune": 0, "chains": 1}


@dataclass(frozen=True)
class Options:
    """The arguments of `graph_posterior` that have these names."""

    method: str
    max_states: int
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
        """How many times as long the chains should be: to meet the target error, or toward a passing R-hat.

        R-hat alone never asks for much. One long stay raises it, and to drop such rounds would lose rare graphs.
        """
        edges = sample.edges()
        error = sample.chain_error(edges).max(initial=0) / (_CHAINS_SHARE * self.target_mcse)
        return max(error**2, min((_worst_rhat(sample, edges) ** 2 - 1) / (MAX_RHAT**2 - 1), _NEAR))

    def nearly_passes(self, sample: GraphSample) -> bool:
        """Whether a sample fails, but by so little that more draws and more annealing are the quickest cure."""
        mcse = sample.estimate(sample.edges())[1].max(initial=0)
        return bool(self.faults(sample)) and not self.too_short and mcse <= _NEAR * self.target_mcse

    def is_spoiled_by_one_chain(self, sample: GraphSample) -> bool:
        """Whether the chains' error is too large, and would be near the target if one of them were like the others."""
        assert sample.trace is not None
        edges, chains = sample.edges(), len(sample.trace)
        if chains < 3 or sample.chain_error(edges).max() <= _CHAINS_SHARE * self.target_mcse:
            return False
        others = (replace(sample, trace=np.delete(sample.trace, chain, axis=0)) for chain in range(chains))
        least = min(own.chain_error(edges).max() for own in others)
        return least * math.sqrt(1 - 1 / chains) <= _NEAR * self.target_mcse

    def faults(self, sample: GraphSample) -> list[str]:
        """Why a sample has not converged."""
        edges = sample.edges()
        mcse, rhat = sample.estimate(edges)[1].max(initial=0), _worst_rhat(sample, edges)
        short = sample.trace is not None and self.too_short
        checks = {
            f"an edge has an error of {mcse:.3f}, above {self.target_mcse:g}": not mcse <= self.target_mcse,
            f"an edge has an R-hat of {min(rhat, 99):.2f}, above {MAX_RHAT}": not rhat <= MAX_RHAT,
            f"it takes two chains of {MIN_DRAWS} draws to tell": short,
        }
        return [fault for fault, failed in checks.items() if failed]


def _worst_rhat(sample: GraphSample, edges: np.ndarray) -> float:
    open_edges = edges[:, abs(sample.probabilities @ edges - 0.5) <= 0.5 - _NEARLY_CERTAIN]
    return float(sample.rhat(open_edges).max(initial=1))
