"""Random Bayesian networks with hidden variables, which may have parents of their own."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Network(NamedTuple):
    edges: list[tuple[str, str]]
    hidden: list[str]
    data: pd.DataFrame  # of the observed variables


def random_network(seed, variables, n, hidden=2, hidden_parents=2, children=5, levels=3):
    """Each observed variable has up to two observed parents, and each table row is Dirichlet(1/2).

    `hidden_parents` is one number, or one for each hidden variable.
    """
    rng = np.random.default_rng([variables, seed])
    observed = [f"V{number:02}" for number in rng.permutation(variables)]
    parents = {
        name: rng.choice(observed[:place], min(place, rng.integers(3)), replace=False).tolist()
        for place, name in enumerate(observed)
    }
    order, causes = list(observed), [f"H{number}" for number in range(hidden)]
    for cause, inputs in zip(causes, np.broadcast_to(hidden_parents, hidden), strict=True):
        place = rng.integers(inputs, variables - children + 1)
        parents[cause] = rng.choice(observed[:place], inputs, replace=False).tolist()
        for child in rng.choice(observed[place:], children, replace=False):
            parents[child].append(cause)
        order.insert(order.index(observed[place]), cause)
    tables = {name: rng.dirichlet(np.full(levels, 0.5), (levels,) * len(parents[name])) for name in order}
    columns = {}
    for name in order:
        rows = tables[name][tuple(columns[parent] for parent in parents[name])]
        columns[name] = (rng.random((n, 1)) > rows.cumsum(-1)[..., :-1]).sum(-1).astype(np.int8)
    edges = [(parent, name) for name in order for parent in parents[name]]
    return Network(edges, causes, pd.DataFrame(columns)[sorted(observed)])


def additive_network(seed, n, levels, has_cause, gaps=0.0, most_variables=30, fewest_variables=6):
    """6 to 30 variables with up to three parents each, and perhaps a hidden one of four children.

    A variable is the sum of its parents' effects and normal noise, cut at random thresholds. The hidden one is not cut.
    """
    rng = np.random.default_rng([levels, seed])
    variables = rng.integers(fewest_variables, most_variables + 1)
    observed = [f"V{number:02}" for number in rng.permutation(variables)]
    members = rng.choice(observed, 4, replace=False) if has_cause else []
    values, columns, edges = {"H0": rng.normal(size=n)}, {}, []
    for place, name in enumerate(observed):
        parents = rng.choice(observed[:place], min(place, rng.integers(4)), replace=False).tolist()
        parents += ["H0"] * (name in members)
        edges += [(parent, name) for parent in parents]
        effects = rng.choice([-1, 1], len(parents)) * rng.uniform(0.25, 0.75, len(parents))
        total = rng.normal(size=n) + sum(
            effect * values[p] for effect, p in zip(effects, parents, strict=True)
        )
        shares = (np.arange(1, levels) + rng.uniform(-0.4, 0.4, levels - 1)) / levels
        columns[name] = np.searchsorted(np.quantile(total, shares), total)
        values[name] = (columns[name] - columns[name].mean()) / columns[name].std()
    data = pd.DataFrame(columns)[sorted(observed)]
    return Network(edges, ["H0"] * has_cause, data.mask(rng.random(data.shape) < gaps) if gaps else data)


def questionnaire(seed, n=2500, traits=None):
    """Three to six normal traits correlated at 0.3, each with five items of five levels and loadings of 0.5 to 0.8."""
    rng = np.random.default_rng(seed)
    traits = traits or rng.integers(3, 7)
    scores = np.sqrt(0.3) * rng.normal(size=(n, 1)) + np.sqrt(0.7) * rng.normal(size=(n, traits))
    names, columns, edges = iter(rng.permutation(5 * traits)), {}, []
    for trait in range(traits):
        edges.append(("general", f"H{trait}"))
        for loading in rng.choice([-1, 1], 5) * rng.uniform(0.5, 0.8, 5):
            answer = loading * scores[:, trait] + np.sqrt(1 - loading**2) * rng.normal(size=n)
            thresholds = rng.normal(0, 0.4) + np.array([-1.2, -0.4, 0.4, 1.2]) + rng.uniform(-0.2, 0.2, 4)
            columns[name := f"V{next(names):02}"] = np.searchsorted(thresholds, answer)
            edges.append((f"H{trait}", name))
    return Network(edges, [f"H{trait}" for trait in range(traits)], pd.DataFrame(columns)[sorted(columns)])


def network_of_any_size(seed, n=5000):
    """20 to 40 variables, and two or three hidden ones of five children and up to two parents each."""
    rng = np.random.default_rng(seed)
    variables, hidden = rng.integers(20, 41), rng.integers(2, 4)
    return random_network(seed, variables, n, hidden, rng.integers(3, size=hidden))
