"""Drives the compiled chain over graphs, and answers its requests for evidences. Sets are bit masks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from admg2pymc.graph.masks import MaskGraph, Part, maximal, positions
from admg2pymc.posterior.mcmc import kernel
from admg2pymc.posterior.mcmc.importance import Draw, Guessed
from admg2pymc.posterior.mcmc.kernel import Survey, Walk
from admg2pymc.posterior.mcmc.library import BOUNDED, SETTLED, Library
from admg2pymc.posterior.mcmc.masks import Graph, GraphPrior
from admg2pymc.posterior.mcmc.moves import Proposals
from admg2pymc.posterior.mcmc.screening import Nominees, Pace
from admg2pymc.posterior.mcmc.surrogate import Families, no_families
from admg2pymc.runtime.clock import tick

_STEPS_PER_TICK = 5000
_MOST_NOMINEES = 2000

# The log evidence of a graph's component with these members if the flag is set, and else an upper bound.
Oracle = Callable[[Graph, int, bool], float]

_outermost = lru_cache(maxsize=1 << 16)(maximal)


class Catalogue(NamedTuple):
    """Entries for a library: confounded components that have been met, and what guesses draw on."""

    keys: np.ndarray
    settled: np.ndarray
    cached: np.ndarray  # whether moves to them skip the first stage
    values: np.ndarray  # log evidences where settled, and else upper bounds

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
    return kernel.component_keys(_rows_of(part, 0), part.members)


def describe(families: Families, part: Part) -> tuple[float, np.ndarray]:
    """An atom's surrogate and its features."""
    value, count = kernel.describe(_rows_of(part, len(families.sizes)), part.members, families)
    return value, families.features[:count].copy()


def _rows_of(part: Part, variables: int) -> Graph:
    parents = part.graph.parents
    parents += (0,) * (variables - len(parents))
    return Graph(np.array(parents), np.array([*sorted(part.causes, reverse=True), 0]))


def graph_of(parents: list[int], causes: list[int]) -> MaskGraph:
    """From a chain's rows, which pad the causes with zeros and keep those that lie inside others."""
    return MaskGraph(tuple(parents), _outermost(tuple(causes[: causes.index(0)])))


def votes_of(nominees: Nominees) -> dict[Part, float]:
    """Those with the most votes."""
    votes = {}
    for slot in np.argsort(-nominees.votes, kind="stable")[:_MOST_NOMINEES].tolist():
        if members := int(nominees.members[slot]):
            parents, causes = graph_of(*(rows[slot].tolist() for rows in nominees.graphs))
            own = tuple(cause for cause in causes if not cause & ~members)
            votes[Part(members, tuple(parents[member] for member in positions(members)), own)] = (
                nominees.votes[slot]
            )
    return votes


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
        """Move to a graph. The next run asks for the evidences that it lacks."""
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
                members, key, grade = self._walk.wanted.tolist()
                settled = grade == SETTLED
                self.enter(key, settled, oracle(self._walk.proposed, members, settled), learning)
        return kept

    def survey(self, graphs: Graph) -> Survey:
        shape = graphs.parents.shape
        found = Survey(*np.zeros((3, *shape), np.int64), *np.zeros((3, *shape)))
        kernel.survey(graphs, self._prior, self._families, self._library, found)
        return found

    def draws(self, graphs: Graph, trusting: bool) -> list[Draw]:
        found = self.survey(graphs)
        states = map(graph_of, graphs.parents.tolist(), graphs.causes.tolist())
        draws = list(map(Draw, states, found.uncached.sum(axis=1).tolist()))
        for place in zip(*np.nonzero(found.costs * trusting), strict=True):
            draw = draws[place[0]]
            part = next(own for own in draw.graph.parts() if own.members == found.components[place])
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
        self._library = Library(*(np.zeros(size, kind) for kind in (np.int64, np.int64, float, bool, float)))
        slots = kernel.claim_slots(self._library.keys, entries.keys)
        for column, values in zip(self._library, entries, strict=True):
            column[slots] = values
