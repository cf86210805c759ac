"""Plans a component under a prior."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from admg2pymc.compiler.gaps import districts
from admg2pymc.compiler.limits import MAX_STATES, check_size
from admg2pymc.compiler.mechanisms import Additive, Mechanism, ResponseFunction, Restriction
from admg2pymc.compiler.plan import Latent, Plan
from admg2pymc.data.order import Continuous, Graded, Unordered
from admg2pymc.data.table import CountTable
from admg2pymc.errors import PriorError, SizeError, listed, option
from admg2pymc.graph.admg import Component, Names, causal_order
from admg2pymc.priors import (
    CAUSE_CONCENTRATION,
    Canonical,
    LatentClass,
    Prior,
    setting_for,
)

FEWEST_CLASSES = 2


def default_concentration(states: int) -> float:
    """A flat Dirichlet pins many states near the uniform table, and a sharper one than this mixes slowly."""
    return min(1.0, 4 / states)


def plan_component(
    component: Component,
    table: CountTable,
    prior: Prior,
    restrictions: Mapping[str, Restriction] | None = None,
) -> Plan:
    """Plan one component. `LatentClass` causes of unstated size get the fewest states.

    Raises:
        SizeError: if the plan is past a limit.
    """
    plan = plan_of_any_size(component, table, prior, restrictions)
    check_size(plan)
    return plan


def plan_of_any_size(
    component: Component,
    table: CountTable,
    prior: Prior,
    restrictions: Mapping[str, Restriction] | None = None,
) -> Plan:
    varying = {member for member in component.members if len(table.levels[member]) > 1}
    data, few_states = table.margin(component.variables, component.members), False
    if isinstance(prior, Canonical):
        latents: tuple[Latent, ...] = ()
        for district in districts(component):
            default_states = _default_states(district, data)
            latents += (added := _canonical_latents(district, varying, prior, default_states))
            few_states |= any(latent.states < default_states for latent in added)
    else:
        latents = _class_latents(component, varying, prior)

    parents = dict(zip(component.members, component.parents, strict=True))
    order = [name for name in causal_order(parents) if name in varying]
    mechanisms = tuple(
        _mechanism(name, parents[name], latents, table, prior, (restrictions or {}).get(name))
        for name in order
    )
    return Plan(component.members, latents, mechanisms, few_states, data, table.n)


def check_cause_keys(prior: Prior, components: Iterable[Component]) -> None:
    """Refuse a per-cause setting that would be ignored because it names no cause."""
    known = {cause for component in components for cause in _causes(component, prior)}
    for name in ("states", "concentration"):
        setting = getattr(prior, name)
        if isinstance(setting, Mapping) and (unknown := sorted(set(setting) - known)):
            raise PriorError(
                f"{name} is set for {listed(unknown)}, which is not a hidden cause; "
                f"the keys can be: {listed(sorted(known)) or 'none'}"
            )


def _causes(component: Component, prior: Prior) -> tuple[Names, ...]:
    return component.causes or ((component.members,) if isinstance(prior, Canonical) else ())


def _default_states(component: Component, data: CountTable) -> int:
    """Enough for any model: the cells that each regime shows, added up (Zhang, Tian and Bareinboim 2022)."""
    parents = dict(zip(component.members, component.parents, strict=True))
    free = {frozenset(parents).difference(targets) for targets in data.regimes} - {frozenset()}
    cells = sum(math.prod(data.sizes(left.union(*map(parents.__getitem__, left)))) for left in free)
    return max(cells, math.prod(data.sizes(component.variables)))


def _canonical_latents(
    component: Component, varying: set[str], prior: Canonical, default_states: int
) -> tuple[Latent, ...]:
    causes = [cause for cause in _causes(component, prior) if varying.intersection(cause)]
    customised = prior.mechanism or prior.exogenous or any(setting_for(prior.states, c) for c in causes)
    if not customised:
        # With the default states, a cause inside a larger one adds no distribution.
        for cause in list(causes):
            nested = any(other != cause and varying.intersection(cause) <= set(other) for other in causes)
            if nested and not (isinstance(prior.concentration, Mapping) and cause in prior.concentration):
                causes.remove(cause)
    states = [setting_for(prior.states, cause) or default_states for cause in causes]
    return tuple(
        Latent(cause, size, np.array(setting_for(prior.concentration, cause) or default_concentration(size)))
        for cause, size in zip(causes, states, strict=True)
    )


def _class_latents(component: Component, varying: set[str], prior: LatentClass) -> tuple[Latent, ...]:
    return tuple(
        Latent(
            cause,
            setting_for(prior.states, cause) or FEWEST_CLASSES,
            np.array(setting_for(prior.concentration, cause) or CAUSE_CONCENTRATION),
        )
        for cause in component.causes
        if varying.intersection(cause)
    )


def _mechanism(
    name: str,
    parents: Names,
    latents: tuple[Latent, ...],
    data: CountTable,
    prior: Prior,
    restriction: Restriction | None,
) -> Mechanism:
    scope = tuple(k for k, latent in enumerate(latents) if name in latent.members)
    rows = math.prod(data.sizes(parents)) if restriction is None else len(restriction.lowest)
    sizes = tuple(latents[k].states for k in scope)
    function = ResponseFunction(name, parents, rows, scope, sizes, len(data.levels[name]), restriction)
    if isinstance(prior, Canonical):
        return function
    inputs = [data.levels[parent] for parent in parents]
    if (inputs or scope) and (prior.mechanism_of(name) == "additive" or Continuous in map(type, inputs)):
        inputs += [state_labels(latents[k].states, latents[k].members, prior) for k in scope]
        labels = data.levels[name]
        return Additive(name, parents, rows, scope, sizes, len(labels), None, labels, tuple(inputs))
    return function.as_chances(prior.table_concentrations[0])


def state_labels(states: int, children: Collection[str], prior: LatentClass) -> Graded | Unordered:
    """A cause of a variable that is said to be additive is a graded trait. Any other is a set of classes."""
    if states > MAX_STATES:  # before the labels are listed, which is before the plan's size is checked
        raise SizeError(
            f"the hidden cause of {listed(sorted(children))} would have {states:,} states, past the limit of "
            f"{MAX_STATES:,}; set fewer {option('states')}"
        )
    is_graded = any(prior.mechanism_of(child) == "additive" for child in children)
    return (Graded if is_graded else Unordered)(range(states))
