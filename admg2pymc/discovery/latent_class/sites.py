"""Turns a proposed change into a trial on just the nodes that it touches, and puts back what the trial finds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.model import Cause, HiddenDag
from admg2pymc.discovery.latent_class.proposals import Proposal
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.trials import Trial
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits
from admg2pymc.runtime.seeds import stream


class Site(NamedTuple):
    """What a proposal's outcome depends on, so a key for remembering it."""

    proposal: Proposal
    fitted: int  # the causes whose posteriors change; any others are held fixed
    touched: int  # the nodes whose costs may change
    scope: int  # those and their possible parents
    families: tuple[int, ...]  # that the touched nodes have at present
    states: tuple[int, ...]  # of the present causes in scope

    @property
    def is_closed_form(self) -> bool:
        return not self.fitted and not self.proposal.free


def site_of(model: HiddenDag, proposal: Proposal) -> Site:
    changed, moved, offered = proposal.dropped | model.children_of(proposal.dropped), 0, 0
    for child, family in proposal.families:
        changed |= 1 << child
        moved |= family ^ model.parents.get(child, 0)
        offered |= family
    # Causes that merely share a child with the change are held fixed, and refitted if it is adopted.
    fitted = (changed | moved | proposal.free | proposal.refitted) & ~model.observed
    touched = changed | proposal.free | fitted | model.children_of(fitted)
    scope = touched | model.parents_of(touched) | offered
    families = tuple(model.parents.get(node, 0) for node in bits(touched))
    states = tuple(model.causes[node].states for node in bits(scope & model.hidden))
    return Site(proposal, fitted & ~proposal.dropped, touched, scope, families, states)


def _summed_out(model: HiddenDag, site: Site) -> bool:
    """A fixed posterior depends on variables beyond the scope, so then no cells may be merged."""
    return not site.scope & model.hidden & ~site.fitted & ~site.proposal.dropped


def trial_at(site: Site, model: HiddenDag, bound: Bound, structures: StructurePrior, seed: int) -> Trial:
    variables, proposal = site.scope & model.observed, site.proposal
    if _summed_out(model, site):
        cells, examples = bound.cells.margin(variables)
        posteriors = {
            node: model.causes[node].posterior[examples] for node in bits(site.fitted & model.hidden)
        }
    else:
        cells = bound.cells.only(variables)
        posteriors = {node: model.causes[node].posterior for node in bits(site.scope & model.hidden)}
    posteriors |= {node: np.ones((len(cells.counts), 1)) for node in bits(site.fitted & ~model.hidden)}
    parents = proposal.applied(model).parents
    causes = {node: Cause(each, cells.counts) for node, each in posteriors.items() if node in parents}
    scope = site.scope & ~proposal.dropped
    pools = {
        node: scope & (-1 if node >= model.width else _blanket(model, node) | ~model.observed)
        for node in bits(proposal.free & scope)
    }
    return Trial(
        bound.on(cells),
        structures,
        HiddenDag(model.width, parents, causes),
        site.touched,
        site.fitted,
        pools,
        proposal.proxy,
        proposal.resize,
        proposal.states,
        bound.cost(model, site.touched) + structures.charge(model),
        stream(seed, proposal.families, site.touched),
    )


def _blanket(model: HiddenDag, node: int) -> int:
    """The nodes within two arrows."""
    near = model.neighbours(1 << node)
    return near | model.neighbours(near)


def adopted(model: HiddenDag, site: Site, found: HiddenDag, bound: Bound) -> HiddenDag:
    """The model with what a trial found, over the cells of `bound`."""
    cell = (
        bound.cells.regime_groups(site.scope & model.observed)[0] if _summed_out(model, site) else slice(None)
    )
    kept = site.touched & (found.observed | found.hidden)
    changed = model.with_families({node: found.parents[node] for node in bits(kept)}, site.touched & ~kept)
    fits = {
        node: Cause(found.causes[node].posterior[cell], bound.cells.counts)
        for node in bits(site.fitted & kept)
    }
    return HiddenDag(model.width, changed.parents, {**changed.causes, **fits})
