import dataclasses
import math
import pickle

import numpy as np
import pytest

import admg2pymc as ap
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.knowledge.rules import Rules


def pairs(constraints, name):
    return {constraints.nodes[a] + constraints.nodes[b] for a, b in np.argwhere(getattr(constraints, name))}


def test_every_spelling_gives_the_same_plain_data():
    text = ap.Knowledge(required="A -> B; C <-> B", tiers=["A", {"C", "B"}], randomized="A")
    listed = ap.Knowledge(
        required=[("B", "<->", "C"), ("A", "B")], tiers=[["A"], ["B", "C"]], randomized=["A"]
    )
    assert text == listed == ap.Knowledge(**dataclasses.asdict(text)) == pickle.loads(pickle.dumps(text))
    assert hash(text) == hash(listed)
    assert text.required == (("A", "->", "B"), ("B", "<->", "C"))


def test_forbidding_an_edge_leaves_its_reverse_and_confounding_open():
    bound = ap.Knowledge(forbidden="A -> B").bind(["B", "A"])
    assert pairs(bound, "allowed_directed") == {"BA"}
    assert pairs(bound, "allowed_confounded") == {"AB", "BA"}


def test_forbidden_edges_may_form_a_cycle():
    assert pairs(ap.Knowledge(forbidden="A -> B -> A").bind(["A", "B"]), "allowed_directed") == set()


def test_tiers_order_only_their_own_variables_and_allow_confounding():
    bound = ap.Knowledge(tiers=[["B"], ["A"]]).bind(["A", "B", "C"])
    assert pairs(bound, "allowed_directed") == {"BA", "AC", "CA", "BC", "CB"}
    assert len(pairs(bound, "allowed_confounded")) == 6


def test_a_randomized_variable_has_no_parent_and_no_hidden_cause():
    bound = ap.Knowledge(randomized=["A"]).bind(["A", "B", "C"])
    assert pairs(bound, "allowed_directed") == {"AB", "AC", "BC", "CB"}
    assert pairs(bound, "allowed_confounded") == {"BC", "CB"}


def test_exogenous_variables_have_causes_only_among_themselves():
    bound = ap.Knowledge(exogenous=["A", "B"]).bind(["A", "B", "C"])
    assert pairs(bound, "allowed_directed") == {"AB", "BA", "AC", "BC"}
    assert pairs(bound, "allowed_confounded") == {"AB", "BA"}


def test_a_star_stands_for_every_other_variable():
    bound = ap.Knowledge(required="A->*", forbidden="C -> *; * <-> *").bind(["A", "B", "C"])
    assert pairs(bound, "required_directed") == {"AB", "AC"}
    assert pairs(bound, "allowed_directed") == {"AB", "AC", "BC"}
    assert pairs(bound, "allowed_confounded") == set()
    assert pairs(ap.Knowledge(forbidden=[("B", "<->", "*")]).bind(["A", "B", "C"]), "allowed_confounded") == {
        "AC",
        "CA",
    }


def test_a_star_in_a_variables_name_is_no_wildcard():
    assert ap.Knowledge(required='"a * b" -> C').required == (("a * b", "->", "C"),)
    assert pairs(ap.Knowledge(required='"*" -> A').bind(["*", "A", "B"]), "required_directed") == {"*A"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"required": "A -> *", "forbidden": "A -> B"}, "A -> B is required, but it is forbidden"),
        ({"required": "A -> *; B -> A"}, "cycle: A -> B; B -> A"),
        ({"required": "* -> *"}, "cycle"),
        ({"beliefs": {"A -> *": 0.5}}, "only in required and forbidden"),
        ({"exogenous": "Q"}, "not in the data: 'Q'"),
    ],
)
def test_faults_that_depend_on_the_variables_are_refused(arguments, message):
    with pytest.raises(ap.InputError, match=message):
        ap.Knowledge(**arguments).bind(["A", "B"])


def test_edges_against_a_required_path_are_not_allowed():
    bound = ap.Knowledge(required="A -> B -> C").bind(["A", "B", "C"])
    assert pairs(bound, "allowed_directed") == {"AB", "BC", "AC"}


