"""The peak memory of `check`, on tables in which nearly every row is a cell of its own."""

import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples.harness import long_run_parser, run_cases, show

CHAIN, INSTRUMENT = "A -> B -> C -> D", "A -> B -> C; B <-> C; D -> {A B C}"
# A graph, the levels of each variable, and the rows. 100 levels are the limit, or 1,000 if they are declared.
SIZES = [
    (CHAIN, 100, 10**6),
    (CHAIN, 100, 2 * 10**6),
    (CHAIN, 1000, 10**6),
    (CHAIN, 100, 10**7),
    (INSTRUMENT, 30, 10**6),
]


def measure(graph, levels, n):
    codes = np.random.default_rng(1).integers(levels, size=(n, 4), dtype=np.int16)
    rows = pd.DataFrame(codes, columns=list("ABCD")).astype("category")
    tracemalloc.start()
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ap.InputWarning):
        check = ap.check(graph, rows, random_seed=1, progressbar=False)
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = {"graph": graph, "levels": levels, "rows": n, "refuted": check.refuted}
    yield size | {"peak MB": peak / 1e6, "bytes a row": peak / n, "CPU s": seconds}


def main():
    given = long_run_parser(__doc__).parse_args()
    rows = run_cases(measure, [(CHAIN, 100, 10**4)] if given.quick else SIZES, given.record)
    show("memory allocated by the call", rows.set_index("graph"), 0)


if __name__ == "__main__":
    main()
