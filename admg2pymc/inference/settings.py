"""The options that sampling calls share."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass

from admg2pymc.errors import InputError, listed, option, positive, whole
from admg2pymc.inference.mcmc.ladder import MAX_RUNGS
from admg2pymc.priors import Prior, is_custom
from admg2pymc.runtime.seeds import RandomSeed, as_seed

SAMPLERS = ("auto", "compiled", "pymc")
TARGET_MCSE = 0.5
BUDGET_SECONDS = 120.0  # nominal work for one graph, on one core
_RANGES = {"draws": (1, 10**6), "tune": (0, 10**6), "chains": (1, 256), "temperatures": (1, MAX_RUNGS)}


@dataclass(frozen=True)
class Sampling:
    """See `score` for what each means. `random_seed` becomes an integer that repeats the run."""

    sampler: str = "auto"
    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    temperatures: int | None = None
    target_mcse: float | None = None
    random_seed: RandomSeed = None
    progressbar: bool = True
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise InputError(f"{option('sampler')} must be one of {listed(SAMPLERS)}, not {self.sampler!r}")
        for name, (least, most) in _RANGES.items():
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), least, most)
        if self.target_mcse is not None:
            positive("target_mcse", self.target_mcse)
        object.__setattr__(self, "chains", self.chains or Sampling.chains)
        object.__setattr__(self, "random_seed", as_seed(self.random_seed))

    @property
    def seed(self) -> int:
        return as_seed(self.random_seed)

    @property
    def target(self) -> float:
        return self.target_mcse or TARGET_MCSE

    def needs_pymc(self, prior: Prior) -> bool:
        """Whether PyMC's steppers are to sample this prior."""
        if is_custom(prior) and self.sampler == "compiled":
            raise InputError(
                f"the compiled sampler cannot read exogenous or mechanism functions; use {option('sampler', 'pymc')}"
            )
        return is_custom(prior) or self.sampler == "pymc"
