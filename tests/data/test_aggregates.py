import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.data.readers.files import read_data

CELLS = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1]})
COUNTED = CELLS.assign(n=[31, 12, 9, 27])
ROWS = CELLS.loc[CELLS.index.repeat(COUNTED.n)].reset_index(drop=True)


@pytest.mark.parametrize("variables", [None, ["X", "Y"]])
@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("Freq", [5, 1, 9, 2], "counts='Freq'"),
        ("patients", [50, 10, 10, 50], "counts='patients'"),
        ("p", [0.3, 0.2, 0.15, 0.35], "'p' holds fractions"),
        ("given X", [0.6, 0.4, 0.3, 0.7], "'given X' holds fractions"),
        ("share", ["30.5%", "19.5%", "15%", "35%"], "'share' holds fractions"),
    ],
)
def test_counts_or_shares_never_pass_for_rows(name, values, message, variables):
    data = CELLS.assign(**{name: values})
    with pytest.raises(ap.InputError, match=f"{message}.*counts=False"):
        tabulate(data, variables)
    assert tabulate(data, ["X", "Y"], counts=False).n == 4


def test_a_sparse_table_is_known_by_its_column():
    sparse = pd.DataFrame(np.eye(5, dtype=int), columns=list("ABCDE"))
    for column in ({"count": [4, 1, 1, 7, 2]}, {"mass": [0.333, 0.333, 0.111, 0.111, 0.111]}):
        with pytest.raises(ap.InputError, match="no row repeats"):
            tabulate(sparse.assign(**column), list("ABCDE"))
    assert tabulate(sparse.assign(age=[40, 31, 31, 77, 52]), list("ABCDE")).n == 5


def test_a_chance_in_each_row_is_no_share_though_they_add_up_to_about_a_hundred():
    chance = np.linspace(0.01, 0.995, 200).round(3)
    rows = pd.DataFrame(
        {"X": np.arange(200) % 2, "Y": np.arange(200) % 3, "age": np.arange(200) // 2, "chance": chance}
    )
    assert tabulate(rows, ["X", "Y"]).n == 200


def test_unused_columns_of_any_kind_neither_hide_counts_nor_suggest_them():
    def with_odd_columns(frame):
        places = range(len(frame))
        return frame.assign(
            id=places, tags=[[place] for place in places], freq=[{}] * len(frame), count=np.inf
        )

    assert tabulate(with_odd_columns(ROWS.assign(n=3, w=1 / len(ROWS))), ["X", "Y"]).n == 79
    with pytest.raises(ap.InputError, match="counts='n'"):
        tabulate(with_odd_columns(COUNTED), ["X", "Y"])


def test_counts_false_reaches_weights_and_updates():
    data = COUNTED.assign(w=[1, 2, 1, 2])
    assert ap.check("X; Y", data, counts=False, weights="w").n == pytest.approx(3.6)
    first = ap.graph_posterior(COUNTED, nodes=["X", "Y"], counts=False, random_seed=1)
    assert first.update(COUNTED, counts=False).n == 8
    with pytest.raises(ap.InputError, match="counts='n'"):
        first.update(COUNTED)


def with_margins(name):
    table = pd.crosstab(ROWS.X, ROWS.Y, margins=True, margins_name="?").stack().rename("n").reset_index()
    return table.astype({"X": object, "Y": object}).replace({"?": name})


@pytest.mark.parametrize("name", ["All", "Total", "Gesamt", None, 99])
def test_margins_are_refused_at_their_first_row_whatever_they_are_called(name):
    table = with_margins(name)
    for rows, first in ((range(9), 2), (range(6), 2), ([0, 1, 3, 4, 6, 7], 6), ([8, 0, 1, 3, 4], 8)):
        with pytest.raises(ap.InputError, match=f"row {first} is the total"):
            tabulate(table.loc[rows], ["X", "Y"], "n", "model")


def test_totals_in_a_file_and_in_a_column_that_is_not_used(tmp_path):
    (tmp_path / "t.csv").write_text("X,Y,n\n0,0,5\n0,1,3\n0 Total,,8\n1,0,2\n1,1,9\n1 Total,,11\n")
    with pytest.raises(ap.InputError, match="row 4 is the total"):
        tabulate(read_data(tmp_path / "t.csv", counts="n"), counts="n")
    with pytest.raises(ap.InputError, match="row 2 is the total"):
        tabulate(with_margins("both")[:6], ["X"], "n")


def test_a_level_that_holds_half_by_design_is_no_total():
    allotted = pd.DataFrame(
        {"site": [0, 0, 0, 1, 1, 1], "arm": list("abcabc"), "n": [40, 40, 80, 25, 25, 50]}
    )
    assert tabulate(allotted, counts="n").n == 260
    assert tabulate(pd.DataFrame({"gene": ["aa", "ab", "bb"], "n": [25, 50, 25]}), counts="n").n == 100


def test_a_row_of_weight_zero_declares_no_level_and_has_no_gap():
    data = COUNTED.assign(w=[1, 2, 1, 3])
    extra = pd.DataFrame({"X": [1, None], "Y": [-50, 0], "n": 4, "w": 0})
    padded = tabulate(pd.concat([data, extra]), counts="n", weights="w")
    assert padded.levels == {"X": (0, 1), "Y": (0, 1)}
    assert padded.counts == pytest.approx(tabulate(data, counts="n", weights="w").counts)


def test_the_variance_of_a_count_is_the_sum_of_its_squared_weights():
    weights = np.array([1, 2, 1, 3])
    table = tabulate(COUNTED.assign(w=weights), counts="n", weights="w")
    squares = COUNTED.n.to_numpy() * weights**2
    assert table.variance == pytest.approx(squares * table.n / squares.sum())


@pytest.mark.parametrize(
    ("levels", "last"), [(["no", "yes"], ["Total", 15]), ([0, 1], [10, 15]), (["no", "yes"], ["all", "15"])]
)
def test_a_row_of_sums_under_observations_is_refused(levels, last):
    rows = pd.DataFrame([*zip(levels * 10, [1, 1, 1, 0] * 5, strict=True), last], columns=["X", "Y"])
    with pytest.raises(ValueError, match="row 20 is the total"):
        ap.score("X -> Y", rows.astype({"Y": type(last[1])}))


def test_a_last_observation_that_matches_a_sum_by_chance_is_kept():
    rows = pd.DataFrame({"X": ["some", "all"] * 10, "Y": [1, *[0] * 18, 1], "Z": [0, 1, *[0] * 17, 1]})
    assert ap.score("X -> Y; Z", rows).n == 20
