"""What a family costs as a table or an additive mechanism, whose evidences are summed by their prior chances."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.logistic import (
    MAX_COEFFICIENTS,
    MAX_POINTS,
    Form,
    Regression,
    additive_cost,
    coefficients_in,
    has_room,
    start_without_slopes,
)
from admg2pymc.inference.dirichlet import Tally, count_table, index_cells, table_cost
from admg2pymc.runtime.jit import entry_point, inlined, step

NO_PARENT = -1
_NEGLIGIBLE_NATS = 8.0
_TOLERANCE = 0.1  # of what a step promises, which is then taken as gained


class Columns(NamedTuple):
    """The observed variables, each at its place."""

    codes: np.ndarray  # (variables, cells)
    sizes: np.ndarray
    predictors: np.ndarray  # each variable's (levels, width) in turn, flat
    shapes: np.ndarray  # (variables, 3): where its predictors start, their width, and 1 if it is cumulative
    concentrations: np.ndarray  # of a table, with equal chances
    # A cause's table is never held even. One without parents is not, so any parent would make even shares cheaper.
    cause_concentrations: np.ndarray


class Family(NamedTuple):
    """With the weights that share each cell's count among the joint states of its causes, the last varying fastest."""

    observed: np.ndarray  # the places of its observed parents, and then of an observed child
    child: int  # its place, or negative if it is hidden
    states: np.ndarray  # of each hidden parent, and then of a hidden child
    weights: np.ndarray  # (cells, joint states), flat
    chance: float  # that it is additive


class Room(NamedTuple):
    tally: Tally
    examples: np.ndarray  # a cell in each entry of the indexed table, or -1
    points: np.ndarray  # (3, points): each one's example, level of the further parent, and joint state
    regression: Regression


@entry_point
def price_each(columns: Columns, family: Family, extras: np.ndarray, room: Room) -> np.ndarray:
    """(extras, 2): the `price` of the family with each further parent."""
    size, prices = index_family(columns, family, room), np.empty((len(extras), 2))
    for place, extra in enumerate(extras):
        prices[place, 0], prices[place, 1] = price(columns, family, extra, size, room)
    return prices


@step
def index_family(columns: Columns, family: Family, room: Room) -> int:
    """Index the cells by the family's observed variables, and return the size of their table."""
    size = index_cells(columns.codes, columns.sizes, family.observed, len(family.observed), room.tally)
    if family.chance > 0 and size <= len(room.examples):
        for entry in range(size):
            room.examples[entry] = -1
        for cell in range(len(room.tally.entries)):
            room.examples[room.tally.entries[cell]] = cell
    return size


@step
def price(columns: Columns, family: Family, extra: int, size: int, room: Room) -> tuple[float, float]:
    """The indexed family's negative log evidence with one further parent, and the log odds that it is additive."""
    tally, joint = room.tally, len(family.weights) // len(room.tally.entries)
    entries = size if extra == NO_PARENT else size * columns.sizes[extra]
    if not joint or entries * joint > len(tally.counts):
        return np.inf, -np.inf
    steps = (joint, 1) if family.child < 0 else (1, entries)  # the child varies fastest
    stride = 0 if extra == NO_PARENT else size
    count_table(
        tally, entries, columns.codes[max(extra, 0)], stride, family.weights, joint, steps[0], steps[1]
    )
    form, rows = _form_of(columns, family, extra)
    may_be_additive = _is_on_offer(form, rows, family.chance) and _gather(
        columns, family, extra, size, form, room
    )
    concentrations = columns.cause_concentrations if family.child < 0 else columns.concentrations
    as_table = table_cost(tally, entries * joint, form.levels, concentrations)
    if not may_be_additive:
        return as_table, -np.inf
    return _either(as_table, room.regression, form, family.chance)


@inlined
def _is_on_offer(form: Form, rows: float, chance: float) -> bool:
    """Whether a family of so many rows may be additive. Unless that is stated, it has to save a parameter."""
    size = coefficients_in(form)
    is_small = size <= MAX_COEFFICIENTS and rows * form.levels <= MAX_POINTS
    return chance > 0 and is_small and form.width > 0 and size < rows * (form.levels - 1) + (chance == 1)


@step
def _either(as_table: float, regression: Regression, form: Form, chance: float) -> tuple[float, float]:
    as_table -= math.log(1 - chance)
    start_without_slopes(regression, form)
    as_additive = additive_cost(regression, form, _TOLERANCE, as_table + _NEGLIGIBLE_NATS) - math.log(chance)
    odds = as_table - as_additive
    return min(as_table, as_additive) - math.log1p(math.exp(-abs(odds))), odds


