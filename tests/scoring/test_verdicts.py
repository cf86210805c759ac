"""`worse` needs a second witness that no prior moves."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.data.frames import tabulate
from admg2pymc.scoring.bic import models_for_bic
from admg2pymc.scoring.verdicts import weigh
from admg2pymc.scoring.witness import SaturatedModel, Witness
from examples.published import INSTRUMENT, VITAMIN_A, count_table
from examples.studies.verdicts import case_of

COUNTED = {"counts": "count", "random_seed": 1}
ROUGH = COUNTED | {"target_mcse": 1}
PAIRS = {"cause": "X -> Y", "reverse": "Y -> X", "confounder": "X <-> Y", "both": "X -> Y; X <-> Y"}


def recoded(levels):
    """Z acts on X, and Y is X cut in two."""
    shares = np.linspace(4, 11, levels)
    counts = np.random.default_rng(1).multinomial(2000, np.r_[shares, shares[::-1]] / shares.sum() / 2)
    data = pd.DataFrame(itertools.product((0, 1), range(levels)), columns=["Z", "X"])
    return data.assign(Y=data["X"] >= levels / 2, count=counts)


def experiment(when_set):
    return count_table(["set", "X", "Y"], [400, 100, 100, 400, *when_set]).replace({"set": {0: "", 1: "X"}})


def assert_only_the_prior_is_against(ranking):
    assert ranking.delta["true"] > 3
    assert ranking.verdict["true"] == "tied"
    assert ranking.reason["true"] == "the data cannot tell them apart; the gap is the prior's"


def test_a_trial_with_full_compliance_does_not_refute_its_instrument():
    graphs = {"true": INSTRUMENT, "dag": "Z -> X -> Y; Z -> Y", "one cause": "U [latent]; U -> {Z X Y}"}
    data = count_table("ZXY", [300, 200, 0, 0, 0, 0, 180, 320])
    ranking = ap.compare(graphs, data, **COUNTED)
    assert_only_the_prior_is_against(ranking)
    assert ranking.n.tolist() == [1000] * 3


def test_an_invalid_instrument_that_breaks_no_inequality_ties_whatever_the_covariates():
    rng, n = np.random.default_rng(1), 3000

    def coin(logit):
        return rng.random(n) < 1 / (1 + np.exp(-logit))

    a, b, c = rng.integers(0, 2, (3, n))
    u, s = rng.normal(size=n), a + b + c
    z = coin(0.5 * s - 0.75)
    x = coin(z + u + 0.3 * s - 1)
    data = pd.DataFrame(
        {"A": a, "B": b, "C": c, "Z": z, "X": x, "Y": coin(0.7 * z + 0.5 * x + u + 0.3 * s - 1)}
    )
    false = "{A B C} -> {Z X Y}; " + INSTRUMENT
    ranking = ap.compare({"false": false, "true": f"{false}; Z -> Y"}, data, target_mcse=1, random_seed=1)
    assert_only_the_prior_is_against(ranking)


def test_a_recoded_column_is_no_evidence_of_a_hidden_cause():
    ranking = ap.compare({"true": "Z -> X -> Y", "confounded": INSTRUMENT}, recoded(8), **ROUGH)
    assert_only_the_prior_is_against(ranking)


def test_the_search_only_lists_a_simpler_graph_that_scores_and_fits_less_well():
    found = ap.discover(VITAMIN_A, knowledge=ap.Knowledge(randomized=["Z"]), **COUNTED)
    assert not ap.check(found.graph, VITAMIN_A, counts="count").refuted
    assert ap.ADMG.parse("Z -> X; Y -> X") in found.alternatives


def test_the_search_reports_no_hidden_cause_of_a_recoded_column():
    found = ap.discover(recoded(4), **COUNTED)
    assert ap.equivalent(found.graph, "Z -> X -> Y")
    assert not found.graph.confounded


def test_wbic_says_that_it_cannot_judge_a_sparse_table():
    data = pd.DataFrame(np.random.default_rng(1).integers(5, size=(500, 8))).add_prefix("V")
    with pytest.warns(
        ap.InputWarning, match="WBIC is no approximation.*390,624 parameters.*criterion='evidence'"
    ):
        ranking = ap.compare({"true": "; ".join(data)}, data, saturated=True, target_mcse=1, random_seed=1)
    assert ranking.delta["true"] > 1000
    assert ranking.verdict.tolist() == ["unresolved", "unresolved"]


@pytest.mark.parametrize("source", ["simulated", "nhefs"])
def test_wbic_and_the_evidence_never_call_opposite_graphs_worse(source, request):
    covariates = [
        "sex",
        "race",
        "age",
        "education",
        "smokeintensity",
        "smokeyrs",
        "exercise",
        "active",
        "wt71",
    ]
    if source == "nhefs":
        data = pd.read_csv(request.getfixturevalue("shared_data") / "tables" / "nhefs.csv").dropna()
    else:
        rng = np.random.default_rng(1)
        data = pd.DataFrame(rng.integers(3, size=(1566, 11)), columns=[*covariates, "qsmk", "wt82_71"])
        data = data.assign(wt82_71=np.where(rng.random(1566) < 0.2, data["qsmk"], data["wt82_71"]), count=1)
    none = f"{{{' '.join(covariates)}}} -> {{qsmk wt82_71}}"
    graphs, options = (
        {"effect": f"{none}; qsmk -> wt82_71", "none": none},
        COUNTED | {"prior": ap.LatentClass()},
    )
    with pytest.warns(ap.InputWarning, match="WBIC is no approximation"):
        assert set(ap.compare(graphs, data, **options).verdict) == {"unresolved"}
    assert ap.compare(graphs, data, criterion="evidence", **options).verdict["effect"] != "worse"


def test_each_reason_gives_its_measure_and_the_table_prints_whole():
    counts = np.outer([900, 100, 100, 900], [5, 5]).ravel()
    graphs = {"true": "A -> B; C", "none": "A; B; C", "large": "A -> B; {A B} -> C"}
    ranking = ap.compare(graphs, count_table("ABC", counts), prior=ap.LatentClass(), **COUNTED)
    lost = 20_000 * (math.log(2) + 0.9 * math.log(0.9) + 0.1 * math.log(0.1))
    reasons = ["lowest score", "spends more parameters, by 3", f"fits worse, by {lost:,.1f} nats"]
    assert ranking.reason.tolist() == reasons
    assert all(text in repr(ranking.round(1)) for text in (*reasons, "verdict"))


def test_states_that_the_prior_chose_do_not_make_a_true_graph_fit_worse():
    (true, *_), table = case_of("Verma", "recoded column", 20_000, 1)
    witness = Witness(table, 0, "usual")
    chosen, stated = (models_for_bic(true, ap.LatentClass(states), witness) for states in (None, 2))
    rival = witness.of_graph(ap.ADMG.parse(f"{true}; W -> Z"))
    assert not weigh(chosen, rival, table.n).is_worse
    assert weigh(stated, rival, table.n).is_worse


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 1, 5, 40, 300]), min_size=8, max_size=8).filter(lambda c: sum(c) > 3))
def test_no_two_graphs_are_each_worse_than_the_other(counts):
    witness = Witness(table := tabulate(count_table("ZXY", counts), None, "count"), 0, "usual")
    texts = INSTRUMENT, "Z -> X -> Y", "Z -> X <- Y", "Z; X; Y", "Z -> Y -> X; X <-> Y"
    models = [{SaturatedModel(witness)}, *(witness.of_graph(ap.ADMG.parse(text)) for text in texts)]
    for one, other in itertools.combinations(models, 2):
        assert not (weigh(one, other, table.n).is_worse and weigh(other, one, table.n).is_worse)


@pytest.mark.parametrize(
    ("when_set", "standing"),
    [
        ([400, 100, 100, 400], {"cause"}),
        ([250, 250, 250, 250], {"confounder", "reverse"}),
        ([300, 200, 200, 300], {"both"}),
    ],
)
def test_an_experiment_tells_a_cause_from_a_confounder(when_set, standing):
    options = COUNTED | {"intervened": "set"}
    verdicts = ap.compare(PAIRS, experiment(when_set), **options).verdict
    assert standing <= set(verdicts.index[verdicts != "worse"]) <= standing | {"both"}
    found = ap.discover(experiment(when_set), **options)
    listed = {
        name for name, text in PAIRS.items() if ap.ADMG.parse(text) in (found.graph, *found.alternatives)
    }
    assert standing <= listed <= standing | {"both"}


def test_bic_counts_the_parameters_that_the_regimes_show():
    options = COUNTED | {"intervened": "set", "criterion": "bic", "saturated": True}
    bic = ap.compare(PAIRS, experiment([400, 100, 100, 400]), **options).score
    assert (bic - bic["cause"])[["both", "saturated"]].tolist() == pytest.approx(
        [math.log(2000)] * 2, abs=1e-3
    )


def test_independence_has_the_published_deviance_on_incomplete_rows():
    """Kadane's (1985) counts, as in Schafer (1997)."""
    data = count_table("XY", [392, 55, 33, 76, 38, 9, 31, 7, 0], (0, 1, None))
    ranking = ap.compare({"none": "X; Y"}, data, missing="model", saturated=True, criterion="bic", **COUNTED)
    assert 2 * ranking.delta["none"] + math.log(641) == pytest.approx(25.382, abs=0.02)
    assert ranking.reason["none"] == "fits worse, by 12.7 nats"


