"""The best model that the `LatentClass` search has so far, and the ways to step from it to a better one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from typing import TypeVar

from admg2pymc.discovery.latent_class.arrows import ArrowSearch
from admg2pymc.discovery.latent_class.proposals import Proposal
from admg2pymc.discovery.latent_class.sites import Site, adopted, differing, site_of, spliced, trial_at
from admg2pymc.discovery.latent_class.trials import Outcome, Trial, run_trial, shape
from admg2pymc.discovery.latent_class.variational import Bound, Model
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules, confounds
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import Task, run_tasks

# A refit always gains a little, and that is no reason to look at every neighbour again.
_WORTHWHILE_NATS = 0.25

Key = TypeVar("Key")
Result = TypeVar("Result")


class Incumbent:
    def __init__(self, bound: Bound, rules: Rules, seed: int, executor: Executor | None) -> None:
        self._bound, self._rules, self._seed = bound, rules, seed
        self._executor = executor
        self.arrows = ArrowSearch(bound, rules, stream(seed, "orders"))
        self._outcomes: dict[Site, Outcome] = {}
        self.adopt(Model(rules.required, ()))

    def adopt(self, model: Model) -> None:
        self.model, self.graph = model, shape(model)
        self._charge = self._rules.charge(self.graph)
        self._costs: dict[int, float] = {}  # of the model's components

    def objective(self) -> float:
        return self._cost(self._rules.everything) + self._charge

    def refit(self, graph: MaskGraph, variables: int) -> None:
        site = site_of(self.model, Proposal(graph), variables)
        found = run_trial(self._trial(site, Proposal(graph))).model
        self.adopt(adopted(self.model, site, found, self._bound))

    def reorder(self, variables: int, patience: int) -> None:
        before = self.model.parents
        for model in self.arrows.improvements(self.model, variables, patience):
            self.adopt(model)
        changed = differing(before, self.model.parents)
        if any(cause.members & changed for cause in self.model.causes):
            self.refit(self.graph, changed)

    def improve(self, activity: str, proposed: Iterable[Proposal], together: int = 0) -> bool:
        """Adopt the best proposal if it helps, and then any others that it leaves as they were.

        The variables `together` must go on sharing a cause.
        """
        changes = self._tried(activity, proposed)
        taken = 0
        for site in sorted(changes, key=changes.__getitem__):
            found = self._outcomes[site].model
            if changes[site] > -_WORTHWHILE_NATS:
                break
            if site.touched & taken or (together and not confounds(shape(found), together)):
                continue
            if self._change(site) < -_WORTHWHILE_NATS:
                self.adopt(adopted(self.model, site, found, self._bound))
                taken |= site.scope
        if taken:
            self.reorder(taken, 0)
        return bool(taken)

    def known_changes(self, proposed: Iterable[Proposal]) -> dict[MaskGraph, float]:
        """What each proposal would add to the objective, if it has been tried."""
        sites = self._sites(proposed)
        return {each.graph: self._change(site) for site, each in sites.items() if site in self._outcomes}

    def fill(
        self,
        results: dict[Key, Result],
        keys: Iterable[Key],
        task: Callable[[Key], Task[Result]],
        activity: str,
    ) -> None:
        """Compute the results that are missing, on the executor if there is one."""
        missing = [key for key in keys if key not in results]
        computed = run_tasks(map(task, missing), self._executor, activity, len(missing))
        results.update(zip(missing, computed, strict=True))

    def _tried(self, activity: str, proposed: Iterable[Proposal]) -> dict[Site, float]:
        sites = self._sites(proposed)
        self.fill(
            self._outcomes, sites, lambda site: partial(run_trial, self._trial(site, sites[site])), activity
        )
        return {site: self._change(site) for site in sites}

    def _cost(self, variables: int) -> float:
        """The present cost of some whole components."""
        components = self.graph.districts(variables)
        for members in components:
            if members not in self._costs:
                causes = tuple(cause for cause in self.model.causes if cause.members & members)
                self._costs[members] = self._bound.cost(self.model._replace(causes=causes), members)
        return math.fsum(self._costs[members] for members in components)

    def _sites(self, proposed: Iterable[Proposal]) -> dict[Site, Proposal]:
        permitted = (proposal for proposal in proposed if self._rules.permits(proposal.graph))
        sites = {site_of(self.model, proposal): proposal for proposal in permitted}
        return {site: proposal for site, proposal in sites.items() if site.touched}

    def _trial(self, site: Site, proposal: Proposal) -> Trial:
        return trial_at(site, proposal, self.model, self._bound, self._rules, self._seed)

    def _change(self, site: Site) -> float:
        """What adopting a tried proposal would add to the objective."""
        outcome = self._outcomes[site]
        graph = shape(spliced(self.model, site, outcome.model))
        change = outcome.cost - self._cost(site.touched) + (self._rules.charge(graph) - self._charge)
        return change if change > 0 or self._rules.permits(graph) else math.inf
