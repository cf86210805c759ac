import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.discovery.resampling import random_half
from admg2pymc.errors import ConvergenceWarning, InputError
from admg2pymc.runtime import clock


@cache
def found():
    rng = np.random.default_rng(1)
    hidden, p, q = rng.integers(2, size=(3, 3000))
    columns = {name: hidden ^ (rng.random(3000) < 0.15) for name in "ABCD"}
    columns |= {"P": p, "Q": q, "$R": (p | q) ^ (rng.random(3000) < 0.1)}
    return ap.discover(pd.DataFrame(columns), knowledge=ap.Knowledge(exogenous=["P", "Q"]), random_seed=1)


@cache
def frequencies():
    return found().stability(4)


def test_strong_features_always_return_and_open_directions_do_not():
    table = frequencies()
    always = {
        tuple(row) for row in table.loc[table["frequency"] == 1, ["source", "kind", "target"]].to_numpy()
    }
    assert always >= {("U(A, B, C, D)", "cause", ""), ("A", "--", "B"), ("P", "->", "$R"), ("$R", "--", "Q")}
    assert set(table.loc[table["kind"] == "->", "target"]) == {"$R"}
    assert table.attrs["resamples"] == 4


def test_halves_hold_each_row_once_at_most():
    table, rng = tabulate(pd.DataFrame({"A": [0] * 1000 + [1]})), np.random.default_rng(1)
    halves = [random_half(table, rng).counts for _ in range(200)]
    assert np.mean([half[0] for half in halves]) == pytest.approx(500, abs=4 * (250 / 200) ** 0.5)
    assert {tuple(half[1:]) for half in halves} == {(), (1,)}


def test_max_time_keeps_the_resamples_that_finished(monkeypatch):
    search, ticks = found(), itertools.count()  # a look at the clock takes a second
    monkeypatch.setattr(clock, "monotonic", lambda: next(ticks))
    with pytest.warns(ConvergenceWarning, match=r"max_time stopped the resampling.* of 1000 resamples"):
        table = search.stability(1000, max_time=1000, progressbar=False)
    assert 0 < table.attrs["resamples"] < 1000
    assert table["frequency"].max() == 1


def test_the_plot_has_a_bar_for_each_cause_and_pair():
    ax = ap.plots.stability(frequencies())
    ax.figure.canvas.draw()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert {"U(A, B, C, D)", "P \u2192 $R", "A \u2194 B"} <= set(labels)
    assert len(labels) == 1 + 6 + 2


@pytest.mark.parametrize("options", [{"resamples": 0}, {"max_time": -1}, {"executor": 2}])
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        found().stability(**options)
