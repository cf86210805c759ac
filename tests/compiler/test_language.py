import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.compiler.assumptions import restrictions_of
from admg2pymc.compiler.language import Arithmetic, Event, Probability, Response, parse_query, quoted

LEVELS = {"X": (0, 1), "Y": (-1.5, 2.0), "Z": (0, 1), "W": ("low", "very high"), "M": (False, True)}
GRAPH = ap.ADMG.parse("{Z W} -> X -> M -> Y; X -> Y")
PIECES = [*"PEXYZWM()|,=<>+-*/01'\" .", "!=", ">=", "low", "P(", "Y(X=1)", "1e999"]


def test_nested_responses_and_levels_of_every_kind_are_read():
    nested = Response("Y", (("M", Response("M", (("X", 0),))), ("X", 1)))
    conditions = Event(Response("W"), "!=", 1), Event(Response("M"), "=", 1)
    assert parse_query("2 * P(Y(X=1, M=M(X=0)) >= -1.5 | W != 'very high', M = True)", LEVELS) == Arithmetic(
        "*", 2.0, Probability((Event(nested, ">=", 0),), conditions)
    )


@given(st.text(min_size=1))
def test_any_name_or_level_can_be_quoted(text):
    levels = {text: (None, text)}

    (event,), _ = parse_query(f"P({quoted(text)} = {quoted(text)})", levels)
    assert (event.left.variable, str(levels[text][event.right])) == (text, text)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text())
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(ap.InputError):
        assert parse_query(text, LEVELS) is not None
    with contextlib.suppress(ap.InputError):
        assert restrictions_of([text], GRAPH, LEVELS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P(Y = 2", "position 8: expected '\\)', not the end"),
        ("P(y = 2)", "position 3: the graph has no variable 'y' .did you mean 'Y'"),
        ("P(W = lo)", "'W' has no level 'lo' .did you mean 'low'"),
        ("(" * 500, "nesting"),
        ("1+" * 500 + "1", "terms"),
    ],
)
def test_a_faulty_query_is_refused_with_its_position(text, message):
    with pytest.raises(ap.InputError, match=message):
        parse_query(text, LEVELS)


def test_unnamed_parents_take_every_value_and_bounds_follow_the_order():
    (own,) = restrictions_of(["X(Z=1) >= X(Z=0)", "X(Z=0, W=low) = 1"], GRAPH, LEVELS).values()
    assert (own.ordered.tolist(), own.lowest.tolist()) == ([[0, 1], [2, 3]], [1, 1, 0, 0])


def test_rows_that_must_agree_are_one_row():
    (own,) = restrictions_of(["X(Z=1) = X(Z=0)"], GRAPH, LEVELS).values()
    assert (own.row_of.tolist(), len(own.ordered)) == ([0, 0, 1, 1], 0)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["X(Z=1) => X(Z=0)"], "position 9"),
        (["X(Z=1) > X(Z=0)"], "must compare with"),
        (["Y(Z=1) >= Y(Z=0)"], "'Z', which is not a parent of 'Y'"),
        (["X(Z=2) = 0"], "'Z' has no level '2'"),
        (["X(Z=1) >= Z"], "one variable's responses"),
        (["X(Z=1) >= X(Z=0)", "X(Z=0) = 1", "X(Z=1) = 0"], "contradict each other"),
    ],
)
def test_a_faulty_assumption_is_refused(texts, message):
    with pytest.raises(ap.InputError, match=message):
        restrictions_of(texts, GRAPH, LEVELS)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("P(Y = 2 | do(X=1))", "P(Y(X=1) = 2)"),
        ("E(Y | W = low, do(X=1, Z=0))", "E(Y(X=1, Z=0) | W(X=1, Z=0) = low)"),
        ("P(Y = 2 | do(Z=0), do(X=1))", "P(Y(X=1, Z=0) = 2)"),
        ("P(Y = -1,5, X = 1)", "P(Y = -1.5, X = 1)"),
    ],
)
def test_other_ways_to_write_a_query(text, same):
    assert parse_query(text, LEVELS) == parse_query(same, LEVELS)


@pytest.mark.parametrize("text", ["P(Y(do(X=1)) = 2)", "P(do(X=1), Y = 2)", "P(Y(X=0) = 2 | do(X=1))"])
def test_do_in_any_other_place_gets_the_form_that_works(text):
    with pytest.raises(ap.InputError, match=r"Y\(X=1\)"):
        parse_query(text, LEVELS)


@pytest.mark.parametrize("function", [ap.check, ap.score, ap.fit, ap.compile])
def test_an_assumption_on_the_whole_effect_is_refused_beside_a_mediator(function):
    graph = "X -> A -> B -> Y; X -> Y"
    with pytest.raises(
        ap.InputError, match=r"through 'B'.*'Y\(X=1, B=0\) <= Y\(X=0, B=0\), Y\(X=1, B=1\) <="
    ):
        function(graph, ap.simulate(graph, 50, random_seed=1), assume="Y(X=1) <= Y(X=0)")


def test_the_form_with_the_mediator_held_fixed_means_what_it_says():
    graph = "X -> M -> Y; X -> Y"
    data = ap.simulate(graph, 500, random_seed=1)
    with pytest.raises(ap.InputError, match="held fixed") as refusal:
        ap.effect(graph, data, "P(Y(X=1) < Y(X=0))", assume="Y(X=1) >= Y(X=0)")
    offered = str(refusal.value).partition("write '")[2].partition("'")[0]
    (restriction,) = restrictions_of([offered], ap.ADMG.parse(graph), dict.fromkeys("XMY", (0, 1))).values()
    assert restriction.ordered.tolist() == [[0, 1], [2, 3]]
    assert restrictions_of(["Y(M=True) >= Y(M=False)"], GRAPH, LEVELS)  # X is a parent, but no mediator of M
