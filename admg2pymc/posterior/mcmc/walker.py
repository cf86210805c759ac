"""Drives the compiled chain over graphs, and answers its requests for evidences. Sets are bit masks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part, maximal
from admg2pymc.posterior.mcmc import kernel
from admg2pymc.posterior.mcmc.importance import Draw, Guessed
from admg2pymc.posterior.mcmc.kernel import Appraisal, Walk
from admg2pymc.posterior.mcmc.library import Library
from admg2pymc.posterior.mcmc.masks import Graph, GraphPrior
from admg2pymc.posterior.mcmc.moves import Proposals
from admg2pymc.posterior.mcmc.screening import Nominees, Pace
from admg2pymc.posterior.mcmc.surrogate import Families, no_families
from admg2pymc.runtime.clock import tick

_STEPS_PER_TICK = 5000
_MOST_NOMINEES = 2000

Oracle = Callable[[Graph, int], float]  # the log evidence of a graph's component with these members

_outermost = lru_cache(maxsize=1 << 16)(maximal)


class Catalogue(NamedTuple):
    """Entries for a library: confounded components that have been met, and what guesses draw on."""

    keys: np.ndarray
    settled: np.ndarray
    cached: np.ndarray  # whether moves to them skip the first stage
    values: np.ndarray

    @classmethod
    def of(cls, entries: Iterable[tuple[int, bool, bool, float]]) -> Catalogue:
        columns = list(zip(*entries, strict=True)) or [()] * 4
        return cls(*map(np.array, columns, (np.int64, bool, bool, float)))

    def joined(self, other: Catalogue) -> Catalogue:
        return Catalogue(*map(np.append, self, other))


def key_of(part: Part) -> int:
    return keys_of(part)[0]


@lru_cache(maxsize=1 << 17)
def keys_of(part: Part) -> tuple[int, int]:
    """Of its evidence, and of its guess."""
    rows = Graph(np.array(part.graph.parents), np.array([*sorted(part.causes, reverse=True), 0]))
    return kernel.component_keys(rows, part.members)


def graph_of(parents: list[int], causes: list[int]) -> MaskGraph:
    """From a chain's rows, which pad the causes with zeros and keep those that lie inside others."""
    return MaskGraph(tuple(parents), _outermost(tuple(causes[: causes.index(0)])))


def votes_of(nominees: Nominees) -> dict[Part, float]:
    """Those with the most votes."""
    votes = {}
    for slot in np.argsort(-nominees.votes, kind="stable")[:_MOST_NOMINEES].tolist():
        if members := int(nominees.members[slot]):
            graph = graph_of(*(rows[slot].tolist() for rows in nominees.graphs))
            inside = tuple(cause for cause in graph.causes if not cause & ~members)
            votes[graph._replace(causes=inside).parts()[0]] = nominees.votes[slot]
    return votes


class Walker:
    """One chain's position and random numbers. `open` comes before each stretch of work."""

    def __init__(self, prior: GraphPrior, most_causes: int, seed: int) -> None:
        self._prior = prior
        size = len(prior.allowed_parents)
        graph, proposed = (Graph(np.zeros(size, np.int64), np.zeros(most_causes + 1, np.int64)) for _ in "ab")
        self._walk = Walk(graph, proposed, np.array([seed]), np.zeros(2, np.int64))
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
        inflows = np.zeros(len(catalogue.keys))
        self._stock(Library(catalogue.keys, catalogue.settled, catalogue.values, catalogue.cached, inflows))

    def place(self, parents: Sequence[int], causes: Sequence[int]) -> None:
        """Move to a graph. The next run asks for the evidences that it lacks."""
        self.graph.parents[:], self.graph.causes[:] = parents, 0
        self.graph.causes[: len(causes)] = sorted(causes, reverse=True)

    def enter(self, key: int, value: float, cached: bool) -> None:
        if 2 * self._entries >= len(self._library.keys):
            held = self._library.keys != 0
            self._stock(Library(*(column[held] for column in self._library)))
        library, slot = self._library, kernel.claim_slots(self._library.keys, np.array([key]))[0]
        self._entries += 1
        library.settled[slot], library.values[slot], library.cached[slot] = True, value, cached

    def run(
        self,
        proposals: Proposals,
        pace: Pace,
        draws: int,
        thin: int,
        oracle: Oracle,
        learning: bool,
        nominees: Nominees | None = None,
    ) -> Graph:
        """Every `thin`th graph. While `learning`, components become cached, which is no Markov chain."""
        kept = Graph(*(np.zeros((draws, len(row)), np.int64) for row in self.graph))
        done, fixed = 0, (self._walk, self._prior, self._families)
        nominees = nominees or Nominees.of(self.graph, 0)
        while done < draws * thin:
            tick(self._activity)
            until = min(done + _STEPS_PER_TICK, draws * thin)
            done = kernel.advance(*fixed, self._library, proposals, pace, nominees, kept, thin, done, until)
            if done < until:
                members, key = self._walk.wanted.tolist()
                self.enter(key, oracle(self._walk.proposed, members), learning)
        return kept

    def survey(self, graphs: Graph) -> Appraisal:
        shape = graphs.parents.shape
        found = Appraisal(*np.zeros((2, *shape), np.int64), *np.zeros((3, *shape)))
        kernel.survey(graphs, self._prior, self._families, self._library, found)
        return found

    def draws(self, graphs: Graph, trusting: bool) -> list[Draw]:
        found = self.survey(graphs)
        states = map(graph_of, graphs.parents.tolist(), graphs.causes.tolist())
        draws = list(map(Draw, states))
        for place in zip(*np.nonzero(found.costs * trusting), strict=True):
            draw = draws[place[0]]
            part = next(each for each in draw.graph.parts() if each.members == found.components[place])
            guessed = Guessed(part, found.guesses[place], found.costs[place])
            draws[place[0]] = draw._replace(guessed=(*draw.guessed, guessed))
        return draws

    def inflows(self) -> dict[int, float]:
        """By key: the sum since `open` of the posterior ratios, up to 1, of proposals that led to a component."""
        reached = self._library.inflows > 0
        return dict(
            zip(self._library.keys[reached].tolist(), self._library.inflows[reached].tolist(), strict=True)
        )

    def _stock(self, entries: Library) -> None:
        self._entries = len(entries.keys)
        size = 1 << (4 * self._entries + 256).bit_length()
        self._library = Library(*(np.zeros(size, kind) for kind in (np.int64, bool, float, bool, float)))
        slots = kernel.claim_slots(self._library.keys, entries.keys)
        for column, values in zip(self._library, entries, strict=True):
            column[slots] = values
