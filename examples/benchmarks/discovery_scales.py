"""Whether `discover` finds a questionnaire's scales, in simulated answers or in a file of real ones.

Run as `python -m examples.benchmarks.discovery_scales`. The search was developed on seeds under 1,000.
"""

from pathlib import Path

import pandas as pd

from examples import harness
from examples.benchmarks.discovery_networks import accuracy, summary, true_graph
from examples.benchmarks.random_networks import Network, questionnaire


def simulated(seed, n, traits):
    yield {"traits": traits} | accuracy("discover", questionnaire(seed, n, traits), seed)


def real(path, from_scales):
    answers = pd.read_csv(path).dropna()
    edges = [(f"trait_{item[0]}", item) for item in answers]
    scales = Network(edges, sorted(dict(edges)), answers)
    options = {"start": true_graph(scales)} if from_scales else {}
    yield {"from the scales": from_scales} | accuracy("discover", scales, 1, **options)


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--first", type=int, default=1000, help="the first seed")
    flags.add_argument("--traits", type=int, nargs="+", default=[3, 4, 5, 6], help="of each questionnaire")
    flags.add_argument(
        "--answers", type=Path, help="a CSV file in which an item's first letter names its scale"
    )
    options = flags.parse_args()
    if options.answers:
        rows = harness.run_cases(
            real, [(str(options.answers), start) for start in (False, True)], options.record
        )
        harness.show("its complete rows", rows[["from the scales", "objective", "causes", "whole", "CPU s"]])
        return
    cases = [(seed, 2500, traits) for seed, traits in enumerate(options.traits, options.first)]
    rows = harness.run_cases(simulated, [(0, 200, 1)] if options.quick else cases, options.record)
    harness.show("questionnaires", summary(rows, "traits"), 3)


if __name__ == "__main__":
    main()
