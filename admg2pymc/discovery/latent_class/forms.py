"""Which families may be additive, with their predictors, and the likeliest table of one family."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.additive import additive_chances, is_cumulative, predictors
from admg2pymc.data.order import Graded
from admg2pymc.data.table import CountTable
from admg2pymc.discovery.latent_class.logistic import MAX_COEFFICIENTS, MAX_POINTS, Form, Regression
from admg2pymc.discovery.latent_class.pricing import Columns, Room, price_table
from admg2pymc.graph.admg import Names
from admg2pymc.inference.conjugate import likeliest_concentration
from admg2pymc.inference.dirichlet import MAX_TABLE_CELLS, Tally
from admg2pymc.inference.families import Cells
from admg2pymc.priors import LatentClass

_CHANCES = {None: 0.5, "table": 0.0, "additive": 1.0}
_thread = threading.local()


class Scale(NamedTuple):
    """A node as an additive mechanism reads it."""

    predictors: np.ndarray  # (levels, width)
    cumulative: bool

    @classmethod
    def of(cls, levels: tuple[Hashable, ...]) -> Scale:
        too_wide = len(levels) > MAX_COEFFICIENTS and not is_cumulative(levels)
        # The predictors of so many levels are never read, and would fill the memory.
        values = np.broadcast_to(0.0, (1, len(levels))) if too_wide else predictors(levels)
        return cls(values, len(levels) <= 2 or is_cumulative(levels))

    @classmethod
    def of_cause(cls, states: int) -> Scale:
        return cls.of(Graded(range(states)))


class Forms:
    def __init__(self, table: CountTable, prior: LatentClass) -> None:
        self.nodes, self._prior = table.variables, prior
        self.scales = [Scale.of(table.levels[name]) for name in table.variables]
        self.are_tables = prior.mechanisms == "table"
        blocks = [scale.predictors for scale in self.scales]
        self._predictors = np.concatenate([block.ravel() for block in blocks])
        starts = np.cumsum([0, *(block.size for block in blocks[:-1])])
        widths, kinds = [block.shape[1] for block in blocks], [scale.cumulative for scale in self.scales]
        self._shapes = np.column_stack([starts, widths, kinds]).astype(np.int64)

    def chance(self, key: str | Names) -> float:
        """That a variable is additive, or a cause, which is keyed by its members."""
        return _CHANCES[self._prior.mechanism_of(key)]

    def columns(self, cells: Cells, concentrations: np.ndarray, of_causes: np.ndarray) -> Columns:
        shapes = self._shapes[list(cells.slots)]
        return Columns(cells.columns, cells.sizes, self._predictors, shapes, concentrations, of_causes)


def room_for(entries: np.ndarray) -> Room:
    """Scratch arrays, which are this thread's but for `entries`."""
    if not hasattr(_thread, "room"):
        examples, points = np.empty(MAX_TABLE_CELLS, np.int32), np.empty((3, MAX_POINTS), np.uint32)
        _thread.room = Room(Tally.of(0, MAX_TABLE_CELLS), examples, points, Regression.empty())
    return _thread.room._replace(tally=_thread.room.tally._replace(entries=entries))


def fitted_table(
    counts: np.ndarray, child: Scale, parents: Sequence[Scale], chance: float, concentrations: np.ndarray
) -> tuple[float, np.ndarray]:
    """The cost of `counts[row, level]`, and the log chances of its likelier form. The first parent varies fastest."""
    seen, levels = np.flatnonzero(counts.any(axis=1)), counts.shape[1]
    form = Form(levels, sum(scale.predictors.shape[1] for scale in parents), child.cumulative)
    rows, stride = np.empty((len(counts), 0)), 1
    for scale in parents if chance and counts.size <= MAX_POINTS and form.width < MAX_COEFFICIENTS else ():
        rows = np.hstack([rows, scale.predictors[np.arange(len(counts)) // stride % len(scale.predictors)]])
        stride *= len(scale.predictors)
    room = room_for(np.empty(0, np.uint32))
    cost, odds = price_table(
        counts[seen].ravel(), rows[seen], form, len(counts), chance, concentrations, room
    )
    if odds > 0:
        return cost, np.log(_chances(room.regression.coefficients, rows, form).clip(1e-300))
    row, level = np.nonzero(counts[seen])
    table = counts + likeliest_concentration(counts[seen][row, level], row, levels, concentrations)
    return cost, np.log(table / table.sum(axis=1, keepdims=True))


def _chances(coefficients: np.ndarray, rows: np.ndarray, form: Form) -> np.ndarray:
    cuts = form.levels - 1
    if form.cumulative:
        linear = rows @ coefficients[cuts : cuts + form.width, None]
        return additive_chances(linear, coefficients[:cuts], True)
    blocks = coefficients[: cuts * (form.width + 1)].reshape(cuts, -1)
    return additive_chances(rows @ blocks[:, :-1].T, blocks[:, -1], False)
