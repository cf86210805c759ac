from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.inference.settings import Sampling
from admg2pymc.inference.states import Claim
from admg2pymc.scoring.results import ByMembers
from admg2pymc.scoring.score import score_graphs
from examples.published import BELL_MUNICH, CORONARY, INSTRUMENT, VITAMIN_A, WISCONSIN, count_table
from examples.studies.real_tables import RIVALS

COUNTED = {"counts": "count", "random_seed": 1}


@pytest.mark.parametrize(
    ("name", "gap", "verdict"),
    [("vitamin A", -1.1, "tied"), ("coronary", 86, "worse"), ("Bell, Munich", 40, "worse"), ("Wisconsin", 19, "worse")],
)  # fmt: skip
def test_real_tables_agree_with_an_independent_sampler(name, gap, verdict):
    data, graph, rival = RIVALS[name]
    target = 0.2 if verdict == "tied" else None  # the order of a tie rests on one nat
    ranking = ap.compare({"graph": graph, "rival": rival}, data, target_mcse=target, **COUNTED)
    assert ranking.score["graph"] - ranking.score["rival"] == pytest.approx(gap, abs=2)
    assert ranking.verdict.tolist() == ["best", verdict]
    assert (ranking.mcse <= 0.5).all()
    if name == "vitamin A":
        assert ranking.score["graph"] == pytest.approx(23209.8, abs=2)


@pytest.mark.parametrize(
    ("file", "typed"),
    [
        ("iv_vitamin_a", VITAMIN_A),
        ("coronary", CORONARY),
        ("wisconsin", WISCONSIN),
        ("bell_munich_zhang2022", BELL_MUNICH),
    ],
)
def test_the_typed_counts_are_the_published_ones(shared_data, file, typed):
    counts = pd.read_csv(shared_data / "tables" / f"{file}.csv").groupby(list(typed)[:-1])["count"].sum()
    assert sorted(counts[counts > 0]) == sorted(typed["count"][typed["count"] > 0])


def test_three_equal_bits_prefer_one_cause_to_the_triangle_by_hundreds_of_nats():
    triangle = ap.ADMG(confounded=[("A", "B"), ("B", "C"), ("A", "C")])
    data = count_table("ABC", [500, 0, 0, 0, 0, 0, 0, 500])
    rivals = {"one": "U [latent]; U -> {A B C}", "triangle": triangle}
    ranking = ap.compare(rivals, data, target_mcse=2, **COUNTED)
    assert ranking.converged.all()
    assert ranking.delta["triangle"] > 500


def test_an_unconverged_score_warns_and_leaves_the_comparison_unresolved():
    with pytest.warns(ap.ConvergenceWarning, match="effective sample size .* raise draws and tune"):
        short = ap.score(INSTRUMENT, VITAMIN_A, draws=10, **COUNTED)
    assert not short.converged
    assert "NOT converged" in repr(short)
    ranking = ap.compare({"short": short, "none": "Z; X; Y"}, VITAMIN_A, **COUNTED)
    assert ranking.verdict.tolist() == ["unresolved", "unresolved"]


def test_proven_equivalence_ties_graphs_whose_scores_differ():
    data = count_table("XY", np.eye(4, dtype=int).ravel() * 300 + 1, range(4))
    priors = {"sharp": ap.Canonical(), "flat": ap.Canonical(concentration=5)}
    scores = {name: ap.score("X -> Y", data, prior=prior, **COUNTED) for name, prior in priors.items()}
    ranking = ap.compare(scores)
    assert ranking.delta["flat"] > 20
    assert ranking.verdict["flat"] == "worse"  # the priors differ, so the graphs' equivalence says nothing
    same_prior = ap.compare({"arrow": "X -> Y", "cause": "X <-> Y"}, data, prior=priors["flat"], **COUNTED)
    assert same_prior.delta.max() > 5
    assert same_prior.verdict.tolist() == ["best", "tied"]


@pytest.mark.parametrize("criterion", ["wbic", "bic"])
def test_the_saturated_rival_rejects_a_broken_inequality_only(criterion):
    def verdict(name):
        data, graph, _ = RIVALS[name]
        return ap.compare({"graph": graph}, data, saturated=True, criterion=criterion, **COUNTED).verdict[
            "graph"
        ]

    assert verdict("coronary") == "worse"
    assert verdict("vitamin A") != "worse"


def test_bic_has_the_published_deviance_and_degrees_of_freedom():
    rivals = {"best": "X -> E -> M; X -> Y; E <-> Y", "verma": "X -> E -> M -> Y; E <-> Y"}
    bic = ap.compare(rivals, WISCONSIN, criterion="bic", saturated=True, **COUNTED).score
    half_log_n = np.log(1676) / 2
    assert bic["best"] - bic["saturated"] == pytest.approx(5.57 / 2 - 6 * half_log_n, abs=0.02)


def test_evidence_is_ranked_by_its_negative_and_warns_under_canonical():
    data, rivals = count_table("XY", [40, 9, 3, 28]), {"edge": "X -> Y", "none": "X; Y"}
    ranking = ap.compare(rivals, data, criterion="evidence", prior=ap.LatentClass(), **COUNTED)
    assert (
        ranking.score["edge"] == -ap.evidence("X -> Y", data, prior=ap.LatentClass(), **COUNTED).log_evidence
    )
    with pytest.warns(ap.InputWarning, match="log_support"):
        ap.compare(rivals, data, criterion="evidence", **COUNTED)


