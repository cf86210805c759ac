"""Graphs as text: dagitty, DOT, Tetrad and bnlearn, told apart by content."""

from __future__ import annotations

import os
import re

from admg2pymc.errors import GraphError, InputError, listed
from admg2pymc.graph.admg import ADMG
from admg2pymc.graph.formats import bnlearn, dagitty, dot, tetrad
from admg2pymc.graph.formats.drawing import check_names
from admg2pymc.graph.formats.limits import check_length, read_text
from admg2pymc.graph.formats.triangles import to_graph

__all__ = ["read_graph"]

FORMATS = {"dagitty": dagitty, "dot": dot, "tetrad": tetrad, "bnlearn": bnlearn}

_GAP = r"(?:\s|(?:\#|//)[^\n]*|/\*.*?\*/)*+"
_OPENING = re.compile(
    rf"""{_GAP}
    (?:(?P<dot>(?:strict\b{_GAP})?(?:di)?graph\b{_GAP}(?:"(?:[^"\\]|\\.)*+"|<[^>]*+>|[\w.-]*+){_GAP}\{{)
      |(?P<tetrad>graph\ nodes:)
      |(?P<bnlearn>\[)
      |(?P<knowledge>/knowledge|addtemporal\s*\n)
      |(?P<gml>graph\s*\[\s*(?:directed|node)\b))""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_TETRAD_BELOW_A_HEADER = re.compile(r"^[ \t]*graph nodes:", re.IGNORECASE | re.MULTILINE)
_NOT_READ = {
    "knowledge": "this is Tetrad knowledge and not a graph",
    "gml": "this is GML; read it with ADMG.from_networkx(networkx.read_gml(path))",
}
_EMPTY_OR_CONTROL = re.compile(r"\A\Z|[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def read_graph(path: str | os.PathLike[str]) -> ADMG:
    """Read a UTF-8 file of dagitty text, DOT, Tetrad text or a bnlearn model string, whatever its name.

    Raises:
        ValueError: on a syntax error, a cycle or an edge with no direction.
    """
    try:
        return parse(read_text(path))
    except InputError as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None


def parse(text: str) -> ADMG:
    if not isinstance(text, str):
        raise GraphError(f"graph text must be a str, not {type(text).__name__}; read_graph reads a file")
    check_length(text)
    text = text.removeprefix("\ufeff")
    opening = _OPENING.match(text)
    name = str(opening.lastgroup) if opening else "dagitty"
    if name != "dot" and _TETRAD_BELOW_A_HEADER.search(text):
        name = "tetrad"
    if name in _NOT_READ:
        raise GraphError(_NOT_READ[name])
    if not text.strip():
        raise GraphError("the graph text is empty")
    return to_graph(FORMATS[name].read(text))


def write(graph: ADMG, name: str) -> str:
    if not isinstance(name, str) or name not in FORMATS:
        raise GraphError(f"format must be one of {listed(FORMATS)}, not {name!r}")
    check_names(graph, "a graph file", _EMPTY_OR_CONTROL.search)
    return FORMATS[name].write(graph)
