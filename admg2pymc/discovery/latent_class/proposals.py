"""Where a hidden cause might be, and how one that has been found might be improved."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import networkx as nx

from admg2pymc.discovery.latent_class.parents import ParentChooser
from admg2pymc.discovery.latent_class.trials import shape
from admg2pymc.discovery.latent_class.variational import Model
from admg2pymc.graph.edits import toggled, with_causes
from admg2pymc.graph.masks import MaskGraph, bits, mask_of
from admg2pymc.knowledge.rules import Rules
from admg2pymc.runtime.diagnostics import TIE_NATS

_MAX_FIRST_MEMBERS = 10
_NEAR_MISSES = 2
_JOINERS = 6


class Proposal(NamedTuple):
    graph: MaskGraph
    free: int = 0  # the variables whose families structural EM may then choose anew
    afresh: int = 0  # a cause that starts from nothing, and not from the present one that is most like it
    resize: tuple[int, int] | None = None


def new_causes(graph: MaskGraph, rules: Rules) -> Iterator[Proposal]:
    """A graph mimics a missing cause by joining up its children, so look where edges are dense."""
    for members in _dense_sets(graph, rules):
        yield from _fresh(graph, rules, members)
    for pair, odds in rules.pair_odds.items():
        if odds > 0:
            yield Proposal(with_causes(graph, (), (pair,)), afresh=pair)


def barred_arrows(model: Model, rules: Rules, chooser: ParentChooser) -> Iterator[Proposal]:
    """A cause in place of each variable's most wanted parents among those that the knowledge denies it."""
    graph = shape(model)
    ancestors = [graph.ancestors_of(1 << variable) for variable in bits(rules.everything)]
    for child in bits(rules.everything):
        barred = rules.compatible[child] & ~rules.allowed[child] & ~graph.spouses(child)
        barred &= ~mask_of(v for v in bits(barred) if ancestors[v] >> child & 1)
        family = chooser.current(child)
        for cost, extended in chooser.extensions(child, family, barred)[:_NEAR_MISSES]:
            if cost < chooser.cost(child, family):
                pair = extended ^ family | 1 << child
                yield Proposal(with_causes(graph, (), (pair,)), pair, afresh=pair)


def _dense_sets(graph: MaskGraph, rules: Rules) -> list[int]:
    """Cliques, each variable with its neighbours, and the ends of each edge in a triangle."""
    skeleton = MaskGraph(graph.parents, ()).skeleton()
    network = nx.Graph([(a, b) for a, neighbours in enumerate(skeleton) for b in bits(neighbours)])
    found = {mask_of(clique) for clique in nx.find_cliques(network) if len(clique) > 2}
    for centre, neighbours in enumerate(skeleton):
        in_triangles = _in_triangles_with(1 << centre, skeleton)
        if in_triangles or neighbours.bit_count() > 2:
            found |= {neighbours | 1 << centre, in_triangles | 1 << centre}
        found |= {1 << centre | 1 << v for v in bits(in_triangles)}
        found.add(in_triangles | _in_triangles_with(in_triangles, skeleton))
    trimmed = {_best_connected(members, skeleton, rules) for members in found}
    return sorted(m for m in trimmed if m.bit_count() > 1 and not any(m & c == m for c in graph.causes))


def _in_triangles_with(variables: int, skeleton: tuple[int, ...]) -> int:
    return mask_of({b for a in bits(variables) for b in bits(skeleton[a]) if skeleton[a] & skeleton[b]})


def _best_connected(members: int, skeleton: tuple[int, ...], rules: Rules) -> int:
    """As many of the members as may share a cause, those with the most edges among them first."""
    kept = 0
    for member in sorted(bits(members), key=lambda v: -(skeleton[v] & members).bit_count()):
        if kept.bit_count() < _MAX_FIRST_MEMBERS and not kept & ~rules.compatible[member]:
            kept |= 1 << member
    return kept


def _stripped(graph: MaskGraph, rules: Rules, members: int, around: int) -> MaskGraph:
    """Without the edges between `members` and `around`, unless they are required."""
    parents = list(graph.parents)
    for one, other in ((members, around), (around, members)):
        for child in bits(one):
            parents[child] &= ~other | rules.required[child]
    return MaskGraph(tuple(parents), graph.causes)


