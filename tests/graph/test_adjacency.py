import io

import pandas as pd
import pytest
from hypothesis import given

from admg2pymc import ADMG, InputError
from tests.graph.test_formats import graphs

CHAIN = pd.DataFrame([[0, 1, 0], [0, 0, 1], [0, 0, 0]], list("ABC"), list("ABC"))


@given(graphs())
def test_every_graph_survives_in_any_order_of_rows(graph):
    assert ADMG.from_adjacency(graph.to_adjacency().iloc[::-1]) == graph


@pytest.mark.parametrize(
    "text", ["A <-> B; A -> B; U [latent]; U -> {A B C}; D", 'A <-> B; "U(A, B)"', "0 -> 1"]
)
def test_hidden_causes_survive_a_csv_file(text):
    saved = io.StringIO(ADMG.parse(text).to_adjacency().to_csv())
    assert ADMG.from_adjacency(pd.read_csv(saved, index_col=0)) == ADMG.parse(text)


@pytest.mark.parametrize("matrix", [CHAIN, CHAIN > 0, CHAIN * 1.0, CHAIN.reset_index(drop=True)])
def test_rows_cause_columns(matrix):
    assert ADMG.from_adjacency(matrix) == ADMG.parse("A -> B -> C")


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (CHAIN + CHAIN.T, "A -- B is not oriented"),
        (CHAIN - CHAIN.T, "row 'B' has -1 in column 'A'"),
        (CHAIN.where(CHAIN > 0), "row 'A' has nan"),
        (CHAIN.rename(index={"B": "b"}), "no row for the column 'B' .did you mean 'b'"),
        (CHAIN.rename(index={"B": "A"}), "more than one row named 'A'"),
        (CHAIN.assign(A=[0, 0, 1]), "cycle"),
        (CHAIN.to_numpy(), "must be a pandas DataFrame"),
    ],
)
def test_refusals(matrix, message):
    with pytest.raises(InputError, match=message):
        ADMG.from_adjacency(matrix)
