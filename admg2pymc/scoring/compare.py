"""Ranks rival graphs."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import pandas as pd

from admg2pymc.compiler.planner import check_cause_keys
from admg2pymc.data.frames import tabulate
from admg2pymc.data.table import CountTable
from admg2pymc.errors import (
    ConvergenceWarning,
    DataError,
    GraphError,
    InputError,
    InputWarning,
    listed,
    option,
)
from admg2pymc.graph.admg import ADMG, as_graph, split
from admg2pymc.graph.equivalence import equivalent
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.settings import Sampling
from admg2pymc.priors import Canonical, Prior, as_prior, is_unrestricted
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.diagnostics import TIE_NATS
from admg2pymc.runtime.seeds import RandomSeed
from admg2pymc.scoring.bic import Fit, bic, maximum_likelihood
from admg2pymc.scoring.evidence import evidence_of_graphs, for_evidence
from admg2pymc.scoring.results import ComponentEvidence, ComponentScore, Evidence, Score, warn_if_unsettled
from admg2pymc.scoring.score import score_graphs

CRITERIA = ("wbic", "evidence", "bic")
SATURATED = "saturated"


class _Entry(NamedTuple):
    score: float
    mcse: float = 0.0
    converged: bool = True
    graph: ADMG | None = None  # set only where the model is the graph's own, so that equivalence carries over
    prior: Prior | None = None
    parts: frozenset[ComponentScore | ComponentEvidence] = frozenset()


def compare(
    graphs: Mapping[Any, ADMG | str | Score | Evidence],
    data: pd.DataFrame | CountTable | None = None,
    *,
    criterion: str = "wbic",
    saturated: bool = False,
    counts: Hashable | None = None,
    missing: str = "raise",
    prior: Prior | None = None,
    sampler: str = "auto",
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    temperatures: int | None = None,
    target_mcse: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Rank named graphs, or finished scores, on one data set. The other arguments are those of `score`.

    Args:
        criterion: "wbic", "evidence" (its negative, so that lower is better here too) or "bic".
        saturated: Adds a rival with no constraints. A graph that loses to it does not fit.

    Returns:
        A frame indexed by name, best first, with `score`, `mcse`, `delta`, `converged` and `verdict`. That is
        "best", "tied", "worse", or "unresolved" where this row or the leader did not converge. A tie is a gap
        under 3 nats plus twice its error, or a proven equivalence. It means "not refuted", never "confirmed".

    Raises:
        ValueError: if the graphs are over different variables, or the scores are of different data.
    """
    sampling = Sampling(
        sampler, draws, tune, chains, temperatures, target_mcse, random_seed, progressbar, executor
    )
    _check_request(graphs, criterion, saturated)
    results = {name: given for name, given in graphs.items() if isinstance(given, Score | Evidence)}
    rivals = {
        name: as_graph(given) for name, given in graphs.items() if not isinstance(given, Score | Evidence)
    }
    variables = _shared_variables(rivals | {name: result.graph for name, result in results.items()})
    table = _shared_table(
        results, None if data is None and not rivals else tabulate(data, variables, counts, missing)
    )
    prior = as_prior(prior)
    if rivals:
        check_cause_keys(prior, (component for graph in rivals.values() for component in split(graph)))

    entries: dict[Hashable, _Entry] = {SATURATED: _saturated(table, criterion)} if saturated else {}
    if criterion == "bic":
        with watching(None, progressbar):
            entries |= {name: _bic(graph, table, prior, sampling.seed) for name, graph in rivals.items()}
    else:
        sampling = for_evidence(sampling) if criterion == "evidence" else sampling
        run = evidence_of_graphs if criterion == "evidence" else score_graphs
        with watching(None, progressbar):
            fresh = run(list(rivals.values()), table, prior, sampling) if rivals else []
        for result in fresh:
            warn_if_unsettled(result, sampling)
        results |= dict(zip(rivals, fresh, strict=True))
        entries |= {name: _entry(result) for name, result in results.items()}
    if criterion == "evidence" and any(isinstance(result.prior, Canonical) for result in results.values()):
        warnings.warn(
            "under Canonical the evidence includes log_support, which charges for confounding as such and differs "
            f"between equivalent graphs; prefer {option('criterion', 'wbic')} or {option('prior', 'LatentClass')}",
            InputWarning,
            stacklevel=2,
        )
    return _ranking(entries)


