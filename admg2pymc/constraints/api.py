"""The test of one graph."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Unpack

import pandas as pd

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.constraints.examination import Examination
from admg2pymc.constraints.result import Check
from admg2pymc.data.frames import SurveyOptions, described_table
from admg2pymc.data.table import CountTable
from admg2pymc.errors import ConvergenceWarning, InputWarning, SizeError, option, positive
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.runtime.clock import watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed

LEVEL = 0.05


def check(
    graph: ADMG | str,
    data: pd.DataFrame | CountTable,
    *,
    assume: Assume = None,
    level: float = LEVEL,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    **described: Unpack[SurveyOptions],
) -> Check:
    """Test whether any model of a graph could have produced the data, and name the constraints that it breaks.

    No prior and no rival enters, and hidden causes may have any number of states.

    Args:
        graph: An `ADMG` or its text.
        data: One row per observation, or a count table. Columns that the graph does not name are ignored.
        assume: What holds for every unit, such as `"X(Z=1) >= X(Z=0)"`. It is tested along with the graph.
        level: The greatest chance of refuting a true graph.
        max_time: Seconds after which to return the tests made so far, as not converged.
        random_seed: For the starts of EM, which fits components that have several hidden causes.
        progressbar: Whether runs of more than two seconds show their progress, on stderr.
        **described: `counts`, `missing`, `intervened`, `weights`, `clusters` and `strata`; see `SurveyOptions`.

    Warns:
        ConvergenceWarning: if time ran out.
        InputWarning: if all that there was to test had to be left out.

    Raises:
        ValueError: if the input is malformed, or gaps have too many completions.
    """
    graph, level, seed = as_graph(graph), positive("level", level, below=1), as_seed(random_seed)
    assumptions = as_assumptions(assume)
    with watching(max_time, progressbar):
        sample = described_table(data, graph.nodes, described, "check")
        examination = Examination(graph, sample, assumptions, seed)
        examination.run()
    if not examination.in_time:
        message = (
            f"{option('max_time')} ran out: the graph may fail tests that were not made; allow more time"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    elif examination.tested_nothing:
        left_out = examination.findings.left_out[0]
        message = f"nothing could be tested, so the graph was not refuted; left out: {left_out}"
        warnings.warn(message, InputWarning, stacklevel=2)
    findings = examination.findings
    return Check(
        graph=graph,
        assume=assumptions,
        level=level,
        p_value=findings.p_value(),
        misfit=examination.misfit,
        converged=examination.converged,
        left_out=tuple(findings.left_out),
        random_seed=seed,
        _constraints=findings.constraints(),
        _data=sample,
    )


def p_value_of(graph: ADMG, sample: CountTable, assumptions: Sequence[str], seed: int) -> float | None:
    """That of `check`, for a caller that gives its own warnings. None if size or time prevented a verdict."""
    try:
        examination = Examination(graph, sample, assumptions, seed)
        examination.run()
    except SizeError:
        return None
    p_value = examination.findings.p_value()
    return p_value if p_value <= LEVEL or (examination.in_time and not examination.tested_nothing) else None
