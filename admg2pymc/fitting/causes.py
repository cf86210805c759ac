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
from admg2pymc.compiler.questions import modelled_graph, tabulated
from admg2pymc.data.design import read_regimes
from admg2pymc.data.order import Continuous
from admg2pymc.data.table import MISSING, CountTable, cell_numbers, count_rows
from admg2pymc.errors import DataError, InputWarning, SizeError, listed, option
from admg2pymc.fitting.alignment import Cause, causes_of, distances, state_points
from admg2pymc.fitting.model import DrawnModel
from admg2pymc.graph.admg import Names, cause_name
from admg2pymc.inference.answers import Draws, in_contexts
from admg2pymc.inference.likelihood import multiply_out
from admg2pymc.learning.covariates import numbers_in
from admg2pymc.scoring.inputs import measured
from admg2pymc.scoring.rank import free_parameters

COLUMNS = ["cause", "state", "share", "variable", "level", "probability", "low", "high"]
_MEMBERSHIP_DRAWS = 400
_MAX_CONFUSED_SHARE = 0.05  # of the draws, in which a state is nearer to another's mean than to its own


def describe_causes(model: DrawnModel, level: float) -> pd.DataFrame:
    rows = []
    for cause, key in _causes(model).items():
        joints = {name: _joint(model, cause, name) for name in _members(model, cause, key)}
        profiles = {
            name: mean_and_interval(each / each.sum(axis=2, keepdims=True), level)
            for name, each in joints.items()
        }
        weights = model.weights[key] if cause in model.weights else next(iter(joints.values())).sum(axis=2)
        for state, share in enumerate(weights.mean(axis=0)):
            rows += [
                (cause_name(key), state, share, name, label, *profile[:, state, code])
                for name, profile in profiles.items()
                for code, label in enumerate(model.structure.levels[name])
            ]
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.assign(level=pd.Series([row[4] for row in rows], dtype=object))


def mean_and_interval(draws: np.ndarray, level: float) -> np.ndarray:
    """The mean and the ends of the equal-tailed interval, in place of the first axis."""
    return np.stack([draws.mean(axis=0), *np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)])


def warn_of_doubtful_states(model: DrawnModel, data: CountTable) -> None:
    """Aligned draws always show states that differ, even where the data say nothing of them."""
    for plan, _ in model.plans(data):
        for cause, key in causes_of(plan).items():
            if plan.all_states[key] == 1:
                continue
            if doubt := _too_many_parameters(plan, data, cause) or _overlap(plan, model.drawn, cause):
                message = (
                    f"the data do not settle the states of {cause_name(key)}: {doubt}. Such states owe "
                    "their shares and profiles to the prior, so do not read them as groups"
                )
                warnings.warn(message, InputWarning, stacklevel=3)


def membership(
    model: DrawnModel, data: CountTable, rows: pd.DataFrame, intervened: Hashable | None
) -> pd.DataFrame:
    """The mean over draws of P(state | row). A row's probability is linear in the weights, a term for each state."""
    names = [
        (cause_name(key), state)
        for key in _causes(model).values()
        for state in range(model.structure.states[key])
    ]
    columns = pd.MultiIndex.from_tuples(names, names=["cause", "state"])
    levels, codes, regimes = _coded(model, data, rows, intervened)
    result = pd.DataFrame(np.nan, index=rows.index, columns=columns)
    if result.empty:
        return result
    cells, few = count_rows(levels, codes, None, regimes), model.thinned(_MEMBERSHIP_DRAWS)
    cell_of = cell_numbers(codes, regimes)
    for plan, places in model.plans(cells):
        total = few.factor(plan, plan.data) if plan.latents else 1.0
        for cause, states in plan.states.items():
            for state, alone in enumerate(np.eye(states)):
                term = replace(few, weights={**few.weights, cause: few.weights[cause] * alone})
                chance = (term.factor(plan, plan.data) / total).mean(axis=0)
                result[cause_name(cause), state] = chance[places[cell_of]]
    for name, key, labels in (each for each in model.structure.hidden if each.name in model.tables):
        known = cells.with_unobserved({name: labels})
        joint = []
        for state in range(len(labels)):
            known.codes[:, known.variables.index(name)] = state
            joint.append(few.probabilities(known))
        for state, chance in enumerate((joint / np.sum(joint, axis=0)).mean(axis=1)):
            result[cause_name(key), state] = chance[cell_of]
    return result


def _causes(model: DrawnModel) -> dict[Cause, Names]:
    hidden: dict[Cause, Names] = {
        each.name: each.cause for each in model.structure.hidden if each.name in model.tables
    }
    return {cause: cause for cause in model.weights} | hidden


def _members(model: DrawnModel, cause: Cause, key: Names) -> list[str]:
    """A hidden variable whose key is its own name has its children."""
    graph = model.structure.graph
    names = [name for name in graph.nodes if cause in graph.parents(name)] if key == (cause,) else key
    return [name for name in names if name in model.tables]


