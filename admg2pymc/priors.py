"""Priors over a graph's parameters, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from admg2pymc.beliefs import as_beliefs
from admg2pymc.errors import PriorError, listed, option, positive, whole, with_near_matches
from admg2pymc.graph.admg import Names, sorted_names

Value = TypeVar("Value", int, float)
PerCause: TypeAlias = Value | Mapping[Any, Value] | None
Exogenous = Callable[[str, int], Any]
MechanismFunction = Callable[
    [str, dict[str, tuple[Hashable, ...]], tuple[Hashable, ...], tuple[int, ...]], Any
]

CAUSE_CONCENTRATION = 1.0
TABLE_CONCENTRATION = 0.5
# Under one concentration for all, nearly deterministic tables lose their edges, or else even ones get causes.
# Without the last, a variable of many even levels would take any parent that spreads its counts thin.
SEARCH_CONCENTRATIONS = (0.5, 2.0, 0.125, 0.03125, 1e6)
MECHANISMS = ("table", "additive")
MAX_CHOSEN_STATES = 16
SIMULATED_STATES = 4
_whole, _positive = partial(whole, least=1, error=PriorError), partial(positive, error=PriorError)


@dataclass(frozen=True)
class Canonical:
    """Dirichlet weights on exogenous states, with deterministic tables. Assumes nothing of hidden causes.

    Args:
        concentration: Dirichlet concentration per state; by default min(1, 4 / states).
        states: States of each exogenous variable; by default the product of the level counts of its
            component and that component's parents. This and `concentration` take one value, or a dict keyed
            by a cause's members, where `("Z",)` is the private noise of an unconfounded Z.
        exogenous: `exogenous(name, size)` returns a PyMC simplex variable to use as the weights, or None.
        mechanism: `mechanism(name, parent_levels, levels, latent_sizes)` returns an integer tensor of shape
            (parent rows, *latent_sizes) that holds positions in `levels`, or None to keep the default.
        beliefs: A distribution for each of some queries, such as `pm.Normal.dist(0.3, 0.05)` or its text
            `"Normal(0.3, 0.05)"`. Each multiplies the rest of the prior by its density at the query's value.
    """

    concentration: PerCause[float] = None
    states: PerCause[int] = None
    exogenous: Exogenous | None = None
    mechanism: MechanismFunction | None = None
    beliefs: Mapping[str, Any] | None = None
    edited: bool | None = field(default=None, init=False)  # see `as_edited`

    def __post_init__(self) -> None:
        object.__setattr__(self, "beliefs", as_beliefs(self.beliefs))
        _check_per_cause(self)
        for name in ("exogenous", "mechanism"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise PriorError(f"{name} must be a function, not {getattr(self, name)!r}")
        if self.exogenous is not None and self.concentration is not None:
            raise PriorError(
                "exogenous replaces the Dirichlet weights, so concentration would have no effect"
            )


@dataclass(frozen=True)
class LatentClass:
    """Hidden causes of a few states, and mechanisms that are tables or regressions. The few states are an assumption.

    Args:
        states: States of each hidden cause. Where it is silent they are from 2 to `max_states`.
        concentration: Dirichlet concentration per state of a cause; 1 by default. This and `states` take
            one value, or a dict keyed by a cause's members.
        table_concentration: Dirichlet concentration per table cell, or several, of which each table has any
            one with equal chance. It is 1/2 by default, except in `discover`, whose result states its own.
        max_states: `score` and `discover` choose the best number of states up to this, 16 by default.
            `graph_posterior` sums over them, and `simulate` takes this many; 4 by default in both.
        mechanisms: "table", "additive" for logistic regressions, or a dict that says it of some variables and hidden
            causes. The default is a table, except for a child of a continuous variable, and `discover` chooses.
        beliefs: As for `Canonical`, but not about counterfactuals.
    """

    states: PerCause[int] = None
    concentration: PerCause[float] = None
    table_concentration: float | Sequence[float] | None = None
    max_states: int | None = None
    mechanisms: str | Mapping[Any, str] | None = None
    beliefs: Mapping[str, Any] | None = None
    edited: bool | None = field(default=None, init=False)  # see `as_edited`

    def __post_init__(self) -> None:
        object.__setattr__(self, "beliefs", as_beliefs(self.beliefs))
        _check_per_cause(self)
        if (given := self.table_concentration) is not None:
            several = given if isinstance(given, list | tuple) and given else [given]
            values = tuple(_positive("table_concentration", value) for value in several)
            object.__setattr__(self, "table_concentration", values if len(values) > 1 else values[0])
        if self.max_states is not None:
            object.__setattr__(self, "max_states", _whole("max_states", self.max_states, least=2))
        if isinstance(kinds := self.mechanisms, Mapping):
            object.__setattr__(self, "mechanisms", {_key(key): _kind(kind) for key, kind in kinds.items()})
        elif kinds is not None:
            _kind(kinds)

    def mechanism_of(self, *keys: str | Names) -> str | None:
        """The kind that is stated for a variable, or for a hidden cause by its name or its members."""
        if not isinstance(self.mechanisms, Mapping):
            return self.mechanisms
        return next((self.mechanisms[key] for key in keys if key in self.mechanisms), None)

    @property
    def table_concentrations(self) -> tuple[float, ...]:
        """The concentrations that a table may have."""
        given = self.table_concentration or TABLE_CONCENTRATION
        return tuple(given) if isinstance(given, Sequence) else (given,)


Prior = Canonical | LatentClass


def as_prior(prior: Prior | None) -> Prior:
    """A prior argument, with `Canonical()` for None."""
    if prior is None:
        return Canonical()
    if not isinstance(prior, Prior):
        raise PriorError(f"prior must be Canonical(...) or LatentClass(...), not {prior!r}")
    if prior.edited:
        raise PriorError(
            "this prior is that of models that were edited, and does not hold the edits; "
            "pass the models to fit or score, or the fit itself to effect"
        )
    return prior


def as_edited(prior: Prior) -> Prior:
    """For the result of edited models, so that its prior never passes for the one that they were compiled with."""
    marked = replace(prior)
    object.__setattr__(marked, "edited", True)
    return marked


def is_custom(prior: Prior) -> bool:
    """Whether the user's functions or edits stand in for part of the prior."""
    return bool(prior.edited or (isinstance(prior, Canonical) and (prior.exogenous or prior.mechanism)))


