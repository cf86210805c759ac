"""Both samplers against exact sums, within four of their own errors."""

import itertools

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from examples.published import SWISS_FRANCS, count_table
from tests.oracles import exact
from tests.oracles.exact import Member

pytestmark = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")


def cells(variables, counts):
    return dict(zip(itertools.product((0, 1), repeat=len(variables)), counts, strict=True))


def observed(variables, counts):
    return {cell: count for cell, count in cells(variables, counts).items() if count}


PAIR = [40, 9, 3, 28]
CHAIN_OF_TWO = [180, 20, 60, 240]
COLLIDER = [50, 5, 12, 33, 8, 41, 30, 21]
SPARSE = [25, 0, 0, 0, 0, 0, 9, 16]
TWO_CAUSES = [Member(0, (), (0,)), Member(1, (), (0, 1)), Member(2, (), (1,))]
# name: graph, variables, counts, prior, component, exact values
CASES = {
    "8 states over 4 cells": (
        *("X <-> Y", "XY", PAIR, ap.Canonical(states=8), "XY"),
        lambda: exact.without_parents(PAIR, 8, 0.5),
    ),
    "Z -> X at 2 states": (
        *("Z -> X", "ZX", CHAIN_OF_TWO, ap.Canonical(states=2), "X"),
        lambda: exact.one_state_per_cell([Member(1, (0,), (0,))], cells("ZX", CHAIN_OF_TWO), 2, 1.0),
    ),
    "X -> Y <-> Z at 4 states": (
        *("X -> Y; Y <-> Z", "XYZ", COLLIDER, ap.Canonical(states={("Y", "Z"): 4}), "YZ"),
        lambda: exact.one_state_per_cell(
            [Member(1, (0,), (0,)), Member(2, (), (0,))], cells("XYZ", COLLIDER), 4, 1.0
        ),
    ),
    "two hidden causes": (
        *("A <-> B; B <-> C", "ABC", SPARSE, ap.Canonical(states={("A", "B"): 3, ("B", "C"): 2}), "ABC"),
        lambda: exact.by_quadrature(TWO_CAUSES, observed("ABC", SPARSE), [3, 2], 1.0),
    ),
    "a parent, default states": (
        *("Z -> X", "ZX", PAIR, ap.Canonical(), "X"),
        lambda: exact.by_quadrature([Member(1, (0,), (0,))], cells("ZX", PAIR), [4], 1.0),
    ),
    "a member as parent, an empty cell": (
        *("X -> Y; X <-> Y", "XY", [30, 1, 0, 19], ap.Canonical(), "XY"),
        lambda: exact.by_quadrature(
            [Member(0, (), (0,)), Member(1, (0,), (0,))], observed("XY", [30, 1, 0, 19]), [4], 1.0
        ),
    ),
    "sleeping states, a rare and an empty cell": (
        *("X <-> Y", "XY", [900, 1, 0, 99], ap.Canonical(states=100), "XY"),
        lambda: exact.without_parents([900, 1, 0, 99], 100, 0.04),
    ),
    "billions of rows": (
        *("X <-> Y", "XY", [3 * 10**9, 2, 10**5, 10**9], ap.Canonical(states=8), "XY"),
        lambda: exact.without_parents([3 * 10**9, 2, 10**5, 10**9], 8, 0.5),
    ),
}


def run(function, case, **options):
    graph, variables, counts, prior, members, truth = CASES[case]
    result = function(
        graph, count_table(variables, counts), counts="count", prior=prior, random_seed=1, **options
    )
    return result.components[tuple(members)], truth()


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_gives_the_exact_wbic(case):
    part, truth = run(ap.score, case, target_mcse=0.3 if "billions" in case else 0.1)
    assert part.converged
    assert abs(part.wbic - truth.wbic) < 4 * part.mcse


@pytest.mark.parametrize("case", list(CASES)[:4])
def test_plain_chains_give_the_exact_wbic_without_a_ladder(case):
    part, truth = run(ap.score, case, temperatures=1, draws=20_000)
    assert part.temperatures == 1
    assert abs(part.wbic - truth.wbic) < 4 * part.mcse < 1


@pytest.mark.parametrize("case", ["8 states over 4 cells", "two hidden causes"])
@pytest.mark.slow
def test_pymc_gives_the_exact_wbic(case):
    part, truth = run(ap.score, case, sampler="pymc", draws=700, tune=200)
    assert part.converged or "two hidden" in case
    assert abs(part.wbic - truth.wbic) < 4 * part.mcse < 2


@pytest.mark.parametrize("case", ["Z -> X at 2 states", "X -> Y <-> Z at 4 states"])
@pytest.mark.slow
def test_pymc_does_not_claim_convergence_with_few_states(case):
    part, _ = run(ap.score, case, sampler="pymc", draws=20, tune=20, chains=2)
    assert not part.converged
    assert "fewer states than the default" in part.problems[-1]


