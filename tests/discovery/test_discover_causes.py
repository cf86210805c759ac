"""Hidden causes with parents, the starting graph, and tables that tempt a search into false edges."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.discovery.projection import projected
from admg2pymc.errors import ConvergenceWarning, InputError, InputWarning
from admg2pymc.graph.masks import MaskGraph, bits
from examples.studies import discovery_data

LATENT = {"prior": ap.LatentClass(), "random_seed": 1}


def copies(values, names, rng, noise=0.35):
    shape = len(values), len(names)
    table = np.where(rng.random(shape) < noise, rng.integers(3, size=shape), values[:, None])
    return pd.DataFrame(table, columns=list(names))


def mediated(parents, n=3000):
    """The parents drive a hidden cause of A to D."""
    rng = np.random.default_rng(1)
    inputs = pd.DataFrame({name: rng.integers(3, size=n) for name in parents})
    hidden = copies(inputs.max(axis="columns").to_numpy(), "U", rng)["U"].to_numpy()
    return inputs.join(copies(hidden, "ABCD", rng))


def test_a_cause_with_two_parents_is_shown_with_them_and_saved(tmp_path):
    found = ap.discover(mediated("PQ"), **LATENT)
    assert found.causes == (("U(A, B, C, D)", 3, ("P", "Q"), tuple("ABCD")),)
    assert found.graph == ap.ADMG.parse("{P Q} -> {A B C D}; U [latent]; U -> {A B C D}")
    assert repr(found).endswith("U1 [latent]; {P Q} -> U1 -> {A B C D}>")
    members = found.edges("member")
    arrows = [
        *(f"{parent} U(A, B, C, D)" for parent in "PQ"),
        *(f"U(A, B, C, D) {child}" for child in "ABCD"),
    ]
    assert sorted(members["source"] + " " + members["target"]) == arrows
    assert (members["remove"] > 50).all()
    ap.save(found, tmp_path / "found.json")
    loaded = ap.load(tmp_path / "found.json")
    assert loaded.causes == found.causes
    pd.testing.assert_frame_equal(loaded.edges("member"), members)


def test_a_lone_parent_is_listed_both_ways_until_knowledge_settles_it():
    as_parent = ap.ADMG.parse("P -> {A B C D}; U [latent]; U -> {A B C D}")
    found = ap.discover(mediated("P"), **LATENT)
    assert found.graph == ap.ADMG([], [tuple("ABCDP")])
    assert as_parent in found.alternatives
    assert ap.discover(mediated("P"), knowledge=ap.Knowledge(exogenous="P"), **LATENT).graph == as_parent


def test_a_cause_that_only_copies_a_variable_gives_way_to_it():
    rng = np.random.default_rng(1)
    hub = rng.integers(3, size=2000)
    found = ap.discover(
        copies(hub, "ABCD", rng).assign(H=hub), start="U [latent]; U -> {A B C D H}", **LATENT
    )
    assert not found.causes


def test_two_related_traits_are_two_causes():
    rng = np.random.default_rng(1)
    first = rng.integers(3, size=3000)
    second = copies(first, "U", rng, 0.6)["U"].to_numpy()
    found = ap.discover(copies(first, "ABCD", rng).join(copies(second, "WXYZ", rng)), **LATENT)
    items = {"".join(name for name in cause.children if len(name) == 1) for cause in found.causes}
    assert items == {"ABCD", "WXYZ"}


@given(st.lists(st.integers(0, 127), min_size=7, max_size=7), st.permutations(range(7)))
def test_the_projection_is_that_of_the_text_of_a_graph(draws, order):
    parents = [0] * 7
    for place, (node, draw) in enumerate(zip(order, draws, strict=True)):
        parents[node] = sum(1 << earlier for earlier in order[:place]) & draw
    names = "ABCDUVW"
    arrows = [f"{names[parent]} -> {names[child]}" for child in range(7) for parent in bits(parents[child])]
    text = ap.ADMG.parse("; ".join(["A; B; C; D; U [latent]; V [latent]; W [latent]", *arrows]))
    assert projected(MaskGraph(tuple(parents), ()), 4).named(tuple("ABCD")) == text


def test_forbidding_every_cause_gives_a_dag_and_an_outcome_has_no_child():
    found = ap.discover(mediated("P", 1000), knowledge=ap.Knowledge(forbidden="* <-> *; A -> *"), **LATENT)
    for graph in (found.graph, *found.alternatives):
        assert graph.directed and not graph.confounded
        assert "A" not in dict(graph.directed)


def test_a_search_begins_at_its_start_and_may_leave_it():
    data, start = mediated("PQ", 1000), ap.ADMG.parse("A -> P; B <-> C; D; Q")
    with pytest.warns(ConvergenceWarning):
        assert ap.discover(data, start="A -> P; B <-> C", max_time=1e-9, **LATENT).graph == start
    assert ap.discover(data, start=start, **LATENT).graph == ap.discover(data, **LATENT).graph


@pytest.mark.parametrize(
    ("start", "knowledge", "message"),
    [
        ("A -> b", {}, "start names a variable that is not in the data: 'b' .did you mean 'B'"),
        ("A -> P", {"exogenous": "P"}, "start has edges that the knowledge rules out: A -> P"),
        ("A <-> B", {"forbidden": "* <-> *"}, "rules out: A <-> B"),
        ("A -> B -> C", {"required": "C -> A"}, "cycle with the required edges: C -> A"),
    ],
)
def test_a_start_against_the_data_or_the_knowledge_is_refused(start, knowledge, message):
    with pytest.raises(InputError, match=message):
        ap.discover(mediated("P", 50), start=start, knowledge=ap.Knowledge(**knowledge))


@pytest.mark.filterwarnings("ignore:.*constant column")
@pytest.mark.parametrize(("columns", "levels", "n"), [(20, 7, 200), (30, 2, 50), (6, 100, 5000)])
@pytest.mark.parametrize("even", [True, False])
def test_noise_earns_under_one_edge_on_average(columns, levels, n, even):
    tables = (discovery_data.independent(columns, levels, n, even, seed) for seed in range(4))
    assert np.mean([len(ap.discover(table, **LATENT).edges()) for table in tables]) < 1


def test_a_recoded_column_is_no_hidden_cause():
    rng = np.random.default_rng(1)
    age = rng.integers(9, size=2000)
    data = copies(age // 3, "XY", rng).assign(age=age, band=age // 3, old=age > 5)
    assert not ap.discover(data, **LATENT).graph.confounded


def test_a_column_of_nearly_unique_labels_gets_a_warning_and_no_edge():
    data = mediated("P", 200).assign(key=pd.Categorical(np.arange(200) % 180))
    with pytest.warns(InputWarning, match="gets no edge: 'key'"):
        edges = ap.discover(data, **LATENT).edges()
    assert len(edges) and "key" not in {*edges["source"], *edges["target"]}


def test_weights_remove_the_edge_that_the_design_makes_whatever_their_scale():
    data = discovery_data.surveyed(1)
    assert len(ap.discover(data.drop(columns="w"), **LATENT).edges()) == 2
    found, scaled = (ap.discover(data.assign(w=data["w"] * by), weights="w", **LATENT) for by in (1, 1000))
    assert [set(edge) for edge in found.graph.directed] == [{"B", "C"}]
    assert (scaled.graph, scaled.objective) == (found.graph, pytest.approx(found.objective))


def test_an_experiment_settles_a_direction():
    rng = np.random.default_rng(1)
    x = rng.integers(3, size=2000)
    data = copies(x, "Y", rng).assign(X=x, set=["", "X"] * 1000)
    found = ap.discover(data, intervened="set", **LATENT)
    assert (str(found.graph), found.edges()["shared"].all()) == ("X -> Y", True)


def test_a_cause_is_found_where_no_row_is_complete():
    data = mediated("PQ").astype(float)
    data = data.mask(np.arange(len(data))[:, None] % 6 == np.arange(6))
    found = ap.discover(data, missing="model", random_seed=1)
    assert found.graph == ap.ADMG.parse("{P Q} -> {A B C D}; U [latent]; U -> {A B C D}")
    assert found.incomplete == found.n == len(data)
    with pytest.raises(InputError, match="under Canonical does not support missing"):
        ap.discover(data, missing="model", prior=ap.Canonical())


def test_gaps_that_depend_on_other_columns_make_no_edge():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.integers(2, size=(4000, 3)), columns=list("ABC"))
    data["C"] = data["C"].mask((data["A"] == data["B"]) & (rng.random(4000) < 0.7))
    with pytest.warns(InputWarning, match="dropped"):
        assert ap.discover(data, missing="drop", **LATENT).graph.directed
    assert ap.discover(data, missing="model", **LATENT).edges().empty
