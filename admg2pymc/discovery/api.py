"""Finds the graph, hidden causes included, that a table supports."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Mapping
from concurrent.futures import Executor
from numbers import Real

import pandas as pd

from admg2pymc.data.frames import tabulate
from admg2pymc.data.table import CountTable
from admg2pymc.discovery.canonical.search import CanonicalSearch
from admg2pymc.discovery.canonical.wbic import Scores
from admg2pymc.discovery.columns import varying_columns
from admg2pymc.discovery.latent_class.search import LatentClassSearch
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.discovery.result import Discovery as Discovery
from admg2pymc.discovery.result import edge_table
from admg2pymc.discovery.rivals import shortlist
from admg2pymc.errors import ConvergenceWarning, InputError, PriorError, SizeError, listed, with_near_matches
from admg2pymc.inference.families import MAX_TABLE_CELLS, Cells
from admg2pymc.inference.settings import Sampling
from admg2pymc.knowledge.rules import Rules
from admg2pymc.knowledge.statements import Knowledge, as_knowledge
from admg2pymc.priors import Canonical, LatentClass, Prior, as_prior
from admg2pymc.runtime.clock import Clock, OutOfTime, WatchedExecutor
from admg2pymc.runtime.progress import progress_bar
from admg2pymc.runtime.seeds import RandomSeed, as_seed

MAX_VARIABLES = {Canonical: 8, LatentClass: 500}
CANONICAL_CELLS = 27  # joint values of the variables, up to which `Canonical` is the default


def discover(
    data: pd.DataFrame | CountTable,
    *,
    counts: Hashable | None = None,
    missing: str = "raise",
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
        data: One row per observation, or a count table. Every column but `counts` is a variable.
        counts: The column that holds the counts, if there is one.
        missing: "raise" refuses missing values, and "drop" leaves their rows out.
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
    _check_options(max_time, executor)
    knowledge, seed = as_knowledge(knowledge), as_seed(random_seed)
    table = tabulate(data, None, counts, missing)
    prior = _default_prior(table) if prior is None else as_prior(prior)
    _check_prior(prior, table)
    rules = Rules.of(knowledge.bind(table.variables), varying_columns(table))
    _check_required(rules, table)

    with progress_bar(progressbar) as report:
        search = _search(table, prior, rules, seed, Clock(max_time, report), executor)
        stopped_by = _run(search)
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
        graph=rules.named(findings.graph),
        objective=findings.objective.value,
        prior=findings.prior,
        alternatives=tuple(map(rules.named, alternatives)),
        complete=not stopped_by,
        knowledge=knowledge,
        random_seed=seed,
        _edges=edge_table(findings, alternatives, rules),
        _data=table,
    )


def _search(
    table: CountTable, prior: Prior, rules: Rules, seed: int, clock: Clock, executor: Executor | None
) -> CanonicalSearch | LatentClassSearch:
    if isinstance(prior, LatentClass):
        return LatentClassSearch(Bound(Cells.of(table), prior, table.variables), rules, seed, clock, executor)
    sampling = Sampling(random_seed=seed, progressbar=False, executor=WatchedExecutor(clock, executor))
    return CanonicalSearch(Scores(table, prior, rules, sampling), prior, rules, seed, clock)


def _run(search: CanonicalSearch | LatentClassSearch) -> str | None:
    """Run the search, and say what stopped it if it did not finish."""
    try:
        search.run()
    except OutOfTime:
        return "max_time"
    except KeyboardInterrupt:
        return "Ctrl-C"
    return None


def _default_prior(table: CountTable) -> Prior:
    few = len(table.variables) <= MAX_VARIABLES[Canonical]
    return (
        Canonical() if few and math.prod(table.sizes(table.variables)) <= CANONICAL_CELLS else LatentClass()
    )


def _check_options(max_time: float | None, executor: Executor | None) -> None:
    if max_time is not None and (
        isinstance(max_time, bool) or not isinstance(max_time, Real) or not max_time > 0
    ):
        raise InputError(f"max_time must be a positive number of seconds, not {max_time!r}")
    if not isinstance(executor, Executor | None):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")


def _check_prior(prior: Prior, table: CountTable) -> None:
    if len(table.variables) > (limit := MAX_VARIABLES[type(prior)]):
        remedy = "use prior=LatentClass()" if isinstance(prior, Canonical) else "leave some columns out"
        raise SizeError(
            f"the search under {type(prior).__name__} takes at most {limit} variables, "
            f"not {len(table.variables)}; {remedy}"
        )
    for name in ("states", "concentration"):
        setting = getattr(prior, name)
        named = {member for cause in setting for member in cause} if isinstance(setting, Mapping) else set()
        if unknown := [
            with_near_matches(member, table.variables) for member in sorted(named - set(table.variables))
        ]:
            raise PriorError(f"{name} is set for a variable that is not in the data: {', '.join(unknown)}")


def _check_required(rules: Rules, table: CountTable) -> None:
    for child, name in enumerate(rules.nodes):
        parents = rules.names(rules.required[child])
        causes = sum(pair >> child & 1 for pair in rules.required_pairs)
        if math.prod(max(size, 2) for size in table.sizes([name, *parents])) * 2**causes > MAX_TABLE_CELLS:
            raise SizeError(
                f"the table of {name!r}, with its required parents ({listed(parents)}) and hidden causes, "
                f"is past the limit of {MAX_TABLE_CELLS:,} cells"
            )
