"""A progress bar on stderr that appears only once a run has proved long."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

QUIET_SECONDS = 2.0

# Takes a description and the fraction done, or None when that is unknown.
Report = Callable[[str, float | None], None]


@contextmanager
def progress_bar(enabled: bool) -> Iterator[Report]:
    """Yield a function that reports progress."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=None)
    visible = bar.console.is_terminal or bar.console.is_jupyter
    show_from = time.monotonic() + QUIET_SECONDS

    def report(description: str, done: float | None) -> None:
        if enabled and visible and time.monotonic() >= show_from:
            bar.update(task, description=description, completed=done or 0, total=None if done is None else 1)
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
