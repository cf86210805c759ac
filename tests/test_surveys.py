"""Clusters, strata and weights in `check`, `compare`, `discover` and `loo`."""

import json

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.data.frames import tabulate
from admg2pymc.discovery.resampling import random_half
from examples.studies import surveys

RUN = surveys.RUN
VILLAGE = {"clusters": "village"}


def villages(seed, arrows=None, names="ABC", share=0.8):
    rng = np.random.default_rng(seed)
    cluster = surveys.uneven_clusters(rng, 40, 50)
    return surveys.thresholded(rng, arrows or {}, cluster, dict.fromkeys(names, share)).assign(
        village=cluster
    )


def heavy_stratum(seed):
    rng, s = np.random.default_rng([seed, 5]), np.repeat([0, 1], [3000, 60])
    return pd.DataFrame({name: 1 * (rng.random(len(s)) < 0.25 + 0.45 * s) for name in "ABC"}).assign(
        S=s, w=1 + 11 * s
    )


def pairs(found):
    return set(map("".join, map(sorted, found.edges()[["source", "target"]].to_numpy())))


@pytest.mark.parametrize(
    ("family", "samples"),
    [
        ("30 clusters, one variable set by cluster", 8),
        ("60 clusters of identical rows", 8),
        ("instrument on its bound, set by cluster", 40),
        ("Verma, 30 clusters", 15),
    ],
)
def test_clusters_keep_a_true_graph_standing(family, samples):
    rates = pd.DataFrame(
        surveys.checked(family, np.random.default_rng([seed, 1])) for seed in range(samples)
    ).sum()
    assert rates["refuted"] <= 2 < rates["clusters ignored"]


def test_with_clusters_a_dropped_arrow_comes_first_and_a_broken_inequality_is_named():
    rows = villages(0, {("A", "B"): 1.5, ("B", "C"): 1.0}, share=0.3)
    check = ap.check("A; B -> C", rows, **VILLAGE)
    assert check.refuted and set(check.constraints()["variables"][0]) == {"A", "B"}
    assert "in 40 clusters" in repr(check)
    direct = villages(0, {("Z", "Y"): 3.0}, "ZXY", 0.3).assign(
        X=lambda rows: rows["X"] * (rows.index % 5 == 0)
    )
    check = ap.check("Z -> X -> Y; X <-> Y", direct, **VILLAGE)
    assert check.refuted and check.constraints()["kind"][0] == "inequality"


def test_clusters_count_in_a_table_with_gaps():
    tables = [villages(seed).assign(C=lambda rows: rows["C"].mask(rows.index % 4 == 0)) for seed in range(8)]
    assert sum(ap.check("A; B; C", rows, missing="model").refuted for rows in tables) >= 6
    assert sum(ap.check("A; B; C", rows, missing="model", **VILLAGE).refuted for rows in tables) <= 1


def test_clusters_that_explain_the_gaps_get_a_warning_where_another_column_is_refused():
    rows = villages(0)
    is_high = rows.groupby("village")["C"].transform("mean") > 0.5
    rows["C"] = rows["C"].mask(is_high & (rows.index % 2 == 0))
    with pytest.raises(ap.InputError, match="'village', which the analysis leaves out"):
        ap.check("A; B; C", rows, missing="model")
    with pytest.warns(ap.InputWarning, match="clusters of 'village' differ both in how often 'C' is missing"):
        ap.check("A; B; C", rows, missing="model", **VILLAGE)


def test_a_gap_that_clusters_explain_is_a_tie():
    rivals, options = {"apart": "A; B", "joined": "A -> B"}, {"prior": ap.LatentClass(), **RUN}
    rows = villages(1)
    assert ap.compare(rivals, rows, **options)["verdict"]["apart"] == "worse"
    apart = ap.compare(rivals, rows, **VILLAGE, **options).loc["apart"]
    assert (apart["verdict"], apart["refuted"]) == ("tied", False) and "clusters" in apart["reason"]
    joined = villages(1, {("A", "B"): 2.0})
    assert ap.compare(rivals, joined, **VILLAGE, **options)["verdict"]["apart"] == "worse"


def test_a_continuous_trait_of_clusters_pays_for_them():
    rng, rows = np.random.default_rng(2), villages(1)
    rows["altitude"] = rng.normal(size=40)[rows["village"]] + rng.normal(0, 0.1, len(rows))
    rivals, options = {"apart": "altitude; A", "joined": "altitude -> A"}, {"criterion": "bic", **RUN}
    assert ap.compare(rivals, rows, **options)["verdict"]["apart"] == "worse"
    assert ap.compare(rivals, rows, **VILLAGE, **options)["verdict"]["apart"] == "tied"


