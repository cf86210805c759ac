import random
import warnings
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from admg2pymc import ADMG, InputError, InputWarning, read_graph
from admg2pymc.errors import SizeError
from admg2pymc.graph.formats import FORMATS
from admg2pymc.graph.formats.tetrad_knowledge import parse_knowledge, read_knowledge

IV = ADMG.parse("Z -> X -> Y; X <-> Y")
TETRAD = "Graph Nodes:\n{}\n\nGraph Edges:\n{}\n"
KNOWLEDGE = """/knowledge
addtemporal
1*- A B
3  "D d"
2 C
4

forbiddirect
B C
requiredirect
A\tC
requiredgroup
C
"D d" E
"""


@pytest.mark.parametrize(
    "text",
    [
        "digraph { Z -> X -> Y; X -> Y [dir=both] }",
        '/* iv */ strict digraph { rankdir=LR; X -> Z [dir=back]; X:e -> "Y":w; U [observed=no]; U -> {X Y}}',
        'digraph { U [label="Unobserved Confounders"]; subgraph cluster_a { Z -> X -> Y } U -> X; U -> Y }',
        "digraph { {node [latent=true]; U} Z -> X -> Y; U -> X; U -> Y; Z -> Y [style=invis] }",
        "digraph { edge [dir=both] X -> Y; edge [dir=forward] Z -> X -> Y }",
        "digraph { Z -> X -> Y [arrowtail=none, arrowhead=normal]; X -> Y [dir=both, arrowtail=normal] }",
        "digraph { 0 [label=Z]; 1 [label=X]; 2 [label=Y]; 0 -> 1 -> 2; 1 -> 2 [dir=both] }",
        TETRAD.format(
            "X;Y;Z", "1. Z --> X dd nl\n2. Y <-- X\n3. X <-> Y [<->]:0.9;\n\nGraph Attributes:\nBIC: 1"
        ),
        "digraph { edge [arrowhead=vee, arrowtail=vee]; Z -> X -> Y; X -> Y [dir=both] }",
        'digraph { node [latent=true]; X, Y, Z [latent=""]; edge [dir=both]; Z -> X -> Y [dir=""]; X -> Y }',
        "digraph { subgraph s { node [latent=true] } Z -> X -> Y; subgraph s { U } U -> {X, Y} }",
        "strict digraph { Z -> X [dir=both]; Z -> X [dir=forward]; X -> Y; Y -> X [dir=both] }",
        'digraph /* iv */ "a \\" b" { Z [label=<<b>z</b>>; name=z]; <Z> -> "" + "X" -> "\\\nY"; X <-> Y }',
        'dag { graph [bb="0,0,1,1"] Z -> X -> Y <-> X }',
        "[Tetrad 7] FCI\nGraph Attributes:\nalpha: 0.01\n\n"
        + TETRAD.format(
            "X;Y;Z", "1. Z --> X\n2. X --> Y\n3. X <-> Y\n4. Y ... Z [no edge]:0.8;\n\nEnd of run"
        ),
        TETRAD.format("X,Y,Z,(L)", "1. Z --> X\n2. X --> Y\n3. L --> X\n4. L --> Y"),
    ],
)
def test_each_format_in_its_own_conventions(text, tmp_path):
    path = tmp_path / "graph.txt"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_graph(path) == ADMG.parse(text) == IV


@pytest.mark.parametrize(
    "text",
    [
        "[M. Work][C]\n[B|M. Work]",
        '[1] "[B|M. Work][M. Work][C]"',
        TETRAD.format("M. Work;B;C", "1. M. Work --> B"),
        'digraph { "M. Work" -> B; C }',
    ],
)
def test_spaces_in_names_and_isolated_nodes(text):
    assert ADMG.parse(text) == ADMG([("M. Work", "B")], nodes=["C"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("digraph {\nblood-type -> Y }", "line 2: not valid DOT"),
        ("digraph { A -> B }\nC -> D", "line 2: not valid DOT"),
        ("digraph {\nA -> {B", "line 2: a brace"),
        ("digraph { A } digraph { B }", "2 graphs"),
        ("digraph { IL-6 -> B }", "not valid DOT at '-6"),
        ("digraph { node -> B }", "keyword"),
        ("smoking E\ncancer O\n\nsmoking cancer", "old format of adjacency lists"),
        ("P\nQ\n\n0 1\n0 0", "old format of adjacency lists"),
        ("dag { node [shape=box] A -> B }", "dagitty reserves node"),
        (TETRAD.format("A;B", "1. A --> B") * 2, "line 6: a second graph"),
        (TETRAD.format("A;B;C", "1. A --> B\n\nB -> C"), "line 7: expected an edge"),
        ("graph { A -> B }", "undirected"),
        ("digraph { edge [dir=none] A -> B }", "A -- B is not oriented"),
        ("mag { P -> Q <-> R }", "ancestor"),
        ("digraph { P -> Q [arrowtail=normal] }", "only with dir=both"),
        ("digraph { A -> B [dir=both, arrowtail=odot] }", "A o-> B is not oriented"),
        ("digraph { A -> B -> A }", "cycle"),
        ('graph [directed 1 node [id "A"]]', "GML"),
        (TETRAD.format("Age;B", "1. age --> B"), r"line 5: 'age' \(did you mean 'Age'"),
        (TETRAD.format("A;B", "1. A -->"), "line 5: expected an edge"),
        ("Graph Nodes:\nA;B", "cut off"),
        ("[A][B|A:C]", "'C', a parent of 'B'"),
        ("[A]\n[B|A", "line 2: expected"),
        ("[A][A]", "twice"),
        (KNOWLEDGE, "knowledge and not a graph"),
    ],
)
def test_refusals(text, message, capsys):
    with pytest.raises(InputError, match=message):
        ADMG.parse(text)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("text", ["digraph { A -- B }", "digraph { A -> B -- C }"])
