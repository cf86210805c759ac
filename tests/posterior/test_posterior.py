"""The posterior given data, against exact sums and between its two methods."""

import dataclasses
import functools
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import networkx as nx
import numba
import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.masks import positions
from admg2pymc.inference.evidence.quick import Approximation
from admg2pymc.posterior import enumeration, evidences
from admg2pymc.posterior.estimates import Annealing, Estimate, Term
from examples.published import INSTRUMENT, WISCONSIN, count_table
from tests.oracles import posterior_exact

TWO_STATES = ap.LatentClass(states=2)
FEW_ROWS = pd.DataFrame({"A": [0, 0, 1, 1], "B": [0, 0, 1, 1], "C": [1, 1, 0, 1]}).astype("category")


class CopyingExecutor(ThreadPoolExecutor):
    """Shares no object with its tasks, like a pool of processes."""

    def submit(self, function, *arguments):
        task = pickle.dumps(functools.partial(function, *arguments))
        return super().submit(lambda: pickle.loads(pickle.dumps(pickle.loads(task)())))


def by_edge(posterior):
    return posterior.edges().set_index(["source", "kind", "target"]).sort_index()


@functools.cache
def instrument(method):
    return ap.graph_posterior(ap.simulate(INSTRUMENT, 300, random_seed=3), method=method, random_seed=1)


@functools.cache
def few_rows():
    found = ap.graph_posterior(FEW_ROWS, prior=TWO_STATES, target_mcse=0.003, random_seed=1)
    return found, posterior_exact.posterior(FEW_ROWS, [2])


def test_edges_and_ancestry_are_the_exact_sums():
    found, exact = few_rows()
    for edge, row in by_edge(found).iterrows():
        expected = sum(p for graph, p in exact.items() if posterior_exact.has_edge(graph, *edge))
        assert row.probability == pytest.approx(expected, abs=4 * row.mcse)
    paths = {graph: nx.transitive_closure(nx.DiGraph(list(graph.directed))) for graph in exact}
    for row in found.ancestry().itertuples():
        expected = sum(p for graph, p in exact.items() if paths[graph].has_edge(row.source, row.target))
        assert row.probability == pytest.approx(expected, abs=4 * row.mcse)


def test_top_sums_the_graphs_that_are_equivalent():
    found, exact = few_rows()
    top = found.top(100)
    assert top.probability.sum() == pytest.approx(1)
    assert top.probability.is_monotonic_decreasing
    assert list(found.top(3).graph) == list(top.graph[:3])
    for row in top.head(3).itertuples():
        assert set(row.members) == {graph for graph in exact if ap.equivalent(graph, row.graph)}
        assert row.probability == pytest.approx(sum(map(exact.get, row.members)), abs=4 * row.mcse)


def test_the_number_of_states_is_summed_over():
    data = pd.DataFrame({"A": [0, 0, 1, 1, 2, 2, 2], "B": [0, 0, 1, 1, 2, 2, 2]}).astype("category")
    found = ap.graph_posterior(data, target_mcse=0.003, random_seed=1)
    for graph, expected in posterior_exact.posterior(data, [2, 3, 4]).items():
        assert found.probability(graph) == pytest.approx(expected, abs=4 * found.mcse(graph))


def test_mcmc_agrees_with_enumeration_on_three_variables():
    exact, sampled = instrument("auto"), instrument("mcmc")
    assert (exact.method, sampled.method) == ("enumerate", "mcmc")
    assert exact.converged and sampled.converged
    assert (by_edge(exact) - by_edge(sampled)).probability.abs().max() < 0.03


def test_mcmc_agrees_with_enumeration_on_four_variables_with_knowledge():
    data = ap.simulate("W -> X -> Y -> Z; X <-> Z", 500, generator="paper", random_seed=4)
    knowledge = ap.Knowledge(tiers=list("WXYZ"), randomized="W", beliefs={"X <-> Z": 0.5})
    exact, sampled = (
        ap.graph_posterior(data, knowledge=knowledge, method=method, random_seed=seed)
        for seed, method in enumerate(["enumerate", "mcmc"])
    )
    assert exact.converged and sampled.converged
    assert (by_edge(exact) - by_edge(sampled)).probability.abs().max() < 0.03


def test_a_broken_bell_inequality_rules_out_a_hidden_cause_alone():
    wins = [40 if a ^ b == x & y else 1 for x, y, a, b in itertools.product((0, 1), repeat=4)]
    knowledge = ap.Knowledge(tiers=[["X"], ["Y"], ["A"], ["B"]], randomized=["X", "Y"], forbidden="Y -> A")
    found = ap.graph_posterior(count_table("XYAB", wins), counts="count", knowledge=knowledge, random_seed=1)
    assert found.probability("X -> B") > 0.999


def test_arviz_diagnoses_the_traces():
    sampled = instrument("mcmc")
    present = sampled.idata.posterior["present"]
    assert present.dims == ("chain", "draw", "edge")
    assert float(present.sel(edge="Z -> X").mean()) == pytest.approx(sampled.probability("Z -> X"))
    assert float(az.rhat(sampled.idata)["present"].max()) < 1.05
    assert instrument("auto").idata is None


def test_a_short_run_says_that_it_has_not_converged():
    with pytest.warns(ap.ConvergenceWarning, match="two chains of 100 draws"):
        found = ap.graph_posterior(FEW_ROWS, method="mcmc", draws=20, tune=20, random_seed=1)
    assert not found.converged
    assert "NOT CONVERGED" in repr(found)


