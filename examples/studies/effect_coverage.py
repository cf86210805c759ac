"""How often `effect`'s 95% interval holds the true value, and how wide it is."""

import time

import numpy as np
import pandas as pd
from scipy.optimize import linprog

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.effects.analysis import Analysis
from admg2pymc.runtime.seeds import stream
from examples import harness

INSTRUMENT, AVERAGE = "Z -> X -> Y; X <-> Y", "E(Y(X=1)) - E(Y(X=0))"
COMPLIERS = "E(Y(X=1) | X(Z=1) > X(Z=0)) - E(Y(X=0) | X(Z=1) > X(Z=0))"
TYPES = np.indices([2] * 4).reshape(4, -1)  # X(Z=0), X(Z=1), Y(X=0), Y(X=1)
CELLS = np.array([(TYPES[z] == x) & (TYPES[2 + x] == y) for z, x, y in np.ndindex(2, 2, 2)], float)
GAIN, MOVED = TYPES[3] - TYPES[2], TYPES[1] - TYPES[0]


def ranges_of(graph, table, query=AVERAGE, assume=(), level=0.95, weights=None):
    """The bounds and the interval of `effect`, without the wait for its check and its draws."""
    graph, assume = ap.ADMG.parse(graph), (assume,) if isinstance(assume, str) else assume
    sample = tabulate(table, graph.nodes, "count", "raise", None, weights)
    analysis = Analysis(graph, sample, query, assume, ap.Canonical(), level)
    analysis.find_ranges()
    return analysis.by_graph()[0].ranges


def shares_of(rng, allowed=True):
    shares = rng.standard_gamma(1, 16) * allowed
    return shares / shares.sum()


def instrument(rng, shares, on_a_bound=False):
    """The graph, the joint table and the true value. On a bound, the model is the extreme one of its table."""
    arms, value = CELLS @ shares, GAIN @ shares
    if on_a_bound:
        sign = rng.choice([1, -1])
        value = sign * linprog(sign * GAIN, A_eq=CELLS, b_eq=arms).fun
    treated = rng.uniform(0.3, 0.7)
    return {"names": "ZXY", "joint": arms.reshape(2, 2, 2) * [[[1 - treated]], [[treated]]], "value": value}


def weak(rng, on_a_bound=False):
    """The instrument moves at most 2% of the units."""
    strength = rng.uniform(0, 0.02)
    shares = (1 - strength) * shares_of(rng, MOVED == 0) + strength * shares_of(rng, MOVED != 0)
    return instrument(rng, shares, on_a_bound)


def impossible_cells(rng):
    """No one is treated without the offer, and about half of the other types do not exist."""
    return instrument(rng, shares_of(rng, (TYPES[0] == 0) & (rng.random(16) < 0.5) | (np.arange(16) == 5)))


def compliers(rng):
    shares = 0.7 * shares_of(rng, MOVED >= 0) + 0.3 * shares_of(rng, MOVED > 0)

    def formula(p):
        arms = p / p.sum((1, 2), keepdims=True)
        return np.diff(arms[:, :, 1].sum(1))[0] / np.diff(arms[:, 1].sum(1))[0]

    own = {"query": COMPLIERS, "assume": "X(Z=1) >= X(Z=0)", "formula": formula}
    return (model := instrument(rng, shares)) | own | {"value": formula(model["joint"])}


def chances(rng, *shape):
    return (lambda p: np.stack([1 - p, p], -1))(rng.uniform(0.1, 0.9, shape))


def back_door(rng, strata=4):
    def formula(p):
        return p.sum((1, 2)) @ np.diff(p[..., 1] / p.sum(2))[:, 0]

    shares = rng.dirichlet([5] * strata)
    joint = np.einsum("c,cx,cxy->cxy", shares, chances(rng, strata), chances(rng, strata, 2))
    return {
        "graph": "C -> {X Y}; X -> Y",
        "names": "CXY",
        "joint": joint,
        "value": formula(joint),
        "formula": formula,
    }