def is_unrestricted(prior: Prior) -> bool:
    """Whether the prior leaves a graph its whole model, so that equivalent graphs have the same."""
    return isinstance(prior, Canonical) and prior.states is None and not (is_custom(prior) or prior.beliefs)


def check_members(prior: Prior, variables: Names) -> None:
    """For a search: refuse beliefs, and a per-cause setting that names a variable which is not there."""
    if prior.beliefs:
        raise PriorError("a search cannot take beliefs about queries; give them to fit, effect or compare")
    for name in ("states", "concentration"):
        setting = getattr(prior, name)
        named = {member for cause in setting for member in cause} if isinstance(setting, Mapping) else set()
        if unknown := [with_near_matches(member, variables) for member in sorted(named - set(variables))]:
            raise PriorError(f"{name} is set for a variable that is not in the data: {', '.join(unknown)}")


def setting_for(setting: PerCause[Value], cause: Names) -> Value | None:
    """A prior's `states` or `concentration` for one cause, or None where the default applies."""
    return setting.get(cause) if isinstance(setting, Mapping) else setting


def _check_per_cause(prior: Canonical | LatentClass) -> None:
    for name, check in (("states", _whole), ("concentration", _positive)):
        setting = getattr(prior, name)
        if isinstance(setting, Mapping):
            setting = {sorted_names(key): check(f"{name}[{key!r}]", value) for key, value in setting.items()}
        elif setting is not None:
            setting = check(name, setting)
        object.__setattr__(prior, name, setting)


def _key(given: Any) -> str | Names:
    """A variable's name, or a cause's members."""
    names = sorted_names(given)
    return names[0] if len(names) == 1 else names


def _kind(given: object) -> str:
    if not isinstance(given, str) or given not in MECHANISMS:
        raise PriorError(
            f"a kind of {option('mechanisms')} must be one of {listed(MECHANISMS)}, not {given!r}"
        )
    return given
