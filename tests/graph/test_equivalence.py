from functools import cache
from itertools import combinations, pairwise, permutations, product

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from admg2pymc.graph.admg import ADMG, sorted_causes
from admg2pymc.graph.dimension import dimension
from admg2pymc.graph.equivalence import equivalent, equivalent_under
from admg2pymc.graph.equivalence.inclusion import proven_inside
from admg2pymc.graph.equivalence.witnesses import differ_in_separation, differ_locally
from admg2pymc.graph.masks import MaskGraph


def three_variable_graphs():
    pairs = list(combinations("ABC", 2))
    dags = {
        frozenset(edges)
        for order in permutations("ABC")
        for size in range(4)
        for edges in combinations(combinations(order, 2), size)
    }
    causes = [*(chosen for size in range(4) for chosen in combinations(pairs, size)), [tuple("ABC")]]
    return [ADMG(dag, confounded, list("ABC")) for dag in sorted(dags, key=sorted) for confounded in causes]


@cache
def three_variable_classes():
    classes = []
    for graph in three_variable_graphs():
        home = next((members for members in classes if equivalent(graph, members[0])), None)
        classes.append([graph]) if home is None else home.append(graph)
    return classes


def test_three_variables_fall_into_21_classes_and_are_never_undecided():
    classes = three_variable_classes()
    label = {graph: index for index, members in enumerate(classes) for graph in members}
    assert (len(label), len(classes)) == (225, 21)
    graphs = list(label)
    for index, g in enumerate(graphs):
        for h in [*(members[0] for members in classes), *graphs[index % 7 :: 7]]:
            assert equivalent(g, h) is (label[g] == label[h])


def can_have_support(graph, support):
    """Whether a binary model of the graph gives probability to exactly these outcomes.

    It is enough to give each exogenous variable one state per outcome, with state k everywhere yielding
    outcome k, and to fill in the rest of the tables by backtracking.
    """
    nodes = graph.nodes
    order = list(nx.topological_sort(nx.DiGraph({node: [] for node in nodes} | _children(graph))))
    sources = [*sorted_causes(graph), *(c for c in graph.components if len(c) == 1)]
    tables = {}

    def entry(node, states, values):
        seen = tuple(state for state, source in zip(states, sources, strict=True) if node in source)
        return node, seen, tuple(values[parent] for parent in graph.parents(node))

    outcomes = [dict(zip(nodes, outcome, strict=True)) for outcome in support]
    for index, values in enumerate(outcomes):
        tables |= {entry(node, [index] * len(sources), values): values[node] for node in nodes}

    def options(states):
        return [o for o in outcomes if all(tables.get(entry(v, states, o), o[v]) == o[v] for v in order)]

    def fill(worlds):
        if not worlds:
            return True
        states = min(worlds, key=lambda states: len(options(states)))
        for values in options(states):
            new = {
                entry(v, states, values): values[v] for v in nodes if entry(v, states, values) not in tables
            }
            tables.update(new)
            if fill(worlds - {states}):
                return True
            for key in new:
                del tables[key]
        return False

    return fill(frozenset(product(range(len(support)), repeat=len(sources))))


def _children(graph):
    return {node: [head for tail, head in graph.directed if tail == node] for node in graph.nodes}


@pytest.mark.slow
def test_binary_witnesses_tell_the_21_classes_apart():
    cube = list(product((0, 1), repeat=3))
    # Relabelling levels changes nothing, so every support may start at the origin.
    supports = [(cube[0], *rest) for size in (1, 2, 3) for rest in combinations(cube[1:], size)]
    simplest = [
        min(members, key=lambda g: len(g.components) + len(g.confounded))
        for members in three_variable_classes()
    ]
    assert len({tuple(can_have_support(g, support) for support in supports) for g in simplest}) == 21


