"""Runs `pm.sample` with PyMC's own steppers, and checks the result."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import InputError, listed, option
from admg2pymc.inference.pymc.names import LOGLIK, PROBABILITY, name_of
from admg2pymc.inference.pymc.valid_start import Values, valid_starts
from admg2pymc.inference.settings import Sampling
from admg2pymc.runtime.arviz_compat import dataset
from admg2pymc.runtime.clock import OutOfTime, announce, overtime, seconds_left, tick
from admg2pymc.runtime.diagnostics import Diagnosis, diagnose
from admg2pymc.runtime.seeds import stream

MAX_DRAWS = 10_000  # per chain, when sampling toward a target
_FIRST_DRAWS = 1000
_TUNE = 500
_PILOT_DRAWS = 4
_SPARE_TIME = 1.3  # a run that the deadline cuts is lost, so it is planned with this much to spare
_SMALLEST_CONCENTRATION = 0.02
_MAX_DIVERGENT_SHARE = 0.02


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
    runs = _Runs(plan, model, list(islice(valid_starts(model, plan, rng), 1, 1 + sampling.chains)), sampling)
    if seconds_left() < math.inf:
        with overtime():  # to time a step, and to have a result at all
            runs.run(_PILOT_DRAWS, _PILOT_DRAWS, stream(sampling.seed, "pilot"))
    draws, tune = sampling.draws or _FIRST_DRAWS, _TUNE if sampling.tune is None else sampling.tune
    with suppress(OutOfTime):
        while (share := runs.affordable_steps() / (draws + tune)) >= 1:
            found = runs.run(draws, tune, rng)
            done = not found.problems and found.mcse <= sampling.target
            if done or sampling.draws or draws == MAX_DRAWS or _beyond_steppers(plan):
                return runs.last
            growth = max(4 if found.problems else 2, 1.3 * (found.mcse / sampling.target) ** 2)
            draws = math.ceil(min(MAX_DRAWS, draws * growth))
        if int(share * draws) > runs.draws:
            runs.run(int(share * draws), int(share * tune), rng)
    idata, found = runs.last
    problems = (f"{option('max_time')} stopped the run", *found.problems)
    return Stepped(idata, found._replace(problems=problems))


def drawn_values(model: pm.Model, idata: Any, *names: str) -> np.ndarray:
    """The draws of the first of these variables that the model has. One that `pm.do` has fixed is repeated."""
    posterior = dataset(idata, "posterior")
    if (name := next((name for name in names if name in model.named_vars), None)) is None:
        raise InputError(f"an edited model must keep the variable {names[-1]!r}")
    if name in posterior:
        return posterior[name].to_numpy()
    value = model[name].eval(mode="FAST_COMPILE")
    return np.broadcast_to(value, (*posterior[LOGLIK].shape, *value.shape))


class _Runs:
    """Ever longer runs from the same starts, of which the last is kept."""

    last: Stepped

    def __init__(self, plan: Plan, model: pm.Model, starts: list[Values], sampling: Sampling) -> None:
        self._plan, self._model, self._starts, self._target = plan, model, starts, sampling.target
        self.draws, self._step_seconds = 0, 0.0

    def affordable_steps(self) -> float:
        return max(seconds_left(), 0) / (_SPARE_TIME * self._step_seconds) if self.draws else math.inf

    def run(self, draws: int, tune: int, rng: np.random.Generator) -> Diagnosis:
        times, activity = [], partial(tick, f"PyMC: {', '.join(self._plan.members)}")

        def report(done: float) -> None:
            times.append(monotonic())
            activity(done)

        idata = _sample(self._model, self._starts, draws, tune, rng, report)
        # The first steps wait for compilation, and the slowest others are those that begin a chain.
        seconds = np.sort(np.diff(times))[: -len(self._starts)]
        self._step_seconds = len(self._starts) * max(seconds.sum(), 1e-6) / max(len(seconds), 1)
        self.draws, self.last = draws, Stepped(idata, _judge(self._plan, idata, self._target))
        return self.last.diagnosis


def _beyond_steppers(plan: Plan) -> list[str]:
    """Faults that no diagnostic would show and no longer run would mend."""
    problems = []
    if plan.few_states:
        problems.append("with fewer states than the default, PyMC's steppers cannot reach all tables")
    if any(latent.concentration.min() < _SMALLEST_CONCENTRATION for latent in plan.latents):
        problems.append(f"weights underflow under NUTS at a concentration below {_SMALLEST_CONCENTRATION}")
    return problems


def _judge(plan: Plan, idata: Any, target: float) -> Diagnosis:
    posterior = dataset(idata, "posterior")
    names = [name for latent in plan.latents if (name := name_of("theta", *latent.members)) in posterior]
    squares = (
        np.sum([(posterior[name].to_numpy() ** 2).sum(axis=-1) for name in names], axis=0) if names else None
    )
    found = diagnose(posterior[LOGLIK].to_numpy(), posterior[PROBABILITY].to_numpy(), squares, None, target)
    problems = [*found.problems, *_beyond_steppers(plan)]
    # Discrete steppers alone leave no statistics.
    stats: Any = dataset(idata, "sample_stats") if "sample_stats" in idata else {}
    if "diverging" in stats and (share := float(stats["diverging"].mean())) > _MAX_DIVERGENT_SHARE:
        problems.append(f"{share:.0%} of NUTS's steps diverged")
    return found._replace(problems=tuple(problems))


class _Interrupted(Exception):
    """PyMC swallows Ctrl-C and goes on to the next chain, so it is carried out in this form."""


def _sample(
    model: pm.Model,
    starts: list[Values],
    draws: int,
    tune: int,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> Any:
    """One chain from each start, one after another."""
    length, done = draws + tune, 0

    def after_draw(trace: Any, draw: Any) -> None:
        nonlocal done
        if draw.draw_idx != done % length:
            raise _Interrupted
        done += 1
        report(done / (length * len(starts)))

    try:
        idata = pm.sample(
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
            callback=after_draw,
            model=model,
        )
    except _Interrupted:
        raise KeyboardInterrupt from None
    if done < length * len(starts):
        raise KeyboardInterrupt
    return idata
