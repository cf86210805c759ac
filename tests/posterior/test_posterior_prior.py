"""The posterior with no data, which is the prior over graphs."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import admg2pymc as ap
from admg2pymc.graph.masks import MaskGraph, maximal
from admg2pymc.posterior.prior.causes import CausePrior
from admg2pymc.posterior.target import GraphTarget
from tests.oracles import posterior_exact

BELIEFS = {"A -> B": 0.7, "B -> C": 0.7, "C -> A": 0.4, "A <-> C": 0.2}


def prior(nodes, method="auto", **knowledge):
    knowledge = ap.Knowledge(**knowledge)
    return ap.graph_posterior(None, nodes=list(nodes), knowledge=knowledge, method=method, random_seed=1)


def test_the_default_is_the_stated_prior():
    found = prior("ABC")
    stated = posterior_exact.default_prior(list("ABC"))
    assert len(stated) == 225
    assert {graph: found.probability(graph) for graph in stated} == pytest.approx(stated)


@pytest.mark.parametrize("nodes", ["ABC", "ABCD"])
def test_enumeration_returns_the_beliefs(nodes):
    found = prior(nodes, beliefs=BELIEFS)
    assert (found.method, found.converged, found.n) == ("enumerate", True, 0)
    assert {edge: found.probability(edge) for edge in BELIEFS} == pytest.approx(BELIEFS, abs=1e-4)


@pytest.mark.parametrize("nodes", ["ABC", "ABCDEFG"])
def test_mcmc_returns_the_beliefs_within_its_error(nodes):
    found = prior(nodes, "mcmc", beliefs=BELIEFS)
    assert found.converged
    for edge, belief in BELIEFS.items():
        assert found.probability(edge) == pytest.approx(belief, abs=3 * found.mcse(edge))


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_the_marginals_of_any_distribution_over_graphs_come_back(seed):
    rng = np.random.default_rng(seed)
    graphs = list(posterior_exact.default_prior(list("ABC")))
    weights = rng.dirichlet(np.full(len(graphs), 0.02))
    edges = [
        (a, kind, b) for a, b in itertools.permutations("ABC", 2) for kind in ("->", "<->")[: 1 + (a < b)]
    ]
    beliefs = {
        edge: weights @ [posterior_exact.has_edge(graph, *edge) for graph in graphs]
        for edge in edges
        if rng.random() < 0.7
    }
    found = prior("ABC", beliefs=beliefs)
    assert {edge: found.probability(edge) for edge in beliefs} == pytest.approx(beliefs, abs=1e-3)


@pytest.mark.parametrize(
    "beliefs",
    [
        {"A -> B": 0.6, "B -> A": 0.4},
        dict.fromkeys(["A -> B", "B -> C", "C -> A"], 2 / 3),
        {"A <-> B": 0.99, "B <-> C": 0.99, "A <-> C": 0.001},
    ],
)
@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_beliefs_at_the_limit_of_the_possible_come_back(beliefs, method):
    found = prior("ABC", method, beliefs=beliefs)
    for edge, belief in beliefs.items():
        assert found.probability(edge) == pytest.approx(belief, abs=2e-3 + 4 * found.mcse(edge))


def test_beliefs_that_pass_every_cycle_but_fit_no_distribution_are_refused():
    # A fence: no order has more than 7 of these 9 edges, yet each cycle alone allows their beliefs.
    posts = {f"{a} -> {b}": 0.5 for a, b in zip("ABC", "XYZ", strict=True)}
    rails = [(b, a) for a in "ABC" for b in "XYZ" if f"{a} -> {b}" not in posts]
    with pytest.raises(ap.InputError, match=r"no distribution over acyclic graphs.*A -> X"):
        prior("ABCXYZ", beliefs=posts, required=rails)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_hard_knowledge_holds_in_every_graph_beside_beliefs(method):
    found = prior(
        "ABCD",
        method,
        required="A -> B; C <-> D",
        forbidden="B <-> C; D -> C",
        tiers=[["B"], ["D"]],
        randomized="A",
        beliefs={"B -> C": 0.8, "B <-> D": 0.6},
    )
    assert found.probability("A -> B; C <-> D") == 1
    for edge in ["B <-> C", "D -> C", "D -> B", "C -> A", "A <-> D"]:
        assert (found.probability(edge), found.mcse(edge)) == (0, 0)
    for edge, belief in found.knowledge.beliefs.items():
        assert found.probability(edge) == pytest.approx(belief, abs=1e-4 + 4 * found.mcse(edge))


def test_mcmc_draws_causes_of_every_size_as_often_as_enumeration():
    arrows = list(itertools.permutations("ABCD", 2))
    exact, sampled = (prior("ABCD", method, forbidden=arrows) for method in ("enumerate", "mcmc"))
    for causes in [[], ["AB"], ["ABC"], ["ABCD"], ["AB", "BC"], ["ABC", "CD"]]:
        graph = ap.ADMG([], map(tuple, causes), list("ABCD"))
        assert sampled.probability(graph) == pytest.approx(
            exact.probability(graph), abs=4 * sampled.mcse(graph)
        )


@pytest.mark.parametrize("size", [3, 10, 40])
def test_a_variable_expects_under_half_a_cause_however_many_there_are(size):
    causes = CausePrior(ap.Knowledge().bind(range(size)))
    expected = sum(math.comb(size - 1, k - 1) * causes.rate((1 << k) - 1) for k in range(2, size + 1))
    assert expected == pytest.approx((1 - 3.0 ** (1 - size)) / 2)


def test_all_variables_are_alike():
    spread = prior("ABCD").edges().groupby("kind").probability.agg(np.ptp)
    assert spread.max() < 1e-9


@given(st.lists(st.integers(3, 127), max_size=4), st.lists(st.floats(0.01, 0.9), max_size=4))
def test_causes_weigh_as_much_as_all_the_draws_that_they_absorb(sets, beliefs):
    stated = dict(zip(["A <-> B", "B <-> C", "A <-> C", "D <-> G"], beliefs, strict=False))
    prior = CausePrior(ap.Knowledge(beliefs=stated, required="E <-> F").bind(list("ABCDEFG")))
    causes = maximal(sets)
    inside = [s for s in range(128) if s.bit_count() > 1 and any(s & c == s != c for c in causes)]
    absorbed = sum(prior.rate(s) for s in inside if s not in prior.required)
    assert prior.log_weight(causes) == pytest.approx(sum(map(prior.log_odds, causes)) + absorbed)


def test_a_cause_of_forty_is_weighed_without_listing_its_subsets():
    prior, everyone = CausePrior(ap.Knowledge().bind(range(40))), (1 << 40) - 1
    absorbed = sum(40 / k * 3.0 ** (1 - k) for k in range(2, 40))
    assert prior.log_weight((everyone,)) - prior.log_odds(everyone) == pytest.approx(absorbed)


def test_modes_are_ranked_by_the_stated_prior():
    target, stated = (
        GraphTarget(ap.Knowledge().bind(list("ABC")), None),
        posterior_exact.default_prior(list("ABC")),
    )
    target.log_evidence = lambda part: 0.0
    logs = [target.log_posterior(MaskGraph.of(graph), target.log_evidence) for graph in stated]
    assert softmax(logs) == pytest.approx(list(stated.values()))
