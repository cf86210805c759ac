"""Refusals and warnings."""

import math
import shlex
from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from numbers import Integral, Real

AT_SHELL = ContextVar("at_shell", default=False)  # set by the command line
_FLAGS = {"random_seed": "seed", "nodes": "variables"}
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) != "\n"}


def visible(text: str) -> str:
    r"""With control characters spelt out, so that a name cannot steer a terminal or break a picture.

    >>> print(visible("red\x1b[31m"))
    red\x1b[31m
    """
    return text.translate(_CONTROLS)


class _Message(Exception):
    def __str__(self) -> str:
        return visible(super().__str__())


class InputError(_Message, ValueError):
    """A refusal of the user's input. The message names the variable, edge or line at fault."""


class GraphError(InputError):
    """A graph, or knowledge about one, is malformed or contradicts itself."""


class DataError(InputError):
    """A table or file cannot be used as it is."""


class PriorError(InputError):
    """A prior is malformed, or gives the data no probability."""


class SizeError(InputError):
    """A problem is past a stated size limit."""


class InputWarning(_Message, UserWarning):
    """The input was accepted, but may not mean what was intended."""


class ConvergenceWarning(_Message, UserWarning):
    """A Monte Carlo result failed its checks and should not be reported."""


def option(name: str, value: object = None) -> str:
    """An option for a message, as its reader would write it: `missing='drop'`, or `--missing drop` at a shell."""
    if not AT_SHELL.get():
        return name if value is None else f"{name}={value!r}" if name != "prior" else f"prior={value}()"
    shown = (
        {"Canonical": "canonical", "LatentClass": "latent-class"}.get(str(value))
        if name == "prior"
        else value
    )
    return f"--{_FLAGS.get(name, name).replace('_', '-')}" + (
        "" if value is None else f" {shlex.quote(str(shown))}"
    )


def whole(
    name: str, value: object, least: int, most: float = math.inf, error: type[InputError] = InputError
) -> int:
    """An option that must be a whole number in a range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"from {least} up" if most == math.inf else f"from {least} to {most:,}"
        raise error(f"{option(name)} must be a whole number {span}, not {value!r}")
    return int(value)


def positive(
    name: str, value: object, below: float = math.inf, error: type[InputError] = InputError
) -> float:
    """An option that must be above 0, and under a limit."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        kind = "positive number" if below == math.inf else f"number between 0 and {below:g}"
        raise error(f"{option(name)} must be a {kind}, not {value!r}")
    return float(value)


def listed(names: Iterable[object]) -> str:
    """Quote names for a message."""
    return ", ".join(repr(name) for name in names)


def with_near_matches(name: str, known: Iterable[str]) -> str:
    """Quote an unknown name, followed by the known names that it resembles."""
    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    near = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    return f"{name!r} (did you mean {listed(near)}?)" if near else repr(name)
