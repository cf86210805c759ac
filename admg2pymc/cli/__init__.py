"""The `admg2pymc` command. Results go to stdout; progress, warnings and errors go to stderr."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextvars import copy_context
from importlib import import_module
from typing import Any

from admg2pymc.cli.options import build_parser, say
from admg2pymc.errors import AT_SHELL, InputError, visible

_REFUSED = 1
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        copy_context().run(_run, argv)
    except InputError as error:
        say("error", str(error))
        return _REFUSED
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python flushes stdout once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        say("error", visible(f"{error.filename}: {error.strerror}" if error.filename else str(error)))
        return _REFUSED
    except (KeyboardInterrupt, SystemError) as error:
        # Ctrl-C during compiled code can surface as a SystemError that it caused.
        if not _is_interrupt(error):
            raise
        say("error", "interrupted")
        return _INTERRUPTED
    return 0


def _run(argv: Sequence[str] | None) -> None:
    AT_SHELL.set(True)
    arguments = build_parser().parse_args(argv)
    # After parsing, so that --help loads no numerical library.
    command = import_module(f"{__name__}.commands.{arguments.command}")

    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)  # news for programmers
        output = command.run(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(output.as_json() if arguments.json else visible(output.text), flush=True)
    if "unsaved" in arguments:
        raise arguments.unsaved


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say("warning", str(message))


def _is_interrupt(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__))
