"""The draws of a query: from a mixture of graphs, or from a fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from admg2pymc.compiler.questions import Question
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError, InputError, listed, option
from admg2pymc.fitting.result import Fit
from admg2pymc.inference.answers import answer
from admg2pymc.inference.mcmc.parameters import DRAWS
from admg2pymc.inference.posteriors import by_key, draw_posteriors
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim, plan_graphs, structure_of
from admg2pymc.learning.covariates import covariate_names
from admg2pymc.priors import Prior
from admg2pymc.runtime.clock import overtime
from admg2pymc.runtime.diagnostics import MIN_DRAWS, has_mixed
from admg2pymc.runtime.seeds import stream
from admg2pymc.scoring.inputs import modelled

_MEDIAN_DRAWS = 400  # for each graph's own median


class QueryDraws(NamedTuple):
    draws: np.ndarray  # (chains, draws), with NaN where a condition has no probability
    medians: list[float]  # of each graph
    problems: list[str]


def draw_mixture(
    text: str,
    claims: Sequence[Claim],
    weights: Sequence[float],
    table: CountTable,
    prior: Prior,
    sampling: Sampling,
) -> QueryDraws:
    """Each draw is of one graph, by the graphs' weights. Graphs share the draws of the components they share."""
    groups = plan_graphs(claims, table, prior, text)
    found = draw_posteriors(list(dict.fromkeys(plan for group in groups for plan in group)), sampling)
    shape = next((drawn.loglik.shape for drawn in found), (sampling.chains, sampling.draws or DRAWS))
    size, rng, posteriors = (
        math.prod(shape),
        stream(sampling.seed, "graphs"),
        {each.plan: each for each in found},
    )
    chosen = np.searchsorted(np.cumsum(weights)[:-1], (rng.permutation(size) + 0.5) / size)
    draws, medians = np.empty(size), []
    for place, (claim, plans) in enumerate(zip(claims, groups, strict=True)):
        wanted = chosen == place
        kept = np.flatnonzero(wanted | (np.arange(size) % max(1, size // _MEDIAN_DRAWS) == 0))
        drawn = by_key(posteriors[plan] for plan in plans)
        drawn = drawn if len(kept) == size else {key: values[kept] for key, values in drawn.items()}
        with overtime():
            values = answer(Question(text, structure_of(claim, table, prior, plans)), drawn, len(kept))
        draws[wanted] = values[wanted[kept]]
        medians.append(_median(values))
    return _checked(draws.reshape(shape), medians, [each.diagnosis.problems for each in found])


def draws_of_fit(fit: Fit, text: str) -> QueryDraws:
    draws = fit._answer(text, fit._model)
    return _checked(draws, [_median(draws)], [part.problems for part in fit.components.values()])


def covariates_of_fit(fit: Fit, data: Any, described: Mapping[str, Any], **stated: Any) -> tuple[str, ...]:
    """Refuses other data than the fit's, and arguments that would contradict it."""
    covariates = tuple(name for name in fit._data.variables if name not in fit.graph.nodes)
    if set(covariate_names(stated["covariates"])) == set(covariates):
        del stated["covariates"]
    if repeated := [option(name) for name, value in stated.items() if value is not None]:
        raise InputError(f"a fit already holds its model and its draws; pass {listed(repeated)} to fit")
    table = modelled([fit.graph], data, None, covariates, described, "fit").table
    if table.fingerprint() != fit._data.fingerprint():
        raise DataError(
            f"the data ({table.size_in_words()}) are not those of the fit ({fit._data.size_in_words()}); "
            "pass the same rows, described in the same way"
        )
    return covariates


def _median(values: np.ndarray) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanquantile(values, 0.5, method="nearest"))


def _checked(draws: np.ndarray, medians: list[float], found: Sequence[Sequence[str]]) -> QueryDraws:
    """By ranks, since a ratio may be infinite or undefined."""
    problems = list(dict.fromkeys(text for each in found for text in each))
    ranks = np.unique(draws.round(12), return_inverse=True)[1].reshape(draws.shape)
    if not problems and not (draws.shape[1] >= MIN_DRAWS and has_mixed(ranks.astype(float))):
        problems.append("the chains disagree on the effect itself")
    return QueryDraws(draws, medians, problems)
