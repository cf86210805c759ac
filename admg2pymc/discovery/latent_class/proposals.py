"""Where a hidden cause might be, and how one that has been found might be improved."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import networkx as nx

from admg2pymc.discovery.latent_class.model import HiddenDag
from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.graph.masks import bits, mask_of
from admg2pymc.knowledge.rules import Rules
from admg2pymc.runtime.diagnostics import TIE_NATS

_MAX_FIRST_MEMBERS = 8
_LEAST_THINNED = 5
_NEAR_MISSES = 2
_JOINERS = 3


class Proposal(NamedTuple):
    """A change to a model. A new cause has the number `width`, which no model keeps."""

    families: tuple[tuple[int, int], ...] = ()  # nodes and their new parents
    free: int = 0  # the nodes whose families structural EM may then choose anew
    dropped: int = 0  # causes that go
    refitted: int = 0  # causes to fit again, besides those that the change concerns
    resize: int = 0  # +1 or -1 states
    states: int = 0  # of the causes that the new one replaces
    proxy: int | None = None  # the variable that the new cause starts as a noisy copy of

    @classmethod
    def of(cls, model: HiddenDag, families: Mapping[int, int], free: int = 0, dropped: int = 0) -> Proposal:
        changed = ((node, family) for node, family in families.items() if family != model.parents.get(node))
        states = math.prod(model.causes[node].states for node in bits(dropped))
        return cls(tuple(sorted(changed)), free & ~dropped, dropped, states=states)

    @property
    def changed(self) -> int:
        return mask_of(node for node, _ in self.families)

    def outline(self, model: HiddenDag) -> Hashable:
        """The change among the observed variables, which outlasts changes to the causes around them."""
        return tuple((node, family & model.observed) for node, family in self.families), self.proxy

    def applied(self, model: HiddenDag) -> HiddenDag:
        return model.with_families(dict(self.families), self.dropped)


def with_cause(
    model: HiddenDag, families: Mapping[int, int], members: int, parents: int = 0
) -> dict[int, int]:
    """The changed families, with a new cause."""
    joined = {v: families.get(v, model.parents[v]) | 1 << model.width for v in bits(members)}
    return {**families, **joined, model.width: parents}


def _stripped(model: HiddenDag, rules: Rules, members: int, around: int) -> dict[int, int]:
    """Families without the arrows between `members` and `around`, unless they are required."""
    families: dict[int, int] = {}
    for one, other in ((members, around), (around, members)):
        for child in bits(one):
            kept = ~other | (rules.required[child] if child < model.width else 0)
            families[child] = families.get(child, model.parents[child]) & kept
    return families


def new_causes(chooser: ParentChooser) -> Iterator[Proposal]:
    """A graph mimics a missing cause by joining up its children, so look where arrows are dense or fan out."""
    model, rules = chooser.model, chooser.structures.rules
    skeleton = [model.neighbours(1 << v) & model.observed for v in range(model.width)]
    for members in _dense_sets(skeleton, rules):
        yield fresh(model, rules, members)
        if members.bit_count() >= _LEAST_THINNED:
            yield _thinned(chooser, members)
    for centre in range(model.width):
        heirs = model.children[centre] & model.observed & rules.compatible[centre]
        if linked := _best_connected(mask_of(v for v in bits(heirs) if skeleton[v] & heirs), skeleton, rules):
            yield _beside(model, rules, centre, linked)
        # Knowledge may bar a variable from its children's cause, and yet let it be that cause's parent.
        others = model.children[centre] & model.observed & ~heirs
        if (
            linked := _best_connected(
                mask_of(v for v in bits(others) if skeleton[v] & others), skeleton, rules
            )
        ).bit_count() > 1:
            yield fresh(model, rules, linked, parents=1 << centre)
        # Trials next to a cause are slow, so there a star is not sign enough.
        suspect = any(skeleton[v] & skeleton[centre] for v in bits(heirs))
        if (
            heirs
            and skeleton[centre].bit_count() > 1
            and (suspect or not model.parents_of(heirs | 1 << centre) & model.hidden)
        ):
            yield from _behind(model, rules, centre, heirs)
    yield from _between(model, rules)
    for pair, odds in rules.pair_odds.items():
        if odds > 0:
            yield Proposal.of(model, with_cause(model, {}, pair))


def group_cause(model: HiddenDag, rules: Rules, group: int, states: int) -> Proposal | None:
    """A cause of a group, with up to so many states, in place of the causes that lie mostly inside it."""
    members = _best_connected(group, [0] * model.width, rules, model.width)
    children = {node: each & model.observed for node, each in model.members.items()}
    inside = mask_of(
        node for node, each in children.items() if 2 * (each & members).bit_count() > each.bit_count()
    )
    if members.bit_count() < 3 or members in children.values():
        return None
    return fresh(model, rules, members, inside)._replace(states=states)


def without_arrows_among(model: HiddenDag, rules: Rules, variables: int) -> HiddenDag:
    return model.with_families(_stripped(model, rules, variables, variables))


def _dense_sets(skeleton: list[int], rules: Rules) -> list[int]:
    """Each variable with those that it is in triangles with, and the cliques."""
    network = nx.Graph([(a, b) for a, neighbours in enumerate(skeleton) for b in bits(neighbours)])
    found = {mask_of(clique) for clique in nx.find_cliques(network) if len(clique) > 2}
    for centre, neighbours in enumerate(skeleton):
        found.add(mask_of(v for v in bits(neighbours) if skeleton[v] & neighbours) | 1 << centre)
    trimmed = {_best_connected(members, skeleton, rules) for members in found}
    return sorted(members for members in trimmed if members.bit_count() > 1)


def _best_connected(members: int, skeleton: list[int], rules: Rules, most: int = _MAX_FIRST_MEMBERS) -> int:
    """As many of the members as may share a cause, those with the most edges among them first."""
    kept = 0
    for member in sorted(bits(members), key=lambda v: -(skeleton[v] & members).bit_count()):
        if kept.bit_count() < most and not kept & ~rules.compatible[member]:
            kept |= 1 << member
    return kept


def fresh(model: HiddenDag, rules: Rules, members: int, replaced: int = 0, parents: int = 0) -> Proposal:
    """A new cause in place of the arrows among its members."""
    families = with_cause(model, _stripped(model, rules, members, members | parents), members, parents)
    return Proposal.of(model, families, members | 1 << model.width | parents & model.observed, replaced)


def _thinned(chooser: ParentChooser, members: int) -> Proposal:
    """As `fresh`, but each member keeps its strongest parent, for arrows that mimic a cause are mostly weaker."""
    model = chooser.model
    families = _stripped(model, chooser.structures.rules, members, members)
    for member in bits(members):
        family = model.parents[member]
        losses = [(chooser.cost(member, family ^ 1 << parent), 1 << parent) for parent in bits(family)]
        families[member] |= max(losses, default=(0, 0))[1]
    return Proposal.of(model, with_cause(model, families, members), members | 1 << model.width)


def _behind(model: HiddenDag, rules: Rules, proxy: int, heirs: int) -> Iterator[Proposal]:
    """A variable may stand in for a hidden one that it measures, which then takes its place in the graph.

    Arrows from its parents to its children either make up for what it misses, or are there in their own right.
    """
    members, parents = heirs | 1 << proxy, model.parents[proxy]
    for member in bits(members):
        parents &= rules.allowed[member] | model.hidden
    free = members | parents & model.observed | 1 << model.width
    bypassed = parents & model.parents_of(heirs)
    for kept in dict.fromkeys((0, bypassed)):
        stripped = _stripped(model, rules, members, 1 << proxy | parents & ~kept)
        families = with_cause(model, {v: stripped[v] for v in bits(members)}, members, parents)
        yield Proposal.of(model, families, free)._replace(proxy=proxy)


def _beside(model: HiddenDag, rules: Rules, centre: int, heirs: int, replaced: int = 0) -> Proposal:
    """Children of one variable that are still joined may share a cause, with each other and with it."""
    members = heirs | 1 << centre
    families = {v: family | 1 << centre for v, family in _stripped(model, rules, heirs, heirs).items()}
    inherited = model.parents_of(replaced) & model.observed & ~members
    families[centre] = model.parents[centre] & ~heirs | inherited
    return Proposal.of(
        model, with_cause(model, families, members), members | inherited | 1 << model.width, replaced
    )


def _between(model: HiddenDag, rules: Rules) -> Iterator[Proposal]:
    """Variables that have the same two parents may have them through a cause."""
    families = model.graph.parents
    for pair in sorted({1 << a | 1 << b for family in families for a, b in combinations(bits(family), 2)}):
        members = mask_of(child for child, family in enumerate(families) if family & pair == pair)
        inside = mask_of(
            node
            for node, children in model.members.items()
            if model.parents[node] & pair == pair and not children & ~members
        )
        if members.bit_count() > 2 and members not in model.members.values():
            yield fresh(model, rules, members, inside, pair)


def barred_arrows(chooser: ParentChooser) -> Iterator[Proposal]:
    """A cause in place of each variable's most wanted parents among those that the knowledge denies it."""
    model, rules = chooser.model, chooser.structures.rules
    for child in range(model.width):
        barred = rules.compatible[child] & ~rules.allowed[child] & ~model.graph.spouses(child)
        barred &= ~model.descendants(1 << child)
        wanted = [v for change, v in chooser.extensions(child, model.parents[child], barred) if change < 0]
        if wanted:
            members = mask_of(wanted[: _MAX_FIRST_MEMBERS - 1]) | 1 << child
            for proposed in (members, *(1 << parent | 1 << child for parent in wanted[:_NEAR_MISSES])):
                yield Proposal.of(model, with_cause(model, {}, proposed), proposed | 1 << model.width)


