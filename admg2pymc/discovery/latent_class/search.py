"""The search under `LatentClass`: the best DAG first, then hidden causes by structural EM."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import cycle

from admg2pymc.data.table import CountTable
from admg2pymc.discovery.columns import without_causes_of_recodings
from admg2pymc.discovery.latent_class import proposals
from admg2pymc.discovery.latent_class.completions import Imputation
from admg2pymc.discovery.latent_class.forms import Forms
from admg2pymc.discovery.latent_class.groups import dependent_groups
from admg2pymc.discovery.latent_class.incumbent import Incumbent
from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.proposals import Proposal
from admg2pymc.discovery.latent_class.readings import plainer_readings
from admg2pymc.discovery.latent_class.reversals import Reversal, Reversals
from admg2pymc.discovery.latent_class.seen import SeenEvidence
from admg2pymc.discovery.latent_class.sites import site_of
from admg2pymc.discovery.latent_class.structure_prior import StructurePrior
from admg2pymc.discovery.latent_class.traits import joint_starts
from admg2pymc.discovery.latent_class.variational import Bound
from admg2pymc.discovery.outcome import Nats, SearchOutcome
from admg2pymc.discovery.rivals import equivalent_with_few_states, for_causes
from admg2pymc.graph.masks import MaskGraph, bits
from admg2pymc.inference.families import Cells
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import LatentClass
from admg2pymc.runtime.clock import tick
from admg2pymc.runtime.diagnostics import TIE_NATS
from admg2pymc.runtime.seeds import stream

_DAG_PATIENCE = 2
_DAG_COMPLETIONS = 5
_MAX_COMPLETIONS = 3  # once there may be causes
_TOO_DENSE = (
    "the additive families are so large that some changes among them were not tried, so their arrows are not shared; "
    "a prior with mechanisms='table' gives a plainer graph"
)


class LatentClassSearch:
    """Holds the best model so far, whenever it is stopped."""

    def __init__(
        self,
        table: CountTable,
        prior: LatentClass,
        rules: Rules,
        start: MaskGraph,
        seed: int,
        executor: Executor | None,
        tests_arrows: bool = True,
    ) -> None:
        self._rules, self._seed, self._tests_arrows = rules, seed, tests_arrows
        self._completions = Imputation(table, stream(seed, "completions")) if table.has_gaps else None
        cells = self._completions.cells() if self._completions else Cells.of(table)
        structures = StructurePrior(without_causes_of_recodings(rules, table, start))
        model = HiddenDag(len(rules.nodes), dict(enumerate(start.parents)), {})
        self._incumbent = Incumbent(
            model, Bound(cells, prior, Forms(table, prior)), structures, seed, executor
        )
        self._near: list[Proposal] = []
        self._trusts_left = _MAX_COMPLETIONS
        self._reversals: list[Reversal] = []
        self._fault = ""
        for members in start.causes:
            readings = proposals.readings(self._incumbent.model, rules, members)
            self._incumbent.model = min(map(self._incumbent.outcome, readings), key=self._incumbent.objective)

    def run(self) -> None:
        """Find the best model, and what reversing each of its arrows costs. A reversal that gains is followed up."""
        self._find_model()
        while self._tests_arrows and self._reverse_arrows():
            self._descend()
            self._settle_gaps()

    def _reverse_arrows(self) -> bool:
        """Settle on the plainest reading of the model, unless a reversal leads to a better one."""
        incumbent, found, seen = self._incumbent, self._incumbent.model, None
        self._choose_reading()
        if self._completions:
            seen = SeenEvidence(
                incumbent.model, self._completions.completions(incumbent.model, incumbent.bound)
            )
        reversals = list(tests := Reversals(incumbent, seen))
        # The plainest reading may be behind the model that was found, and going back to that would be no gain.
        least = min(incumbent.objective(found) - incumbent.objective(), 0) - TIE_NATS
        gaining = sorted((each for each in reversals if each.margin < least), key=lambda each: each.margin)
        if any(self._follow(each.rival) for each in gaining if each.rival):
            return True
        self._reversals, self._fault = reversals, _TOO_DENSE if tests.left_untested else ""
        return False

    def _follow(self, rival: HiddenDag) -> bool:
        """Filled-in values speak against any rival, so one that the seen values favour is taken on trust."""
        if not self._completions:
            return self._incumbent.adopt(rival)
        if not self._trusts_left:
            return False
        self._incumbent.model, self._trusts_left = rival, self._trusts_left - 1
        self._complete()
        self._incumbent.reorder(-1, 0)
        return True

    def _find_model(self) -> None:
        """With gaps, this is structural EM (Friedman 1998) with a stochastic E step."""
        for _ in range(_DAG_COMPLETIONS if self._completions else 0):
            self._incumbent.reorder(-1, 0)
            self._complete()
        self._incumbent.reorder(-1, 0)
        grouped = self._start_from_groups()
        self._incumbent.reorder(self._incumbent.model.observed & ~grouped, _DAG_PATIENCE)
        self._descend()
        self._settle_gaps()

    def _settle_gaps(self) -> None:
        for _ in range(_MAX_COMPLETIONS if self._completions else 0):
            before = self._incumbent.model
            self._complete()
            self._incumbent.reorder(-1, 0)
            self._descend()
            if self._incumbent.model.graph == before.graph:
                break

    def _choose_reading(self) -> None:
        """A cause's former parents are still joined to each other, perhaps needlessly, so it is refined once more."""
        if self._take_plainer_readings():
            while self.refine_causes():
                pass
            self._take_plainer_readings()
            self._near = list(proposals.near_additions(self._incumbent.chooser()))
        self._incumbent.survey("changing each edge", self._single_changes())

    def _take_plainer_readings(self) -> bool:
        incumbent, regimes = self._incumbent, self._incumbent.bound.cells.regimes()
        first = incumbent.model
        for _ in first.parents:
            proposed = plainer_readings(incumbent.model, self._rules, regimes)
            if (proposal := next(filter(incumbent.permits, proposed), None)) is None:
                break
            incumbent.model = incumbent.outcome(proposal)
        return incumbent.model is not first

    def _descend(self) -> None:
        """Use each kind of attempt for as long as it helps, until a whole round of them fails."""
        failures, attempts = 0, cycle(ATTEMPTS)
        while failures < len(ATTEMPTS):
            attempt = next(attempts)
            while attempt(self):
                failures, self._near = 0, []
            failures += 1

    def _complete(self) -> None:
        """Draw the missing values anew under the present model."""
        assert self._completions is not None
        bound = self._incumbent.bound
        model, cells = self._completions.redrawn(self._incumbent.model, bound)
        self._incumbent.move_to(model, bound.on(cells))

    def refine_causes(self) -> bool:
        return self._incumbent.improve(
            "refining hidden causes", proposals.refinements(self._incumbent.chooser())
        )

    def add_causes(self) -> bool:
        proposed = proposals.new_causes(self._incumbent.chooser())
        return self._incumbent.improve("trying hidden causes", proposed, all_at_once=True)

    def _start_from_groups(self) -> int:
        """Give a cause to every group for which one nearly pays. They gain the most together, once they are linked.

        Returns the variables that then have one.
        """
        incumbent, groups, taken = self._incumbent, [], 0
        found = dependent_groups(incumbent.chooser(), stream(self._seed, "groups"))
        states = incumbent.bound.max_states
        proposed = filter(
            None, (proposals.group_cause(incumbent.model, self._rules, each, states) for each in found)
        )
        for proposal in incumbent.near_misses("trying a cause for each group", proposed):
            if not proposal.dropped and not proposal.changed & incumbent.model.observed & taken:
                groups.append(proposal.changed & incumbent.model.observed)
                taken |= groups[-1]
        if not groups:
            return 0
        model = proposals.without_arrows_among(incumbent.model, self._rules, taken)
        for group in groups:
            tick("trying a cause for each group")
            model = incumbent.outcome(Proposal.of(model, proposals.with_cause(model, {}, group)), model)
        starts = joint_starts(
            incumbent.bound, incumbent.structures, model, model.hidden & ~incumbent.model.hidden
        )
        return taken if any(incumbent.detour(start, taken) for start in starts) else 0

    def change_roles(self) -> bool:
        return self._incumbent.improve(
            "rearranging hidden causes", proposals.changed_roles(self._incumbent.model, self._rules)
        )

    def restart_causes(self) -> bool:
        proposed = proposals.restarts(self._incumbent.model, self._rules)
        return self._incumbent.improve("restarting hidden causes", proposed)

    def replace_forbidden_arrows(self) -> bool:
        proposed = proposals.barred_arrows(self._incumbent.chooser())
        return self._incumbent.improve("trying causes for forbidden edges", proposed)

    def replace_causes_by_arrows(self) -> bool:
        """A cause must beat the best arrows that can be reached from it, or it only patches up poor ones."""
        return self._incumbent.improve("doing without each cause", proposals.removals(self._incumbent.model))

    def change_edges(self) -> bool:
        self._near = list(proposals.near_additions(self._incumbent.chooser()))
        model, is_observational = self._incumbent.model, not any(self._incumbent.bound.cells.regimes())
        # Such a step gains only by accidents of the prior, and every attempt would then be made again.
        idle = set(proposals.covered_reversals(model) if is_observational else ())
        return self._incumbent.improve(
            "changing each edge", (p for p in self._single_changes() if p not in idle)
        )

    def _single_changes(self) -> Iterator[Proposal]:
        yield from proposals.single_changes(self._incumbent.model)
        yield from self._near

    def outcome(self) -> SearchOutcome:
        incumbent, model, rules = self._incumbent, self._incumbent.model, self._rules
        changes: dict[MaskGraph, Nats] = {}
        tied = []
        for proposal in self._single_changes():
            change = incumbent.changes.get(site_of(model, proposal))
            if change is not None and incumbent.permits(proposal):
                rival = proposal.applied(model)
                changes[rival.graph] = min(Nats(change), changes.get(rival.graph, Nats(change)))
                tied += [rival.graph] * (change < TIE_NATS)
        places, firm = {node: place for place, node in enumerate(model.parents)}, set()
        for parent, child, reversal, margin in self._reversals:
            inflation = rules.inflation(1 << parent | 1 << child)
            if margin >= TIE_NATS * inflation:
                firm.add((places[parent], places[child]))
            elif reversal:
                tied.append(reversal.graph)
        regimes = incumbent.bound.cells.regimes()
        equivalent = equivalent_with_few_states(model.dag, rules, regimes, in_haste=not self._reversals)
        return SearchOutcome(
            model.graph,
            Nats(incumbent.objective()),
            self._prior_as_found(),
            list(dict.fromkeys([*tied, *equivalent])),
            changes,
            fault=self._fault,
            dag=model.dag,
            firm=frozenset(firm),
            states=tuple(model.causes[node].states for node in bits(model.hidden)),
        )

    def _prior_as_found(self) -> LatentClass:
        """With each cause's states, and the families that are likelier to be additive."""
        model, bound = self._incumbent.model, self._incumbent.bound
        causes = {node: self._rules.names(model.reach(node)) for node in model.members}
        states = {members: model.causes[node].states for node, members in causes.items()}
        keys = dict(enumerate(self._rules.nodes)) | causes
        additive = {key: "additive" for node, key in keys.items() if bound.additive_odds(model, node) > 0}
        prior = for_causes(bound.prior, states)
        mechanisms = additive or (None if prior.mechanisms is None else "table")
        return replace(prior, states=states or prior.states, mechanisms=mechanisms)


# The neighbourhoods of a variable neighbourhood descent, the likeliest first. Each says whether it helped.
ATTEMPTS = (
    LatentClassSearch.add_causes,
    LatentClassSearch.replace_causes_by_arrows,
    LatentClassSearch.refine_causes,
    LatentClassSearch.restart_causes,
    LatentClassSearch.change_roles,
    LatentClassSearch.replace_forbidden_arrows,
    LatentClassSearch.change_edges,
)
