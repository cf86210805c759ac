"""On the exact tables of random models, against sums over their units."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.effects import several_causes
from tests.effects.tables import AVERAGE, COMPLIERS, INSTRUMENT, binary, bounded
from tests.oracles.structural import dense_bounds, random_graph, random_model

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
ONE_RATIO = [
    AVERAGE,
    "P(Y(X=1) > Y(X=0))",
    "E(Y(X=1) | X = 1) - E(Y(X=0) | X = 1)",
    "P(Y(X=0) = 0 | X = 1, Y = 1)",
    "P(Y(X=1) = 1) / P(Y(X=0) = 1)",
]
QUERIES = [
    *ONE_RATIO,
    "E(Y(X=1, M=M(X=0))) - E(Y(X=0))",
    "P(Y(X=1) != 0 | M(X=1) = 0)",
    "P(Y(X=1) >= 1 | X = 0) - 2 * P(Y(X=0) = 1 | M = 1)",
]


@settings(max_examples=30)
@given(SEEDS, st.sampled_from(QUERIES), st.sampled_from([1, 3]))
def test_the_true_value_and_the_inner_bounds_lie_inside_the_bounds(rng, query, noise):
    """With one state of noise, many cells are impossible."""
    model = random_model(random_graph(rng, list("XMY"), 0.7, 0.4), rng, noise=noise)
    assume(np.isfinite(value := model.value(query)))
    effect = bounded(model.graph, model.table(), query)
    low, high = effect.bounds
    assert low - 1e-6 <= value <= high + 1e-6
    assert effect.inner is None or low <= effect.inner[0] <= effect.inner[1] <= high


@settings(max_examples=25)
@given(
    SEEDS,
    st.sampled_from([*ONE_RATIO[:2], ONE_RATIO[4], "E(Y(X=1) | X(Z=1) > X(Z=0))"]),
    st.sampled_from("ZXY"),
)
def test_one_ratio_has_the_bounds_of_the_dense_program(rng, query, ternary):
    model = random_model(INSTRUMENT, rng, {ternary: 3})
    effect = bounded(INSTRUMENT, model.table(), query)
    assert effect.bounds == pytest.approx(dense_bounds(model, query), abs=1e-6)
    assert effect.sharp


@pytest.mark.parametrize("query", [AVERAGE, COMPLIERS])
def test_generated_columns_give_the_bounds_of_the_dense_program(query):
    model = random_model(INSTRUMENT, np.random.default_rng(1), {"Z": 4, "X": 3, "Y": 3}, states=8, noise=4)
    effect = bounded(INSTRUMENT, model.table(), query)
    assert effect.bounds == pytest.approx(dense_bounds(model, query), abs=1e-6) and effect.sharp


def by_y0(graph):
    identify = pytest.importorskip("y0.algorithm.identify")
    from y0.dsl import Variable

    return identify.identify_outcomes(graph.to_y0(), Variable("X"), Variable("Y")) is not None


def assert_identified_as(model, expected):
    effect = bounded(model.graph, model.table(), "P(Y(X=1) = 1)")
    assert effect.identified == expected
    if expected:
        assert effect.bounds == pytest.approx([model.value(effect.query)] * 2, abs=1e-6) and effect.sharp


@pytest.mark.parametrize(
    ("graph", "identified"),
    [
        ("X -> M -> Y; X <-> Y", True),  # the front door
        ("A -> B -> X -> Y; B <-> Y", True),  # Verma's
        ("X -> A -> B -> Y; A <-> Y", True),
        ("W -> R -> X -> Y; W <-> X; W <-> Y", True),  # the napkin
        ("X -> M -> Y; X <-> M", False),
        ("X -> Y; X <-> C; C <-> Y; C -> X", False),
        ("X -> M -> Y; X <-> M; M <-> Y", False),
    ],
)
def test_named_graphs(graph, identified):
    assert_identified_as(random_model(graph, np.random.default_rng(0)), identified)


@pytest.mark.slow
@settings(max_examples=30)
@given(SEEDS, st.integers(3, 5))
def test_an_effect_is_identified_exactly_when_y0_says_so(rng, size):
    graph = random_graph(rng, rng.permutation(list("XYABC"[:size])).tolist(), 0.55, 0.25)
    assume(nx.has_path(nx.DiGraph([*graph.directed, "XX", "YY"]), "X", "Y"))
    assert_identified_as(random_model(graph, rng, states=2, noise=2), by_y0(graph))


@pytest.mark.parametrize("graph", ["X -> A -> B -> Y; X <-> A; B <-> Y", "X -> M -> Y; X <-> M; M <-> Y"])
@pytest.mark.parametrize("seed", range(3))
def test_two_causes_have_sharp_bounds(graph, seed):
    model = random_model(graph, np.random.default_rng(seed))
    effect = bounded(graph, model.table())
    assert effect.sharp and effect.bounds[0] <= model.value(AVERAGE) <= effect.bounds[1]


def test_independent_causes_give_narrower_bounds_than_one_cause():
    model = random_model("X -> Y; X <-> M; M <-> Y", np.random.default_rng(0))
    merged = ap.ADMG(model.graph.directed, [tuple("XMY")])
    query = "P(Y(X=1) = 1)"
    assert (
        np.ptp(bounded(model.graph, model.table(), query).bounds)
        < 1e-6
        < np.ptp(bounded(merged, model.table(), query).bounds)
    )


def test_an_experiment_on_another_variable_can_identify_an_effect():
    """Bareinboim and Pearl (2012): setting Z cuts every back door."""
    model = random_model("Z -> X -> Y; Z <-> X; Z <-> Y", np.random.default_rng(0))
    table = pd.concat(
        [model.table().assign(set=""), *(model.table(10**10, {"Z": z}).assign(set="Z") for z in (0, 1))]
    )
    assert not bounded(model.graph, model.table()).identified
    effect = bounded(model.graph, table, intervened="set")
    assert effect.identified and effect.bounds == pytest.approx([model.value(AVERAGE)] * 2, abs=1e-6)


def test_bounds_are_not_sharp_if_the_best_fit_did_not_settle(monkeypatch):
    fit = several_causes.best_fit
    graph, table = (
        "X -> Y; X <-> M; M <-> W",
        binary("XMWY", [9, 5, 3, 8, 6, 7, 4, 9, 2, 8, 9, 3, 7, 5, 6, 4]),
    )
    assert bounded(graph, table, "P(M = 1, W = 1, X = 1)").sharp
    monkeypatch.setattr(several_causes, "best_fit", lambda *own: fit(*own)._replace(converged=False))
    assert not bounded(graph, table, "P(M = 1, W = 1, X = 1)").sharp
