"""Ranks rival graphs."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import combinations
from typing import Any, Unpack

import pandas as pd

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.constraints.api import p_value_by_rows, p_value_of
from admg2pymc.data.frames import SurveyOptions, check_keywords
from admg2pymc.data.table import CountTable
from admg2pymc.display import brief
from admg2pymc.errors import (
    ConvergenceWarning,
    DataError,
    GraphError,
    InputError,
    InputWarning,
    listed,
    option,
)
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.inference.saturated import saturated_conjugates
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim
from admg2pymc.learning.covariates import Covariates, covariate_names
from admg2pymc.priors import Canonical, Prior, as_prior, is_custom
from admg2pymc.runtime.clock import OutOfTime, overtime, seconds_left, watching
from admg2pymc.runtime.seeds import RandomSeed
from admg2pymc.scoring.bic import bic, models_for_bic
from admg2pymc.scoring.evidence import evidence_of_graphs, for_evidence
from admg2pymc.scoring.inputs import has_given, modelled
from admg2pymc.scoring.ranking import Entry, rank
from admg2pymc.scoring.results import Evidence, Score, warn_if_unsettled
from admg2pymc.scoring.score import score_graphs
from admg2pymc.scoring.structured import StructuredWitness
from admg2pymc.scoring.witness import SaturatedModel, Witness

CRITERIA = ("wbic", "evidence", "bic")
SATURATED = "saturated"
_VERDICTS_SHARE = 0.1  # of max_time, kept back from the scores
_UNSCORED = Entry(math.nan, math.nan, False)


def compare(
    graphs: Mapping[Any, ADMG | str | Score | Evidence],
    data: pd.DataFrame | CountTable | None = None,
    *,
    criterion: str = "wbic",
    saturated: bool = False,
    prior: Prior | None = None,
    assume: Assume | Mapping[Any, Assume] = None,
    covariates: Covariates = None,
    sampler: str = "auto",
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    temperatures: int | None = None,
    target_mcse: float | None = None,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **described: Unpack[SurveyOptions],
) -> pd.DataFrame:
    """Rank named graphs, or finished scores, on one data set. The other arguments are those of `score`.

    Examples:
        No observation tells an arrow from its reverse, but the data refute independence:

        >>> import pandas as pd
        >>> cells = pd.MultiIndex.from_product([[0, 1]] * 2, names=["X", "Y"]).to_frame(index=False)
        >>> trial = cells.assign(n=[80, 20, 50, 50])
        >>> graphs = {"forward": "X -> Y", "reverse": "Y -> X", "apart": "X; Y"}
        >>> ranking = compare(graphs, trial, counts="n", random_seed=1)
        >>> ranking["verdict"].tolist(), ranking.index[ranking["refuted"]].tolist()
        (['best', 'tied', 'worse'], ['apart'])

    Args:
        criterion: "wbic", "evidence" (its negative, so that lower is better here too) or "bic".
        saturated: Adds a rival with no constraints. A graph that is worse than it does not fit.
        assume: What every graph is to assume, or a dict that says it of some by their names.
        max_time: Seconds for the whole call. What is unfinished by then is "unresolved".
        **described: `counts`, `missing`, `intervened`, `weights`, `clusters` and `strata`; see `SurveyOptions`.

    Returns:
        A frame indexed by name, lowest score first, with `score`, `mcse`, `delta`, `converged`, `verdict`,
        `refuted`, `n` and the `reason` for the verdict. `refuted` is that of `check`, or NA if it could not be
        run. "best" is the lowest score, and the data may refute that graph too. "worse" takes a gap of 3 nats
        plus twice its error, and a second witness that no prior moves: a worse fit, or more parameters than the
        fit repays. "tied" means "not refuted", never "confirmed". From "unresolved" nothing follows.

    Warns:
        ConvergenceWarning: if a check fails, or time runs out.
        InputWarning: if the table is too sparse for the criterion, the scores contradict the fits, or a continuous
            variable that has no children was binned.

    Raises:
        ValueError: if the graphs are over different variables, or the scores are of different data.
    """
    sampling = Sampling(
        sampler, draws, tune, chains, temperatures, target_mcse, random_seed, progressbar, executor
    )
    _check_request(graphs, criterion, saturated)
    check_keywords(described, "compare")
    results = {name: given for name, given in graphs.items() if isinstance(given, Score | Evidence)}
    rivals = {
        name: as_graph(given) for name, given in graphs.items() if not isinstance(given, Score | Evidence)
    }
    every = rivals | {name: result.graph for name, result in results.items()}
    _check_shared_variables(every, covariate_names(covariates))
    if data is None and not rivals and (unused := [n for n in ("clusters", "strata") if described.get(n)]):
        raise InputError(f"finished scores do not hold {option(unused[0])}; pass their data too")

    with watching(max_time, progressbar):
        reserve, counted = _VERDICTS_SHARE * seconds_left(), None
        if data is not None or rivals:
            drawn, counted, prior = modelled([*every.values()], data, prior, covariates, described, "compare")
            rivals = dict(zip(rivals, drawn, strict=False))
        prior, table = as_prior(prior), _shared_table(results, counted)
        claims = _claims(rivals, assume, prior, criterion)
        if saturated and has_given(table, next(iter((rivals or every).values()))):
            raise InputError(
                f"with covariates or continuous variables, {option('saturated')} would fit every row; leave it out"
            )
        # The fits take no seed from the call, so finished scores get the same verdicts every time.
        witness = (
            StructuredWitness(table, sampling.seed, "thorough")
            if criterion == "bic"
            else StructuredWitness(table, 0, "usual")
        )
        entries = {name: _entry(result, witness) for name, result in results.items()}
        with watching(max_time and (1 - _VERDICTS_SHARE) * max_time):
            if saturated:
                entries[SATURATED] = _saturated(witness, criterion, prior, sampling)
            entries |= _scored(claims, witness, criterion, prior, sampling)
        if criterion == "evidence" and any(isinstance(entry.prior, Canonical) for entry in entries.values()):
            warnings.warn(
                "under Canonical the evidence includes log_support, which charges for confounding as such and "
                f"differs between equivalent graphs; prefer {option('criterion', 'wbic')} or "
                f"{option('prior', 'LatentClass')}",
                InputWarning,
                stacklevel=2,
            )
        seconds = max(seconds_left(), reserve, 1e-9)
        with overtime(), watching(seconds):
            ranking = rank(
                entries,
                witness,
                criterion,
                partial(_p_value, table, data, {**described, "covariates": covariates}),
            )
    ranking.random_seed = sampling.seed
    return ranking


def _claims(
    graphs: Mapping[Any, ADMG], assume: Assume | Mapping[Any, Assume], prior: Prior, criterion: str
) -> dict[Hashable, Claim]:
    by_name = assume if isinstance(assume, Mapping) else dict.fromkeys(graphs, as_assumptions(assume, prior))
    if strangers := [name for name in by_name if name not in graphs]:
        raise InputError(
            f"{option('assume')} names {listed(strangers)}, but the graphs to score are {listed(graphs) or 'none'}"
        )
    if assume and not graphs:
        raise InputError(f"finished scores keep their own assumptions; pass graphs with {option('assume')}")
    claims = {name: Claim(graph, as_assumptions(by_name.get(name), prior)) for name, graph in graphs.items()}
    if criterion == "bic" and any(claim.assume for claim in claims.values()):
        raise InputError(f"BIC cannot count what an assumption saves; use {option('criterion', 'wbic')}")
    return claims


def _p_value(table: CountTable, data: Any, described: Mapping[str, Any], entry: Entry) -> float | None:
    if entry.graph is None:
        return None if math.isnan(entry.score) else 1.0  # the saturated rival
    if table.is_weighted and table.squares is None:  # before format 3, a file held no variances
        return None
    if has_given(table, entry.graph):
        return None if data is None else p_value_by_rows(entry.graph, data, entry.assume, 0, **described)
    return p_value_of(entry.graph, table, entry.assume, 0)


def _check_request(graphs: Mapping[Hashable, object], criterion: str, saturated: bool) -> None:
    if criterion not in CRITERIA:
        raise InputError(f"criterion must be one of {listed(CRITERIA)}, not {criterion!r}")
    if not isinstance(graphs, Mapping) or not graphs:
        raise InputError("compare takes a dict of named graphs, such as {'iv': 'Z -> X -> Y; X <-> Y', ...}")
    if saturated and SATURATED in graphs:
        raise InputError(f"the name {SATURATED!r} is taken by the rival that saturated=True adds")
    for name, given in graphs.items():
        implied = (
            "wbic" if isinstance(given, Score) else "evidence" if isinstance(given, Evidence) else criterion
        )
        if implied != criterion:
            raise InputError(
                f"{name!r} is a result for criterion={implied!r}, not {criterion!r}; pass its graph instead"
            )


def _check_shared_variables(graphs: Mapping[Hashable, ADMG], covariates: Sequence[str]) -> None:
    variables = set().union(*(graph.nodes for graph in graphs.values())).difference(covariates)
    lacking = {name: sorted(variables.difference(graph.nodes)) for name, graph in graphs.items()}
    if faults := [f"{name!r} lacks {listed(absent)}" for name, absent in lacking.items() if absent]:
        raise GraphError(
            f"rival graphs must have the same variables, but {'; '.join(faults)}. Add them as isolated nodes, "
            "as C is in 'A -> B; C'"
        )


def _shared_table(results: Mapping[Hashable, Score | Evidence], table: CountTable | None) -> CountTable:
    tables = {f"{name!r}": result._data for name, result in results.items()}
    if table is not None:
        tables["the data given"] = table
    (first_name, first), *others = tables.items()
    for name, other in others:
        if other.fingerprint() != first.fingerprint():
            raise DataError(
                f"scores of different data cannot be compared: {name} ({other.size_in_words()}) and {first_name} "
                f"({first.size_in_words()}) differ in their {_difference(first, other)}"
            )
    return table or first


def _difference(one: CountTable, other: CountTable) -> str:
    if one.regimes != other.regimes:
        return f"regimes ({option('intervened')})"
    if one.has_gaps != other.has_gaps:
        return f"incomplete rows ({option('missing')})"
    return f"weights ({option('weights')})" if one.counts.dtype != other.counts.dtype else "rows or levels"


def _scored(
    graphs: Mapping[Any, Claim], witness: Witness, criterion: str, prior: Prior, sampling: Sampling
) -> dict[Hashable, Entry]:
    if criterion == "bic" or not graphs:
        return {name: _bic(claim.graph, witness, prior) for name, claim in graphs.items()}
    sampling = for_evidence(sampling) if criterion == "evidence" else sampling
    run = evidence_of_graphs if criterion == "evidence" else score_graphs
    try:
        fresh: Sequence[Score | Evidence] = run(list(graphs.values()), witness.table, prior, sampling)
    except OutOfTime:
        return dict.fromkeys(graphs, _unscored("the graphs"))
    for result in fresh:
        warn_if_unsettled(result, sampling)
    return {name: _entry(result, witness) for name, result in zip(graphs, fresh, strict=True)}


def _unscored(what: object) -> Entry:
    warnings.warn(f"{option('max_time')} ran out before {what} had a score", ConvergenceWarning, stacklevel=4)
    return _UNSCORED


def _entry(result: Score | Evidence, witness: Witness) -> Entry:
    parts, prior = result.components.values(), result.prior
    states = {cause: size for part in parts for cause, size in part.states.items()}
    assume = result.assume
    models = witness.of_graph(result.graph, prior, states, assume)
    few_states = isinstance(prior, Canonical) and any(
        states.get(cause, enough) < enough for model in models for cause, enough in model.plan.states.items()
    )
    custom = few_states or is_custom(prior) or bool(prior.beliefs)
    value = result.wbic if isinstance(result, Score) else -result.log_evidence
    return Entry(
        value, result.mcse, result.converged, models, result.graph, prior, assume, custom, frozenset(parts)
    )


def _bic(graph: ADMG, witness: Witness, prior: Prior) -> Entry:
    try:
        models = models_for_bic(graph, prior, witness)
        value = bic(models, witness.table.n)
    except OutOfTime:
        return _unscored(brief(graph))
    if not (converged := all(model.fit.converged for model in models)):
        message = f"the starts did not agree on the best fit of {brief(graph)}, so its BIC may be too high; use WBIC"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return Entry(value, 0.0, converged, models, graph, prior)


def _saturated(witness: Witness, criterion: str, prior: Prior, sampling: Sampling) -> Entry:
    """One Dirichlet over the cells of each regime. With gaps that has no closed form, so a complete DAG stands in."""
    table = witness.table
    if table.has_gaps:
        if table.intervened is not None:
            raise InputError(
                f"{option('saturated')} cannot take both experiments and incomplete rows; use "
                f"{option('missing', 'drop')}, or leave the saturated rival out"
            )
        complete = {SATURATED: Claim(ADMG(combinations(table.variables, 2), nodes=table.variables))}
        return _scored(complete, witness, criterion, type(prior)(), sampling)[SATURATED]
    model, tables = SaturatedModel(witness), saturated_conjugates(table)
    if criterion == "bic":
        value = bic([model], table.n)
    elif criterion == "evidence":
        value = -math.fsum(regime.log_evidence() for regime in tables)
    else:
        value = -math.fsum(regime.mean_loglik(1 / math.log(table.n)) for regime in tables)
    return Entry(value, models=frozenset([model]))
