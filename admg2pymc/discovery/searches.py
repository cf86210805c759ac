"""Runs the search that a prior calls for, on input that has been checked."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.canonical.search import CanonicalSearch
from admg2pymc.discovery.canonical.wbic import Scores
from admg2pymc.discovery.latent_class.search import LatentClassSearch
from admg2pymc.discovery.outcome import Search
from admg2pymc.discovery.starts import least_graph
from admg2pymc.discovery.surveyed import SurveyedSearch
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.inference.settings import Sampling
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import SEARCH_CONCENTRATIONS, Canonical, LatentClass, Prior


def new_search(
    table: CountTable,
    prior: Prior,
    rules: Rules,
    start: MaskGraph | None,
    seed: int,
    executor: Executor | None,
    for_starts: bool = False,
) -> Search:
    """A search `for_starts` of the posterior's chains takes every mechanism for a table, and tests no arrow."""
    table = table if table.is_clustered else replace(table, survey=None)
    search_under: Callable[[Rules], Search]
    if isinstance(prior, LatentClass):
        prior = replace(prior, table_concentration=prior.table_concentration or SEARCH_CONCENTRATIONS)
        prior = replace(prior, mechanisms="table") if for_starts else prior
        first = start or least_graph(rules)
        search_under = partial(
            LatentClassSearch,
            table,
            prior,
            start=first,
            seed=seed,
            executor=executor,
            tests_arrows=not for_starts,
        )
    else:
        scores = Scores(table, prior, rules, Sampling(random_seed=seed, progressbar=False, executor=executor))
        search_under = partial(_canonical_search, scores, prior, start=start, seed=seed)
    return SurveyedSearch(table, rules, search_under) if table.has_design else search_under(rules)


def _canonical_search(
    scores: Scores, prior: Canonical, rules: Rules, start: MaskGraph | None, seed: int
) -> CanonicalSearch:
    search = CanonicalSearch(scores, prior, rules, seed)
    if start is not None:
        search.start = start
    return search
