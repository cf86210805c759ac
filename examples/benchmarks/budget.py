"""Budgets are counted in operations. For each kind of component, how many CPU seconds does a counted second take?"""

import time

import numpy as np
import pandas as pd

import admg2pymc as ap
from admg2pymc.compiler.assumptions import as_assumptions
from admg2pymc.data.frames import tabulate
from admg2pymc.inference.mcmc.chains import Chains
from admg2pymc.inference.mcmc.kernel import build_kernel
from admg2pymc.inference.states import plan_graph
from admg2pymc.runtime.tasks import finish
from examples.harness import parser, show
from examples.published import INSTRUMENT

TRIANGLE = "P [latent]; Q [latent]; R [latent]; P -> {A B C}; Q -> {C D E}; R -> {E F A}"
EIGHT = "U [latent]; U -> {A B C D E F G H}"
TEN = "U [latent]; U -> {A B C D E F G H I J}"
SIXTY = f"U [latent]; U -> {{{' '.join(f'V{k}' for k in range(60))}}}"
KINDS = {
    "one cause, 8 states": {"graph": INSTRUMENT},
    "the same, n = 10^7": {"graph": INSTRUMENT, "n": 10**7},
    "the same, no defiers": {"graph": INSTRUMENT, "assume": "X(Z=1) >= X(Z=0)"},
    "the same, with gaps": {"graph": INSTRUMENT, "gaps": 0.1},
    "one cause, 729 states": {"graph": "{A B} -> X; {C D} -> Y; X <-> Y", "levels": 3, "n": 10_000},
    "one cause of eight members": {"graph": EIGHT},
    "one cause of ten members": {"graph": TEN, "n": 5000},
    "two causes": {"graph": "A <-> B <-> C"},
    "two causes, with gaps": {"graph": "A <-> B <-> C", "gaps": 0.1},
    "four causes in a row": {"graph": "A <-> B <-> C <-> D <-> E"},
    "three overlapping causes": {"graph": TRIANGLE},
    "LatentClass, a pair": {"graph": INSTRUMENT, "prior": ap.LatentClass(2)},
    "LatentClass, eight members": {"graph": EIGHT, "prior": ap.LatentClass(4), "levels": 3},
    "LatentClass, sixty members": {"graph": SIXTY, "prior": ap.LatentClass(3), "n": 5000},
    "LatentClass, with gaps": {"graph": EIGHT, "prior": ap.LatentClass(3), "gaps": 0.1},
    "LatentClass, overlapping causes": {"graph": TRIANGLE, "prior": ap.LatentClass(3)},
}


def real_seconds(seconds, graph, n=2000, levels=2, prior=None, assume=None, gaps=0.0):
    graph, prior, rng = ap.ADMG.parse(graph), prior or ap.Canonical(), np.random.default_rng(1)
    rows = ap.simulate(graph, n, levels=levels, random_seed=1)
    rows = rows.mask(rng.random(rows.shape) < gaps).dropna(how="all") if gaps else rows
    plans = plan_graph(
        graph, tabulate(rows, graph.nodes, None, "model"), prior, as_assumptions(assume, prior)
    )
    plan = max(plans, key=lambda plan: len(plan.members))
    chains = Chains(build_kernel(plan), rng.spawn(2), plan.beta)
    finish(chains.anneal(30), None)
    chains.kernel = chains.kernel.by_passes()
    counted, start = chains.seconds, time.process_time()
    finish(chains.sample(1 + int(seconds / chains.scan_seconds), keep=True), None)
    return (time.process_time() - start) / (chains.seconds - counted)


def main():
    quick = parser(__doc__).parse_args().quick
    names = list(KINDS)[: 1 if quick else None]
    ratios = {name: real_seconds(0.05 if quick else 1.0, **KINDS[name]) for name in names}
    show("CPU seconds to a counted second", pd.Series(ratios).to_frame("ratio"), 2)


if __name__ == "__main__":
    main()