def _around(model: HiddenDag, cause: int) -> int:
    return model.neighbours(1 << cause) & model.observed | 1 << cause


def refinements(chooser: ParentChooser) -> Iterator[Proposal]:
    """More or fewer states for each cause, or one more member."""
    model, rules = chooser.model, chooser.structures.rules
    for node, members in model.members.items():
        around, states = _around(model, node), model.causes[node].states
        members &= model.observed
        stripped = _stripped(model, rules, members, members | model.parents[node] & model.observed)
        bare = Proposal.of(model, {v: stripped[v] for v in bits(members)}, around)
        if not chooser.bound.stated_states(model, node):
            if states < chooser.bound.max_states:
                yield bare._replace(resize=1)
                yield Proposal(free=around, resize=1)
            if states > 2:
                yield Proposal(free=around, resize=-1)
        for joiner in _joiners(chooser, node):
            families = _stripped(model, rules, 1 << joiner, members | model.parents[node] & model.observed)
            families[joiner] |= 1 << node
            yield Proposal.of(model, families, around | 1 << joiner)


def _joiners(chooser: ParentChooser, node: int) -> list[int]:
    """The variables that would lose the least by taking a cause in place of its members and parents."""
    model = chooser.model
    around = model.neighbours(1 << node)
    near = model.observed & ~around & ~model.ancestors(1 << node)
    losses = []
    for variable, allowed in chooser.structures.allowed(model, near).items():
        if allowed >> node & 1:
            family = model.parents[variable]
            joined = min(
                chooser.cost(variable, parents | 1 << node) for parents in (family, family & ~around)
            )
            losses.append((joined - chooser.cost(variable, family), variable))
    return [variable for _, variable in sorted(losses)[:_JOINERS]]


