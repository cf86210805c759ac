"""What the pictures share."""

from __future__ import annotations

import textwrap
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from admg2pymc.errors import InputError, listed, visible

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, SKY, GREY, INK = "#0072B2", "#D55E00", "#56B4E9", "#8A8A8A", "#222222"

# For any text that holds a user's name, so that `$` and `_` are not typeset.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # choosing a backend can wait until a figure is needed

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def wrapped(name: object, width: int) -> str:
    return textwrap.fill(visible(str(name)), width, break_long_words=False, break_on_hyphens=False)


def check_columns(frame: object, columns: list[str], wanted: str) -> None:
    if not isinstance(frame, pd.DataFrame) or not set(columns) <= set(frame.columns) or frame.empty:
        raise InputError(f"{wanted} is needed, with at least one row and the columns {listed(columns)}")


def name_rows(ax: Axes, labels: list[str]) -> None:
    ax.set_yticks(range(len(labels)), list(map(visible, labels)), **PLAIN)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="#E4E4E4")
    ax.set_axisbelow(True)
