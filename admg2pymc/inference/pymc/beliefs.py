"""Beliefs in PyMC's terms: their densities, and their Potentials."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError

from admg2pymc.beliefs import FAMILIES, Belief
from admg2pymc.compiler.questions import Question, StatedBelief
from admg2pymc.errors import PriorError
from admg2pymc.inference.answers import folded
from admg2pymc.inference.likelihood import reads_of
from admg2pymc.inference.pymc.names import name_of
from admg2pymc.inference.pymc.tensors import chances_of, summed_product, table_of


def distribution(belief: Belief) -> Any:
    def argument(value: Any) -> Any:
        if isinstance(value, Belief):
            return distribution(value)
        return list(map(argument, value)) if isinstance(value, tuple) else np.float64(value)

    keywords = dict(zip(FAMILIES[belief.family], map(argument, belief.arguments), strict=True))
    return getattr(pm, belief.family).dist(**keywords)


def log_density_of(stated: StatedBelief) -> Callable[[np.ndarray], np.ndarray]:
    """Raises `PriorError` if the numbers make no distribution of the family."""
    try:
        (function := _log_density(stated.belief))(np.zeros(1))
    except (ParameterValueError, ValueError, TypeError, NotImplementedError) as error:
        reason = str(error).partition("\n")[0]
        raise PriorError(f"{stated} is {stated.belief}, which is no distribution: {reason}") from None
    return function


@lru_cache(maxsize=64)
def _log_density(belief: Belief) -> Callable[[np.ndarray], np.ndarray]:
    """Evaluated by NumPy, so that no compiler is waited for."""
    values = pt.vector()
    function = pytensor.function([values], pm.logp(distribution(belief), values), mode="FAST_COMPILE")
    return np.errstate(all="ignore")(function)


def add_potential(stated: StatedBelief, tensors: Mapping[Any, Any]) -> None:
    """`tensors` holds each mechanism's parameters by its name, and each latent's weights by its members."""
    value = query_tensor(stated.question, tensors)
    density = pm.logp(distribution(stated.belief), value)
    pm.Potential(name_of("belief", stated.question.text), pt.switch(pt.isnan(density), -np.inf, density))


def query_tensor(question: Question, tensors: Mapping[Any, Any]) -> Any:
    """`answers.answer` for tensors."""
    (shares, tabulated), parts = question.tabulated, [pt.ones((1, len(question.tabulated.shares)))]
    for plan, (entries, values) in zip(question.plans, question.events, strict=True):
        factors = []
        for mechanism, slots in zip(plan.mechanisms, reads_of(plan, entries, values), strict=True):
            tensor, stride = tensors[mechanism.name], 0
            if mechanism.name in tabulated:
                original, every = tabulated[mechanism.name]
                tensor, stride = table_of(original, tensor, every), mechanism.rows
            factor = pt.ones((len(entries) * len(shares), *mechanism.latent_sizes))
            for rows, needed in slots:
                in_each = np.add.outer(rows, stride * np.arange(len(shares))).ravel()
                factor = factor * chances_of(mechanism, tensor, in_each, np.repeat(needed, len(shares)))
            factors.append(factor)
        events = summed_product(plan, factors, [tensors[cause] for cause in plan.states])
        parts.append(events.reshape((len(entries), len(shares))))
    places = np.concatenate([[0], *(block.positions for block in question.expansion.blocks)])
    point = pt.concatenate(parts)[np.argsort(places)]

    def averaged(polynomial: Any) -> Any:
        terms = pt.ones((len(polynomial.coefficients), len(shares)))
        for column in polynomial.factors.T:
            terms = terms * point[column]
        return pt.sum(terms * np.outer(polynomial.coefficients, shares))

    return folded(question.expansion.expression, averaged)
