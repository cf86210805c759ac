import arviz as az
import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from examples.published import count_table

CHAIN = count_table("ABC", [14, 5, 4, 7, 6, 5, 3, 16])
OPTIONS = {"counts": "count", "prior": ap.LatentClass(), "random_seed": 1}


def total(loo):
    return loo["elpd_loo"] if isinstance(loo, pd.Series) else loo.elpd


def by_row(loo):
    return loo.get("loo_i") if isinstance(loo, pd.Series) else loo.elpd_i


def exact_by_cell(graph, data):
    """A Dirichlet's predictive probability of a row, given the others."""
    graph, data, logs = ap.ADMG.parse(graph), data.assign(everyone=0), 0
    for name in graph.nodes:
        parents = ["everyone", *graph.parents(name)]
        cell, row = (data.groupby(keys)["count"].transform("sum") for keys in ([*parents, name], parents))
        logs += np.log((cell - 0.5) / (row - 1 + data[name].nunique() / 2))
    return logs


def test_a_comparison_is_that_of_the_expanded_rows():
    fits = {graph: ap.fit(graph, CHAIN, draws=500, **OPTIONS) for graph in ("A -> B -> C", "A -> C; B")}
    exact = {} if hasattr(az, "plot_ppc") else {"round_to": "none"}
    ours = az.compare({name: fit.loo() for name, fit in fits.items()}, **exact)
    theirs = az.compare({name: fit.idata for name, fit in fits.items()}, **exact)
    columns = ["elpd_diff", "se", "dse", "weight"]
    np.testing.assert_allclose(ours[columns].astype(float), theirs[columns].astype(float), atol=0.005)
    assert ours["dse"].max() > 1


def test_a_dag_has_its_exact_value():
    loo = ap.fit("A -> B -> C", CHAIN, **OPTIONS).loo()
    exact = np.repeat(exact_by_cell("A -> B -> C", CHAIN), CHAIN["count"])
    assert total(loo) == pytest.approx(exact.sum(), abs=0.5)
    np.testing.assert_allclose(by_row(loo), exact, atol=0.05)


def test_a_sparse_dag_has_its_exact_value_where_importance_sampling_fails():
    graph = "A -> B -> C -> D; A -> C; A -> D; B -> D"
    rows = pd.DataFrame(np.random.default_rng(1).integers(4, size=(80, 4)), columns=list("ABCD"))
    data = rows.value_counts().reset_index()
    loo = ap.fit(graph, data, draws=100, **OPTIONS).loo()
    assert total(loo) == pytest.approx(exact_by_cell(graph, data) @ data["count"])


@pytest.mark.parametrize("prior", [ap.LatentClass(), ap.Canonical()], ids=["LatentClass", "Canonical"])
def test_a_billion_rows_have_a_total_and_its_error(prior):
    data = count_table("A", [3 * 10**8, 7 * 10**8])
    fit, exact = ap.fit("A", data, **OPTIONS | {"prior": prior}), exact_by_cell("A", data)
    with pytest.warns(ap.InputWarning, match="over 1,000,000 rows"):
        loo = fit.loo()
    assert total(loo) == pytest.approx(exact @ data["count"], abs=0.5)
    assert loo.se == pytest.approx(np.log(7 / 3) * np.sqrt(0.21e9), rel=1e-4)
    assert by_row(loo) is None
    assert "log_likelihood" not in fit.idata
    assert "elpd_loo" in str(loo)


def test_weighted_rows_have_a_total():
    fit = ap.fit("A -> B -> C", CHAIN.assign(w=np.linspace(1, 1.01, 8)), weights="w", **OPTIONS)
    with pytest.warns(ap.InputWarning, match="rows are weighted"):
        assert total(fit.loo()) == pytest.approx(
            exact_by_cell("A -> B -> C", CHAIN) @ CHAIN["count"], abs=0.1
        )


def test_too_few_draws_are_refused():
    with pytest.raises(ap.InputError, match="needs 100 draws"):
        ap.fit("A", CHAIN, draws=5, **OPTIONS).loo()


def test_a_copied_column_has_no_heavy_tail():
    """Y's factor is 1 in nearly every draw, and within 1e-4 of it in the rest."""
    data = pd.DataFrame({"X": [0, 1], "Y": [0, 1], "count": [15_000, 45_000]})
    loo = ap.fit("X -> Y", data, counts="count", random_seed=1).loo()
    assert loo.pareto_k.max() < 0.5
    assert total(loo) == pytest.approx(exact_by_cell("X", data) @ data["count"], abs=1)
