import pytest

import admg2pymc as ap
from examples.benchmarks.discovery_networks import f1, skeleton_of


def test_the_ancestral_skeleton_joins_the_ends_of_an_inducing_path():
    instrument = skeleton_of(ap.ADMG.parse("Z -> X -> Y; X <-> Y"))
    assert instrument == set(map(frozenset, ["ZX", "XY", "ZY"]))
    assert f1(skeleton_of(ap.ADMG.parse("Z -> X <-> Y")), instrument) == pytest.approx(4 / 5)
