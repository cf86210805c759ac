import dataclasses
import datetime
import json
import pickle
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import issparse

import admg2pymc as ap
from admg2pymc.compiler.structure import Structure
from admg2pymc.runtime.arviz_compat import dataset
from admg2pymc.storage.inputs import UnsavedFunction
from tests.storage.results import (
    ARM,
    DATA,
    DOSE,
    FORMAT_1_MAKERS,
    FORMAT_2_MAKERS,
    GRAPH,
    MAKERS,
    OUTCOME,
    SHORT,
    make,
    numbers,
)

pytestmark = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")
made = cache(make)
KEPT = sorted(path for path in Path(__file__).parent.glob("format-*/arviz-*/*.json"))
EXACT = {"prior": ap.LatentClass(), "draws": 2, "chains": 1, "random_seed": 1}


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "result.json"

    def reloaded(result):
        ap.save(result, path)
        json.loads(path.read_text(), parse_constant=pytest.fail)
        return ap.load(path)

    return reloaded


def assert_same(loaded, original):
    """Walks every field, so that one which the format lacks fails here."""
    if isinstance(loaded, UnsavedFunction):
        assert loaded.name.endswith(getattr(original, "__qualname__", None) or original.name)
    elif dataclasses.is_dataclass(original):
        assert type(loaded) is type(original)
        for field in dataclasses.fields(original):
            if field.name == "_trace":
                assert_same_trace(loaded.idata, original.idata)
            else:
                assert_same(getattr(loaded, field.name), getattr(original, field.name))
    elif isinstance(original, Structure):
        for name in ("graph", "table", "prior", "states", "hidden", "given"):
            assert_same(getattr(loaded, name), getattr(original, name))
    elif isinstance(original, Mapping):
        assert_same(tuple(loaded.items()), tuple(original.items()))
    elif isinstance(original, tuple):
        assert type(loaded) is type(original)
        for pair in zip(loaded, original, strict=True):
            assert_same(*pair)
    elif isinstance(original, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, original, check_exact=True)
    elif issparse(original):
        assert_same(loaded.toarray(), original.toarray())
    elif isinstance(original, np.ndarray | float):
        np.testing.assert_array_equal(loaded, original, strict=True)
    else:
        assert (loaded, type(loaded)) == (original, type(original))


def assert_same_trace(loaded, original):
    assert type(loaded) is type(original)
    assert set(loaded) == {group for group in original if dataset(original, group)}
    for group in loaded:
        xr.testing.assert_equal(dataset(loaded, group), dataset(original, group))


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_reloads_equal(name, reloaded):
    loaded = reloaded(made(name))
    assert_same(loaded, made(name))
    assert repr(loaded) == repr(made(name))
    assert numbers(loaded) == numbers(made(name))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: "/".join(path.parts[-3:]))
def test_files_of_every_format_and_arviz_line_still_load(path, reloaded):
    expected = dict(line.split(" ", 1) for line in path.with_name("numbers.txt").read_text().splitlines())
    loaded = ap.load(path)
    assert numbers(loaded) == pytest.approx(json.loads(expected[path.stem]), rel=1e-9)
    assert_same(reloaded(loaded), loaded)


def test_every_kind_is_kept_from_both_lines():
    kept = {path.parts[-3:] for path in KEPT}
    for folder, names in {
        "format-1": FORMAT_1_MAKERS,
        "format-2": FORMAT_2_MAKERS,
        "format-3": MAKERS,
    }.items():
        assert kept >= {(folder, f"arviz-{line}", f"{name}.json") for line in "01" for name in names}


def test_loaded_scores_compare_with_each_other_and_with_fresh_graphs():
    scores = {path: ap.load(path) for path in KEPT if path.stem == "score"}
    ranking = ap.compare(scores | {"empty": ap.ADMG(nodes=GRAPH.nodes)}, DATA, **SHORT)
    assert ranking["score"].drop("empty").to_dict() == {path: score.wbic for path, score in scores.items()}
    with pytest.raises(ValueError, match="different data"):
        ap.compare(scores, DATA.assign(n=DATA["n"] + 1), counts="n")


@pytest.mark.parametrize("name", ["posterior", "posterior-no-data"])
def test_a_loaded_posterior_updates_as_the_original_does(name, reloaded):
    assert_same(reloaded(made(name)).update(DATA, counts="n"), made(name).update(DATA, counts="n"))