def changed_roles(model: HiddenDag, rules: Rules) -> Iterator[Proposal]:
    """Each member of a cause as its parent, each parent as a member, and either as a parent of the members.

    A fitted posterior clings to the roles that it was fitted under, so most are found again from nothing.
    """
    for node, members in model.members.items():
        if members & model.hidden:
            continue
        parents = model.parents[node]
        # A parent that is taken for a member is joined to the others, or to its own parents.
        joined = mask_of(member for member in bits(members) if model.neighbours(1 << member) != 1 << node)
        for member in bits(joined if members.bit_count() > 2 else 0):
            free = _around(model, node) | model.neighbours(1 << member) & model.observed
            families = {member: model.parents[member] & ~members ^ 1 << node, node: parents | 1 << member}
            yield Proposal.of(model, families, free)
        # Between linked causes, an arrow from a member makes up for the few states of its own.
        inputs = (
            parents & model.observed & ~(model.children_of(model.hidden) if parents & model.hidden else 0)
        )
        for parent in bits(inputs):
            inherited = parents & ~(1 << parent) | model.parents[parent]
            yield fresh(model, rules, members | 1 << parent, 1 << node, inherited)
        if inputs.bit_count() > 1:
            yield fresh(model, rules, members | inputs, 1 << node)
        alone = model.parents_of(members) & model.hidden == 1 << node and model.causes[node].states > 2
        alone &= members.bit_count() <= _MAX_FIRST_MEMBERS
        for centre in bits(
            (members | parents) & model.observed & (-1 if alone else model.parents_of(members))
        ):
            yield _beside(model, rules, centre, members & ~(1 << centre), 1 << node)


