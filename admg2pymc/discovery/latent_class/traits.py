"""Readies the causes of several groups, each fitted alone, to be tried together as a questionnaire's traits are."""

from __future__ import annotations

import math
from collections.abc import Iterator

from admg2pymc.discovery.latent_class import states
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.trials import FINE
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits

_TRAIT_STATES = 5
_MAX_JOINT_STATES = 1300  # of a cause and its parents: four of six states


def joint_starts(
    bound: Bound, structures: StructurePrior, model: HiddenDag, causes: int
) -> Iterator[HiddenDag]:
    """Each cause as classes or as a trait, whichever fits better, and then all as traits.

    Classes may win alone and lose in the end, since their members' tables leave no room for further arrows.
    """
    best = traits = model
    for node in bits(0 if bound.forms.are_tables else causes):
        size = bound.stated_states(model, node) or min(_TRAIT_STATES, bound.max_states)
        traits = bound.fit_one(
            states.as_trait(states.graded(bound, traits, node), node, size), node, *FINE, graded=True
        )
        best = min(
            best, best.with_cause(node, traits.causes[node].posterior), key=lambda each: bound.cost(each, -1)
        )
    yield _linked(bound, structures, best, causes)
    if not bound.forms.are_tables and not all(bound.is_graded(best, node) for node in bits(causes)):
        yield _linked(bound, structures, traits, causes)


def _linked(bound: Bound, structures: StructurePrior, model: HiddenDag, causes: int) -> HiddenDag:
    """Each cause takes the earlier ones that pay as its parents, before any arrow from their members can stand in."""
    for node in bits(causes):
        chooser, family = ParentChooser(bound, structures, model), model.parents[node]
        earlier = causes & (1 << node) - 1 & structures.allowed(model, 1 << node)[node]
        while ranked := chooser.extensions(node, family, _with_room(model, family | 1 << node, earlier)):
            if ranked[0][0] >= 0:
                break
            family |= 1 << ranked[0][1]
        linked = model.with_families({node: family})
        model = linked if structures.permits(linked, 1 << node) else model
    return bound.fit(model, causes, *FINE)


def _with_room(model: HiddenDag, family: int, causes: int) -> int:
    joint = math.prod(model.causes[node].states for node in bits(family & model.hidden))
    return sum(1 << node for node in bits(causes) if joint * model.causes[node].states <= _MAX_JOINT_STATES)
