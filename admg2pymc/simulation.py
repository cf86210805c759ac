"""Rows from a random model of a graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from admg2pymc.compiler.plan import Plan
from admg2pymc.compiler.planner import check_cause_keys, plan_component
from admg2pymc.data.frames import MAX_LEVELS
from admg2pymc.data.table import CountTable
from admg2pymc.errors import InputError, PriorError, SizeError, whole, with_near_matches
from admg2pymc.graph.admg import ADMG, Names, as_graph, causal_order, sorted_causes, split
from admg2pymc.priors import SIMULATED_STATES, LatentClass, Prior, as_prior, is_custom, setting_for
from admg2pymc.runtime.seeds import RandomSeed, as_seed, stream

MAX_VALUES = 10**9
_REFERENCE_ROWS = 10_000
_NOISES = ("normal", "exponential", "gumbel", "uniform")
_LINKS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    np.positive,
    np.cos,
    np.sin,
    lambda x: np.log(np.abs(x)),
)

Levels = dict[str, tuple[Hashable, ...]]


def simulate(
    graph: ADMG | str,
    n: int = 1000,
    *,
    levels: int | Mapping[Any, int | Sequence[Hashable]] = 2,
    prior: Prior | None = None,
    generator: str = "prior",
    random_seed: RandomSeed = None,
) -> pd.DataFrame:
    """Draw a random model of the graph, then n rows from it. A seed gives the same model at every n.

    Args:
        levels: The number of levels of every variable, or a dict of numbers or labels; 2 where it is silent.
        prior: What the model is drawn from; `LatentClass()` by default, with 4 states where none are given.
        generator: "prior", or "paper" for the equations of Bellot, Zhang and Bareinboim (2024, section 4): a
            step function of a linear, sine, cosine or log function of the parents and continuous exogenous noise.

    Returns:
        Categorical columns, with their levels declared.
    """
    graph, seed = as_graph(graph), as_seed(random_seed)
    if whole("n", n, 0) * len(graph.nodes) > MAX_VALUES:
        raise SizeError(
            f"{n:,} rows of {len(graph.nodes)} variables are past the limit of {MAX_VALUES:,} values"
        )
    labels = _labels(graph, levels)
    if generator == "prior":
        codes = _from_prior(graph, n, labels, LatentClass() if prior is None else as_prior(prior), seed)
    elif generator == "paper" and prior is None:
        codes = _from_equations(graph, n, labels, seed)
    else:
        raise InputError(f"generator must be 'prior', or 'paper' with no prior; got {generator!r}")
    return pd.DataFrame({name: pd.Categorical.from_codes(codes[name], labels[name]) for name in graph.nodes})


def _labels(graph: ADMG, levels: int | Mapping[Any, int | Sequence[Hashable]]) -> Levels:
    given = (
        {str(k): v for k, v in levels.items()}
        if isinstance(levels, Mapping)
        else dict.fromkeys(graph.nodes, levels)
    )
    for name in sorted(set(given) - set(graph.nodes)):
        raise InputError(f"levels names {with_near_matches(name, graph.nodes)}, which is not in the graph")
    labels = {}
    for name in graph.nodes:
        wanted: Any = given.get(name, 2)
        own = range(wanted) if isinstance(wanted, Integral) else wanted
        is_list = isinstance(own, Sequence) and not isinstance(own, str)
        if not is_list or not 1 <= len(own) <= MAX_LEVELS or len(set(own)) < len(own):
            raise InputError(f"{name!r} needs from 1 to {MAX_LEVELS} distinct levels, not {wanted!r}")
        labels[name] = tuple(own)
    return labels


def _causal_order(graph: ADMG) -> list[str]:
    return causal_order({name: graph.parents(name) for name in graph.nodes})


def _plans(graph: ADMG, labels: Levels, prior: Prior) -> list[Plan]:
    check_cause_keys(prior, split(graph))
    if is_custom(prior):
        raise PriorError("simulate cannot draw from exogenous or mechanism functions")
    if isinstance(prior, LatentClass):
        states = {
            cause: setting_for(prior.states, cause) or prior.max_states or SIMULATED_STATES
            for cause in sorted_causes(graph)
        }
        prior = replace(prior, states=states)
    one_row = CountTable(labels, np.zeros((1, len(labels)), np.int16), np.ones(1, np.int64))
    return [plan_component(component, one_row, prior) for component in split(graph)]


def _from_prior(graph: ADMG, n: int, labels: Levels, prior: Prior, seed: int) -> dict[str, np.ndarray]:
    model, noise = stream(seed, "model"), stream(seed, "rows")
    plans = _plans(graph, labels, prior)
    concentrations = prior.table_concentrations if isinstance(prior, LatentClass) else ()
    hidden = {
        latent: noise.choice(
            latent.states, n, p=model.dirichlet(np.full(latent.states, latent.concentration))
        )
        for plan in plans
        for latent in plan.latents
    }
    tables = {table.name: (plan, table) for plan in plans for table in plan.tables}
    codes = {name: np.zeros(n, np.int16) for name in graph.nodes}
    for plan, table in (tables[name] for name in _causal_order(graph) if name in tables):
        row = np.zeros(n, np.int64)
        for parent in table.parents:
            row = row * len(labels[parent]) + codes[parent]
        entry = (row, *(hidden[plan.latents[latent]] for latent in table.latents))
        if plan.deterministic:
            codes[table.name][:] = model.integers(table.levels, size=table.shape)[entry]
            continue
        concentration = stream(seed, table.name).choice(concentrations)
        cumulative = model.dirichlet(np.full(table.levels, concentration), table.shape).cumsum(axis=-1)
        uniform = noise.random(n)
        for level in range(table.levels - 1):
            codes[table.name] += uniform >= cumulative[..., level][entry]
    return codes


def _from_equations(graph: ADMG, n: int, labels: Levels, seed: int) -> dict[str, np.ndarray]:
    """The paper leaves the steps open. They are at the quantiles of reference rows, so levels are balanced."""
    model, noise = stream(seed, "model"), stream(seed, "rows")
    causes: list[Names] = [
        cause for component in split(graph) for cause in component.causes or [component.members]
    ]
    hidden = {}
    for cause in causes:
        family = _NOISES[model.integers(len(_NOISES))]
        hidden[cause] = np.append(
            getattr(model, family)(size=_REFERENCE_ROWS), getattr(noise, family)(size=n)
        )
    codes: dict[str, np.ndarray] = {}
    for name in _causal_order(graph):
        inputs = [codes[parent] for parent in graph.parents(name)] + [hidden[c] for c in causes if name in c]
        signal = _LINKS[model.integers(len(_LINKS))](model.random(len(inputs)) @ np.array(inputs))
        steps = np.quantile(signal[:_REFERENCE_ROWS], np.linspace(0, 1, len(labels[name]) + 1)[1:-1])
        codes[name] = np.searchsorted(steps, signal).astype(np.int16)
    return {name: column[_REFERENCE_ROWS:] for name, column in codes.items()}
