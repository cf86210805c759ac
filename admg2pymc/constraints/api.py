"""The test of one graph."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Unpack

import pandas as pd

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.constraints.by_rows.sample import Adjusting
from admg2pymc.constraints.result import Check
from admg2pymc.constraints.routes import Examined, examine, examine_table
from admg2pymc.data.frames import SurveyOptions, check_keywords
from admg2pymc.data.table import CountTable
from admg2pymc.errors import ConvergenceWarning, InputError, InputWarning, SizeError, option, positive
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.learning.binning import warn_of_bins
from admg2pymc.learning.chances import Chances
from admg2pymc.learning.covariates import Covariates
from admg2pymc.learning.learners import Learner
from admg2pymc.runtime.clock import OutOfTime, watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed

LEVEL = 0.05


def check(
    graph: ADMG | str,
    data: pd.DataFrame | CountTable,
    *,
    assume: Assume = None,
    covariates: Covariates = None,
    chances: Chances = None,
    learner: Learner = None,
    level: float = LEVEL,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **described: Unpack[SurveyOptions],
) -> Check:
    """Test whether any model of a graph could have produced the data, and name the constraints that it breaks.

    No prior and no rival enters, and hidden causes may have any number of states.

    Examples:
        A graph claims what its missing edges imply, and the worst claim comes first:

        >>> import pandas as pd
        >>> cells = pd.MultiIndex.from_product([[0, 1]] * 2, names=["X", "Y"]).to_frame(index=False)
        >>> trial = cells.assign(n=[80, 20, 50, 50])
        >>> result = check("X; Y", trial, counts="n")
        >>> result.refuted, result.constraints()["statement"][0]
        (True, 'X is independent of Y')

    Args:
        graph: An `ADMG` or its text.
        data: One row per observation, or a count table. Columns that the graph does not name are ignored.
        assume: What holds for every unit, such as `"X(Z=1) >= X(Z=0)"`. One on the population is a comparison,
            such as `"P(X(Z=1) < X(Z=0)) <= 0.02"`. It is tested along with the graph.
        covariates: Columns of any type that precede the whole graph, which is to hold given them. Covariates that are
            drawn in the graph are adjusted for without this, where they are continuous or leave the strata sparse.
        chances: The known chance that a binary variable was assigned its later level: a number, or a column's name.
        learner: "linear", "boosting" or a scikit-learn `(classifier, regressor)`; by default a blend of the first two.
        level: The greatest chance of refuting a true graph.
        max_time: Seconds after which to return the tests made so far, as not converged.
        random_seed: For the folds, and the starts of EM, which fits components that have several hidden causes.
        progressbar: Whether runs of more than two seconds show their progress, on stderr.
        executor: Fits the learners of the folds in parallel.
        **described: `counts`, `missing`, `intervened`, `weights`, `clusters` and `strata`; see `SurveyOptions`.

    Warns:
        ConvergenceWarning: if time ran out.
        InputWarning: if a continuous variable was binned, or all that there was to test had to be left out.

    Raises:
        ValueError: if the input is malformed, or gaps have too many completions.
    """
    graph, level, seed = as_graph(graph, "check"), positive("level", level, below=1), as_seed(random_seed)
    assumptions = as_assumptions(assume)
    check_keywords(described, "check")
    adjusting = Adjusting.of(graph, covariates, chances, learner, executor)
    with watching(max_time, progressbar):
        found = examine(graph, data, assumptions, seed, adjusting, described)
    warn_of_bins(found.bins, stacklevel=3)
    if not found.in_time:
        message = (
            f"{option('max_time')} ran out: the graph may fail tests that were not made; allow more time"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    elif found.tested_nothing:
        left_out = found.findings.left_out[0]
        message = f"nothing could be tested, so the graph was not refuted; left out: {left_out}"
        warnings.warn(message, InputWarning, stacklevel=2)
    return Check(
        graph=graph,
        assume=assumptions,
        level=level,
        p_value=found.findings.p_value(),
        misfit=found.misfit,
        converged=found.converged,
        left_out=tuple(found.findings.left_out),
        random_seed=seed,
        covariates=found.covariates,
        _constraints=found.findings.constraints(),
        _data=replace(found.table, rows=None),
    )


def p_value_of(graph: ADMG, sample: CountTable, assumptions: Sequence[str], seed: int) -> float | None:
    """That of `check`, for a caller that gives its own warnings. None if size or time prevented a verdict."""
    return _quietly(lambda: examine_table(graph, sample, assumptions, seed))


def p_value_by_rows(
    graph: ADMG,
    rows: pd.DataFrame,
    assumptions: Sequence[str],
    seed: int,
    *,
    covariates: Covariates = None,
    chances: Chances = None,
    learner: Learner = None,
    executor: Executor | None = None,
    **described: Unpack[SurveyOptions],
) -> float | None:
    """The same, with covariates or continuous variables. None too if `check` would refuse the data."""
    adjusting = Adjusting.of(graph, covariates, chances, learner, executor)
    try:
        return _quietly(lambda: examine(graph, rows, assumptions, seed, adjusting, described))
    except InputError:
        return None


def _quietly(examined: Callable[[], Examined]) -> float | None:
    try:
        found = examined()
    except (SizeError, OutOfTime):
        return None
    p_value = found.findings.p_value()
    return p_value if p_value <= LEVEL or (found.in_time and not found.tested_nothing) else None
