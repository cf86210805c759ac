"""The time limit and the progress bar of the call in hand.

A public function opens `watching`, and any code below it calls `tick` several times a second.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from admg2pymc.errors import positive, visible

QUIET_SECONDS = 2.0
_NEARLY_FULL = 0.999


class OutOfTime(Exception):
    """Unwinds work to the caller that holds the result so far."""


class _Bar(Progress):
    """On stderr, and only once a call has proved long."""

    def __init__(self) -> None:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        console = Console(stderr=True)
        super().__init__(
            *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self.add_task("", total=None)
        is_seen = console.is_terminal or console.is_jupyter
        self._show_from = monotonic() + QUIET_SECONDS if is_seen else math.inf

    def show(self, activity: str, done: float | None) -> None:
        if monotonic() >= self._show_from:
            # To rich, a total of None in an update means no change, and a task that was once full stops its clock.
            (task,) = self.tasks
            task.total = None if done is None else 1
            self.update(task.id, description=visible(activity), completed=min(done or 0, _NEARLY_FULL))
            self.start()


class _Watch(NamedTuple):
    deadline: float
    bar: _Bar | None


_WATCH: ContextVar[_Watch | None] = ContextVar("watch", default=None)
_ANNOUNCED: set[str] = set()


@contextmanager
def watching(max_time: float | None = None, progressbar: bool = True) -> Iterator[None]:
    """Inside another watch, the earlier deadline holds, and the outer watch decides on the bar."""
    seconds = math.inf if max_time in (None, math.inf) else positive("max_time", max_time)
    own_bar = _Bar() if progressbar and _WATCH.get() is None else None
    outer = _WATCH.get() or _Watch(math.inf, own_bar)
    token = _WATCH.set(_Watch(min(outer.deadline, monotonic() + seconds), outer.bar))
    try:
        yield
    finally:
        _WATCH.reset(token)
        if own_bar is not None and own_bar.live.is_started:
            own_bar.stop()


@contextmanager
def overtime() -> Iterator[None]:
    """Lifts the deadline, for the little work without which there would be no result at all."""
    watch = _WATCH.get()
    token = _WATCH.set(watch and watch._replace(deadline=math.inf))
    try:
        yield
    finally:
        _WATCH.reset(token)


def seconds_left() -> float:
    watch = _WATCH.get()
    return math.inf if watch is None else watch.deadline - monotonic()


def announce(reason: str) -> None:
    """Say once, on stderr, why a wait that cannot show progress has begun, unless the call is to be quiet."""
    if (watch := _WATCH.get()) and watch.bar is not None and reason not in _ANNOUNCED:
        _ANNOUNCED.add(reason)
        print(f"admg2pymc: {reason}", file=sys.stderr, flush=True)


def tick(activity: str | None = None, done: float | None = None) -> None:
    """Show what is being done and the share that is done, and raise `OutOfTime` past the deadline."""
    if activity and (watch := _WATCH.get()) and watch.bar is not None:
        watch.bar.show(activity, done)
    if seconds_left() <= 0:
        raise OutOfTime
