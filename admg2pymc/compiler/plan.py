"""The plan of one c-component: all that a backend needs, and nothing of where it came from."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from admg2pymc.compiler.elimination import Product, Scope, eliminate, states_of
from admg2pymc.compiler.gaps import Completions, complete
from admg2pymc.compiler.mechanisms import Additive, ChanceTable, Labels, Mechanism, Restriction
from admg2pymc.data.table import CountTable
from admg2pymc.graph.admg import Names

if TYPE_CHECKING:
    from admg2pymc.compiler.questions import StatedBelief

NO_FACTOR = -1  # in place of a member's value, in a cell that does not read its table; equal to MISSING


class Latent(NamedTuple):
    """A hidden cause, or the private noise of an unconfounded variable."""

    members: Names
    states: int
    concentration: np.ndarray  # of the Dirichlet on its weights: one value for each state, or one for all

    @property
    def alpha(self) -> np.ndarray:
        """(states,)"""
        return np.broadcast_to(self.concentration, self.states)


class HiddenVariable(NamedTuple):
    """A hidden cause that has a mechanism of its own. It is a column that is missing in every row."""

    name: str
    cause: Names  # its key among a prior's `states`
    levels: Labels


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The model and counts of a component, or of a block that gaps have joined. Constants have no mechanism."""

    members: Names
    latents: tuple[Latent, ...]
    mechanisms: tuple[Mechanism, ...]  # parents before children
    few_states: bool  # response functions with fewer states than the default
    data: CountTable  # the observations of the members and their parents
    n: float  # the effective number of observations
    hidden: tuple[HiddenVariable, ...] = ()  # they have mechanisms, but are in neither `members` nor `data`
    beliefs: tuple[StatedBelief, ...] = ()  # each is on every plan that it reads

    @property
    def beta(self) -> float:
        """The inverse temperature of WBIC."""
        return 1 / math.log(self.n)

    @property
    def has_closed_form(self) -> bool:
        """Beliefs aside."""
        return not self.latents and len(self.mechanisms) <= 1 and not self.has_regression

    @property
    def has_regression(self) -> bool:
        return any(isinstance(mechanism, Additive) for mechanism in self.mechanisms)

    def is_all(self, kind: type[Mechanism]) -> bool:
        return all(isinstance(mechanism, kind) for mechanism in self.mechanisms)

    @property
    def chance_tables(self) -> tuple[ChanceTable, ...]:
        """The mechanisms, for an engine that takes no other kind."""
        assert self.is_all(ChanceTable)
        return cast(tuple[ChanceTable, ...], self.mechanisms)

    @property
    def first_entries(self) -> np.ndarray:
        """An entry is a row of a mechanism, numbered on from the earlier ones'. Where each starts, and the total."""
        return np.cumsum([0, *(mechanism.rows for mechanism in self.mechanisms)])

    @property
    def responses(self) -> Restriction:
        """Of all the entries."""
        each = zip((mechanism.responses for mechanism in self.mechanisms), self.first_entries, strict=False)
        moved = (r._replace(row_of=r.row_of + first, ordered=r.ordered + first) for r, first in each)
        return Restriction(*map(np.concatenate, zip(*moved, strict=True)))

    @cached_property
    def completions(self) -> Completions:
        return self.complete(self.data)

    def complete(self, observations: CountTable) -> Completions:
        if self.hidden:
            observations = observations.with_unobserved({each.name: each.levels for each in self.hidden})
        return complete({table.name: table.parents for table in self.mechanisms}, observations)

    def with_states(self, states: Mapping[Names, int]) -> Plan:
        latents = tuple(u._replace(states=states.get(u.members, u.states)) for u in self.latents)
        sizes = tuple(latent.states for latent in latents)
        plan = replace(
            self, latents=latents, mechanisms=tuple(each.resized(sizes) for each in self.mechanisms)
        )
        if not self.hidden:
            return plan
        hidden = tuple(
            each._replace(levels=type(each.levels)(range(states.get(each.cause, len(each.levels)))))
            for each in self.hidden
        )
        plan = replace(plan, hidden=hidden)
        mechanisms = cast(tuple[ChanceTable | Additive, ...], plan.mechanisms)
        return replace(plan, mechanisms=tuple(each.over(plan.levels) for each in mechanisms))

    def as_chances(self, concentrations: Sequence[float] | None = None) -> Plan:
        """With a table of chances for each mechanism, flat unless it is given a concentration."""
        pairs = zip(self.mechanisms, concentrations or [1.0] * len(self.mechanisms), strict=True)
        return replace(self, mechanisms=tuple(mechanism.as_chances(each) for mechanism, each in pairs))

    @property
    def states(self) -> dict[Names, int]:
        return {latent.members: latent.states for latent in self.latents}

    @property
    def all_states(self) -> dict[Names, int]:
        """Of the latents and of the hidden variables."""
        return self.states | {each.cause: len(each.levels) for each in self.hidden}

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(latent.states for latent in self.latents)

    @property
    def levels(self) -> Mapping[str, tuple[Hashable, ...]]:
        return {**self.data.levels, **{each.name: each.levels for each in self.hidden}}

    @property
    def scopes(self) -> list[Scope]:
        """The latents of each factor: the tables, then the weights, then the constant 1."""
        return [*(table.latents for table in self.mechanisms), *((k,) for k in range(len(self.latents))), ()]

    @property
    def table_entries(self) -> int:
        return sum(math.prod(table.parameter_shape) for table in self.mechanisms)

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
        rows = np.array([table.row_of(cells) for table in self.mechanisms])
        return rows, self.values(cells)

    def values(self, cells: CountTable) -> np.ndarray:
        """(tables, cells). A member that was set has no factor, though its value still serves its children."""
        columns = [np.where(cells.is_set(t.name), NO_FACTOR, cells.column(t.name)) for t in self.mechanisms]
        return np.array(columns, np.int64).reshape(len(self.mechanisms), len(cells.counts))

    def __repr__(self) -> str:
        prior = self.mechanisms[0].prior_name if self.mechanisms else "constant"
        lines = [f"{prior}, {len(self.data.counts):,} observed cells, {self.table_entries:,} table entries"]
        lines += [
            f"  latent of {', '.join(latent.members)}: {latent.states:,} states, "
            f"concentration {latent.alpha.mean():.3g}"
            for latent in self.latents
        ]
        lines += [
            f"  {table.name} | {', '.join(table.parents) or 'no parents'}: {table.levels} levels, "
            f"{'regression' if isinstance(table, Additive) else 'table'} {' x '.join(map(str, table.parameter_shape))}"
            for table in self.mechanisms
        ]
        return "\n".join(lines)
