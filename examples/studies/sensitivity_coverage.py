"""How often the interval at a stated amount holds a true value that lies on the bound.

The truth is the optimum of a dense linear program over the population's own response types, so some model that keeps
to the amount has it. Under selection and mismeasurement it is the value in the model that made the rows.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linprog

import admg2pymc as ap
from examples import harness
from examples.published import INSTRUMENT, count_table

AVERAGE = "E(Y(X=1)) - E(Y(X=0))"
COMPLIERS = "E(Y(X=1) | X(Z=1) > X(Z=0)) - E(Y(X=0) | X(Z=1) > X(Z=0))"
TYPES = np.array(list(itertools.product((0, 1), repeat=6)))
X_OF, Y_OF = TYPES[:, :2], TYPES[:, 2:].reshape(-1, 2, 2)  # by Z; by Z and X
IS_DIRECT = (Y_OF[:, 0] != Y_OF[:, 1]).any(axis=1)
COMPLIES, DEFIES = X_OF[:, 1] > X_OF[:, 0], X_OF[:, 1] < X_OF[:, 0]
GAIN = Y_OF[:, :, 1] - Y_OF[:, :, 0]  # by Z
CELLS = np.array(
    [(X_OF[:, z] == x) & (Y_OF[:, z, x] == y) for z, x, y in itertools.product((0, 1), repeat=3)], float
)
IS_PLAIN = (X_OF[:, 0] == X_OF[:, 1]) & ~IS_DIRECT  # Z does nothing
# The graph, the query, the types that exist, and those that break the claim.
KINDS = {
    "Z -> Y": (INSTRUMENT, AVERAGE, np.ones(64, bool), IS_DIRECT),
    "X(Z=1) >= X(Z=0)": (INSTRUMENT, COMPLIERS, ~IS_DIRECT, DEFIES),
    "Y(X=1) >= Y(X=0)": (INSTRUMENT, AVERAGE, ~IS_DIRECT, GAIN[:, 0] < 0),
    "X <-> Y": ("X -> Y", AVERAGE, IS_PLAIN, np.zeros(64, bool)),
}


def population(relax, rng, strata):
    """The weights of the types in each stratum, and an amount that they keep to."""
    _, _, exists, breaks = KINDS[relax]
    if relax == "X <-> Y":
        chance, outcomes = rng.uniform(0.25, 0.75, (strata, 1)), rng.dirichlet([2] * 4, strata)
        weights = np.where(X_OF[:, 0], chance, 1 - chance) * outcomes[:, Y_OF[:, 0] @ [2, 1]] * exists
        return weights, rng.uniform(1.2, 3)
    weights = rng.gamma(1, size=(strata, 64)) * exists * (1 + 4 * COMPLIES)
    share = rng.uniform(0.01, 0.1)
    parts = [weights * side / (weights * side).sum(axis=1, keepdims=True) for side in (breaks, ~breaks)]
    return share * parts[0] + (1 - share) * parts[1], share


def bounds(relax, weights, amount):
    """By Charnes and Cooper's program. The strata are equally common, and Z is a fair coin."""
    _, query, exists, breaks = KINDS[relax]
    strata, first = np.eye(len(weights)), np.eye(len(weights))[0]
    total = np.kron(first, np.ones(64))
    equal = np.kron(strata, CELLS) - np.outer((weights @ CELLS.T).ravel(), total)
    limits = [np.tile(breaks - amount, len(weights))]
    if relax == "X <-> Y":
        limits = [
            np.kron(stratum, (Y_OF[:, 0] @ [2, 1] == kind) * np.where(X_OF[:, 0] == x, 1 - p, -amount * p))
            for stratum, each in zip(strata, weights, strict=True)
            for x, p in ((1, each @ X_OF[:, 0]), (0, 1 - each @ X_OF[:, 0]))
            for kind in range(4)
        ]
    among = np.tile(COMPLIES if query == COMPLIERS else np.ones(64), len(weights))
    gain, targets = np.tile(GAIN.mean(axis=1), len(weights)) * among, np.append(np.zeros(len(equal)), 1)
    ranges = [(0, None if each else 0) for each in np.tile(exists, len(weights))]
    program = limits, np.zeros(len(limits)), np.vstack([equal, among]), targets, ranges
    return [sign * linprog(sign * gain, *program).fun for sign in (1, -1)]


