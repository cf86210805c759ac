"""The rows that a check with covariates reads, and the role of each of their columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from admg2pymc.data.aggregates import refuse_unused_counts
from admg2pymc.data.design import one_row_each
from admg2pymc.data.frames import named_columns, no_column, tabulate
from admg2pymc.data.table import CountTable, Rows
from admg2pymc.errors import DataError
from admg2pymc.graph.admg import ADMG
from admg2pymc.learning.chances import Chances, chance_columns, known_chances, named_chances
from admg2pymc.learning.covariates import Covariates, covariate_names, encode, with_covariates
from admg2pymc.learning.crossfit import CrossFit, clusters_of
from admg2pymc.learning.gaps import completion_weights, reweighted
from admg2pymc.learning.learners import Learner, check_learner
from admg2pymc.learning.roles import given_covariates, possible_covariates
from admg2pymc.runtime.tasks import check_executor


class Adjusting(NamedTuple):
    """The keywords of `check` that concern covariates."""

    covariates: tuple[str, ...] = ()  # those named, and the columns of chances
    chances: Chances = None
    learner: Learner = None
    executor: Executor | None = None

    @classmethod
    def of(
        cls,
        graph: ADMG,
        covariates: Covariates,
        chances: Chances,
        learner: Learner,
        executor: Executor | None,
    ) -> Adjusting:
        check_learner(learner)
        check_executor(executor)
        named_chances(chances, graph.nodes)
        names = dict.fromkeys([*covariate_names(covariates), *chance_columns(chances)])
        return cls(tuple(names), chances, learner, executor)


class RowSample:
    """One complete row an observation.

    Args:
        graph: The one that holds given the covariates that were named.
        continuous: Its variables that are continuous and have children. Any other has been binned.

    Attributes:
        shown: The table of the rows as they were given, where `table` has the complete ones standing for the rest.
    """

    def __init__(
        self,
        graph: ADMG,
        frame: pd.DataFrame,
        continuous: Collection[str],
        adjusting: Adjusting,
        described: Mapping[str, Any],
        seed: int,
    ) -> None:
        self.graph, self.continuous, self.covariates = graph, frozenset(continuous), adjusting.covariates
        self._adjusting, self._seed, self.learnt_from = adjusting, seed, set[str]()
        names, roles = [*graph.nodes, *self.covariates], list(map(str, named_columns(described)))
        frame = with_covariates(frame, [*self.covariates, *continuous], described.get("missing", "raise"))
        if described.get("counts") is None:
            refuse_unused_counts(
                frame.drop(columns=list(set(roles) - set(names)), errors="ignore"), names, True
            )
        if (counts := described.get("counts")) is not None and counts is not False and str(counts) in frame:
            frame, roles = one_row_each(frame, str(counts)), [name for name in roles if name != str(counts)]
        elif counts is not None and counts is not False:
            raise DataError(no_column([str(counts)], frame.columns, []))
        frame = frame.reset_index(drop=True) if not frame.index.is_unique else frame
        discrete = [name for name in graph.nodes if name not in self.continuous]
        if absent := [name for name in (*discrete, *roles) if name not in frame.columns]:
            raise DataError(no_column(absent, frame.columns, [name for name in absent if name in discrete]))
        coded, described = frame[list(dict.fromkeys([*discrete, *roles]))], {**described, "counts": False}
        self.shown = self.table = tabulate(coded, discrete, **described, keep=())
        if described.get("missing") == "model":
            weights = completion_weights(frame[names], names, seed, adjusting.learner, adjusting.executor)
            if weights.min() == 0:
                coded, described = reweighted(coded, described, weights)
                self.table = tabulate(coded, discrete, **described, keep=())
        self.frame = frame.loc[self.rows.columns.index]
        before = possible_covariates(graph, map(str, adjusting.chances or ()))
        self.chances = known_chances(
            adjusting.chances, given_covariates(graph, before), self.table.levels, self.frame
        )

    @property
    def rows(self) -> Rows:
        assert self.table.rows is not None
        return self.table.rows

    def codes(self, name: str) -> np.ndarray:
        return self.table.column(name)[self.rows.cell].astype(int)

    def table_of(self, names: Collection[str]) -> CountTable:
        """A margin that keeps its rows."""
        cell = self.table.groups(sorted(names))[self.rows.cell]
        margin = self.table.margin(names)
        return CountTable(margin.levels, margin.codes, margin.counts, rows=self.rows._replace(cell=cell))

    def learning_from(self, variables: Sequence[str]) -> CrossFit:
        """From some of the graph's variables and all the covariates."""
        self.learnt_from.update(variables)
        features, rows = encode(self.frame[[*self.covariates, *variables]]).values, self.rows
        learner, executor = self._adjusting.learner, self._adjusting.executor
        return CrossFit(features, self._seed, rows.counts, clusters_of(rows), learner, executor)