def _fresh(graph: MaskGraph, rules: Rules, members: int) -> Iterator[Proposal]:
    absorbed = tuple(cause for cause in graph.causes if cause & members == cause)
    bare = with_causes(_stripped(graph, rules, members, members), absorbed, (members,))
    yield Proposal(bare, members, afresh=members)
    if members.bit_count() == 2:
        yield Proposal(
            with_causes(graph, absorbed, (members,)), members | graph.parents_of(members), afresh=members
        )
    elif members.bit_count() > 3:
        # With every edge gone, the cause would just copy a member that is a parent of the others.
        skeleton = MaskGraph(graph.parents, ()).skeleton()
        hub = max(bits(members), key=lambda member: (skeleton[member] & members).bit_count())
        for child in bits(skeleton[hub] & members & ~bare.ancestors_of(1 << hub)):
            if (rules.allowed[child] & ~bare.parents[child]) >> hub & 1:
                bare = toggled(bare, hub, child)
        yield Proposal(bare, members, afresh=members)


def refinements(model: Model, index: int, rules: Rules, chooser: ParentChooser) -> Iterator[Proposal]:
    """More or fewer states for a cause, or more members."""
    graph, cause = shape(model), model.causes[index]
    members = cause.members
    if cause.states < chooser.bound.max_states:
        yield Proposal(graph, members, resize=(members, 1))
        yield Proposal(_stripped(graph, rules, members, members), members, resize=(members, 1))
    if cause.states > 2:
        yield Proposal(graph, members, resize=(members, -1))
    for joining in _joiners(model, index, rules, chooser):
        grown = members | joining
        absorbed = tuple(other for other in graph.causes if other & grown == other)
        joined = with_causes(_stripped(graph, rules, joining, grown), absorbed, (grown,))
        yield Proposal(joined, grown)
        if cause.states < chooser.bound.max_states and grown in joined.causes:
            yield Proposal(joined, grown, resize=(grown, 1))


def _joiners(model: Model, index: int, rules: Rules, chooser: ParentChooser) -> set[int]:
    """The variables that gain by joining a cause, together, and then the few that come nearest, singly."""
    members, bit = model.causes[index].members, 1 << len(rules.nodes) + index
    losses = []
    for variable in bits(rules.everything & ~members):
        if not members & ~rules.compatible[variable]:
            family = chooser.current(variable)
            joined = chooser.pruned(variable, family | bit)
            losses.append((joined - chooser.cost(variable, family), variable))
    losses.sort()
    gainers = 0
    for loss, variable in losses:
        if loss < 0 and not gainers & ~rules.compatible[variable]:
            gainers |= 1 << variable
    neighbours = MaskGraph(model.parents, ()).skeleton()
    near = [variable for _, variable in losses if neighbours[variable] & members]
    return {gainers, *(1 << variable for variable in near[:_JOINERS])} - {0}


def restarts(graph: MaskGraph, rules: Rules) -> Iterator[Proposal]:
    """Each cause found again from nothing or without one member, and each two that overlap as one."""
    for members in graph.causes:
        yield from _fresh(graph, rules, members)
        for member in bits(members):
            yield Proposal(with_causes(graph, (members,), (members ^ 1 << member,)), members)
    for one, another in combinations(graph.causes, 2):
        if one & another:
            both = one | another
            yield from _fresh(graph, rules, both)
            for merged in (graph, _stripped(graph, rules, one & ~another, another & ~one)):
                yield Proposal(with_causes(merged, (one, another), (both,)), both)


def near_additions(model: Model, rules: Rules, chooser: ParentChooser) -> Iterator[Proposal]:
    """The absent edges that the data hardly speak against."""
    for child in bits(rules.everything):
        family = chooser.current(child)
        for cost, extended in chooser.extensions(child, family, rules.allowed[child]):
            if cost < chooser.cost(child, family) + TIE_NATS:
                yield Proposal(toggled(shape(model), (extended ^ family).bit_length() - 1, child))