def front_door(rng):
    def formula(p):
        inner = p.sum((1, 2)) @ (p[..., 1] / p.sum(2))
        return np.diff(p.sum(2) / p.sum((1, 2))[:, None] @ inner)[0]

    parts = chances(rng), chances(rng, 2), chances(rng, 2), chances(rng, 2, 2)
    joint = np.einsum("u,ux,xm,umy->xmy", *parts)
    return {
        "graph": "X -> M -> Y; X <-> Y",
        "names": "XMY",
        "joint": joint,
        "value": formula(joint),
        "formula": formula,
    }


def two_causes(rng):
    """The true value is on a bound."""
    graph, parts = "X -> M -> Y; X <-> M; M <-> Y", [chances(rng, *[2] * k) for k in (0, 0, 1, 3, 2)]
    joint = np.einsum("u,v,ux,uvxm,vmy->xmy", *parts)
    exact = ap.effect(graph, table_of("XMY", np.rint(1e10 * joint)), AVERAGE, counts="count", draws=0)
    return {"graph": graph, "names": "XMY", "joint": joint, "value": rng.choice(exact.inner)}


FAMILIES = {
    "full tables": lambda rng: instrument(rng, shares_of(rng)),
    "impossible cells": impossible_cells,
    "a weak instrument": weak,
    "on a bound": lambda rng: instrument(rng, shares_of(rng), on_a_bound=True),
    "weak, on a bound": lambda rng: weak(rng, on_a_bound=True),
    "identified": lambda rng: [back_door, front_door, compliers][rng.integers(3)](rng),
    "two causes, on a bound": two_causes,
}


def table_of(names, counts):
    cells = {
        name: pd.Categorical(own.ravel()) for name, own in zip(names, np.indices(counts.shape), strict=True)
    }
    return pd.DataFrame(cells).assign(count=counts.ravel().astype(np.int64))


def usual_width(formula, counts):
    """By the delta method."""
    shares, steps = counts / counts.sum(), 1e-7 * np.eye(counts.size).reshape(-1, *counts.shape)
    slopes = np.array([formula((shares + step) / (1 + 1e-7)) - formula(shares) for step in steps]) / 1e-7
    return 2 * 1.96 * np.sqrt(shares.ravel() @ slopes**2 / counts.sum())


def measure(family, seed, n):
    model = FAMILIES[family](stream(seed, family))
    counts = stream(seed, family, n).multinomial(n, model["joint"].ravel()).reshape(model["joint"].shape)
    start, table = time.process_time(), table_of(model["names"], counts)
    ranges = ranges_of(
        model.get("graph", INSTRUMENT), table, model.get("query", AVERAGE), model.get("assume", ())
    )
    (low, high), usual = ranges.interval, "formula" in model and n >= 5000
    yield {
        "family": family,
        "n": n,
        "covered": bool(low - 1e-9 <= model["value"] <= high + 1e-9),
        "excess": (high - low - np.ptp(ranges.bounds)) * np.sqrt(n),
        "against usual": (high - low) / usual_width(model["formula"], counts) if usual else np.nan,
        "CPU s": time.process_time() - start,
    }


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--only", default="", metavar="TEXT", help="just the families that hold this")
    flags.add_argument("--seeds", type=int, nargs=2, default=(1000, 1200), metavar=("FROM", "TO"))
    options = flags.parse_args()
    families = list(FAMILIES)[:-1] if options.quick else [own for own in FAMILIES if options.only in own]
    seeds = range(1) if options.quick else range(*options.seeds)
    cases = [(family, seed, n) for seed in seeds for family in families for n in (200, 5000)]
    runs = harness.run_cases(measure, cases, options.record).groupby(["family", "n"], sort=False)
    table = {
        "models": runs.size(),
        "% covered": 100 * runs["covered"].mean(),
        "excess x sqrt(n)": runs["excess"].median(),
        "against usual": runs["against usual"].median(),
        "at most": runs["against usual"].max(),
        "CPU s": runs["CPU s"].mean(),
    }
    harness.show("coverage of the 95% interval", pd.DataFrame(table), 2)


if __name__ == "__main__":
    main()
