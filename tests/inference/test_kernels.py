"""The kernels against each other, at sizes that no exact sum reaches."""

import numpy as np
import pytest

import admg2pymc as ap
from admg2pymc.inference.mcmc.kernel import build_kernel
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
