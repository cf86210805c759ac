"""Experiments, gaps, weights and assumptions in the compiled sampler."""

import itertools
import math

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy.special import digamma

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.inference import em
from admg2pymc.inference.circuit import lay_out
from admg2pymc.inference.mcmc.parameters import draw_parameters
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import plan_graph
from admg2pymc.runtime import clock
from examples.published import INSTRUMENT, VITAMIN_A
from tests.oracles import designs


@pytest.mark.parametrize("name", designs.CASES)
def test_the_wbic_and_the_evidence_are_exact(name):
    case = designs.CASES[name]
    wbic, log_evidence = designs.exact(case)
    score = ap.score(case.graph, case.data, target_mcse=0.03, random_seed=1, **case.options)
    assert score.converged
    assert score.wbic == pytest.approx(wbic, abs=4 * score.mcse + 0.01)
    evidence = ap.evidence(case.graph, case.data, target_mcse=0.03, random_seed=1, **case.options)
    assert evidence.log_evidence == pytest.approx(log_evidence, abs=4 * evidence.mcse + 0.02)


def test_fractional_counts_have_their_closed_form():
    data = pd.DataFrame({"X": [0, 0, 1, 1, 1] * 8, "w": [1, 2, 0.5, 0.5, 3] * 8})
    n = 56**2 / 116
    counts, beta = n * np.array([3, 4]) / 7, 1 / math.log(n)
    exact = -counts @ (digamma(1 + beta * counts) - digamma(2 + beta * n))
    for prior in (ap.LatentClass(table_concentration=1), ap.Canonical()):
        score = ap.score("X", data, weights="w", prior=prior, target_mcse=0.02, random_seed=1)
        assert (score.n, score.wbic) == (pytest.approx(n), pytest.approx(exact, abs=4 * score.mcse + 1e-5))


def test_keywords_with_nothing_to_do_change_nothing():
    data, options = VITAMIN_A.assign(set=None, w=2.5), {"counts": "count", "draws": 3000, "random_seed": 1}
    keywords = {"intervened": "set", "weights": "w", "missing": "model", "assume": [], "max_time": 1e6}
    assert (
        ap.score(INSTRUMENT, data, **keywords, **options).wbic == ap.score(INSTRUMENT, data, **options).wbic
    )


def test_em_on_an_incomplete_table_reaches_the_factored_fit():
    # Y is always observed, so the best fit is P(Y) from all rows and P(X | Y) from the complete ones.
    data = pd.DataFrame(
        {"X": [0, 1, 0, 1, None, None], "Y": [0, 0, 1, 1, 0, 1], "n": [30, 10, 5, 15, 20, 40]}
    )
    (plan,) = plan_graph(ap.ADMG.parse("X -> Y"), tabulate(data, None, "n", "model"), ap.LatentClass())
    best = em.maximise(lay_out(plan), em.Schedule(em.LIKELIHOOD, 1, 1e-10, 200), np.random.default_rng(1))
    assert best.height == pytest.approx(120 * math.log(0.5) + 45 * math.log(0.75) + 15 * math.log(0.25))


@pytest.mark.parametrize("graph", [INSTRUMENT, INSTRUMENT + "; Z <-> Y"])
def test_assumptions_hold_in_every_draw(graph):
    assume = ["X(Z=1) >= X(Z=0)", "Y(X=1) = Y(X=0)"]
    table = tabulate(ap.simulate(INSTRUMENT, 100, prior=ap.LatentClass(table_concentration=5), random_seed=1))
    plans = plan_graph(ap.ADMG.parse(graph), table, ap.Canonical(), assume)
    drawn = draw_parameters(plans, Sampling(draws=100, random_seed=1))[0]
    tables = {table.name: values for table, values in zip(drawn.plan.mechanisms, drawn.tables, strict=True)}
    assert (tables["X"][:, :, 1] >= tables["X"][:, :, 0]).all()
    assert (tables["X"][:, :, 1] > tables["X"][:, :, 0]).any()
    assert tables["Y"].shape[2] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assume": "X(Z=1) = 1"}, r"rule out the cell X=0, Y=0 \| Z=1"),
        ({"assume": "X(Z=0) = 0", "prior": ap.LatentClass()}, "LatentClass averages out"),
    ],
)
def test_an_assumption_that_cannot_be_scored_is_refused(options, message):
    with pytest.raises(ap.InputError, match=message):
        ap.score(INSTRUMENT, VITAMIN_A, counts="count", **options)


def test_a_block_that_gaps_make_too_large_is_refused_with_its_columns():
    graph = " -> ".join(f"V{number:02}" for number in range(30))
    data = ap.simulate(graph, 2000, levels=4, random_seed=1)
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.3)
    with pytest.raises(ap.InputError, match="the gaps in 'V"):
        ap.score(graph, data, missing="model", prior=ap.LatentClass())


@pytest.mark.parametrize("name", ["a confounded pair with gaps", "a closed form under regimes"])
def test_a_result_shows_and_keeps_its_design(name, tmp_path):
    case = designs.CASES[name]
    score = ap.score(case.graph, case.data, random_seed=1, **case.options)
    ap.save(score, tmp_path / "score.json")
    loaded = ap.load(tmp_path / "score.json")
    pd.testing.assert_frame_equal(loaded.fitted(), score.fitted())
    assert loaded.incomplete == case.data["count"][case.data.isna().any(axis=1)].sum()
    assert set(score.fitted()["set"]) == set(case.data["set"])
    for part in score.components.values():
        assert part.idata.posterior.attrs["beta"] == 1 / math.log(score.n)
        assert part.sampler == "exact" or len(az.summary(part.idata, group="sample_stats")) == 2


@pytest.mark.parametrize("function", [ap.score, ap.evidence])
@pytest.mark.parametrize("seconds", [1, 60])
def test_max_time_gives_a_flagged_result(function, seconds, monkeypatch):
    ticks = itertools.count()  # a look at the clock takes a second
    monkeypatch.setattr(clock, "monotonic", lambda: next(ticks))
    options = {"counts": "count", "prior": ap.LatentClass(), "target_mcse": 1e-4, "progressbar": False}
    with pytest.warns(ap.ConvergenceWarning, match="max_time stopped the run"):
        assert not function(INSTRUMENT, VITAMIN_A, max_time=seconds, random_seed=1, **options).converged
