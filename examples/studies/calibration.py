"""Are the reported errors honest? Default runs against exact answers, on random tables of 50 to 10^7 rows."""

import itertools
import warnings

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples.harness import long_run_parser, run_cases, show
from examples.published import count_table
from tests.oracles import exact
from tests.oracles.exact import Member

SIZES = (50, 1000, 10**5, 10**7)
# Quadrature is exact only while the tempered posterior is wide.
QUADRATURE_SIZES = (50, 100, 150, 200)


def random_counts(rng, cells, n, least):
    """Skewed enough that rare cells are common, and empty ones too where `least` is 0."""
    return (least + rng.multinomial(n - least * cells, rng.dirichlet(np.full(cells, 0.3)))).tolist()


def by_cell(counts):
    cells = itertools.product((0, 1), repeat=len(counts).bit_length() - 1)
    return {cell: count for cell, count in zip(cells, counts, strict=True) if count}


def pair(states):
    def case(rng, n):
        counts = random_counts(rng, 4, n, 0)
        truth = exact.without_parents(counts, states, min(1, 4 / states))
        return "X <-> Y", count_table("XY", counts), states, "XY", truth

    return case


def triple(rng, n):
    counts = random_counts(rng, 8, n, 0)
    graph = "U [latent]; U -> {X Y Z}"
    return graph, count_table("XYZ", counts), 16, "XYZ", exact.without_parents(counts, 16, 1 / 4)


def collider(rng, n):
    counts, members = random_counts(rng, 8, n, 1), [Member(1, (0,), (0,)), Member(2, (), (0,))]
    truth = exact.one_state_per_cell(members, by_cell(counts), 4, 1.0)
    return "X -> Y <-> Z", count_table("XYZ", counts), {("Y", "Z"): 4}, "YZ", truth


def bow(rng, n):
    counts, members = random_counts(rng, 4, n, 0), [Member(0, (), (0,)), Member(1, (0,), (0,))]
    truth = exact.by_quadrature(members, by_cell(counts), [4], 1.0)
    return "X -> Y; X <-> Y", count_table("XY", counts), 4, "XY", truth


def two_causes(rng, n):
    counts = np.zeros(8, int)
    counts[[0, 6, 7]] = random_counts(rng, 3, n, 1)
    members = [Member(0, (), (0,)), Member(1, (), (0, 1)), Member(2, (), (1,))]
    truth = exact.by_quadrature(members, by_cell(counts.tolist()), [3, 2], 1.0)
    return "A <-> B <-> C", count_table("ABC", counts), {("A", "B"): 3, ("B", "C"): 2}, "ABC", truth


CASES = {
    "pair, 8 states": (pair(8), SIZES),
    "pair, 60 states": (pair(60), SIZES),
    "triple, 16 states": (triple, SIZES),
    "collider, 4 states": (collider, SIZES),
    "bow": (bow, QUADRATURE_SIZES),
    "two causes": (two_causes, QUADRATURE_SIZES),
}


def measure(quantity, name, n, table):
    seed = [list(CASES).index(name), n, table]
    graph, data, states, members, truth = CASES[name][0](np.random.default_rng(seed), n)
    data = data.astype(dict.fromkeys(data.columns[:-1], pd.CategoricalDtype([0, 1])))
    run, attribute = (ap.score, "wbic") if quantity == "WBIC" else (ap.evidence, "log_evidence")
    result = run(graph, data, counts="count", prior=ap.Canonical(states=states), random_seed=table)
    part = result.components[tuple(members)]
    miss = abs(getattr(part, attribute) - getattr(truth, attribute))
    yield {
        "quantity": quantity,
        "case": name,
        "n": n,
        "miss": miss,
        "mcse": part.mcse,
        "converged": part.converged,
    }


def summary(runs):
    errors = runs["miss"] / runs["mcse"]
    return pd.Series(
        {
            "runs": len(runs),
            "converged": runs["converged"].sum(),
            "% within 2 errors": 100 * (errors <= 2).mean(),
            "worst converged, in errors": errors[runs["converged"]].max(),
            "worst, in nats": runs["miss"].max(),
        }
    )


def main():
    given = long_run_parser(__doc__).parse_args()
    warnings.simplefilter("ignore", ap.ConvergenceWarning)  # counted in the table instead
    cases = [
        (quantity, name, n, table)
        for quantity, tables in (("WBIC", 12), ("evidence", 3))
        for name, (_, sizes) in CASES.items()
        for n in sizes
        for table in range(tables)
    ]
    runs = run_cases(measure, cases[:2] if given.quick else cases, given.record)
    show("by case", runs.groupby(["quantity", "case"], sort=False).apply(summary, include_groups=False), 2)
    show("in all", runs.groupby("quantity", sort=False).apply(summary, include_groups=False), 2)


if __name__ == "__main__":
    main()
