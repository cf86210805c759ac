"""Finds the graph, hidden causes included, that a table supports."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import replace

import pandas as pd

from admg2pymc.data.frames import tabulate
from admg2pymc.data.table import CountTable
from admg2pymc.discovery.canonical.search import CanonicalSearch
from admg2pymc.discovery.canonical.wbic import Scores
from admg2pymc.discovery.columns import varying_columns
from admg2pymc.discovery.latent_class.search import LatentClassSearch
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.discovery.result import Discovery, edge_table
from admg2pymc.discovery.rivals import shortlist
from admg2pymc.errors import ConvergenceWarning, SizeError, listed, option
from admg2pymc.inference.dirichlet import MAX_TABLE_CELLS
from admg2pymc.inference.families import Cells
from admg2pymc.inference.settings import Sampling
from admg2pymc.knowledge.rules import Rules
from admg2pymc.knowledge.statements import Knowledge, as_knowledge
from admg2pymc.priors import SEARCH_CONCENTRATIONS, Canonical, LatentClass, Prior, as_prior, check_members
from admg2pymc.runtime.clock import OutOfTime, overtime, watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed
from admg2pymc.runtime.tasks import check_executor

MAX_VARIABLES = {Canonical: 8, LatentClass: 500}
CANONICAL_CELLS = 27  # joint values of the variables, up to which `Canonical` is the default


def discover(
    data: pd.DataFrame | CountTable,
    *,
    counts: Hashable | None = None,
    missing: str = "raise",
    intervened: Hashable | None = None,
    weights: Hashable | None = None,
    knowledge: Knowledge | None = None,
    prior: Prior | None = None,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> Discovery:
    """Search for the graph that the data supports best, with the rivals that it cannot tell from that one.

    Ctrl-C, like `max_time`, returns the best graph so far.

    Args:
        data: One row per observation, or a count table. Every column without another role is a variable.
        counts: The column that holds the counts, if there is one.
        missing: "raise" refuses missing values, and "drop" leaves their rows out.
        intervened: The column that names the variables that an experimenter set in each row.
        weights: The column of survey weights.
        knowledge: What every graph must keep to, and beliefs that tilt the search.
        prior: `Canonical()` searches by WBIC, and assumes nothing of the hidden causes. `LatentClass()`
            assumes that they have few states, and scales to many variables. By default it is the first if
            the variables have at most 27 joint values, and the second otherwise.
        max_time: Seconds after which to stop.
        random_seed: The same seed gives the same result, with any executor, unless the search is stopped.
        progressbar: Whether runs of more than two seconds show their progress, on stderr.
        executor: Scores candidates in parallel. Its workers receive counts, not rows.

    Warns:
        InputWarning: of constant and duplicated columns.
        ConvergenceWarning: if the search was stopped, or a score that it rests on failed its checks.

    Raises:
        ValueError: if the input is malformed or past a size limit, or names an unknown variable.
    """
    check_executor(executor)
    knowledge, seed = as_knowledge(knowledge), as_seed(random_seed)
    table = tabulate(data, None, counts, missing, intervened, weights)
    prior = _default_prior(table) if prior is None else as_prior(prior)
    _check_prior(prior, table)
    rules = Rules.of(knowledge.bind(table.variables), varying_columns(table))
    _check_required(rules, table)

    with watching(max_time, progressbar):
        with overtime():
            search = _search(table, prior, rules, seed, executor)
        stopped_by = _run(search)
        with overtime():
            findings = search.findings()
    if stopped_by:
        warnings.warn(
            f"{stopped_by} stopped the search; this is the best graph so far", ConvergenceWarning, 2
        )
    if findings.unsettled:
        warnings.warn(
            "the score of the graph found, or of a close rival, did not converge", ConvergenceWarning, 2
        )
    alternatives = shortlist(findings.graph, findings.rivals)
    return Discovery(
        graph=findings.graph.named(rules.nodes),
        objective=findings.objective.value,
        prior=findings.prior,
        alternatives=tuple(graph.named(rules.nodes) for graph in alternatives),
        complete=not stopped_by,
        knowledge=knowledge,
        random_seed=seed,
        _edges=edge_table(findings, alternatives, rules),
        _data=table,
    )


def _search(
    table: CountTable, prior: Prior, rules: Rules, seed: int, executor: Executor | None
) -> CanonicalSearch | LatentClassSearch:
    if isinstance(prior, LatentClass):
        prior = replace(prior, table_concentration=prior.table_concentration or SEARCH_CONCENTRATIONS)
        return LatentClassSearch(Bound(Cells.of(table), prior, table.variables), rules, seed, executor)
    sampling = Sampling(random_seed=seed, progressbar=False, executor=executor)
    return CanonicalSearch(Scores(table, prior, rules, sampling), prior, rules, seed)


def _run(search: CanonicalSearch | LatentClassSearch) -> str | None:
    """Run the search, and say what stopped it if it did not finish."""
    try:
        search.run()
    except OutOfTime:
        return option("max_time")
    except KeyboardInterrupt:
        return "Ctrl-C"
    return None


def _default_prior(table: CountTable) -> Prior:
    few = len(table.variables) <= MAX_VARIABLES[Canonical]
    return (
        Canonical() if few and math.prod(table.sizes(table.variables)) <= CANONICAL_CELLS else LatentClass()
    )


def _check_prior(prior: Prior, table: CountTable) -> None:
    if len(table.variables) > (limit := MAX_VARIABLES[type(prior)]):
        remedy = (
            f"use {option('prior', 'LatentClass')}"
            if isinstance(prior, Canonical)
            else "leave some columns out"
        )
        raise SizeError(
            f"the search under {type(prior).__name__} takes at most {limit} variables, "
            f"not {len(table.variables)}; {remedy}"
        )
    check_members(prior, table.variables)


def _check_required(rules: Rules, table: CountTable) -> None:
    for child, name in enumerate(rules.nodes):
        parents = rules.names(rules.required[child])
        causes = sum(pair >> child & 1 for pair in rules.required_pairs)
        if math.prod(max(size, 2) for size in table.sizes([name, *parents])) * 2**causes > MAX_TABLE_CELLS:
            raise SizeError(
                f"the table of {name!r}, with its required parents ({listed(parents)}) and hidden causes, "
                f"is past the limit of {MAX_TABLE_CELLS:,} cells"
            )
