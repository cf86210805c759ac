"""Selection nodes, and latent variables with levels."""

import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.storage.inputs import decode_graph, encode_graph

SELECTED = ap.ADMG.parse("G -> U -> {X Y}; U [latent]; X -> Y -> S; S [selected]")
MISMEASURED = ap.ADMG.parse("X -> Y -> {S T}; X <-> Y; S [selected]; Y [latent, levels=3]")


def test_marks_tell_graphs_apart():
    texts = [f"X -> Y; Y {mark}" for mark in ("", "[selected]", "[latent, levels=2]", "[latent, levels=3]")]
    assert len(set(map(ap.ADMG.parse, texts))) == 4
    assert ap.ADMG.parse("X -> Y; Y [latent, selected]") == ap.ADMG([("X", "Y")], selected=["Y"])


@pytest.mark.parametrize("graph", [SELECTED, MISMEASURED])
def test_marks_are_written_and_read(graph):
    formats = ["dagitty", "dot", *["tetrad"] * (not graph.latent_levels)]
    assert {ap.ADMG.parse(text) for text in (str(graph), *map(graph.to_text, formats))} == {graph}
    assert ap.ADMG.from_networkx(graph.to_networkx()) == decode_graph(encode_graph(graph)) == graph


def test_a_format_that_would_lose_a_mark_refuses_it():
    with pytest.raises(ap.InputError, match="levels of the latent variable 'Y'"):
        MISMEASURED.to_text("tetrad")
    plain = ap.ADMG.parse("X -> S; S [selected]")
    for write in (lambda: plain.to_text("bnlearn"), plain.to_adjacency, plain.to_dowhy, plain.to_pgmpy):
        with pytest.raises(ap.InputError, match="'S' is a selection node"):
            write()


@pytest.mark.parametrize("marks", ["latent, levels=1", "latent, levels=two", "latent, levels=2, selected"])
def test_marks_that_make_no_sense_are_refused(marks):
    with pytest.raises(ap.InputError, match="Y"):
        ap.ADMG.parse(f"X -> Y; Y [{marks}]")


@pytest.mark.parametrize("function", ["score", "evidence", "fit", "compile"])
def test_functions_that_cannot_use_a_mark_name_it(function):
    rows = pd.DataFrame({"X": [0, 1, 1, 0]})
    with pytest.raises(ap.InputError, match="'S' is a selection node, which only effect"):
        getattr(ap, function)("X -> S; S [selected]", rows)
    with pytest.raises(ap.InputError, match="'Y' is a latent variable with levels"):
        getattr(ap, function)("Y -> X; Y [latent, levels=2]", rows)
