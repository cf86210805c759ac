"""What `fit` returns."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.questions import Question
from admg2pymc.compiler.structure import Structure
from admg2pymc.errors import ConvergenceWarning, InputError, PriorError, option, positive, whole
from admg2pymc.fitting import causes
from admg2pymc.fitting.loo import leave_one_out
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.fitting.prior import log_prior, prior_model
from admg2pymc.fitting.traces import fit_groups, population_cells, prior_groups, with_users_variables
from admg2pymc.inference.answers import answer
from admg2pymc.inference.states import plan_graph
from admg2pymc.priors import LatentClass, is_custom
from admg2pymc.runtime.arviz_compat import inference_data
from admg2pymc.runtime.clock import watching
from admg2pymc.scoring.results import ComponentResult, GraphResult

if TYPE_CHECKING:
    import pymc as pm

_FEWEST_AVERAGED = 100  # draws of `cells`, where an average over covariates makes each costly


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

        It has `posterior`, `observed_data` and `posterior_predictive`; `log_likelihood` for up to 10,000 unweighted
        rows at the default number of draws; and, unless the prior has functions or edits, `prior`,
        `prior_predictive` and `log_prior`.
        """
        with watching(progressbar=self._progressbar):
            groups = fit_groups(self._model, self._loglik, self.random_seed)
            traces = {members: part.idata for members, part in self.components.items()}
            groups["posterior"] = with_users_variables(groups["posterior"], traces)
            if not is_custom(self.prior):
                density = log_prior(self._plans, self._model.as_assumed(self._structure), self._model.draws)
                groups |= prior_groups(self._prior_model, self._model, density, self.random_seed)
            return inference_data(**groups)

    def query(self, query: str, *, group: str = "posterior") -> xr.DataArray:
        """The value of a query in each draw, with the dims `chain` and `draw`. NaN where its condition cannot hold.

        Unless the graph identifies the query, these draws owe much to the prior; `effect` gives its bounds.

        Examples:
            >>> import admg2pymc as ap
            >>> trial = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [300, 100, 100, 300]})
            >>> fit = ap.fit("X -> Y", trial, counts="n", prior=ap.LatentClass(), random_seed=1)
            >>> round(float(fit.query("E(Y(X=1)) - E(Y(X=0))").mean()), 2)
            0.5

        Args:
            query: As for `effect`. It is averaged over the data's covariates.
            group: "posterior", or "prior" for what was believed before the data.
        """
        if group not in ("posterior", "prior"):
            raise InputError(f"group must be 'posterior' or 'prior', not {group!r}")
        if group == "posterior":
            self._warn_unless_converged()
        elif is_custom(self.prior):
            raise PriorError(
                "a prior with functions or edits is PyMC's to draw from; sample its compiled model"
            )
        with watching(progressbar=self._progressbar):
            values = self._answer(query, self._model if group == "posterior" else self._prior_model)
        return xr.DataArray(values, {"chain": range(len(values)), "draw": range(values.shape[1])}, name=query)

    def model(self, rows: int | None = None) -> pm.Model:
        """The whole graph as one generative PyMC model, whose parameters are those of `idata.posterior`.

        Each variable is under its `safe_name`, and holds positions in its levels. After edits or functions, the
        parameters have no prior here.

        Args:
            rows: The length of each variable, and so of what `pm.do` and `pm.observe` take; covariates are then
                `pm.Data`. By default the model is of one unit, as in `pm.do(fit.model(), {"X": 1})`.
        """
        from admg2pymc.fitting.generative import generative_model

        rows = None if rows is None else whole("rows", rows, 1)
        return generative_model(self._model, self._plans, rows, not is_custom(self.prior))

    def _answer(self, query: str, model: DrawnModel) -> np.ndarray:
        """(chains, draws)"""
        structure = self._structure
        return model.by_chain(answer(Question(query, structure), model.as_assumed(structure), model.draws))

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self.graph, self._data, self.prior, self.assume, self._model.structure.states)

    @cached_property
    def _plans(self) -> list[Plan]:
        return plan_graph(self.graph, self._data, self.prior, self.assume, self._model.structure.states)

    @cached_property
    def _prior_model(self) -> DrawnModel:
        return prior_model(self._model, self._plans, self.random_seed)

    def summary(self) -> pd.DataFrame:
        """Each component's mean log-likelihood, diagnostics and number of states."""
        return self._summary("loglik")

    def cells(self, level: float = 0.95) -> pd.DataFrame:
        """The `probability` of each complete cell where nothing is set, with its interval from `low` to `high`.

        A table of over 1,024 cells has only the 64 that are fullest in the data. Covariates are averaged over.
        """
        level, cells = positive("level", level, below=1), population_cells(self._model)
        self._warn_unless_converged()
        with watching(progressbar=self._progressbar):
            model = self._model.thinned(max(_FEWEST_AVERAGED, self._model.affordable_draws(cells)))
            draws = model.probabilities(cells) if len(cells.counts) else np.empty((1, 0))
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
