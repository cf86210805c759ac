import math
from itertools import combinations, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.errors import InputError
from examples.published import count_table

PRIORS = pytest.mark.parametrize("prior", [ap.Canonical(), ap.LatentClass()], ids=["canonical", "latent"])
DEPENDENT = count_table("AB", [400, 100, 100, 400])
INDEPENDENT = count_table("AB", [250] * 4)
SIX = ap.simulate("U [latent]; U -> {A B C D}; D -> E -> F", 1500, levels=3, random_seed=1)
THREE = ap.simulate("A -> B -> C; B <-> C", 200, random_seed=3)


@st.composite
def knowledge_about(draw, nodes):
    """Knowledge that holds of some graph, which need not be the data's."""

    def some(items, most=3):
        items = list(items)
        return draw(st.lists(st.sampled_from(items), max_size=most, unique=True)) if items else []

    order = draw(st.permutations(nodes))
    randomized = some(order, 1)
    forward = [(a, "->", b) for a, b in combinations(order, 2) if b not in randomized]
    pairs = [(a, "<->", b) for a, b in combinations(nodes, 2) if not {a, b} & set(randomized)]
    required = some(forward + pairs)
    every = [(a, "->", b) for a, b in permutations(nodes, 2)] + pairs
    forbidden = some((edge for edge in every if edge not in required), 5)
    believed = some((edge for edge in forward + pairs if edge not in required + forbidden), 2)
    cut = draw(st.integers(0, len(nodes) - 1))
    return ap.Knowledge(
        required=required,
        forbidden=forbidden,
        tiers=[order[:cut], order[cut:]] if cut else None,
        randomized=randomized,
        beliefs={edge: draw(st.sampled_from([0.01, 0.9])) for edge in believed},
    )


def assert_keeps(knowledge, found):
    tier = {name: place for place, names in enumerate(knowledge.tiers) for name in names}
    for graph in (found.graph, *found.alternatives):
        edges = {(a, "->", b) for a, b in graph.directed}
        edges |= {(a, "<->", b) for cause in graph.confounded for a, b in permutations(cause, 2)}
        assert edges >= set(knowledge.required)
        assert not edges & set(knowledge.forbidden)
        assert not {effect for _, _, effect in edges} & set(knowledge.randomized)
        assert all(tier.get(a, 0) <= tier.get(b, 0) for a, b in graph.directed)


@settings(max_examples=25)
@given(knowledge_about("ABCDEF"))
def test_no_latent_class_result_breaks_the_knowledge(knowledge):
    assert_keeps(knowledge, ap.discover(SIX, knowledge=knowledge, random_seed=1))


@pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")
@settings(max_examples=15)
@given(knowledge_about("ABC"))
@pytest.mark.slow
def test_no_canonical_result_breaks_the_knowledge(knowledge):
    assert_keeps(knowledge, ap.discover(THREE, knowledge=knowledge, random_seed=1))


@PRIORS
@settings(max_examples=10)
@given(knowledge_about("ABC"))
def test_no_stopped_search_breaks_the_knowledge(prior, knowledge):
    with pytest.warns(UserWarning, match="max_time stopped"):
        found = ap.discover(THREE, knowledge=knowledge, prior=prior, max_time=1e-9, random_seed=1)
    assert_keeps(knowledge, found)


def discovered(table, prior, **knowledge):
    return ap.discover(table, counts="count", prior=prior, knowledge=ap.Knowledge(**knowledge), random_seed=1)


@PRIORS
def test_forbidding_an_edge_leaves_its_reverse_and_a_cause_open(prior):
    found = discovered(DEPENDENT, prior, forbidden="A -> B")
    assert (str(found.graph), str(found.alternatives[0])) == ("B -> A", "A <-> B")
    assert found.edges()["reverse"].tolist() == [math.inf]
    assert str(discovered(DEPENDENT, prior, forbidden="A -> B; B -> A").graph) == "A <-> B"


@PRIORS
def test_tiers_leave_confounding_open_and_randomizing_does_not(prior):
    assert str(discovered(DEPENDENT, prior, tiers=[["A"], ["B"]], forbidden="A -> B").graph) == "A <-> B"
    found = discovered(DEPENDENT, prior, randomized=["B"])
    assert (str(found.graph), found.alternatives) == ("B -> A", ())
    assert found.edges()["shared"].all()


@PRIORS
@pytest.mark.parametrize("edge", ["A -> B", "B -> A", "A <-> B"])
def test_a_belief_decides_what_the_data_cannot(prior, edge):
    assert ap.ADMG.parse(edge) == discovered(DEPENDENT, prior, beliefs={edge: 0.999}).graph


@PRIORS
def test_strong_data_outweighs_a_belief_and_a_strong_belief_weak_data(prior):
    assert discovered(DEPENDENT, prior, randomized=["A"], beliefs={"A -> B": 0.001}).graph.directed
    assert discovered(INDEPENDENT, prior, randomized=["A"], beliefs={"A -> B": 0.99999}).graph.directed
    assert not discovered(INDEPENDENT, prior, randomized=["A"], beliefs={"A -> B": 0.6}).graph.directed


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"required": "A -> B", "forbidden": "A -> B"}, "A -> B.* forbidden"),
        ({"required": "A -> B; B -> A"}, "cycle.*A -> B"),
        ({"required": "A <-> B", "randomized": ["B"]}, "'B' is randomized"),
        ({"tiers": [["A"], ["b"]]}, "'b' .did you mean 'B'"),
    ],
)
def test_impossible_knowledge_is_refused_by_name(knowledge, message):
    with pytest.raises(InputError, match=message):
        discovered(DEPENDENT, None, **knowledge)


def test_a_cause_is_found_where_no_edge_may_stand_in_for_it():
    knowledge = ap.Knowledge(forbidden=list(permutations("ABCD", 2)))
    assert ap.discover(SIX, knowledge=knowledge, random_seed=1).graph.confounded == {frozenset("ABCD")}
