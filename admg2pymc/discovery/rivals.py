"""The graphs that the data cannot tell from the one found."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import TypeVar

from admg2pymc.discovery.projection import projected
from admg2pymc.graph.admg import Names
from admg2pymc.graph.edits import complexity, holds, links
from admg2pymc.graph.equivalence import steps
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import Canonical, LatentClass

MAX_LISTED = 100
_MAX_VISITED = 300
_FEW = 10

AnyPrior = TypeVar("AnyPrior", Canonical, LatentClass)


def reachable(
    starts: Sequence[MaskGraph], step: Callable[[MaskGraph], Iterable[MaskGraph]], rules: Rules
) -> list[MaskGraph]:
    """The starts and all that are a step from them, and then further steps until there are a few hundred."""
    found, seen, distinct = list(dict.fromkeys(starts)), set(starts), len(set(starts))
    for place, graph in enumerate(found):
        if place >= distinct and len(found) >= _MAX_VISITED:
            break
        new = [other for other in dict.fromkeys(step(graph)) if other not in seen]
        seen.update(new)
        found.extend(other for other in new if rules.keeps_knowledge(other))
    return found


def equivalent_with_few_states(
    dag: MaskGraph, rules: Rules, regimes: Sequence[int], in_haste: bool = False
) -> list[MaskGraph]:
    """The projection of a DAG, and the graphs that match it without more hidden states; `in_haste`, just a few.

    A member may be its cause's parent, and a parent may be a copy of a cause. Doing the second twice over would
    give up the few states, and with them the evidence for the cause.
    """
    width = len(rules.nodes)
    graph, experiments = projected(dag, width), [targets for targets in regimes if targets]

    def step(current: MaskGraph) -> Iterator[MaskGraph]:
        others = [*steps.reversals(current)]
        if current.causes == graph.causes:
            others += [*steps.splits(current), *steps.merges(current)]
        return (other for other in others if agree_under(current, other, experiments))

    def holds_up(other: MaskGraph) -> bool:
        return agree_under(dag, other, experiments) and rules.keeps_knowledge(projected(other, width))

    if in_haste:
        return [projected(other, width) for other in filter(holds_up, islice(steps.reversals(dag), _FEW))]
    # An edge may be many steps from its reversal, and must not look firm because the list ran out.
    lifted = [
        [dag, *takewhile(holds_up, steps.lifts(dag, node))][-1]
        for node, family in enumerate(dag.parents)
        if family
    ]
    starts = [dag, *filter(holds_up, steps.reversals(dag)), *lifted]
    return reachable([projected(start, width) for start in dict.fromkeys(starts)], step, rules)


def agree_under(graph: MaskGraph, other: MaskGraph, experiments: Sequence[int]) -> bool:
    """Whether equivalent graphs stay so: no experiment sets just the source of an arrow that one of them lacks."""
    return not any(
        (family ^ other.parents[child]) & targets and not targets >> child & 1
        for targets in experiments
        for child, family in enumerate(graph.parents)
    )


def shortlist(graph: MaskGraph, rivals: Sequence[MaskGraph]) -> list[MaskGraph]:
    """The first rivals, and for each edge of the graph the first that lacks it; the simplest first."""
    others = [rival for rival in rivals if rival != graph]
    listed = dict.fromkeys(others[:MAX_LISTED])
    for link in links(graph):
        listed[next((rival for rival in others if not holds(rival, link)), graph)] = None
    return sorted((rival for rival in listed if rival != graph), key=complexity)


def for_causes(prior: AnyPrior, causes: Collection[Names]) -> AnyPrior:
    """The prior without its settings for causes that the graph found does not have."""
    for name in ("states", "concentration"):
        if isinstance(setting := getattr(prior, name), Mapping):
            kept = {cause: value for cause, value in setting.items() if cause in causes}
            prior = replace(prior, **{name: kept or None})  # type: ignore[arg-type]
    return prior
