"""The search under `LatentClass`: the best DAG first, then hidden causes by structural EM."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

from admg2pymc.discovery.latent_class import proposals
from admg2pymc.discovery.latent_class.incumbent import Incumbent
from admg2pymc.discovery.latent_class.mediators import Mediator, MediatorFit, follow, mediators
from admg2pymc.discovery.latent_class.proposals import Proposal
from admg2pymc.discovery.latent_class.trials import shape
from admg2pymc.discovery.latent_class.variational import Bound, Cause, Model
from admg2pymc.discovery.result import Findings, Nats
from admg2pymc.discovery.rivals import equivalent_with_few_states, for_causes
from admg2pymc.graph.edits import link_changes, with_causes
from admg2pymc.graph.masks import bits
from admg2pymc.knowledge.rules import Rules
from admg2pymc.runtime.diagnostics import TIE_NATS
from admg2pymc.runtime.tasks import Task

_DAG_PATIENCE = 2
_MEDIATORS_REFINED = 4
_RECOVERABLE = 10  # the loss that refining a mediator may make up, in multiples of the gain that it promised


def arrow_cost(variables: int) -> float:
    """The prior log odds against each arrow: those that expect one parent per variable, and at least 1."""
    return math.log(max(math.e, (variables - 1) / 2))


class LatentClassSearch:
    """Holds the best model so far, whenever it is stopped."""

    def __init__(self, bound: Bound, rules: Rules, seed: int, executor: Executor | None) -> None:
        self._bound, self._seed = bound, seed
        self._rules = rules._replace(arrow_cost=arrow_cost(len(rules.nodes)))
        self._incumbent = Incumbent(bound, self._rules, seed, executor)
        self._failed: set[tuple[object, ...]] = set()
        self._fits: dict[Mediator, MediatorFit] = {}
        self._followed: set[Mediator] = set()
        self._near: list[Proposal] = []
        if rules.required_pairs:
            self._incumbent.refit(with_causes(self._incumbent.graph, (), rules.required_pairs), 0)

    def run(self) -> None:
        self._incumbent.reorder(self._rules.everything, _DAG_PATIENCE)
        while any(attempt(self) for attempt in ATTEMPTS):
            self._near = []

    def refine_causes(self) -> bool:
        return self._incumbent.improve("refining hidden causes", self._refinements(()))

    def restart_causes(self) -> bool:
        proposed = proposals.restarts(self._incumbent.graph, self._rules)
        return self._incumbent.improve("restarting hidden causes", proposed)

    def drop_members(self) -> bool:
        return self._incumbent.improve("rearranging hidden causes", self._without_each_member())

    def add_mediators(self) -> bool:
        return any(map(self._mediator_pays, self._best_mediators()))

    def add_causes(self) -> bool:
        places = {new: _place(new) for new in proposals.new_causes(self._incumbent.graph, self._rules)}
        if self._incumbent.improve(
            "trying hidden causes", [n for n in places if places[n] not in self._failed]
        ):
            return True
        self._failed.update(places.values())
        return False

    def replace_forbidden_arrows(self) -> bool:
        model = self._incumbent.model
        proposed = proposals.barred_arrows(model, self._rules, self._incumbent.arrows.chooser(model))
        return self._incumbent.improve("trying causes for forbidden edges", proposed)

    def replace_causes_by_arrows(self) -> bool:
        return self._incumbent.improve("doing without each cause", self._without_each_cause())

    def change_edges(self) -> bool:
        model, graph = self._incumbent.model, self._incumbent.graph
        self._near = list(proposals.near_additions(model, self._rules, self._incumbent.arrows.chooser(model)))
        return self._incumbent.improve(
            "changing each edge", [*map(Proposal, link_changes(graph)), *self._near]
        )

    def findings(self) -> Findings:
        graph, rules = self._incumbent.graph, self._rules
        known = self._incumbent.known_changes([*map(Proposal, link_changes(graph)), *self._near])
        tied = [rival for rival, change in known.items() if change < TIE_NATS]
        states = {rules.names(cause.members): cause.states for cause in self._incumbent.model.causes}
        prior = for_causes(self._bound.prior, states)
        return Findings(
            graph,
            Nats(self._incumbent.objective()),
            replace(prior, states=states or prior.states),
            equivalent_with_few_states(graph, tied, rules, self._bound.cells.regimes()),
            {rival: Nats(change) for rival, change in known.items()},
        )

    def _refinements(self, settled: tuple[int, ...]) -> Iterator[Proposal]:
        model = self._incumbent.model
        chooser = self._incumbent.arrows.chooser(model)
        for index, cause in enumerate(model.causes):
            if cause.members not in settled:
                yield from proposals.refinements(model, index, self._rules, chooser)

    def _without_each_cause(self) -> Iterator[Proposal]:
        """A cause must beat the best arrows that can be reached from it, or it only patches up poor ones."""
        present = self._incumbent.model
        for cause in present.causes:
            model = present._replace(causes=tuple(c for c in present.causes if c is not cause))
            if self._rules.permits(shape(model)):
                *_, model = model, *self._incumbent.arrows.improvements(model, cause.members, _DAG_PATIENCE)
                yield Proposal(shape(model))

    def _without_each_member(self) -> Iterator[Proposal]:
        """Arrows were directed while the cause was missing, and can keep an upstream variable in it."""
        present = self._incumbent.model
        for index, cause in enumerate(present.causes):
            for member in bits(cause.members if cause.members.bit_count() > 3 else 0):
                kept = cause.members ^ 1 << member
                model = present.with_cause(index, cause._replace(members=kept))
                if self._rules.permits(shape(model)):
                    model = self._bound.fit_one(model, index, 1.0)
                    *_, model = model, *self._incumbent.arrows.improvements(model, cause.members, 1)
                    yield Proposal(shape(model), kept)
                    yield Proposal(shape(model), kept, afresh=kept)

    def _best_mediators(self) -> list[Mediator]:
        """The best few, at most one for each proxy, unless they have been followed up."""
        bound, fits = self._bound, self._fits

        def task(mediator: Mediator) -> Task[MediatorFit]:
            local = bound._replace(cells=bound.cells.margin(mediator.scope)[0])
            return partial(follow, mediator, local, self._rules, self._seed)

        candidates = list(mediators(self._incumbent.graph, self._rules))
        self._incumbent.fill(fits, candidates, task, "trying hidden causes with parents")
        best: dict[int, Mediator] = {}
        for mediator in sorted(candidates, key=lambda each: -fits[each].gain):
            if fits[mediator].gain > TIE_NATS:
                best.setdefault(mediator.proxy, mediator)
        return [mediator for mediator in best.values() if mediator not in self._followed][:_MEDIATORS_REFINED]

    def _mediator_pays(self, mediator: Mediator) -> bool:
        """Adopt a mediator even if it is worse, and go back unless it ends up better.

        It is refined only if new arrows bring it within reach.
        """
        self._followed.add(mediator)
        incumbent, fit, members = self._incumbent, self._fits[mediator], mediator.members
        home, settled, to_beat = incumbent.model, incumbent.graph.causes, incumbent.objective() - TIE_NATS
        cause = Cause(members, fit.posterior[self._bound.cells.regime_groups(mediator.scope)[0]])
        try:
            incumbent.adopt(Model(mediator.rewired(home.parents), (*home.causes, cause)))
            incumbent.reorder(members | incumbent.graph.parents_of(members), 1)
            if incumbent.objective() < to_beat + _RECOVERABLE * fit.gain:
                while incumbent.improve("following up a hidden cause", self._refinements(settled), members):
                    pass
        finally:
            if not (paid := incumbent.objective() < to_beat):
                incumbent.adopt(home)
        return paid


# The neighbourhoods of a variable neighbourhood descent, the likeliest first. Each says whether it helped.
ATTEMPTS = (
    LatentClassSearch.refine_causes,
    LatentClassSearch.restart_causes,
    LatentClassSearch.drop_members,
    LatentClassSearch.add_mediators,
    LatentClassSearch.add_causes,
    LatentClassSearch.replace_forbidden_arrows,
    LatentClassSearch.replace_causes_by_arrows,
    LatentClassSearch.change_edges,
)


def _place(proposal: Proposal) -> tuple[object, ...]:
    """A new cause's own surroundings. While they stay as they are, one that failed would fail again."""
    graph, members = proposal.graph, proposal.afresh
    causes = tuple(sorted(cause & members for cause in graph.causes if cause & members))
    return members, proposal.free, causes, *(graph.parents[member] for member in bits(members))
