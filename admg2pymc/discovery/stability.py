"""How often the search finds each feature of a graph again, in random halves of the rows."""

from __future__ import annotations

import math
import time
import warnings
from collections import Counter
from concurrent.futures import Executor
from contextvars import Context
from functools import partial

import pandas as pd

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.resampling import random_half
from admg2pymc.discovery.searches import new_search
from admg2pymc.errors import ConvergenceWarning, option
from admg2pymc.graph.admg import cause_name
from admg2pymc.graph.edges import CONFOUNDED, DIRECTED
from admg2pymc.graph.edits import Link, holds, links
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import Prior
from admg2pymc.runtime.clock import OutOfTime, seconds_left, tick, watching
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import run_tasks

ADJACENT, CAUSE = "--", "cause"
_KINDS = (CAUSE, ADJACENT, DIRECTED, CONFOUNDED)

Features = tuple[set[Link], tuple[int, ...]]  # the edges and adjacencies, and the causes


def frequencies(
    found: MaskGraph,
    table: CountTable,
    prior: Prior,
    rules: Rules,
    resamples: int,
    seed: int,
    executor: Executor | None,
) -> pd.DataFrame:
    deadline = time.time() + seconds_left()  # by a clock that workers share
    tasks = (
        partial(_search_half, table, prior, rules, seed, number, deadline, quiet=number > 0)
        for number in range(resamples)
    )
    results: list[Features] = []
    try:
        # One at a time, so that a stop keeps those that have finished.
        for result in run_tasks(tasks, executor, f"searching {resamples} halves of the rows", resamples):
            results.append(result)
    except (OutOfTime, KeyboardInterrupt) as stop:
        if len(results) < resamples:
            by = option("max_time") if isinstance(stop, OutOfTime) else "Ctrl-C"
            message = f"{by} stopped the resampling; the frequencies rest on {len(results)} of {resamples} resamples"
            warnings.warn(message, ConvergenceWarning, 3)
    return _tabulated(found, results, rules)


def _search_half(
    table: CountTable, prior: Prior, rules: Rules, seed: int, number: int, deadline: float, quiet: bool
) -> Features:
    """The first search shows its own progress, since there is no other to show until it ends."""
    if quiet:
        return Context().run(_search_half, table, prior, rules, seed, number, deadline, False)
    rng = stream(seed, "half", number)
    with watching(max(deadline - time.time(), 1e-9), progressbar=False):
        tick()
        search = new_search(random_half(table, rng), prior, rules, None, int(rng.integers(2**63)), None)
        search.run()
        outcome = search.outcome()
    settled = (
        link
        for link in links(outcome.graph)
        if link.kind == CONFOUNDED or all(holds(rival, link) for rival in outcome.rivals)
    )
    return {*settled, *_adjacencies(outcome.graph)}, outcome.graph.causes


def _adjacencies(graph: MaskGraph) -> set[Link]:
    return {Link(min(a, b), ADJACENT, max(a, b)) for a, _, b in links(graph)}


def _tabulated(found: MaskGraph, results: list[Features], rules: Rules) -> pd.DataFrame:
    times = Counter(dict.fromkeys((*links(found), *_adjacencies(found)), 0))
    for features, _ in results:
        times.update(features)
    rows = [
        (rules.nodes[source], rules.nodes[target], kind, n) for (source, kind, target), n in times.items()
    ]
    for cause in found.causes:
        returns = sum(any(_alike(cause, other) for other in causes) for _, causes in results)
        rows.append((cause_name(rules.names(cause)), "", CAUSE, returns))
    rows.sort(key=lambda row: (_KINDS.index(row[2]), -row[3], row[:2]))
    columns = {"source": "str", "target": "str", "kind": "str", "frequency": "float"}
    table = pd.DataFrame(rows, columns=list(columns)).astype(columns)
    table["frequency"] /= len(results) or math.nan
    table.attrs["resamples"] = len(results)
    return table


def _alike(cause: int, other: int) -> bool:
    """More than half of the variables that either has are in both."""
    return 2 * (cause & other).bit_count() > (cause | other).bit_count()