def _joint(model: DrawnModel, cause: Cause, member: str) -> np.ndarray:
    """(draws, states, levels): in each state, proportional to P(member | state) without intervention.

    It is found by elimination over the member's ancestors. For a hidden variable it is their joint distribution.
    """
    graph, levels = modelled_graph(model.structure), model.structure.levels
    parents = {name: [p for p in graph.parents(name) if p in model.tables] for name in model.tables}
    variables = [member, *sorted(nx.descendants(nx.DiGraph(parents), member))]
    others = [other for other in model.weights if other != cause and set(other).intersection(variables)]
    axes: list[Cause] = list(dict.fromkeys([cause, *variables, *others]))
    sizes = [len(levels[axis]) if isinstance(axis, str) else model.weights[axis].shape[1] for axis in axes]
    families = {
        name: [
            axes.index(axis)
            for axis in (*parents[name], *sorted(c for c in model.weights if name in c), name)
        ]
        for name in variables
    }
    scopes = [
        *((axes.index(other),) for other in others),
        *(tuple(sorted(each)) for each in families.values()),
    ]
    every = [*scopes, (0, 1), ()]
    products = eliminate(every, sizes, without=len(scopes))
    if (widest := max(states_of(product.joint, sizes) for product in products)) > MAX_TABLE_ENTRIES:
        raise SizeError(
            f"the profile of {member!r} is a sum over {widest:,} joint values of its ancestors, past the limit of "
            f"{MAX_TABLE_ENTRIES:,}; read its table in idata"
        )
    contexts, parts = tabulated(model.structure, variables), []
    few = model.thinned(max(_MEMBERSHIP_DRAWS, model.draws // len(contexts.shares)))
    drawn = {key: few.drawn[key] for key in (*variables, *others)}
    for count, some in in_contexts(contexts, drawn, few.draws, widest):
        factors = [some[other] for other in others]
        for name, places in families.items():
            table = some[name].reshape(-1, *(sizes[place] for place in places))
            factors.append(table.transpose(0, *(1 + np.argsort(places))))
        joint = multiply_out([*factors, None, np.ones(1)], every, products)
        parts.append(np.einsum("dcsl,c->dsl", joint.reshape(count, -1, *sizes[:2]), contexts.shares))
    return np.concatenate(parts)


def _too_many_parameters(plan: Plan, data: CountTable, cause: Cause) -> str | None:
    """The tables that read a cause, against the joint tables of its members given everything else that they read."""
    if plan.hidden or plan.has_regression:
        free = (math.prod(data.sizes(plan.members)) - 1) * (int(plan.data.contexts(plan.members).max()) + 1)
        return _excess(free_parameters(plan), free)
    latent = [each.members for each in plan.latents].index(cause)  # type: ignore[arg-type]
    readers = [table for table in plan.mechanisms if latent in table.latents]
    if len(readers) == 2 and not any(table.parents for table in readers):
        return "any table of two variables is a mixture of states in many ways"
    members = {table.name for table in readers}
    contexts = math.prod(data.sizes(set().union(*(table.parents for table in readers)) - members))
    free = (math.prod(data.sizes(members)) - 1) * contexts * len(plan.data.regimes)
    parameters = plan.sizes[latent] * (1 + sum(table.rows * (table.levels - 1) for table in readers)) - 1
    return _excess(parameters, free)


def _excess(parameters: int, free: int) -> str | None:
    return (
        f"they have {parameters} parameters, and the table {free} free cells" if parameters > free else None
    )


def _overlap(plan: Plan, drawn: Draws, cause: Cause) -> str | None:
    points = state_points(plan, drawn, cause)
    nearest = distances(points, points.mean(axis=0)).argmin(axis=-1)
    confused = (nearest != np.arange(points.shape[1])).mean(axis=0) > _MAX_CONFUSED_SHARE
    if confused.any():
        return (
            f"the draws do not tell state {' or '.join(map(str, np.flatnonzero(confused)))} from the others"
        )
    return None


def _coded(
    model: DrawnModel, data: CountTable, rows: pd.DataFrame, intervened: Hashable | None
) -> tuple[dict[str, tuple[Hashable, ...]], list[np.ndarray], dict[str, np.ndarray]]:
    """Each variable's levels and codes, and where it was set. Only what the causes' tables read is required."""
    if not isinstance(rows, pd.DataFrame):
        raise DataError(f"rows must be a pandas DataFrame, not {type(rows).__name__}")
    rows = rows.rename(columns=str)
    structure = model.structure
    members = {name for cause, key in _causes(model).items() for name in (*key, *_members(model, cause, key))}
    members |= {each.name for each in structure.hidden}
    needed = members.union(*map(structure.graph.parents, members), structure.given).intersection(
        data.variables
    )
    needed |= set() if intervened is None else {str(intervened)}
    if absent := sorted(needed - set(rows.columns)):
        raise DataError(f"the rows have no column {listed(absent)}; add it, empty where the value is unknown")
    if repeated := sorted(needed.union(data.levels).intersection(rows.columns[rows.columns.duplicated()])):
        raise DataError(f"the rows have more than one column named {listed(repeated)}")
    levels, codes = dict(data.levels), []
    for name, labels in data.levels.items():
        if isinstance(labels, Continuous):
            if (values := numbers_in(rows[name])) is None or not np.isfinite(values).all():
                raise DataError(f"{name!r} is continuous, so it needs a number in every row")
            column = measured(values, labels.centre, labels.spread)
            levels[name], found = column.labels, column.codes
        else:
            found = _codes(rows[name], data) if name in rows else np.full(len(rows), MISSING, np.int16)
        if name in structure.given and MISSING in found:
            raise DataError(
                f"{name!r} is one of the {option('covariates')}, so it needs a value in every row"
            )
        codes.append(found)
    regimes = (
        {} if intervened is None else read_regimes(rows[str(intervened)], str(intervened), data.variables)
    )
    for name, flags in regimes.items():
        if (unstated := flags & (codes[data.variables.index(name)] == MISSING)).any():
            raise DataError(
                f"{name!r} was set in row {rows.index[unstated.argmax()]}, but has no value there"
            )
    return levels, codes, regimes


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
