"""That the constraints are true of the graph's models, and the p-values are what they claim."""

from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

import admg2pymc as ap
from admg2pymc.constraints.association import Discrepancy, associations
from admg2pymc.constraints.separations import separations
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.masks import MaskGraph, names_in
from examples.studies.check_calibration import TRUE, frame, measure, random_graph, random_model

SEEDS = st.integers(0, 10**6)


def test_the_moments_are_those_of_all_permutations():
    def discrepancy(first, second):
        table = tabulate(pd.DataFrame({"A": first, "B": second}))
        return associations(table, 0, [table.column("B")], 0 * table.counts)[0][0]

    found = [discrepancy(order, [0, 0, 0, 1, 1, 2]) for order in set(permutations([0, 0, 0, 1, 1, 2]))]
    every = Discrepancy(*np.transpose(found))
    assert every.df == pytest.approx(every.deviance.mean())
    assert every.mean == pytest.approx(every.pearson.mean())
    assert every.variance == pytest.approx(every.pearson.var())


@given(SEEDS)
@settings(max_examples=20)
def test_the_statistics_count_the_empty_cells(seed):
    data = pd.DataFrame(np.random.default_rng(seed).integers([6, 7, 2], size=(40, 3)), columns=list("ABS"))
    table = tabulate(data)
    ((found, share),) = associations(table, 0, [table.column("B")], table.groups("S"))
    dense = [pd.crosstab(rows["A"], rows["B"]).to_numpy() for _, rows in data.groupby("S")]
    for statistic, power in ((found.pearson, 1), (found.deviance, 0)):
        assert statistic == pytest.approx(sum(chi2_contingency(t, False, power).statistic for t in dense))
    assert share == pytest.approx(
        sum(np.abs(t - chi2_contingency(t).expected_freq).sum() for t in dense) / 80
    )


@given(SEEDS)
@settings(max_examples=40)
def test_the_independences_are_those_of_d_separation(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, 6, 0.3, rng.integers(5))
    dag, nodes, found = graph.to_networkx(), graph.nodes, set()
    for variable, other, blanket, steps in separations(MaskGraph.of(graph), 63):
        if not steps:
            found.add(frozenset({nodes[variable], nodes[other]}))
            assert nx.is_d_separator(dag, nodes[variable], nodes[other], set(names_in(blanket, nodes)))
    for pair in permutations(nodes, 2):
        separable = nx.find_minimal_d_separator(dag, *pair, restricted=set(nodes)) is not None
        assert separable == (frozenset(pair) in found)


def assert_nothing_is_broken(graph, rng, regimes=("",), **options):
    joint = random_model(graph, rng, concentration=0.5, **options)
    data = pd.concat(frame(graph.nodes, np.rint(1e10 * joint(done))).assign(set=done) for done in regimes)
    result = ap.check(graph, data, counts="count", intervened="set", random_seed=1)
    rows = result.constraints()
    assert (rows["value"] <= rows["bound"] + 1e-4).all() and not result.refuted
    return rows


@given(SEEDS)
@settings(max_examples=25)
def test_a_models_own_table_breaks_nothing(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, 5, 0.5, 1)
    assert_nothing_is_broken(graph, rng, ["", *graph.nodes[: seed % 3]], impossible=0.2 * (seed % 2))


@pytest.mark.parametrize(
    "text",
    [
        "A -> B -> C -> D; A -> C; B <-> D",
        "B -> C -> D; A <-> B; B <-> D",
        "A -> B -> C -> D -> E; U [latent]; U -> {A C E}",
    ],
)
def test_verma_constraints_are_found_and_hold(text):
    rows = assert_nothing_is_broken(ap.ADMG.parse(text), np.random.default_rng(0), states=2)
    assert "verma" in set(rows["kind"])


@pytest.mark.slow
def test_few_true_graphs_are_refuted():
    """Three of each family. At a true rate of 5%, more than 7 of 54 has a chance of 0.5%."""
    p_values = [row["p"] for family in TRUE for row in measure("true", family, 0, 3)]
    assert np.count_nonzero(np.less_equal(p_values, 0.05)) <= 7
