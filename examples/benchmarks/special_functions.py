"""What the functions of `runtime.special` gain over those of `math`, in a compiled loop, and SciPy's."""

import math
import time

import numpy as np
import pandas as pd
from numba import njit
from scipy import special as scipy_special

from admg2pymc.runtime import special
from examples import harness

RIVALS = {
    "log_gamma": (math.lgamma, scipy_special.gammaln),
    "digamma": (None, scipy_special.digamma),
    "log": (math.log, np.log),
    "exp": (math.exp, np.exp),
}


def summed(function):
    @njit(fastmath={"reassoc", "contract"}, error_model="numpy")
    def total(values):
        found = 0.0
        for place in range(len(values)):
            found += function(values[place])
        return found

    return total


def nanoseconds(function, values, repeats):
    function(values)
    start = time.process_time()
    for _ in range(repeats):
        function(values)
    return 1e9 * (time.process_time() - start) / (repeats * len(values))


def main():
    quick = harness.parser(__doc__).parse_args().quick
    counts, rows = np.random.default_rng(1).exponential(20, 4096), {}
    for name, (plain, array) in list(RIVALS.items())[: 1 if quick else None]:
        ways = {
            "ours": summed(getattr(special, name)),
            "math": plain and summed(plain),
            "SciPy or NumPy": array,
        }
        values = -counts if name == "exp" else counts
        rows[name] = {
            way: nanoseconds(each, values, 10 if quick else 2000) for way, each in ways.items() if each
        }
    harness.show("nanoseconds a value", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
