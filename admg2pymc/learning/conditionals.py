"""Each row's table given its covariates, and the doubly robust scores of functions of that table.

The table is a product of kernels: the chances of each variable given its Markov pillow (Tian and Pearl 2002). A score
is a function's value at the predicted table, plus its gradient times the row's residuals over their chances. Its mean
is off by no more than a product of two learners' errors.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.language import Levels
from admg2pymc.data.table import MISSING, CountTable, Rows
from admg2pymc.errors import SizeError, listed
from admg2pymc.graph.admg import ADMG, Component, Names, causal_order, sorted_causes, split
from admg2pymc.learning.balancing import tilts
from admg2pymc.learning.continuous import shares_of, tilted
from admg2pymc.learning.crossfit import CrossFit, Target, clusters_of

MAX_CELLS = 4096
MAX_ENTRIES = 50_000_000  # rows times cells
MAX_REGRESSIONS = 200
THIN = 0.01  # a smaller chance is almost none, up to 10,000 rows; more rows can bear a smaller one
_FLOOR = 1e-10  # of a chance, so that ratios of products stay defined
_UNLIKELY = 5.3  # units expected where none is seen, which happens once in 200 times


@dataclass(frozen=True)
class Linearised:
    """A function of each row's table: its value there, and its gradient in the cells of some components."""

    value: np.ndarray  # (rows,)
    gradients: Mapping[Component, np.ndarray]  # (rows, cells)

    def plus(self, other: Linearised, times: float = 1.0) -> Linearised:
        gradients = dict(self.gradients)
        for component, gradient in other.gradients.items():
            gradients[component] = gradients.get(component, 0) + times * gradient
        return Linearised(self.value + times * other.value, gradients)

    def times(self, number: float) -> Linearised:
        return Linearised(number * self.value, {part: number * each for part, each in self.gradients.items()})


class Scores(NamedTuple):
    """The mean of `values` estimates that of the function."""

    values: np.ndarray  # (rows,)
    is_thin: np.ndarray  # (rows,) the function needs an arm that such a unit has almost no chance of
    shortfall: np.ndarray  # (rows,) how much lower the score could be, if nothing is known of those arms
    unseen_variance: (
        float  # of the mean, from arms that some other units might have had, and none like them did
    )
    step: float  # how far one more event in one arm could move the mean

    def plus(self, other: Scores) -> Scores:
        return Scores(
            self.values + other.values,
            self.is_thin | other.is_thin,
            self.shortfall + other.shortfall,
            self.unseen_variance + other.unseen_variance,
            max(self.step, other.step),
        )