def test_certain_beliefs_are_hard_and_the_rest_are_log_odds():
    beliefs = {"A -> B": 1, "A <-> B": 0, "B -> C": 0.6, "C -> B": 0.3, "C <-> A": 0.2}
    bound = ap.Knowledge(beliefs=beliefs).bind(["A", "B", "C"])
    assert pairs(bound, "required_directed") == {"AB"}
    assert "AB" not in pairs(bound, "allowed_confounded")
    np.testing.assert_allclose(bound.directed_log_odds, [[0, 0, 0], [0, 0, math.log(6)], [0, math.log(3), 0]])
    np.testing.assert_allclose(bound.confounded_log_odds[[0, 2], [2, 0]], math.log(1 / 4))


def test_permits_counts_a_pair_inside_a_larger_cause():
    triple = ap.ADMG(confounded=[("A", "B", "C")])
    assert Rules.of(ap.Knowledge(required="A <-> C").bind(triple.nodes)).permits(MaskGraph.of(triple))
    assert not Rules.of(ap.Knowledge(forbidden="A <-> C").bind(triple.nodes)).permits(MaskGraph.of(triple))
    assert not Rules.of(ap.Knowledge(required="A -> C").bind(triple.nodes)).permits(MaskGraph.of(triple))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"required": "A <-> B", "forbidden": "B <-> A"}, "A <-> B is required, but it is forbidden"),
        ({"required": "A -> B -> C -> A"}, "cycle: A -> B; B -> C; C -> A"),
        ({"required": "B -> A", "tiers": [["A"], ["B"]]}, "B -> A is required, but 'A' is in an earlier"),
        ({"required": "B <-> A", "randomized": ["B"]}, "A <-> B is required, but 'B' is randomized"),
        ({"required": "B -> A", "exogenous": "A"}, "B -> A is required, but 'A' is exogenous and 'B' is not"),
        ({"required": "A <-> B", "exogenous": "A"}, "A <-> B is required, but 'A' is exogenous"),
        ({"required": "A <-> B", "forbidden": "* <-> B"}, "A <-> B is required, but it is forbidden"),
        ({"required": [("A", "A")]}, "itself: A -> A"),
        ({"required": ("A", "B")}, "'A'"),
        ({"required": [{"A", "B"}]}, "an edge in required"),
        ({"tiers": [["A"], ["B", "A"]]}, "more than one tier holds 'A'"),
        ({"tiers": "A, B"}, "list of lists"),
        ({"beliefs": {"A -> B": 1.2}}, "A -> B must be a number from 0 to 1"),
        ({"beliefs": {"A -> B": math.nan}}, "A -> B must be a number from 0 to 1"),
        ({"beliefs": {"A -> B": "high"}}, "A -> B must be a number from 0 to 1"),
        ({"beliefs": {"A -> B -> C": 0.5}}, "one edge"),
        ({"beliefs": {"A <-> B": 0.5, "B <-> A": 0.4}}, "A <-> B has two beliefs"),
        ({"beliefs": {"A -> B": 0.5}, "required": "A -> B"}, "A -> B has a belief of 0.5, but it is req"),
        ({"beliefs": {"A -> B": 0.5}, "randomized": ["B"]}, "A -> B has a belief of 0.5, but 'B' is rand"),
        ({"beliefs": {"A -> B": 0.8, "B -> A": 0.7}}, r"A -> B \(0.8\), B -> A \(0.7\)"),
        ({"beliefs": dict.fromkeys(["A -> B", "B -> C", "C -> A"], 0.9)}, "A -> B.*B -> C.*C -> A"),
        ({"beliefs": {"C -> A": 0.1}, "required": "A -> B -> C"}, r"B -> C \(required\), C -> A \(0.1\)"),
    ],
)
def test_refusals_name_the_fault(arguments, message):
    with pytest.raises(ap.InputError, match=message):
        ap.Knowledge(**arguments)


def test_an_unknown_name_is_refused_with_its_near_match():
    with pytest.raises(ap.InputError, match=r"'smok' \(did you mean 'Smoke'\?\)"):
        ap.Knowledge(tiers=[["smok"]]).bind(["Smoke", "Cancer"])


def test_a_tetrad_file_is_read_and_can_be_extended(tmp_path):
    path = tmp_path / "knowledge.txt"
    path.write_text("/knowledge\naddtemporal\n1 A\n2 B C\n\nforbiddirect\nC B\n\nrequiredirect\nA B\n")
    read = dataclasses.replace(ap.Knowledge.read(path), beliefs={"B <-> C": 0.3})
    assert read == ap.Knowledge("A -> B", "C -> B", [["A"], ["B", "C"]], beliefs={"B <-> C": 0.3})