@pytest.mark.parametrize("case", CASES)
def test_the_evidence_and_its_support_are_exact(case):
    part, truth = run(ap.evidence, case)
    assert part.converged
    assert abs(part.log_evidence - truth.log_evidence) < 4 * part.mcse <= 0.4
    assert abs(part.log_support - truth.log_support) < 4 * part.mcse


@pytest.mark.slow
def test_a_support_too_small_for_prior_draws_is_found():
    counts = list(range(20, 47))
    truth = exact.without_parents(counts, 27, 4 / 27)
    data = count_table("ABC", counts, range(3))
    result = ap.evidence("U [latent]; U -> {A B C}", data, counts="count", random_seed=1, target_mcse=0.2)
    assert truth.log_support == pytest.approx(-24.43, abs=0.01)
    assert abs(result.log_support - truth.log_support) < 4 * result.mcse
    assert abs(result.log_evidence - truth.log_evidence) < 4 * result.mcse <= 0.8


def test_latent_classes_give_the_published_evidence_of_the_swiss_francs():
    prior = ap.LatentClass(states=2, concentration=1, table_concentration=1)
    result = ap.evidence(
        "X <-> Y", SWISS_FRANCS, counts="count", prior=prior, random_seed=1, target_mcse=0.02
    )
    assert abs(result.log_evidence + 117.48748) < 4 * result.mcse <= 0.08


@pytest.mark.parametrize("concentration", [0.05, 0.5])
def test_the_latent_class_kernel_with_one_state_gives_the_closed_form(concentration):
    data = count_table("ZXY", [700, 1, 0, 30, 12, 400, 90, 250])
    options = {"counts": "count", "random_seed": 1, "target_mcse": 0.15}
    closed = ap.score("Z -> X -> Y", data, prior=ap.LatentClass(table_concentration=concentration), **options)
    sampled = ap.score("Z -> X -> Y; X <-> Y", data, prior=ap.LatentClass(1, 1, concentration), **options)
    assert closed.mcse == 0
    assert abs(sampled.wbic - closed.wbic) < 4 * sampled.mcse


def test_latent_classes_with_two_causes_match_importance_sampling_from_the_prior():
    counts = np.array([7, 1, 0, 2, 1, 0, 3, 6])
    rng, size = np.random.default_rng(0), 400_000
    u, v = rng.dirichlet([1, 1], size), rng.dirichlet([1, 1, 1], size)
    a, b, c = (rng.dirichlet([0.5, 0.5], (size, *shape)) for shape in [(2,), (2, 2, 3), (3,)])
    joint = np.einsum("su,sv,sua,sauvb,svc->sabc", u, v, a, b, c, optimize=True).reshape(size, 8)
    loglik = np.log(joint) @ counts
    weights = np.exp(loglik / np.log(counts.sum()))
    weights /= weights.sum()
    expected = -weights @ loglik
    own_error = np.sqrt(weights**2 @ (loglik + expected) ** 2)

    prior = ap.LatentClass({("A", "B"): 2, ("B", "C"): 3})
    data = count_table("ABC", counts)
    result = ap.score(
        "A -> B; A <-> B; B <-> C", data, counts="count", prior=prior, random_seed=1, target_mcse=0.03
    )
    assert abs(result.wbic - expected) < 4 * np.hypot(result.mcse, own_error) < 0.15


@pytest.mark.parametrize("prior", [ap.Canonical(), ap.LatentClass()], ids=["Canonical", "LatentClass"])
def test_the_learning_coefficient_of_a_dag_is_half_its_parameters(prior):
    data = count_table("ZXY", [21000, 9000, 6000, 14000, 12000, 7000, 8000, 23000])
    result = ap.evidence("Z -> X -> Y; Z -> Y", data, counts="count", prior=prior, random_seed=1)
    assert result.learning_coefficient == pytest.approx(3.5, rel=0.1)


def test_k2_and_bic_equal_bnlearn(shared_data):
    data = pd.read_csv(shared_data / "tables" / "coronary.csv")
    known = pd.read_csv(shared_data / "tables" / "coronary_bnlearn_scores.csv").set_index("score")
    prior = ap.LatentClass(table_concentration=1)
    k2 = ap.evidence(known.modelstring["k2"], data, counts="count", prior=prior)
    bic = ap.compare({"dag": known.modelstring["bic"]}, data, counts="count", criterion="bic")
    assert k2.log_evidence == pytest.approx(known.value["k2"], abs=1e-6)
    assert -bic.score["dag"] == pytest.approx(known.value["bic"], abs=1e-6)


def test_a_target_that_needs_more_draws_than_are_freely_stored_is_met():
    part, truth = run(ap.score, "8 states over 4 cells", target_mcse=0.014)
    assert part.ess > 110_000
    assert abs(part.wbic - truth.wbic) < 4 * part.mcse <= 0.056