def test_an_undirected_edge_in_a_digraph_gets_no_direction(text):
    with pytest.raises(InputError, match="line 1: -- is not oriented"):
        ADMG.parse(text)


@pytest.mark.parametrize(
    ("text", "message", "meant"),
    [
        ("digraph { PM2.5 -> Y }", "Graphviz would split it", "PM2.5 -> Y"),
    ],
)
def test_a_doubtful_reading_is_warned_of(text, message, meant):
    with pytest.warns(InputWarning, match=message) as caught:
        assert ADMG.parse(text) == ADMG.parse(meant)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("format", "name"),
    [("dagitty", "node"), ("dagitty", "graph"), ("dagitty", "a\\"), ("tetrad", "[a]"), ("tetrad", "...")],
)
def test_a_name_that_the_formats_own_program_would_misread_is_not_written(format, name):
    graph = ADMG([(name, "Y")])
    with pytest.raises(InputError, match="cannot hold the name"):
        graph.to_text(format)
    assert ADMG.parse(str(graph)) == graph


def test_dagitty_has_no_escape_for_a_backslash():
    assert ADMG.parse(r'"a\\b" -> "c\d"').nodes == (r"a\\b", r"c\d")
    assert r'"c\d"' in ADMG(nodes=[r"c\d"]).to_text("dagitty")


def test_another_encoding_is_named(tmp_path):
    path = tmp_path / "graph.txt"
    path.write_text("größe -> Y", encoding="cp1252")
    with pytest.raises(InputError, match=r"graph\.txt: .*UTF-8"):
        read_graph(path)


def names(prefix, count):
    return " ".join(f"{prefix}{i}" for i in range(count))


@pytest.mark.parametrize(
    "text",
    [
        "A " * 100_001,
        "{" * 10_000,
        "digraph " + "{" * 30 + "}" * 30,
        f"digraph {{ {{{names('a', 5000)}}} -> {{{names('b', 5000)}}} }}",
        "strict digraph {" + "a->b;" * 20_001 + "}",
        f"{{{names('a', 5000)}}} -> {{{names('b', 5000)}}}",
        f"U [latent]; {{{names('a', 5000)}}} -> U -> {{{names('b', 5000)}}}",
    ],
    ids=range(7),
)
def test_limits(text):
    with pytest.raises(SizeError, match="limit of"):
        ADMG.parse(text)


AWKWARD = [" ", '"', "'", "-", ",", "->", "<->", "-->", "<b>", "$", "\\", "&", "%", "#", "//", ";", ":", "|"]
AWKWARD += [
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "ß",
    "年",
    "आयु",
    "node",
    "dag",
    "digraph",
    "U1",
    "dd",
    "1.",
    "0",
    "o",
]
NAMES = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=3).map("".join) | st.text(max_size=3)


@st.composite
def graphs(draw):
    nodes = draw(st.lists(NAMES, min_size=1, max_size=5, unique=True))
    places = st.integers(0, len(nodes) - 1)
    edges = [(nodes[a], nodes[b]) for a, b in draw(st.lists(st.tuples(places, places), max_size=6)) if a < b]
    return ADMG(edges, draw(st.lists(st.sets(st.sampled_from(nodes), max_size=3), max_size=4)), nodes)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(graphs())
def test_a_graph_survives_each_format_or_is_refused_by_name(graph):
    with warnings.catch_warnings(action="error", category=InputWarning):
        assert ADMG.parse(str(graph)) == graph
        for format in FORMATS:
            try:
                text = graph.to_text(format)
            except InputError as error:
                assert any(repr(name) in str(error) for name in graph.nodes)
            else:
                assert ADMG.parse(text) == graph


@pytest.mark.parametrize("format", ["dagitty", "dot"])
def test_quoting_formats_hold_awkward_names(format):
    nodes = [name for name in AWKWARD if name not in ("\\", "node")]
    graph = ADMG(pairwise(nodes[:-1]), [nodes[:3], nodes[4:6]], nodes)
    assert ADMG.parse(graph.to_text(format)) == graph


