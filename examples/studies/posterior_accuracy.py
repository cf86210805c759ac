"""Whether beliefs come back, MCMC agrees with enumeration and errors are true; and what each evidence does."""

import itertools
import warnings

import numpy as np
import pandas as pd

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.posterior import enumeration
from admg2pymc.posterior.estimates import Estimate, Term
from admg2pymc.posterior.evidences import Estimator
from admg2pymc.posterior.sample import collect
from admg2pymc.posterior.target import GraphTarget, confounded_parts
from examples import harness, published
from tests.oracles import posterior_exact

BELIEFS = {"A -> B": 0.7, "B -> C": 0.7, "C -> A": 0.4, "A <-> C": 0.2}
FEW_ROWS = pd.DataFrame({"A": [0, 0, 1, 1, 1], "B": [0, 0, 1, 1, 0], "C": [1, 1, 0, 1, 0]}).astype("category")
PRECISE = 0.005


def counted(graph, n, levels):
    rows = ap.simulate(graph, n, levels=levels, generator="paper", random_seed=1)
    return rows.value_counts().reset_index()


def problems():
    none = ap.Knowledge()
    return {
        "two variables, n = 100": (counted("A <-> B", 100, 2), none),
        "instrument, n = 300": (counted(published.INSTRUMENT, 300, 2), none),
        "three levels, n = 1,000": (counted(published.INSTRUMENT, 1000, 3), none),
        "coronary": (published.CORONARY, none),
        "vitamin A": (published.VITAMIN_A, none),
        "Wisconsin, four variables": (published.WISCONSIN, ap.Knowledge(tiers=list("XEMY"), randomized="M")),
    }


def edges_of(posterior):
    return posterior.edges().set_index(["source", "kind", "target"]).sort_index()


def beliefs(cases, seeds):
    for nodes, method in cases:
        settings = {"nodes": list(nodes), "knowledge": ap.Knowledge(beliefs=BELIEFS), "method": method}
        runs = [
            ap.graph_posterior(None, random_seed=s, **settings)
            for s in seeds[: None if method == "mcmc" else 1]
        ]
        gaps, errors = np.transpose(
            [(abs(r.probability(e) - p), r.mcse(e)) for r in runs for e, p in BELIEFS.items()]
        )
        row = {"variables": len(nodes), "method": method, "largest gap": gaps.max()}
        yield row | ({"within 2 errors": np.mean(gaps <= 2 * errors)} if method == "mcmc" else {})


def against_exact_sums(rows, seed):
    exact = posterior_exact.posterior(rows, [2])
    for method in ("enumerate", "mcmc"):
        found = edges_of(
            ap.graph_posterior(rows, prior=ap.LatentClass(states=2), method=method, random_seed=seed)
        )
        sums = [
            sum(p for graph, p in exact.items() if posterior_exact.has_edge(graph, *e)) for e in found.index
        ]
        yield {"method": method, "largest gap": abs(found.probability - sums).max(), "mcse": found.mcse.max()}


def by_laplace_alone(data, knowledge):
    """The edges' probabilities if no evidence were annealed, in the order of `edges_of`."""
    table = tabulate(data, None, "count", "raise")
    target = GraphTarget(knowledge.bind(table.variables), Estimator(table, ap.LatentClass(), 0))
    graphs = enumeration.list_graphs(target)
    for part in confounded_parts(graphs):
        fit = target.estimator.approximate(part)
        terms = [Term.of(term.states, term.laplace) for term in fit.terms]
        target.estimates[part] = Estimate.of(terms, fit.choices, settled=False)
    sample, _ = collect(
        graphs, enumeration.probabilities_of(graphs, target), None, target.estimates, target.inflation
    )
    names = table.variables
    edges = [(a, "->", b) for a, b in itertools.permutations(names, 2)]
    edges += [(a, "<->", b) for a, b in itertools.combinations(names, 2)]
    return (
        pd.Series(sample.probabilities @ sample.edges(), pd.MultiIndex.from_tuples(edges))
        .sort_index()
        .to_numpy()
    )


def measure(name, seeds):
    """Every run has its found seed, so no two share an estimate of any evidence."""
    data, knowledge = problems()[name]

    def run(method, seed, **options):
        return ap.graph_posterior(
            data, counts="count", knowledge=knowledge, method=method, random_seed=seed, **options
        )

    precise = edges_of(run("enumerate", 0, target_mcse=PRECISE))
    laplace = abs(by_laplace_alone(data, knowledge) - precise.probability).max()
    for seed in range(1, seeds + 1):
        runs = {"enumerate": run("enumerate", seed), "mcmc": run("mcmc", 100 + seed)}
        edges = {method: edges_of(found) for method, found in runs.items()}
        row = {"problem": name, "mcmc - enumerate": abs(edges["mcmc"] - edges["enumerate"]).probability.max()}
        row |= {
            f"{method} - precise": abs(found - precise).probability.max() for method, found in edges.items()
        }
        row |= {"Laplace - precise": laplace, "precise mcse": precise.mcse.max()}
        gaps = pd.concat(
            abs(found - precise).probability / np.hypot(found.mcse, precise.mcse) for found in edges.values()
        )
        open_edges = pd.concat([precise.probability.between(0.01, 0.99)] * 2)
        yield row | {"converged": sum(r.converged for r in runs.values()), "z": gaps[open_edges].tolist()}


def main():
    options = harness.long_run_parser(__doc__).parse_args()
    priors = [("ABC", "enumerate"), ("ABC", "mcmc"), ("ABCD", "enumerate"), ("ABCDEFG", "mcmc")]
    priors, seeds = (priors[:2], range(1)) if options.quick else (priors, range(10))
    harness.show("beliefs with no data", pd.DataFrame(beliefs(priors, seeds)), 5)
    rows = FEW_ROWS[["A", "B"]] if options.quick else FEW_ROWS
    harness.show("against sums over every hidden state", pd.DataFrame(against_exact_sums(rows, 1)), 4)
    cases = [("two variables, n = 100", 1)] if options.quick else [(name, 2) for name in problems()]
    with warnings.catch_warnings(action="ignore", category=ap.ConvergenceWarning):
        rows = harness.run_cases(measure, cases, options.record)
    gaps = rows.drop(columns=["converged", "z"]).groupby("problem", sort=False).max()
    harness.show("the largest gap in any edge", gaps, 3)
    z = np.concatenate(rows.z)
    print(f"{rows.converged.sum()} of {2 * len(rows)} converged")
    print(f"{np.mean(z <= 2):.0%} of {len(z)} edges within 2 errors; rms z {np.sqrt(np.mean(z**2)):.2f}")


if __name__ == "__main__":
    main()
