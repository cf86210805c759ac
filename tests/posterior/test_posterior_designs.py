"""Experiments, survey weights, gaps and time limits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.posterior.mcmc import kernel, walker
from admg2pymc.runtime import clock
from tests.oracles import posterior_exact

PAIR = pd.DataFrame({"X": [0, 0, 1, 1, 0, 1, 1, 0], "Y": [0, 0, 1, 1, 1, 1, 0, 0]}).astype("category")
REGIMES = ["", "", "", "", "X", "X", "X", "Y"]
SURVEY = ap.simulate("X -> Y", 90, random_seed=1).assign(w=np.random.default_rng(1).lognormal(6, 0.7, 90))


def posterior(data, **arguments):
    return ap.graph_posterior(data, random_seed=1, **arguments)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_a_pair_under_three_regimes_has_the_exact_sums(method):
    found = posterior(
        PAIR.assign(set=REGIMES), intervened="set", prior=ap.LatentClass(max_states=3), method=method
    )
    for graph, expected in posterior_exact.posterior(PAIR, [2, 3], REGIMES).items():
        assert found.probability(graph) == pytest.approx(expected, abs=4 * found.mcse(graph) + 1e-3)


@pytest.mark.parametrize(
    ("regimes", "sizes"),
    [([""] * 8, [1, 5]), (["", "X"] * 4, [1, 1, 1, 3]), (REGIMES, [1] * 6), (["X"] * 8, [2, 4])],
)
def test_the_classes_follow_the_regimes(regimes, sizes):
    top = posterior(PAIR.assign(set=regimes), intervened="set").top(6)
    assert sorted(map(len, top.members)) == sizes


def test_an_experiment_tells_an_effect_from_a_hidden_cause():
    rng = np.random.default_rng(1)
    x = rng.integers(2, size=600)
    first = posterior(pd.DataFrame({"X": x, "Y": x ^ (rng.random(600) < 0.1)}))
    effect = pd.DataFrame({"X": x, "Y": x ^ (rng.random(600) < 0.1), "set": "X"})
    assert 0.1 < first.probability("X -> Y") < 0.9
    assert first.update(effect, intervened="set").probability("X -> Y") > 0.999
    assert first.update(effect.assign(Y=rng.permutation(x)), intervened="set").probability("X -> Y") < 0.05


def test_an_update_with_experiments_equals_the_pooled_analysis_after_saving(tmp_path):
    data = PAIR.assign(set=REGIMES)
    ap.save(posterior(data[2:7], intervened="set"), tmp_path / "first.json")
    updated = ap.load(tmp_path / "first.json").update(PAIR[:2]).update(data[7:])
    pd.testing.assert_frame_equal(updated.edges(), posterior(data, intervened="set").edges())


def test_keywords_with_nothing_to_say_change_nothing():
    found = posterior(
        PAIR.assign(set="", w=7.5), intervened="set", weights="w", missing="model", max_time=1e6
    )
    pd.testing.assert_frame_equal(found.edges(), posterior(PAIR).edges())


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_weights_are_fractional_counts_whatever_their_scale(method):
    arguments = {"weights": "w", "knowledge": ap.Knowledge(forbidden="X <-> Y"), "method": method}
    data = SURVEY.assign(Y=np.random.default_rng(2).permutation(SURVEY.Y))
    found = posterior(data, **arguments)
    cells = pd.crosstab(data.X, data.Y, data.w, aggfunc="sum").to_numpy() * data.w.sum() / (data.w**2).sum()
    x, y = (posterior_exact.dirichlet_evidence(cells.sum(axis=axis)[None]) for axis in (1, 0))
    odds = np.exp(
        [
            x + posterior_exact.dirichlet_evidence(cells),
            y + posterior_exact.dirichlet_evidence(cells.T),
            x + y,
        ]
    )
    assert found.n == pytest.approx(cells.sum())
    assert f"effective n = {cells.sum():.1f}" in repr(found)
    assert found.probability("X -> Y") == pytest.approx(
        odds[0] / odds.sum(), abs=4 * found.mcse("X -> Y") + 1e-6
    )
    pd.testing.assert_frame_equal(posterior(data.assign(w=data.w / 1000), **arguments).edges(), found.edges())


def test_a_weighted_update_has_the_pooled_effective_counts(tmp_path):
    data = SURVEY.assign(w=np.where(SURVEY.index < 20, 300, SURVEY.w))
    ap.save(posterior(data[:20], weights="w").update(data[20:-1]), tmp_path / "first.json")
    updated = ap.load(tmp_path / "first.json").update(data[-1:])
    assert updated._table.counts == pytest.approx(posterior(data, weights="w")._table.counts)


def test_weights_on_only_one_side_of_an_update_are_refused():
    with pytest.raises(ap.InputError, match="only the first data has weights"):
        posterior(SURVEY, weights="w").update(SURVEY[["X", "Y"]])
    with pytest.raises(ap.InputError, match="only the new data has weights"):
        posterior(SURVEY[["X", "Y"]]).update(SURVEY, weights="w")


def test_modelling_gaps_is_refused_by_name():
    gaps = PAIR.assign(Y=PAIR.Y.mask(PAIR.index < 2))
    with pytest.raises(ap.InputError, match="does not take missing='model', and 2 rows"):
        posterior(gaps, missing="model")
    with pytest.raises(ap.InputError, match="does not take missing='model'"):
        posterior(PAIR).update(gaps, missing="model")


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
@pytest.mark.parametrize("readings", [1, 20, 60])
def test_a_run_stopped_at_any_point_gives_a_flagged_result(monkeypatch, method, readings):
    """The clock gains a thousand seconds each time that it is read."""
    times = iter(range(0, 10**12, 1000))
    monkeypatch.setattr(clock, "monotonic", lambda: next(times))
    data = ap.simulate("A -> B -> C", 200, random_seed=1)
    with pytest.warns(ap.ConvergenceWarning, match="max_time"):
        found = posterior(
            data, knowledge=ap.Knowledge(required="A <-> B"), method=method, max_time=1000 * readings
        )
    assert not found.converged
    assert found.probability("A <-> B") == 1
    assert found.top(1000).probability.sum() == pytest.approx(1)


def test_an_update_on_an_executor_keeps_to_its_time_limit():
    prior = posterior(None, nodes=list("ABCDE"), draws=100, tune=20, target_mcse=0.5)
    data = ap.simulate("A -> B -> C -> D -> E", 200, random_seed=1)
    with ThreadPoolExecutor(2) as executor, pytest.warns(ap.ConvergenceWarning, match="max_time"):
        assert not prior.update(data, max_time=1e-3, executor=executor).converged


def test_the_chains_read_the_clock_between_short_runs_of_steps(monkeypatch):
    def counted(*arguments):
        *_, done, until = arguments
        calls.append(until - done)
        return advance(*arguments)

    calls, advance = [], kernel.advance
    monkeypatch.setattr(kernel, "advance", counted)
    monkeypatch.setattr(walker, "tick", lambda activity: calls.append(activity))
    posterior(None, nodes=list("ABCDEFGH"), draws=100, tune=5000, target_mcse=0.5)
    assert all(isinstance(activity, str) for activity in calls[::2])
    assert max(calls[1::2]) == 5000
