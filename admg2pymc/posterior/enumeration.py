"""The posterior by listing every graph that the knowledge allows."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import combinations, islice, product, starmap

import numpy as np

from admg2pymc.graph.masks import MaskGraph, topological_order
from admg2pymc.posterior.evidences import SECOND
from admg2pymc.posterior.refinement import Refiner
from admg2pymc.posterior.sample import Attempt, collect
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from admg2pymc.runtime.clock import OutOfTime, overtime, tick

MAX_GRAPHS = 100_000
_ACTIVITY = "Fitting components"
_BUDGET, _POLISH = 60 * SECOND, 2 * SECOND


def list_graphs(target: GraphTarget) -> list[MaskGraph] | None:
    """Every graph, or None if there are more than `MAX_GRAPHS`."""
    pairs = list(combinations(range(len(target.nodes)), 2))
    optional = [a & ~r for a, r in zip(target.rules.allowed, target.rules.required, strict=True)]
    open_pairs = [(a, b) for a, b in pairs if optional[a] >> b & 1 or optional[b] >> a & 1]
    sets = list(islice(_possible_causes(target, 0, 0), 64))
    # Past these there are too many graphs for it to be worth counting them.
    if len(open_pairs) > MAX_GRAPHS.bit_length() or len(sets) == 64:
        return None
    antichains = list(islice(_antichains((), sorted(sets)), MAX_GRAPHS + 1))
    covering = [
        causes
        for causes in antichains
        if all(any(cause & pair == pair for cause in causes) for pair in target.causes.required)
    ]
    if len(antichains) > MAX_GRAPHS:
        return None
    most = MAX_GRAPHS // len(covering)
    dags = list(islice(_dags(list(target.rules.required), optional, open_pairs), most + 1))
    return None if len(dags) > most else list(starmap(MaskGraph, product(dags, covering)))


def weigh_graphs(
    graphs: list[MaskGraph], target: GraphTarget, target_mcse: float, executor: Executor | None
) -> Attempt:
    """The graphs' probabilities after annealing the evidences that matter, and any faults in those."""
    stop: BaseException | None = None
    faults = []
    if target.estimator is not None:
        with overtime():
            target.estimate_all(confounded_parts([target.start]), False, None, _ACTIVITY)
        try:
            target.estimate_all(confounded_parts(graphs), False, executor, _ACTIVITY)
        except (OutOfTime, KeyboardInterrupt) as error:
            stop, listed = error, len(graphs)
            graphs = [g for g in graphs if all(part in target.estimates for part in g.parts() if part.causes)]
            faults.append(
                f"{listed - len(graphs):,} of the {listed:,} graphs were left out, all with hidden causes, "
                "and no error counts that"
            )
    with overtime():
        tick("Weighing the graphs")
    sample, parts = collect(
        graphs, probabilities_of(graphs, target), None, target.estimates, target.inflation
    )
    refiner, former = Refiner(target, target_mcse, executor), list(map(target.log_evidence, parts))
    try:
        sample = sample if stop else refiner.refine(sample, parts, {}, _BUDGET, _POLISH)
    except (OutOfTime, KeyboardInterrupt) as error:
        stop, sample = error, refiner.reweighted(sample, parts, former)
    return Attempt(sample, faults + refiner.faults(sample, parts, {}), stop)


def probabilities_of(graphs: list[MaskGraph], target: GraphTarget) -> np.ndarray:
    of_dag = {dag: target.edges_log_prior(dag) for dag in {dag for dag, _ in graphs}}
    of_causes = {causes: target.causes.log_weight(causes) for causes in {causes for _, causes in graphs}}
    log_weights = np.array([of_dag[dag] + of_causes[causes] for dag, causes in graphs])
    if target.estimator is not None:
        log_weights += [sum(map(target.log_evidence, graph.parts())) for graph in graphs]
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _dags(parents: list[int], optional: list[int], pairs: list[tuple[int, int]]) -> Iterator[tuple[int, ...]]:
    if not pairs:
        yield tuple(parents)
        return
    yield from _dags(parents, optional, pairs[1:])
    for parent, child in (pairs[0], pairs[0][::-1]):
        if optional[child] >> parent & 1:
            parents[child] ^= 1 << parent
            if len(topological_order(parents, (1 << len(parents)) - 1)) == len(parents):
                yield from _dags(parents, optional, pairs[1:])
            parents[child] ^= 1 << parent


def _possible_causes(target: GraphTarget, members: int, first: int) -> Iterator[int]:
    for variable in range(first, len(target.nodes)):
        if members & ~target.rules.compatible[variable] == 0:
            larger = members | 1 << variable
            if members:
                yield larger
            yield from _possible_causes(target, larger, variable + 1)


def _antichains(chosen: tuple[int, ...], candidates: list[int]) -> Iterator[tuple[int, ...]]:
    """Sets of causes with none inside another. A set's mask is below that of any set that holds it."""
    yield chosen
    for place, cause in enumerate(candidates):
        later = [other for other in candidates[place + 1 :] if other & cause != cause]
        yield from _antichains((*chosen, cause), later)
