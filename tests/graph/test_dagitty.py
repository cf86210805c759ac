import doctest
import warnings

import pytest

from admg2pymc import ADMG, InputError, InputWarning
from admg2pymc.graph import admg
from admg2pymc.graph.formats.dagitty import parse_edges

IV = ADMG([("Z", "X"), ("X", "Y")], [("X", "Y")])


@pytest.mark.parametrize(
    "text",
    [
        "Z -> X -> Y; X <-> Y",
        "Y<-X<-Z,Y<->X",
        "dag { Z->X X->Y X<->Y }",
        'strict dag iv {\r\nbb="0,0,1,1"\r\nX [exposure,pos="1,2"]\r\nZ->X [beta=-0.5]\r\nX->Y X<->Y\r\n}',
        "# the instrument\nZ -> X -> Y // a chain\nU [latent]; U -> {X Y}",
        "U -> {X -> Y}; Z -> X; U [unobserved]",
        '\ufeff"Z" -> "X" -> Y; X <- U -> Y; U [observed="no"]',
    ],
)
def test_spellings_of_the_instrument_graph(text):
    assert ADMG.parse(text) == IV


@pytest.mark.parametrize("name", ["blood-type", "mg/dL", "größe", "आयु", "年齢", "PM2.5", "0", "o", "dag"])
def test_bare_names_are_read_whole(name):
    assert ADMG.parse(f"{name}->Y; A -> {name}") == ADMG([(name, "Y"), ("A", name)])


@pytest.mark.parametrize(
    ("text", "directed", "confounded"),
    [
        ("A -> U -> B", ["AB"], []),
        ("A -> U -> {B C}", ["AB", "AC"], ["BC"]),
        ("U -> {A V}; V -> {B C}", [], ["ABC", "BC"]),
        ("A <-> U -> {B C}", [], ["ABC", "BC"]),
        ("A <- U <-> V -> B", [], ["AB"]),
        ("A -> U <- B", [], []),
    ],
)
def test_latents_are_projected_out(text, directed, confounded):
    graph = ADMG.parse(f"{{U V}} [latent]; A; B; C; {text}")
    assert graph == ADMG(map(tuple, directed), map(tuple, confounded), ["A", "B", "C"])


def test_a_triangle_is_three_causes_and_the_warning_shows_the_other_model():
    with pytest.warns(InputWarning) as caught:
        triangle = ADMG.parse("A <-> B <-> C <-> A")
    assert len(triangle.confounded) == 3
    assert caught[0].filename == __file__
    assert ADMG.parse(str(caught[0].message).split("written: ")[1]) == ADMG(confounded=[("A", "B", "C")])
    with warnings.catch_warnings(action="error"):
        assert ADMG.parse(str(triangle)) == triangle


def test_str_and_repr():
    assert str(IV) == "Z -> X -> Y; X <-> Y"
    assert eval(repr(IV)) == IV
    assert str(ADMG(confounded=[("A", "B", "U1")], nodes=["x y"])) == 'U2 [latent]; U2 -> {A B U1}; "x y"'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("A -> B -> C -> A; C -> D", "cycle: A -> B -> C -> A"),
        ("A -> A", "cycle: A -> A"),
        ("U [latent]; V [latent]; U -> V -> U; A", "cycle: U -> V -> U"),
        ("A <-> A", "itself"),
        ("A -> B\n\nB ->\n", "line 3: expected a name"),
        ("dag {\nA -> B", "line 2: expected '}'"),
        ("dag { A } B", "expected nothing more"),
        ('A\n"B -> C', "line 2: a quotation mark"),
        ("A → B", "unexpected '→'"),
        ("A - B", "unexpected '-'"),
        ("A => B", "unexpected '>'"),
        ("A --> B", "not a dagitty arrow"),
        ("A -- B", "A -- B is not oriented"),
        ("A @-> B", "not oriented"),
        ("A o-> B", "not oriented"),
        ("A o-o B", "not oriented"),
        ("pag { A -> B }", "PAG"),
        ("A -> {}", "empty group"),
        ("U [latnet]", "did you mean 'latent'"),
        ("U -> A [latent]", "an edge cannot be latent"),
        ("A -> S; S [levels=2]", "levels goes with latent"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        ADMG.parse(text)


def test_edge_lists_may_hold_cycles_but_only_edges():
    assert parse_edges("A -> B -> A; C <-> A") == ([("A", "B"), ("B", "A")], [("A", "C")])
    assert parse_edges("") == ([], [])
    with pytest.raises(InputError, match="'blood' is in no edge"):
        parse_edges("blood type -> Y")
    with pytest.raises(InputError, match="'U' latent"):
        parse_edges("U [latent]; U -> A")


def test_docstring_examples():
    result = doctest.testmod(admg)
    assert result.attempted and not result.failed
