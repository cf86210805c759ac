"""The posterior against exact values, its trace, and its command."""

import json

import arviz as az
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy.special import softmax

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.runtime.diagnostics import effective_draws, standard_error
from examples.published import INSTRUMENT, VITAMIN_A, count_table
from tests.oracles import designs
from tests.storage.results import a_fit, numbers
from tests.storage.test_round_trip import assert_same

TRIAL = count_table("ZXY", [30, 25, 4, 6, 8, 7, 15, 40])
SEEDED = {"counts": "count", "random_seed": 1}
short_runs = pytest.mark.filterwarnings("ignore::admg2pymc.errors.ConvergenceWarning")


def assert_moments(draws, mean, variance, slack=0.0):
    """Within four Monte Carlo errors. `slack` is the oracle's own error, as a share of the value."""
    for series, exact in ((draws, mean), ((draws - mean) ** 2, variance)):
        error = standard_error(series, effective_draws(series))
        assert series.mean() == pytest.approx(exact, abs=4 * error + slack * exact + 1e-12)


def assert_exact_posterior(case, fit):
    # In the order of the counted table, in which each cell's rows lie together.
    data = case.data.assign(set=case.data["set"].replace("Y", "W"))
    order = data.reset_index(drop=True).fillna(-1).sort_values([*fit.graph.nodes, "set"]).index
    counts = data["count"].to_numpy()[order]
    drawn = np.exp(fit.idata.log_likelihood["rows"].to_numpy()[..., np.cumsum(counts) - 1])
    probability, loglik, log_mass = designs.points(case)
    mass = softmax(log_mass + loglik)
    for cell, exact in enumerate(probability.T[order]):
        assert_moments(drawn[..., cell], mass @ exact, mass @ (exact - mass @ exact) ** 2, slack=0.003)
    np.testing.assert_allclose(np.log(drawn) @ counts, fit.idata.posterior["loglik"], rtol=1e-6)


@pytest.mark.parametrize("name", designs.CASES)
def test_means_and_variances_are_those_of_the_enumerated_posterior(name):
    case = designs.CASES[name]
    fit = ap.fit(case.graph, case.data, random_seed=1, **case.options)
    assert fit.converged
    assert_exact_posterior(case, fit)


def test_a_dag_has_its_conjugate_posterior():
    fit = ap.fit("X -> Y", count_table("XY", [12, 3, 0, 6]), prior=ap.LatentClass(), **SEEDED)
    chances = fit.idata.posterior["p(Y)"].sel({"level(Y)": "1"})
    for row, (ones, zeros) in {"X=0": (3.5, 12.5), "X=1": (6.5, 0.5)}.items():
        mean = ones / (ones + zeros)
        draws = chances.sel({"row(Y)": row}).to_numpy()
        assert_moments(draws, mean, mean * (1 - mean) / (ones + zeros + 1))
    assert fit.idata.posterior.attrs["beta"] == 1


@short_runs
@settings(max_examples=12)
@given(
    graph=st.sampled_from(["A -> B -> C; A <-> C", "A <-> B <-> C", "A -> C; B -> C", "A -> B; B <-> C"]),
    prior=st.sampled_from([ap.Canonical(), ap.LatentClass(3)]),
    levels=st.lists(st.integers(1, 2), min_size=3, max_size=3),
    seed=st.integers(0, 99),
)
def test_cells_add_up_and_give_the_samplers_log_likelihood(graph, prior, levels, seed):
    data = ap.simulate(graph, 40, levels=dict(zip("ABC", levels, strict=True)), random_seed=seed)
    idata = ap.fit(graph, data, prior=prior, draws=3, tune=2, chains=2, max_time=0.02, random_seed=seed).idata
    np.testing.assert_allclose(idata.posterior["probability"].sum("cell"), 1)
    np.testing.assert_allclose(idata.log_likelihood["rows"].sum("row"), idata.posterior["loglik"], atol=1e-6)
    assert (idata.posterior_predictive["count"].sum("cell") == 40).all()


def test_an_assumption_holds_in_every_draw():
    fit = ap.fit(INSTRUMENT, TRIAL, assume=["X(Z=1) >= X(Z=0)", "Y(X=1) = Y(X=0)"], **SEEDED)
    takes, survives = (fit.idata.unaligned[name].to_numpy() for name in ("xi(X)", "xi(Y)"))
    assert (takes[:, :, 1] >= takes[:, :, 0]).all()
    assert (takes[:, :, 1] > takes[:, :, 0]).any()
    assert (survives[:, :, 1] == survives[:, :, 0]).all()
    assert "assuming X(Z=1) >= X(Z=0)" in repr(fit)


@pytest.mark.parametrize("prior", [ap.Canonical(), ap.LatentClass()], ids=["Canonical", "LatentClass"])
def test_an_incomplete_table_has_its_published_cells(prior):
    # Kadane (1985), with the fit of Schafer (1997).
    visits = pd.DataFrame(
        {"V1": [0, 0, 1, 1, None, None, 0, 1], "V2": [0, 1, 0, 1, 0, 1, None, None]}
    ).assign(count=[392, 55, 76, 38, 31, 7, 33, 9])
    fit = ap.fit("V1 -> V2", visits, missing="model", prior=prior, **SEEDED)
    assert list(fit.cells()["probability"]) == pytest.approx([0.69712, 0.09863, 0.13578, 0.06846], abs=0.005)
    assert fit.incomplete == 80


