"""Whether edges given a probability p are present about p of the time, on problems drawn from the prior."""

import itertools
import logging
import math
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import harness
from tests.oracles.posterior_exact import cause_rates, has_edge

SIZES = (50, 200, 1000)
RESAMPLES = 30
BINS = 10


def draw_problem(variables, seed):
    """A graph, its states, its tables and then rows, all from the prior that docs/posterior.md states."""
    rng, nodes = np.random.default_rng([variables, seed]), list("ABCDEFGH"[:variables])
    while True:
        chosen = [((a, b), (b, a), None)[rng.integers(3)] for a, b in itertools.combinations(nodes, 2)]
        arrows = [arrow for arrow in chosen if arrow]
        if nx.is_directed_acyclic_graph(nx.DiGraph(arrows)):
            break
    drawn = [cause for cause, rate in cause_rates(nodes).items() if rng.random() < -math.expm1(-rate)]
    causes = [cause for cause in drawn if not any(set(cause) < set(other) for other in drawn)]
    states = {}
    for component in nx.connected_components(nx.Graph(p for c in causes for p in itertools.pairwise(c))):
        states |= dict.fromkeys((cause for cause in causes if cause[0] in component), int(rng.integers(2, 5)))
    graph, prior = ap.ADMG(arrows, causes, nodes), ap.LatentClass(states=states or None)
    return graph, ap.simulate(graph, SIZES[seed % len(SIZES)], prior=prior, random_seed=rng)


def bootstrapped_hill_climbing(data, seed):
    """How often pgmpy finds each arrow. An edge that it leaves undirected counts half each way."""
    from pgmpy.causal_discovery import HillClimbSearch

    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    rng, shares = np.random.default_rng(seed), dict.fromkeys(itertools.permutations(data.columns, 2), 0.0)
    for _ in range(RESAMPLES):
        rows = data.sample(len(data), replace=True, random_state=rng).astype(str).astype("category")
        found = set(HillClimbSearch(show_progress=False).fit(rows).causal_graph_.edges())
        for arrow in found:
            shares[arrow] += (0.5 if arrow[::-1] in found else 1) / RESAMPLES
    return shares


def measure(variables, seed, with_peer):
    graph, data = draw_problem(variables, seed)
    start = time.process_time()
    # A rare level may not occur. `converged` stands in for the other warning.
    with warnings.catch_warnings(action="ignore"):
        posterior = ap.graph_posterior(data, random_seed=seed, progressbar=False)
        seconds = time.process_time() - start
        peer = bootstrapped_hill_climbing(data, seed) if with_peer else None
    prior = (
        ap.graph_posterior(None, nodes=graph.nodes, random_seed=0).edges().groupby("kind").probability.mean()
    )
    for edge in posterior.edges().itertuples():
        row = {
            "seed": seed,
            "kind": edge.kind,
            "present": has_edge(graph, edge.source, edge.kind, edge.target),
        }
        row |= {"converged": posterior.converged, "CPU s": seconds}
        row |= {"graph_posterior": edge.probability, "prior": prior[edge.kind]}
        if peer:
            row["hill climbing"] = peer[edge.source, edge.target] if edge.kind == "->" else 0.0
        yield row


def reliability(rows, method):
    bins = np.minimum(rows[method] * BINS, BINS - 1).astype(int).rename("bin")
    return rows.groupby(bins).agg(said=(method, "mean"), present=("present", "mean"), edges=(method, "size"))


def calibration_error(rows, method):
    bins = reliability(rows, method)
    return np.average(abs(bins.said - bins.present), weights=bins.edges)


def scores(rows, methods):
    for kind, some in [*rows.groupby("kind"), ("both", rows)]:
        losses = {
            method: ((some[method] - some.present) ** 2).groupby(some.seed).mean() for method in methods
        }
        for method, loss in losses.items():
            excess = loss - losses["graph_posterior"]
            row = {"edges": kind, "method": method, "calibration error": calibration_error(some, method)}
            yield row | {"Brier": loss.mean(), "above ours": excess.mean(), "its error": excess.sem()}


def plot(rows, methods, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(7.5, 3.9), sharey=True, layout="constrained")
    for ax, (kind, title) in zip(
        axes, {"->": "directed edges", "<->": "confounded pairs"}.items(), strict=True
    ):
        ax.plot([0, 1], [0, 1], color="0.6", linewidth=1)
        for method in methods if kind == "->" else methods[:1]:
            bins = reliability(rows[rows.kind == kind], method)
            error = np.sqrt(bins.said * (1 - bins.said) / bins.edges)
            ax.errorbar(bins.said, bins.present, error, marker="o", markersize=4, label=method)
        ax.set(title=title, xlabel="probability given", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    axes[0].set_ylabel("share present")
    axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)
    plt.close(figure)


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--variables", type=int, default=3, choices=range(2, 9))
    flags.add_argument("--problems", type=int, default=300)
    flags.add_argument("--plot", type=Path, metavar="FILE", help="draw the reliability plot here")
    options = flags.parse_args()
    variables, problems = (2, 3) if options.quick else (options.variables, options.problems)
    with_peer = find_spec("pgmpy") is not None
    rows = harness.run_cases(measure, [(variables, s, with_peer) for s in range(problems)], options.record)
    methods = ["graph_posterior", *["hill climbing"] * with_peer]
    runs = rows.groupby("seed").first()
    print(
        f"{runs.converged.sum()} of {len(runs)} converged, in a median of {runs['CPU s'].median():.1f} CPU s\n"
    )
    harness.show("reliability", reliability(rows, "graph_posterior"), 3)
    table = pd.DataFrame(scores(rows, [*methods, "prior"])).set_index(["edges", "method"])
    harness.show("calibration and Brier scores", table, 3)
    if options.plot:
        plot(rows, methods, options.plot)


if __name__ == "__main__":
    main()
