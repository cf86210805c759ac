"""How often `check` refutes true graphs, and false ones that misfit by 20 nats."""

import itertools
import time
import warnings

import numpy as np
import pandas as pd

import admg2pymc as ap
from admg2pymc.graph.admg import as_graph
from examples.benchmarks.random_networks import random_network
from examples.harness import long_run_parser, run_cases, show
from examples.published import BELL, INSTRUMENT

VERMA = "X -> E -> M -> Y; E <-> Y"
TRIANGLE = ap.ADMG(confounded=[("A", "B"), ("B", "C"), ("A", "C")])
MISFIT_NATS = 20


def random_model(graph, rng, levels=(2,), concentration=1.0, impossible=0.0, states=4):
    """Gives the joint table under a regime. Causes have `states` states, and rows of tables are Dirichlet."""
    names = graph.nodes
    sizes = dict(zip(names, rng.choice(levels, len(names)), strict=True))
    causes = list(enumerate(sorted(map(sorted, graph.confounded)), len(names)))
    weights = [(rng.dirichlet(np.full(states, 2)), [axis]) for axis, _ in causes]
    tables = {}
    for name in names:
        hidden, parents = [axis for axis, members in causes if name in members], graph.parents(name)
        shape = [sizes[parent] for parent in parents]
        table = rng.dirichlet(np.full(sizes[name], concentration), [states] * len(hidden) + shape) + 1e-12
        chance = rng.random([*shape, sizes[name]])
        table *= (chance > impossible) | (chance == chance.max(-1, keepdims=True))
        tables[name] = table / table.sum(-1, keepdims=True), [*hidden, *map(names.index, (*parents, name))]

    def joint(done=()):
        even = {name: (np.full(sizes[name], 1 / sizes[name]), [names.index(name)]) for name in done}
        factors = itertools.chain(*weights, *(tables | even).values())
        return np.einsum(*factors, range(len(names)), optimize=True)

    return joint


def frame(names, counts):
    cells = np.nonzero(counts)
    return pd.DataFrame(dict(zip(names, cells, strict=True))).assign(count=counts[cells])


def drawn(names, joint, n, rng):
    return frame(names, rng.multinomial(n, joint.ravel() / joint.sum()).reshape(joint.shape))


def random_graph(rng, variables, arrows=0.4, causes=0):
    names = rng.permutation(list("ABCDEFG"[:variables])).tolist()
    edges = [pair for pair in itertools.combinations(names, 2) if rng.random() < arrows]
    return ap.ADMG(edges, [rng.choice(names, 2, replace=False).tolist() for _ in range(causes)], names)


def plain(graph, **options):
    def family(rng, n):
        own = graph(rng) if callable(graph) else as_graph(graph)
        return own, drawn(own.nodes, random_model(own, rng, **options)(), n, rng), {}

    return family


def on_the_bound(rng):
    """P(X, Y | Z) with P(X=0, Y=0 | Z=0) + P(X=0, Y=1 | Z=1) = 1, as a mixture of the types that reach it."""
    table = np.zeros((2, 2, 2))
    for x, y in itertools.product(np.ndindex(2, 2), repeat=2):
        if (x[0], y[0]) == (0, 0) or (x[1], y[0]) == (0, 1):
            table[[0, 1], x, [y[x[0]], y[x[1]]]] += rng.exponential()
    return table / table.sum() * 2


def binding_instrument(rng, n):
    return INSTRUMENT, drawn("ZXY", on_the_bound(rng) * rng.dirichlet([4, 4])[:, None, None], n, rng), {}


def binding_strata(rng, n):
    joint = np.array([on_the_bound(rng) * rng.exponential() for _ in range(rng.choice([4, 16, 64]))])
    data = drawn("CZXY", joint, n, rng).astype({"C": "category"})
    return INSTRUMENT + "; C -> {Z X Y}", data, {}


def binding_bell(rng, n):
    joint = np.zeros((2, 2, 2, 2))
    for a, b in itertools.product(np.ndindex(2, 2), repeat=2):
        cells = [(s, t, a[s], b[t]) for s, t in np.ndindex(2, 2)]
        if sum(x ^ y == s & t for s, t, x, y in cells) == 3:
            joint[tuple(np.transpose(cells))] += rng.exponential()
    return BELL, drawn(("setting_a", "setting_b", "outcome_a", "outcome_b"), joint, n, rng), {}


def binding_monotonicity(rng, n):
    """An instrument that does nothing meets all four of the assumption's inequalities exactly."""
    joint = np.multiply.outer(rng.dirichlet([4, 4]), rng.dirichlet(np.ones(4)).reshape(2, 2))
    return INSTRUMENT, drawn("ZXY", joint, n, rng), {"assume": "X(Z=1) >= X(Z=0)"}


