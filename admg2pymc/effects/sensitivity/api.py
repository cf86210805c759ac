"""The entry point."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterable
from concurrent.futures import Executor
from numbers import Real
from typing import Unpack

import pandas as pd

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.compiler.language import Arithmetic, Query
from admg2pymc.data.frames import SurveyOptions, check_keywords
from admg2pymc.data.table import CountTable
from admg2pymc.effects.by_rows.question import RowOptions, Support, Wording
from admg2pymc.effects.sensitivity.claims import CAUSE, GraphClaim, claim_named, claims_of
from admg2pymc.effects.sensitivity.inquiry import Inquiry
from admg2pymc.effects.sensitivity.result import Sensitivity
from admg2pymc.effects.sensitivity.routes import route_for
from admg2pymc.errors import ConvergenceWarning, InputError, InputWarning, option, positive
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.learning.chances import Chances
from admg2pymc.learning.covariates import Covariates
from admg2pymc.learning.learners import Learner
from admg2pymc.runtime.clock import OutOfTime, overtime, watching
from admg2pymc.runtime.seeds import RandomSeed, as_seed

MAX_AMOUNTS = 1000


def sensitivity(
    graph: ADMG | str,
    data: pd.DataFrame | CountTable,
    query: str | None = None,
    *,
    relax: str | None = None,
    null: float | None = None,
    amounts: Iterable[float] | None = None,
    treatment: Hashable | None = None,
    outcome: Hashable | None = None,
    control: Hashable | None = None,
    event: Hashable | None = None,
    assume: Assume = None,
    covariates: Covariates = None,
    chances: Chances = None,
    learner: Learner = None,
    support: Support = None,
    level: float = 0.95,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **described: Unpack[SurveyOptions],
) -> Sensitivity:
    """Say how far a claim of the graph must fail to overturn a result, and how far the data show that it does.

    The keywords from `treatment` on are those of `effect`.

    Args:
        graph: An `ADMG` or its text.
        data: One row per observation, or a count table.
        query: The quantity, as in `effect`.
        relax: One claim. The amount of an assumption on units, such as `"X(Z=1) >= X(Z=0)"`, is the share that break
            it. That of a missing arrow, `"Z -> Y"`, is the share whose Y responds to Z at any setting of its other
            parents. That of a missing hidden cause, `"X <-> Y"` where X is a binary parent of Y, is Tan's odds ratio.
            By default, `summary()` has a row for each claim that the answer rests on.
        null: The value that would overturn the result: 0, or 1 for a query that is a ratio.
        amounts: The rows of `curve()`. By default they run from none to no limit, through the amounts that were found.

    Examples:
        >>> trial = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [300, 100, 150, 250]})
        >>> found = sensitivity("X -> Y", trial, treatment="X", outcome="Y", relax="X <-> Y", counts="n")
        >>> round(found.breakdown, 1), round(found.robust_to, 1)
        (2.5, 2.1)

    Warns:
        InputWarning: if `check` refutes the graph even without the claim.
        ConvergenceWarning: if the work was cut short.

    Raises:
        ValueError: if the input is malformed, or `relax` is no claim of the graph or has no amount.
    """
    graph, assumptions = as_graph(graph, "sensitivity"), as_assumptions(assume)
    level, seed = positive("level", level, 1), as_seed(random_seed)
    check_keywords(described, "sensitivity")
    if null is not None and (isinstance(null, bool) or not isinstance(null, Real) or not math.isfinite(null)):
        raise InputError(f"{option('null')} must be a finite number, not {null!r}")
    if relax is None and amounts is not None:
        raise InputError(f"{option('amounts')} are of one claim; name it with {option('relax')}")
    wording = Wording(query, treatment, outcome, control, event)
    options = RowOptions(covariates, chances, learner, support, executor)
    with watching(max_time, progressbar):
        with overtime():
            route = route_for(graph, data, wording, assumptions, options, described, level, seed)
            claim = None if relax is None else claim_named(relax, route.graph, assumptions, route.levels)
            if claim is not None and claim.text not in assumptions and not claim.ends:
                assumptions = (*claim.assume, claim.text)
                route = route_for(graph, data, wording, assumptions, options, described, level, seed)
        null = _usual_null(route.query) if null is None else float(null)
        inquiry, stopped = Inquiry(route, null), None
        try:
            if claim is None:
                inquiry.run_all(list(claims_of(route.graph, assumptions, route.levels)))
            else:
                inquiry.run_one(claim, None if amounts is None else _checked_amounts(amounts, claim))
        except OutOfTime:
            stopped = option("max_time")
        except KeyboardInterrupt:
            stopped = "Ctrl-C"
    for message in (*route.cautions, *inquiry.cautions):
        warnings.warn(message, InputWarning, stacklevel=2)
    if stopped:
        message = f"{stopped} stopped the work; the ranges are valid, but may be wider than the data allow"
        warnings.warn(
            message + ", and claims may be missing" * (claim is None), ConvergenceWarning, stacklevel=2
        )
    return Sensitivity(
        graph=graph,
        query=route.text,
        relax=claim and claim.text,
        assume=assumptions,
        covariates=route.covariates,
        null=null,
        level=level,
        bounds=inquiry.bounds,
        interval=inquiry.interval,
        refuted=inquiry.refuted,
        complete=not stopped,
        converged=not stopped,
        random_seed=seed,
        _findings=inquiry.findings,
        _curve=inquiry.curve,
        _notes=(*inquiry.notes, *route.notes),
        _data=route.table,
    )


def _usual_null(query: Query) -> float:
    return float(isinstance(query, Arithmetic) and query.sign == "/" and not isinstance(query.right, float))


def _checked_amounts(amounts: Iterable[float], claim: GraphClaim) -> list[float]:
    low, high = (1, math.inf) if claim.kind == CAUSE else (0, 1)
    given = list(amounts) if isinstance(amounts, Iterable) and not isinstance(amounts, str) else [amounts]
    if wrong := [each for each in given if not (isinstance(each, Real) and low <= float(each) <= high)]:
        kind = "odds ratios, from 1 up" if claim.kind == CAUSE else "shares of the units, from 0 to 1"
        raise InputError(f"the {option('amounts')} of {claim.text} are {kind}, and {wrong[0]!r} is none")
    if not 0 < len(given) <= MAX_AMOUNTS:
        raise InputError(
            f"{option('amounts')} must hold from 1 to {MAX_AMOUNTS:,} numbers, not {len(given):,}"
        )
    return list(map(float, given))
