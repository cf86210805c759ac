"""Turns a proposal for the whole graph into a trial on just the components that it changes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.proposals import Proposal
from admg2pymc.discovery.latent_class.trials import Trial, gates, shape
from admg2pymc.discovery.latent_class.variational import Bound, Cause, Model
from admg2pymc.graph.masks import MaskGraph, bits, mask_of
from admg2pymc.knowledge.rules import Rules
from admg2pymc.runtime.seeds import stream


class Site(NamedTuple):
    """What a proposal's outcome depends on, so a key for remembering it."""

    touched: int
    scope: int  # the touched variables and their possible parents
    parents: tuple[int, ...]  # of the touched variables
    causes: tuple[tuple[int, int], ...]  # members, and the states that they start with
    free: int
    gates: tuple[tuple[int, int], ...]
    resize: tuple[int, int] | None


def site_of(model: Model, proposal: Proposal, refitted: int = 0) -> Site:
    old, new = shape(model), proposal.graph
    changed = refitted | proposal.free | differing(old.parents, new.parents)
    for cause in set(old.causes) ^ set(new.causes):
        changed |= cause
    either = MaskGraph(new.parents, old.causes + new.causes)
    confounded = mask_of({member for cause in either.causes for member in bits(cause)})
    touched = changed | sum(district for district in either.districts(confounded) if district & changed)
    scope = touched | new.parents_of(touched) | old.parents_of(proposal.free)
    sources = {members: _source(model, proposal, members) for members in new.causes if members & touched}
    return Site(
        touched,
        scope,
        tuple(new.parents[child] for child in bits(touched)),
        tuple((members, source.states if source else 1) for members, source in sources.items()),
        proposal.free,
        tuple(gates(new.parents, proposal.free, scope).items()) if proposal.free else (),
        proposal.resize,
    )


def differing(parents: tuple[int, ...], others: tuple[int, ...]) -> int:
    """The variables whose parents differ."""
    return mask_of(child for child, own in enumerate(parents) if own != others[child])


def _source(model: Model, proposal: Proposal, members: int) -> Cause | None:
    """The present cause that a proposed one starts from."""
    if members == proposal.afresh:
        return None
    spare = [c for c in model.causes if c.members == members or c.members not in proposal.graph.causes]
    alike = [cause for cause in spare if (cause.members & members).bit_count() > 1]
    return min(alike, key=lambda cause: (cause.members ^ members).bit_count(), default=None)


def trial_at(site: Site, proposal: Proposal, model: Model, bound: Bound, rules: Rules, seed: int) -> Trial:
    cells, examples = bound.cells.margin(site.scope)
    causes = []
    for members, _ in site.causes:
        source = _source(model, proposal, members)
        causes.append(Cause(members, source.posterior[examples] if source else np.ones((len(examples), 1))))
    start = Model(proposal.graph.parents, tuple(causes))
    rng = stream(seed, site.touched, site.parents, site.causes)
    return Trial(bound._replace(cells=cells), rules, start, site.touched, site.free, site.resize, rng)


def spliced(model: Model, site: Site, found: Model) -> Model:
    """The model with what a trial found, whose posteriors are still over the trial's cells."""
    parents = tuple(found.parents[v] if site.touched >> v & 1 else own for v, own in enumerate(model.parents))
    return Model(
        parents, (*(cause for cause in model.causes if not cause.members & site.touched), *found.causes)
    )


def adopted(model: Model, site: Site, found: Model, bound: Bound) -> Model:
    """The model with what a trial found, over the cells of `bound`."""
    cell = bound.cells.regime_groups(site.scope)[0]
    causes = tuple(Cause(cause.members, cause.posterior[cell]) for cause in found.causes)
    return spliced(model, site, found._replace(causes=causes))
