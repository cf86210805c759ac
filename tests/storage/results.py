"""Small results of every kind, and what users can see of one.

`python -m tests.storage.results` adds those of the installed ArviZ line to the folder of the current format.
The files of a released format are never written again.
"""

import json
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

import admg2pymc as ap
from admg2pymc.compiler.language import quoted
from admg2pymc.storage.files import FORMAT_VERSION

DOSE, OUTCOME, ARM = 'mg/dL "dose"', "größe <$y$>", "chain"
LEVELS = {ARM: [False, True], DOSE: [10, 2], OUTCOME: ["a, b | c", "1"]}
DATA = pd.MultiIndex.from_product(LEVELS.values(), names=LEVELS).to_frame(index=False)
DATA = DATA.assign(n=[90, 20, 0, 30, 12, 25, 18, 95])
GRAPH = ap.ADMG([(ARM, DOSE), (DOSE, OUTCOME)], [(DOSE, OUTCOME)])
KNOWLEDGE = ap.Knowledge(
    required=[(ARM, DOSE)],
    forbidden=[(OUTCOME, DOSE)],
    tiers=[[ARM], [DOSE, OUTCOME]],
    randomized=[ARM],
    beliefs={(DOSE, "<->", OUTCOME): 0.3},
)
SEEDED = {"counts": "n", "random_seed": 1, "progressbar": False}
SHORT = SEEDED | {"draws": 10, "tune": 10, "chains": 2}
FEW_STATES = ap.LatentClass({(DOSE, OUTCOME): 2}, concentration=2, table_concentration=1)
MONOTONE = f"{quoted(DOSE)}({ARM}=True) >= {quoted(DOSE)}({ARM}=False)"
DESIGN = {"intervened": "set", "weights": "w"}
DESIGNED = pd.concat([DATA.assign(set="", w=1.0), DATA.assign(set=DOSE, w=2.5)], ignore_index=True)
INCOMPLETE = pd.concat([DESIGNED, DESIGNED[:2].assign(**{OUTCOME: None})], ignore_index=True)
_NUMBER = np.arange(120)
STUDY = pd.DataFrame(
    {
        "X": _NUMBER % 2,
        "Y": 1 * (_NUMBER % 7 < 2 + 3 * (_NUMBER % 2)),
        "Z": _NUMBER % 3 % 2,
        "age": 20 + _NUMBER * 37 % 101 / 2,
        "gain": _NUMBER % 2 + np.sin(_NUMBER),
        "village": _NUMBER // 10,
        "w": 1 + _NUMBER % 5 / 2,
    }
)
ADJUSTED = {"covariates": ["age"], "learner": "linear", "random_seed": 1}


def a_fit_with_a_belief():
    import pymc as pm

    prior = ap.Canonical(beliefs={"E(Y(X=1)) - E(Y(X=0))": pm.Normal.dist(0.3, 0.1)})
    return ap.fit("X -> Y", STUDY, prior=prior, draws=10, tune=10, chains=2, random_seed=1)


def sparse_weights(name, size):
    import pymc as pm

    return pm.Dirichlet(name, [0.5] * size)


def discovery_with_score():
    found = ap.discover(DATA, knowledge=ap.Knowledge(randomized=[DOSE, OUTCOME]), prior=FEW_STATES, **SEEDED)
    vars(found)["score"] = ap.score(found.graph, DATA, prior=ap.LatentClass(), **SHORT)  # a short one
    return found


def a_check():
    return ap.check(GRAPH, DATA, assume=MONOTONE, **SEEDED)


def a_fit():
    return ap.fit(GRAPH, DATA, prior=FEW_STATES, **SHORT)


def an_effect():
    query = f"P({quoted(OUTCOME)}({quoted(DOSE)}=10) = 1) / P({quoted(OUTCOME)}({quoted(DOSE)}=2) = 1)"
    with warnings.catch_warnings(action="ignore"):
        return ap.effect(GRAPH, DATA, query, **SHORT)