def test_weights_remove_the_edge_that_a_design_makes():
    data = count_table("XY", [500, 500, 500, 2000]).assign(w=[4, 4, 4, 1])
    graphs = {"none": "X; Y", "edge": "X -> Y"}
    assert ap.compare(graphs, data, **COUNTED).verdict["none"] == "worse"
    ranking = ap.compare(graphs, data, weights="w", **COUNTED)
    assert ranking.verdict["none"] == "best"
    assert ranking.n["none"] == pytest.approx(8000**2 / 26_000)
    pd.testing.assert_frame_equal(
        ranking, ap.compare(graphs, data.assign(w=8 * data["w"]), weights="w", **COUNTED)
    )
    assert not ap.discover(data, weights="w", **COUNTED).graph.directed


@pytest.mark.parametrize(
    ("role", "word"),
    [
        ({"intervened": "set"}, "regimes"),
        ({"weights": "w"}, "weights"),
        ({"missing": "model"}, "incomplete rows"),
    ],
)
def test_scores_of_different_designs_are_refused(role, word):
    data = experiment([1, 2, 3, 4]).assign(w=range(1, 9))
    other = data.assign(Y=data["Y"].where(data["w"] < 8)) if "missing" in role else data
    options = COUNTED | {"prior": ap.LatentClass()}
    with pytest.raises(ValueError, match=f"different data.*differ in their {word}"):
        ap.compare({"a": ap.score("X; Y", data, **options), "b": ap.score("X; Y", other, **role, **options)})


