"""How often `check`, `compare` and `discover` err on rows that have clusters, strata or weights."""

import itertools
import time
import warnings

import numpy as np
import pandas as pd

import admg2pymc as ap
from examples.harness import long_run_parser, run_cases, show
from examples.published import INSTRUMENT

RUN = {"random_seed": 1, "progressbar": False}
STRONG = 1.5  # the coefficient of the arrow that is dropped; the others' are from 0.4 to 0.9


def random_dag(rng, names="ABCDE"):
    """Its coefficients, in a causal order. The first arrow is the strong one."""
    pairs = list(itertools.combinations(names, 2))
    chosen = rng.permutation(len(pairs))[: len(names) - 1]
    sizes = [STRONG, *rng.uniform(0.4, 0.9, len(chosen) - 1)]
    return {pairs[k]: size * rng.choice([-1, 1]) for k, size in zip(chosen, sizes, strict=True)}


def thresholded(rng, arrows, cluster, shares, shifts=0.0, cuts=(0,)):
    """Each variable is a noisy sum of its parents, cut into levels. Its clusters have a share of its noise."""
    rows = {}
    for name, share in shares.items():
        noise = share**0.5 * rng.normal(size=cluster.max() + 1)[cluster]
        noise += (1 - share) ** 0.5 * rng.normal(size=len(cluster))
        signal = sum(size * (rows[a] - len(cuts) / 2) for (a, b), size in arrows.items() if b == name)
        rows[name] = np.searchsorted(cuts, signal + noise + shifts)
    return pd.DataFrame(rows)


def uneven_clusters(rng, number, size):
    return np.repeat(np.arange(number), np.ceil(size * rng.lognormal(-0.125, 0.5, number)).astype(int))


def clustered(number, size, shares, cuts=(0,)):
    def family(rng):
        cluster, names = uneven_clusters(rng, number, size), "ABCDE"[: len(shares)]
        arrows = random_dag(rng, names)
        rows = thresholded(rng, arrows, cluster, dict(zip(names, shares, strict=True)), cuts=cuts)
        return arrows, rows.assign(village=cluster), {"clusters": "village"}

    return family


def by_region(rng, cluster, region, share):
    """The region S acts on every variable."""
    arrows = random_dag(rng, "ABCD")
    rows = thresholded(rng, arrows, cluster, dict.fromkeys("ABCD", share), 0.8 * region - 0.3)
    return arrows | {("S", name): 0.8 for name in "ABCD"}, rows.assign(S=region)


