"""How well `discover` recovers published networks with variables hidden, beside FCI and MIIC.

Run as `python -m examples.benchmarks.discovery`. It needs the `benchmarks` extra.
"""

import admg2pymc as ap
from examples import harness
from examples.benchmarks.discovery_networks import (
    CASES,
    PEERS,
    accuracy,
    network,
    published,
    sample,
    summary,
    true_graph,
)

NETWORKS = ("sachs", "child", "alarm", "insurance")
LARGE = [
    ("hailfinder", "Scenario ScnRelPlFcst", 5000),
    ("win95pts", "PrtMem AppData", 5000),
    ("win95pts", "PrtMem AppData Problem1", 5000),  # which is a copy of PrtData
    ("hepar2", "Cirrhosis", 20_000),
]
WELL_CONNECTED = 3  # children
PARTS = ("peers", "none", "large", "each")


def measure(method, name, hidden, n, seed):
    row = {"network": name, "hidden": hidden, "n": n, "seed": seed}
    yield row | accuracy(method, published(name, hidden.split(), n, seed), seed)


def beside_the_truth(name, hidden, n, seed):
    truth = published(name, [hidden], n, seed)
    found, helped = (accuracy("discover", truth, seed, start=start) for start in (None, true_graph(truth)))
    yield {"network": name, "hidden": hidden, "nats behind": found["objective"] - helped["objective"]} | found


def beside_peers(methods, cases, sizes, seeds, record):
    runs = [
        (method, name, " ".join(hidden), n, seed)
        for method in methods
        for n in sizes
        for name, hidden in cases
        for seed in seeds
    ]
    rows = harness.run_cases(measure, runs, record)
    for value, decimals in (("F1", 3), ("CPU s", 1)):
        table = rows.pivot_table(value, ["network", "hidden"], ["n", "method"], margins=True, sort=False)
        harness.show(f"mean {value}", table.iloc[:, :-1], decimals)


def alone(title, cases, seeds, record):
    rows = harness.run_cases(measure, [("discover", *case, seed) for seed in seeds for case in cases], record)
    harness.show(title, summary(rows, ["network", "hidden"]), 3)
    harness.show("in all", summary(rows, "method"), 3)


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    flags.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    flags.add_argument(
        "--methods", nargs="+", choices=["discover", *PEERS], default=["discover", "FCI", "MIIC"]
    )
    flags.add_argument("--only", nargs="+", metavar="NETWORK", help="leave the other networks out")
    flags.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000], help="beside the peers")
    options = flags.parse_args()
    ap.discover(
        sample("sachs", ["PKA"], 1000, 1), random_seed=1, progressbar=False
    )  # loads the compiled code
    cases, names, large, sizes, n, seeds = CASES, NETWORKS, LARGE, options.sizes, 5000, options.seeds
    if options.only:
        cases, large = ([case for case in each if case[0] in options.only] for each in (cases, large))
        names = [name for name in names if name in options.only]
    if options.quick:
        cases, names, large, sizes, n, seeds = (
            CASES[:1],
            NETWORKS[:1],
            [("asia", "smoke", 300)],
            (300,),
            300,
            [1],
        )
    if "peers" in options.parts:
        beside_peers(options.methods, cases, sizes, seeds, options.record)
    if "none" in options.parts:
        alone("nothing hidden", [(name, "", n) for name in names], seeds, options.record)
    if "large" in options.parts:
        alone("large networks", large, seeds, options.record)
    if "each" in options.parts:
        degrees = [(name, *each) for name in names for each in sorted(network(name).out_degree)]
        each = [(name, node, n) for name, node, children in degrees if children >= WELL_CONNECTED]
        rows = harness.run_cases(
            beside_the_truth, [(*case, seed) for seed in seeds for case in each], options.record
        )
        behind = rows.groupby(["network", "hidden"])["nats behind"].max()
        harness.show(
            "each well-connected variable hidden", summary(rows, ["network", "hidden"]).join(behind), 3
        )
        harness.show("in all", summary(rows, "method"), 3)


if __name__ == "__main__":
    main()
