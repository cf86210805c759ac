"""Finds the graph, hidden causes included, that a table supports."""

from __future__ import annotations

import math
import warnings
from concurrent.futures import Executor
from typing import Unpack

import pandas as pd

from admg2pymc.data.frames import SurveyOptions, described_table
from admg2pymc.data.table import CountTable
from admg2pymc.discovery.columns import varying_columns
from admg2pymc.discovery.edge_tables import EdgeTables
from admg2pymc.discovery.outcome import Search
from admg2pymc.discovery.result import Discovery, HiddenCause, as_found
from admg2pymc.discovery.rivals import shortlist
from admg2pymc.discovery.searches import new_search
from admg2pymc.discovery.starts import check_size, checked_start, least_graph
from admg2pymc.errors import ConvergenceWarning, PriorError, SizeError, option
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.knowledge.statements import Knowledge, as_knowledge
from admg2pymc.priors import Canonical, LatentClass, Prior, as_prior, check_members
from admg2pymc.runtime.clock import OutOfTime, overtime, watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed
from admg2pymc.runtime.tasks import check_executor

MAX_VARIABLES = {Canonical: 8, LatentClass: 500}
CANONICAL_CELLS = 27  # joint values of the variables, up to which `Canonical` is the default


def discover(
    data: pd.DataFrame | CountTable,
    *,
    knowledge: Knowledge | None = None,
    start: ADMG | str | None = None,
    prior: Prior | None = None,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **described: Unpack[SurveyOptions],
) -> Discovery:
    """Search for the graph that the data supports best, with the rivals that it cannot tell from that one.

    Ctrl-C, like `max_time`, returns the best graph so far.

    Here A and B raise C, which raises D. The data settle the last arrow alone, since a hidden cause of A and C
    would fit as well as A -> C does.

    Examples:
        >>> import numpy as np
        >>> a, b, *noise = np.random.default_rng(1).normal(size=(4, 2000))
        >>> A, B = np.digitize([a, b], [-0.5, 0.5])
        >>> C = np.digitize(A + B + noise[0], [1.5, 2.5])
        >>> D = np.digitize(C + noise[1], [0.5, 1.5])
        >>> found = discover(pd.DataFrame({"A": A, "B": B, "C": C, "D": D}), random_seed=1, progressbar=False)
        >>> found.edges()[["source", "target", "shared"]]
          source target  shared
        0      A      C   False
        1      B      C   False
        2      C      D    True
        >>> found.prior.mechanisms
        {'C': 'additive', 'D': 'additive'}

    Args:
        data: One row per observation, or a count table. Every column without another role is a variable.
        knowledge: What every graph must keep to, and beliefs that tilt the search.
        start: A graph to search from. It may leave variables out, and the search may change any of it.
        prior: `Canonical()` searches by WBIC, and assumes nothing of the hidden causes. `LatentClass()`
            assumes that they have few states, lets each mechanism be a table or additive, and scales to many
            variables. By default it is the first if the variables have at most 27 joint values and no gaps.
        max_time: Seconds after which to stop.
        random_seed: The same seed gives the same result, with any executor, unless the search is stopped.
        progressbar: Whether runs of more than two seconds show their progress, on stderr.
        executor: Scores candidates in parallel. Its workers receive counts, not rows.
        **described: `counts`, `missing`, `intervened`, `weights`, `clusters` and `strata`; see `SurveyOptions`.

    Warns:
        InputWarning: of constant and duplicated columns, and of those with nearly as many values as rows.
        ConvergenceWarning: if the search was stopped or left changes untried, or a score failed its checks.

    Raises:
        ValueError: if the input is malformed or past a size limit, or names an unknown variable.
    """
    check_executor(executor)
    knowledge, seed = as_knowledge(knowledge), as_seed(random_seed)
    with watching(max_time, progressbar):
        with overtime():
            table = described_table(data, None, described, "discover")
            prior = _default_prior(table) if prior is None else as_prior(prior)
            _check_prior(prior, table)
            constraints = knowledge.bind(table.variables)
            rules = Rules.of(constraints, varying_columns(table))
            check_size(least_graph(rules), table, "required")
            first = None if start is None else checked_start(as_graph(start), Rules.of(constraints), rules)
            if first is not None:
                check_size(first, table, "starting")
            search = new_search(table, prior, rules, first, seed, executor)
        stopped_by = _run(search)
        with overtime():
            outcome = search.outcome()
    if stopped_by:
        outcome = outcome._replace(firm=frozenset())
        warnings.warn(
            f"{stopped_by} stopped the search; this is the best graph so far", ConvergenceWarning, 2
        )
    if outcome.fault:
        warnings.warn(outcome.fault, ConvergenceWarning, 2)
    alternatives = shortlist(outcome.graph, outcome.rivals)
    tables = EdgeTables(outcome, alternatives, rules, in_haste=bool(stopped_by))
    causes, member_edges = tuple(map(HiddenCause._make, tables.causes())), tables.by_member()
    return Discovery(
        graph=as_found(outcome.graph.named(rules.nodes), causes, member_edges),
        causes=causes,
        objective=outcome.objective.value,
        prior=outcome.prior,
        alternatives=tuple(graph.named(rules.nodes) for graph in alternatives),
        converged=not (stopped_by or outcome.fault),
        complete=not stopped_by,
        knowledge=knowledge,
        random_seed=seed,
        _edges=tables.by_pair(),
        _member_edges=member_edges,
        _given_prior=prior,
        _data=table,
    )


def _run(search: Search) -> str | None:
    """Run the search, and say what stopped it if it did not finish."""
    try:
        search.run()
    except OutOfTime:
        return option("max_time")
    except KeyboardInterrupt:
        return "Ctrl-C"
    return None


def _default_prior(table: CountTable) -> Prior:
    few = len(table.variables) <= MAX_VARIABLES[Canonical] and not table.has_gaps
    return (
        Canonical() if few and math.prod(table.sizes(table.variables)) <= CANONICAL_CELLS else LatentClass()
    )


def _check_prior(prior: Prior, table: CountTable) -> None:
    if isinstance(prior, Canonical) and table.has_gaps:
        raise PriorError(
            f"the search under Canonical does not support {option('missing', 'model')}; "
            f"use {option('prior', 'LatentClass')}, or {option('missing', 'drop')}"
        )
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
