"""How the time of a fit, and of what is read from it, grows with variables, levels and rows."""

import time
import warnings

import numpy as np

import admg2pymc as ap
from examples.harness import long_run_parser, run_cases, show

# The model, then variables, levels and rows: the usual size, and each of the three at ten times that.
SIZES = {
    "instruments": [(3, 2, 5000), (30, 2, 5000), (3, 6, 5000), (3, 20, 5000), (3, 2, 50_000)],
    "three classes": [(6, 2, 5000), (60, 2, 5000), (6, 20, 5000), (6, 2, 50_000)],
    "chain": [(6, 2, 5000), (60, 2, 5000), (6, 20, 5000), (6, 2, 50_000), (6, 2, 10**6), (6, 2, 10**9)],
}
SIMULATED_ROWS = 50_000  # larger tables are multiples of one of this size


def model_of(kind, variables):
    names = [f"V{number:02}" for number in range(variables)]
    if kind == "three classes":
        return ap.ADMG(confounded=[names]), ap.LatentClass(3)
    if kind == "chain":
        return " -> ".join(names), ap.LatentClass()
    triples = np.reshape(names, (-1, 3))
    return "; ".join(f"{z} -> {x} -> {y}; {x} <-> {y}" for z, x, y in triples), ap.Canonical()


def measure(kind, variables, levels, n):
    graph, prior = model_of(kind, variables)
    rows = ap.simulate(graph, min(n, SIMULATED_ROWS), levels=levels, prior=ap.LatentClass(3), random_seed=1)
    data = rows.groupby(list(rows), observed=True).size().mul(n // len(rows)).reset_index(name="count")
    row = {"model": kind, "variables": variables, "levels": levels, "n": n}

    def timed(name, work):
        start = time.process_time()
        result = work()
        row[name] = time.process_time() - start
        return result

    try:
        fit = timed("fit", lambda: ap.fit(graph, data, counts="count", prior=prior, random_seed=1))
    except ap.InputError:
        yield row | {"converged": "refused"}
        return
    timed("idata", lambda: fit.idata)
    timed("loo", fit.loo)
    if kind == "three classes":
        timed("causes", fit.causes)
    yield row | {"converged": fit.converged}


def main():
    arguments = long_run_parser(__doc__).parse_args()
    cases = [(kind, *size) for kind, sizes in SIZES.items() for size in sizes]
    with warnings.catch_warnings(action="ignore"):
        for kind in SIZES:  # loads the kernels and ArviZ
            list(measure(kind, 3, 2, 20))
        table = run_cases(measure, [("chain", 6, 2, 500)] if arguments.quick else cases, arguments.record)
    show("CPU seconds of a fit", table, 2)


if __name__ == "__main__":
    main()
