"""Replicates that share nothing, the error that their spread gives, and runs that are stopped."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.data.frames import tabulate
from admg2pymc.graph.masks import MaskGraph
from admg2pymc.posterior import evidences
from admg2pymc.posterior.mcmc import rounds, sampling
from admg2pymc.posterior.options import Options
from admg2pymc.posterior.sample import GraphSample, collect, pooled
from admg2pymc.posterior.target import GraphTarget
from admg2pymc.runtime.clock import OutOfTime
from examples.studies.posterior_listable import gaps

QUICK = {"method": "mcmc", "draws": 200, "tune": 50, "target_mcse": 0.05, "random_seed": 1}
PAIR = ap.simulate("A <-> B", 50, random_seed=1)
_RNG = np.random.default_rng(1)
ONE_CAUSE = pd.DataFrame((_RNG.random((400, 1)) < 0.5) ^ (_RNG.random((400, 4)) < 0.15), columns=list("ABCD"))
IN_ORDER = {
    "knowledge": ap.Knowledge(tiers=list("ABCD"), forbidden="A -> {C D}; B -> D"),
    "prior": ap.LatentClass(states=2),
}


@pytest.fixture
def blinded(monkeypatch):
    """Throughout its first round, the first replicate takes every hidden cause for impossible."""

    def reseeded(target, seed):
        targets.append(original(target, seed))
        return targets[-1]

    def approximate(estimator, part):
        estimate = fit(estimator, part)
        hidden = estimator is targets[0].estimator and rounds_begun.count(targets[0]) == 1
        return estimate._replace(terms=(), log_evidence=-1e9, most=-1e9, settled=True) if hidden else estimate

    def start_round(replicate, name, effort):
        if name.startswith("Round"):
            rounds_begun.append(replicate.target)
        if rounds_begun.count(targets[0]) == 2 and replicate.target is targets[0]:
            estimates = replicate.target.estimates
            for part in estimates:
                estimates[part] = replicate.target.estimator.settle(
                    part, fit(replicate.target.estimator, part)
                )
        start(replicate, name, effort)

    targets, rounds_begun = [], []
    original, fit, start = GraphTarget.reseeded, evidences.Estimator.approximate, rounds.Replicate.start_round
    monkeypatch.setattr(GraphTarget, "reseeded", reseeded)
    monkeypatch.setattr(evidences.Estimator, "approximate", approximate)
    monkeypatch.setattr(rounds.Replicate, "start_round", start_round)


def test_a_replicate_that_is_kept_from_the_best_mode_fails_the_run(blinded, monkeypatch):
    monkeypatch.setattr(rounds, "_EFFORTS", (1,))
    with pytest.warns(ap.ConvergenceWarning, match=r"replicates differ by (0.9|1.0)"):
        found = ap.graph_posterior(ONE_CAUSE, **IN_ORDER, **QUICK)
    assert not found.converged
    assert (found.probability("A <-> D"), found.mcse("A <-> D")) == pytest.approx((0.5, 0.5), abs=0.04)


def test_a_replicate_that_missed_the_best_mode_is_handed_it_for_another_round(blinded, monkeypatch):
    def search(replicate, starts):
        handed.append(starts)
        return original(replicate, starts)

    handed, original = [], rounds.search
    monkeypatch.setattr(rounds, "search", search)
    found = ap.graph_posterior(ONE_CAUSE, **IN_ORDER, **QUICK)
    listed = ap.graph_posterior(ONE_CAUSE, **IN_ORDER, method="enumerate", random_seed=1)
    assert found.converged
    assert found.probability("A <-> D") == pytest.approx(
        listed.probability("A <-> D"), abs=4 * found.mcse("A <-> D") + 0.005
    )
    assert {bool(graph.causes) for graph in handed[2]} == {False, True}


def test_replicates_estimate_each_evidence_for_themselves(monkeypatch):
    def noted(replicates):
        errors.extend(sample.evidence_errors[parts.index(part)] for sample, parts in replicates)
        return pooled(replicates)

    errors, (part,) = [], MaskGraph.of(ap.ADMG.parse("A <-> B")).parts()
    monkeypatch.setattr(rounds, "pooled", noted)
    ap.graph_posterior(PAIR, **QUICK)
    assert errors[0] != errors[1]


def steady_replicate(confounded_draws, error):
    """Two chains of 600 draws that go round a cycle of ten, so that no batch differs from another."""
    trace = np.tile((np.arange(10) < confounded_draws).astype(int), (2, 60))
    graphs = np.zeros((2, 2), int), np.array([[0], [0b11]]), np.bincount(trace.ravel()) / trace.size
    sample = GraphSample(*graphs, trace, np.array([[-1], [0]]), np.array([error]), np.zeros(1))
    return sample, sample.graph(1).parts()


def test_the_error_is_at_least_that_of_the_mean_of_the_replicates():
    sample = pooled([steady_replicate(3, 0.0), steady_replicate(4, 0.0)])
    probability, error = sample.estimate(sample.edges()[:, -1:])
    assert (probability[0], error[0]) == pytest.approx((0.35, 0.05))
    options = Options("mcmc", 600, 0, 4, 0.04, 1)
    assert options.faults(sample)[0] == "independent replicates differ by 0.10 on an edge"
    assert not replace(options, target_mcse=0.06).faults(sample)


def test_independent_errors_of_one_evidence_average_out():
    sample = pooled([steady_replicate(5, 0.3), steady_replicate(5, 0.4)])
    assert sample.estimate(sample.edges()[:, -1:])[1] == pytest.approx(0.5 * 0.5 * np.hypot(0.3, 0.4) / 2)


@pytest.mark.parametrize(("states", "converges"), [(2, True), (9, False)])
def test_causes_that_overlap_and_use_every_state_are_not_vouched_for(states, converges):
    rng = np.random.default_rng(1)
    hidden = rng.integers(states, size=3000)
    columns = {
        name: np.where(rng.random(3000) < 0.9, hidden, rng.integers(states, size=3000)) for name in "AB"
    }
    data = pd.DataFrame(columns | {name: rng.integers(2, size=3000) for name in "CD"})
    graph = MaskGraph((0,) * 4, (0b0111, 0b1011))
    table = tabulate(data)
    estimator = evidences.Estimator(table, ap.LatentClass(max_states=3), 1)
    target = GraphTarget(ap.Knowledge().bind(table.variables), estimator)
    target.estimate_all(graph.parts(), True, None, "")
    sample, _ = collect([graph], np.ones(1), np.zeros((2, 6), int), target.estimates, target.inflation)
    assert ["raise max_states" in fault for fault in rounds._want_of_states(sample, target)] == [True] * (
        not converges
    )


def test_mcmc_agrees_with_enumeration_on_five_variables():
    gap, error, converged = gaps(1, rows=200, states=2)
    assert converged
    assert np.mean(gap <= 3 * error + 0.005) >= 0.95


@pytest.mark.parametrize("chains", [2, 3])
def test_the_chains_asked_for_are_split_between_two_replicates(chains):
    sample = ap.graph_posterior(PAIR, chains=chains, **QUICK)._sample
    assert (sample.trace.shape, sample.replicates) == ((chains, 200), 2)


def stop_at(monkeypatch, owner, name, call, stop):
    def stopped(*arguments):
        if next(calls) == call:
            raise stop
        return original(*arguments)

    calls, original = iter(range(10**9)), getattr(owner, name)
    monkeypatch.setattr(owner, name, stopped)


@pytest.mark.parametrize(
    ("method", "owner", "name", "call"),
    [
        ("enumerate", evidences.Estimator, "approximate", 1),
        ("enumerate", evidences.Estimator, "anneal", 12),
        ("mcmc", rounds, "search", 0),
        ("mcmc", sampling, "log_weights", 1),
        ("mcmc", rounds, "audit", 0),
    ],
)
def test_ctrl_c_returns_what_the_clock_would(method, owner, name, call):
    results = []
    for stop, named in ((OutOfTime, "max_time"), (KeyboardInterrupt, "Ctrl-C")):
        with (
            pytest.MonkeyPatch.context() as patch,
            pytest.warns(ap.ConvergenceWarning, match=f"{named} stopped"),
        ):
            stop_at(patch, owner, name, call, stop)
            results.append(ap.graph_posterior(PAIR, **QUICK | {"method": method}))
    assert not any(result.converged for result in results)
    pd.testing.assert_frame_equal(*(result.edges() for result in results))


def test_a_stop_keeps_the_last_finished_sample(monkeypatch):
    whole = ap.graph_posterior(PAIR, **QUICK)
    stop_at(monkeypatch, rounds, "audit", 0, OutOfTime)
    with pytest.warns(ap.ConvergenceWarning, match="were not checked"):
        pd.testing.assert_frame_equal(ap.graph_posterior(PAIR, **QUICK).edges(), whole.edges())


@pytest.mark.filterwarnings("always")  # the command prints the warning, which is asserted there
def test_the_command_saves_after_ctrl_c(monkeypatch, tmp_path, capsys):
    PAIR.to_csv(tmp_path / "pair.csv", index=False)
    stop_at(monkeypatch, rounds, "tune", 0, KeyboardInterrupt)
    flags = ["--method", "mcmc", "--max-states", "2", "--save", str(tmp_path / "saved.json")]
    main(["posterior", str(tmp_path / "pair.csv"), *flags])
    saved = ap.load(tmp_path / "saved.json")
    assert (saved.converged, saved.n, saved.prior.max_states) == (False, 50, 2)
    assert "Ctrl-C stopped" in capsys.readouterr().err
