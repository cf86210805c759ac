"""What `fit` returns."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from admg2pymc.errors import ConvergenceWarning, PriorError, option, positive
from admg2pymc.fitting import causes
from admg2pymc.fitting.loo import leave_one_out
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.fitting.traces import fit_trace, population_cells
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.clock import watching
from admg2pymc.scoring.results import ComponentResult, GraphResult


@dataclass(frozen=True, kw_only=True, eq=False)
class ComponentFit(ComponentResult):
    """The checks of one c-component."""

    loglik: float  # its posterior mean, whose error is `mcse`


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(GraphResult[ComponentFit]):
    """The posterior of a graph's model. It takes the graph to be right; `check` tests that."""

    _VALUE = "loglik"

    _model: DrawnModel = field(repr=False)
    _loglik: np.ndarray = field(repr=False)  # of each draw
    _progressbar: bool = True

    @property
    def loglik(self) -> float:
        """The posterior mean of the log-likelihood, whose Monte Carlo error is `mcse`."""
        return self._total("loglik")

    @cached_property
    def idata(self) -> Any:
        """One trace for the whole graph, of the type that `pm.sample` returns.

        It has `posterior`, `observed_data` and `posterior_predictive`, and `log_likelihood` for up to 10,000
        unweighted rows at the default number of draws.
        """
        with watching(progressbar=self._progressbar):
            return fit_trace(self._model, self._data, self._loglik, self.random_seed)

    def summary(self) -> pd.DataFrame:
        """Each component's mean log-likelihood, diagnostics and number of states."""
        return self._summary("loglik")

    def cells(self, level: float = 0.95) -> pd.DataFrame:
        """The `probability` of each complete cell where nothing is set, with its interval from `low` to `high`.

        A table of over 1,024 cells has only the 64 that are fullest in the data.
        """
        level, cells = positive("level", level, below=1), population_cells(self._data)
        self._warn_unless_converged()
        with watching(progressbar=self._progressbar):
            draws = self._model.probabilities(cells) if len(cells.counts) else np.empty((1, 0))
        labels = [pd.Index(levels, tupleize_cols=False) for levels in cells.levels.values()]
        return pd.DataFrame(
            causes.mean_and_interval(draws, level).T,
            pd.MultiIndex(labels, cells.codes.T, names=cells.variables),
            ["probability", "low", "high"],
        )

    def loo(self) -> Any:
        """Leave-one-out cross-validation at any n, as `az.loo` returns it and `az.compare` takes it.

        Warns:
            InputWarning: past a million rows, or with weights, where there is a total but no value for each row.
            ConvergenceWarning: if some rows' values cannot be trusted.
        """
        self._warn_unless_converged()
        parts = self.components.items()
        conjugate = {name for members, part in parts if part.sampler == "exact" for name in members}
        least = min((part.ess for _, part in parts if math.isfinite(part.ess)), default=math.inf)
        with watching(progressbar=self._progressbar):
            return leave_one_out(self._model, self._data, conjugate, min(1.0, least / self._model.draws))

    def causes(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each `cause`, `state`, member (`variable`) and `level` of that member.

        `share` is the state's part of the population, and `probability` that of the level among the units in the
        state, with its interval from `low` to `high`. States are numbered from low levels to high.

        Warns:
            InputWarning: if the data do not settle a cause's states.

        Raises:
            ValueError: unless the prior is a `LatentClass`.
        """
        level = positive("level", level, below=1)
        self._require_classes()
        self._warn_unless_converged()
        causes.warn_of_doubtful_states(self._model, self._data)
        with watching(progressbar=self._progressbar):
            return causes.describe_causes(self._model, level)

    def membership(self, rows: pd.DataFrame, *, intervened: Hashable | None = None) -> pd.DataFrame:
        """The probability that each row is in each state: a column for each (cause, state), on the index of `rows`.

        Args:
            rows: They need the causes' members and those members' parents. Values may be missing.
            intervened: The column that names the variables that were set in each row.

        Raises:
            ValueError: unless the prior is a `LatentClass`, or if a level is one that the fit never saw.
        """
        self._require_classes()
        self._warn_unless_converged()
        causes.warn_of_doubtful_states(self._model, self._data)
        with watching(progressbar=self._progressbar):
            return causes.membership(self._model, self._data, rows, intervened)

    def _require_classes(self) -> None:
        if not isinstance(self.prior, LatentClass):
            raise PriorError(
                "the states of a Canonical cause are a device, with no profile or members; "
                f"fit with {option('prior', 'LatentClass')}"
            )

    def _warn_unless_converged(self) -> None:
        if not self.converged:
            message = "this fit did not converge, so its figures should not be reported"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
