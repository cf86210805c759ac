"""The picture of an effect."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from admg2pymc.errors import InputError
from admg2pymc.plots.style import BLUE, GREY, ORANGE, PLAIN, SKY, axes_or_new, wrapped

_BINS = 60


def effect(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw an `Effect`'s bounds, its interval and its posterior on one scale. An arrow marks an infinite end."""
    if not hasattr(result, "by_graph"):
        raise InputError(f"the result of effect is needed, not {type(result).__name__}")
    ax = axes_or_new(ax, 7.5, 3)
    draws = np.empty(0) if result._draws is None else result._draws[np.isfinite(result._draws)]
    bars = [
        ("bounds\n(graph and table)", result.bounds, SKY if result.inner and not result.sharp else BLUE, 8),
        (f"{100 * result.level:g}% interval\n(with sampling error)", result.interval, ORANGE, 3),
    ]
    bars = [bar for bar in bars if bar[1] is not None]
    tails = np.quantile(draws, [0.005, 0.995]) if len(draws) else ()
    ends = [end for end in (*(end for bar in bars for end in bar[1]), *tails) if np.isfinite(end)] or [0.0]
    room = 0.08 * (max(ends) - min(ends)) or 0.05
    left, right = min(ends) - room, max(ends) + room
    for row, (_, span, color, width) in enumerate(bars):
        shown = np.clip(span, left + room / 3, right - room / 3)
        ax.plot(shown, [row, row], color=color, linewidth=width, solid_capstyle="butt")
        for end, place, arrow in zip(span, shown, "<>", strict=True):
            ax.plot(
                place, row, "|" if np.isfinite(end) else arrow, color=color, markersize=14, markeredgewidth=2
            )
    if result.inner and not result.sharp:
        reached = np.clip(result.inner, left, right)
        ax.plot(reached, [0, 0], color=BLUE, linewidth=8, solid_capstyle="butt", label="reached by a model")
        ax.legend(frameon=False, loc="lower right")
    labels = [bar[0] for bar in bars]
    if len(draws):
        heights, edges = np.histogram(draws, _BINS, (left, right))
        base = len(bars) + 0.35
        ax.stairs(base - 0.9 * heights / heights.max(), edges, baseline=base, fill=True, color=GREY)
        labels.append("posterior\n" + ("(with the prior)" if result.converged else "(NOT converged)"))
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlim=(left, right), ylim=(max(len(labels), 1) - 0.5, -0.5))
    ax.set_xlabel(wrapped(result.query, 70), **PLAIN)
    if result.refuted:
        ax.set_title("The data refute the graph that all of this assumes", size="medium", color=ORANGE)
    return ax
