"""How often `check` refutes graphs when 50 to 85% of a variable is missing at random."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import admg2pymc as ap
from examples.harness import long_run_parser, run_cases, show
from examples.published import INSTRUMENT
from examples.studies import check_calibration as complete
from examples.studies.check_calibration import checked, drawn, plain, random_graph, random_model


def chain(variables):
    """Each variable copies the last with a chance of 0.7 to 0.92, so that some cells are rare."""

    def family(rng, n):
        names, joint = "ABCDE"[:variables], np.full(2, 0.5)
        for copied in rng.uniform(0.7, 0.92, variables - 1):
            joint = joint[..., None] * np.where(np.eye(2), copied, 1 - copied)
        return ap.ADMG.parse(" -> ".join(names)), drawn(names, joint, n, rng), {}

    return family


def lacking_an_arrow(rng, n):
    graph = ap.ADMG()
    while not graph.directed:
        graph = random_graph(rng, 4, 0.6)
    edges = sorted(graph.directed)
    edges.pop(rng.integers(len(edges)))
    return ap.ADMG(edges, nodes=graph.nodes), drawn(graph.nodes, random_model(graph, rng)(), n, rng), {}


def with_gaps(data, lacking, causes, rng):
    """The odds of a gap differ by up to 400 times: at random among the causes' values, or by whether two agree."""
    group = data.groupby(list(causes)).ngroup().to_numpy()
    logit = (rng.uniform(-1, 1, group.max() + 1) * rng.choice([0, 1.5, 3]))[group]
    if len(causes) > 1 and rng.random() < 0.5:
        logit = (data[causes[0]] == data[causes[1]]).to_numpy() * rng.uniform(2, 6)
    share = rng.uniform(0.5, 0.85)
    shift = brentq(lambda shift: np.average(expit(logit + shift), weights=data["count"]) - share, -20, 20)
    lost = rng.binomial(data["count"], expit(logit + shift))
    parts = data.assign(count=data["count"] - lost), data.assign(count=lost, **{lacking: np.nan})
    return pd.concat(parts, ignore_index=True)


TRUE = {
    "chain of 3": chain(3),
    "chain of 5": chain(5),
    "DAG of 4": plain(lambda rng: random_graph(rng, 4, 0.5)),
    "DAG of 6": plain(lambda rng: random_graph(rng, 6), concentration=2),
    "three levels": plain(lambda rng: random_graph(rng, 3, 0.5), levels=(3,)),
    "rare levels": plain(lambda rng: random_graph(rng, 4), levels=(2, 3), concentration=0.3),
    "one hidden cause": plain(lambda rng: random_graph(rng, 4, 0.4, 1)),
    "Verma": plain(complete.VERMA, concentration=0.5),
    "instrument": plain(INSTRUMENT, levels=(2, 3), concentration=0.2),
    "instrument, on its bound": complete.binding_instrument,
    "monotonicity, on four bounds": complete.binding_monotonicity,
    "two variables with gaps": plain(lambda rng: random_graph(rng, 4, 0.5)),
    "survey weights": complete.survey(True),
}
FALSE = {"DAG of 4 that lacks an arrow": lacking_an_arrow}


def case(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    graph, data, options = (TRUE | FALSE)[name](rng, round(np.exp(rng.uniform(np.log(300), np.log(5000)))))
    names = rng.permutation([column for column in data if column not in ("count", "weight")]).tolist()
    gaps = 2 if name == "two variables with gaps" else 1
    for lacking in names[:gaps]:
        data = with_gaps(data, lacking, names[gaps : gaps + rng.choice([1, 2, 2, 3])], rng)
    return graph, data, options | {"missing": "model"}


def measure(name, first, last):
    for seed in range(first, last):
        check = checked(*case(name, seed))
        yield {
            "family": name,
            "% refuted": 100 * check.refuted,
            "% at 0.001": 100 * (check.p_value < 0.001),
            "% with a violated row": 100 * bool((check.constraints()["p_value"] <= 0.05).any()),
            "% partial": 100 * bool(check.left_out),
        }


def main():
    flags = long_run_parser(__doc__)
    flags.add_argument("--first-seed", type=int, default=10_000)
    flags.add_argument("--cases", type=int, default=400, help="in each family")
    given = flags.parse_args()
    seeds = given.first_seed, given.first_seed + (1 if given.quick else given.cases)
    for title, names in (("true graphs", TRUE), ("false graphs", FALSE)):
        rows = run_cases(measure, [(name, *seeds) for name in names], given.record)
        show(title, pd.concat([rows, rows.assign(family="all")]).groupby("family", sort=False).mean(), 2)


if __name__ == "__main__":
    main()