def _check_request(graphs: Mapping[Hashable, object], criterion: str, saturated: bool) -> None:
    if criterion not in CRITERIA:
        raise InputError(f"criterion must be one of {listed(CRITERIA)}, not {criterion!r}")
    if not isinstance(graphs, Mapping) or not graphs:
        raise InputError("compare takes a dict of named graphs, such as {'iv': 'Z -> X -> Y; X <-> Y', ...}")
    if saturated and SATURATED in graphs:
        raise InputError(f"the name {SATURATED!r} is taken by the rival that saturated=True adds")
    for name, given in graphs.items():
        own = "wbic" if isinstance(given, Score) else "evidence" if isinstance(given, Evidence) else criterion
        if own != criterion:
            raise InputError(
                f"{name!r} is a result for criterion={own!r}, not {criterion!r}; pass its graph instead"
            )


def _shared_variables(graphs: Mapping[Hashable, ADMG]) -> set[str]:
    variables = set().union(*(graph.nodes for graph in graphs.values()))
    lacking = {name: sorted(variables.difference(graph.nodes)) for name, graph in graphs.items()}
    if faults := [f"{name!r} lacks {listed(absent)}" for name, absent in lacking.items() if absent]:
        raise GraphError(
            f"rival graphs must have the same variables, but {'; '.join(faults)}. Add them as isolated nodes, "
            "as C is in 'A -> B; C'"
        )
    return variables


def _shared_table(results: Mapping[Hashable, Score | Evidence], table: CountTable | None) -> CountTable:
    tables = {f"{name!r}": result._data for name, result in results.items()}
    if table is not None:
        tables["the data given"] = table
    (first_name, first), *others = tables.items()
    for name, other in others:
        if other.fingerprint() != first.fingerprint():
            raise DataError(
                f"scores of different data cannot be compared: {name} (n = {other.n:,}) and {first_name} "
                f"(n = {first.n:,}) differ in their rows or levels"
            )
    return first


def _entry(result: Score | Evidence) -> _Entry:
    edited = isinstance(result, Score) and result._edited
    value = result.wbic if isinstance(result, Score) else -result.log_evidence
    graph = result.graph if is_unrestricted(result.prior) and not edited else None
    return _Entry(
        value, result.mcse, result.converged, graph, result.prior, frozenset(result.components.values())
    )


def _bic(graph: ADMG, table: CountTable, prior: Prior, seed: int) -> _Entry:
    fit = maximum_likelihood(graph, table, prior, seed)
    if not fit.converged:
        message = (
            f"EM's starts did not agree on the best fit of {graph}, so its BIC may be too high; use WBIC"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return _Entry(bic(fit, table.n), 0.0, fit.converged, graph if is_unrestricted(prior) else None, prior)


def _saturated(table: CountTable, criterion: str) -> _Entry:
    model = Conjugate.saturated(table)
    if criterion == "bic":
        return _Entry(bic(Fit(model.max_loglik(), int(model.levels) - 1, True), table.n))
    return _Entry(
        -(model.log_evidence() if criterion == "evidence" else model.mean_loglik(1 / math.log(table.n)))
    )


def _ranking(entries: Mapping[Hashable, _Entry]) -> pd.DataFrame:
    names = sorted(entries, key=lambda name: (entries[name].score, str(name)))
    leader = entries[names[0]]
    rows = [
        (entry.score, entry.mcse, entry.score - leader.score, entry.converged, _verdict(entry, leader))
        for entry in (entries[name] for name in names)
    ]
    index = pd.Index(names, tupleize_cols=False)
    return pd.DataFrame(rows, index=index, columns=["score", "mcse", "delta", "converged", "verdict"])


def _verdict(entry: _Entry, leader: _Entry) -> str:
    if not (entry.converged and leader.converged):
        return "unresolved"
    if entry is leader:
        return "best"
    # A component that both have is one run, whose error cancels.
    error = math.hypot(*sorted(part.mcse for part in entry.parts ^ leader.parts))
    if entry.score - leader.score < TIE_NATS + 2 * error:
        return "tied"
    if entry.graph is None or leader.graph is None or entry.prior != leader.prior:
        return "worse"
    return "tied" if equivalent(entry.graph, leader.graph) else "worse"
