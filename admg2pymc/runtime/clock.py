"""Reports progress, and stops a search when its time is up."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from time import monotonic
from typing import Any

from admg2pymc.runtime.progress import Report


class OutOfTime(Exception):
    """Unwinds a search that keeps its best graph elsewhere."""


class Clock:
    def __init__(self, max_time: float | None, report: Report) -> None:
        self._deadline = monotonic() + (math.inf if max_time is None else max_time)
        self._report = report

    def tick(self, activity: str, done: float | None = None) -> None:
        self._report(activity, done)
        self.check()

    def check(self) -> None:
        if monotonic() >= self._deadline:
            raise OutOfTime


class WatchedExecutor(Executor):
    """Looks at the clock before each task, so that a long run of the sampler can be stopped part-way."""

    def __init__(self, clock: Clock, executor: Executor | None) -> None:
        self._clock, self._executor = clock, executor

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._clock.check()
        if self._executor is not None:
            return self._executor.submit(fn, *args, **kwargs)
        done: Future[Any] = Future()
        done.set_result(fn(*args, **kwargs))
        return done
