import numpy as np
import pytest
from numba import njit
from scipy import stats

from admg2pymc.runtime.variates import binomial

DRAWS = 200_000


@njit
def binomials(rng, trials, chance):
    draws = np.empty(DRAWS, np.int64)
    for index in range(DRAWS):
        draws[index] = binomial(rng, trials, chance)
    return draws


@pytest.mark.parametrize(
    ("trials", "chance"),
    [
        (1, 0.3),
        (20, 0.4),
        (10**6, 3e-6),
        (25, 0.5),
        (60, 0.79),
        (5000, 0.01),
        (9 * 10**6, 0.4),
        (10**11, 0.7),
    ],
)
def test_binomial_draws_have_their_distribution(trials, chance):
    draws, law = binomials(np.random.default_rng(1), trials, chance), stats.binom(trials, chance)
    quantiles = np.concatenate([[1e-4, 1e-3], np.linspace(0.01, 0.99, 50), [0.999, 0.9999]])
    edges = np.unique(np.minimum(law.ppf(quantiles), trials - 1))
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    assert stats.chisquare(counts, DRAWS * np.diff([0, *law.cdf(edges), 1])).pvalue > 1e-4


def test_sure_things_are_sure():
    assert set(binomials(np.random.default_rng(1), 7, 0.0)) == {0}
    assert set(binomials(np.random.default_rng(1), 7, 1.0)) == {7}
