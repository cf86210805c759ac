"""The pictures of effects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from admg2pymc.errors import InputError
from admg2pymc.plots.style import BLUE, GREY, ORANGE, PLAIN, SKY, axes_or_new, name_rows, wrapped

_BINS = 60


def effect(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw an `Effect`'s bounds, its interval and its posterior on one scale. An arrow marks an infinite end.

    Given a dict of effects, draw a forest plot, with a row for each under its key.
    """
    if isinstance(result, Mapping) and result:
        return _forest(result, ax)
    _check_effect(result)
    ax = axes_or_new(ax, 7.5, 3)
    draws = np.empty(0) if result._draws is None else result._draws[np.isfinite(result._draws)]
    bars = [
        ("bounds\n(graph and table)", result.bounds, SKY if result.inner and not result.sharp else BLUE, 8),
        (f"{100 * result.level:g}% interval\n(with sampling error)", result.interval, ORANGE, 3),
    ]
    bars = [bar for bar in bars if bar[1] is not None]
    tails = np.quantile(draws, [0.005, 0.995]) if len(draws) else ()
    left, right = _limits([*(end for bar in bars for end in bar[1]), *tails])
    for row, (_, span, color, width) in enumerate(bars):
        _bar(ax, row, span, (left, right), color, width, 14)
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


def overlap(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how the chances in an `Effect`'s `overlap()` are spread. Units near 0 have few others to stand for them."""
    _check_effect(result)
    chances = result.overlap()
    thin = chances.pop("thin").sum()
    if chances.empty:
        raise InputError("this effect sets no variable, so it divides by no chance")
    ax = axes_or_new(ax, 7.5, 3.5)
    for name, column in chances.items():
        heights, edges = np.histogram(column.clip(0, 1), _BINS, (0, 1))
        ax.stairs(heights, edges, linewidth=2, label=wrapped(name, 40))
    for text in ax.legend(frameon=False).get_texts():
        text.set(**PLAIN)
    ax.set(xlim=(0, 1), xlabel="fitted chance", ylabel="units")
    if thin:
        ax.set_title(f"{thin:,} of the units have almost no chance of an arm", size="medium", color=ORANGE)
    return ax


def _forest(results: Mapping[Any, Any], ax: Axes | None) -> Axes:
    for result in results.values():
        _check_effect(result)
    ax = axes_or_new(ax, 7.5, 1.2 + 0.45 * len(results))
    spans = [span for result in results.values() for span in (result.bounds, result.interval) if span]
    limits = _limits([end for span in spans for end in span])
    for row, result in enumerate(results.values()):
        if result.interval is not None:
            _bar(ax, row, result.interval, limits, ORANGE, 2, 8)
        if result.estimate is not None:
            ax.plot(result.estimate, row, "o", color=BLUE, markersize=8)
        elif result.bounds is not None:
            _bar(ax, row, result.bounds, limits, BLUE, 7, 7)
    name_rows(
        ax, [wrapped(name, 30) + " (refuted)" * bool(result.refuted) for name, result in results.items()]
    )
    queries, levels = ({getattr(result, name) for result in results.values()} for name in ("query", "level"))
    share = f"{100 * levels.pop():g}% " if len(levels) == 1 else ""
    what = f"{wrapped(queries.pop(), 70)}\n" if len(queries) == 1 else ""
    ax.set_xlabel(f"{what}estimate or bounds, and {share}interval", **PLAIN)
    ax.set_xlim(limits)
    return ax


def _limits(ends: list[float]) -> tuple[float, float]:
    ends = [end for end in ends if np.isfinite(end)] or [0.0]
    room = 0.08 * (max(ends) - min(ends)) or 0.05
    return min(ends) - room, max(ends) + room


def _bar(
    ax: Axes,
    row: int,
    span: tuple[float, float],
    limits: tuple[float, float],
    color: str,
    width: float,
    cap: float,
) -> None:
    inset = 0.02 * (limits[1] - limits[0])
    shown = np.clip(span, limits[0] + inset, limits[1] - inset)
    ax.plot(shown, [row, row], color=color, linewidth=width, solid_capstyle="butt")
    for end, place, arrow in zip(span, shown, "<>", strict=True):
        ax.plot(
            place, row, "|" if np.isfinite(end) else arrow, color=color, markersize=cap, markeredgewidth=2
        )


def _check_effect(result: Any) -> None:
    if not hasattr(result, "by_graph"):
        raise InputError(f"the result of effect is needed, not {type(result).__name__}")
