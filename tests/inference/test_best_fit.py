import itertools

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.compiler.assumptions import restrictions_of
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.planner import plan_of_any_size
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.admg import as_graph
from admg2pymc.inference.best_fit import best_fit
from admg2pymc.inference.fit_bounds import markov_bound
from admg2pymc.inference.mixtures import fit_one_cause


def fits(text, data, assume=(), **roles):
    graph = as_graph(text)
    table = tabulate(data, graph.nodes, "count", **roles)
    restrictions = restrictions_of(assume, graph, table.levels)
    found = [
        best_fit(plan_of_any_size(block, table, ap.Canonical(), restrictions))
        for block in blocks(graph, table)
    ]
    for fit in found:
        assert fit.loglik <= fit.upper
        assert fit.plan.data.counts @ np.log(fit.probability) == pytest.approx(fit.loglik, abs=0.01)
    return found


def cells(names, counts, levels=(0, 1)):
    rows = list(itertools.product(levels, repeat=len(names)))
    return pd.DataFrame(rows, columns=list(names)).assign(count=counts)


def own_loglik(counts):
    return counts @ np.log(counts / counts.sum())


def test_one_cause_of_many_variables_is_saturated_and_never_refused():
    counts = np.random.default_rng(0).integers(1, 9, 2**13)
    (fit,) = fits("U [latent]; U -> {A B C D E F G H I J K L M}", cells("ABCDEFGHIJKLM", counts))
    assert fit.loglik == fit.upper == pytest.approx(own_loglik(counts))


@pytest.mark.parametrize("graph", ["X -> Y", "X -> Y; X <-> Y", "Z -> {X Y}; X <-> Y"])
def test_closed_forms_agree_with_the_mixture_of_types(graph):
    data = cells("XYZ", np.arange(1, 9))
    data = pd.concat([data.assign(set=""), data.assign(set="X", count=np.arange(8, 0, -1))])
    for rows in (data, data[data["set"] == ""]):
        for fit in fits(graph, rows, intervened="set"):
            assert fit.loglik == pytest.approx(fit_one_cause(fit.plan).loglik, abs=1e-4)


def test_two_causes_reach_the_bound_that_their_independence_sets():
    counts = np.array([90, 30, 40, 50, 20, 60, 35, 80])
    (fit,) = fits("A <-> B; B <-> C", cells("ABC", counts))
    ends = counts.reshape(2, 2, 2).sum(axis=1)
    dependence = own_loglik(ends.ravel()) - own_loglik(ends.sum(axis=0)) - own_loglik(ends.sum(axis=1))
    assert fit.converged and fit.upper == pytest.approx(own_loglik(counts) - dependence)
    assert fit.loglik == pytest.approx(fit.upper, abs=0.05)


def test_a_triangle_cannot_make_three_copies_of_a_coin():
    (fit,) = fits(
        ap.ADMG(confounded=map(tuple, ["AB", "BC", "AC"])), cells("ABC", [100, 1, 1, 1, 1, 1, 1, 100])
    )
    assert fit.loglik < fit.upper - 20


def test_several_causes_keep_an_assumption():
    """A falls with Z, so the best model in which it may only rise ignores Z."""
    counts = np.einsum("za,bc->zabc", [[1, 3], [3, 1]], [[10, 10], [10, 10]]).ravel()
    fit, _ = fits("Z -> A; A <-> B; B <-> C", cells("ZABC", counts), ["A(Z=1) >= A(Z=0)"])
    assert fit.converged and fit.loglik == pytest.approx(counts.sum() * np.log(1 / 8), abs=0.05)


def test_gaps_join_a_complete_dag_into_a_block_that_fits_as_one_cause_does():
    data = cells("XY", [50, 10, 7, 20, 40, 9, 11, 3, 0], (0, 1, None))
    (dag,), (cause,) = (fits(graph, data, missing="model") for graph in ("X -> Y", "X <-> Y"))
    assert dag.converged and dag.loglik == pytest.approx(cause.loglik, abs=0.01)


def test_the_bound_pools_the_regimes_that_share_a_factor():
    """Setting X leaves Y its margin, which is all that `X <-> Y` claims."""
    data = cells("XY", [40, 10, 5, 45])
    data = pd.concat([data.assign(set=""), data.assign(set="X", count=[70, 10, 20, 30])])
    (fit,) = fits("X <-> Y", data, intervened="set")
    assert markov_bound(fit.plan) == pytest.approx(fit.loglik, abs=1e-4)
