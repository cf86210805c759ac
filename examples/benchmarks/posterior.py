"""The time, memory and convergence of `graph_posterior`: on named tables, and as a simulated one grows."""

import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import harness
from examples.benchmarks.discovery_networks import sample
from examples.benchmarks.random_networks import random_network
from examples.studies.posterior_college import COLLEGE_PLANS, knowledge_of

GROWTH = [
    "3x2x1000",
    "3x2x10000",
    "3x20x1000",
    "5x2x1000",
    "5x2x10000",
    "10x2x1000",
    "20x2x1000",
    "30x2x1000",
]


def problem(source):
    """Data and options: "college", "child", "modes1" to "modes7", a CSV file, or variables x levels x rows."""
    if source == "college":
        return COLLEGE_PLANS, {"counts": "count", "knowledge": knowledge_of(COLLEGE_PLANS.columns[:-1])}
    if source == "child":
        return sample("child", ("Disease",), 1000, 1), {}
    if source.startswith("modes"):
        return with_distant_modes(int(source.removeprefix("modes"))), {}
    return pd.read_csv(source) if source.endswith(".csv") else simulated(*map(int, source.split("x"))), {}


def with_distant_modes(number):
    """10,000 rows of five or six ternary variables, with one or two hidden causes of three or four of them."""
    variables, hidden, children = 5 + (number > 4), 1 + number % 2, 3 + number // 2 % 2
    return random_network(number, variables, 10_000, hidden, 0, children).data


def simulated(variables, levels, rows):
    """Each variable has one earlier parent, and three in every ten share a hidden cause."""
    rng, names = np.random.default_rng(variables), [f"V{number:02}" for number in range(variables)]
    arrows = [(names[rng.integers(child)], names[child]) for child in range(1, variables)]
    shuffled = rng.permutation(names).tolist()
    causes = [shuffled[first : first + 3] for first in range(0, variables, 10)]
    return ap.simulate(ap.ADMG(arrows, causes, names), rows, levels=levels, random_seed=rng)


def measure(source, seed, max_time, target_mcse):
    data, options = problem(source)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # `converged` stands in for them
        posterior = ap.graph_posterior(
            data, max_time=max_time, target_mcse=target_mcse, random_seed=seed, progressbar=False, **options
        )
    seconds, edges = time.process_time() - start, posterior.edges().sort_values(["source", "kind", "target"])
    row = {
        "table": Path(source).name,
        "seed": seed,
        "converged": posterior.converged,
        "mcse": edges.mcse.max(),
    }
    row |= {"Laplace": posterior.approximate_share, "CPU s": seconds, "edges": edges.probability.tolist()}
    yield row | {"peak GiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}  # Linux counts KiB


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--tables", nargs="+", default=GROWTH, help=problem.__doc__)
    flags.add_argument("--first", type=int, default=1, help="the first seed")
    flags.add_argument("--seeds", type=int, default=1)
    flags.add_argument("--max-time", type=float, metavar="SECONDS")
    flags.add_argument("--target-mcse", type=float, default=0.025)
    options = flags.parse_args()
    first = ap.simulate("A -> B" if options.quick else "A -> B -> C -> D", 50, random_seed=0)
    with warnings.catch_warnings(action="ignore"):
        ap.graph_posterior(first, method="mcmc", draws=10, tune=10, random_seed=0)  # loads the kernels
    sources = ["2x2x100"] if options.quick else options.tables
    cases = [
        (source, seed, options.max_time, options.target_mcse)
        for source in sources
        for seed in range(options.first, options.first + options.seeds)
    ]
    rows = harness.run_cases(measure, cases, options.record)
    edges = rows.pop("edges")
    rows["gap from the seed before"] = [
        abs(np.subtract(edges[k], edges[k - 1])).max() if seed > options.first else np.nan
        for k, seed in enumerate(rows.seed)
    ]
    harness.show("graph_posterior", rows.set_index(["table", "seed"]), 3)


if __name__ == "__main__":
    main()
