"""Turns `assume=` into the response functions that each variable may have."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from admg2pymc.compiler.cells import cell_labels
from admg2pymc.compiler.language import (
    Event,
    Levels,
    Response,
    events_text,
    parse_assumption,
    parse_comparisons,
)
from admg2pymc.compiler.limits import MAX_TABLE_ENTRIES
from admg2pymc.compiler.plan import Plan, Restriction
from admg2pymc.errors import InputError, PriorError, SizeError, listed, option
from admg2pymc.graph.admg import ADMG, Names
from admg2pymc.priors import LatentClass, Prior

Assume = str | Iterable[str] | None
Restrictions = Mapping[str, Restriction]

_MOST_SUBSETS = 128  # past which assumptions are only dropped one at a time
_MOST_SHOWN = 12  # statements in a message


def as_assumptions(assume: Assume, prior: Prior | None = None) -> tuple[str, ...]:
    """An `assume` argument as a tuple of texts, if the prior can hold any."""
    if not isinstance(assume, str | Iterable | None):
        raise InputError(f"{option('assume')} must be text or a list of texts, not {assume!r}")
    texts = (assume,) if isinstance(assume, str) else tuple(assume or ())
    if texts and isinstance(prior, LatentClass):
        raise PriorError(
            f"{option('assume')} speaks of each unit's responses, which LatentClass averages out; "
            f"use {option('prior', 'Canonical')}"
        )
    return texts


def restrictions_of(assumptions: Iterable[str], graph: ADMG, levels: Levels) -> Restrictions:
    """For each variable that is assumed something of.

    Raises:
        InputError: if an assumption is malformed, or they contradict each other.
    """
    claims: defaultdict[str, list[tuple[str, Event]]] = defaultdict(list)
    for text in assumptions:
        if parse_comparisons(text, levels):
            raise InputError(
                f"the assumption {text!r} is on the population, and only effect, sensitivity and check can use "
                "those; here an assumption must hold for every unit, such as 'X(Z=1) >= X(Z=0)'"
            )
        for event in parse_assumption(text, {name: levels[name] for name in graph.nodes}):
            _check(text, event, graph.parents(event.left.variable))
            _refuse_mediators(text, event, graph, levels)
            claims[event.left.variable].append((text, event))
    restrictions = {}
    for name, claimed in claims.items():

        def restriction(texts: Sequence[str], name: str = name) -> Restriction | None:
            return _restriction([c for c in claims[name] if c[0] in texts], graph.parents(name), levels)

        if (found := restriction(texts := list(dict(claimed)))) is None:
            raise contradiction(texts, lambda some: restriction(some) is None)
        restrictions[name] = found
    return restrictions


def on_units(assumptions: Iterable[str], levels: Levels) -> tuple[str, ...]:
    """Without those that are on the population."""
    return tuple(text for text in assumptions if not parse_comparisons(text, levels))


def is_tied(graph: ADMG, assumptions: Sequence[str], levels: Levels) -> bool:
    """Whether selection, latent levels or assumptions on the population keep the components from being solved apart."""
    return graph.measured != graph.nodes or on_units(assumptions, levels) != tuple(assumptions)


def assumptions_that_apply(assumptions: Sequence[str], graph: ADMG, levels: Levels) -> tuple[str, ...]:
    """Doing without an assumption that a graph cannot state only widens its ranges."""
    stated, known = [], {name: levels[name] for name in graph.nodes}
    for text in assumptions:
        with suppress(InputError):
            if not parse_comparisons(text, known):
                restrictions_of([text], graph, known)
            stated.append(text)
    return tuple(stated)


def contradiction(texts: Sequence[str], cannot_hold: Callable[[Sequence[str]], bool]) -> InputError:
    """The refusal of assumptions that cannot all hold, which names the fewest that cannot."""
    subsets = (some for size in range(1, len(texts)) for some in itertools.combinations(texts, size))
    fewest = list(next((s for s in itertools.islice(subsets, _MOST_SUBSETS) if cannot_hold(s)), texts))
    for text in list(fewest) if 2 ** len(texts) > _MOST_SUBSETS else ():
        if (others := [other for other in fewest if other != text]) and cannot_hold(others):
            fewest = others
    if len(fewest) == 1:
        return InputError(f"the assumption {fewest[0]!r} would contradict itself or the graph in every model")
    return InputError(f"the assumptions {listed(fewest)} contradict each other")


def impossible_cells(plan: Plan) -> np.ndarray:
    """Which observed cells the assumptions rule out."""
    cells, observation = plan.completions
    possible = np.ones(len(observation), bool)
    for table, rows, values in zip(plan.mechanisms, *plan.locate(cells), strict=True):
        if (allowed := table.restriction) is not None:
            possible &= (values < 0) | ((allowed.lowest[rows] <= values) & (values <= allowed.highest[rows]))
    return np.bincount(observation, possible) == 0


def refuse_impossible_cells(plan: Plan) -> None:
    if any(table.restriction for table in plan.mechanisms) and (ruled_out := impossible_cells(plan)).any():
        first = np.flatnonzero(ruled_out)[:1]
        raise PriorError(
            f"the assumptions rule out the cell {cell_labels(plan, plan.data, first)[0]}, which holds "
            f"{plan.data.counts[first[0]]:,.0f} observations; drop the assumption, or let check report on it"
        )


def _check(text: str, event: Event, parents: Names) -> None:
    variable = event.left.variable
    sides = [side for side in (event.left, event.right) if isinstance(side, Response)]
    settings = [setting for side in sides for setting in side.settings]
    if event.comparison not in ("=", "<=", ">="):
        fault = "must compare with >=, <= or ="
    elif any(side.variable != variable for side in sides):
        fault = "must speak of one variable's responses"
    elif strangers := [name for name, _ in settings if name not in parents]:
        fault = f"sets {strangers[0]!r}, which is not a parent of {variable!r} (it has {listed(parents) or 'none'})"
    elif any(isinstance(value, Response) for _, value in settings):
        fault = "must set parents to levels"
    else:
        return
    raise InputError(f"the assumption {text!r} {fault}")


def _refuse_mediators(text: str, event: Event, graph: ADMG, levels: Levels) -> None:
    """Y(X=1) >= Y(X=0) lets a mediator respond to X, but a restriction of Y's own table holds it fixed."""
    left, _, right = event
    if not isinstance(right, Response):
        return
    changed = {name for name, _ in set(left.settings) ^ set(right.settings)}
    passing = {name for name in graph.nodes if len(levels[name]) > 1}
    passing -= dict(left.settings).keys() & dict(right.settings).keys()
    reached = set(changed)
    while more := {child for parent, child in graph.directed if parent in reached} & passing - reached:
        reached |= more
    if not (mediators := sorted(reached.intersection(graph.parents(left.variable)) - changed)):
        return
    values = itertools.product(*(range(len(levels[name])) for name in mediators))
    held = [tuple(zip(mediators, each, strict=True)) for each in itertools.islice(values, _MOST_SHOWN + 1)]
    fixed = tuple(
        event._replace(
            left=left._replace(settings=left.settings + more),
            right=right._replace(settings=right.settings + more),
        )
        for more in held[:_MOST_SHOWN]
    )
    raise InputError(
        f"the assumption {text!r} covers the path through {listed(mediators)} too, and only what holds with every "
        f"other parent of {left.variable!r} held fixed can be assumed. For that, which says nothing of the path, "
        f"write {events_text(fixed, levels)!r}{' and so on' if held[_MOST_SHOWN:] else ''}; to assume it of the whole "
        f"effect, leave {listed(mediators)} out of the graph"
    )


