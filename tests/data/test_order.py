import datetime
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.data.frames import tabulate
from admg2pymc.data.order import Unordered, arranged
from admg2pymc.data.readers.files import read_data

GRADES = ["poor", "fair", "good"]
GRADED = pd.DataFrame({"X": [0] * 3 + [1] * 3, "Y": GRADES * 2, "n": [50, 35, 15, 10, 30, 60]})
FAIR_OR_BETTER = "P(Y(X=1) >= fair) - P(Y(X=0) >= fair)"


def trial(treated, control, event, other):
    """The treatment raises the chance of the event by 0.4."""
    cells = [(treated, event)] * 7 + [(treated, other)] * 3 + [(control, event)] * 3 + [(control, other)] * 7
    return pd.DataFrame(cells, columns=["X", "Y"])


def average(data, **options):
    return ap.effect("X -> Y", data, treatment="X", outcome="Y", draws=0, **options).bounds[0]


@pytest.mark.parametrize("dtype", [object, "category"])
def test_text_needs_its_control_and_its_event(dtype):
    data = trial("aspirin", "sham", "cured", "ill").astype(dtype)
    with pytest.raises(
        ap.InputError, match=r"control='aspirin' or control='sham'.*event='cured' or event='ill'"
    ):
        average(data)
    with pytest.raises(ap.InputError, match="which level of 'Y' is the event"):
        average(data, control="sham")
    assert average(data, control="sham", event="cured") == pytest.approx(0.4)
    assert average(data, control="aspirin", event="cured") == pytest.approx(-0.4)


def test_control_and_event_apply_to_levels_of_any_kind():
    assert average(trial(1, 2, 1, 2), control=2, event="1") == pytest.approx(0.4)
    assert average(GRADED, counts="n", event="good") == pytest.approx(0.45)
    with pytest.raises(ap.InputError, match="control=3 is no level of 'X'"):
        average(trial(1, 2, 1, 2), control=3)
    with pytest.raises(ap.InputError, match="a query names its own levels"):
        ap.effect("X -> Y", GRADED, "P(Y = good)", counts="n", event="good")


ORDERS = [
    [-1, 0.5, 10],
    ["2", "10"],
    [False, True],
    ["no", "Yes"],
    ["false", "TRUE"],
    ["2019-12-31", "2020-01-02"],
    [datetime.date(999, 1, 1), datetime.date(2020, 1, 1)],
    [pd.Timedelta(days=2), pd.Timedelta(days=10)],
]


@given(st.sampled_from(ORDERS).flatmap(lambda order: st.tuples(st.just(order), st.permutations(order))))
def test_a_natural_order_holds_however_a_categorical_lists_it(case):
    order, listed = case
    levels = tabulate(pd.DataFrame({"X": pd.Categorical(listed * 3, listed)})).levels["X"]
    assert (levels, type(levels)) == (tuple(order), tuple)


@pytest.mark.parametrize(
    "labels", [["no", "yes", "maybe"], [1, 2, "3+"], ["01", "1"], ["no", "true"], ["1/2/20", "2/1/20"]]
)
def test_other_levels_have_no_order(labels):
    assert isinstance(arranged(labels), Unordered)


def test_comparisons_need_a_declared_order():
    advice = r"levels of 'Y' have none.*pd.Categorical\(data\['Y'\], .*ordered=True"
    with pytest.raises(ap.InputError, match=advice):
        ap.effect("X -> Y", GRADED, FAIR_OR_BETTER, counts="n")
    for function in (ap.check, ap.score, ap.fit):
        with pytest.raises(ap.InputError, match=advice):
            function("X -> Y", GRADED, counts="n", assume="Y(X=1) >= Y(X=0)")
    declared = GRADED.assign(Y=pd.Categorical(GRADED.Y, GRADES, ordered=True))
    assert ap.effect("X -> Y", declared, FAIR_OR_BETTER, counts="n", draws=0).bounds == pytest.approx(
        (0.4, 0.4)
    )
    assert not ap.check("X -> Y", declared, counts="n", assume="Y(X=1) >= Y(X=0)").refuted


