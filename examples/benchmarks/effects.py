"""What `effect` costs, how that grows, and how near its inner bounds come to its outer ones."""

import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples import harness
from examples.studies.effect_coverage import AVERAGE, INSTRUMENT, ranges_of

STRATIFIED, BACK_DOOR = f"{INSTRUMENT}; C -> {{Z X Y}}", "C -> {X Y}; X -> Y"
VITAMIN_A = pd.read_csv(Path(__file__).parents[1] / "vitamin_a.csv")


def chain(mediators):
    return " -> ".join(["X", *(f"M{k}" for k in range(mediators)), "Y"]) + "; X <-> M0"


# The graph, the rows and the levels.
TARGETS = {
    "a ternary instrument graph": (INSTRUMENT, 5000, 3),
    "two causes in a row": ("X -> A -> B -> Y; X <-> A; B <-> Y", 5000, 2),
    "an instrument graph of five levels": (INSTRUMENT, 5000, 5),
    "an instrument graph with 200 strata": (STRATIFIED, 40_000, {"C": 200}),
}
GROWTH = {
    "an instrument graph": (INSTRUMENT, 5000, 2),
    "ten times the rows": (INSTRUMENT, 50_000, 2),
    "an instrument of 20 levels": (INSTRUMENT, 5000, {"Z": 20}),
    "a treatment of 20 levels": (INSTRUMENT, 5000, {"X": 20}),
    "an outcome of 20 levels": (INSTRUMENT, 5000, {"Y": 20}),
    "5 levels each": (INSTRUMENT, 5000, 5),
    "7 levels each": (INSTRUMENT, 5000, 7),
    "20 levels each": (INSTRUMENT, 5000, 20),
    "20 strata": (STRATIFIED, 5000, {"C": 20}),
    "a back door of 10 binary covariates": (BACK_DOOR.replace("C", "{A B C D E F G H I J}"), 5000, 2),
    "a chain of 10 variables": (chain(8), 5000, 2),
    "a chain of 30 variables": (chain(28), 5000, 2),
    "200 strata": TARGETS["an instrument graph with 200 strata"],
}
TRIANGLE = "Z -> X -> Y; A [latent]; B [latent]; C [latent]; A -> {Z X}; B -> {X Y}; C -> {Y Z}"
SEVERAL_CAUSES = {
    "X -> M -> Y; X <-> M; M <-> Y": 50,
    "Z -> X -> Y; Z <-> X; X <-> Y": 50,
    TRIANGLE: 20,
}  # tables


def rows_of(graph, n, levels, seed=1):
    graph = ap.ADMG.parse(graph)
    levels = levels if isinstance(levels, int) else dict.fromkeys(graph.nodes, 2) | levels
    return ap.simulate(
        graph, n, levels=levels, prior=ap.LatentClass(8, table_concentration=1), random_seed=seed
    )


def timed(function, *arguments, **options):
    """The result or the refusal, and its CPU seconds."""
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*arguments, progressbar=False, **options)
    except ap.InputError as error:
        result = error
    return result, time.process_time() - start


def targets(repeats, cases):
    def median(function, *arguments, **options):
        runs = [timed(function, *arguments, random_seed=seed, **options) for seed in range(repeats + 1)][1:]
        return [result for result, _ in runs], statistics.median(seconds for _, seconds in runs)

    unit = median(ap.score, INSTRUMENT, VITAMIN_A, counts="count")[1]
    runs = {
        "the whole result for vitamin A": median(ap.effect, INSTRUMENT, VITAMIN_A, AVERAGE, counts="count")
    }
    runs |= {name: median(ap.effect, own[0], rows_of(*own), AVERAGE, draws=0) for name, own in cases}
    table = {
        name: [seconds, seconds / unit, all(e.sharp for e in each)] for name, (each, seconds) in runs.items()
    }
    harness.show(
        f"one unit is {unit:.2f} CPU s",
        pd.DataFrame.from_dict(table, "index", columns=["CPU s", "units", "sharp"]),
        2,
    )


def growth(name):
    graph, rows = GROWTH[name][0], rows_of(*GROWTH[name])
    alone, seconds = timed(ap.effect, graph, rows, AVERAGE, draws=0)
    row = {"case": name, "bounds, CPU s": seconds, "sharp": getattr(alone, "sharp", "refused")}
    if not isinstance(alone, ap.InputError):
        start = time.process_time()
        ranges_of(graph, rows.assign(count=1))
        row["with the interval"] = time.process_time() - start
        whole, row["whole, CPU s"] = timed(ap.effect, graph, rows, AVERAGE, random_seed=1)
        row["converged"] = whole.converged if whole.idata else "no posterior"
    yield row


def gap(graph, seed):
    effect, seconds = timed(ap.effect, graph, rows_of(graph, 2000, 2, seed), AVERAGE, draws=0, max_time=60)
    distance = np.abs(np.subtract(effect.bounds, effect.inner or np.nan)).max()
    yield {"graph": graph, "sharp": effect.sharp, "gap": distance, "CPU s": seconds}


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--only", choices=["targets", "growth", "gaps"], help="just one table")
    options = flags.parse_args()
    first = slice(1 if options.quick else None)
    if options.only in (None, "targets"):
        targets(1 if options.quick else 5, list(TARGETS.items())[first])
    if options.only in (None, "growth"):
        timed(ap.effect, INSTRUMENT, VITAMIN_A, AVERAGE, counts="count", draws=10, tune=10)
        rows = harness.run_cases(growth, [(name,) for name in GROWTH][first], options.record)
        harness.show("growth", rows.set_index("case"), 2)
    if options.only in (None, "gaps"):
        cases = [
            (graph, seed) for graph, tables in SEVERAL_CAUSES.items() for seed in range(100, 100 + tables)
        ][first]
        runs = harness.run_cases(gap, cases, options.record).groupby("graph", sort=False)
        table = runs.agg(
            {"sharp": ["size", "sum"], "gap": ["count", "median", "max"], "CPU s": ["median", "max"]}
        )
        harness.show("the gap between outer and inner bounds", table, 4)


if __name__ == "__main__":
    main()
