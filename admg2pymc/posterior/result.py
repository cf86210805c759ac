"""The posterior over graphs, as users query it."""

from __future__ import annotations

from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import Any, Unpack

import numpy as np
import pandas as pd

from admg2pymc.data.frames import DataOptions, check_keywords
from admg2pymc.data.pooling import Design, check_columns, counted, pooled
from admg2pymc.data.table import CountTable
from admg2pymc.display import Report, Result
from admg2pymc.errors import GraphError, listed, whole, with_near_matches
from admg2pymc.graph.admg import ADMG, Names
from admg2pymc.graph.edges import CONFOUNDED, DIRECTED, Edge, as_edges
from admg2pymc.graph.masks import MaskGraph, masks_of
from admg2pymc.knowledge.statements import Knowledge
from admg2pymc.posterior.classes import top_classes
from admg2pymc.posterior.inference import infer
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.arviz_compat import inference_data
from admg2pymc.runtime.clock import watching

_EDGES_SHOWN = 12


def design_of(described: DataOptions, caller: str) -> tuple[Design, str]:
    """The columns that the keywords name, and what to do with missing values."""
    check_keywords(described, caller)
    design = Design.of(described.get("counts"), described.get("intervened"), described.get("weights"))
    return design, described.get("missing", "raise")


@dataclass(frozen=True, eq=False, repr=False)
class GraphPosterior(Result):
    """Probabilities of edges, of ancestry and of whole graphs, from `graph_posterior`.

    Every error is a standard error that counts the chains, the estimates of the evidence, and the spread
    between independent replicates.

    Attributes:
        nodes: The variables, sorted.
        knowledge: The knowledge and beliefs that the prior over graphs holds.
        prior: The prior over parameters.
        converged: Whether the replicates agree, and every edge's error and R-hat passed their checks.
    """

    nodes: Names
    knowledge: Knowledge
    prior: LatentClass
    converged: bool
    _sample: GraphSample
    _table: CountTable | None
    _options: Options
    _design: Design  # the columns that `update` looks for again
    _selected: bool  # whether `nodes` picked the variables from among the columns

    @property
    def n(self) -> float:
        """The number of observations, or with weights their effective number."""
        return 0 if self._table is None else self._table.n

    @property
    def incomplete(self) -> float:
        """Always 0: incomplete rows are refused or dropped."""
        return 0

    @property
    def random_seed(self) -> int:  # type: ignore[override]  # as read-only as the fields
        """The seed that repeats the run."""
        return self._options.random_seed

    @property
    def method(self) -> str:
        """`"enumerate"` or `"mcmc"`."""
        return "enumerate" if self._sample.trace is None else "mcmc"

    @property
    def approximate_share(self) -> float:
        """The probability held by graphs whose evidence rests on Laplace's approximation."""
        return self._sample.laplace_mass()

    @property
    def idata(self) -> Any:
        """The chains for ArviZ, or None after enumeration.

        `posterior["present"]` has dims (chain, draw, edge), and leaves out edges that never change.
        """
        import xarray as xr

        if self._sample.trace is None:
            return None
        present = self._sample.edges()
        changes = present.any(axis=0) & ~present.all(axis=0)
        draws = present[:, changes][self._sample.trace].astype(np.int8)
        labels = [" ".join(self._edges()[place]) for place in np.flatnonzero(changes)]
        coords = {"chain": np.arange(draws.shape[0]), "draw": np.arange(draws.shape[1]), "edge": labels}
        return inference_data(xr.Dataset({"present": (tuple(coords), draws)}, coords))

    def probability(self, edge: str | tuple[Hashable, ...] | ADMG) -> float:
        """The probability of an edge, of all the edges in a text together, or of exactly one `ADMG`.

        `A <-> B` holds when any hidden cause contains both.
        """
        return float(self._sample.estimate(self._holds(edge)[:, None])[0][0])

    def mcse(self, edge: str | tuple[Hashable, ...] | ADMG) -> float:
        """The Monte Carlo standard error of `probability(edge)`."""
        return float(self._sample.estimate(self._holds(edge)[:, None])[1][0])

    def edges(self) -> pd.DataFrame:
        """Every edge of both kinds, most probable first: source, target, kind, probability and mcse."""
        edges = pd.DataFrame(self._edges(), columns=["source", "kind", "target"])
        return self._ranked(edges[["source", "target", "kind"]], self._sample.edges())

    def ancestry(self) -> pd.DataFrame:
        """How probable a directed path is, for every ordered pair: source, target, probability and mcse."""
        pairs = pd.DataFrame(permutations(self.nodes, 2), columns=["source", "target"])
        return self._ranked(pairs, self._sample.ancestral()[:, ~np.eye(len(self.nodes), dtype=bool)])

    def top(self, k: int = 5) -> pd.DataFrame:
        """The k most probable classes of graphs that are proven equivalent, under the data's regimes.

        `graph` is a class's most probable member, `probability` and `mcse` are the whole class's, and
        `members` holds all its graphs that were visited, most probable first.
        """
        regimes = masks_of([()] if self._table is None else self._table.regimes, self.nodes)
        classes = top_classes(self._sample, regimes, whole("k", k, 1))
        members = [tuple(self._sample.graph(i).named(self.nodes) for i in graphs) for graphs in classes]
        numbers = np.arange(len(self._sample.probabilities))
        probability, mcse = self._sample.estimate(np.column_stack([np.isin(numbers, c) for c in classes]))
        return pd.DataFrame(
            {
                "graph": [graphs[0] for graphs in members],
                "probability": probability,
                "mcse": mcse,
                "members": members,
            }
        )

    def update(
        self,
        more_data: pd.DataFrame,
        *,
        max_time: float | None = None,
        progressbar: bool = True,
        executor: Executor | None = None,
        **described: Unpack[DataOptions],
    ) -> GraphPosterior:
        """A new posterior, equal to that of the pooled data under the same settings and seed.

        `counts`, `intervened` and `weights` are by default the first data's columns, if the new data has them too.
        New weights must be on the scale of the first.

        Raises:
            ValueError: if the new data has other columns, or a level that the first did not have or declare,
                or if only one of the two has weights.
        """
        present = [str(name) for name in getattr(more_data, "columns", ())]
        design, missing = design_of(described, "update")
        design = design.filled_from(self._design, present)
        check_columns(more_data, self.nodes, design, others=self._selected)
        with watching(max_time, progressbar):
            if self._table is None:
                table, design = counted(more_data, self.nodes, design, missing)
            else:
                table, design = pooled(self._table, self._design, more_data, design, missing)
            sample, converged = infer(self.nodes, table, self.knowledge, self.prior, self._options, executor)
        return replace(self, converged=converged, _sample=sample, _table=table, _design=design)

    def _report(self) -> Report:
        how = "enumeration" if self.method == "enumerate" else "MCMC"
        heading = f"Posterior over graphs on {len(self.nodes)} variables, {self._size()}, by {how}"
        heading += "." if self.converged else ": NOT CONVERGED."
        figures = [
            (f"{edge.source} {edge.kind} {edge.target}", f"{edge.probability:.3f} ± {edge.mcse:.3f}")
            for edge in self.edges().head(_EDGES_SHOWN).itertuples()
        ]
        share = self.approximate_share
        notes = [f"{share:.0%} of it rests on Laplace's approximation."] * (share >= 0.005)
        return Report([heading, "The most probable edges:"], figures, notes)

    def _size(self) -> str:
        return "n = 0" if self._table is None else self._table.size_in_words()

    def _edges(self) -> list[Edge]:
        """In the order of `GraphSample.edges`."""
        directed = [(source, DIRECTED, target) for source, target in permutations(self.nodes, 2)]
        return directed + [(one, CONFOUNDED, other) for one, other in combinations(self.nodes, 2)]

    def _ranked(self, rows: pd.DataFrame, events: np.ndarray) -> pd.DataFrame:
        probability, mcse = self._sample.estimate(events)
        rows = rows.assign(probability=probability, mcse=mcse)
        return rows.sort_values("probability", ascending=False, kind="stable", ignore_index=True)

    def _holds(self, query: str | tuple[Hashable, ...] | ADMG) -> np.ndarray:
        """Whether each graph fits a query."""
        if isinstance(query, ADMG):
            return self._equals(query)
        edges = as_edges([query], "the query")
        if not edges:
            raise GraphError("name an edge, such as 'A -> B' or 'A <-> B'")
        self._check_known({name for edge in edges for name in edge[::2]})
        present = {DIRECTED: self._sample.directed(), CONFOUNDED: self._sample.confounded()}
        place = self.nodes.index
        return np.all(
            [present[kind][:, place(source), place(target)] for source, kind, target in edges], axis=0
        )

    def _equals(self, graph: ADMG) -> np.ndarray:
        self._check_known(set(graph.nodes))
        if absent := sorted(set(self.nodes).difference(graph.nodes)):
            raise GraphError(f"the graph lacks {listed(absent)}; add them as isolated nodes")
        wanted = MaskGraph.of(graph)
        holds = (self._sample.parents == wanted.parents).all(axis=1)
        holds[holds] = [self._sample.graph(index) == wanted for index in np.flatnonzero(holds).tolist()]
        return holds

    def _check_known(self, names: set[str]) -> None:
        if unknown := [with_near_matches(name, self.nodes) for name in sorted(names.difference(self.nodes))]:
            raise GraphError(f"the posterior has no variable {', '.join(unknown)}")
