"""What the states of hidden causes look like, and which state a row is in."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from admg2pymc.compiler.elimination import eliminate, states_of
from admg2pymc.compiler.limits import MAX_TABLE_ENTRIES
from admg2pymc.compiler.plan import Plan
from admg2pymc.data.design import read_regimes
from admg2pymc.data.table import MISSING, CountTable, cell_numbers, count_rows
from admg2pymc.errors import DataError, InputWarning, SizeError, listed
from admg2pymc.fitting.alignment import distances, state_points
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.graph.admg import Names, cause_name
from admg2pymc.inference.likelihood import multiply_out
from admg2pymc.runtime.clock import tick

COLUMNS = ["cause", "state", "share", "variable", "level", "probability", "low", "high"]
_MEMBERSHIP_DRAWS = 400
_MAX_CONFUSED_SHARE = 0.05  # of the draws, in which a state is nearer to another's mean than to its own


def describe_causes(model: DrawnModel, level: float) -> pd.DataFrame:
    rows = []
    for cause, weights in model.weights.items():
        profiles = {
            name: mean_and_interval(_profile(model, cause, name), level) for name in _varying(model, cause)
        }
        for state, share in enumerate(weights.mean(axis=0)):
            rows += [
                (cause_name(cause), state, share, name, label, *profile[:, state, code])
                for name, profile in profiles.items()
                for code, label in enumerate(model.levels[name])
            ]
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.assign(level=pd.Series([row[4] for row in rows], dtype=object))


def mean_and_interval(draws: np.ndarray, level: float) -> np.ndarray:
    """The mean and the ends of the equal-tailed interval, in place of the first axis."""
    return np.stack([draws.mean(axis=0), *np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)])


def warn_of_doubtful_states(model: DrawnModel, data: CountTable) -> None:
    """Aligned draws always show states that differ, even where the data say nothing of them."""
    for plan, _ in model.plans(data):
        tables = [model.tables[table.name] for table in plan.mechanisms]
        weights = [model.weights[latent.members] for latent in plan.latents]
        for index, latent in enumerate(plan.latents):
            if latent.states == 1:
                continue
            if doubt := _too_many_parameters(plan, data, index) or _overlap(plan, tables, weights, index):
                message = (
                    f"the data do not settle the states of {cause_name(latent.members)}: {doubt}. Such states owe "
                    "their shares and profiles to the prior, so do not read them as groups"
                )
                warnings.warn(message, InputWarning, stacklevel=3)


def membership(
    model: DrawnModel, data: CountTable, rows: pd.DataFrame, intervened: Hashable | None
) -> pd.DataFrame:
    """The mean over draws of P(state | row). A row's probability is linear in the weights, a term for each state."""
    names = [
        (cause_name(cause), state)
        for cause, shares in model.weights.items()
        for state in range(shares.shape[1])
    ]
    columns = pd.MultiIndex.from_tuples(names, names=["cause", "state"])
    codes, regimes = _coded(model, data, rows, intervened)
    result = pd.DataFrame(np.nan, index=rows.index, columns=columns)
    if result.empty:
        return result
    cells, few = count_rows(model.levels, codes, None, regimes), model.thinned(_MEMBERSHIP_DRAWS)
    cell_of = cell_numbers(codes, regimes)
    for plan, places in model.plans(cells):
        total = few.factor(plan, plan.data) if plan.latents else 1.0
        for cause, states in plan.states.items():
            for state, alone in enumerate(np.eye(states)):
                term = replace(few, weights={**few.weights, cause: few.weights[cause] * alone})
                chance = (term.factor(plan, plan.data) / total).mean(axis=0)
                result[cause_name(cause), state] = chance[places[cell_of]]
    return result


def _varying(model: DrawnModel, names: Names) -> list[str]:
    return [name for name in names if name in model.tables]


