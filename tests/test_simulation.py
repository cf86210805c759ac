from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, chi2_contingency, chisquare

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from examples.published import INSTRUMENT

SOURCES = pytest.mark.parametrize(
    "source",
    [{}, {"prior": ap.Canonical()}, {"generator": "paper"}],
    ids=["LatentClass", "Canonical", "paper"],
)


def p_value(data, first, second, given):
    tables = [pd.crosstab(part[first], part[second]) for _, part in data.groupby(given, observed=True)]
    tests = [chi2_contingency(table, correction=False) for table in tables]
    freedom = sum(test.dof for test in tests)
    return chi2.sf(sum(test.statistic for test in tests), freedom) if freedom else 1.0


@SOURCES
def test_rows_obey_the_graphs_independence_and_show_its_confounding(source):
    def p_values(graph):
        samples = (ap.simulate(graph, 5000, levels=3, random_seed=seed, **source) for seed in range(8))
        return [p_value(data, "Z", "Y", "X") for data in samples]

    assert min(p_values("Z -> X -> Y")) > 1e-4
    assert np.median(p_values(INSTRUMENT)) < 1e-4


@SOURCES
def test_a_seed_gives_the_same_model_at_every_n(source):
    small, large = (ap.simulate(INSTRUMENT, n, random_seed=3, **source) for n in (20_000, 80_000))
    pd.testing.assert_frame_equal(small, ap.simulate(INSTRUMENT, 20_000, random_seed=3, **source))
    gap = small.value_counts(normalize=True) - large.value_counts(normalize=True)
    assert gap.abs().max() < 4 * 0.5 * np.sqrt(1 / 20_000 + 1 / 80_000)


def test_levels_are_declared_even_if_unseen():
    data = ap.simulate("X -> Y", 1, levels={"X": ["low", "mid", "high"]}, random_seed=1)
    assert [list(data[name].cat.categories) for name in "XY"] == [["low", "mid", "high"], [0, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": -1}, "n must be"),
        ({"n": 10**12}, "past the limit"),
        ({"levels": {"x": 3}}, "did you mean 'X'"),
        ({"levels": 0}, "from 1 to"),
        ({"intervened": "x"}, "did you mean 'X'"),
        ({"intervened": [None, {"X": 2}]}, "cannot be set to 2; its levels are 0, 1"),
        ({"generator": "paper", "prior": ap.Canonical()}, "with no prior"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ap.simulate("X -> Y", **options)


@SOURCES
def test_the_size_of_a_chunk_leaves_no_trace(source, monkeypatch):
    whole = ap.simulate(INSTRUMENT, 500, levels=3, random_seed=2, **source)
    monkeypatch.setattr("admg2pymc.simulation._CHUNK_ROWS", 37)
    pd.testing.assert_frame_equal(whole, ap.simulate(INSTRUMENT, 500, levels=3, random_seed=2, **source))


@SOURCES
def test_setting_an_unconfounded_cause_is_conditioning_on_it_in_the_same_model(source):
    draw = partial(ap.simulate, "X -> M -> Y; M <-> Y", 40_000, random_seed=5, **source)
    seen = draw()
    level = seen.X.mode()[0]
    seen, done = seen[level == seen.X], draw(intervened={"X": level})
    assert set(done.X) == {level}
    gap = seen.value_counts(["M", "Y"], normalize=True).sub(done.value_counts(["M", "Y"], normalize=True))
    assert gap.abs().max() < 4 * 0.5 * np.sqrt(1 / len(seen) + 1 / len(done))


@SOURCES
def test_a_variable_that_is_set_is_uniform_and_free_of_its_causes(source):
    data = ap.simulate("Z -> X; X <-> Y", 9000, levels=3, intervened="X", random_seed=1, **source)
    assert chisquare(data.X.value_counts()).pvalue > 1e-3
    assert min(p_value(data, "X", other, "set") for other in "YZ") > 1e-3


@pytest.mark.parametrize(
    ("intervened", "regimes"),
    [
        ("X", [("X",)]),
        (["Z", "X"], [("X", "Z")]),
        ({"X": 1, "Z": None}, [("X", "Z")]),
        ([], [()]),
        ([None, "Y", ["X", "Z"], {"Y": 0}], [(), ("X", "Z"), ("Y",)]),
    ],
)
def test_the_column_of_regimes_is_read_back(intervened, regimes):
    table = tabulate(ap.simulate(INSTRUMENT, 40, intervened=intervened, random_seed=1), intervened="set")
    assert (table.variables, sorted(table.regimes), table.n) == (("X", "Y", "Z"), regimes, 40)


def test_regimes_share_the_rows_equally_across_chunks():
    arms = [{"X": "a"}, None, {"X": "b"}]
    data = ap.simulate("X -> Y", 60_000, levels={"X": ["a", "b"]}, intervened=arms, random_seed=1)
    assert data[data.set == "X"].X.tolist() == ["a"] * 20_000 + ["b"] * 20_000


def test_calls_under_two_regimes_draw_different_units():
    seen, done = (
        ap.simulate("X -> Y", 4000, generator="paper", intervened=each, random_seed=1) for each in (None, "Y")
    )
    assert (seen.X == done.X).mean() == pytest.approx(0.5, abs=0.04)


def test_rows_that_memory_cannot_hold_are_refused(monkeypatch):
    empty = np.empty
    monkeypatch.setattr(
        np, "empty", lambda n, *rest, **more: empty(2**60 if n == 10**8 else n, *rest, **more)
    )
    with pytest.raises(ap.InputError, match="do not fit in memory"):
        ap.simulate("X -> Y", 10**8)
