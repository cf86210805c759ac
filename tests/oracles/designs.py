"""Exact WBIC and evidence under experiments, gaps and assumptions, by sums that share no code with the samplers."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import admg2pymc as ap
from tests.oracles.exact import _simplex_rule

_ = np.nan


class Case(NamedTuple):
    graph: str
    data: pd.DataFrame  # binary variables, "count" and "set"
    prior: object
    assume: tuple = ()
    allows: object = None  # (variable, its responses to its parents' values) -> bool

    @property
    def options(self):
        given = {"counts": "count", "intervened": "set", "missing": "model", "prior": self.prior}
        return given | ({"assume": self.assume} if self.assume else {})


def _table(names, rows):
    return pd.DataFrame(rows, columns=[*names, "count", "set"])


REGIMES = _table(
    "XY", [(0, 0, 14, ""), (1, 1, 9, ""), (0, 1, 7, "X"), (0, 0, 3, "X"), (1, 1, 6, "X"), (1, 0, 2, "Y")]
)
GAPS = _table(
    "XY", [(0, 0, 9, ""), (1, 1, 5, ""), (_, 1, 8, ""), (_, 0, 2, ""), (1, _, 6, ""), (0, _, 3, "X")]
)
TRIAL = _table("ZX", [(0, 0, 15, ""), (0, 1, 6, ""), (1, 0, 7, ""), (1, 1, 5, "")])
NO_DEFIERS = ("X(Z=1) >= X(Z=0)",), lambda name, responses: name != "X" or responses[0] <= responses[1]
CASES = {
    "a confounded pair under regimes": Case("X -> Y; X <-> Y", REGIMES, ap.Canonical(1, 3)),
    "a confounded pair with gaps": Case("X -> Y; X <-> Y", GAPS, ap.Canonical(1, 3)),
    "gaps that join two components": Case("X -> Y", GAPS, ap.Canonical(1, 2)),
    "no defiers": Case("Z -> X", TRIAL, ap.Canonical(1, {("X",): 3, ("Z",): 2}), *NO_DEFIERS),
    "no defiers, with gaps": Case(
        "Z -> X",
        pd.concat([TRIAL, _table("ZX", [(_, 1, 4, "")])]),
        ap.Canonical(1, {("X",): 3, ("Z",): 2}),
        *NO_DEFIERS,
    ),
    "latent classes under regimes": Case("X <-> Y", REGIMES, ap.LatentClass(2, 1, 1)),
    "latent classes with gaps": Case("X -> Y; X <-> Y", GAPS, ap.LatentClass(2, 1, 1)),
    "probability tables with gaps": Case("X -> Y", GAPS, ap.LatentClass(2, 1, 1)),
    "a closed form under regimes": Case("X -> Y", REGIMES, ap.LatentClass(2, 1, 1)),
}


def points(case):
    """Each point's probabilities of the rows, its log-likelihood and its log prior mass."""
    graph, counts = ap.ADMG.parse(case.graph), case.data["count"].to_numpy()
    probability, log_mass = (_canonical if isinstance(case.prior, ap.Canonical) else _latent_class)(
        case, graph
    )
    possible = (probability > 0).all(axis=1)
    return probability[possible], np.log(probability[possible]) @ counts, log_mass[possible]


def exact(case):
    """The WBIC and the log evidence."""
    _, loglik, log_mass = points(case)
    tempered = log_mass + loglik / math.log(case.data["count"].sum())
    return -np.exp(tempered - logsumexp(tempered)) @ loglik, logsumexp(log_mass + loglik)


def _row_probabilities(case, graph, factor):
    """`factor(name, parent row, value)` is (points, joint states); the result is (points, joint states, rows)."""
    columns = []
    for row in case.data.to_dict("records"):
        total = 0
        for values in itertools.product(
            *([0, 1] if np.isnan(row[v]) else [int(row[v])] for v in graph.nodes)
        ):
            cell = dict(zip(graph.nodes, values, strict=True))
            free = [name for name in graph.nodes if name != row["set"]]
            total = total + math.prod(
                factor(v, sum(cell[p] for p in graph.parents(v)), cell[v]) for v in free
            )
        columns.append(total)
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def _canonical(case, graph):
    """Every table, and quadrature over the weights. A variable has one parent at most."""
    states = case.prior.states
    sizes = [states[own] if isinstance(states, dict) else states for own in graph.components]
    joint = np.array(list(itertools.product(*map(range, sizes))))
    latent = {name: k for k, members in enumerate(graph.components) for name in members}
    choices = []
    for name in graph.nodes:
        functions = itertools.product((0, 1), repeat=2 ** len(graph.parents(name)))
        allowed = [own for own in functions if case.allows is None or case.allows(name, own)]
        choices.append(list(itertools.product(allowed, repeat=sizes[latent[name]])))
    tables = dict(
        zip(graph.nodes, map(np.array, zip(*itertools.product(*choices), strict=True)), strict=True)
    )
    covers = _row_probabilities(
        case, graph, lambda v, row, value: tables[v][:, joint[:, latent[v]], row] == value
    )
    points, weights = np.ones((1, 1)), np.ones(1)
    for size in sizes:
        own_points, own_weights = _simplex_rule(size, case.prior.concentration, 24 if len(sizes) == 1 else 16)
        points, weights = np.kron(points, own_points), np.kron(weights, own_weights)
    kept = covers[covers.any(axis=1).all(axis=1)]
    probability = np.einsum("pu,tur->tpr", points, kept).reshape(-1, len(case.data))
    return probability, np.tile(np.log(weights / len(covers)), len(kept))


def _latent_class(case, graph):
    """Quasi-Monte Carlo over uniform priors, which is good to a hundredth of a nat here."""
    from scipy.stats import qmc

    points = qmc.Sobol(9, seed=1).random_base2(19).reshape(-1, 9)
    share = np.column_stack([points[:, 8], 1 - points[:, 8]]) if graph.confounded else np.ones((1, 1))

    def factor(name, row, value):
        first = 4 * graph.nodes.index(name) + 2 * row
        chance = points[:, first : first + share.shape[1]]
        return chance if value else 1 - chance

    probability = (_row_probabilities(case, graph, factor) * share[..., None]).sum(axis=1)
    return probability, np.full(len(points), -math.log(len(points)))
