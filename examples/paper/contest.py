"""How often a true graph beats its rivals over random models: the experiment of Figures 3 and 8."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import admg2pymc as ap
from admg2pymc.plots.style import BLUE, GREY, ORANGE, SKY
from admg2pymc.runtime.diagnostics import TIE_NATS
from examples.harness import long_run_parser, measured_score, run_cases, show
from examples.paper.baselines import bics

CRITERIA = {"WBIC": BLUE, "BIC 1": ORANGE, "BIC 2": SKY}
SAME_BIC_NATS = 0.1  # EM's fits agree to within this, and such a draw counts as half a win


def measure(truth, rivals, sampling, generator, model, n):
    """One row for each rival. Every gap is the rival's score less the true graph's."""
    data = ap.simulate(truth, n, generator=generator, random_seed=model)
    own, *others = (
        measured_score(graph, data, model, **sampling) | bics(graph, data, model)
        for graph in (truth, *rivals.values())
    )
    for panel, other in zip(rivals, others, strict=True):
        yield {
            "rival": panel,
            "n": n,
            **{criterion: other[criterion] - own[criterion] for criterion in CRITERIA},
            "mcse": float(np.hypot(own["mcse"], other["mcse"])),
            "converged": own["converged"] and other["converged"],
            "empty cells": int((data.value_counts() == 0).sum()),
            "CPU s": other["CPU s"] + own["CPU s"] / len(rivals),
        }


def percentages(gaps):
    """Of the models: those in which the true graph scores lower, and those with a gap wider than a tie."""
    outcomes = {"WBIC": gaps["WBIC"] > 0}
    for criterion in ("BIC 1", "BIC 2"):
        outcomes[criterion] = (
            (gaps[criterion] > 0).astype(float).mask(gaps[criterion].abs() < SAME_BIC_NATS, 0.5)
        )
    tie = TIE_NATS + 2 * gaps["mcse"]
    outcomes |= {
        "clear win": gaps["WBIC"] > tie,
        "clear loss": gaps["WBIC"] < -tie,
        "converged": gaps["converged"],
    }
    return 100 * pd.DataFrame(outcomes).groupby([gaps["rival"], gaps["n"]]).mean()


def draw(wins, truth, rivals, path):
    figure = Figure(figsize=(10, 2.7), layout="constrained")
    axes = figure.subplots(1, len(rivals), sharey=True)
    for ax, (panel, rival) in zip(axes, rivals.items(), strict=True):
        wins.loc[panel, list(CRITERIA)].plot.bar(ax=ax, color=CRITERIA, rot=0, legend=False, width=0.8)
        equivalent = ap.equivalent(ap.ADMG.parse(truth), ap.ADMG.parse(rival))
        ax.axhline(50 if equivalent else 100, color=GREY, linewidth=1)
        ax.set_title(f"({panel}) {rival}", fontsize=8)
    axes[0].set(ylabel="% won by the true graph", ylim=(0, 105))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def main(description, truth, rivals, sampling):
    flags = long_run_parser(description)
    flags.add_argument("--models", type=int, default=100)
    flags.add_argument("--sizes", type=int, nargs="+", default=[200, 1000, 5000])
    flags.add_argument("--generator", choices=["paper", "prior"], default="paper", help="as in simulate")
    flags.add_argument("--picture", type=Path, metavar="FILE")
    given = flags.parse_args()
    models, sizes = (1, [200]) if given.quick else (given.models, given.sizes)
    cases = list(product([given.generator], range(models), sizes))
    gaps = run_cases(partial(measure, truth, rivals, sampling), cases, given.record)

    print(f"true graph: {truth}", *(f"{panel}: {rival}" for panel, rival in rivals.items()), "", sep="\n")
    wins = percentages(gaps)
    show(f"% of {models} models won by the true graph", wins, 0)
    show("median WBIC gap, in nats", gaps.pivot_table("WBIC", "rival", "n", "median"))
    show("median error of a gap", gaps.pivot_table("mcse", "rival", "n", "median"))
    last = gaps[gaps["n"] == sizes[-1]]
    has_empty = (last["empty cells"] > 0).rename("has empty cells")
    by_support = last.groupby([has_empty, "rival"])["WBIC"].agg(
        **{"models": "size", "% won": lambda gap: 100 * (gap > 0).mean(), "median gap": "median"}
    )
    show(f"WBIC at n = {sizes[-1]}, by whether the table has empty cells", by_support)
    print(f"{gaps['CPU s'].sum():.0f} CPU seconds of scoring")
    if given.picture and not given.quick:
        draw(wins, truth, rivals, given.picture)
