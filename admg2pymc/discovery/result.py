"""What `discover` returns."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.edits import Link, changes, holds, links
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.knowledge.statements import Knowledge
from admg2pymc.priors import Prior
from admg2pymc.scoring.results import Score

_CHANGES = ("remove", "reverse", "retype")
_COLUMNS = {
    **dict.fromkeys(("source", "target", "kind"), "str"),
    **dict.fromkeys((*_CHANGES, "mcse"), "float"),
    **dict.fromkeys(("shared", "adjacent"), "bool"),
}


class Nats(NamedTuple):
    value: float
    error: float = 0.0


class Findings(NamedTuple):
    """What either search hands back."""

    graph: MaskGraph
    objective: Nats
    prior: Prior  # as it applies to `graph`
    rivals: Sequence[MaskGraph]  # tied or equivalent
    changes: Mapping[MaskGraph, Nats]  # what each graph one change away adds to the objective
    unsettled: bool = False  # some score behind the choice failed its checks


@dataclass(frozen=True, eq=False, kw_only=True)
class Discovery:
    """The graph that a search found, with its rivals.

    Attributes:
        graph: The graph found.
        objective: The value that the search minimised, for `graph`, in nats.
        prior: The prior, and so the search, that was used, with the states chosen for each hidden cause.
        alternatives: Graphs that are equivalent to `graph` or tied with it, the simplest first.
        complete: False if `max_time` or Ctrl-C cut the search short.
        knowledge: The knowledge that was given.
        random_seed: The seed that repeats the search.
    """

    graph: ADMG
    objective: float
    prior: Prior
    alternatives: tuple[ADMG, ...]
    complete: bool
    knowledge: Knowledge
    random_seed: int
    _edges: pd.DataFrame = field(repr=False)
    _data: CountTable = field(repr=False)

    @property
    def n(self) -> float:
        return self._data.n

    @cached_property
    def score(self) -> Score:
        """The WBIC of `graph` under `prior`. It is sampled on first use, with the search's seed."""
        from admg2pymc.scoring.score import score  # loading a saved result needs no sampler

        return score(self.graph, self._data, prior=self.prior, random_seed=self.random_seed)

    def edges(self) -> pd.DataFrame:
        """Each directed edge and confounded pair of `graph`, and how firm it is.

        `remove`, `reverse` and `retype` are what that one change adds to the objective, in nats: infinite if
        a cycle or the knowledge rules it out, and NaN if it does not apply or the search stopped first.
        `mcse` is the largest Monte Carlo error of the three. `shared` says whether every alternative has
        the edge, and `adjacent` whether every one joins the two variables somehow.
        """
        return self._edges.copy()

    def _headline(self) -> str:
        search = f"{type(self.prior).__name__} search{'' if self.complete else ', stopped early'}"
        alternatives = f"{len(self.alternatives)} alternative{'' if len(self.alternatives) == 1 else 's'}"
        return f"{search}, objective {self.objective:.2f} nats, n = {self.n:,}, {alternatives}"

    def __repr__(self) -> str:
        return f"<Discovery: {self._headline()}: {self.graph}>"

    def _repr_html_(self) -> str:
        table = self._edges.to_html(index=False, float_format="{:.1f}".format, na_rep="")
        graph = html.escape(str(self.graph))
        return f'<div><p>{self._headline()}</p><pre style="white-space: pre-wrap">{graph}</pre>{table}</div>'


def edge_table(findings: Findings, alternatives: list[MaskGraph], rules: Rules) -> pd.DataFrame:
    rows = []
    for link in links(findings.graph):
        costs = _costs(findings, link, rules)
        rows.append(
            (
                rules.nodes[link.source],
                rules.nodes[link.target],
                link.kind,
                *(costs[name].value if name in costs else math.nan for name in _CHANGES),
                max(cost.error for cost in costs.values()),
                all(holds(rival, link) for rival in alternatives),
                all(_joins(rival, link.source, link.target) for rival in alternatives),
            )
        )
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _joins(graph: MaskGraph, one: int, other: int) -> bool:
    return bool((graph.parents[one] | graph.spouses(one)) >> other & 1 or graph.parents[other] >> one & 1)


def _costs(findings: Findings, link: Link, rules: Rules) -> dict[str, Nats]:
    """The cheapest way of making each change."""
    costs = {}
    for name, ways in changes(findings.graph, link).items():
        known = [findings.changes.get(way) for way in ways if way in findings.changes or rules.permits(way)]
        costs[name] = Nats(math.nan) if None in known else min(filter(None, known), default=Nats(math.inf))
    return costs
