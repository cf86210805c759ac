"""What `discover` returns."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.columns import varying_columns
from admg2pymc.display import Report, Result, brief, counted
from admg2pymc.errors import InputError, whole
from admg2pymc.graph.admg import ADMG, Names, sorted_causes
from admg2pymc.graph.formats.drawing import hide, unused_names
from admg2pymc.graph.masks import MaskGraph, masks_of
from admg2pymc.knowledge.rules import Rules
from admg2pymc.knowledge.statements import Knowledge
from admg2pymc.priors import Prior
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed
from admg2pymc.runtime.tasks import check_executor
from admg2pymc.scoring.results import Score


class HiddenCause(NamedTuple):
    """A hidden variable of a `Discovery`. Its parents and children may be other hidden causes, by name."""

    name: str
    states: int | None  # None where they are unrestricted
    parents: Names
    children: Names


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Discovery(Result):
    """The graph that a search found, with its rivals.

    Attributes:
        graph: The graph found. A path through a hidden cause that has parents is in its `directed` edges.
        causes: Each hidden cause's `name`, `states`, `parents` and `children`.
        objective: The value that the search minimised, for `graph`, in nats.
        prior: The prior, and so the search, that was used, with the states chosen for each hidden cause and
            the `mechanisms` that are additive. `fit(graph, data, prior=prior)` fits the model as it was found.
        alternatives: Graphs that are equivalent to `graph` or tied with it, the simplest first.
        converged: Whether the search ran to its end, and every score behind the choice passed its checks.
        complete: False if `max_time` or Ctrl-C cut the search short.
        knowledge: The knowledge that was given.
        random_seed: The seed that repeats the search.
    """

    graph: ADMG
    causes: tuple[HiddenCause, ...]
    objective: float
    prior: Prior
    alternatives: tuple[ADMG, ...]
    converged: bool
    complete: bool
    knowledge: Knowledge
    random_seed: int
    _edges: pd.DataFrame
    _member_edges: pd.DataFrame
    _given_prior: Prior  # before the search chose any states
    _data: CountTable

    @cached_property
    def score(self) -> Score:
        """The WBIC of `graph` under `prior`. It is sampled on first use, with the search's seed."""
        from admg2pymc.scoring.score import score  # loading a saved result needs no sampler

        return score(self.graph, self._data, prior=self.prior, random_seed=self.random_seed)

    def edges(self, by: str = "pair") -> pd.DataFrame:
        """Each directed edge and confounded pair of `graph`, and how firm it is.

        `remove`, `reverse` and `retype` are what that one change adds to the objective, in nats: infinite if
        a cycle or the knowledge rules it out, and NaN if it does not apply or the search stopped first.
        `mcse` is the largest Monte Carlo error of the three. `shared` says whether every alternative has
        the edge and the search established that, and `adjacent` whether every one joins the two variables somehow.

        Args:
            by: "member" gives a row for each arrow into or out of a hidden cause, in place of the pairs that it joins.
        """
        if by not in ("pair", "member"):
            raise InputError(f"by must be 'pair' or 'member', not {by!r}")
        return (self._edges if by == "pair" else self._member_edges).copy()

    def stability(
        self,
        resamples: int = 100,
        *,
        max_time: float | None = None,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
        executor: Executor | None = None,
    ) -> pd.DataFrame:
        """How often each adjacency, edge and hidden cause is found when the search is run on a random half of the rows.

        The columns are `source`, `target`, `kind` and `frequency`. A kind is "--" for two variables joined in any
        way, "->" for an arrow that all the half's alternatives share, "<->" for a confounded pair, and "cause" for a
        hidden cause of `graph`, which returns if more than half of the members of it and another are in both.
        `attrs["resamples"]` is the number of searches that finished.

        Args:
            resamples: The number of halves.
            max_time: Seconds after which to stop, with a warning. So does Ctrl-C.
            random_seed: By default that of the search. The same seed gives the same result with any executor.
            progressbar: Whether runs of more than two seconds show their progress, on stderr.
            executor: Searches the halves in parallel.
        """
        from admg2pymc.discovery.stability import frequencies  # loading a saved result needs no search

        check_executor(executor)
        resamples = whole("resamples", resamples, 1)
        seed = self.random_seed if random_seed is None else as_seed(random_seed)
        rules = Rules.of(self.knowledge.bind(self._data.variables), varying_columns(self._data, warn=False))
        causes = tuple(masks_of(sorted_causes(self.graph), rules.nodes))
        graph = MaskGraph.of(self.graph)._replace(causes=causes)
        with watching(max_time, progressbar):
            return frequencies(graph, self._data, self._given_prior, rules, resamples, seed, executor)

    def _status(self) -> str:
        return "" if self.converged else ", NOT converged" if self.complete else ", stopped early"

    def _report(self) -> Report:
        headline = (
            f"{type(self.prior).__name__} search{self._status()}, objective {self.objective:.2f} nats, "
            f"{self._data.size_in_words()}, {counted(len(self.alternatives), 'alternative')}: {brief(self.graph)}"
        )
        return Report([headline], details=self._member_edges, picture=self.graph, unshared=self._unshared())

    def _unshared(self) -> frozenset[tuple[str, str]]:
        """The arrows that are not `shared`, with the causes named as in the picture."""
        return frozenset(_arrows(self.graph, self.causes, self._member_edges[~self._member_edges["shared"]]))


def as_found(graph: ADMG, causes: Sequence[HiddenCause], member_edges: pd.DataFrame) -> ADMG:
    """The graph with the arrows into its hidden causes, where they have any."""
    if not any(cause.parents for cause in causes):
        return graph
    drawn = ADMG(_arrows(graph, causes, member_edges), nodes=graph.nodes)
    return hide(drawn, set(drawn.nodes) - set(graph.nodes))


def _arrows(graph: ADMG, causes: Sequence[HiddenCause], edges: pd.DataFrame) -> list[tuple[str, str]]:
    """Where any cause has a parent, the causes are named as in the graph's text."""
    names = [cause.name for cause in causes] if any(cause.parents for cause in causes) else []
    short = dict(zip(names, unused_names(graph.nodes), strict=False))
    return [(short.get(a, a), short.get(b, b)) for a, b in zip(edges["source"], edges["target"], strict=True)]
