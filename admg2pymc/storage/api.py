"""The entry points."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

from admg2pymc.discovery.result import Discovery
from admg2pymc.errors import InputError
from admg2pymc.posterior.result import GraphPosterior
from admg2pymc.scoring.results import Evidence, Score
from admg2pymc.storage import files, scores, searches
from admg2pymc.storage.values import Record

Result = Score | Evidence | Discovery | GraphPosterior


class _Kind(NamedTuple):
    type: type
    encode: Callable[[Any], Record]
    decode: Callable[[Record], Result]


_KINDS = {
    "score": _Kind(Score, scores.encode_score, scores.decode_score),
    "evidence": _Kind(Evidence, scores.encode_evidence, scores.decode_evidence),
    "discovery": _Kind(Discovery, searches.encode_discovery, searches.decode_discovery),
    "graph_posterior": _Kind(GraphPosterior, searches.encode_posterior, searches.decode_posterior),
}


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Write what `score`, `evidence`, `discover` or `graph_posterior` returned to one JSON file.

    The file holds the data, as counts. It holds no code: of a prior's functions only the names are kept.
    An existing file is replaced whole, or not at all.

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
        "save takes a result of score, evidence, discover or graph_posterior, and then a path; "
        f"got {type(result).__name__}"
    )


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `save` wrote, in this release or an earlier one. No code in a file is ever run.

    Raises:
        ValueError: if the file is cut off, was changed, is no saved result, or has a newer format.
    """
    record = files.read(path)
    try:
        return _KINDS[record["kind"]].decode(record)
    except (LookupError, TypeError, ValueError, zlib.error) as error:
        raise files.damaged(path, f"its layout is not that of its format ({error!r})") from error
