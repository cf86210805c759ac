"""What each kind of attempt adds to the `LatentClass` search, by leaving it out on random networks."""

import time
from unittest.mock import patch

import admg2pymc as ap
from admg2pymc.discovery.latent_class import search
from examples import harness
from examples.benchmarks.discovery_networks import ancestral_skeleton, f1, skeleton_of
from examples.benchmarks.random_networks import random_network


def measure(seed, variables):
    """Every fourth network comes with its first edge forbidden both ways, which only a cause can replace."""
    network = random_network(
        seed, variables, 2000, 1 + seed % 2, seed % 3, children=4, levels=2 + seed // 2 % 2
    )
    edge = next(edge for edge in network.edges if set(edge).isdisjoint(network.hidden))
    knowledge = ap.Knowledge(forbidden=[] if seed % 4 else [edge, edge[::-1]])
    truth = ancestral_skeleton(network.edges, list(network.data))
    for left_out in (None, *search.ATTEMPTS):
        start = time.process_time()
        with patch.object(search, "ATTEMPTS", [each for each in search.ATTEMPTS if each is not left_out]):
            found = ap.discover(network.data, knowledge=knowledge, random_seed=seed, progressbar=False)
        yield {
            "seed": seed,
            "without": left_out.__name__ if left_out else "nothing",
            "objective": found.objective,
            "F1": f1(skeleton_of(found.graph), truth),
            "CPU s": time.process_time() - start,
        }


def main():
    options = harness.long_run_parser(__doc__).parse_args()
    cases = [(0, 6)] if options.quick else [(seed, 12) for seed in range(100, 148)]
    rows = harness.run_cases(measure, cases, options.record)
    rows["nats lost"] = rows.objective - rows.groupby("seed").objective.transform("first")
    rows["worse"], rows["better"] = rows["nats lost"] > 1, rows["nats lost"] < -1
    summary = {"nats lost": "mean", "worse": "sum", "better": "sum", "F1": "mean", "CPU s": "sum"}
    harness.show("the search without each attempt", rows.groupby("without", sort=False).agg(summary), 3)


if __name__ == "__main__":
    main()