@pytest.mark.filterwarnings("ignore::admg2pymc.errors.InputWarning")
@pytest.mark.parametrize("format", [*FORMATS, "knowledge"])
def test_damaged_text_raises_only_our_error(format):
    rng = random.Random(0)
    graph = ADMG.parse('A -> "b-c" -> D; E' + "; U [latent]; U -> {A D E}; A <-> D" * (format != "bnlearn"))
    clean, read = (
        (KNOWLEDGE, parse_knowledge) if format == "knowledge" else (graph.to_text(format), ADMG.parse)
    )
    refused = 0
    trials = 1000
    for _ in range(trials):
        text = clean
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(text) + 1)
            piece = rng.choice([*AWKWARD, "", "\n", "\0", "=", "*", "²", "A", "[name=x]"])
            text = text[:place] + piece + text[place + rng.choice([0, 1, 4]) :]
        try:
            read(text)
        except InputError:
            refused += 1
    assert 0 < refused < trials


OPENINGS = ["", "dag {", "digraph {", "strict digraph g { a ->", "[", "Graph Nodes:\na;b\n\nGraph Edges:\n"]
WORDS = [*AWKWARD, *"ab=+<>@\n\r\0", "\n\n", "subgraph", "graph", "edge", "latent", "...", "/*", "-1", "\x85"]


@pytest.mark.filterwarnings("ignore::admg2pymc.errors.InputWarning")
@settings(max_examples=300)
@given(st.sampled_from(OPENINGS), st.lists(st.sampled_from(WORDS) | st.text(max_size=2), max_size=12))
def test_any_text_is_refused_or_read_as_a_graph_that_prints(opening, words):
    for text in (opening + "".join(words), opening + " ".join(words) + "}"):
        with suppress(InputError):
            parse_knowledge("addtemporal\n" + text)
        try:
            graph = ADMG.parse(text)
        except InputError:
            continue
        assert ADMG.parse(str(graph)) == graph


@pytest.mark.filterwarnings("ignore::admg2pymc.errors.InputWarning")
@pytest.mark.parametrize("opening", ["dag {", "digraph {"])
def test_the_longest_name_of_digits_is_read_without_backtracking(opening):
    name = "1" * 199_000 + "x"
    assert ADMG.parse(opening + name + "}").nodes == (name,)


def test_tetrad_knowledge():
    assert parse_knowledge(KNOWLEDGE) == {
        "tiers": [["A", "B"], ["C"], ["D d"]],
        "required": [("A", "C"), ("C", "D d"), ("C", "E")],
        "forbidden": [("A", "B"), ("A", "D d"), ("B", "A"), ("B", "C"), ("B", "D d")],
    }
    assert parse_knowledge("/knowledge comma\naddtemporal\n1 M. Work, B")["tiers"] == [["M. Work", "B"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A B", "line 1: expected a Tetrad knowledge section"),
        ("addtemporal\nA B", "line 2: expected a tier number"),
        ("addtemporal\n1 X*", "line 2: the wildcard"),
        ("forbiddirect\nA B C", "line 2: expected a parent and a child"),
        ("forbiddengroup\nA B", "line 2: a group"),
    ],
)
def test_tetrad_knowledge_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_knowledge(text)


# Observed variables, directed edges and hidden causes, or the reason for refusing.
SAVED_FILES = {
    "bnlearn_alarm.modelstring": (37, 46, []),
    "bnlearn_coronary.modelstring": (6, 8, []),
    "bnlearn_writedot_dag.dot": (6, 5, []),
    "dagitty_broiler_ascites.txt": (
        11,
        29,
        [("Feed type", "Outdoor humidity", "Outdoor temp."), ("Feed type", "Temp.")],
    ),
    "dagitty_didelez2010.txt": (7, 11, []),
    "dagitty_ideology.txt": (5, 6, []),
    "dagitty_mbias_bare.txt": (3, 1, [("D", "Z"), ("E", "Z")]),
    "dagitty_pm25_iv.txt": (7, 8, [("HOSP", "MORT", "PM25")]),
    "dagitty_triangle_groups_bare.txt": (5, 7, []),
    "dowhy_air_quality.dot": (13, 40, [("ACTV", "HUM", "O3", "PRES", "TEMP", "WSPD")]),
    "tetrad_asia.txt": (8, 8, []),
    "tetrad_cpdag.txt": "X1 --- X4 is not oriented",
    "tetrad_cyclic_network1.txt": "cycle: X1 -> X2 -> X1",
    "tetrad_pag.txt": "X1 o-> X13 is not oriented",
    "tetrad_sachs_knowledge.txt": "Tetrad knowledge",
}


@pytest.mark.parametrize(("name", "expected"), SAVED_FILES.items(), ids=list(SAVED_FILES))
def test_files_as_people_saved_them(shared_data, name, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_graph(shared_data / "graphs" / name)
    else:
        graph = read_graph(shared_data / "graphs" / name)
        causes = sorted(tuple(sorted(cause)) for cause in graph.confounded)
        assert (len(graph.nodes), len(graph.directed), causes) == expected


def test_saved_knowledge(shared_data):
    knowledge = read_knowledge(shared_data / "graphs" / "tetrad_sachs_knowledge.txt")
    assert (len(knowledge["required"]), knowledge["forbidden"], knowledge["tiers"]) == (20, [], [])
