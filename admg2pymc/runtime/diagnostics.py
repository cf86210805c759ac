"""Checks a run before its mean is believed, and says how far off that mean may be."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.runtime import arviz_compat

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_SIDE_RHAT = 1.05  # for the many side statistics, of which one would pass 1.01 by chance
MIN_ROUND_TRIPS = 20
MAX_DIVERGENT_SHARE = 0.02
TIE_NATS = 3.0  # a smaller gap between two scores decides nothing
_PILOT_ESS = 100
MIN_DRAWS = 8
_BATCHES_PER_CHAIN = 4
_RANKED_DRAWS = 2000  # ranking is slow, and R-hat needs no more than this per chain
_RANKED_SIDE_DRAWS = 500


class Diagnosis(NamedTuple):
    mean: float
    mcse: float
    rhat: float
    ess: float
    problems: tuple[str, ...]


def diagnose(
    series: np.ndarray,
    probability: np.ndarray,
    sum_squared_weights: np.ndarray | None,
    round_trips: int | None,
    target: float,
) -> Diagnosis:
    """Judge `series`, (chains, draws), with the help of the run's other identified quantities.

    Single log-likelihoods vary so much that chains in different modes still overlap. The sum of squared weights
    is nearly constant within a mode and ignores the labels of the states, so its R-hat shows them apart.
    """
    chains, draws = series.shape
    if draws < MIN_DRAWS or not np.isfinite(series).all():
        problem = "too few draws to check" if draws < MIN_DRAWS else "some draws have zero likelihood"
        return Diagnosis(float(series.mean()), math.inf, math.nan, math.nan, (problem,))
    ess = effective_draws(series)
    mcse = standard_error(series, ess)
    rhat = rank_rhat(series, _RANKED_DRAWS)
    problems = []
    if chains < 2:
        problems.append("one chain has no other to be checked against")
    if rhat > MAX_RHAT:
        problems.append(f"R-hat is {rhat:.3f}, above {MAX_RHAT}")
    if ess < MIN_ESS:
        problems.append(f"the effective sample size is {ess:.0f}, below {MIN_ESS}")
    if mcse > max(TIE_NATS, target):
        problems.append(f"the Monte Carlo error of {mcse:.1f} nats is wider than a tie")
    if round_trips is not None and round_trips < MIN_ROUND_TRIPS:
        problems.append(f"the ladder saw {round_trips} round trips, fewer than {MIN_ROUND_TRIPS}")
    if sum_squared_weights is not None and (side := rank_rhat(sum_squared_weights)) > MAX_SIDE_RHAT:
        problems.append(f"the chains sit in different modes (R-hat {side:.2f} on the squared weights)")
    if not problems and (side := worst_rhat(probability)) > MAX_SIDE_RHAT:
        problems.append(f"the chains disagree on a cell's probability (R-hat {side:.2f})")
    return Diagnosis(float(series.mean()), mcse, rhat, ess, tuple(problems))


def has_mixed(*statistics: np.ndarray) -> bool:
    """The looser test of a pilot run, on some of its series."""
    return all(
        effective_draws(each) >= _PILOT_ESS and rank_rhat(each) <= MAX_SIDE_RHAT for each in statistics
    )


def standard_error(series: np.ndarray, ess: float) -> float:
    """The larger of ArviZ's MCSE and the error by batch means."""
    centred = series - series.mean()
    batches = centred[:, series.shape[1] % _BATCHES_PER_CHAIN :].reshape(len(series), _BATCHES_PER_CHAIN, -1)
    return max(math.sqrt(centred.var(ddof=1) / ess), float(batch_error(batches.mean(axis=2))))


def batch_error(means: np.ndarray) -> np.ndarray:
    """From the means of (chains, batches, ...): by their spread, or by that between chains where it is larger."""
    groups = means.reshape(-1, *means.shape[2:]), means.mean(axis=1)
    return np.maximum(
        *(each.std(axis=0, ddof=min(1, len(each) - 1)) / math.sqrt(len(each)) for each in groups)
    )


def indicator_rhat(means: np.ndarray) -> np.ndarray:
    """Split R-hat of events, from their frequencies in (chains, an even number of batches, ...)."""
    halves = means.reshape(2 * len(means), means.shape[1] // 2, *means.shape[2:]).mean(axis=1)
    within, between = (halves * (1 - halves)).mean(axis=0), halves.var(axis=0, ddof=1)
    return np.sqrt(1 + between / np.maximum(within, 1e-12))


def effective_draws(series: np.ndarray) -> float:
    return series.size if _is_constant(series) else arviz_compat.ess((series - series.mean()) / series.std())


def rank_rhat(series: np.ndarray, most_draws: int = _RANKED_SIDE_DRAWS) -> float:
    thinned = series[:, :: math.ceil(series.shape[1] / most_draws)]
    if len(series) < 2:
        return math.nan
    if _is_constant(thinned):
        return 1.0
    # Chains that each stand still, in different places, have no variance to divide by.
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.nan_to_num(arviz_compat.rhat(thinned), nan=np.inf, posinf=np.inf))


def worst_rhat(probability: np.ndarray) -> float:
    """ArviZ's R-hat of the few cells whose chain means lie furthest apart."""
    between = probability.mean(axis=1).std(axis=0) / np.maximum(probability.std(axis=(0, 1)), 1e-300)
    return max((rank_rhat(probability[..., cell]) for cell in np.argsort(between)[-3:]), default=1.0)


def _is_constant(series: np.ndarray) -> bool:
    return bool(np.ptp(series) <= 1e-14 * np.abs(series).max())
