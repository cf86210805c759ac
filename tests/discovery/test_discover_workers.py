import itertools
import multiprocessing
import os
import pickle
import signal
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from functools import cache

import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.errors import ConvergenceWarning
from admg2pymc.runtime import clock

TABLES = {
    "canonical": ap.simulate("A -> B", 500, random_seed=2),
    "latent": ap.simulate("U [latent]; U -> {A B C D}; D -> E", 2000, levels=3, random_seed=1),
}
SEARCHES = pytest.mark.parametrize("search", TABLES)


class Spy(Executor):
    """Calls `before(number, task)` ahead of each task, and then runs it here or on another executor."""

    def __init__(self, before=lambda number, task: None, executor=None):
        self.before, self.executor, self.tasks = before, executor, 0

    def submit(self, function, /, *arguments):
        self.tasks += 1
        self.before(self.tasks, (function, arguments))
        if self.executor:
            return self.executor.submit(function, *arguments)
        future = Future()
        future.set_result(function(*arguments))
        return future


@cache
def serial(search):
    return ap.discover(TABLES[search], random_seed=1)


@cache
def task_count(search):
    ap.discover(TABLES[search], random_seed=1, executor=(spy := Spy()))
    return spy.tasks


def assert_equals_serial(search, executor):
    found, expected = ap.discover(TABLES[search], random_seed=1, executor=executor), serial(search)
    for name in ("graph", "objective", "prior", "alternatives", "complete"):
        assert getattr(found, name) == getattr(expected, name)
    pd.testing.assert_frame_equal(found.edges(), expected.edges(), check_exact=True)


def assert_stability_equals_serial(executor):
    found = serial("latent")
    pd.testing.assert_frame_equal(found.stability(3, executor=executor), found.stability(3), check_exact=True)


@pytest.mark.slow
def test_a_process_pool_equals_a_serial_run_even_if_a_worker_is_killed():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for search in TABLES:
            assert_equals_serial(search, pool)
        assert_stability_equals_serial(pool)
        worker = pool.submit(os.getpid).result()
        killer = Spy(lambda number, _: number == 3 and os.kill(worker, signal.SIGTERM), pool)
        with pytest.warns(RuntimeWarning, match="lost a worker"):
            assert_equals_serial("latent", killer)
        with pytest.warns(RuntimeWarning, match="lost a worker"):
            assert_equals_serial("canonical", pool)


@pytest.mark.slow
def test_a_dask_cluster_equals_a_serial_run_even_if_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        assert_equals_serial("canonical", client.get_executor())
        assert_stability_equals_serial(client.get_executor())
        worker = min(client.run(os.getpid).values())
        killer = Spy(lambda number, _: number == 3 and os.kill(worker, signal.SIGTERM), client.get_executor())
        assert_equals_serial("latent", killer)
        assert killer.tasks > 3
        assert worker not in client.run(os.getpid, on_error="ignore").values()


@SEARCHES
def test_workers_receive_counts_and_not_rows(search):
    rows, sizes = pd.concat([TABLES[search]] * 100), []

    def measure(number, task):
        sizes.append(len(pickle.dumps(task)))
        if number == 5:
            raise KeyboardInterrupt

    with pytest.warns(ConvergenceWarning):
        ap.discover(rows, random_seed=1, executor=Spy(measure))
    assert max(sizes) < len(rows)  # under a byte a row


@pytest.fixture
def interruptible():
    """A test run that was started in the background inherits a handler that ignores Ctrl-C."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("interruptible")
@SEARCHES
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_ctrl_c_returns_the_best_graph_so_far(search, share):
    last = max(1, int(share * task_count(search)))
    executor = Spy(lambda number, _: number == last and signal.raise_signal(signal.SIGINT))
    with pytest.warns(ConvergenceWarning, match="Ctrl-C stopped the search"):
        found = ap.discover(TABLES[search], random_seed=1, executor=executor)
    assert not found.complete
    assert "stopped early" in repr(found)
    assert not found.edges().empty
    if share == 1:
        assert found.graph == serial(search).graph


@SEARCHES
@pytest.mark.filterwarnings("ignore:the score of the graph found")  # a stop cuts its chains short too
def test_max_time_stops_the_search_and_more_time_helps(search, monkeypatch):
    def stopped_after(seconds):
        ticks = itertools.count()  # a look at the clock takes a second
        monkeypatch.setattr(clock, "monotonic", lambda: next(ticks))
        return ap.discover(TABLES[search], max_time=seconds, random_seed=1, progressbar=False), next(ticks)

    whole, seconds = stopped_after(10**9)
    with pytest.warns(ConvergenceWarning, match="max_time stopped the search"):
        (early, _), (late, spent) = stopped_after(1), stopped_after(seconds // 2)
    assert (whole.complete, early.complete, late.complete) == (True, False, False)
    assert spent < seconds
    assert late.objective < early.objective - 10


def test_a_long_search_shows_what_it_is_doing(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("admg2pymc.runtime.clock.QUIET_SECONDS", 0)
    ap.discover(TABLES["latent"], random_seed=1, progressbar=False)
    assert not capsys.readouterr().err
    ap.discover(TABLES["latent"], random_seed=1)
    assert "screening parents" in capsys.readouterr().err
