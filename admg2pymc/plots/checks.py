"""The chart of a check."""

from __future__ import annotations

import textwrap

from matplotlib.axes import Axes

from admg2pymc.constraints.result import SHOWN_ROWS, Check, p_in_words
from admg2pymc.errors import InputError, whole
from admg2pymc.plots.style import BLUE, INK, ORANGE, PLAIN, axes_or_new, wrapped


def constraints(check: Check, *, top: int = SHOWN_ROWS, ax: Axes | None = None) -> Axes:
    """Draw the value of each of a `Check`'s `top` constraints against its bound, the most violated first."""
    if not isinstance(check, Check):
        raise InputError(f"the result of check is needed, not {type(check).__name__}")
    rows = check.constraints().head(whole("top", top, 1))
    labels = [wrapped(textwrap.shorten(text, 200, placeholder=" ..."), 52) for text in rows["statement"]]
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    ax = axes_or_new(ax, 9, 1.7 + (0.2 + 0.16 * lines) * max(len(rows), 1))
    ax.set_title(f"{check._verdict()}, {p_in_words(check.p_value)}", size="medium")
    ax.set_yticks(rows.index, labels, size="small", **PLAIN)
    if rows.empty:
        ax.text(0.5, 0.5, "no constraint to show", ha="center", transform=ax.transAxes)
        ax.set_xticks([])
        return ax
    violated = rows["p_value"] <= check.level
    for some, color, label in ((rows[violated], ORANGE, "violated"), (rows[~violated], BLUE, "not refuted")):
        if len(some):
            ax.hlines(some.index, some["bound"], some["value"], color=color)
            ax.scatter(some["value"], some.index, color=color, zorder=3, label=f"value, {label}")
    ax.scatter(rows["bound"], rows.index, 160, INK, marker="|", zorder=4, label="bound")
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="value and bound")
    p_values = ax.secondary_yaxis("right")
    p_values.set_yticks(rows.index, map(p_in_words, rows["p_value"]), size="small")
    p_values.tick_params(length=0)
    ax.legend(loc="best", fontsize="small")
    return ax
