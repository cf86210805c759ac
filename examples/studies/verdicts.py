"""How often `compare` calls a true graph worse, and how often it lets a false one pass."""

import itertools
import math
import warnings
from functools import partial

import numpy as np
import pandas as pd

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim
from admg2pymc.scoring.bic import models_for_bic
from admg2pymc.scoring.score import score_graphs
from admg2pymc.scoring.verdicts import is_behind, parameters, shortfall, weigh
from admg2pymc.scoring.witness import SaturatedModel, Witness
from examples import harness
from examples.published import INSTRUMENT

VERMA, CHAIN, COVARIATES = "W -> X -> Y -> Z; X <-> Z", "W -> X -> Y -> Z", "{A B} -> {Z X Y}; "
# The variable that is recoded, the true graph, and its rivals.
FAMILIES = {
    "instrument": (
        "Z",
        INSTRUMENT,
        [f"{INSTRUMENT}; Z -> Y", "Z -> {X Y}; X -> Y", "Z -> Y -> X; X <-> Y", "Y -> X -> Z; X <-> Z"],
    ),
    "Verma": (
        "Y",
        VERMA,
        [
            f"{VERMA}; W -> Z",
            f"{CHAIN}; {{W X}} -> Z",
            "Z -> Y -> X -> W; Y <-> W",
            "W -> Y -> X; {W X Y} -> Z",
        ],
    ),
    "DAG": (
        "X",
        CHAIN,
        [f"{CHAIN}; X <-> Y", f"{CHAIN}; X -> Z", "W -> X <- Y -> Z", "W -> Y -> X -> Z; W -> Z"],
    ),
    "covariates": (
        "A",
        COVARIATES + INSTRUMENT,
        [COVARIATES + "Z -> {X Y}; X -> Y", COVARIATES + "Z -> Y -> X; X <-> Y"],
    ),
    "covariates, direct effect": ("A", f"{COVARIATES}{INSTRUMENT}; Z -> Y", [COVARIATES + INSTRUMENT]),
}
TABLES = ("full", "impossible cells", "recoded column")
HIDDEN_STATES, RECODED_LEVELS, CLEAR_MISFIT = 4, 4, 20


