"""What all functions and results have in common."""

import itertools
from functools import cache

import pytest

import admg2pymc as ap
from examples.published import INSTRUMENT, VITAMIN_A

RUN = {"counts": "count", "random_seed": 7}
NO_DEFIERS = "X(Z=1) >= X(Z=0)"
CALLS = {
    "score": lambda **more: ap.score(INSTRUMENT, VITAMIN_A, **RUN, **more),
    "evidence": lambda **more: ap.evidence("Z -> X -> Y", VITAMIN_A, prior=ap.LatentClass(), **RUN, **more),
    "fit": lambda **more: ap.fit("Z -> X -> Y", VITAMIN_A, prior=ap.LatentClass(), **RUN, **more),
    "check": lambda **more: ap.check(INSTRUMENT, VITAMIN_A, **RUN, **more),
    "effect": lambda **more: ap.effect(INSTRUMENT, VITAMIN_A, treatment="X", outcome="Y", **RUN, **more),
    "sensitivity": lambda **more: ap.sensitivity(
        "X -> Y", VITAMIN_A, treatment="X", outcome="Y", **RUN, **more
    ),
    "discover": lambda **more: ap.discover(VITAMIN_A, prior=ap.LatentClass(), **RUN, **more),
}


@cache
def result_of(name):
    return CALLS[name]()


@pytest.mark.parametrize("name", CALLS)
def test_every_result_has_its_status_its_seed_and_a_form_for_notebooks(name):
    result = result_of(name)
    assert (result.converged, result.random_seed, result.n) == (True, 7, 23682)
    assert "n = 23,682" in repr(result) and "n = 23,682" in result._repr_html_()


@pytest.mark.parametrize("name", CALLS)
def test_a_misspelt_keyword_is_refused(name):
    with pytest.raises(TypeError, match=f"{name}.. got an unexpected keyword argument 'weight'"):
        CALLS[name](weight="w")


def test_in_a_notebook_an_effect_is_a_table_and_a_discovery_a_picture():
    assert "<th>95% interval</th>" in result_of("effect")._repr_html_()
    assert "<svg" in result_of("discover")._repr_html_()


def test_a_large_graph_is_summarised():
    names = [f"variable{number}" for number in range(30)]
    graph = ap.ADMG(itertools.pairwise(names))
    text = repr(ap.score(graph, ap.simulate(graph, 500, random_seed=1), prior=ap.LatentClass()))
    assert text.endswith("a graph of 30 variables, 29 arrows and 0 hidden causes>")


def test_a_stopped_search_has_not_converged_and_stays_so(tmp_path):
    with pytest.warns(ap.ConvergenceWarning, match="stopped the search"):
        ap.save(CALLS["discover"](max_time=1e-9), tmp_path / "found.json")
    assert ap.load(tmp_path / "found.json").converged is False


def test_compare_scores_each_graph_under_its_own_assumptions():
    rivals = dict.fromkeys(["free", "monotone", "reversed"], INSTRUMENT)
    ranking = ap.compare(
        rivals, VITAMIN_A, assume={"monotone": NO_DEFIERS, "reversed": "Y(X=1) <= Y(X=0)"}, **RUN
    )
    alone = CALLS["score"](assume=NO_DEFIERS)
    assert ranking.loc["monotone", "score"] == pytest.approx(alone.wbic, abs=4 * 2**0.5 * alone.mcse)
    assert ranking["refuted"].to_dict() == {"free": False, "monotone": False, "reversed": True}
    assert ranking.random_seed == 7
    with pytest.raises(ap.InputError, match="names 'typo'"):
        ap.compare(rivals, VITAMIN_A, assume={"typo": NO_DEFIERS}, **RUN)


@pytest.mark.parametrize(
    "text",
    ["G -> U -> {A B}; U [latent]; G -> A", "G -> U -> V -> {A B}; U -> C; U [latent]; V [latent]; V <-> G"],
)
def test_hidden_variables_keep_their_parents_through_every_format(text, tmp_path):
    graph = ap.ADMG.parse(text)
    for written in (str(graph), graph.to_text("dagitty"), graph.to_text("tetrad"), graph.to_text("dot")):
        read = ap.ADMG.parse(written)
        assert read == graph and read.drawn.directed >= graph.drawn.directed
    ap.save(ap.check(graph, ap.simulate(graph, 50, random_seed=1)), tmp_path / "check.json")
    assert ap.load(tmp_path / "check.json").graph.drawn == graph.drawn