FORMAT_1_MAKERS = {
    "score": lambda: ap.score(GRAPH, DATA, **SHORT),
    "score-pymc": lambda: ap.score(GRAPH, DATA, prior=ap.Canonical(exogenous=sparse_weights), **SHORT),
    "evidence": lambda: ap.evidence(GRAPH, DATA, prior=FEW_STATES, **SHORT),
    "discovery": lambda: ap.discover(DATA, knowledge=KNOWLEDGE, prior=ap.LatentClass(), **SEEDED),
    "discovery-scored": discovery_with_score,
    "posterior": lambda: ap.graph_posterior(
        DATA, knowledge=KNOWLEDGE, prior=ap.LatentClass(max_states=2), **SEEDED
    ),
    "posterior-mcmc": lambda: ap.graph_posterior(
        DATA, knowledge=KNOWLEDGE, prior=ap.LatentClass(max_states=2), method="mcmc", **SHORT
    ),
    "posterior-no-data": lambda: ap.graph_posterior(None, nodes=LEVELS, knowledge=KNOWLEDGE, random_seed=1),
}
FORMAT_2_MAKERS = FORMAT_1_MAKERS | {
    "check": a_check,
    "fit": a_fit,
    "effect": an_effect,
    "score-designs": lambda: ap.score(GRAPH, INCOMPLETE, missing="model", assume=MONOTONE, **DESIGN, **SHORT),
    "discovery-designs": lambda: ap.discover(
        INCOMPLETE, missing="model", knowledge=ap.Knowledge(exogenous=[ARM]), **DESIGN, **SEEDED
    ),
    "posterior-designs": lambda: ap.graph_posterior(
        DESIGNED, knowledge=KNOWLEDGE, prior=ap.LatentClass(max_states=2), **DESIGN, **SEEDED
    ),
}
MAKERS = FORMAT_2_MAKERS | {
    "check-survey": lambda: ap.check("X; Y", STUDY, weights="w", clusters="village", random_seed=1),
    "effect-covariates": lambda: ap.effect("X -> gain", STUDY, treatment="X", outcome="gain", **ADJUSTED),
    "sensitivity": lambda: ap.sensitivity(
        "X -> Y", STUDY, treatment="X", outcome="Y", relax="X <-> Y", random_seed=1
    ),
    "fit-beliefs": a_fit_with_a_belief,
    "fit-covariates": lambda: ap.fit("X -> Y", STUDY, covariates=["age"], draws=10, chains=2, random_seed=1),
    "score-hidden": lambda: ap.score(
        "X -> U -> {Y Z}; U [latent]",
        STUDY,
        prior=ap.LatentClass(2),
        draws=10,
        tune=10,
        chains=2,
        random_seed=1,
    ),
}


def make(name):
    with warnings.catch_warnings(action="ignore", category=ap.ConvergenceWarning):
        return MAKERS[name]()


def numbers(result):
    """Figures that a loaded result works out from all parts of its file."""
    match type(result).__name__:
        case "Score":
            traces = [
                float(part.idata.posterior["probability"].mean()) for part in result.components.values()
            ]
            return [result.n, result.wbic, result.mcse, *result.fitted()["fitted"].sort_values(), *traces]
        case "Check":
            return [result.n, result.misfit, result.p_value, *result.constraints()["value"]]
        case "Sensitivity":
            return [result.n, result.breakdown, *result.curve()["low"]]
        case "Effect" if result.idata is None:
            return [
                result.n,
                result.estimate,
                result.standard_error,
                *result.interval,
                *result.overlap().mean(),
            ]
        case "Fit" if OUTCOME not in result.graph.nodes:
            return [result.n, result.loglik, float(result.query("E(Y(X=1))").mean())]
        case "Fit":
            profiles = result.idata.posterior[f"p({ap.safe_name(OUTCOME)})"].mean(["chain", "draw"])
            return [
                result.n,
                result.loglik,
                result.mcse,
                *result.cells()["probability"],
                *profiles.values.flat,
            ]
        case "Effect":
            mean = float(result.idata.posterior["effect"].mean())
            return [result.n, *result.bounds, *result.inner, *result.interval, mean]
        case "Evidence":
            return [result.n, result.log_evidence, result.mcse, result.learning_coefficient]
        case "Discovery":
            costs = result.edges()["remove"].clip(upper=1e9)
            return [result.n, result.objective, len(result.alternatives), *costs]
    edge = (DOSE, "<->", OUTCOME)
    return [result.n, result.probability(edge), result.mcse(edge), result.probability(GRAPH)]


if __name__ == "__main__":
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}" / f"arviz-{version('arviz').split('.')[0]}"
    folder.mkdir(parents=True, exist_ok=True)
    made = {name: make(name) for name in MAKERS}
    for name, result in made.items():
        ap.save(result, folder / f"{name}.json")
    (folder / "numbers.txt").write_text(
        "".join(f"{name} {json.dumps(numbers(made[name]))}\n" for name in made)
    )
