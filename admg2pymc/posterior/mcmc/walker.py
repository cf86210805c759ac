"""Drives the compiled chain over graphs, and answers its requests for evidences. Sets are bit masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part, maximal
from admg2pymc.posterior.mcmc import kernel
from admg2pymc.posterior.mcmc.kernel import BOUNDED, SETTLED, Library, Pace, Walk
from admg2pymc.posterior.mcmc.masks import Graph, GraphPrior
from admg2pymc.posterior.mcmc.moves import Proposals
from admg2pymc.posterior.mcmc.surrogate import Families, no_families
from admg2pymc.runtime.clock import tick

_STEPS_PER_TICK = 5000

# The log evidence of a graph's component with these members if the flag is set, and else an upper bound.
Oracle = Callable[[Graph, int, bool], float]

_outermost = lru_cache(maxsize=1 << 16)(maximal)


class Catalogue(NamedTuple):
    """The confounded components that have been met, and then the features that correct the surrogate."""

    keys: np.ndarray
    settled: np.ndarray
    cached: np.ndarray  # whether moves to them skip the first stage
    values: np.ndarray  # log evidences where settled, and else upper bounds

    def with_features(self, keys: np.ndarray, weights: np.ndarray) -> Catalogue:
        unused = np.zeros(len(keys), bool)
        return Catalogue(*map(np.append, self, (keys, unused, unused, weights)))


@lru_cache(maxsize=1 << 17)
def key_of(part: Part) -> int:
    return kernel.component_key(_rows_of(part, 0), part.members)


def describe(families: Families, part: Part) -> tuple[float, np.ndarray]:
    """A component's surrogate and its features."""
    value, count = kernel.describe(_rows_of(part, len(families.sizes)), part.members, families)
    return value, families.features[:count].copy()


def _rows_of(part: Part, variables: int) -> Graph:
    parents = part.graph.parents
    parents += (0,) * (variables - len(parents))
    return Graph(np.array(parents), np.array([*sorted(part.causes, reverse=True), 0]))


def graph_of(parents: list[int], causes: list[int]) -> MaskGraph:
    """From a chain's rows, which pad the causes with zeros and keep those that lie inside others."""
    return MaskGraph(tuple(parents), _outermost(tuple(causes[: causes.index(0)])))


class Walker:
    """One chain's position and random numbers. `open` comes before each stretch of work."""

    def __init__(self, prior: GraphPrior, most_causes: int, seed: int) -> None:
        self._prior = prior
        size = len(prior.allowed_parents)
        graph, proposed = (Graph(np.zeros(size, np.int64), np.zeros(most_causes + 1, np.int64)) for _ in "ab")
        self._walk = Walk(graph, proposed, np.array([seed]), np.zeros(3, np.int64))
        self._families: Families | None = None

    def __getstate__(self) -> dict[str, object]:
        # Workers can rebuild the tables faster than they can receive them.
        return {"_prior": self._prior, "_walk": self._walk, "_families": None}

    @property
    def graph(self) -> Graph:
        return self._walk.graph

    def open(self, families: Callable[[], Families] | None, catalogue: Catalogue, activity: str) -> None:
        """Without `families` the walk is over the prior."""
        self._families = self._families or (families or no_families)()
        self._activity = activity
        grades = np.where(catalogue.settled, SETTLED, BOUNDED)
        self._stock(Library(catalogue.keys, grades, catalogue.values, catalogue.cached, 0 * grades))

    def place(self, parents: Sequence[int], causes: Sequence[int]) -> None:
        """Move to a graph whose confounded components have all been entered as settled."""
        self.graph.parents[:], self.graph.causes[:] = parents, 0
        self.graph.causes[: len(causes)] = sorted(causes, reverse=True)

    def enter(self, key: int, settled: bool, value: float, cached: bool) -> None:
        if 2 * self._entries >= len(self._library.keys):
            held = self._library.keys != 0
            self._stock(Library(*(column[held] for column in self._library)))
        library, slot = self._library, kernel.claim_slots(self._library.keys, np.array([key]))[0]
        self._entries += not library.grades[slot]
        library.grades[slot], library.values[slot] = SETTLED if settled else BOUNDED, value
        library.cached[slot] |= cached

    def run(
        self, proposals: Proposals, pace: Pace, draws: int, thin: int, oracle: Oracle, learning: bool
    ) -> Graph:
        """Every `thin`th graph. While `learning`, components become cached, which is no Markov chain."""
        kept = Graph(*(np.zeros((draws, len(row)), np.int64) for row in self.graph))
        done, fixed = 0, (self._walk, self._prior, self._families)
        while done < draws * thin:
            tick(self._activity)
            until = min(done + _STEPS_PER_TICK, draws * thin)
            done = kernel.advance(*fixed, self._library, proposals, pace, kept, thin, done, until)
            if done < until:
                members, key, grade = self._walk.wanted.tolist()
                settled = grade == SETTLED
                self.enter(key, settled, oracle(self._walk.proposed, members, settled), learning)
        return kept

    def survey(self, graphs: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each graph and variable: its component, and shares of that component's key and log posterior."""
        return kernel.survey(graphs, self._prior, self._families, self._library)

    def inflows(self) -> dict[int, float]:
        """By key: the sum since `open` of the posterior ratios, up to 1, of proposals that led to a component."""
        reached = self._library.inflows > 0
        return dict(
            zip(self._library.keys[reached].tolist(), self._library.inflows[reached].tolist(), strict=True)
        )

    def _stock(self, entries: Library) -> None:
        self._entries = len(entries.keys)
        size = 1 << (4 * self._entries + 256).bit_length()
        self._library = Library(*(np.zeros(size, kind) for kind in (np.int64, np.int64, float, bool, float)))
        slots = kernel.claim_slots(self._library.keys, entries.keys)
        for column, values in zip(self._library, entries, strict=True):
            column[slots] = values
