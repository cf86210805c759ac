import itertools
import math

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import admg2pymc as ap
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.admg import split
from admg2pymc.inference import em, lanes
from admg2pymc.inference.circuit import Layouts, differentiate, lay_out
from admg2pymc.inference.evidence.quick import QuickEvidence
from admg2pymc.inference.mcmc.kernel import build_kernel
from examples.published import SWISS_FRANCS, count_table
from tests.oracles import posterior_exact

ONE_COMPONENT = ["A <-> B", "A -> B; A <-> B", "A <-> B <-> C; A -> C", "U [latent]; U -> {A B C}; C -> A"]


def component(data, text, table_concentration=0.5, counts=None):
    prior = ap.LatentClass(table_concentration=table_concentration)
    return plan_component(*split(ap.ADMG.parse(text)), tabulate(data, None, counts), prior)


def at(plan, states):
    return QuickEvidence(Layouts(plan).at(states), states)


def assert_anneals_to(plan, states, exact, runs=80):
    rng = np.random.default_rng(1)
    values = np.array([at(plan, states).anneal(4, rng)[0] for _ in range(runs)])
    error = values.std() / math.sqrt(runs)
    assert error < 0.05
    assert logsumexp(values) - math.log(runs) == pytest.approx(exact, abs=4 * error)


def test_annealing_gives_the_published_evidence_of_the_swiss_francs_table():
    assert_anneals_to(component(SWISS_FRANCS, "X <-> Y", 1.0, "count"), (2,), -117.48748)


@pytest.mark.parametrize("text", ONE_COMPONENT)
@pytest.mark.parametrize("concentration", [0.5, 2.0])
def test_annealing_gives_the_sum_over_hidden_states(text, concentration):
    graph = ap.ADMG.parse(text)
    data = ap.simulate(graph, 7, levels={"A": 3}, random_seed=2)
    exact = posterior_exact.log_evidence(data, graph, 2, concentration)
    assert_anneals_to(component(data, text, concentration), (2,) * len(graph.confounded), exact)


@pytest.mark.parametrize("scale", [100, 10**4, 10**8])
def test_annealing_is_exact_at_any_n_where_a_cause_of_one_state_leaves_a_closed_form(scale):
    counts = np.array([[3, 1], [2, 5]]) * scale
    margins = counts.sum(axis=0), counts.sum(axis=1)
    exact = sum(
        math.lgamma(a + 0.5) + math.lgamma(b + 0.5) - math.lgamma(a + b + 1) - math.log(math.pi)
        for a, b in margins
    )
    plan = component(count_table("AB", counts.ravel()), "A <-> B", counts="count")
    assert_anneals_to(plan, (1,), exact)
    assert at(plan, (1,)).approximate(np.random.default_rng(0)).log_evidence == pytest.approx(exact, abs=0.01)


def test_laplace_is_close_where_the_parameters_are_identified():
    table = count_table("ABC", [3700, 500, 480, 330, 520, 310, 350, 3810])
    plan, rng = component(table, "U [latent]; U -> {A B C}", counts="count"), np.random.default_rng(0)
    assert at(plan, (2,)).approximate(rng).log_evidence == pytest.approx(
        at(plan, (2,)).anneal(64, rng)[0], abs=0.5
    )


@settings(max_examples=20)
@given(st.sampled_from(ONE_COMPONENT), st.integers(3, 6), st.integers(0, 99))
def test_the_lower_bound_is_below_the_evidence_at_any_parameters(text, n, seed):
    graph = ap.ADMG.parse(text)
    data = ap.simulate(graph, n, random_seed=seed)
    model = lay_out(component(data, text))
    rng = np.random.default_rng(seed)
    theta = np.concatenate([rng.dirichlet(np.ones(size)) for size in np.diff(model.bounds)])
    assert em.expect(model, theta)[0] <= posterior_exact.log_evidence(data, graph, 2) + 1e-9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_vector_logarithm_is_good_to_rounding(dtype):
    row = lanes.aligned_zeros((1,), dtype)
    row[0] = np.geomspace(1e-30, 7, lanes.WIDTH)
    expected = np.log(row.astype(float))
    numba.njit(lambda row: lanes.store(row, 0, lanes.log(lanes.load(row, 0))))(row)
    np.testing.assert_allclose(row, expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("text", ONE_COMPONENT)
def test_the_circuit_the_samplers_elimination_and_a_plain_sum_agree(text):
    plan = component(
        ap.simulate(text, 500, levels={"A": 3}, prior=ap.LatentClass(table_concentration=20), random_seed=1),
        text,
    )
    circuit = lay_out(plan)
    theta = em.random_parameters(circuit, np.random.default_rng(1))
    slopes, values = np.empty((2, circuit.size))
    values[: len(theta)] = theta
    numba.njit(lambda *arguments: differentiate(*arguments))(circuit, values, slopes, True)
    states = np.indices(plan.sizes).reshape(len(plan.sizes), -1).T
    plain = theta[circuit.base[:, None] + states @ circuit.strides.T].prod(axis=2).sum(axis=1)
    tables, weights = np.split(np.log(theta)[None], [plan.table_entries], axis=1)
    eliminated = build_kernel(plan).summed_probabilities(tables, weights)
    assert values[-len(plain) :] == pytest.approx(plain)
    assert eliminated == pytest.approx(plain)


def test_cells_share_the_partial_sums_of_a_large_cause():
    text = "U [latent]; U -> {A B C D E F}"
    cells = pd.DataFrame(itertools.product(range(3), repeat=6), columns=list("ABCDEF"))
    circuit = Layouts(component(cells, text)).at((4,))
    # The root has a product for each cell and state. Taking one factor after another would add half as many.
    assert 729 * 4 < len(circuit.left) < 1.2 * 729 * 4