def _restriction(claims: list[tuple[str, Event]], parents: Names, levels: Levels) -> Restriction | None:
    """None if the claims contradict each other."""
    variable, shape = claims[0][1].left.variable, [len(levels[parent]) for parent in parents]
    if (rows := math.prod(shape)) > MAX_TABLE_ENTRIES:
        raise SizeError(f"the parents of {variable!r} have more than {MAX_TABLE_ENTRIES:,} joint values")
    grid = np.arange(rows).reshape(shape)

    def rows_of(response: Response) -> np.ndarray:
        """With an axis for each parent, so that one which is named on neither side has one value on both."""
        named = {name: slice(value, value + 1) for name, value in response.settings if isinstance(value, int)}
        return grid[tuple(named.get(parent, slice(None)) for parent in parents)]

    lowest, highest = np.zeros(rows, np.int64), np.full(rows, len(levels[variable]) - 1)
    ordered = [np.empty((0, 2), np.int64)]
    for _, (left, comparison, right) in claims:
        if isinstance(right, Response):
            pairs = np.stack(np.broadcast_arrays(rows_of(left), rows_of(right)), axis=-1).reshape(-1, 2)
            ordered += [pairs] * (comparison != ">=") + [pairs[:, ::-1]] * (comparison != "<=")
            continue
        if comparison != "<=":
            np.maximum.at(lowest, rows_of(left), right)
        if comparison != ">=":
            np.minimum.at(highest, rows_of(left), right)
    pairs = np.concatenate(ordered)
    lowest, highest = raised(lowest, pairs), -raised(-highest, pairs[:, ::-1])
    if (lowest > highest).any():
        return None
    order = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(rows, rows))
    _, first, tie = np.unique(connected_components(order, connection="strong")[1], True, True)
    first, row_of = np.unique(first[tie], return_inverse=True)
    pairs = np.unique(row_of[pairs], axis=0)
    return Restriction(row_of, lowest[first], highest[first], pairs[pairs[:, 0] != pairs[:, 1]])


def raised(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The least values, from these up, with the first row of each pair at most the second. Rows come first."""
    values = values.copy()
    while (values[pairs[:, 0]] > values[pairs[:, 1]]).any():
        np.maximum.at(values, pairs[:, 1], values[pairs[:, 0]])
    return values
