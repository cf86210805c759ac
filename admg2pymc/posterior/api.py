"""The entry point."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from concurrent.futures import Executor
from typing import Unpack

import pandas as pd

from admg2pymc.data.frames import DataOptions
from admg2pymc.data.pooling import counted
from admg2pymc.data.table import CountTable
from admg2pymc.errors import DataError
from admg2pymc.graph.admg import sorted_names
from admg2pymc.knowledge.statements import Knowledge, as_knowledge
from admg2pymc.posterior.inference import infer
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.result import GraphPosterior, design_of
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed


def graph_posterior(
    data: pd.DataFrame | CountTable | None,
    *,
    nodes: Iterable[Hashable] | None = None,
    knowledge: Knowledge | None = None,
    prior: LatentClass | None = None,
    method: str = "auto",
    draws: int = 2000,
    tune: int = 1000,
    chains: int = 4,
    target_mcse: float = 0.025,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **described: Unpack[DataOptions],
) -> GraphPosterior:
    """How probable each edge, hidden cause and graph is, given the data and what was believed.

    The prior is uniform over acyclic graphs, gives a variable about half a hidden cause however many
    variables there are, and has the beliefs as its marginals. Parameters are integrated out.

    Examples:
        Observation cannot tell whether X causes Y or a hidden variable causes both, so both stay open. Once Z is known
        to be randomized, its effect on Y, which passes through X, decides:

        >>> cells = {"Z": [0, 0, 0, 0, 1, 1, 1, 1], "X": [0, 0, 1, 1] * 2, "Y": [0, 1] * 4}
        >>> table = pd.DataFrame(cells).assign(n=[320, 80, 20, 80, 80, 20, 80, 320])
        >>> pair = graph_posterior(table, nodes=["X", "Y"], counts="n", random_seed=1)
        >>> 0.2 < pair.probability("X -> Y") < 0.8
        True
        >>> trial = graph_posterior(table, counts="n", knowledge=Knowledge(randomized="Z"), random_seed=1)
        >>> trial.probability("X -> Y") > 0.9, trial.converged
        (True, True)

    Args:
        data: One row per observation, or a table of counts. None gives the prior.
        nodes: The variables: needed without data, and otherwise a choice among its columns.
        knowledge: Hard constraints, which hold in every graph, and beliefs.
        prior: The prior over parameters; `LatentClass()` by default. Unless it fixes them, the causes of a
            c-component are equally likely to have any number of states from 2 to its `max_states`, here 4 by default.
        method: `"enumerate"`, `"mcmc"`, or `"auto"` to enumerate where that is cheap.
        draws: Graphs kept from each chain.
        tune: The length of the search for modes before each round of sampling, in draws.
        chains: They are split between two replicates, which share no search, evidence or proposal.
        target_mcse: The largest error in an edge's probability that counts as converged. Longer and
            longer rounds are run to reach it.
        max_time: Seconds after which to return what there is, as not converged. Ctrl-C does the same.
        random_seed: Makes the result repeatable, on any executor, unless `max_time` stops the run.
        progressbar: Whether a long run shows its progress.
        executor: A `concurrent.futures.Executor` for the chains and the evidences.
        **described: `counts`, `missing`, `intervened` and `weights`; see `DataOptions`. `missing="model"` is
            refused where rows are incomplete.

    Raises:
        ValueError: if the data or the knowledge cannot be used, or there are more than 40 variables.
    """
    options = Options(method, draws, tune, chains, target_mcse, as_seed(random_seed))
    knowledge, prior = as_knowledge(knowledge), LatentClass() if prior is None else prior
    chosen = None if nodes is None else sorted_names(nodes)
    design, missing = design_of(described, "graph_posterior")
    with watching(max_time, progressbar):
        table, design = (None, design) if data is None else counted(data, chosen, design, missing)
        names = chosen if table is None else table.variables
        if not names:
            raise DataError("without data, name the variables with nodes=")
        sample, converged = infer(names, table, knowledge, prior, options, executor)
    selected = table is not None and chosen is not None
    return GraphPosterior(names, knowledge, prior, converged, sample, table, options, design, selected)
