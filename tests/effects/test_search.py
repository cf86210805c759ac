"""Effects of graphs that a search chose on the same rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.compiler.language import parse_query
from admg2pymc.data.frames import tabulate
from admg2pymc.effects.fullest import fullest_graph
from tests.effects.tables import AVERAGE, binary, bounded, whole
from tests.oracles.structural import random_model

# X adds 0.06 to the chance of Y, which is too little for an arrow, and W adds 0.4.
TRIAL = binary("WXY", [80, 20, 74, 26, 40, 60, 34, 66])
RANDOMIZED = ap.Knowledge(randomized="X")


def fullest(knowledge, names, query=AVERAGE):
    table = tabulate(pd.DataFrame(np.eye(len(names) + 1, len(names), dtype=int), columns=list(names)))
    return fullest_graph(knowledge, parse_query(query, table.levels), table)


def found(table=TRIAL, **options):
    return ap.discover(table, counts="count", prior=ap.LatentClass(), random_seed=1, **options)


@pytest.mark.parametrize(
    ("knowledge", "names", "graph"),
    [
        ({}, "NXY", "X -> Y; X <-> Y"),
        ({"randomized": "X"}, "NXY", "X -> Y"),
        ({"forbidden": "* <-> *"}, "XY", "X -> Y"),
        ({"forbidden": "* <-> *"}, "NXY", "X -> Y; X <-> Y"),
        ({"forbidden": "* <-> *", "tiers": [["A", "B"], "X", "Y"]}, "ABXY", "A -> B; {A B} -> {X Y}; X -> Y"),
        ({"forbidden": "* <-> *", "tiers": [["A", "X"], "Y"]}, "AXY", "X -> Y; X <-> Y"),
        ({"randomized": "Z", "forbidden": "Z -> Y"}, "XYZ", "Z -> X -> Y; X <-> Y"),
        ({"randomized": "Z", "forbidden": "Z -> Y"}, "NXYZ", "Z -> X -> Y; Z -> Y; X <-> Y"),
        ({"tiers": ["X", "M", "Y"], "forbidden": "X -> Y; M <-> {X Y}"}, "MXY", "X -> M -> Y; X <-> Y"),
        ({"tiers": [list("ABCDEFGH"), "X", "Y"], "randomized": "X"}, "ABCDEFGHXY", "X -> Y"),
        ({"tiers": ["Y", "X"]}, "XY", "Y -> X; X <-> Y"),
    ],
)
def test_the_fullest_graph(knowledge, names, graph):
    assert fullest(ap.Knowledge(**knowledge), names) == ap.ADMG.parse(graph)


@given(st.integers(0, 10**6))
@settings(max_examples=25)
def test_the_fullest_graph_holds_the_effect_of_any_graph_that_the_knowledge_allows(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(list("ABXY")).tolist()
    order = order if order.index("X") < order.index("Y") else order[::-1]
    pairs = [(a, b) for place, a in enumerate(order) for b in order[place + 1 :]]
    arrows, shared = [pair for pair in pairs if rng.random() < 0.6], pairs[rng.integers(6)]
    absent = [(a, "->", b) for pair in pairs for a, b in (pair, pair[::-1]) if (a, b) not in arrows]
    absent += [(a, "<->", b) for a, b in pairs if (a, b) != shared]
    graph = fullest(ap.Knowledge(forbidden=[edge for edge in absent if rng.random() < 0.8]), "ABXY")
    model = random_model(str(ap.ADMG(arrows, [shared], order)), rng)
    low, high = bounded(graph, model.table(10**8)).bounds
    assert low - 1e-3 <= model.value(AVERAGE) <= high + 1e-3


def test_a_weak_effect_that_the_search_dropped_is_covered(tmp_path):
    effect = whole(found(knowledge=RANDOMIZED), TRIAL)
    rows = effect.by_graph()
    assert "X" not in effect.graph.parents("Y") and rows["found"].tolist() == [True] * (len(rows) - 1) + [
        False
    ]
    assert effect.bounds == (rows.query("found")["low"].min(), rows.query("found")["high"].max())
    assert effect.interval == pytest.approx((0.06 - 0.097, 0.06 + 0.097), abs=0.005)
    assert "if the search missed nothing" in repr(effect)
    ap.save(effect, tmp_path / "effect.json")
    assert repr(ap.load(tmp_path / "effect.json")) == repr(effect)


def test_without_knowledge_the_interval_holds_zero_and_says_why():
    table = binary("WXY", [360, 40, 20, 80, 90, 10, 80, 320])
    effect = whole(found(table), table)
    assert effect.interval[0] < -0.15 and effect.interval[1] > 0.85
    assert "allows 0. To narrow the interval" in " ".join(repr(effect).split())


def test_a_posterior_over_graphs_allows_for_the_search_too():
    knowledge = ap.Knowledge(randomized="X", beliefs={"X -> Y": 1e-4})
    table = TRIAL.groupby(["X", "Y"], as_index=False)["count"].sum()
    effect = whole(ap.graph_posterior(table, counts="count", knowledge=knowledge, random_seed=1), table)
    assert effect.bounds == (0, 0) and effect.interval == whole("X -> Y", table).interval


def test_a_variable_that_explains_the_gaps_is_not_projected_away():
    """Y is mostly missing among the treated with W = 1, so the complete rows alone show harm."""
    table = TRIAL.assign(count=10 * TRIAL["count"])
    lost = table["count"] * table["W"] * table["X"] * 9 // 10
    table = pd.concat([table.assign(count=table["count"] - lost), table.assign(count=lost, Y=np.nan)])
    search = found(table, knowledge=RANDOMIZED, missing="model")
    effect = whole(search, table, missing="model", draws=200)
    assert effect.by_graph()["low"].iloc[-1] == pytest.approx(0.06, abs=1e-3)


def test_an_assumption_narrows_the_fullest_graph_too():
    table = binary("XY", [400, 100, 150, 350])
    search = found(table, knowledge=ap.Knowledge(required="X -> Y"))
    rows = whole(search, table, assume="Y(X=1) >= Y(X=0)").by_graph()
    assert rows[["low", "high"]].iloc[-1].tolist() == pytest.approx([0, 0.75])
