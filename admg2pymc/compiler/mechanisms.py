"""How a variable follows from its parents and its hidden causes. Each kind of mechanism is one class."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from admg2pymc.compiler.elimination import Scope
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names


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
    def from_replica(self, entries: np.ndarray) -> np.ndarray:
        """The parameters, from the form in which the compiled sweeps hold them."""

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

    def from_replica(self, entries: np.ndarray) -> np.ndarray:
        return entries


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
