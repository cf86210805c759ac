"""Tries one proposed change of a graph by structural EM, on the counts of just the variables it touches."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from admg2pymc.discovery.latent_class.orders import Orders, Workspace, improves
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.variational import Bound, Cause, Model
from admg2pymc.graph.masks import MaskGraph, bits, topological_order
from admg2pymc.knowledge.rules import Rules

_ROUGH_NATS = 0.3
_FINE_NATS = 0.03
_MAX_STRUCTURE_STEPS = 6


class Trial(NamedTuple):
    """All that a worker needs. A cause of one state is new, and the trial finds its states."""

    bound: Bound
    rules: Rules
    start: Model
    touched: int  # whole components, before and after
    free: int  # the variables whose families may be chosen anew
    resize: tuple[int, int] | None  # a cause's members, and +1 or -1 states
    rng: np.random.Generator


class Outcome(NamedTuple):
    charged: float
    cost: float  # of the touched variables and their causes
    model: Model


def shape(model: Model) -> MaskGraph:
    return MaskGraph(model.parents, tuple(sorted(cause.members for cause in model.causes)))


def run_trial(trial: Trial) -> Outcome:
    return _Workshop(trial).run()


def gates(parents: tuple[int, ...], free: int, scope: int) -> dict[int, int]:
    """For the rest of `scope`, the free variables that each descends from through no other free one."""
    outside = MaskGraph(tuple(0 if free >> child & 1 else mask for child, mask in enumerate(parents)), ())
    return {variable: outside.ancestors_of(1 << variable) & free for variable in bits(scope & ~free)}


class _Workshop:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._bound, self._rules = trial, trial.bound, trial.rules
        self._scope = sum(1 << variable for variable in trial.bound.cells.slots)
        self._gates = gates(trial.start.parents, trial.free, self._scope)

    def run(self) -> Outcome:
        model = self._trial.start
        new = [index for index, cause in enumerate(model.causes) if cause.states == 1]
        if new:
            for index in new[:-1]:
                model = self._split(model, index)
            outcome = self._grow(model, new[-1])
        else:
            outcome = self._settle(self._bound.fit(self._resized(model), _ROUGH_NATS))
        if self._trial.free and not self._trial.resize:
            outcome = self._without_spare_states(outcome)
        return self._measured(self._bound.fit(self._with_stated_states(outcome.model), _FINE_NATS))

    def _measured(self, model: Model) -> Outcome:
        cost = self._bound.cost(model, self._trial.touched)
        return Outcome(cost + self._rules.charge(shape(model)), cost, model)

    def _resized(self, model: Model) -> Model:
        if self._trial.resize is None:
            return model
        members, change = self._trial.resize
        index = [cause.members for cause in model.causes].index(members)
        return self._split(model, index) if change > 0 else self._bound.merge_states(model, index)

    def _without_spare_states(self, best: Outcome) -> Outcome:
        for index, cause in enumerate(best.model.causes):
            if cause.members & ~self._trial.free or self._bound.stated_states(cause.members):
                continue
            for _ in range(2, cause.states):
                merged = self._bound.merge_states(best.model, index)
                outcome = self._measured(self._bound.fit_one(merged, index, _ROUGH_NATS))
                if not improves(outcome.charged, best.charged):
                    break
                best = outcome
        return best

    def _with_stated_states(self, model: Model) -> Model:
        for index, cause in enumerate(model.causes):
            stated = self._bound.stated_states(cause.members) or cause.states
            for _ in range(cause.states, stated):
                model = self._split(model, index)
            for _ in range(stated, cause.states):
                model = self._bound.merge_states(model, index)
        return model

    def _split(self, model: Model, index: int) -> Model:
        members = model.causes[index].members
        starts = [self._bound.split_state(model, index)]
        if members.bit_count() == 2:
            # Residuals show nothing between a parent and its child. Without an edge, a cause may copy a member.
            if MaskGraph(model.parents, ()).parents_of(members) & members:
                starts.append(self._bound.split_at_random(model, index, self._trial.rng))
            else:
                source = min(bits(members), key=lambda member: model.parents[member].bit_count())
                starts.append(self._bound.split_by(model, index, source))
        fits = [self._bound.fit_one(start, index, _ROUGH_NATS) for start in starts]
        return fits[0] if len(fits) == 1 else min(fits, key=lambda fit: self._bound.cost(fit, members))

    def _grow(self, model: Model, index: int) -> Outcome:
        """Add states while that pays. Edges are chosen afresh at each size, for those that patch up too few
        states would keep the next state from paying."""
        stated = self._bound.stated_states(model.causes[index].members)
        best: Outcome | None = None
        bare = math.inf
        for states in range(2, max(stated or self._bound.max_states, 2) + 1):
            model = self._split(model, index)
            if states < (stated or 0):
                continue
            before, bare = bare, self._measured(model).charged
            if best and not improves(bare, before):
                break
            outcome = self._settle(model)
            if best is None or improves(outcome.charged, best.charged):
                best = outcome
            elif bare - (before - bare) > best.charged:
                break
        assert best is not None
        return best

    def _settle(self, model: Model) -> Outcome:
        """Alternate between choosing the free variables' families and refitting the causes."""
        best = self._measured(model)
        for _ in range(_MAX_STRUCTURE_STEPS if self._trial.free else 0):
            rewired = self._rewired(best.model)
            if shape(rewired) == shape(best.model):
                break
            outcome = self._measured(self._bound.fit(rewired, _ROUGH_NATS))
            if not improves(outcome.charged, best.charged) or not self._rules.permits(shape(outcome.model)):
                break
            best = outcome
        return best

    def _rewired(self, model: Model) -> Model:
        free = self._trial.free
        chooser = ParentChooser(self._bound, self._rules, model, defaultdict(dict))
        locked = self._locked(model.causes)
        offers = {child: chooser.offer(child, self._scope, locked) for child in bits(free)}
        order = [v for v in topological_order(model.parents, self._rules.everything) if free >> v & 1]
        found = Orders(self._space, model.causes, offers, self._gates).descend(order, free)
        return chooser.applied(found.families)

    @cached_property
    def _space(self) -> Workspace:
        return Workspace(self._bound)

    def _locked(self, causes: tuple[Cause, ...]) -> list[int]:
        """The members that each cause must keep, so that every required pair stays confounded."""
        locked = [0] * len(causes)
        for pair in self._rules.required_pairs:
            holders = [index for index, cause in enumerate(causes) if cause.members & pair == pair]
            if holders:
                locked[holders[-1]] |= pair
        return locked
