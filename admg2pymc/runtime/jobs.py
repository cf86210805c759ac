"""Lets many adaptive runs share one executor.

A job is a generator that yields a batch of short tasks, is sent their results, and finally returns its own.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from typing import Any, TypeVar

from admg2pymc.runtime.tasks import run_tasks

Result = TypeVar("Result")
Task = Callable[[], Any]
Job = Generator[list[Task], list[Any], Result]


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


def finish(
    job: Job[Result], executor: Executor | None, after_batch: Callable[[], None] = lambda: None
) -> Result:
    """Run a job to its end."""
    reply: Any = None
    while True:
        try:
            batch = job.send(reply)
        except StopIteration as stop:
            return stop.value
        reply = run_tasks(_call, [(task,) for task in batch], executor)
        after_batch()


def _call(task: Task) -> Any:
    return task()
