"""Large components: the time to an error of 1 nat, and how it grows with states, rows and hidden causes."""

import resource
import time
from unittest.mock import patch

import pandas as pd

import admg2pymc as ap
from admg2pymc.inference.mcmc import one_cause_layout, several_causes
from admg2pymc.inference.mcmc.kernel import build_kernel
from examples.harness import measured_score, parser, process_seconds, show
from examples.published import INSTRUMENT

SEED = 1
UNCONFOUNDED = "{A B} -> X; {C D} -> Y"
PAIR = f"{UNCONFOUNDED}; X <-> Y"
SEVEN = "U [latent]; U -> {A B C D E F G}"
BY_STATES = {
    9: "X <-> Y",
    27: "A -> X <-> Y",
    81: "A -> X <-> Y <- C",
    243: "{A B} -> X <-> Y <- C",
    729: PAIR,
    2187: f"{PAIR}; E -> X",
}


def without_sleeping(plan):
    kernel = build_kernel(plan)
    if not isinstance(kernel.model, one_cause_layout.OneCause):
        return kernel
    return kernel._replace(model=kernel.model._replace(sleepy=False))


def dense(plan):
    """The general kernel, which works through every state's term in every cell."""
    return build_kernel(plan)._replace(model=several_causes.lay_out(plan), allocate=several_causes.allocate)


def plain_chains(build, data, draws):
    """The time for 1 nat is that in which the effective draws would reach the variance of loglik."""
    with patch("admg2pymc.inference.mcmc.run.build_kernel", build):
        measured_score("X <-> Y", data, SEED, draws=1, tune=1)  # loads the kernel
        start = time.process_time()
        score = ap.score(PAIR, data, temperatures=1, draws=draws, tune=draws // 4, random_seed=SEED)
    seconds, part = time.process_time() - start, score.components["X", "Y"]
    variance = float(part.idata.posterior["loglik"].var())
    return {
        "WBIC": part.wbic,
        "mcse": part.mcse,
        "ESS": part.ess,
        "CPU s to 1 nat": seconds * variance / part.ess,
    }


def to_one_nat(graph, n, levels, **options):
    data = ap.simulate(graph, n, levels=levels, random_seed=SEED).value_counts().reset_index()
    return measured_score(graph, data, SEED, counts="count", target_mcse=1.0, **options)


def table(title, rows):
    show(title, pd.DataFrame.from_dict(rows, orient="index"), 2)


def large_pair():
    data = ap.simulate(PAIR, 10_000, levels=3, random_seed=SEED)
    table(
        "d = 729",
        {graph: measured_score(graph, data, SEED, target_mcse=1.0) for graph in (PAIR, UNCONFOUNDED)},
    )
    print(f"peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB\n")
    kernels = {"default": build_kernel, "without sleeping": without_sleeping, "dense": dense}
    table(
        "its component, by sweep", {name: plain_chains(build, data, 2000) for name, build in kernels.items()}
    )


def main():
    quick = parser(__doc__).parse_args().quick
    for prior in (ap.Canonical(), ap.LatentClass()):  # loads the kernels
        to_one_nat("A <-> B <-> C; D <-> E", 100, 2, prior=prior, draws=10, tune=10)
    if not quick:
        large_pair()
        seven = {"seven ternary variables": to_one_nat(SEVEN, 10_000, 3, prior=ap.LatentClass())}
        table(f"LatentClass; import pymc takes {process_seconds('import pymc'):.2f} s", seven)
    some = slice(1 if quick else None)
    table("by states", {d: to_one_nat(graph, 10_000, 3) for d, graph in list(BY_STATES.items())[some]})
    table("by rows", {n: to_one_nat(INSTRUMENT, n, 2) for n in [10**power for power in range(2, 9)][some]})
    for prior, most in ((ap.Canonical(), 3), (ap.LatentClass(2), 8)):
        chains = {causes: " <-> ".join("ABCDEFGHI"[: causes + 1]) for causes in range(1, most + 1)[some]}
        rows = {causes: to_one_nat(graph, 1000, 2, prior=prior) for causes, graph in chains.items()}
        table(f"by causes in a row, {type(prior).__name__}", rows)


if __name__ == "__main__":
    main()
