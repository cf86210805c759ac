"""The prior over directed edges: uniform over acyclic graphs, tilted as little as the beliefs need.

A graph's weight is the product of its edges' weights. Matching marginals with such weights gives the
distribution of greatest entropy that holds the beliefs, and is a convex problem.
"""

from __future__ import annotations

import math
from functools import reduce

import networkx as nx
import numpy as np
from scipy.optimize import minimize
from scipy.special import comb, expit, logit

from admg2pymc.errors import GraphError, SizeError, listed
from admg2pymc.graph.edges import DIRECTED, Edge, shown
from admg2pymc.knowledge.statements import Constraints
from admg2pymc.runtime.clock import overtime, tick

MAX_ENTANGLED = 12
_MAX_LOG_WEIGHT = 25.0  # beliefs at the very limit of the possible would need infinite weights
_FIT_TOLERANCE = 1e-5
_WORST_FIT = 1e-3


def edge_log_weights(constraints: Constraints) -> np.ndarray:
    """What each directed edge adds to the log prior, by [parent, child]."""
    nodes = constraints.nodes
    beliefs = {
        (nodes.index(source), nodes.index(target)): belief
        for (source, kind, target), belief in constraints.beliefs.items()
        if kind == DIRECTED
    }
    weights = np.zeros((len(nodes), len(nodes)))
    for edge, belief in beliefs.items():
        weights[edge] = logit(belief)
    # Acyclicity ties edges together only within sets of variables that could lie on a cycle.
    for group in map(sorted, nx.strongly_connected_components(nx.DiGraph(constraints.allowed_directed))):
        if inside := {edge: belief for edge, belief in beliefs.items() if set(edge) <= set(group)}:
            weights[tuple(np.transpose(list(inside)))] = _fit(constraints, group, inside)
    return weights


def _fit(constraints: Constraints, group: list[int], beliefs: dict[tuple[int, int], float]) -> np.ndarray:
    nodes, wanted = constraints.nodes, np.array(list(beliefs.values()))
    sources, targets = np.searchsorted(group, np.transpose(list(beliefs)))
    unbiased = np.where(constraints.required_directed, 0, 1 - constraints.allowed_directed / 2)
    absence = unbiased[np.ix_(group, group)]
    classes = _interchangeable(absence, {*sources, *targets})
    if math.prod(len(members) + 1 for members in classes) > 1 << MAX_ENTANGLED:
        raise SizeError(
            f"beliefs about the directed edges of {listed(nodes[group[v]] for v in sorted({*sources, *targets}))} "
            f"cannot be fitted: the knowledge singles out {len(classes)} variables or groups that could lie "
            f"on one cycle, and the limit is about {MAX_ENTANGLED}. Tiers split such a set up"
        )

    def dual(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The log normalizer less weights times beliefs. Its gradient is marginals less beliefs."""
        with overtime():
            tick("Fitting the prior to the beliefs")
        absence[sources, targets] = expit(-log_weights)
        variants = np.repeat(absence[:, :, None], len(wanted) + 1, axis=2)
        variants[sources, targets, np.arange(len(wanted))] = 1
        acyclic = _log_acyclic(variants, classes)
        marginals = 1 - expit(-log_weights) * np.exp(acyclic[:-1] - acyclic[-1])
        log_normalizer = acyclic[-1] + np.logaddexp(0, log_weights).sum()
        return log_normalizer - log_weights @ wanted, marginals - wanted

    bounds = [(-_MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT)] * len(wanted)
    fit = minimize(dual, logit(wanted), jac=True, bounds=bounds, options={"gtol": _FIT_TOLERANCE, "ftol": 0})
    edges: list[Edge] = [(nodes[source], DIRECTED, nodes[target]) for source, target in beliefs]
    if unmet := [edge for edge, gap in zip(edges, fit.jac, strict=True) if not abs(gap) < _WORST_FIT]:
        raise GraphError(f"no distribution over acyclic graphs holds these beliefs together: {shown(unmet)}")
    return fit.x


def _interchangeable(absence: np.ndarray, singled_out: set[int]) -> list[list[int]]:
    """Classes of variables that can be swapped without changing the prior."""

    def swappable(one: int, other: int) -> bool:
        order = np.arange(len(absence))
        order[[one, other]] = other, one
        return not {one, other} & singled_out and np.array_equal(absence, absence[np.ix_(order, order)])

    classes: list[list[int]] = []
    for variable in range(len(absence)):
        if like := [members for members in classes if swappable(members[0], variable)]:
            like[0].append(variable)
        else:
            classes.append([variable])
    return classes


def _log_acyclic(absence: np.ndarray, classes: list[list[int]]) -> np.ndarray:
    """The log probability that independent edges form no cycle, for each last index of `absence`.

    Robinson's recursion: a graph is built by adding sets of sinks, with the sign of inclusion and exclusion.
    A sink's parents must all be among the variables already placed, which are counted by class.
    """
    sizes = np.array([len(members) for members in classes])
    # between[a, b]: that one member of a is no parent of another member of b
    between = absence[np.ix_([members[0] for members in classes], [members[-1] for members in classes])]
    # Each variable is a sink once, so a factor for each can keep the products from underflowing.
    scale = np.prod(np.where(between > 0, between, 1) ** (-sizes[:, None, None] / 2), axis=0)
    ways = [[comb(left, np.arange(left + 1))[:, None] for left in range(size + 1)] for size in sizes]
    itself = np.eye(len(classes), dtype=int)
    total = np.zeros((*(sizes + 1), absence.shape[2]))
    total[(0,) * len(classes)] = 1
    for placed in np.ndindex(*(sizes + 1)):
        left = sizes - placed
        as_sink = scale * np.prod(between ** np.maximum(left[:, None] - itself, 0)[:, :, None], axis=0)
        choices = [ways[c][k] * (-as_sink[c]) ** np.arange(k + 1)[:, None] for c, k in enumerate(left)]
        added = reduce(lambda block, choice: block[..., None, :] * choice, choices, -total[placed])
        added[(0,) * len(classes)] = 0
        total[tuple(slice(count, None) for count in placed)] += added
    return np.log(total[tuple(sizes)]) - sizes @ np.log(scale)
