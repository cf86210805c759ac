"""Runs independent tasks here or on the user's executor, with the same results either way.

A running task cannot be interrupted on every executor, so callers keep tasks to about a second. Tasks carry
their own seeds, so lost ones can be run again.
"""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import copy_context
from itertools import chain, islice
from time import perf_counter
from typing import Any, TypeVar
from uuid import uuid4

from admg2pymc.errors import InputError
from admg2pymc.runtime.clock import tick

Result = TypeVar("Result")
Task = Callable[[], Result]
# An adaptive run: it yields a batch of tasks, is sent their results, and finally returns its own.
Job = Generator[list[Task[Any]], list[Any], Result]

_IN_FLIGHT = 128
_WORTH_A_THREAD = 0.005  # seconds a task


def check_executor(executor: Executor | None) -> None:
    if not isinstance(executor, Executor | None):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")


class _Threads(ThreadPoolExecutor):
    """Their tasks see the clock and the progress bar of the call in hand."""

    def submit(self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        return super().submit(copy_context().run, function, *arguments, **keywords)


def own_threads(executor: Executor | None, worthwhile: bool) -> AbstractContextManager[Executor | None]:
    """The user's executor, or else a thread for each of numba's cores if that is worthwhile."""
    from numba import config

    cores = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return _Threads(cores) if executor is None and worthwhile and cores > 1 else nullcontext(executor)


def run_tasks(
    tasks: Iterable[Task[Result]], executor: Executor | None, activity: str | None = None, total: int = 0
) -> Iterator[Result]:
    """The results in order, with a tick of the clock before each. Tasks are drawn only as they are needed."""
    check_executor(executor)
    results = (task() for task in tasks) if executor is None else _submitted(iter(tasks), executor)
    try:
        tick(activity)
        for done, result in enumerate(results, 1):
            yield result
            tick(activity, done / total if total else None)
    finally:
        results.close()


def _submitted(tasks: Iterator[Task[Result]], executor: Executor) -> Generator[Result]:
    owed: deque[Task[Result]] = deque()
    futures: deque[Future[Result]] = deque()
    try:
        while True:
            for task in islice(tasks, _IN_FLIGHT - len(futures)):
                tick()
                owed.append(task)
                futures.append(executor.submit(_call, task, uuid4().hex))
            if not futures:
                return
            yield futures[0].result()
            owed.popleft()
            futures.popleft()
    except BrokenExecutor:
        # A process pool is unusable once one of its workers has died.
        warnings.warn("the executor lost a worker; continuing in this process", RuntimeWarning, stacklevel=1)
        yield from (task() for task in chain(owed, tasks))
    finally:
        for future in futures:
            future.cancel()


def _call(task: Task[Result], unique: str) -> Result:
    """Dask gives equal calls one key, so a new call would inherit the cancellation of an old one."""
    return task()


def together(jobs: Iterable[Job[Result]]) -> Job[list[Result]]:
    """Run jobs side by side, merging their batches."""
    waiting = dict(enumerate(jobs))
    replies: dict[int, Any] = dict.fromkeys(waiting)
    results: dict[int, Result] = {}
    while waiting:
        batches = {}
        for index, job in list(waiting.items()):
            try:
                batches[index] = job.send(replies[index])
            except StopIteration as stop:
                results[index] = stop.value
                del waiting[index]
        answers = iter((yield [task for batch in batches.values() for task in batch]))
        replies = {index: [next(answers) for _ in batch] for index, batch in batches.items()}
    return [results[index] for index in sorted(results)]


def finish(job: Job[Result], executor: Executor | None, after_batch: Callable[[], None] = tick) -> Result:
    """Run a job of kernels to its end. With no executor, threads take over once its tasks have proved long."""
    from numba import config

    reply: Any = None
    with ExitStack() as stack:
        while True:
            try:
                batch = job.send(reply)
            except StopIteration as stop:
                return stop.value
            began = perf_counter()
            reply = list(run_tasks(batch, executor))
            cores = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
            if executor is None and cores > 1 and perf_counter() - began > _WORTH_A_THREAD * len(batch) > 0:
                executor = stack.enter_context(ThreadPoolExecutor(cores))
            after_batch()