@pytest.mark.parametrize(
    ("g", "h", "verdict"),
    [
        ("W -> X -> Y -> Z; X <-> Z", "W <-> X; X -> Y -> Z; X <-> Z", True),
        ("W -> X -> Y -> Z; X <-> Z", "W -> X -> Y -> Z; X -> Z", False),
        ("X -> M -> Y; X <-> Y", "Y -> M -> X; Y -> X", True),
        ("S -> A; T -> B; A <-> B", "S <-> A; T <-> B; A <-> B", True),
        ("U [latent]; U -> {A B C D}", "A -> {B C D}; B -> {C D}; C -> D", True),
        # Only a discriminating path tells these apart.
        ("A -> B; B <-> C; B -> D; C -> D", "A -> B; B <-> C; B -> D; C <-> D", False),
    ],
)
def test_known_pairs(g, h, verdict):
    assert equivalent(g, h) is verdict
    assert equivalent(h, g) is verdict


def test_one_cause_of_four_is_not_four_causes_of_three():
    assert equivalent(ADMG(confounded=[list("ABCD")]), ADMG(confounded=combinations("ABCD", 3))) is False


def test_a_long_chain_is_reversed_beside_a_hidden_cause():
    names = [f"V{index:02}" for index in range(60)]
    chain = list(pairwise(names))
    bow = [("V30", "X"), ("X", "Y")]
    backwards = [(head, tail) for tail, head in chain]
    assert equivalent(ADMG(chain + bow, [("X", "Y")]), ADMG(backwards + bow, [("X", "Y")])) is True


def test_graphs_over_different_variables_are_refused_by_name():
    with pytest.raises(ValueError, match="'C'"):
        equivalent("A -> B", "A -> B -> C")


@st.composite
def same_skeleton_pairs(draw):
    nodes = "ABCDE"[: draw(st.integers(4, 5))]
    skeleton = [pair for pair in combinations(nodes, 2) if draw(st.booleans())]

    def graph():
        order = draw(st.permutations(nodes))
        kinds = [draw(st.sampled_from(["->", "->", "<->", "both"])) for _ in skeleton]
        edges = [(sorted(pair, key=order.index), kind) for pair, kind in zip(skeleton, kinds, strict=True)]
        return ADMG(
            [e for e, kind in edges if kind != "<->"], [e for e, kind in edges if kind != "->"], list(nodes)
        )

    return graph(), graph()


def independences(graph):
    dag = nx.DiGraph([*graph.directed, *((cause, member) for cause in graph.confounded for member in cause)])
    dag.add_nodes_from(graph.nodes)
    return {
        (pair, given_set)
        for pair in combinations(graph.nodes, 2)
        for size in range(len(graph.nodes) - 1)
        for given_set in combinations(sorted(set(graph.nodes) - set(pair)), size)
        if nx.is_d_separator(dag, *pair, set(given_set))
    }


@settings(derandomize=True, max_examples=80, deadline=None)
@given(same_skeleton_pairs())
def test_proofs_never_contradict_each_other_or_d_separation(pair):
    g, h = pair
    first, second = MaskGraph.of(g), MaskGraph.of(h)
    inside = proven_inside(first, second)
    if inside:
        assert independences(h) <= independences(g)
    if inside and proven_inside(second, first):
        assert not differ_locally(first, second) and not differ_in_separation(first, second)
    if independences(g) != independences(h):
        assert equivalent(g, h) is False


@pytest.mark.parametrize(
    ("first", "second", "regimes", "same"),
    [
        ("X -> Y", "Y -> X", [0], True),
        ("X -> Y", "Y -> X", [0, 1], False),
        ("X -> Y", "X <-> Y", [0, 1], False),
        ("X -> Y", "X -> Y; X <-> Y", [0, 1], False),
        ("X -> Y", "X -> Y; X <-> Y", [1], True),
        ("X -> Y", "X <-> Y", [0, 2], True),
        ("Y -> X", "X; Y", [1], True),
        ("X -> Y -> Z", "Y -> {X Z}", [0, 4], True),
    ],
)
def test_equivalence_follows_the_regimes(first, second, regimes, same):
    assert equivalent_under(*(MaskGraph.of(ADMG.parse(text)) for text in (first, second)), regimes) == same


def test_an_experiment_shows_more_parameters_of_a_confounded_pair():
    bow = MaskGraph.of(ADMG.parse("X -> Y; X <-> Y"))
    assert [dimension(bow, 0b11, [2, 2], regimes) for regimes in ([0], [1], [0, 1])] == [3, 2, 5]
