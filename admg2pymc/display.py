"""How every result prints, in a terminal and in a notebook."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from admg2pymc.data.table import CountTable
from admg2pymc.errors import visible
from admg2pymc.graph.admg import ADMG

_WIDTH, _LEAST_LABEL = 100, 12
_LONGEST_GRAPH = 160  # characters


class Report(NamedTuple):
    """What a result has to say. Text is plain, and is escaped where it has to be."""

    heading: Sequence[str]  # lines
    figures: Sequence[tuple[str, str]] = ()  # each with its label
    notes: Sequence[str] = ()
    details: pd.DataFrame | None = None  # for a notebook alone, as is the picture
    picture: ADMG | None = None
    unshared: Collection[tuple[str, str]] = ()  # the picture's arrows that are marked as such


class Result:
    """What every result has."""

    converged: bool
    random_seed: int
    _data: CountTable

    @property
    def n(self) -> float:
        """The number of observations, or Kish's effective number where they are weighted."""
        return self._data.n

    @property
    def incomplete(self) -> float:
        """The observations that lack a value."""
        return self._data.incomplete

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return visible(self._text())

    def _text(self) -> str:
        heading, figures, notes, *_ = self._report()
        if not figures:
            return f"<{type(self).__name__}: " + "\n  ".join([*heading, *notes]) + ">"
        width = max(_LEAST_LABEL, *(len(label) for label, _ in figures))
        lines = [*heading, "", *(f"{label:{width}}  {value}" for label, value in figures)]
        return "\n".join([*lines, "", textwrap.fill(" ".join(notes), _WIDTH)]).rstrip()

    def _repr_html_(self) -> str:
        heading, figures, notes, details, picture, unshared = self._report()
        parts = [f"<p><b>{type(self).__name__}</b>: {'<br>'.join(map(html.escape, heading))}</p>"]
        if picture is not None and (svg := picture._repr_svg_(unshared)):
            parts.append(svg[svg.index("<svg") :])
        with pd.option_context("display.max_colwidth", None):
            if figures:
                parts.append(pd.DataFrame(figures).set_index(0).rename_axis(None).to_html(header=False))
            if details is not None and len(details):
                parts.append(details.to_html(index=False, float_format=_number, na_rep=""))
        parts += [f"<p>{html.escape(note)}</p>" for note in notes]
        return visible(f"<div>{''.join(parts)}</div>")


def brief(graph: ADMG) -> str:
    """A graph's text or, where that would swamp a message, its size."""
    if len(graph.nodes) <= _LONGEST_GRAPH // 2 and len(text := str(graph)) <= _LONGEST_GRAPH:
        return text
    sizes = (
        (len(graph.nodes), "variable"),
        (len(graph.directed), "arrow"),
        (len(graph.confounded), "hidden cause"),
    )
    return "a graph of {}, {} and {}".format(*(counted(*size) for size in sizes))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def with_assumptions(graph: ADMG, assume: Sequence[str]) -> str:
    return brief(graph) + (f", assuming {' and '.join(assume)}" if assume else "")


def _number(value: float) -> str:
    return f"{value:.2f}" if abs(value) >= 10 else f"{value:.3g}"
