"""The entry point."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Unpack

import pandas as pd

from admg2pymc.compiler.assumptions import Assume, as_assumptions
from admg2pymc.compiler.structure import check_settings
from admg2pymc.data.frames import SurveyOptions, check_keywords
from admg2pymc.data.table import CountTable
from admg2pymc.data.unmeasured import population_table
from admg2pymc.discovery.result import Discovery
from admg2pymc.effects.analysis import Analysis
from admg2pymc.effects.by_rows.analysis import RowAnalysis
from admg2pymc.effects.by_rows.question import RowOptions, Support, Wording, question_by_rows
from admg2pymc.effects.by_rows.study import Study
from admg2pymc.effects.graphs import Source, variables_of
from admg2pymc.effects.posterior import covariates_of_fit, draws_of_fit
from admg2pymc.effects.result import Effect
from admg2pymc.errors import ConvergenceWarning, InputError, InputWarning, PriorError, option, positive, whole
from admg2pymc.fitting.api import fit_graph
from admg2pymc.fitting.result import Fit
from admg2pymc.graph.admg import ADMG, as_graph
from admg2pymc.inference.settings import Sampling
from admg2pymc.learning.chances import Chances
from admg2pymc.learning.covariates import Covariates
from admg2pymc.learning.learners import Learner
from admg2pymc.posterior.result import GraphPosterior
from admg2pymc.priors import LatentClass, Prior, as_prior, is_custom
from admg2pymc.runtime.clock import OutOfTime, overtime, watching
from admg2pymc.runtime.diagnostics import TIE_NATS
from admg2pymc.runtime.seeds import RandomSeed


def effect(
    graph: ADMG | str | Fit | Discovery | GraphPosterior,
    data: pd.DataFrame | CountTable,
    query: str | None = None,
    *,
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
    posterior: bool = True,
    prior: Prior | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    max_time: float | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **described: Unpack[SurveyOptions],
) -> Effect:
    """Bound an interventional or counterfactual quantity, with an interval for sampling error and a posterior.

    Examples:
        Without a hidden cause the effect is one number. With one, the same table only bounds it:

        >>> import pandas as pd
        >>> cells = pd.MultiIndex.from_product([[0, 1]] * 2, names=["X", "Y"]).to_frame(index=False)
        >>> trial = cells.assign(n=[80, 20, 50, 50])
        >>> effect("X -> Y", trial, treatment="X", outcome="Y", counts="n", draws=0).bounds
        (0.3, 0.3)
        >>> effect("X -> Y; X <-> Y", trial, treatment="X", outcome="Y", counts="n", draws=0).bounds
        (-0.35, 0.65)

    Args:
        graph: An `ADMG` or its text; a `Fit` of the same data, whose draws are then the posterior;
            a `Discovery`, for the range across its alternatives; or a
            `GraphPosterior`, for the mixture of its graphs. After either, the interval also spans the fullest
            graph that the knowledge allows.
        data: One row per observation, or a count table. Columns that the graph does not name are ignored.
        query: Sums, differences, ratios and multiples of `P(...)` and `E(...)`, such as
            `"P(Y(X=1) = 1 | X = 1) - P(Y(X=0) = 1 | X = 1)"`.
        treatment: With `outcome` and in place of a query, asks for the average effect of its higher level
            against its lower one.
        outcome: Its mean is compared, or else the probability of its higher level.
        control: The level of the treatment to compare against. Text such as "drug" and "placebo" needs it.
        event: The level of the outcome whose probability is compared. Text such as "alive" and "dead" needs it.
        assume: What holds for every unit, such as `"X(Z=1) >= X(Z=0)"`, or for the population, such as
            `"P(X(Z=1) < X(Z=0)) <= 0.02"`; one text or a list.
        covariates: Columns of any type that precede the whole graph, which holds given them. Variables that are
            drawn as causes become covariates by themselves if they are continuous or leave the strata sparse.
        chances: The known chance that a binary variable was assigned its later level, as in `{"Z": 0.5}`; or the
            name of the column that holds it.
        learner: `"linear"`, `"boosting"` or a scikit-learn `(classifier, regressor)`; by default a blend of the two.
        support: The range of a continuous variable, as in `{"Y": (0, 100)}`; by default the observed one.
        level: Of the interval.
        posterior: False gives the bounds, the interval and the check, with no draws. There are none either with
            clusters, strata or a continuous outcome, nor with covariates unless `prior` has beliefs or mechanisms.
        prior: Of the posterior: `Canonical()` by default, and over a `GraphPosterior` its own.
        draws: Draws per chain, 1,000 by default. 0 gives the bounds and the check, with no interval or posterior.
        tune: Sweeps in each phase of the warm-up; by default as many as the chains need.
        chains: Chains, started apart.
        max_time: Seconds after which to return what there is, as Ctrl-C does: ranges that are valid but not sharp.
        random_seed: The same seed gives the same draws and folds. The ranges of a count table depend on none.
        progressbar: Whether runs of more than two seconds show their progress, on stderr.
        executor: Runs the chains and the folds, in place of this process's own threads.
        **described: `counts`, `missing`, `intervened`, `weights`, `clusters` and `strata`; see `SurveyOptions`.

    Warns:
        InputWarning: if `check` refutes the graph, or a part of the result is left out for its size.
        ConvergenceWarning: if the draws fail a check, or the work was cut short.

    Raises:
        ValueError: if the input is malformed, a condition cannot happen, or a program is past a size limit.
    """
    fitted = graph if isinstance(graph, Fit) else None
    source: Source
    if isinstance(graph, Fit):
        stated = {
            "prior": prior,
            "assume": assume,
            "covariates": covariates,
            "draws": draws or None,
            "tune": tune,
        }
        covariates = covariates_of_fit(graph, data, described, **stated) or None
        source, prior, assume = graph.graph, graph.prior, graph.assume
    else:
        source = graph if isinstance(graph, Discovery | GraphPosterior) else as_graph(graph, "effect")
        prior = source.prior if prior is None and isinstance(source, GraphPosterior) else as_prior(prior)
        if is_custom(prior):
            raise PriorError(
                "effect cannot read a prior's exogenous or mechanism functions; pass it a fit that has them"
            )
    if isinstance(source, ADMG):
        check_settings(prior, source)
        if isinstance(prior, LatentClass) and source.measured != source.nodes:
            raise PriorError(f"selection and latent levels give no posterior, so leave out {option('prior')}")
    level, assumptions = positive("level", level, 1), as_assumptions(assume, prior)
    bounds_alone = draws is not None and whole("draws", draws, 0) == 0
    # The mean log-likelihood is of no interest here, so its error may be as large as the checks allow.
    sampling = Sampling(
        "compiled", draws or None, tune, chains, None, TIE_NATS, random_seed, progressbar, executor
    )

    check_keywords(described, "effect")
    wording = Wording(query, treatment, outcome, control, event)
    options = RowOptions(covariates, chances, learner, support, executor)

    analysis: Analysis | RowAnalysis
    with watching(max_time, progressbar):
        if question := question_by_rows(source, data, wording, assumptions, options, described):
            with overtime():
                study = Study(question, sampling.seed)
            table, text, analysis = study.table, question.text, RowAnalysis(study, level, not bounds_alone)
        else:
            drawn = source if isinstance(source, ADMG) else ADMG(nodes=variables_of(source))
            table = population_table(data, drawn, described, "effect")
            text = wording.text(table.levels)
            analysis = Analysis(source, table, text, assumptions, prior, None if bounds_alone else level)
        stopped, of_fit = None, None
        posterior = posterior and table.survey is None
        try:
            analysis.run(sampling, posterior and fitted is None)
            # Rows have no posterior by default, but a prior that says more than the default asks for one.
            is_stated = prior.beliefs or (isinstance(prior, LatentClass) and prior.mechanisms)
            if posterior and not bounds_alone and question and fitted is None and is_stated:
                try:
                    fitted = fit_graph(source, data, prior, assume, covariates, described, sampling)
                except InputError as error:
                    analysis.cautions.append(f"there is no posterior, since {error}")
            if posterior and not bounds_alone and fitted is not None:
                of_fit = draws_of_fit(fitted, text)
                analysis.problems += of_fit.problems
        except OutOfTime:
            stopped = option("max_time")
        except KeyboardInterrupt:
            stopped = "Ctrl-C"
    for message in analysis.cautions:
        warnings.warn(message, InputWarning, stacklevel=2)
    if stopped:
        message = f"{stopped} stopped the work; the ranges are valid, but may be wider than the data allow"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    elif analysis.problems:
        message = f"the posterior did not converge: {'; '.join(analysis.problems)}"
        remedy = f"The bounds and the interval do not rest on it. To mend it, raise {option('draws')}"
        warnings.warn(f"{message}. {remedy} or allow more time.", ConvergenceWarning, stacklevel=2)
    graphs = analysis.by_graph()
    return Effect(
        query=text,
        assume=assumptions,
        level=level,
        prior=prior,
        converged=not (stopped or analysis.problems),
        complete=not stopped,
        refuted=analysis.refuted,
        random_seed=sampling.seed,
        _graphs=(graphs[0]._replace(median=of_fit.medians[0]),) if of_fit else graphs,
        _draws=of_fit.draws if of_fit else analysis.draws,
        _data=replace(table, rows=None),
        _adjustment=analysis.adjustment,
    )