def relaxed(relax, n, strata, seed):
    rng, (graph, query, *_) = np.random.default_rng(seed), KINDS[relax]
    weights, amount = population(relax, rng, strata)
    truth, chances = bounds(relax, weights, amount), (weights @ CELLS.T).ravel()
    cell = rng.choice(len(chances), n, p=chances / chances.sum())
    rows = pd.DataFrame(np.transpose(np.unravel_index(cell, (strata, 2, 2, 2))), columns=list("CZXY"))
    rows = rows.assign(C=rows["C"].map("group {}".format), noise=rng.normal(size=n))
    options = {"covariates": ["C", "noise"], "learner": "linear"} if strata > 1 else {}
    # A null that is out of reach spares the search for the breakdown.
    found = ap.sensitivity(
        graph, rows, query, relax=relax, amounts=[amount], null=9, random_seed=seed, **options
    )
    return truth, tuple(found.curve().loc[0, ["interval_low", "interval_high"]])


def observed(design, n, strata, seed):
    rng = np.random.default_rng(seed)
    treated, risks, seen = (
        rng.uniform(0.3, 0.7),
        rng.uniform(0.05, 0.6, 2),
        rng.uniform([0.05, 0.7], [0.2, 0.95]),
    )
    joint = np.array([[1 - treated], [treated]]) * np.column_stack([1 - risks, risks])
    if design == "a known prevalence":
        graph, names, chances = "X -> Y -> S; S [selected]", "XY", joint * seen
        assume = f"P(Y = 1) = {joint[:, 1].sum()}"
    else:
        graph, names, chances = (
            "X -> Y -> T; Y [latent, levels=2]",
            "XT",
            joint @ np.column_stack([1 - seen, seen]),
        )
        assume = [f"P(T = 1 | Y = {y}) = {seen[y]}" for y in (0, 1)]
    table = count_table(names, rng.multinomial(n, (chances / chances.sum()).ravel()))
    return [risks[1] - risks[0]] * 2, ap.effect(graph, table, AVERAGE, assume=assume, counts="count").interval


def measure(case, n, strata, seed):
    with warnings.catch_warnings(action="ignore", category=ap.InputWarning):
        truth, (low, high) = (relaxed if case in KINDS else observed)(case, n, strata, seed)
    covered = {
        f"% covered, {end}": 100.0 * (low <= value + 1e-9 and value - 1e-9 <= high)
        for end, value in zip(("low", "high"), truth, strict=True)
    }
    excess = (high - low - truth[1] + truth[0]) * n**0.5
    yield {"case": case, "n": n, "covariates": strata > 1, **covered, "excess x sqrt(n)": excess}


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument(
        "--samples", type=int, default=200, help="of each case without covariates, and half with"
    )
    options = flags.parse_args()
    samples = 2 if options.quick else options.samples
    cases = [(case, 500, 1, seed) for case in KINDS for seed in range(1000, 1000 + samples)]
    for seed in range(2000, 2000 + samples // 2):
        cases += [(case, 500, 1, seed) for case in ("a known prevalence", "a test of known accuracy")]
        cases += [(case, 1500, 3, seed) for case in KINDS if KINDS[case][1] == AVERAGE]
    runs = harness.run_cases(measure, cases, options.record).groupby(["covariates", "case", "n"], sort=False)
    table = runs.mean().assign(samples=runs.size()).sort_index(level=0, sort_remaining=False)
    harness.show("the interval at the true amount", table)


if __name__ == "__main__":
    main()
