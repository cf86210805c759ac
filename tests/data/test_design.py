import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.data.frames import tabulate

ROWS = pd.DataFrame({"X": [0, 0, 1, 1, 1, 0], "Y": [0, 1, 1, 1, 0, 0]})


def test_weights_sum_to_the_effective_n():
    table = tabulate(ROWS.assign(w=[1, 1, 2, 2, 4, 0]), weights="w")
    assert table.n == pytest.approx(100 / 26)
    assert table.counts / table.n == pytest.approx([0.1, 0.1, 0.4, 0.4])


@given(st.floats(1e-6, 1e6))
def test_the_scale_of_the_weights_changes_nothing(scale):
    weights = np.array([1, 1.3, 2, 2.7, 4, 0.9])
    tables = (tabulate(ROWS.assign(w=weights * each), weights="w") for each in (1, scale))
    assert np.array_equal(*(table.counts for table in tables))


def test_keywords_with_nothing_to_do_change_nothing():
    table = tabulate(ROWS.assign(w=0.3, set=""), missing="model", intervened="set", weights="w")
    assert table.fingerprint() == tabulate(ROWS).fingerprint()


def test_regimes_are_counted_apart():
    table = tabulate(ROWS.assign(set=["", None, "X", "Y, X", " X ", np.nan]), intervened="set")
    assert table.regimes == ((), ("X",), ("X", "Y"))
    assert table.counts[table.is_set("X")].sum() == 3
    assert table.fingerprint() != tabulate(ROWS).fingerprint()


def test_rows_with_nothing_observed_are_left_out_and_counted():
    data = pd.concat([ROWS, pd.DataFrame({"X": [None, None, 1], "Y": [None, None, None]}, dtype=float)])
    with pytest.warns(ap.InputWarning, match="dropped 2 rows in which nothing was observed"):
        table = tabulate(data, missing="model")
    assert (table.n, table.incomplete) == (7, 1)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (
            {"set": ["", "", "x", "", "", ""]},
            {"intervened": "set"},
            "'set' names 'x' .did you mean 'X'.. in row 2",
        ),
        (
            {"set": "X", "X": [0, 1, None, 1, 0, 1]},
            {"intervened": "set"},
            "'X' was set in row 2, but has no value",
        ),
        ({"w": [1, 1, 1, -1, 1, 1]}, {"weights": "w"}, "'w' is negative in row 3"),
        ({"w": [1, None, 1, 1, 1, 1]}, {"weights": "w"}, "'w' is missing or not a number in row 1"),
        ({"Z": None}, {"missing": "model"}, "'Z' has no value at all"),
        ({"Y": [0, 1, None, 1, 0, 1]}, {}, "missing='model'"),
    ],
)
def test_faulty_columns_are_refused_with_their_row(columns, options, message):
    with pytest.raises(ap.InputError, match=message):
        tabulate(ROWS.assign(**columns), **options)
