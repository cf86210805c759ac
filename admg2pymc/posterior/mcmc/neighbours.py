"""Fits the components one step from the probable ones, whatever the surrogate says of them.

Where a cause does the work of several edges the surrogate can be tens of nats too low. No chain then tries the
step, and nothing in their draws shows it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor

from admg2pymc.graph.edits import additions, link_changes, swaps, touched
from admg2pymc.graph.masks import MaskGraph, Part
from admg2pymc.posterior.mcmc.modes import MANY_ROWS, exchanges, permitted, second_causes
from admg2pymc.posterior.sample import GraphSample
from admg2pymc.posterior.target import GraphTarget, confounded_parts

OVERLOOKED = 2.0  # times the target error: the probability that the draws may be shown to lack
_ACTIVITY = "Fitting the neighbours of probable graphs"
_DRAWS = 200
_PROBABLE = 0.04
_NEGLIGIBLE = math.log(0.005)


def overlooked(
    sample: GraphSample,
    held: list[Part],
    target: GraphTarget,
    executor: Executor | None,
    budget: float = math.inf,
) -> tuple[float, list[MaskGraph]]:
    """Of the neighbours with a component that the sample never `held`: the most probability, relative to the
    sample's, and those that are not negligible, the likeliest first.
    """
    offsets, estimates = _neighbours(sample, set(held), target), target.estimates
    budget -= target.estimate_all(confounded_parts(offsets), False, executor, _ACTIVITY, budget)

    def optimistic(part: Part) -> float:
        if target.is_settled(part):
            return target.log_evidence(part)
        return target.optimistic(estimates[part]) if part in estimates else -math.inf

    hopeful = [g for g in offsets if offsets[g] + target.log_posterior(g, optimistic) > _NEGLIGIBLE]
    target.estimate_all(confounded_parts(hopeful), True, executor, _ACTIVITY, budget)
    logs = {g: offsets[g] + target.log_posterior(g, target.log_evidence) for g in hopeful}
    ranked = sorted((g for g in logs if logs[g] > _NEGLIGIBLE), key=logs.__getitem__, reverse=True)
    return math.exp(min(max(logs.values(), default=-math.inf), 0)), ranked


def _neighbours(sample: GraphSample, held: set[Part], target: GraphTarget) -> dict[MaskGraph, float]:
    """Each with what turns its log posterior into a log probability. Those of the commonest components come first."""
    assert sample.trace is not None
    draws = list(map(sample.graph, sample.trace.ravel()[:: 1 + sample.trace.size // _DRAWS]))
    draws = [graph for graph in draws if all(map(target.is_settled, confounded_parts([graph])))]
    heights = {graph: target.log_posterior(graph, target.log_evidence) for graph in draws}
    hosts = {part: graph for graph in sorted(heights, key=heights.__getitem__) for part in graph.parts()}
    holders: defaultdict[Part, set[int]] = defaultdict(set)
    for place, graph in enumerate(draws):
        for part in graph.parts():
            holders[part].add(place)
    offsets: dict[MaskGraph, float] = {}
    for part in sorted(holders, key=lambda each: -len(holders[each])):
        if len(holders[part]) < _PROBABLE * len(draws):
            break
        host = hosts[part]
        for step in permitted(_steps(host, part, target), target.rules):
            parts = step.parts()
            if part not in parts and any(new.causes and new not in held for new in parts):
                # The step can be taken from the draws that have every component that it changes.
                origins = set.intersection(*(holders[old] for old in host.parts() if old not in parts))
                if len(origins) >= _PROBABLE * len(draws):
                    offsets[step] = math.log(len(origins) / len(draws)) - heights[host]
    return offsets


def _steps(host: MaskGraph, part: Part, target: GraphTarget) -> Iterator[MaskGraph]:
    """With many rows the chains also pass over steps that add a link inside a component, or move one."""
    yield from link_changes(host)
    yield from exchanges(host, target.rules)
    yield from second_causes(host, target.rules)
    if target.estimator and target.estimator.table.n > MANY_ROWS:
        yield from (
            step for step in (*swaps(host), *additions(host)) if not touched(host, step) & ~part.members
        )
