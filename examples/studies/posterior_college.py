"""The College Plans table: the most probable graphs, and whether SES and IQ share a hidden cause."""

import itertools
import time

import pandas as pd
from scipy.special import logsumexp

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.posterior.evidences import Estimator
from examples import harness

# Sewell and Shah (1968): 10,318 Wisconsin high-school seniors. SES is socio-economic status, PE parental
# encouragement and CP plans for college. A line has one sex and SES; CP varies fastest, then PE, then IQ.
_QUARTILES = ["low", "lower middle", "upper middle", "high"]
_LEVELS = {
    "SEX": ["male", "female"],
    "SES": _QUARTILES,
    "IQ": _QUARTILES,
    "PE": ["low", "high"],
    "CP": ["yes", "no"],
}
_COUNTS = [
    *(4, 349, 13, 64, 9, 207, 33, 72, 12, 126, 38, 54, 10, 67, 49, 43),
    *(2, 232, 27, 84, 7, 201, 64, 95, 12, 115, 93, 92, 17, 79, 119, 59),
    *(8, 166, 47, 91, 6, 120, 74, 110, 17, 92, 148, 100, 6, 42, 198, 73),
    *(4, 48, 39, 57, 5, 47, 123, 90, 9, 41, 224, 65, 8, 17, 414, 54),
    *(5, 454, 9, 44, 5, 312, 14, 47, 8, 216, 20, 35, 13, 96, 28, 24),
    *(11, 285, 29, 61, 19, 236, 47, 88, 12, 164, 62, 85, 15, 113, 72, 50),
    *(7, 163, 36, 72, 13, 193, 75, 90, 12, 174, 91, 100, 20, 81, 142, 77),
    *(6, 50, 36, 58, 5, 70, 110, 76, 12, 48, 230, 81, 13, 49, 360, 98),
]
COLLEGE_PLANS = pd.DataFrame(itertools.product(*_LEVELS.values()), columns=list(_LEVELS)).assign(
    count=_COUNTS
)
RUN_LENGTH = 64
# The two best DAGs, with a hidden cause in place of their edge from SES to IQ.
PAIR_ALONE = [
    ap.ADMG.parse(f"SEX -> PE; SES -> {{PE CP}}; {{IQ PE}} -> CP; {arrow}; SES <-> IQ")
    for arrow in ("PE -> IQ", "IQ -> PE")
]
# Two graphs far apart that are about equally probable.
MODES = [
    ap.ADMG.parse(f"U [latent]; U -> {{SES IQ CP}}; SEX -> PE; {rest}")
    for rest in ("SES -> PE -> {CP IQ}; PE <-> SES", "U -> PE; SEX -> CP; SES <-> SEX")
]


def knowledge_of(nodes, confounding=True):
    """SEX and SES have no observed parents, and CP has no children."""
    forbidden = [(a, b) for a, b in itertools.permutations(nodes, 2) if b in ("SEX", "SES") or a == "CP"]
    if not confounding:
        forbidden += [(a, "<->", b) for a, b in itertools.combinations(nodes, 2)]
    return ap.Knowledge(forbidden=forbidden)


def posterior(nodes, seed, confounding=True):
    knowledge = knowledge_of(nodes, confounding)
    return ap.graph_posterior(
        COLLEGE_PLANS, nodes=nodes, counts="count", knowledge=knowledge, random_seed=seed
    )


def log_evidence(graph, seed):
    """As the posterior takes it, summed over the states, from one long run at each number of them."""
    estimator = Estimator(tabulate(COLLEGE_PLANS, None, "count"), ap.LatentClass(), seed)
    total = 0.0
    for part in MaskGraph.of(graph).parts():
        if part.causes:
            fit = estimator.approximate(part)
            runs = [estimator.anneal(part, term, RUN_LENGTH) for term in fit.terms]
            total += logsumexp([run.log_evidence for run in runs], b=1 / fit.choices)
        else:
            total += estimator.family(part.members.bit_length() - 1, *part.parents)
    return total


def evidences(graphs):
    for graph in graphs:
        repeats = pd.Series([log_evidence(graph, seed) for seed in range(4)])
        yield {"graph": str(graph), "log evidence": repeats.mean(), "mcse": repeats.sem()}


def main():
    flags = harness.parser(__doc__)
    flags.add_argument("--seed", type=int, default=1)
    options = flags.parse_args()
    nodes = ["SEX", "CP"] if options.quick else list(_LEVELS)
    start = time.process_time()
    found = posterior(nodes, options.seed)
    print(f"{found}\n{time.process_time() - start:.0f} CPU s\n")
    top = found.top(5)
    harness.show("the most probable graphs", top.drop(columns="members").astype({"graph": str}), 3)
    if not options.quick:
        best_dag = posterior(nodes, options.seed, confounding=False).top(1).graph[0]
        rivals = [best_dag, *PAIR_ALONE, *MODES, top.graph[0]]
        harness.show("evidences", pd.DataFrame(evidences(rivals)))


if __name__ == "__main__":
    main()
