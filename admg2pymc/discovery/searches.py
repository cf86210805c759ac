"""Runs the search that a prior calls for, on input that has been checked."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.canonical.search import CanonicalSearch
from admg2pymc.discovery.canonical.wbic import Scores
from admg2pymc.discovery.latent_class.search import LatentClassSearch
from admg2pymc.discovery.starts import least_graph
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.inference.settings import Sampling
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import SEARCH_CONCENTRATIONS, LatentClass, Prior

Search = CanonicalSearch | LatentClassSearch


def new_search(
    table: CountTable,
    prior: Prior,
    rules: Rules,
    start: MaskGraph | None,
    seed: int,
    executor: Executor | None,
) -> Search:
    if isinstance(prior, LatentClass):
        prior = replace(prior, table_concentration=prior.table_concentration or SEARCH_CONCENTRATIONS)
        return LatentClassSearch(table, prior, rules, start or least_graph(rules), seed, executor)
    sampling = Sampling(random_seed=seed, progressbar=False, executor=executor)
    search = CanonicalSearch(Scores(table, prior, rules, sampling), prior, rules, seed)
    if start is not None:
        search.start = start
    return search
