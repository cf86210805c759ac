"""Runs `pm.sample` with PyMC's own steppers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from admg2pymc.inference.pymc.valid_start import Values


class _Interrupted(Exception):
    """PyMC swallows Ctrl-C and goes on to the next chain, so it is carried out in this form."""


def sample(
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
