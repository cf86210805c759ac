"""Draws of the weights and tables from the posterior itself, at beta = 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.plan import NO_FACTOR, Plan
from admg2pymc.errors import SizeError, listed, option
from admg2pymc.inference.mcmc.run import Quantity, Run, run_groups
from admg2pymc.inference.mcmc.start import unflatten_tables
from admg2pymc.inference.mcmc.warm_up import warm_up
from admg2pymc.inference.settings import BUDGET_SECONDS, Sampling
from admg2pymc.runtime.clock import overtime, seconds_left
from admg2pymc.runtime.diagnostics import TIE_NATS, Diagnosis, diagnose, effective_draws
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import finish

DRAWS = 1000
MAX_STORED_VALUES = 2 * 10**8
_POSTERIOR = Quantity("posterior", lambda _: 1.0, warm_up, False, lambda trace, _: trace.loglik[..., 0])
_CHEAP_SECONDS = (
    0.05  # thinning that costs no more is always done, for the directions that no statistic shows
)


class Parameters(NamedTuple):
    """Every array starts with (chains, draws). Plans are independent, so their draws pair by index."""

    plan: Plan
    tables: list[np.ndarray]  # then `plan.table_shape(table)`: values, or probabilities
    weights: list[np.ndarray]  # then the states of each latent
    loglik: np.ndarray
    diagnosis: Diagnosis  # of these very draws
    temperatures: int  # 0 for exact draws


def draw_parameters(plans: Sequence[Plan], sampling: Sampling) -> list[Parameters]:
    """Run until the checks pass, and then keep `sampling.draws` draws, thinned to be nearly independent."""
    draws = sampling.draws or DRAWS
    for plan in plans:
        if (values := sampling.chains * draws * (plan.table_entries + sum(plan.sizes))) > MAX_STORED_VALUES:
            raise SizeError(
                f"the draws of {listed(plan.members)} would hold {values:,} values, past the limit of "
                f"{MAX_STORED_VALUES:,}; lower {option('draws')}"
            )
    settling = replace(sampling, draws=None, target_mcse=sampling.target_mcse or TIE_NATS)
    (runs,) = run_groups([[plan for plan in plans if not plan.has_closed_form]], _POSTERIOR, settling)
    sampled = {run.plan: _sampled(run, draws, 1 / len(runs), settling) for run in runs}
    return [sampled.get(plan) or _exact(plan, draws, sampling) for plan in plans]


def _sampled(run: Run, draws: int, share: float, sampling: Sampling) -> Parameters:
    plan, chains = run.plan, run.chains
    seconds = draws * chains.scan_seconds
    effective = min(np.nan_to_num(run.diagnosis.ess), effective_draws(run.trace.sum_squared_weights))
    wanted = max(
        run.sampling_seconds / chains.scan_seconds * len(chains) / max(effective, 1) / 2,
        _CHEAP_SECONDS / seconds,
    )
    thin = math.ceil(max(1, min(wanted, share * min(BUDGET_SECONDS / 4, seconds_left() / 2) / seconds)))
    with overtime():
        trace, kept = finish(chains.draw_parameters(draws, thin), sampling.executor)
    trips = (
        int((trace.round_trips[:, -1] - trace.round_trips[:, 0]).sum()) if len(chains.ladder) > 1 else None
    )
    diagnosis = diagnose(trace.loglik[..., 0], trace.probability, trace.sum_squared_weights, trips, math.inf)
    diagnosis = diagnosis._replace(problems=tuple(dict.fromkeys(diagnosis.problems + run.diagnosis.problems)))
    tables = unflatten_tables(plan, kept.tables if plan.deterministic else np.exp(kept.tables))
    weights = np.split(np.exp(kept.log_weights), np.cumsum(plan.sizes, dtype=int), axis=-1)[:-1]
    return Parameters(plan, tables, weights, trace.loglik[..., 0], diagnosis, len(chains.ladder))


def _exact(plan: Plan, draws: int, sampling: Sampling) -> Parameters:
    rng, tables, loglik = (
        stream(sampling.seed, "posterior", plan.members),
        [],
        np.zeros((sampling.chains, draws)),
    )
    for table, rows, values in zip(plan.tables, *plan.locate(plan.data), strict=True):
        counts, read = np.zeros(plan.table_shape(table)), values != NO_FACTOR
        np.add.at(counts, (rows[read], values[read]), plan.data.counts[read])
        gammas = rng.standard_gamma(counts + table.concentration, (*loglik.shape, *counts.shape)) + 1e-300
        tables.append(gammas / gammas.sum(axis=-1, keepdims=True))
        loglik += np.log(tables[-1][..., counts > 0]) @ counts[counts > 0]
    return Parameters(
        plan, tables, [], loglik, Diagnosis(float(loglik.mean()), 0.0, math.nan, math.nan, ()), 0
    )
