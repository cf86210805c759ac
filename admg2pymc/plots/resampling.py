"""The chart of how often a discovery's edges return."""

from __future__ import annotations

import textwrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from admg2pymc.plots.style import BLUE, GREY, ORANGE, SKY, axes_or_new, check_columns, name_rows

_KINDS = {
    "cause": ("", ORANGE, "hidden cause"),
    "--": ("\u2014", GREY, "joined in any way"),
    "->": ("\u2192", BLUE, "in its commonest direction"),
    "<->": ("\u2194", SKY, "confounded"),
}
_LEAST_FREQUENCY = 0.1
_MOST_ROWS = 60


def stability(frequencies: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table that `Discovery.stability` returns: a bar for each cause and pair, shaded by how it was joined.

    Every hidden cause is shown, and the pairs of frequency 0.1 or more, up to 60 bars in all.
    """
    check_columns(frequencies, ["source", "target", "kind", "frequency"], "the table that stability returns")
    rows = frequencies[frequencies["kind"].isin(["cause", "--"])]
    often = (rows["kind"] == "cause") | (rows["frequency"] >= min(_LEAST_FREQUENCY, rows["frequency"].max()))
    shown = rows[often].head(_MOST_ROWS)
    ax = axes_or_new(ax, 7, 1.5 + 0.2 * len(shown))
    commonest = _commonest_edges(frequencies)
    labels, bars = [], {}
    for place, row in enumerate(shown.itertuples()):
        edge = commonest.get(frozenset((row.source, row.target)), row)
        for part in (row, edge):
            _, color, meaning = _KINDS[part.kind]
            bars[meaning] = ax.barh(place, part.frequency, 0.7, color=color)
        named = edge if edge.frequency > row.frequency / 2 else row
        labels.append(
            textwrap.shorten(f"{named.source} {_KINDS[named.kind][0]} {named.target}", 70, placeholder=" ...")
        )
    name_rows(ax, labels)
    omitted = rows.drop(shown.index)["frequency"]
    note = f"\n{len(omitted):,} more pairs, none above {omitted.max():.2g}" if len(omitted) else ""
    ax.set(xlim=(0, 1), xlabel=f"share of the resamples{note}")
    ax.legend(
        bars.values(), bars, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0
    )
    return ax


def _commonest_edges(frequencies: pd.DataFrame) -> dict[frozenset[str], Any]:
    edges = frequencies[frequencies["kind"].isin(["->", "<->"]) & (frequencies["frequency"] > 0)]
    rising = edges.sort_values("frequency", kind="stable")
    return {frozenset((edge.source, edge.target)): edge for edge in rising.itertuples()}