def random_table(graph, recoded, kind, n, rng):
    """Every row of every table is uniform on its simplex, and R, if there is one, is `recoded` cut in two."""
    levels = {name: RECODED_LEVELS if "R" in graph.nodes and name == recoded else 2 for name in graph.nodes}
    axis, hidden = {name: k for k, name in enumerate(graph.nodes)}, len(graph.nodes)
    factors = [rng.dirichlet(np.ones(HIDDEN_STATES)), [hidden]]
    for name in graph.nodes:
        parents, confounded = graph.parents(name), any(name in cause for cause in graph.confounded)
        rows = [levels[parent] for parent in parents]
        table = rng.dirichlet(np.ones(levels[name]), [HIDDEN_STATES] * confounded + rows)
        if name == "R":
            table = np.eye(2).repeat(RECODED_LEVELS // 2, axis=0)
        elif kind == "impossible cells" and parents:
            certain = rng.random(rows) < 0.3
            certain.flat[rng.integers(certain.size)] = name in "XY"
            table = np.where(certain[..., None], np.eye(2)[rng.integers(2, size=rows)], table)
        factors += [table, [hidden] * confounded + [axis[own] for own in (*parents, name)]]
    joint = np.einsum(*factors, list(axis.values()))
    cells = pd.DataFrame(itertools.product(*map(range, joint.shape)), columns=graph.nodes)
    return cells.assign(count=rng.multinomial(n, joint.ravel()))


def graphs_of(family, kind):
    recoded, true, rivals = FAMILIES[family]
    if kind == "recoded column":
        rivals = [f"{text}; {recoded} -> R" for text in rivals] + [f"{true}; {recoded} -> R; {recoded} <-> R"]
        true = f"{true}; {recoded} -> R"
    return recoded, [ap.ADMG.parse(text) for text in (true, *rivals)]


def case_of(family, kind, n, seed):
    recoded, graphs = graphs_of(family, kind)
    rng = np.random.default_rng([seed, n, list(FAMILIES).index(family), TABLES.index(kind)])
    return graphs, tabulate(random_table(graphs[0], recoded, kind, n, rng), None, "count")


def by_fits_alone(family, kind, n, seed, prior):
    """The worst case for the true graph, in which the prior puts it behind every rival. Nothing is sampled."""
    graphs, table = case_of(family, kind, n, seed)
    witness = Witness(table, 0, "usual")
    true, *rivals = (models_for_bic(graph, prior, witness) for graph in graphs)
    for rival in (*rivals, frozenset([SaturatedModel(witness)])):
        if parameters(rival) >= parameters(true):
            yield {
                "misfit": shortfall(rival, true),
                "worse": weigh(true, rival, n).is_worse,
                "rival worse": weigh(rival, true, n).is_worse,
            }


def by_compare(family, kind, n, seed, prior):
    """A row for each rival that has no fewer parameters, compared with the true graph alone."""
    graphs, table = case_of(family, kind, n, seed)
    models = partial(models_for_bic, prior=prior, witness=Witness(table, 0, "usual"))
    graphs = [graph for graph in graphs if parameters(models(graph)) >= parameters(models(graphs[0]))]
    true, *rivals = score_graphs(
        list(map(Claim, graphs)), table, prior, Sampling(target_mcse=1, random_seed=seed)
    )
    for rival in (*rivals, None):
        ranking = ap.compare({"true": true} | ({"rival": rival} if rival else {}), saturated=not rival)
        yield {
            "misfit": shortfall(models(rival.graph), models(true.graph)) if rival else 0.0,
            "behind": is_behind(ranking.delta["true"].item(), math.hypot(*ranking.mcse)),
            "worse": ranking.verdict["true"] == "worse",
            "unresolved": ranking.verdict["true"] == "unresolved",
            "rival worse": ranking.verdict.drop("true").item() == "worse",
            "reasons": ranking.reason.to_dict(),
        }


def main():
    flags = harness.long_run_parser(__doc__)
    flags.add_argument("--seeds", type=int, nargs=2, default=(101, 107), metavar=("FIRST", "LAST"))
    flags.add_argument("--sizes", type=int, nargs="+", default=(200, 600, 2000), metavar="N")
    flags.add_argument("--fits-alone", action="store_true", help=by_fits_alone.__doc__)
    flags.add_argument("--latent-class", action="store_true", help="score under LatentClass()")
    options = flags.parse_args()
    seeds, keys = range(options.seeds[0], options.seeds[1] + 1), ["family", "table", "n", "seed"]
    cases = [(*case, seed) for seed in seeds for case in itertools.product(FAMILIES, TABLES, options.sizes)]
    judge = by_fits_alone if options.fits_alone else by_compare
    prior = ap.LatentClass() if options.latent_class else ap.Canonical()

    def measure(*case):
        return [dict(zip(keys, case, strict=True)) | row for row in judge(*case, prior)]

    with warnings.catch_warnings(action="ignore"):
        rows = harness.run_cases(measure, cases[: 1 if options.quick else None], options.record)
    true = rows.set_index(keys).filter(["behind", "worse", "unresolved"]).groupby(keys, sort=False).any()
    misfits = rows[rows["misfit"] >= CLEAR_MISFIT].assign(rivals=1)
    for by in keys[:3]:
        counts = true.assign(graphs=1).groupby(by, sort=False).sum()
        counts = counts.join(misfits.groupby(by)[["rivals", "rival worse"]].sum()).fillna(0)
        harness.show(
            f"true graphs against any rival, and rivals that misfit by {CLEAR_MISFIT} nats", counts, 0
        )


if __name__ == "__main__":
    main()
