"""Runs `pm.sample` with PyMC's own steppers, and checks the result."""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.backends.base import MultiTrace

from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import InputError, listed, option
from admg2pymc.inference.mcmc.run import stopped_run
from admg2pymc.inference.pymc.names import LOGLIK, PROBABILITY, name_of
from admg2pymc.inference.pymc.valid_start import Values, uncompiled_if_pressed, valid_starts
from admg2pymc.inference.settings import Sampling
from admg2pymc.runtime.arviz_compat import dataset
from admg2pymc.runtime.clock import OutOfTime, announce, seconds_left, tick
from admg2pymc.runtime.diagnostics import MAX_DIVERGENT_SHARE, Diagnosis, diagnose
from admg2pymc.runtime.seeds import stream

MAX_DRAWS = 10_000  # per chain, when sampling toward a target
_FIRST_DRAWS = 1000
_TUNE = 500
_FEWEST_STEPS = 4  # of a chain, however late it starts
_SMALLEST_CONCENTRATION = 0.02


class Stepped(NamedTuple):
    idata: Any
    diagnosis: Diagnosis  # of the log-likelihood


def settle(plan: Plan, model: pm.Model, sampling: Sampling) -> Stepped:
    """Run again for longer, until the target is met, or the draws or the time are spent."""
    if (sampling.temperatures or 1) > 1:
        raise InputError(
            f"PyMC's steppers have no tempering ladder, so {option('temperatures')} must be 1 or unset"
        )
    if not model.free_RVs:
        raise InputError(f"the model of {listed(plan.members)} has no random variable left to sample")
    announce("PyMC compiles each model before it samples, for up to 30 seconds without a progress bar")
    rng = stream(sampling.seed, "pymc", plan.members)
    with uncompiled_if_pressed():
        starts = list(islice(valid_starts(model, plan, rng), 1, 1 + sampling.chains))
    draws, tune = sampling.draws or _FIRST_DRAWS, _TUNE if sampling.tune is None else sampling.tune
    beyond, runs = _beyond_steppers(plan, model), list[Stepped]()
    while not runs or seconds_left() > 0:
        with uncompiled_if_pressed():
            idata, is_whole = _sample(model, starts, draws, tune, rng, f"PyMC: {', '.join(plan.members)}")
        runs.append(Stepped(idata, found := _judge(plan, idata, sampling.target, beyond)))
        if not is_whole:
            break
        if (
            (not found.problems and found.mcse <= sampling.target)
            or sampling.draws
            or draws == MAX_DRAWS
            or beyond
        ):
            return runs[-1]
        growth = max(4 if found.problems else 2, 1.3 * (found.mcse / sampling.target) ** 2)
        draws = math.ceil(min(MAX_DRAWS, draws * growth))
    idata, found = max(runs, key=lambda run: dataset(run.idata, "posterior").sizes["draw"])
    return Stepped(idata, found._replace(problems=(stopped_run(), *found.problems)))


def drawn_values(model: pm.Model, idata: Any, *names: str) -> np.ndarray:
    """The draws of the first of these variables that the model has. One that `pm.do` has fixed is repeated."""
    posterior = dataset(idata, "posterior")
    if (name := next((name for name in names if name in model.named_vars), None)) is None:
        raise InputError(f"an edited model must keep the variable {names[-1]!r}")
    if name in posterior:
        return posterior[name].to_numpy()
    value = model[name].eval(mode="FAST_COMPILE")
    return np.broadcast_to(value, (*posterior[LOGLIK].shape, *value.shape))