def removals(model: HiddenDag) -> Iterator[Proposal]:
    """Each cause with a member in its place, of which it may be a mere copy, and with any arrows in its place."""
    for node, members in model.members.items():
        for member in bits(members & model.observed):
            families = {heir: model.parents[heir] | 1 << member for heir in bits(members)}
            families[member] = model.parents[member] & ~members | model.parents[node]
            yield Proposal.of(model, families, dropped=1 << node)
        yield Proposal.of(model, {}, _around(model, node), 1 << node)


def readings(model: HiddenDag, rules: Rules, members: int) -> Iterator[Proposal]:
    """The ways to add a graph's cause: the parents that all its members have may be its own."""
    yield Proposal.of(model, with_cause(model, {}, members))
    common = model.observed
    for member in bits(members):
        common &= model.parents[member] & ~rules.required[member]
    if common:
        families = {member: model.parents[member] & ~common for member in bits(members)}
        yield Proposal.of(model, with_cause(model, families, members, common))


def restarts(model: HiddenDag, rules: Rules) -> Iterator[Proposal]:
    """Each cause found again from nothing, cut off from other causes, and each two that meet as one.

    A cause starts again with few states, since many may have taken over the work of an arrow among its members.
    """
    for node, members in model.members.items():
        if (members & model.observed).bit_count() > 1:
            parents = model.parents[node] & model.observed
            yield fresh(model, rules, members & model.observed, 1 << node, parents)._replace(states=0)
    for one, another in combinations(model.members, 2):
        pair = 1 << one | 1 << another
        if (model.members[one] | 1 << one) & (model.members[another] | 1 << another):
            members = model.children_of(pair) & model.observed
            yield fresh(model, rules, members, pair, model.parents_of(pair) & model.observed & ~members)


def single_changes(model: HiddenDag) -> Iterator[Proposal]:
    """Each arrow removed, reversed or replaced by a cause, and each cause of two replaced by an arrow."""
    for child, family in model.parents.items():
        for parent in bits(family):
            without, pair = {child: family ^ 1 << parent}, 1 << parent | 1 << child
            if model.members.get(parent, 0).bit_count() == 2:
                other = (model.members[parent] ^ 1 << child).bit_length() - 1
                inherited = model.parents[other] | model.parents[parent]
                yield Proposal.of(model, {other: inherited}, dropped=1 << parent)
                families = {other: inherited | 1 << child, child: family | model.parents[parent]}
                yield Proposal.of(model, families, dropped=1 << parent)
                continue
            yield Proposal.of(model, without)
            yield _reversed(model, parent, child)
            if not pair & model.hidden and not model.graph.spouses(child) & pair:
                yield Proposal.of(model, with_cause(model, without, pair))


def covered_reversals(model: HiddenDag) -> Iterator[Proposal]:
    """Of the arrows out of causes, those that can be turned round with no change to the model (Chickering 1995)."""
    for cause, members in model.members.items():
        for member in bits(members):
            if model.parents[member] == model.parents[cause] | 1 << cause:
                yield _reversed(model, cause, member)


def _reversed(model: HiddenDag, parent: int, child: int) -> Proposal:
    return Proposal.of(
        model, {child: model.parents[child] ^ 1 << parent, parent: model.parents[parent] | 1 << child}
    )


def near_additions(chooser: ParentChooser) -> Iterator[Proposal]:
    """The absent arrows that the data hardly speak against."""
    model = chooser.model
    for child, allowed in chooser.structures.allowed(model, model.observed | model.hidden).items():
        family, acyclic = model.parents[child], allowed & ~model.descendants(1 << child)
        for change, parent in chooser.extensions(child, family, acyclic)[:_NEAR_MISSES]:
            if change < TIE_NATS:
                yield Proposal.of(model, {child: family | 1 << parent})
