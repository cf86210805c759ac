"""The entry point."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from concurrent.futures import Executor

import pandas as pd

from admg2pymc.data.pooling import Design, counted
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError, whole
from admg2pymc.graph.admg import sorted_names
from admg2pymc.knowledge.statements import Knowledge, as_knowledge
from admg2pymc.posterior.evidences import MAX_JOINT_STATES
from admg2pymc.posterior.inference import infer
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.result import GraphPosterior
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed


def graph_posterior(
    data: pd.DataFrame | CountTable | None,
    *,
    nodes: Iterable[Hashable] | None = None,
    counts: Hashable | None = None,
    missing: str = "raise",
    intervened: Hashable | None = None,
    weights: Hashable | None = None,
    knowledge: Knowledge | None = None,
    prior: LatentClass | None = None,
    max_states: int = 4,
    method: str = "auto",
    draws: int = 2000,
    tune: int = 1000,
    chains: int = 4,
    target_mcse: float = 0.025,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> GraphPosterior:
    """How probable each edge, hidden cause and graph is, given the data and what was believed.

    The prior is uniform over acyclic graphs, gives a variable about half a hidden cause however many
    variables there are, and has the beliefs as its marginals. Parameters are integrated out.

    >>> beliefs = Knowledge(beliefs={"A -> B": 0.7})
    >>> round(graph_posterior(None, nodes=["A", "B", "C"], knowledge=beliefs).probability("A -> B"), 3)
    0.7

    Args:
        data: One row per observation, or a table of counts. None gives the prior.
        nodes: The variables: needed without data, and otherwise a choice among its columns.
        counts: The column that says how often each row occurred.
        missing: `"raise"`, or `"drop"` to leave out incomplete rows. `"model"` is refused where there are any.
        intervened: The column that names the variables that an experimenter set in each row, with commas.
        weights: The column of survey weights. They are scaled to add up to Kish's effective n.
        knowledge: Hard constraints, which hold in every graph, and beliefs.
        prior: The prior over parameters; `LatentClass()` by default.
        max_states: Unless the prior fixes it, the number of states of the causes in a c-component is
            equally likely to be anything from 2 to this (256 at most), and is summed over.
        method: `"enumerate"`, `"mcmc"`, or `"auto"` to enumerate where that is cheap.
        draws: Graphs kept from each chain.
        tune: The length of the search for modes before each round of sampling, in draws.
        chains: Independent chains.
        target_mcse: The largest error in an edge's probability that counts as converged. Longer and
            longer rounds are run to reach it.
        max_time: Seconds after which to return what there is, as not converged.
        random_seed: Makes the result repeatable, on any executor, unless `max_time` stops the run.
        progressbar: Whether a long run shows its progress.
        executor: A `concurrent.futures.Executor` for the chains and the evidences.

    Raises:
        ValueError: if the data or the knowledge cannot be used, or there are more than 40 variables.
    """
    options = Options(method, max_states, draws, tune, chains, target_mcse, as_seed(random_seed))
    whole("max_states", max_states, 2, MAX_JOINT_STATES)
    knowledge, prior = as_knowledge(knowledge), LatentClass() if prior is None else prior
    chosen = None if nodes is None else sorted_names(nodes)
    design = Design.of(counts, intervened, weights)
    with watching(max_time, progressbar):
        table, design = (None, design) if data is None else counted(data, chosen, design, missing)
        names = chosen if table is None else table.variables
        if not names:
            raise DataError("without data, name the variables with nodes=")
        sample, converged = infer(names, table, knowledge, prior, options, executor)
    selected = table is not None and chosen is not None
    return GraphPosterior(names, knowledge, prior, converged, sample, table, options, design, selected)
