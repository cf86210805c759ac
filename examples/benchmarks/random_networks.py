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


def network_of_any_size(seed, n=5000):
    """20 to 40 variables, and two or three hidden ones of five children and up to two parents each."""
    rng = np.random.default_rng(seed)
    variables, hidden = rng.integers(20, 41), rng.integers(2, 4)
    return random_network(seed, variables, n, hidden, rng.integers(3, size=hidden))
