from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.data.frames import tabulate

ROWS = pd.DataFrame({"X": [0, 0, 1, 1, 1, 0], "Y": [1, 1, 0, 1, 1, 1]})
COUNTED = pd.DataFrame({"X": [0, 1, 1], "Y": [1, 0, 1], "count": [3, 1, 2]})


def as_dict(table):
    labels = list(table.levels.values())
    cells = [tuple(own[code] for own, code in zip(labels, row, strict=True)) for row in table.codes]
    return dict(zip(cells, table.counts, strict=True))


@pytest.mark.filterwarnings("ignore:column 'B' has ''")
@given(st.lists(st.tuples(st.integers(-2, 2), st.sampled_from(["a", "None", ""]), st.booleans()), min_size=3))
def test_rows_and_their_count_table_are_counted_as_pandas_counts_them(rows):
    frame = pd.DataFrame(rows, columns=["A", "B", "C"])
    counted = frame.value_counts()
    assert as_dict(tabulate(frame)) == counted.to_dict()
    assert tabulate(counted.reset_index(), counts="count").fingerprint() == tabulate(frame).fingerprint()


@pytest.mark.parametrize("dtype", ["int8", "Int64", "float", "bool", "boolean", "str", "object", "category"])
def test_every_kind_of_column_gives_the_same_counts(dtype):
    table = tabulate(ROWS.astype(dtype))
    assert (table.codes.tolist(), table.counts.tolist()) == ([[0, 1], [1, 0], [1, 1]], [3, 1, 2])


def test_declared_levels_count_in_their_order_even_if_unseen():
    data = ROWS.assign(X=pd.Categorical(ROWS.X, [2, 1, 0], ordered=True))
    assert tabulate(data).levels["X"] == (2, 1, 0)
    assert ap.compile("X <-> Y", data).plans["X", "Y"].states == {("X", "Y"): 6}


def test_repeated_cells_of_a_count_table_add_up_past_32_bits():
    data = pd.DataFrame({"X": [0, 0, 1], "count": np.array([2**31 - 1, 2**31 - 1, 1], np.int32)})
    assert tabulate(data, counts="count").counts.tolist() == [2**32 - 2, 1]


def test_columns_that_the_graph_does_not_name_are_ignored():
    noisy = pd.concat([ROWS, *[pd.Series([0.1, None, 2.5, 3.5, 4.5, 5.5], name="other")] * 2], axis=1)
    assert tabulate(noisy, ["X", "Y"]).fingerprint() == tabulate(ROWS).fingerprint()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ROWS.rename(columns={"Y": "y"}), {}, r"no column 'Y' \(did you mean 'y'\?\)"),
        (ROWS.assign(Y=[1, None, 0, None, 1, 1]), {}, r"missing values \(2 in 'Y'\)"),
        (COUNTED.assign(Y=[None, 0, 1]), {"counts": "count"}, r"missing values \(3 in 'Y'\)"),
        (pd.DataFrame({"X": 0, "Y": range(500)}), {}, "'Y' .* like an ID"),
        (pd.DataFrame({"X": 0, "Y": [f"p{i}" for i in range(20)]}), {}, "'Y' .* like an ID"),
        (ROWS.assign(Y=[[0]] * 6), {}, "'Y' holds values that cannot be levels"),
        (pd.concat([ROWS, ROWS.Y], axis=1), {}, "more than one column named 'Y'"),
        (COUNTED.assign(count=[3, -1, 2]), {"counts": "count"}, "'count' is negative in row 1"),
        (COUNTED.assign(count=[3, 1, 2.5]), {"counts": "count"}, "'count' is fractional in row 2"),
        (COUNTED.assign(count=[3, 1, "many"]), {"counts": "count"}, "not a number in row 2"),
        (COUNTED.assign(count=10**13), {"counts": "count"}, "past the limit"),
        (COUNTED, {"counts": "counts"}, "did you mean 'count'"),
        (COUNTED, {"counts": "X"}, "both a variable and the column of counts"),
        (ROWS[:2], {}, "n = 2"),
        (ROWS[["X"]], {}, r"hidden, write Y \[latent\]"),
        (pd.DataFrame({"X": [0, 1, "Total"], "Y": 0, "n": [4, 5, 9]}), {"counts": "n"}, "row 2 is the total"),
        (ROWS[:0], {}, "n = 0"),
        (ROWS.to_numpy(), {}, "must be a pandas DataFrame"),
        (ROWS, {"missing": "ignore"}, "'raise', 'drop', 'model'"),
    ],
)
def test_bad_data_is_refused_with_its_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        ap.score("X -> Y", data, **options)


