"""What the commands share in saving and laying out a result."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import pandas as pd

# Its names load on first use, so faulty input is refused before a sampler is imported.
import admg2pymc as ap
from admg2pymc.cli.output import table
from admg2pymc.errors import InputError


def saved(arguments: Namespace, run: Callable[[], Any]) -> Any:
    """Run, and save the result if asked. A failure to save is left in `arguments`, to follow the printed result."""
    if (path := arguments.save) is None:
        return run()
    from admg2pymc.storage.files import check_writable

    target = check_writable(path)  # before the run, which may be long
    read = [
        *getattr(arguments, "graph", []),
        *(getattr(arguments, n, None) for n in ("data", "knowledge", "start")),
    ]
    if any(name and os.path.realpath(name) == str(target) for name in read):
        raise InputError(f"cannot save to {path}: it is an input of this command")
    result = run()
    try:
        ap.save(result, path)
    except KeyboardInterrupt as error:
        arguments.unsaved = error
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or repr(error)
        arguments.unsaved = InputError(f"the result was printed, but not saved to {path}: {reason}")
    return result


def edge_table(edges: pd.DataFrame, decimals: int) -> str:
    if edges.empty:
        return "no edges"
    ends = ["source", "kind", "target"]
    shown = edges.drop(columns=ends)
    shown.insert(0, "edge", edges[ends].agg(" ".join, axis="columns"))
    return table(shown, decimals)


def assuming(result: Any) -> str:
    return "".join(f"\nassuming {text}" for text in result.assume)


def status(result: Any) -> str:
    return "converged" if result.converged else "NOT converged"


def attributes(result: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}
