"""What each kind of attempt adds to the `LatentClass` search, by leaving it out on networks of 19 to 69 variables.

All but the quick run need the `benchmarks` extra.
"""

from functools import partial
from unittest.mock import patch

from admg2pymc.discovery.latent_class import search
from examples import harness
from examples.benchmarks.discovery_networks import accuracy, published
from examples.benchmarks.random_networks import additive_network, questionnaire, random_network

NETWORKS = {
    **{f"random {seed}": partial(random_network, seed, 20, 2000, 2, seed % 3) for seed in range(100, 104)},
    "additive": partial(additive_network, 100, 2000, 3, True, fewest_variables=20),
    "questionnaire": partial(questionnaire, 100, 2500, 4),
    "child": partial(published, "child", ["Disease"], 5000, 100),
    "hailfinder": partial(published, "hailfinder", ["Scenario", "ScnRelPlFcst"], 5000, 100),
    "alarm": partial(published, "alarm", ["LVFAILURE", "INTUBATION", "PULMEMBOLUS"], 5000, 100),
    "insurance": partial(published, "insurance", ["RiskAversion"], 2000, 100),
    "hepar2": partial(published, "hepar2", ["Cirrhosis"], 2000, 100),
}
QUICK = {"small": partial(random_network, 0, 6, 300, 1, children=4)}
NAMES = [attempt.__name__ for attempt in search.ATTEMPTS]


def measure(name, *left_out):
    """An attempt that never helps in the whole search changes nothing, so the search is not repeated without it."""
    truth, helped = (NETWORKS | QUICK)[name](), set()

    def noted(attempt, state):
        if helps := attempt(state):
            helped.add(attempt.__name__)
        return helps

    def run(without):
        with patch.object(
            search, "ATTEMPTS", [partial(noted, a) for a in search.ATTEMPTS if a.__name__ != without]
        ):
            return accuracy("discover", truth, 1)

    whole, useful = run(None), set(helped)
    for without in left_out:
        row = run(without) if without in useful else whole
        lost = {"nats lost": row["objective"] - whole["objective"], "F1 lost": whole["F1"] - row["F1"]}
        yield {"network": name, "without": without, "helped": without in useful} | lost


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--attempts", nargs="+", choices=NAMES, default=NAMES)
    options = flags.parse_args()
    cases = [(name, *options.attempts) for name in (QUICK if options.quick else NETWORKS)]
    rows = harness.run_cases(measure, cases, options.record)
    rows["worse"], rows["better"] = rows["nats lost"] > 1, rows["nats lost"] < -1
    summary = {"helped": "sum", "nats lost": "mean", "worse": "sum", "better": "sum", "F1 lost": "mean"}
    harness.show("the search without each attempt", rows.groupby("without", sort=False).agg(summary), 3)


if __name__ == "__main__":
    main()