@step
def _form_of(columns: Columns, family: Family, extra: int) -> tuple[Form, float]:
    """And the rows of its table. A hidden node's states are taken in their order."""
    causes = len(family.states) - (family.child < 0)
    width, rows = causes, 1.0
    for cause in range(causes):
        rows *= family.states[cause]
    parents = len(family.observed) - (family.child >= 0)
    for place in range(parents + (extra != NO_PARENT)):
        parent = family.observed[place] if place < parents else extra
        width, rows = width + columns.shapes[parent, 1], rows * columns.sizes[parent]
    if family.child < 0:
        return Form(family.states[causes], width, True), rows
    return Form(columns.sizes[family.child], width, columns.shapes[family.child, 2] == 1), rows


@step
def _gather(columns: Columns, family: Family, extra: int, size: int, form: Form, room: Room) -> bool:
    """Make the counted table's filled entries the points of a regression, if there is room."""
    regression, counts = room.regression, room.tally.counts
    joint, is_hidden = len(family.weights) // len(room.tally.entries), family.child < 0
    further, points = 1 if extra == NO_PARENT else columns.sizes[extra], 0
    states = joint // form.levels if is_hidden else joint
    for level in range(form.levels):
        regression.starts[level] = points
        for entry in range(0 if is_hidden else level, size, 1 if is_hidden else form.levels):
            for value in range(further if room.examples[entry] >= 0 else 0):
                for state in range(states):
                    at = value * size + entry
                    at = (
                        at * joint + state * form.levels + level if is_hidden else state * size * further + at
                    )
                    if counts[at] > 0:
                        regression.counts[points] = counts[at]
                        room.points[0, points] = room.examples[entry]
                        room.points[1, points], room.points[2, points] = value, state
                        points += 1
    regression.starts[form.levels] = points
    if not has_room(form, points):
        return False
    _enter_predictors(columns, family, extra, states, points, room)
    return True


@step
def _enter_predictors(
    columns: Columns, family: Family, extra: int, joint: int, points: int, room: Room
) -> None:
    found, filled = room.regression.predictors, 0
    examples, values, states = room.points[0], room.points[1], room.points[2]
    parents = len(family.observed) - (family.child >= 0)
    for place in range(parents + (extra != NO_PARENT)):
        parent = family.observed[place] if place < parents else extra
        first, width, codes = columns.shapes[parent, 0], columns.shapes[parent, 1], columns.codes[parent]
        for predictor in range(first, first + width):
            for point in range(points):
                level = np.uint32(codes[examples[point]]) if parent != extra else values[point]
                found[np.uint64(filled + point)] = columns.predictors[np.uint64(predictor + level * width)]
            filled += points
    for cause in range(len(family.states) - (family.child < 0)):
        levels = family.states[cause]
        joint //= levels
        for point in range(points):
            state = states[point] // np.uint32(joint) % np.uint32(levels)
            found[np.uint64(filled + point)] = grade(state, levels)
        filled += points


@inlined
def grade(state: int, states: int) -> float:
    """A hidden parent's predictor, as `compiler.additive.predictors` gives it."""
    return (state - (states - 1) / 2) / math.sqrt(max(states - 1, 1))


@step
def enter_table(
    regression: Regression,
    form: Form,
    counts: np.ndarray,
    steps: tuple[int, int, int],
    predictors: np.ndarray,
    rows: int,
    states: int,
) -> None:
    """Make points of the entries of `counts` that `occur`. Its `steps` are of a level, a state and a row.

    `predictors` are those of each row in turn. A cause of more than one state is one further predictor.
    """
    points, point, given = 0, 0, form.width - (states > 1)
    for level in range(form.levels):
        for row in range(rows):
            points += states * occurs(counts, steps, level, row, states)
    for level in range(form.levels):
        regression.starts[level] = point
        for row in range(rows):
            for state in range(states * occurs(counts, steps, level, row, states)):
                regression.counts[point] = counts[level * steps[0] + state * steps[1] + row * steps[2]]
                for place in range(form.width):
                    value = predictors[row * given + place] if place < given else grade(state, states)
                    regression.predictors[place * points + point] = value
                point += 1
    regression.starts[form.levels] = points


@inlined
def occurs(counts: np.ndarray, steps: tuple[int, int, int], level: int, row: int, states: int) -> bool:
    """Whether EM reads this entry's chances: a member's in any state of the cause, or the cause's own."""
    found = states == 1
    for state in range(states):
        found |= counts[level * steps[0] + state * steps[1] + row * steps[2]] > 0
    return found


@entry_point
def price_table(
    counts: np.ndarray,
    rows: np.ndarray,
    form: Form,
    all_rows: int,
    chance: float,
    concentrations: np.ndarray,
    room: Room,
) -> tuple[float, float]:
    """As `price`, of the counts in some of a table's rows, flat. It leaves the coefficients in the room."""
    for entry in range(len(counts)):
        room.tally.counts[entry] = counts[entry]
    as_table = table_cost(room.tally, len(counts), form.levels, concentrations)
    if not _is_on_offer(form, float(all_rows), chance) or not has_room(form, len(counts)):
        return as_table, -np.inf
    enter_table(room.regression, form, counts, (1, 0, form.levels), rows.ravel(), len(rows), 1)
    return _either(as_table, room.regression, form, chance)