def national_survey(rng):
    """Two clusters in each of 20 strata, a quarter of which are sampled five times as densely."""
    cluster = uneven_clusters(rng, 40, 75)
    arrows, rows = by_region(rng, cluster, 1 * (cluster < 10), 0.1)
    weights = (5 - 4 * rows["S"]) * rng.lognormal(0, 0.3, len(rows))
    design = {"clusters": "village", "strata": "stratum", "weights": "w"}
    return arrows, rows.assign(village=cluster, stratum=cluster // 2, w=weights), design


def stratified(sizes, weights):
    def family(rng):
        region = np.repeat([0, 1], sizes)
        arrows, rows = by_region(rng, np.arange(len(region)), region, 0)
        return (
            arrows,
            rows.assign(stratum=region, w=np.repeat(weights, sizes)),
            {"strata": "stratum", "weights": "w"},
        )

    return family


def by_outcome(rng):
    """Those who have both D and E are five times as likely to be sampled."""
    arrows = random_dag(rng)
    rows = thresholded(rng, arrows, np.arange(8000), dict.fromkeys("ABCDE", 0))
    rows["w"] = 5 - 4 * rows["D"] * rows["E"]
    return arrows, rows[rng.random(len(rows)) < 1 / rows["w"]], {"weights": "w"}


def with_gaps(rng):
    arrows, rows, design = clustered(30, 60, [0.3] * 4)(rng)
    rows["D"] = rows["D"].mask(rng.random(len(rows)) < 0.1 + 0.3 * rows["A"])
    return arrows, rows, design | {"missing": "model"}


def independent(rng):
    arrows = random_dag(rng)
    return arrows, thresholded(rng, arrows, np.arange(1800), dict.fromkeys("ABCDE", 0)), {}


DAGS = {
    "independent rows": independent,
    "30 clusters": clustered(30, 60, [0.3] * 5),
    "30 clusters, three levels": clustered(30, 60, [0.3] * 5, (-0.6, 0.6)),
    "30 clusters, one variable set by cluster": clustered(30, 60, [1, 0.2, 0.2, 0.2, 0.2]),
    "30 clusters, three variables": clustered(30, 60, [0.3] * 3),
    "60 clusters of identical rows": clustered(60, 20, [1] * 5),
    "10 clusters": clustered(10, 150, [0.1] * 5),
    "600 households": clustered(600, 3, [0.7] * 5),
    "clusters and gaps": with_gaps,
    "strata, clusters and weights": national_survey,
    "50 rows of weight 10": stratified([4500, 50], [1, 10]),
    "an oversampled stratum": stratified([1000, 1000], [9, 1]),
    "sampling by outcome": by_outcome,
}


def by_stratum_alone(rng):
    s = np.repeat([0, 1], [4500, 50])
    rows = pd.DataFrame({name: 1 * (rng.random(len(s)) < 0.3 + 0.3 * s) for name in "ABCD"})
    return {("S", name): 0.3 for name in "ABCD"}, rows.assign(S=s, w=1 + 9 * s), {"weights": "w"}


SEARCHED = DAGS | {"50 rows of weight 10, no other arrow": by_stratum_alone}


def binding_instrument(by_cluster):
    """Every unit has P(X=0, Y=0 | Z=0) + P(X=0, Y=1 | Z=1) = 1, and the mix of types differs between clusters."""

    def family(rng):
        types = np.array([t for t in np.ndindex(2, 2, 2, 2) if t[2] == t[0] == 0 or (t[1], t[2]) == (0, 1)])
        cluster, mixes = uneven_clusters(rng, 30, 60), rng.dirichlet(np.ones(len(types)), 30).cumsum(axis=1)
        unit = types[(rng.random((len(cluster), 1)) > mixes[cluster, :-1]).sum(axis=1)]
        z = cluster % 2 if by_cluster else rng.integers(2, size=len(cluster))
        x = unit[np.arange(len(z)), z]
        rows = pd.DataFrame({"Z": z, "X": x, "Y": unit[np.arange(len(z)), 2 + x], "village": cluster})
        return INSTRUMENT, rows, {"clusters": "village"}

    return family


def verma(rng):
    cluster = uneven_clusters(rng, 30, 60)
    arrows = dict.fromkeys(map(tuple, ["XE", "UE", "EM", "MY", "UY"]), 1.0)
    rows = thresholded(rng, arrows, cluster, dict.fromkeys("UXEMY", 0.3)).drop(columns="U")
    return "X -> E -> M -> Y; E <-> Y", rows.assign(village=cluster), {"clusters": "village"}


CONFOUNDED = {
    "instrument on its bound, set by cluster": binding_instrument(True),
    "instrument on its bound, set by row": binding_instrument(False),
    "Verma, 30 clusters": verma,
}


def variables(rows, design):
    return [name for name in rows if name not in design.values()]


def checked_without_clusters(graph, rows, design):
    kept = {role: name for role, name in design.items() if role not in ("clusters", "strata")}
    return ap.check(graph, rows.drop(columns=design["clusters"]), **kept, **RUN)


def names_first(check, pair):
    return bool(check.refuted and set(check.constraints()["variables"].iloc[0][:2]) == set(pair))


def checked(name, rng):
    truth, rows, design = (DAGS | CONFOUNDED)[name](rng)
    graph = truth if name in CONFOUNDED else ap.ADMG(truth, nodes=variables(rows, design))
    row = {"refuted": ap.check(graph, rows, **design, **RUN).refuted}
    if "clusters" in design:
        row["clusters ignored"] = checked_without_clusters(graph, rows, design).refuted
    if name in DAGS:
        strong, *others = truth
        row["named first"] = names_first(
            ap.check(ap.ADMG(others, nodes=graph.nodes), rows, **design, **RUN), strong
        )
    return row


def compared(name, rng):
    """Against the true graph with a needless arrow, and without the strong one."""
    arrows, rows, design = DAGS[name](rng)
    nodes = variables(rows, design)
    absent = [pair for pair in itertools.combinations(sorted(set(nodes) - {"S"}), 2) if pair not in arrows]
    graphs = {"true": [*arrows], "more": [*arrows, absent[rng.integers(len(absent))]], "less": [*arrows][1:]}
    graphs = {label: ap.ADMG(edges, nodes=nodes) for label, edges in graphs.items()}
    verdicts = ap.compare(graphs, rows, criterion="bic", prior=ap.LatentClass(), **design, **RUN)["verdict"]
    return {"true is worse": verdicts["true"] == "worse", "false is worse": verdicts["less"] == "worse"}


def discovered(name, rng):
    arrows, rows, design = SEARCHED[name](rng)
    edges = ap.discover(rows, **design, **RUN).edges()
    found = set(map(frozenset, zip(edges["source"], edges["target"], strict=True)))
    true = list(map(frozenset, arrows))
    return {
        "a false edge": not found.issubset(true),
        "the strong edge": true[0] in found,
        "true edges": np.mean([pair in found for pair in true]),
    }


STUDIES = {
    "check": (checked, DAGS | CONFOUNDED),
    "compare": (compared, DAGS),
    "discover": (discovered, SEARCHED),
}


def measure(function, name, first, last):
    for seed in range(first, last):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ap.InputWarning):
            row = STUDIES[function][0](name, np.random.default_rng([seed, *name.encode()]))
        percents = {f"% {label}": 100.0 * value for label, value in row.items()}
        yield {"family": name, **percents, "CPU s": time.process_time() - start}


def main():
    flags = long_run_parser(__doc__)
    flags.add_argument("--first-seed", type=int, default=1000)
    flags.add_argument("--cases", type=int, default=200, help="in each family")
    flags.add_argument("--functions", nargs="+", choices=list(STUDIES), default=list(STUDIES))
    given = flags.parse_args()
    seeds = given.first_seed, given.first_seed + (1 if given.quick else given.cases)
    for function in given.functions:
        names = list(STUDIES[function][1])[:: 4 if given.quick else 1]
        rows = run_cases(measure, [(function, name, *seeds) for name in names], given.record)
        show(function, rows.groupby("family", sort=False).mean(), 2)


if __name__ == "__main__":
    main()