def test_fitted_shows_where_a_rejected_graph_fails():
    data = count_table("XY", [1000, 1000, 1000, 1000, 1000, 1000, 1000, 1000, 100], "abc")
    fitted = ap.score("X; Y", data, **COUNTED).fitted()
    assert fitted.index[0] == ("c", "c")
    assert fitted.residual.iloc[0] < -10
    assert fitted.fitted.iloc[0] == pytest.approx((2100 / 8100) ** 2, abs=0.002)
    assert fitted[["observed", "fitted"]].sum().tolist() == pytest.approx([1, 1])


def test_rivals_that_cannot_be_compared_are_refused():
    with pytest.raises(ValueError, match=r"'pair' lacks 'Z'.*isolated nodes"):
        ap.compare({"iv": INSTRUMENT, "pair": "X -> Y"}, VITAMIN_A, **COUNTED)
    first, second = (ap.score("X", count_table("X", [5, n]), **COUNTED) for n in (6, 7))
    with pytest.raises(ValueError, match="different data"):
        ap.compare({"first": first, "second": second})
    with pytest.raises(ValueError, match="criterion='wbic', not 'bic'"):
        ap.compare({"first": first}, criterion="bic")


@pytest.mark.parametrize(
    "option",
    [{"draws": 0}, {"chains": 1.5}, {"sampler": "nuts"}, {"target_mcse": -1}, {"random_seed": "one"}, {"executor": 2}],
)  # fmt: skip
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        ap.score(INSTRUMENT, VITAMIN_A, **COUNTED | option)


def test_a_shared_component_is_sampled_once_and_its_error_cancels():
    rng = np.random.default_rng(1)
    data = ap.simulate("A <-> B", 5000, random_seed=1).assign(
        C=rng.integers(2, size=5000), D=rng.integers(2, size=5000)
    )
    graphs = [ap.ADMG.parse(text) for text in ("A <-> B; C; D", "A <-> B; C -> D")]
    first, second = score_graphs(
        list(map(Claim, graphs)), tabulate(data), ap.LatentClass(2), Sampling(random_seed=1)
    )
    assert first.components["A", "B"] is second.components["A", "B"]
    shared = replace(first.components["A", "B"], mcse=50.0)
    behind = replace(second.components["D"], wbic=second.components["D"].wbic + 20)
    first = replace(first, components=ByMembers({**first.components, ("A", "B"): shared}))
    second = replace(second, components=ByMembers({**second.components, ("A", "B"): shared, ("D",): behind}))
    assert list(ap.compare({"first": first, "second": second}).verdict) == ["best", "worse"]


def test_equivalence_does_not_tie_graphs_under_a_custom_exogenous_prior():
    data = ap.simulate("A -> B", 500, random_seed=1)
    custom = ap.Canonical(exogenous=lambda name, size: None)
    first, second = (
        replace(ap.score(text, data, random_seed=1), prior=custom) for text in ("A -> B", "B -> A")
    )
    behind = replace(second.components["A"], wbic=second.components["A"].wbic + 20)
    second = replace(second, components=ByMembers({**second.components, ("A",): behind}))
    with pytest.warns(ap.InputWarning, match="edits, functions or few states"):
        assert ap.compare({"first": first, "second": second}).verdict["second"] == "unresolved"


FORK = count_table("ABC", [400, 60, 90, 150, 140, 80, 50, 420])  # every pair is dependent, given the third


def test_the_best_of_false_graphs_is_said_to_be_refuted():
    rivals = {"fork": "B <- A -> C", "pair": "A -> B; C"}
    ranking = ap.compare(rivals, FORK, **COUNTED)
    assert ranking.refuted.tolist() == [True, True] and ranking.verdict.tolist() == ["best", "worse"]
    assert ranking.reason.iloc[0] == "lowest score; the data refute it (p < 1e-10)"
    ranking = ap.compare(rivals | {"full": "A -> B -> C; A -> C"}, FORK, saturated=True, **COUNTED)
    assert ranking.refuted.to_dict() == {"full": False, "saturated": False, "fork": True, "pair": True}
    assert "refute" not in ranking.reason.iloc[0]


def test_finished_scores_are_checked_unless_their_weights_are_lost():
    plain = {"fork": ap.score("B <- A -> C", FORK, **COUNTED)}
    assert ap.compare(plain).refuted.tolist() == [True]
    survey = FORK.assign(w=[1, 2] * 4)
    weighted = {"fork": ap.score("B <- A -> C", survey, weights="w", **COUNTED)}
    assert ap.compare(weighted).refuted.tolist() == [True]
    table = weighted["fork"]._data
    weighted["fork"] = replace(
        weighted["fork"], _data=table.with_counts(table.counts)
    )  # as format 2 holds it
    assert ap.compare(weighted).refuted.isna().all()
    assert ap.compare(weighted, survey, weights="w", **COUNTED).refuted.tolist() == [True]
