"""Exact WBIC and evidence of small `Canonical` components, by sums that share no code with the samplers."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, logsumexp, roots_jacobi


class Exact(NamedTuple):
    wbic: float
    log_evidence: float
    log_support: float


def _dirichlet_mixture(
    log_prior: np.ndarray, shapes: np.ndarray, totals: np.ndarray, counts: np.ndarray, n: int
) -> Exact:
    """A mixture in which the observed probabilities are Dirichlet, with `shapes` out of `totals` in all."""

    def log_weights(beta: float) -> np.ndarray:
        cells = (gammaln(shapes + beta * counts) - gammaln(shapes)).sum(axis=1)
        return log_prior + cells - gammaln(totals + beta * counts.sum(axis=1)) + gammaln(totals)

    beta = 1 / math.log(n)
    logs = digamma(shapes + beta * counts) - digamma(totals + beta * counts.sum(axis=1))[:, None]
    weights = np.exp(log_weights(beta) - log_weights(beta).max())
    wbic = -weights @ (counts * logs).sum(axis=1) / weights.sum()
    return Exact(float(wbic), float(logsumexp(log_weights(1.0))), float(logsumexp(log_prior)))


def without_parents(counts: list[int], states: int, concentration: float) -> Exact:
    """One latent and no parents. Given that k_c states produce cell c, the cells are Dirichlet(concentration k)."""
    seen = np.array([count for count in counts if count], float)
    empty = len(counts) - len(seen)
    # Cut the states into a positive number for each observed cell, and a rest for the empty cells.
    cuts = np.array(list(itertools.combinations(range(1, states + 1), len(seen))))
    cuts = cuts if empty else cuts[cuts[:, -1] == states]
    k, rest = np.diff(cuts, prepend=0), states - cuts[:, -1]
    log_prior = gammaln(states + 1) - gammaln(k + 1).sum(axis=1) - gammaln(rest + 1)
    log_prior += rest * math.log(max(empty, 1)) - states * math.log(len(counts))
    totals = np.full(len(k), concentration * states)
    return _dirichlet_mixture(
        log_prior, concentration * k, totals, np.tile(seen, (len(k), 1)), int(seen.sum())
    )


class Member(NamedTuple):
    """Parents are positions in a cell, and latents are positions in the list of states."""

    position: int
    parents: tuple[int, ...]
    latents: tuple[int, ...]


Counts = dict[tuple[int, ...], int]  # over binary variables


def _coverage(
    members: list[Member], cells: list[tuple[int, ...]], states: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct (cell, joint state) patterns of all tables that cover every cell, and their log prior mass."""
    joint = list(itertools.product(*map(range, states)))
    patterns = np.ones((1, len(cells), len(joint)), bool)
    for position, parents, latents in members:
        keys = [[(*(cell[p] for p in parents), *(u[k] for k in latents)) for u in joint] for cell in cells]
        entries = sorted({key for row in keys for key in row})
        tables = np.array(list(itertools.product((0, 1), repeat=len(entries))))
        values = tables[:, [[entries.index(key) for key in row] for row in keys]]
        agrees = values == np.array([cell[position] for cell in cells])[:, None]
        patterns = (patterns[:, None] & agrees).reshape(-1, len(cells), len(joint))
    distinct, times = np.unique(patterns[patterns.any(axis=2).all(axis=1)], axis=0, return_counts=True)
    return distinct, np.log(times / len(patterns))


def one_state_per_cell(members: list[Member], counts: Counts, states: int, concentration: float) -> Exact:
    """One latent with as many states as joint values, and no empty cell: any n, since the weights are conjugate."""
    patterns, log_prior = _coverage(members, list(counts), [states])
    assert (patterns.sum(axis=2) == 1).all()
    by_state = np.einsum("pcu,c->pu", patterns, np.array(list(counts.values()), float))
    shapes, totals = np.full(by_state.shape, concentration), np.full(len(by_state), concentration * states)
    return _dirichlet_mixture(log_prior, shapes, totals, by_state, sum(counts.values()))


def _simplex_rule(states: int, concentration: float, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Jacobi points and weights for a Dirichlet, by breaking a stick."""
    points, weights = np.ones((1, 1)), np.ones(1)
    for rest in range(1, states):
        x, w = roots_jacobi(nodes, rest * concentration - 1, concentration - 1)
        first = np.repeat((x + 1) / 2, len(points))[:, None]
        points = np.hstack([first, (1 - first) * np.tile(points, (nodes, 1))])
        weights = np.outer(w / w.sum(), weights).ravel()
    return points, weights


def by_quadrature(
    members: list[Member], counts: Counts, states: list[int], concentration: float, nodes: int = 32
) -> Exact:
    """Any latents with three free weights or fewer in all, at n up to a few hundred."""
    patterns, log_prior = _coverage(members, list(counts), states)
    joint, weights = np.ones((1, 1)), np.ones(1)
    for size in states:
        points, own = _simplex_rule(size, concentration, nodes)
        joint, weights = np.kron(joint, points), np.kron(weights, own)
    loglik = np.array([np.log(joint @ pattern.T) @ list(counts.values()) for pattern in patterns])
    log_mass = log_prior[:, None] + np.log(weights)
    tempered = log_mass + loglik / math.log(sum(counts.values()))
    wbic = -np.sum(np.exp(tempered - logsumexp(tempered)) * loglik)
    return Exact(float(wbic), float(logsumexp(log_mass + loglik)), float(logsumexp(log_prior)))
