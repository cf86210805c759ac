"""How much graph text is read before it is refused."""

from __future__ import annotations

import os

from admg2pymc.errors import GraphError, SizeError

MAX_CHARACTERS = 200_000
MAX_EDGES = 20_000
MAX_NESTING = 20


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise SizeError(f"the text is longer than the limit of {MAX_CHARACTERS:,} characters")


def check_edge_count(edges: int) -> None:
    if edges > MAX_EDGES:
        raise SizeError(f"there are more edges than the limit of {MAX_EDGES:,}")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise SizeError(f"braces are nested deeper than the limit of {MAX_NESTING}")


def read_text(path: str | os.PathLike[str]) -> str:
    """A file's text, read no further than it takes to see that it is too long."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise GraphError("the file is not UTF-8 text; save it with that encoding") from error
    check_length(text)
    return text
