"""Generated DOT against Graphviz's own reading of it."""

import json
import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from admg2pymc import ADMG
from admg2pymc.graph.formats.dot_syntax import parse

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

IDS = ["a", "b", '"b"', "c:n", "-1", "1", "1.0", ".5", "é", '"node"', '"x y"', r'"q\""', '"a" + "b"', "<h>"]
SETTINGS = {
    "latent": ["true", '"no"', '""'],
    "dir": ["both", '"back"', "none", '""'],
    "style": ["invis", '""'],
}


def dot(format, text):
    done = subprocess.run(
        ["dot", f"-T{format}"], input=text, capture_output=True, encoding="utf-8", check=True
    )
    return done.stdout


def attributes(rng, keys):
    chosen = [f"{key}={rng.choice(SETTINGS[key])}" for key in keys if rng.random() < 0.5]
    return "[" + rng.choice([", ", "; ", " ", "] ["]).join(chosen) + "]"


def end(rng, depth):
    if depth < 3 and rng.random() < 0.3:
        opening = rng.choice(["", "subgraph", "subgraph s", 'SubGraph "s"', "subgraph t"])
        return f"{opening} {{ {statements(rng, depth + 1)} }}"
    return ", ".join(rng.choices(IDS, k=rng.choice([1, 1, 2])))


def statement(rng, depth):
    match rng.randrange(7):
        case 0:
            return "node " + attributes(rng, ["latent"])
        case 1:
            return "EDGE " + attributes(rng, ["dir", "style"])
        case 2:
            return rng.choice(["rankdir=LR", 'graph [comment="a -> b"]'])
        case 3 | 4:
            return end(rng, depth) + rng.choice(["", attributes(rng, ["latent"])])
    return " -> ".join(end(rng, depth) for _ in range(rng.choice([2, 2, 3]))) + attributes(
        rng, ["dir", "style"]
    )


def statements(rng, depth):
    separators = ["; ", "\n", " /* } */ ", " // ]\n"]
    return "".join(
        statement(rng, depth) + rng.choice(separators) for _ in range(rng.randint(0, 7 - 2 * depth))
    )


def generated(seed):
    rng = random.Random(seed)
    return f"{rng.choice(['', 'strict'])} digraph {{ {statements(rng, 1)} }}\n"


def stated(attributes, *keys):
    return tuple(attributes.get(key, "") for key in keys)


def our_reading(text):
    nodes, edges = parse(text, SETTINGS)
    return (
        {name: stated(given, "latent") for name, given in nodes.items()},
        sorted((tail, head, *stated(given, "dir", "style")) for tail, head, given in edges),
    )


def their_readings(texts):
    for document in re.split(r"(?m)^(?=\{)", dot("dot_json", "".join(texts)))[1:]:
        graph = json.loads(document)
        nodes = {node["_gvid"]: node for node in graph.get("objects", [])[graph["_subgraph_cnt"] :]}
        edges = [
            (nodes[edge["tail"]]["name"], nodes[edge["head"]]["name"], *stated(edge, "dir", "style"))
            for edge in graph.get("edges", [])
        ]
        yield {node["name"]: stated(node, "latent") for node in nodes.values()}, sorted(edges)


@pytest.mark.parametrize("canonical", [False, True])
def test_nodes_edges_and_attributes_are_those_that_graphviz_reads(canonical):
    texts = [generated(seed) for seed in range(300)]
    if canonical:
        texts = re.split(r"(?m)^(?=strict|digraph)", dot("canon", "".join(texts)))[1:]
    assert len(texts) == 300
    for text, theirs in zip(texts, their_readings(texts), strict=True):
        assert our_reading(text) == theirs, text


def test_what_is_written_is_shown_and_rewritten_with_its_names():
    nodes = [
        "<b>x</b>",
        "a&amp;b",
        "%fat",
        'say "x"',
        "a:b",
        "$x$",
        "node",
        "-1",
        "1e3",
        "a long name, " * 20 + ".",
    ]
    svg = dot("svg", ADMG(nodes=nodes).to_text("dot"))
    assert {text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")} == set(nodes)
    graph = ADMG([nodes[:2], nodes[-2:]], [nodes[2:5], nodes[5:7]], nodes)
    assert ADMG.parse(dot("canon", graph.to_text("dot"))) == graph