def test_every_container_gives_the_same_sign(tmp_path):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    data = trial("yes", "no", "cured", "ill")
    polars = pl.DataFrame(data.to_dict("list"), {"X": pl.Categorical, "Y": pl.Enum(["ill", "cured"])})
    pandas = data.astype(
        {"X": pd.CategoricalDtype(["yes", "no"]), "Y": pd.CategoricalDtype(["ill", "cured"], True)}
    )
    polars.write_parquet(tmp_path / "polars.parquet")
    pandas.to_parquet(tmp_path / "pandas.parquet")
    pandas.to_feather(tmp_path / "pandas.feather")
    containers = [polars, pandas, pa.table(pandas), *map(read_data, tmp_path.iterdir())]
    containers += [pd.read_parquet(path, dtype_backend="pyarrow") for path in tmp_path.glob("*.parquet")]
    assert [average(each) for each in containers] == pytest.approx([0.4] * 8)
    with pytest.raises(ap.InputError, match="is the event"):
        average(polars.cast({"Y": pl.String}).cast({"Y": pl.Categorical}))


def test_value_labels_are_text_unless_marked_ordinal(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    data, labels = trial(1, 2, 2, 1), {"X": {1: "yes", 2: "no"}, "Y": {1: "ill", 2: "cured"}}
    pyreadstat.write_sav(
        data, str(tmp_path / "a.sav"), variable_value_labels=labels, variable_measure={"Y": "ordinal"}
    )
    assert average(read_data(tmp_path / "a.sav")) == pytest.approx(0.4)
    pyreadstat.write_sav(data, str(tmp_path / "b.sav"), variable_value_labels=labels)
    data.to_stata(tmp_path / "b.dta", value_labels=labels, write_index=False)
    for name in ("b.sav", "b.dta"):
        with pytest.raises(ap.InputError, match="is the event"):
            average(read_data(tmp_path / name))
        assert average(read_data(tmp_path / name), event="cured") == pytest.approx(0.4)


def test_the_flags(tmp_path, capsys):
    def run(data, *flags):
        data.to_csv(tmp_path / "data.csv", index=False)
        status = main(
            ["effect", str(tmp_path / "data.csv"), "--graph", "X -> Y", "--draws", "0", "--json", *flags]
        )
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)["bounds"][0]

    arms = trial("aspirin", "sham", "cured", "ill"), "--treatment", "X", "--outcome", "Y"
    assert "--control sham" in run(*arms)
    assert run(*arms, "--control", "sham", "--event", "cured") == pytest.approx(0.4)
    graded = GRADED, "--counts", "n", "--query", FAIR_OR_BETTER
    assert "--order Y fair good poor" in run(*graded)
    assert run(*graded, "--order", "Y", *GRADES) == pytest.approx(0.4)
    assert "lacks 'good'" in run(*graded, "--order", "Y", "poor", "fair", "god")


def test_a_saved_or_pooled_table_keeps_which_levels_have_an_order(tmp_path):
    data = trial("a", "b", "cured", "ill").astype({"Y": pd.CategoricalDtype(["ill", "cured"], True)})
    ap.save(ap.graph_posterior(data, random_seed=1), tmp_path / "saved.json")
    levels = ap.load(tmp_path / "saved.json").update(data)._table.levels
    assert [type(labels) for labels in levels.values()] == [Unordered, tuple]
    assert levels["Y"] == ("ill", "cured")


def test_names_and_levels_are_typed_as_they_appear():
    data = trial(np.float32(0.1), np.float32(1.5), "gru\u0308n", "rot").rename(columns={"X": "gro\u0308ße"})
    for query in (
        "P(Y(größe=0.1) = grün)",
        "P(Y(gro\u0308ße=0,1) = gru\u0308n)",
        "1 - P(Y(größe=\uff11.5) = grün)",
    ):
        assert ap.effect("größe -> Y", data, query, draws=0).bounds == pytest.approx((0.7, 0.7))
