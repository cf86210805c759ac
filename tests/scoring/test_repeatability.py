import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import admg2pymc as ap

GRAPH = "Z -> X -> Y; X <-> Y; W <-> Y"
PRIORS = pytest.mark.parametrize(
    "prior", [ap.Canonical(), ap.LatentClass()], ids=["Canonical", "LatentClass"]
)
pytestmark = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")


@pytest.fixture(scope="module")
def data():
    return ap.simulate(GRAPH, 200, random_seed=1).astype(str)


def wbic(graph, data, **options):
    return ap.score(graph, data, **{"random_seed": 1, "draws": 50} | options).wbic


@PRIORS
def test_the_order_of_rows_columns_and_edges_does_not_matter(data, prior):
    shuffled = data.sample(frac=1, random_state=0).iloc[:, ::-1]
    expected = wbic(GRAPH, data, prior=prior)
    assert wbic("Y <-> W; Y <-> X; Y <- X <- Z", shuffled, prior=prior) == expected
    assert wbic(GRAPH, data, prior=prior, random_seed=2) != expected


@pytest.mark.slow
def test_the_hash_seed_does_not_matter(data):
    code = (
        f"import admg2pymc as ap; data = ap.simulate({GRAPH!r}, 200, random_seed=1).astype(str);"
        f"print(repr(ap.score({GRAPH!r}, data, random_seed=1, draws=50).wbic))"
    )
    expected = wbic(GRAPH, data)
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        assert float(subprocess.check_output([sys.executable, "-c", code], env=environment)) == expected


@pytest.mark.parametrize(
    "pool",
    [lambda: ThreadPoolExecutor(3), lambda: ProcessPoolExecutor(2, get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_the_workers_do_not_matter(data, pool):
    serial = wbic(GRAPH, data, draws=None)
    with pool() as executor:
        assert wbic(GRAPH, data, draws=None, executor=executor) == serial


def test_a_run_without_a_seed_reports_one_that_repeats_it(data):
    first = ap.score(GRAPH, data, draws=50)
    assert wbic(GRAPH, data, random_seed=first.random_seed) == first.wbic


def test_a_graph_scores_the_same_alone_and_among_rivals(data):
    ranking = ap.compare({"own": GRAPH, "other": "Z -> X -> Y; W"}, data, random_seed=1)
    assert ranking.score["own"] == wbic(GRAPH, data, draws=None)


@pytest.mark.parametrize("sampler", ["compiled", "pymc"])
def test_global_random_state_is_untouched(data, sampler):
    def state():
        return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002

    before = state()
    scores = [wbic("X", data, sampler=sampler, tune=10, chains=2) for _ in range(2)]
    ap.simulate(GRAPH, 10)
    assert state() == before
    assert scores[0] == scores[1]
