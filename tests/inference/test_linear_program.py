import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from admg2pymc.inference import mixtures
from admg2pymc.inference.linear_program import Mixed, minimise, misses
from admg2pymc.inference.response_types import Pool, Types


def random_types(rng, events=12):
    entries = np.array([rng.permutation(5)[:2] for _ in range(events)])
    return Types(
        np.zeros(5, int), np.full(5, 2), np.array([[0, 1]]), entries, rng.integers(3, size=entries.shape)
    )


@settings(max_examples=25)
@given(seed=st.integers(0, 10_000))
def test_columns_are_generated_up_to_the_optimum_over_all_types_with_its_duals(seed):
    rng = np.random.default_rng(seed)
    types, cost = random_types(rng), rng.normal(size=12)
    holds = types.listed[1]
    matrix, offset = np.vstack([rng.normal(size=(4, 12)), np.zeros(12)]), np.eye(5)[4]
    columns = matrix @ holds + offset[:, None]
    inside = columns @ rng.dirichlet(np.ones(holds.shape[1]))
    low, high = inside - [0, 0.1, np.inf, 0.05, 0], inside + np.array([0, np.inf, 0.1, 0.05, 0])
    limits = np.append(high, -low)
    finite = np.isfinite(limits)
    direct = linprog(cost @ holds, np.vstack([columns, -columns])[finite], limits[finite])
    mixed = Mixed(Pool(types, types.lowest[None]), np.arange(5), matrix, offset, cost)
    optimum = minimise([mixed], misses(np.arange(4), 5, 1e4), low, high, "testing")
    assert optimum.value == pytest.approx(direct.fun, abs=1e-7)
    assert optimum.dual_value == pytest.approx(direct.fun, abs=1e-7)
    assert (cost @ holds - optimum.duals @ columns).min() > -1e-7


def test_the_best_mixture_is_found_even_if_scipys_least_squares_fails(monkeypatch):
    def failing(*_, **__):
        raise RuntimeError("Maximum number of iterations reached.")

    rng = np.random.default_rng(1)
    types = random_types(rng)
    types = types.only(types.listed[1].any(axis=1))
    counts = rng.integers(1, 50, len(types.values)).astype(float)
    usual = mixtures.best_mixture(types, counts)
    monkeypatch.setattr(mixtures, "nnls", failing)
    assert mixtures.best_mixture(types, counts).loglik == pytest.approx(usual.loglik, abs=1e-3)
