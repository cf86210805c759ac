from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from admg2pymc import ADMG, InputWarning
from admg2pymc.learning.balancing import tilts
from admg2pymc.learning.covariates import encode, with_covariates
from admg2pymc.learning.crossfit import CrossFit, Target
from admg2pymc.learning.roles import check_covariates, given_covariates
from admg2pymc.learning.terms import screened, terms_of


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


def test_the_lasso_finds_a_covariate_that_acts_only_past_a_threshold_in_another():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 8))
    mean, terms = 2 * (values[:, 0] > 0.7) * values[:, 1], terms_of(values)
    picked = screened(terms, mean + rng.normal(size=2000), terms.shape[1]).of(terms)
    explained = LinearRegression().fit(picked, mean).score(picked, mean)
    assert explained > 0.93  # the two lines and their product explain 0.65


def test_tilted_weights_balance_a_confounder_that_the_chances_missed():
    rng = np.random.default_rng(0)
    confounder = rng.normal(size=4000)
    is_in = (confounder + rng.logistic(size=4000) > 0)[:, None] == [False, True]
    terms, inverse = np.column_stack([np.ones(4000), confounder]), is_in / 0.5 / 4000
    weights = inverse * tilts(terms, inverse, np.full((4000, 2), 1 / 4000), None)
    assert np.ptp(confounder @ inverse) > 0.7
    assert np.ptp(confounder @ weights) < 0.05


def test_terms_that_separate_the_arms_do_not_shrink_the_weights():
    rng = np.random.default_rng(0)
    cluster = np.arange(1000) % 20
    terms = np.column_stack([np.ones(1000), rng.normal(size=(20, 40))[cluster]])
    inverse = ((cluster < 10)[:, None] == [False, True]) / 0.5 / 1000
    weights = inverse * tilts(terms, inverse, np.full((1000, 2), 1 / 1000), cluster)
    np.testing.assert_allclose(weights.sum(axis=0), 1, atol=0.02)
