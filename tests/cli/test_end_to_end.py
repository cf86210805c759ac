"""A dagitty file and a CSV go in, and the winning graph is identified with its confounding intact."""

import json
import warnings
from itertools import product

import pandas as pd
import pytest

from admg2pymc import ADMG
from admg2pymc.cli import main

FRONT_DOOR = 'dag {\nU [latent,pos="0,1"]\nU -> X\nU -> Y\nX -> M\nM -> Y\n}\n'


def front_door_rows():
    def chance(value, p):
        return p if value else 1 - p

    for u, x, m, y in product([0, 1], repeat=4):
        p = chance(x, 0.1 + 0.8 * u) * chance(m, 0.2 + 0.6 * x) * chance(y, 0.1 + 0.2 * m + 0.6 * u) / 2
        yield from [(x, m, y)] * round(1000 * p)


DATA = pd.DataFrame(front_door_rows(), columns=["X", "M", "Y"])


@pytest.fixture
def find_winner(tmp_path, monkeypatch, capsys):
    def find_winner():
        monkeypatch.chdir(tmp_path)
        DATA.to_csv("data.csv")
        (tmp_path / "front.txt").write_text(FRONT_DOOR)
        main(
            ["compare", "data.csv", "--graph", "X -> M -> Y", "--graph", "front.txt", "--seed", "1", "--json"]
        )
        best, rival = json.loads(capsys.readouterr().out)["graphs"]
        assert (best["verdict"], rival["verdict"]) == ("best", "worse")
        return ADMG.parse(best["graph"])

    return find_winner


def test_the_confounded_graph_wins(find_winner):
    assert find_winner() == ADMG.parse("X -> M -> Y; X <-> Y")


def test_y0_finds_the_front_door_formula(find_winner):
    identify = pytest.importorskip("y0.algorithm.identify").identify_outcomes
    from y0.dsl import X, Y

    def formula(graph):
        return identify(graph.to_y0(), treatments=X, outcomes=Y).to_y0()

    assert "Sum[X]" in formula(find_winner())
    assert "Sum[X]" not in formula(ADMG.parse("X -> M -> Y"))


@pytest.mark.slow
def test_dowhy_finds_the_front_door_and_no_back_door(find_winner):
    dowhy = pytest.importorskip("dowhy")
    graph = find_winner().to_dowhy()
    with warnings.catch_warnings(action="ignore"):
        estimand = dowhy.CausalModel(DATA, "X", "Y", graph=graph).identify_effect()
    assert estimand.estimands["backdoor"] is None
    assert estimand.frontdoor_variables == ["M"]
