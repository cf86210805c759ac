"""The evidences that a compiled chain over graphs has been told, looked up by component."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.posterior.mcmc.masks import Graph, component_of, key_of, lowest
from admg2pymc.runtime.hashing import slot_of
from admg2pymc.runtime.jit import inlined, step


class Library(NamedTuple):
    """A hash table of confounded components, and of what guesses draw on."""

    keys: np.ndarray  # as many as a power of two
    settled: np.ndarray  # whether the value is an annealed evidence
    values: np.ndarray
    cached: np.ndarray  # whether moves to and from it skip the first stage
    inflows: np.ndarray  # the sum of the chances of acceptance of the proposals that led to it


@inlined
def next_component(graph: Graph, variables: int) -> tuple[int, int, int]:
    """The members and key of the first variable's component, and the variables that are left."""
    members = component_of(graph.causes, lowest(variables))
    return members, key_of(graph, members, members == 0), variables & ~members


@step
def record_inflow(graph: Graph, variables: int, library: Library, ratio: float) -> None:
    while variables:
        members, key, variables = next_component(graph, variables)
        if members & members - 1:
            slot = slot_of(library.keys, key)
            library.inflows[slot] += ratio if library.keys[slot] else 0.0
