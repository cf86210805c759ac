"""The time and F1 of `discover` on the larger networks, each in a new process, beside another checkout's.

Run as `python -m examples.benchmarks.discovery_beside`. It needs the `benchmarks` extra.
"""

import tempfile
from functools import partial
from pathlib import Path

import admg2pymc as ap
from examples import harness
from examples.benchmarks.discovery import LARGE
from examples.benchmarks.discovery_networks import ancestral_skeleton, f1, published, skeleton_of
from examples.benchmarks.random_networks import random_network
from examples.benchmarks.waits import checkouts_parser, printed_by

NETWORKS = {
    "random, seed 1": partial(random_network, 1, 24, 5000),
    "random, seed 2": partial(random_network, 2, 24, 5000),
    **{name: partial(published, name, hidden.split(), n, 1) for name, hidden, n in LARGE},
    "win95pts, no duplicate": partial(published, "win95pts", ["PrtMem", "AppData", "Problem1"], 5000, 1),
}
QUICK = {"small": partial(random_network, 0, 6, 200, 1, children=3)}
SEARCH = """
import pandas as pd
data = pd.read_csv({path!r})
ap.discover(rows("U [latent]; U -> {{A B C D}}", 500, 3), prior=ap.LatentClass(), **RUN)
start = time.process_time()
found = ap.discover(data, prior=ap.LatentClass(), **RUN)
print(time.process_time() - start, found.graph)
"""


def measure(name, checkout):
    network = (NETWORKS | QUICK)[name]()
    with tempfile.TemporaryDirectory() as folder:
        network.data.to_csv(path := Path(folder, "rows.csv"), index=False)
        seconds, graph = printed_by(SEARCH.format(path=str(path)), checkout).split(maxsplit=1)
    truth = ancestral_skeleton(network.edges, list(network.data))
    row = {"network": name, "checkout": checkout, "CPU s": float(seconds)}
    yield row | {"F1": f1(skeleton_of(ap.ADMG.parse(graph)), truth)}


def main():
    options = checkouts_parser(__doc__).parse_args()
    names = list(QUICK) if options.quick else [name for name in NETWORKS if options.only in name]
    cases = [(name, checkout) for name in names for checkout in [".", *options.beside]]
    rows = harness.run_cases(measure, cases, options.record)
    harness.show("discover", rows.set_index(["network", "checkout"]), 2)


if __name__ == "__main__":
    main()
