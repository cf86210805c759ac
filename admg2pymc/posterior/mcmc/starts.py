"""Graphs for the chains to try, from the search: structural EM finds large causes that small steps miss."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.api import discover
from admg2pymc.errors import SizeError
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.statements import Knowledge
from admg2pymc.posterior.evidences import Estimator
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.clock import seconds_left

_LEAST_VARIABLES = 4  # below this, small steps reach every graph


def find_starts(estimator: Estimator, knowledge: Knowledge) -> list[MaskGraph]:
    """The best graph under the posterior's own prior, and under the search's wider one, which may lead elsewhere."""
    table, prior = estimator.table, estimator.prior
    if len(table.variables) < _LEAST_VARIABLES:
        return []
    own = replace(prior, max_states=estimator.max_states, table_concentration=prior.table_concentrations)
    starts = []
    for each in (own,) if own == prior else (own, prior):
        with suppress(SizeError):  # its tables are dense, where the chains' are not
            starts.append(_best_graph(table, knowledge, each, estimator.seed))
    # The search may have more states, and so more causes, than a component is allowed here.
    return [start for start in dict.fromkeys(starts) if all(map(estimator.state_choices, start.parts()))]


def _best_graph(table: CountTable, knowledge: Knowledge, prior: LatentClass, seed: int) -> MaskGraph:
    with warnings.catch_warnings(action="ignore"):
        found = discover(table, knowledge=knowledge, prior=prior, random_seed=seed, progressbar=False)
    if not found.complete and seconds_left() > 0:  # it takes Ctrl-C as a request for its best graph so far
        raise KeyboardInterrupt
    return MaskGraph.of(found.graph)
