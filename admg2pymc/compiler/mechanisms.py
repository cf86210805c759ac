"""How a variable follows from its parents and its hidden causes. Each kind of mechanism is one class."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from admg2pymc.compiler.additive import (
    COEFFICIENT_SCALE,
    INTERCEPT_SCALE,
    additive_chances,
    is_cumulative,
    predictors,
)
from admg2pymc.compiler.elimination import Scope
from admg2pymc.data.table import CountTable, number_rows
from admg2pymc.graph.admg import Names

Labels = tuple[Hashable, ...]

_ORDERING_SWEEPS = 40


class Restriction(NamedTuple):
    """The response functions that a member may have. Parent rows that must agree share one row of its table."""

    row_of: np.ndarray  # (parent rows,)
    lowest: np.ndarray  # (rows,) the least value of each, given all the rest
    highest: np.ndarray
    ordered: np.ndarray  # (pairs, 2) rows of which the first has at most the second's value


@dataclass(frozen=True, eq=False)
class Mechanism(ABC):
    """A row is a joint value of the observed parents."""

    role: ClassVar[str]  # names the parameters in models and traces, as in "xi(Y)"
    prior_name: ClassVar[str]

    name: str
    parents: Names
    rows: int
    latents: Scope
    latent_sizes: tuple[int, ...]
    levels: int
    restriction: Restriction | None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, *self.latent_sizes)

    @property
    @abstractmethod
    def parameter_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def chances(self, parameters: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(draws, cells, *latent_sizes): of each cell's value in its row. `parameters` starts with the draws."""

    @abstractmethod
    def table(self, parameters: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(draws, cells, *latent_sizes, levels): the chance of every value in each cell's row."""

    @abstractmethod
    def draw_prior(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """(draws, *parameter_shape)"""

    def from_replica(self, entries: np.ndarray) -> np.ndarray:
        """The parameters, from the form in which the compiled sweeps hold them."""
        return entries

    def named(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        """The parameters by role, as models and traces hold them."""
        return {self.role: parameters}

    @property
    def responses(self) -> Restriction:
        """The restriction, or one that allows everything."""
        rows = np.arange(self.rows)
        return self.restriction or Restriction(
            rows, 0 * rows, 0 * rows + self.levels - 1, np.empty((0, 2), np.int64)
        )

    @property
    def allowed(self) -> np.ndarray:
        """(rows, levels): the values that the restriction leaves each row."""
        values, (_, lowest, highest, _) = np.arange(self.levels), self.responses
        return (lowest[:, None] <= values) & (values <= highest[:, None])

    def row_of(self, cells: CountTable) -> np.ndarray:
        """The row that each cell reads. A parent is missing only where that does not matter."""
        index = cells.row_index(self.parents)
        return index if self.restriction is None else self.restriction.row_of[index]

    def resized(self, sizes: tuple[int, ...]) -> Mechanism:
        """For other numbers of states of the plan's latents."""
        return replace(self, latent_sizes=tuple(sizes[latent] for latent in self.latents))

    def as_chances(self, concentration: float = 1.0) -> ChanceTable:
        """The table of chances over the same rows and states."""
        return ChanceTable(
            self.name,
            self.parents,
            self.rows,
            self.latents,
            self.latent_sizes,
            self.levels,
            self.restriction,
            np.full(self.levels, float(concentration)),
        )


@dataclass(frozen=True, eq=False)
class ResponseFunction(Mechanism):
    """One value for each row and state, uniform on those that the restriction allows."""

    role = "xi"
    prior_name = "Canonical"

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        return self.shape

    def chances(self, parameters: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return parameters[:, rows] == values.astype(parameters.dtype).reshape(-1, *[1] * len(self.latents))

    def table(self, parameters: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.eye(self.levels)[parameters[:, rows]]

    def draw_prior(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Rows that are ordered get Gibbs sweeps from the least table, since rejection may almost never accept."""
        _, lowest, highest, ordered = self.responses
        shape = (draws, *self.latent_sizes)
        drawn = np.stack([np.full(shape, low, np.int16) for low in lowest])
        for sweep in range(_ORDERING_SWEEPS):
            for row in np.unique(ordered) if sweep else range(self.rows):
                low = drawn[ordered[ordered[:, 1] == row, 0]].max(axis=0, initial=lowest[row])
                high = drawn[ordered[ordered[:, 0] == row, 1]].min(axis=0, initial=highest[row])
                drawn[row] = rng.integers(low, high + 1, dtype=np.int16)
        return np.moveaxis(drawn, 0, 1)


@dataclass(frozen=True, eq=False)
class ChanceTable(Mechanism):
    """A Dirichlet vector of chances for each row and state."""

    role = "p"
    prior_name = "LatentClass"

    concentration: np.ndarray  # (levels,)

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        return (*self.shape, self.levels)

    def chances(self, parameters: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.moveaxis(parameters, -1, 2)[:, rows, values]

    def from_replica(self, entries: np.ndarray) -> np.ndarray:
        return np.exp(entries)

    def table(self, parameters: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return parameters[:, rows]

    def draw_prior(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        return rng.dirichlet(self.concentration, (draws, *self.shape))

    def over(self, levels: Mapping[str, Labels]) -> ChanceTable:
        """For other numbers of states of the hidden variables."""
        rows, size = math.prod(len(levels[parent]) for parent in self.parents), len(levels[self.name])
        return replace(self, rows=rows, levels=size, concentration=np.resize(self.concentration, size))


@dataclass(frozen=True, eq=False)
class Additive(Mechanism):
    """A logistic regression on the parents and the states, as `compiler.additive` defines it.

    Its parameters are the intercepts, then a row of coefficients for each term. Its rows may be too many to number,
    so each is spelt out as the parents' codes.
    """

    role = "beta"
    prior_name = "LatentClass"

    labels: Labels
    inputs: tuple[Labels, ...]  # of the parents, then of the latents

    @property
    def cumulative(self) -> bool:
        return is_cumulative(self.labels)

    @cached_property
    def predictors(self) -> list[np.ndarray]:
        return [predictors(labels) for labels in self.inputs]

    @cached_property
    def terms(self) -> list[slice]:
        """The rows of the coefficients that belong to each input."""
        ends = np.cumsum([0, *(each.shape[1] for each in self.predictors)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    @property
    def coefficient_shape(self) -> tuple[int, int]:
        return self.terms[-1].stop, 1 if self.cumulative else self.levels - 1

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        return (self.levels - 1 + math.prod(self.coefficient_shape),)

    @property
    def scales(self) -> np.ndarray:
        """Of each parameter's normal prior."""
        sizes = self.levels - 1, math.prod(self.coefficient_shape)
        return np.repeat([INTERCEPT_SCALE, COEFFICIENT_SCALE], sizes)

    def split(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the intercepts and of the coefficients."""
        intercepts, coefficients = np.split(parameters, [self.levels - 1], axis=-1)
        return intercepts, coefficients.reshape(*parameters.shape[:-1], *self.coefficient_shape)

    def named(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        intercepts, coefficients = self.split(parameters)
        is_one_logit = self.coefficient_shape[1] == 1
        return {"intercept": intercepts, self.role: coefficients[..., 0] if is_one_logit else coefficients}

    def row_of(self, cells: CountTable) -> np.ndarray:
        return np.maximum(cells.codes[:, list(map(cells.variables.index, self.parents))], 0)

    def design(self, rows: np.ndarray) -> np.ndarray:
        """(cells, *latent_sizes, terms)"""
        cells, *states = np.indices((len(rows), *self.latent_sizes))
        codes = [*(column[cells] for column in rows.T), *states]
        return np.concatenate([each[code] for each, code in zip(self.predictors, codes, strict=True)], -1)

    def table(self, parameters: np.ndarray, rows: np.ndarray) -> np.ndarray:
        (intercepts, coefficients), design = self.split(parameters), self.design(rows)
        linear = np.moveaxis(np.tensordot(coefficients.T, design, (1, -1)), 0, -1)
        return additive_chances(linear, intercepts[:, *[None] * (design.ndim - 1)], self.cumulative)

    def chances(self, parameters: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        distinct = number_rows(list(rows.T), len(rows))
        table = np.moveaxis(self.table(parameters, rows[np.unique(distinct, return_index=True)[1]]), -1, 1)
        entries = table.reshape(len(table), -1, *self.latent_sizes)
        return entries.take(np.maximum(values, 0) * table.shape[2] + distinct, axis=1)

    def draw_prior(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        parameters = rng.normal(0, self.scales, (draws, *self.parameter_shape))
        if self.cumulative:
            self.split(parameters)[0].sort(axis=-1)
        return parameters

    def resized(self, sizes: tuple[int, ...]) -> Additive:
        new = tuple(sizes[latent] for latent in self.latents)
        observed, hidden = self.inputs[: len(self.parents)], self.inputs[len(self.parents) :]
        states = (type(labels)(range(size)) for labels, size in zip(hidden, new, strict=True))
        return replace(self, latent_sizes=new, inputs=(*observed, *states))

    def over(self, levels: Mapping[str, Labels]) -> Additive:
        """For other numbers of states of the hidden variables."""
        parents, labels = [levels[parent] for parent in self.parents], levels[self.name]
        inputs = (*parents, *self.inputs[len(parents) :])
        return replace(
            self, rows=math.prod(map(len, parents)), levels=len(labels), labels=labels, inputs=inputs
        )
