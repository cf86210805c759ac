"""The picture of a sensitivity analysis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from admg2pymc.effects.sensitivity.claims import ARROW, ASSUMPTION, CAUSE
from admg2pymc.errors import InputError
from admg2pymc.plots.style import BLUE, GREY, INK, ORANGE, PLAIN, SKY, axes_or_new, name_rows, wrapped

_AMOUNTS = {
    ASSUMPTION: "share of units that break {}",
    ARROW: "share of units that have the arrow {}",
    CAUSE: "odds ratio of the hidden cause {}",
}


def sensitivity(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a `Sensitivity`: the curve of one claim, or else the ranges that hold without each claim."""
    if not hasattr(result, "robust_to"):
        raise InputError(f"the result of sensitivity is needed, not {type(result).__name__}")
    return _claims(result, ax) if result.relax is None else _curve(result, axes_or_new(ax, 7, 4))


def _curve(result: Any, ax: Axes) -> Axes:
    (kind,), curve = result.summary()["kind"], result.curve()
    none, curve = float(kind == CAUSE), curve[np.isfinite(curve["amount"])]
    if none < result.breakdown < math.inf:  # up to the first amount that is well past it
        curve = curve.iloc[: 1 + np.searchsorted(curve["amount"], none + 2 * (result.breakdown - none))]
    bands = [
        ("interval_low", "interval_high", SKY, f"{100 * result.level:g}% interval"),
        ("low", "high", BLUE, "bounds"),
    ]
    for low, high, color, label in bands:
        ax.fill_between(curve["amount"], curve[low], curve[high], color=color, alpha=0.45, lw=0, label=label)
        ax.plot(curve["amount"], curve[[low, high]], ".-", color=color, linewidth=1)
    ax.axhline(result.null, color=INK, linewidth=1)
    for name, amount, line in (("robust to", result.robust_to, ":"), ("breakdown", result.breakdown, "--")):
        if amount <= curve["amount"].max():
            ax.axvline(amount, color=ORANGE, linestyle=line, label=name)
    if result.least > none:
        ax.axvspan(
            none, result.least, color=GREY, alpha=0.2, linewidth=0, label="less than the table requires"
        )
    if kind != CAUSE:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel(wrapped(_AMOUNTS[kind].format(result.relax), 70), **PLAIN)
    ax.set_ylabel(wrapped(result.query, 40), **PLAIN)
    ax.margins(x=0)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _claims(result: Any, ax: Axes | None) -> Axes:
    summary = result.summary()
    spans = np.array([[*result.bounds, *result.interval], *summary.iloc[:, -4:].to_numpy()], float)
    finite = np.append(spans[np.isfinite(spans)], result.null)
    spans = np.clip(spans, finite.min() - 0.1 * np.ptp(finite), finite.max() + 0.1 * np.ptp(finite))
    ax, rows = axes_or_new(ax, 7.5, 1.5 + 0.4 * len(spans)), np.arange(len(spans))
    ax.hlines(rows, *spans.T[2:], color=SKY, linewidth=3, label=f"{100 * result.level:g}% interval")
    ax.hlines(rows, *spans.T[:2], color=BLUE, linewidth=8, label="bounds")
    ax.plot(spans[:, :2], rows, "|", color=BLUE, markersize=10)
    ax.axvline(result.null, color=INK, linewidth=1)
    verbs = ("without " if kind == ASSUMPTION else "with " for kind in summary["kind"])
    name_rows(
        ax,
        [
            "as drawn",
            *(wrapped(verb + claim, 36) for verb, claim in zip(verbs, summary["claim"], strict=True)),
        ],
    )
    ax.set_xlabel(wrapped(result.query, 70), **PLAIN)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
