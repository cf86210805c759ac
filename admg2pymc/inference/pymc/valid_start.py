"""Finds starts of positive density in any model. From zero density, PyMC's discrete steppers sit still."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from admg2pymc.compiler.cells import reported_cells
from admg2pymc.compiler.plan import Plan
from admg2pymc.errors import PriorError, listed
from admg2pymc.inference.pymc.names import POTENTIAL, PROBABILITY
from admg2pymc.runtime.clock import seconds_left
from admg2pymc.runtime.seeds import stream

Values = dict[str, np.ndarray]

_PRIOR_DRAWS = 64
_MOST_STEPS = 20_000
_MOST_TERMS = 2e9  # bounds the time that a refusal takes on a large model
_STEPS_APART = 200
_UPHILL_CHANCE = 0.02
_COMPILING_SECONDS = 60.0  # with less time left, a compiler that cannot be interrupted is not started


def uncompiled_if_pressed() -> AbstractContextManager:
    """NumPy then evaluates PyMC's functions: many times slower, but at once."""
    return (
        pytensor.config.change_flags(mode="FAST_COMPILE")
        if seconds_left() < _COMPILING_SECONDS
        else nullcontext()
    )


def valid_starts(model: pm.Model, plan: Plan, rng: np.random.Generator) -> Iterator[Values]:
    """Values of the discrete variables, each of positive density and a random walk away from the last.

    The walk copies entries from prior draws, and counts as faults the observed cells of probability 0 and the
    other terms of the density that are not finite.
    """
    discrete = [variable for variable in model.free_RVs if variable.dtype.startswith(("int", "uint", "bool"))]
    others = [*model.basic_RVs, *(term for term in model.potentials if term.name != POTENTIAL)]
    (probability,) = model.replace_rvs_by_values([model[PROBABILITY]])
    faults = pt.sum(pt.eq(probability[np.flatnonzero(reported_cells(plan).counts)], 0))
    for term in model.logp(others, sum=False) if others else []:
        faults += pt.sum(pt.isinf(term) | pt.isnan(term))
    count_faults = model.compile_fn(faults, inputs=model.value_vars, on_unused_input="ignore")

    point = model.initial_point(random_seed=int(rng.integers(2**31)))
    donors = pm.draw(discrete, _PRIOR_DRAWS, random_seed=rng, mode="FAST_COMPILE") if discrete else []
    current = count_faults(point)

    def walk(uphill_chance: float) -> None:
        nonlocal current, point
        if not discrete:
            return
        which = rng.integers(len(discrete))
        name, donor = discrete[which].name, donors[which][rng.integers(_PRIOR_DRAWS)]
        values = np.array(point[name])
        places = rng.integers(values.size, size=rng.geometric(0.5))
        values.flat[places] = np.ravel(donor)[places]
        proposed = count_faults(point | {name: values})
        if proposed <= current or rng.random() < uphill_chance ** (proposed - current):
            point, current = point | {name: values}, proposed

    for _ in range(min(_MOST_STEPS, math.ceil(_MOST_TERMS / plan.terms))):
        if current:
            walk(_UPHILL_CHANCE)
    if current:
        raise PriorError(
            f"no tables of {listed(plan.members)} were found that the prior allows and that give every observed "
            "cell a positive probability; either the data contradicts the prior, or it needs more states"
        )
    while True:
        yield {variable.name: point[variable.name] for variable in discrete}
        for _ in range(_STEPS_APART):
            if seconds_left() > 0:
                walk(0.0)


def move_start_to_support(model: pm.Model, plan: Plan) -> None:
    """Set `initval` where it is needed, and only there, since it breaks `pm.do` and `pm.observe`."""
    with uncompiled_if_pressed():
        default, valid = (
            model.initial_point(random_seed=0),
            next(valid_starts(model, plan, stream(0, "start"))),
        )
    for name, values in valid.items():
        if not np.array_equal(values, default[name]):
            model.set_initval(model[name], values)
