"""The networks of the discovery benchmark, and the peers that it runs on the same rows."""

import contextlib
import gzip
import io
import logging
import sys
import time
import warnings
from functools import cache
from importlib.resources import files
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd

import admg2pymc as ap
from examples.benchmarks.random_networks import Network

CASES = [
    ("asia", ("smoke",)),
    ("sachs", ("PKC",)),
    ("sachs", ("PKA",)),
    ("child", ("Disease",)),
    ("child", ("LungParench", "Sick")),
    ("alarm", ("LVFAILURE", "INTUBATION", "PULMEMBOLUS")),
]


@cache
def network(name):
    """A Bayesian network from pgmpy's wheel."""
    from pgmpy.readwrite import BIFReader

    packed = files("pgmpy.utils").joinpath("example_models", f"{name}.bif.gz").read_bytes()
    return BIFReader(string=gzip.decompress(packed).decode()).get_model()


def sample(name, hidden, n, seed, randomized=None):
    """Rows of the network's observed variables, one of which an experimenter may set at random."""
    model, rng, columns = network(name), np.random.default_rng(seed), {}
    for node in nx.lexicographical_topological_sort(model):
        table = model.get_cpds(node)
        rows = np.moveaxis(table.values, 0, -1)[tuple(columns[parent] for parent in table.variables[1:])]
        rows = np.full(table.variable_card, 1 / table.variable_card) if node == randomized else rows
        columns[node] = (rng.random((n, 1)) > rows.cumsum(-1)[..., :-1]).sum(-1).astype(np.int8)
    return pd.DataFrame(columns).drop(columns=list(hidden))


def published(name, hidden, n, seed):
    return Network(list(network(name).edges), list(hidden), sample(name, hidden, n, seed))


def ancestral_skeleton(edges, observed):
    """The adjacencies of a DAG's maximal ancestral graph: the observed pairs that nothing observed separates."""
    dag = nx.DiGraph(list(edges))
    dag.add_nodes_from(observed)
    ancestors = {node: nx.ancestors(dag, node) & set(observed) for node in observed}
    return {
        frozenset((a, b))
        for a, b in combinations(observed, 2)
        if not nx.is_d_separator(dag, a, b, (ancestors[a] | ancestors[b]) - {a, b})
    }


def skeleton_of(graph):
    hidden = [(cause, member) for cause in graph.confounded for member in cause]
    return ancestral_skeleton([*graph.directed, *hidden], graph.nodes)


def f1(found, truth):
    return 2 * len(found & truth) / (len(found) + len(truth))


def peak_gigabytes():
    import resource  # not on Windows, where the other helpers still serve

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def fci(data):
    """The adjacent pairs, the arrows that claim an ancestor, and the CPU seconds."""
    from causallearn.search.ConstraintBased.FCI import fci

    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        marks = fci(data.to_numpy(np.int64), "gsq", show_progress=False)[0].graph
    seconds = time.process_time() - start
    pairs, arrows = (
        [tuple(data.columns[pair]) for pair in np.argwhere(where)]
        for where in (marks, (marks == -1) & (marks.T == 1))
    )
    return pairs, arrows, seconds


def miic(data):
    import pyagrum

    start = time.process_time()
    learner = pyagrum.BNLearner(data.astype(str).radd("level "))
    learner.setNumberOfThreads(1)
    learner.useMIIC()
    graph = learner.learnPDAG()
    seconds = time.process_time() - start
    confounded = [tuple(pair) for pair in learner.latentVariables()]
    pairs, arrows = (
        [tuple(map(learner.nameFromId, pair)) for pair in found]
        for found in (
            [*graph.arcs(), *graph.edges()],
            graph.arcs() - {*confounded, *(p[::-1] for p in confounded)},
        )
    )
    return pairs, arrows, seconds


def hill_climbing(data):
    from pgmpy.causal_discovery import HillClimbSearch

    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    start = time.process_time()
    search = HillClimbSearch(return_type="dag", show_progress=False).fit(data.astype(str).astype("category"))
    return list(search.causal_graph_.edges()), [], time.process_time() - start


PEERS = {"FCI": fci, "MIIC": miic, "hill climbing": hill_climbing}


def accuracy(method, truth, seed, **options):
    """The F1 of a method's skeleton, and how many of the arrows that it asserts point from a true ancestor."""
    row = {"method": method}
    with warnings.catch_warnings(action="ignore"):
        if method in PEERS:
            pairs, arrows, row["CPU s"] = PEERS[method](truth.data)
            skeleton = set(map(frozenset, pairs))
        else:
            start = time.process_time()
            options = {"missing": "model"} | options if truth.data.isna().any(axis=None) else options
            found = ap.discover(truth.data, random_seed=seed, progressbar=False, **options)
            row |= {
                "CPU s": time.process_time() - start,
                "objective": found.objective,
                "graph": str(found.graph),
            }
            edges, skeleton = found.edges(), skeleton_of(found.graph)
            arrows = edges.loc[edges["shared"] & (edges["kind"] == "->"), ["source", "target"]].to_numpy()
            row["causes"] = len(found.graph.confounded)
            row["whole"] = sum(is_whole(found, truth, each) for each in truth.hidden)
            row["exact"] = sum(covers_children(found.graph, truth, each) for each in truth.hidden)
    dag = nx.DiGraph(truth.edges)
    dag.add_nodes_from(truth.data.columns)
    return row | {
        "F1": f1(skeleton, ancestral_skeleton(truth.edges, truth.data.columns)),
        "arrows": len(arrows),
        "right": sum(nx.has_path(dag, *arrow) for arrow in arrows),
        "hidden variables": len(truth.hidden),
    }


def true_graph(truth):
    statements = [*(f"{name} [latent]" for name in truth.hidden), *(f"{a} -> {b}" for a, b in truth.edges)]
    return ap.ADMG.parse("; ".join(statements))


def is_whole(found, truth, hidden):
    """Whether some cause's observed children are exactly the hidden variable's."""
    children = {child for parent, child in truth.edges if parent == hidden}
    return any(children == set(cause.children) & set(truth.data) for cause in found.causes)


def covers_children(graph, truth, hidden):
    """Whether one cause holds the hidden variable's children and nothing else but, perhaps, its parents."""
    dag = nx.DiGraph(truth.edges)
    children, parents = set(dag.successors(hidden)), set(dag.predecessors(hidden))
    return any(children <= cause <= children | parents for cause in graph.confounded)


def summary(rows, by):
    """Means of the F1 and the time, and totals of the rest."""
    totals = [
        name for name in ("arrows", "right", "hidden variables", "causes", "exact", "whole") if name in rows
    ]
    groups = rows.groupby(by, sort=False)
    table = groups[["F1", "CPU s"]].mean().join(groups[totals].sum(min_count=1))
    return table.assign(runs=groups.size(), share_right=table["right"] / table["arrows"])
