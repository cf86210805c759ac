"""Charts of results: a comparison, a fit, and edge probabilities."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter
from matplotlib.transforms import ScaledTranslation
from scipy.special import lambertw

from admg2pymc.errors import InputError
from admg2pymc.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PLAIN,
    SKY,
    axes_or_new,
    check_columns,
    name_rows,
    wrapped,
)
from admg2pymc.runtime.diagnostics import TIE_NATS

_VERDICT_COLORS = {"best": BLUE, "tied": SKY, "worse": GREY, "unresolved": ORANGE}
_LINEAR_UP_TO = 10
_LARGE_RESIDUAL = 3
_CELLS_NAMED = 3
_LEAST_PROBABILITY = 0.05
_FEWEST_EDGES, _MOST_EDGES = 10, 60


def comparison(ranking: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each graph's distance from the best in a `compare` table, with bars of two Monte Carlo errors."""
    check_columns(ranking, ["delta", "mcse", "verdict"], "the table that compare returns")
    labels = [wrapped(textwrap.shorten(str(name), 120, placeholder=" ..."), 40) for name in ranking.index]
    lines = max(label.count("\n") + 1 for label in labels)
    ax = axes_or_new(ax, 7.5, 1 + (0.2 + 0.17 * lines) * len(labels))
    delta, error = ranking["delta"].to_numpy(float), 2 * ranking["mcse"].to_numpy(float)
    error = np.where(np.isfinite(error), error, 0)  # a run that was cut short has none
    ax.axvspan(0, TIE_NATS, color=SKY, alpha=0.15, linewidth=0)
    for row, verdict in enumerate(ranking["verdict"]):
        ax.errorbar(delta[row], row, xerr=error[row], fmt="o", capsize=3, color=_VERDICT_COLORS[verdict])
    name_rows(ax, labels)
    notes = [f"{v}, +{d:,.1f}" if d > 0 else v for v, d in zip(ranking["verdict"], delta, strict=True)]
    verdicts = ax.secondary_yaxis("right")
    verdicts.set_yticks(range(len(notes)), notes)
    verdicts.tick_params(length=0)
    if (widest := np.nanmax([0, *delta])) > 5 * _LINEAR_UP_TO:
        ax.set_xscale("symlog", linthresh=_LINEAR_UP_TO)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.set_xlim(min(-1, 1.2 * np.nanmin([0, *(delta - error)])), 1.5 * widest)
    ax.set_xlabel(f"nats behind the best (± 2 MCSE; under {TIE_NATS:g} shaded)")
    return ax


def fitted(score: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a `Score`'s observed against its fitted cell counts, and name the worst cells that misfit."""
    if not hasattr(score, "fitted"):
        raise InputError(f"a Score is needed, not {type(score).__name__}")
    cells = score.fitted()
    expected, observed = score.n * cells["fitted"].to_numpy(), cells["count"].to_numpy()
    misfit = cells["residual"].abs().to_numpy() > _LARGE_RESIDUAL
    ax = axes_or_new(ax, 5.5, 5.5)
    top = 2 * max(expected.max(), observed.max(), 5)
    counts = np.concatenate([[0], np.geomspace(0.01, top, 200)])
    band = f"deviance residual within ±{_LARGE_RESIDUAL}"
    ax.fill_betweenx(counts, *_plausible_means(counts), color=SKY, alpha=0.2, linewidth=0, label=band)
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    size = 28 if len(cells) <= 100 else 10
    for rows, color in ((~misfit, BLUE), (misfit, ORANGE)):
        ax.scatter(expected[rows], observed[rows], size, color, alpha=0.7, linewidths=0, rasterized=size < 28)
    # Where most cells are seen once, any graph gives each a tiny probability, and none stands out.
    if np.sum(observed == 1) > score.n / 2:
        ax.set_title("Most rows are unique, so single cells say little about the fit", size="medium")
    else:
        for rank, row in enumerate(np.flatnonzero(misfit)[:_CELLS_NAMED]):
            label = _cell_label(cells.index.names, cells.index[row])
            ax.scatter(
                expected[row], observed[row], 70, "none", marker="osD"[rank], edgecolors="black", label=label
            )
    _count_axes(ax, top)
    under_label = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    legend = ax.legend(loc="upper left", frameon=False, fontsize="small")
    legend.set_bbox_to_anchor((0, 0), under_label)
    for text in legend.texts:
        text.set(**PLAIN)
    return ax


def edge_probabilities(posterior: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the most probable edges of a graph posterior, or of its `edges()`, with bars of two errors.

    Edges of probability 0.05 or more are shown, but no fewer than 10 and no more than 60.
    """
    edges = posterior.edges() if callable(getattr(type(posterior), "edges", None)) else posterior
    check_columns(
        edges, ["source", "target", "kind", "probability", "mcse"], "a graph posterior or its edges()"
    )
    edges = edges.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
    count = int(np.clip((edges["probability"] >= _LEAST_PROBABILITY).sum(), _FEWEST_EDGES, _MOST_EDGES))
    shown, rest = edges.iloc[:count], edges.iloc[count:]
    ax = axes_or_new(ax, 6.5, 1.3 + 0.2 * len(shown))
    for kind, color, meaning in (("->", BLUE, "direct cause"), ("<->", ORANGE, "hidden common cause")):
        if len(rows := shown[shown["kind"] == kind]):
            ax.barh(rows.index, rows["probability"], 0.7, xerr=2 * rows["mcse"], color=color, label=meaning)
    arrows = {"->": "\u2192", "<->": "\u2194"}
    name_rows(ax, [f"{edge.source} {arrows[edge.kind]} {edge.target}" for edge in shown.itertuples()])
    omitted = f"\n{len(rest):,} more edges, none above {rest['probability'].max():.2g}" if len(rest) else ""
    ax.set(xlim=(0, 1), xlabel=f"posterior probability (± 2 MCSE){omitted}")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def _plausible_means(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two means m at which 2 (k log(k / m) - k + m) reaches the large residual's square."""
    half_deviance = _LARGE_RESIDUAL**2 / 2
    k = np.clip(counts, 0.01, 1e6)
    low, high = (-k * lambertw(-np.exp(-1 - half_deviance / k), branch).real for branch in (0, -1))
    # Past a million, W loses its precision, and the band widens as the square root.
    stretch = np.sqrt(np.maximum(counts / k, 1))
    low, high = (np.maximum(counts, k) + stretch * (mean - k) for mean in (low, high))
    return low, np.where(counts > 0, high, half_deviance)


def _count_axes(ax: Axes, top: float) -> None:
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.set(xlim=(-0.3, top), ylim=(-0.3, top), xlabel="fitted count", ylabel="observed count")
    if top < 1e6:
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _cell_label(variables: Sequence[object], levels: Sequence[object]) -> str:
    cell = ", ".join(f"{name}={level}" for name, level in zip(variables, levels, strict=True))
    return wrapped(textwrap.shorten(f"misfit: {cell}", 180, placeholder=" ..."), 64)