def test_evidences_that_are_left_rough_are_not_passed_as_converged(monkeypatch):
    monkeypatch.setattr(enumeration, "_BUDGET", 0)
    monkeypatch.setattr(enumeration, "_POLISH", 0)
    monkeypatch.setattr(evidences, "_TRIFLE", 0)
    data = ap.simulate("A <-> B", 2000, levels=8, random_seed=1)
    with pytest.warns(ap.ConvergenceWarning, match="too rough"):
        found = ap.graph_posterior(data, random_seed=1)
    assert not found.converged
    assert found.approximate_share > 0.5
    assert "rests on Laplace" in repr(found)


@pytest.mark.slow
def test_a_cause_of_many_variables_is_found_though_every_step_toward_it_is_bad():
    rng = np.random.default_rng(1)
    data = pd.DataFrame((rng.random((600, 1)) < 0.5) ^ (rng.random((600, 6)) < 0.15), columns=list("ABCDEF"))
    with pytest.warns(ap.ConvergenceWarning, match="two chains"):
        found = ap.graph_posterior(data, prior=TWO_STATES, chains=1, draws=50, tune=20, random_seed=1)
    assert found.top(1).graph[0].confounded == ap.ADMG([], [tuple("ABCDEF")]).confounded


def test_a_family_has_its_closed_form_however_wide_its_table():
    data = ap.simulate(ap.ADMG(nodes=list("ABCDE")), 300, levels=20, random_seed=1)
    estimator = evidences.Estimator(tabulate(data), ap.LatentClass(), 0)
    for parents in (0, 0b10, 0b110, 0b1110, 0b11110):
        rows = data.groupby([np.zeros(300), *data.columns[1 : parents.bit_length()]], observed=True).A
        exact = posterior_exact.dirichlet_evidence(rows.value_counts().unstack().to_numpy())
        assert estimator.family(0, parents) == pytest.approx(exact)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_a_seed_gives_the_same_result_on_an_executor(method):
    knowledge = ap.Knowledge(tiers=list("XEMY"), randomized=["X", "M"])
    arguments = {"counts": "count", "knowledge": knowledge, "method": method, "random_seed": 5}
    arguments |= {"draws": 200, "tune": 100, "target_mcse": 0.1}
    alone = ap.graph_posterior(WISCONSIN, **arguments).edges()
    for pool in (ThreadPoolExecutor, CopyingExecutor):
        with pool(2) as executor:
            pd.testing.assert_frame_equal(
                ap.graph_posterior(WISCONSIN, executor=executor, **arguments).edges(), alone
            )


def test_the_calls_own_threads_give_the_serial_result(monkeypatch):
    data = ap.simulate("A -> B -> C; A <-> C", 200, levels=3, random_seed=1)
    arguments = {"knowledge": ap.Knowledge(tiers=list("ABC")), "method": "mcmc", "random_seed": 1}
    arguments |= {"prior": TWO_STATES, "draws": 200, "tune": 50, "target_mcse": 0.1}
    edges = []
    for cores in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", cores)
        edges.append(ap.graph_posterior(data, **arguments).edges())
    pd.testing.assert_frame_equal(*edges)


def test_resampled_draws_follow_their_new_weights():
    sample = instrument("mcmc")._sample
    weights = sample.probabilities * (1 + 2 * sample.edges()[:, 0])
    reweighted = dataclasses.replace(sample, probabilities=weights / weights.sum())
    resampled = reweighted.resampled(1000)
    assert resampled.trace.shape == (4, 1000)
    assert reweighted.distance_to(resampled) < 0.02 < sample.distance_to(resampled)


def as_families(self, part):
    """Stands in for a component's evidence, so that the causes' posterior is their prior."""
    exact = sum(map(self.family, positions(part.members), part.parents))
    term = Term.of((2,), Approximation(exact, exact, exact, 1.0))
    return Estimate.of([term.with_run(Annealing(1, exact, 0.0))], 1, settled=True)


@pytest.mark.slow
def test_the_final_sample_does_not_adapt(monkeypatch):
    monkeypatch.setattr(evidences.Estimator, "approximate", as_families)
    monkeypatch.setattr(
        evidences.Estimator, "glimpse", lambda self, part, *_, **__: as_families(self, part).log_evidence
    )
    data = ap.simulate(ap.ADMG(nodes=list("ABCDEFGH")), 200, random_seed=1)
    exact = -np.expm1(
        -sum(rate for s, rate in posterior_exact.cause_rates(list(data)).items() if s[:2] == ("A", "B"))
    )
    runs = [
        ap.graph_posterior(data, draws=1000, tune=100, target_mcse=0.1, random_seed=seed) for seed in range(4)
    ]
    means = [run.edges().query("kind == '<->'").probability.mean() for run in runs]
    errors = [np.sqrt((run.edges().query("kind == '<->'").mcse ** 2).mean() / 8) for run in runs]
    assert exact == pytest.approx(0.101, abs=0.0005)
    assert np.mean(means) == pytest.approx(exact, abs=3 * np.mean(errors) / 2)


def test_an_evidence_far_above_what_laplace_allows_is_sampled_as_often_as_it_should_be(monkeypatch):
    def underrated(self, part):
        estimate = as_families(self, part)
        return estimate._replace(most=estimate.log_evidence - 50, settled=False)

    monkeypatch.setattr(evidences.Estimator, "approximate", underrated)
    monkeypatch.setattr(evidences.Estimator, "settle", lambda _, part, fit: fit._replace(settled=True))
    data = ap.simulate(ap.ADMG(nodes=list("AB")), 50, random_seed=1)
    found = ap.graph_posterior(data, method="mcmc", random_seed=1)
    assert found.probability("A <-> B") == pytest.approx(-np.expm1(-1 / 3), abs=4 * found.mcse("A <-> B"))