@pytest.mark.parametrize("criterion", ["wbic", "evidence", "bic"])
@pytest.mark.filterwarnings("ignore:under Canonical the evidence")
def test_what_max_time_cuts_short_is_unresolved(criterion):
    data, graphs = (
        count_table("ZXY", [300, 90, 30, 100, 490, 90, 100, 25]),
        {"iv": INSTRUMENT, "none": "Z; X; Y"},
    )
    with pytest.warns(ap.ConvergenceWarning, match="max_time"):
        ranking = ap.compare(graphs, data, criterion=criterion, max_time=1e-6, **COUNTED)
    assert ranking.verdict["iv"] == "unresolved"
    assert "worse" not in set(ranking.verdict)
    ap.plots.comparison(ranking).figure.canvas.draw()


def test_bic_of_one_cause_of_ten_variables_is_that_of_the_saturated_model():
    graph = ap.ADMG([], [tuple("ABCDEFGHIJ")])
    data = ap.simulate(graph, 5000, random_seed=1)
    counts = data.value_counts().loc[lambda counts: counts > 0].to_numpy()
    exact = 1023 / 2 * math.log(5000) - counts @ np.log(counts / 5000)
    assert ap.compare({"ten": graph}, data, criterion="bic").score["ten"] == pytest.approx(exact)


def test_the_search_looks_at_its_start_first():
    data = count_table("ABC", np.outer([900, 100, 100, 900], [5, 5]).ravel())
    with pytest.warns(ap.ConvergenceWarning, match="max_time stopped"):
        assert ap.discover(data, start="A -> B", max_time=1e-6, **COUNTED).graph.directed
    assert ap.equivalent(ap.discover(data, start="A -> C <-> B", **COUNTED).graph, "A -> B; C")


def test_the_search_says_where_wbic_is_out_of_its_range():
    data = pd.DataFrame(np.random.default_rng(1).integers(5, size=(40, 1)), columns=["A"])
    with pytest.warns(ap.InputWarning, match="WBIC is no approximation"):
        ap.discover(data.assign(B=(data["A"] + np.arange(40) % 2) % 5), random_seed=1)


def test_the_search_passes_over_a_component_with_too_few_states_for_its_cells():
    data = count_table("XY", [400, 100, 100, 400])
    found = ap.discover(data, prior=ap.Canonical(states=3), **COUNTED)
    assert len(found.graph.directed) == 1
    assert ap.ADMG.parse("X <-> Y") not in found.alternatives
