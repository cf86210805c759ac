"""The posterior over graphs on a few rows, by sums that share no code with `graph_posterior`."""

import itertools
import math
from collections import defaultdict

import networkx as nx
import numpy as np
from scipy.special import gammaln, logsumexp

import admg2pymc as ap


def subsets(items, least=0):
    return [chosen for size in range(least, len(items) + 1) for chosen in itertools.combinations(items, size)]


def cause_rates(nodes):
    return {s: 3 ** (1 - len(s)) / math.comb(len(nodes) - 1, len(s) - 1) for s in subsets(nodes, 2)}


def default_prior(nodes):
    """Every graph with its probability, as docs/posterior.md states it. Three variables at most."""
    arrows = subsets(list(itertools.permutations(nodes, 2)))
    dags = [edges for edges in arrows if nx.is_directed_acyclic_graph(nx.DiGraph(list(edges)))]
    rates = cause_rates(nodes)
    prior = defaultdict(float)
    for drawn in subsets(list(rates)):
        chance = math.prod(-math.expm1(-r) if s in drawn else math.exp(-r) for s, r in rates.items())
        causes = [s for s in drawn if not any(set(s) < set(other) for other in drawn)]
        for edges in dags:
            prior[ap.ADMG(edges, causes, nodes)] += chance / len(dags)
    return dict(prior)


def log_evidence(data, graph, states, table_concentration=0.5, regimes=None):
    """Of categorical rows, summed over every assignment of `states` hidden states to every row."""
    causes = sorted(map(sorted, graph.confounded))
    hidden = np.indices((states,) * (len(causes) * len(data)))
    hidden = hidden.reshape(len(causes), len(data), states ** (len(causes) * len(data)))
    codes = {name: data[name].cat.codes.to_numpy()[:, None] for name in graph.nodes}
    total = np.zeros(hidden.shape[2])
    for values in hidden:
        total += _polya(values, [], states, 1.0)
    for name in graph.nodes:
        given = [codes[parent] for parent in graph.parents(name)]
        given += [values for values, cause in zip(hidden, causes, strict=True) if name in cause]
        free = [regime != name for regime in regimes or [""] * len(data)]
        given, levels = [column[free] for column in given], len(data[name].cat.categories)
        total += _polya(codes[name][free], given, levels, table_concentration)
    return float(logsumexp(total))


def _polya(values, given, levels, concentration):
    """Each row's probability after the rows before it, under Dirichlet tables."""
    total = 0.0
    for row in range(len(values)):
        alike = np.ones((row, 1), bool)
        for column in given:
            alike = alike & (column[:row] == column[row])
        same = (alike & (values[:row] == values[row])).sum(axis=0)
        total = total + np.log((same + concentration) / (alike.sum(axis=0) + levels * concentration))
    return total


def dirichlet_evidence(counts):
    """Of (rows, levels) counts, at a concentration of 1/2."""
    row = counts.shape[1] / 2
    return (gammaln(counts + 0.5) - gammaln(0.5)).sum() - (gammaln(counts.sum(1) + row) - gammaln(row)).sum()


def posterior(data, states, regimes=None):
    """Every graph with its probability, when each number in `states` is equally likely."""
    weights = {
        graph: chance * np.mean([math.exp(log_evidence(data, graph, k, regimes=regimes)) for k in states])
        for graph, chance in default_prior(sorted(data.columns)).items()
    }
    total = sum(weights.values())
    return {graph: weight / total for graph, weight in weights.items()}


def has_edge(graph, source, kind, target):
    if kind == "->":
        return (source, target) in graph.directed
    return any({source, target} <= cause for cause in graph.confounded)