def test_a_continuous_column_is_binned_without_children_and_refused_as_a_mediator():
    data = ROWS.assign(M=np.linspace(0.1, 1, 6))
    with pytest.warns(ap.InputWarning, match="'M' is continuous, so it was cut into the bins"):
        ap.score("X -> M", data, prior=ap.LatentClass())
    with pytest.raises(ValueError, match="'M' is continuous and has children"):
        ap.score("X -> M -> Y", data)


def test_missing_rows_are_dropped_once_for_all_rivals_and_the_frame_is_unchanged():
    data = pd.concat([ROWS, pd.DataFrame({"X": [None, 5], "Y": [0, None]}, dtype=float)])
    before, rivals, prior = data.copy(), {"edge": "X -> Y", "none": "X; Y"}, ap.LatentClass()
    with pytest.warns(ap.InputWarning, match="dropped 2 rows") as caught:
        dropped = ap.compare(rivals, data, missing="drop", prior=prior)
    assert len(caught) == 1
    pd.testing.assert_frame_equal(dropped, ap.compare(rivals, ROWS, prior=prior))
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "pair",
    [
        ("yes", "Yes"),
        ("a b", "a\u00a0 b "),
        ("é", "e\u0301"),
        (1, "1"),
        (1, "1.0"),
        (True, "true"),
        ("a", b"a"),
    ],
)
def test_one_level_spelt_two_ways_is_warned_of(pair, dtype):
    with pytest.warns(ap.InputWarning, match="'X' has .* two levels"):
        tabulate(pd.DataFrame({"X": pd.Series([*pair, "other"] * 2, dtype=dtype)}))


@pytest.mark.parametrize("mark", ["", " ", "NA", "nan", "*", "None"])
def test_text_that_looks_missing_is_warned_of(mark):
    with pytest.warns(ap.InputWarning, match="if it marks a missing value"):
        tabulate(pd.DataFrame({"X": [0, 1, mark, 1]}))


@pytest.mark.filterwarnings("error")
def test_numerals_in_text_stay_text_in_the_order_of_their_values():
    levels = ("01", "1", "2", "10", "None", "other")
    assert tabulate(pd.DataFrame({"X": levels[::-1] * 3})).levels == {"X": levels}


def test_nan_is_missing_in_every_kind_of_column():
    pa = pytest.importorskip("pyarrow")
    values = np.array([0, 1, np.nan, 1, np.nan])
    arrow = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, from_pandas=False)))
    columns = [arrow, pd.arrays.FloatingArray(values, np.zeros(5, bool)), list(map(Decimal, values))]
    columns += [pd.Series([0, 1, gap, 1, None], dtype=object) for gap in (pd.NaT, pd.NA, np.float32("nan"))]
    for column in columns:
        table = tabulate(pd.DataFrame({"X": column, "Y": 0}), missing="model")
        assert (table.levels["X"], table.incomplete) == ((0, 1), 2)


def test_polars_and_arrow_tables():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    for table in (pl.from_pandas(COUNTED), pa.table(COUNTED)):
        assert tabulate(table, counts="count").fingerprint() == tabulate(ROWS).fingerprint()
    kinds = {"X": pl.Enum(["low", "mid", "high"]), "Y": pl.Categorical}
    typed = pl.DataFrame({"X": ["high", "low", "low"], "Y": ["b", "a", "b"]}, kinds)
    assert tabulate(typed).levels == {"X": ("low", "mid", "high"), "Y": ("a", "b")}
    with pytest.raises(ap.InputError, match=r"not polars\..*LazyFrame"):
        tabulate(typed.lazy())


@pytest.mark.parametrize("rows", [60, 600])
def test_every_continuous_column_is_named_at_once(rows):
    steps = np.arange(rows)
    data = pd.DataFrame({"id": steps, "X": steps % 2, "bmi": steps % 20 / 3, "dose": map(Decimal, steps / 8)})
    with pytest.raises(ap.InputError, match=r"^column 'bmi' has .* 'dose' has .* 'id' has"):
        tabulate(data)
