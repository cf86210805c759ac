"""How well `discover`, FCI and MIIC recover random networks whose hidden variables have parents.

Run as `python -m examples.benchmarks.discovery_random`. It needs the `benchmarks` extra.
The search was developed on seeds under 1,000.
"""

import signal

import admg2pymc as ap
from examples import harness
from examples.benchmarks.discovery_networks import accuracy, summary
from examples.benchmarks.random_networks import network_of_any_size, random_network

FCI_SECONDS = 30  # of CPU time, after which a graph is given up


def give_up(*_):
    raise TimeoutError


def measure(method, seed, n):
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, FCI_SECONDS if method == "FCI" else 0)
    try:
        return [{"seed": seed} | accuracy(method, network_of_any_size(seed, n), seed)]
    except TimeoutError:
        return []
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--methods", nargs="+", default=["discover", "FCI", "MIIC"])
    flags.add_argument("--first", type=int, default=1000, help="the first seed")
    flags.add_argument("--graphs", type=int, default=50)
    options = flags.parse_args()
    if "discover" in options.methods:
        ap.discover(
            random_network(0, 8, 300, 1).data, random_seed=1, progressbar=False
        )  # loads the compiled code
    seeds, n = ([0], 200) if options.quick else (range(options.first, options.first + options.graphs), 5000)
    cases = [(method, seed, n) for seed in seeds for method in options.methods]
    rows = harness.run_cases(measure, cases, options.record)
    common = rows[rows.groupby("seed")["method"].transform("size") == len(options.methods)]
    harness.show("random networks", summary(rows, "method"), 3)
    harness.show("those that every method finished", summary(common, "method"), 3)


if __name__ == "__main__":
    main()