def _profile(model: DrawnModel, cause: Names, member: str) -> np.ndarray:
    """(draws, states, levels): P(member | state) without intervention, by elimination over the member's ancestors."""
    parents = {name: _varying(model, model.graph.parents(name)) for name in model.tables}
    variables = [member, *sorted(nx.descendants(nx.DiGraph(parents), member))]
    others = [other for other in model.weights if other != cause and set(other).intersection(variables)]
    axes: list[Hashable] = [cause, *variables, *others]
    sizes = [model.weights[cause].shape[1], *(len(model.levels[name]) for name in variables)]
    sizes += [model.weights[other].shape[1] for other in others]
    factors, scopes = [model.weights[other] for other in others], [(axes.index(other),) for other in others]
    for name in variables:
        family = [*parents[name], *sorted(other for other in model.weights if name in other), name]
        places = [axes.index(axis) for axis in family]
        table = model.tables[name].reshape(-1, *(sizes[place] for place in places))
        factors.append(table.transpose(0, *(1 + np.argsort(places))))
        scopes.append(tuple(sorted(places)))  # type: ignore[arg-type]
    every = [*scopes, (0, 1), ()]
    products = eliminate(every, sizes, without=len(scopes))
    if (widest := max(states_of(product.joint, sizes) for product in products)) > MAX_TABLE_ENTRIES:
        raise SizeError(
            f"the profile of {member!r} is a sum over {widest:,} joint values of its ancestors, past the limit of "
            f"{MAX_TABLE_ENTRIES:,}; read its table in idata"
        )
    parts = []
    for start in range(0, model.draws, step := MAX_TABLE_ENTRIES // widest):
        tick("profiles", start / model.draws)
        some = [factor[start : start + step] for factor in factors]
        parts.append(multiply_out([*some, None, np.ones(1)], every, products))
    return np.concatenate(parts)


def _too_many_parameters(plan: Plan, data: CountTable, latent: int) -> str | None:
    """The tables that read a cause, against the joint tables of its members given everything else that they read."""
    readers = [table for table in plan.mechanisms if latent in table.latents]
    if len(readers) == 2 and not any(table.parents for table in readers):
        return "any table of two variables is a mixture of states in many ways"
    members = {table.name for table in readers}
    contexts = math.prod(data.sizes(set().union(*(table.parents for table in readers)) - members))
    free = (math.prod(data.sizes(members)) - 1) * contexts * len(plan.data.regimes)
    parameters = plan.sizes[latent] * (1 + sum(table.rows * (table.levels - 1) for table in readers)) - 1
    return (
        f"they have {parameters} parameters, and the table {free} free cells" if parameters > free else None
    )


def _overlap(plan: Plan, tables: list[np.ndarray], weights: list[np.ndarray], latent: int) -> str | None:
    points = state_points(plan, tables, weights, latent)
    nearest = distances(points, points.mean(axis=0)).argmin(axis=-1)
    confused = (nearest != np.arange(plan.sizes[latent])).mean(axis=0) > _MAX_CONFUSED_SHARE
    if confused.any():
        return (
            f"the draws do not tell state {' or '.join(map(str, np.flatnonzero(confused)))} from the others"
        )
    return None


def _coded(
    model: DrawnModel, data: CountTable, rows: pd.DataFrame, intervened: Hashable | None
) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """A column of codes for each variable, and where each was set. Only members and their parents are required."""
    if not isinstance(rows, pd.DataFrame):
        raise DataError(f"rows must be a pandas DataFrame, not {type(rows).__name__}")
    rows = rows.rename(columns=str)
    members = {name for cause in model.weights for name in cause}
    needed = members.union(
        *map(model.graph.parents, members), [] if intervened is None else [str(intervened)]
    )
    if absent := sorted(needed - set(rows.columns)):
        raise DataError(f"the rows have no column {listed(absent)}; add it, empty where the value is unknown")
    if repeated := sorted(needed.union(model.levels).intersection(rows.columns[rows.columns.duplicated()])):
        raise DataError(f"the rows have more than one column named {listed(repeated)}")
    codes = [
        _codes(rows[name], data) if name in rows else np.full(len(rows), MISSING, np.int16)
        for name in model.levels
    ]
    regimes = (
        {} if intervened is None else read_regimes(rows[str(intervened)], str(intervened), data.variables)
    )
    for name, flags in regimes.items():
        if (unstated := flags & (codes[data.variables.index(name)] == MISSING)).any():
            raise DataError(
                f"{name!r} was set in row {rows.index[unstated.argmax()]}, but has no value there"
            )
    return codes, regimes


def _codes(column: pd.Series, data: CountTable) -> np.ndarray:
    name = str(column.name)
    seen = {data.levels[name][code]: code for code in np.unique(data.column(name)) if code != MISSING}
    numbers, labels = pd.factorize(column)
    for number, label in enumerate(labels.tolist()):
        if label not in seen:
            raise DataError(
                f"{name!r} is {label!r} in row {column.index[(numbers == number).argmax()]}, a level that the fit "
                f"never saw; it saw {listed(seen)}"
            )
    return np.array([*(seen[label] for label in labels.tolist()), MISSING], np.int16)[numbers]