def recoded(rng, n):
    graph, data, _ = plain(lambda rng: random_graph(rng, 4, causes=1), levels=(2, 3, 4))(rng, n)
    source = rng.choice(graph.nodes)
    larger = ap.ADMG([*graph.directed, (source, "R")], graph.confounded, graph.nodes)
    return larger, data.assign(R=(data[source] + 1) // rng.integers(1, 3)), {}


def wide(rng, n):
    network = random_network(rng.integers(2**31), 12, min(n, 5000), hidden=0)
    return ap.ADMG(network.edges, nodes=network.data), network.data.assign(count=1), {}


def experiments(rng, n):
    graph = random_graph(rng, 3, 0.6, causes=rng.integers(2))
    joint, regimes = random_model(graph, rng, (2, 3)), ["", *rng.choice(graph.nodes, 2, replace=False)]
    parts = [drawn(graph.nodes, joint(done), n // 3, rng).assign(set=done) for done in regimes]
    return graph, pd.concat(parts), {"intervened": "set"}


def gaps(rng, n):
    """One variable is missing in 10% or 50% of the rows, by the value of another."""
    graph, data, _ = plain(lambda rng: random_graph(rng, 4, 0.5, causes=rng.integers(2)))(rng, n)
    lacking, cause = rng.choice(graph.nodes, 2, replace=False)
    lost = rng.binomial(data["count"], 0.1 + 0.4 * data[cause])
    parts = data.assign(count=data["count"] - lost), data.assign(count=lost, **{lacking: np.nan})
    return graph, pd.concat(parts), {"missing": "model"}


def survey(weighted):
    """Each cell is drawn with its own chance, of up to ten times that of another."""

    def family(rng, n):
        graph = random_graph(rng, 4, 0.5, causes=rng.integers(2))
        joint = random_model(graph, rng)()
        weight = 10 ** rng.random(joint.shape)
        data = drawn(graph.nodes, joint / weight, n, rng)
        data["weight"] = weight[tuple(data[name] for name in graph.nodes)]
        return graph, data, {"weights": "weight"} if weighted else {}

    return family


TRUE = {
    "instrument": plain(INSTRUMENT, levels=(2, 3), concentration=0.2),
    "instrument, on its bound": binding_instrument,
    "the same in 4 to 64 strata": binding_strata,
    "Bell, on its bound": binding_bell,
    "monotonicity, on four bounds": binding_monotonicity,
    "instrument with covariates": plain(INSTRUMENT + "; {A B C} -> {Z X Y}", concentration=0.5),
    "Verma": plain(VERMA, levels=(2, 2, 3), concentration=0.5),
    "DAG of 5": plain(lambda rng: random_graph(rng, 5), levels=(2, 3)),
    "DAG of 12": wide,
    "rare levels": plain(lambda rng: random_graph(rng, 4), levels=(3, 5), concentration=0.1),
    "many levels": plain(lambda rng: random_graph(rng, 3), levels=(10, 30)),
    "impossible cells": plain(lambda rng: random_graph(rng, 4, 0.6, 1), levels=(2, 3), impossible=0.3),
    "recoded column": recoded,
    "several causes": plain(lambda rng: random_graph(rng, 4, 0.4, 3), concentration=0.3, states=2),
    "three causes in a triangle": plain(TRIANGLE, levels=(2, 2, 3), concentration=0.05, states=3),
    "experiments": experiments,
    "gaps": gaps,
    "survey weights": survey(True),
}
FALSE = {
    "instrument": lambda rng: ap.ADMG.parse(INSTRUMENT),
    "Bell": lambda rng: ap.ADMG.parse(BELL),
    "Verma": lambda rng: ap.ADMG.parse(VERMA),
    "DAG of 4": lambda rng: random_graph(rng, 4),
    "one or two causes": lambda rng: random_graph(rng, 4, 0.4, rng.integers(1, 3)),
}


def checked(graph, data, options):
    with warnings.catch_warnings(action="ignore", category=ap.InputWarning):
        return ap.check(graph, data, counts="count", random_seed=1, progressbar=False, **options)


def misfitting(name, rng):
    """Any table that the graph cannot give, at the n where its expected log-likelihood falls short by 20 nats."""
    while True:
        graph = FALSE[name](rng)
        joint = rng.dirichlet(np.full(2 ** len(graph.nodes), rng.choice([0.5, 3, 30])))
        joint = joint.reshape([2] * len(graph.nodes))
        divergence = checked(graph, frame(graph.nodes, np.rint(1e6 * joint)), {}).misfit / 1e6
        if divergence and (n := round(MISFIT_NATS / divergence)) >= 200:
            return graph, drawn(graph.nodes, joint, n, rng), {}


def measure(truth, name, first, last):
    for seed in range(first, last):
        rng = np.random.default_rng([seed, *name.encode()])
        n = round(np.exp(rng.uniform(np.log(200), np.log(rng.choice([2e3, 1e6])))))
        family = (TRUE | {"weights ignored": survey(False)}).get(name)
        case = misfitting(name, rng) if truth == "false" else family(rng, n)
        start = time.process_time()
        check = checked(*case)
        row = {"truth": truth, "family": name, "seed": seed, "n": check.n, "p": check.p_value}
        named = bool((check.constraints()["p_value"] <= 0.05).any())
        yield row | {"named": named, "partial": bool(check.left_out), "CPU s": time.process_time() - start}


def rates(rows):
    rows = rows.assign(**{"% refuted": 100 * (rows["p"] <= 0.05), "% at 0.01": 100 * (rows["p"] <= 0.01)})
    rows = rows.assign(**{"% with a violated row": 100 * rows["named"], "% partial": 100 * rows["partial"]})
    return pd.concat([rows, rows.assign(family="all")]).groupby("family", sort=False).mean(numeric_only=True)


def main():
    flags = long_run_parser(__doc__)
    flags.add_argument("--first-seed", type=int, default=1000)
    flags.add_argument("--cases", type=int, default=200, help="in each family")
    given = flags.parse_args()
    seeds = given.first_seed, given.first_seed + (1 if given.quick else given.cases)
    for title, truth, names in (
        ("true graphs", "true", TRUE),
        ("true graphs, on a survey whose weights are ignored", "true", ["weights ignored"]),
        (f"graphs that misfit by {MISFIT_NATS} nats", "false", FALSE),
    ):
        rows = run_cases(measure, [(truth, name, *seeds) for name in names], given.record)
        show(title, rates(rows).filter(regex="%|CPU"), 2)


if __name__ == "__main__":
    main()
