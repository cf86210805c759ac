"""Parallel tempering with even-odd swaps, over any of the sweeps. Rung 0 is the target."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.random import Generator

from admg2pymc.inference.mcmc import latent_class, one_cause, several_causes
from admg2pymc.inference.mcmc.one_cause_layout import OneCause
from admg2pymc.inference.mcmc.target import Rung, log_target
from admg2pymc.runtime.jit import entry_point, inlined
from admg2pymc.runtime.linking import InnerCompiler
from admg2pymc.runtime.variates import copy

SweepLayout = OneCause | several_causes.SeveralCauses | latent_class.LatentClasses
_SWEEPS = {
    OneCause: one_cause.sweep,
    several_causes.SeveralCauses: several_causes.sweep,
    latent_class.LatentClasses: latent_class.sweep,
}
_UNSEEN, _FROM_HOT, _FROM_COLD = 0, 1, 2


class Replicas(NamedTuple):
    """One chain's states, a replica for each rung."""

    tables: np.ndarray  # (replicas, entries) values, or log probabilities
    log_weights: np.ndarray  # (replicas, states)
    loglik: np.ndarray  # (replicas,)
    holes: np.ndarray  # (replicas,)
    heading: np.ndarray  # (replicas,) the end of the ladder at which each was last
    at_rung: np.ndarray  # (rungs,) the replica on each
    swap_chance: np.ndarray  # (rungs - 1,) summed over scans
    scans: np.ndarray  # (1,)
    round_trips: np.ndarray  # (1,)

    @staticmethod
    def of(tables: np.ndarray, log_weights: np.ndarray) -> Replicas:
        size = len(tables)
        holes, heading = np.zeros((2, size), np.int64)
        scans, round_trips = np.zeros((2, 1), np.int64)
        at_rung, swap_chance = np.arange(size), np.zeros(size - 1)
        return Replicas(
            tables, log_weights, np.zeros(size), holes, heading, at_rung, swap_chance, scans, round_trips
        )


class Trace(NamedTuple):
    """What is recorded, with the draws first on every axis."""

    loglik: np.ndarray  # (draws, recorded rungs)
    holes: np.ndarray  # (draws, recorded rungs)
    probability: np.ndarray  # (draws, traced cells)
    sum_squared_weights: np.ndarray  # (draws,)
    round_trips: np.ndarray  # (draws,) so far


def _sweep(
    model: SweepLayout, work: Any, tables: Any, log_weights: Any, rung: Rung, rng: Generator
) -> tuple[float, int]:
    return _SWEEPS[type(model)](model, work, tables, log_weights, rung, rng)


# Choosing by type keeps `scan` cacheable, which passing it a function would not.
@overload(
    _sweep,
    jit_options={  # type: ignore[typeddict-unknown-key]
        "_nrt": False,
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "pipeline_class": InnerCompiler,
    },
)
def _sweep_for(
    model: Any, work: Any, tables: Any, log_weights: Any, rung: Any, rng: Any
) -> Callable[..., Any]:
    chosen = _SWEEPS[model.instance_class]

    def call(model: Any, work: Any, tables: Any, log_weights: Any, rung: Any, rng: Any) -> Any:
        return chosen(model, work, tables, log_weights, rung, rng)

    return call


@entry_point
def scan(
    model: SweepLayout,
    work: Any,
    replicas: Replicas,
    schedule: np.ndarray,
    thin: int,
    traced: np.ndarray,
    trace: Trace,
    kept_tables: np.ndarray,
    kept_log_weights: np.ndarray,
    rng: Generator,
) -> None:
    """Fill `trace`, with `thin` scans of the ladder for each draw, and keep evenly spaced states of the target.

    `schedule` is (1 or draws, rungs, 2): each rung's beta and hole penalty, fixed or changing by draw.
    """
    draws = len(trace.loglik)
    for draw in range(draws):
        ladder = schedule[draw % len(schedule)]
        for _ in range(thin):
            _swap(replicas, ladder, rng)
            _sweep_all(model, work, replicas, ladder, rng)
        _record(replicas, work.probability, traced, trace, draw)
        if (draw + 1) * len(kept_tables) % draws < len(kept_tables):
            slot = (draw + 1) * len(kept_tables) // draws - 1
            copy(replicas.tables[replicas.at_rung[0]], kept_tables[slot])
            copy(replicas.log_weights[replicas.at_rung[0]], kept_log_weights[slot])


@inlined
def _rung(ladder: np.ndarray, index: int) -> Rung:
    return Rung(ladder[index, 0], ladder[index, 1])


@inlined
def _sweep_all(model: SweepLayout, work: Any, replicas: Replicas, ladder: np.ndarray, rng: Generator) -> None:
    # The target goes last, so that its cell probabilities stay in the scratch space.
    for index in range(len(ladder) - 1, -1, -1):
        replica = replicas.at_rung[index]
        replicas.loglik[replica], replicas.holes[replica] = _sweep(
            model, work, replicas.tables[replica], replicas.log_weights[replica], _rung(ladder, index), rng
        )


@inlined
def _swap(replicas: Replicas, ladder: np.ndarray, rng: Generator) -> None:
    """Neighbours i and j swap at the ratio p_i(x_j) p_j(x_i) / (p_i(x_i) p_j(x_j)) (Geyer 1991)."""
    replicas.scans[0] += 1
    if len(ladder) == 1 or replicas.scans[0] == 1:  # before the first sweep, no likelihood is known
        return
    for index in range(len(ladder) - 1):
        cold, hot = replicas.at_rung[index], replicas.at_rung[index + 1]
        log_ratio = 0.0
        for rung, arriving, leaving in (
            (_rung(ladder, index), hot, cold),
            (_rung(ladder, index + 1), cold, hot),
        ):
            log_ratio += log_target(rung, replicas.loglik[arriving], replicas.holes[arriving])
            log_ratio -= log_target(rung, replicas.loglik[leaving], replicas.holes[leaving])
        if index % 2 == replicas.scans[0] % 2:
            chance = math.exp(min(log_ratio, 0.0))
            replicas.swap_chance[index] += 2 * chance  # each pair is tried on every other scan
            if rng.random() < chance:
                replicas.at_rung[index], replicas.at_rung[index + 1] = hot, cold
    coldest, hottest = replicas.at_rung[0], replicas.at_rung[-1]
    if replicas.heading[coldest] == _FROM_HOT:
        replicas.heading[coldest] = _FROM_COLD
    replicas.round_trips[0] += replicas.heading[hottest] == _FROM_COLD
    replicas.heading[hottest] = _FROM_HOT


@inlined
def _record(replicas: Replicas, probability: np.ndarray, traced: np.ndarray, trace: Trace, draw: int) -> None:
    for index in range(trace.loglik.shape[1]):
        trace.loglik[draw, index] = replicas.loglik[replicas.at_rung[index]]
        trace.holes[draw, index] = replicas.holes[replicas.at_rung[index]]
    for place in range(len(traced)):
        trace.probability[draw, place] = probability[traced[place]]
    total = 0.0
    for log_weight in replicas.log_weights[replicas.at_rung[0]]:
        total += math.exp(2 * log_weight)
    trace.sum_squared_weights[draw] = total
    trace.round_trips[draw] = replicas.round_trips[0]