@pytest.mark.filterwarnings("ignore:dropped")
def test_gaps_that_depend_on_an_observed_value_bias_only_the_complete_rows():
    truth = np.array([0.4, 0.1, 0.1, 0.4])
    # X is missing in half of the rows that have Y = 1.
    data = pd.DataFrame(
        {"X": [0, 0, 1, 1, None], "Y": [0, 1, 0, 1, 1], "count": [4000, 500, 1000, 2000, 2500]}
    )
    for missing, right in (("model", True), ("drop", False)):
        cells = ap.fit("X -> Y", data, missing=missing, prior=ap.LatentClass(), **SEEDED).cells()
        assert (((cells["low"] < truth) & (truth < cells["high"])) == right).all()


def test_weights_are_fractional_counts():
    data = pd.DataFrame({"X": [0, 0, 1, 1, 1] * 8, "w": [1, 2, 0.5, 0.5, 3] * 8})
    fit, n = ap.fit("X", data, weights="w", prior=ap.LatentClass(), random_seed=1), 56**2 / 116
    mean = (0.5 + n * 4 / 7) / (1 + n)
    draws = fit.idata.posterior["probability"].sel(cell="X=1").to_numpy()
    assert_moments(draws, mean, mean * (1 - mean) / (n + 2))
    assert "log_likelihood" not in fit.idata


def test_replicated_counts_show_a_false_graph_and_keep_to_the_design():
    data = designs.REGIMES.assign(count=designs.REGIMES["count"] * 30)
    idata = ap.fit("X; Y", data, intervened="set", prior=ap.LatentClass(), **SEEDED).idata
    replicated, observed = idata.posterior_predictive["count"], idata.observed_data["count"]
    assert (replicated.sum("cell") == observed.sum()).all()
    assert (replicated.sel(cell=["do(X=0), Y=0", "do(X=0), Y=1"]).sum("cell") == 300).all()
    assert (replicated.sel(cell="X=0, Y=0") < observed.sel(cell="X=0, Y=0")).all()


def test_the_cells_of_a_wide_table_are_not_picked_for_their_counts():
    names = list("ABCDEFGHIJK")
    data = pd.DataFrame(np.random.default_rng(1).random((2000, 11)) < 0.15, columns=names)
    idata = ap.fit(ap.ADMG(nodes=names), data, prior=ap.LatentClass(), draws=100, random_seed=1).idata
    replicated = idata.posterior_predictive["count"].sel(cell="other")
    assert abs(idata.observed_data["count"].sel(cell="other") - replicated.mean()) < 3 * replicated.std()
    assert idata.posterior.sizes["cell"] == 64


@pytest.mark.slow
def test_arviz_summarises_and_draws_a_fit():
    idata = ap.fit(INSTRUMENT, TRIAL, draws=250, **SEEDED).idata
    assert az.summary(idata).loc["probability[X=1, Y=1, Z=1]", "mean"] == pytest.approx(40 / 135, abs=0.02)
    az.plot_trace(idata, var_names=["loglik"])
    az.plot_ppc(idata, num_pp_samples=5) if hasattr(az, "plot_ppc") else az.plot_ppc_interval(idata)
    assert len(pyplot.get_fignums()) >= 2
    pyplot.close("all")


def test_the_time_limit_gives_what_there_is_flagged():
    with pytest.warns(ap.ConvergenceWarning, match="max_time stopped the run"):
        fit = ap.fit(INSTRUMENT, VITAMIN_A, max_time=1e-6, **SEEDED)
    assert not fit.converged
    with pytest.warns(ap.ConvergenceWarning, match="did not converge"):
        assert fit.cells()["probability"].sum() == pytest.approx(1)


@short_runs
def test_a_seed_fixes_the_fit_and_a_file_keeps_it(tmp_path):
    fit = a_fit()
    ap.save(fit, tmp_path / "fit.json")
    loaded = ap.load(tmp_path / "fit.json")
    assert_same(loaded, fit)
    assert numbers(loaded) == numbers(fit) == numbers(a_fit())
    assert all(part.idata.posterior.attrs["beta"] == 1.0 for part in loaded.components.values())


@pytest.mark.filterwarnings("ignore:the data do not settle")
def test_the_command_gives_what_the_library_gives(tmp_path, capsys):
    TRIAL.to_csv(tmp_path / "trial.csv", index=False)
    command = ["fit", str(tmp_path / "trial.csv"), "--graph", INSTRUMENT, "--counts", "count", "--seed", "1"]
    fit = ap.fit(INSTRUMENT, TRIAL, prior=ap.LatentClass(), **SEEDED)
    assert main([*command, "--prior", "latent-class", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["loglik"], printed["converged"]) == (fit.loglik, True)
    assert [row["probability"] for row in printed["causes"]] == list(fit.causes()["probability"])
    assert [row["low"] for row in printed["cells"]] == list(fit.cells()["low"])
    assert main([*command, "--assume", "X(Z=1) >= X(Z=0)"]) == 0
    assert "X=1, Y=1, Z=1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assume": "X(Z=1) >="}, "position|character|column"),
        ({"assume": "W(Z=1) >= W(Z=0)"}, "'W'"),
        ({"assume": "X(Z=7) >= X(Z=0)"}, "7"),
        ({"assume": "Y(Z=1) >= Y(Z=0)"}, "not a parent"),
        ({"assume": ["X(Z=0) = 0", "X(Z=0) = 1"]}, "contradict"),
        ({"assume": "X(Z=1) = 1"}, r"rule out the cell X=0, Y=0 \| Z=1"),
        ({"assume": "X(Z=0) = 0", "prior": ap.LatentClass()}, "LatentClass averages out"),
    ],
)
@pytest.mark.parametrize("function", ["fit", "compile"])
def test_a_bad_assumption_is_refused(function, options, message):
    with pytest.raises(ap.InputError, match=message):
        getattr(ap, function)(INSTRUMENT, VITAMIN_A, counts="count", **options)


def test_draws_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(ap.InputError, match="lower draws"):
        ap.fit(INSTRUMENT, VITAMIN_A, draws=10**6, chains=8, **SEEDED)
