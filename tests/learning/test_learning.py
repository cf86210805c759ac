from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from admg2pymc import ADMG, InputWarning
from admg2pymc.learning.covariates import encode, with_covariates
from admg2pymc.learning.crossfit import CrossFit, Target
from admg2pymc.learning.roles import check_covariates, given_covariates


def test_covariates_of_any_type_become_numbers():
    frame = pd.DataFrame(
        {
            "numeral": ["1.5", "2", " "],
            "day": pd.to_datetime(["2020-01-03", "2020-01-01", None]),
            "grade": pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True),
            "town": ["b", "c", "a"],
            "flag": [True, False, True],
        }
    )
    features = encode(frame)
    assert features.names == ("numeral", "day", "grade", "town=a", "town=b", "town=c", "flag")
    expected = [[1.5, 2, 0, 0, 1, 0, 1], [2, 0, 1, 0, 0, 1, 0], [np.nan, np.nan, 0, 1, 0, 0, 1]]
    np.testing.assert_array_equal(features.values, expected)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.arange(40)[::-1] + 1001, "looks like an ID"),
        ([f"p{k}" for k in range(40)], "looks like an ID"),
        ([*range(39), "n/a"], "'n/a' in row 39"),
        ([*range(39), np.inf], "infinite in row 39"),
        ([1, 2] * 19 + [None] * 2, "2 in 'C'"),
    ],
)
def test_unfit_covariates_are_refused_by_name(column, words):
    with pytest.raises(ValueError, match=words):
        with_covariates(pd.DataFrame({"C": column}), ["C"])


def test_gaps_in_covariates_follow_missing():
    frame = pd.DataFrame({"C": ["a", "b", None, "a"]})
    assert len(with_covariates(frame, ["C"], "model")) == 4
    with pytest.warns(InputWarning, match="dropped 1 row "):
        assert list(with_covariates(frame, ["C"], "drop").index) == [0, 1, 3]


def test_a_covariate_must_precede_the_graph():
    graph = ADMG.parse("B -> C -> {X Y}; X -> Y; X <-> A <-> Y")
    check_covariates(graph, ["B", "C", "undrawn"])
    assert given_covariates(graph, ["B", "C"]) == ADMG.parse("X -> Y; X <-> A <-> Y")
    for name, why in (("A", "shares a hidden cause with 'X', 'Y'"), ("C", "is caused by 'B'")):
        with pytest.raises(ValueError, match=why):
            check_covariates(graph, [name])


def test_the_blend_learns_a_curve_and_nothing_from_noise():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 3))
    chance = expit(features[:, 0] ** 2 - 1)
    targets = [Target((rng.random(1000) < chance) * 1, 2), *map(Target, rng.normal(size=(3, 1000)))]
    chances, *means = CrossFit(features, 0).predict(targets)
    assert np.abs(chances[:, 1] - chance).mean() < 0.05
    assert np.median(np.std(means, axis=1)) < 0.02


def test_no_row_is_predicted_from_its_own_cluster_on_any_executor():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(200), 3)
    features, values = rng.normal(size=(200, 1))[clusters], rng.normal(size=200)[clusters]
    nearest = KNeighborsClassifier(1), KNeighborsRegressor(1)
    with ThreadPoolExecutor(2) as executor:
        here, there = (
            CrossFit(features, 0, None, clusters, nearest, each).predict([Target(values)])[0]
            for each in (None, executor)
        )
    assert np.array_equal(here, there)
    assert abs(np.corrcoef(here, values)[0, 1]) < 0.3
