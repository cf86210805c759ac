"""Rows from a random model of a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from admg2pymc.compiler.additive import additive_chances
from admg2pymc.compiler.limits import check_size
from admg2pymc.compiler.mechanisms import Additive, ChanceTable, Mechanism, ResponseFunction
from admg2pymc.compiler.questions import one_cell
from admg2pymc.compiler.structure import Structure, check_settings
from admg2pymc.data.columns import MAX_LEVELS
from admg2pymc.errors import InputError, PriorError, SizeError, listed, whole, with_near_matches
from admg2pymc.graph.admg import ADMG, Names, as_graph, causal_order, sorted_causes, split
from admg2pymc.priors import SIMULATED_STATES, LatentClass, Prior, as_prior, is_custom, setting_for
from admg2pymc.runtime.seeds import RandomSeed, as_seed, stream

MAX_VALUES = 10**9  # of one or two bytes each
REGIME_COLUMN = "set"
_CHUNK_ROWS = 1 << 14  # drawn at once, so that little but the result grows with n
_REFERENCE_ROWS = 10_000
_NOISES = ("normal", "exponential", "gumbel", "uniform")
_LINKS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    np.positive,
    np.cos,
    np.sin,
    lambda x: np.log(np.abs(x)),
)

Levels = dict[str, tuple[Hashable, ...]]
Values = dict[Hashable, np.ndarray]  # of variables and of noises, in some rows
Regime = dict[str, int | None]  # the code that each variable is set to; None for one at random


class _StructuralModel(NamedTuple):
    noises: dict[Hashable, Callable[..., Any]]  # each takes a generator and `size`
    mechanisms: dict[str, Callable[[Values], np.ndarray]]  # a variable of one level needs none
    graph: ADMG  # with the hidden variables that have mechanisms


def simulate(
    graph: ADMG | str,
    n: int = 1000,
    *,
    levels: int | Mapping[Any, int | Sequence[Hashable]] = 2,
    prior: Prior | None = None,
    generator: str = "prior",
    intervened: Any = None,
    random_seed: RandomSeed = None,
) -> pd.DataFrame:
    """Draw a random model of the graph, then n rows from it. A seed gives one model at every n and regime.

    Examples:
        >>> simulate("X -> Y", 4, intervened=[None, {"X": 1}], random_seed=1)["set"].tolist()
        ['', '', 'X', 'X']

    Args:
        levels: The number of levels of every variable, or a dict of numbers or labels; 2 where it is silent.
        prior: What the model is drawn from; `LatentClass()` by default, with 4 states where none are given.
        generator: "prior", or "paper" for the equations of Bellot, Zhang and Bareinboim (2024, section 4): a
            step function of a linear, sine, cosine or log function of the parents and continuous exogenous noise.
        intervened: What an experimenter sets. A regime is a name or a list of names, each set uniformly at
            random, or a dict of name to level. A list of regimes, such as `[None, "X", ["X", "Z"]]`, shares the
            n rows equally; None in it is observation. Calls with different regimes draw independent rows.

    Returns:
        Categorical columns, with their levels declared. With `intervened`, one more, `set`, names the
        variables that were set in each row, for the other functions' `intervened="set"`.
    """
    graph, seed, n = as_graph(graph), as_seed(random_seed), whole("n", n, 0)
    if n * max(1, len(graph.nodes) + (intervened is not None)) > MAX_VALUES:
        raise SizeError(
            f"{n:,} rows of {len(graph.nodes)} variables are past the limit of {MAX_VALUES:,} values"
        )
    labels = _labels(graph, levels)
    regimes = [] if intervened is None else _regimes(intervened, labels)
    if generator == "prior":
        model = _from_prior(graph, labels, LatentClass() if prior is None else as_prior(prior), seed)
    elif generator == "paper" and prior is None:
        model = _from_equations(graph, labels, seed)
    else:
        raise InputError(f"generator must be 'prior', or 'paper' with no prior; got {generator!r}")
    try:
        return _rows(model, labels, regimes, n, seed)
    except MemoryError:
        raise SizeError(f"{n:,} rows of {len(graph.nodes)} variables do not fit in memory") from None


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
        named = range(wanted) if isinstance(wanted, Integral) else wanted
        is_list = isinstance(named, Sequence) and not isinstance(named, str)
        if not is_list or not 1 <= len(named) <= MAX_LEVELS or len(set(named)) < len(named):
            raise InputError(f"{name!r} needs from 1 to {MAX_LEVELS} distinct levels, not {wanted!r}")
        labels[name] = tuple(named)
    return labels


def _regimes(intervened: Any, labels: Levels) -> list[Regime]:
    if REGIME_COLUMN in labels:
        raise InputError(f"intervened adds the column {REGIME_COLUMN!r}, so rename the variable of that name")
    several = isinstance(intervened, list | tuple) and not all(map(_is_name, intervened))
    return [_regime(each, labels) for each in (intervened if several else [intervened])]


def _is_name(given: object) -> bool:
    return isinstance(given, str) or not (given is None or isinstance(given, Collection))


def _regime(given: Any, labels: Levels) -> Regime:
    names = [given] if _is_name(given) else [] if given is None else list(given)
    regime: Regime = {}
    for key in sorted(names, key=str):
        name, level = str(key), given[key] if isinstance(given, Mapping) else None
        if name not in labels:
            raise InputError(f"intervened names {with_near_matches(name, labels)}, which is not in the graph")
        if not name or name != name.strip() or ("," in name and len(names) > 1):
            raise InputError(f"the column {REGIME_COLUMN!r} cannot list the name {name!r}; rename it")
        if level is not None and not (isinstance(level, Hashable) and level in set(labels[name])):
            raise InputError(
                f"{name!r} cannot be set to {level!r}; its levels are {listed(labels[name][:20])}"
            )
        regime[name] = None if level is None else labels[name].index(level)
    return regime


def _rows(model: _StructuralModel, labels: Levels, regimes: list[Regime], n: int, seed: int) -> pd.DataFrame:
    texts = pd.Categorical([",".join(regime) for regime in regimes])
    columns = labels | ({REGIME_COLUMN: tuple(texts.categories)} if regimes else {})
    # In the type that pandas keeps, so that it makes no copy.
    codes = {name: np.empty(n, pd.Categorical([], levels).codes.dtype) for name, levels in columns.items()}
    # Keyed by the regimes, or the rows of two calls would be the same units, and could not be pooled.
    design = [repr(regimes)] if any(regimes) else []
    noises, assignment = _streams(model, n, stream(seed, "rows", *design)), stream(seed, "set", *design)
    order = _causal_order(model.graph)
    for start in range(0, n, _CHUNK_ROWS):
        stop = min(n, start + _CHUNK_ROWS)
        arm = np.arange(start, stop) * len(regimes) // n
        values = {key: draw(size=stop - start) for key, draw in noises.items()}
        for name in order:
            values[name] = column = (
                codes[name][start:stop] if name in labels else np.empty(stop - start, np.int16)
            )
            column[:] = model.mechanisms[name](values) if name in model.mechanisms else 0
            for number, regime in enumerate(regimes[arm[0] : arm[-1] + 1], arm[0]):
                if name in regime:
                    rows, code = arm == number, regime[name]
                    column[rows] = (
                        assignment.integers(len(labels[name]), size=rows.sum()) if code is None else code
                    )
        if regimes:
            codes[REGIME_COLUMN][start:stop] = texts.codes[arm]
    return pd.DataFrame(
        {name: pd.Categorical.from_codes(codes[name], columns[name]) for name in codes}, copy=False
    )


def _streams(
    model: _StructuralModel, n: int, rng: np.random.Generator
) -> dict[Hashable, Callable[..., np.ndarray]]:
    """Each noise takes n draws in its turn from one stream. A copy made at each turn can be read in chunks."""
    streams: dict[Hashable, Callable[..., np.ndarray]] = {}
    for key, draw in model.noises.items():
        streams[key] = partial(draw, deepcopy(rng))
        if len(streams) < len(model.noises):
            for start in range(0, n, _CHUNK_ROWS):
                draw(rng, size=min(_CHUNK_ROWS, n - start))
    return streams


def _causal_order(graph: ADMG) -> list[str]:
    return causal_order({name: graph.parents(name) for name in graph.nodes})


def _structure(graph: ADMG, labels: Levels, prior: Prior) -> Structure:
    check_settings(prior, graph)
    if is_custom(prior) or prior.beliefs:
        raise PriorError("simulate cannot draw from exogenous or mechanism functions, or under beliefs")
    structure = Structure(graph, one_cell(labels), prior)
    if not isinstance(prior, LatentClass):
        return structure
    causes = [*sorted_causes(structure.graph), *(each.cause for each in structure.hidden)]
    states = {
        cause: setting_for(structure.prior.states, cause) or prior.max_states or SIMULATED_STATES
        for cause in causes
    }
    return Structure(graph, one_cell(labels), prior, states=states)


def _from_prior(graph: ADMG, labels: Levels, prior: Prior, seed: int) -> _StructuralModel:
    structure = _structure(graph, labels, prior)
    rng, model = stream(seed, "model"), _StructuralModel({}, {}, structure.graph)
    plans, labels, graph = list(map(structure.plan, structure.blocks())), structure.levels, structure.graph
    for plan in plans:
        check_size(plan)
    concentrations = prior.table_concentrations if isinstance(prior, LatentClass) else ()
    for latent in (latent for plan in plans for latent in plan.latents):
        weights = rng.dirichlet(latent.alpha)
        model.noises[latent.members] = partial(np.random.Generator.choice, a=latent.states, p=weights)
    tables = {table.name: (plan, table) for plan in plans for table in plan.mechanisms}
    for plan, table in (tables[name] for name in _causal_order(graph) if name in tables):
        entry = partial(_entry, table, [plan.latents[latent].members for latent in table.latents], labels)
        if isinstance(table, ResponseFunction):
            model.mechanisms[table.name] = partial(
                _respond, rng.integers(table.levels, size=table.shape), entry
            )
            continue
        private = (table.name, None)
        model.noises[private] = np.random.Generator.random
        if isinstance(table, Additive):
            inputs = [*table.parents, *(plan.latents[latent].members for latent in table.latents)]
            model.mechanisms[table.name] = partial(
                _regress, table, table.draw_prior(1, rng)[0], inputs, private
            )
            continue
        concentration = stream(seed, table.name).choice(concentrations)
        alpha = (
            np.full(table.levels, concentration)
            if table.name in plan.members
            else cast(ChanceTable, table).concentration
        )
        cumulative = rng.dirichlet(alpha, table.shape).cumsum(axis=-1)
        model.mechanisms[table.name] = partial(_invert, cumulative, entry, private)
    return model


def _entry(table: Mechanism, causes: list[Names], labels: Levels, values: Values) -> tuple[Any, ...]:
    row: Any = np.int64(0)
    for parent in table.parents:
        row = row * len(labels[parent]) + values[parent]
    return (row, *(values[cause] for cause in causes))


def _respond(responses: np.ndarray, entry: Callable, values: Values) -> np.ndarray:
    return responses[entry(values)]


def _invert(cumulative: np.ndarray, entry: Callable, uniform: Hashable, values: Values) -> Any:
    place = entry(values)
    return sum(values[uniform] >= cumulative[..., level][place] for level in range(cumulative.shape[-1] - 1))


def _regress(
    table: Additive, parameters: np.ndarray, inputs: Sequence[Hashable], uniform: Hashable, values: Values
) -> Any:
    intercepts, coefficients = table.split(parameters)
    each = zip(table.predictors, table.terms, inputs, strict=True)
    linear = np.sum([(design @ coefficients[terms])[values[key]] for design, terms, key in each], axis=0)
    chances = additive_chances(linear, intercepts, table.cumulative)
    return (values[uniform][:, None] >= chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def _from_equations(graph: ADMG, labels: Levels, seed: int) -> _StructuralModel:
    """The paper leaves the steps open. They are at the quantiles of reference rows, so levels are balanced."""
    rng, model = stream(seed, "model"), _StructuralModel({}, {}, graph)
    causes: list[Names] = [
        cause for component in split(graph) for cause in component.causes or [component.members]
    ]
    reference: Values = {}
    for cause in causes:
        model.noises[cause] = getattr(np.random.Generator, _NOISES[rng.integers(len(_NOISES))])
        reference[cause] = model.noises[cause](rng, size=_REFERENCE_ROWS)
    for name in _causal_order(graph):
        inputs = [*graph.parents(name), *(cause for cause in causes if name in cause)]
        signal = partial(_signal, _LINKS[rng.integers(len(_LINKS))], rng.random(len(inputs)), inputs)
        steps = np.quantile(signal(reference), np.linspace(0, 1, len(labels[name]) + 1)[1:-1])
        model.mechanisms[name] = partial(_step, steps, signal)
        reference[name] = model.mechanisms[name](reference)
    return model


def _signal(link: Callable, weights: np.ndarray, inputs: Sequence[Hashable], values: Values) -> np.ndarray:
    return link(weights @ np.array([values[key] for key in inputs]))


def _step(steps: np.ndarray, signal: Callable, values: Values) -> np.ndarray:
    return np.searchsorted(steps, signal(values))
