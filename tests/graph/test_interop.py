import io
import sys
import warnings

import networkx as nx
import pandas as pd
import pytest

from admg2pymc import ADMG, InputError, InputWarning

PAIRWISE = ADMG.parse('Z -> "X, $x" -> Y; "X, $x" <-> Y; alone')
THREE_WAY = ADMG.parse("A -> B; U [latent]; U -> {A B C}; alone")
MODULES = {"networkx": "networkx", "pgmpy": "pgmpy.base", "y0": "y0.graph", "ananke": "ananke.graphs"}


def round_trip(graph, library):
    pytest.importorskip(MODULES[library])
    return getattr(ADMG, f"from_{library}")(getattr(graph, f"to_{library}")())


@pytest.mark.parametrize("library", MODULES)
def test_pairs_and_isolated_nodes_survive(library):
    assert round_trip(PAIRWISE, library) == PAIRWISE


@pytest.mark.parametrize("library", ["networkx", "pgmpy"])
def test_a_three_way_cause_survives(library):
    assert round_trip(THREE_WAY, library) == THREE_WAY


@pytest.mark.parametrize("library", ["y0", "ananke"])
def test_a_target_without_three_way_causes_says_so(library):
    pytest.importorskip(MODULES[library])
    with pytest.warns(InputWarning, match=f"{library} cannot express one hidden cause of 'A', 'B', 'C'"):
        converted = getattr(THREE_WAY, f"to_{library}")()
    with pytest.warns(InputWarning, match="separate hidden cause for each pair"):
        assert len(getattr(ADMG, f"from_{library}")(converted).confounded) == 3


@pytest.mark.parametrize("library", MODULES)
def test_the_wrong_kind_of_object_is_refused(library):
    pytest.importorskip(MODULES[library])
    with pytest.raises(InputError, match="is needed, not Graph"):
        getattr(ADMG, f"from_{library}")(nx.Graph([(1, 2)]))


def test_a_hidden_cause_never_takes_a_variables_name():
    graph = ADMG(confounded=[("A", "B")], nodes=["U(A, B)"])
    assert ADMG.from_networkx(graph.to_networkx()) == graph


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_dot_that_networkx_has_read():
    pytest.importorskip("pydot")

    def converted(text):
        return ADMG.from_networkx(nx.nx_pydot.read_dot(io.StringIO(text)))

    assert converted(THREE_WAY.to_text("dot")) == THREE_WAY
    text = 'digraph { A -> B [dir=back]; B -> C [dir="both"]; A -> C [style="invis"]; C [latent="false"] }'
    assert converted(text) == ADMG.parse("B -> A; B <-> C")
    with pytest.raises(InputError, match="A -- B is not oriented"):
        converted('digraph { A -> B [dir="none"] }')
    with pytest.raises(InputError, match="read_graph"):
        converted("digraph { A -> B; edge [dir=both]; B -> C }")


@pytest.mark.parametrize("unset", [None, "", float("nan"), pd.NA, False, 0])
def test_an_unset_attribute_hides_no_node(unset):
    dag = nx.DiGraph([("A", "B")])
    dag.nodes["A"]["latent"] = unset
    assert ADMG.from_networkx(dag) == ADMG.parse("A -> B")


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ananke.graphs", None)
    with pytest.raises(ModuleNotFoundError, match="pip install ananke-causal"):
        PAIRWISE.to_ananke()


def test_pgmpy_classes():
    base = pytest.importorskip("pgmpy.base")
    assert ADMG.from_pgmpy(base.ADMG([("X", "Y")], [("X", "Y")])) == ADMG.parse("X -> Y; X <-> Y")
    with pytest.raises(InputError, match="not oriented"):
        ADMG.from_pgmpy(base.PDAG([("A", "B")], [("B", "C")]))


def test_names_that_y0_reserves_are_refused():
    with pytest.raises(InputError, match="y0 cannot hold the name 'P'"):
        ADMG.parse("P -> Y").to_y0()


@pytest.mark.parametrize(("text", "identified"), [("X -> M -> Y; X <-> Y", True), ("X -> Y; X <-> Y", False)])
def test_ananke_sees_the_confounding(text, identified):
    identification = pytest.importorskip("ananke.identification")
    assert identification.OneLineID(ADMG.parse(text).to_ananke(), ["X"], ["Y"]).id() == identified


@pytest.mark.parametrize(
    "convert", [ADMG.to_dowhy, lambda graph: graph.to_text("dot")], ids=["object", "dot"]
)
def test_dowhy_sees_the_confounding(convert):
    dowhy = pytest.importorskip("dowhy")
    data = pd.DataFrame({"Z": [0, 1], "X": [0, 1], "Y": [0, 1]})
    with warnings.catch_warnings(action="ignore"):
        model = dowhy.CausalModel(data, "X", "Y", graph=convert(ADMG.parse("Z -> X -> Y; X <-> Y")))
        estimand = model.identify_effect()
    assert estimand.estimands["backdoor"] is None
    assert estimand.instrumental_variables == ["Z"]
