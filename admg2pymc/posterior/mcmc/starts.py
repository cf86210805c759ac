"""Graphs for the chains to try, from the search: structural EM finds large causes that small steps miss."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from admg2pymc.discovery.searches import new_search
from admg2pymc.discovery.starts import check_size
from admg2pymc.errors import SizeError
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.posterior.target import GraphTarget

_LEAST_VARIABLES = 4  # below this, small steps reach every graph


def find_starts(target: GraphTarget, seed: int) -> list[MaskGraph]:
    """The best graph under the posterior's prior, and under the search's wider one, which may lead elsewhere."""
    if (estimator := target.estimator) is None or len(target.nodes) < _LEAST_VARIABLES:
        return []
    table, given = estimator.table, estimator.prior
    narrow = replace(given, max_states=estimator.max_states, table_concentration=given.table_concentrations)
    starts = []
    for prior in (narrow,) if narrow == given else (narrow, given):
        with suppress(SizeError):  # its tables are dense, where the chains' are not
            check_size(target.start, table, "required")
            search = new_search(table, prior, target.rules, None, seed, None, for_starts=True)
            search.run()
            starts.append(search.outcome().graph)
    # The search may have more states, and so more causes, than a component is allowed here.
    return [start for start in dict.fromkeys(starts) if all(map(estimator.state_choices, start.parts()))]
