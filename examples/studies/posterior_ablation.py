"""What each device of the sampler over graphs earns: the time to converge without it, as a multiple of that with all.

A run is stopped at twice that time, since a device that saves less does not pay for its code.
"""

import warnings
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

import admg2pymc as ap
from admg2pymc.posterior.mcmc import chain, pacing, screening, tuning
from examples import harness
from examples.benchmarks.posterior import measure

WITHOUT = {
    "surrogate": [(chain, "_SAMPLING_GREED", (0.0, 0.0)), (chain, "_SEARCH_GREED", (0.0, 0.0))],
    "additive guess": [(chain, "Pace", lambda *given, trusting=False: screening.Pace(*given))],
    "nominees": [(tuning, "_fit", lambda *_: set())],
    "pacing": [(pacing.Pacer, "pace", lambda *_: 1.0)],
    "neighbours": [(tuning, "overlooked", lambda *_: (0.0, []))],
}


def ablated(source, seed, *devices):
    (whole,) = measure(source, seed, None, 0.025)
    for device in devices:
        with ExitStack() as stack:
            for change in WITHOUT[device]:
                stack.enter_context(patch.object(*change))
            (row,) = measure(source, seed, 2 * whole["CPU s"], 0.025)
        yield {
            "table": f"{whole['table']}, {whole['CPU s']:.0f} s",
            "without": device,
            "time": row["CPU s"] / whole["CPU s"] if row["converged"] else np.inf,
            "largest shift in an edge": abs(np.subtract(row["edges"], whole["edges"])).max(),
        }


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--tables", nargs="+", default=["5x3x2000", "8x3x1000", "9x2x2000"])
    flags.add_argument("--devices", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    flags.add_argument("--seed", type=int, default=1)
    options = flags.parse_args()
    first = ap.simulate("A -> B" if options.quick else "A -> B -> C -> D", 50, random_seed=0)
    with warnings.catch_warnings(action="ignore"):
        ap.graph_posterior(first, method="mcmc", draws=10, tune=10, random_seed=0)  # loads the kernels
    cases = [
        (source, options.seed, *options.devices)
        for source in (["2x2x100"] if options.quick else options.tables)
    ]
    rows = harness.run_cases(ablated, cases, options.record)
    for value in ("time", "largest shift in an edge"):
        harness.show(value, rows.pivot(index="without", columns="table", values=value), 2)


if __name__ == "__main__":
    main()
