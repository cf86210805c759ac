"""The entry points."""

from __future__ import annotations

import os
import zlib
from typing import Any

from admg2pymc.errors import InputError
from admg2pymc.storage import checks, discoveries, effects, files, fits, posteriors, scores, sensitivities

_KINDS = scores.KINDS | checks.KINDS | fits.KINDS | effects.KINDS | discoveries.KINDS | posteriors.KINDS
_KINDS |= sensitivities.KINDS


def save(result: object, path: str | os.PathLike[str]) -> None:
    """Write a result to one JSON file: a score, evidence, check, fit, effect, sensitivity, discovery or posterior.

    The file holds the data, as counts. It holds no code: of a prior's functions only the names are kept.
    An existing file is replaced whole, or not at all.

    Examples:
        >>> import tempfile
        >>> import admg2pymc as ap
        >>> checked = ap.check("X -> Y", ap.simulate("X -> Y", 200, random_seed=1))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ap.save(checked, f"{folder}/check.json")
        ...     ap.load(f"{folder}/check.json").graph
        ADMG.parse('X -> Y')

    Warns:
        InputWarning: if a level is of a type that can only be saved as text.

    Raises:
        ValueError: if `result` is anything else, or no file can be written at `path`.
    """
    for name, kind in _KINDS.items():
        if isinstance(result, kind.type):
            files.write(path, {"kind": name} | kind.encode(result))
            return
    raise InputError(
        "save takes a result of score, evidence, check, fit, effect, sensitivity, discover or graph_posterior, "
        f"and then a path; got {type(result).__name__}"
    )


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that `save` wrote, in this release or an earlier one. No code in a file is ever run.

    Raises:
        ValueError: if the file is cut off, was changed, is no saved result, or has a newer format.
    """
    record = files.read(path)
    try:
        return _KINDS[record["kind"]].decode(record)
    except (LookupError, TypeError, ValueError, zlib.error) as error:
        raise files.damaged(path, f"its layout is not that of its format ({error!r})") from error
