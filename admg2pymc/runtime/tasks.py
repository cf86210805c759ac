"""Runs independent tasks here or on the user's executor, with the same results either way."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, TypeVar

from admg2pymc.errors import InputError

Result = TypeVar("Result")


def run_tasks(
    function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], executor: Executor | None
) -> list[Result]:
    """Call `function(*task)` for each task, and return the results in order.

    A running task cannot be interrupted on every executor, so callers keep tasks to about a second; those
    not yet started are cancelled on Ctrl-C. Tasks carry their own seeds, so lost ones can be run again.
    """
    tasks = list(tasks)
    if executor is None:
        return [function(*task) for task in tasks]
    if not isinstance(executor, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
    futures: list[Future[Result]] = []
    results: list[Result] = []
    try:
        futures.extend(executor.submit(function, *task) for task in tasks)
        results.extend(future.result() for future in futures)
    except BrokenExecutor:
        # A process pool is unusable once one of its workers has died.
        warnings.warn("the executor lost a worker; continuing in this process", RuntimeWarning, stacklevel=1)
        results.extend(function(*task) for task in tasks[len(results) :])
    finally:
        for future in futures:
            future.cancel()
    return results
