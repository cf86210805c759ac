import threading
from functools import partial

import numba
import pytest

import admg2pymc as ap
from admg2pymc.runtime import tasks
from examples.published import INSTRUMENT, VITAMIN_A


@pytest.mark.slow
def test_dask_gives_equal_tasks_keys_of_their_own():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, dashboard_address=None) as client:
        with distributed.get_task_stream() as stream:
            assert list(tasks.run_tasks([partial(abs, -1)] * 3, client.get_executor())) == [1, 1, 1]
        assert len({task["key"] for task in stream.data}) == 3


def test_threads_take_over_long_tasks_and_change_no_result(monkeypatch):
    def score(cores):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", cores)
        return ap.score(INSTRUMENT, VITAMIN_A, counts="count", random_seed=1).wbic

    def job():
        yield [threading.get_ident]
        return (yield [threading.get_ident])

    monkeypatch.setattr(tasks, "_WORTH_A_THREAD", 1e-12)
    assert score(1) == score(2)
    assert tasks.finish(job(), None) != [threading.get_ident()]
