"""What `score` and `evidence` return."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from admg2pymc.data.table import CountTable
from admg2pymc.display import Report, Result, brief, with_assumptions
from admg2pymc.errors import ConvergenceWarning, listed, option
from admg2pymc.graph.admg import ADMG, Names, sorted_names
from admg2pymc.inference.settings import Sampling
from admg2pymc.priors import Prior
from admg2pymc.scoring.fitted import CellFit, fitted_table

Value = TypeVar("Value")


class ByMembers(Mapping[Names, Value]):
    """A mapping whose keys are a component's members, in any order."""

    def __init__(self, items: Mapping[Names, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, members: Any) -> Value:
        if sorted_names(members) not in self._items:
            raise KeyError(f"{members!r} is not one of the components, which are {listed(self._items)}")
        return self._items[sorted_names(members)]

    def __iter__(self) -> Iterator[Names]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return "\n".join(f"{members}: {value!r}" for members, value in self._items.items())


@dataclass(frozen=True, kw_only=True, eq=False)
class ComponentResult:
    mcse: float
    sampler: str  # "compiled", "hmc" for regressions, "pymc", or "exact" for a closed form
    states: Mapping[Names, int]  # of each latent
    temperatures: int = 1
    rhat: float = math.nan
    ess: float = math.nan
    problems: tuple[str, ...] = ()  # the checks that failed
    _trace: Callable[[], Any] = field(repr=False)

    @property
    def converged(self) -> bool:
        return not self.problems

    @cached_property
    def idata(self) -> Any:
        """The trace, as `pm.sample` would return it. `posterior["loglik"]` is untempered."""
        return self._trace()


@dataclass(frozen=True, kw_only=True, eq=False)
class ComponentScore(ComponentResult):
    """The WBIC of one c-component."""

    wbic: float
    _fit: CellFit = field(repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class ComponentEvidence(ComponentResult):
    """The evidence of one c-component."""

    log_evidence: float
    log_support: float
    learning_coefficient: float


Part = TypeVar("Part", bound=ComponentResult)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GraphResult(Result, Generic[Part]):
    _VALUE: ClassVar[str]  # the attribute that the components add up to

    graph: ADMG
    prior: Prior
    components: ByMembers[Part]
    assume: tuple[str, ...] = ()
    random_seed: int
    _data: CountTable

    @property
    def mcse(self) -> float:
        """The Monte Carlo standard error, in nats."""
        return math.hypot(*(part.mcse for part in self.components.values()))

    @property
    def converged(self) -> bool:  # type: ignore[override]
        """Whether every component passed every check."""
        return all(part.converged for part in self.components.values())

    def _total(self, name: str) -> float:
        return math.fsum(getattr(part, name) for part in self.components.values())

    def _summary(self, *values: str) -> pd.DataFrame:
        columns = [*values, "mcse", "rhat", "ess", "converged", "sampler", "temperatures"]
        rows = [
            {name: getattr(part, name) for name in columns} | {"states": tuple(part.states.values())}
            for part in self.components.values()
        ]
        return pd.DataFrame(
            rows, index=pd.Index([", ".join(key) for key in self.components], name="component")
        )

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    def _terms(self) -> list[str]:
        """What the result rests on besides its graph."""
        covariates = [name for name in self._data.variables if name not in self.graph.nodes]
        beliefs = [f"believing {query} ~ {belief}" for query, belief in (self.prior.beliefs or {}).items()]
        return [f"given {', '.join(covariates)}", *beliefs] if covariates else beliefs

    def _report(self) -> Report:
        name, status = self._VALUE, "converged" if self.converged else "NOT converged"
        status += ", edited models" if self.prior.edited else ""
        value = (
            f"{name} {self._total(name):.2f} ± {self.mcse:.2f} nats, {status}, {self._data.size_in_words()}"
        )
        return Report(
            [f"{value}: {with_assumptions(self.graph, self.assume)}", *self._terms()],
            details=self.summary().reset_index(),
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Score(GraphResult[ComponentScore]):
    """A graph's WBIC: the sum over its `components`, in nats. Lower is better."""

    _VALUE = "wbic"

    @property
    def wbic(self) -> float:
        return self._total("wbic")

    def summary(self) -> pd.DataFrame:
        """Each component's score, diagnostics and number of states."""
        return self._summary("wbic")

    def fitted(self) -> pd.DataFrame:
        """Observed against fitted probabilities of the joint cells, the worst fit first.

        `fitted` is the mean of the tempered posterior. `residual` is the signed deviance residual: far beyond
        3, it shows where the graph fails. Empty cells are listed too where the table is small. With
        experiments or gaps, shares are among the rows that have the same values set and the same ones missing.
        """
        return fitted_table(self._data, {members: part._fit for members, part in self.components.items()})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evidence(GraphResult[ComponentEvidence]):
    """A graph's log marginal likelihood: the sum over its `components`. Higher is better."""

    _VALUE = "log_evidence"

    @property
    def log_evidence(self) -> float:
        return self._total("log_evidence")

    @property
    def log_support(self) -> float:
        """The log prior probability that the likelihood is positive. It is part of `log_evidence`."""
        return self._total("log_support")

    @property
    def learning_coefficient(self) -> float:
        """The slope of the mean negative log-likelihood in 1 / beta: half the parameters of a regular model."""
        return self._total("learning_coefficient")

    def summary(self) -> pd.DataFrame:
        """Each component's evidence, diagnostics and number of states."""
        return self._summary("log_evidence", "log_support", "learning_coefficient")


def warn_if_unsettled(result: GraphResult[Any], sampling: Sampling) -> None:
    """Say what failed and what to change."""
    for members, part in result.components.items():
        if part.problems:
            remedy = f"raise {option('draws')} and {option('tune')}"
            if option("max_time") in part.problems[0]:
                remedy = "allow more time"
            elif part.sampler == "pymc":
                remedy += ", or use the compiled sampler if the prior allows"
            elif part.sampler == "hmc":
                remedy += f", or set fewer {option('states')}" if part.states else ""
            else:
                remedy += f", try more {option('temperatures')}, or make the component smaller"
            problems = "; ".join(part.problems)
            message = f"component {listed(members)} of {brief(result.graph)} did not converge: {problems}"
            warnings.warn(f"{message}. To mend it, {remedy}.", ConvergenceWarning, stacklevel=3)
    if result.converged and sampling.draws is None and result.mcse > sampling.target:
        message = f"the budget was spent with an error of {result.mcse:.2f} nats on {brief(result.graph)}"
        remedy = (
            f"set {option('draws')} for a longer run, or a {option('target_mcse')} above {sampling.target:g}"
        )
        warnings.warn(
            f"{message}; the checks passed. To mend it, {remedy}.", ConvergenceWarning, stacklevel=3
        )
