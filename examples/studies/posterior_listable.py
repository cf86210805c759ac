"""MCMC against enumeration, on tables of five variables that knowledge makes small enough to list."""

import itertools
import time
import warnings

import networkx as nx
import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import harness
from examples.benchmarks.random_networks import random_network


def problem(seed, rows):
    """One hidden variable acts on three of five. Known: the causal order, and two of the pairs that have no edge.

    Only those three, and one more pair, may be confounded. That leaves 256 DAGs, each with 18 sets of causes.
    """
    network = random_network(seed, 5, rows, hidden=1, hidden_parents=0, children=3, levels=2)
    graph = nx.DiGraph(network.edges)
    graph.add_nodes_from(network.data)
    order = [name for name in nx.topological_sort(graph) if name in network.data]
    children = {child for parent, child in network.edges if parent in network.hidden}
    pairs = list(itertools.combinations(order, 2))
    shuffled = [pairs[k] for k in np.random.default_rng(seed).permutation(len(pairs))]
    absent = [pair for pair in shuffled if pair not in network.edges][:2]
    unconfounded = [(a, "<->", b) for a, b in shuffled if not {a, b} <= children][1:]
    return network.data, ap.Knowledge(tiers=order, forbidden=absent + unconfounded)


def gaps(seed, rows, states=None):
    """For each possible edge, the gap between the methods and its error; and whether both converged."""
    data, knowledge = problem(seed, rows)
    settings = {"knowledge": knowledge, "prior": ap.LatentClass(states=states), "progressbar": False}
    runs = [
        ap.graph_posterior(data, method=method, random_seed=seed, **settings)
        for method in ("enumerate", "mcmc")
    ]
    listed, sampled = (run.edges().set_index(["source", "kind", "target"]).sort_index() for run in runs)
    allowed = listed.probability > 0
    gap, error = abs(listed - sampled).probability, np.hypot(listed.mcse, sampled.mcse)
    return gap[allowed].to_numpy(), error[allowed].to_numpy(), all(run.converged for run in runs)


def measure(seed, rows, states):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ap.ConvergenceWarning):
        gap, error, converged = gaps(seed, rows, states)
    row = {"seed": seed, "rows": rows, "converged": converged, "edges": len(gap)}
    row |= {"within": int(np.sum(gap <= 3 * error + 0.005)), "largest gap": gap.max()}
    yield row | {"CPU s": time.process_time() - start}


def main():
    options = harness.long_run_parser(__doc__).parse_args()
    cases = [(seed, rows, None) for seed, rows in zip(range(11, 21), itertools.cycle((200, 1000, 5000)))]
    rows = harness.run_cases(measure, [(1, 50, 2)] if options.quick else cases, options.record)
    harness.show("MCMC against enumeration", pd.DataFrame(rows).set_index("seed"), 3)
    print(f"{rows.within.sum()} of {rows.edges.sum()} edges within 3 errors + 0.005")


if __name__ == "__main__":
    main()