def _beyond_steppers(plan: Plan, model: pm.Model) -> list[str]:
    """Faults that no diagnostic would show and no longer run would mend."""
    problems = []
    if plan.few_states:
        problems.append("with fewer states than the default, PyMC's steppers cannot reach all tables")
    dirichlets = [each.owner for each in model.free_RVs if isinstance(each.owner.op, pm.Dirichlet)]
    drawn = (
        pm.draw(node.op.dist_params(node)[0], 9, random_seed=0, mode="FAST_COMPILE") for node in dirichlets
    )
    if any(np.median(concentration, axis=0).min() < _SMALLEST_CONCENTRATION for concentration in drawn):
        problems.append(f"weights underflow under NUTS at a concentration below {_SMALLEST_CONCENTRATION}")
    return problems


def _judge(plan: Plan, idata: Any, target: float, beyond: list[str]) -> Diagnosis:
    posterior = dataset(idata, "posterior")
    names = [name for latent in plan.latents if (name := name_of("theta", *latent.members)) in posterior]
    squares = (
        np.sum([(posterior[name].to_numpy() ** 2).sum(axis=-1) for name in names], axis=0) if names else None
    )
    found = diagnose(posterior[LOGLIK].to_numpy(), posterior[PROBABILITY].to_numpy(), squares, None, target)
    problems = [*found.problems, *beyond]
    # Discrete steppers alone leave no statistics.
    stats: Any = dataset(idata, "sample_stats") if "sample_stats" in idata else {}
    if "diverging" in stats and (share := float(stats["diverging"].mean())) > MAX_DIVERGENT_SHARE:
        problems.append(f"{share:.0%} of NUTS's steps diverged")
    return found._replace(problems=tuple(problems))


class _Interrupted(Exception):
    """PyMC swallows Ctrl-C and goes on to the next chain, so it is carried out in this form."""


class _Finished(Exception):
    """Leaves `pm.sample` after the last step, since it would drop chains that were cut short."""


class _Timekeeper:
    """PyMC's callback. It ends a chain whose part of the time is spent as Ctrl-C does, which keeps its steps."""

    def __init__(self, chains: int, length: int, activity: str) -> None:
        self._chains, self._length, self._activity = chains, length, activity
        self.traces: list[Any] = []
        self.next_step, self._reserve = 0, 0.0

    def __call__(self, trace: Any, draw: Any) -> None:
        if draw.draw_idx != self.next_step:
            raise _Interrupted
        if not self.next_step:
            self.traces.append(trace)
            later = self._chains - len(self.traces)
            self._reserve = min(seconds_left(), 1e300) * later / (later + 1)
        self.next_step = (self.next_step + 1) % self._length
        with suppress(OutOfTime):
            tick(self._activity, (len(self.traces) - 1 + draw.draw_idx / self._length) / self._chains)
        if self.next_step >= _FEWEST_STEPS and seconds_left() <= max(self._reserve, 0):
            self.next_step = 0
            raise KeyboardInterrupt if len(self.traces) < self._chains else _Finished
        if not self.next_step and len(self.traces) == self._chains:
            raise _Finished


def _sample(
    model: pm.Model, starts: list[Values], draws: int, tune: int, rng: np.random.Generator, activity: str
) -> tuple[Any, bool]:
    """One chain from each start, one after another, and whether none was cut short.

    Chains that were cut short all keep as many of their last steps, and at least the later half of the shortest.
    """
    keeper = _Timekeeper(len(starts), draws + tune, activity)
    try:
        pm.sample(
            draws,
            tune=tune,
            chains=len(starts),
            cores=1,
            initvals=starts,
            random_seed=rng,
            nuts_sampler="pymc",
            progressbar=False,
            quiet=True,
            compute_convergence_checks=False,
            callback=keeper,
            model=model,
        )
    except _Finished:
        pass
    except _Interrupted:
        raise KeyboardInterrupt from None
    else:
        raise KeyboardInterrupt  # in the last chain, where PyMC swallowed it
    steps = min(map(len, keeper.traces))
    kept = min(draws, max(steps - tune, steps // 2))
    last = MultiTrace([trace[len(trace) - kept : len(trace)] for trace in keeper.traces])
    return pm.to_inference_data(last, model=model), steps == draws + tune