def test_a_discovery_keeps_a_score_that_was_sampled_and_samples_none_to_be_saved(reloaded):
    assert_same(reloaded(made("discovery-scored")).score, made("discovery-scored").score)
    found = make("discovery")
    loaded = reloaded(found)
    assert "score" not in vars(found)
    assert loaded.score.wbic == found.score.wbic


def test_a_discovery_without_edges_reloads(reloaded):
    found = ap.discover(DATA.assign(n=20), counts="n", prior=ap.LatentClass(), random_seed=1)
    assert found.edges().empty
    assert_same(reloaded(found), found)


@pytest.mark.slow
def test_a_loaded_function_is_named_and_refuses_to_run(reloaded):
    prior = reloaded(reloaded(made("score-pymc"))).prior
    assert prior != ap.Canonical()
    with pytest.raises(ValueError, match=r"results\.sparse_weights but not the code"):
        ap.score(GRAPH, DATA, prior=prior, **SHORT)


@pytest.mark.slow
def test_an_edited_model_stays_marked_and_keeps_its_own_variables(reloaded):
    import pymc as pm

    models = ap.compile(ap.ADMG(nodes=[ARM]), DATA, counts="n")
    with models[ARM,] as model:
        model.add_coord("day", pd.date_range("2020-01-01", periods=2))
        pm.Normal("seen", pm.Normal("drift", dims="day"), observed=[0.5, 1.5], dims="day")
    score = ap.score(models, draws=10, tune=10, chains=2, random_seed=1)
    assert score.prior.edited
    assert_same(reloaded(score), score)


def test_a_loaded_score_can_be_sent_to_a_worker(reloaded):
    assert_same(pickle.loads(pickle.dumps(reloaded(made("score")))), made("score"))


def score_of_levels(levels, name="A"):
    column = pd.Categorical.from_codes([0, 0, 1, 1, 1], pd.Index(levels, dtype=object, tupleize_cols=False))
    return ap.score(ap.ADMG(nodes=[name]), pd.DataFrame({name: column}), **EXACT)


@pytest.mark.filterwarnings("ignore:.*which counts? as (a|two) level")  # drawn levels may look like gaps
@settings(max_examples=40)
@given(
    st.text(min_size=1),
    st.lists(st.text() | st.integers() | st.booleans() | st.floats(allow_nan=False), min_size=2, unique=True),
)
def test_any_name_and_plain_levels_survive(reloaded, name, levels):
    score = score_of_levels(levels, name)
    assert_same(reloaded(score), score)


@pytest.mark.filterwarnings("ignore:.*which counts? as (a|two) level", "error:.*saved as text")
@pytest.mark.parametrize(
    "levels",
    [
        ["1", 1],
        ["nan", "inf", float("inf")],
        list(pd.qcut(range(9), 2).categories),
        list(pd.cut([1], [-np.inf, 0, np.inf], right=False).categories),
        list(pd.date_range("2020-01-01", periods=2, tz="Europe/Paris")),
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        [("a", 1), ("a", 2)],
    ],
    ids=str,
)
def test_bins_dates_and_lookalikes_survive(levels, reloaded):
    score = score_of_levels(levels)
    assert_same(reloaded(score), score)


def test_other_levels_become_text_with_a_warning_and_the_same_fingerprint(reloaded):
    score = score_of_levels([Decimal("0.1"), Decimal("0.2")])
    with pytest.warns(ap.InputWarning, match="'A'.*saved as text"):
        loaded = reloaded(score)
    assert set(loaded.fitted().index.get_level_values("A")) == {"0.1", "0.2"}
    assert ap.compare({"loaded": loaded, "fresh": score})["delta"].tolist() == [0, 0]
    with pytest.warns(ap.InputWarning, match="as two levels"):
        score = score_of_levels([Decimal("0.1"), "0.1"])
    with pytest.raises(ValueError, match=r"'A'.*alike"):
        reloaded(score)


def test_the_file_says_where_the_result_came_from(tmp_path):
    ap.save(made("evidence"), tmp_path / "saved.json")
    document = json.loads((tmp_path / "saved.json").read_text())
    result = document["result"]
    assert (document["format_version"], document["written_with"]["numpy"]) == (3, np.__version__)
    assert (result["kind"], result["random_seed"]) == ("evidence", 1)
    assert result["graph"]["confounded"] == [[OUTCOME, DOSE]]
    assert result["prior"]["states"] == [[[OUTCOME, DOSE], 2]]
    kept = json.loads((KEPT[0].parent / "evidence.json").read_text())
    assert result["data"]["fingerprint"] == kept["result"]["data"]["fingerprint"]
