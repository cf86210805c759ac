"""Names that PyMC, ArviZ and netCDF all keep."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from admg2pymc.compiler.cells import plain_label
from admg2pymc.compiler.mechanisms import Additive, ChanceTable, Mechanism
from admg2pymc.compiler.plan import Latent, Plan

Coordinates = dict[str, Sequence[Hashable]]

LOGLIK = "loglik"
POTENTIAL = "tempered_loglik"
PROBABILITY = "probability"
CELL = "cell"
_MAX_LABELLED_ROWS = 10_000
_RESERVED = {"", "chain", "draw", "sample", LOGLIK, POTENTIAL, PROBABILITY, CELL}
# "/" and "::" mark nested groups, a final "__" marks a transformed variable, matplotlib typesets "$...$",
# and we build names with "(,:)".
_UNSAFE = re.compile(r'[%/:$(),"\\\x00-\x1f]|_(?=_\Z)|\A\s|\s\Z')


def safe_name(name: Hashable) -> str:
    """A variable's name in a form that is safe for a PyMC variable. Different names stay different.

    >>> safe_name("mg/dL"), safe_name("chain"), safe_name("größe")
    ('mg%2FdL', 'chain%', 'größe')
    """
    text = str(name)
    return f"{text}%" if text in _RESERVED else _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)


def name_of(role: str, *variables: str) -> str:
    """Such as "theta(X,Y)"."""
    return f"{role}({','.join(map(safe_name, variables))})"


def state_coordinates(latent: Latent) -> Coordinates:
    """Such as "state(X:Y)". A comma would do, but that nutpie splits a dimension's name there."""
    return {f"state({':'.join(map(safe_name, latent.members))})": range(latent.states)}


def table_coordinates(plan: Plan, table: Mechanism) -> Coordinates:
    """The labels along each axis of a table's parameters."""
    rows: Sequence[Hashable] = range(table.rows)
    if table.parents and len(row_of := table.responses.row_of) <= _MAX_LABELLED_ROWS:
        settings = [[f"{parent}={label}" for label in plan.levels[parent]] for parent in table.parents]
        tied = defaultdict(list)
        for row, setting in zip(row_of, itertools.product(*settings), strict=True):
            tied[row].append(", ".join(setting))
        rows = [plain_label(" or ".join(tied[row])) for row in range(table.rows)]
    coordinates = {name_of("row", table.name): rows}
    for latent in table.latents:
        coordinates |= state_coordinates(plan.latents[latent])
    if isinstance(table, ChanceTable):
        coordinates[name_of("level", table.name)] = list(map(plain_label, plan.levels[table.name]))
    return coordinates


def coordinates_by_role(plan: Plan, mechanism: Mechanism) -> dict[str, Coordinates]:
    """Of each array of `Mechanism.named`. An intercept belongs to the level that it leads up to."""
    if not isinstance(mechanism, Additive):
        return {mechanism.role: table_coordinates(plan, mechanism)}
    causes = [name_of("U", *plan.latents[latent].members) for latent in mechanism.latents]
    terms = [
        plain_label(name if each.shape[1] == 1 else f"{name}={labels[column]}")
        for name, labels, each in zip(
            [*mechanism.parents, *causes], mechanism.inputs, mechanism.predictors, strict=True
        )
        for column in range(each.shape[1])
    ]
    later: Coordinates = {name_of("later", mechanism.name): list(map(plain_label, mechanism.labels[1:]))}
    by_term: Coordinates = {name_of("term", mechanism.name): terms}
    return {
        "intercept": later,
        mechanism.role: by_term | (later if mechanism.coefficient_shape[1] > 1 else {}),
    }


def named_parameters(
    plan: Plan, drawn: Mapping[Any, np.ndarray]
) -> dict[str, tuple[np.ndarray, Coordinates]]:
    """Draws of a plan's weights and mechanisms, under the names that they have in the PyMC models."""
    named = {
        name_of("theta", *each.members): (drawn[each.members], state_coordinates(each))
        for each in plan.latents
    }
    for mechanism in plan.mechanisms:
        coordinates = coordinates_by_role(plan, mechanism)
        for role, values in mechanism.named(drawn[mechanism.name]).items():
            # The sweeps' responses are unsigned, and a difference of two would wrap round.
            signed = values.astype(np.promote_types(values.dtype, np.int8), copy=False)
            named[name_of(role, mechanism.name)] = signed, coordinates[role]
    return named