def test_a_link_that_varies_within_clusters_pays_nothing_for_them():
    rng, rows = np.random.default_rng(0), villages(0)
    rows["T"] = rng.integers(2, size=len(rows))
    rows["A"] |= rows["T"] * (rng.random(len(rows)) < 0.25)
    assert pairs(ap.discover(rows, prior=ap.LatentClass(), **VILLAGE, **RUN)) == {"AT"}


@pytest.mark.parametrize("prior", [ap.LatentClass(), ap.Canonical()], ids=["LatentClass", "Canonical"])
def test_clusters_make_no_false_edge(prior):
    rows = villages(1, {("B", "C"): 2.0})
    assert pairs(ap.discover(rows[["A", "B"]], prior=prior, **RUN)) == {"AB"}
    assert pairs(ap.discover(rows, prior=prior, **VILLAGE, **RUN)) == {"BC"}


def test_heavy_rows_in_a_small_stratum_make_no_false_edge():
    options = {"weights": "w", "prior": ap.LatentClass(), **RUN}
    found = [pairs(ap.discover(heavy_stratum(seed), **options)) for seed in range(15)]
    assert sum(not each <= {"AS", "BS", "CS"} for each in found) <= 1
    assert sum(each >= {"AS", "BS", "CS"} for each in found) >= 12


def test_a_half_keeps_whole_clusters_from_each_stratum():
    rows = pd.DataFrame({"V": np.repeat(range(8), 12)}).assign(
        village=lambda r: r["V"], region=lambda r: r["V"] // 2
    )
    half = random_half(tabulate(rows, ["V"], strata="region", **VILLAGE), np.random.default_rng(0))
    assert half.counts.tolist() == [12] * 4 and (half.column("V") // 2).tolist() == [0, 1, 2, 3]


def test_stability_allows_for_clusters_after_saving(tmp_path):
    found = ap.discover(villages(1, {("B", "C"): 2.5}), prior=ap.LatentClass(), **VILLAGE, **RUN)
    ap.save(found, tmp_path / "found.json")
    stability = ap.load(tmp_path / "found.json").stability(10)
    pd.testing.assert_frame_equal(stability, found.stability(10))
    joined = stability[stability["kind"] == "--"].set_index(["source", "target"])["frequency"]
    assert joined.pop(("B", "C")) >= 0.8 and (joined <= 0.2).all()


def test_loo_charges_each_parameter_its_design_effect():
    """The weights are scaled by 0.32, and the two rows of each of three tables cost 0.32 and 12 times that."""
    fit = ap.fit("S -> {A B C}", rows := heavy_stratum(0), weights="w", prior=ap.LatentClass(), **RUN)
    scale = rows["w"].sum() / (rows["w"] ** 2).sum()
    share = np.average(rows["S"], weights=rows["w"])
    with pytest.warns(ap.InputWarning, match="rows are weighted"):
        loo = fit.loo()
    expected = scale * (3 * 13 + share + 12 * (1 - share))
    assert (loo.p_loo if hasattr(loo, "p_loo") else loo.p) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("function", [ap.score, ap.evidence, ap.fit, ap.compile])
@pytest.mark.parametrize("keyword", ["clusters", "strata"])
def test_the_other_functions_refuse_a_survey_by_name(function, keyword):
    with pytest.raises(ap.InputError, match=f"{function.__name__} .* cannot use {keyword};.*check, compare"):
        function("A -> B", villages(0), **{keyword: "village"})


def test_finished_scores_need_their_rows_for_clusters():
    scores = {"only": ap.score("A -> B", villages(0), prior=ap.LatentClass())}
    with pytest.raises(ap.InputError, match="pass their data too"):
        ap.compare(scores, **VILLAGE)


def test_the_flags_name_clusters_and_strata(tmp_path, capsys):
    rows = villages(1).assign(village=lambda r: r["village"] + 60, region=lambda r: r["village"] % 2)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    design = [str(path), "--clusters", "village", "--strata", "region", "--na-values", "99", "--json"]
    assert main(["check", *design, "--graph", "A; B"]) == 0
    expected = ap.check("A; B", rows, strata="region", **VILLAGE).p_value
    assert json.loads(capsys.readouterr().out)["p_value"] == pytest.approx(expected)
    assert main(["discover", *design, "--variables", "A", "B", "--prior", "latent-class"]) == 0
    assert json.loads(capsys.readouterr().out)["edges"] == []
    assert main(["posterior", *design]) == 1
    assert "cannot use --clusters" in capsys.readouterr().err
