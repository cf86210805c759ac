"""Graphs for the chains to try, from the search: structural EM finds large causes that small steps miss."""

from __future__ import annotations

import warnings

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.api import discover
from admg2pymc.errors import SizeError
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.statements import Knowledge
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.clock import seconds_left

_LEAST_VARIABLES = 4  # below this, small steps reach every graph


def find_starts(table: CountTable, knowledge: Knowledge, prior: LatentClass, seed: int) -> list[MaskGraph]:
    if len(table.variables) < _LEAST_VARIABLES:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            found = discover(table, knowledge=knowledge, prior=prior, random_seed=seed, progressbar=False)
    except SizeError:  # its tables are dense, where the chains' are not
        return []
    if not found.complete and seconds_left() > 0:  # it takes Ctrl-C as a request for its best graph so far
        raise KeyboardInterrupt
    return [MaskGraph.of(found.graph)]
