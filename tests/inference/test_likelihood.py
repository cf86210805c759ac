"""The reference likelihood against its definition, and every translation of it against the reference."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import beta

import admg2pymc as ap
from admg2pymc.compiler.gaps import blocks
from admg2pymc.compiler.plan import NO_FACTOR
from admg2pymc.compiler.planner import plan_component
from admg2pymc.data.frames import tabulate
from admg2pymc.inference import em
from admg2pymc.inference.best_fit import THOROUGH, best_fit
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.conjugate import Conjugate
from admg2pymc.inference.likelihood import cell_probabilities
from admg2pymc.inference.mcmc.kernel import build_kernel
from admg2pymc.inference.mcmc.parameters import draw_parameters
from admg2pymc.inference.mcmc.start import start
from admg2pymc.inference.mcmc.tempering import Replicas
from admg2pymc.inference.settings import Sampling
from admg2pymc.runtime.diagnostics import effective_draws, standard_error

PAIRS = list(itertools.combinations("ABCD", 2))
graphs = st.builds(
    ap.ADMG,
    st.sets(st.sampled_from(PAIRS), max_size=4),
    st.sets(st.sampled_from([*PAIRS, tuple("ABC")]), min_size=1, max_size=3),
    st.just(list("ABCD")),
)


def widest_plan(graph, prior, seed, gaps=True):
    """Of rows in which B was sometimes set, and A sometimes missing."""
    rows = ap.simulate(graph, 200, levels={"B": 3}, intervened=[None, "B"], random_seed=seed)
    rows.loc[:: 7 if gaps else len(rows), "A"] = np.nan if gaps else 0
    table = tabulate(rows, None, missing="model", intervened="set")
    return plan_component(max(blocks(graph, table), key=lambda block: len(block.members)), table, prior)


def swept(plan, seed):
    """Parameters that a compiled sweep reached, and the log-likelihood that it has for them."""
    rng = np.random.default_rng(seed)
    replicas = Replicas.of(*(part[None] for part in start(plan, rng)))
    trace, draws = build_kernel(plan).scan(replicas, np.array([[[1.0, np.inf]]]), 3, rng, kept=3)
    return draws.parameters(plan), trace.loglik[:, 0]


def by_definition(plan, tables, weights):
    cells, observation = plan.completions
    total = np.zeros(len(observation))
    for state in itertools.product(*map(range, plan.sizes)):
        term = np.full(len(total), math.prod(shares[k] for shares, k in zip(weights, state, strict=True)))
        for mechanism, table, rows, values in zip(plan.mechanisms, tables, *plan.locate(cells), strict=True):
            entries = table[rows, *(state[latent] for latent in mechanism.latents)]
            chance = entries == values if entries.ndim == 1 else entries[np.arange(len(rows)), values]
            term *= np.where(values == NO_FACTOR, 1, chance)
        total += term
    return np.bincount(observation, total)


@settings(max_examples=15)
@given(graph=graphs, seed=st.integers(0, 1000), functions=st.booleans())
def test_the_reference_is_the_sum_over_joint_states(graph, seed, functions):
    plan, rng = (
        widest_plan(graph, (ap.Canonical if functions else ap.LatentClass)(states=3), seed),
        np.random.default_rng(seed),
    )
    tables = [
        rng.integers(each.levels, size=(2, *each.shape))
        if functions
        else rng.dirichlet(np.ones(each.levels), (2, *each.shape))
        for each in plan.mechanisms
    ]
    weights = [rng.dirichlet(np.ones(states), 2) for states in plan.sizes]
    expected = by_definition(plan, [table[1] for table in tables], [shares[1] for shares in weights])
    assert cell_probabilities(plan, plan.data, tables, weights)[1] == pytest.approx(expected)


@pytest.mark.parametrize("prior", [ap.Canonical(), ap.LatentClass(3)], ids=["functions", "chances"])
@pytest.mark.parametrize(
    "graph", ["A -> B -> C; B <-> C; D", "A -> B; A <-> B; B <-> C; D"], ids=["one", "several"]
)
@pytest.mark.parametrize("gaps", [False, True])
def test_the_sweeps_hold_the_reference(prior, graph, gaps):
    plan = widest_plan(ap.ADMG.parse(graph), prior, 1, gaps)
    parameters, loglik = swept(plan, 1)
    assert np.log(cell_probabilities(plan, plan.data, *parameters)) @ plan.data.counts == pytest.approx(
        loglik
    )


@settings(max_examples=15)
@given(graph=graphs, seed=st.integers(0, 1000))
def test_the_circuit_of_em_and_the_layout_of_laplaces_method_hold_the_reference(graph, seed):
    plan = widest_plan(graph, ap.LatentClass(3), seed)
    (tables, weights), (cells, observation) = swept(plan, seed)[0], plan.completions
    circuit, reference = lay_out(plan), cell_probabilities(plan, plan.data, tables, weights)[0]
    occurring = [
        table[0, mechanism.row_of(cells)[np.unique(cells.groups(mechanism.parents), return_index=True)[1]]]
        for mechanism, table in zip(plan.mechanisms, tables, strict=True)
    ]
    theta = np.concatenate([*map(np.ravel, occurring), *(shares[0] for shares in weights)])
    assert em.probabilities(circuit, theta) == pytest.approx(reference)
    offsets = np.array(list(np.ndindex(plan.sizes))) @ circuit.strides.T
    terms = np.where(circuit.base[:, None] == NO_FACTOR, 1, theta[circuit.base[:, None] + offsets])
    assert np.bincount(observation, terms.prod(axis=2).sum(axis=1)) == pytest.approx(reference)


def test_a_hidden_variable_with_a_parent_is_a_column_that_is_always_missing():
    graph = ap.ADMG.parse("G -> U -> {A B C}; U [latent]")
    answers = np.array([[0.8, 0.2], [0.1, 0.9]])
    truth = np.einsum("gu,ua,ub,uc->gabc", [[0.9, 0.1], [0.3, 0.7]], answers, answers, answers).ravel()
    rows = pd.DataFrame(itertools.product([0, 1], repeat=4), columns=list("GABC")).assign(
        n=np.rint(1e4 * truth)
    )
    table = tabulate(rows, None, "n").with_unobserved({"U": (0, 1)})
    block = max(blocks(graph.drawn, table), key=lambda block: len(block.members))
    fit = best_fit(plan_component(block, table, ap.LatentClass()), effort=THOROUGH)
    assert block.members == tuple("ABCU")
    assert fit.loglik == pytest.approx(rows["n"] @ np.log(truth), abs=0.01)


def test_a_concentration_may_differ_by_level_and_by_state():
    """With one member, the posterior of its chance given each state is a mixture over how the rows are shared out."""
    table = tabulate(pd.DataFrame({"A": [0, 1, 1, 1], "B": 0}))
    plan = plan_component(*blocks(ap.ADMG.parse("A <-> B"), table), table, ap.LatentClass(2))
    mechanism = replace(plan.mechanisms[0], concentration=np.array([3.0, 0.7]))
    plan = replace(
        plan, mechanisms=(mechanism,), latents=(plan.latents[0]._replace(concentration=np.array([4.0, 1.0])),)
    )
    rng, size = np.random.default_rng(0), 400_000
    share, chances = rng.beta(4, 1, size), rng.beta(0.7, 3, (2, size))
    chance = share * chances[0] + (1 - share) * chances[1]
    (drawn,) = draw_parameters([plan], Sampling(random_seed=1))
    for draws, values in ((drawn.weights[0][..., 0], share), (drawn.tables[0][..., 0, 0, 1], chances[0])):
        exact = np.average(values, weights=chance**3 * (1 - chance))
        assert draws.mean() == pytest.approx(exact, abs=4 * standard_error(draws, effective_draws(draws)))
    assert lay_out(plan).alpha.tolist() == [3, 0.7, 3, 0.7, 4, 1]
    grid = beta(0.7, 3).ppf((np.arange(size // 10) + 0.5) / (size // 10))
    log_evidence = logsumexp(3 * np.log(grid) + np.log1p(-grid), b=1 / len(grid))
    assert Conjugate.of_table(plan, mechanism).log_evidence() == pytest.approx(log_evidence, abs=1e-3)
