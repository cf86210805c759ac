"""What beliefs and regressions cost, in CPU seconds."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import admg2pymc as ap
from examples.harness import parser, show

AVERAGE, RUN = "E(Y(X=1)) - E(Y(X=0))", {"progressbar": False}
INSTRUMENT = "Z -> X -> Y; X <-> Y"
FIVE = "U [latent]; U -> {A B C X Y}; X -> Y"


def timed(run, *arguments, **options):
    start = time.process_time()
    return run(*arguments, **options), time.process_time() - start


def tables():
    vitamin = pd.read_csv(Path(__file__).parents[1] / "vitamin_a.csv")
    yield "vitamin A", INSTRUMENT, vitamin, {"counts": "count"}
    yield "a ternary instrument graph", INSTRUMENT, ap.simulate(INSTRUMENT, 2000, levels=3, random_seed=1), {}
    yield "a cause of five binary variables", FIVE, ap.simulate(FIVE, 2000, random_seed=1), {}


def beliefs(name, graph, data, described, seeds):
    """The belief has the mean of the plain posterior, and half its spread. Seed 0 only fills the caches."""
    seconds = []
    for seed in range(seeds + 1):
        plain, alone = timed(ap.fit, graph, data, random_seed=seed, **described, **RUN)
        draws = plain.query(AVERAGE)
        prior = ap.Canonical(beliefs={AVERAGE: pm.Normal.dist(float(draws.mean()), float(draws.std()) / 2)})
        believed, together = timed(ap.fit, graph, data, prior=prior, random_seed=seed, **described, **RUN)
        seconds.append((alone, together, believed.converged))
    alone, together, converged = np.mean(seconds[1:], axis=0)
    return {
        "table": name,
        "plain": alone,
        "with a belief": together,
        "ratio": together / alone,
        "converged": converged,
    }


def families(variables):
    """A chain in which each variable has the two before it as parents."""
    names, prior = [f"V{k}" for k in range(variables)], ap.LatentClass(mechanisms="additive")
    graph = ap.ADMG([(parent, child) for k, child in enumerate(names) for parent in names[max(k - 2, 0) : k]])
    data = ap.simulate(graph, 2000, levels=3, prior=prior, random_seed=1)
    for run in (ap.fit, ap.score):
        result, seconds = timed(run, graph, data, prior=prior, random_seed=1, **RUN)
        yield {"of": run.__name__, "seconds": seconds, "mcse": result.mcse, "converged": result.converged}


def election(path):
    rows = pd.read_csv(path).dropna().astype(int)
    items = list(rows.columns.drop("PARTY"))
    graph = f"U [latent]; PARTY -> U -> {{{' '.join(items)}}}"
    prior = ap.LatentClass(3, mechanisms={"U": "additive"})
    fit, seconds = timed(ap.fit, graph, rows, prior=prior, random_seed=1, **RUN)
    at_one = fit.membership(pd.DataFrame({"PARTY": [1]}).assign(**dict.fromkeys(items))).iloc[0].to_numpy()
    shares = fit.causes().groupby("state")["share"].first()
    show(
        f"election: {seconds:.1f} s, converged {fit.converged}",
        pd.DataFrame({"share": shares, "at PARTY = 1": at_one}),
        3,
    )
    print(f"the same model by hand, under nutpie: {timed(by_hand, rows, items)[1]:.1f} s")


def by_hand(rows, items):
    answers, party = rows[items].to_numpy() - 1, (rows["PARTY"].to_numpy() - 4) / 6
    with pm.Model():
        chances = pm.Dirichlet("chances", np.full((len(items), 3, 4), 0.5))
        intercept, slope = (pm.Normal(name, 0, 2.5, shape=2) for name in ("intercept", "slope"))
        logits = pm.math.concatenate([np.zeros((len(rows), 1)), intercept + party[:, None] * slope], axis=1)
        given = pm.math.log(chances)[np.arange(len(items)), :, answers].sum(axis=1)
        pm.Potential("loglik", pm.math.logsumexp(pm.math.log_softmax(logits, axis=1) + given, axis=1).sum())
        return pm.sample(chains=4, cores=1, nuts_sampler="nutpie", random_seed=1, progressbar=False)


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument(
        "--election", type=Path, metavar="FILE", help="poLCA's election data as a CSV; needs nutpie"
    )
    arguments = flags.parse_args()
    cases = list(tables())[: 1 if arguments.quick else None]
    rows = [beliefs(*case, 1 if arguments.quick else 3) for case in cases]
    show("CPU seconds of a belief", pd.DataFrame(rows).set_index("table"), 2)
    variables = 3 if arguments.quick else 37
    show(f"{variables - 1} additive families", pd.DataFrame(families(variables)).set_index("of"), 2)
    if arguments.election:
        election(arguments.election)
