"""The search under `LatentClass`: the best DAG first, then hidden causes by structural EM."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain

from admg2pymc.discovery.findings import Findings, Nats
from admg2pymc.discovery.latent_class import proposals
from admg2pymc.discovery.latent_class.incumbent import Standing
from admg2pymc.discovery.latent_class.mediators import Lead, Mediator, follow, mediators
from admg2pymc.discovery.latent_class.proposals import Proposal
from admg2pymc.discovery.latent_class.trials import shape
from admg2pymc.discovery.latent_class.variational import Bound, Cause, Model
from admg2pymc.discovery.rivals import equivalent_with_few_states, for_causes
from admg2pymc.graph.edits import link_changes, with_causes
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.knowledge.rules import TIE_NATS, Rules
from admg2pymc.runtime.clock import Clock

_DAG_PATIENCE = 2
_LEADS = 4
_RECOVERABLE = 10  # the loss that refining a lead may make up, in multiples of the gain that it promised


def arrow_cost(variables: int) -> float:
    """The prior log odds against each arrow: those that expect one parent per variable, and at least 1."""
    return math.log(max(math.e, (variables - 1) / 2))


class LatentClassSearch:
    """Holds the best model so far, whenever it is stopped."""

    def __init__(
        self, bound: Bound, rules: Rules, seed: int, clock: Clock, executor: Executor | None
    ) -> None:
        self._bound, self._seed = bound, seed
        self._rules = rules._replace(arrow_cost=arrow_cost(len(rules.nodes)))
        self._now = Standing(bound, self._rules, seed, clock, executor)
        self._in_vain: set[tuple[object, ...]] = set()
        self._leads: dict[Mediator, Lead] = {}
        self._followed: set[Mediator] = set()
        self._conditioned: set[int] = set()
        self._near: list[Proposal] = []
        if rules.required_pairs:
            self._now.refit(with_causes(self._now.graph, (), rules.required_pairs), 0)

    def run(self) -> None:
        self._now.reorder(self._rules.everything, _DAG_PATIENCE)
        while any(self._attempts()):
            self._near = []

    def _attempts(self) -> Iterator[bool]:
        """Whether each kind of change helped, the likeliest first."""
        model, graph, rules, improve = self._now.model, self._now.graph, self._rules, self._now.improve
        yield improve("refining hidden causes", chain(proposals.removals(graph), self._refinements(())))
        yield improve("restarting hidden causes", proposals.restarts(graph, rules))
        yield improve("rearranging hidden causes", self._without_each_member())
        yield from map(self._conditioning_pays, graph.causes)
        yield from map(self._mediator_pays, self._best_mediators())
        places = {proposal: _place(proposal) for proposal in proposals.new_causes(graph, rules)}
        yield improve("trying hidden causes", [new for new in places if places[new] not in self._in_vain])
        self._in_vain.update(places.values())
        chooser = self._now.arrows.chooser(model)
        yield improve("trying causes for forbidden edges", proposals.barred_arrows(model, rules, chooser))
        yield improve("doing without each cause", self._without_each_cause())
        self._near = list(proposals.near_additions(model, rules, chooser))
        yield improve("changing each edge", [*map(Proposal, link_changes(graph)), *self._near])

    def findings(self) -> Findings:
        graph, rules = self._now.graph, self._rules
        known = self._now.known_changes([*map(Proposal, link_changes(graph)), *self._near])
        tied = [rival for rival, change in known.items() if change < TIE_NATS]
        states = {rules.names(cause.members): cause.states for cause in self._now.model.causes}
        prior = for_causes(self._bound.prior, states)
        return Findings(
            graph,
            Nats(self._now.objective()),
            replace(prior, states=states or prior.states),
            equivalent_with_few_states(graph, tied, rules),
            {rival: Nats(change) for rival, change in known.items()},
        )

    def _refinements(self, settled: tuple[int, ...]) -> Iterator[Proposal]:
        model = self._now.model
        chooser = self._now.arrows.chooser(model)
        for index, cause in enumerate(model.causes):
            if cause.members not in settled:
                yield from proposals.refinements(model, index, self._rules, chooser)

    def _without_each_cause(self) -> Iterator[Proposal]:
        """A cause must beat the best arrows that can be reached from it, or it only patches up poor ones."""
        present = self._now.model
        for cause in present.causes:
            model = present._replace(causes=tuple(c for c in present.causes if c is not cause))
            if self._rules.permits(shape(model)):
                *_, model = model, *self._now.arrows.improvements(model, cause.members, _DAG_PATIENCE)
                yield Proposal(shape(model))

    def _without_each_member(self) -> Iterator[Proposal]:
        """Arrows were directed while the cause was missing, and can keep an upstream variable in it."""
        present = self._now.model
        for index, cause in enumerate(present.causes):
            for member in bits(cause.members if cause.members.bit_count() > 3 else 0):
                kept = cause.members ^ 1 << member
                model = present.with_cause(index, cause._replace(members=kept))
                if self._rules.permits(shape(model)):
                    model = self._bound.fit_one(model, index, 1.0)
                    *_, model = model, *self._now.arrows.improvements(model, cause.members, 1)
                    yield Proposal(shape(model), kept)
                    yield Proposal(shape(model), kept, afresh=kept)

    def _best_mediators(self) -> list[Mediator]:
        """The best few, at most one for each proxy, unless they have been followed up."""
        bound, leads = self._bound, self._leads

        def task(mediator: Mediator) -> tuple[Mediator, Bound, Rules, int]:
            local = bound._replace(cells=bound.cells.margin(mediator.scope)[0])
            return mediator, local, self._rules, self._seed

        candidates = list(mediators(self._now.graph, self._rules))
        self._now.fill(leads, candidates, follow, task, "trying hidden causes with parents")
        best: dict[int, Mediator] = {}
        for mediator in sorted(candidates, key=lambda each: -leads[each].gain):
            if leads[mediator].gain > TIE_NATS:
                best.setdefault(mediator.proxy, mediator)
        return [mediator for mediator in best.values() if mediator not in self._followed][:_LEADS]

    def _mediator_pays(self, mediator: Mediator) -> bool:
        self._followed.add(mediator)
        home, lead = self._now.model, self._leads[mediator]
        cause = Cause(mediator.members, lead.posterior[self._bound.cells.groups(mediator.scope)[0]])
        start = Model(mediator.rewired(home.parents), (*home.causes, cause))
        return self._detour_pays(start, mediator.members, _RECOVERABLE * lead.gain)

    def _conditioning_pays(self, members: int) -> bool:
        now = self._now
        if members.bit_count() < 4 or members in self._conditioned:
            return False
        self._conditioned.add(members)
        proposed = list(proposals.given_each_member(now.graph, self._rules, members))
        if now.improve("restarting hidden causes", proposed):
            return True
        start = now.best_other("restarting hidden causes", proposed)
        return start is not None and self._detour_pays(start, 0, _RECOVERABLE * TIE_NATS)

    def _detour_pays(self, start: Model, together: int, reach: float) -> bool:
        """Adopt a model even if it is worse, and go back unless it ends up better.

        It is refined, with `together` kept in one cause, only if new arrows bring it within `reach` nats.
        """
        now = self._now
        home, settled, to_beat = now.model, now.graph.causes, now.objective() - TIE_NATS
        try:
            now.adopt(start)
            changed = mask_of({v for cause in set(settled) ^ set(now.graph.causes) for v in bits(cause)})
            now.reorder(changed | now.graph.parents_of(changed), 1)
            if now.objective() < to_beat + reach:
                while now.improve("following up a hidden cause", self._refinements(settled), together):
                    pass
        finally:
            if not (paid := now.objective() < to_beat):
                now.adopt(home)
        return paid


def _place(proposal: Proposal) -> tuple[object, ...]:
    """A new cause's own surroundings. While they stay as they are, one that failed would fail again."""
    graph, members = proposal.graph, proposal.afresh
    causes = tuple(sorted(cause & members for cause in graph.causes if cause & members))
    return members, proposal.free, causes, *(graph.parents[member] for member in bits(members))