class LearntTable:
    """The kernels of a graph's variables, learnt out of fold. Arrays have an axis for the rows and each variable.

    Args:
        table: With its rows. Only a variable that is in no other's pillow may have gaps, or be in `numbers`.
        known: (rows, levels) the chances of variables without causes, where those are known.
        numbers: (rows,) the values of continuous variables. Their levels in `table` are grids.
        unmodelled: Variables of which the graph is not to be trusted. Each is predicted from all before it.
    """

    def __init__(
        self,
        graph: ADMG,
        table: CountTable,
        fit: CrossFit,
        known: Mapping[str, np.ndarray] | None = None,
        numbers: Mapping[str, np.ndarray] | None = None,
        unmodelled: Collection[str] = (),
    ) -> None:
        assert table.rows is not None
        self.rows: Rows = table.rows
        self.names, self.levels, self._known = graph.nodes, table.levels, known or {}
        self._fit, self._numbers = fit, numbers or {}
        self._shares = self.rows.counts / self.rows.counts.sum()
        self._codes = {name: table.column(name)[self.rows.cell].astype(int) for name in self.names}
        last = [name for name in self.names if name in self._numbers or self._codes[name].min() == MISSING]
        self.pillows = pillows_of(graph, list(self._known), last, unmodelled)
        check_size(self.levels, self.pillows, len(self._shares))
        self.observed = {name: self._observed(name) for name in self.names}  # (rows, levels)
        self.kernels = {name: self._spread(chances, [name]) for name, chances in self._known.items()}
        self._answered: dict[str, np.ndarray] = {}  # the chance that a variable with gaps is seen
        self._learn([name for name in self.names if name not in self._known])
        self._chances: dict[Names, np.ndarray] = {}

    def c_factor(self, component: Component) -> np.ndarray:
        """(rows, cells): of its members' values when their parents are set. The last variable varies fastest."""
        return self._flat(self._product(component.members), component.variables)

    def chances(self, names: Names) -> np.ndarray:
        """(rows, cells): of the joint values of some variables, which are sorted."""
        if names not in self._chances:
            needed = set(names)
            for name in reversed(self.pillows):
                needed.update(self.pillows[name] if name in needed else ())
            self._chances[names] = self._flat(self._summed(self._product(needed), names), names)
        return self._chances[names]

    def scores(self, function: Linearised) -> Scores:
        count = len(self._shares)
        total = Scores(function.value, np.zeros(count, bool), np.zeros(count), 0.0, 0.0)
        for component, gradient in function.gradients.items():
            for name in (name for name in component.members if name not in self._known):
                others = self._product(other for other in component.members if other != name)
                family = (*self.pillows[name], name)
                slopes = self._summed(self._spread(gradient, component.variables) * others, family)
                part = self._correction(name, self._by_arm(slopes, name))
                total = total.plus(part)
        return total

    def _correction(self, name: str, slopes: np.ndarray) -> Scores:
        """`slopes` is (rows, arms, levels), where an arm is a joint value of the variable's pillow."""
        rows, arm = np.arange(len(slopes)), self._arm(name)
        spread, expected = (
            np.ptp(slopes, axis=2),
            (slopes * self._by_arm(self.kernels[name], name)).sum(axis=2),
        )
        if spread.max() <= 1e-9 * np.abs(slopes).max():
            return Scores(0.0 * rows, rows < 0, 0.0 * rows, 0.0, 0.0)
        chance = self.chances(self.pillows[name]) * self._answered.get(name, 1)
        is_in = (arm[:, None] == np.arange(chance.shape[1])) & (self._codes[name] != MISSING)[:, None]
        residual = is_in * ((slopes[rows, arm] * self.observed[name]).sum(axis=1)[:, None] - expected)
        # An arm that a unit's value hardly depends on may well be rare for it.
        need = np.maximum(spread / spread.max(), _FLOOR**2)
        usual = self._shares @ chance / (self._shares @ need)
        thin = min(THIN, math.sqrt(self._shares @ self._shares))
        least = np.where(is_in.any(axis=0), np.minimum(thin, usual / 10), thin)
        divisor = np.maximum(chance, least * need)
        is_beyond = (chance < np.where(is_in, chance, np.inf).min(axis=0)) & (chance < 10 * least * need)
        is_void = (is_beyond.sum(axis=0) * least >= 3) | ((chance * is_beyond).sum(axis=0) > _UNLIKELY)
        is_thin = ((chance < least * need) | (is_beyond & is_void)) & (need > 1e-6)
        corrections = residual / divisor
        if self._terms.size and not self._known.keys() >= set(self.pillows[name]):
            worth = self._shares[:, None] * need / divisor
            corrections *= tilts(self._terms, is_in * worth, chance * worth, clusters_of(self.rows))
        shortfall = is_thin * (expected + corrections - slopes.min(axis=2))
        noise = (residual**2).sum(axis=0) / np.maximum((is_in * need**2).sum(axis=0), _FLOOR)
        unseen = self._shares**2 @ ((is_beyond & ~is_thin) * need**2 * noise / divisor).sum(axis=1)
        steps = spread.max() * (self._shares @ self._shares) / usual[is_in.any(axis=0)]
        step = 0.0 if name in self._numbers else steps.max(initial=0)
        return Scores(corrections.sum(axis=1), is_thin.any(axis=1), shortfall.sum(axis=1), unseen, step)

    def _learn(self, names: list[str]) -> None:
        targets: dict[tuple[str, bool, int], Target] = {}
        for name in names:
            is_seen = self._codes[name] != MISSING
            values, classes = self._numbers.get(name, self._codes[name]), len(self.levels[name])
            for arm in range(self._size(self.pillows[name])):
                among = self._arm(name) == arm
                targets[name, False, arm] = Target(
                    values, classes * (name not in self._numbers), among & is_seen, name
                )
                if not is_seen.all():
                    targets[name, True, arm] = Target(1 * is_seen, 2, among)
        predicted = dict(zip(targets, self._fit.predict(list(targets.values())), strict=True))
        self._terms = self._fit.predictive_terms(list(targets.values()))
        for name in names:
            arms = range(self._size(self.pillows[name]))
            each = [
                self._as_chances(name, targets[name, False, arm], predicted[name, False, arm]) for arm in arms
            ]
            kernel = np.maximum(np.stack(each, axis=1), _FLOOR)
            self.kernels[name] = self._spread(
                kernel / kernel.sum(axis=2, keepdims=True), [*self.pillows[name], name]
            )
            if (name, True, 0) in predicted:
                self._answered[name] = np.column_stack([predicted[name, True, arm][:, 1] for arm in arms])

    def _as_chances(self, name: str, target: Target, predicted: np.ndarray) -> np.ndarray:
        """A mean is all that a grid of two points holds."""
        if target.classes:
            return predicted
        if len(grid := np.array(self.levels[name], float)) == 2:
            return shares_of(np.clip(predicted, *grid), grid)
        shares = self._fit.distribution(target, predicted, grid)
        return tilted(shares, grid, predicted) if self._fit.has_features else shares

    def _observed(self, name: str) -> np.ndarray:
        if name in self._numbers:
            return shares_of(self._numbers[name], np.array(self.levels[name], float))
        return 1.0 * (self._codes[name][:, None] == np.arange(len(self.levels[name])))

    def _size(self, names: Iterable[str]) -> int:
        return math.prod(len(self.levels[name]) for name in names)

    def _arm(self, name: str) -> np.ndarray:
        arm = np.zeros(len(self._shares), int)
        for other in self.pillows[name]:
            arm = arm * len(self.levels[other]) + self._codes[other]
        return arm

    def _product(self, names: Iterable[str]) -> np.ndarray:
        ones = np.ones((len(self._shares), *[1] * len(self.names)))
        return reduce(np.multiply, (self.kernels[name] for name in sorted(names)), ones)

    def _summed(self, array: np.ndarray, kept: Collection[str]) -> np.ndarray:
        return array.sum(tuple(1 + k for k, name in enumerate(self.names) if name not in kept), keepdims=True)

    def _shape(self, names: Collection[str]) -> tuple[int, ...]:
        return (len(self._shares), *(len(self.levels[name]) if name in names else 1 for name in self.names))

    def _spread(self, array: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """From an array over the cells of some variables, in their order."""
        array = array.reshape(len(array), *(len(self.levels[name]) for name in names))
        return array.transpose(0, *(1 + np.argsort(names))).reshape(self._shape(names))

    def _flat(self, array: np.ndarray, names: Collection[str]) -> np.ndarray:
        return np.broadcast_to(array, self._shape(names)).reshape(len(array), -1)

    def _by_arm(self, array: np.ndarray, name: str) -> np.ndarray:
        moved = np.moveaxis(array, 1 + self.names.index(name), -1)
        return moved.reshape(len(array), -1, len(self.levels[name]))


def check_size(levels: Levels, pillows: Mapping[str, Names], rows: int) -> None:
    cells, *arms = (math.prod(len(levels[name]) for name in names) for names in (pillows, *pillows.values()))
    for size, limit, unit in (
        (cells, MAX_CELLS, "joint values"),
        (cells * rows, MAX_ENTRIES, "joint values over all the rows"),
        (sum(arms), MAX_REGRESSIONS, "regressions to learn"),
    ):
        if size > limit:
            raise SizeError(
                f"{listed(pillows)} have {size:,} {unit}, past the limit of {limit:,} with covariates or a "
                "continuous outcome; merge levels, or leave out variables that the query does not need"
            )


def pillows_of(
    graph: ADMG, first: Sequence[str], last: Collection[str], unmodelled: Collection[str]
) -> dict[str, Names]:
    """In a causal order, the earlier variables that each depends on: those of its district so far, and their parents.

    Those in `first` have no causes, and those in `last` no children.
    """
    order = causal_order({name: graph.parents(name) for name in graph.nodes})
    order.sort(key=lambda name: (name in last) - (name in first))
    pillows = {}
    for place, name in enumerate(order):
        so_far = set(order[: place + 1])
        past = ADMG(
            [edge for edge in graph.directed if edge[1] in so_far],
            [so_far.intersection(cause) for cause in sorted_causes(graph)],
            so_far,
        )
        (district,) = (part for part in split(past) if name in part.members)
        earlier = {
            other
            for other in so_far
            if name in unmodelled and other not in last and any(other in edge for edge in graph.directed)
        }
        pillows[name] = () if name in first else tuple(sorted({*district.variables, *earlier} - {name}))
    return pillows


def standard_error(rows: Rows, scores: np.ndarray) -> float:
    """Of the mean of the rows' scores, under their weights, clusters and strata."""
    centred = (scores - np.average(scores, weights=rows.counts)) / rows.counts.sum()
    bessel = len(scores) / (len(scores) - 1) if rows.survey is None else 1
    return math.sqrt(bessel * rows.covariance(centred[:, None]).item())


def degrees_of_freedom(rows: Rows) -> float:
    return max(rows.counts.sum() - 1, 1) if rows.survey is None else rows.survey.degrees_of_freedom
