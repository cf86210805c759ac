"""The kernel against PyMC's steppers, the first score in a new process, and the cost of many rows."""

import time
import tracemalloc

import numpy as np
import pymc as pm

import admg2pymc as ap
from admg2pymc.inference.mcmc.chains import Chains
from admg2pymc.inference.mcmc.kernel import build_kernel
from admg2pymc.runtime.arviz_compat import ess
from admg2pymc.runtime.tasks import finish
from examples.harness import parser, process_seconds
from examples.published import INSTRUMENT

FIRST_SCORE = f"""
import admg2pymc as ap
from examples.published import VITAMIN_A
ap.score({INSTRUMENT!r}, VITAMIN_A, counts="count", random_seed=1)
"""


def steppers_rate(data, seed: int, draws: int) -> float:
    """Effective draws of loglik per second, with neither compiling nor tuning counted."""
    seconds, last = 0.0, 0.0

    def clock(trace, draw):
        nonlocal seconds, last
        seconds += 0 if draw.tuning else time.process_time() - last
        last = time.process_time()

    with ap.compile(INSTRUMENT, data)["X", "Y"]:
        options = {"progressbar": False, "quiet": True, "compute_convergence_checks": False}
        idata = pm.sample(
            draws, tune=draws // 2, chains=4, cores=1, random_seed=seed, callback=clock, **options
        )
    return ess(idata.posterior["loglik"].to_numpy()) / seconds


def kernel_rate(data, seed: int, draws: int) -> float:
    """The same for the kernel, on the same component."""
    plan = ap.compile(INSTRUMENT, data).plans["X", "Y"]
    chains = Chains(build_kernel(plan), np.random.default_rng(seed).spawn(4), plan.beta)
    finish(chains.anneal(500), None)
    start = time.process_time()
    trace = finish(chains.sample(draws), None)
    seconds = time.process_time() - start
    return ess(trace.loglik[..., 0]) / seconds


def many_rows(dtype: str, n: int) -> None:
    data = ap.simulate(INSTRUMENT, n, random_seed=1).astype(dtype)
    table = data.value_counts().reset_index()
    seconds = {}
    for name, arguments in {"rows": {"data": data}, "counts": {"data": table, "counts": "count"}}.items():
        start = time.process_time()
        ap.score(INSTRUMENT, random_seed=1, **arguments)
        seconds[name] = time.process_time() - start
    tracemalloc.start()
    ap.score(INSTRUMENT, data, random_seed=1)
    peak, size = tracemalloc.get_traced_memory()[1], data.memory_usage(deep=True).sum()
    tracemalloc.stop()
    print(
        f"{n:,} rows of {dtype}: {seconds['rows']:.2f} s, against {seconds['counts']:.2f} s from their counts; "
        f"peak extra memory {peak / size:.2f} times the frame's {size / 1e6:.0f} MB"
    )


def main() -> None:
    quick = parser(__doc__).parse_args().quick
    print(f"PyMC {pm.__version__}; all times are CPU seconds")
    draws, ratios = 10 if quick else 1000, []
    for seed in (1,) if quick else (1, 2, 3, 4, 5):
        data = ap.simulate(INSTRUMENT, 1000, random_seed=seed)
        kernel, steppers = kernel_rate(data, seed, 20 * draws), steppers_rate(data, seed, draws)
        ratios.append(kernel / steppers)
        print(
            f"effective draws a second: kernel {kernel:,.0f}, PyMC {steppers:,.0f}, ratio {ratios[-1]:,.0f}"
        )
    print(f"median ratio {np.median(ratios):,.0f}")
    for dtype in ("int8", "int64", "category"):
        many_rows(dtype, 10**4 if quick else 10**7)
    if not quick:
        first, importing = process_seconds(FIRST_SCORE), process_seconds("import pymc")
        print(f"first score {first:.2f} s, import pymc {importing:.2f} s: {first / importing:.2f} times")


if __name__ == "__main__":
    main()
