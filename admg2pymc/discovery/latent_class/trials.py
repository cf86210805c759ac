"""Tries one proposed change of a model by structural EM, on the counts of just the variables that it touches."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class import states
from admg2pymc.discovery.latent_class.arrows import in_order
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.orders import Orders, Workspace, improves
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits, mask_of

_ROUGH = 1.0, 45  # the tolerance of EM in nats, and its most steps
FINE = 0.03, 300
_MAX_STRUCTURE_STEPS = 6
_FIRST_STATES = 4  # that a new cause may have before any arrow is put back
_PROXY_NOISE = 0.2
_NEAR_NATS = 10.0  # a trial that ends further behind than this is not polished
_HOPELESS_NATS = 100.0  # nor is one this far behind reordered, or resized unless it was still growing
_MEMORY_PER_VARIABLE = 512


class Trial(NamedTuple):
    """All that a worker needs. A cause of one state is new, and the trial finds its states."""

    bound: Bound
    structures: StructurePrior
    start: HiddenDag
    touched: int
    fitted: int
    pools: dict[int, int]  # the nodes whose families may be chosen anew, and from what
    proxy: int | None  # the variable that the new cause starts as a noisy copy of
    resize: int  # +1 or -1 states, for the causes that are fitted
    states: int  # of the causes that a new one replaces
    present: float  # the cost to beat: of the touched nodes, and the charge for all arrows
    rng: np.random.Generator


class Outcome(NamedTuple):
    change: float  # of the objective
    model: HiddenDag


def run_trial(trial: Trial) -> Outcome:
    return _StructuralEM(trial).run()


class _StructuralEM:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._bound, self._free = trial, trial.bound, mask_of(trial.pools)

    def run(self) -> Outcome:
        trial, model = self._trial, self._trial.start
        new = [node for node in bits(trial.fitted) if model.causes[node].states == 1]
        if new:
            model = self._started(model, *new)
        for node in bits(trial.fitted if trial.resize else 0):
            model = self._split(model, node) if trial.resize > 0 else states.merged(model, node)
        best = self._settled(self._fitted(model))
        # A state added and another merged away is the way out of a poor optimum of EM (Ueda et al. 2000).
        for node in bits(trial.fitted) if self._free and (new or trial.resize > 0) else ():
            if best.change < _HOPELESS_NATS or model.causes[node].states >= _FIRST_STATES:
                best = self._resized(best, node)
        if best.change > _NEAR_NATS and not self._bound.prior.states:
            return best
        return self._measured(self._bound.fit(self._with_stated_states(best.model), trial.fitted, *FINE))

    def _measured(self, model: HiddenDag) -> Outcome:
        cost = self._bound.cost(model, self._trial.touched) + self._trial.structures.charge(model)
        return Outcome(cost - self._trial.present, model)

    def _fitted(self, model: HiddenDag) -> Outcome:
        model = self._bound.fit(model, self._trial.fitted, *_ROUGH)
        for node in bits(self._trial.fitted & model.hidden):
            model = states.graded(self._bound, states.without_empty_states(model, node), node)
        return self._measured(model)

    def _started(self, model: HiddenDag, node: int) -> HiddenDag:
        """States are added before arrows, for arrows that patch up too few states would keep the next from paying."""
        bound, proxy = self._bound, self._trial.proxy
        most = bound.stated_states(model, node) or bound.max_states
        if proxy is not None:
            return states.copy_of(bound, model, node, proxy, most, _PROXY_NOISE)
        best = self._measured(self._split(model, node))
        for _ in range(2, min(most, max(_FIRST_STATES, self._trial.states)) if self._free else most):
            outcome = self._measured(self._split(best.model, node))
            if not improves(outcome.change, best.change):
                break
            best = outcome
        return best.model

    def _split(self, model: HiddenDag, node: int) -> HiddenDag:
        bound, members = self._bound, model.members[node] & model.observed
        linked = bool(model.parents_of(members) & members)
        # Residuals show nothing between a parent and its child.
        if members.bit_count() < 2 + linked:
            starts = [states.split_at_random(bound, model, node, self._trial.rng)]
        else:
            starts = [states.split(bound, model, node)]
            starts += [states.split_by_surprise(bound, model, node)] if linked else []
        fits = [bound.fit_one(states.graded(bound, start, node), node, *_ROUGH) for start in starts]
        fits = [states.graded(bound, fit, node) for fit in fits]
        if model.causes[node].states > 1 and bound.is_graded(model, node):
            fits.append(bound.fit_one(states.stretched(model, node), node, *_ROUGH, graded=True))
        return min(fits, key=lambda each: bound.cost(each, self._trial.touched))

    def _resized(self, best: Outcome, node: int) -> Outcome:
        """Remove states while that pays, or else add them."""
        for step in (-1, 1):
            before = best
            while (
                node in best.model.causes
                and 2 <= best.model.causes[node].states + step <= self._bound.max_states
            ):
                model = self._split(best.model, node) if step > 0 else states.merged(best.model, node)
                outcome = self._fitted(model)
                if not improves(outcome.change, best.change - 1):
                    break
                best = outcome
            if best is not before:
                return self._settled(best)
        return best

    def _with_stated_states(self, model: HiddenDag) -> HiddenDag:
        for node in bits(self._trial.fitted & model.hidden):
            present = model.causes[node].states
            stated = self._bound.stated_states(model, node) or present
            for _ in range(present, stated):
                model = self._split(model, node)
            for _ in range(stated, present):
                model = states.merged(model, node)
        return model

    def _settled(self, best: Outcome) -> Outcome:
        """Alternate between choosing the free nodes' families and refitting the causes.

        The first choice keeps to the present order, which is far quicker and shows up most hopeless trials.
        """
        for step in range(_MAX_STRUCTURE_STEPS if self._free else 0):
            rewired, gain = self._rewired(best.model, self._free if step else 0), 0.0
            changed = rewired.differing(best.model)
            if changed and self._trial.structures.permits(rewired, changed):
                outcome = self._fitted(rewired)
                gain = best.change - outcome.change
                best = outcome if gain > 0 else best
            in_reach = best.change < (gain + _NEAR_NATS if step else _HOPELESS_NATS)
            if not in_reach or (step and not gain > 0) or self._trial.fitted & ~best.model.hidden:
                break
        return best

    def _rewired(self, model: HiddenDag, movable: int) -> HiddenDag:
        pools = {node: pool for node, pool in self._trial.pools.items() if node in model.parents}
        offers = ParentChooser(self._bound, self._trial.structures, model).offers(pools)
        outside = {parent for offer in offers.values() for parent in offer.charges} - set(pools)
        gates = {node: model.ancestors(1 << node, ~self._free) & self._free for node in outside}
        found = Orders(self._space, model, offers, gates).descend(in_order(model, self._free), movable)
        rewired = model.with_families(found.families).pruned()
        # A cause that is held fixed is not this trial's to remove.
        return (
            model
            if model.hidden & ~rewired.hidden & ~self._trial.fitted or found.cost == math.inf
            else rewired
        )

    @cached_property
    def _space(self) -> Workspace:
        return Workspace(self._bound, _MEMORY_PER_VARIABLE)
