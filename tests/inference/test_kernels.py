"""The kernels against each other, at sizes that no exact sum reaches."""

import numpy as np
import pytest

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.inference import factors
from admg2pymc.inference.mcmc.kernel import build_kernel
from admg2pymc.inference.states import plan_graph
from examples.benchmarks.scaling import dense

pytestmark = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")


def test_sleeping_states_change_nothing(monkeypatch):
    graph = "A -> X -> Y; B -> Y; X <-> Y"
    data = ap.simulate(graph, 300, levels=3, random_seed=1)
    assert build_kernel(ap.compile(graph, data).plans["X", "Y"]).model.sleepy

    def score():
        return ap.score(graph, data, temperatures=1, draws=2000, random_seed=1).components["X", "Y"]

    sleepy = score()
    monkeypatch.setattr("admg2pymc.inference.mcmc.run.build_kernel", dense)
    general = score()
    assert sleepy.wbic != general.wbic
    assert abs(sleepy.wbic - general.wbic) < 4 * np.hypot(sleepy.mcse, general.mcse) < 2


def test_a_pass_is_as_good_a_draw_as_a_sweep():
    data = ap.simulate("A -> X -> Y; B -> Y; X <-> Y", 300, levels=3, random_seed=1)
    by_sweeps, by_passes = (
        ap.score("A -> X -> Y; B -> Y; X <-> Y", data, temperatures=1, random_seed=1, **options).components[
            "X", "Y"
        ]
        for options in ({"draws": 2000}, {"target_mcse": 0.25})
    )
    assert abs(by_sweeps.wbic - by_passes.wbic) < 4 * np.hypot(by_sweeps.mcse, by_passes.mcse) < 2
    means = [part.idata.sample_stats["sum_squared_weights"].mean() for part in (by_sweeps, by_passes)]
    assert float(means[0]) == pytest.approx(float(means[1]), rel=0.05)


def test_contractions_change_no_draw(monkeypatch):
    graph = ap.ADMG([("A", "D")], [tuple("ABC"), tuple("CD"), tuple("AD")])
    data, prior = ap.simulate(graph, 200, random_seed=1), ap.Canonical(states=30)

    def score():
        contracted = build_kernel(*plan_graph(graph, tabulate(data), prior)).model.factors.contracted_terms
        return ap.score(
            graph, data, prior=prior, draws=2, tune=2, temperatures=1, random_seed=1
        ).wbic, contracted

    wbic, contracted = score()
    monkeypatch.setattr(factors, "_WORTH_CONTRACTING", np.inf)
    assert contracted > 0
    assert score() == (pytest.approx(wbic), 0)
