"""Draws the profiles of a fit's hidden causes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from admg2pymc.errors import InputError, listed
from admg2pymc.plots.style import GREY, PLAIN, axes_or_new, wrapped

_MARKERS = "os^Dv"


def causes(fit: Any, cause: str | None = None, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw the probability of each member's levels in each state of a hidden cause, with intervals.

    Of a member with two levels, only the later is drawn.

    Args:
        fit: A result of `fit` under `LatentClass`.
        cause: The name of one cause, such as "U(X, Y)". By default all are drawn, one below another.
        level: Of the intervals.
    """
    if not callable(getattr(fit, "membership", None)):
        raise InputError(f"a result of fit is needed, not {type(fit).__name__}")
    profiles = fit.causes(level)
    names = list(profiles["cause"].unique())
    if not names:
        raise InputError(f"{fit.graph} has no hidden cause to draw")
    if cause is not None and cause not in names:
        raise InputError(f"{cause!r} is not one of the hidden causes, which are {listed(names)}")
    by_member = profiles.groupby(["cause", "state", "variable"])["probability"]
    shown = (by_member.transform("size") > 2) | (by_member.cumcount() == 1)
    profiles = profiles[shown & profiles["cause"].isin(names if cause is None else [cause])]
    rows, states = int((profiles["state"] == 0).sum()), int(profiles["state"].max()) + 1
    ax = axes_or_new(ax, 7.5, min(1.6 + (0.16 + 0.025 * states) * (rows + 2 * len(names)), 60))

    top, ticks = 0, dict[int, str]()
    for name, profile in profiles.groupby("cause", sort=False):
        count = profile["state"].nunique()
        colours = colormaps["viridis"](np.linspace(0, 0.85, count))
        first = profile[profile["state"] == 0]
        places = top + 1 + np.arange(len(first))
        ticks |= dict(zip(places, map("{} = {}".format, first["variable"], first["level"]), strict=True))
        for state, points in profile.groupby("state"):
            heights = places + 0.6 * ((state + 0.5) / count - 0.5)
            label = f"state {state}: {points['share'].iloc[0]:.0%}"
            ax.hlines(heights, points["low"], points["high"], color=colours[state])
            ax.plot(
                points["probability"],
                heights,
                _MARKERS[state % len(_MARKERS)],
                color=colours[state],
                markersize=4,
                label=label if state else f"{wrapped(name, 24)}\n{label}",
            )
        for edge in places[1:][first["variable"].to_numpy()[1:] != first["variable"].to_numpy()[:-1]]:
            ax.axhline(edge - 0.5, color=GREY, linewidth=0.4)
        ax.text(0, top, wrapped(name, 200), va="center", weight="bold", clip_on=True, **PLAIN)
        top = places[-1] + 1
    ax.set_yticks(list(ticks), list(ticks.values()), **PLAIN)
    ax.set(xlim=(-0.02, 1.02), ylim=(top - 0.4, -0.7))
    ax.set_xlabel(f"probability in the state, with its {level:.0%} interval")
    for text in ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False).get_texts():
        text.set(**PLAIN)
    return ax
