"""Calls the user's `exogenous` and `mechanism` functions, and checks what they return."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from admg2pymc.compiler.mechanisms import Mechanism
from admg2pymc.compiler.plan import Latent, Plan
from admg2pymc.errors import PriorError, listed, option
from admg2pymc.inference.pymc.names import name_of
from admg2pymc.priors import Exogenous, MechanismFunction

_CHECKED_DRAWS = 20


def weights(exogenous: Exogenous, latent: Latent) -> Any | None:
    if (returned := exogenous(name_of("theta", *latent.members), latent.states)) is None:
        return None
    what = f"exogenous for {listed(latent.members)}"
    tensor, draws = _checked(returned, (latent.states,), what, "(size,)")
    if (draws < 0).any() or not np.allclose(draws.sum(axis=-1), 1):
        raise PriorError(f"{what} must return weights that are not negative and sum to 1")
    return pm.Deterministic(name_of("weights", *latent.members), tensor)


def table(mechanism: MechanismFunction, plan: Plan, of: Mechanism) -> Any | None:
    parent_levels = {parent: plan.levels[parent] for parent in of.parents}
    returned = mechanism(of.name, parent_levels, plan.levels[of.name], of.latent_sizes)
    if returned is None:
        return None
    what = f"mechanism for {of.name!r}"
    if of.restriction is not None:
        raise PriorError(f"{what} would override what {option('assume')} says of it; give one of the two")
    tensor, draws = _checked(returned, of.shape, what, "(parent rows, *latent_sizes)")
    if draws.dtype.kind not in "iub":
        raise PriorError(f"{what} must return integers, not {draws.dtype}")
    if draws.min() < 0 or draws.max() >= of.levels:
        raise PriorError(
            f"{what} must return positions in levels, from 0 to {of.levels - 1}, "
            f"but gave values from {draws.min()} to {draws.max()}"
        )
    return pm.Deterministic(name_of("table", of.name), tensor)


def _checked(returned: Any, shape: tuple[int, ...], what: str, pattern: str) -> tuple[Any, np.ndarray]:
    """The tensor and some prior draws of it."""
    try:
        tensor = pt.as_tensor(returned)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise PriorError(f"{what} must return a tensor, not {type(returned).__name__}") from error
    draws = np.asarray(pm.draw(tensor, _CHECKED_DRAWS, random_seed=0, mode="FAST_COMPILE"))
    if draws.shape[1:] != shape:
        raise PriorError(f"{what} must have the shape {pattern} = {shape}, not {draws.shape[1:]}")
    return tensor, draws
