"""How often `check` refutes true graphs given covariates, and whether it names the fault of false ones."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor

import admg2pymc as ap
from examples.harness import long_run_parser, run_cases, show
from examples.published import INSTRUMENT

NAMES = [f"W{k}" for k in range(10)]
SHAPES = (lambda w: w, lambda w: np.sin(2 * w), lambda w: np.abs(w) - 0.8, lambda w: (w > 0.5) - 0.3)
NO_DEFIERS = "X(Z=1) >= X(Z=0)"


def covariates(rng, n):
    """Correlated, with one of them in text, and a function of them that has curves and an interaction."""
    w = 0.9 * rng.normal(size=(n, 10)) + 0.4 * rng.normal(size=(n, 1))
    rows = pd.DataFrame(w, columns=NAMES).assign(
        W9=np.array(["east", "north", "west"])[np.digitize(w[:, 9], [-0.5, 0.5])]
    )
    terms = np.column_stack(
        [*(SHAPES[k % 4](w[:, k]) for k in range(9)), rows["W9"] == "north", w[:, 0] * w[:, 1]]
    )
    shared = rng.normal(size=11)

    def effect():
        """Most of it is common to all the variables, so that they are strongly confounded."""
        total = terms @ (shared + 0.5 * rng.normal(size=11))
        return (total - total.mean()) / total.std()

    return rows, effect


def coin(rng, logit):
    return 1 * (rng.logistic(size=len(logit)) < logit)


def chain(rng, is_false, n=2000, noise=lambda: 0.0):
    """A -> B -> C. In the false graph's data, A acts on C too."""
    rows, effect = covariates(rng, n)
    rows["A"] = coin(rng, effect() + noise())
    rows["B"] = coin(rng, effect() + rows["A"] - 0.5 + noise())
    rows["C"] = coin(rng, effect() + rows["B"] - 0.5 + 1.5 * is_false * (rows["A"] - 0.5) + noise())
    return "A -> B -> C", rows, {"covariates": NAMES}, {"A", "C"}


def chain_in_a_survey(rng, is_false):
    village = np.repeat(np.arange(40), 50)
    graph, rows, options, pair = chain(rng, is_false, noise=lambda: rng.normal(size=40)[village])
    rows = rows.assign(village=village, w=1 + 3 * (rows["W0"] > 0))
    return graph, rows, options | {"clusters": "village", "weights": "w"}, pair


def drawn(rng, is_false, n=2000):
    """The outcome and two covariates are continuous, and the missing arrow is from a covariate."""
    age, income = (rows := rng.normal(size=(2, n)))[0], np.exp(0.5 * rows[0] + rows[1])
    x = coin(rng, np.sin(2 * age) + 0.5 * np.log(income))
    y = x + age**2 / 2 + is_false * 0.5 * np.log(income) + rng.standard_t(4, n)
    rows = pd.DataFrame({"age": age, "income": income, "X": x, "Y": y})
    return "age -> income; {age income} -> X -> Y; age -> Y", rows, {}, {"income", "Y"}


def sparse(rng, is_false, n=1000):
    """Fourteen binary covariates are drawn, which leaves nearly every row alone in its stratum."""
    names = [f"W{k}" for k in range(14)]
    rows, shared = pd.DataFrame(rng.integers(2, size=(n, 14)), columns=names), rng.normal(0, 0.5, 14)
    first, second = ((rows - 0.5) @ (shared + rng.normal(0, 0.25, 14)) for _ in range(2))
    rows["A"] = coin(rng, first)
    rows["B"] = coin(rng, second + 1.5 * is_false * (rows["A"] - 0.5))
    return f"{{{' '.join(names)}}} -> {{A B}}", rows, {}, {"A", "B"}


def binding_instrument(rng, is_false, n=2000):
    """Every unit is of a type that meets one inequality exactly. In the false graph's data, Z sets Y where W0 > 0.5."""
    rows, effect = covariates(rng, n)
    types = np.array([t for t in np.ndindex(2, 2, 2, 2) if t[2] == t[0] == 0 or (t[1], t[2]) == (0, 1)])
    slopes = np.outer(effect(), rng.normal(size=len(types)))
    unit, z = types[(slopes + rng.gumbel(size=slopes.shape)).argmax(axis=1)], coin(rng, 0.7 * effect())
    x = unit[np.arange(n), z]
    y = unit[np.arange(n), 2 + x]
    is_direct = is_false & (rows["W0"] > 0.5)
    rows = rows.assign(Z=z, X=np.where(is_direct, 1, x), Y=np.where(is_direct, z, y))
    return INSTRUMENT, rows, {"covariates": NAMES}, None


def idle_instrument(known):
    def family(rng, is_false, n=2000):
        """It does nothing, and so meets four inequalities exactly. In the false graph's data it makes defiers."""
        rows, effect = covariates(rng, n)
        rows["chance"] = np.where(effect() > 0, 0.7, 0.3)
        z, hidden = 1 * (rng.random(n) < rows["chance"]), rng.normal(size=n)
        x = coin(rng, effect() + hidden - 1.5 * is_false * z)
        options = {"covariates": NAMES, "assume": NO_DEFIERS}
        if known:
            options |= {"chances": {"Z": "chance"}, "learner": (DummyClassifier(), DummyRegressor())}
        return INSTRUMENT, rows.assign(Z=z, X=x, Y=coin(rng, effect() + hidden + x)), options, None

    return family


FAMILIES = {
    "ten nonlinear covariates": chain,
    "the same, in 40 clusters with weights": chain_in_a_survey,
    "continuous covariates, drawn": drawn,
    "14 binary covariates, drawn": sparse,
    "instrument on its bound": binding_instrument,
    "monotonicity on four bounds": idle_instrument(False),
    "the same, by known chances and a useless learner": idle_instrument(True),
}


def checked(name, is_false, seed, **more):
    graph, rows, options, pair = FAMILIES[name](np.random.default_rng([seed, *name.encode()]), is_false)
    with warnings.catch_warnings(action="ignore", category=ap.InputWarning):
        check = ap.check(graph, rows, random_seed=seed, progressbar=False, **more | options)
    first = check.constraints().iloc[0] if check.refuted else None
    is_named = check.refuted and (
        set(first["variables"][:2]) == pair if pair else first["kind"] == "inequality"
    )
    return {"% refuted": 100.0 * check.refuted, "% named first": 100.0 * is_named}


def measure(name, is_false, seed):
    start = time.process_time()
    yield {"family": name, **checked(name, is_false, seed), "CPU s": time.process_time() - start}


def main():
    flags = long_run_parser(__doc__)
    flags.add_argument("--first-seed", type=int, default=1000)
    flags.add_argument(
        "--cases", type=int, default=200, help="true graphs in each family, and a fifth as many false"
    )
    given = flags.parse_args()
    for title, is_false, cases in (
        ("true graphs", False, given.cases),
        ("false graphs", True, given.cases // 5),
    ):
        seeds = range(given.first_seed, given.first_seed + (1 if given.quick else cases))
        names = list(FAMILIES)[-1:] if given.quick else FAMILIES
        rows = run_cases(measure, [(name, is_false, seed) for seed in seeds for name in names], given.record)
        rates = rows.groupby("family", sort=False).mean()
        show(title, rates if is_false else rates.drop(columns="% named first"), 2)


if __name__ == "__main__":
    main()
