"""The best model that the `LatentClass` search has so far, and the ways to step from it to a better one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from concurrent.futures import Executor
from functools import partial

from admg2pymc.discovery.latent_class.allowance import Allowance
from admg2pymc.discovery.latent_class.arrows import ArrowSearch
from admg2pymc.discovery.latent_class.confounding import confounding
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.proposals import Proposal
from admg2pymc.discovery.latent_class.sites import Site, adopted, site_of, trial_at
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.trials import Outcome, run_trial
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.graph.masks import bits
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.seeds import stream
from admg2pymc.runtime.tasks import run_tasks

# A refit always gains a little, and that is no reason to look at every neighbour again.
_WORTHWHILE_NATS = 0.25
_WORTH_REWIRING_NATS = 2.0
_MAX_POLISHES = 4
_FAR_NATS = 10.0
_MISS_NATS = 60.0


class Incumbent:
    def __init__(
        self, model: HiddenDag, bound: Bound, structures: StructurePrior, seed: int, executor: Executor | None
    ) -> None:
        self.model, self.bound, self.structures = model, bound, structures
        self._seed, self._executor = seed, executor
        self.arrows = ArrowSearch(bound, structures, stream(seed, "orders"))
        self.changes: dict[Site, float] = {}  # what each proposal that was tried would add to the objective
        self._in_vain: set[Hashable] = set()
        self.allowance = Allowance(model.width)

    def move_to(self, model: HiddenDag, bound: Bound) -> None:
        """Go on with other cells for the same observations. Causes that were looked for in vain are not tried again."""
        self.model, self.bound, self.arrows = model, bound, self.arrows.on(bound)
        self.changes = {}
        self.refit(model.hidden)

    def objective(self, model: HiddenDag | None = None) -> float:
        model = model or self.model
        return self.bound.cost(model, -1) + self.structures.charge(model)

    def chooser(self) -> ParentChooser:
        return ParentChooser(self.bound, self.structures, self.model)

    def outcome(self, proposal: Proposal, model: HiddenDag | None = None) -> HiddenDag:
        """The model with a proposal fitted, for better or worse."""
        model = model or self.model
        site = site_of(model, proposal)
        found = run_trial(trial_at(site, model, self.bound, self.structures, self._seed)).model
        return self._adopted(model, site, found)

    def refitted(self, model: HiddenDag, nodes: int) -> HiddenDag:
        """Another model, with the causes among some nodes fitted again."""
        for cause in bits(nodes & model.hidden):
            model = min(model, self.outcome(Proposal(refitted=1 << cause), model), key=self.objective)
        return model

    def adopt(self, model: HiddenDag) -> bool:
        """Go on from another model, if it is clearly better."""
        return self._accepts(model, _WORTH_REWIRING_NATS)

    def reorder(self, nodes: int, patience: int) -> bool:
        """Structural EM on the whole graph: choose the arrows near some nodes, and refit the causes that they move."""
        first = self.model
        for _ in range(_MAX_POLISHES):
            before = self.model
            for model in self.arrows.improvements(before, nodes, patience):
                if not self._accepts(model, 0):
                    break
            changed = self.model.differing(before)
            if not self.refit(changed | before.parents_of(changed)):
                break
            nodes, patience = changed | self.model.neighbours(changed), 0
        return bool(self.model.differing(first))

    def detour(self, model: HiddenDag, touched: int) -> bool:
        """Choose all the arrows anew for a model with new causes, and go back unless they have paid by then."""
        before = self.model
        if not self.structures.permits(model, model.differing(before)):
            return False
        try:
            self.model = model
            self.refit(touched)
            self.reorder(-1, 0)
        finally:
            developed, self.model = self.model, before
        return self.adopt(developed)

    def near_misses(self, activity: str, proposed: Iterable[Proposal]) -> list[Proposal]:
        """Those that pay, or nearly."""
        sites = self._untried(proposed)
        promising = self._tried(activity, sites)
        return [site.proposal for site in sites if site in promising or self.changes[site] < _MISS_NATS]

    def refit(self, nodes: int) -> bool:
        """Refit the causes among some nodes and their parents, and say whether there are any."""
        causes = (nodes | self.model.parents_of(nodes)) & self.model.hidden
        for cause in bits(causes):
            self._accepts(self.outcome(Proposal(refitted=1 << cause)), 0)
        return bool(causes)

    def improve(self, activity: str, proposed: Iterable[Proposal], all_at_once: bool = False) -> bool:
        """Try proposals in their order, those that lie apart side by side, until some help."""
        waiting = self._untried(proposed)
        total = len(waiting)
        while waiting:
            batch, waiting = (waiting, []) if all_at_once else _apart(waiting)
            tick(activity, 1 - (len(batch) + len(waiting)) / total)
            if touched := self._adopt_best(self._tried(activity, self._afforded(batch))):
                self.refit(touched & self.model.observed)
                near = touched | self.model.neighbours(touched)
                self.reorder(near | self.model.parents_of(near) & self.model.hidden, 0)
                return True
        return False

    def survey(self, activity: str, proposed: Iterable[Proposal]) -> None:
        """Note what each proposal would change, and adopt none."""
        promising = self._tried(activity, self._afforded(self._untried(proposed)))
        self.changes |= {site: outcome.change for site, outcome in promising.items()}

    def affords(self, nodes: int, with_new_cause: bool = False) -> bool:
        return self.allowance.affords(self.bound, self.model, nodes, with_new_cause)

    def _afforded(self, sites: list[Site]) -> list[Site]:
        new = 1 << self.model.width
        return [
            site
            for site in sites
            if site.is_closed_form or self.affords(site.touched, bool(site.fitted & new))
        ]

    def _untried(self, proposed: Iterable[Proposal]) -> list[Site]:
        sites = dict.fromkeys(site_of(self.model, proposal) for proposal in proposed)
        return [site for site in sites if self._is_due(site) and self.permits(site.proposal)]

    def _is_due(self, site: Site) -> bool:
        """A closed form costs little, and is kept up to date with the charge for an arrow."""
        if self._outline(site) in self._in_vain:
            return False
        return site not in self.changes or (site.is_closed_form and self.changes[site] < math.inf)

    def _outline(self, site: Site) -> Hashable | None:
        """Of a further cause, which is slow to try beside others, and not worth it each time that they change."""
        proposal = site.proposal
        return (
            proposal.outline(self.model)
            if proposal.free >> self.model.width & 1 and not proposal.dropped
            else None
        )

    def permits(self, proposal: Proposal) -> bool:
        return self.structures.permits(proposal.applied(self.model), proposal.changed)

    def _tried(self, activity: str, sites: list[Site]) -> dict[Site, Outcome]:
        """The outcomes that promise a gain. The rest are remembered."""
        model, bound, structures = self.model, self.bound, self.structures
        simple = [site for site in sites if site.is_closed_form]
        others = [site for site in sites if not site.is_closed_form]
        tasks = (partial(run_trial, trial_at(site, model, bound, structures, self._seed)) for site in others)
        promising, charge = {}, structures.charge(model)

        def note(site: Site, outcome: Outcome) -> None:
            if outcome.change < -(_WORTH_REWIRING_NATS if site.proposal.free else _WORTHWHILE_NATS):
                promising[site] = outcome
            else:
                self.changes[site] = outcome.change
                if outcome.change > _FAR_NATS and (outline := self._outline(site)):
                    self._in_vain.add(outline)

        for site in simple:
            tick(activity)
            changed = site.proposal.applied(model)
            change = bound.cost(changed, site.touched) - bound.cost(model, site.touched)
            note(site, Outcome(change + structures.charge(changed) - charge, changed))
        for site, outcome in zip(
            others, run_tasks(tasks, self._executor, activity, len(others)), strict=True
        ):
            note(site, outcome)
        return promising

    def _adopt_best(self, outcomes: dict[Site, Outcome]) -> int:
        """Adopt the best outcome, and then any that it leaves as they were. Returns the nodes touched."""
        taken = 0
        for site in sorted(outcomes, key=lambda each: self._change_per_size(outcomes[each])):
            if site.touched & taken or site.scope & taken & ~self.model.observed & ~(1 << self.model.width):
                continue
            before, model = self.model, self._adopted(self.model, site, outcomes[site].model)
            if self._accepts(model, _WORTHWHILE_NATS):
                taken |= (site.touched | model.differing(before)) & ~(1 << model.width)
                self.changes[site] = 0
            elif not taken:
                self.changes[site] = math.inf
        return taken

    def _change_per_size(self, outcome: Outcome) -> float:
        """One large cause gains more than either of two that it blurs, and the search could not then part them."""
        model, new, size = outcome.model, outcome.model.width, self.bound.cells.size
        if new not in model.causes:
            return outcome.change
        rows = math.prod(map(size, bits(model.parents[new] & model.observed)))
        columns = sum(size(member) - 1 for member in bits(model.reach(new)))
        return outcome.change / (model.causes[new].states * (rows + columns))

    def _adopted(self, model: HiddenDag, site: Site, found: HiddenDag) -> HiddenDag:
        model = adopted(model, site, found, self.bound)
        if model.width in model.parents:
            model = model.renamed(model.width, max(*model.parents, *self.model.parents) + 1)
        return model

    def _accepts(self, model: HiddenDag, least_gain: float) -> bool:
        changed = model.differing(self.model)
        if (
            not self.structures.permits(model, changed)
            or not self.objective(model) < self.objective() - least_gain
        ):
            return False
        moved = changed | model.parents_of(changed) | self.model.parents_of(changed)
        if not all(self._confounds(model, node) for node in bits(moved & model.hidden)):
            return False
        self.model = model
        return True

    def _confounds(self, model: HiddenDag, node: int) -> bool:
        if not model.parents[node] or self.structures.asks_for(model.reach(node)):
            return True
        return confounding(self.bound, model, node) > math.log(self.bound.cells.counts.sum())


def _apart(sites: list[Site]) -> tuple[list[Site], list[Site]]:
    """The first sites that rewire different nodes, and the rest."""
    batch, rest, taken = [], [], 0
    for site in sites:
        if site.proposal.free & taken:
            rest.append(site)
        else:
            batch.append(site)
            taken |= site.proposal.free
    return batch, rest
