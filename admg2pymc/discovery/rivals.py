"""The graphs that the data cannot tell from the one found."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

from admg2pymc.graph.admg import Names
from admg2pymc.graph.edits import complexity, holds, links
from admg2pymc.graph.equivalence import equivalent_under, steps
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules
from admg2pymc.priors import Canonical, LatentClass

MAX_LISTED = 100
_MAX_VISITED = 300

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
    graph: MaskGraph, tied: Sequence[MaskGraph], rules: Rules, regimes: Sequence[int]
) -> list[MaskGraph]:
    """The graph, those tied with it, and those that match one of them without more hidden states.

    A member may be its cause's parent, and a parent may be a copy of a cause. Doing either twice over would
    give up the few states, and with them the evidence for the cause.
    """

    def step(current: MaskGraph) -> Iterator[MaskGraph]:
        others = [*steps.reversals(current)]
        if current.causes == graph.causes:
            others += [*steps.splits(current), *steps.merges(current)]
        return (other for other in others if regimes == [0] or equivalent_under(current, other, regimes))

    # An edge may be many steps from its reversal, and must not look firm because the list ran out.
    lifted = [
        [
            graph,
            *takewhile(
                lambda g: (
                    rules.keeps_knowledge(g) and (regimes == [0] or equivalent_under(graph, g, regimes))
                ),
                steps.lifts(graph, v),
            ),
        ][-1]
        for v in range(len(rules.nodes))
    ]
    return reachable([graph, *tied, *lifted], step, rules)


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
