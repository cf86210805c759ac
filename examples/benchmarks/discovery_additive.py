"""How often `discover`'s shared arrows are right on networks of additive mechanisms, beside FCI's and MIIC's.

Run as `python -m examples.benchmarks.discovery_additive`. It needs the `benchmarks` extra.
The search was developed on seeds under 1,000.
"""

from itertools import product

from examples import harness
from examples.benchmarks.discovery_networks import accuracy, summary
from examples.benchmarks.random_networks import additive_network

FAMILY = ["levels", "n", "cause", "gaps"]


def measure(method, seed, *family):
    levels, n, has_cause, gaps = family
    truth = additive_network(seed, n, levels, has_cause, gaps)
    yield dict(zip(FAMILY, family, strict=True)) | accuracy(method, truth, seed)


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--methods", nargs="+", default=["discover", "FCI", "MIIC"])
    flags.add_argument("--first", type=int, default=1000, help="the first seed")
    flags.add_argument("--graphs", type=int, default=10, help="of each family")
    flags.add_argument("--gaps", type=float, default=0.0, help="the share of the values that are missing")
    options = flags.parse_args()
    families = list(product((2, 3), (1000, 5000), (False, True), [options.gaps]))
    families, graphs = ([(2, 100, False, options.gaps)], 1) if options.quick else (families, options.graphs)
    # No two families share a network.
    seeds = [
        (options.first + number, families[number % len(families)]) for number in range(graphs * len(families))
    ]
    cases = [(method, seed, *family) for seed, family in seeds for method in options.methods]
    rows = harness.run_cases(measure, cases, options.record)
    harness.show("by family", summary(rows, ["method", *FAMILY]).sort_index(), 3)
    harness.show("in all", summary(rows, "method"), 3)


if __name__ == "__main__":
    main()
