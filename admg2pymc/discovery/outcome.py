"""What either search hands back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from admg2pymc.graph.masks import MaskGraph
from admg2pymc.priors import Prior


class Nats(NamedTuple):
    value: float
    error: float = 0.0


class SearchOutcome(NamedTuple):
    graph: MaskGraph
    objective: Nats
    prior: Prior  # as it applies to `graph`
    rivals: Sequence[MaskGraph]  # tied or equivalent
    changes: Mapping[MaskGraph, Nats]  # what each graph one change away adds to the objective
    fault: str = ""  # why it has not converged, though it ran to its end
    dag: MaskGraph | None = None  # `graph` with its causes as further nodes, where those may have parents
    states: tuple[int | None, ...] = ()  # of each of those nodes
    # The arrows of `dag` that survived a search with their reversal required; None if none is run.
    firm: frozenset[tuple[int, int]] | None = None


class Search(Protocol):
    def run(self) -> None: ...

    def outcome(self) -> SearchOutcome:
        """The best so far, whether or not it has run."""
