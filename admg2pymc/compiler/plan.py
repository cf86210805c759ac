"""The plan of one c-component: all that a backend needs, and nothing of where it came from."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admg2pymc.compiler.elimination import Product, Scope, eliminate, states_of
from admg2pymc.compiler.gaps import Completions, complete
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names

NO_FACTOR = -1  # in place of a member's value, in a cell that does not read its table; equal to MISSING


class Latent(NamedTuple):
    """A hidden cause, or the private noise of an unconfounded variable."""

    members: Names
    states: int
    concentration: float


class Restriction(NamedTuple):
    """The response functions that a member may have. Parent rows that must agree share one row of its table."""

    row_of: np.ndarray  # (parent rows,)
    lowest: np.ndarray  # (rows,) the least value of each, given all the rest
    highest: np.ndarray
    ordered: np.ndarray  # (pairs, 2) rows of which the first has at most the second's value


class Table(NamedTuple):
    """The mechanism of one member."""

    name: str
    parents: Names
    rows: int
    latents: Scope
    latent_sizes: tuple[int, ...]
    levels: int
    concentration: float  # of each entry of a row of probabilities; 0 in a deterministic table
    restriction: Restriction | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, *self.latent_sizes)

    @property
    def responses(self) -> Restriction:
        """The restriction, or one that allows everything."""
        rows = np.arange(self.rows)
        return self.restriction or Restriction(
            rows, 0 * rows, 0 * rows + self.levels - 1, np.empty((0, 2), np.int64)
        )

    def row_of(self, cells: CountTable) -> np.ndarray:
        """The row that each cell reads. A parent is missing only where that does not matter."""
        index = cells.row_index(self.parents)
        return index if self.restriction is None else self.restriction.row_of[index]


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The model and counts of a component, or of a block that gaps have joined. Members of one level have no table."""

    members: Names
    latents: tuple[Latent, ...]
    tables: tuple[Table, ...]  # parents before children
    deterministic: bool  # whether tables hold values, and not probabilities
    few_states: bool  # deterministic tables with fewer states than the default
    data: CountTable  # the observations of the members and their parents
    n: float  # the effective number of observations

    @property
    def beta(self) -> float:
        """The inverse temperature of WBIC."""
        return 1 / math.log(self.n)

    @property
    def has_closed_form(self) -> bool:
        return not self.latents and len(self.tables) <= 1

    @property
    def responses(self) -> Restriction:
        """Of all the tables, with their rows numbered on from each other."""
        first, own = (
            np.cumsum([0, *(table.rows for table in self.tables)]),
            [t.responses for t in self.tables],
        )
        moved = (
            r._replace(row_of=r.row_of + k, ordered=r.ordered + k) for r, k in zip(own, first, strict=False)
        )
        return Restriction(*map(np.concatenate, zip(*moved, strict=True)))

    @cached_property
    def completions(self) -> Completions:
        return self.complete(self.data)

    def complete(self, observations: CountTable) -> Completions:
        return complete({table.name: table.parents for table in self.tables}, observations)

    def with_states(self, states: Mapping[Names, int]) -> Plan:
        latents = tuple(own._replace(states=states.get(own.members, own.states)) for own in self.latents)
        sized = (
            own._replace(latent_sizes=tuple(latents[k].states for k in own.latents)) for own in self.tables
        )
        return replace(self, latents=latents, tables=tuple(sized))

    def with_concentrations(self, concentrations: Sequence[float]) -> Plan:
        pairs = zip(self.tables, concentrations, strict=True)
        return replace(self, tables=tuple(table._replace(concentration=each) for table, each in pairs))

    @property
    def states(self) -> dict[Names, int]:
        return {latent.members: latent.states for latent in self.latents}

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(latent.states for latent in self.latents)

    @property
    def levels(self) -> Mapping[str, tuple[Hashable, ...]]:
        return self.data.levels

    @property
    def scopes(self) -> list[Scope]:
        """The latents of each factor: the tables, then the weights, then the constant 1."""
        return [*(table.latents for table in self.tables), *((k,) for k in range(len(self.latents))), ()]

    def table_shape(self, table: Table) -> tuple[int, ...]:
        """The shape of a table's parameters."""
        return table.shape if self.deterministic else (*table.shape, table.levels)

    @property
    def table_entries(self) -> int:
        return sum(math.prod(self.table_shape(table)) for table in self.tables)

    @cached_property
    def products(self) -> list[Product]:
        """The products that give each cell's probability."""
        return eliminate(self.scopes, self.sizes)

    @property
    def terms(self) -> int:
        """The multiplications in one evaluation of the likelihood."""
        return len(self.completions.observation) * sum(
            states_of(product.joint, self.sizes) for product in self.products
        )

    def locate(self, cells: CountTable) -> tuple[np.ndarray, np.ndarray]:
        """The row that each cell reads in each table, and the value that it needs there."""
        rows = np.array([table.row_of(cells) for table in self.tables])
        return rows, self.values(cells)

    def values(self, cells: CountTable) -> np.ndarray:
        """(tables, cells). A member that was set has no factor, though its value still serves its children."""
        columns = [np.where(cells.is_set(t.name), NO_FACTOR, cells.column(t.name)) for t in self.tables]
        return np.array(columns, np.int64).reshape(len(self.tables), len(cells.counts))

    def __repr__(self) -> str:
        prior = "Canonical" if self.deterministic else "LatentClass"
        lines = [f"{prior}, {len(self.data.counts):,} observed cells, {self.table_entries:,} table entries"]
        lines += [
            f"  latent of {', '.join(latent.members)}: {latent.states:,} states, "
            f"concentration {latent.concentration:.3g}"
            for latent in self.latents
        ]
        lines += [
            f"  {table.name} | {', '.join(table.parents) or 'no parents'}: {table.levels} levels, "
            f"table {' x '.join(map(str, self.table_shape(table)))}"
            for table in self.tables
        ]
        return "\n".join(lines)
