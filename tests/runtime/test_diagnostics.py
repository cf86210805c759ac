import numpy as np
import pytest

import admg2pymc as ap
from admg2pymc.inference.mcmc import run
from admg2pymc.inference.mcmc.kernel import Kernel
from admg2pymc.runtime.diagnostics import diagnose
from examples.published import INSTRUMENT, VITAMIN_A

RNG = np.random.default_rng(0)
NOISE, CELLS, SQUARES = 30 * RNG.normal(size=(4, 4000)), RNG.random((4, 4000, 5)), RNG.random((4, 4000))
APART = np.array([[0], [0], [1], [1]])


def test_independent_draws_pass_with_their_usual_error():
    diagnosis = diagnose(NOISE, CELLS, SQUARES, None, 0.5)
    assert diagnosis.problems == ()
    assert 0.95 < diagnosis.mcse / (30 / np.sqrt(NOISE.size)) < 1.7


def test_the_error_includes_a_spread_between_chains_that_rhat_misses():
    diagnosis = diagnose(NOISE + 7 * APART, CELLS, SQUARES, None, 0.5)
    assert diagnosis.rhat < 1.01
    assert diagnosis.mcse > 1.7


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((NOISE + 30 * APART, CELLS, SQUARES, None), "R-hat"),
        ((NOISE, CELLS, SQUARES + APART, None), "different modes"),
        ((NOISE, CELLS + APART[..., None], SQUARES, None), "a cell's probability"),
        ((NOISE, CELLS, SQUARES, 3), "3 round trips"),
        ((NOISE[:1], CELLS[:1], SQUARES[:1], None), "one chain"),
        ((np.where(NOISE > 90, np.inf, NOISE), CELLS, SQUARES, None), "zero likelihood"),
    ],
)
def test_each_failure_is_named(arguments, problem):
    assert problem in diagnose(*arguments, 0.5).problems[0]


def test_the_target_sets_the_error_and_draws_turns_it_off():
    options = {"counts": "count", "random_seed": 1, "target_mcse": 0.15}
    assert ap.score(INSTRUMENT, VITAMIN_A, **options).mcse <= 0.15
    fixed = ap.score(INSTRUMENT, VITAMIN_A, draws=1500, **options)
    assert fixed.components["X", "Y"].idata.posterior["loglik"].shape == (4, 1500)


def test_a_spent_budget_stops_the_run_and_says_so(monkeypatch):
    monkeypatch.setattr(run, "BUDGET_SECONDS", 0.5)
    with pytest.warns(ap.ConvergenceWarning, match="budget was spent"):
        result = ap.score(INSTRUMENT, VITAMIN_A, counts="count", random_seed=1, target_mcse=0.001)
    assert result.mcse > 0.001


def test_a_ladder_leaves_its_swap_rates_and_round_trips_in_the_trace():
    part = ap.score(INSTRUMENT, VITAMIN_A, counts="count", temperatures=6, random_seed=1).components["X", "Y"]
    stats = part.idata.sample_stats
    assert stats["swap_rate"].shape == (4, 5)
    assert (stats["swap_rate"] > 0.1).all()
    assert stats["round_trips"][:, -1].sum() >= 20


@pytest.mark.parametrize("function", [ap.score, ap.fit])
def test_one_chain_is_not_lengthened_for_a_check_that_it_cannot_pass(function, monkeypatch):
    scans, scan = [], Kernel.scan
    monkeypatch.setattr(Kernel, "scan", lambda *given: scans.append(1) or scan(*given))
    with pytest.warns(ap.ConvergenceWarning, match="one chain"):
        function("X <-> Y", ap.simulate("X <-> Y", 100, random_seed=1), chains=1, random_seed=1)
    assert len(scans) < 40  # the budget would pay for hundreds
